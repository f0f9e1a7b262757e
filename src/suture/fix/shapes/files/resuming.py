"""State missing from a resume: the same training goes on, and nothing makes up for what is lost."""

from __future__ import annotations

import ast
import re
from collections import defaultdict
from collections.abc import Iterator

from suture.edits.blocks import block_of
from suture.evidence.places import call_stack
from suture.evidence.resumes import RESUME_RULE, Lost, Resume, resumes
from suture.fix.proposal import Proposal
from suture.fix.shapes import model_writes
from suture.fix.shapes.program import SHOWN, Program
from suture.fix.shapes.rate_users import other_movers
from suture.fix.shapes.writes import free_variables
from suture.probe.evidence.resuming import BEST, COUNTER, OPTIMISER, SCHEDULE
from suture.probe.evidence.schedules import ScheduleMade
from suture.probe.evidence.training import Optimiser, Update
from suture.source import uses
from suture.source.files import Source, span
from suture.source.loops import ancestors_in_scope, loops_around, takes_gradients
from suture.source.names import assigned_value
from suture.source.syntax import dotted_name, enclosing, is_stored, last_name, names_in, scope_of
from suture.source.use_def import argument_definition, function_taking

# What may differ between a first run and the one that resumes it.
_OF_A_RESUME = ("epoch", "step", "stop", "until", "path", "resume", "checkpoint", "ckpt", "file")
_OF_DATA = re.compile(r"data|train|val|test|csv|batch|size|per_|rate|lr")
_LENGTHS = ("count", "iter")
_RESTORES = {"load", "load_state_dict", "print", "info", "get", "int", "float", "join", "to"}
_CHANGES_IN_PLACE = re.compile(r"[^_]_$|reset|init|freeze|add_param_group")
_SETS_RANDOM_STATE = {"set_rng_state", "set_state", "setstate", "set_rng_state_all"}


def doubts(proposal: Proposal) -> Iterator[str]:
    program, resume = Program(proposal), proposal.finding.details
    loads = program.made_at(resume.start.load)
    for source, load in loads:
        yield from _more_than_restoring(program, source, load)
    yield from _other_training(program, resume, loads)
    for lost in resume.faults:
        yield from _made_up_for(program, lost, loads)
    old = resume.start.steps[0]
    has_schedule = any(state.kind == SCHEDULE for state in old.states)
    if any(lost.live.kind == OPTIMISER for lost in resume.faults) and not has_schedule:
        rates = (
            each.start.steps[0].rate for each in proposal.last.derived(resumes) if each.is_meant
        )
        if any(rate != old.rate for rate in rates):
            yield "the stored optimiser would replace the rate that the resumed run is given"


def _more_than_restoring(program: Program, source: Source, load: ast.AST) -> Iterator[str]:
    """The branch that resumes may not also freeze, reset or rescale something."""
    branch = enclosing(source, load, ast.If, ast.FunctionDef)
    block = getattr(branch, "body", []) if branch and not takes_gradients(source, branch) else []
    for node in (node for statement in block for node in ast.walk(statement)):
        is_known = last_name(node) in _RESTORES | _SETS_RANDOM_STATE
        is_other_call = isinstance(node, ast.Call) and not is_known and isinstance(branch, ast.If)
        is_partial = isinstance(node, ast.keyword) and node.arg == "strict"
        if is_other_call or is_partial or isinstance(node, (ast.For, ast.AugAssign, ast.Delete)):
            yield program.counts_on(source, node, "a new start")
    between = list(_before_training(source, load))
    yield from model_writes.doubts(program, {node for _, node in program.reached(source, *between)})
    for node in (node for each in between for node in ast.walk(each)):
        is_set = isinstance(node, ast.Attribute) and is_stored(node)
        is_written = isinstance(node, ast.Call) and _CHANGES_IN_PLACE.search(last_name(node))
        if is_written or (is_set and dotted_name(getattr(node, "value", node)) != "self"):
            yield program.counts_on(source, node, "a new start")


def _before_training(source: Source, load: ast.AST) -> Iterator[ast.stmt]:
    """The statements from a load to the training that follows it in the same function."""
    for outer in ancestors_in_scope(source, load):
        block = block_of(source, outer) if isinstance(outer, ast.stmt) else []
        for later in (each for each in block if each.lineno > getattr(outer, "lineno", 0)):
            if takes_gradients(source, later):
                return
            if not isinstance(later, (ast.FunctionDef, ast.ClassDef)):
                yield later


def _other_training(program: Program, resume: Resume, loads: list[uses.Node]) -> Iterator[str]:
    """The run that resumes has other settings, other data or another loop."""
    runs = list(filter(None, [program.process, program.process.reruns.get(RESUME_RULE)]))
    options: dict[tuple[str, int, str], set[str]] = defaultdict(set)
    for run in runs:
        records: list[Optimiser | ScheduleMade] = [*run.all(Optimiser), *run.all(ScheduleMade)]
        for made in records:
            if made.site is not None:
                options[made.site.file, made.site.line, made.kind].add(repr(made.options))
    if any(len(each) > 1 for each in options.values()):
        yield "the resumed run has other settings, which the stored ones would replace"
    sites = [update.site for update in resume.start.process.all(Update)]
    if len({(site.file, site.line) for site in sites if site}) > len(_optimisers(resume)):
        yield "another loop trains after the load, so it may begin a new stage"
    around = [*loads, *(n for s in sites for f in call_stack(s) for n in program.made_at(f))]
    for source, function in dict.fromkeys((s, scope_of(s, node)) for s, node in around):
        yield from _other_arguments(program, source, function)


def _optimisers(resume: Resume) -> list[object]:
    return [state for state in resume.start.steps[0].states if state.kind == OPTIMISER]


def _other_arguments(program: Program, source: Source, function: ast.AST) -> Iterator[str]:
    """A model, an optimiser or a schedule is made anew for the resumed run, under any name."""
    calls = uses.calls_of(program.sources, source, function)
    parameters = function.args.args if isinstance(function, ast.FunctionDef) else []
    for parameter in (each for each in parameters if function_taking(source, each)):
        found = {use.how for use in program.uses([(source, parameter)])}
        given = [_given(source, parameter, *call) for call in calls]
        name = parameter.arg.lower()
        if any(word in name for word in (*_OF_A_RESUME, *_LENGTHS)) and not _OF_DATA.search(name):
            continue
        if found & {".state_dict", ".step", ".train", ".parameters"}:
            made = (assigned_value(s, v) for (s, _), v in zip(calls, given, strict=True))
            if len(set(map(_settings, made))) > 1:
                yield f"the resumed run is given a `{parameter.arg}` with other settings"
            continue
        is_varied = any(
            names_in(value) & names_in(getattr(loop, "target", loop))
            for (caller, call), value in zip(calls, given, strict=True)
            for loop in loops_around(caller, call)
        )
        if is_varied or len(set(map(ast.dump, given))) > 1:
            yield f"the resumed run may be given another `{parameter.arg}`, and be a new stage"
        for (caller, _), value in zip(calls, given, strict=True):
            yield from _set_again(program, free_variables(caller, value), calls)
    yield from _set_again(program, free_variables(source, function), calls)


def _set_again(
    program: Program, reads: list[uses.Node], calls: list[tuple[Source, ast.Call]]
) -> Iterator[str]:
    """The data or a setting gets another value between two calls that train."""
    for caller, call in calls:
        loops = loops_around(caller, call)
        last = max((other for each, other in calls if each is caller), key=span)
        for source, read in reads:
            for owner, store in program.stores(source, read):
                is_between = span(call) < span(store) < span(last) or any(
                    loop in loops for loop in loops_around(owner, store)
                )
                if is_between and scope_of(owner, store) is scope_of(caller, call):
                    yield program.counts_on(owner, store, "a new start")


def _settings(made: ast.AST) -> tuple[object, ...]:
    """The numbers with which a model, an optimiser or a schedule is made."""
    return tuple(node.value for node in ast.walk(made) if isinstance(node, ast.Constant))


def _given(source: Source, parameter: ast.arg, caller: Source, call: ast.Call) -> ast.expr:
    """The argument, or else all that the call unpacks."""
    found = argument_definition(source, parameter, caller, call).node
    unpacked = [each for each in call.args if isinstance(each, ast.Starred)]
    mappings = [each.value for each in call.keywords if each.arg is None]
    if isinstance(found, ast.expr) and found is not call:
        return found
    return ast.Tuple([*unpacked, *mappings], ast.Load())


def _made_up_for(program: Program, lost: Lost, loads: list[uses.Node]) -> Iterator[str]:
    if lost.live.kind == SCHEDULE:
        made = program.made_at(lost.live.made)
        yield from other_movers(program, made)
        for source, call in made:
            if any("start" in name or name == "last_epoch" for name in _words(call)):
                yield program.counts_on(source, call, "a new start")
    if lost.live.kind in (SCHEDULE, OPTIMISER):
        for source, node in program.attributes("param_groups"):
            if not any(takes_gradients(source, loop) for loop in loops_around(source, node)):
                yield from program.only_shown([(source, node)], "a new optimiser")
    if lost.live.kind in (COUNTER, BEST):
        for source, load in loads:
            names = (n for n in ast.walk(scope_of(source, load)) if isinstance(n, ast.Name))
            stores = [(source, n) for n in names if n.id == lost.live.name]
            found = program.uses([(s, n) for s, n in stores if is_stored(n)])
            yield from program.only(filter(_decides, found), (), "a new start")


def _words(call: ast.AST) -> set[str]:
    return names_in(call) | {keyword.arg or "" for keyword in getattr(call, "keywords", ())}


def _decides(use: uses.Use) -> bool:
    """A counter may bound a loop or set an interval, and a best score may be beaten."""
    if use.how == uses.COMPUTED:
        return not isinstance(getattr(use.node, "op", None), ast.Mod) and not any(
            isinstance(getattr(use.node, side, None), ast.Constant) for side in ("left", "right")
        )
    return use.how not in {*SHOWN, uses.COMPARED, "range()", "min()", "max()", "set_epoch()"}
