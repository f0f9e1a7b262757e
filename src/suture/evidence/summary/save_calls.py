"""Finds the calls in a file that save or export a model, and that the probe would record.

A call is listed only if it cannot run without leaving a record. Otherwise the lack of one would
not show that it did not run.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from suture.core.finding import Stage
from suture.evidence import weight_arrays
from suture.source import objects
from suture.source.files import Source
from suture.source.names import canonical
from suture.source.syntax import call_argument, dotted_name, last_name, statement_of
from suture.source.tracer import Tracer

# Text that a file with such a call has, to spare the others from being parsed.
MENTION = re.compile(r"save|export|Checkpoint|jit|pickle")

_FUNCTIONS = {
    Stage.SAVE: r"torch\.(serialization\.|jit\.|export\.)?save"
    r"|safetensors\.torch\.save_(file|model)|keras\.(models|saving)\.save_model",
    Stage.EXPORT: r"torch\.(onnx|export)\.export|torch\.jit\.(script|trace|trace_module)"
    r"|tensorflow\.saved_model\.save|suture\.export",
}
_CALLBACKS = r"(keras|pytorch_lightning|lightning\.pytorch)\.callbacks\.(\w+\.)?ModelCheckpoint"
# Each method that saves, with the classes that have it.
_METHODS = {
    "save": r"tensorflow\.train\.Checkpoint(Manager)?",
    "write": r"tensorflow\.train\.Checkpoint",
    "save_model": r"transformers\.(Seq2Seq)?Trainer",
    "save_checkpoint": r"(pytorch_lightning|lightning(\.pytorch)?)\.Trainer",
    "save_state": r"accelerate\.Accelerator",
}
_KERAS_METHODS = {"save": Stage.SAVE, "save_weights": Stage.SAVE, "export": Stage.EXPORT}


@dataclass(frozen=True)
class SaveCall:
    """`is_callback` means that the call only sets up a callback, which saves later."""

    node: ast.Call
    stage: Stage
    is_callback: bool = False


@dataclass(frozen=True)
class Models:
    """The names of the variables that a run showed to hold whole models."""

    keras: Collection[str]
    any_framework: Collection[str]


def save_calls(source: Source, models: Models, is_cell: bool) -> Iterator[SaveCall]:
    """A notebook's cell uses the imports of earlier cells, so its names are read as written."""
    for node in source.nodes(ast.Call):
        name = canonical(source, node.func)
        function = name or (dotted_name(node.func) if is_cell else "")
        for stage, pattern in _FUNCTIONS.items():
            if re.fullmatch(pattern, function):
                yield SaveCall(node, stage)
        if function == "pickle.dump" and _dumps_a_model(node, models):
            yield SaveCall(node, Stage.SAVE)
        if weight_arrays.FUNCTIONS.fullmatch(function) and _writes_arrays_of_a_model(source, node):
            yield SaveCall(node, Stage.SAVE)
        if re.fullmatch(_CALLBACKS, name):
            yield SaveCall(node, Stage.SAVE, is_callback=True)
        method_stage = None if name else _stage_of_method(source, node, models)
        if method_stage is not None and not _is_tried(source, node):
            yield SaveCall(node, method_stage)


def _dumps_a_model(call: ast.Call, models: Models) -> bool:
    """A `dump` that was imported by name before the framework is not the watched function."""
    dumped = call_argument(call, "obj", 0)
    if dumped is None or not isinstance(call.func, ast.Attribute):
        return False
    if isinstance(dumped, ast.Call) and isinstance(dumped.func, ast.Attribute):
        return last_name(dumped) in ("state_dict", "get_weights")
    return bool(dotted_name(dumped)) and last_name(dumped) in models.any_framework


def _writes_arrays_of_a_model(source: Source, call: ast.Call) -> bool:
    """As with `dump`, a function that was imported by name may be unwatched."""
    return isinstance(call.func, ast.Attribute) and weight_arrays.writes_weights(source, call)


def _stage_of_method(source: Source, call: ast.Call, models: Models) -> Stage | None:
    """Images, tokenizers and arrays have methods of these names too, so the receiver decides."""
    if not isinstance(call.func, ast.Attribute):
        return None
    method, receiver = call.func.attr, call.func.value
    variable = last_name(receiver) if dotted_name(receiver) else ""
    if method in _METHODS and _is_made_by(source, receiver, _METHODS[method]):
        return Stage.SAVE
    if method == "save_pretrained":
        return Stage.SAVE if variable in models.any_framework else None
    if method not in _KERAS_METHODS:
        return None
    if method == "export" and call_argument(call, "format", 1) is not None:
        return None  # only a SavedModel is sure to be recorded
    if variable in models.keras or objects.kind_of(source, receiver) == objects.KERAS_MODEL:
        return _KERAS_METHODS[method]
    return None


def _is_made_by(source: Source, value: ast.expr, classes: str) -> bool:
    return all(
        isinstance(origin.node, ast.Call)
        and re.fullmatch(classes, canonical(origin.source, origin.node.func))
        for origin in Tracer().origins(source, value)
    )


def _is_tried(source: Source, call: ast.Call) -> bool:
    """Whether a `try` may hide that the method refused its arguments before it began to save."""
    statement = statement_of(source, call)
    outer = source.parents.get(statement) if statement else None
    return isinstance(outer, ast.Try) and bool(outer.handlers) and statement in outer.body
