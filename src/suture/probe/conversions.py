"""Follows one conversion to ONNX or LiteRT through the converters that it goes through.

`model.export` calls tf2onnx or `TFLiteConverter`, and that saves a SavedModel. The outermost call
is the export, and the inner ones add what they know to it.
"""

from __future__ import annotations

import importlib.util
import os
import sys
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Callable, Iterable

from .evidence import exports as evidence
from .evidence.conversions import Conversion, Untranslated
from .evidence.exports import Export
from .patches import Patch
from .watch import Observation

if TYPE_CHECKING:
    from .session import Probe

_FIRST_ID = 2000  # above the exports of torch and the SavedModels
_MAX_CONVERSIONS = 16
_MAX_MODELS = 256


@dataclass
class Converted:
    """A conversion, with what a trial needs to check it."""

    export: Export
    record: Conversion
    model: Any = None  # a Keras model
    function: Any = None  # or else a `tf.function` or a concrete one
    specs: Any = None  # the inputs of that function, unless it is concrete
    saved_model: str = ""  # or else a folder
    content: Any = None  # the file, as bytes or as an ONNX message, unless it is only on disk
    has_other_layout: bool = False  # the file's axes are in another order than the model's
    samples: list[list[Any]] = field(default_factory=list)  # the first of the calibration


class Conversions:
    def __init__(self, probe: Probe) -> None:
        self._probe = probe
        self._budget = probe.budgets.new(_MAX_CONVERSIONS, "exports")
        self._count = 0
        self._origins: dict[str, Untranslated] = {}  # by the type of operation
        self._trained: dict[tuple[str, str], int] = {}
        self._folders: dict[str, int] = {}  # the trained model in each SavedModel
        self.current: Converted | None = None
        self.patches: list[Patch] = []  # applied only during a conversion
        self.listeners: list[Callable[[Converted], object]] = []  # told of each that succeeds

    def new_export(self, how: str, model: Any, path: Any) -> Export | None:
        site = self._probe.sites.here()
        if not self._budget.take(site):
            return None
        self._count += 1
        export = Export(_FIRST_ID + self._count, how, site, type(model).__name__)
        export.file = os.fspath(path) if isinstance(path, (str, os.PathLike)) else ""
        return export

    def observe(
        self,
        how: str,
        converter: str,
        model: Any,
        path: Any = None,
        ended: Callable[[Converted, Any], None] | None = None,
    ) -> Observation:
        """Observe one converter's call. `ended` gets the conversion and that call's outcome."""
        if self.current is not None:
            converted = self.current
            outcome = yield
            if ended is not None:
                ended(converted, outcome)
            return
        export = self.new_export(how, model, path)
        if export is None:
            return
        converted = self.current = Converted(export, Conversion(export.id, converter))
        for patch in self.patches:
            patch.apply()
        try:
            outcome = yield
            self._describe_model(converted, model)
            if ended is not None:
                ended(converted, outcome)
        finally:
            self.current, self._origins = None, {}
            for patch in self.patches:
                patch.undo()
        export.failed = outcome.error is not None
        if how == evidence.TO_ONNX:
            converted.record.has_runtime = is_installed("onnxruntime")
        self._probe.emit(converted.record)
        self._probe.emit(export)
        if not export.failed:
            for listener in self.listeners:
                listener(converted)

    def _describe_model(self, converted: Converted, model: Any) -> None:
        if not self._is_layer(model):
            converted.export.kind = "a function"
            return
        converted.model, registry = model, self._probe.registry
        converted.export.layer = registry.layer(model).id
        converted.record.trained_model = self.trained_model(model)
        for layer in getattr(model, "_flatten_layers", tuple)():  # private; not before Keras 2.3
            if vars(layer).get("unroll") is False:
                converted.record.recurrent_layers.append(registry.layer(layer).id)

    def _is_layer(self, value: Any) -> bool:
        return self._probe.registry.family(value) is not None

    def note_trained(self, model: Any) -> None:
        if len(self._trained) < _MAX_MODELS:
            self._trained[type(model).__name__, model.name] = self._probe.registry.layer(model).id

    def trained_model(self, model: Any) -> int:
        """The trained model whose inputs this one takes, or -1.

        One that is loaded from its file is a new object, with the same class and name. It may also
        be wrapped, to fix the batch size or to add a softmax.
        """
        found = self._trained.get((type(model).__name__, getattr(model, "name", "")), -1)
        inputs = getattr(model, "inputs", None)
        if found >= 0 or not isinstance(inputs, list) or len(inputs) != 1:
            return found
        steps = getattr(model, "operations", None) or getattr(model, "layers", ())
        first = next((step for step in steps if type(step).__name__ != "InputLayer"), None)
        return self.trained_model(first)

    def note_saved(self, export: Export, model: Any) -> None:
        if export.file and self._is_layer(model):
            self._folders[os.path.abspath(export.file)] = self.trained_model(model)

    def model_in(self, folder: str) -> int:
        return self._folders.get(os.path.abspath(folder), -1)

    def operation_made(self, graph: Any, op_type: str, *args: Any, **kwargs: Any) -> None:
        """Note which layer makes the first operation of each type."""
        if self.current is None or op_type in self._origins:
            return
        frame: Any = sys._getframe(1)
        while frame is not None:
            code = frame.f_code
            is_call = code.co_name == "__call__" and code.co_varnames[:1] == ("self",)
            if is_call and self._is_layer(frame.f_locals.get("self")):
                layer = self._probe.registry.layer(frame.f_locals["self"]).id
                self._origins[op_type] = Untranslated(op_type, layer, self._probe.sites.here())
                return
            frame = frame.f_back

    def note_untranslated(self, converted: Converted, op_types: Iterable[str]) -> None:
        converted.record.untranslated = [
            self._origins.get(name) or Untranslated(name) for name in dict.fromkeys(op_types)
        ]


def conversions(probe: Probe) -> Conversions:
    return probe.shared(Conversions)


def is_installed(name: str) -> bool:
    try:
        return importlib.util.find_spec(name) is not None
    except (ImportError, ValueError):
        return False
