"""Finds the known weights among the tensors that a save writes, whatever their keys are."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ..evidence.dataflow import Weight
from ..evidence.saving import Saved, WeightsWritten
from ..evidence.stream import Site
from ..first_values import first_values_of
from ..torch_values import address, is_tensor
from ..values import shape_of

if TYPE_CHECKING:
    from ..session import Probe


class WrittenWeights:
    def __init__(self, probe: Probe) -> None:
        self._probe = probe
        self._recorded: dict[Site | None, set[int]] = {}
        self._first_values = first_values_of(probe)

    def _known(self) -> list[tuple[Any, Weight]]:
        return [pair for pair in self._probe.registry.weights.items() if is_tensor(pair[0])]

    def after_backward(self) -> None:
        self.note_changes()
        weights = (weight for weight, _ in self._known())
        self._first_values.before_training(w for w in weights if w.is_leaf and w.grad is not None)

    def note_changes(self) -> None:
        self._first_values.note_changes(weight for weight, _ in self._known())

    def add(self, saved: Saved, arrays: list[Any], parts: list[tuple[list[Any], Any]]) -> None:
        """Record the trained weights among a file's arrays.

        `parts` has the tensors of each model or dict in the file, with their module if it is known.
        """
        self.note_changes()
        in_parts = {id(tensor) for tensors, _ in parts for tensor in tensors}
        parts = [*parts, ([array for array in arrays if id(array) not in in_parts], None)]
        are_first = [
            self._first_values.are_in(tensors, () if module is None else module.parameters())
            for tensors, module in parts
        ]
        saved.has_first_values = True in are_first
        saved.only_first_values = saved.has_first_values and False not in are_first
        first = {id(x) for (tensors, _), found in zip(parts, are_first) if found for x in tensors}
        if arrays and not saved.only_first_values:
            self._record(saved.site, [array for array in arrays if id(array) not in first])

    def _record(self, site: Site | None, arrays: list[Any]) -> None:
        """An array that is no known weight may be a copy or an average of any with its shape."""
        known = self._known()
        own = [address(weight) for weight, _ in known]
        stored = [address(array) for array in arrays]
        addresses, taken = set(stored) - {0}, set(own) - {0}
        copies = {_sizes(array) for array, at in zip(arrays, stored) if at not in taken}
        written = {
            record.id
            for (weight, record), at in zip(known, own)
            if at in addresses or _sizes(weight) in copies
        }
        recorded = self._recorded.setdefault(site, set())
        if written - recorded:
            self._probe.emit(WeightsWritten(site, sorted(written - recorded)))
            recorded |= written


def _sizes(array: Any) -> tuple[int, ...]:
    """The same for a tensor that has been transposed or squeezed."""
    return tuple(sorted(size for size in shape_of(array) or () if size and size > 1))
