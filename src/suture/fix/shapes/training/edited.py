"""The program with a repair in it, and questions about the code that it may run."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path

from suture.evidence.code_in_use import CodeInUse
from suture.evidence.other_files import files_that_ran
from suture.evidence.places import call_stack
from suture.fix.proposal import Proposal
from suture.fix.shapes.program import Program
from suture.probe.evidence.stream import Site
from suture.source import uses
from suture.source.files import Source, span
from suture.source.names import qualified_name
from suture.source.syntax import dotted_name, enclosing, last_name, scope_of, statement_of
from suture.source.uses import Node, Use

BACKWARD = {"backward", "manual_backward"}
_TAKES_GRADIENTS = {*BACKWARD, "gradient", "train_on_batch"}
# On anything but `self`, these are the framework's methods, whatever the program defines.
_OF_THE_FRAMEWORK = {"train", "eval", "step", "update", "zero_grad", "backward", "forward"}


class Edited(Program):
    """Its `sources` are the files that ran, and the other files that import an edited one."""

    def __init__(self, proposal: Proposal) -> None:
        super().__init__(proposal)
        self.proposal, self.process = proposal, proposal.after
        self._in_use = self.process.derived(CodeInUse)
        stems = "|".join(re.escape(Path(path).stem) for path in proposal.changes)
        imports = re.compile(rf"^\s*(from|import)\s.*\b({stems})\b", re.MULTILINE)
        paths = [source.path for source in proposal.last.derived(files_that_ran)]
        if self._in_use.is_big_project:
            paths = [*self._in_use.files, *proposal.changes]
        else:
            paths += [source.path for source in proposal.sources if imports.search(source.text)]
        self.sources = list(filter(None, map(self.process.sources.get, dict.fromkeys(paths))))

    def where(self, source: Source, node: ast.AST) -> str:
        change, line = self.proposal.changes.get(source.path), span(node)[0]
        return self.proposal.where_before(source, change.old_line(line) if change else line)

    def is_in_use(self, source: Source, node: ast.AST) -> bool:
        """A big project defines many models that a run does not make."""
        return not self._in_use.is_big_project or self._in_use.includes(source.location(node))

    def named(self, pattern: str) -> list[tuple[Source, ast.Attribute]]:
        """The attributes whose names match."""
        name = re.compile(pattern)
        nodes = ((source, node) for source in self.sources for node in source.nodes(ast.Attribute))
        return [
            (s, node) for s, node in nodes if name.fullmatch(node.attr) and self.is_in_use(s, node)
        ]

    def calls(self, *names: str) -> list[tuple[Source, ast.Call]]:
        nodes = ((source, node) for source in self.sources for node in source.nodes(ast.Call))
        return [
            (s, call) for s, call in nodes if last_name(call) in names and self.is_in_use(s, call)
        ]

    def callers(self, source: Source, node: ast.AST) -> list[tuple[Source, ast.Call]]:
        """The calls of the function around a node."""
        return uses.calls_of(self.sources, source, scope_of(source, node))

    def reached(self, source: Source, *code: ast.AST) -> list[Node]:
        """The nodes of some code, and of the program's functions that it names, and so on."""
        found: list[Node] = []
        waiting, seen = [(source, each) for each in code], set(code)
        while waiting:
            owner, tree = waiting.pop()
            for node in ast.walk(tree):
                found.append((owner, node))
                named = [each for each in self._functions_of(owner, node) if each[1] not in seen]
                seen.update(function for _, function in named)
                waiting += named
        return found

    def called_by(self, source: Source, *code: ast.AST) -> set[str]:
        nodes = self.reached(source, *code)
        return {last_name(node) for _, node in nodes if isinstance(node, ast.Call)}

    def trains(self, source: Source, code: ast.AST) -> bool:
        return not _TAKES_GRADIENTS.isdisjoint(self.called_by(source, code))

    def _functions_of(self, source: Source, name: ast.AST) -> list[Node]:
        if (
            not isinstance(name, (ast.Name, ast.Attribute))
            or last_name(name) not in self._functions
        ):
            return []
        is_method = isinstance(name, ast.Attribute) and not qualified_name(source, name)
        if is_method and last_name(name) in _OF_THE_FRAMEWORK and not is_own(name):
            return []
        return [
            (owner, function)
            for owner, function in self._functions[last_name(name)]
            if isinstance(owner.parents[function], ast.ClassDef) == is_method
        ]

    @cached_property
    def _functions(self) -> dict[str, list[Node]]:
        found: dict[str, list[Node]] = {}
        for source in self.sources:
            for function in source.nodes(ast.FunctionDef):
                found.setdefault(function.name, []).append((source, function))
        return found

    def onward(self, values: Iterable[Node]) -> Iterator[Use]:
        """The uses of these values, and of all that is computed from them or holds them."""
        waiting = list(values)
        seen: set[ast.AST] = set()
        while found := [use for use in self.uses(waiting) if use.node not in seen]:
            yield from found
            seen.update(use.node for use in found)
            waiting = [node for use in found for node in self.made_of(use)]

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

    def is_part(self, source: Source, layer: ast.AST) -> bool:
        """Whether an expression may be a layer inside a model, and not a whole one."""
        names: dict[bool, set[str]] = {True: set(), False: set()}
        for each in self.process.layers.values():
            names[each.owned].add(each.name.rpartition(".")[2])
        for owner, origin in [(source, layer), *self.behind(source, layer)]:
            setter = statement_of(owner, origin)
            is_set = isinstance(getattr(origin, "ctx", None), ast.Store)
            value = getattr(setter, "value", origin) if is_set else origin
            if isinstance(origin, ast.arg):
                function = scope_of(owner, origin)
                if origin.arg != "self" and self._is_handed_on(owner, function):
                    return True
            elif (
                isinstance(value, ast.Subscript)
                or (is_set and not _is_assignment(setter, origin))
                or last_name(origin) in names[True] - names[False]
            ):
                return True
        return False

    def _is_handed_on(self, source: Source, function: ast.AST) -> bool:
        """As a function is to `apply`, which calls it with each layer."""
        name = getattr(function, "name", "")
        reads = (node for node in source.nodes(ast.Name, ast.Attribute) if last_name(node) == name)
        return not name or any(node in getattr(source.parents[node], "args", ()) for node in reads)


def _is_assignment(statement: ast.AST | None, target: ast.AST) -> bool:
    targets = getattr(statement, "targets", None) or [getattr(statement, "target", target)]
    is_plain = isinstance(statement, (ast.Assign, ast.AnnAssign))
    return is_plain and any(target in ast.walk(each) for each in targets)


def is_own(attribute: ast.AST) -> bool:
    return dotted_name(getattr(attribute, "value", attribute)) == "self"


def function_name(source: Source, node: ast.AST) -> str:
    return getattr(enclosing(source, node, ast.FunctionDef), "name", "")


def receiver(call: ast.AST) -> ast.AST:
    """The `x` of `x.method()`."""
    method = getattr(call, "func", call)
    return getattr(method, "value", method)


def lines_of(sites: Iterable[Site | None]) -> set[tuple[str, int]]:
    """The lines that were running at these sites."""
    return {(frame.file, frame.line) for site in sites for frame in call_stack(site)}


def is_on(lines: set[tuple[str, int]], source: Source, node: ast.AST) -> bool:
    first, _, last, _ = span(node)
    return any((source.path, line) in lines for line in range(first, last + 1))
