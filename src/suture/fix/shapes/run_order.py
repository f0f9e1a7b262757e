"""The code that a statement runs, the code that follows it, and the variables that change."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from suture.fix.shapes.program import Program
from suture.source import uses
from suture.source.files import Source, span
from suture.source.loops import ancestors_in_scope, loops_around
from suture.source.syntax import last_name, scope_of
from suture.source.uses import Node

# The methods that change a tensor, a variable or a container.
IN_PLACE = re.compile(
    r"[a-z]\w*[a-z]_|assign\w*|set_weights|reset_parameters|apply|adapt"
    r"|append|extend|insert|update|pop|remove|clear|sort|reverse|fill"
)
_TRAINS = {"backward", "apply_gradients", "minimize", "gradient", "fit", "train_on_batch"}
_DEFINITIONS = (ast.FunctionDef, ast.ClassDef)


def reached(program: Program, source: Source, code: ast.AST) -> Iterator[Node]:
    """The nodes of some code, and of the program's functions that it may call, by their names."""
    waiting, called = [(source, code)], set()
    while waiting:
        owner, root = waiting.pop()
        for node in ast.walk(root):
            yield owner, node
            found = definitions(program, node) if isinstance(node, ast.Call) else []
            waiting += [each for each in found if each not in called]
            called.update(found)


def definitions(program: Program, call: ast.Call) -> list[Node]:
    """A call of a method does not run a function of that name, unless it is another module's."""
    owner = getattr(getattr(call.func, "value", None), "id", "")
    return [
        (source, function)
        for source in program.sources
        for function in source.nodes(ast.FunctionDef)
        if function.name == last_name(call)
        if isinstance(call.func, ast.Name)
        or isinstance(source.parents[function], ast.ClassDef)
        or Path(source.path).stem == owner
    ]


def calls_in(program: Program, source: Source, code: ast.AST) -> set[str]:
    return {last_name(n) for _, n in reached(program, source, code) if isinstance(n, ast.Call)}


def trains(program: Program, source: Source, code: ast.AST) -> bool:
    return not _TRAINS.isdisjoint(calls_in(program, source, code))


def around(program: Program, source: Source, node: ast.AST) -> Iterator[Node]:
    """A node and those around it, innermost first, and then likewise for each of its callers."""
    waiting, seen = [(source, node)], set()
    while waiting:
        source, node = waiting.pop(0)
        yield from ((source, each) for each in (node, *ancestors_in_scope(source, node)))
        function = scope_of(source, node)
        if function not in seen:
            seen.add(function)
            waiting += uses.calls_of(program.sources, source, function)


def later(program: Program, source: Source, node: ast.AST) -> Iterator[tuple[Source, ast.stmt]]:
    """The statements after a node in its function, and after each call of that function."""
    for owner, outer in around(program, source, node):
        for _, block in ast.iter_fields(owner.parents[outer]):
            if isinstance(outer, ast.stmt) and isinstance(block, list) and outer in block:
                rest = block[block.index(outer) + 1 :]
                yield from ((owner, each) for each in rest if not isinstance(each, _DEFINITIONS))


def is_written(source: Source, value: ast.AST) -> bool:
    """Whether the object that an expression gives is changed in place there."""
    match source.parents[value]:
        case ast.Subscript(value=whole, ctx=context) as item if whole is value:
            return not isinstance(context, ast.Load) or is_written(source, item)
        case ast.Attribute(attr=name, ctx=context) as member:
            is_called = getattr(source.parents[member], "func", None) is member
            if is_called:
                return bool(IN_PLACE.fullmatch(name))
            return not isinstance(context, ast.Load) or is_written(source, member)
    return False


def changing(program: Program, reads: Iterable[Node]) -> Iterator[str]:
    """A doubt for each variable that is set more than once, or is changed in place."""
    for source, read in reads:
        if not isinstance(read, (ast.Name, ast.Attribute)) or last_name(read) == "self":
            continue
        stores = uses.stores_of(program.sources, source, read)
        is_repeated = any(
            loops_around(owner, store) or isinstance(owner.parents[store], ast.comprehension)
            for owner, store in stores
        )
        found = program.uses(stores[:1])
        if len(stores) > 1 or is_repeated or any(is_written(u.source, u.value) for u in found):
            name, place = ast.unparse(read), program.where(source, read)
            yield f"`{name}` ({place}) changes, and the edit would read it at another time"


def free_variables(source: Source, function: ast.AST) -> list[Node]:
    """The reads, in a function or a lambda, of the variables that it does not set."""
    nodes = list(ast.walk(function))
    own = {each.arg for each in nodes if isinstance(each, ast.arg)}
    names = [each for each in nodes if isinstance(each, ast.Name)]
    own |= {each.id for each in names if isinstance(each.ctx, ast.Store)}
    settings = [n for n in nodes if isinstance(n, ast.Attribute) and last_name(n.value) == "self"]
    return [(source, each) for each in (*names, *settings) if getattr(each, "id", "") not in own]


def is_before(first: ast.AST, second: ast.AST) -> bool:
    return span(first)[2:] <= span(second)[:2]
