"""Evaluates expressions and assignment targets."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from functools import partial, singledispatch
from typing import Any

import torch

from suture.exporter.capture import (
    attributes,
    calls,
    generators,
    iteration,
    operations,
    prelude,
    statements,
    subscripts,
)
from suture.exporter.capture.frames import Closure, Frame
from suture.exporter.capture.source import FunctionNode, definition_from_node, names_in
from suture.exporter.errors import Unsupported
from suture.exporter.graph import Expr
from suture.exporter.merge.branches import branch, branch_over_options
from suture.exporter.merge.values import (
    SEQUENCE_TYPES,
    DynamicSegment,
    GuardedUnion,
    Poison,
    narrow,
)
from suture.exporter.trace.builder import builder
from suture.exporter.trace.symbols import SYMBOLIC, negate


@singledispatch
def evaluate(node: ast.expr, frame: Frame) -> Any:
    raise Unsupported(f"a {type(node).__name__} expression cannot be exported")


def evaluate_condition(node: ast.expr, frame: Frame) -> Expr:
    """Evaluate `node` as a condition, and return a bool or a symbolic expression."""
    if isinstance(node, ast.BoolOp):
        return _short_circuit(isinstance(node.op, ast.And), node.values, frame)
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
        inner = evaluate_condition(node.operand, frame)
        return not inner if isinstance(inner, bool) else negate(inner)
    return operations.truth(evaluate(node, frame))


def _short_circuit(is_and: bool, nodes: Sequence[ast.expr], frame: Frame) -> Expr:
    first = evaluate_condition(nodes[0], frame)
    if len(nodes) == 1:
        return first

    def rest() -> Any:
        return operations.as_bool(_short_circuit(is_and, nodes[1:], frame))

    result = branch(first, rest, lambda: False) if is_and else branch(first, lambda: True, rest)
    return builder().simplify(result)


@evaluate.register
def _constant(node: ast.Constant, frame: Frame) -> Any:
    return node.value


@evaluate.register
def _name(node: ast.Name, frame: Frame) -> Any:
    return frame.load(node.id)


@evaluate.register(ast.Attribute)
@evaluate.register(ast.Subscript)
def _member(node: ast.expr, frame: Frame) -> Any:
    load, _store = accessors(node, frame)
    return load()


@evaluate.register
def _slice(node: ast.Slice, frame: Frame) -> Any:
    bounds = [evaluate(x, frame) if x else None for x in (node.lower, node.upper, node.step)]
    return calls.call_resolved(slice, bounds, {}, depth=1)


@evaluate.register
def _boolean(node: ast.BoolOp, frame: Frame, start: int = 0) -> Any:
    value = evaluate(node.values[start], frame)
    if start + 1 == len(node.values):
        return value
    is_and = isinstance(node.op, ast.And)

    def short_circuit() -> Any:
        # In this arm, the value of a symbolic bool is known.
        return not is_and if isinstance(value, torch.SymBool) else value

    rest = partial(_boolean, node, frame, start + 1)
    condition = operations.truth(value)
    if is_and:
        return branch(condition, rest, short_circuit, roots=[value])
    return branch(condition, short_circuit, rest, roots=[value])


@evaluate.register
def _conditional(node: ast.IfExp, frame: Frame) -> Any:
    then, otherwise = (partial(evaluate, arm, frame) for arm in (node.body, node.orelse))
    return branch(evaluate_condition(node.test, frame), then, otherwise, frame.at(node))


@evaluate.register
def _unary(node: ast.UnaryOp, frame: Frame) -> Any:
    if isinstance(node.op, ast.Not):
        return operations.as_bool(evaluate_condition(node, frame))
    return operations.unary(node.op, evaluate(node.operand, frame))


@evaluate.register
def _binary(node: ast.BinOp, frame: Frame) -> Any:
    return operations.binary(node.op, evaluate(node.left, frame), evaluate(node.right, frame))


@evaluate.register
def _comparison(node: ast.Compare, frame: Frame) -> Any:
    def compare_from(left: Any, position: int) -> Any:
        right = evaluate(node.comparators[position], frame)
        result = operations.compare(node.ops[position], left, right)
        if position + 1 == len(node.ops):
            return result
        condition = operations.truth(result)
        return branch(
            condition,
            lambda: operations.as_bool(operations.truth(compare_from(right, position + 1))),
            lambda: False,
        )

    return compare_from(evaluate(node.left, frame), 0)


@evaluate.register
def _walrus(node: ast.NamedExpr, frame: Frame) -> Any:
    value = evaluate(node.value, frame)
    # Inside a comprehension, `:=` assigns in the enclosing function.
    while "<items>" in frame.variables and frame.parent:
        frame = frame.parent
    frame.store(node.target.id, value)
    return value


def _evaluate_items(nodes: Sequence[ast.expr], frame: Frame) -> list[Any]:
    items: list[Any] = []
    for node in nodes:
        if isinstance(node, ast.Starred):
            items += branch_over_options(evaluate(node.value, frame), iteration.to_list)
        else:
            items.append(evaluate(node, frame))
    return items


evaluate.register(ast.List, lambda node, frame: _evaluate_items(node.elts, frame))
evaluate.register(ast.Tuple, lambda node, frame: tuple(_evaluate_items(node.elts, frame)))
evaluate.register(
    ast.Set, lambda node, frame: calls.call_native(set, _evaluate_items(node.elts, frame))
)
evaluate.register(ast.Lambda, lambda node, frame: make_closure(node, frame))


@evaluate.register
def _dict(node: ast.Dict, frame: Frame) -> Any:
    result: dict[Any, Any] = {}
    for key, value in zip(node.keys, node.values, strict=True):
        if key is None:
            calls.call(result.update, evaluate(value, frame))
        else:
            subscripts.set_item(result, evaluate(key, frame), evaluate(value, frame))
    return result


@evaluate.register
def _f_string(node: ast.JoinedStr, frame: Frame) -> Any:
    parts = [evaluate(part, frame) for part in node.values]
    text = "".join(parts)
    if any(isinstance(part, calls.SymbolicText) for part in parts):
        return calls.SymbolicText(text)
    return text


@evaluate.register
def _formatted_value(node: ast.FormattedValue, frame: Frame) -> Any:
    value = evaluate(node.value, frame)
    items = value if isinstance(value, SEQUENCE_TYPES) else [value]
    if any(
        isinstance(x, (torch.Tensor, GuardedUnion, Poison, calls.SymbolicText, *SYMBOLIC))
        for x in items
    ):
        return calls.SymbolicText(f"{{{ast.unparse(node.value)}}}")
    converters: dict[int, Callable[[Any], Any]] = {ord("s"): str, ord("r"): repr, ord("a"): ascii}
    value = converters[node.conversion](value) if node.conversion in converters else value
    return format(value, evaluate(node.format_spec, frame) if node.format_spec else "")


@evaluate.register
def _call(node: ast.Call, frame: Frame) -> Any:
    function, args = evaluate(node.func, frame), _evaluate_items(node.args, frame)
    kwargs: dict[str, Any] = {}
    for keyword in node.keywords:
        value = evaluate(keyword.value, frame)
        given = {keyword.arg: value} if keyword.arg else iteration.keyword_arguments(value)
        # A keyword that is given twice is an error, unless one of the two is missing on each path.
        if given.keys() & kwargs.keys():
            calls.call(kwargs.update, given)
        else:
            kwargs.update(given)
    if function is super and not args:
        return super(frame.load("__class__"), frame.receiver)
    if function is locals:
        return {name: value for name, value in frame.variables.items() if name.isidentifier()}
    if function is globals:
        return frame.globals
    if function is not zip and any(isinstance(arg, DynamicSegment) for arg in args):
        raise Unsupported(
            "a list whose length is decided at run time cannot be unpacked into arguments",
            "pass the list itself",
        )
    frame.at(node)
    if function is next and isinstance(args[0], generators.Generator) and args[0].is_new:
        # A generator without a name is not resumed, so it can be left after its first item.
        is_unnamed = isinstance(node.args[0], ast.Call | ast.GeneratorExp)
        function = prelude.first_item if is_unnamed else next
    return iteration.branch_over_key_sets(
        kwargs, lambda named: calls.call(function, *args, **named), [function, args]
    )


@evaluate.register
def _yield(node: ast.Yield, frame: Frame) -> None:
    generators.yield_item(evaluate(node.value, frame) if node.value else None, frame)


@evaluate.register
def _yield_from(node: ast.YieldFrom, frame: Frame) -> None:
    pass_on = partial(generators.yield_item, frame=frame)
    statements.for_each(evaluate(node.value, frame), pass_on, frame, frame.at(node))
    statements.finish_loop([], frame)


@evaluate.register(ast.ListComp)
@evaluate.register(ast.SetComp)
@evaluate.register(ast.DictComp)
@evaluate.register(ast.GeneratorExp)
def _comprehension(node: Any, outer: Frame) -> Any:
    frame, site = outer.child(), outer.at(node)
    items: Any = {} if isinstance(node, ast.DictComp) else []
    # As in Python, the first iterable is evaluated at once, even in a generator.
    frame.variables.update({"<items>": items, "<first>": evaluate(node.generators[0].iter, outer)})

    def produce(clauses: list[Any]) -> None:
        if not clauses:
            if isinstance(node, ast.DictComp):
                subscripts.set_item(items, evaluate(node.key, frame), evaluate(node.value, frame))
            elif isinstance(node, ast.GeneratorExp):
                generators.yield_item(evaluate(node.elt, frame), frame)
            else:
                items.append(evaluate(node.elt, frame))
        elif isinstance(clause := clauses[0], ast.comprehension):

            def body(item: Any) -> None:
                assign(clause.target, item, frame)
                produce(clauses[1:])

            is_first = clause is node.generators[0]
            iterable = frame.load("<first>") if is_first else evaluate(clause.iter, frame)
            statements.for_each(iterable, body, frame, site)
        else:
            branch(
                evaluate_condition(clause, frame), partial(produce, clauses[1:]), lambda: None, site
            )

    def run() -> None:
        with statements.active_frame(frame):
            produce([part for clause in node.generators for part in (clause, *clause.ifs)])

    if isinstance(node, ast.GeneratorExp):
        outer.generators.append(generators.Generator(frame, names_in(node), run))
        return outer.generators[-1]
    run()
    return calls.call_native(set, items) if isinstance(node, ast.SetComp) else items


def make_closure(node: FunctionNode, frame: Frame) -> Any:
    frame.outlives_return = True
    pairs = zip(node.args.kwonlyargs, node.args.kw_defaults, strict=True)
    keywords = {arg.arg: evaluate(default, frame) for arg, default in pairs if default}
    return Closure(
        definition_from_node(node), frame, _evaluate_items(node.args.defaults, frame), keywords
    )


def accessors(node: ast.expr, frame: Frame) -> tuple[Callable[[], Any], Callable[[Any], Any]]:
    """Return a getter and a setter for a name, an attribute or a subscript."""
    if isinstance(node, ast.Name):
        return partial(frame.load, node.id), partial(frame.store, node.id)
    if isinstance(node, ast.Attribute):
        where: tuple[Any, Any] = evaluate(node.value, frame), node.attr
        return partial(attributes.get_attribute, *where), partial(attributes.set_attribute, *where)
    assert isinstance(node, ast.Subscript)
    where = evaluate(node.value, frame), evaluate(node.slice, frame)
    return partial(subscripts.get_item, *where), partial(subscripts.set_item, *where)


def assign(target: ast.expr, value: Any, frame: Frame) -> None:
    if not isinstance(target, ast.Tuple | ast.List):
        _load, store = accessors(target.value if isinstance(target, ast.Starred) else target, frame)
        store(value)
        return
    star = next((i for i, x in enumerate(target.elts) if isinstance(x, ast.Starred)), None)
    parts = branch_over_options(
        narrow(value), lambda one: iteration.unpack(one, len(target.elts), star)
    )
    for each, part in zip(target.elts, parts, strict=True):
        assign(each, part, frame)
