"""Whether the run after an edit shows that the edit may stay. Each check raises Unproved if not."""

from __future__ import annotations

from suture.core.finding import Finding, Severity, Stage
from suture.evidence.crashes import error_summary, root_error
from suture.evidence.loss_signs import negative_cross_entropy
from suture.fix.drafts import Draft
from suture.proofs.progress import Progress, progress
from suture.proofs.trial import Unproved
from suture.rules.causes import UNEXPLAINED
from suture.runner.plain_run import PlainRun
from suture.runner.trials import Attempt

_STAGES = (Stage.TRAIN, Stage.SAVE, Stage.EXPORT)


class State:
    """A draft, and what a trial of it showed."""

    def __init__(self, draft: Draft, attempt: Attempt, is_rehearsal: bool) -> None:
        self.draft, self.attempt, self.is_rehearsal = draft, attempt, is_rehearsal

    def key(self, finding: Finding) -> tuple[str, str, int]:
        """What stays the same about a finding while edits move its line."""
        place = finding.location
        return finding.rule, place.file, self.draft.origin(place.file, place.line)

    @property
    def keys(self) -> set[tuple[str, str, int]]:
        return set(map(self.key, self.attempt.alarms))

    def is_edited(self, finding: Finding) -> bool:
        change = self.draft.changes.get(finding.location.file)
        return change is not None and change.touches(finding.location.line)


def check_provisional(finding: Finding, before: State, after: State) -> None:
    """The finding is gone, and the script gets at least as far."""
    changes = after.draft.since(before.draft)
    for other in after.attempt.diagnosis.findings:
        change = changes.get(other.location.file)
        moved = change is not None and change.touches(other.location.line)
        is_same = after.key(other) == before.key(finding) or (other.rule == finding.rule and moved)
        if is_same and other.severity is not Severity.NOTE:
            raise Unproved(f"the finding stays: {other.message}")
    faults = set(after.attempt.diagnosis.faults) - set(before.attempt.diagnosis.faults)
    if faults:  # the finding may be gone only because nothing looked for it
        raise Unproved(f"the trial could not be checked: {min(faults)}")
    if after.attempt.ending.timed_out and not before.attempt.ending.timed_out:
        if before.attempt.finished and before.attempt.shortened:
            raise Unproved("the script no longer ends within the time limit")
    elif after.attempt.ending.status and not _gets_as_far(before, after):
        raise Unproved(f"the script then stops earlier, {_ending(after.attempt)}")


def _gets_as_far(before: State, after: State) -> bool:
    if before.attempt.finished:
        return False
    return progress(before.attempt.process, after.attempt.process) is not Progress.EARLIER


def _ending(attempt: Attempt) -> str:
    error = root_error(attempt.process)
    return f"with {error_summary(error)}" if error else f"with status {attempt.ending.status}"


def check_nothing_new(first: State, last: State, repaired: list[Finding]) -> None:
    """The edits cause no finding. One at a stage that the script did not reach before may stay.

    Any other that was hidden behind a crash cannot be told from one that they cause.
    """
    stages = [_STAGES.index(f.stage) if f.stage in _STAGES else 0 for f in repaired]
    reached = max(stages, default=len(_STAGES))
    for finding in last.attempt.alarms:
        is_other_crash = finding.rule == UNEXPLAINED and _ending(last.attempt) != _ending(
            first.attempt
        )
        if last.key(finding) in first.keys and not is_other_crash:
            continue
        later = finding.stage in _STAGES and _STAGES.index(finding.stage) > reached
        if first.attempt.finished or not later or last.is_edited(finding):
            raise Unproved(f"the script then has another fault: {finding.message}")
    ending = last.attempt.ending
    if ending.status and not ending.timed_out and not last.attempt.alarms:
        crashed = any(finding.crash for finding in repaired)
        if first.attempt.finished or (crashed and not last.attempt.shortened):
            raise Unproved(f"the script then fails, {_ending(last.attempt)}")
    if curve := negative_cross_entropy(last.attempt.process):
        raise Unproved(f"the cross-entropy then ends at {curve.end:.3g}, and none can be below 0")


def check_plain_run(plain: PlainRun, trial: Attempt) -> str:
    """Without the probe, the script fails only as its trial did. Returns what was seen."""
    if plain.blocked:
        return f"The edited script was not checked under plain Python: {plain.blocked}."
    if plain.timed_out:
        seconds = f"{plain.seconds:.0f} s"
        return f"Under plain Python, the edited script runs for {seconds}, and was then stopped."
    if not plain.status:
        return "Under plain Python, the edited script runs to its end."
    # A library may wrap an error, and word it otherwise when the probe is not there.
    kinds = [error.type.rpartition(".")[2] for error in trial.process.errors]
    is_same = any(kind in plain.error for kind in kinds) or not kinds
    if trial.ending.status and not trial.ending.timed_out and is_same:
        return f"Under plain Python, the edited script stops as its trial did, with {plain.error}."
    raise Unproved(f"under plain Python, the script then fails with {plain.error}")
