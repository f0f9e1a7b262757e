"""Evidence about how often a run stepped and evaluated.

Each record counts what happened since the one before it, so the counts of a site add up.
"""

from __future__ import annotations

from dataclasses import dataclass, field

from .stream import Site, record


@record
@dataclass
class StepCount:
    """More steps by the optimisers of one class that were created at `site`.

    `optimiser` is the first of them that stepped, and the rates are its own.
    """

    optimiser: int
    kind: str
    site: Site | None = None
    optimisers: int = 0  # how many took their first step
    steps: int = 0
    countable: bool = True  # false if a loop or a branch inside a traced graph takes steps
    # For each group of weights. These are empty if the rates were not read.
    first_rates: list[float] = field(default_factory=list)
    peak_rates: list[float] = field(default_factory=list)
    last_rates: list[float] = field(default_factory=list)


@record
@dataclass
class EvaluationCount:
    """A model ran in evaluation mode or without gradients. Calls between two steps count once."""

    site: Site
    kind: str  # the model's class
    training: bool  # the model's mode
    recording: bool  # whether gradients were being recorded
    times: int = 0


@record
@dataclass
class WatchedBlock:
    """Only a `with` block was watched, or with a line of 0 the notebook cell that `site` names."""

    site: Site
