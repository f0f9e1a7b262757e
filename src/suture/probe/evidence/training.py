"""Evidence about training: gradients, updates, and the loss over time."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from .stream import Site, record


@dataclass
class Gradient:
    """The gradient of one weight. Sizes are L2 norms, and None inside a traced graph."""

    weight: int
    exists: bool
    size: float | None = None
    weight_size: float | None = None


@record
@dataclass
class Backward:
    """One backward pass, from the nodes in `losses`."""

    losses: list[int]
    end: int  # how many nodes had been made when it began
    site: Site | None = None
    wanted: list[int] = field(default_factory=list)  # the weights asked for, if the call names them
    # Ranges of nodes that the tape recorded; None with no tape.
    taped: list[list[int]] | None = None
    gradients: list[Gradient] = field(default_factory=list)
    reached: list[int] = field(default_factory=list)  # the nodes whose gradient was measured
    zero: list[int] = field(default_factory=list)  # those where it was all zeros
    nonfinite: list[int] = field(default_factory=list)  # those where it was not finite
    # The weights that still held a gradient which had already been applied. A negative number is a
    # tensor that is not known as a weight.
    stale: list[int] = field(default_factory=list)
    traced: bool = False
    scope: int = 0  # the traced graph that it is in
    failed: bool = False
    # The weights whose gradient this pass added to, as it had not been cleared. None where
    # gradients are returned, and do not accumulate.
    added_to: list[int] | None = None


@record
@dataclass
class Clipped:
    """Gradients were clipped during a close watch."""

    by: str  # "norm" or "value"
    limit: float | None
    weights: list[int] = field(default_factory=list)
    site: Site | None = None


@record
@dataclass
class Optimiser:
    """An optimiser was created."""

    id: int
    kind: str
    site: Site | None = None
    creation_order: int = 0  # its place in the order in which weights and optimisers were created
    weights: list[int] = field(default_factory=list)
    frozen: list[int] = field(default_factory=list)  # the weights that were not trainable then
    options: dict[str, Any] = field(default_factory=dict)


@record
@dataclass
class Update:
    """An optimiser step during a close watch."""

    optimiser: int
    step: int
    site: Site | None = None
    weights: list[int] = field(default_factory=list)
    with_gradient: list[int] | None = (
        None  # the weights that had a non-zero gradient; None if unknown
    )
    rate: float | None = None
    # Those whose gradient included one that an earlier step had applied.
    reused: list[int] = field(default_factory=list)
    # Those whose gradient was just what an earlier step, of any optimiser, had applied.
    repeated: list[int] = field(default_factory=list)


@record
@dataclass
class LateGradient:
    """Weights that had no gradient during a close watch got one later, or are updated by hand."""

    weights: list[int]


@record
@dataclass
class Losses:
    """A part of one loss's curve, thinned as the run grows. Steps count from 1.

    The first value that is not finite is always present, and so is the one before it.
    """

    series: int
    site: Site | None = None
    steps: list[int] = field(default_factory=list)
    values: list[float] = field(default_factory=list)
    logged: bool = False  # Keras gave these values, and not a backward pass


@record
@dataclass
class Compiled:
    """A Keras model was compiled."""

    model: int
    site: Site | None = None
    optimiser: int = -1


@dataclass
class Array:
    """A summary of some data. All but `low`, `high` and `nonfinite` come from a sample of it."""

    shape: list[int | None]
    dtype: str
    low: float | None = None
    high: float | None = None
    whole: bool | None = None  # whether all values are whole numbers
    row_sums: list[float] | None = None  # the least and the greatest sum along the last axis
    distinct: int | None = None  # how many different values there are
    values: list[float] | None = None  # those values, if there are few
    quantiles: list[float] | None = None  # the middle value of each of several equal parts
    variance: float | None = None  # between examples
    nonfinite: int = 0  # how many values are not finite


@record
@dataclass
class Fit:
    """`fit` or `train_on_batch` began. `trainable` are the weights that the model said it had."""

    id: int
    model: int
    method: str
    site: Site | None = None
    trainable: list[int] = field(default_factory=list)
    options: dict[str, Any] = field(default_factory=dict)
    inputs: list[Array] = field(default_factory=list)
    labels: list[Array] = field(default_factory=list)


@record
@dataclass
class FitEnded:
    """`steps` gives the number of batches in each of the first epochs."""

    fit: int
    steps: list[int] = field(default_factory=list)
    epochs: int = 0
    failed: bool = False


@record
@dataclass
class Unfrozen:
    """The user's code made frozen weights trainable."""

    weights: list[int]
    site: Site | None = None
