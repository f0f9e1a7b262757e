"""A new suffix: the path only goes whole to saves and loads, and nothing else names the file."""

from __future__ import annotations

import ast
import os
import re
from collections.abc import Iterator

from suture.fix.proposal import Proposal
from suture.fix.shapes.old_names import respelling, unedited_strings
from suture.fix.shapes.program import SHOWN, Program
from suture.source.syntax import call_argument, last_name, own_nodes
from suture.source.uses import Use

_WHAT = "the file's old name"
_SAME_PATH = {"str()", "Path()", "join()", "abspath()", "fspath()", ".format", ".resolve"}
_SAME_PATH |= {".as_posix", "joinpath()"}
_OF_A_WHOLE_PATH = {
    *SHOWN,
    *(f"{name}()" for name in ("save", "save_weights", "save_model", "ModelCheckpoint")),
    *(f"{name}()" for name in ("load_model", "load_weights", "add_argument", "exists", "isfile")),
    *("dirname()", "getsize()", "remove()", ".parent", ".exists", ".is_file", ".stat"),
}
_LISTS_FILES = ("listdir", "scandir", "glob", "rglob", "iglob", "iterdir", "walk")
_SUFFIX = re.compile(r"\.\w+$")


def doubts(proposal: Proposal) -> Iterator[str]:
    program, save = Program(proposal), proposal.finding.details
    if "export" in proposal.added:
        yield from respelling(proposal)
        return
    position = int(last_name(save.call) == "save_model")
    path = call_argument(save.call, "filepath", position) or save.call
    paths = [(save.ending.source, save.ending.node), *program.behind(save.source, path)]
    yield from program.only(
        program.uses(paths, _SAME_PATH, _keeps_the_end), _OF_A_WHOLE_PATH, _WHAT
    )
    for source, call in program.calls(*_LISTS_FILES):
        yield f"{program.where(source, call)} finds files by their names as they were"
    yield from _other_names(proposal, program, os.path.basename(save.ending.text.rstrip("/")))


def _keeps_the_end(use: Use) -> bool:
    """A folder may be put before the name, and numbers into it. Nothing may come after it."""
    match use.node:
        case ast.BinOp(op=ast.Mod()) | ast.BinOp(op=ast.Add() | ast.Div(), right=use.value):
            return True
    return False


def _other_names(proposal: Proposal, program: Program, old: str) -> Iterator[str]:
    suffix = match.group() if (match := _SUFFIX.search(old)) else None
    for source, node, text in unedited_strings(proposal):
        name = os.path.basename(text)
        is_part = suffix is not None and name.lstrip("*.") == suffix[1:]
        is_named = name == old or name.startswith(f"{old}.")
        is_a_keyword = isinstance(source.parents[node], (ast.Dict, ast.Subscript))
        if is_part or (is_named and old and not is_a_keyword):
            yield f"{proposal.where(source, node)} names the file `{text}` too"
    new = {
        os.path.basename(node.value)
        for _, statement in proposal.new_statements
        for node in own_nodes(statement)
        if isinstance(node, ast.Constant) and isinstance(node.value, str)
        if node.value.endswith(proposal.finding.details.suffix) and node.value[0] != "."
    }
    for source, constant in program.nodes(ast.Constant):
        if os.path.basename(str(constant.value)) in new:
            yield f"{program.where(source, constant)} has a file of the new name already"
