"""When an edit is tried without cuts at once, with no rehearsal.

The proof of the last edit takes a run without cuts after it, and one before it for the scores that
the script prints. Those two show all that a rehearsal of the edit would. If the edit then fails,
the longer run was wasted, so this is done only where it costs little more than a rehearsal.
"""

from __future__ import annotations

from suture.core.finding import Finding, Stage
from suture.fix import scores, shapes
from suture.fix.verdicts import State
from suture.probe.evidence.trials import Forced, Shortened
from suture.runner.trials import Attempt


def may_replace_rehearsal(finding: Finding, state: State) -> bool:
    """`state` is the first draft that runs to its end, and `finding` is its only fault."""
    attempt = state.attempt
    compares_scores = finding.rule not in shapes.MAY_LOWER_SCORES
    # Only a rehearsal reaches a save whose condition is never met.
    has_forced = any(process.all(Forced) for process in attempt.diagnosis.processes)
    if finding.stage is Stage.SAVE or has_forced or not compares_scores:
        return False
    return scores.has_scores(attempt.ending.output) and _is_cheap_in_full(attempt)


def _is_cheap_in_full(rehearsal: Attempt) -> bool:
    """Whether it was cut, and would take at most twice as long if it were not."""
    cuts = [cut for process in rehearsal.diagnosis.processes for cut in process.all(Shortened)]
    known = [cut.whole_seconds for cut in cuts if cut.whole_seconds is not None]
    return 0 < len(known) == len(cuts) and sum(known) <= rehearsal.ending.seconds
