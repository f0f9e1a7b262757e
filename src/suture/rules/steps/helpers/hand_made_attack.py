"""Recognises the recipe that wraps `train_function` in FGM, and replaces it with `fgm`.

Only a wrapper that is plain FGM and does nothing else is replaced, since `fgm` must then make the
same update. `attack_meaning.py` decides that.
"""

from __future__ import annotations

import ast
import re
from dataclasses import dataclass

from suture.core.edit import Edit, Repair
from suture.core.finding import Location
from suture.edits.editing import remove_statement, replace_statement
from suture.rules.steps.helpers.attack_meaning import as_fgm
from suture.source.files import Source
from suture.source.syntax import ancestors, last_name, scope_of

# What a statement names if it belongs to the recipe.
_PRIVATE_PARTS = re.compile(r"_?make_train_function|train_function|total_loss|_feed_\w+")


@dataclass(frozen=True)
class HandMadeAttack:
    """`statements` make up the recipe, and the last of them installs the wrapper."""

    source: Source
    statements: tuple[ast.stmt, ...]
    call: str  # of `fgm`, to stand in their place


def attack_for(source: Source, node: ast.AST) -> HandMadeAttack | None:
    """The recipe that a node is a part of, or that it disables eager execution for."""
    blocks: list[ast.FunctionDef | ast.Module] = [*source.nodes(ast.FunctionDef), source.tree]
    attacks = filter(None, (_attack_in(source, block) for block in blocks))
    if last_name(node) != "disable_eager_execution":
        around = {node, *ancestors(source, node)}
        attacks = filter(lambda attack: not around.isdisjoint(attack.statements), attacks)
    return next(attacks, None)


def _attack_in(source: Source, block: ast.FunctionDef | ast.Module) -> HandMadeAttack | None:
    statements = _statements_of_recipe(block)
    match statements[-1:]:
        case [ast.Assign([ast.Attribute(model, "train_function")], ast.Name(wrapper))]:
            fgm = as_fgm(source, model, statements[:-1], wrapper)
        case _:
            return None
    if fgm is None or not all(_is_fixed(source, block, factor) for factor in fgm.radius):
        return None
    radius = " * ".join(map(ast.unparse, fgm.radius)) or "1.0"
    call = f"fgm({ast.unparse(model)}, {ast.unparse(fgm.table)}, {radius})"
    return HandMadeAttack(source, tuple(statements), call)


def _is_fixed(source: Source, block: ast.FunctionDef | ast.Module, factor: ast.expr) -> bool:
    """`fgm` reads its radius once, so one that the script changes later would be lost."""
    match factor:
        case ast.Constant(int() | float()):
            return True
        case ast.Name(name):
            if any(name in each.names for each in source.nodes(ast.Nonlocal)):
                return False
            stores = [x for x in source.nodes(ast.Name) if x.id == name and _is_store(x)]
            parameters = ast.walk(block.args) if isinstance(block, ast.FunctionDef) else ()
            if any(isinstance(each, ast.arg) and each.arg == name for each in parameters):
                return all(scope_of(source, each) is not block for each in stores)
            return len(stores) <= 1
        case ast.Attribute(owner, name):
            changes = [x for x in source.nodes(ast.Attribute) if x.attr == name and _is_store(x)]
            scopes = {getattr(scope_of(source, each), "name", "") for each in changes}
            return scopes <= {"__init__"} and _is_fixed(source, block, owner)
    return False


def _is_store(node: ast.Name | ast.Attribute) -> bool:
    return isinstance(node.ctx, ast.Store)


def _statements_of_recipe(block: ast.FunctionDef | ast.Module) -> list[ast.stmt]:
    """Those that name a private part of the model, or a value that was made from one."""
    found: list[ast.stmt] = []
    made: set[str] = set()
    for statement in block.body:
        nodes = list(ast.walk(statement))
        attributes = (node.attr for node in nodes if isinstance(node, ast.Attribute))
        names = [node for node in nodes if isinstance(node, ast.Name)]
        if any(map(_PRIVATE_PARTS.fullmatch, attributes)) or any(n.id in made for n in names):
            found.append(statement)
            if isinstance(statement, ast.FunctionDef):
                made.add(statement.name)
            else:
                made.update(name.id for name in names if isinstance(name.ctx, ast.Store))
    return found


def replacement(attack: HandMadeAttack, is_fallback: bool) -> Repair:
    """`fgm` needs eager execution, so a call that disables it in the same file goes too."""
    source, (*setting_up, installing) = attack.source, attack.statements
    disabling = [
        each
        for each in source.nodes(ast.Expr)
        if last_name(each.value) == "disable_eager_execution"
    ]
    text = f"from suture.adversarial import fgm\n\n{attack.call}"
    edits = [remove_statement(source, each) for each in disabling]
    edits += [_removal(source, each) for each in setting_up]
    edits.append(replace_statement(source, installing, text))
    summary = "replace the hand-made attack with `suture.adversarial.fgm`"
    return Repair(summary, tuple(edits), is_fallback=is_fallback)


def _removal(source: Source, statement: ast.stmt) -> Edit:
    """Remove a statement with the comments and the blank lines above it."""
    edit = remove_statement(source, statement)
    siblings = vars(source.parents[statement])["body"]
    position = siblings.index(statement)
    if position == 0:
        return edit
    line, end = source.location(siblings[position - 1]).end_line, edit.location
    start = len(source.line(line))
    return Edit(Location(source.path, line, start, end.end_line, end.end_column), "")
