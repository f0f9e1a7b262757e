"""A schedule's interval: one call moves it, it is all in one unit, and its rate is only shown."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from suture.evidence.places import Place
from suture.evidence.schedules import Interval, Schedule, schedules
from suture.fix.proposal import Proposal, names_in
from suture.fix.shapes.program import Program
from suture.rules.steps.helpers.schedule_units import unit_of
from suture.source import uses
from suture.source.files import Source
from suture.source.syntax import enclosing, last_name
from suture.source.uses import Node

_WHAT = "the schedule's present unit"
_SAFE = {".state_dict", ".load_state_dict", ".get_last_lr", uses.RETURNED}


def doubts(proposal: Proposal) -> Iterator[str]:
    program, mismatch = Program(proposal), proposal.finding.details
    schedule: Schedule = mismatch.schedule
    made = program.made_at(schedule.made.site, schedule.made.kind)
    if not made or not isinstance(made[0][1], ast.Call):
        yield "it is not known where the schedule is made"
        return
    yield from other_movers(program, made)
    yield from rate_uses(program)
    siblings = [x for x in program.process.derived(schedules) if x.optimiser == schedule.optimiser]
    if len(siblings) > 1 or schedule.made.parts:
        yield "the rate has several schedules, which may count in different units"
    source, call = made[0][0], made[0][1]
    for argument in [*call.args[1:], *(keyword.value for keyword in call.keywords)]:
        name = getattr(source.parents[argument], "arg", "")
        is_other = _unit(source, argument) not in (None, mismatch.wanted) and name != "epochs"
        if is_other or name == "last_epoch":
            yield program.counts_on(source, argument, _WHAT)
    if mismatch.wanted is Interval.EPOCH:
        if schedule.made.kind == "LambdaLR":
            yield "the schedule's formula may count steps in some of its parts"
        for statement in source.nodes(ast.Assign):
            is_product = isinstance(statement.value, ast.BinOp)
            is_length = is_product and "epoch" in " ".join(names_in(statement.value)).lower()
            is_once = enclosing(source, statement, ast.For, ast.While) is None
            if is_length and is_once and _unit(source, statement.value) is Interval.STEP:
                place = program.where(source, statement)
                yield f"{place} counts the steps, so the schedule's length may be what is wrong"


def _unit(source: Source, value: ast.expr) -> Interval | None:
    return unit_of(Place(source.location(value), source, value))


def other_movers(program: Program, made: list[Node]) -> Iterator[str]:
    """All but one call of `step`, and any reader of the position. Lightning gets it in a list."""
    found = program.uses(made, {"prepare()"})
    steps = [use for use in found if use.how == ".step"]
    others = [use for use in found if use not in steps[-1:] and not _is_for_lightning(use)]
    yield from program.only(others, _SAFE, _WHAT)
    for source, call in made:
        statement = source.parents[call]
        stores = (
            program.behind(source, statement.targets[0]) if type(statement) is ast.Assign else []
        )
        for owner, store in stores:
            value = getattr(owner.parents[store], "value", None)
            if isinstance(value, ast.Call) and value is not call and last_name(value) != "prepare":
                yield program.counts_on(owner, value, _WHAT)


def _is_for_lightning(use: uses.Use) -> bool:
    function = enclosing(use.source, use.node, ast.FunctionDef)
    is_held = isinstance(use.node, (ast.List, ast.Dict))
    return is_held and function is not None and function.name == "configure_optimizers"


def rate_uses(program: Program) -> Iterator[str]:
    """Each place that sets an optimiser's options, or decides something by its rate."""
    rates = [(source, source.parents[node]) for source, node in program.attributes("get_last_lr")]
    yield from program.only_shown([*rates, *program.attributes("param_groups")], "the present rate")
    for source, node in program.attributes("lr_schedulers"):
        yield program.counts_on(source, node, _WHAT)
