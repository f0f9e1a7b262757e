"""The shapes of repairs that add, drop or move an axis, or say which axis is the batch."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from suture.evidence.operations import operation_name
from suture.fix.shapes.values.edited_tensors import EditedTensors
from suture.fix.shapes.values.layer_users import starts_untrained, used_as_a_whole
from suture.fix.shapes.values.use_kinds import (
    INDEXED,
    ONLY_THE_SHAPE,
    RESHAPES,
    SAME_VALUES,
    SHOWN,
    axis_of,
    number,
)
from suture.probe.evidence.dataflow import Call, Node
from suture.probe.evidence.training import Fit
from suture.source.names import assigned_value
from suture.source.uses import CALLED, Use


def _edited_calls(edited: EditedTensors) -> list[Call]:
    """Those of the layers that an edited statement makes or calls, or else of the one around it."""
    found = []
    for call in edited.run.calls.values():
        layer = edited.run.layers[call.layer]
        is_made_there = edited.holds(layer.made)
        is_edited = is_made_there or edited.holds(call.site)
        is_own = call.parent < 0 or call.site != edited.run.calls[call.parent].site
        if is_edited and layer.role != "loss" and (is_own or is_made_there):
            found.append(call)
    inside = (n for n in edited.graph.nodes.values() if n.call in edited.run.calls)
    around = (n for n in inside if edited.holds(n.site))
    return found or [edited.run.calls[node.call] for node in around][:1]


def one_layout(edited: EditedTensors) -> Iterator[str]:
    """All inputs come in the layout that the edit is made for, and no weights know another."""
    yield from used_as_a_whole(edited, _edited_calls(edited))
    yield from starts_untrained(edited)


def channels_stay_channels(edited: EditedTensors) -> Iterator[str]:
    """What follows the layer does not reduce its channels, as code for the old layout would."""
    graph = edited.graph
    moved = {node.id for node in edited.computed("transpose", "permute")}
    for first in (graph[n] for each in moved for n in graph.consumers[each]):
        channels = (first.shape or [0, 0])[1 if "conv" in first.op else -1]
        for node in _until_the_next_layer(edited, first):
            had_them = any(channels in (graph[n].shape or [])[1:] for n in graph.inputs(node.id))
            is_lost = had_them and node.shape and channels not in node.shape[1:]
            if is_lost and "float" in node.dtype and operation_name(node) not in RESHAPES:
                yield edited.computes(node, "takes the channels for another axis")
    yield from one_layout(edited)


def _until_the_next_layer(edited: EditedTensors, start: Node) -> list[Node]:
    graph = edited.graph

    def step(each: int) -> list[int]:
        return [n for n in graph.consumers[each] if not graph.weights_among(graph.inputs(n))]

    return [graph[each] for each in sorted(graph.reach([start.id], step) - {start.id})]


def batch_stays_first(edited: EditedTensors) -> Iterator[str]:
    """Each other operation of the model takes the first axis for the batch too."""
    graph, calls = edited.graph, [call for call in _sequence_calls(edited) if call.inputs]
    shape = (graph[calls[0].inputs[0]].shape or []) if calls else []
    if "False" in edited.proposal.added or len(shape) < 2:
        yield "the input may be meant to have its batch first instead"
        return
    batch, steps = shape[:2]
    *_, model = edited.run.calls_around(calls[0].id)
    is_given_a_state = len(set(calls[0].inputs) - graph.from_weights) > 1 or len(model.inputs) > 1
    runs = edited.layer_uses(edited.run.layers[model.layer])
    argument_counts = {len(getattr(use.node, "args", [])) for use in runs}
    if len(argument_counts) > 1 or (is_given_a_state and len(runs) > 1):
        yield edited.has(runs[-1].source, runs[-1].node, "may feed the model one step at a time")
    batches = graph.descendants(model.inputs)
    for node in (graph[each] for each in sorted(batches - set(model.inputs))):
        inputs = [graph[each] for each in graph.inputs(node.id)]
        sequences = [n for n in inputs if n.id in batches and (n.shape or [])[:2] == [batch, steps]]
        if (
            edited.is_own(node)
            and sequences
            and not _keeps_the_batch(node, inputs, batches, batch or 1)
        ):
            yield edited.computes(node, "takes the first axis for time")
    yield from one_layout(edited)


def _keeps_the_batch(node: Node, inputs: list[Node], batches: set[int], batch: int) -> bool:
    shape, name = node.shape or [], operation_name(node)
    before = inputs[0].shape or []
    given = (node.args.get(key) for key in ("1", "2", "dim", "dims", "axis"))
    axes = [axis for each in given for axis in (each if isinstance(each, list) else [each])]
    if name not in RESHAPES and any(type(n) is int and n in (0, -len(before)) for n in axes):
        return False
    if 0 < len(shape) < len(before) and name not in RESHAPES and before[:2] == [batch, batch]:
        return False  # the run does not show which of two equal axes is left
    others = (each.shape or [] for each in inputs if each.id not in batches)
    if any(len(each) == len(shape) > 1 and each[0] == batch for each in others):
        return False  # a table of positions along the first axis
    return not shape or shape[0] == batch or (name in RESHAPES and (shape[0] or 1) % batch == 0)


def _sequence_calls(edited: EditedTensors) -> list[Call]:
    layers = edited.run.layers
    return [c for c in edited.run.calls.values() if "batch_first" in layers[c.layer].options]


def result_has_a_batch_axis(edited: EditedTensors) -> Iterator[str]:
    """The code after the call was written for a batch of one."""
    calls = [(source, source.parents[node]) for source, node in edited.written()]

    def passes(use: Use) -> bool:
        is_over_classes = use.how in ("softmax", "log_softmax") and axis_of(use) in (1, -1)
        return use.how in (SAME_VALUES - {"item", "tolist"}) | {"sigmoid", "exp"} or is_over_classes

    for use in edited.uses(calls, passes):
        index = ast.unparse(vars(use.node)["slice"]) if use.how == INDEXED else ""
        is_first_row = index.lstrip("(").startswith(("0", ":"))
        is_reduced = use.how in ("argmax", "max", "topk") and axis_of(use) in (None, 1, -1)
        is_plain = use.how in RESHAPES | ONLY_THE_SHAPE | {"item", SHOWN}
        if not (is_first_row or is_reduced or is_plain):
            yield edited.counts_on(use, "a result without a batch axis")
    yield from one_layout(edited)


def batch_size_is_meant(edited: EditedTensors) -> Iterator[str]:
    """The size that is now read is that of the batch, and the old one was no other axis."""
    texts = [edit.text for edit in edited.proposal.repair.edits]
    if not all(".size(" in text for text in texts):
        yield "the layer may be meant to fit the state instead"
    before = edited.proposal.before
    failed = [call for call in before.calls.values() if call.failed and call.inputs]
    worked = {call.layer for call in before.calls.values() if not call.failed}
    shapes = [
        before.graph[call.inputs[0]].shape or [] for call in failed if call.layer not in worked
    ]
    old = {number(assigned_value(s, node)) for s, node, _ in edited.proposal.edited_nodes} - {None}
    for shape in (each for each in shapes if old.intersection(each[:2])):
        yield f"the input {tuple(shape)} has the old size, so its axes may be swapped"
    for node in edited.computed("view", "reshape"):
        *_, model = [None, *edited.run.calls_around(node.call)]
        batch = edited.graph[model.inputs[0]].shape if model and model.inputs else node.shape
        if (node.shape or [])[:1] != (batch or [])[:1]:
            yield edited.computes(node, "its first axis is not that of the model's input")


def one_axis_is_dropped(edited: EditedTensors) -> Iterator[str]:
    """The bare `squeeze` dropped only that axis from a full batch, and gets nothing else."""
    for node in edited.computed("squeeze")[:1]:
        if 1 in (node.shape or [])[1:]:
            yield edited.computes(node, "would keep an axis that it dropped until now")
    yield from used_as_a_whole(edited, _edited_calls(edited)[:1])


def a_layer_confirms_it(edited: EditedTensors) -> Iterator[str]:
    """What takes the joined tensors has a size of its own."""
    graph = edited.graph
    for node in edited.computed("cat")[:1]:
        if not all(graph.weights_among(graph.inputs(each)) for each in graph.consumers[node.id]):
            yield edited.computes(node, "nothing that takes it shows which axis is meant")


def sequence_is_meant(edited: EditedTensors) -> Iterator[str]:
    """A model that gives sequences may be meant to repeat the last step instead."""
    models = [call for call in edited.run.calls.values() if call.parent < 0]
    if any(len(edited.graph[n].shape or []) > 2 for call in models[:1] for n in call.outputs):
        yield "the model gives a sequence, so the last step may be meant to be repeated"
    applied = [use for use in edited.uses(edited.written()) if use.how == CALLED]
    for use in [*applied[1:], *edited.uses((use.source, use.node) for use in applied)[1:]]:
        yield edited.counts_on(use, "the last step alone")
    yield from one_layout(edited)


def data_has_that_shape(edited: EditedTensors) -> Iterator[str]:
    """Keras adds a last axis of length 1 by itself, so a run does not show that the data has it."""
    models = [call for call in edited.run.calls.values() if call.parent < 0 and call.inputs]
    declared = [len(edited.graph[call.inputs[0]].shape or []) for call in models[:1]]
    for fit in edited.run.all(Fit):
        if fit.inputs and [len(fit.inputs[0].shape)] != declared:
            yield "the data has no such axis, so another kind of layer may be meant"
    yield from one_layout(edited)
