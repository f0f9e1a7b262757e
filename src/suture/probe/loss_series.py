"""Follows a loss for the whole run: keeps a thinned curve, and its first non-finite value."""

from __future__ import annotations

import collections
import math
from typing import Any, Callable

from .evidence.stream import Site
from .evidence.training import Losses

_POINTS_PER_DOUBLING = 48
_POINTS_BEFORE_NAN = 4
_BATCH = 64  # values that are read together
_EARLY_BATCH = 4  # the same during the first steps, so that a short run is still recorded
_BATCHES_PER_RUN = 16  # later batches of floats are this part of the run so far, as writing is slow
_MAX_BATCH = 1024


class LossSeries:
    """Values are read in batches, because each read makes a GPU synchronise.

    `read` may return only the first of the values. The others are given to it again.
    """

    # Each training step reads a series while the caches are cold. Slots keep it in one place.
    __slots__ = (
        "_callbacks",
        "_emit",
        "_finite",
        "_last_kept",
        "_next_flush",
        "_read",
        "_site",
        "_skipped",
        "logged",
        "next_event",
        "number",
        "steps",
        "unread",
    )

    def __init__(
        self,
        number: int,
        site: Site | None,
        emit: Callable[[object], None],
        read: Callable[[list[Any]], list[float]],
    ) -> None:
        self.steps = 0
        self.number = number
        self.logged = False  # by Keras
        self._site, self._emit, self._read = site, emit, read
        self.unread: list[Any] = []
        # Until this step, to add a finite float is only to count it and to append it to `unread`.
        self.next_event = 0
        self._next_flush = _EARLY_BATCH
        self._finite = True
        self._last_kept = 0
        self._skipped: collections.deque[tuple[int, float]]
        self._skipped = collections.deque(maxlen=_POINTS_BEFORE_NAN)
        self._callbacks: dict[int, list[Callable[[int], object]]] = {}

    def at(self, step: int, action: Callable[[int], object]) -> None:
        """Call `action(step)` when the value of that step is added."""
        self._callbacks.setdefault(step, []).append(action)
        self.next_event = min(self.next_event, step)

    def add(self, value: Any) -> None:
        self.steps += 1
        self.unread.append(value)
        is_float = type(value) is float
        if is_float and self._finite and not math.isfinite(value):
            # It is reported soon, however long the batches have grown.
            self._next_flush = min(self._next_flush, self.steps + _BATCH)
        elif self.steps < self.next_event:
            return
        if self.steps >= self._next_flush:
            self._next_flush = self.steps + self._batch_size(is_float)
            self.flush()
        for action in self._callbacks.pop(self.steps, ()):
            action(self.steps)
        later = [step for step in self._callbacks if step > self.steps]
        self.next_event = min([self._next_flush, *later])

    def _batch_size(self, is_float: bool) -> int:
        if self.steps < _BATCH:
            return _EARLY_BATCH
        if not is_float:  # a tensor is not known to be finite until it is read
            return _BATCH
        return max(_BATCH, min(self.steps // _BATCHES_PER_RUN, _MAX_BATCH))

    def flush(self, final: bool = False) -> None:
        """Read the buffered values and write those that are kept. `final` keeps the last one."""
        if not self.unread:
            if final and self._skipped:
                self._last_kept, value = self._skipped.pop()
                self._skipped.clear()
                self._emit(Losses(self.number, self._site, [self._last_kept], [value], self.logged))
            return
        unread, self.unread = self.unread, []
        values = self._read(unread)
        self.unread = unread[len(values) :]
        kept = Losses(self.number, self._site, logged=self.logged)
        for step, value in enumerate(values, self.steps - len(unread) + 1):
            first_bad = self._finite and not math.isfinite(value)
            self._finite = self._finite and not first_bad
            due = (step - self._last_kept) * _POINTS_PER_DOUBLING * 2 >= step
            if first_bad and self._skipped:
                kept.steps += [point[0] for point in self._skipped]
                kept.values += [point[1] for point in self._skipped]
            if due or first_bad or (final and step == self.steps):
                kept.steps.append(step)
                kept.values.append(value)
                self._last_kept = step
                self._skipped.clear()
            else:
                self._skipped.append((step, value))
        if kept.steps:
            self._emit(kept)
