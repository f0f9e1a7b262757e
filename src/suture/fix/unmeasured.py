"""Some repairs change what a script saves, and only a score on held-out data can speak for them.

A model trains with or without `eval()`, an activation or a broadcast, and each may be meant. The
training loss does not tell, and no trial runs the code that will use the file.
"""

from __future__ import annotations

from collections.abc import Sequence

from suture.evidence.saved_weights import has_other_files
from suture.fix import scores
from suture.fix.proposal import Proposal
from suture.probe.evidence.saving import Saved
from suture.proofs.trial import Unproved

_MAY_BE_MEANT = {
    "discarded-operation",
    "dropout-always-on",
    "inference-in-training-mode",
    "loss-broadcast",
    "loss-task",
    "snapshot-not-copied",
    "stale-value",
    "swapped-arguments",
    "training-in-eval-mode",
    "training-not-passed",
    "unreachable-targets",
}


def check(proposals: Sequence[Proposal], output: str) -> None:
    """Raises Unproved. `output` is what the script prints with all the repairs."""
    for proposal in proposals:
        is_silent = proposal.finding.rule in _MAY_BE_MEANT and not proposal.finding.crash
        saves = proposal.last.all(Saved) or has_other_files(proposal.last)
        if not (is_silent and saves):
            continue
        if not scores.has_held_out_score(output):
            raise Unproved(
                "it may change what the script saves, and the script prints no validation or "
                "test score that would show whether for the better"
            )
        if proposal.finding.rule == "unreachable-targets" and proposal.removed & {"relu", "ReLU"}:
            # A score against these labels gets better even where the bound is meant.
            raise Unproved("the saved model would give negative values, which it now cannot")
