"""Code that is moved or run again: it has no side effect, and reads the same values there."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from suture.edits.blocks import block_of, running_statement
from suture.fix.proposal import Proposal, names_in
from suture.fix.shapes.program import Program
from suture.fix.shapes.training.edited import Edited, function_name, is_own, receiver
from suture.rules.data.helpers.iterators import ReusedIterator, is_one_pass
from suture.source.definition_chains import unique_origin
from suture.source.files import Source
from suture.source.names import qualified_name
from suture.source.syntax import call_argument, last_name, scope_of
from suture.source.use_def import Via, name_definitions
from suture.source.uses import Node

_AGAIN = "running only once"
_SEEDS = re.compile(r".*seed.*|default_rng|RandomState|Random|random_state|PRNGKey|Generator")
_CHANGES = re.compile(r"\w*[a-z]_|pop\w*|next|read(line)?|get_nowait|(partial_)?fit(_transform)?")
_NEW_VALUES = {"copy", "clone", "deepcopy", "array", "list", "dict", "sorted", "stack", "astype"}
_NEW_VALUES |= {"zeros", "ones", "empty", "arange", "permutation", "randperm", "len", "tolist"}
_OF_THE_RATE = r"optimizer|learning_rate|lr|schedules|ReduceLROnPlateau|LearningRateScheduler"


def changing_inputs(program: Program, source: Source, code: ast.AST) -> Iterator[str]:
    """The variables in an expression that are set again, later or by other code."""
    for node in ast.walk(code):
        is_variable = isinstance(node, (ast.Name, ast.Attribute)) and last_name(node) != "self"
        if not is_variable or qualified_name(source, node):
            continue
        stores = [
            (owner, store)
            for owner, store in program.behind(source, node)
            if last_name(store) == last_name(node) and store is not node
            if isinstance(getattr(store, "ctx", None), ast.Store)
            if isinstance(node, ast.Attribute) or isinstance(store, ast.Name)
        ]
        if isinstance(node, ast.Attribute):
            stores = [(s, n) for s, n in stores if function_name(s, n) != "__init__"]
            is_changed = bool(stores) if is_own(node) else len(stores) > 1
        else:
            stores = [(s, n) for s, n in stores if scope_of(s, n) is scope_of(*stores[0])]
            is_later = any(s is source and _is_after(s, n, code) for s, n in stores)
            is_changed = is_later and len(stores) > 1
        if is_changed:
            yield f"`{ast.unparse(node)}` changes, and the edit would read it at another time"


def _is_after(source: Source, store: ast.AST, code: ast.AST) -> bool:
    is_below = getattr(store, "lineno", 0) > getattr(code, "end_lineno", 0)
    return is_below or scope_of(source, store) is not scope_of(source, code)


def side_effects(program: Edited, source: Source, code: ast.AST) -> Iterator[str]:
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
    return is_bare or _CHANGES.fullmatch(last_name(call)) is not None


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
    """A new pass over the data gives the same rows, with new noise."""
    program, old, details = Edited(proposal), Program(proposal), proposal.finding.details
    if isinstance(details, ReusedIterator):
        source, data = details.source, details.creation
        yield from changing_inputs(old, source, data)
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
            for caller, call in program.callers(owner, loop)[1:]:
                yield program.counts_on(caller, call, "data that ends")
        for owner, node in program.named("from_generator|py_function|numpy_function"):
            yield from side_effects(program, owner, owner.parents[node])
        if "steps_per_epoch" in proposal.removed:
            steps = old.behind(source, call_argument(fit, "steps_per_epoch") or fit)
            others = (use for use in old.uses(steps) if use.node is not fit)
            yield from old.only_shown(
                ((u.source, u.value) for u in others), "the length of an epoch"
            )
    for owner, code in moved:
        yield from side_effects(program, owner, code)
    for name in (node for node in ast.walk(data) if isinstance(node, ast.Name)):
        origin = unique_origin(source, name)
        if is_one_pass(source, origin) or last_name(origin) in ("open", "islice", "reader"):
            yield f"`{name.id}` can itself be gone through only once"


def doubts_of_a_new_optimiser(proposal: Proposal) -> Iterator[str]:
    """The optimiser is only compiled with, and its arguments are constants."""
    old, made = Program(proposal), proposal.finding.details.optimiser
    yield from old.only(old.uses([(made.source, made.syntax)]), {"compile()"}, "one optimiser")
    yield from changing_inputs(old, made.source, made.syntax)
    program = Edited(proposal)
    for source, statement in proposal.new_statements:
        if ast.dump(statement) == ast.dump(made.statement):
            yield from side_effects(program, source, statement)


def doubts_of_a_later_optimiser(proposal: Proposal) -> Iterator[str]:
    """It passes only its schedulers and the statement that makes the weights."""
    old, details = Program(proposal), proposal.finding.details
    source, statement = details.optimiser.source, details.optimiser.statement
    block = block_of(source, statement)
    anchor = running_statement(proposal.before.sources, details.last_weight_site, block)
    written = "".join(edit.text for edit in proposal.repair.edits)
    for crossed in block[block.index(statement) + 1 : block.index(anchor or statement)]:
        if source.segment(crossed) not in written and "print" not in names_in(crossed):
            yield old.counts_on(source, crossed, "coming after the optimiser")
    given = call_argument(details.optimiser.syntax, "params", 0)
    if given is None or last_name(given) != "parameters":
        yield "the optimiser is given chosen weights, so the others may be meant to stay"


def doubts_of_compiling(program: Edited) -> Iterator[str]:
    """The repeated statement only compiles, and nothing else has set the rate that it resets."""
    for source, node in program.named(_OF_THE_RATE):
        if last_name(node.value) not in ("self", "args", "config", "cfg"):
            yield program.counts_on(source, node, "the present optimiser")
    for source, call in program.calls(*_OF_THE_RATE.split("|")):
        yield program.counts_on(source, call, "the present optimiser")
    for source, statement in program.proposal.new_statements:
        code = program.reached(source, statement)
        harmless = {"compile", "print", "summary", *(getattr(each, "name", "") for _, each in code)}
        for owner, each in code:
            is_bare = isinstance(each, ast.Call) and isinstance(owner.parents[each], ast.Expr)
            is_stored = isinstance(each, ast.Attribute) and isinstance(each.ctx, ast.Store)
            if is_stored or (is_bare and last_name(each) not in harmless):
                yield program.counts_on(owner, each, _AGAIN)
        for name in (node for node in ast.walk(statement) if isinstance(node, ast.Name)):
            stores = [
                n for n in source.nodes(ast.Name) if n.id == name.id and type(n.ctx) is ast.Store
            ]
            if len(stores) > 1:
                yield f"`{name.id}` changes, and the edit would read it at another time"
