"""Compares a file, in its real runtime, with the Keras model."""

from __future__ import annotations

import math
import pickle
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from suture.exporter.errors import ExportError
from suture.exporter.keras_models import subprocesses
from suture.exporter.keras_models.derived_inputs import Case
from suture.exporter.keras_models.eager import EagerModel
from suture.exporter.keras_models.job import ONNX, Job
from suture.exporter.keras_models.signature import Arrays

# As for PyTorch models: an element may be off by the first share of itself, plus the second of a
# typical value of its tensor, which counts as at least the third.
_RELATIVE_TOLERANCE, _SCALE_TOLERANCE, _MIN_SCALE = 1e-3, 1e-4, 0.1
_HALF_PRECISION_SLACK = 20
_ROUNDING = 1e-6
"""The relative change of an input that stands for rounding errors: about 8 units in float32."""
_MAX_MESSAGE_LENGTH = 300


@dataclass(frozen=True)
class Expected:
    case: Case
    outputs: Arrays
    is_example: bool


@dataclass(frozen=True)
class Verified:
    compared: int
    excused: int
    largest_error: float
    """On the examples."""
    outputs: list[Arrays]
    """The file's, for each input."""


def verify(job: Job, model: EagerModel, expected: list[Expected], is_half: bool) -> Verified:
    """Raise ExportError unless the file gives the model's outputs on every input."""
    runtime = "onnxruntime" if job.format == ONNX else "LiteRT"
    names = [each.name for each in job.signature.inputs]
    feeds = [dict(zip(names, each.case.arrays, strict=True)) for each in expected]
    request = pickle.dumps((job.format == ONNX, str(job.file.absolute()), feeds))
    replies = subprocesses.ask([str(Path(__file__).with_name("worker.py"))], request, {})
    loaded, *results = [*replies, "it crashed, or did not end"]
    if isinstance(loaded, str):
        raise ExportError(f"{runtime} cannot load the file: {_brief(loaded)}")
    slack = _HALF_PRECISION_SLACK if is_half else 1
    excused, largest = 0, 0.0
    example = expected[0].case.arrays
    outputs: list[Arrays] = []
    for each, result in zip(expected, results, strict=False):
        if isinstance(result, str) and each.case.may_fail:
            continue
        if isinstance(result, str):
            reason = f"the file fails in {runtime} on {each.case.label}: {_brief(result)}"
            raise ExportError(reason, advice=_advice(job, each.case.arrays, example))
        outputs.append([result[name] for name in job.output_names])
        is_excused = False
        for index, (actual, wanted) in enumerate(zip(outputs[-1], each.outputs, strict=True)):
            ratio, error, detail = difference(actual, wanted)
            if each.is_example:
                largest = max(largest, error)
            if ratio <= slack:
                continue
            if each.is_example or not _is_unstable(model, each, index, ratio):
                name = job.output_names[index]
                reason = f"on {each.case.label}, the file's {name} {detail}"
                raise ExportError(reason, advice=_advice(job, each.case.arrays, example))
            is_excused = True
        excused += is_excused
    if 3 * excused > len(expected):
        raise ExportError(f"the model is too unstable to compare on {excused} inputs")
    return Verified(len(outputs) - excused, excused, largest, outputs)


def difference(actual: Any, expected: Any) -> tuple[float, float, str]:
    """The largest error as a multiple of the tolerance, the largest absolute one, and words."""
    if actual.shape != expected.shape:
        shapes = f"has shape {list(actual.shape)} where the model gives {list(expected.shape)}"
        return math.inf, math.inf, shapes
    differs = (actual != expected) & ~((actual != actual) & (expected != expected))
    if not differs.any():
        return 0.0, 0.0, ""
    a, b = (np.asarray(x[differs], np.float64) for x in (actual, expected))
    with np.errstate(all="ignore"):
        scale = max(np.quantile(np.abs(np.nan_to_num(b, posinf=0, neginf=0)), 0.75), _MIN_SCALE)
        allowed = _RELATIVE_TOLERANCE * np.abs(b) + _SCALE_TOLERANCE * scale
        errors = np.abs(a - b)
        ratios = np.nan_to_num(errors / allowed, nan=math.inf, posinf=math.inf)
    worst = ratios.argmax()
    ratio = math.inf if expected.dtype.kind in "iub" else float(ratios[worst])
    return ratio, float(errors.max()), f"holds {a[worst]:.6g} where the model gives {b[worst]:.6g}"


def _is_unstable(model: EagerModel, expected: Expected, index: int, ratio: float) -> bool:
    """Whether rounding errors in the input move that output of the model about as far."""
    generator = np.random.default_rng(0)

    def nudged(array: Any) -> Any:
        # Whole numbers may be indices, which a nudge would change when they are cast.
        if array.dtype.kind != "f" or not (array % 1).any():
            return array
        return (array * generator.normal(1, _ROUNDING, array.shape)).astype(array.dtype)

    for _ in range(4):
        outputs = model.try_outputs([nudged(array) for array in expected.case.arrays])
        if outputs and 2 * difference(outputs[index], expected.outputs[index])[0] >= ratio:
            return True
    return False


def _advice(job: Job, failed: Arrays, example: Arrays) -> str:
    varying = [
        f"{each.name}.shape[{axis}]"
        for each, array, first in zip(job.signature.inputs, failed, example, strict=True)
        for axis, size in enumerate(array.shape)
        if size != first.shape[axis]
    ]
    if not varying:
        return "try the other format"
    return f"try the other format, or fix the sizes that never change: static={varying}"


def _brief(message: str) -> str:
    """Leave out the path of the scratch file, and onnxruntime's codes."""
    text = message.strip().rpartition("Status Message: ")[2].rpartition(" failed:")[2]
    return text.partition("\n")[0][:_MAX_MESSAGE_LENGTH]
