"""A graph that is detached, or kept for longer."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Iterator
from operator import add, mul, sub

from suture.edits.blocks import block_of
from suture.evidence.graph import size
from suture.evidence.places import call_stack
from suture.fix.proposal import Proposal
from suture.fix.shapes.call_graph import BACKWARD
from suture.fix.shapes.program import SHOWN, Program, RepairedProgram, all_have_run
from suture.fix.shapes.training import steps
from suture.probe.evidence.training import Backward
from suture.rules.gradients.helpers.graph_reuse import ReuseKind
from suture.rules.gradients.helpers.reuse_repairs import TapeReused
from suture.source import uses
from suture.source.files import Source
from suture.source.loops import loops_around, takes_gradients
from suture.source.names import assigned_value
from suture.source.syntax import (
    call_argument,
    is_stored,
    last_name,
    names_in,
    scope_of,
)
from suture.source.use_def import name_definitions

_REORDERS = {"randperm", "permutation", "shuffle", "randint", "choice", "sample"}
_SHUFFLED = re.compile(r"shuffle=True|randperm|permutation\(|\.shuffle\(")
_SWAPS_AXES = {"transpose", "permute", "swapaxes", "movedim"}
_OF_A_LENGTH = {*SHOWN, uses.COMPARED, "range()", "split()"}
_ARITHMETIC: dict[type, Callable[..., int]] = {ast.Add: add, ast.Sub: sub, ast.Mult: mul}


def doubts_of_keeping(proposal: Proposal) -> Iterator[str]:
    """No gradient is taken of what is kept, and the value is always a tensor."""
    program, old, kept = RepairedProgram(proposal), Program(proposal), proposal.finding.details
    for use in program.follow(_new_calls(proposal, "detach"), program.made_of):
        if use.how.strip(".()") in (*BACKWARD, "grad"):
            yield program.counts_on(use.source, use.node, "the graph of what is kept")
    if isinstance(kept.value, ast.Name):
        for each in name_definitions(kept.source, kept.value.id, kept.value):
            if isinstance(each.node, (ast.Constant, ast.IfExp)):
                yield old.counts_on(kept.source, each.node, "being a plain number")


def _new_calls(proposal: Proposal, name: str) -> list[tuple[Source, ast.Call]]:
    nodes = ((s, node) for s, each in proposal.new_statements for node in ast.walk(each))
    return [
        (s, node) for s, node in nodes if isinstance(node, ast.Call) and last_name(node) == name
    ]


def doubts_of_reuse(proposal: Proposal) -> Iterator[str]:
    program, details = RepairedProgram(proposal), proposal.finding.details
    if isinstance(details, TapeReused):
        for source, tape in _new_calls(proposal, "GradientTape"):
            for use in program.uses([(source, tape)]):
                is_beside = scope_of(use.source, use.node) is scope_of(source, tape)
                is_once = loops_around(use.source, use.node) == loops_around(source, tape)
                if not (is_beside and is_once):
                    yield program.counts_on(use.source, use.node, "a new recording each time")
        return
    for source, call in steps.unseen_passes(program):
        yield f"{program.where(source, call)} was not watched, and may need the graph"
    yield from all_have_run(proposal, ["grad"], "the graph")
    if details.reuse.kind is ReuseKind.CARRIED_STATE:
        yield from _state_that_starts_again(program, details.names)
        return
    for source, statement in proposal.new_statements:
        letters = steps.cycle_of(program, source, block_of(source, statement)).replace("-", "")
        if not re.fullmatch(r"(z+b+s+){2,}", letters):
            yield "each loss does not clear, take and apply its own gradient, so both may train it"


def _state_that_starts_again(program: RepairedProgram, names: tuple[str, ...]) -> Iterator[str]:
    """The batches are the pieces of a sequence in their order, and each sequence starts afresh."""
    frames = call_stack(program.process.all(Backward)[0].site)
    calls = (node for frame in frames for node in program.made_at(frame, *BACKWARD))
    looped = next((call for call in calls if loops_around(*call)), None)
    if looped is None:
        yield "it is not known which loop carries the state"
        return
    source, (batches, *outer) = looped[0], loops_around(*looped)
    nodes = [node for _, node in program.reached(source, batches)]
    words = {last_name(node) for node in nodes}
    axis = int(any("batch_first=True" in s.text or "Cell(" in s.text for s in program.sources))
    cuts = [each for each in program.reached(source, batches) if _is_a_cut(each[1], axis, batches)]
    is_cut = bool(cuts) and all(_adjoins(source, batches, *each, axis) for each in cuts)
    yield from _whole_sequences(program, cuts, axis)
    if not is_cut or words & _REORDERS or (not axis and words & _SWAPS_AXES):
        yield "nothing shows that a batch goes on from the last, so the state may start again"
    if "step" not in program.called_by(source, batches):
        yield "one step follows all the pieces, so the gradient may be meant to pass through them"
    if any(_SHUFFLED.search(each.text) for each in program.sources):
        yield "the batches are shuffled, so the state may be meant to start again for each"
    state = {name.rpartition(".")[2] for name in names}
    if any(_resets_each_batch(source, each, state) for each in source.nodes(ast.Assign)):
        yield "evaluation starts each batch from a new state, as training may be meant to"
    for loop in outer[:1]:
        others = program.reached(source, *(each for each in loop.body if each is not batches))
        stores = (n for _, n in others if is_stored(n))
        if state.isdisjoint(map(last_name, stores)):
            yield "the state would also be carried from the end of one sequence into the next"


def _resets_each_batch(source: Source, assignment: ast.Assign, state: set[str]) -> bool:
    """Whether it makes a new state, in an innermost loop that does not train."""
    loops = loops_around(source, assignment)
    if not loops or last_name(assignment.targets[0]) not in state:
        return False
    is_innermost = sum(isinstance(node, ast.For) for node in ast.walk(loops[0])) == 1
    is_new = state.isdisjoint(names_in(assignment.value))
    return is_innermost and is_new and not takes_gradients(source, loops[0])


def _is_a_cut(node: ast.AST, axis: int, loop: ast.AST) -> bool:
    if isinstance(node, ast.Call) and last_name(node) == "split":
        return getattr(call_argument(node, "dim", 1), "value", 0) == axis
    start = getattr(_along(node, axis), "lower", None)
    return bool(start and names_in(start) & names_in(getattr(loop, "target", loop)))


def _along(node: ast.AST, axis: int) -> ast.Slice | None:
    index = getattr(node.slice, "elts", [node.slice]) if isinstance(node, ast.Subscript) else []
    return next((each for each in index[axis:][:1] if isinstance(each, ast.Slice)), None)


def _adjoins(source: Source, loop: ast.AST, owner: Source, cut: ast.AST, axis: int) -> bool:
    """Whether a slice ends where the next begins, whatever values its names have."""
    piece = _along(cut, axis)
    if piece is None or not isinstance(loop, ast.For):
        return piece is None
    values: dict[str, int] = {}

    def value(home: Source, node: ast.expr, counter: int) -> int:
        if last_name(node) in names_in(loop.target):
            return counter
        match assigned_value(home, node):
            case ast.Constant(int() as number):
                return number
            case ast.BinOp(left, op, right) if type(op) in _ARITHMETIC:
                return _ARITHMETIC[type(op)](*(value(home, x, counter) for x in (left, right)))
            case ast.Call(ast.Name("min"), [usual, _]):
                return value(home, usual, counter)
            case other:
                return values.setdefault(last_name(other), 1009 * (len(values) + 1) + 1)

    items = ast.walk(assigned_value(source, loop.iter))
    ranges = [each for each in items if isinstance(each, ast.Call) and last_name(each) == "range"]
    if not (ranges and piece.lower and piece.upper):
        return False
    stride = value(source, ranges[0].args[2], 0) if ranges[0].args[2:] else 1
    return value(owner, piece.upper, 0) == value(owner, piece.lower, stride)


def _whole_sequences(program: RepairedProgram, cuts: list[uses.Node], axis: int) -> Iterator[str]:
    """A piece's length only serves to cut. Data that is made of such pieces starts anew in each."""
    for source, cut in cuts:
        bound = call_argument(cut, "split_size", 0) if isinstance(cut, ast.Call) else None
        nodes = ast.walk(bound or _along(cut, axis) or cut)
        for name in (node for node in nodes if isinstance(node, ast.Name)):
            found = program.uses(program.behind(source, name), {uses.COMPUTED, "min()"})
            others = (use for use in found if not isinstance(use.node, ast.Slice))
            yield from program.only(others, _OF_A_LENGTH, "pieces that each start anew")
    graph, state = program.proposal.before.graph, program.proposal.finding.details.reuse.node
    length = [*(graph[state.inputs[0]].shape or []), None, None][axis]
    for node in (graph[n] for n in graph.ancestors([state.id]) - graph.from_weights):
        parts = [graph[n] for n in graph.inputs(node.id) if length in (graph[n].shape or [])]
        if length not in (node.shape or [length]) and any(size(x) <= size(node) for x in parts):
            yield "the data is joined from pieces of a batch's length, which may each start anew"
