"""One repair, with what it does to the source and to the run."""

from __future__ import annotations

import ast
import itertools
import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from suture.core.edit import Edit, Repair
from suture.core.facets import Direction, Facet, Permit
from suture.core.finding import Finding
from suture.edits.blocks import block_of
from suture.evidence.code_in_use import CodeInUse
from suture.evidence.facets import Comparison, facets
from suture.evidence.facets.identity import Identities
from suture.evidence.other_files import dependent_files, files_that_ran
from suture.evidence.process import Process
from suture.fix.choices import other_first_loss
from suture.rules.registry import rule_modules
from suture.source.changes import Change
from suture.source.files import Source, span
from suture.source.syntax import ancestors, last_name, line_range, statement_at

_TOKEN = re.compile(r"\w+|\S")
_COMPUTATION = (Facet.PREDICTIONS, Facet.SHAPES, Facet.WEIGHTS, Facet.LOSS, Facet.RATE)
# With these, a conversion gives other numbers, and not the same ones in another type or shape.
_ARITHMETIC = {"/", "*", "-", "+", "argmax"}


@dataclass(frozen=True)
class Proposal:
    """`after` is the run with this repair, and `last` the run with the later repairs too.

    `changes` are those of this repair, `all_changes` those of the whole set, and
    `earlier_changes` those that `before` ran with.
    """

    finding: Finding[Any]
    repair: Repair
    permits: tuple[Permit, ...]
    comparison: Comparison
    before: Process
    after: Process
    last: Process
    changes: Mapping[str, Change]
    all_changes: Mapping[str, Change]
    earlier_changes: Mapping[str, Change]

    @property
    def subject(self) -> str:
        if self.finding.rule == "step-function":
            return "api"  # its repairs write the same step for another version of Keras
        return rule_modules()[self.finding.rule].split(".")[-2]

    def may_change(self, facet: Facet, direction: Direction | None = None) -> bool:
        return any(
            permit.facet is facet and (direction is None or permit.direction in (None, direction))
            for permit in self.permits
        )

    def has_changed(self, facet: Facet) -> bool:
        return any(difference.facet is facet for difference in self.comparison.differences)

    @cached_property
    def changes_values(self) -> bool:
        """Whether some numbers that the script computed are now other numbers."""
        if self.finding.crash:
            return self.subject in ("losses", "operands") and not self.added.isdisjoint(_ARITHMETIC)
        is_other_loss = bool(other_first_loss(self.before, self.after))
        return is_other_loss or self.has_changed(Facet.PREDICTIONS)

    @property
    def decides_the_computation(self) -> bool:
        """Whether it chooses what is computed. A new spelling of the same call does not."""
        if self.subject in ("api", "graphs", "exporting"):
            return False
        is_choice = self.subject != "saving" and any(map(self.may_change, _COMPUTATION))
        return is_choice or self.changes_values or self.has_changed(Facet.WEIGHTS)

    @property
    def is_a_choice(self) -> bool:
        """Whether another repair could give other results. Most crashes of an API have only one."""
        is_mechanical = self.subject in ("api", "graphs", "exporting", "saving")
        return not (is_mechanical and self.finding.crash) or self.decides_the_computation

    @cached_property
    def added(self) -> set[str]:
        """The words and signs that the code has more of than before."""
        return {token for token, gain in self._token_gains.items() if gain > 0}

    @cached_property
    def removed(self) -> set[str]:
        return {token for token, gain in self._token_gains.items() if gain < 0}

    @cached_property
    def _token_gains(self) -> Counter[str]:
        gains: Counter[str] = Counter()
        for change in self.changes.values():
            gains.update(_TOKEN.findall(ast.unparse(change.new.tree)))
            gains.subtract(_TOKEN.findall(ast.unparse(change.old.tree)))
        return gains

    @property
    def edits(self) -> list[tuple[Source, Edit]]:
        """Each with the source that it applies to."""
        edits = (edit for edit in self.repair.edits if edit.location.file in self.changes)
        return [(self.changes[edit.location.file].old, edit) for edit in edits]

    @property
    def written_text(self) -> str:
        """All the text that its edits insert."""
        return "".join(edit.text for edit in self.repair.edits)

    @property
    def edited_nodes(self) -> list[tuple[Source, ast.expr, str]]:
        """The expressions that it replaces or wraps, each with its new text."""
        return [
            (source, node, edit.text)
            for source, edit in self.edits
            for node in ast.walk(source.tree)
            if isinstance(node, ast.expr) and node.lineno == edit.location.line
            if source.location(node) == edit.location
        ]

    def placed_calls(self, *names: str) -> Iterator[tuple[Source, ast.Expr]]:
        """The statements that it inserts or moves, and that consist of a call of such a name."""
        # Of two lines that change places, a diff may show the other, so the whole block is read.
        for source, touched in self.new_statements:
            for each in block_of(source, touched):
                is_written = source.segment(each) in self.written_text
                if isinstance(each, ast.Expr) and last_name(each.value) in names and is_written:
                    yield source, each

    @cached_property
    def resized(self) -> dict[int, set[int]]:
        """The weights of `after` that have another shape, each with the sizes that it had."""
        found = {}
        for later, earlier in Identities(self.before, self.after).weights.items():
            old, new = self.before.weights[earlier].shape, self.after.weights[later].shape
            if sizes := {a for a, b in zip(old or [], new or [], strict=False) if a and a != b}:
                found[later] = sizes
        return found

    @cached_property
    def model_names(self) -> set[str]:
        """The variables and attributes through which the script calls its models."""
        calls = self.last.derived(facets).calls
        return {self.last.layer_name(call.model).rpartition(".")[2] for call in calls}

    @cached_property
    def old_statements(self) -> list[tuple[Source, ast.stmt]]:
        """Those that it changes, moves or deletes, in the source before it."""
        changes = self.changes.values()
        return [each for change in changes for each in _touched(Change(change.new, change.old))]

    @cached_property
    def new_statements(self) -> list[tuple[Source, ast.stmt]]:
        """Those that it changes, moves or inserts, in the source after it."""
        return [each for change in self.changes.values() for each in _touched(change)]

    @cached_property
    def sources(self) -> list[Source]:
        """The files that ran and those that depend on them, with all the repairs."""
        # The earlier run knows the names under which files were saved until now.
        others = [*self.before.derived(dependent_files), *self.last.derived(dependent_files)]
        paths = [source.path for source in [*self.last.derived(files_that_ran), *others]]
        return list(filter(None, map(self.last.sources.get, dict.fromkeys(paths))))

    def is_edited(self, source: Source, node: ast.AST) -> bool:
        """Whether any of the repairs wrote this node of one of the `sources`."""
        change = self.all_changes.get(source.path)
        return change is not None and any(map(change.touches, line_range(source, node)))

    def has_run(self, source: Source, node: ast.AST) -> bool:
        """Whether each branch and function around a node of the `sources` left some record."""
        if source not in self.last.derived(files_that_ran):
            return False
        lines = self.last.derived(CodeInUse).recorded_lines.get(source.path, set())
        path = [node, *ancestors(source, node)]
        for inner, outer in itertools.pairwise(path):
            if not isinstance(outer, (ast.If, ast.FunctionDef)) or not isinstance(inner, ast.stmt):
                continue
            block = outer.body if inner in outer.body else getattr(outer, "orelse", [])
            if lines.isdisjoint(range(block[0].lineno, span(block[-1])[2] + 1)):
                return False
        return True

    def where(self, source: Source, node: ast.AST) -> str:
        """The place of a node of the `sources` in the user's own file: "train.py:12"."""
        return _place(source, line_range(source, node)[0], self.all_changes)

    def where_before(self, source: Source, at: ast.AST | int) -> str:
        """The same for a node or a line of the sources that `before` ran."""
        line = at if isinstance(at, int) else line_range(source, at)[0]
        return _place(source, line, self.earlier_changes)


def _place(source: Source, line: int, changes: Mapping[str, Change]) -> str:
    change = changes.get(source.path)
    return f"{os.path.basename(source.path)}:{change.old_line(line) if change else line}"


def _touched(change: Change) -> Iterator[tuple[Source, ast.stmt]]:
    lines = filter(change.touches, range(1, len(change.new.lines) + 1))
    statements = (statement_at(change.new, line) for line in lines if change.new.line(line).strip())
    yield from ((change.new, each) for each in dict.fromkeys(statements) if each is not None)
