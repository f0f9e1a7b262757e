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
from suture.source.loops import loops_around
from suture.source.syntax import dotted_name, is_stored, own_nodes


def lacks_a_skipped_value(process: Process) -> bool:
    """Whether a value is unset or None, and a branch of a loop that was cut sets or returns it."""
    error = root_error(process)
    if error is None:
        return False
    unset = first_match(error.message, *errors.NAME_HAS_NO_VALUE)
    if unset:
        wanted = {unset["name"]}
    elif "NoneType" in error.message:
        statements = (place(process.sources, site).statement for site in call_stack(error.site))
        wanted = {
            dotted_name(node) for each in filter(None, statements) for node in own_nodes(each)
        }
    else:
        return False
    for node in _in_branches_of_cut_loops(process):
        is_result = isinstance(node, ast.Return) and node.value is not None and not unset
        if is_result or (is_stored(node) and dotted_name(node) in wanted - {""}):
            return True
    return False


def _in_branches_of_cut_loops(process: Process) -> Iterator[ast.AST]:
    for cut in process.all(Shortened):
        where = place(process.sources, cut.site) if cut.site else None
        if where is None or where.source is None or where.statement is None:
            continue
        outermost = [where.statement, *loops_around(where.source, where.statement)][-1]
        for statement in ast.walk(outermost):
            if isinstance(statement, ast.If):
                yield from ast.walk(statement)


def reads_an_undefined_name(process: Process) -> bool:
    """Whether it failed on a name that its file never sets, as after a typing slip."""
    error = root_error(process)
    unset = first_match(error.message, *errors.NAME_HAS_NO_VALUE) if error else None
    source = process.sources.get(error.site.file) if error and error.site else None
    if unset is None or source is None:
        return False
    return not any(is_stored(node) and node.id == unset["name"] for node in source.nodes(ast.Name))
