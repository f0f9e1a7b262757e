"""The test that picks the best epoch. While the snapshot was no copy, a wrong one did no harm."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from suture.fix.shapes.call_graph import FORWARD
from suture.fix.shapes.program import SHOWN, Program
from suture.fix.shapes.writes import is_written
from suture.source import uses
from suture.source.files import Source
from suture.source.loops import ancestors_in_scope
from suture.source.names import assigned_value
from suture.source.score_names import is_better_high, is_better_low
from suture.source.syntax import (
    enclosing,
    function_name,
    is_stored,
    last_name,
    names_in,
    statement_of,
    stored_value,
)
from suture.source.uses import Node

_SO_FAR = re.compile(r"best|lowest|highest|min|max|record")
# These leave an object the same for the next evaluation, or only add to a history.
_HARMLESS = {"train", "eval", "to", "zero_grad", "backward", "set_epoch", "append", "extend"}
_HARMLESS |= {"print", "log", "wait_for_everyone"}
_STOPS = SHOWN - {uses.IN_A_DICT, "append()", "dict()", "log()"}


def criterion(program: Program, source: Source, test: ast.expr, loop: Node) -> Iterator[str]:
    """The score's names say that the test has the right direction, and it means one thing."""
    for node in ast.walk(assigned_value(source, test)):
        match node:
            case ast.Compare(left, [ast.Lt() | ast.LtE() | ast.Gt() | ast.GtE() as sign], [right]):
                falls = isinstance(sign, (ast.Lt, ast.LtE))
                if _SO_FAR.search(ast.unparse(left)) and not _SO_FAR.search(ast.unparse(right)):
                    left, falls = right, not falls
            case _:
                continue
        parts = _parts_of(program, source, left)
        names = {name for _, part in parts for name in names_in(part)}
        low, high = any(map(is_better_low, names)), any(map(is_better_high, names))
        text = f"`{ast.unparse(node)}` ({program.where(source, node)})"
        if (low, high) != (falls, not falls):
            yield f"nothing shows that {text} keeps the best epoch, and not the worst"
        for owner, part in parts:
            yield from program.none_of(_signed_means(program, owner, part), "errors that cancel")
            if falls:
                yield from program.none_of(_hits(program, owner, part), "a high score being better")
        score = set(ast.walk(left))
        for owner, variable in _drifting(program, *loop):
            if _enters(program, (owner, variable), score, test):
                name = ast.unparse(variable)
                yield f"`{name}` changes with the epoch, so {text} may keep an early one"


def _parts_of(program: Program, source: Source, score: ast.expr) -> list[Node]:
    """A score, the variables behind it, and what they are given."""
    parts: list[Node] = [(source, score)]
    for read in (node for node in ast.walk(score) if isinstance(node, ast.Name)):
        for owner, store in program.behind(source, read):
            parts += [(owner, store), (owner, stored_value(owner, store))]
    return parts


def _signed_means(program: Program, source: Source, score: ast.AST) -> Iterator[Node]:
    """Means and sums of a difference. The lowest is that of the epoch that predicts far too low."""
    for owner, node in program.reached(source, score):
        if isinstance(node, ast.Call) and last_name(node) in ("mean", "sum", "reduce_mean"):
            operands = [getattr(node.func, "value", node), *node.args[:1]]
            values = (assigned_value(owner, each) for each in operands)
            if any(isinstance(getattr(each, "op", None), ast.Sub) for each in values):
                yield owner, node


def _hits(program: Program, source: Source, score: ast.AST) -> Iterator[Node]:
    """Predictions that are counted where they equal a label, if nothing makes an error of that."""
    code = program.reached(source, score)
    if not any(isinstance(node, (ast.Sub, ast.USub)) for _, node in code):
        for owner, node in code:
            is_equal = isinstance(node, ast.Compare) and isinstance(node.ops[0], ast.Eq)
            if is_equal and isinstance(owner.parents[node], (ast.Attribute, ast.Call)):
                yield owner, node


def _drifting(program: Program, source: Source, loop: ast.AST) -> list[Node]:
    """The loop's counters, and all but the model that it changes and does not make anew."""
    passes = [each for each in program.nodes(ast.FunctionDef) if each[1].name in FORWARD]
    code = [node for each in [(source, loop), *passes] for node in program.reached(*each)]
    inside = {node for _, node in code}
    called = {last_name(node) for node in inside if isinstance(node, ast.Call)}
    resets = (n for n in inside if isinstance(n, ast.Attribute) and n.attr.startswith("reset"))
    steady = {"self", *program.proposal.model_names, *(last_name(each.value) for each in resets)}

    def is_fresh(owner: Source, store: ast.AST) -> bool:
        if getattr(enclosing(owner, store, ast.ClassDef), "name", "") in called:
            return True
        setter = statement_of(owner, store)
        is_carried = isinstance(setter, ast.AugAssign) or (
            isinstance(setter, ast.Assign) and last_name(store) in names_in(setter.value)
        )
        branches = (x for x in ancestors_in_scope(owner, store) if isinstance(x, ast.If))
        return store in inside and not is_carried and inside.isdisjoint(branches)

    found: dict[ast.AST, Node] = {}
    for owner, node in code:
        is_variable = isinstance(node, (ast.Name, ast.Attribute)) and last_name(node) not in steady
        if is_variable and _is_changed(owner, node):
            stores = [each for each in program.behind(owner, node) if is_stored(each[1])]
            first = next((each for each in stores if each[1] not in inside), None)
            if first and not any(is_fresh(*each) for each in stores):
                found[first[1]] = first
    counters = (n for n in ast.walk(getattr(loop, "target", ast.Pass())) if isinstance(n, ast.Name))
    return [*found.values(), *((source, each) for each in counters)]


def _is_changed(source: Source, variable: ast.AST) -> bool:
    """A method whose result is not used is called for its effect."""
    member = source.parents[variable]
    if not isinstance(member, ast.Attribute):
        is_advanced = last_name(member) == "next"
        return is_advanced or is_stored(variable) or is_written(source, variable)
    is_bare = isinstance(source.parents.get(source.parents[member]), ast.Expr)
    is_bare &= getattr(source.parents[member], "func", None) is member
    return member.attr not in _HARMLESS and (is_bare or is_written(source, variable))


def _enters(program: Program, variable: Node, score: set[ast.AST], test: ast.expr) -> bool:
    """Whether something that is computed from it, or chosen by it, is in the score or a model."""

    def onward(use: uses.Use) -> list[Node]:
        source, user = use.source, use.source.parents[use.result[1]]
        if isinstance(user, ast.IfExp):
            return [(source, user)]
        if isinstance(user, ast.If) and test not in ast.walk(user):
            chosen = {node for node in ast.walk(user) if is_stored(node)}
            return [(source, each) for each in chosen if len(program.stores(source, each)) > 1]
        return [] if use.how in _STOPS else program.made_of(use)

    computed = [value for use in program.uses([variable]) for value in onward(use)]
    return any(
        use.value in score
        or (use.how == uses.RETURNED and function_name(use.source, use.node) in FORWARD[:2])
        for use in program.follow(computed, onward)
    )
