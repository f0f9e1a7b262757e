"""The program as it was before a repair, and the question whether it uses a value plainly."""

from __future__ import annotations

import ast
from collections.abc import Callable, Collection, Iterable, Iterator

from suture.evidence.places import place
from suture.fix.proposal import Proposal
from suture.probe.evidence.stream import Site
from suture.source import uses
from suture.source.files import Source
from suture.source.uses import Node, Use, uses_of

# It gives each way in which a program departs from the shape.
Shape = Callable[[Proposal], Iterator[str]]

# A number that only reaches these is shown or recorded, and decides nothing.
SHOWN = {
    uses.FORMATTED,
    uses.IN_A_DICT,
    uses.RETURNED,
    *(f"{name}()" for name in ("print", "format", "log", "info", "debug", "write", "append")),
    *(f"{name}()" for name in ("add_scalar", "scalar", "log_metric", "set_postfix", "dict")),
}
SAME_NUMBER = {"float()", "round()", "str()", ".item", ".numpy", ".cpu", ".detach", ".tolist"}


def no_shape(proposal: Proposal) -> Iterator[str]:
    yield "nothing in the program shows that this is the repair that you meant"


class Program:
    def __init__(self, proposal: Proposal) -> None:
        self._proposal, self.process = proposal, proposal.before
        paths = (source.path for source in proposal.sources)
        self.sources = list(filter(None, map(self.process.sources.get, paths)))

    def made_at(self, site: Site | None, *names: str) -> list[Node]:
        """The expression at a site, if it is found."""
        at = place(self.process.sources, site, *names) if site else None
        return [(at.source, at.syntax)] if at and at.source and at.syntax else []

    def behind(self, source: Source, read: ast.AST) -> list[Node]:
        return uses.variables_behind(self.sources, source, read)

    def uses(self, values: Iterable[Node], through: Collection[str] = ()) -> list[Use]:
        return uses_of(self.sources, values, through)

    def attributes(self, *names: str) -> list[tuple[Source, ast.Attribute]]:
        nodes = ((source, node) for source in self.sources for node in source.nodes(ast.Attribute))
        return [(source, node) for source, node in nodes if node.attr in names]

    def only(self, found: Iterable[Use], allowed: Collection[str], what: str) -> Iterator[str]:
        """A doubt for each use that is not allowed."""
        for use in found:
            if use.how not in allowed:
                yield self.counts_on(use.source, use.value, what)

    def only_shown(self, values: Iterable[Node], what: str) -> Iterator[str]:
        """A doubt for each use of these values, or of their items, that does not just show them."""
        for use in self.uses(values, SAME_NUMBER):
            match use.node:
                case ast.Subscript(value=whole, ctx=ast.Load()) if whole is use.value:
                    yield from self.only_shown([(use.source, use.node)], what)
                case _:
                    yield from self.only([use], SHOWN, what)

    def counts_on(self, source: Source, node: ast.AST, what: str) -> str:
        text = ast.unparse(node).partition("\n")[0]
        return f"{self.where(source, node)} has `{text}`, and may count on {what}"

    def where(self, source: Source, node: ast.AST) -> str:
        return self._proposal.where_before(source, node)


def varying_names(loop: ast.AST) -> set[str]:
    """The variables that a loop sets."""
    names = (node for node in ast.walk(loop) if isinstance(node, ast.Name))
    return {name.id for name in names if isinstance(name.ctx, ast.Store)}
