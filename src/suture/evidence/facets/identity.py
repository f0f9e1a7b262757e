"""Works out which weights, layers and lines of one run are which in a run of edited source.

Each run numbers its own. Names alone do not do: a model in a local variable is named after its
class, and the layers of a `Sequential` after their positions, which an edit shifts.
"""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from suture.evidence.places import call_stack
from suture.evidence.process import Process
from suture.probe.evidence.dataflow import Layer, Weight
from suture.probe.evidence.stream import Site
from suture.source.changes import Change
from suture.source.syntax import statement_at

T = TypeVar("T")

# The statements that led to a place, innermost first, as files and lines of the earlier source.
Origin = tuple[tuple[str, int], ...]


@dataclass(frozen=True)
class Pairing(Generic[T]):
    pairs: list[tuple[T, T]]
    lost: list[T]  # only in the earlier run
    gained: list[T]  # only in the later run


class Identities:
    """`weights` and `layers` map the later run's numbers to the earlier run's."""

    def __init__(self, before: Process, after: Process) -> None:
        self.before, self.after = before, after
        self._changes: dict[str, Change | None] = {}
        self._origins: dict[tuple[Site | None, bool], Origin] = {}
        self.weights = self._pair_weights()
        self.layers = self._pair_layers()

    def pair(
        self,
        old: Sequence[T],
        new: Sequence[T],
        site: Callable[[T], Site | None],
        *keys: Callable[[T, Origin], Hashable],
    ) -> Pairing[T]:
        """Try each key in turn. Items that share one are paired in order, if they are as many.

        Without keys, those from the same statements are paired, and then the rest.
        """
        pairs: list[tuple[T, T]] = []
        lost, gained = list(old), list(new)
        for key in keys or (lambda item, origin: origin, lambda item, origin: None):
            groups: dict[Hashable, tuple[list[T], list[T]]] = defaultdict(lambda: ([], []))
            for item in lost:
                groups[key(item, self.origin(site(item), is_after=False))][0].append(item)
            for item in gained:
                groups[key(item, self.origin(site(item), is_after=True))][1].append(item)
            for earlier, later in groups.values():
                if len(earlier) == len(later):
                    pairs += zip(earlier, later, strict=True)
            paired_old, paired_new = {id(a) for a, _ in pairs}, {id(b) for _, b in pairs}
            lost = [item for item in lost if id(item) not in paired_old]
            gained = [item for item in gained if id(item) not in paired_new]
        return Pairing(pairs, lost, gained)

    def origin(self, site: Site | None, is_after: bool) -> Origin:
        if (site, is_after) not in self._origins:
            frames = (self._statement(frame, is_after) for frame in call_stack(site))
            self._origins[site, is_after] = tuple(frames)
        return self._origins[site, is_after]

    def change(self, path: str) -> Change | None:
        """How a file was edited, or None if it was not."""
        if path not in self._changes:
            old, new = self.before.sources.get(path), self.after.sources.get(path)
            is_edited = old is not None and new is not None and old.text != new.text
            self._changes[path] = Change(old, new) if old and new and is_edited else None
        return self._changes[path]

    def is_edited(self, path: str, node: ast.expr | ast.stmt) -> bool:
        """Whether a node of the later source is on a line that was added or changed."""
        change = self.change(path)
        lines = range(node.lineno, (node.end_lineno or node.lineno) + 1)
        return change is not None and any(map(change.touches, lines))

    def _statement(self, site: Site, is_after: bool) -> tuple[str, int]:
        change = self.change(site.file)
        if change is None:
            return site.file, site.line
        line = change.old_line(site.line) if is_after else site.line
        statement = statement_at(change.old, line)
        return site.file, statement.lineno if statement else line

    def _pair_weights(self) -> dict[int, int]:
        def lasting(process: Process) -> list[Weight]:
            weights = (weight for weight in process.weights.values() if weight.made_in < 0)
            return sorted(weights, key=lambda weight: (weight.creation_order, weight.id))

        old, new = lasting(self.before), lasting(self.after)
        pairing = self.pair(
            old,
            new,
            lambda weight: weight.made,
            # Two models may be made on one line, and each run may know only one of them.
            lambda w, origin: (origin, _model_name(w.name), tuple(w.shape or ())),
            lambda w, origin: (origin, w.name),
            lambda w, origin: (w.name, tuple(w.shape or ())),
            lambda w, origin: (origin, tuple(w.shape or ())),
            lambda w, origin: w.name or w.id,
            lambda w, origin: origin or w.id,
        )
        return {later.id: earlier.id for earlier, later in pairing.pairs}

    def _pair_layers(self) -> dict[int, int]:
        def lasting(process: Process) -> list[Layer]:
            layers = process.layers.values()
            return [layer for layer in layers if layer.made_in < 0 and layer.role != "loss"]

        old, new = lasting(self.before), lasting(self.after)
        found = self._owners(new)
        paired = set(found.values())
        pairing = self.pair(
            [layer for layer in old if layer.id not in paired],
            [layer for layer in new if layer.id not in found],
            lambda layer: layer.made,
            lambda layer, origin: (origin, layer.kind, layer.name),
            lambda layer, origin: (origin, layer.kind),
            lambda layer, origin: (layer.kind, layer.name),
            lambda layer, origin: layer.kind,
        )
        return {**found, **{later.id: earlier.id for earlier, later in pairing.pairs}}

    def _owners(self, layers: Iterable[Layer]) -> dict[int, int]:
        """Layers of one class that own the same weight are the same."""
        kinds = {layer.id: layer.kind for layer in layers}
        found = {}
        for later, earlier in self.weights.items():
            new = self.after.weights[later].layer
            old = self.before.layers.get(self.before.weights[earlier].layer)
            if old is not None and kinds.get(new) == old.kind:
                found[new] = old.id
        return found


def _model_name(name: str) -> str:
    """The variable that holds a weight's model."""
    return name.partition(".")[0].partition("[")[0]
