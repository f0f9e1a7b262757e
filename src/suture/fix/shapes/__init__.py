"""The plain shapes in which a repair may be written.

A repair changes what something means: a model's output, what a schedule counts, the type of a saved
value. Code that counted on the old meaning goes on without an error, so no trial shows the harm.
Each shape therefore lists what is known to be safe, and anything else keeps the edit a suggestion.
So does a repair that has no shape.
"""

from __future__ import annotations

import importlib
import pkgutil
from collections.abc import Iterator

from suture.fix.proposal import Proposal
from suture.fix.shapes.program import Shape, no_shape

# By rule. Each module or package here may have a `SHAPES` of its own.
SHAPES: dict[str, Shape] = {}
for _module in pkgutil.iter_modules(__path__, f"{__name__}."):
    SHAPES.update(getattr(importlib.import_module(_module.name), "SHAPES", {}))

# These repair a silent fault whose effect flatters a score, or makes it vary by chance.
MAY_LOWER_SCORES = {
    "held-out-trained",
    "loss-scaling",
    "metric-not-reset",
    "repeated-order",
    "resume-differs",
    "schedule-mismatch",
}


def doubts(proposal: Proposal) -> Iterator[str]:
    """Each way in which the program departs from the plain shape of its repair."""
    return SHAPES.get(proposal.finding.rule, no_shape)(proposal)
