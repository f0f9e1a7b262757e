"""Derives inputs of other sizes and values from the examples."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

import numpy as np

from suture.exporter.keras_models.signature import Arrays, Signature, resized

_SCALES = (1, 0.05, 4, 30, -1)
_EXTREME_SCALES = (0.001, 1000, -1000)
"""These find an overflow, or another epsilon. Half precision has no room for them."""
_LONG = 300
"""A length well past those of small examples. It is tried if the inputs then stay small."""
_MAX_ELEMENTS = 20_000
_MAX_THRESHOLD, _MAX_ELEMENTS_AT_THRESHOLD = 4096, 1_000_000


class Case(NamedTuple):
    label: str
    arrays: Arrays
    may_fail: bool = False
    """Whether the file may raise an error. Some back ends take an index that is out of range."""


def derive(
    signature: Signature, rows: list[Arrays], thresholds: Collection[int], is_half: bool
) -> Iterator[Case]:
    """`thresholds` are numbers that the model's code may compare a size with."""
    generator, first = np.random.default_rng(0), rows[0]

    def redrawn(arrays: Arrays, scale: float = 1) -> Arrays:
        pairs = zip(arrays, first, strict=True)
        return [_redrawn(generator, example, array.shape, scale) for array, example in pairs]

    def shapes(arrays: Arrays) -> str:
        pairs = zip(signature.inputs, arrays, strict=True)
        return ", ".join(f"{each.name} of shape {list(array.shape)}" for each, array in pairs)

    for scale in _SCALES if is_half else _SCALES + _EXTREME_SCALES:
        yield Case(f"new values, at {scale} times the example's", redrawn(first, scale))
    yield Case("inputs of zeros", [np.zeros_like(array) for array in first])
    smallest, larger, elements = first, first, sum(x.size for x in first)
    for number, group in enumerate(signature.ties):
        index, axis = group[0]
        size = first[index].shape[axis]
        sizes = {1, 2, size + 1, max(size // 2, 1), 2 * size, 3 * size}
        if axis and elements * _LONG <= _MAX_ELEMENTS * size:
            sizes.add(_LONG)
        limit = min(_MAX_THRESHOLD, _MAX_ELEMENTS_AT_THRESHOLD * size // elements)
        sizes.update(n + step for n in thresholds if 1 < n <= limit for step in (-1, 0, 1))
        for other in sorted(sizes - {size}):
            arrays = redrawn(resized(first, group, other))
            yield Case(shapes(arrays), arrays)
        smallest = resized(smallest, group, 1)
        larger = resized(larger, group, (2 + number % 2) * size)
    if len(signature.ties) > 1:
        for arrays in (smallest, larger):
            yield Case(shapes(arrays), redrawn(arrays))
    for arrays in (first, larger):
        for at_end in (True, False):
            label = f"{shapes(arrays)}, padded with zeros at the {'end' if at_end else 'start'}"
            yield Case(label, _padded(generator, redrawn(arrays), at_end))
    for index, each in enumerate(signature.inputs):
        for low, high in _wider_ranges(first[index]):
            arrays = redrawn(larger)
            arrays[index] = generator.integers(low, high, arrays[index].shape, each.dtype, True)
            yield Case(f"{each.name} from {low} to {high}", arrays, may_fail=True)


def _wider_ranges(example: Any) -> Iterator[tuple[int, int]]:
    """Integers past the example's range, unless they are flags, as in a mask."""
    if example.dtype.kind not in "iu" or (example.min() >= 0 and example.max() == 1):
        return
    limits = np.iinfo(example.dtype)
    high = min(4 * max(int(example.max()), -int(example.min())) + 20, limits.max)
    yield 0, high
    if limits.min < 0:
        yield -max(high // 4, 2), max(int(example.max()), 0)


def _redrawn(generator: Any, example: Any, shape: tuple[int, ...], scale: float) -> Any:
    """Whole numbers may be indices, so they stay within the example's range, whatever its type."""
    if example.dtype.kind == "b":
        return generator.random(shape) < 0.7
    finite = np.nan_to_num(example.astype(np.float64), posinf=0, neginf=0)
    low, high = finite.min(), finite.max()
    is_constant = low == high
    if example.dtype.kind != "f" or (scale == 1 and not is_constant and not (finite % 1).any()):
        values = generator.integers(min(int(low), 0), int(high), shape, endpoint=True)
    else:
        values = scale * generator.normal(finite.mean(), finite.std() or 1, shape)
    return np.asarray(values).astype(example.dtype)


def _padded(generator: Any, arrays: Arrays, at_end: bool) -> Arrays:
    """Zero another number of steps in each row, as for masking. One step always stays."""
    padded = [array.copy() for array in arrays]
    shares = generator.random(max(len(array) if array.ndim else 0 for array in arrays))
    for array in padded:
        if array.ndim < 2:
            continue
        for row, share in zip(array if at_end else array[:, ::-1], shares, strict=False):
            row[1 + int(share * len(row)) :] = 0
    return padded
