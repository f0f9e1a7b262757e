"""Some repairs change what a script saves, and only a score on held-out data can speak for them.

A model trains with or without `eval()`, an activation or a broadcast, and each may be meant. The
training loss does not tell, and no trial runs the code that will use the file.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Sequence

from suture.evidence.other_files import files_that_ran
from suture.evidence.saved_weights import has_other_files
from suture.fix import scores
from suture.fix.proposal import Proposal
from suture.fix.shapes.call_graph import Code
from suture.probe.evidence.saving import Saved
from suture.proofs.trial import Unproved
from suture.source.syntax import last_name

_MAY_BE_MEANT = {
    "batch-axis",
    "discarded-operation",
    "dropout-always-on",
    "inference-in-training-mode",
    "loss-broadcast",
    "loss-task",
    "stale-value",
    "swapped-arguments",
    "training-in-eval-mode",
    "training-not-passed",
    "unreachable-targets",
}
_WRITERS = re.compile(
    r"save(txt|z|z_compressed|mat|_image)?|im(write|save)|dump|write_(text|bytes)|tofile"
    r"|to_(csv|parquet|excel|pickle)"
)
_AT_STAKE = "that may change what the script saves"


def check_alone(proposals: Sequence[Proposal], output: str) -> None:
    """Raises Unproved. `output` is what the script prints with all the repairs."""
    for proposal in filter(_needs_a_score, proposals):
        if not _judging_scores(proposal, output):
            raise Unproved(f"{_AT_STAKE}, and it prints no validation or test score to judge by")
        if proposal.finding.rule == "unreachable-targets" and proposal.removed & {"relu", "ReLU"}:
            # A score against these labels gets better even where the bound is meant.
            raise Unproved("the saved model would give negative values, which it now cannot")


def check_against(proposals: Sequence[Proposal], before: str, after: str) -> None:
    """Scores that stay just as they were measure something other than what the edit changes."""
    for proposal in filter(_needs_a_score, proposals):
        if _judging_scores(proposal, before) == _judging_scores(proposal, after):
            raise Unproved(f"{_AT_STAKE}, and no validation or test score that it prints shows it")


def _judging_scores(proposal: Proposal, output: str) -> list[list[float]]:
    """A loss that a new `eval()` moves is one of evaluation, whatever the script calls it."""
    return scores.held_out_scores(output, proposal.finding.rule == "inference-in-training-mode")


def _needs_a_score(proposal: Proposal) -> bool:
    is_silent = proposal.finding.rule in _MAY_BE_MEANT and not proposal.finding.crash
    return is_silent and _writes_a_file(proposal)


def _writes_a_file(proposal: Proposal) -> bool:
    """Predictions and tables are written in ways that the probe does not watch."""
    if proposal.last.all(Saved) or has_other_files(proposal.last):
        return True
    calls = Code(proposal.last.derived(files_that_ran)).nodes(ast.Call)
    return any(_WRITERS.fullmatch(last_name(call)) or _opens_to_write(call) for _, call in calls)


def _opens_to_write(call: ast.Call) -> bool:
    given = [*call.args, *(keyword.value for keyword in call.keywords)]
    texts = (str(each.value) for each in given if isinstance(each, ast.Constant))
    return last_name(call) == "open" and any(re.fullmatch(r"[wax][bt+]*", each) for each in texts)
