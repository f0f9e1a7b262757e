"""A graph that is detached, or kept for longer."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from suture.edits.blocks import block_of
from suture.evidence.places import call_stack
from suture.fix.proposal import Proposal
from suture.fix.shapes.call_graph import BACKWARD
from suture.fix.shapes.program import Program, RepairedProgram, all_have_run
from suture.fix.shapes.training import steps
from suture.probe.evidence.training import Backward
from suture.rules.gradients.helpers.graph_reuse import ReuseKind
from suture.rules.gradients.helpers.reuse_repairs import TapeReused
from suture.source.files import Source
from suture.source.loops import loops_around, takes_gradients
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
    counters = names_in(getattr(batches, "target", batches))
    is_cut = any(_cuts_along(node, axis, counters) for node in nodes)
    if not is_cut or words & _REORDERS or (not axis and words & _SWAPS_AXES):
        yield "nothing shows that a batch goes on from the last, so the state may start again"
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


def _cuts_along(node: ast.AST, axis: int, counters: set[str]) -> bool:
    if isinstance(node, ast.Call) and last_name(node) in ("split", "chunk"):
        return getattr(call_argument(node, "dim", 1), "value", 0) == axis
    index = getattr(node.slice, "elts", [node.slice]) if isinstance(node, ast.Subscript) else []
    starts = [each.lower for each in index[axis:][:1] if isinstance(each, ast.Slice)]
    return any(start and names_in(start) & counters for start in starts)
