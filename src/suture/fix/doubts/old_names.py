"""An edit gives something another name, and the program still has the old one.

Code that looks for a file or an attribute by its name often finds nothing, and goes on.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from typing import TypeGuard

from suture.fix.proposal import Proposal
from suture.source.files import Source
from suture.source.syntax import last_name

_WORD = re.compile(r"\w+")
_LISTS_FILES = ("listdir", "scandir", "glob", "rglob", "iglob", "iterdir", "walk", "splitext")
_PARTS_OF_A_PATH = ("suffix", "stem")


def doubts(proposal: Proposal) -> Iterator[str]:
    if proposal.finding.rule == "file-suffix":
        for source in proposal.sources:
            for node in source.nodes(ast.Attribute, ast.Name):
                is_part = isinstance(node, ast.Attribute) and node.attr in _PARTS_OF_A_PATH
                if is_part or last_name(node) in _LISTS_FILES:
                    yield f"{proposal.where(source, node)} finds files by their names as they were"
        suffixes = {word for word in proposal.removed if word.isalnum()}
        yield from _still_written(proposal, suffixes, r"(^|\.){}$")
        yield from _other_names_of_the_file(proposal)
    elif proposal.finding.rule == "changed-usage":
        yield from _still_written(proposal, proposal.removed, r"^(val_)?{0}$|\{{(val_)?{0}[:}}]")
    elif proposal.finding.rule == "misspelled-name":
        yield from _still_written(proposal, proposal.removed, r"^{}$")
        for source in proposal.sources:
            for attribute in source.nodes(ast.Attribute):
                if attribute.attr in proposal.removed:
                    yield _doubt(proposal, source, attribute, attribute.attr)


def _other_names_of_the_file(proposal: Proposal) -> Iterator[str]:
    """Another string has the file's old name, or had its new one already."""
    old, new = (
        {node.value for _, each in statements for node in ast.walk(each) if _is_text(node)}
        for statements in (proposal.old_statements, proposal.new_statements)
    )
    for source in proposal.sources:
        for node in source.nodes(ast.Constant):
            if node.value in old ^ new and not proposal.is_edited(source, node):
                yield f"{proposal.where(source, node)} names the file `{node.value!s}` too"


def _is_text(node: ast.AST) -> TypeGuard[ast.Constant]:
    return isinstance(node, ast.Constant) and isinstance(node.value, str)


def _still_written(proposal: Proposal, words: set[str], form: str) -> Iterator[str]:
    for source in proposal.sources:
        for node in source.nodes(ast.Constant):
            text = node.value if isinstance(node.value, str) else ""
            for word in sorted(words.intersection(_WORD.findall(text))):
                if re.search(form.format(word), text) and not proposal.is_edited(source, node):
                    yield _doubt(proposal, source, node, word)


def _doubt(proposal: Proposal, source: Source, node: ast.AST, name: str) -> str:
    return f"{proposal.where(source, node)} still has the old name `{name}`"
