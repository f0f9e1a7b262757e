"""Gets, sets and deletes items, where the container or the key may be symbolic."""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch

from suture.exporter.capture import calls, iteration, operations, tables
from suture.exporter.errors import Unsupported
from suture.exporter.merge import lists
from suture.exporter.merge.branches import branch, branch_over_options
from suture.exporter.merge.container_aliases import invalidate_aliases, is_stale
from suture.exporter.merge.values import (
    MISSING,
    SEQUENCE_TYPES,
    UNRESOLVED,
    has_dynamic_length,
    narrow,
)
from suture.exporter.trace.builder import builder, eager_error, mark_eager_error
from suture.exporter.trace.symbols import SYMBOLIC
from suture.exporter.trace.tensors import to_proxy

_MODULE_LISTS = (torch.nn.ModuleList, torch.nn.Sequential, torch.nn.ParameterList)


def _is_symbolic_key(key: Any) -> bool:
    parts = (key.start, key.stop, key.step) if isinstance(key, slice) else (key,)
    return any(isinstance(part, (torch.Tensor, *SYMBOLIC)) for part in parts)


def _as_index(key: Any) -> Any:
    if isinstance(key, slice):
        return slice(*map(operations.as_number, (key.start, key.stop, key.step)))
    return operations.as_number(key)


def get_item(owner: Any, key: Any) -> Any:
    if isinstance(owner, UNRESOLVED) or isinstance(key, UNRESOLVED):
        return calls.call_resolved(get_item, (owner, key), {}, depth=1)
    if isinstance(owner, torch.Tensor):
        if isinstance(key, list) and has_dynamic_length(key):
            key = calls.call(torch.tensor, key, dtype=torch.int64)
        return calls.call_native(operator.getitem, to_proxy(owner), key)
    if isinstance(key, calls.SymbolicText):
        operations.refuse_symbolic_text()
    if isinstance(owner, np.ndarray) and _is_symbolic_key(key):
        found = get_item(torch.from_numpy(owner.copy()), key)
        return found if found.dim() else found.item()
    if isinstance(owner, (*SEQUENCE_TYPES, range, str, *_MODULE_LISTS)):
        key = _as_index(key)
        if has_dynamic_length(owner) or _is_symbolic_key(key):
            if not isinstance(key, slice):
                if len(owner) >= tables.MIN_ENTRIES and _is_table(owner, list(owner)):
                    builder().may_raise(IndexError)
                    return tables.row(list(owner), key)
                tables.refuse_many_arrays(owner)
                return narrow(lists.get_element(list(owner), key))
            items = lists.get_slice(list(owner), key)
            return tuple(items) if isinstance(owner, tuple) else list(items)
    elif isinstance(owner, dict) and isinstance(key, SYMBOLIC):
        return _look_up(owner, key)
    if method := operations.python_method(owner, "__getitem__"):
        return calls.call(method, owner, key)
    try:
        value = owner[key]
    except (KeyError, IndexError, TypeError) as error:
        is_genuine = not any(map(_is_symbolic_key, key if isinstance(key, tuple) else (key,)))
        raise (mark_eager_error(error) if is_genuine else error) from None
    may_be_unreadable = value is MISSING or isinstance(value, UNRESOLVED) or is_stale(value)
    return operations.require_present(value, KeyError(key)) if may_be_unreadable else value


def _is_table(owner: Any, values: list[Any]) -> bool:
    # What the call has built itself, it may also change through the item that it looks up.
    return tables.is_table(values, may_copy=id(owner) in builder().snapshots[0].seen)


def _look_up(mapping: dict[Any, Any], key: Any) -> Any:
    """Return `mapping[key]`, for a run-time number."""
    if hasattr(mapping, "__missing__"):
        raise Unsupported(
            f"a {type(mapping).__name__} is looked up by a run-time number",
            "use a plain dict and its `get`",
        )
    if not isinstance(key, torch.SymInt) or not operations.has_fixed_integer_keys(mapping):
        return _branch_over_keys(mapping, key, list(mapping), partial(get_item, mapping))
    values = [mapping[each] for each in sorted(mapping)]
    is_present, position = tables.find(mapping, key)
    if not builder().can_prove(is_present):
        builder().may_raise(KeyError)
        builder().require(is_present, "KeyError: no such key")
    if _is_table(mapping, values):
        return tables.row(values, position)
    tables.refuse_many_arrays(values)
    return narrow(lists.get_element(values, position))


def _branch_over_keys(owner: Any, key: Any, keys: list[Any], use: Callable[[Any], Any]) -> Any:
    """Branch over the numeric `keys` that a run-time `key` may equal."""
    keys = [each for each in keys if isinstance(each, int | float | np.number)]
    if not keys:
        raise eager_error(
            "no such key or index", KeyError if isinstance(owner, dict) else IndexError
        )
    found = operations.truth(operations.compare(ast.Eq(), key, keys[0]))
    rest = partial(_branch_over_keys, owner, key, keys[1:], use)
    return branch(found, partial(use, keys[0]), rest, builder().site(), [owner, use])


def set_item(owner: Any, key: Any, value: Any) -> None:
    invalidate_aliases(owner)
    if isinstance(owner, UNRESOLVED) or isinstance(key, UNRESOLVED):
        calls.call_resolved(partial(set_item, value=value), (owner, key), {}, depth=1)
    elif isinstance(owner, torch.Tensor):
        if isinstance(key, list) and has_dynamic_length(key):
            key = calls.call(torch.tensor, key, dtype=torch.int64)
        calls.call_native(operator.setitem, to_proxy(owner), key, to_proxy(value))
    elif isinstance(owner, SEQUENCE_TYPES) and not isinstance(owner, tuple):
        _set_in_list(owner, _as_index(key), value)
    elif isinstance(key, (calls.SymbolicText, *SYMBOLIC)):
        operations.refuse_symbolic_text()
    elif isinstance(owner, dict) and not operations.python_method(owner, "__setitem__"):
        owner[key] = value
    elif method := operations.python_method(owner, "__setitem__"):
        calls.call(method, owner, key, value)
    elif isinstance(owner, np.ndarray) and builder().scope.outer:
        raise Unsupported("a NumPy array is changed in a run-time branch or loop", "use a tensor")
    else:
        calls.call_native(operator.setitem, owner, key, value)


def _set_in_list(items: Any, key: Any, value: Any) -> None:
    if not has_dynamic_length(items) and not _is_symbolic_key(key):
        items[key] = iteration.to_list(value) if isinstance(key, slice) else value
    elif isinstance(key, slice):
        splice(items, key, iteration.to_list(value))
    elif has_dynamic_length(items):
        key %= iteration.length(items)
        splice(items, slice(key, key + 1), [value])
    else:
        store = partial(operator.setitem, items)
        _branch_over_keys(
            items, key % len(items), list(range(len(items))), lambda i: store(i, value)
        )


def splice(items: Any, cut: slice, middle: list[Any]) -> None:
    """Do `items[cut] = middle`."""
    if cut.step is not None:
        raise Unsupported("a run-time list cannot be assigned to with a step")
    before = [] if cut.start is None else lists.get_slice(items, slice(cut.start))
    after = [] if cut.stop is None else lists.get_slice(items, slice(cut.stop, None))
    items.clear()
    items.extend(before + middle + after)


def delete_item(owner: Any, key: Any) -> None:
    invalidate_aliases(owner)
    if isinstance(owner, UNRESOLVED):
        branch_over_options(owner, lambda option: delete_item(option, key))
    elif isinstance(owner, SEQUENCE_TYPES) and (has_dynamic_length(owner) or _is_symbolic_key(key)):
        key = _as_index(key)
        if not isinstance(key, slice):
            key = slice(key % iteration.length(owner), key % iteration.length(owner) + 1)
        splice(owner, key, [])
    else:
        del owner[key]
