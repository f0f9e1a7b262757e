"""Keeps some rows of what each Keras model is given, to run its converted file on."""

from __future__ import annotations

import itertools
import sys
from typing import TYPE_CHECKING, Any, NamedTuple

from ..probe.keras.arrays import flatten
from ..probe.keras.model_inputs import ModelCall
from ..probe.summaries import as_numpy
from ..probe.tensorflow import datasets

if TYPE_CHECKING:
    from ..probe.session import Probe

_ROWS = 16
_MAX_VALUES = 4_000_000  # in all the rows of one input
_MAX_MODELS = 8
_UNKNOWN_SIZE = 4
_DRAWN_BATCHES = 8
_MIN_DRAWN_ROWS = 8  # fewer would not show how much the outputs vary


class Rows(NamedTuple):
    arrays: list[Any]  # one for each input, with the rows along its first axis
    keys: list[Any]  # if the model was given a dict
    origin: str  # such as "training"
    is_typical: bool  # whether a quantised file has to be right on them


class TypicalInputs:
    def __init__(self, probe: Probe) -> None:
        self._probe = probe
        self._rows: dict[int, Rows] = {}  # by the model's layer id
        self._pipelines: dict[int, Any] = {}  # of training, where its rows cannot be computed

    def called(self, call: ModelCall) -> None:
        """The latest training counts. Any other call may be on a dummy, or on raw data."""
        model = self._probe.registry.layer(call.model).id
        is_known = model in self._rows or model in self._pipelines
        if call.number or (call.is_evaluation and is_known):
            return
        data: Any = call.arguments.get("x")
        if _is_dataset(data):
            arrays, spec = datasets.input_rows(data), data.element_spec
            inputs = spec[0] if isinstance(spec, tuple) else spec
        else:
            arrays, inputs = [as_numpy(array) for array in flatten(data)], data
        self._rows.pop(model, None)
        self._pipelines.pop(model, None)
        rows = _some_rows(arrays, inputs, call.is_evaluation)
        if rows is not None:
            self._rows[model] = rows
        elif not call.is_evaluation and _can_be_read_again(data):
            self._pipelines[model] = data
        for kept in (self._rows, self._pipelines):
            if len(kept) > _MAX_MODELS:
                del kept[next(iter(kept))]

    def of(self, *models: int) -> Rows | None:
        """This may read a few batches of a pipeline, so call it unobserved."""
        for model in models:
            if model in self._pipelines:
                rows = _drawn_rows(self._pipelines.pop(model))
                if rows is not None:
                    self._rows[model] = rows
            if model in self._rows:
                return self._rows[model]
        return None


def _is_dataset(data: Any) -> bool:
    return hasattr(type(data), "element_spec") and hasattr(type(data), "batch")


def _can_be_read_again(data: Any) -> bool:
    """A generator would lose the batches that are taken from it."""
    if _is_dataset(data):
        return not datasets.is_generated(data)
    # A `PyDataset`, or a `Sequence` of Keras 2.
    return all(hasattr(type(data), name) for name in ("on_epoch_end", "__getitem__", "__len__"))


def _drawn_rows(data: Any) -> Rows | None:
    batches = iter(data) if _is_dataset(data) else (data[n] for n in range(len(data)))
    drawn: list[list[Any]] = []
    inputs, size = None, 0
    for batch in itertools.islice(batches, _DRAWN_BATCHES):
        inputs = batch[0] if isinstance(batch, (tuple, list)) else batch
        arrays: list[Any] = [as_numpy(array) for array in flatten(inputs)]
        if not _are_numbers(arrays):
            return None
        if not drawn or [x.shape[1:] for x in arrays] == [x.shape[1:] for x in drawn[0]]:
            drawn.append([array.copy() for array in arrays])
            size += sum(array.size for array in arrays)
        if size > _MAX_VALUES:
            break
    joined = [sys.modules["numpy"].concatenate(parts) for parts in zip(*drawn)]
    rows = _some_rows(joined, inputs, is_evaluation=False)
    return rows if rows is not None and len(rows.arrays[0]) >= _MIN_DRAWN_ROWS else None


def _are_numbers(arrays: list[Any]) -> bool:
    return bool(arrays) and all(x is not None and x.ndim and x.dtype.kind in "fiub" for x in arrays)


def _some_rows(arrays: list[Any], inputs: Any, is_evaluation: bool) -> Rows | None:
    """`inputs` is the structure that the arrays were flattened from."""
    count = min(map(len, arrays)) if _are_numbers(arrays) else 0
    if not count:
        return None
    wanted = min(count, _ROWS, *(max(_MAX_VALUES // (x[0].size or 1), 2) for x in arrays))
    chosen = sys.modules["numpy"].linspace(0, count - 1, wanted).astype(int)
    keys = sorted(inputs, key=str) if isinstance(inputs, dict) else []
    origin = "evaluation" if is_evaluation else "training"
    return Rows([x[chosen] for x in arrays], keys, origin, not is_evaluation)


def from_calibration(samples: list[list[Any]]) -> Rows:
    numpy = sys.modules["numpy"]
    alike = [x for x in samples if [a.shape for a in x] == [a.shape for a in samples[0]]]
    arrays = [numpy.concatenate(parts)[:_ROWS] for parts in zip(*alike)]
    return Rows(arrays, [], "calibration", False)


def made_up(specs: list[Any]) -> Rows:
    """Floats from 0 to 1, and the integers 0 and 1, which every embedding has."""
    numpy = sys.modules["numpy"]
    generator, arrays = numpy.random.RandomState(0), []
    for spec in specs:
        shape = [_ROWS // 2, *(size or _UNKNOWN_SIZE for size in list(spec.shape)[1:])]
        dtype = numpy.dtype(getattr(spec.dtype, "name", spec.dtype))
        values = generator.rand(*shape)
        arrays.append((values if dtype.kind == "f" else values > 0.2).astype(dtype))
    return Rows(arrays, [], "made-up", False)
