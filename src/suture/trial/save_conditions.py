"""Finds the comparisons that stand between a script and its saves, and instruments them.

`if step % 100 == 0: torch.save(...)` becomes, with the same positions in the source:

    if forcer.result(7, forcer.operand(7, step) % 100 == forcer.operand(7, 0)):
        forcer.reached(3)
        torch.save(...)

`forcing` decides at run time whether to override a comparison.
"""

from __future__ import annotations

import ast
import re
from dataclasses import dataclass, field
from typing import Any, Iterator

NAME = "_suture_saves"  # the builtin through which rewritten code reaches the Forcer
_SAVES = re.compile(r"(^|_)(savez?|export)($|_)|^(write_|store_)(checkpoint|ckpt)")
_NOT_A_MODEL = re.compile(r"save_for_|hyperparameters|fig|image|img|plot|gif|video|sample")
_PICKLERS = ("pickle.dump", "cloudpickle.dump", "dill.dump", "joblib.dump")
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_LOOPS = (ast.For, ast.AsyncFor, ast.While)
_ORDERINGS = (ast.Lt, ast.LtE, ast.Gt, ast.GtE)


@dataclass
class Condition:
    """One comparison. A save is known by its statement's file and line."""

    # For each outcome, the saves that need it.
    needed_by: dict[bool, set[str]] = field(default_factory=lambda: {True: set(), False: set()})
    operand_names: list[set[str]] = field(default_factory=list)
    # It orders two values, one of which its own branch replaces, as in `loss < best`.
    is_record: bool = False
    # It orders two values, one of which the loop around it assigns, as in `accuracy > 0.9`.
    is_threshold: bool = False


def instrument(tree: ast.Module, path: str, conditions: list[Condition]) -> None:
    """Rewrite the tree, and append its conditions, which the new code refers to by index."""
    finder = _Finder(tree, path)
    finder.block(tree.body, tree, [], set())
    if finder.saves:
        _Rewriter(finder, conditions).visit(tree)


class _Finder:
    def __init__(self, tree: ast.Module, path: str) -> None:
        self.conditions: dict[ast.AST, Condition] = {}
        self.saves: dict[ast.AST, str] = {}
        self._path = path
        self._functions: dict[str, list[ast.AST]] = {}
        for node in ast.walk(tree):
            if isinstance(node, _FUNCTIONS):
                self._functions.setdefault(node.name, []).append(node)
        self._saves_of: dict[ast.AST, set[str]] = {}
        functions = [each for namesakes in self._functions.values() for each in namesakes]
        self._results = {each for function in functions for each in _only_results(function)}

    def block(
        self,
        statements: list[ast.stmt],
        scope: ast.AST,
        guards: list[tuple[ast.If, bool]],
        assigned_in_loop: set[str],
    ) -> set[str]:
        """Return the saves that the statements lead to. `guards` are the tests passed so far."""
        found: set[str] = set()
        for statement in statements:
            if isinstance(statement, _FUNCTIONS):
                self._function(statement)
            elif isinstance(statement, ast.If):
                for branch, outcome in ((statement.body, True), (statement.orelse, False)):
                    if not _ends_in_failure(branch):
                        inner = [*guards, (statement, outcome)]
                        found |= self.block(branch, scope, inner, assigned_in_loop)
                if isinstance(statement.body[-1], (ast.Continue, ast.Return)):
                    guards = [*guards, (statement, False)]
            elif hasattr(statement, "body"):
                assigned = assigned_in_loop
                if isinstance(statement, _LOOPS):
                    assigned = assigned | _assigned([statement])
                for part in ("body", "orelse", "finalbody"):  # and not the exception handlers
                    found |= self.block(getattr(statement, part, []), scope, guards, assigned)
            else:
                saves = self._statement(statement)
                found |= saves
                for guard, outcome in guards if saves else []:
                    self._require(guard, outcome, saves, scope, assigned_in_loop)
        return found

    def _function(self, function: Any) -> set[str]:
        if function not in self._saves_of:
            self._saves_of[function] = set()  # it may be recursive
            self._saves_of[function] = self.block(function.body, function, [], set())
        return self._saves_of[function]

    def _statement(self, statement: ast.stmt) -> set[str]:
        saves: set[str] = set()
        for call in ast.walk(statement):
            if not isinstance(call, ast.Call):
                continue
            name = _called_name(call)
            inside: set[str] = set()
            for function in self._callees(call):
                inside |= self._function(function)
            is_save = _SAVES.search(name) and not _NOT_A_MODEL.search(name)
            # Each call of a helper is a save of its own, with its own file and contents.
            if inside or is_save or _dotted(call.func) in _PICKLERS:
                saves |= {*inside, self._marked(statement)}
        if statement in self._results:
            saves.add(self._marked(statement))
        return saves

    def _marked(self, statement: ast.stmt) -> str:
        return self.saves.setdefault(statement, f"{self._path}:{statement.lineno}")

    def _require(
        self, guard: ast.If, outcome: bool, saves: set[str], scope: ast.AST, assigned: set[str]
    ) -> None:
        replaced = _assigned(guard.body + guard.orelse)
        for node, wanted in self._comparisons(guard.test, outcome, scope):
            condition = self.conditions.setdefault(node, Condition())
            condition.needed_by[wanted] |= saves
            condition.operand_names = [_names(_counter(part)) for part in _operands(node)]
            if isinstance(node, ast.Compare) and isinstance(node.ops[0], _ORDERINGS):
                condition.is_record |= bool(_names(node) & replaced)
                condition.is_threshold |= bool(_names(node) & assigned)

    def _comparisons(
        self, test: ast.expr, wanted: bool, scope: ast.AST | None
    ) -> Iterator[tuple[ast.expr, bool]]:
        """The comparisons in a test, each with the outcome that helps the test to give `wanted`.

        Flags and calls are followed once: `scope` is None in what they stand for.
        """
        if isinstance(test, ast.BoolOp):
            for value in test.values:
                yield from self._comparisons(value, wanted, scope)
        elif isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
            yield from self._comparisons(test.operand, not wanted, scope)
        elif isinstance(test, ast.Compare):
            is_simple = len(test.ops) == 1 and not isinstance(test.ops[0], (ast.Is, ast.IsNot))
            if is_simple and not _has_one_outcome(test):
                yield test, wanted
        elif scope is None:
            return
        elif _is_remainder(test):
            yield test, wanted
        elif isinstance(test, ast.Name):  # a flag, such as `is_best = loss < best`
            for node in ast.walk(scope):
                if isinstance(node, ast.Assign) and test.id in map(_dotted, node.targets):
                    yield from self._comparisons(node.value, wanted, None)
        elif isinstance(test, ast.Call):
            inside = [
                comparison
                for function in self._callees(test)
                for node in ast.walk(function)
                if isinstance(node, ast.Return) and node.value is not None
                for comparison in self._comparisons(node.value, wanted, None)
            ]
            if not test.args:  # `self.is_due()`
                yield from inside
            elif inside and not any(isinstance(part, ast.Starred) for part in test.args):
                yield test, wanted  # `divisible_by(step, 100)`, which has other callers

    def _callees(self, call: ast.Call) -> list[ast.AST]:
        """The functions of this file that it may call."""
        name = _called_name(call)
        is_own = isinstance(call.func, ast.Name) or _dotted(call.func) == f"self.{name}"
        return self._functions.get(name, []) if is_own else []


def _only_results(function: Any) -> list[ast.Return]:
    """The `return`s of a value from a loop after which the function fails, or returns nothing.

    A cut must leave through one of them, or the caller has nothing to save.
    """
    statements = function.body[:-1] if _ends_in_failure(function.body) else function.body
    if not statements or not isinstance(statements[-1], _LOOPS):
        return []
    returns = [node for node in ast.walk(statements[-1]) if isinstance(node, ast.Return)]
    return [node for node in returns if node.value is not None and _names(node.value)]


def _called_name(call: ast.Call) -> str:
    return str(getattr(call.func, "attr", None) or getattr(call.func, "id", ""))


def _is_remainder(node: ast.AST) -> bool:
    return isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mod)


def _has_one_outcome(test: ast.Compare) -> bool:
    """Whether a remainder is compared with what it can never reach, as in `step % n == n`."""
    left, right = test.left, test.comparators[0]
    if not (isinstance(left, ast.BinOp) and _is_remainder(left)):
        return False
    if ast.dump(left.right) == ast.dump(right):
        return True
    try:
        return bool(0 < ast.literal_eval(left.right) <= ast.literal_eval(right))
    except (ValueError, TypeError):  # they are not both numbers
        return False


def _operands(node: ast.expr) -> list[ast.expr]:
    if isinstance(node, ast.Call):
        return node.args
    return [node.left, *node.comparators] if isinstance(node, ast.Compare) else [node]


def _counter(operand: Any) -> Any:
    """The `step` of `step % 100`, or else the operand itself."""
    return operand.left if _is_remainder(operand) else operand


def _ends_in_failure(branch: list[ast.stmt]) -> bool:
    """A save before a failure is for debugging, and a healthy run never gets there."""
    last = branch[-1] if branch else None
    if isinstance(last, ast.Expr) and isinstance(last.value, ast.Call):
        is_exit = _dotted(last.value.func) in ("sys.exit", "os._exit", "exit", "quit")
        statuses = [getattr(status, "value", getattr(status, "n", 1)) for status in last.value.args]
        return is_exit and any(statuses)
    return isinstance(last, (ast.Raise, ast.Assert))


def _dotted(node: ast.AST) -> str:
    if isinstance(node, ast.Attribute):
        return f"{_dotted(node.value)}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else ""


def _names(node: ast.AST) -> set[str]:
    """The variables that an expression reads: `self.step`, and not `self` or a called function."""
    if isinstance(node, (ast.Name, ast.Attribute)):
        return {_dotted(node)}
    parts = node.args if isinstance(node, ast.Call) else ast.iter_child_nodes(node)
    return {name for part in parts for name in _names(part)}


def _assigned(statements: list[ast.stmt]) -> set[str]:
    return {
        _dotted(node)
        for statement in statements
        for node in ast.walk(statement)
        if isinstance(node, (ast.Name, ast.Attribute)) and isinstance(node.ctx, ast.Store)
    }


class _Rewriter(ast.NodeTransformer):
    def __init__(self, finder: _Finder, conditions: list[Condition]) -> None:
        self._finder, self._conditions = finder, conditions

    def visit(self, node: Any) -> Any:
        self.generic_visit(node)
        if node in self._finder.saves:
            mark = ast.Expr(_call("reached", self._finder.saves[node], node))
            return [ast.copy_location(mark, node), node]
        if node not in self._finder.conditions:
            return node
        index = len(self._conditions)
        self._conditions.append(self._finder.conditions[node])

        def observed(operand: Any) -> Any:
            if _is_remainder(operand):
                operand.left = _call("operand", index, operand.left, operand.left)
                return operand
            return _call("operand", index, operand, operand)

        if isinstance(node, ast.Compare):
            node.left, node.comparators = observed(node.left), [observed(node.comparators[0])]
        elif isinstance(node, ast.Call):
            node.args = [observed(argument) for argument in node.args]
        else:
            observed(node)
        return _call("result", index, node, node)


def _call(method: str, key: object, at: ast.AST, *arguments: ast.expr) -> ast.expr:
    call: Any = ast.parse(f"{NAME}.{method}({key!r})", mode="eval").body
    for node in ast.walk(call):
        ast.copy_location(node, at)
    call.args += arguments
    return call  # type: ignore[no-any-return]
