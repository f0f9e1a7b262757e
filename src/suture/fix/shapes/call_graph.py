"""The files of a program: their nodes by name, and the functions that some code may run."""

from __future__ import annotations

import ast
import re
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from suture.source import uses
from suture.source.files import Source
from suture.source.names import qualified_name
from suture.source.syntax import is_of_self, last_name, scope_of, stored_value
from suture.source.uses import Node

N = TypeVar("N", bound=ast.AST)

FORWARD = ("forward", "call", "__call__")
BACKWARD = {"backward", "manual_backward"}
_TRAINS = {*BACKWARD, "gradient", "apply_gradients", "minimize", "fit", "train_on_batch"}
# These are the framework's methods, unless their owner is known to be of a class of the program.
_OF_THE_FRAMEWORK = {"train", "eval", "step", "update", "zero_grad", "backward", "forward"}


class Code:
    def __init__(self, sources: Sequence[Source]) -> None:
        self.sources = sources

    def nodes(self, *kinds: type[N]) -> list[tuple[Source, N]]:
        return [(source, node) for source in self.sources for node in source.nodes(*kinds)]

    def is_in_use(self, source: Source, node: ast.AST) -> bool:
        """Whether the searches by name should find it."""
        return True

    def calls(self, *names: str) -> list[tuple[Source, ast.Call]]:
        named = (each for each in self.nodes(ast.Call) if last_name(each[1]) in names)
        return [each for each in named if self.is_in_use(*each)]

    def attributes(self, *names: str) -> list[tuple[Source, ast.Attribute]]:
        return self.attributes_like("|".join(map(re.escape, names)))

    def attributes_like(self, pattern: str) -> list[tuple[Source, ast.Attribute]]:
        matches = re.compile(pattern).fullmatch
        named = (each for each in self.nodes(ast.Attribute) if matches(each[1].attr))
        return [each for each in named if self.is_in_use(*each)]

    def behind(self, source: Source, read: ast.AST) -> list[Node]:
        """Where the variable of a read is set. For a parameter, also the callers' variables."""
        return uses.variables_behind(self.sources, source, read)

    def values_behind(self, source: Source, read: ast.AST) -> list[Node]:
        """What is assigned there."""
        return [(owner, stored_value(owner, store)) for owner, store in self.behind(source, read)]

    def stores(self, source: Source, read: ast.AST) -> list[Node]:
        """The places that set this very variable or attribute."""
        return uses.stores_of(self.sources, source, read)

    def callers(self, source: Source, node: ast.AST) -> list[tuple[Source, ast.Call]]:
        """The calls of the function around a node."""
        return uses.calls_of(self.sources, source, scope_of(source, node))

    def definitions(self, source: Source, name: ast.AST) -> list[Node]:
        """The program's functions that a name or an attribute may stand for."""
        if not isinstance(name, (ast.Name, ast.Attribute)):
            return []
        named = self._functions.get(last_name(name), [])
        methods = [each for each in named if _class_name(*each)]
        if not named or isinstance(name, ast.Name):
            return [each for each in named if each not in methods]
        if is_of_a_framework(source, name):
            return []
        if imported := qualified_name(source, name):
            return [each for each in named if _is_imported_as(each[0], imported)]
        if name.attr in _OF_THE_FRAMEWORK and not is_of_self(name):
            return [each for each in methods if self._is_a(source, name.value, _class_name(*each))]
        return methods

    def reached(self, source: Source, *code: ast.AST) -> list[Node]:
        """The nodes of some code, and of the program's functions that it names, and so on."""
        found: list[Node] = []
        waiting, seen = [(source, each) for each in code], set(code)
        while waiting:
            owner, tree = waiting.pop()
            for node in ast.walk(tree):
                found.append((owner, node))
                named = [each for each in self.definitions(owner, node) if each[1] not in seen]
                seen.update(function for _, function in named)
                waiting += named
        return found

    def called_by(self, source: Source, *code: ast.AST) -> set[str]:
        nodes = self.reached(source, *code)
        return {last_name(node) for _, node in nodes if isinstance(node, ast.Call)}

    def trains(self, source: Source, code: ast.AST) -> bool:
        return not _TRAINS.isdisjoint(self.called_by(source, code))

    def _is_a(self, source: Source, instance: ast.AST, class_name: str) -> bool:
        """Whether that class made it, or it is named after the class, as a `trainer` is."""
        name = last_name(instance).lower()
        makers = {last_name(value) for _, value in self.values_behind(source, instance)}
        return class_name in makers or (bool(name) and class_name.lower().endswith(name))

    @cached_property
    def _functions(self) -> dict[str, list[Node]]:
        found: dict[str, list[Node]] = {}
        for source, function in self.nodes(ast.FunctionDef):
            found.setdefault(function.name, []).append((source, function))
        return found


def is_of_a_framework(source: Source, name: ast.AST) -> bool:
    """For a name, or for a call of one."""
    package = qualified_name(source, getattr(name, "func", name)).partition(".")[0]
    return package in ("torch", "numpy", "tensorflow", "keras", "math", "builtins")


def _class_name(source: Source, function: ast.AST) -> str:
    owner = source.parents[function]
    return owner.name if isinstance(owner, ast.ClassDef) else ""


def _is_imported_as(source: Source, full_name: str) -> bool:
    """A package may pass on the names of its modules."""
    path = Path(source.path)
    return not {path.stem, path.parent.name}.isdisjoint(full_name.split("."))
