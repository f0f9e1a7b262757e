"""A schedule's interval: one call moves it, it is all in one unit, and its rate is only shown."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from suture.evidence.places import Place
from suture.evidence.schedules import Interval, Schedule, schedules
from suture.fix.proposal import Proposal
from suture.fix.shapes.program import Program
from suture.fix.shapes.rate_users import PRESENT_UNIT, other_movers, rate_uses
from suture.rules.steps.helpers.schedule_units import unit_of
from suture.source.files import Source
from suture.source.syntax import enclosing, names_in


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
            yield program.counts_on(source, argument, PRESENT_UNIT)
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
