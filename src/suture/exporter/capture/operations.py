"""Python's operators and truth tests, on values that may be symbolic."""

from __future__ import annotations

import ast
import operator
import types
from functools import partial
from typing import Any

import numpy as np
import torch

from suture.exporter.capture import calls, floats, iteration, overflow, prelude, tables
from suture.exporter.capture.generators import Generator
from suture.exporter.capture.source import definition_of
from suture.exporter.errors import Unsupported
from suture.exporter.graph import Expr
from suture.exporter.merge import flattening, lists
from suture.exporter.merge.branches import branch_over_options
from suture.exporter.merge.container_aliases import invalidate_aliases
from suture.exporter.merge.values import (
    MISSING,
    SEQUENCE_TYPES,
    UNRESOLVED,
    GuardedUnion,
    Poison,
    has_dynamic_length,
    narrow,
)
from suture.exporter.trace.builder import builder, mark_eager_error
from suture.exporter.trace.symbols import (
    NUMBERS,
    SYMBOLIC,
    expr_of,
    logical_and,
    logical_or,
    negate,
    number_type,
)
from suture.exporter.trace.tensors import ProxyTensor, to_proxy

_OPERATORS: dict[type, str] = {
    ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.FloorDiv: "floordiv",
    ast.Mod: "mod", ast.Pow: "pow", ast.MatMult: "matmul", ast.BitAnd: "and", ast.BitOr: "or",
    ast.BitXor: "xor", ast.LShift: "lshift", ast.RShift: "rshift", ast.USub: "neg", ast.UAdd: "pos",
    ast.Invert: "invert", ast.Eq: "eq", ast.NotEq: "ne", ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt",
    ast.GtE: "ge",
}  # fmt: skip


def as_bool(condition: Expr) -> Any:
    """Return a condition as a bool or a `torch.SymBool`."""
    return builder().symbols.wrap(condition, bool)


def python_method(value: Any, name: str) -> Any:
    """Return a special method of `value` if it is Python code that suture interprets."""
    method = getattr(type(value), name, None)
    is_python = isinstance(method, types.FunctionType) and not isinstance(value, torch.Tensor)
    return method if is_python and definition_of(method) else None  # type: ignore[arg-type]


def truth(value: Any) -> Expr:
    """Return `bool(value)`, as a bool or a symbolic expression."""
    g = builder()
    if isinstance(value, UNRESOLVED):
        value = branch_over_options(value, lambda option: as_bool(truth(option)))
    if isinstance(value, Generator):
        return True
    if isinstance(value, torch.Tensor):
        value = to_proxy(value).item()
    elif isinstance(value, (*SEQUENCE_TYPES, set)) or (
        isinstance(value, dict) and iteration.conditional_entry(value) is not None
    ):
        value = iteration.length(value)
    elif method := python_method(value, "__bool__") or python_method(value, "__len__"):
        return truth(calls.call(method, value))
    if isinstance(value, SYMBOLIC):
        return g.simplify(value if isinstance(value, torch.SymBool) else value != 0)
    return calls.call_native(bool, value)


def as_number(value: Any) -> Any:
    """Return a bool or a one-element tensor as a number that arithmetic and indexing accept."""
    if isinstance(value, torch.Tensor):
        value = to_proxy(value).item()
    if isinstance(value, torch.SymBool):
        return builder().item(builder().number(value), nonnegative=True)
    return value.item() if isinstance(value, np.generic) else lists.constant_if_known(value)


def unary(op: ast.unaryop, value: Any) -> Any:
    if isinstance(value, UNRESOLVED):
        return branch_over_options(value, partial(unary, op))
    value = as_number(value) if isinstance(value, SYMBOLIC) else to_proxy(value)
    return calls.call_native(getattr(operator, _OPERATORS[type(op)]), value)


def binary(op: ast.AST, a: Any, b: Any, in_place: bool = False) -> Any:
    if isinstance(a, UNRESOLVED) or isinstance(b, UNRESOLVED):
        return calls.call_resolved(partial(binary, op, in_place=in_place), (a, b), {}, depth=1)
    if in_place:
        invalidate_aliases(a)
    name = _OPERATORS[type(op)]
    function = getattr(operator, f"__i{name}__" if in_place else f"__{name}__")
    if (
        name == "add"
        and isinstance(a, SEQUENCE_TYPES)
        and (in_place or isinstance(b, SEQUENCE_TYPES))
    ):
        return function(a, iteration.to_list(b) if in_place and not isinstance(a, tuple) else b)
    if name == "mul" and (isinstance(a, SEQUENCE_TYPES) or isinstance(b, SEQUENCE_TYPES)):
        items, times = (a, as_number(b)) if isinstance(a, SEQUENCE_TYPES) else (b, as_number(a))
        if isinstance(times, int):
            return function(items, times)
        size, copy = iteration.length(items), list(items)
        repeated = lists.generate(times * size, lambda i: lists.get_element(copy, i % size))
        return flattening.sequence_like(items, repeated)
    if isinstance(a, SYMBOLIC) or isinstance(b, SYMBOLIC):
        a, b = (x.item() if isinstance(x, np.generic) else x for x in (a, b))
        if isinstance(a, NUMBERS) and isinstance(b, NUMBERS):
            return _arithmetic(name, a, b)
    method = python_method(a, f"__i{name}__") if in_place else None
    method = method or python_method(a, f"__{name}__")
    if method:
        result = calls.call(method, a, b)
        if result is not NotImplemented:
            return result
    if isinstance(a, calls.SymbolicText) and name in ("eq", "ne"):
        refuse_symbolic_text()
    return calls.call_native(function, to_proxy(a), to_proxy(b))


def _arithmetic(name: str, a: Any, b: Any) -> Any:
    if number_type(a) is number_type(b) is bool and name in ("and", "or", "xor", "eq", "ne"):
        p, q = expr_of(a), expr_of(b)
        differ = logical_or(logical_and(p, negate(q)), logical_and(negate(p), q))
        return as_bool(
            {"and": logical_and(p, q), "or": logical_or(p, q), "eq": negate(differ)}.get(
                name, differ
            )
        )
    a, b = (int(x) if isinstance(x, bool) else x for x in (as_number(a), as_number(b)))
    is_integer = float not in (number_type(a), number_type(b))
    if is_integer and any(isinstance(x, int) and not -(2**63) <= x < 2**63 for x in (a, b)):
        raise overflow.refusal()
    if name in ("truediv", "floordiv", "mod") and not builder().can_prove(b != 0):
        builder().may_raise(ZeroDivisionError)
    if name == "pow":
        builder().may_raise(OverflowError)
    if not is_integer and (result := floats.binary(name, a, b)) is not NotImplemented:
        return result
    if name == "pow" and isinstance(b, SYMBOLIC) and not builder().can_prove(b >= 0):
        a = torch.sym_float(a)
    return calls.call_native(getattr(operator, f"__{name}__"), a, b)


def compare(op: ast.cmpop, a: Any, b: Any) -> Any:
    if isinstance(a, UNRESOLVED) or isinstance(b, UNRESOLVED):
        return calls.call_resolved(partial(compare, op), (a, b), {}, depth=1)
    if isinstance(op, ast.Is | ast.IsNot):
        if isinstance(a, torch.SymBool) and isinstance(b, bool):
            return a if b == isinstance(op, ast.Is) else as_bool(negate(expr_of(a)))
        same = a is b or (isinstance(a, ProxyTensor) and a is to_proxy(b))
        return same == isinstance(op, ast.Is)
    if isinstance(op, ast.In | ast.NotIn):
        found = truth(_contains(b, a))
        return as_bool(found if isinstance(op, ast.In) else negate(found))
    alike = isinstance(a, list) == isinstance(b, list)
    if (
        isinstance(op, ast.Eq | ast.NotEq)
        and all(isinstance(x, SEQUENCE_TYPES) for x in (a, b))
        and alike
    ):
        equal = truth(calls.call(prelude.equal, a, b))
        return as_bool(equal if isinstance(op, ast.Eq) else negate(equal))
    return binary(op, a, b)


def _contains(container: Any, item: Any) -> Any:
    if isinstance(item, calls.SymbolicText):
        refuse_symbolic_text()
    if isinstance(container, torch.Tensor):
        return (to_proxy(container) == to_proxy(item)).any()
    if isinstance(container, Generator):
        return calls.call(prelude.any_lazily, calls.call(prelude.matches, container, item))
    is_plain = isinstance(container, dict | frozenset | list | tuple) or (
        isinstance(container, set) and not iteration.symbolic_members(container)
    )
    if isinstance(item, torch.SymInt) and is_plain and has_fixed_integer_keys(container):
        return tables.find(container, item)[0]
    if (
        isinstance(container, set)
        and not isinstance(item, torch.Tensor)
        and iteration.symbolic_members(container)
    ):
        container = [*container, *iteration.symbolic_members(container)]
    elif isinstance(container, set) and isinstance(item, SYMBOLIC):
        container = list(container)
    is_symbolic = isinstance(item, (torch.Tensor, *SYMBOLIC))
    if (
        isinstance(container, dict)
        and not is_symbolic
        and isinstance(dict.get(container, item), GuardedUnion)
    ):
        return branch_over_options(container[item], lambda option: option is not MISSING)
    if isinstance(container, SEQUENCE_TYPES):
        is_symbolic |= has_dynamic_length(container) or any(
            isinstance(x, (torch.Tensor, GuardedUnion, *SEQUENCE_TYPES, *SYMBOLIC))
            for x in container
        )
    elif isinstance(item, torch.Tensor):
        is_symbolic = isinstance(container, range)  # Sets and dicts compare tensors by identity.
    if is_symbolic:
        return calls.call(prelude.contains, container, item)
    return item in container


def has_fixed_integer_keys(container: Any) -> bool:
    is_conditional = (
        isinstance(container, dict) and iteration.conditional_entry(container) is not None
    )
    return tables.has_integer_keys(container) and not is_conditional


def refuse_symbolic_text() -> None:
    raise Unsupported(
        "this line uses a name or key that is made from a run-time value",
        "keep the values in a list or ModuleList, and index it with the number",
    )


def require_present(value: Any, error: Exception) -> Any:
    """Return a looked-up value, and raise `error` on the paths where it is missing."""
    value = narrow(value)
    if value is MISSING:
        raise mark_eager_error(error)
    if isinstance(value, Poison):
        raise value.to_error()
    if isinstance(value, GuardedUnion) and any(option is MISSING for _, option in value.options):
        return branch_over_options(value, lambda option: require_present(option, error))
    return value
