"""Python values that exist only because control flow is decided at run time."""

from __future__ import annotations

import enum
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from suture.exporter.errors import Unsupported
from suture.exporter.graph import Expr
from suture.exporter.merge.container_aliases import is_stale
from suture.exporter.trace.builder import builder

SEQUENCE_TYPES = (list, tuple, deque)


class Sentinel(enum.Enum):
    UNDEFINED = enum.auto()
    """Nothing reads this on the current path, so a merge may take the other path's value."""
    MISSING = enum.auto()
    """The key or attribute does not exist on the current path."""


UNDEFINED, MISSING = Sentinel.UNDEFINED, Sentinel.MISSING


class Variables(dict[str, Any]):
    """A function's locals. A name that is unset on one path is UNDEFINED, and not MISSING."""


@dataclass(frozen=True, eq=False)
class GuardedUnion:
    """One of several values that no single ONNX value can hold, such as None or a tensor.

    Each option has a guard, and exactly one guard is true. An operation on the union becomes a
    branch over its options.
    """

    options: tuple[tuple[Expr, Any], ...]

    def __bool__(self) -> bool:
        raise Unsupported(
            "a value whose type depends on the input reached code that suture does not interpret",
            "give it the same type on every path",
        )


@dataclass(frozen=True, eq=False)
class Poison:
    """Replaces a value that could not be merged. It is an error only if it is read."""

    reason: str

    def to_error(self) -> Unsupported:
        advice = (
            "make a changed copy and assign that, in place of changing the original"
            if "changed" in self.reason
            else "across run-time branches and loops, keep state in tensors, numbers, lists of "
            "those, and containers of a fixed layout"
        )
        return Unsupported(f"this line reads {self.reason}", advice)

    def __bool__(self) -> bool:
        raise self.to_error()


UNRESOLVED = (GuardedUnion, Poison)
"""Values that must be resolved, by branching or by raising, before an operation can use them."""


@dataclass(frozen=True, eq=False)
class DynamicSegment:
    """Consecutive items of a list or tuple, whose number is known only at run time.

    The segment is one element of the real list, so `append`, `extend` and `+` work unchanged.
    """

    length: Any
    at: Callable[[Any], Any]
    packed: Any = None
    """The items' spec, ONNX sequences and alias token. None if the items are computed lazily."""


def has_dynamic_length(items: Any) -> bool:
    return isinstance(items, SEQUENCE_TYPES) and any(
        isinstance(item, DynamicSegment) for item in items
    )


def narrow(value: Any) -> Any:
    """Drop the options of a GuardedUnion that are ruled out here, and poison a stale container."""
    if not isinstance(value, GuardedUnion):
        if is_stale(value):
            return Poison(f"a {type(value).__name__} that may have been changed under another name")
        return value
    options = []
    for guard, option in value.options:
        simple = builder().simplify(guard)
        if simple is True:
            return narrow(option)
        if simple is not False:
            options.append((simple, option))
    if len(options) > 1:
        return GuardedUnion(tuple(options))
    _guard, option = options[0] if options else value.options[0]
    return option
