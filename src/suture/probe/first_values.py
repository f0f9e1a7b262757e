"""Samples a few weights before they are trained, to recognise those values in a file."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Iterable

from .digests import sample, spread_sample
from .values import shape_of

if TYPE_CHECKING:
    from .session import Probe

_MAX_WEIGHTS = 64


def first_values_of(probe: Probe) -> FirstValues:
    return probe.shared(FirstValues)


class _First:
    def __init__(self, shape: Any, values: list[float]) -> None:
        self.shape, self.values = shape, values
        # Until it has, the sample may have missed what changes, as in a large embedding.
        self.has_moved = False


class FirstValues:
    def __init__(self, probe: Probe) -> None:
        self._registry = probe.registry
        self._seen: set[int] = set()
        self._first: dict[int, _First] = {}  # by weight id

    def _known(self, variables: Iterable[Any]) -> list[tuple[int, Any]]:
        registry = self._registry
        pairs = [(registry.weights.get(registry.key(each)), each) for each in variables]
        return [(weight.id, each) for weight, each in pairs if weight is not None]

    def before_training(self, variables: Iterable[Any]) -> None:
        """Sample a few of those that are trained for the first time."""
        new = [pair for pair in self._known(variables) if pair[0] not in self._seen]
        self._seen.update(number for number, _ in new)
        for number, variable in spread_sample(new):
            values = sample(variable) if len(self._first) < _MAX_WEIGHTS else None
            if values:
                self._first[number] = _First(shape_of(variable), values)

    def note_changes(self, variables: Iterable[Any]) -> None:
        for number, variable in self._known(variables):
            first = self._first.get(number)
            if first is not None and not first.has_moved:
                first.has_moved = sample(variable) not in (None, first.values)

    def are_in(self, arrays: list[Any], owned: Iterable[Any]) -> bool | None:
        """Whether the arrays of one model have the first values of its weights, which are `owned`.

        A twin of a trained model is compared by its shapes. None if nothing can be compared.
        """
        shapes = list(map(shape_of, arrays))
        moved = {n: x for n, x in self._first.items() if x.has_moved and x.shape in shapes}
        own = [moved[number] for number, _ in self._known(owned) if number in moved]
        # Most files differ in the first weight, and a small one is the quickest to read.
        compared = sorted(own or moved.values(), key=lambda first: len(first.shape or ()))
        if not compared:
            return None
        for first in compared:
            alike = (array for array, shape in zip(arrays, shapes) if shape == first.shape)
            if first.values not in map(sample, alike):
                return False
        return any(len(set(first.values)) > 1 for first in compared)  # zeros match by chance
