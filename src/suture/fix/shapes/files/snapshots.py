"""A copy of the best weights: it holds all that training made, and is only restored or saved."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Iterator

from suture.evidence.facets import facets
from suture.fix.proposal import Proposal
from suture.fix.shapes import model_writes, run_order
from suture.fix.shapes.files.best_epoch import criterion
from suture.fix.shapes.files.checkpoint_readers import only_restored
from suture.fix.shapes.program import LOADS_WEIGHTS, SAME_NUMBER, SHOWN, Program
from suture.fix.shapes.writes import is_written
from suture.source import uses
from suture.source.files import Source, span
from suture.source.loops import loops_around
from suture.source.syntax import (
    LOOPS,
    enclosing,
    is_stored,
    last_name,
    names_in,
    receiver,
    scope_of,
    statement_of,
    stored_value,
)
from suture.source.use_def import name_definitions
from suture.source.uses import Node

_WHAT = "the present weights"
_LAST = "the last epoch's weights"
_NOT_KEPT = SHOWN - {uses.IN_A_DICT, "dict()"}
_COUNTERS = {"range", "trange", "arange", "count"}
_GROWS = ("append", "extend", "update", "param_groups")
_RESTORES = (*LOADS_WEIGHTS, "set_weights")
_OF_A_STATE = {"load_state_dict()", "set_weights()", "save()", "save_file()", uses.RETURNED}
_OF_A_MODEL = {*_OF_A_STATE, uses.CALLED, ".state_dict"}
_SAME_STATE = {".copy", "dict()", "copy()", "list()", ".eval", ".to", ".cpu"}


def doubts(proposal: Proposal) -> Iterator[str]:
    program, snapshot = Program(proposal), proposal.finding.details
    source, value = snapshot.source, snapshot.value
    member = getattr(value, "func", value)
    is_a_state = last_name(member) in ("state_dict", "weights", "variables")
    model = member.value if is_a_state else value
    live = program.behind(source, model)
    names = {_name(node) for _, node in live} | {last_name(model)}

    yield from _only_kept(program, source, enclosing(source, value, ast.DictComp) or value)
    yield from _holds_all(program, live, names)
    outer = list(run_order.around(program, source, value))
    loop = next((each for each in outer if isinstance(each[1], LOOPS)), None)
    later = list(run_order.later(program, *(loop or (source, value))))
    after = {node for _, node in run_order.code_after(program, *(loop or (source, value)))}
    code = after | {node for _, node in (program.reached(*loop) if loop else ())}
    yield from model_writes.doubts(program, code)
    if loop is not None:
        branches = [each for each in outer[: outer.index(loop)] if isinstance(each[1], ast.If)]
        for owner, branch in branches:
            yield from criterion(program, owner, vars(branch)["test"], loop)
        yield from _stages(program, *loop)
        yield from _of_the_last_epoch(program, *loop, {n for _, b in branches for n in ast.walk(b)})
        yield from _until_restored(program, later, names)
        if not is_a_state:
            for use in program.uses(live):
                if use.node in after and use.how in (".eval", ".to", ".cpu"):
                    yield program.counts_on(use.source, use.node, "reaching the best model too")
    else:
        yield from _taken_in_time(program, later)


def _stages(program: Program, source: Source, loop: ast.AST) -> Iterator[str]:
    """Where each round brings other data, an early model has not seen it all."""
    inner = (each for each in ast.walk(loop) if each is not loop and isinstance(each, LOOPS))
    if isinstance(loop, ast.For) and any(program.trains(source, each) for each in inner):
        values = [(source, loop.iter), *program.values_behind(source, loop.iter)]
        if not any(_COUNTERS & names_in(value) for _, value in values):
            yield program.counts_on(
                source, loop.iter, "a model that has had the data of each round"
            )


def _taken_in_time(program: Program, later: list[tuple[Source, ast.stmt]]) -> Iterator[str]:
    """A start that each round goes back to is not meant to have an earlier load or training."""
    yield from program.none_of(program.attributes(*_RESTORES)[1:], "coming before the copy")
    stages = [each for each in later if program.trains(*each)]
    for source, stage in stages[1:]:
        if not program.called_by(source, stage).isdisjoint(_RESTORES):
            yield f"{program.where(*stages[0])} trains first, and may be meant to be in the copy"


def _name(variable: ast.AST) -> str:
    return variable.arg if isinstance(variable, ast.arg) else last_name(variable)


def _only_kept(program: Program, source: Source, value: ast.AST) -> Iterator[str]:
    """No optimiser holds a copy of a model, so that may be run, and never trained."""
    for use in program.uses([(source, value)], _SAME_STATE):
        if isinstance(use.node, ast.Dict):
            yield from only_restored(program, [use.result], _WHAT)
            continue
        yield from program.only([use], _OF_A_MODEL, _WHAT)
        loops = loops_around(use.source, use.node)
        place = loops[0] if loops else scope_of(use.source, use.node)
        is_trained = place is not use.source.tree and program.trains(use.source, place)
        if use.how == uses.CALLED and is_trained:
            yield program.counts_on(use.source, use.node, "being the model that trains")


def _holds_all(program: Program, live: list[Node], names: set[str]) -> Iterator[str]:
    """The best epoch of one part does not fit the last epoch of another."""
    process, found = program.process, program.uses(live, {".to", "compile()", "prepare()"})
    run = process.derived(facets)
    callers = [use for use in found if use.how in (uses.CALLED, ".fit", ".train_on_batch")]
    lines = {(use.source.path, span(use.node)[0]) for use in callers}
    calls = [call for call in run.calls if call.trains and call.site]
    calls = [call for call in calls if call.site and (call.site.file, call.site.line) in lines]
    is_one_model = len({call.model for call in calls}) == 1
    inside = {layer for call in calls if is_one_model for layer in (call.model, *call.layers)}
    for weight in (process.weights[number] for number in sorted(run.trained)):
        if weight.layer not in inside and names.isdisjoint(re.split(r"[.\[]", weight.name)[:-1]):
            yield f"{weight.name} trains too, and the copy would not hold it"


def _of_the_last_epoch(
    program: Program, source: Source, loop: ast.AST, when_best: set[ast.AST]
) -> Iterator[str]:
    """What each epoch measures, such as a threshold, fits the last weights and not the copy."""
    inside = set(ast.walk(loop))
    each_epoch = inside - when_best - set(ast.walk(getattr(loop, "target", ast.Pass())))
    names = [node for node in each_epoch if isinstance(node, ast.Name)]
    yield from _attributes_of_the_last_epoch(program, source, loop, when_best)
    filled = {node.id for node in names if _is_overwritten(source, node)}
    for read in source.nodes(ast.Name):
        if read in inside or not isinstance(read.ctx, ast.Load):
            continue
        item = source.parents[read]
        if read.id in map(last_name, names) and ast.unparse(item) == f"{read.id}[-1]":
            yield from program.only(program.uses([(source, item)], SAME_NUMBER), _NOT_KEPT, _LAST)
        is_filled = read.id in filled and run_order.is_before(loop, read)
        if is_filled or any(d.node in each_epoch for d in name_definitions(source, read.id, read)):
            yield from program.only(program.uses([(source, read)], SAME_NUMBER), _NOT_KEPT, _LAST)


def _attributes_of_the_last_epoch(
    program: Program, source: Source, loop: ast.AST, when_best: set[ast.AST]
) -> Iterator[str]:
    """The same for what an object keeps. A count of steps is no measure of the model."""
    code = program.reached(source, loop)
    stores = [(s, n) for s, n in code if isinstance(n, ast.Attribute) and is_stored(n)]
    values = {n: stored_value(s, n) for s, n in stores if n not in when_best}
    kept = {store.attr for store, value in values.items() if not isinstance(value, ast.Constant)}
    for each in set(run_order.code_after(program, source, loop)).difference(code):
        is_read = isinstance(each[1], ast.Attribute) and not is_stored(each[1])
        if is_read and last_name(each[1]) in kept:
            yield from program.only(program.uses([each], SAME_NUMBER), _NOT_KEPT, _LAST)


def _is_overwritten(source: Source, variable: ast.Name) -> bool:
    """A history only grows. A table that each epoch writes into has the last epoch's values."""
    grows = not names_in(statement_of(source, variable) or variable).isdisjoint(_GROWS)
    return variable.id != "self" and not grows and is_written(source, variable)


def _until_restored(
    program: Program, later: Iterable[tuple[Source, ast.stmt]], names: set[str]
) -> Iterator[str]:
    """From the end of training until the copy is restored, the model is only scored or saved."""
    for source, statement in later:
        code = program.reached(source, statement)
        if any(last_name(n) in _RESTORES and last_name(receiver(n)) in names for _, n in code):
            return
        parameters = {node.arg for _, node in code if isinstance(node, ast.arg)}
        outer = {last_name(node) for _, node in code} - parameters
        if not names.isdisjoint(names_in(statement) | outer):
            yield from _only_scores(program, source, statement, names)


def _only_scores(
    program: Program, source: Source, statement: ast.stmt, names: set[str]
) -> Iterator[str]:
    match statement:
        case ast.With(body=block) | ast.If(body=block, orelse=[]):
            yield from _until_restored(program, [(source, each) for each in block], names)
        case ast.Expr(value=call) if last_name(call) in ("print", "eval", "save", "to", "cpu"):
            pass
        case ast.Return():
            pass
        case ast.Assign(targets=[ast.Name() as target]) if not program.trains(source, statement):
            found = program.uses([(source, target)], SAME_NUMBER)
            yield from program.only(found, _NOT_KEPT, _LAST)
        case _:
            yield program.counts_on(source, statement, _LAST)
