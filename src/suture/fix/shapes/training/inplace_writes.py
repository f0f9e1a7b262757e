"""A tensor that a graph needs is no longer written into."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from suture.edits.blocks import block_of
from suture.fix.proposal import Proposal
from suture.fix.shapes.call_graph import BACKWARD
from suture.fix.shapes.program import Program, RepairedProgram
from suture.probe.evidence.training import Optimiser
from suture.rules.gradients.helpers.inplace_repairs import EarlyStep
from suture.source import uses
from suture.source.files import Source
from suture.source.names import qualified_name
from suture.source.syntax import (
    call_argument,
    enclosing,
    is_of_self,
    is_stored,
    last_name,
    names_in,
    receiver,
    scope_of,
    statement_of,
)
from suture.source.use_def import Via, functions_named, name_definitions, reads_of_value

_WRITTEN = "the write in place"
_VIEWS = re.compile(
    r"(view|reshape|expand)(_as)?|(un)?(flatten|squeeze)|t|transpose|permute|movedim|narrow|select"
    r"|chunk|split|unbind|diagonal|detach|contiguous|to|float|cpu|cuda|numpy|as_tensor|get|pop"
    r"|unfold|broadcast_to|swapaxes|type(_as)?|half|double|next"
    r"|\w*split\w*|ravel|moveaxis|as_strided|atleast_\dd|from_numpy|asarray|Identity"
)
_READS = {"shape", "size", "dtype", "device", "clone"}
_READS |= {"sum", "mean", "abs", "norm", "pow", "square"}
_OF_A_STEP = {*BACKWARD, "zero_grad", "step", "clip_grad_norm_", "clip_grad_value_", "print"}


def doubts(proposal: Proposal) -> Iterator[str]:
    program, old, details = RepairedProgram(proposal), Program(proposal), proposal.finding.details
    if isinstance(details, EarlyStep):
        yield from _forward_after_the_step(program, old, details)
        return
    source, statement, syntax = details.place.source, details.place.statement, details.place.syntax
    if details.into_leaf:
        keywords = (each for each in program.nodes(ast.keyword) if each[1].arg == "create_graph")
        yield from program.none_of(keywords, "a gradient through the update")
        return
    yield from program.none_of(program.attributes_like("register_forward(_pre)?_hook"), _WRITTEN)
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
        is_made_here = is_local and each.via is Via.ASSIGNMENT
        if not (is_made_here and _is_new_tensor(program, source, each.node)):
            yield f"other code may hold `{tensor.id}`, and count on {_WRITTEN}"
            continue
        assert isinstance(each.node, ast.expr)
        for read in reads_of_value(source, tensor.id, each.node):
            if statement_of(source, read) is write:
                continue
            is_safe = is_rebound if read.lineno > tensor.lineno else _keeps_no_view(source, read)
            if not is_safe:
                yield program.counts_on(source, source.parents[read], _WRITTEN)


def _is_new_tensor(program: Program, source: Source, value: ast.AST) -> bool:
    """The program's own functions and layers may keep what they return."""
    assignment = enclosing(source, value, ast.Assign)
    if assignment and assignment.value is value and len(assignment.targets) > 1:
        return False
    if not isinstance(value, ast.Call):
        return isinstance(value, ast.BinOp)
    makers = (maker for _, maker in program.values_behind(source, value.func))
    names = {last_name(value), *map(last_name, makers)}
    own = (vars(node) for _, node in program.nodes(ast.FunctionDef, ast.ClassDef))
    code = [statement for each in own if each["name"] in names for statement in each["body"]]
    nodes = (n for each in code if getattr(each, "name", "") != "__init__" for n in ast.walk(each))
    keeps = any(
        last_name(node) == "append"
        or (isinstance(node, (ast.Attribute, ast.Subscript)) and is_stored(node))
        for node in nodes
    )
    return not (keeps or _VIEWS.fullmatch(last_name(value)))


def _keeps_no_view(source: Source, read: ast.AST) -> bool:
    user = source.parents[read]
    if isinstance(user, ast.Call):
        is_torch = qualified_name(source, user.func).startswith("torch.")
        is_layer = is_of_self(user.func) and not functions_named(source, last_name(user))
        return (is_torch or is_layer) and not _VIEWS.fullmatch(last_name(user))
    return isinstance(user, (ast.BinOp, ast.Compare, ast.UnaryOp)) or last_name(user) in _READS


def _forward_after_the_step(
    program: RepairedProgram, old: Program, details: EarlyStep
) -> Iterator[str]:
    """It passes only the other network's step, and its results are for its own backward pass."""
    source, step = details.step.source, details.step.statement
    forward = details.forward.statement if details.forward else None
    assert source is not None and step is not None and forward is not None
    held = [number for each in program.process.all(Optimiser) for number in each.weights]
    if len(program.process.all(Optimiser)) < 2 or len(held) > len(set(held)):
        yield "both losses train the same weights, so the step may belong after both passes"
    block = block_of(source, step)
    written = program.proposal.written_text
    between = block[block.index(forward) : block.index(step)]
    moved = [each for each in between if source.segment(each).partition("\n")[0] in written]
    for each in between:
        is_call = isinstance(each, ast.Expr) and last_name(each.value) in _OF_A_STEP
        is_named = isinstance(getattr(each, "targets", [None])[0], (ast.Name, ast.Tuple))
        if not (is_call or is_named):
            yield old.counts_on(source, each, "the present order")
    results = [(source, each.value) for each in moved if isinstance(each, ast.Assign)]
    for use in old.uses(results):
        is_moved = statement_of(use.source, use.value) in moved
        if not is_moved and use.how.strip(".()") not in BACKWARD:
            yield from old.only_shown([(use.source, use.value)], "the weights before the step")
