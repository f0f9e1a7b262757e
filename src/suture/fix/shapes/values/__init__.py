"""The shapes of repairs that change the values, the size or the type of a tensor.

Most of these rules have several kinds of repair. A `kind` that is not listed here is only
suggested. That of a cast is its dtype, and that of a new value for an argument is its name.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator

from suture.fix.proposal import Proposal
from suture.fix.shapes.program import Shape, no_shape
from suture.fix.shapes.values import (
    batches,
    casts,
    guards,
    labels,
    layer_users,
    layouts,
    outputs,
    sizes,
)
from suture.fix.shapes.values.edited_tensors import EditedTensors


def _no_other_meaning(edited: EditedTensors) -> Iterator[str]:
    """The edit changes one operand of one operation, to the only one that the operation takes."""
    return iter(())


_TensorShape = Callable[[EditedTensors], Iterator[str]]

_READERS = outputs.readers_suit_the_output
_INPUT_SIZES = ["in_features", "in_channels", "input_size", "swapped-sizes"]
_INPUT_SIZES += ["num_features", "num_channels", "normalized_shape"]

_BY_RULE: dict[str, _TensorShape] = {
    "batch-lost": batches.batch_is_only_inspected,
    "device-mismatch": casts.only_read,
    "label-domain": labels.masks_rescaled,
    "loss-broadcast": labels.no_other_broadcast,
    "loss-task": _READERS,
    "swapped-arguments": labels.arguments_exchanged,
}
_BY_KIND: dict[str, dict[str, _TensorShape]] = {
    "batch-axis": {"batch_first": layouts.batch_stays_first, "output": _READERS},
    "constant-output": {"output": _READERS},
    "divergence": {"scale": guards.serves_one_schedule},
    "dtype-mismatch": {
        **dict.fromkeys(("float32", "float64"), casts.same_numbers),
        **dict.fromkeys(("int32", "int64"), casts.only_ids),
    },
    "index-out-of-range": {
        **dict.fromkeys(("input_dim", "num_embeddings"), sizes.ids_count_from_one),
        "added-tokens": sizes.new_tokens_are_trained,
    },
    "label-format": {
        **dict.fromkeys(("float16", "bfloat16", "float32", "float64"), labels.labels_as_floats),
        **dict.fromkeys(("int32", "int64"), labels.whole_numbers),
        "output": _READERS,
        "squeeze": labels.no_other_broadcast,
    },
    "logits-mixup": {
        **dict.fromkeys(("output", "logarithm"), _READERS),
        "logits": _no_other_meaning,
        "training-mode": layer_users.has_no_statistics,
    },
    "non-finite": {
        "log-softmax": _no_other_meaning,
        "guard": guards.guard_changes_nothing_else,
        "constant-feature": guards.scales_only_its_own_rows,
    },
    "not-a-tensor": {"tensor": casts.same_numbers},
    "output-shape": {
        "output": _READERS,
        "width": sizes.classes_are_as_meant,
        "one-squeeze": layouts.one_axis_is_dropped,
    },
    "shape-mismatch": {
        **dict.fromkeys(_INPUT_SIZES, sizes.input_is_as_meant),
        **dict.fromkeys(("layout", "start_dim"), layouts.one_layout),
        **dict.fromkeys(("dim", "axis"), layouts.a_layer_confirms_it),
        **dict.fromkeys(("scatter", "reshape"), _no_other_meaning),
        "batch-size": layouts.batch_size_is_meant,
        "channel-axis": layouts.channels_stay_channels,
        "batch-axis": layouts.result_has_a_batch_axis,
        "one-squeeze": layouts.one_axis_is_dropped,
        "return_sequences": layouts.sequence_is_meant,
        "declared-input": layouts.data_has_that_shape,
        "batched-data": batches.any_batch_size_will_do,
        "drop_last": batches.loader_only_trains,
    },
    "unreachable-targets": {"output": _READERS},
}


def _doubts(proposal: Proposal) -> Iterator[str]:
    rule = proposal.finding.rule
    shape = _BY_RULE.get(rule) or _BY_KIND[rule].get(proposal.repair.kind)
    return shape(EditedTensors(proposal)) if shape else no_shape(proposal)


SHAPES: dict[str, Shape] = dict.fromkeys([*_BY_RULE, *_BY_KIND], _doubts)
