"""Code that is moved or run again: it has no side effect, and reads the same values there."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from suture.edits.blocks import block_of, running_statement
from suture.fix.proposal import Proposal
from suture.fix.shapes import run_order
from suture.fix.shapes.program import Program, RepairedProgram
from suture.fix.shapes.writes import changing, free_variables, is_in_place, varying_names
from suture.rules.data.helpers.iterators import ReusedIterator, is_one_pass
from suture.source.definition_chains import unique_origin
from suture.source.files import Source
from suture.source.loops import loops_around
from suture.source.names import qualified_name
from suture.source.syntax import call_argument, is_stored, last_name, names_in, receiver, scope_of
from suture.source.use_def import Via, name_definitions
from suture.source.uses import Node

_AGAIN = "running only once"
_SEEDS = re.compile(r".*seed.*|default_rng|RandomState|Random|random_state|PRNGKey|Generator")
_CHANGES = re.compile(r"pop\w*|next|read(line)?|get_nowait|(partial_)?fit(_transform)?")
_SAVES = {"save", "save_weights", "export"}
_KEEPS = _SAVES | {"append"}
_GIVES_A_RESULT = _KEEPS | {"fit", "evaluate", "predict"}
_ORDERS = {"randperm", "permutation", "shuffle"}
_DRAWS = re.compile(r"rand|choice|sample|normal$|uniform|integers|bernoulli|nomial|poisson|dropout")
_NEW_VALUES = {"copy", "clone", "deepcopy", "array", "list", "dict", "sorted", "stack", "astype"}
_NEW_VALUES |= {"zeros", "ones", "empty", "arange", "permutation", "randperm", "len", "tolist"}
_OF_THE_RATE = r"optimizer|learning_rate|lr|schedules|ReduceLROnPlateau|LearningRateScheduler"


def _side_effects(program: RepairedProgram, source: Source, code: ast.AST) -> Iterator[str]:
    """It may change only values that it makes itself, and may set no seed."""
    for owner, node in program.reached(source, code):
        changed: list[ast.AST] = []
        match node:
            case ast.Global() | ast.Nonlocal() | ast.keyword("out" | "inplace" | "copy"):
                changed = [node]
            case ast.AugAssign(target):
                changed = [target]
            case ast.Subscript(ctx=ast.Store() | ast.Del()) | ast.Attribute(ctx=ast.Store()):
                changed = [node]
            case ast.Call(function) if _has_an_effect(owner, node):
                is_method = isinstance(function, ast.Attribute) and last_name(node) != "shuffle"
                is_method = is_method and not qualified_name(owner, function)
                changed = [receiver(node)] if is_method else [*node.args[:1]] or [node]
        name = last_name(node) if isinstance(node, ast.Call) else getattr(node, "arg", "")
        if isinstance(node, (ast.Call, ast.keyword)) and _SEEDS.fullmatch(name or ""):
            yield f"{program.where(owner, node)} sets a seed, and would draw the same in each round"
        elif not all(_is_its_own(owner, each) for each in changed):
            yield program.counts_on(owner, node, _AGAIN)


def _has_an_effect(source: Source, call: ast.Call) -> bool:
    """A call whose result is not used is there for its effect."""
    is_bare = isinstance(source.parents[call], ast.Expr) and last_name(call) != "print"
    return is_bare or is_in_place(last_name(call)) or bool(_CHANGES.fullmatch(last_name(call)))


def _is_its_own(source: Source, value: ast.AST) -> bool:
    """A slice, or what most functions return, may share its memory with an argument."""
    while isinstance(value, (ast.Subscript, ast.Attribute)):
        value = value.value
    if not isinstance(value, ast.Name):
        return False
    scope = scope_of(source, value)
    definitions = name_definitions(source, value.id, value)
    made = [
        each for each in definitions if not isinstance(source.parents[each.node], ast.AugAssign)
    ]
    is_local = scope is not source.tree and all(scope_of(source, x.node) is scope for x in made)
    kinds = (ast.Constant, ast.List, ast.ListComp, ast.Dict, ast.BinOp)
    return is_local and all(
        each.via is Via.ASSIGNMENT
        and (isinstance(each.node, kinds) or last_name(each.node) in _NEW_VALUES)
        for each in made
    )


def doubts_of_repeating(proposal: Proposal) -> Iterator[str]:
    """A new pass over the data gives the same rows, in another order or with new noise."""
    program, old, details = RepairedProgram(proposal), Program(proposal), proposal.finding.details
    if isinstance(details, ReusedIterator):
        source, data = details.source, details.creation
        moved: list[Node] = [
            (s, node)
            for s, _ in proposal.new_statements[:1]
            for node in s.nodes(type(data))
            if ast.dump(node) == ast.dump(data)
        ]
    else:
        source, fit = details.fit_call.source, details.fit_call.syntax
        data = unique_origin(source, call_argument(fit, "x", 0) or fit)
        moved = [(s, x) for s, x in proposal.new_statements if isinstance(x, ast.While)]
        for owner, loop in moved:
            yield from program.none_of(program.callers(owner, loop)[1:], "data that ends")
        for owner, node in program.attributes_like("from_generator|py_function|numpy_function"):
            yield from _side_effects(program, owner, owner.parents[node])
        if "steps_per_epoch" in proposal.removed:
            steps = old.behind(source, call_argument(fit, "steps_per_epoch") or fit)
            others = [(use.source, use.value) for use in old.uses(steps) if use.node is not fit]
            yield from old.only_shown(others, "the length of an epoch")
    for owner, code in moved:
        yield from _side_effects(program, owner, code)
        yield from _other_rows(program, owner, code)
    if isinstance(details, ReusedIterator):
        yield from changing(old, free_variables(source, data))
    for name in (node for node in ast.walk(data) if isinstance(node, ast.Name)):
        origin = unique_origin(source, name)
        if is_one_pass(source, origin) or last_name(origin) in ("open", "islice", "reader"):
            yield f"`{name.id}` can itself be gone through only once"


def _other_rows(program: RepairedProgram, source: Source, code: ast.AST) -> Iterator[str]:
    """Each random draw is added noise, or an order of which no fixed part is taken."""
    for owner, node in program.reached(source, code):
        if not isinstance(node, ast.Call):
            continue
        if last_name(node) in _ORDERS:
            is_bare = isinstance(owner.parents[node], ast.Expr) and node.args
            ordered = program.behind(owner, node.args[0]) if is_bare else []
            for use in program.uses([(owner, node), *ordered]):
                if _is_a_fixed_part(use.source, use.node):
                    yield program.counts_on(use.source, use.node, "drawing those rows only once")
        elif _DRAWS.search(qualified_name(owner, node.func) or last_name(node)):
            if _is_added(owner, node):
                continue
            yield program.counts_on(owner, node, "being drawn only once")


def _is_added(source: Source, value: ast.AST) -> bool:
    user = source.parents[value]
    operator = getattr(user, "op", None)
    return isinstance(operator, ast.Add) or (
        isinstance(operator, ast.Mult) and _is_added(source, user)
    )


def _is_a_fixed_part(source: Source, node: ast.AST) -> bool:
    is_a_slice = isinstance(node, ast.Subscript) and isinstance(node.slice, ast.Slice)
    varying = set[str]().union(*map(varying_names, loops_around(source, node)))
    return is_a_slice and varying.isdisjoint(names_in(vars(node)["slice"]))


def doubts_of_a_new_optimiser(proposal: Proposal) -> Iterator[str]:
    """The optimiser is only compiled with, and its arguments are constants."""
    old, made = Program(proposal), proposal.finding.details.optimiser
    yield from old.only(old.uses([(made.source, made.syntax)]), {"compile()"}, "one optimiser")
    yield from changing(old, free_variables(made.source, made.syntax))
    program = RepairedProgram(proposal)
    for source, statement in proposal.new_statements:
        if ast.dump(statement) == ast.dump(made.statement):
            yield from _side_effects(program, source, statement)
    yield from _only_the_last_model(old)
    for source, call in old.calls("set_weights", "load_weights"):
        if run_order.loops_repeating(old, source, call):
            yield old.counts_on(source, call, "one training that goes on from model to model")


def _only_the_last_model(program: Program) -> Iterator[str]:
    """Each round has a use for its model. If not, one model may be meant to go through them all."""
    for source, call in program.calls("compile"):
        for owner, loop in run_order.loops_repeating(program, source, call)[:1]:
            results = [
                each
                for home, each in program.reached(owner, loop)
                if isinstance(each, ast.Call) and last_name(each) in _GIVES_A_RESULT
                if last_name(each) != "fit" or not isinstance(home.parents[each], ast.Expr)
            ]
            if not results:
                yield f"each round of {program.where(owner, loop)} drops the model before it"
            elif program.calls(*_SAVES) and _KEEPS.isdisjoint(map(last_name, results)):
                yield f"only the model of the last round of {program.where(owner, loop)} is saved"


def doubts_of_a_later_optimiser(proposal: Proposal) -> Iterator[str]:
    """It passes only its schedulers and the statement that makes the weights."""
    old, details = Program(proposal), proposal.finding.details
    source, statement = details.optimiser.source, details.optimiser.statement
    block = block_of(source, statement)
    anchor = running_statement(proposal.before.sources, details.last_weight_site, block)
    for crossed in block[block.index(statement) + 1 : block.index(anchor or statement)]:
        if source.segment(crossed) not in proposal.written_text and "print" not in names_in(
            crossed
        ):
            yield old.counts_on(source, crossed, "coming after the optimiser")
    given = call_argument(details.optimiser.syntax, "params", 0)
    if given is None or last_name(given) != "parameters":
        yield "the optimiser is given chosen weights, so the others may be meant to stay"


def doubts_of_compiling(program: RepairedProgram) -> Iterator[str]:
    """The repeated statement only compiles, and nothing else has set the rate that it resets."""
    for source, node in program.attributes_like(_OF_THE_RATE):
        if last_name(node.value) not in ("self", "args", "config", "cfg"):
            yield program.counts_on(source, node, "the present optimiser")
    yield from program.none_of(program.calls(*_OF_THE_RATE.split("|")), "the present optimiser")
    for source, statement in program.proposal.new_statements:
        code = program.reached(source, statement)
        harmless = {"compile", "print", "summary", *(getattr(each, "name", "") for _, each in code)}
        for owner, each in code:
            is_bare = isinstance(each, ast.Call) and isinstance(owner.parents[each], ast.Expr)
            is_set = isinstance(each, ast.Attribute) and is_stored(each)
            if is_set or (is_bare and last_name(each) not in harmless):
                yield program.counts_on(owner, each, _AGAIN)
        for name in (node for node in ast.walk(statement) if isinstance(node, ast.Name)):
            if len(program.stores(source, name)) > 1:
                yield f"`{name.id}` changes, and the edit would read it at another time"
