"""Evidence about numerical stability: learning rates, non-finite values and autograd's state."""

from __future__ import annotations

from dataclasses import dataclass, field

from .stream import Site, record


@record
@dataclass
class Rates:
    """An optimiser's learning rate at some steps. A schedule's may go on past the run's end."""

    optimiser: int
    steps: list[int]
    values: list[float]  # the highest, of several groups of weights
    groups: list[float] = field(default_factory=list)  # PyTorch's rate for each, at the only step


@record
@dataclass
class RateSchedule:
    """A learning rate schedule. `site` is where it was created or given to the optimiser."""

    optimiser: int
    kind: str
    site: Site | None = None
    function: Site | None = None  # the user's function that computes the rate


@record
@dataclass
class BadLoss:
    """What autograd's graph held when a loss was first not finite."""

    series: int
    step: int
    weights: bool = False  # a weight was not finite
    data: bool = False  # a NaN came in through a tensor that needs no gradient
    operations: list[str] = field(default_factory=list)  # those whose input was out of domain
    names: list[str] = field(default_factory=list)  # the variables that held non-finite data


@record
@dataclass
class BadWeights:
    """Weights were seen not to be finite, after `step` steps if that is known."""

    weights: list[int]
    step: int = 0
    site: Site | None = None


@record
@dataclass
class ZeroKernels:
    """Weights with two axes or more that were all zeros when a `fit` ended."""

    weights: list[int]
    site: Site | None = None


@record
@dataclass
class IdleWeights:
    """Weights that had a gradient at first, and whose gradient at this step was all zeros."""

    optimiser: int
    step: int
    weights: list[int]


@record
@dataclass
class EditedInPlace:
    """An operation wrote in place into the tensor of the node `target`."""

    op: str
    target: int
    at: int  # how many nodes had been made by then
    version: int  # the tensor's version counter before the write
    site: Site | None = None
    leaf: bool = False  # it is a leaf that requires a gradient, or a view of one
    failed: bool = False


@record
@dataclass
class StaleOperands:
    """A backward pass failed, and these nodes had saved a tensor that was written to since."""

    nodes: list[int]


@record
@dataclass
class GraphsKept:
    """A variable of the function at `site` held the graphs of `count` steps, and was growing."""

    name: str
    how: str  # "list" or "sum"
    count: int
    step: int
    site: Site | None = None
