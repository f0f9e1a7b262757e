"""The shapes of repairs that keep a number finite."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from suture.fix.shapes.call_graph import is_of_a_framework
from suture.fix.shapes.values.edited_tensors import EditedTensors
from suture.fix.shapes.values.producers import producers
from suture.fix.shapes.values.use_kinds import (
    INDEXED,
    ONLY_THE_SHAPE,
    RESHAPES,
    SAME_VALUES,
    SHOWN,
    number,
    other_operand,
)
from suture.source.files import Source
from suture.source.syntax import (
    call_argument,
    enclosing,
    function_name,
    last_name,
    names_in,
    receiver,
    scope_of,
)
from suture.source.uses import RETURNED, Use

_MIN_OPERAND = 1e-4  # the guard of 1e-12 then changes the largest root in its eighth digit
_MIN_CONSTANT = 1e-5  # data in smaller units may have a spread near the guard of 1e-8
# What these give changes no more than their operand does.
_SMOOTH = {"+", "-", "*", "/", "neg", "abs", "relu", "square", "exp", "clamp", "maximum", INDEXED}
_ENDS = {"mean", "sum", "reduce_mean", "reduce_sum", "@", "mse_loss", "l1_loss", "max", "softmax"}
_ENDS |= {SHOWN, RETURNED, "backward"}


def guard_changes_nothing_else(edited: EditedTensors) -> Iterator[str]:
    """The root of the guard takes the place of 0, so nothing may divide by it or test for 0."""
    hazard = edited.proposal.finding.details.hazard
    if hazard.family not in ("sqrt", "acos"):
        yield "the fault may be what takes the operand to 0"
    if hazard.operand.high is None:
        yield from _no_small_unit(edited)
    elif hazard.operand.high < _MIN_OPERAND:
        yield f"the operand is at most {hazard.operand.high:.2g}, which the guard would change"
    guards = edited.written()
    for use in edited.uses(guards, _stays_close):
        if use.how not in _ENDS | ONLY_THE_SHAPE:
            yield edited.counts_on(use, "an exact 0")


def _stays_close(use: Use) -> bool:
    if use.how in ("pow", "**"):
        return (number(other_operand(use)) or 0) > 0
    return use.how in _SMOOTH | SAME_VALUES | RESHAPES | {"sqrt", "acos", "arccos"}


def scales_only_its_own_rows(edited: EditedTensors) -> Iterator[str]:
    """A feature that is constant in these rows may vary in others, which would then be huge."""
    for source, guard in edited.written():
        division = source.parents[guard]
        steps = producers(edited, source, guard)
        spreads = [(s, n) for s, n in steps if isinstance(n, ast.Call) and last_name(n) == "std"]
        if not isinstance(division, ast.BinOp) or len(spreads) != 1:
            yield "the source does not show on which rows the spread is measured"
            continue
        owner, spread = spreads[0]
        is_function = is_of_a_framework(owner, spread)
        measured = call_argument(spread, "input", 0) if is_function else receiver(spread)
        if not isinstance(measured, ast.Name) or measured.id not in names_in(division.left):
            yield edited.has(owner, spread, "other rows than those are divided by it")
        elif scope_of(owner, spread) is not scope_of(source, guard):
            rows = set(edited.behind(owner, measured))
            for caller, call in _calls(edited, source, guard):
                given = {v for a in call.args for v in edited.behind(caller, a)}
                if rows.isdisjoint(given) and edited.uses([(caller, call)]):
                    yield edited.has(caller, call, "would divide other rows by the guard")
        for use in edited.uses([(owner, spread)]):
            if use.node is not guard and use.how not in (SHOWN, "*"):
                yield edited.counts_on(use, "a spread of 0")
    for source, keyword in edited.nodes(ast.keyword):
        if ast.unparse(keyword) in ("bias=False", "use_bias=False"):
            yield edited.has(source, keyword, "the constant feature may stand in for the bias")
    yield from _no_small_unit(edited)


def _no_small_unit(edited: EditedTensors) -> Iterator[str]:
    """The values were not seen, so the source must not make any that are as small as the guard."""
    for source, constant in edited.nodes(ast.Constant):
        is_a_setting = isinstance(source.parents[constant], ast.keyword)
        is_small = 0 < (number(constant) or 0) < _MIN_CONSTANT
        if is_small and not (is_a_setting or edited.proposal.is_edited(source, constant)):
            yield edited.has(source, constant, "values that small would be lost in the guard")


def _calls(edited: EditedTensors, source: Source, node: ast.AST) -> list[tuple[Source, ast.Call]]:
    """Those of the function around a node. An object that is called is known by its class."""
    owner = enclosing(source, node, ast.ClassDef)
    if owner is None or function_name(source, node) != "__call__":
        return edited.callers(source, node)
    uses = edited.uses(edited.calls(owner.name), lambda use: use.how == "fit")
    return [(use.source, use.node) for use in uses if isinstance(use.node, ast.Call)]


def serves_one_schedule(edited: EditedTensors) -> Iterator[str]:
    """The edited formula is the whole of one schedule, and nothing else takes its result."""
    for source, statement in edited.statements:
        maker = enclosing(source, statement, ast.ClassDef) or scope_of(source, statement)
        name = getattr(maker, "name", None)
        reads = [each for each in edited.nodes(ast.Name) if each[1].id == name]
        for owner, read in reads[1:]:
            yield edited.has(owner, owner.parents[read], "may count on the formula as it was")
        if name is None and not any(isinstance(n, ast.Lambda) for n in ast.walk(statement)):
            for use in edited.uses(edited.written())[1:]:
                yield edited.counts_on(use, "the formula as it was")
