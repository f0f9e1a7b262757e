"""`set_epoch`: one loop trains on the loader, and nothing goes by the position of a batch."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from suture.fix.proposal import Proposal
from suture.fix.shapes.program import SHOWN, Program, RepairedProgram
from suture.fix.shapes.writes import varying_names
from suture.rules.data.helpers.epoch_loops import loops_on_stack
from suture.rules.data.helpers.sample_sources import loader_place
from suture.source import uses
from suture.source.files import Source
from suture.source.loops import takes_gradients
from suture.source.names import assigned_value
from suture.source.syntax import call_argument, is_stored, last_name, names_in, scope_of

_WHAT = "the order of the rows"
_WRAPS = ("enumerate()", "tqdm()", "track()")
_OF_LOADER = {"len()", ".dataset", ".batch_size", ".set_postfix", ".set_description", uses.RETURNED}
_KEEPS = ("append", "extend", "insert", "add", "setdefault", "write", "writerow", "next", "pop")


def doubts(proposal: Proposal) -> Iterator[str]:
    program, drawn = Program(proposal), proposal.finding.details.lacks_epoch
    made = loader_place(program.process, drawn.made)
    if made.source is None or not isinstance(made.syntax, ast.Call):
        yield "it is not known where the loader is made"
        return
    found = program.uses([(made.source, made.syntax)], _WRAPS)
    loops = [use for use in found if use.how == uses.LOOPED and _trains(use.source, use.node)]
    yield from program.only((use for use in found if use not in loops[:1]), _OF_LOADER, _WHAT)
    sampler = call_argument(made.syntax, drawn.sampler_attribute)
    others = program.uses(program.behind(made.source, sampler)) if sampler else []
    others = [use for use in others if use.node is not made.syntax]
    yield from program.only(others, {"len()", uses.RETURNED}, _WHAT)
    for use in loops[:1]:
        assert isinstance(use.node, ast.For)
        yield from _positions(program, use.source, use.node)
    yield from _held_out_by_position(RepairedProgram(proposal))
    epochs, *outer = loops_on_stack(program.process, drawn.used)
    callers = program.callers(epochs.source, epochs.node)
    starts_at_zero = len(getattr(getattr(epochs.node, "iter", None), "args", ())) < 2
    is_resumed = starts_at_zero and program.attributes("load_state_dict")
    keys = (getattr(item.slice, "value", "") for _, item in program.nodes(ast.Subscript))
    reads_an_epoch = any(isinstance(key, str) and "epoch" in key for key in keys)
    if outer or len(callers) > 1 or (is_resumed and reads_an_epoch):
        yield "the epochs may be counted from the start more than once, and their orders repeat"


def _held_out_by_position(program: RepairedProgram) -> Iterator[str]:
    """Another shard of the same rows may be held out, and a new order would mix the two."""
    samplers = [each for each in program.calls("DistributedSampler") if each[1].args]
    rows = [ast.unparse(call.args[0]) for _, call in samplers]
    for index, (source, call) in enumerate(samplers):
        if rows[index] in rows[:index]:
            yield program.counts_on(source, call, _WHAT)


def _trains(source: Source, loop: ast.AST) -> bool:
    return isinstance(loop, ast.For) and takes_gradients(source, loop)


def _positions(program: Program, source: Source, loop: ast.For) -> Iterator[str]:
    """A batch's number may set an interval, or be shown. Only numbers outlast a batch."""
    body = [node for statement in loop.body for node in ast.walk(statement)]
    scope = scope_of(source, loop)
    for branch in (node for node in body if isinstance(node, ast.If)):
        skips = any(isinstance(node, ast.Continue) for node in ast.walk(branch))
        is_by_count = any(
            isinstance(node, (ast.Mod, ast.Compare)) for node in ast.walk(branch.test)
        )
        if is_by_count and (skips or takes_gradients(source, branch)):
            yield f"{program.where(source, branch)} may hold some batches out of training"
    sums = {last_name(node.target) for node in body if isinstance(node, ast.AugAssign)}
    if "enumerate" in names_in(assigned_value(source, loop.iter)):
        counter = getattr(loop.target, "elts", [loop.target])[0]
        sums.add(last_name(counter))
        for use in program.uses([(source, counter)], {uses.COMPUTED}):
            is_inside = use.value in body or scope_of(use.source, use.value) is not scope
            if is_inside and not _is_interval(use):
                yield from program.only([use], SHOWN, _WHAT)
    for node in body:
        is_looked_up = isinstance(node, ast.Subscript) and names_in(node.slice) & sums
        is_kept = isinstance(node, ast.Call) and last_name(node) in _KEEPS
        if is_looked_up or (is_kept and not _keeps_a_number(node)):
            yield program.counts_on(source, node, _WHAT)
    variables = set[str]().union(*map(varying_names, loop.body))
    for name in sorted(variables - sums - names_in(loop.target)):
        stores = [n for n in body if getattr(n, "id", "") == name and is_stored(n)]
        first = min((source.parents[n] for n in stores), key=lambda n: getattr(n, "lineno", 0))
        first = source.parents[first] if isinstance(first, ast.Tuple) else first
        reads = [n for n in body if isinstance(n, ast.Name) and n.id == name and not is_stored(n)]
        if isinstance(first, ast.Assign) and not _is_a_total(first):
            for read in (each for each in reads if each.lineno <= first.lineno):
                yield program.counts_on(source, read, "the batch before")


def _is_a_total(statement: ast.Assign) -> bool:
    return isinstance(statement.value, ast.BinOp) and "item" in names_in(statement.value)


def _is_interval(use: uses.Use) -> bool:
    """For `step % 10 == 0`, and for `step + 1 == len(loader)`."""
    has_modulus = any(isinstance(node, ast.Mod) for node in ast.walk(use.value))
    return use.how == uses.COMPARED and (has_modulus or "len" in names_in(use.node))


def _keeps_a_number(call: ast.AST) -> bool:
    arguments = getattr(call, "args", [])
    return len(arguments) == 1 and last_name(arguments[0]) in ("item", "float")
