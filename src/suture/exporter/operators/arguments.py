"""Walks the nested lists, tuples and dicts in which ATen operators take their arguments."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

_CONTAINERS = (list, tuple, dict)


def map_arguments(function: Callable[[Any], Any], item: Any) -> Any:
    if not isinstance(item, _CONTAINERS):
        return function(item)
    if isinstance(item, dict):
        return {key: map_arguments(function, each) for key, each in item.items()}
    # This runs for every operator, so a leaf is spared the recursive call.
    mapped = [
        map_arguments(function, each) if isinstance(each, _CONTAINERS) else function(each)
        for each in item
    ]
    return mapped if isinstance(item, list) else tuple(mapped)


def leaves(item: Any) -> Iterator[Any]:
    if isinstance(item, _CONTAINERS):
        for each in item.values() if isinstance(item, dict) else item:
            yield from leaves(each)
    else:
        yield item
