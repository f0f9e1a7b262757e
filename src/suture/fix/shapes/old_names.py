"""A name that a repair removes is not looked up by a string."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from suture.fix.proposal import Proposal
from suture.source.files import Source
from suture.source.syntax import last_name

_BY_NAME = ("getattr", "setattr", "hasattr")


def respelling(proposal: Proposal) -> Iterator[str]:
    """The edit can mean nothing else. No name that it removes is looked up by a string."""
    for source, node, text in unedited_strings(proposal):
        if text in proposal.removed and last_name(source.parents[node]) in _BY_NAME:
            yield still_named(proposal, source, node, text)


def unedited_strings(proposal: Proposal) -> Iterator[tuple[Source, ast.Constant, str]]:
    """Those of the program with all its repairs."""
    for source in proposal.sources:
        for node in source.nodes(ast.Constant):
            if isinstance(node.value, str) and not proposal.is_edited(source, node):
                yield source, node, node.value


def still_named(proposal: Proposal, source: Source, node: ast.AST, name: str) -> str:
    return f"{proposal.where(source, node)} still has the old name `{name}`"
