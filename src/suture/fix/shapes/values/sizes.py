"""The shapes of repairs that resize a layer to fit its data, which might be wrong instead."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from suture.evidence.facets.identity import Identities
from suture.evidence.operations import operation_name
from suture.evidence.places import call_place
from suture.fix.choices import input_size
from suture.fix.shapes.values.edited_tensors import EditedTensors
from suture.fix.shapes.values.layer_users import starts_untrained, used_as_a_whole
from suture.fix.shapes.values.outputs import readers_suit_the_output, repaired_objectives
from suture.fix.shapes.values.producers import FILLS, keeps_each_example, producers
from suture.fix.shapes.values.use_kinds import (
    IN_PLACE,
    INDEXED,
    ONLY_THE_SHAPE,
    RESHAPES,
    SAME_VALUES,
    SHOWN,
    number,
    sizes_in,
)
from suture.probe.evidence.dataflow import Call, Node
from suture.probe.evidence.losses import LossCall
from suture.source import uses
from suture.source.names import assigned_value
from suture.source.syntax import call_argument, last_name, statement_of
from suture.source.uses import LOOPED, Use

_MOVES_AXES = re.compile(r"transpose|permute|flatten|squeeze", re.IGNORECASE)
_KEEPS_THE_COLUMNS = {"mean", "std", "sin", "cos", "tanh", "clip", "clamp", "arange", "linspace"}
_CHANNELS_FIRST = re.compile(r"conv|(batch|group|instance)norm|prelu")
_IMAGES = re.compile(r"(Fashion)?MNIST|CIFAR\d+|ImageFolder")
_COUNTS = ("eye", "one_hot", "randint", "zeros", "ones", "rand", "randn", "view", "reshape")


def input_is_as_meant(edited: EditedTensors) -> Iterator[str]:
    """Nothing in the program picks or joins the features that the layer is made to fit."""
    proposal, run = edited.proposal, edited.run
    for change in proposal.earlier_changes.values():
        if len(_MOVES_AXES.findall(change.new.text)) != len(_MOVES_AXES.findall(change.old.text)):
            yield "an earlier repair moved the axes of a tensor, which may have given it this size"
    calls = {call.layer: call for call in reversed(run.calls.values()) if call.inputs}
    sizes = {
        later: (input_size(proposal.before.layers[earlier]), input_size(run.layers[later]))
        for later, earlier in Identities(proposal.before, run).layers.items()
    }
    resized = [(calls[n], old, new) for n, (old, new) in sizes.items() if old != new and n in calls]
    if not resized:
        yield "the resized layer was not seen to run"
    for call, old, new in resized:
        if not (isinstance(old, int) and isinstance(new, int)):
            yield "the layer's input size is not known"
            continue
        yield from _old_size_has_no_name(edited, old)
        path = _since_the_last_layer(edited, call)
        is_flat = any(
            operation_name(node) in RESHAPES and len(node.shape or []) == 2 for node in path
        )
        is_first = call.inputs[0] not in edited.graph.from_weights
        yield from _width_is_kept(edited, call, path)
        yield from _takes_the_features(edited, call, path, old, new)
        # The next layer confirms two sizes that are swapped.
        fits_the_data = is_first and proposal.repair.kind != "swapped-sizes"
        if fits_the_data:
            yield from _data_is_whole(edited, call, old, new)
        elif is_flat and not is_first:
            for source, step in _inputs_producers(edited, call):
                if _crops(step):
                    yield edited.has(source, step, "may give the input the wrong size")
        *_, model = run.calls_around(call.id)
        earlier = [c for c in calls.values() if model.first <= c.first < call.first and is_flat]
        yield from used_as_a_whole(edited, [call, *earlier])
        if is_flat and not is_first and len(model.outputs) > 1:
            yield "the model has another output, which may count on maps of the layer's old size"
        is_per_step = any(len(edited.graph[n].shape or []) > 2 for n in model.outputs[:1])
        if is_per_step and any(each.options.get("bidirectional") for each in run.layers.values()):
            yield "the backward direction shows each step the later ones, and may not be meant"
        if fits_the_data:
            yield from _old_size_is_alone(edited, old)
            for node in (edited.graph[each] for each in sorted(edited.graph.from_data)):
                if old in (node.shape or [])[1:] and node.inputs and old > 1:
                    yield edited.computes(node, f"the layer may be meant to get those {old} values")
    yield from starts_untrained(edited)


def _old_size_has_no_name(edited: EditedTensors, old: int) -> Iterator[str]:
    """A constant that the layer no longer takes says what size the data is meant to have."""
    for source, assignment in edited.nodes(ast.Assign):
        is_dropped = last_name(assignment.targets[0]) in edited.proposal.removed
        if is_dropped and number(assignment.value) == old:
            yield edited.has(source, assignment, "the data may be meant to have that size")


def _since_the_last_layer(edited: EditedTensors, call: Call) -> list[Node]:
    graph = edited.graph

    def step(each: int) -> list[int]:
        inputs = graph.inputs(each)
        is_index = operation_name(graph[each]) == "index"
        return [] if graph.weights_among(inputs) else inputs[:1] if is_index else inputs

    return [graph[each] for each in sorted(graph.reach(call.inputs[:1], step)) if step(each)]


def _width_is_kept(edited: EditedTensors, call: Call, path: list[Node]) -> Iterator[str]:
    graph, rank = edited.graph, len(edited.graph[call.inputs[0]].shape or [])
    axis = 1 - rank if "in_channels" in edited.run.layers[call.layer].options else -1
    for node in path:
        shapes = [node.shape or [], *(graph[each].shape or [] for each in graph.inputs(node.id))]
        widths = {shape[axis] for shape in shapes[:2] if len(shape) >= -axis}
        name = operation_name(node)
        is_spatial = "pool" in name or (name in RESHAPES and len(shapes[1]) > 2)
        is_made = name in ("add", "mul") or shapes[0][axis:][:1] == [1] == shapes[1][axis:][:1]
        if len(widths) > 1 and not (is_spatial or is_made or _only_adds_an_axis(shapes)):
            yield edited.computes(node, "may give the layer the wrong features")


def _takes_the_features(
    edited: EditedTensors, call: Call, path: list[Node], old: int, new: int
) -> Iterator[str]:
    """The new size counts the features of the layer before it, and the old one did not."""
    graph = edited.graph
    given = {*call.inputs[:1], *(n for node in path for n in graph.inputs(node.id))}
    for node in (graph[n] for n in sorted(given) if graph.weights_among(graph.inputs(n))):
        shape = node.shape or [1]
        features = shape[1:][:1] if _CHANNELS_FIRST.match(operation_name(node)) else shape[-1:]
        if any(each and (each == old or new % each) for each in features):
            yield f"the layer before gives {features[0]} features, which {new} may not stand for"


def _only_adds_an_axis(shapes: list[list[int | None]]) -> bool:
    return len(shapes[0]) > len(shapes[1]) and shapes[0][-1] == 1


def _inputs_producers(edited: EditedTensors, call: Call) -> list[uses.Node]:
    *_, model = edited.run.calls_around(call.id)
    at = call_place(edited.run, model)
    given = getattr(at.syntax, "args", [])[:1] if at else []
    return producers(edited, at.source, given[0]) if at and at.source and given else []


def _crops(step: ast.AST) -> bool:
    parts = getattr(getattr(step, "slice", None), "elts", [])[1:]
    is_cut = any(isinstance(each, ast.Slice) and ast.unparse(each) != ":" for each in parts)
    return is_cut or last_name(step).lower() in ("interpolate", "resize", "pad", "narrow")


def _data_is_whole(edited: EditedTensors, call: Call, old: int, new: int) -> Iterator[str]:
    graph, steps = edited.graph, _inputs_producers(edited, call)
    for source, step in steps:
        name = last_name(step)
        is_known = keeps_each_example(step) or name in _KEEPS_THE_COLUMNS or FILLS.fullmatch(name)
        if not (is_known or isinstance(step, ast.BinOp) or _IMAGES.fullmatch(name)):
            yield edited.has(source, step, "may give the layer the wrong features")
    if new > old:
        for use in edited.uses(
            steps, lambda use: keeps_each_example(use.node) or use.how == LOOPED
        ):
            statement = ast.unparse(statement_of(use.source, use.node) or use.node)
            is_mixed = old == 1 and ("argmax" in statement or statement.count("[:, ") > 1)
            is_split = use.how in (INDEXED, IN_PLACE, "T", "unbind", "chunk", "split", "narrow")
            if is_split and not is_mixed:
                yield edited.has(use.source, use.node, "that column may not be meant as an input")
    if new < old:
        own = graph.ancestors(call.inputs)
        rows = {(graph[n].shape or [0])[0] for n in own if not graph.inputs(n)}
        labels = graph.ancestors(each.labels for each in edited.run.all(LossCall)[:1])
        for node in (graph[n] for n in labels - own if not graph.inputs(n)):
            shape = node.shape or []
            if len(shape) > 1 and shape[1:] != [1] and shape[0] in rows:
                yield edited.computes(node, "those features may be missing from the input")


def _old_size_is_alone(edited: EditedTensors, old: int) -> Iterator[str]:
    """Nothing else in the program has the size that the layer had. A 1 says nothing."""
    if old == 1:
        return
    for source, call in edited.calls(*_COUNTS):
        sizes = sizes_in(call)
        sizes = sizes[1:] if len(sizes) > 1 else sizes
        if any(number(assigned_value(source, size)) == old for size in sizes):
            yield edited.has(source, call, f"may count on the old size, {old}")
    for source, names in edited.nodes(ast.List, ast.Tuple):
        items = vars(names)["elts"]
        if len(items) == old and all(isinstance(getattr(each, "value", 0), str) for each in items):
            yield edited.has(source, names, f"may count on the old size, {old}")


def classes_are_as_meant(edited: EditedTensors) -> Iterator[str]:
    """One-hot rows are too wide if the classes count from 1, and too narrow if one is absent."""
    old = edited.proposal.finding.details.objective.width
    is_literal = str(old) in edited.proposal.removed
    repaired = repaired_objectives(edited)
    is_off_by_one = any(abs((each.width or 0) - old) == 1 for each in repaired)
    if is_off_by_one or not is_literal:
        yield f"the model may be right to have {old} classes, and the labels' width be wrong"
    for each in repaired:
        # One-hot rows of n equally common classes have a total variance of 1 - 1 / n.
        width = each.width or 0
        if width > old and (each.labels.variance or 0) * width <= 1 - 1 / old:
            yield f"the labels were not seen to have more than {old} classes"
    for source, call in edited.calls("to_categorical", "get_dummies"):
        if last_name(call) == "get_dummies" or not call_argument(call, "num_classes", 1):
            yield edited.has(source, call, "takes the width from the classes that it is given")
    for use in edited.uses(edited.calls("argmax"), lambda use: use.how in SAME_VALUES):
        if isinstance(use.node, ast.BinOp):
            yield edited.counts_on(use, f"the numbers of {old} classes")
    yield from _old_size_is_alone(edited, old)
    yield from readers_suit_the_output(edited)


def ids_count_from_one(edited: EditedTensors) -> Iterator[str]:
    """The table has the length of a vocabulary that starts at 1, and all ids come from that."""
    for source, plus_one in edited.written():
        size = assigned_value(source, getattr(plus_one, "left", ast.Constant(0)))
        counted = size.args[0] if isinstance(size, ast.Call) and last_name(size) == "len" else size
        match assigned_value(source, counted):
            case (
                ast.DictComp(
                    value=ast.Name(id=value),
                    generators=[
                        ast.comprehension(ast.Tuple([ast.Name(id=counter), _]), ast.Call() as ids)
                    ],
                ) as vocabulary
            ) if value == counter and number(call_argument(ids, "start", 1)) == 1:
                pass
            case _:
                yield f"`{ast.unparse(size)}` is not the length of a vocabulary that counts from 1"
                continue
        for use in edited.uses([(source, vocabulary)], lambda use: use.how in ("len", INDEXED)):
            if use.node is not plus_one and not _keeps_zero_for_padding(use):
                yield edited.counts_on(use, "the ids or the size as they were")
        for use in edited.uses(edited.variables(source, ids.args[0])):
            if use.how not in ONLY_THE_SHAPE | {SHOWN} and use.value not in ast.walk(vocabulary):
                yield edited.counts_on(use, "ids that count from 0")
    layers = edited.run.layers
    calls = [call for call in edited.run.calls.values() if layers[call.layer].kind == "Embedding"]
    lowest = [edited.graph[n].low for call in calls for n in call.inputs[:1]]
    if all(lowest):
        yield "no id is 0, so that row pads nothing, and the ids may be meant to count from 0"
    yield from used_as_a_whole(edited, calls)
    yield from starts_untrained(edited)


def _keeps_zero_for_padding(use: Use) -> bool:
    text = ast.unparse(use.node)
    if use.how in ("pad_sequences", "pad_sequence"):
        return use.value in vars(use.node)["args"][:1]
    is_filled = (use.how == "+" and "[0] *" in text) or (use.how == "get" and text.endswith(", 0)"))
    return is_filled or use.how in SAME_VALUES | {SHOWN}


def new_tokens_are_trained(edited: EditedTensors) -> Iterator[str]:
    """A new token is an ordinary one, and its row does not stay as it is drawn."""
    for source, call in edited.calls("add_special_tokens"):
        given = assigned_value(source, call_argument(call, "special_tokens_dict", 0) or call)
        if [*map(ast.unparse, getattr(given, "keys", []))] != ["'additional_special_tokens'"]:
            yield edited.has(source, call, "the model's settings would not know that token")
    tables = {n for n, layer in edited.run.layers.items() if layer.kind == "Embedding"}
    frozen = (each for each in edited.run.weights.values() if not each.trainable)
    if any(weight.layer in tables for weight in frozen):
        yield "the embeddings are not trained, so the new rows would stay random"
    for source, call in edited.calls("get_input_embeddings", "get_output_embeddings"):
        yield edited.has(source, call, "may count on the rows as they were")
