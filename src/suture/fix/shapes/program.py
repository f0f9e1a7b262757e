"""A program before or after a repair, and the question whether it uses a value plainly."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path

from suture.evidence.code_in_use import CodeInUse
from suture.evidence.other_files import files_that_ran
from suture.evidence.places import place
from suture.fix.proposal import Proposal
from suture.fix.shapes.call_graph import Code, is_of_a_framework
from suture.probe.evidence.stream import Site
from suture.source import uses
from suture.source.files import Source
from suture.source.syntax import line_range
from suture.source.uses import Node, Use, uses_of

# It gives each way in which a program departs from the shape.
Shape = Callable[[Proposal], Iterator[str]]

# These functions show their arguments.
DISPLAYS = {"print", "format", "info", "debug", "add_scalar", "set_postfix"}
# A number that only reaches these is shown or recorded, and decides nothing.
SHOWN = {uses.FORMATTED, uses.IN_A_DICT, uses.RETURNED, *(f"{name}()" for name in DISPLAYS)}
SHOWN |= {"log()", "log_metric()", "scalar()", "write()", "append()", "dict()"}
SAME_NUMBER = {"float()", "round()", "str()", ".item", ".numpy", ".cpu", ".detach", ".tolist"}
LOADS_WEIGHTS = ("load_state_dict", "load_weights")
LARGEST_EXACT = 10_000  # past this, float32 loses the third decimal


def no_shape(proposal: Proposal) -> Iterator[str]:
    yield "nothing in the program shows that this is the repair that you meant"


def all_have_run(proposal: Proposal, names: Collection[str], what: str) -> Iterator[str]:
    """A doubt for each call of one of these names that no trial has reached."""
    for source, call in Code(proposal.sources).calls(*names):
        if not proposal.has_run(source, call):
            yield f"{proposal.where(source, call)} did not run, and may count on {what}"


def quoted(where: str, node: ast.AST, reason: str) -> str:
    first_line = ast.unparse(node).strip().partition("\n")[0]
    return f"{where} has `{first_line}`, and {reason}"


class Program(Code):
    """As it was before the repair."""

    def __init__(self, proposal: Proposal) -> None:
        self.proposal, self.process = proposal, proposal.before
        super().__init__(self._read(source.path for source in proposal.sources))

    def _read(self, paths: Iterable[str]) -> list[Source]:
        return list(filter(None, map(self.process.sources.get, dict.fromkeys(paths))))

    def made_at(self, site: Site | None, *names: str) -> list[Node]:
        """The expression at a site, if it is found."""
        at = place(self.process.sources, site, *names) if site else None
        return [(at.source, at.syntax)] if at and at.source and at.syntax else []

    def uses(
        self,
        values: Iterable[Node],
        through: Collection[str] = (),
        passes: Callable[[Use], bool] = lambda use: False,
    ) -> list[Use]:
        return uses_of(self.sources, values, through, passes)

    def follow(
        self,
        values: Iterable[Node],
        onward: Callable[[Use], list[Node]],
        through: Collection[str] = (),
    ) -> list[Use]:
        """The uses of these values, and of those that `onward` gives for each use, and so on."""
        found: dict[Use, None] = {}
        while new := [use for use in self.uses(values, through) if use not in found]:
            found.update(dict.fromkeys(new))
            values = [value for use in new for value in onward(use)]
        return list(found)

    def made_of(self, use: Use) -> list[Node]:
        """Where a use puts the value, or what it computes from it."""
        match use.node:
            case ast.Call(ast.Attribute(whole, "append" | "extend")):
                return self.behind(use.source, whole)
            case ast.Subscript(whole, ctx=ast.Store()):
                return self.behind(use.source, whole)
            case ast.AugAssign(target) | ast.For(target) | ast.comprehension(target):
                return [(use.source, target)]
            case ast.Tuple(items, ast.Store()):
                return [(use.source, item) for item in items]
        return [use.result] if isinstance(use.node, ast.expr) else []

    def only(self, found: Iterable[Use], allowed: Collection[str], what: str) -> Iterator[str]:
        """A doubt for each use that is not allowed. A logarithm is not the `log()` that shows."""
        for use in found:
            is_a_logarithm = use.how == "log()" and is_of_a_framework(use.source, use.node)
            if use.how not in allowed or is_a_logarithm:
                yield self.counts_on(use.source, use.value, what)

    def only_shown(self, values: Iterable[Node], what: str) -> Iterator[str]:
        """A doubt for each use of these values, or of their items, that does not just show them."""
        return self.only(self.uses(values, SAME_NUMBER, lambda use: use.takes_an_item), SHOWN, what)

    def none_of(self, found: Iterable[Node], what: str) -> Iterator[str]:
        """A doubt for each of these nodes."""
        return (self.counts_on(source, node, what) for source, node in found)

    def counts_on(self, source: Source, node: ast.AST, what: str) -> str:
        return quoted(self.where(source, node), node, f"may count on {what}")

    def where(self, source: Source, node: ast.AST) -> str:
        return self.proposal.where_before(source, node)


class RepairedProgram(Program):
    """Its `sources` are the files that ran, and the other files that import an edited one."""

    def __init__(self, proposal: Proposal) -> None:
        self.proposal, self.process = proposal, proposal.after
        self._in_use = self.process.derived(CodeInUse)
        stems = "|".join(re.escape(Path(path).stem) for path in proposal.changes)
        imports = re.compile(rf"^\s*(from|import)\s.*\b({stems})\b", re.MULTILINE)
        paths = [source.path for source in proposal.last.derived(files_that_ran)]
        if self._in_use.is_big_project:
            paths = [*self._in_use.files, *proposal.changes]
        else:
            paths += [source.path for source in proposal.sources if imports.search(source.text)]
        self.sources = self._read(paths)

    def where(self, source: Source, node: ast.AST) -> str:
        change, line = self.proposal.changes.get(source.path), line_range(source, node)[0]
        return self.proposal.where_before(source, change.old_line(line) if change else line)

    def is_in_use(self, source: Source, node: ast.AST) -> bool:
        """A big project defines many models that a run does not make."""
        return not self._in_use.is_big_project or self._in_use.includes(source.location(node))
