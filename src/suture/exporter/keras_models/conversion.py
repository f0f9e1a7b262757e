"""Traces a Keras model in TensorFlow, and hands the graph to tf2onnx or to TFLiteConverter."""

from __future__ import annotations

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import tensorflow as tf
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

from suture.exporter.errors import ExportError, Fault, Site, is_library, summarize, user_site_of
from suture.exporter.keras_models.eager import call_site, cause_of, infer, layers_of
from suture.exporter.keras_models.job import ONNX, Job
from suture.exporter.keras_models.plain_graph import plain_graph
from suture.exporter.keras_models.recurrence import tensor_loops

_PYTHON_OPS = ("PyFunc", "PyFuncStateless", "EagerPyFunc")
Missing = list[tuple[str, str]]
"""The type and the name of each operation that a converter could not translate."""


def convert(model: Any, job: Job, with_tensor_loops: bool) -> None:
    """Write the job's file, which is not yet verified."""
    specs = [tf.TensorSpec(x.shape, x.dtype, x.name) for x in job.signature.inputs]

    def serve(*tensors: Any) -> dict[str, Any]:
        outputs = [tensor for _, tensor in infer(model, job.signature, tensors)]
        return dict(zip(job.output_names, outputs, strict=True))

    function = tf.function(serve, input_signature=specs)
    try:
        loops = tensor_loops(model) if with_tensor_loops else nullcontext()
        with plain_graph(job.format), loops:
            traced = function.get_concrete_function()
    except Exception as error:
        raise _untraceable(model, job, error) from error
    if calls_python := [op for op in _operations(traced.graph) if op.type in _PYTHON_OPS]:
        raise ExportError(
            "this line calls back into Python, which a file cannot do",
            _site_of(calls_python[0]) or call_site(model),
            "write it with keras.ops, or do it before the model",
        )
    try:
        with _quiet("tf2onnx", "absl", "tensorflow"):
            if job.format == ONNX:
                missing = _write_onnx(function, specs, job)
            else:
                missing = _write_litert(traced, specs, job)
    except Exception as error:  # The converters' errors share no narrower base class.
        reason = f"the converter to {job.format} fails: {summarize(error)}"
        raise ExportError(reason, call_site(model), fault=Fault.UNSUPPORTED) from error
    if missing:
        raise _no_translation(model, traced.graph, *missing[0], job.format)


def _write_onnx(function: Any, specs: list[Any], job: Job) -> Missing:
    """Return the operations that tf2onnx left as they were, and for which it raises nothing."""
    import onnx
    import tf2onnx

    from suture.exporter.keras_models.onnx_rewrites import rewrite

    written, _ = tf2onnx.convert.from_function(
        function, specs, opset=job.opset, custom_rewriter=[rewrite]
    )
    outputs = sorted(written.graph.output, key=lambda port: job.output_names.index(port.name))
    del written.graph.output[:]
    written.graph.output.extend(outputs)
    onnx.save(written, job.file)
    nodes = _onnx_nodes(written.graph)
    return [(x.op_type, x.name) for x in nodes if not (x.domain or onnx.defs.has(x.op_type))]


def _onnx_nodes(graph: Any) -> Iterator[Any]:
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from _onnx_nodes(attribute.g)


def _write_litert(traced: Any, specs: list[Any], job: Job) -> Missing:
    """Return the operations that LiteRT lacks. Those of TensorFlow ("Flex") are not allowed."""
    if tables := [op for op in _operations(traced.graph) if op.type.startswith("LookupTable")]:
        return [(tables[0].type, tables[0].name)]  # which cannot be frozen
    frozen = convert_variables_to_constants_v2(traced, lower_control_flow=False)

    def serve(*tensors: Any) -> dict[str, Any]:  # Freezing has flattened the dict of outputs.
        return dict(zip(sorted(job.output_names), frozen(*tensors), strict=True))

    named = tf.function(serve, input_signature=specs, autograph=False).get_concrete_function()
    # Only through a SavedModel does the file get a signature, and so its names. A frozen graph
    # cannot be saved with its custom gradients, and SiLU has one.
    folder = str(job.file.with_name("saved_model"))
    options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
    tf.saved_model.save(tf.Module(), folder, named, options)
    converter = tf.lite.TFLiteConverter.from_saved_model(folder)
    try:
        job.file.write_bytes(converter.convert())
    except Exception as error:
        if missing := re.findall(r"'tf\.(\w+)' op is neither a custom op nor a flex", str(error)):
            named = re.search(rf'"{missing[0]}:", (?:callsite\()?"([^"@]+)', str(error))
            return [(missing[0], named[1] if named else "")]
        raise
    return []


def _operations(graph: Any) -> Iterator[Any]:
    """Those of a graph, and of the branches and loop bodies that it holds."""
    for op in graph.get_operations():
        yield op
        for name in ("_true_graph", "_false_graph", "_body_graph"):
            if hasattr(op, name):
                yield from _operations(getattr(op, name))


def _site_of(op: Any) -> Site | None:
    """The innermost line of the user's that made an operation, inside the model's call."""
    for frame in reversed(list(op.traceback or ())):
        if frame.filename == __file__:
            break
        if not is_library(frame.filename) and Site(frame.filename, frame.lineno).text:
            return Site(frame.filename, frame.lineno)
    return None


def _no_translation(model: Any, graph: Any, kind: str, name: str, form: str) -> ExportError:
    candidates = [op for op in _operations(graph) if op.type == kind]
    op = max(candidates, key=lambda op: name.endswith(op.name), default=None)
    # An operation's name is the path of the layers that made it. Keras 3 adds a number to each.
    scopes = op.name.split("/")[:-1] if op is not None else []
    names = {layer.name for layer in layers_of(model)[1:]}
    layers = [x for scope in scopes for x in (scope, scope.rpartition("_")[0]) if x in names]
    where = f", in the layer {layers[-1]}" if layers else ""
    return ExportError(
        f"the converter to {form} has no translation of TensorFlow's {kind}{where}",
        (_site_of(op) if op is not None else None) or call_site(model),
        "compute this with other operations, or try the other format",
    )


def _untraceable(model: Any, job: Job, error: Exception) -> ExportError:
    inputs = job.signature.inputs
    sizes = [
        f"{x.name}.shape[{n}]" for x in inputs for n, size in enumerate(x.shape) if size is None
    ]
    advice = "use keras.ops.shape for sizes and keras.ops.cond for branches, and no NumPy"
    if lengths := [size for size in sizes if not size.endswith("[0]")] or sizes:
        advice += f"; or fix a size that never changes, as in static=[{lengths[0]!r}]"
    cause, site = cause_of(error).partition(". ")[0], user_site_of(error)
    if site is None or "__autograph_generated" in site.file:
        site = call_site(model)
    return ExportError(f"TensorFlow cannot trace the model: {cause}", site, advice)


@contextmanager
def _quiet(*names: str) -> Iterator[None]:
    """The converters log errors for an attempt that the next one may make good."""
    levels = {logger: logger.level for logger in map(logging.getLogger, names)}
    for logger in levels:
        logger.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        for logger, level in levels.items():
            logger.setLevel(level)
