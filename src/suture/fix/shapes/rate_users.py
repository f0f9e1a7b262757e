"""What else moves a schedule, or goes by the learning rate."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from suture.fix.shapes.program import Program
from suture.source import uses
from suture.source.syntax import function_name, last_name
from suture.source.uses import Node

PRESENT_UNIT = "the schedule's present unit"
_SAFE = {".state_dict", ".load_state_dict", ".get_last_lr", uses.RETURNED}


def other_movers(program: Program, made: list[Node]) -> Iterator[str]:
    """All but one call of `step`, and any reader of the position. Lightning gets it in a list."""
    found = program.uses(made, {"prepare()"})
    steps = [use for use in found if use.how == ".step"]
    others = [use for use in found if use not in steps[-1:] and not _is_for_lightning(use)]
    yield from program.only(others, _SAFE, PRESENT_UNIT)
    for source, call in made:
        statement = source.parents[call]
        if not isinstance(statement, ast.Assign):
            continue
        for owner, value in program.values_behind(source, statement.targets[0]):
            if isinstance(value, ast.Call) and value is not call and last_name(value) != "prepare":
                yield program.counts_on(owner, value, PRESENT_UNIT)


def _is_for_lightning(use: uses.Use) -> bool:
    is_held = isinstance(use.node, (ast.List, ast.Dict))
    return is_held and function_name(use.source, use.node) == "configure_optimizers"


def rate_uses(program: Program) -> Iterator[str]:
    """Each place that sets an optimiser's options, or decides something by its rate."""
    rates = [(source, source.parents[node]) for source, node in program.attributes("get_last_lr")]
    yield from program.only_shown([*rates, *program.attributes("param_groups")], "the present rate")
    yield from program.none_of(program.attributes("lr_schedulers"), PRESENT_UNIT)
