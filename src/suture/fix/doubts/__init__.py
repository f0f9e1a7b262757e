"""Signs in the program that its author meant something other than what a repair assumes.

Two trials show that an edit removes a fault and does no more than its rule declares. They cannot
show that it is the edit which the author left out, or what it does to code that did not run. These
checks read the rest of the program for that. They hold for all repairs, beside the shape of each.
"""

from __future__ import annotations

from suture.fix import shapes
from suture.fix.doubts import accumulation, intent, loose_ends, prose, twins, unrun_code
from suture.fix.proposal import Proposal
from suture.proofs.trial import Unproved


class Undecided(Unproved):
    """Nothing speaks against the repair, so no other candidate may be written in its place."""


def check(proposal: Proposal) -> None:
    """Raises Unproved with the first doubt."""
    if proposal.repair.choice:
        raise Undecided(f"the right repair depends on what you meant: {proposal.repair.choice}")
    for module in (intent, loose_ends, accumulation, twins, unrun_code, shapes):
        for doubt in module.doubts(proposal):
            raise Unproved(doubt)
    for doubt in prose.doubts(proposal):
        raise Undecided(doubt)
