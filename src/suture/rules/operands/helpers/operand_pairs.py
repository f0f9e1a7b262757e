"""Two tensors meet in a sum, a product or a concatenation, and their shapes disagree."""

from __future__ import annotations

import ast
import itertools
import re
from dataclasses import dataclass

from suture.core.edit import Repair, as_choices, of_kind
from suture.core.phrases import shape
from suture.frameworks.errors import operands as wordings
from suture.probe.evidence import dataflow as flow
from suture.rules.operands.helpers import operand_edits as edits
from suture.rules.operands.helpers.expressions import is_call_to, size_arguments
from suture.rules.operands.helpers.failed_operation import FailedOperation
from suture.rules.operands.helpers.mismatch import Mismatch
from suture.rules.operands.helpers.operand_sources import definitions_of, nearby_definitions
from suture.rules.operands.helpers.operands import Operand
from suture.rules.operands.helpers.producers import Producer, size_origin
from suture.rules.operands.helpers.slicing import Use
from suture.source.bindings import Scopes
from suture.source.syntax import dotted_name, last_name

# The calls that make a tensor whose sizes are written in the source.
_FACTORIES = {"zeros", "ones", "randn", "rand", "empty", "full", "arange", "eye", "normal"}
_FACTORIES |= {"uniform", "Parameter", "Variable", "add_weight", "range", "linspace", "tensor"}
_FACTORIES |= {"constant"}
_REDUCTIONS = {"sum", "mean", "max", "min", "amax", "amin", "norm", "std", "var", "logsumexp"}
_REDUCTIONS |= {f"reduce_{name}" for name in _REDUCTIONS} | {"linalg_vector_norm", "vector_norm"}
# Where `padding` stands among the positional arguments of a convolution.
_KERAS_PADDING_POSITION = 3
_TORCH_PADDING_POSITION = 4


@dataclass(frozen=True)
class _Conflict:
    """Two operands, and the axis of each, counted from the end, on which they disagree.

    There are no `axes` where a concatenation is given tensors of different ranks.
    """

    first: Operand
    second: Operand
    axes: tuple[int, int] | None


@dataclass(frozen=True)
class _Side:
    """One operand of a conflict, and the producer that gave it its size on the conflicting axis."""

    operand: Operand
    axis: int
    origin: Producer
    origin_axis: int

    @property
    def size(self) -> int | None:
        return self.operand.shape[self.axis]


def diagnose_pair(failed: FailedOperation) -> Mismatch | None:
    conflict = _find_conflict(failed)
    if conflict is None:
        return None
    a, b = conflict.first, conflict.second
    message = f"{failed.name} is given {shape(a.shape)} and {shape(b.shape)}"
    if mismatch := _reduced_axis(failed, a, b, message) or _reduced_axis(failed, b, a, message):
        return mismatch
    if conflict.axes is None:
        message += ", whose numbers of axes differ"
        return Mismatch(None, message, help="add the missing axis")

    first, second = _side(a, conflict.axes[0]), _side(b, conflict.axes[1])
    message += f", whose {first.size} and {second.size} have to agree"
    related = [
        (side.origin.where, f"The {side.size} comes from here")
        for side in (first, second)
        if side.origin.inputs
    ]
    if _is_matmul(failed) and a.shape[-1] == b.shape[-1] and len(b.shape) > 1:
        torch_tensor = b.use if b.value.device else None
        repairs = as_choices(
            edits.append(torch_tensor, ".transpose(-2, -1)", "transpose the second operand"),
            "either operand may be transposed, or each row multiplied",
        )
        remedy = "transpose the last two axes of the second operand"
        return Mismatch(None, message, help=remedy, repairs=repairs, related=related)
    return (
        _concatenated_along_batch(failed, first, second, message)
        or _hard_coded_size(failed, second, first.operand, message)
        or _hard_coded_size(failed, first, second.operand, message)
        or _resized_by_layer(first, second.size, message)
        or _resized_by_layer(second, first.size, message)
        or Mismatch(
            None, message, help="make the two agree, or project one of them", related=related
        )
    )


def _side(operand: Operand, axis: int) -> _Side:
    return _Side(operand, axis, *size_origin(operand.producer, axis))


def _is_matmul(failed: FailedOperation) -> bool:
    return failed.search(*wordings.MATMUL_SHAPES) is not None


def _is_concatenation(failed: FailedOperation) -> bool:
    return failed.search(*wordings.CONCATENATION_SHAPES) is not None


def _find_conflict(failed: FailedOperation) -> _Conflict | None:
    tensors = [operand for operand in failed.tensors if operand.shape]
    compare = _matmul_conflict if _is_matmul(failed) else _axiswise_conflict
    for a, b in itertools.combinations(tensors, 2):
        if conflict := compare(failed, a, b):
            return conflict
    return None


def _matmul_conflict(failed: FailedOperation, a: Operand, b: Operand) -> _Conflict | None:
    # `linear` takes its weight transposed.
    inner_axis = -2 if len(b.shape) > 1 and failed.op != "linear" else -1
    return _Conflict(a, b, (-1, inner_axis)) if a.shape[-1] != b.shape[inner_axis] else None


def _axiswise_conflict(failed: FailedOperation, a: Operand, b: Operand) -> _Conflict | None:
    """The last axis on which an elementwise operation, a stack or a concatenation fails."""
    concatenation_axis = None
    if _is_concatenation(failed):
        if len(a.shape) != len(b.shape):
            return _Conflict(a, b, None)
        concatenation_axis = _concatenation_axis(failed, len(a.shape))
    broadcasts = concatenation_axis is None and not failed.search(wordings.STACK_UNEQUAL_SHAPES)
    sizes_that_fit_any = {None, 1} if broadcasts else {None}
    shared_rank = min(len(a.shape), len(b.shape))
    for axis in reversed(range(-shared_rank, 0)):
        sizes = {a.shape[axis], b.shape[axis]} - sizes_that_fit_any
        if len(sizes) == 2 and axis != concatenation_axis:
            return _Conflict(a, b, (axis, axis))
    return None


def _concatenation_axis(failed: FailedOperation, rank: int) -> int:
    """The axis along which the operands are joined, counted from the end. In doubt, the last."""
    axis: object = -1
    if match := failed.search(wordings.CAT_SIZES):
        axis = int(match["axis"])
    elif failed.layer is not None:
        axis = failed.layer.options.get("axis", -1)
    elif argument := edits.argument_of(failed.where, "axis", 1):
        text = ast.unparse(argument)
        axis = int(text) if re.fullmatch(r"-?\d+", text) else -1
    return axis % rank - rank if isinstance(axis, int) else -1


def _concatenated_along_batch(
    failed: FailedOperation, first: _Side, second: _Side, message: str
) -> Mismatch | None:
    """`torch.cat` joins along axis 0 by default, and the operands differ on just one other axis."""
    a, b = first.operand.shape, second.operand.shape
    rank = len(a)
    if not _is_concatenation(failed) or _concatenation_axis(failed, rank) != -rank:
        return None
    if sum(ours != theirs for ours, theirs in zip(a, b, strict=True)) != 1:
        return None
    name = "dim" if first.operand.value.device else "axis"
    axis = str(rank + first.axis)
    repairs = edits.set_argument(failed.where, name, axis, 1) if rank == 2 else []
    return Mismatch(None, message, "this joins along the batch", f"pass `{name}={axis}`", repairs)


def _reduced_axis(
    failed: FailedOperation, reduced: Operand, other: Operand, message: str
) -> Mismatch | None:
    """As in `x / x.sum(1)`: a reduction dropped an axis, so the others do not line up."""
    if _is_matmul(failed):
        return None
    full = other.shape
    if not any(full[:axis] + full[axis + 1 :] == reduced.shape for axis in range(1, len(full))):
        return None
    for use in nearby_definitions(failed, reduced):
        if is_call_to(use.node, _REDUCTIONS):
            name = "keepdim" if reduced.device else "keepdims"
            return Mismatch(
                use.place,
                f"{message}: the reduction dropped an axis, so the others do not line up",
                "this drops the axis",
                f"pass `{name}=True`",
                as_choices(edits.set_argument(use.place, name, "True"), "its axis may be wrong"),
            )
    return None


def _hard_coded_size(
    failed: FailedOperation, side: _Side, other: Operand, message: str
) -> Mismatch | None:
    """This side's size is written in the source, and the other's comes from the data."""
    origin = side.origin
    is_slice = origin.op in ("getitem", "StridedSlice") and bool(origin.inputs)
    if origin.layer is not None or is_slice:
        return None  # the layer or the slice gave the size
    if other.producer.layer is None and _factory_call(failed, other) is not None:
        return None  # both sizes are hard-coded
    factory = _factory_call(failed, side.operand)
    if factory is not None:
        where, repairs = factory.place, _take_batch_size(failed, factory, side, other)
    elif origin.op == flow.WEIGHT and origin.where is not None:
        where, repairs = origin.where, []
    else:
        return None
    remedy = "take that size from the data, or make it large enough and slice it"
    return Mismatch(where, message, f"this makes the {side.size}", remedy, repairs)


def _take_batch_size(
    failed: FailedOperation, factory: Use, side: _Side, other: Operand
) -> list[Repair]:
    """Turn `torch.zeros(32, 8)` into `torch.zeros(x.size(0), 8)`."""
    rank = len(side.operand.shape)
    is_batch_axis = side.axis == -rank and rank == len(other.shape)
    is_torch = bool(side.operand.producer.device)
    tensor = edits.variable_name(other.use)
    if not (is_batch_axis and is_torch and tensor) or _is_matmul(failed):
        return []
    assert isinstance(factory.node, ast.Call) and other.use is not None
    in_same_function = factory.site == other.use.site and factory.source is other.use.source
    sizes = size_arguments(factory.node)
    if not in_same_function or not sizes or last_name(factory.node) == "tensor":
        return []
    summary = "take the batch size from the data"
    return of_kind(
        "batch-size", edits.rewrite(factory.source, sizes[0], f"{tensor}.size(0)", summary)
    )


def _factory_call(failed: FailedOperation, operand: Operand) -> Use | None:
    """The call that made the operand from sizes alone. None for an input or a layer's output."""
    for use in definitions_of(failed, operand):
        if _is_function_parameter(use) or _calls_own_layer(use):
            return None
        if is_call_to(use.node, _FACTORIES):
            return use
    return None


def _is_function_parameter(use: Use) -> bool:
    if not isinstance(use.node, ast.Name):
        return False
    bindings = use.source.derived(Scopes).reaching(use.node.id, use.node)
    return any(isinstance(binding.node, ast.arg) for binding in bindings)


def _calls_own_layer(use: Use) -> bool:
    if not isinstance(use.node, ast.Call):
        return False
    return dotted_name(use.node.func).startswith("self.") and last_name(use.node) != "add_weight"


def _resized_by_layer(side: _Side, other_size: int | None, message: str) -> Mismatch | None:
    """A layer on one path changes a size that the other path, a skip connection, keeps."""
    origin, axis = side.origin, side.origin_axis
    if origin.layer is None or not origin.inputs:
        return None
    options, before = origin.layer.options, origin.inputs[0].shape
    if before[axis:][:1] != [other_size]:
        return None
    strides = options.get("stride") or options.get("strides") or [1]
    if set(strides if isinstance(strides, list) else [strides]) != {1}:
        return None  # the layer is meant to shrink its input, and the shortcut should too
    label = f"this turns {shape(before)} into {shape(origin.shape)}"
    is_keras = "filters" in options
    channel_axis = -1 if is_keras else 1 - len(before)
    if "kernel_size" not in options or axis == channel_axis:
        return Mismatch(origin.where, message, label, "keep the width, or project the shortcut too")
    position = _KERAS_PADDING_POSITION if is_keras else _TORCH_PADDING_POSITION
    padded = edits.set_argument(origin.where, "padding", '"same"', position)
    repairs = as_choices(padded, "the padding may belong on one side, or the shortcut be cropped")
    return Mismatch(origin.where, message, label, 'keep the size, with `padding="same"`', repairs)
