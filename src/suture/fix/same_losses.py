"""A repair that only changes how something is written has to compute the very same losses.

A tensor that was written in place may have had another name, an `int` that is taken out for an
exporter may have rounded, and a layer that is registered may be initialised anew. No facet shows
that, but the loss does.
"""

from __future__ import annotations

import math

from suture.core.facets import Facet
from suture.evidence.process import Process
from suture.fix.proposal import Proposal
from suture.probe.evidence.training import Losses

# These repairs change what trains or what is saved, and leave the first forward pass as it is.
_SAME_FORWARD = (
    "gradient-cut",
    "gradients-not-cleared",
    "gradients-unapplied",
    "graph-reused",
    "incomplete-config",
    "inplace-edit",
    "snapshot-not-copied",
    "unoptimised-weight",
    "untracked-weight",
)
_SAME_TRAINING = (
    "aliased-container",
    "graph-kept",
    "refused-on-load",
    "save-refused",
    "saved-lambda",
    "unpicklable-part",
    "unregistered-object",
)
# These give way to a smooth value, or to another draw.
_OTHER_VALUES = {"round", "rint", "floor", "ceil", "trunc", "argmax", ">", "sample", "normal"}
_STEPS = 8  # later, a device's rounding errors may have grown
_TOLERANCE = 1e-3


def difference(proposal: Proposal) -> str:
    """How a loss differs that the repair should have left as it was, or ""."""
    old, new = _first_losses(proposal.before), _first_losses(proposal.after)
    for step in range(1, _steps_to_compare(proposal) + 1):
        is_known = step in old and step in new and math.isfinite(old[step])
        if is_known and not math.isclose(old[step], new[step], rel_tol=_TOLERANCE, abs_tol=1e-6):
            return f"the loss of step {step} is {new[step]:.4g}, not {old[step]:.4g}"
    return ""


def _steps_to_compare(proposal: Proposal) -> int:
    if proposal.subject == "exporting" or proposal.finding.rule in _SAME_TRAINING:
        return _STEPS
    is_smoothed = proposal.removed & _OTHER_VALUES or "training" in proposal.added
    if proposal.finding.rule in _SAME_FORWARD and not is_smoothed:
        return 0 if proposal.has_changed(Facet.LAYERS) else 1
    return 0


def _first_losses(process: Process) -> dict[int, float]:
    """By their steps, for the first place that has a backward pass."""
    parts = process.all(Losses)
    first = min((part.series for part in parts), default=0)
    own = (part for part in parts if part.series == first)
    return {step: x for part in own for step, x in zip(part.steps, part.values, strict=True)}
