"""The shapes of repairs that give a tensor another type or device."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Iterator

from suture.evidence.graph import Graph
from suture.evidence.operations import operation_name, same_value_input
from suture.evidence.other_files import files_that_ran
from suture.fix.shapes.program import LARGEST_EXACT
from suture.fix.shapes.sites import is_at, model_calls
from suture.fix.shapes.values.edited_tensors import EditedTensors
from suture.fix.shapes.values.labels import no_lost_fractions, whole_numbers
from suture.fix.shapes.values.producers import prepared_alike
from suture.fix.shapes.values.use_kinds import (
    IN_PLACE,
    INDEXED,
    MOVES_ROWS,
    ONLY_THE_SHAPE,
    RESHAPES,
    RUNS_A_MODEL,
    SAME_VALUES,
    SHOWN,
    is_argument,
)
from suture.fix.shapes.writes import is_in_place
from suture.probe.evidence.dataflow import Node
from suture.proofs.training import losses
from suture.source.syntax import last_name, statement_of
from suture.source.uses import LOOPED

_TINY = 1e-15  # below this, a square is lost in float32
_NARROW = 1e-3  # values within this share of their size keep only four digits of their differences
_AT_ROUNDING = 1e-12  # a squared error this far below its start has six digits behind it
_CASTS = ("float", "double", "cast", "to", "<host>", "astensor", "tensor")
# A rounding error stays as small as it is in these, which is not so in a difference or a test.
_STABLE = {"mul", "div", "relu", "tanh", "sigmoid", "abs", "sqrt", "matmul", "mm", "bmm", "mean"}
_STABLE |= {"pad", "dropout", "crossentropy", "nllloss", "mseloss", "l1loss"}
_STABLE |= {"binarycrossentropy", "binarycrossentropywithlogits"}
_LAYERS = re.compile(r"linear|addmm|conv\w*|lstm|gru|rnn\w*")
_TAKES_IDS = {"embedding", "gather", "indexselect", "onehot", "crossentropy", "nllloss", "eq", "ne"}
_DOUBLES = re.compile(r"[.\"']float64\b|\.double\b")
_OF_ROWS = SAME_VALUES | RESHAPES | {INDEXED, LOOPED, "split", "constant"}


def only_ids(edited: EditedTensors) -> Iterator[str]:
    """The numbers that become integers are whole, and are only looked up or given to a loss."""
    casts = [node for node in edited.computed("long", *_CASTS) if "int" in node.dtype]
    yield from whole_numbers(edited)
    yield from _each_user(edited, casts, _takes_ids, "the fractions that the cast cuts off")


def same_numbers(edited: EditedTensors) -> Iterator[str]:
    """The cast loses nothing that any user of the tensor needs."""
    proposal, graph = edited.proposal, edited.graph
    casts = [node for node in edited.computed(*_CASTS) if node.dtype == "float32"]
    if proposal.removed & {"long", "int"} and not all(n.id in graph.from_weights for n in casts):
        yield "the old cast cut off the fractions, which may be meant"
    for cast in casts:
        low, high = cast.low or 0, cast.high or 0
        largest = max(-low, high)
        if largest > LARGEST_EXACT or 0 < largest < _TINY or 0 < high - low < _NARROW * largest:
            yield f"numbers from {low:.9g} to {high:.9g} lose too many digits in float32"
        if proposal.finding.rule == "not-a-tensor" and cast.id in graph.from_weights:
            yield "the array comes from a model, whose gradient it would not carry"
    if "complex" in proposal.finding.message:
        yield "the cast drops the imaginary part, where the magnitude may be meant"
    is_whole = re.search(r" (is|becomes) (u?int|bool)", proposal.finding.message)
    if is_whole:
        yield from no_lost_fractions(edited)
    if is_whole or (proposal.finding.rule == "not-a-tensor" and "float32" not in proposal.added):
        return  # small whole numbers are the same in float32
    texts = (each.text for each in proposal.before.derived(files_that_ran))
    replaced = 1 if proposal.removed & {"float64", "double"} else 0
    if sum(len(_DOUBLES.findall(text)) for text in texts) > replaced:
        yield "the program asks for float64, so the model may be meant to have it too"
    curve = list(losses(proposal.last).values())
    if curve and 0 <= curve[-1] < _AT_ROUNDING * curve[0]:
        yield f"the loss ends at {curve[-1]:.2g}, where float32's rounding may be what limits it"
    yield from _each_user(edited, casts, _is_stable, "the digits that the cast drops")


def _each_user(
    edited: EditedTensors, casts: list[Node], is_safe: Callable[[Graph, Node], bool], lost: str
) -> Iterator[str]:
    """Judges the operations up to the first weight. Other code may only give it to a model."""
    graph, numbers = edited.graph, {cast.id for cast in casts}
    data = graph.reach(numbers, lambda n: [] if n in graph.from_weights else graph.consumers[n])
    for node in (graph[each] for each in sorted(data - numbers)):
        if not is_safe(graph, node):
            yield edited.computes(node, f"may need {lost}")
    takers = {*edited.proposal.model_names, *RUNS_A_MODEL, "fit", "evaluate", "run", "matmul"}
    for use in edited.uses(edited.written(), lambda use: use.how in _OF_ROWS):
        statement = statement_of(use.source, use.value) or use.node
        was_judged = any(is_at(graph[each].site, use.source, statement) for each in data)
        is_taken = is_argument(use) and (use.how in takers or use.how.endswith("Loss"))
        if not (is_taken or was_judged or use.how in ONLY_THE_SHAPE | {SHOWN}):
            yield edited.counts_on(use, lost)
    for layer in {call.layer for call in model_calls(edited.run) if data.intersection(call.inputs)}:
        uses = edited.layer_uses(edited.run.layers[layer])
        yield from prepared_alike(edited, [use for use in uses if use.how in RUNS_A_MODEL])


def _is_moved(graph: Graph, node: Node) -> bool:
    return operation_name(node) in MOVES_ROWS or bool(same_value_input(graph, node, subsets=True))


def _takes_ids(graph: Graph, node: Node) -> bool:
    return operation_name(node) in _TAKES_IDS or ("int" in node.dtype and _is_moved(graph, node))


def _is_stable(graph: Graph, node: Node) -> bool:
    name = operation_name(node)
    if name == "add":  # of terms that cannot cancel
        numbers = [each for each in node.args.values() if isinstance(each, (int, float))]
        return min([*numbers, *(graph[each].low or 0 for each in graph.inputs(node.id))]) >= 0
    return name in _STABLE or bool(_LAYERS.fullmatch(name)) or _is_moved(graph, node)


def only_read(edited: EditedTensors) -> Iterator[str]:
    """A tensor on another device is a copy, so nothing may write to it."""
    values = edited.written()
    for _, call in list(values):
        if last_name(call) == "register_buffer" and isinstance(call, ast.Call):
            name = ast.literal_eval(call.args[0])
            values += edited.attributes(name)
            for owner, user in edited.calls("buffers", "named_buffers", "half", "bfloat16"):
                yield edited.has(owner, user, "would reach the new buffer too")
    if any(node.weight >= 0 for node in _moved(edited)):
        yield "a copy of a weight on another device would not be trained"
    for use in edited.uses(values, lambda use: use.how in _OF_ROWS | {"T", "t"}):
        if use.how == IN_PLACE or is_in_place(use.how):
            yield edited.counts_on(use, "writing to the tensor itself")


def _moved(edited: EditedTensors) -> list[Node]:
    return [edited.graph[n] for node in edited.computed("to") for n in edited.graph.inputs(node.id)]
