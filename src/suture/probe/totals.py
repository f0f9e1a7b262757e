"""Counts steps and evaluations for the whole run, on the host, and writes few records of them."""

from __future__ import annotations

import dataclasses
from operator import gt
from typing import TYPE_CHECKING, Any

from .evidence.stream import Site
from .evidence.totals import EvaluationCount, StepCount

if TYPE_CHECKING:
    from .session import Probe

# A count is written each time that it has grown by this factor, in case the run is killed.
_GROWTH = 1.2
_MAX_SITES = 64  # that create optimisers, and that evaluate


def totals_of(probe: Probe) -> Totals:
    return probe.shared(Totals)


class Steps:
    """The steps of the optimisers that one site creates. `unwritten` has the latest of them."""

    __slots__ = ("_newest", "_next_record", "_steps", "_totals", "repeats", "unwritten")

    def __init__(self, totals: Totals, kind: str, site: Site | None) -> None:
        self._totals = totals
        self.unwritten = StepCount(-1, kind, site)
        self.repeats = 0  # steps since the latest `add`, which were just like it
        self._newest = -1
        self._steps, self._next_record = 0, 1.0

    def add(self, optimiser: int, steps: int = 1, rates: list[float] | None = None) -> None:
        """`rates` has that of each group of weights."""
        record = self.unwritten
        steps, self.repeats = steps + self.repeats, 0
        if optimiser > self._newest:
            self._newest = optimiser
            record.optimisers += 1
            if record.optimiser < 0:
                record.optimiser = optimiser
        if rates and optimiser == record.optimiser:
            record.last_rates, peaks = rates, record.peak_rates
            if len(rates) > len(peaks):
                record.first_rates += rates[len(peaks) :]
                peaks += rates[len(peaks) :]
            if any(map(gt, rates, peaks)):
                peaks[: len(rates)] = map(max, rates, peaks)
        record.steps += steps
        self._steps += steps
        if self._steps >= self._next_record:
            self._next_record = self._steps * _GROWTH
            self.write()

    @property
    def total(self) -> int:
        return self._steps + self.repeats

    def write(self) -> None:
        record = self.unwritten
        record.steps += self.repeats
        self._steps, self.repeats = self._steps + self.repeats, 0
        if record.steps:
            self.unwritten = StepCount(record.optimiser, record.kind, record.site)
            self._totals.emit(record)


class Evaluations:
    """The evaluations at one site, in one mode."""

    def __init__(self, totals: Totals, record: EvaluationCount) -> None:
        self._totals, self._unwritten = totals, record
        # Sites with different callers, but on the same line, are one evaluation to a reader.
        site = record.site
        self._line = (site.file, site.line, record.kind, record.training, record.recording)
        self._times, self._next_record = 0, 1.0

    def add(self) -> None:
        now, last_seen = self._totals.now(), self._totals.last_evaluated
        if last_seen.get(self._line) == now:
            return
        last_seen[self._line] = now
        self._unwritten.times += 1
        self._times += 1
        if self._times >= self._next_record:
            self._next_record = self._times * _GROWTH
            self.write()

    def write(self) -> None:
        record = self._unwritten
        if record.times:
            self._unwritten = dataclasses.replace(record, times=0)
            self._totals.emit(record)


class Totals:
    """`now` moves on whenever training does, which is what separates two evaluations."""

    def __init__(self, probe: Probe) -> None:
        self.clock = 0
        self.last_evaluated: dict[Any, int] = {}  # by line
        self.emit, self._probe = probe.emit, probe
        self._steps: dict[Any, Steps] = {}
        self._evaluations: dict[Any, Evaluations] = {}
        self._step_budget = probe.budgets.new(_MAX_SITES, "places that create optimisers")
        self._evaluation_budget = probe.budgets.sample(_MAX_SITES)
        watch = probe.watch("counts of steps and evaluations")
        probe.before_report.append(lambda: watch.guard(self._write))

    def now(self) -> int:
        """A script with no optimiser updates its weights by hand, after each backward pass."""
        if not self._steps:
            return self.clock + self._probe.backward_passes
        return self.clock + sum(steps.total for steps in list(self._steps.values()))

    def has_trained_by_hand(self) -> bool:
        return not self._steps and self._probe.backward_passes > 0

    def steps(self, kind: str, site: Site | None) -> Steps | None:
        """The count for an optimiser that was created at a site, unless there are too many."""
        steps = self._steps.get((kind, site))
        if steps is None and self._step_budget.take():
            steps = self._steps[kind, site] = Steps(self, kind, site)
        return steps

    def evaluations(
        self, site: Site | None, model: Any, training: bool, recording: bool
    ) -> Evaluations | None:
        if site is None:
            return None
        key = (site, type(model).__name__, training, recording)
        if key not in self._evaluations and self._evaluation_budget.take():
            self._evaluations[key] = Evaluations(self, EvaluationCount(*key))
        return self._evaluations.get(key)

    def _write(self) -> None:
        self.clock += 1  # a notebook's next cell evaluates anew
        for steps in list(self._steps.values()):
            steps.write()
        for evaluations in list(self._evaluations.values()):
            evaluations.write()
