"""What changes a variable or the object in it."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Iterator

from suture.fix.shapes.program import Program
from suture.source.files import Source
from suture.source.loops import loops_around
from suture.source.syntax import enclosing, function_name, is_stored, last_name
from suture.source.uses import Node

# Besides those that end in an underscore, these methods change a variable or a container.
_CHANGES = re.compile(
    r"assign\w*|set_weights|reset_parameters|apply|adapt"
    r"|append|extend|insert|update|pop|remove|clear|sort|reverse|fill"
)


def is_in_place(method: str) -> bool:
    """Whether it is named as torch names an operation in place: `add_`, but not `__add__`."""
    return re.fullmatch(r"[a-z]\w*(?<!_)_", method) is not None


def changes_its_owner(method: str) -> bool:
    return is_in_place(method) or _CHANGES.fullmatch(method) is not None


def is_written(source: Source, value: ast.AST) -> bool:
    """Whether the object that an expression gives is changed in place there."""
    match source.parents[value]:
        case ast.Subscript(value=whole, ctx=context) as item if whole is value:
            return not isinstance(context, ast.Load) or is_written(source, item)
        case ast.Attribute(attr=name, ctx=context) as member:
            is_called = getattr(source.parents[member], "func", None) is member
            if is_called:
                return changes_its_owner(name)
            return not isinstance(context, ast.Load) or is_written(source, member)
    return False


def is_set_in_part(source: Source, value: ast.AST) -> bool:
    """As in `value[0] = 1`."""
    user = source.parents[value]
    return isinstance(user, ast.Subscript) and is_stored(user)


def varying_names(loop: ast.AST) -> set[str]:
    """The variables that a loop sets."""
    return {node.id for node in ast.walk(loop) if isinstance(node, ast.Name) and is_stored(node)}


def free_variables(source: Source, code: ast.AST) -> list[Node]:
    """The reads, in a function or other code, of the variables that it does not set."""
    nodes = list(ast.walk(code))
    own = {each.arg for each in nodes if isinstance(each, ast.arg)}
    names = [each for each in nodes if isinstance(each, ast.Name)]
    own |= {each.id for each in names if is_stored(each)}
    settings = [n for n in nodes if isinstance(n, ast.Attribute) and last_name(n.value) == "self"]
    return [(source, each) for each in (*names, *settings) if getattr(each, "id", "") not in own]


def changing(program: Program, reads: Iterable[Node]) -> Iterator[str]:
    """A doubt for each variable that is set more than once, or is changed in place."""
    for source, read in reads:
        is_variable = isinstance(read, (ast.Name, ast.Attribute)) and last_name(read) != "self"
        if is_variable and not _is_constant(program, source, read):
            name, place = ast.unparse(read), program.where(source, read)
            yield f"`{name}` ({place}) changes, and the edit would read it at another time"


def _is_constant(program: Program, source: Source, read: ast.AST) -> bool:
    stores = program.stores(source, read)
    if isinstance(read, ast.Attribute):
        # Each class has its own constructor, and any other store may come at any time.
        if any(function_name(*each) != "__init__" for each in stores):
            return False
        owner = enclosing(source, read, ast.ClassDef)
        stores = [(s, n) for s, n in stores if enclosing(s, n, ast.ClassDef) is owner] or stores
    is_repeated = any(
        loops_around(s, n) or isinstance(s.parents[n], ast.comprehension) for s, n in stores
    )
    is_changed = any(is_written(use.source, use.value) for use in program.uses(stores[:1]))
    return len(stores) <= 1 and not is_repeated and not is_changed
