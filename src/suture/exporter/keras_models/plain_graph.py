"""Makes TensorFlow trace a few things in a form that the converters take."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest import mock

import tensorflow as tf
from tensorflow.python.ops import gen_math_ops, gen_nn_ops

from suture.exporter.keras_models.job import LITERT


@contextmanager
def plain_graph(form: str) -> Iterator[None]:
    graph_class = tf.__internal__.FuncGraph
    capture, get_item = graph_class.capture, tf.Tensor.__getitem__
    function_class = tf.__internal__.function.Function
    call, rsqrt = function_class.__call__, gen_math_ops.rsqrt

    def capture_as_constant(graph: Any, tensor: Any, *args: Any, **kwargs: Any) -> Any:
        """A tensor that a layer holds, as `Normalization` does, would be an input of the file."""
        if hasattr(tensor, "numpy") and tensor.dtype.is_numpy_compatible:
            with graph.as_default():
                return tf.constant(tensor.numpy(), tensor.dtype)
        return capture(graph, tensor, *args, **kwargs)

    def expand_or_get_item(tensor: Any, index: Any, *args: Any, **kwargs: Any) -> Any:
        """LiteRT has no `mask[None, None]` for a tensor of unknown size."""
        parts = index if isinstance(index, tuple) else (index,)
        if not any(part is None for part in parts) or not all(map(_keeps_all, parts)):
            return get_item(tensor, index, *args, **kwargs)
        end = next((n for n, part in enumerate(parts) if part is Ellipsis), len(parts))
        axes = [n for n in range(end) if parts[n] is None]
        axes += [n - len(parts) for n in reversed(range(end, len(parts))) if parts[n] is None]
        for axis in axes:
            tensor = tf.expand_dims(tensor, axis)
        return tensor

    def call_without_xla(function: Any, *args: Any, **kwargs: Any) -> Any:
        """Keras has XLA compile a grouped convolution, and such a function is never inlined."""
        if function._jit_compile:
            function = tf.function(function.python_function)
        return call(function, *args, **kwargs)

    def unfused_rsqrt(*args: Any, **kwargs: Any) -> Any:
        """LiteRT's fused L2 normalisation has an epsilon of its own, in place of the model's."""
        result = rsqrt(*args, **kwargs)
        return tf.abs(result) if result.dtype.is_floating else result

    with ExitStack() as stack:
        stack.enter_context(mock.patch.object(graph_class, "capture", capture_as_constant))
        stack.enter_context(mock.patch.object(tf.Tensor, "__getitem__", expand_or_get_item))
        stack.enter_context(mock.patch.object(function_class, "__call__", call_without_xla))
        if form == LITERT:
            stack.enter_context(mock.patch.object(gen_nn_ops, "softplus", _softplus))
            stack.enter_context(mock.patch.object(gen_math_ops, "rsqrt", unfused_rsqrt))
        yield


def _softplus(features: Any, name: str | None = None) -> Any:
    """LiteRT's converter writes log(1 + exp(x)), which is infinite from 89 on."""
    return tf.nn.relu(features) + tf.math.log1p(tf.exp(-tf.abs(features)))


def _keeps_all(part: Any) -> bool:
    if isinstance(part, slice):
        return part.start is None and part.stop is None and part.step is None
    return part is None or part is Ellipsis
