"""Evidence about learning rate schedules, and about how long training is planned to be.

A schedule's position counts the calls of its `step`, whatever they stand for.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from .stream import Site, record


@record
@dataclass
class ScheduleMade:
    """A schedule was created. Only a library's own kinds have `options`.

    A Keras schedule has no `id`, since it moves with its optimiser's steps.
    """

    id: int
    optimiser: int
    kind: str
    site: Site | None = None
    options: dict[str, Any] = field(default_factory=dict)
    parts: list[int] = field(default_factory=list)  # the schedules that it steps itself


@record
@dataclass
class ScheduleStepped:
    """One of the first calls of a schedule's `step`, after so many `steps` of its optimiser."""

    schedule: int
    steps: int
    site: Site | None = None
    with_argument: bool = False


@record
@dataclass
class SchedulePosition:
    """Where a schedule stood at a step of an optimiser, which need not be its own."""

    schedule: int
    optimiser: int
    step: int
    position: int
    is_attached: bool  # whether it sets the rates of this optimiser
    own_steps: int = 0  # those of the optimiser that it was made for
    rate: float | None = None  # the highest that it last set
    site: Site | None = None  # of the optimiser's step


@record
@dataclass
class LightningSchedule:
    """Lightning steps this schedule. Its lengths are those of the run, which a rehearsal cuts."""

    schedule: int
    interval: str  # "step" or "epoch"; "" with manual optimisation
    frequency: int
    epochs: int | None = None
    steps_per_epoch: int | None = None
    max_steps: int | None = None
    asked_epochs: int | None = None  # as the `Trainer` was made
    hook: Site | None = None  # the user's `configure_optimizers`


@record
@dataclass
class PlannedLoop:
    """How many iterations a loop that trains would have, if a rehearsal did not cut it."""

    site: Site
    length: int | None
    period: int  # iterations from one step to the next


@record
@dataclass
class ScheduleCurve:
    """What the user's formula for a `LambdaLR` gives, at positions far beyond a trial's own."""

    site: Site | None  # where the scheduler was created
    positions: list[int] = field(default_factory=list)
    factors: list[float] = field(default_factory=list)


@record
@dataclass
class PlannedFit:
    """How long Lightning or the Hugging Face `Trainer` is set to train, as a rehearsal found it."""

    site: Site | None
    epochs: int | None  # None if there is no limit, or that of the steps comes first
    steps: int | None
