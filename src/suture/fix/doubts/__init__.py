"""Signs in the program that its author meant something other than what a repair assumes.

Two trials show that an edit removes a fault and does no more than its rule declares. They cannot
show that it is the edit which the author left out, or what it does to code that did not run. These
checks read the rest of the program for that.
"""

from __future__ import annotations

from suture.fix import shapes
from suture.fix.doubts import (
    by_hand,
    consumers,
    intent,
    loose_ends,
    model_state,
    old_names,
    other_users,
    outputs,
    preparation,
    prose,
    rebinding,
    repeated_calls,
    step_order,
    twins,
    unrun_code,
)
from suture.fix.proposal import Proposal
from suture.proofs.trial import Unproved

_TO_BE_REPLACED = (
    consumers,
    outputs,
    preparation,
    by_hand,
    old_names,
    rebinding,
    other_users,
    model_state,
    repeated_calls,
)
# The shape of such a repair accounts for all the code that uses what it changes.
_WHOLE_SHAPES = {*shapes.MAY_LOWER_SCORES, "ids-differ", "input-names-order"}


class Undecided(Unproved):
    """Nothing speaks against the repair, so no other candidate may be written in its place."""


def check(proposal: Proposal) -> None:
    """Raises Unproved with the first doubt."""
    if proposal.repair.choice:
        raise Undecided(f"the right repair depends on what you meant: {proposal.repair.choice}")
    others = () if proposal.finding.rule in _WHOLE_SHAPES else (twins, unrun_code, *_TO_BE_REPLACED)
    for module in (intent, loose_ends, step_order, *others, shapes):
        for doubt in module.doubts(proposal):
            raise Unproved(doubt)
    for doubt in prose.doubts(proposal):
        raise Undecided(doubt)
