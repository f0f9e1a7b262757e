"""Translations of the operations that tf2onnx lacks, or gets wrong for negative integers."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import onnx

from suture.exporter.erfc_fit import ERFC_FIT


def rewrite(graph: Any, nodes: list[Any]) -> Any:
    """A rewriter for tf2onnx. It sees TensorFlow's operations, before they are translated."""
    for node in list(nodes):
        if node.type in _REWRITES:
            dtype = onnx.helper.tensor_dtype_to_np_dtype(graph.get_dtype(node.input[0]))
            _REWRITES[node.type](graph, node, dtype)
    return graph.get_nodes()


def _made(graph: Any, node: Any, kind: str, *inputs: str, **attributes: Any) -> str:
    name = f"{node.name}/{kind}_{len(graph.get_nodes())}"
    return str(graph.make_node(kind, list(inputs), attributes, name=name).output[0])


def _constant(graph: Any, node: Any, value: float, dtype: Any) -> str:
    name = f"{node.name}/constant_{len(graph.get_nodes())}"
    return str(graph.make_const(name, np.array(value, dtype)).output[0])


def _become(graph: Any, node: Any, kind: str, *inputs: str) -> None:
    node.type, node.skip_conversion = kind, True
    graph.replace_inputs(node, list(inputs))


def _maker(graph: Any, node: Any, dtype: Any) -> Callable[..., str]:
    """Makes an operation whose inputs may be numbers."""

    def make(kind: str, *inputs: str | float) -> str:
        names = (x if isinstance(x, str) else _constant(graph, node, x, dtype) for x in inputs)
        return _made(graph, node, kind, *names)

    return make


def _erfc(graph: Any, node: Any, dtype: Any) -> None:
    """`1 - erf(x)` is 0 from x = 4 on. It is far quicker, and is how GELU is usually written."""
    make, x = _maker(graph, node, dtype), node.input[0]
    if node.name.endswith("Gelu/Erfc"):
        _become(graph, node, "Sub", _constant(graph, node, 1, dtype), make("Erf", x))
        return
    t = make("Div", 2, make("Add", make("Abs", x), 2))
    polynomial: str | float = ERFC_FIT[0]
    for term in ERFC_FIT[1:]:
        polynomial = make("Add", make("Mul", polynomial, t), term)
    tail = make("Mul", t, make("Exp", make("Sub", polynomial, make("Mul", x, x))))
    _become(graph, node, "Where", make("Less", x, 0), make("Sub", 2, tail), tail)


def _expm1(graph: Any, node: Any, dtype: Any) -> None:
    """Kahan's formula: `x / log(power)` undoes the rounding of `exp(x)`."""
    make, x = _maker(graph, node, dtype), node.input[0]
    power = make("Exp", x)
    plain = make("Sub", power, 1)
    corrected = make("Mul", plain, make("Div", x, make("Log", power)))
    near_zero = make("Where", make("Equal", power, 1), x, corrected)
    _become(graph, node, "Where", make("Less", make("Abs", x), 1), near_zero, plain)


def _log1p(graph: Any, node: Any, dtype: Any) -> None:
    """Kahan's formula: `x / kept` undoes the rounding of `1 + x`."""
    make, x = _maker(graph, node, dtype), node.input[0]
    total = make("Add", x, 1)
    kept, plain = make("Sub", total, 1), make("Log", total)
    corrected = make("Where", make("Equal", kept, 0), x, make("Mul", plain, make("Div", x, kept)))
    _become(graph, node, "Where", make("Equal", kept, x), plain, corrected)


def _floor_mod(graph: Any, node: Any, dtype: Any) -> None:
    """tf2onnx builds this and the next on Div, which rounds integers towards zero."""
    if dtype.kind == "i":
        _become(graph, node, "Mod", *node.input)


def _floor_div(graph: Any, node: Any, dtype: Any) -> None:
    if dtype.kind == "i":
        dividend, divisor = node.input
        rest = _made(graph, node, "Mod", dividend, divisor)
        _become(graph, node, "Div", _made(graph, node, "Sub", dividend, rest), divisor)


def _one_hot(graph: Any, node: Any, dtype: Any) -> None:
    """A negative index gives no class in TensorFlow. ONNX would count it from the end."""
    if dtype.kind == "i":
        index, depth, *values = node.input
        is_negative = _made(graph, node, "Less", index, _constant(graph, node, 0, dtype))
        past_end = _made(graph, node, "Cast", depth, to=graph.get_dtype(index))
        moved = _made(graph, node, "Where", is_negative, past_end, index)
        graph.copy_shape(index, moved)
        graph.copy_dtype(index, moved)
        graph.replace_inputs(node, [moved, depth, *values])


_REWRITES = {
    "Erfc": _erfc,
    "Expm1": _expm1,
    "Log1p": _log1p,
    "FloorMod": _floor_mod,
    "FloorDiv": _floor_div,
    "OneHot": _one_hot,
}
