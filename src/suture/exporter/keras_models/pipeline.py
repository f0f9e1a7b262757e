"""One export of a Keras model from end to end: run it, convert it, verify the file, deliver it."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from suture.exporter import progress
from suture.exporter.errors import ExportError, is_library, user_site_of
from suture.exporter.keras_models.derived_inputs import Case, derive
from suture.exporter.keras_models.eager import EagerModel, call_site, cause_of, layers_of
from suture.exporter.keras_models.job import LITERT, ONNX, Job
from suture.exporter.keras_models.routes import routes
from suture.exporter.keras_models.signature import Arrays, read_examples, with_dynamic_axes
from suture.exporter.keras_models.state import refuse_drift, state_kept
from suture.exporter.keras_models.structures import port_names
from suture.exporter.keras_models.thresholds import size_thresholds
from suture.exporter.keras_models.verification import Expected, Verified, difference, verify
from suture.exporter.options import Options
from suture.exporter.output_file import open_destination
from suture.exporter.result import ExportResult, Port

_FORMATS = {".onnx": ONNX, ".tflite": LITERT}
_OPSETS = range(14, 19)
"""Those that tf2onnx supports."""
_MIN_DERIVED = 3


def run(model: Any, examples: Any, path: Any, options: Options) -> ExportResult:
    form = _format_of(path)
    opset = _check_options(options, form)
    signature, rows = read_examples(model, examples, options.input_names)
    with open_destination(path) as target, state_kept(model):
        progress.begin("running the examples")
        eager = EagerModel(model, signature)
        expected, defaults = _run_examples(model, eager, rows)
        refuse_drift(model, eager, rows[0])
        taken = [each.name for each in signature.inputs]
        names = port_names(defaults, options.output_names, "output", taken)
        signature = with_dynamic_axes(
            signature, rows, options.static, lambda arrays: eager.try_outputs(arrays) is not None
        )
        thresholds = size_thresholds(lambda: eager.outputs(rows[0]))
        for case in derive(signature, rows, thresholds, _is_half(model)):
            if (outputs := eager.try_outputs(case.arrays)) is not None:
                expected.append(Expected(case, outputs, is_example=False))
        if len(expected) < len(rows) + _MIN_DERIVED:
            reason = "the model rejects nearly every input but its examples, so no file is verified"
            raise ExportError(reason, call_site(model))
        target.draft.parent.mkdir()
        job = Job(signature, names, form, opset, target.draft)
        verified = _first_verified(model, job, eager, rows, expected)
        return ExportResult(
            path=target.path,
            opset=opset,
            inputs=tuple(Port(x.name, x.dtype, x.shape) for x in signature.inputs),
            outputs=tuple(_output_ports(names, verified)),
            branches=(),
            preconditions=(),
            compared=verified.compared,
            largest_error=verified.largest_error,
            notes=tuple(_notes(job, verified)),
            data_path=target.commit(),
        )


def _format_of(path: Any) -> str:
    """An open file gets ONNX, unless its name says otherwise."""
    if not isinstance(path, str | os.PathLike):
        return _FORMATS.get(Path(str(getattr(path, "name", ""))).suffix.lower(), ONNX)
    if Path(path).suffix.lower() not in _FORMATS:
        raise ExportError(f"cannot write {path}: a Keras model's file ends in .onnx or .tflite")
    return _FORMATS[Path(path).suffix.lower()]


def _check_options(options: Options, form: str) -> int | None:
    """Return the opset."""
    if options.dynamic_axes:
        advice = (
            'every axis that the model lets vary is dynamic; fix one with static=["x.shape[1]"]'
        )
        raise ExportError("named axes are for PyTorch models only", advice=advice)
    if options.dtype is not None:
        advice = "build the model with the dtype policy that the file should have"
        raise ExportError("dtype is for PyTorch models only", advice=advice)
    if form == LITERT:
        if options.opset is not None:
            raise ExportError("a LiteRT file has no opset")
        return None
    if options.opset is not None and options.opset not in _OPSETS:
        raise ExportError(
            f"for Keras, opset must be from {_OPSETS[0]} to {_OPSETS[-1]}, not {options.opset!r}"
        )
    return options.opset or _OPSETS[-1]


def _run_examples(
    model: Any, eager: EagerModel, rows: list[Arrays]
) -> tuple[list[Expected], list[str]]:
    """Return the model's outputs on the examples, and a name for each output."""
    expected = []
    for number, row in enumerate(rows, 1):
        try:
            outputs, again = eager.outputs(row), eager.outputs(row)
        except Exception as error:
            reason = f"the model itself fails on example {number}: {cause_of(error)}"
            raise ExportError(reason, user_site_of(error) or call_site(model)) from error
        if not outputs or any(x.dtype.kind in "OSU" for x in outputs.values()):
            raise ExportError("the model must return tensors of numbers", call_site(model))
        if any(difference(again[path], outputs[path])[0] > 1 for path in outputs):
            raise ExportError(
                "the model gives two results for one input, so no file can be compared with it",
                call_site(model),
                "take random numbers and state as inputs, and do not fix training=True in a layer",
            )
        expected.append(Expected(Case(f"example {number}", row), [*outputs.values()], True))
    return expected, ["_".join(map(str, path)) for path in outputs]


def _first_verified(
    model: Any, job: Job, eager: EagerModel, rows: list[Arrays], expected: list[Expected]
) -> Verified:
    """If every route fails, the first refusal is reported that is not about a library's line."""
    is_half = _is_half(model)
    refusals = []
    for write in routes(model, job, rows):
        try:
            shutil.rmtree(job.file.parent)  # with what an earlier route left there
            job.file.parent.mkdir()
            progress.begin("converting")
            write()
            progress.begin("verifying")
            return verify(job, eager, expected, is_half)
        except ExportError as refusal:
            refusals.append(refusal)
    chosen = min(refusals, key=lambda each: each.site is not None and is_library(each.site.file))
    if is_half and not (chosen.advice or "").startswith("pip install"):
        chosen.advice = (
            "the converters have little support for half precision: build the model with the "
            "float32 policy, and load the weights into that"
        )
    raise chosen


def _is_half(model: Any) -> bool:
    return any("float16" in str(layer.compute_dtype) for layer in layers_of(model))


def _output_ports(names: list[str], verified: Verified) -> Iterator[Port]:
    for name, arrays in zip(names, zip(*verified.outputs, strict=True), strict=True):
        shape = None
        if len({array.ndim for array in arrays}) == 1:
            axes = zip(*(array.shape for array in arrays), strict=True)
            shape = tuple(sizes[0] if len(set(sizes)) == 1 else None for sizes in axes)
        yield Port(name, str(arrays[0].dtype), shape)


def _notes(job: Job, verified: Verified) -> Iterator[str]:
    for each in job.signature.inputs:
        if each.shape and each.shape[0] is not None:
            yield f"the batch size of {each.name} is fixed at {each.shape[0]}"
    if verified.excused:
        yield (
            f"{verified.excused} more inputs were not compared: on them, rounding errors change "
            "the model's own result"
        )
