"""The shapes of repairs that change what is saved, loaded or exported."""

from __future__ import annotations

from suture.fix.shapes.files import (
    attributes,
    checkpoint_readers,
    exports,
    input_names,
    resuming,
    snapshots,
)
from suture.fix.shapes.old_names import respelling
from suture.fix.shapes.program import Shape

SHAPES: dict[str, Shape] = {
    "aliased-container": attributes.own_container,
    "checkpoint-mismatch": checkpoint_readers.revived_load,
    "incomplete-config": attributes.completed_config,
    "key-prefix": checkpoint_readers.revived_load,
    "load-discarded": checkpoint_readers.revived_load,
    "partial-restore": checkpoint_readers.revived_load,
    "refused-on-load": checkpoint_readers.plain_data,
    "resume-differs": resuming.doubts,
    "save-refused": checkpoint_readers.refused_save,
    "saved-lambda": checkpoint_readers.moved_function,
    "snapshot-not-copied": snapshots.doubts,
    "unpicklable-part": checkpoint_readers.moved_function,
    "unregistered-object": checkpoint_readers.registered,
    "unsaved-state": attributes.newly_saved,
    "export-differs": exports.doubts,
    "export-refused": exports.doubts,
    "exported-in-training-mode": exports.in_evaluation_mode,
    "fixed-input-size": exports.dynamic_axis,
    "frozen-control-flow": exports.frozen_read,
    "frozen-size": exports.doubts,
    "frozen-value": exports.frozen_read,
    "input-names-order": input_names.doubts,
    "unscriptable": exports.scriptable,
    "wrong-object-exported": exports.model_itself,
    # These leave the model as it is, and their proof compares the file with it on training's rows.
    "poor-calibration": respelling,
    "unconverted-operation": respelling,
    "unnamed-outputs": respelling,
}
