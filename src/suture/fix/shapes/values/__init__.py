"""The shapes of repairs that change the values, the size or the type of a tensor.

A rule has several kinds of repair, which are known by their summaries. A kind that is not listed
here is only suggested.
"""

from __future__ import annotations

import re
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


_READERS = outputs.readers_suit_the_output
_KINDS: dict[str, dict[str, Callable[[EditedTensors], Iterator[str]]]] = {
    "batch-axis": {
        "set `batch_first`": layouts.batch_stays_first,
        "index the time axis": layouts.time_axis_is_meant,
        "normalise within": _READERS,
    },
    "batch-lost": {"pass the step": batches.batch_is_only_inspected},
    "constant-output": {
        "use a sigmoid|leave the": _READERS,
        "take the softmax": layouts.one_layout,
    },
    "device-mismatch": {"copy it|move it|keep the|set device|register it": casts.only_read},
    "divergence": {"multiply by": guards.serves_one_schedule},
    "dtype-mismatch": {".*(float32|float64|int64|int32)$": casts.same_numbers},
    "index-out-of-range": {
        "set (input_dim|num_embeddings)": sizes.ids_count_from_one,
        "resize the model's": sizes.new_tokens_are_trained,
    },
    "label-domain": {"map the labels": labels.masks_rescaled},
    "label-format": {
        "use ": _READERS,
        "convert the labels": labels.labels_converted,
        "squeeze the labels": labels.no_other_broadcast,
    },
    "logits-mixup": {
        "pass the logits": _no_other_meaning,
        "use |leave the|end the model|tell the loss|keep the probabilities": _READERS,
        "run the model in training mode": layer_users.has_no_statistics,
    },
    "loss-broadcast": {"squeeze the column": labels.no_other_broadcast},
    "loss-task": {"use ": _READERS},
    "non-finite": {
        "use log_softmax": _no_other_meaning,
        "add 1e-12|keep the (cosine|operand)|write the norm": guards.guard_changes_nothing_else,
        "keep a constant feature": guards.scales_only_its_own_rows,
    },
    "not-a-tensor": {
        "make it a tensor": casts.same_numbers,
        "unpack the tuple|take the first item": casts.first_item_is_meant,
    },
    "output-shape": {
        "put the classes": _READERS,
        "give the last layer": sizes.classes_are_as_meant,
        "squeeze only": layouts.one_axis_is_dropped,
    },
    "scrambled-reshape": {"permute the axes": layouts.nothing_undoes_it},
    "shape-mismatch": {
        "set (in_features|in_channels|input_size)|swap the two": sizes.input_is_as_meant,
        "set (num_features|num_channels|normalized_shape)": sizes.input_is_as_meant,
        "give the initial state|take the batch size": layouts.batch_size_is_meant,
        "move the channel axis": layouts.channels_stay_channels,
        "add the batch axis": layouts.result_has_a_batch_axis,
        "add the (channel|feature) axis|flatten each|keep the batch axis": layouts.one_layout,
        "set start_dim|reshape the data|put the channels|leave the labels out": layouts.one_layout,
        "set (dim|axis) |transpose the second": layouts.a_layer_confirms_it,
        "squeeze only": layouts.one_axis_is_dropped,
        "set return_sequences": layouts.sequence_is_meant,
        "declare ": layouts.data_has_that_shape,
        "pass ": layouts.result_is_ready,
        "batch the data set": batches.any_batch_size_will_do,
        "set drop_last": batches.loader_only_trains,
        "scatter into|give each index|use reshape": _no_other_meaning,
    },
    "swapped-arguments": {"exchange": labels.arguments_exchanged},
    "unreachable-targets": {"leave the last": _READERS},
}


def _shape_of_its_kind(proposal: Proposal) -> Iterator[str]:
    for summary, shape in _KINDS[proposal.finding.rule].items():
        if re.match(summary, proposal.repair.summary):
            return shape(EditedTensors(proposal))
    return no_shape(proposal)


SHAPES: dict[str, Shape] = dict.fromkeys(_KINDS, _shape_of_its_kind)
