"""Translations of the operations that tf2onnx lacks, or gets wrong for negative integers."""

from __future__ import annotations

from typing import Any

import numpy as np
import onnx


def rewrite(graph: Any, nodes: list[Any]) -> Any:
    """A rewriter for tf2onnx. It sees TensorFlow's operations, before they are translated."""
    for node in list(nodes):
        if node.type in _REWRITES:
            dtype = onnx.helper.tensor_dtype_to_np_dtype(graph.get_dtype(node.input[0]))
            _REWRITES[node.type](graph, node, dtype)
    return graph.get_nodes()


def _made(graph: Any, node: Any, kind: str, *inputs: str, **attributes: Any) -> str:
    name = f"{node.name}/{kind}_"
    return str(graph.make_node(kind, list(inputs), attributes, name=name).output[0])


def _constant(graph: Any, node: Any, value: int, dtype: Any) -> str:
    return str(graph.make_const(f"{node.name}/constant_", np.array(value, dtype)).output[0])


def _become(graph: Any, node: Any, kind: str, *inputs: str) -> None:
    node.type, node.skip_conversion = kind, True
    graph.replace_inputs(node, list(inputs))


def _erfc(graph: Any, node: Any, dtype: Any) -> None:
    """TensorFlow computes GELU with it."""
    erf = _made(graph, node, "Erf", *node.input)
    _become(graph, node, "Sub", _constant(graph, node, 1, dtype), erf)


def _expm1(graph: Any, node: Any, dtype: Any) -> None:
    exp = _made(graph, node, "Exp", *node.input)
    _become(graph, node, "Sub", exp, _constant(graph, node, 1, dtype))


def _log1p(graph: Any, node: Any, dtype: Any) -> None:
    one = _constant(graph, node, 1, dtype)
    _become(graph, node, "Log", _made(graph, node, "Add", *node.input, one))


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
