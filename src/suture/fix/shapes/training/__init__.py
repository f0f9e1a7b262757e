"""The shapes of repairs that change which weights train, the step, a mode or a pass over data."""

from __future__ import annotations

from suture.fix.shapes.program import Shape
from suture.fix.shapes.training import datasets, epoch_order, metrics, scaling, schedules

SHAPES: dict[str, Shape] = {
    "held-out-trained": datasets.doubts_of_split,
    "ids-differ": datasets.doubts_of_ids,
    "loss-scaling": scaling.doubts,
    "metric-not-reset": metrics.doubts,
    "repeated-order": epoch_order.doubts,
    "schedule-mismatch": schedules.doubts,
}
