"""Judges somebody's edit, by rehearsing the script as it was at a revision and as it is now."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from suture.core.errors import SutureError
from suture.core.finding import Finding, Severity
from suture.evidence.crashes import error_summary, root_error
from suture.evidence.facets import Difference
from suture.evidence.process import Process
from suture.evidence.summary.files import is_internal
from suture.evidence.weight_arrays import weight_arrays
from suture.fix.edit_effects import effects
from suture.fix.guarded_saves import stages_behind_a_cut
from suture.fix.revision import Revision
from suture.probe.evidence.exports import Export
from suture.probe.evidence.process import Error
from suture.probe.evidence.saving import ArraysWritten, Dumped, Saved, WeightsWritten
from suture.proofs.progress import Progress, progress
from suture.proofs.training import trained_weights
from suture.rules.causes import UNEXPLAINED
from suture.runner.trials import Attempt, Trials
from suture.source.changes import Change
from suture.source.files import Sources
from suture.source.suppression import is_suppressed

_SAVES, _SAVES_A_MODEL = "saves", "saves a model"


@dataclass(frozen=True)
class Review:
    """`gone` and `suppressed` are findings of the run before; `new` and `kept` of the one after."""

    base: Revision
    before: Attempt
    after: Attempt
    gone: Sequence[Finding]
    suppressed: Sequence[Finding]  # no longer reported, because of a new comment
    new: Sequence[Finding]
    kept: Sequence[Finding]
    differences: Sequence[Difference]
    setback: str  # how the script gets less far, or ""
    unchecked: Sequence[str]  # why the two runs could not be compared in full
    not_compared: Sequence[str]  # what these rehearsals cannot show; it does not change the status

    @property
    def new_alarms(self) -> list[Finding]:
        return [finding for finding in self.new if finding.severity is not Severity.NOTE]

    @property
    def exit_status(self) -> int:
        if self.new_alarms or self.setback:
            return 1
        return 2 if self.unchecked else 0


def review(trials: Trials, base: Revision, begin: Callable[[str], None]) -> Review:
    """`begin` is told of each trial."""
    main = trials.target.main
    if main is not None and os.path.realpath(main) in base.added:
        raise SutureError(
            f"{main.name} is not in {base.name}, so there is nothing to compare it with; "
            "check it with `suture run --rehearse`"
        )
    if not (base.files or base.added or base.links):
        raise SutureError(
            f"no file differs from {base.name}; if the edit is committed, "
            f"name the revision before it, such as --base {base.name}~1"
        )
    begin(f"the script at {base.name}")
    earlier = replace(trials, absent=base.added)
    before = earlier.attempt(base.sources(), base.files, predict=True, cold=True)
    begin("the script as it is now")
    after = trials.attempt(Sources(), {}, predict=True, cold=True)

    def repeat() -> Attempt:
        begin("the script again, to see what differs by chance")
        return trials.attempt(Sources(), {}, predict=True, cold=True, skips_reload=lambda _: True)

    return compare_attempts(base, before, after, repeat)


def compare_attempts(
    base: Revision, before: Attempt, after: Attempt, repeat: Callable[[], Attempt]
) -> Review:
    """`repeat` rehearses the present script once more."""
    found = effects(before, after, repeat)
    gone, new, kept = _pair_findings(before, after)
    suppressed = [finding for finding in gone if _is_now_suppressed(finding, before, after)]
    return Review(
        base,
        before,
        after,
        gone=[finding for finding in gone if finding not in suppressed],
        suppressed=suppressed,
        new=new,
        kept=kept,
        differences=found.differences,
        setback=_setback(before, after),
        unchecked=_unchecked(base, before, after),
        not_compared=found.not_compared,
    )


def _pair_findings(
    before: Attempt, after: Attempt
) -> tuple[list[Finding], list[Finding], list[Finding]]:
    """Those that went, came and stayed. One stays if it is on the same line, or says the same."""

    def on_same_line(old: Finding, new: Finding) -> bool:
        if old.location.file != new.location.file or old.rule == UNEXPLAINED:
            return False
        change = _change(new.location.file, before, after)
        line = change.old_line(new.location.line) if change else new.location.line
        return line == old.location.line

    gone, new, kept = list(before.diagnosis.findings), list(after.diagnosis.findings), []
    for is_same in (on_same_line, lambda old, new: old.message == new.message):
        for finding in list(new):
            for old in gone:
                is_no_worse = finding.severity.rank >= old.severity.rank
                if old.rule == finding.rule and is_no_worse and is_same(old, finding):
                    gone.remove(old)
                    new.remove(finding)
                    kept.append(finding)
                    break
    return gone, new, kept


def _change(path: str, before: Attempt, after: Attempt) -> Change | None:
    old, new = before.diagnosis.sources.text(path), after.diagnosis.sources.text(path)
    return Change(old, new) if old and new else None


def _is_now_suppressed(finding: Finding, before: Attempt, after: Attempt) -> bool:
    backwards = _change(finding.location.file, after, before)
    if backwards is None:
        return False
    return is_suppressed(backwards.old, backwards.old_line(finding.location.line), finding.rule)


def _setback(before: Attempt, after: Attempt) -> str:
    if after.ending.timed_out:
        return "it no longer ends within the time limit" if before.finished else ""
    if after.run.status:
        error = _ending_error(after)
        ending = error_summary(error) if error else f"status {after.run.status}"
        if not before.run.status:
            return f"it now fails, with {ending}"
        if progress(before.process, after.process) is Progress.EARLIER:
            return f"it now fails earlier, with {ending}"
        if after.run.incomplete:
            return ""
    lost = [stage for stage in _lost_stages(before, after) if not _doubt(stage, before, after)]
    return f"it no longer {' or '.join(lost)}" if lost else ""


def _ending_error(attempt: Attempt) -> Error | None:
    """Any rank may fail. The launcher's own error says only that one did."""
    ranks = [process for process in attempt.diagnosis.processes if process.rank is not None]
    return next(filter(None, map(root_error, [attempt.process, *ranks])), None)


def _lost_stages(before: Attempt, after: Attempt) -> list[str]:
    lost = [stage for stage in _stages(before) if stage not in _stages(after)]
    if _SAVES in lost and _SAVES_A_MODEL in lost:
        lost.remove(_SAVES_A_MODEL)
    if "trains" not in lost and _changes_weights(before) and _never_updates(after):
        lost.insert(0, "updates any weight")
    return lost


def _doubt(stage: str, before: Attempt, after: Attempt) -> str:
    """Why the script may still have a stage that its rehearsal did not show, or ""."""
    if (_SAVES if stage == _SAVES_A_MODEL else stage) in stages_behind_a_cut(after):
        return "that is behind a condition which the cut training did not meet"
    if stage in (_SAVES, _SAVES_A_MODEL):
        for kind, name in ((Dumped, "a pickle"), (ArraysWritten, "an .npz file")):
            if _places(after, kind) > _places(before, kind):
                return f"it now writes {name}, which suture does not look into"
    return ""


def _places(attempt: Attempt, kind: type[Dumped | ArraysWritten]) -> int:
    return len({dump.site for each in attempt.diagnosis.processes for dump in each.all(kind)})


def _changes_weights(attempt: Attempt) -> bool:
    return any(trained_weights(process) for process in attempt.diagnosis.processes)


def _never_updates(attempt: Attempt) -> bool:
    """A long accumulation may have no step in a rehearsal, so a finding has to say so too."""
    rules = {finding.rule for finding in attempt.diagnosis.findings}
    return "gradients-unapplied" in rules and not _changes_weights(attempt)


def _stages(attempt: Attempt) -> list[str]:
    processes = attempt.diagnosis.processes
    saves_a_model = any(map(_saves_a_model, processes))
    saves = (saved for process in processes for saved in process.all(Saved))
    reached = {
        "trains": attempt.diagnosis.trained,
        _SAVES: saves_a_model or not all(map(is_internal, saves)),
        _SAVES_A_MODEL: saves_a_model,
        "exports": any(process.all(Export) for process in processes),
    }
    return [stage for stage, is_reached in reached.items() if is_reached]


def _saves_a_model(process: Process) -> bool:
    """Or some of its weights, as opposed to a table of statistics or an optimiser's state."""
    if any(saved.models or saved.weights for saved in process.all(Saved)):
        return True
    if any(dump.model for dump in process.all(Dumped)) or weight_arrays(process):
        return True
    # These may be known only by their shapes, and a vector of means has the shape of a bias.
    written = {number for each in process.all(WeightsWritten) for number in each.weights}
    shapes = (weight.shape or () for weight in process.weights.values() if weight.id in written)
    trained = set(trained_weights(process))
    has_matrix = any(sum(size != 1 for size in shape) > 1 for shape in shapes)
    return has_matrix or bool(trained and trained <= written)


def _unchecked(base: Revision, before: Attempt, after: Attempt) -> list[str]:
    reasons = []
    for attempt, when in ((before, f"at {base.name}"), (after, "now")):
        if attempt.run.incomplete or attempt.diagnosis.faults:
            causes = attempt.diagnosis.faults or attempt.diagnosis.gaps or ["it stopped early"]
            reasons.append(f"the script {when}: {causes[-1]}")
    if before.finished and not (after.finished or after.run.status or after.run.incomplete):
        reasons.append("the end of the script, which only the earlier rehearsal reached")
    for stage in _lost_stages(before, after):
        if doubt := _doubt(stage, before, after):
            reasons.append(f"whether it still {stage}: {doubt}")
    if not (_stages(before) or _stages(after) or before.run.status or reasons):
        reasons.append("the edit: neither run trained, saved or exported")
    used = [os.path.realpath(path) for path in before.diagnosis.files]
    for link in base.links:
        if any(path.startswith(os.path.join(os.path.realpath(link), "")) for path in used):
            reasons.append(f"the change to {os.path.relpath(link)}, a link or a submodule")
    return reasons
