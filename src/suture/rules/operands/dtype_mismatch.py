"""An operation is given a tensor of a dtype that it does not take, or two of different dtypes.

NumPy makes float64 and the frameworks' weights are float32. An embedding needs integers, and
`torch.Tensor(ids)` makes floats. TensorFlow never promotes dtypes, so the integer step that an
optimiser passes to a schedule has to be cast. The finding is where the tensor got the wrong dtype.

Floats are cast to integers only where they were seen to be whole numbers. An array of Python
objects, which comes from text or ragged rows in a table, is reported but not repaired. The dtypes
of labels in a loss are left to the rules about labels.

## Faulty

```python
import numpy as np
import torch

features = torch.from_numpy(np.random.rand(8, 3))
torch.nn.Linear(3, 1)(features)
```

## Repaired

```python
import numpy as np
import torch

features = torch.from_numpy(np.random.rand(8, 3)).float()
torch.nn.Linear(3, 1)(features)
```
"""

from __future__ import annotations

import ast
from collections.abc import Iterator

from suture.core.edit import as_choices, of_kind
from suture.core.finding import Finding, Stage
from suture.evidence.graph import Graph
from suture.evidence.operations import operation_name
from suture.evidence.process import Process
from suture.frameworks.errors import operands as wordings
from suture.probe.evidence import dataflow as flow
from suture.probe.evidence.process import Value
from suture.proofs.permits import OTHER_PREDICTIONS
from suture.rules.operands.helpers import operand_edits as edits
from suture.rules.operands.helpers.cast_edits import tensorflow_casts, torch_casts
from suture.rules.operands.helpers.dtype_sources import dtype_source
from suture.rules.operands.helpers.expressions import called_package
from suture.rules.operands.helpers.failed_operation import FailedOperation
from suture.rules.operands.helpers.integer_literals import integer_beside_floats
from suture.rules.operands.helpers.loss_weights import weight_of_other_dtype
from suture.rules.operands.helpers.mismatch import (
    Candidates,
    Mismatch,
    crash_findings,
    prove,
    repairs,
)
from suture.rules.operands.helpers.operand_sources import definitions_of
from suture.rules.operands.helpers.operands import Operand
from suture.rules.operands.helpers.slicing import Use, backward_slice, call_at
from suture.rules.rule import Rule
from suture.source.syntax import call_argument

_ERRORS = (
    *wordings.INDEX_DTYPES,
    *wordings.MASK_DTYPES,
    *wordings.TORCH_DTYPES,
    *wordings.TENSORFLOW_DTYPES,
    *wordings.OBJECT_ARRAYS,
    wordings.ONNX_INPUT_DTYPE,
)
_LARGE = 1e4  # beyond this, float32 has at most three decimals
_CANCELLATION = 1e3  # a sum this much smaller than a term keeps only four digits in float32
_NUMPY_NAMES_OF_ONNX_TYPES = {"double": "float64", "float": "float32"}


def find(process: Process) -> Iterator[Finding[Candidates]]:
    return crash_findings(process, RULE, _diagnose)


def _diagnose(failed: FailedOperation) -> Mismatch | None:
    if failed.search(*wordings.OBJECT_ARRAYS):
        return _object_array(failed)
    if match := failed.search(wordings.ONNX_INPUT_DTYPE):
        return _onnx_input(failed, match["actual"], match["expected"])
    if mismatch := integer_beside_floats(failed):
        return mismatch
    # `fit` converts what it is given, so a dtype that fails somewhere inside it is not the data's.
    in_model_method = failed.call is not None and bool(failed.call.method)
    if in_model_method or not failed.search(*_ERRORS):
        return None
    wrong = weight_of_other_dtype(failed) or _wrong_operand(failed)
    return _wrong_dtype(failed, *wrong) if wrong else None


def _wrong_dtype(failed: FailedOperation, operand: Operand, expected: str) -> Mismatch:
    actual = operand.value.dtype
    # A comparison is meant to be boolean. The cast is missing where it is used in arithmetic.
    origin = None if actual == "bool" else dtype_source(failed.process.sources, operand, expected)
    truncates = expected.startswith("int") and "float" in actual
    if truncates and not _holds_whole_numbers(failed, operand):
        casts = []
    elif operand.device:
        casts = torch_casts(operand, origin, expected)
    else:
        casts = tensorflow_casts(operand, origin, expected)
    return Mismatch(
        origin.place if origin else None,
        f"{operand.name('a tensor')} is {actual}, where {failed.name} needs {expected}",
        f"this is {actual}" if origin else "",
        f"convert it to {expected} where it is made",
        as_choices(casts, _other_meaning(failed, operand, expected)),
    )


def _other_meaning(failed: FailedOperation, operand: Operand, expected: str) -> str:
    """Why the same numbers in another dtype may not be what is meant, or ""."""
    value = operand.value
    if "int" in value.dtype and "float" in expected and failed.weight is not None:
        return "whole numbers may be ids or pixels, which need more than a cast"
    if expected == "bool":
        return "the mask may mark what stays or what goes, or be meant to be added"
    if value.dtype == "float64" and _magnitude(value) > _LARGE:
        return f"numbers this large lose their last digits in {expected}"
    if value.dtype == "float64" and _is_small_difference(failed.process.graph, value.node):
        return f"it is a small difference of large numbers, which an earlier {expected} would lose"
    return ""


def _magnitude(tensor: Value | flow.Node) -> float:
    return max(-(tensor.low or 0), tensor.high or 0)


def _is_small_difference(graph: Graph, number: int) -> bool:
    """Whether digits cancel in a sum on the way to a node."""
    earlier = graph.ancestors([number]) if number in graph.nodes else set()
    return any(
        _magnitude(graph[source]) > _CANCELLATION * _magnitude(graph[each]) > 0
        for each in earlier
        if operation_name(graph[each]) in ("sub", "add", "diff")
        for source in graph.inputs(each)
    )


def _wrong_operand(failed: FailedOperation) -> tuple[Operand, str] | None:
    """The operand of the wrong dtype, and the dtype that it should have."""
    inputs = [each for each in failed.tensors if each.producer.op != flow.WEIGHT]
    if failed.search(*wordings.INDEX_DTYPES):
        floats = [each for each in inputs if "float" in each.value.dtype]
        if not floats:
            return None
        # An embedding layer takes the indices first, and `gather` takes them after the table.
        return (floats[0] if failed.layer else floats[-1]), "int64"
    if failed.search(*wordings.MASK_DTYPES):
        # `masked_fill` takes the mask second, and `where` takes it first.
        masks = inputs[1:] if "masked" in failed.op else inputs
        return (masks[0], "bool") if masks else None

    expected = _expected_dtype(failed)
    wrong = [each for each in inputs if each.value.dtype != expected]
    if not wrong:
        wrong = [each for each in failed.tensors if each.value.dtype != expected]
    if not wrong:
        return None
    named_in_error = (each for each in wrong if each.value.dtype in failed.message)
    return next(named_in_error, wrong[0]), expected


def _expected_dtype(failed: FailedOperation) -> str:
    if failed.weight is not None:
        return failed.weight.dtype
    dtypes = [each.value.dtype for each in failed.tensors]
    if "float32" in dtypes or len(set(dtypes)) <= 1:
        return "float32"
    return next((dtype for dtype in dtypes if "float" in dtype), dtypes[0])


def _holds_whole_numbers(failed: FailedOperation, operand: Operand) -> bool:
    """For an operand that is known only from the dataflow, its two bounds have to show this."""
    low, high = operand.value.low, operand.value.high
    if failed.layer is not None or low is None or high is None:
        return operand.value.whole
    return low.is_integer() and high.is_integer()


def _object_array(failed: FailedOperation) -> Mismatch | None:
    arrays = [each for each in failed.tensors if each.value.dtype.startswith(("object", "str"))]
    if not arrays:
        return None
    uses = definitions_of(failed, arrays[0])
    origin = next((use for use in uses if not isinstance(use.node, ast.Name)), None)
    return Mismatch(
        origin.place if origin else None,
        f"{arrays[0].name()} is an array of Python objects or text, not of numbers",
        "it is made here" if origin else "",
        "encode the columns of text, pad rows of unequal length, then convert it to float32",
    )


def _onnx_input(failed: FailedOperation, actual: str, expected: str) -> Mismatch:
    actual = _NUMPY_NAMES_OF_ONNX_TYPES.get(actual, actual)
    expected = _NUMPY_NAMES_OF_ONNX_TYPES.get(expected, expected)
    fed = _only_fed_array(failed)
    uses = backward_slice(failed.process.sources, fed)
    origin = next((use for use in uses if called_package(use) == "numpy"), None)
    return Mismatch(
        origin.place if origin else None,
        f"the ONNX model takes {expected}, but is fed {actual}",
        help=f"convert the array to {expected}",
        repairs=of_kind(
            expected, edits.append(fed, f'.astype("{expected}")', f"make it {expected}")
        ),
    )


def _only_fed_array(failed: FailedOperation) -> Use | None:
    """The `x` in `session.run(None, {"input": x})`, if the dictionary has just one item."""
    sources = failed.process.sources
    run = call_at(sources, failed.error.site, "run")
    if run is None or not isinstance(run.node, ast.Call):
        return None
    feed = call_argument(run.node, "input_feed", 1)
    if feed is None:
        return None
    for use in backward_slice(sources, run.at(feed)):
        if isinstance(use.node, ast.Dict):
            return use.at(use.node.values[0]) if len(use.node.values) == 1 else None
    return None


RULE: Rule[Candidates] = Rule[Candidates](
    "dtype-mismatch",
    Stage.ANY,
    __doc__,
    in_run=find,
    errors=_ERRORS,
    repairs=repairs,
    proof=prove,
    may_change=OTHER_PREDICTIONS,
)
