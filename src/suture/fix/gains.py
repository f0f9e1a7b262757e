"""Where a script runs and makes use of its model, a repair has to be seen to do some good.

A silent fault may be meant, or may hide a second one. The scores then stay as they were, or there
are none, while the files and the predictions change. A true fault costs something that shows.
"""

from __future__ import annotations

from collections.abc import Sequence
from statistics import fmean

from suture.core.phrases import listing
from suture.evidence.facets import facets
from suture.evidence.other_files import files_that_ran
from suture.evidence.process import Process
from suture.evidence.run_lengths import all_steps
from suture.fix import printed, scores
from suture.fix.proposal import Proposal
from suture.fix.shapes.program import Program
from suture.fix.shapes.stakes import stakes, unscored_predictions
from suture.probe.evidence.saving import SnapshotUsed
from suture.proofs.training import losses
from suture.proofs.trial import Unproved
from suture.runner.trials import Attempt

Staked = tuple[Proposal, str]  # with its `stake_of`

_EVALUATION = "inference-in-training-mode"
_LEAK = "held-out-trained"
_METRIC = "metric-not-reset"
_SNAPSHOT = "snapshot-not-copied"
# A model trains with or without these repairs, and the training loss does not tell which is meant.
_MAY_BE_MEANT = {
    "batch-axis",
    "discarded-operation",
    "dropout-always-on",
    _EVALUATION,
    "loss-broadcast",
    "loss-task",
    "stale-value",
    "swapped-arguments",
    "training-in-eval-mode",
    "training-not-passed",
    "unreachable-targets",
}
_FEWEST_STEPS = 10
_LAST = 5  # losses
_STILL_TO_FALL = 0.25


def stake_of(proposal: Proposal) -> str:
    """The first thing that a repair which needs a gain may change, as a phrase. Else ""."""
    is_listed = proposal.finding.rule in (*_MAY_BE_MEANT, _LEAK, _METRIC, _SNAPSHOT)
    if proposal.finding.crash or not (is_listed or proposal.subject == "losses"):
        return ""
    return next((f"that may change {stake}" for stake in stakes(Program(proposal))), "")


def check_alone(staked: Sequence[Staked], output: str) -> None:
    """Raises Unproved. `output` is what the script prints with all the repairs."""
    for proposal, stake in staked:
        needs_a_score = stake and proposal.finding.rule in _MAY_BE_MEANT
        if needs_a_score and not _judging_scores(proposal, output):
            raise Unproved(
                f"{stake}, and the script prints no validation or test score to judge by"
            )


def needs_both_runs(staked: Sequence[Staked]) -> bool:
    return any(stake for _, stake in staked) or _mends_a_leak(staked)


def check_against(staked: Sequence[Staked], first: Attempt, last: Attempt) -> None:
    """Raises Unproved by two runs that both got to their end."""
    before, after = first.ending.output, last.ending.output
    for proposal, stake in staked:
        if stake and (reason := _no_gain(proposal, first, last)):
            raise Unproved(f"{stake}, and {reason}")
    is_judged = _mends_a_leak(staked) and scores.held_out_scores(before, False)
    if is_judged and not last.shortened and not scores.has_improved(after, before, held_out=True):
        raise Unproved("the held-out score is as good as before, so the split may still leak")


def unjudged(proposal: Proposal) -> list[str]:
    """A phrase for the proof's line: the trials cannot tell whether such results are as meant."""
    if not proposal.is_a_choice or proposal.subject == "exporting":
        return []
    program = Program(proposal)
    ran = {source.path for source in proposal.last.derived(files_that_ran)}
    calls = (call for call in unscored_predictions(program) if call[0].path in ran)
    places = dict.fromkeys(program.where(*call) for call in calls)
    return [f"no score judges the predictions of {listing(list(places))}"] if places else []


def _mends_a_leak(staked: Sequence[Staked]) -> bool:
    return any(proposal.finding.rule == _LEAK for proposal, _ in staked)


def _no_gain(proposal: Proposal, first: Attempt, last: Attempt) -> str:
    rule, before, after = proposal.finding.rule, first.ending.output, last.ending.output
    if rule in _MAY_BE_MEANT:
        is_moved = _judging_scores(proposal, before) != _judging_scores(proposal, after)
        if not (is_moved or (rule == _EVALUATION and _is_scored_in_evaluation_mode(proposal))):
            return "no validation or test score that the script prints shows it"
    if last.shortened or _steps(first) < _FEWEST_STEPS or rule == _EVALUATION:
        return ""  # a few steps show no gain, and `eval()` only takes noise out of a score
    if rule == _LEAK:
        has_collapsed = scores.has_collapsed(before, after)
        return "the model then fails on the held-out rows" if has_collapsed else ""
    if rule in _MAY_BE_MEANT:
        is_better = scores.has_improved(before, after, held_out=True)
        return "" if is_better else "no validation or test score gets clearly better"
    if printed.has_improved(first, last):
        return ""
    if rule == _METRIC:  # it changes the model only through a decision, such as when to stop
        was, now = _steps(first), _steps(last)
        return f"training then stops after {now} steps, not {was}" if 2 * now < was else ""
    if rule == _SNAPSHOT:
        return "the copy is of a barely trained model" if _is_barely_trained(first.process) else ""
    old, new = (list(losses(run.process).values())[-_LAST:] for run in (first, last))
    is_better = bool(old and new) and (min(old) < 0 or fmean(new) < fmean(old))
    return "" if is_better else "neither a score nor the loss gets better"


def _steps(run: Attempt) -> int:
    """By optimisers, or else by hand."""
    return max([all_steps(run.process), *losses(run.process)])


def _judging_scores(proposal: Proposal, output: str) -> list[list[float]]:
    """A loss that a new `eval()` moves is one of evaluation, whatever the script calls it."""
    return scores.held_out_scores(output, proposal.finding.rule == _EVALUATION)


def _is_scored_in_evaluation_mode(proposal: Proposal) -> bool:
    """Then the edit makes a model predict as the script has validated it."""
    process = proposal.before
    calls = [call for call in process.derived(facets).calls if not call.trains]
    modes = [(process.layers[call.model].kind, bool(call.in_training_mode)) for call in calls]
    return all((kind, False) in modes for kind, _ in modes)


def _is_barely_trained(process: Process) -> bool:
    """Whether the training loss had much of its fall still to come when a snapshot was taken."""
    by_step = losses(process)
    since = max((use.steps for use in process.all(SnapshotUsed)), default=0)
    values = list(by_step.values())
    until = [value for step, value in by_step.items() if step <= max(by_step) - since]
    if not until:
        return bool(values)
    then, end = fmean(until[-_LAST:]), fmean(values[-_LAST:])
    return then - end > _STILL_TO_FALL * abs(values[0] - end)
