"""Evidence that only a trial gives."""

from __future__ import annotations

from dataclasses import dataclass, field

from .stream import Site, record

COMPILED = "compiled code"  # the `Unwatched.watch` for `torch.compile`, which a trial turns off


@record
@dataclass
class Shortened:
    """A loop or a `fit` was cut short, for the first time."""

    site: Site | None = None
    trains: bool = True  # false for an evaluation loop
    out_of_time: bool = False  # whether slow steps made it shorter than usual
    # A low estimate of how long all its steps would take, with the loops around it.
    whole_seconds: float | None = None


@record
@dataclass
class Forced:
    """A comparison that stands before a save was overridden, so that the save is reached."""

    site: Site | None = None


@record
@dataclass
class Predicted:
    """A model's outputs at inference, for weights and inputs that depend only on their shapes."""

    model: str  # its class, and its number among the models of that class
    inputs: list[list[int]] = field(default_factory=list)  # the shapes of the inputs
    shapes: list[list[int]] = field(default_factory=list)  # the shapes of the outputs
    values: list[float] = field(default_factory=list)  # a sample of the outputs
    layer: int = -1  # the model's layer id


# What the values of an output look like.
PROBABILITIES = "probabilities"
LOG_PROBABILITIES = "log-probabilities"
SCORES = "raw scores"


@record
@dataclass
class ModelRan:
    """An outermost call of a model, at any time in the run. It is written if it shows more."""

    model: int
    site: Site | None
    recording: bool  # whether gradients were being recorded
    layers: list[int] = field(default_factory=list)  # those that ran, and the model itself
    training: list[int] = field(default_factory=list)  # those of them in training mode
    shapes: list[list[int | None]] = field(default_factory=list)  # the shapes of the outputs
    form: str = ""  # of the first output, if its values could be read


@record
@dataclass
class LabelsInInputs:
    """One column of a table of inputs holds the labels, perhaps scaled."""

    column: int
    width: int
    site: Site | None = None
