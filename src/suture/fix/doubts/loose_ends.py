"""The author made something near the fault and never used it, so using it may be the repair.

A pooling layer that is never called explains a wrong size as well as the next layer does. Scaled
inputs that are never read explain a divergence as well as the learning rate does.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from pathlib import Path

from suture.evidence.other_files import files_that_ran
from suture.evidence.places import call_stack
from suture.fix.proposal import Proposal
from suture.probe.evidence.training import Backward, Fit
from suture.source.changes import Change
from suture.source.files import Source
from suture.source.names import qualified_name
from suture.source.syntax import (
    dotted_name,
    enclosing,
    is_stored,
    last_name,
    line_range,
    names_in,
    scope_of,
    statement_at,
)
from suture.source.uses import parameters_for

# These are called for what they do. Scripts often name a result and have no use for it.
_CALLED_FOR_EFFECT = ("fit", "evaluate", "load_state_dict", "clip_grad_norm_", "parse_args", "len")


def doubts(proposal: Proposal) -> Iterator[str]:
    if proposal.is_a_choice and proposal.subject != "api":
        yield from _unused_definitions(proposal)
    if proposal.decides_the_computation:
        yield from _unused_results(proposal)
    if proposal.is_a_choice:
        yield from _unpassed_arguments(proposal)


def _unused_definitions(proposal: Proposal) -> Iterator[str]:
    """A constant or a helper of the script itself. A library's file has many that others use."""
    paths = {proposal.finding.location.file, *proposal.changes}
    for source in proposal.sources:
        if source.path not in paths or _is_imported(proposal, source):
            continue
        for statement in source.tree.body:
            names = [dotted_name(target) for target in getattr(statement, "targets", [])]
            names = [name for name in names if name.isupper() and name not in proposal.removed]
            if isinstance(statement, ast.FunctionDef) and not statement.decorator_list:
                names = [statement.name]
            for name in names:
                if not any(_mentions(each, name) for each in proposal.sources):
                    yield _left_out(name, proposal.where(source, statement))


def _is_imported(proposal: Proposal, source: Source) -> bool:
    statement = re.compile(rf"^\s*(from|import)\s.*\b{re.escape(Path(source.path).stem)}\b", re.M)
    ran = proposal.last.derived(files_that_ran)
    return any(statement.search(other.text) for other in ran if other is not source)


def _left_out(name: str, place: str) -> str:
    return f"`{name}` ({place}) is made and never used, so the fault may be that it was left out"


def _unused_results(proposal: Proposal) -> Iterator[str]:
    for source, line in _lines_on_the_way(proposal):
        statement = statement_at(source, line)
        if statement is None:
            continue
        scope, owner = scope_of(source, statement), enclosing(source, statement, ast.ClassDef)
        for assignment in source.nodes(ast.Assign):
            target, value = assignment.targets[0], assignment.value
            if isinstance(target, ast.Name):
                is_near = assignment.lineno <= line and scope_of(source, assignment) is scope
                is_near = is_near and not isinstance(source.parents[assignment], ast.ClassDef)
            else:
                is_own = owner is not None and enclosing(source, assignment, ast.ClassDef) is owner
                is_near = is_own and last_name(value)[:1].isupper()
            if is_near and _is_computed(source, value) and _is_unused(proposal, source, target):
                yield _left_out(dotted_name(target), proposal.where(source, target))


def _unpassed_arguments(proposal: Proposal) -> Iterator[str]:
    """A caller has a variable that is named like a parameter, and passes another in its place."""
    for source, line in _lines_on_the_way(proposal):
        for call in source.nodes(ast.Call):
            if line in line_range(source, call):
                wanted = _parameters_given(proposal, source, call)
                for name in _never_read(source, scope_of(source, call), wanted):
                    yield _left_out(name.id, proposal.where(source, name))


def _parameters_given(proposal: Proposal, source: Source, call: ast.Call) -> set[str]:
    given = [*call.args, *(keyword.value for keyword in call.keywords)]
    taken = (each for x in given for each in parameters_for(proposal.sources, source, call, x))
    return {parameter.arg for _, parameter in taken if isinstance(parameter, ast.arg)}


def _never_read(source: Source, scope: ast.AST, wanted: set[str]) -> list[ast.Name]:
    """Where a scope sets one of these variables, and does not read it."""
    names = [n for n in source.nodes(ast.Name) if n.id in wanted and scope_of(source, n) is scope]
    read = {name.id for name in names if not is_stored(name)}
    return [name for name in names if name.id not in read]


def _lines_on_the_way(proposal: Proposal) -> Iterator[tuple[Source, int]]:
    """Those of the finding, and of the calls that led to the crash or to training."""
    before, finding = proposal.before, proposal.finding
    sites = [error.site for error in before.errors]
    sites += [backward.site for backward in before.all(Backward)[:1]]
    sites += [fit.site for fit in before.all(Fit)[:1]]
    lines = {(frame.file, frame.line) for site in sites for frame in call_stack(site)}
    lines.add((finding.location.file, finding.location.line))
    for path, line in sorted(lines):
        old, new = before.sources.get(path), proposal.last.sources.get(path)
        if old is not None and new is not None:
            yield new, Change(new, old).old_line(line)


def _is_computed(source: Source, value: ast.expr) -> bool:
    """A layer, or a result of the script's variables. An unused setting says little."""
    if not isinstance(value, (ast.Call, ast.BinOp, ast.Compare, ast.Subscript)):
        return False
    if last_name(value) in _CALLED_FOR_EFFECT or "random" in names_in(value):
        return False
    names = (each for each in ast.walk(value) if isinstance(each, ast.Name))
    return last_name(value)[:1].isupper() or any(not qualified_name(source, n) for n in names)


def _is_unused(proposal: Proposal, source: Source, target: ast.expr) -> bool:
    name = last_name(target)
    if not dotted_name(target) or name.startswith("_"):
        return False
    scope = scope_of(source, target)
    if isinstance(target, ast.Name) and scope is not source.tree:
        uses = [each for each in ast.walk(scope) if getattr(each, "id", "") == name]
        is_global = any(isinstance(each, (ast.Global, ast.Nonlocal)) for each in ast.walk(scope))
        return not is_global and all(isinstance(getattr(u, "ctx", 0), ast.Store) for u in uses)
    return not any(_mentions(each, name) for each in proposal.sources if name in each.text)


def _mentions(source: Source, name: str) -> bool:
    """By a read or an import, or in a string, as `getattr` takes it."""
    reads = [each for each in source.nodes(ast.Name) if isinstance(each.ctx, ast.Load)]
    attributes = [each for each in source.nodes(ast.Attribute) if isinstance(each.ctx, ast.Load)]
    return (
        any(last_name(each) == name for each in (*reads, *attributes))
        or any(alias.name == name for alias in source.nodes(ast.alias))
        or any(constant.value == name for constant in source.nodes(ast.Constant))
    )
