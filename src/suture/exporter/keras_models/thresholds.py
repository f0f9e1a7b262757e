"""Finds the numbers that the user's code may compare a size with.

A trace sees None for a dynamic size, so `if length and length > 512` takes one arm for good. Only
an input past that number shows it.
"""

from __future__ import annotations

import dis
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from types import CodeType, FrameType
from typing import Any

from suture.exporter.errors import is_library

_READS_SIZE = {"shape", "get_shape", "int_shape", "len"}
_STANDARD_LIBRARY = (os.path.dirname(os.__file__), "<frozen")
_ATTRIBUTE_DEPTH = 2
"""As in `self.config.window`."""


def size_thresholds(run: Callable[[], object]) -> set[int]:
    """Call `run`, and return the whole numbers in reach of the user's functions that test sizes."""
    found: set[int] = set()

    def entered(frame: FrameType, event: str, argument: object) -> None:
        if _tests_a_size(frame.f_code):
            found.update(x for x in _values_in_reach(frame) if type(x) is int)

    previous = sys.gettrace()
    sys.settrace(entered)
    try:
        run()
    finally:
        sys.settrace(previous)
    return found


def _tests_a_size(code: CodeType) -> bool:
    file = code.co_filename
    if _READS_SIZE.isdisjoint(code.co_names) or is_library(file):
        return False
    compares = any(each.opname == "COMPARE_OP" for each in dis.get_instructions(code))
    is_bounded = not {"min", "max"}.isdisjoint(code.co_names)
    return (compares or is_bounded) and not file.startswith(_STANDARD_LIBRARY)


def _values_in_reach(frame: FrameType) -> Iterator[Any]:
    code = frame.f_code
    yield from code.co_consts
    keys = [*code.co_names, *(each for each in code.co_consts if isinstance(each, str))]
    values = [*frame.f_locals.values(), *map(frame.f_globals.get, code.co_names)]
    yield from values
    for _ in range(_ATTRIBUTE_DEPTH):
        values = [
            table[key] for x in values for table in _tables(x) for key in keys if key in table
        ]
        yield from values


def _tables(value: Any) -> list[Mapping[Any, Any]]:
    """Where an object keeps its items or attributes. No property is run."""
    if isinstance(value, dict):
        return [value]
    return [getattr(value, "__dict__", {}), vars(type(value))]
