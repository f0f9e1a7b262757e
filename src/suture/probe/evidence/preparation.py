"""Evidence about how the inputs of training and of evaluation were prepared."""

from __future__ import annotations

from dataclasses import dataclass, field

from .stream import Site, record
from .training import Array


@record
@dataclass
class InputSample:
    """The values of a model's first input, at one call. For `fit`, those of its validation data."""

    site: Site
    kind: str  # the model's class
    is_evaluation: bool
    values: Array
    model: int = -1  # the layer id of a Keras model
    argument: str = ""  # the keyword by which the data was passed to Keras
    # Over the examples of a PyTorch batch, for each of its first features or channels.
    means: list[float] = field(default_factory=list)
    spreads: list[float] = field(default_factory=list)


@dataclass
class Variable:
    """A variable of a running function, or of a module."""

    name: str
    site: Site | None  # the line that its frame was at


@dataclass
class Numbering:
    """An attribute of two datasets, each a dictionary that gives its keys consecutive numbers."""

    attribute: str  # such as "vocab.stoi"
    compared: int  # keys of the evaluation's dictionary
    shared: int  # those that training's has too
    renumbered: int  # those that have another number there
    example: str = ""  # one of those
    example_numbers: list[int] = field(default_factory=list)  # in training, and in evaluation


@dataclass
class Transform:
    kind: str
    probability: float | None = None  # its attribute `p`


@dataclass
class LoadedDataset:
    """The dataset of a DataLoader, inside any `Subset`."""

    kind: str
    loader: Site | None  # where the loader was made
    file: str = ""  # that defines its class, if the user wrote it
    variables: list[Variable] = field(default_factory=list)  # those that hold it
    transforms: list[Transform] = field(default_factory=list)


@record
@dataclass
class DatasetPair:
    """A model that was trained on one loader is evaluated, at `site`, on another."""

    site: Site
    training: LoadedDataset
    evaluation: LoadedDataset
    numberings: list[Numbering] = field(default_factory=list)
    on_training_rows: bool = False  # its loader has training's dataset itself, with no `Subset`


@record
@dataclass
class RepeatedEvaluation:
    """A loader was evaluated on again, with no step in between."""

    loader: Site | None
