"""What a call of the model may change: seeds, counters and recurrent states."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from suture.exporter.errors import ExportError
from suture.exporter.keras_models.eager import EagerModel, call_site, layers_of
from suture.exporter.keras_models.signature import Arrays, to_array
from suture.exporter.keras_models.verification import difference

_MANY_CALLS = 1_000_000


@contextmanager
def state_kept(model: Any) -> Iterator[None]:
    """Restore the state afterwards, and refuse a stateful recurrent layer."""
    for layer in layers_of(model):
        if getattr(layer, "stateful", False) and hasattr(layer, "states"):
            raise ExportError(
                f"the layer {layer.name} is stateful, so its result depends on earlier calls",
                advice="take the state as an input, with initial_state and return_state=True",
            )
    saved = _state(model)
    try:
        yield
    finally:
        for variable, value in saved:
            variable.assign(value)


def refuse_drift(model: Any, eager: EagerModel, arrays: Arrays) -> None:
    """A file has no state. Refuse a model whose result would follow a counter in the long run."""
    before, outputs = _state(model), eager.outputs(arrays)
    for variable, old in before:
        new = to_array(variable.numpy())
        if old.dtype.kind not in "fiu" or np.array_equal(old, new, equal_nan=True):
            continue
        variable.assign(old + _MANY_CALLS * (new - old))
        later = eager.outputs(arrays)
        variable.assign(new)
        if any(difference(later[path], outputs[path])[0] > 1 for path in outputs):
            raise ExportError(
                f"each call changes the weight {variable.name}, and the result depends on it",
                call_site(model),
                "change it only if training is true, or take it as an input and return it",
            )


def _state(model: Any) -> list[tuple[Any, Any]]:
    try:
        variables = model.non_trainable_variables
    except ValueError:  # tf-keras, for a model that has not yet made its weights
        return []
    return [(variable, to_array(variable.numpy()).copy()) for variable in variables]
