"""The candidate repairs of `graph-reused`."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass

from suture.core.edit import Edit, Repair, as_choices
from suture.core.finding import Finding
from suture.edits import editing
from suture.edits.blocks import block_of
from suture.evidence.operations import operation_name
from suture.evidence.phases import ever_optimised
from suture.evidence.places import Place
from suture.evidence.process import Process
from suture.probe.evidence.training import Optimiser, Update
from suture.rules.gradients.helpers.call_stacks import common_frame_place
from suture.rules.gradients.helpers.graph_reuse import Reuse, ReuseKind, use_to_detach
from suture.rules.gradients.helpers.variables import is_read, names_assigned, names_read
from suture.source.files import Source
from suture.source.syntax import LOOPS, ancestors, dotted_name, enclosing, last_name, own_nodes


@dataclass(frozen=True)
class GraphReused:
    """A PyTorch graph. `names` are the variables that hold the reused tensor, where known."""

    reuse: Reuse
    place: Place
    names: tuple[str, ...]


@dataclass(frozen=True)
class TapeReused:
    """A TensorFlow tape. `creation` is its `GradientTape()` call, if that was found."""

    creation: Place | None
    second_use: Place


ReuseDetails = GraphReused | TapeReused


def repairs(finding: Finding[ReuseDetails], process: Process) -> Iterator[Repair]:
    details = finding.details
    if isinstance(details, TapeReused):
        yield from _make_persistent(details)
        return
    reuse, names = details.reuse, details.names
    source, statement = details.place.source, details.place.statement
    backward_place = common_frame_place(process, reuse.failed.backward.site, reuse.node.site)
    backward = backward_place.statement if backward_place else None
    if source is None or statement is None or backward is None:
        return
    if reuse.kind is ReuseKind.CARRIED_STATE and names:
        edit = _detach_state(process, details, source, statement, backward)
        yield Repair(
            "detach the state between steps", (edit, *_drop_retain_graph(source, backward))
        )
    elif reuse.kind is ReuseKind.SHARED_FORWARD and use_to_detach(process, reuse) is not None:
        choice = (
            "" if _has_own_optimiser(process, reuse) else "both losses may be meant to train it"
        )
        yield from as_choices(_detach_use(source, statement, names), choice)
    elif reuse.kind is ReuseKind.COMPUTED_ONCE and isinstance(statement, ast.Assign):
        yield from _detach_or_recompute(process, reuse, source, statement, backward)


def _has_own_optimiser(process: Process, reuse: Reuse) -> bool:
    """Whether one optimiser has the weights before the tensor, and serves only one loss."""
    graph = process.graph
    shared = graph.weights_among(graph.ancestors([reuse.node.id]))
    holders = [each for each in process.all(Optimiser) if shared.intersection(each.weights)]
    first, second = (graph.weights_among(each.live) for each in (reuse.earlier, reuse.failed))
    if len(holders) != 1:
        return not holders
    # Of the two losses, one has weights of its own that another optimiser trains.
    return not (first | second) <= set(holders[0].weights)


def _detach_state(
    process: Process, details: GraphReused, source: Source, statement: ast.stmt, backward: ast.stmt
) -> Edit:
    """`statement` assigns the state, and `backward` is the statement of the backward pass."""
    reuse, names = details.reuse, details.names
    # An LSTM's state is a pair of tensors, here held in one variable.
    is_pair = operation_name(reuse.node) in ("lstm", "lstmcell") and len(names) == 1

    def detached(name: str) -> str:
        return f"tuple(part.detach() for part in {name})" if is_pair else f"{name}.detach()"

    assignments = "\n".join(f"{name} = {detached(name)}" for name in names)
    loop = enclosing(source, backward, *LOOPS)
    if loop is not None and loop in ancestors(source, statement):
        # Detach after the step, so that the gradient still goes through all of this step's chunk.
        return editing.insert_after(source, _end_of_step(source, statement, backward), assignments)

    if _is_called_repeatedly(process, reuse) or enclosing(source, statement, *LOOPS):
        raise editing.Uneditable("detaching here would cut the gradient within one step")
    if isinstance(statement, ast.Assign) and len(names) == 1 and dotted_name(statement.value):
        return editing.replace(source, statement.value, detached(dotted_name(statement.value)))
    block = block_of(source, statement)
    following = block[block.index(statement) + 1 :]
    if not names_read(*following).isdisjoint(names):
        raise editing.Uneditable("the state is also this step's output")
    return editing.insert_after(source, statement, assignments)


def _end_of_step(source: Source, assignment: ast.stmt, backward: ast.stmt) -> ast.stmt:
    """Whichever is last in the block: the backward pass, the optimiser step or the assignment."""
    block = block_of(source, backward)
    candidates = [backward]
    for statement in block[block.index(backward) :]:
        if isinstance(statement, ast.Expr) and last_name(statement.value) == "step":
            candidates.append(statement)
            break
    if assignment in block:
        candidates.append(assignment)
    return max(candidates, key=lambda statement: statement.lineno)


def _is_called_repeatedly(process: Process, reuse: Reuse) -> bool:
    """Whether several layer calls computed the state before the earlier backward pass."""
    calls = {
        node.call
        for node in process.graph.nodes.values()
        if node.site == reuse.node.site and node.id < reuse.earlier.backward.end
    }
    return len(calls) > 1


def _drop_retain_graph(source: Source, backward: ast.stmt) -> Iterator[Edit]:
    for node in own_nodes(backward):
        if isinstance(node, ast.Call) and last_name(node) == "backward":
            for argument in node.keywords:
                if argument.arg == "retain_graph":
                    yield editing.remove_argument(source, node, argument)


def _detach_use(source: Source, statement: ast.stmt, names: tuple[str, ...]) -> Iterator[Repair]:
    uses = [node for node in own_nodes(statement) if is_read(node) and dotted_name(node) in names]
    if len(uses) == 1:
        edit = editing.wrap(source, uses[0], "", ".detach()")
        yield Repair(f"detach {dotted_name(uses[0])} there", (edit,))


def _detach_or_recompute(
    process: Process, reuse: Reuse, source: Source, statement: ast.Assign, backward: ast.stmt
) -> Iterator[Repair]:
    """Detach a tensor that comes from no optimised weight, or else move it into the loop."""
    if not process.all(Update):
        return
    graph = process.graph
    upstream = graph.weights_among(graph.ancestors([reuse.node.id]))
    if upstream.isdisjoint(ever_optimised(process)):
        text = f"{editing.operand_text(source, statement.value)}.detach()"
        edit = editing.replace(source, statement.value, text)
        choice = "the weights behind it may be meant to train, and it to be computed at each step"
        yield Repair("detach what is computed once", (edit,), choice=choice)
        return
    loops = [node for node in ancestors(source, backward) if isinstance(node, LOOPS)]
    if not loops:
        return
    innermost, outermost = loops[0], loops[-1]
    block = block_of(source, outermost)
    if statement not in block:
        return
    between = block[block.index(statement) + 1 : block.index(outermost)]
    if names_read(*between).isdisjoint(names_assigned(statement)):
        edits = editing.move_before(source, statement, innermost.body[0])
        choice = "it may be meant to keep its first value, and then needs a `detach`"
        yield Repair("compute it at each step", edits, choice=choice)


def _make_persistent(tape: TapeReused) -> Iterator[Repair]:
    if tape.creation is None:
        return
    source, call, use = tape.creation.source, tape.creation.syntax, tape.second_use.syntax
    if source is None or use is None or not isinstance(call, ast.Call):
        return
    # A tape that is read in a loop of its own would give the same stale gradient at every step.
    if enclosing(source, use, *LOOPS) is enclosing(source, call, *LOOPS):
        edit = editing.set_keyword(source, call, "persistent", "True", 0)
        yield Repair("make the tape persistent", (edit,))
