"""The shapes of repairs that write the same computation in another way."""

from __future__ import annotations

from suture.fix.shapes.old_names import respelling
from suture.fix.shapes.program import Shape
from suture.fix.shapes.spelling import renaming, revived_statements, suffixes, tf_graphs

SHAPES: dict[str, Shape] = {
    "build-shape": respelling,
    "changed-usage": renaming.changed_usage,
    "class-as-object": revived_statements.class_as_object,
    "file-suffix": suffixes.doubts,
    "keras-tensor-in-tf": tf_graphs.keras_tensor,
    "missing-api": renaming.removed_name,
    "missing-super-init": respelling,
    "misspelled-name": revived_statements.misspelled,
    "no-effect": revived_statements.no_effect,
    "not-called": revived_statements.not_called,
    "retraced-variable": tf_graphs.retraced_variable,
    "stale-value": tf_graphs.stale_value,
    "symbolic-value": tf_graphs.symbolic_value,
    "unknown-argument": renaming.removed_keyword,
    "unknown-axis": tf_graphs.unknown_axis,
}
