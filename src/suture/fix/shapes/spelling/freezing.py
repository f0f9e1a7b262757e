"""A freeze that starts to work: it is for good, and all that it reaches has learnt before."""

from __future__ import annotations

import ast
import difflib
import re
from collections.abc import Iterator

from suture.core.facets import Facet
from suture.fix.proposal import Proposal
from suture.fix.shapes import run_order
from suture.fix.shapes.program import Program
from suture.probe.evidence.training import Fit, Optimiser
from suture.source.files import Source
from suture.source.loops import loops_around
from suture.source.syntax import is_stored, last_name, statement_of

FLAGS = ("requires_grad", "trainable")
_NEW_PART = re.compile(r"lora|adapter|prompt|head|classifier", re.IGNORECASE)
_CHANGE_THE_GROUPS = ("add_param_group", "param_groups")


def doubts(proposal: Proposal) -> Iterator[str]:
    program = Program(proposal)
    for source, statement in proposal.old_statements:
        if not _freezes(statement):
            yield "weights would start to train, and nothing shows that all of them are meant to"
        loops = run_order.loops_repeating(program, source, statement)
        if any(program.trains(*each) for each in loops):
            yield "it freezes in the middle of training, perhaps for one stage of it"
        yield from _one_stage(program, source, statement)
    for source, node in program.nodes(ast.Attribute, ast.Constant):
        other = statement_of(source, node)
        if other and _may_set_a_flag(source, node) and not _freezes(other):
            yield f"{program.where(source, node)} sets by hand what is frozen"
    for source, weight in program.attributes("weight"):
        if is_stored(weight) and last_name(weight.value) != "self":
            yield program.counts_on(source, weight, "a tied weight that trains")
    yield from _untaught(proposal)


def _freezes(statement: ast.stmt) -> bool:
    match statement:
        case ast.Assign(value=value) | ast.Expr(ast.Compare(comparators=[value])):
            return getattr(value, "value", None) is False
        case ast.Expr(ast.Call(args=[value])):
            return getattr(value, "value", None) is False
    return False


def _may_set_a_flag(source: Source, node: ast.AST) -> bool:
    """In any spelling, since the line that unfreezes may have the same slip."""
    name = node.attr if isinstance(node, ast.Attribute) else getattr(node, "value", None)
    if not isinstance(name, str) or not difflib.get_close_matches(name, FLAGS, cutoff=0.85):
        return False
    user = source.parents[node]
    if isinstance(node, ast.Constant):
        return last_name(user) == "setattr"
    is_compared = isinstance(user, ast.Compare) and isinstance(source.parents[user], ast.Expr)
    is_called = getattr(user, "func", None) is node
    return is_compared or is_called or is_stored(node)


def _one_stage(program: Program, source: Source, statement: ast.stmt) -> Iterator[str]:
    """A second stage of training may be meant for all the weights."""
    later = run_order.later(program, source, statement)
    code = run_order.code_after(program, source, statement)
    stages = [(s, each) for s, each in later if program.trains(s, each)]
    for owner, stage in stages[1:]:
        yield f"{program.where(owner, stage)} trains again, perhaps with all the weights"
    for owner, node in code:
        if isinstance(node, ast.Attribute) and node.attr in _CHANGE_THE_GROUPS:
            yield from program.only_shown([(owner, node)], "a second stage")
        elif isinstance(node, ast.Constant) and node.value == "params":
            yield f"{program.where(owner, node)} has groups of weights, which may all be to train"
    process = program.process
    optimisers = {each.kind for each in process.all(Optimiser)}
    made = [(s, n) for s, n in code if isinstance(n, ast.Call) and last_name(n) in optimisers]
    for index, (owner, call) in enumerate(made):
        if index or loops_around(owner, call):
            yield program.counts_on(owner, call, "a second stage")
    starts: list[Optimiser | Fit] = [*process.all(Optimiser), *process.all(Fit)]
    lines = {(s.path, n.lineno) for s, n in code if isinstance(n, ast.Call)}
    kinds = [
        type(each)
        for each in starts
        if each.site and (each.site.file, each.site.line) in lines
        if getattr(each, "method", "fit") == "fit"
    ]
    if len(kinds) > len(set(kinds)):
        yield "training starts more than once after it, perhaps once with all the weights"
    elif not kinds and len(process.all(Optimiser)) > 1:
        yield "there are several optimisers, and one may be meant for the frozen weights"


def _untaught(proposal: Proposal) -> Iterator[str]:
    """Random weights, and a custom layer's own, may be a new part such as an adapter."""
    before, differences = proposal.before, proposal.comparison.differences
    names = {name for each in differences if each.facet is Facet.TRAINED for name in each.weights}
    for weight in (weight for weight in before.weights.values() if weight.name in names):
        owner = before.layers.get(weight.layer)
        if not weight.loaded:
            yield f"{weight.name} would be frozen at its random start, and may be meant to train"
        elif owner is None or owner.user_defined or _NEW_PART.search(weight.name):
            yield f"{weight.name} would be frozen with the rest, and may be meant to train"
