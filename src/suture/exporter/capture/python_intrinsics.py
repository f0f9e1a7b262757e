"""Intrinsics for Python's built-in functions and methods, which accept symbolic values."""

from __future__ import annotations

import ast
import copy
import functools
import itertools
import math
import operator
import random
import types
from collections import OrderedDict, deque
from collections.abc import Iterator
from typing import Any

import torch

from suture.exporter.capture import attributes, floats, iteration, operations, prelude, subscripts
from suture.exporter.capture.calls import (
    LAZY_CONSUMERS,
    STORING_METHODS,
    call,
    call_native,
    intrinsic,
)
from suture.exporter.capture.generators import Generator, MaterializedIterator
from suture.exporter.capture.iteration import length, to_list
from suture.exporter.capture.operations import as_bool, as_number, truth
from suture.exporter.merge import flattening, lists
from suture.exporter.merge.branches import branch_over_options
from suture.exporter.merge.heap import fields, is_record, rebuild
from suture.exporter.merge.values import (
    MISSING,
    SEQUENCE_TYPES,
    DynamicSegment,
    GuardedUnion,
    has_dynamic_length,
)
from suture.exporter.trace.builder import builder
from suture.exporter.trace.symbols import NUMBERS, SYMBOLIC, number_type
from suture.exporter.trace.tensors import to_proxy

_RUN_TIME = (torch.Tensor, *SYMBOLIC)

STORING_METHODS.update((list.append, list.clear, list.copy, deque.clear, dict.clear, dict.copy))
LAZY_CONSUMERS.update(
    (any, all, enumerate, filter, iter, map, next, zip, itertools.chain, itertools.islice),
    (isinstance, type, getattr, hasattr, setattr, print, bool, dict.get, dict.setdefault),
)
intrinsic(print)(lambda *_, **__: None)
intrinsic(random.random)(lambda: torch.rand(()).item())
intrinsic(len)(length)
intrinsic(bool)(lambda value=False: as_bool(truth(value)))
intrinsic(list)(lambda items=(): to_list(items))
intrinsic(tuple)(lambda items=(): tuple(to_list(items)))
intrinsic(operator.getitem)(subscripts.get_item)
intrinsic(setattr)(attributes.set_attribute)
intrinsic(list.extend)(lambda items, more: items.extend(to_list(more)))
intrinsic(abs)(lambda x: call_native(abs, to_proxy(x)))


def _replace_with_prelude(function: Any, *replaced: Any) -> None:
    intrinsic(*replaced)(functools.partial(call, function))


_replace_with_prelude(prelude.sum_items, sum)
_replace_with_prelude(prelude.multiply_items, math.prod)
_replace_with_prelude(prelude.reduce_items, functools.reduce)
_replace_with_prelude(prelude.map_items, map)
_replace_with_prelude(prelude.filter_items, filter)
_replace_with_prelude(prelude.count, list.count, tuple.count, deque.count)
_replace_with_prelude(prelude.remove, list.remove)
_replace_with_prelude(prelude.pop, list.pop, deque.pop)
_replace_with_prelude(prelude.pop_key, dict.pop, OrderedDict.pop)
_replace_with_prelude(prelude.set_default, dict.setdefault, OrderedDict.setdefault)
intrinsic(deque.popleft)(lambda items: call(prelude.pop, items, 0))
intrinsic(list.index, tuple.index)(
    lambda items, wanted, *span: NotImplemented if span else call(prelude.index, items, wanted)
)


@intrinsic(any)
def _any(items: Any) -> Any:
    return call(prelude.any_lazily if isinstance(items, Generator) else prelude.any_of, items)


@intrinsic(all)
def _all(items: Any) -> Any:
    return call(prelude.all_lazily if isinstance(items, Generator) else prelude.all_of, items)


def _ahead(iterable: Any) -> Any:
    return iterable.run_ahead() if isinstance(iterable, Generator) else iterable


@intrinsic(itertools.islice)
def _islice(items: Any, *bounds: Any) -> Any:
    if not isinstance(items, Generator):
        return NotImplemented
    cut = slice(*map(as_number, bounds))
    start, step = 0 if cut.start is None else cut.start, 1 if cut.step is None else cut.step
    return call(prelude.slice_lazily, items, start, cut.stop, step)


@intrinsic(dict.get)
def _get(mapping: Any, key: Any, default: Any = None) -> Any:
    if isinstance(key, SYMBOLIC) or isinstance(mapping.get(key), GuardedUnion):
        return call(prelude.get, mapping, key, default)
    return dict.get(mapping, key, default)


def _register_dict_view(name: str) -> None:
    def read(mapping: Any) -> Any:
        found = iteration.branch_over_key_sets(mapping, lambda one: list(getattr(one, name)()))
        plain = not any(isinstance(value, GuardedUnion) for value in mapping.values())
        return getattr(mapping, name)() if plain else found

    intrinsic(getattr(dict, name), getattr(OrderedDict, name))(read)


for _name in ("keys", "values", "items"):
    _register_dict_view(_name)


@intrinsic(dict.update)
def _update(mapping: Any, other: Any = (), /, **named: Any) -> Any:
    if has_dynamic_length(other):
        return NotImplemented
    for key, value in dict(other, **named).items():
        # A key that exists on some paths only leaves the old value on the others.
        old = mapping.get(key, MISSING)
        keep = functools.partial(_unless_missing, old)
        mapping[key] = value if old is MISSING else branch_over_options(value, keep)
    return None


def _unless_missing(old: Any, new: Any) -> Any:
    return old if new is MISSING else new


@intrinsic(dict)
def _dict(other: Any = (), /, **named: Any) -> Any:
    return NotImplemented if has_dynamic_length(other) else dict(other, **named)


@intrinsic(deque)
def _deque(items: Any = (), maxlen: Any = None) -> Any:
    result: deque[Any] = deque(maxlen=maxlen)
    _extend_deque(result, items)
    return result


@intrinsic(deque.extend)
def _extend_deque(items: Any, more: Any) -> None:
    content = [*items, *to_list(more)]
    if items.maxlen is not None and has_dynamic_length(content):
        content = lists.get_slice(content, slice(-items.maxlen, None))
    items.clear()
    items.extend(content)


intrinsic(deque.append)(lambda items, item: _extend_deque(items, [item]))


@intrinsic(list.insert)
def _insert(items: list[Any], position: Any, item: Any) -> None:
    position = as_number(position)
    if isinstance(position, int) and (position == 0 or not has_dynamic_length(items)):
        items.insert(position, item)
    else:
        subscripts.splice(items, slice(position, position), [item])


@intrinsic(reversed)
def _reversed(items: Any) -> Any:
    if not isinstance(items, (*SEQUENCE_TYPES, torch.Tensor)):
        return (
            items[::-1]
            if isinstance(items, range)
            else MaterializedIterator(call_native(reversed, items))
        )

    def reverse_segment(segment: DynamicSegment) -> DynamicSegment:
        return DynamicSegment(segment.length, lambda index: segment.at(segment.length - 1 - index))

    return MaterializedIterator(
        reverse_segment(x) if isinstance(x, DynamicSegment) else x for x in to_list(items)[::-1]
    )


@intrinsic(list.reverse)
def _reverse(items: list[Any]) -> None:
    items[:] = _reversed(items)


@intrinsic(sorted)
def _sorted(items: Any, /, key: Any = None, reverse: bool = False) -> Any:
    items = to_list(items)
    keys = items if key is None else call(prelude.map_to_list, key, items)
    if not any(isinstance(each, (DynamicSegment, GuardedUnion, *_RUN_TIME)) for each in keys):
        order = call_native(sorted, range(len(keys)), key=keys.__getitem__, reverse=reverse)
        return [items[position] for position in order]
    scores = call(torch.tensor, keys, dtype=torch.float64)
    return call(prelude.reorder, items, scores.argsort(descending=bool(reverse), stable=True))


@intrinsic(list.sort)
def _sort(items: list[Any], **how: Any) -> None:
    items[:] = _sorted(items, **how)


@intrinsic(range)
def _range(*bounds: Any) -> Any:
    bounds = tuple(map(as_number, bounds))
    if not any(isinstance(bound, SYMBOLIC) for bound in bounds):
        return call_native(range, *bounds)
    start, stop, step = (0, bounds[0], 1) if len(bounds) == 1 else (*bounds, 1)[:3]
    return tuple(lists.generate(lists.range_length(start, stop, step), lambda i: start + i * step))


@intrinsic(zip)
def _zip(*iterables: Any, strict: bool = False) -> Any:
    if has_dynamic_length(iterables):  # zip(*rows), for any number of rows of one width.
        rows = list(iterables)
        columns = range(length(lists.get_element(rows, 0)))
        getters = (functools.partial(_column, column) for column in columns)
        return MaterializedIterator(
            tuple(call(prelude.map_to_list, getter, rows)) for getter in getters
        )
    endless = itertools.count, itertools.cycle, itertools.repeat
    inputs: list[Any] = [x if isinstance(x, endless) else to_list(_ahead(x)) for x in iterables]
    if not any(map(has_dynamic_length, inputs)):
        return MaterializedIterator(zip(*inputs, strict=strict))
    count = functools.reduce(torch.sym_min, map(length, inputs))
    return MaterializedIterator(
        lists.generate(count, lambda i: tuple(lists.get_element(x, i) for x in inputs))
    )


def _column(column: int, row: Any) -> Any:
    return subscripts.get_item(row, column)


@intrinsic(enumerate)
def _enumerate(iterable: Any, start: Any = 0) -> Any:
    def numbered(first: Any, segment: DynamicSegment, index: Any) -> Any:
        return first + index, segment.at(index)

    if isinstance(iterable, Generator):
        return call(prelude.enumerate_lazily, iterable, start)
    result = MaterializedIterator()
    for item in to_list(iterable):
        if isinstance(item, DynamicSegment):
            result.append(DynamicSegment(item.length, functools.partial(numbered, start, item)))
        else:
            result.append((start, item))
        start = start + length([item])
    return result


@intrinsic(itertools.chain)
def _chain(*iterables: Any) -> Any:
    if any(isinstance(each, Generator) for each in iterables):
        return call(prelude.chain_lazily, iterables)
    return MaterializedIterator(item for iterable in iterables for item in to_list(iterable))


@intrinsic(itertools.product)
def _product(*iterables: Any, repeat: int = 1) -> Any:
    rows: Any = [()]
    for items in [to_list(each) for each in iterables] * repeat:
        rows = call(prelude.extend_product, rows, items)
    return MaterializedIterator(rows)


@intrinsic(itertools.combinations)
def _combinations(items: Any, r: int) -> Any:
    items = to_list(items)
    if has_dynamic_length(items) and r == 2:
        return call(prelude.combinations_of_two, items)
    return MaterializedIterator(call_native(itertools.combinations, items, r))


@intrinsic(itertools.pairwise)
def _pairwise(items: Any) -> Any:
    items = to_list(items)
    return _zip(items, subscripts.get_item(items, slice(1, None)))


intrinsic(itertools.accumulate)(
    lambda items, func=None, initial=None: call(prelude.accumulate, items, func, initial)
)


@intrinsic(set.add)
def _add_member(members: set[Any], item: Any) -> Any:
    """Keep symbolic numbers in a list beside the set, because they cannot be hashed."""
    g = builder()
    if id(members) not in g.symbolic_sets:
        if not isinstance(item, SYMBOLIC):
            return NotImplemented
        g.symbolic_sets[id(members)] = members, []
        for snapshot in g.snapshots:
            if id(members) in snapshot.seen:
                snapshot.add([g.symbolic_sets[id(members)]])
    return call(prelude.add_member, members, g.symbolic_sets[id(members)][1], item)


@intrinsic(iter)
def _iter(iterable: Any, *sentinel: Any) -> Any:
    if isinstance(iterable, MaterializedIterator | Generator):
        return iterable
    sized = isinstance(iterable, (*SEQUENCE_TYPES, torch.Tensor, range)) and not sentinel
    return MaterializedIterator(to_list(iterable)) if sized else NotImplemented


@intrinsic(next)
def _next(iterator: Any, *default: Any) -> Any:
    iterator = _ahead(iterator)
    if isinstance(iterator, MaterializedIterator):
        if not default and not builder().can_prove(length(iterator) > 0) and iterator:
            builder().may_raise(StopIteration)
        return (
            call(prelude.next_item, iterator, *default) if iterator or default else next(iterator)
        )
    if isinstance(iterator, Iterator):
        iteration.iterate(iterator)  # Raises if it was created outside this branch or loop.
    return NotImplemented


def _min_or_max(beats: ast.cmpop, *args: Any, **how: Any) -> Any:
    items = to_list(args[0]) if len(args) == 1 else list(args)
    if (
        not any(isinstance(x, (DynamicSegment, GuardedUnion, *_RUN_TIME)) for x in items)
        and "key" not in how
    ):
        return call_native(max if isinstance(beats, ast.Gt) else min, items, **how)
    are_numbers = all(isinstance(x, NUMBERS) for x in items)
    if not how and are_numbers and len(set(map(number_type, items))) == 1:
        pick = torch.sym_max if isinstance(beats, ast.Gt) else torch.sym_min
        if any(map(floats.may_be_nan, items)):
            pick = functools.partial(floats.pick, isinstance(beats, ast.Gt))
        if all(x not in (math.inf, -math.inf) for x in items if isinstance(x, float)):
            return functools.reduce(pick, map(as_number, items))
    return call(prelude.min_or_max, items, functools.partial(operations.compare, beats), **how)


intrinsic(max)(functools.partial(_min_or_max, ast.Gt()))
intrinsic(min)(functools.partial(_min_or_max, ast.Lt()))


@intrinsic(isinstance)
def _isinstance(value: Any, kinds: Any) -> bool:
    value = number_type(value)() if isinstance(value, SYMBOLIC) else value
    if isinstance(value, Generator):
        return issubclass(types.GeneratorType, kinds)
    return isinstance(iter(()) if isinstance(value, MaterializedIterator) else value, kinds)


@intrinsic(type)
def _type(value: Any, *rest: Any) -> Any:
    if isinstance(value, _RUN_TIME) and not isinstance(value, torch.nn.Parameter):
        return torch.Tensor if isinstance(value, torch.Tensor) else number_type(value)
    return NotImplemented if rest else type(value)


@intrinsic(getattr)
def _getattr(owner: Any, name: str, *default: Any) -> Any:
    if not default:
        return attributes.get_attribute(owner, name)
    found = attributes.raw_attribute(owner, name)
    return branch_over_options(found, lambda option: default[0] if option is MISSING else option)


@intrinsic(hasattr)
def _hasattr(owner: Any, name: str) -> Any:
    return branch_over_options(
        attributes.raw_attribute(owner, name), lambda option: option is not MISSING
    )


@intrinsic(copy.copy)
def _copy(value: Any) -> Any:
    return (
        flattening.sequence_like(value, value)
        if isinstance(value, SEQUENCE_TYPES)
        else NotImplemented
    )


@intrinsic(copy.deepcopy)
def _deepcopy(value: Any, *_: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return to_proxy(value).clone()
    if isinstance(value, SEQUENCE_TYPES):
        return flattening.sequence_like(value, call(prelude.map_to_list, copy.deepcopy, value))
    if is_record(type(value)):
        return rebuild(value, {key: call(copy.deepcopy, x) for key, x in fields(value).items()})
    return value if isinstance(value, SYMBOLIC) else NotImplemented
