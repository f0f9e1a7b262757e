"""The shapes of repairs that convert, squeeze or exchange what a loss is given."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from suture.evidence import objectives as kinds
from suture.evidence.graph import size
from suture.evidence.operations import operation_name, same_value_chain, same_value_input
from suture.fix.shapes.sites import is_at, model_calls
from suture.fix.shapes.values.edited_tensors import EditedTensors
from suture.fix.shapes.values.outputs import readers_suit_the_output, repaired_objectives, results
from suture.fix.shapes.values.producers import keeps_each_example, producers
from suture.fix.shapes.values.use_kinds import (
    COMPARED,
    DIVISOR,
    IN_PLACE,
    INDEXED,
    MOVES_ROWS,
    ONLY_THE_SHAPE,
    RESHAPES,
    SAME_VALUES,
    SHOWN,
    is_argument,
    number,
    other_operand,
)
from suture.probe.evidence.dataflow import Node
from suture.probe.evidence.losses import LossCall
from suture.probe.evidence.training import Backward
from suture.source.names import assigned_value
from suture.source.syntax import last_name, own_nodes
from suture.source.uses import LOOPED, Use

_STORED = {"<host>", "<data>", "tensor", "<constant>"}
_TAKES_ROWS = MOVES_ROWS | {"index"}
_FRACTIONS = "may give fractions, which the cast would cut off"
_FLOAT = re.compile(r"float(16|32)?|half|FloatTensor|Tensor")
_GIVES_FRACTIONS = {"mean", "rand", "randn", "random", "uniform", "normal", "standard_normal"}
_GIVES_FRACTIONS |= {"beta", "linspace", "sigmoid", "exp", "log", "sqrt", "sin", "cos", "divide"}
_GIVES_WHOLE_NUMBERS = {"argmax", "argmin", "round", "bernoulli", "binomial", "poisson", "sign"}
_GIVES_WHOLE_NUMBERS |= {"digitize", "bucketize", "multinomial", "gt", "ge", "lt", "le", "len"}
_ELEMENTWISE = {"sigmoid", "exp", "expm1", "log", "abs", "relu", "round", "square", "clamp", "neg"}
_ELEMENTWISE |= {"softmax", "log_softmax", "long", "int", "pow", "sqrt", "tanh"}
_OPERATORS = {"+", "-", "*", "/", "**", DIVISOR, COMPARED, "eq", "ne", "sub", "mul"}
_SUMMARIES = {"mean", "sum", "std", "min", "max", "median", "reduce_mean", "reduce_sum", SHOWN}
_MAKES_PAIRS = re.compile(
    r"\bNone\b|unsqueeze|expand_dims|newaxis|\.T\b|\.t\(\)|\b(eye|triu|tril|cdist)\("
)
_FLATTENED = re.compile(r"squeeze\(|flatten\(|ravel\(|\(-1\)|\[:, 0\]|_as\(")


def _rows_behind(edited: EditedTensors, node: Node) -> list[Node]:
    """The tensors that a batch of numbers is taken from."""

    def step(number: int) -> list[int]:
        each = edited.graph[number]
        if operation_name(each) in MOVES_ROWS | {"indexselect"}:
            return edited.graph.inputs(number)
        earlier = same_value_input(edited.graph, each, subsets=True)
        return [earlier.id] if earlier else []

    return [edited.graph[each] for each in edited.graph.reach([node.id], step) if not step(each)]


def whole_numbers(edited: EditedTensors) -> Iterator[str]:
    """Only the first batch was seen to be whole, so it has to stand for all the rows."""
    steps = [step for each in edited.written() for step in producers(edited, *each)]
    for source, step in steps:
        is_scaled = isinstance(step, ast.BinOp) and isinstance(step.op, ast.Div)
        if is_scaled or last_name(step) in ("mean", "interpolate", "resize", "where"):
            yield edited.has(source, step, _FRACTIONS)
        elif not _only_picks(step) and any(
            _is_a_float_cast(node) for _, node in producers(edited, source, step)[1:]
        ):
            yield edited.has(source, step, "the numbers may have lost digits as floats before it")
    is_shuffled = any("shuffle=True" in ast.unparse(step) for _, step in steps)
    graph, casts = edited.graph, edited.computed("long", "cast")
    origins = {same_value_chain(graph, cast)[-1].id for cast in casts}
    for cast in casts[:1]:
        is_cut = any(operation_name(graph[n]) in _TAKES_ROWS for n in graph.consumers[cast.id])
        for rows in _rows_behind(edited, cast):
            if "float" not in rows.dtype or operation_name(rows) in ("round", "floor", "ceil"):
                continue
            is_table = len(rows.shape or []) > len(cast.shape or [])
            has_whole_ends = is_table or all((end or 0) % 1 == 0 for end in (rows.low, rows.high))
            since = graph.ancestors([cast.id]) - graph.ancestors([rows.id])
            is_drawn = any(graph[n].op in ("randperm", "randint") for n in since)
            if operation_name(rows) not in _STORED or not has_whole_ends:
                yield edited.computes(rows, _FRACTIONS)
            elif not (is_shuffled or is_drawn or (origins == {rows.id} and not is_cut)):
                yield "the rows come in order, and only the first were seen to have no fractions"


def _only_picks(step: ast.AST) -> bool:
    is_a_shape = last_name(step) in RESHAPES | {"values", "to_numpy", "iloc", "loc", "data"}
    is_a_pick = isinstance(step, (ast.Subscript, ast.List, ast.Tuple)) or keeps_each_example(step)
    return is_a_pick or is_a_shape or _is_a_float_cast(step)


def _is_a_float_cast(step: ast.AST) -> bool:
    if not isinstance(step, ast.Call):
        return False
    words = [step.func, *step.args, *(keyword.value for keyword in step.keywords)]
    names = (last_name(each) or str(getattr(each, "value", "")) for each in words)
    return any(map(_FLOAT.fullmatch, names))


def no_lost_fractions(edited: EditedTensors) -> Iterator[str]:
    """Numbers that are whole now never had fractions, which a cast to floats cannot bring back."""
    if edited.proposal.removed & {"long", "int"}:
        return  # the edit takes out the cast that cut them off
    steps = [step for each in edited.written() for step in producers(edited, *each)]
    rounding = (each for each in steps if last_name(each[1]) in _GIVES_WHOLE_NUMBERS)
    meant = {step for each in rounding for step in producers(edited, *each)}
    for source, step in steps:
        is_divided = isinstance(getattr(step, "op", None), (ast.Div, ast.FloorDiv))
        if (is_divided or last_name(step) in _GIVES_FRACTIONS) and (source, step) not in meant:
            yield edited.has(source, step, "its fractions may have been cut off by mistake")


def labels_as_floats(edited: EditedTensors) -> Iterator[str]:
    if any("int" in node.dtype for node in _cast_to_floats(edited)):
        yield from no_lost_fractions(edited)
    if any(each.family == kinds.BINARY for each in repaired_objectives(edited)):
        for cast in edited.computed("float", "cast")[:1]:
            for rows in _rows_behind(edited, cast):
                if (rows.low or 0) < 0 or (rows.high or 0) > 1:
                    yield edited.computes(rows, "gives labels other than 0 and 1")
    else:
        yield from readers_suit_the_output(edited)


def _cast_to_floats(edited: EditedTensors) -> list[Node]:
    graph = edited.graph
    return [graph[n] for cast in edited.computed("float", "cast") for n in graph.inputs(cast.id)]


def masks_rescaled(edited: EditedTensors) -> Iterator[str]:
    """Other code may only ask where a mask is high, which is then what the model predicts."""
    divisions = edited.written()
    made = [step for each in divisions for step in producers(edited, *each) if step != each]
    arrays = [(s, getattr(node, "left", node)) for s, node in divisions] + made[:1]
    for use in edited.uses(arrays, lambda use: use.how in SAME_VALUES | {INDEXED}):
        is_high = isinstance(use.node, ast.Compare) and use.node.left is use.value
        is_high = is_high and isinstance(vars(use.node)["ops"][0], ast.Gt)
        if not (is_high or use.how in ONLY_THE_SHAPE or (use.source, use.node) in divisions):
            yield edited.counts_on(use, "the labels as they were")
    for source, step in made:
        is_turned = isinstance(getattr(step, "op", None), (ast.Sub, ast.Invert))
        if is_turned or last_name(step) in ("where", "full"):
            yield edited.has(source, step, "255 may mark the background")
    yield from readers_suit_the_output(edited)


def arguments_exchanged(edited: EditedTensors) -> Iterator[str]:
    for objective in repaired_objectives(edited):
        is_predicted = objective.call and objective.call.labels in edited.graph.from_weights
        if objective.family in (kinds.DIVERGENCE, kinds.CUSTOM) or is_predicted:
            yield f"{objective.title} compares two distributions, and either order may be meant"


def no_other_broadcast(edited: EditedTensors) -> Iterator[str]:
    """After the squeeze, nothing else pairs each row with every other, in training or after it."""
    yield from _no_matrix_of_pairs(edited)
    if not edited.proposal.finding.crash:
        yield from _no_mask_of_pairs(edited)
    yield from _unseen_code_pairs_nothing(edited)


def _no_matrix_of_pairs(edited: EditedTensors) -> Iterator[str]:
    graph, before = edited.graph, edited.proposal.before.graph
    old = getattr(edited.proposal.finding.details, "node", None)
    if old is not None:
        pairs = before.reach(
            [old.id], lambda n: before.consumers[n] if before[n].shape == old.shape else []
        )
        for node in (before[each] for each in pairs if before[each].shape != old.shape):
            if operation_name(node) not in ("mean", "sum"):
                yield f"`{node.op}` takes the matrix of pairs, which may be meant"
    for node in (graph[each] for each in sorted(graph.from_data)):
        inputs = [graph[each] for each in graph.inputs(node.id)]
        is_outer = len(inputs) > 1 and all(size(each) < size(node) for each in inputs)
        rows = (node.shape or [])[:2]
        layer = edited.layer_of(node)
        is_in_a_layer = layer is not None and layer.role == "layer"
        is_square = len(rows) == 2 and rows[0] == rows[1] and (rows[0] or 0) in map(size, inputs)
        if is_outer and is_square and not is_in_a_layer and operation_name(node) != "cat":
            yield edited.computes(node, "that is a matrix of pairs too")


def _no_mask_of_pairs(edited: EditedTensors) -> Iterator[str]:
    """A mask such as `1 - eye(n)` does not come from the data, and shows that pairs are meant."""
    for source, statement in edited.statements:
        for node in own_nodes(statement):
            value = assigned_value(source, node) if isinstance(node, ast.Name) else node
            text = ast.unparse(value) if isinstance(value, (ast.BinOp, ast.Compare)) else ""
            if _MAKES_PAIRS.search(text) and not re.search(r"\bsqueeze", text):
                yield f"`{ast.unparse(node)}` is a matrix of pairs, so this one may be meant too"


def _unseen_code_pairs_nothing(edited: EditedTensors) -> Iterator[str]:
    graph = edited.graph
    squeezed = [graph[n] for each in edited.computed("squeeze") for n in graph.inputs(each.id)[:1]]
    if not squeezed or not edited.run.all(Backward):
        yield "the squeezed column was not seen on its way to the loss"
        return
    is_output = squeezed[0].id in graph.from_weights
    is_unreduced = any(constant.value == "none" for _, constant in edited.nodes(ast.Constant))

    def has_rows(use: Use) -> bool:
        is_a_loss = is_argument(use) and isinstance(use.node, ast.Call) and is_unreduced
        is_elementwise = use.how in _OPERATORS | _ELEMENTWISE | {"where", "maximum"}
        if use.how in _SUMMARIES:
            return False
        return edited.was_recorded(use) and (is_elementwise or is_a_loss)

    for use in edited.uses(edited.written(), has_rows):
        if use.how in _OPERATORS | {"where", IN_PLACE} and not edited.was_recorded(use):
            yield edited.counts_on(use, "a column")
    later = graph.descendants([squeezed[0].id]) | {squeezed[0].id}
    used = graph.ancestors(later) & graph.from_weights
    models = [call for call in model_calls(edited.run) if used.intersection(call.outputs)]
    for output in {call.layer: call.outputs[0] for call in models}.values():
        values, _ = results(edited, output)
        for use in edited.uses(values, lambda use: _stays_unpaired(use, is_output)):
            if not _is_aligned(edited, use, is_output):
                yield edited.counts_on(use, "the same broadcast")


def _stays_unpaired(use: Use, is_column: bool) -> bool:
    other = other_operand(use)
    if use.how in _OPERATORS:
        return isinstance(other, ast.expr) and number(assigned_value(use.source, other)) is not None
    if is_column:
        is_rows = use.how == INDEXED and not isinstance(other, ast.Tuple)
        return is_rows or use.how in SAME_VALUES | _ELEMENTWISE
    return use.how in SAME_VALUES | _ELEMENTWISE | RESHAPES | {INDEXED, "argmax", "max", "indices"}


def _is_aligned(edited: EditedTensors, use: Use, is_column: bool) -> bool:
    if use.how in _SUMMARIES | ONLY_THE_SHAPE | {LOOPED, "argmax", "argsort"}:
        return True
    if is_column and use.how in RESHAPES | {INDEXED}:
        return True
    other = other_operand(use)
    if not is_column and other is not None and _FLATTENED.search(ast.unparse(other)):
        return True
    losses = (call for call in edited.run.all(LossCall) if is_at(call.site, use.source, use.node))
    return (is_argument(use) and any(losses)) or edited.was_recorded(use)
