"""The plain shapes in which the repair of a silent fault may be written.

Such a repair changes what an object means: what a schedule counts, the scale of the gradients, the
order of a loader. Code that counted on the old meaning goes on without an error, so no trial shows
the harm. Each module therefore lists the uses that are known to be safe, and any other use keeps
the edit a suggestion.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator

from suture.fix.proposal import Proposal
from suture.fix.shapes import (
    datasets,
    epoch_order,
    input_names,
    metrics,
    resuming,
    scaling,
    schedules,
)

SHAPES: dict[str, Callable[[Proposal], Iterator[str]]] = {
    "held-out-trained": datasets.doubts_of_split,
    "ids-differ": datasets.doubts_of_ids,
    "input-names-order": input_names.doubts,
    "loss-scaling": scaling.doubts,
    "metric-not-reset": metrics.doubts,
    "repeated-order": epoch_order.doubts,
    "resume-differs": resuming.doubts,
    "schedule-mismatch": schedules.doubts,
}
# The other two change no training and remove no leak, so a score has no reason to fall.
MAY_LOWER_SCORES = SHAPES.keys() - {"ids-differ", "input-names-order"}


def doubts(proposal: Proposal) -> Iterator[str]:
    """Each way in which the program departs from the plain shape of its repair."""
    return SHAPES[proposal.finding.rule](proposal)
