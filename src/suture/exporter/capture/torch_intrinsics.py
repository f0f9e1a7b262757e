"""Intrinsics for the torch functions whose Python result depends on run-time sizes or lists."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils import rnn

from suture.exporter.capture import prelude
from suture.exporter.capture.calls import call, call_native, intrinsic
from suture.exporter.capture.iteration import length, to_list
from suture.exporter.capture.operations import as_number, truth
from suture.exporter.capture.subscripts import get_item
from suture.exporter.errors import Unsupported
from suture.exporter.merge import lists
from suture.exporter.merge.branches import branch, branch_over_options
from suture.exporter.merge.values import (
    SEQUENCE_TYPES,
    DynamicSegment,
    GuardedUnion,
    has_dynamic_length,
)
from suture.exporter.operators import composites
from suture.exporter.operators.registry import REWRITES
from suture.exporter.operators.structure import default_dtype
from suture.exporter.trace import layout
from suture.exporter.trace.builder import builder, eager_error, untraced
from suture.exporter.trace.symbols import SYMBOLIC
from suture.exporter.trace.tensors import to_proxy

aten = torch.ops.aten


@intrinsic(torch._assert, torch._check)
def _check(condition: Any, *_: Any) -> None:
    def fail() -> None:
        raise eager_error("a check failed", AssertionError)

    branch(truth(condition), lambda: None, fail, builder().site(), must_raise=(False, True))


@intrinsic(torch.random.manual_seed, torch.set_rng_state)
def _seed(*_: Any, **__: Any) -> Any:
    builder().seeded_at = builder().site()
    return torch.default_generator


intrinsic(torch.Size.numel)(math.prod)
intrinsic(torch.Size)(
    lambda sizes=(): call_native(torch.Size, [as_number(x) for x in to_list(sizes)])
)
intrinsic(Tensor.__len__)(length)
intrinsic(Tensor.item)(lambda x: to_proxy(x).item())


def _stack_or_cat(stack: bool, tensors: Any, dim: Any = 0, axis: Any = None) -> Any:
    if isinstance(tensors, SEQUENCE_TYPES) and not tensors:
        raise eager_error("there are no tensors to join")
    return (
        lists.stack_or_cat(tensors, axis or dim, stack)
        if has_dynamic_length(tensors)
        else NotImplemented
    )


intrinsic(torch.stack)(partial(_stack_or_cat, True))
intrinsic(torch.cat, torch.concat, torch.concatenate)(partial(_stack_or_cat, False))


@intrinsic(torch.vstack)
def _vstack(tensors: Any) -> Any:
    return call(torch.cat, call(prelude.map_to_list, torch.atleast_2d, tensors))


@intrinsic(torch.hstack)
def _hstack(tensors: Any) -> Any:
    parts = call(prelude.map_to_list, torch.atleast_1d, tensors)
    return call(torch.cat, parts, min(get_item(parts, 0).dim() - 1, 1))


@intrinsic(rnn.pad_sequence)
def _pad_sequence(
    sequences: Any, batch_first: bool = False, padding_value: Any = 0.0, padding_side: str = "right"
) -> Any:
    parts = to_list(sequences)
    longest = call(max, call(prelude.map_to_list, len, parts))
    pad = partial(composites.pad_to_length, length=longest, fill=padding_value, side=padding_side)
    return call(torch.stack, call(prelude.map_to_list, pad, parts), int(not batch_first))


def _has_run_time_value(data: Any) -> bool:
    if isinstance(data, SEQUENCE_TYPES):
        return any(map(_has_run_time_value, data))
    return isinstance(data, (DynamicSegment, GuardedUnion, Tensor, *SYMBOLIC))


@intrinsic(torch.tensor)
def _tensor(data: Any, dtype: Any = None, **_: Any) -> Any:
    if isinstance(data, Tensor):
        return to_proxy(data).to(dtype or data.dtype, copy=True)
    return _assemble(data, dtype) if _has_run_time_value(data) else NotImplemented


def _assemble(data: Any, dtype: Any) -> Any:
    """Build a tensor from nested lists that hold tensors, symbolic numbers or dynamic segments."""
    if isinstance(data, GuardedUnion):
        return branch_over_options(data, lambda option: _assemble(option, dtype))
    if isinstance(data, Tensor):
        return to_proxy(data).reshape(()).to(dtype or data.dtype)
    if not isinstance(data, SEQUENCE_TYPES):
        return torch.scalar_tensor(data, dtype=dtype or default_dtype(data))
    parts = call(prelude.map_to_list, partial(_assemble, dtype=dtype), data)
    if not has_dynamic_length(parts):
        return call_native(torch.stack, parts) if parts else torch.zeros(0, dtype=dtype)
    segment = lists.pack(parts)
    spec = segment.packed[0]
    empty = partial(torch.zeros, [0] + [0] * len(getattr(spec, "shape", ())))
    return branch(
        segment.length > 0,
        lambda: lists.stack_or_cat([segment], 0, stack=True),
        lambda: empty(dtype=getattr(spec, "dtype", dtype)),
    )


@intrinsic(torch.as_tensor, torch.asarray)
def _as_tensor(data: Any, dtype: Any = None, *_: Any, **__: Any) -> Any:
    return (
        to_proxy(data).to(dtype or data.dtype) if isinstance(data, Tensor) else _tensor(data, dtype)
    )


intrinsic(Tensor.new_tensor)(lambda x, data, dtype=None, **_: _tensor(data, dtype or x.dtype))


def _legacy_constructor(dtype: Any, *args: Any, **_: Any) -> Any:
    return (
        _tensor(args[0], dtype) if args and isinstance(args[0], SEQUENCE_TYPES) else NotImplemented
    )


intrinsic(Tensor)(partial(_legacy_constructor, torch.float32))
intrinsic(Tensor.new)(lambda x, *args, **_: _legacy_constructor(x.dtype, *args))
for _kind in (torch.FloatTensor, torch.LongTensor, torch.IntTensor, torch.BoolTensor):
    intrinsic(_kind)(partial(_legacy_constructor, _kind.dtype))


@intrinsic(Tensor.tolist)
def _tolist(x: Tensor) -> Any:
    constant = to_proxy(x).read().constant
    if constant is not None:
        with untraced():
            return constant.tolist()
    snapshot = to_proxy(x).clone()
    return (
        lists.generate(x.shape[0], lambda i: _tolist(snapshot[i])) if x.dim() else snapshot.item()
    )


@intrinsic(torch.unbind, Tensor.unbind)
def _unbind(x: Tensor, dim: int = 0) -> Any:
    return tuple(lists.generate(x.shape[dim], lambda index: to_proxy(x).select(dim, index)))


@intrinsic(torch.split, Tensor.split)
def _split(
    x: Tensor, split_size_or_sections: Any = None, dim: int = 0, split_size: Any = None
) -> Any:
    size = split_size if split_size_or_sections is None else split_size_or_sections
    if has_dynamic_length(size):
        ends = call(torch.tensor, size, dtype=torch.int64).cumsum(0)
        edges = torch.cat([ends.new_zeros(1), ends])
        return tuple(lists.generate(length(size), lambda i: _slice(x, dim, edges[i], edges[i + 1])))
    if isinstance(size, SEQUENCE_TYPES):
        return tuple(aten.split_with_sizes.default(to_proxy(x), list(map(as_number, size)), dim))
    size = as_number(size)
    count = torch.sym_max((x.shape[dim] + size - 1) // size, 1)
    return tuple(lists.generate(count, lambda i: _slice(x, dim, i * size, (i + 1) * size)))


def _slice(x: Tensor, dim: int, start: Any, end: Any) -> Any:
    return aten.slice.Tensor(to_proxy(x), dim, as_number(start), as_number(end))


@intrinsic(torch.chunk, Tensor.chunk)
def _chunk(x: Tensor, chunks: Any, dim: int = 0) -> Any:
    total = lists.constant_if_known(x.shape[dim])
    size = (total + chunks - 1) // chunks
    # An empty tensor gives all the chunks that were asked for, and a short one fewer.
    some = (total + size - 1) // torch.sym_max(size, 1)
    count = branch(total == 0, lambda: chunks, lambda: some)
    return tuple(lists.generate(count, lambda i: _slice(x, dim, i * size, (i + 1) * size)))


@intrinsic(torch.squeeze, Tensor.squeeze)
def _squeeze(x: Tensor, dim: Any = None, *more: int, axis: Any = None) -> Any:
    """Branch on each dynamic size, since a dimension is removed only if its size is 1."""
    dim = axis if dim is None else dim
    dims: Any
    if dim is None:
        dims = range(x.dim())
    elif isinstance(dim, SEQUENCE_TYPES):
        dims = dim
    else:
        dims = (dim, *more)
    axes = sorted(layout.axis_of(each, x.dim()) for each in dims) if x.dim() else []
    result = to_proxy(x)
    for each in reversed(axes):
        result = branch_over_options(result, partial(_squeeze_one, each))
    return result


def _squeeze_one(axis: int, x: Tensor) -> Any:
    return branch(x.shape[axis] == 1, lambda: x.select(axis, 0), lambda: x)


@intrinsic(torch.linspace)
def _linspace(start: Any, end: Any, steps: Any, dtype: Any = None, **_: Any) -> Any:
    if not _has_run_time_value([start, end, steps]):
        return NotImplemented
    start, end, steps = map(as_number, (start, end, steps))
    # The result is often truncated to indices, so it is rounded as in torch's kernel: the step has
    # the result's precision, and the second half counts back from the end.
    dtype = dtype or torch.get_default_dtype()
    kind = torch.float32 if dtype == torch.float32 else torch.float64
    first, last = (torch.scalar_tensor(x, dtype=torch.float64) for x in (start, end))
    if not (dtype.is_floating_point or dtype.is_complex):
        first, last = first.long(), last.long()
    first, last = first.to(kind), last.to(kind)
    step = ((last - first) / torch.sym_max(steps - 1, 1)).double()
    index = torch.arange(steps)
    is_early = index < torch.sym_max(steps // 2, 1)
    offset = torch.where(is_early, index, index + 1 - steps) * step
    return (torch.where(is_early, first, last).double() + offset).to(dtype)


@intrinsic(nn.functional.one_hot)
def _one_hot(x: Tensor, num_classes: Any = -1) -> Any:
    builder().may_raise(RuntimeError)
    count = as_number(num_classes)
    count = as_number(x.max()) + 1 if isinstance(count, int) and count == -1 else count
    return (x.unsqueeze(-1) == torch.arange(count)).long()


@intrinsic(Tensor.unfold)
def _unfold(x: Tensor, dimension: int, size: Any, step: Any) -> Any:
    return REWRITES["unfold"](to_proxy(x), dimension, as_number(size), as_number(step))


@intrinsic(torch.einsum)
def _einsum(*args: Any) -> Any:
    """With opt_einsum installed, torch would plan the contraction for fixed sizes."""
    if not isinstance(args[0], str):
        return NotImplemented
    operands = args[1] if isinstance(args[1], SEQUENCE_TYPES) else args[1:]
    return call_native(aten.einsum.default, args[0], list(operands))


# The dispatcher would turn their results into plain bools.
intrinsic(torch.equal, Tensor.equal)(
    lambda a, other: REWRITES["equal"](to_proxy(a), to_proxy(other))
)
intrinsic(torch.allclose, Tensor.allclose)(
    lambda *args, **kwargs: torch.isclose(*args, **kwargs).all().item()
)


def _reshape_in_place(name: str, x: Tensor, *args: Any, **kwargs: Any) -> Any:
    x = to_proxy(x)
    view = call(getattr(Tensor, name), x, *args, **kwargs)
    if x.block is not builder().scope.block or not isinstance(view, Tensor):
        raise Unsupported(
            f"{name}_ changes the shape of a tensor for some inputs only",
            f"write `x = x.{name}(...)`",
        )
    if view is not x:
        torch.utils.swap_tensors(x, view)
    return x


for _name in ("unsqueeze", "squeeze", "transpose", "t"):
    intrinsic(getattr(Tensor, f"{_name}_"))(partial(_reshape_in_place, _name))


def _window(mean: float, length: Any, periodic: bool = True, dtype: Any = None, **_: Any) -> Any:
    if not _has_run_time_value(length):
        return NotImplemented
    length = as_number(length)
    period = length - (0 if periodic else 1)
    phase = torch.arange(length) * (2 * math.pi) / torch.sym_max(period, 1)
    window = (mean - (1 - mean) * phase.cos()).masked_fill(torch.tensor(0) + length == 1, 1)
    return window.to(dtype or window.dtype)


intrinsic(torch.hann_window)(partial(_window, 0.5))
intrinsic(torch.hamming_window)(partial(_window, 0.54))


def _triangle_indices(keep: Any, row: Any, col: Any, offset: Any = 0, **options: Any) -> Any:
    mask = keep(torch.ones(as_number(row), as_number(col), dtype=torch.bool), as_number(offset))
    return mask.nonzero().t().to(options.get("dtype") or torch.int64)


intrinsic(torch.triu_indices)(partial(_triangle_indices, torch.triu))
intrinsic(torch.tril_indices)(partial(_triangle_indices, torch.tril))
intrinsic(torch.fft.rfftfreq)(lambda n, d=1.0, **_: torch.arange(n // 2 + 1) / (n * d))


@intrinsic(torch.logspace)
def _logspace(
    start: Any, end: Any, steps: Any, base: Any = 10.0, dtype: Any = None, **_: Any
) -> Any:
    powers = base ** call(torch.linspace, start, end, steps, dtype=torch.float64)
    return powers.to(dtype or torch.get_default_dtype())
