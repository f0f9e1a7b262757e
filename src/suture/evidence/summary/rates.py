"""The course of an optimiser's learning rate, and of that of each of its groups of weights."""

from __future__ import annotations

from suture.evidence.process import Process
from suture.evidence.summary.types import Rate
from suture.probe.evidence.stability import Rates
from suture.probe.evidence.totals import StepCount


def rates(
    process: Process, parts: list[StepCount], steps: int | None
) -> tuple[Rate | None, tuple[Rate, ...]]:
    """The course of the highest rate, and that of each group if there are several."""
    readings, last_step = _followed(parts), None
    if not readings:
        readings, last_step = _sampled(process, parts[0].optimiser, steps)
    if not readings:
        return None, ()

    def course(values: list[float]) -> Rate:
        return Rate(values[0], max(values), values[-1], last_step)

    groups = tuple(
        course([each[index] for each in readings if index < len(each)])  # one may be added later
        for index in range(max(map(len, readings)))
    )
    return course([max(each) for each in readings]), groups if len(groups) > 1 else ()


def _followed(parts: list[StepCount]) -> list[list[float]]:
    """The rates as they were read at every step, which is possible for Python numbers."""
    return [x for part in parts for x in (part.first_rates, part.peak_rates, part.last_rates) if x]


def _sampled(
    process: Process, optimiser: int, steps: int | None
) -> tuple[list[list[float]], int | None]:
    """The rates where they were sampled, and the last such step unless the run ended with it.

    A schedule's samples go on past the last step.
    """
    samples: dict[int, list[float]] = {}
    for record in process.all(Rates):
        if record.optimiser == optimiser:
            for step, value in zip(record.steps, record.values, strict=True):
                samples[step] = record.groups or [value]
    taken = sorted(step for step in samples if step <= (steps or 1))
    last_step = taken[-1] if taken and taken[-1] != steps else None
    return [samples[step] for step in taken], last_step
