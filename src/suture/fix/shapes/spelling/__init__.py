"""The shapes of repairs that write the same computation in another way."""

from __future__ import annotations

from suture.fix.shapes.program import Shape
from suture.fix.shapes.spelling import graphs, names, revived, suffixes

SHAPES: dict[str, Shape] = {
    "build-shape": names.respelling,
    "changed-usage": names.changed_usage,
    "class-as-object": revived.class_as_object,
    "file-suffix": suffixes.doubts,
    "keras-tensor-in-tf": graphs.keras_tensor,
    "missing-api": names.removed_name,
    "missing-super-init": names.respelling,
    "misspelled-name": revived.misspelled,
    "no-effect": revived.no_effect,
    "not-called": revived.not_called,
    "retraced-variable": graphs.retraced_variable,
    "stale-value": graphs.stale_value,
    "symbolic-value": graphs.symbolic_value,
    "unknown-argument": names.removed_keyword,
    "unknown-axis": graphs.unknown_axis,
}
