"""Whether a script failed for want of something that only the iterations after a cut would make."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from suture.evidence.crashes import root_error
from suture.evidence.places import call_stack, place
from suture.evidence.process import Process
from suture.frameworks.errors import api as errors
from suture.frameworks.wording import first_match
from suture.probe.evidence.trials import Shortened
from suture.source.bindings import Scopes
from suture.source.loops import loops_around
from suture.source.syntax import dotted_name, is_stored, own_nodes


def lacks_a_skipped_value(process: Process) -> bool:
    """Whether a value is unset or None, and a branch of a loop that was cut sets or returns it."""
    bindings = _bindings_of_unset_name(process)
    if bindings is not None:
        return not set(bindings).isdisjoint(_in_branches_of_cut_loops(process))
    error = root_error(process)
    if error is None or "NoneType" not in error.message:
        return False
    statements = (place(process.sources, site).statement for site in call_stack(error.site))
    wanted = {dotted_name(node) for each in filter(None, statements) for node in own_nodes(each)}
    for node in _in_branches_of_cut_loops(process):
        is_result = isinstance(node, ast.Return) and node.value is not None
        if is_result or (is_stored(node) and dotted_name(node) in wanted - {""}):
            return True
    return False


def reads_an_undefined_name(process: Process) -> bool:
    """Whether it failed on a name that nothing binds before that use, as after a typing slip."""
    return _bindings_of_unset_name(process) == []


def _bindings_of_unset_name(process: Process) -> list[ast.AST] | None:
    """What could have given a value to the name that it failed on. None for any other ending."""
    error = root_error(process)
    unset = first_match(error.message, *errors.NAME_HAS_NO_VALUE) if error else None
    if error is None or error.site is None or unset is None:
        return None
    where = place(process.sources, error.site)
    if where.source is None or where.statement is None:
        return None
    names = (node for node in ast.walk(where.statement) if isinstance(node, ast.Name))
    uses = [name for name in names if name.id == unset["name"]]
    if not uses:
        return None  # it is in a library, or in a string that the script evaluated
    scopes = where.source.derived(Scopes)
    return [binding.node for use in uses for binding in scopes.reaching(use.id, use)]


def _in_branches_of_cut_loops(process: Process) -> Iterator[ast.AST]:
    for cut in process.all(Shortened):
        where = place(process.sources, cut.site) if cut.site else None
        if where is None or where.source is None or where.statement is None:
            continue
        outermost = [where.statement, *loops_around(where.source, where.statement)][-1]
        for statement in ast.walk(outermost):
            if isinstance(statement, ast.If):
                yield from ast.walk(statement)
