"""An export is used with a size that was not declared dynamic.

ONNX files, exported programs and SavedModels take only the example's shapes, unless an axis is
declared dynamic. The finding is at the export, and is made when the script then feeds another size.
If the model could not take that size either, the repair is not proved and the input is at fault.

## Faulty

```python
import onnxruntime
import torch

model = torch.nn.Linear(3, 1).eval()
torch.onnx.export(model, torch.ones(1, 3), "m.onnx", dynamo=False, input_names=["x"])
onnxruntime.InferenceSession("m.onnx").run(None, {"x": torch.ones(8, 3).numpy()})
```

## Repaired

```python
import onnxruntime
import torch

model = torch.nn.Linear(3, 1).eval()
torch.onnx.export(
    model, torch.ones(1, 3), "m.onnx", dynamo=False, input_names=["x"], dynamic_axes={"x": [0]}
)
onnxruntime.InferenceSession("m.onnx").run(None, {"x": torch.ones(8, 3).numpy()})
```
"""

from __future__ import annotations

import ast
import dataclasses
import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass

from suture.core.edit import Repair
from suture.core.finding import Finding, Severity, Stage
from suture.core.phrases import listing
from suture.edits.editing import name_with_import, set_keyword
from suture.evidence.process import Process
from suture.frameworks.errors import exporting as wordings
from suture.frameworks.wording import first_match
from suture.probe.evidence import exports as evidence
from suture.probe.evidence.exports import Example, Export
from suture.probe.evidence.training import Update
from suture.proofs.permits import OTHER_EXPORTER
from suture.proofs.trial import Trial, Unproved
from suture.rules.exporting.helpers.export_proof import prove_export
from suture.rules.exporting.helpers.export_records import (
    export_place,
    exporter_name,
    successful_exports,
)
from suture.rules.exporting.helpers.exporter_edits import ExportCall, export_call, use_suture_export
from suture.rules.rule import Rule
from suture.source.syntax import call_argument

_PROGRAM_ERRORS = (wordings.PROGRAM_SIZE_GUARD, wordings.PROGRAM_INPUT_SIZE)


@dataclass(frozen=True)
class FixedAxes:
    """An export from PyTorch, and the size at which it fixes each of the rejected axes."""

    export: Export
    sizes: dict[int, int]


@dataclass(frozen=True)
class FixedSignature:
    """A SavedModel, for which there is no repair."""

    export: Export


Details = FixedAxes | FixedSignature


def find(process: Process) -> Iterator[Finding[Details]]:
    message = "\n".join(error.message for error in process.errors)
    yield from _in_saved_model(process, message)
    if match := wordings.ONNX_INPUT_SIZES.search(message):
        axes = re.finditer(wordings.ONNX_AXIS_SIZE.pattern, message)
        sizes = {int(each["axis"]): int(each["size"]) for each in axes}
        yield from _in_torch_export(process, evidence.ONNX, match["input"], sizes)
    elif match := first_match(message, *_PROGRAM_ERRORS):
        sizes = {int(match["axis"]): int(match["size"])}
        yield from _in_torch_export(process, evidence.PROGRAM, match["input"], sizes)


def _in_torch_export(
    process: Process, how: str, input_name: str, sizes: dict[int, int]
) -> Iterator[Finding[Details]]:
    """The finding for the last export that has an example with the expected sizes."""
    if not sizes:
        return
    for export in reversed(successful_exports(process, how)):
        examples = [
            example
            for example in export.examples
            if all(_has_size(example, axis, size) for axis, size in sizes.items())
        ]
        where = export_place(process, export)
        if not examples or where is None:
            continue
        example = next((e for e in examples if input_name in (e.input_name, e.name)), examples[0])
        axes = listing([f"{size} on axis {axis}" for axis, size in sizes.items()])
        yield RULE.finding(
            Severity.ERROR,
            where.location,
            f"{exporter_name(export)} fixes {example.name} at {axes}, "
            "but the script feeds it another size",
            label="no dynamic size is declared for that",
            help="declare the axis dynamic, or feed inputs of the example's shape",
            crash=True,
            details=FixedAxes(export, sizes),
        )
        return


def _in_saved_model(process: Process, message: str) -> Iterator[Finding[Details]]:
    match = wordings.SAVED_MODEL_INPUT_SHAPE.search(message)
    exports = successful_exports(process, evidence.SAVED_MODEL)
    if match is None or not exports:
        return
    actual, expected = match["actual"], match["expected"]
    have_same_rank = actual.count(",") == expected.count(",")
    where = export_place(process, exports[-1])
    if have_same_rank and where is not None:
        yield RULE.finding(
            Severity.ERROR,
            where.location,
            f"the SavedModel takes only {expected}, but the script feeds it {actual}",
            label="this fixes every size but the batch's, unless it is given a signature",
            help="give it an input signature with None for the axis, or feed that shape",
            crash=True,
            details=FixedSignature(exports[-1]),
        )


def _has_size(example: Example, axis: int, size: int) -> bool:
    shape = example.shape or []
    return axis < len(shape) and shape[axis] == size


def repairs(finding: Finding[Details], process: Process) -> Iterator[Repair]:
    details = finding.details
    found = export_call(process, details.export)
    if not isinstance(details, FixedAxes) or found is None:
        return
    export = details.export
    axes = [_axes_to_declare(example, details.sizes) for example in export.examples]
    candidates = itertools.chain(
        _set_dynamic_axes(found, export, axes),
        _set_dynamic_shapes(found, export, axes),
        use_suture_export(process, export),
    )
    choice = ""
    if not all(_is_made_for_any(process, axis, size) for axis, size in details.sizes.items()):
        choice = "the model ran at only one size, so what the file is fed may be wrong"
    yield from (dataclasses.replace(repair, choice=choice) for repair in candidates)


def _is_made_for_any(process: Process, axis: int, size: int) -> bool:
    """Whether the model itself ran on another size. One that never trained takes any batch."""
    if axis == 0 and not process.all(Update):
        return True
    outermost = (call for call in process.calls.values() if call.parent < 0)
    models = (call for call in outermost if process.layers[call.layer].role != "loss")
    shapes = [process.graph[n].shape or [] for call in models for n in call.inputs[:1]]
    return any(len(shape) > axis and shape[axis] != size for shape in shapes)


def _axes_to_declare(example: Example, sizes: dict[int, int]) -> list[int]:
    """An input that has a rejected size too, such as the batch's, has to vary along with it."""
    shared = [axis for axis, size in sizes.items() if _has_size(example, axis, size)]
    return sorted({*example.dynamic, *shared})


def _set_dynamic_axes(found: ExportCall, export: Export, axes: list[list[int]]) -> Iterator[Repair]:
    """`dynamic_axes` is ONNX's option. It refers to inputs by their names in the file."""
    source, call = found
    inputs = [(e.input_name, own) for e, own in zip(export.examples, axes, strict=True) if own]
    are_named = all(name for name, _ in inputs)
    if export.how != evidence.ONNX or not are_named or call_argument(call, "dynamic_shapes"):
        return
    try:
        declared = ast.literal_eval(call_argument(call, "dynamic_axes") or "{}")
        outputs = ast.literal_eval(call_argument(call, "output_names") or "[]")
    except ValueError:
        return  # they are not written out in the call
    if not all(isinstance(value, dict) for value in declared.values()):
        return
    for name, own in inputs:
        for axis in own:
            axis_name = "batch" if axis == 0 else f"size_{axis}"
            declared.setdefault(name, {}).setdefault(axis, axis_name)
    if any(0 in own for own in axes):
        for name in outputs:
            declared.setdefault(name, {}).setdefault(0, "batch")
    text = repr(declared).replace("'", '"') if '"' in source.text else repr(declared)
    yield Repair("declare the axis dynamic", (set_keyword(source, call, "dynamic_axes", text),))


def _set_dynamic_shapes(
    found: ExportCall, export: Export, axes: list[list[int]]
) -> Iterator[Repair]:
    """`dynamic_shapes` is the option of `torch.export`. It has an item for each argument."""
    has_nested_inputs = not all(example.name.isidentifier() for example in export.examples)
    has_dynamic_axes = any(example.dynamic for example in export.examples)
    if export.traces or has_nested_inputs or has_dynamic_axes:
        return
    source, call = found
    dynamic, imports = name_with_import(source, "torch.export.Dim.DYNAMIC", call)
    items = []
    for own in axes:
        entries = ", ".join(f"{axis}: {dynamic}" for axis in own)
        items.append("{" + entries + "}" if own else "None")
    text = f"({items[0]},)" if len(items) == 1 else f"({', '.join(items)})"
    edit = set_keyword(source, call, "dynamic_shapes", text)
    yield Repair("declare the axis dynamic", (edit, *imports))


def prove(trial: Trial[Details]) -> str:
    if trial.after.errors:
        raise Unproved("the script still fails")
    return prove_export(trial, trial.finding.details.export)


RULE: Rule[Details] = Rule[Details](
    "fixed-input-size",
    Stage.EXPORT,
    __doc__,
    in_run=find,
    errors=(wordings.ONNX_INPUT_SIZES, *_PROGRAM_ERRORS, wordings.SAVED_MODEL_INPUT_SHAPE),
    repairs=repairs,
    proof=prove,
    may_change=OTHER_EXPORTER,
)
