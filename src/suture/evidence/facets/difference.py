"""One difference between two runs, and the pair of runs that it is found in."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from suture.core.facets import Direction, Facet
from suture.core.phrases import listing
from suture.evidence.facets.account import Facets, facets, has_finished
from suture.evidence.facets.identity import Identities
from suture.evidence.process import Process
from suture.probe.evidence.stream import Site
from suture.probe.evidence.training import Backward, Update


@dataclass(frozen=True)
class Difference:
    """`weights` and `layers` have their names in the earlier run, if they are in it."""

    facet: Facet
    direction: Direction
    text: str  # one line, such as "model.head no longer runs"
    weights: tuple[str, ...] = ()
    layers: tuple[str, ...] = ()
    weightless: bool = field(default=False, compare=False)  # none of the layers has a weight
    # It may follow from other losses or random draws, as a save of the best model so far does.
    by_chance: bool = field(default=False, compare=False)
    aspect: str = field(default="", compare=False)  # a part of the facet, such as a setting's name


class Runs:
    """Two runs, each described as far as the other got.

    Sets of weights and layers are compared in the earlier run's numbers. What is only in the later
    run has the bitwise complement of its number there, which is negative.
    """

    def __init__(
        self, before: Process, after: Process, identities: Identities | None = None
    ) -> None:
        self.before, self.after = before, after
        self.identities = identities or Identities(before, after)
        self.old: Facets = _as_far_as(before, after).derived(facets)
        self.new: Facets = _as_far_as(after, before).derived(facets)

    @property
    def both_train(self) -> bool:
        """Whether each run either got to a backward pass, or ended without one."""
        return all(run.backward_passes or run.finished for run in (self.old, self.new))

    def weights(self, later: Iterable[int]) -> frozenset[int]:
        return frozenset(self.identities.weights.get(number, ~number) for number in later)

    def layers(self, later: Iterable[int]) -> frozenset[int]:
        return frozenset(self.identities.layers.get(number, ~number) for number in later)

    def about_weights(
        self, facet: Facet, direction: Direction, numbers: Iterable[int], text: str
    ) -> list[Difference]:
        """One difference, or none if there are no weights. Their names replace `{}` in the text."""
        numbers = [number for number in numbers if self._is_lasting_weight(number)]
        names = self.before.weight_names([number for number in numbers if number >= 0])
        names += self.after.weight_names([~number for number in numbers if number < 0])
        if not names:
            return []
        return [Difference(facet, direction, text.replace("{}", listing(names), 1), weights=names)]

    def about_layers(
        self, facet: Facet, direction: Direction, numbers: Iterable[int], text: str
    ) -> list[Difference]:
        """As `about_weights`. The text leaves out the layers that are inside another of them."""
        found = [(self.before, n) if n >= 0 else (self.after, ~n) for n in sorted(numbers)]
        found = [(run, n) for run, n in found if n in run.layers and run.layers[n].made_in < 0]
        names = tuple(run.layer_name(number) for run, number in found)
        if not names:
            return []
        outer = [a for a in names if not any(a.startswith((f"{b}.", f"{b}[")) for b in names)]
        weightless = not any(w.layer == n for run, n in found for w in run.weights.values())
        text = text.replace("{}", listing(outer), 1)
        return [Difference(facet, direction, text, layers=names, weightless=weightless)]

    def _is_lasting_weight(self, number: int) -> bool:
        """One that is made in a forward pass is another at each step."""
        weight = self.before.weights.get(number) if number >= 0 else self.after.weights.get(~number)
        return weight is not None and weight.made_in < 0


def at(site: Site | None) -> str:
    """A place for a sentence, with a space before it: " (train.py:12)"."""
    return "" if site is None else f" ({os.path.basename(site.file)}:{site.line})"


def changed_settings(
    facet: Facet, owner: str, old: Mapping[str, Any], new: Mapping[str, Any]
) -> Iterator[Difference]:
    for name in sorted(old.keys() & new.keys()):
        if repr(old[name]) != repr(new[name]):  # so that NaN equals itself
            text = f"{owner} has {name}={new[name]!r}, not {old[name]!r}"
            yield Difference(facet, Direction.CHANGED, text, aspect=name)


def _as_far_as(process: Process, other: Process) -> Process:
    """The start of a run, up to the backward pass or the step that the other did not get to."""
    if has_finished(other):
        return process
    passes = [backward for backward in other.all(Backward) if not backward.failed]
    last = other.order(passes[-1]) if passes else -1
    last_steps = sum(other.order(update) > last for update in other.all(Update))
    own = [backward for backward in process.all(Backward) if not backward.failed]
    if len(own) < len(passes):
        return process
    start = process.order(own[len(passes) - 1]) if passes else -1
    later_steps = [update for update in process.all(Update) if process.order(update) > start]
    beyond = [*own[len(passes) :], *later_steps[last_steps:]]
    if not beyond:
        return process
    return Process(process.records[: min(map(process.order, beyond))], process.sources)
