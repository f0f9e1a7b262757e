"""Runs the Keras model itself, as the reference for its file."""

from __future__ import annotations

import inspect
import re
import sys
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np

from suture.exporter import progress
from suture.exporter.errors import Site, is_library, summarize
from suture.exporter.keras_models.signature import Arrays, Signature, to_array
from suture.exporter.keras_models.structures import Path, leaves


def is_keras_3(model: Any) -> bool:
    return any(kind.__module__ == "keras.src.layers.layer" for kind in type(model).__mro__)


def backend_of(model: Any) -> str:
    return str(sys.modules["keras"].backend.backend()) if is_keras_3(model) else "tensorflow"


def layers_of(model: Any) -> list[Any]:
    """The model, and every layer inside it. No public method reaches those of a custom layer."""
    return list(model._flatten_layers())


def call_site(model: Any) -> Site | None:
    """The first line of the model's `call`, if the user wrote it."""
    code = getattr(inspect.unwrap(model.call), "__code__", None)
    if code is None or is_library(code.co_filename):
        return None
    return Site(code.co_filename, code.co_firstlineno)


def cause_of(error: Exception) -> str:
    """Keras and AutoGraph put lines of their own before the cause."""
    causes = re.findall(r"\x1b\[1m(.+)|^ {4}(\w+Error: .+)", str(error), re.MULTILINE)
    return "".join(causes[-1]).replace("\x1b[0m", "") if causes else summarize(error)


def infer(model: Any, signature: Signature, tensors: Sequence[Any]) -> list[tuple[Path, Any]]:
    """Call the model for inference, and return its outputs with their paths."""
    return list(leaves(model(*signature.arguments(tensors), training=False)))


class EagerModel:
    def __init__(self, model: Any, signature: Signature) -> None:
        self._model, self._signature = model, signature

    def outputs(self, arrays: Arrays) -> dict[Path, Any]:
        progress.check()
        if is_keras_3(self._model):
            to_tensor = sys.modules["keras"].ops.convert_to_tensor
        else:
            to_tensor = sys.modules["tensorflow"].convert_to_tensor
        is_torch = backend_of(self._model) == "torch"
        with sys.modules["torch"].no_grad() if is_torch else nullcontext():
            found = infer(self._model, self._signature, [to_tensor(x.copy()) for x in arrays])
        return {path: to_array(tensor) for path, tensor in found}

    def try_outputs(self, arrays: Arrays) -> Arrays | None:
        """Return None if the model rejects the input, or gives no finite answer to it."""
        try:
            outputs = list(self.outputs(arrays).values())
        except Exception:  # Each back end has its own errors.
            return None
        return None if any(np.isnan(x).any() or not x.size for x in outputs) else outputs
