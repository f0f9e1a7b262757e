"""The length and the items of a container, which may depend on the input."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import torch

from suture.exporter.capture import calls, operations, subscripts
from suture.exporter.capture.generators import Generator, MaterializedIterator, collected
from suture.exporter.errors import Unsupported
from suture.exporter.merge import lists
from suture.exporter.merge.branches import branch_over_options
from suture.exporter.merge.values import MISSING, SEQUENCE_TYPES, UNRESOLVED, GuardedUnion, narrow
from suture.exporter.trace.builder import builder, eager_error


def symbolic_members(members: set[Any]) -> list[Any]:
    """Return the symbolic numbers that were added to a set, which are kept outside it."""
    return builder().symbolic_sets.get(id(members), (members, []))[1]


def conditional_entry(mapping: dict[Any, Any]) -> Any:
    """Return a value of `mapping` whose key exists on some paths only."""
    unions = (x for x in mapping.values() if isinstance(x, GuardedUnion))
    return next((x for x in unions if any(one is MISSING for _, one in x.options)), None)


def branch_over_key_sets(
    mapping: dict[Any, Any], read: Callable[[Any], Any], roots: Iterable[Any] = ()
) -> Any:
    """Apply `read` to the dict, once for each set of keys that it may have."""
    conditional, held = conditional_entry(mapping), [mapping, *roots]
    if conditional is None:
        return read(mapping)

    def with_option(option: Any) -> Any:
        pairs = ((key, option if value is conditional else value) for key, value in mapping.items())
        present = {key: value for key, value in pairs if value is not MISSING}
        return branch_over_key_sets(present, read, held)

    return branch_over_options(conditional, with_option, held)


def keyword_arguments(mapping: Any) -> dict[str, Any]:
    """Return the arguments that `**mapping` passes. Some may exist on some paths only."""
    if isinstance(mapping, UNRESOLVED):
        merged: dict[str, Any] = branch_over_options(mapping, keyword_arguments)
        return merged
    narrowed = {key: narrow(mapping[key]) for key in mapping}
    return {key: value for key, value in narrowed.items() if value is not MISSING}


def length(value: Any) -> Any:
    if isinstance(value, SEQUENCE_TYPES):
        return lists.length(value)
    if isinstance(value, torch.Tensor):
        if not value.dim():
            raise eager_error("len() of a 0-d tensor", TypeError)
        return lists.constant_if_known(value.shape[0])
    if isinstance(value, set):
        return len(value) + lists.length(symbolic_members(value))
    if isinstance(value, dict):
        return branch_over_key_sets(value, len)
    if method := operations.python_method(value, "__len__"):
        return calls.call(method, value)
    return calls.call_native(len, value)


def iterate(value: Any) -> Iterable[Any]:
    """Return the items of `value`. A DynamicSegment among them stands for any number of items."""
    if isinstance(value, SEQUENCE_TYPES):
        return value
    if isinstance(value, Generator):
        return to_list(value)
    if isinstance(value, torch.Tensor):
        return lists.generate(length(value), partial(subscripts.get_item, value))
    if isinstance(value, dict):
        return iterate(branch_over_key_sets(value, list))
    if method := operations.python_method(value, "__iter__"):
        return iterate(calls.call(method, value))
    if isinstance(value, Iterator) and any(id(value) in s.seen for s in builder().snapshots[1:]):
        raise Unsupported(
            "an iterator from outside is advanced in a run-time branch or loop",
            "make it a list, and keep an index",
        )
    iterator: Iterable[Any] = calls.call_native(iter, value)
    return iterator


def to_list(value: Any) -> list[Any]:
    """Return `list(value)`, which exhausts `value` if it is an iterator."""
    items = list(iterate(collected(value)))
    if isinstance(value, MaterializedIterator):
        value.clear()
    return items


def unpack(value: Any, count: int, star: int | None) -> tuple[Any, ...]:
    """Unpack `value` for `count` assignment targets, of which the one at `star` is starred."""
    items = to_list(value)
    total = length(items)
    fits = total == count if star is None else total >= count - 1
    if fits is False:
        raise eager_error(f"expected {count} values to unpack, got {total}", ValueError)
    if not builder().can_prove(fits):
        builder().may_raise(ValueError)
        builder().require(fits, f"ValueError: expected {count} values to unpack")
    if star is None:
        return tuple(lists.get_element(items, index) for index in range(count))
    after = count - star - 1
    middle = subscripts.get_item(items, slice(star, -after or None))
    leading = [lists.get_element(items, index) for index in range(star)]
    trailing = [lists.get_element(items, index) for index in range(-after, 0)]
    return (*leading, middle, *trailing)
