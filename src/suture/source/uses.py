"""Every use of a value in a program, followed forward through variables, calls and returns.

It errs towards finding too much: an attribute is known by its last name, and the order of
statements is ignored. A use that it cannot name is `UNKNOWN`, and is never dropped.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

from suture.source.files import Source
from suture.source.syntax import FUNCTIONS, ancestors, is_stored, last_name, scope_of
from suture.source.use_def import argument_definition, callee_of, function_taking

# A use is one of these, ".name" for an attribute, or "name()" for an argument of a library's call.
CALLED = "()"
LOOPED = "for"
COMPARED = "<"
COMPUTED = "+"
FORMATTED = "f''"
IN_A_DICT = "{}"
RETURNED = "return"  # by a function that no code of the program calls
UNKNOWN = "?"

Node = tuple[Source, ast.AST]


@dataclass(frozen=True)
class Use:
    """`value` is the expression that holds the value, and `node` what is made of it."""

    source: Source
    value: ast.AST
    node: ast.AST
    how: str

    @property
    def result(self) -> Node:
        """For a method, its call."""
        call = self.source.parents[self.node]
        return self.source, call if getattr(call, "func", None) is self.node else self.node

    @property
    def takes_an_item(self) -> bool:
        """Whether it reads `value[...]`."""
        is_indexed = isinstance(self.node, ast.Subscript) and self.node.value is self.value
        return is_indexed and not is_stored(self.node)


def uses_of(
    sources: Sequence[Source],
    values: Iterable[Node],
    through: Collection[str] = (),
    passes: Callable[[Use], bool] = lambda use: False,
) -> list[Use]:
    """A value is an expression, or a variable that is set.

    It goes on `through` the uses of these names, and through each other one that `passes`.
    """
    found, waiting, seen = [], list(values), set()
    while waiting:
        source, node = waiting.pop()
        if node in seen:
            continue
        seen.add(node)
        for step in _next(sources, source, node):
            if not isinstance(step, Use):
                waiting.append(step)
            elif step.how in through or passes(step):
                waiting += _passed_on(sources, step)
            else:
                found.append(step)
    return sorted(found, key=lambda use: (use.source.path, getattr(use.value, "lineno", 0)))


def variables_behind(sources: Sequence[Source], source: Source, read: ast.AST) -> list[Node]:
    """Where the variable of a read is set. For a parameter, those of the callers' arguments."""
    found, waiting, seen = [], [(source, read)], set()
    while waiting:
        source, node = waiting.pop()
        if node in seen:
            continue
        seen.add(node)
        stores = _occurrences(sources, source, node, ast.Store) or [(source, node)]
        found += stores
        for owner, store in stores:
            value = getattr(owner.parents[store], "value", None)
            if isinstance(store, ast.arg):
                waiting += _arguments_for(sources, owner, store)
            elif isinstance(value, (ast.Name, ast.Attribute)) and value is not store:
                waiting.append((owner, value))
    return found


def stores_of(sources: Sequence[Source], source: Source, read: ast.AST) -> list[Node]:
    """The places that set the variable or the attribute of a read."""
    return _occurrences(sources, source, read, ast.Store)


def calls_of(
    sources: Sequence[Source], source: Source, function: ast.AST
) -> list[tuple[Source, ast.Call]]:
    if not isinstance(function, ast.FunctionDef):
        return []
    name = callee_of(source, function).name
    return [(s, call) for s in sources for call in s.nodes(ast.Call) if last_name(call) == name]


def _next(sources: Sequence[Source], source: Source, node: ast.AST) -> Iterator[Use | Node]:
    parent = source.parents[node]
    if isinstance(node, ast.arg) or is_stored(node):
        if isinstance(node, (ast.Name, ast.Attribute, ast.arg)):
            yield from _occurrences(sources, source, node, ast.Load)
        else:
            yield Use(source, node, node, IN_A_DICT if isinstance(node, ast.Subscript) else UNKNOWN)
        return
    match parent:
        case ast.Expr() | ast.If() | ast.Compare(ops=[ast.Is() | ast.IsNot()]):
            pass
        case ast.Assign(targets=targets):
            yield from ((source, target) for target in targets)
        case ast.AnnAssign(target=target) | ast.NamedExpr(target=target):
            yield source, target
            if isinstance(parent, ast.NamedExpr):
                yield source, parent
        case ast.IfExp(test=test) if test is node:
            pass
        case ast.IfExp() | ast.BoolOp():
            yield source, parent
        case ast.withitem(optional_vars=ast.Name() as target):
            yield source, target
        case ast.Return():
            calls = calls_of(sources, source, scope_of(source, parent))
            yield from calls
            if not calls:
                yield Use(source, node, parent, RETURNED)
        case ast.Tuple(elts=items) if isinstance(node, ast.expr):
            yield from _unpacked(sources, source, parent, items.index(node), node)
        case ast.Call(func=called) if called is not node:
            yield from _passed(sources, source, parent, node)
        case ast.keyword() if isinstance(call := source.parents[parent], ast.Call):
            yield from _passed(sources, source, call, node)
        case _:
            yield Use(source, node, parent, _kind(parent))


def _kind(user: ast.AST) -> str:
    match user:
        case ast.Attribute(attr=name):
            return f".{name}"
        case ast.Call():
            return CALLED
        case ast.For() | ast.comprehension():
            return LOOPED
        case ast.Compare():
            return COMPARED
        case ast.BinOp() | ast.AugAssign() | ast.UnaryOp():
            return COMPUTED
        case ast.FormattedValue():
            return FORMATTED
        case ast.Dict():
            return IN_A_DICT
    return UNKNOWN


def _unpacked(
    sources: Sequence[Source], source: Source, whole: ast.AST, index: int, item: ast.AST
) -> Iterator[Use | Node]:
    """Where one item of a tuple goes."""
    match source.parents[whole]:
        case ast.Assign(targets=[ast.Tuple(elts=targets)]) if index < len(targets):
            yield source, targets[index]
        case ast.Return() as statement:
            calls = calls_of(sources, source, scope_of(source, statement))
            if not calls:
                yield Use(source, item, statement, RETURNED)
            for caller, call in calls:
                yield from _unpacked(sources, caller, call, index, call)
        case ast.BinOp(left=ast.Constant(value=str())) as formatting:
            yield Use(source, item, formatting, FORMATTED)
        case ast.Expr():
            pass
        case _:
            yield Use(source, item, whole, UNKNOWN)


def _passed(
    sources: Sequence[Source], source: Source, call: ast.Call, argument: ast.AST
) -> list[Use | Node]:
    parameters: list[Use | Node] = [*parameters_for(sources, source, call, argument)]
    return parameters or [Use(source, argument, call, f"{last_name(call)}()")]


def parameters_for(
    sources: Sequence[Source], source: Source, call: ast.Call, argument: ast.AST
) -> list[Node]:
    """The parameters of the program's functions that may get an argument of a call."""
    return [
        (owner, parameter)
        for owner in sources
        for parameter in owner.nodes(ast.arg)
        if (function := function_taking(owner, parameter))
        and callee_of(owner, function).name == last_name(call)
        and argument_definition(owner, parameter, source, call).node is argument
    ]


def _passed_on(sources: Sequence[Source], use: Use) -> list[Node]:
    """Accelerate's `prepare` gives back each of its arguments."""
    call = use.node
    if use.how == "prepare()" and isinstance(call, ast.Call) and use.value in call.args:
        targets = getattr(use.source.parents[call], "targets", [None])[0]
        if isinstance(targets, ast.Tuple) and len(targets.elts) == len(call.args):
            assert isinstance(use.value, ast.expr)
            return [(use.source, targets.elts[call.args.index(use.value)])]
    if isinstance(call, ast.AugAssign):
        return [(use.source, call.target)]
    return [use.result]


def _arguments_for(sources: Sequence[Source], source: Source, parameter: ast.arg) -> list[Node]:
    function = function_taking(source, parameter)
    calls = calls_of(sources, source, function) if function else []
    given = (argument_definition(source, parameter, caller, call) for caller, call in calls)
    return [(each.source, each.node) for each in given]


def _occurrences(
    sources: Sequence[Source], source: Source, variable: ast.AST, context: type
) -> list[Node]:
    """The reads of a variable, or the places that set it. Other files may import a global one."""
    if isinstance(variable, ast.Attribute):
        nodes = ((each, node) for each in sources for node in each.nodes(ast.Attribute))
        return [(s, n) for s, n in nodes if n.attr == variable.attr and type(n.ctx) is context]
    if not isinstance(variable, (ast.Name, ast.arg)):
        return []
    name = _name(variable)
    home = _home(source, variable)
    found: list[Node] = []
    for each in sources:
        is_imported = home is source.tree and any(a.name == name for a in each.nodes(ast.alias))
        if each is source or is_imported:
            named: list[ast.Name | ast.arg] = [*each.nodes(ast.Name), *each.nodes(ast.arg)]
            found += [
                (each, node)
                for node in named
                if _name(node) == name and _context(node) is context
                if _home(each, node) in (home, each.tree if is_imported else home)
            ]
    return found


def _name(variable: ast.Name | ast.arg) -> str:
    return variable.id if isinstance(variable, ast.Name) else variable.arg


def _context(variable: ast.Name | ast.arg) -> type:
    return type(variable.ctx) if isinstance(variable, ast.Name) else ast.Store


def _home(source: Source, variable: ast.Name | ast.arg) -> ast.AST:
    """The function whose variable it is, or else the module."""
    own = source.derived(_own_variables)
    functions = (each for each in ancestors(source, variable) if isinstance(each, FUNCTIONS))
    return next((each for each in functions if (each, _name(variable)) in own), source.tree)


def _own_variables(source: Source) -> set[tuple[ast.AST, str]]:
    named: list[ast.Name | ast.arg] = [*source.nodes(ast.Name), *source.nodes(ast.arg)]
    own = {(scope_of(source, each), _name(each)) for each in named if _context(each) is ast.Store}
    shared: list[ast.Global | ast.Nonlocal] = [
        *source.nodes(ast.Global),
        *source.nodes(ast.Nonlocal),
    ]
    return own - {(scope_of(source, each), name) for each in shared for name in each.names}
