"""An exporter stops at something in the model that it cannot put into a graph.

`torch.export`, and the ONNX exporter that is built on it, run the model on tensors without values.
Python's `if`, `while` and `int()` cannot evaluate such a tensor, and neither can NumPy.
`nn.Transformer` and its parts read the mask's values, unless they are told whether it is causal.
The finding is at your line, which is hard to find in the exporter's long report. What fails while
TensorFlow traces a SavedModel is reported as in any other graph, by `symbolic-value` and
`unknown-axis`.

A branch becomes `torch.where` only where both arms are single values that are safe to compute.
Otherwise an ONNX export is repaired with `suture.export`, and `torch.export` is left to you.

## Faulty

```python
import torch


class Limit(torch.nn.Module):
    def forward(self, x):
        if x.max() > 1:
            x = x - x.max()
        return x


torch.export.export(Limit(), (torch.ones(3),))
```

## Repaired

```python
import torch


class Limit(torch.nn.Module):
    def forward(self, x):
        return torch.where(x.max() > 1, x - x.max(), x)


torch.export.export(Limit(), (torch.ones(3),))
```
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass

from suture.core.edit import Repair
from suture.core.finding import Finding, Severity, Stage
from suture.edits.editing import set_keyword, wrap
from suture.evidence.places import Place, place
from suture.evidence.process import Process
from suture.evidence.scopes import scope_of
from suture.frameworks.errors import exporting as wordings
from suture.frameworks.wording import Wording, first_match
from suture.probe.evidence.exports import Export
from suture.probe.evidence.process import Error
from suture.proofs.permits import OTHER_EXPORTER
from suture.proofs.trial import Trial
from suture.rules.exporting.helpers.branch_edits import replace_with_where
from suture.rules.exporting.helpers.export_proof import prove_export
from suture.rules.exporting.helpers.export_records import (
    COMPILING_EXPORTERS,
    export_place,
    exported_here,
    exporter_name,
    failed_export,
    is_on_export_line,
)
from suture.rules.exporting.helpers.exporter_edits import export_call, use_suture_export
from suture.rules.exporting.helpers.read_edits import keep_in_graph
from suture.rules.rule import Rule
from suture.source.names import assigned_value
from suture.source.syntax import call_argument, last_name


@dataclass(frozen=True)
class Limitation:
    """Something that an exporter cannot capture, and the messages by which it says so."""

    wordings: tuple[Wording, ...]
    description: str
    remedy: str


@dataclass(frozen=True)
class Refusal:
    export: Export
    where: Place
    limitation: Limitation


_DATA_DEPENDENT = Limitation(
    wordings.DATA_DEPENDENT,
    "Python that depends on a tensor's values",
    "write it with `torch.where`, `torch.cond` or masks; `suture.export` keeps it as it is",
)
_NUMPY = Limitation(
    (wordings.NUMPY_ON_FAKE_TENSOR,), "values that go through NumPy", "compute this with torch"
)
_OPSET = Limitation(
    (wordings.OPERATOR_NOT_IN_OPSET,),
    "an operator that this opset lacks",
    "raise `opset_version`, or do it another way",
)
_NOT_A_TUPLE = Limitation(
    (wordings.ARGS_NOT_A_TUPLE,), "an example that is not in a tuple", "write `(x,)`"
)
# This one is recognised by the library's frame in the traceback, whatever the message.
_CAUSAL_MASK = Limitation(
    (),
    "the Transformer's own test of whether the mask is causal",
    "tell it, with `is_causal` or `tgt_is_causal`",
)
_LIMITATIONS = (
    _DATA_DEPENDENT,
    _NUMPY,
    _OPSET,
    Limitation(
        (wordings.NO_ONNX_TRANSLATION,),
        "an operator that it has no ONNX translation for",
        "do it another way, or pass `custom_translation_table`",
    ),
    _NOT_A_TUPLE,
    Limitation(
        wordings.DYNAMIC_AXIS_FIXED,
        "a dynamic axis whose size the model fixes",
        "declare only the axes that the model lets vary",
    ),
    Limitation(
        (wordings.TRACER_OUTPUT_CONTAINER, wordings.TRACER_CANNOT_INFER_TYPE),
        "a result that is not a tensor or a tuple of them",
        "return a tuple or a named tuple",
    ),
    Limitation(
        (wordings.TYPE_CANNOT_BE_TRACED, wordings.UNSUPPORTED_JIT_TYPE),
        "an argument or a result that is not a tensor",
        "pass tensors only, or use `torch.jit.script`",
    ),
    Limitation(
        (wordings.WEIGHT_AS_CONSTANT,),
        "a weight that the model does not list",
        "trace the module itself, and hold its layers in `nn.ModuleList`",
    ),
    Limitation(
        (
            wordings.MODEL_NOT_BUILT,
            wordings.INPUT_SHAPES_NOT_SET,
            wordings.INPUT_SHAPE_NOT_AVAILABLE,
        ),
        "a model that has never been called, and so has no input shape",
        "call the model on a batch first",
    ),
)
# How a Transformer's parts take a mask, by name or by position, and the hint that goes with it.
_MASK_ARGUMENTS = (
    ("tgt_mask", None, "tgt_is_causal"),
    ("src_mask", None, "src_is_causal"),
    ("mask", None, "is_causal"),
    ("", 1, "is_causal"),
    ("", 2, "tgt_is_causal"),
)


def find(process: Process) -> Iterator[Finding[Refusal]]:
    export = failed_export(process)
    if export is None or export.how in COMPILING_EXPORTERS:
        return
    refusal = _find_refusal(process, export)
    if refusal is not None:
        yield RULE.finding(
            Severity.ERROR,
            refusal.where.location,
            f"{exporter_name(export)} cannot capture {refusal.limitation.description}",
            help=refusal.limitation.remedy,
            related=exported_here(process, export, refusal.where),
            crash=True,
            scope=scope_of(process, export),
            details=refusal,
        )


def _find_refusal(process: Process, export: Export) -> Refusal | None:
    for limitation in _LIMITATIONS:
        for error in reversed(process.errors):
            match = first_match(error.message, *limitation.wordings)
            where = _refused_place(process, export, error, match) if match else None
            if where is None:
                continue
            tests_mask = any(frame.endswith("_detect_is_causal_mask") for frame in error.library)
            return Refusal(export, where, _CAUSAL_MASK if tests_mask else limitation)
    return None


def _refused_place(
    process: Process, export: Export, error: Error, match: re.Match[str]
) -> Place | None:
    """The model's line that raised, or else the call of the missing operator, or the export."""
    if error.site and not is_on_export_line(error.site, export):
        where = place(process.sources, error.site)
        statement = where.statement
        if where.source and isinstance(statement, (ast.If, ast.While, ast.Assert)):
            return Place(where.source.location(statement.test), where.source, statement.test)
        return where
    source = process.sources.get(export.site.file) if export.site else None
    groups = match.groupdict()
    # Where a later opset has the operator, the fault is the export's choice of opset.
    if source and groups.get("operator") and not groups.get("opset"):
        calls = [call for call in source.nodes(ast.Call) if last_name(call) == groups["operator"]]
        if len(calls) == 1:
            return Place(source.location(calls[0]), source, calls[0])
    return export_place(process, export)


def repairs(finding: Finding[Refusal], process: Process) -> Iterator[Repair]:
    export, where = finding.details.export, finding.details.where
    limitation = finding.details.limitation
    if limitation is _CAUSAL_MASK:
        yield from _pass_causal_hint(where)
    elif limitation is _NOT_A_TUPLE:
        yield from _put_example_in_tuple(process, export)
    elif limitation is _OPSET:
        yield from _raise_opset(process, export)
    elif limitation is _NUMPY:
        yield from keep_in_graph([where])
    elif limitation is _DATA_DEPENDENT:
        yield from replace_with_where(process, [where], allow_layers=False)
        yield from keep_in_graph([where])
        yield from use_suture_export(process, export)
        yield from replace_with_where(process, [where], allow_layers=True)


def _put_example_in_tuple(process: Process, export: Export) -> Iterator[Repair]:
    found = export_call(process, export)
    example = call_argument(found.call, "args", 1) if found else None
    if found and example:
        yield Repair("put the example in a tuple", (wrap(found.source, example, "(", ",)"),))


def _raise_opset(process: Process, export: Export) -> Iterator[Repair]:
    found = export_call(process, export)
    if found is None:
        return
    matches = (wordings.OPERATOR_NOT_IN_OPSET.search(error.message) for error in process.errors)
    for opset in {match["opset"] for match in matches if match and match["opset"]}:
        edit = set_keyword(found.source, found.call, "opset_version", opset)
        yield Repair(f"export for opset {opset}", (edit,))


def _pass_causal_hint(where: Place) -> Iterator[Repair]:
    """False is right for any mask. True is what torch would have found for its own causal mask."""
    source, call = where.source, where.syntax
    if source is None or not isinstance(call, ast.Call):
        return
    for name, position, hint in _MASK_ARGUMENTS:
        mask = call_argument(call, name, position)
        if mask is not None and call_argument(call, hint) is None:
            is_causal = _is_torchs_causal_mask(assigned_value(source, mask))
            edit = set_keyword(source, call, hint, str(is_causal))
            yield Repair(f"pass {hint}={is_causal}, so that the mask is not read", (edit,))


def _is_torchs_causal_mask(mask: ast.expr) -> bool:
    """As it was made, or only moved. A sum with another mask is no longer that."""
    match mask:
        case ast.Call(ast.Attribute(moved, "to" | "cuda" | "float")):
            return _is_torchs_causal_mask(moved)
    return last_name(mask) == "generate_square_subsequent_mask"


def prove(trial: Trial[Refusal]) -> str:
    return prove_export(trial, trial.finding.details.export)


RULE: Rule[Refusal] = Rule[Refusal](
    "export-refused",
    Stage.EXPORT,
    __doc__,
    in_run=find,
    errors=tuple(wording for limitation in _LIMITATIONS for wording in limitation.wordings),
    repairs=repairs,
    proof=prove,
    may_change=OTHER_EXPORTER,
)
