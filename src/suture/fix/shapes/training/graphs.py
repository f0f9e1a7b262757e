"""A graph that is detached, kept for longer, or no longer written into."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from suture.edits.blocks import block_of
from suture.evidence.places import call_stack
from suture.fix.proposal import Proposal, names_in
from suture.fix.shapes.program import Program
from suture.fix.shapes.training import steps
from suture.fix.shapes.training.edited import BACKWARD, Edited, is_own, receiver
from suture.probe.evidence.training import Backward, Optimiser
from suture.rules.gradients.helpers.graph_reuse import ReuseKind
from suture.rules.gradients.helpers.inplace_repairs import EarlyStep
from suture.rules.gradients.helpers.reuse_repairs import TapeReused
from suture.source import uses
from suture.source.files import Source
from suture.source.loops import loops_around
from suture.source.names import qualified_name
from suture.source.syntax import call_argument, enclosing, last_name, scope_of, statement_of
from suture.source.use_def import Via, functions_named, name_definitions, reads_of_value

_WRITTEN = "the write in place"
_VIEWS = re.compile(
    r"(view|reshape|expand)(_as)?|(un)?(flatten|squeeze)|t|transpose|permute|movedim|narrow|select"
    r"|chunk|split|unbind|diagonal|detach|contiguous|to|float|cpu|cuda|numpy|as_tensor|get|pop"
    r"|unfold|broadcast_to|swapaxes|type(_as)?|half|double|next"
)
_READS = {
    "shape",
    "size",
    "dtype",
    "device",
    "clone",
    "sum",
    "mean",
    "abs",
    "norm",
    "pow",
    "square",
}
_OF_A_STEP = {*BACKWARD, "zero_grad", "step", "clip_grad_norm_", "clip_grad_value_", "print"}
_REORDERS = {"randperm", "permutation", "shuffle", "randint", "choice", "sample"}
_SWAPS_AXES = {"transpose", "permute", "swapaxes", "movedim"}


def doubts_of_keeping(proposal: Proposal) -> Iterator[str]:
    """No gradient is taken of what is kept, and the value is always a tensor."""
    program, old, kept = Edited(proposal), Program(proposal), proposal.finding.details
    values = [(source, receiver(call)) for source, call in _new_calls(proposal, "detach")]
    detached = [(source, source.parents[source.parents[value]]) for source, value in values]
    for use in program.onward(detached):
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
    program, details = Edited(proposal), proposal.finding.details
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
    if details.reuse.kind is ReuseKind.CARRIED_STATE:
        yield from _state_that_starts_again(program, details.names)
        return
    for source, statement in proposal.new_statements:
        letters = steps.cycle_of(program, source, block_of(source, statement)).replace("-", "")
        if not re.fullmatch(r"(z+b+s+){2,}", letters):
            yield "each loss does not clear, take and apply its own gradient, so both may train it"


def _state_that_starts_again(program: Edited, names: tuple[str, ...]) -> Iterator[str]:
    """The batches are the pieces of a sequence in their order, and each sequence starts afresh."""
    frames = call_stack(program.process.all(Backward)[0].site)
    calls = (node for frame in frames for node in program.made_at(frame, *BACKWARD))
    loops = next((
        (source, loops_around(source, call)) for source, call in calls if loops_around(source, call)
    ), None)  # fmt: skip
    if loops is None:
        yield "it is not known which loop carries the state"
        return
    source, (batches, *outer) = loops
    nodes = [node for _, node in program.reached(source, batches)]
    words = {last_name(node) for node in nodes}
    axis = int(any("batch_first=True" in s.text or "Cell(" in s.text for s in program.sources))
    counters = names_in(getattr(batches, "target", batches))
    is_cut = any(_cuts_along(node, axis, counters) for node in nodes)
    if not is_cut or words & _REORDERS or (not axis and words & _SWAPS_AXES):
        yield "nothing shows that a batch goes on from the last, so the state may start again"
    state = {name.rpartition(".")[2] for name in names}
    for loop in outer[:1]:
        others = program.reached(source, *(each for each in loop.body if each is not batches))
        stores = (n for _, n in others if isinstance(getattr(n, "ctx", None), ast.Store))
        if state.isdisjoint(map(last_name, stores)):
            yield "the state would also be carried from the end of one sequence into the next"


def _cuts_along(node: ast.AST, axis: int, counters: set[str]) -> bool:
    if isinstance(node, ast.Call) and last_name(node) in ("split", "chunk"):
        return getattr(call_argument(node, "dim", 1), "value", 0) == axis
    index = getattr(node.slice, "elts", [node.slice]) if isinstance(node, ast.Subscript) else []
    starts = [each.lower for each in index[axis:][:1] if isinstance(each, ast.Slice)]
    return any(start and names_in(start) & counters for start in starts)


def doubts_of_writing(proposal: Proposal) -> Iterator[str]:
    program, old, details = Edited(proposal), Program(proposal), proposal.finding.details
    if isinstance(details, EarlyStep):
        yield from _forward_after_the_step(program, old, details)
        return
    source, statement, syntax = details.place.source, details.place.statement, details.place.syntax
    if details.into_leaf:
        for owner in program.sources:
            for keyword in (k for k in owner.nodes(ast.keyword) if k.arg == "create_graph"):
                yield program.counts_on(owner, keyword, "a gradient through the update")
        return
    for owner, hook in program.named("register_forward(_pre)?_hook"):
        yield program.counts_on(owner, hook, _WRITTEN)
    is_of_a_call = not proposal.removed.isdisjoint({"inplace", "True", last_name(syntax)})
    if isinstance(statement, ast.AugAssign) and not is_of_a_call:
        yield from _other_holders(old, source, statement.target)
    elif "clone" in proposal.added and isinstance(statement, ast.Assign):
        yield from _other_holders(old, source, receiver(statement.targets[0]))
    elif not isinstance(syntax, ast.Call):
        yield "it is not known which tensor is written into"
    elif last_name(syntax)[:1].isupper():
        for use in old.uses([(source, syntax)]):
            if use.how == uses.CALLED and isinstance(use.node, ast.Call):
                yield from _other_holders(old, use.source, _operand(use.node))
            elif use.how != "Sequential()" or use.value in getattr(use.node, "args", [])[:1]:
                yield old.counts_on(use.source, use.node, _WRITTEN)
    else:
        is_method = not qualified_name(source, syntax.func)
        yield from _other_holders(old, source, receiver(syntax) if is_method else _operand(syntax))


def _operand(call: ast.Call) -> ast.expr:
    return call_argument(call, "input", 0) or call.func


def _other_holders(program: Program, source: Source, tensor: ast.AST) -> Iterator[str]:
    """The tensor is made in this function, and no other name, view or container has it."""
    write = statement_of(source, tensor)
    if not isinstance(tensor, ast.Name):
        if not _is_new_tensor(program, source, tensor):
            yield f"other code may hold `{ast.unparse(tensor)}`, and count on {_WRITTEN}"
        return
    targets = getattr(write, "targets", [getattr(write, "target", tensor)])
    is_rebound = not isinstance(write, ast.Assign) or any(tensor.id in names_in(x) for x in targets)
    for each in name_definitions(source, tensor.id, tensor):
        if isinstance(source.parents[each.node], ast.AugAssign):
            continue
        is_local = scope_of(source, each.node) is scope_of(source, tensor)
        if not (
            each.via is Via.ASSIGNMENT and is_local and _is_new_tensor(program, source, each.node)
        ):
            yield f"other code may hold `{tensor.id}`, and count on {_WRITTEN}"
            continue
        assert isinstance(each.node, ast.expr)
        for read in reads_of_value(source, tensor.id, each.node):
            if statement_of(source, read) is write:
                continue
            is_after = read.lineno > tensor.lineno
            if not is_rebound if is_after else not _keeps_no_view(source, read):
                yield program.counts_on(source, source.parents[read], _WRITTEN)


def _is_new_tensor(program: Program, source: Source, value: ast.AST) -> bool:
    """The program's own functions and layers may keep what they return."""
    assignment = enclosing(source, value, ast.Assign)
    if assignment and assignment.value is value and len(assignment.targets) > 1:
        return False
    if not isinstance(value, ast.Call):
        return isinstance(value, ast.BinOp)
    makers = (getattr(s.parents[n], "value", n) for s, n in program.behind(source, value.func))
    names = {last_name(value), *map(last_name, makers)}
    own = (node for each in program.sources for node in each.nodes(ast.FunctionDef, ast.ClassDef))
    code = [node for node in own if getattr(node, "name", "") in names]
    methods = [
        each
        for node in code
        for each in getattr(node, "body", ())
        if getattr(each, "name", "") != "__init__"
    ]
    nodes = [node for each in methods for node in ast.walk(each)]
    keeps = any(
        last_name(node) == "append"
        or (isinstance(node, (ast.Attribute, ast.Subscript)) and isinstance(node.ctx, ast.Store))
        for node in nodes
    )
    return not (keeps or _VIEWS.fullmatch(last_name(value)))


def _keeps_no_view(source: Source, read: ast.AST) -> bool:
    user = source.parents[read]
    if isinstance(user, ast.Call):
        is_torch = qualified_name(source, user.func).startswith("torch.")
        is_layer = is_own(user.func) and not functions_named(source, last_name(user))
        return (is_torch or is_layer) and not _VIEWS.fullmatch(last_name(user))
    return isinstance(user, (ast.BinOp, ast.Compare, ast.UnaryOp)) or last_name(user) in _READS


def _forward_after_the_step(program: Edited, old: Program, details: EarlyStep) -> Iterator[str]:
    """It passes only the other network's step, and its results are for its own backward pass."""
    source, step = details.step.source, details.step.statement
    forward = details.forward.statement if details.forward else None
    assert source is not None and step is not None and forward is not None
    held = [number for each in program.process.all(Optimiser) for number in each.weights]
    if len(program.process.all(Optimiser)) < 2 or len(held) > len(set(held)):
        yield "both losses train the same weights, so the step may belong after both passes"
    block = block_of(source, step)
    written = "".join(edit.text for edit in program.proposal.repair.edits)
    between = block[block.index(forward) : block.index(step)]
    moved = [each for each in between if source.segment(each).partition("\n")[0] in written]
    for each in between:
        is_call = isinstance(each, ast.Expr) and last_name(each.value) in _OF_A_STEP
        is_named = isinstance(each, ast.Assign) and isinstance(
            each.targets[0], (ast.Name, ast.Tuple)
        )
        if not (is_call or is_named):
            yield old.counts_on(source, each, "the present order")
    results = [(source, each.value) for each in moved if isinstance(each, ast.Assign)]
    for use in old.uses(results):
        is_moved = statement_of(use.source, use.value) in moved
        if not is_moved and use.how.strip(".()") not in BACKWARD:
            yield from old.only_shown([(use.source, use.value)], "the weights before the step")
