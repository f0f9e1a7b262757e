"""Evidence about saving and loading.

A class or a function is given as a site inside its definition, whose `function` is its name.
Equal digests mean equal values, as far as a sample of them shows. An empty digest means that the
values could not be read.
"""

from __future__ import annotations

from dataclasses import dataclass, field

from .stream import Site, record

# File formats. The first three hold only weights, so the program must build the model again.
STATE_DICT = "state_dict"
WEIGHTS = "weights"
CHECKPOINT = "checkpoint"
PICKLE = "pickle"
KERAS = "keras"
H5 = "h5"
SAVED_MODEL = "SavedModel"


@dataclass
class UnsavedAttribute:
    """An attribute of one of the user's layers whose value the save does not write."""

    owner: str  # the path from the model to the layer
    attribute: str
    form: str  # "tensor", "array", "number", "values" (a container), "variable" or "layer"
    classes: list[Site] = field(default_factory=list)  # the layer's class and its bases
    made: Site | None = None  # where the layer was constructed
    shape: list[int | None] | None = None
    dtype: str = ""
    digest: str = ""
    fill: float | None = None  # the value of every element, if all are the same
    weights: list[int] = field(default_factory=list)  # the weights in it that are not saved
    saved_separately: bool = False  # the script itself put the same values into the file


@dataclass
class Likeness:
    """How a weight of a saved model compares with its counterpart in another model of its class."""

    weight: int  # the counterpart
    correlation: float | None  # None if the weight is too small to tell
    norm: float | None = None  # that of the saved weight
    other_norm: float | None = None


@dataclass
class StoredModel:
    """A model that was saved, or that weights were loaded into."""

    id: int  # unique among the models of one process
    kind: str
    made: Site | None = None  # where it was constructed
    at: list[str] = field(default_factory=list)  # the keys that lead to it within the file
    digest: str = ""
    # The attribute by which a wrapper, such as that of `torch.compile`, holds the model.
    wrapper: str = ""
    training: bool = False
    built: bool = True
    unsaved: list[UnsavedAttribute] = field(default_factory=list)
    likeness: list[Likeness] = field(default_factory=list)


@dataclass
class Obstacle:
    """A part of a saved object that cannot be written, or that a safe load refuses."""

    path: list[str]  # the steps to it, such as "['history']" and ".act"
    # Its type's full name, or "lambda", "local function", "local class" or, in a SavedModel,
    # "variable".
    kind: str
    writable: bool  # true if only a safe load refuses it
    defined: Site | None = None  # the definition of the function or of its class
    holder: Site | None = None  # the class of the last of the user's objects on the path
    attribute: str = ""  # the attribute of that object which leads to it


@dataclass
class Argument:
    """A parameter of `__init__`."""

    name: str
    required: bool
    given: str = ""  # a short text of its value, unless that is the default
    form: str = "plain"  # or "function", "array", "object" (it has its own config) or "other"


@dataclass
class Config:
    """What Keras got from `get_config` of one of the user's objects."""

    classes: list[Site]  # the object's class and its bases
    registered: bool
    arguments: list[Argument] = field(default_factory=list)
    takes_keywords: bool = False
    keys: list[str] | None = None  # None if `get_config` raised
    objects: list[str] = field(default_factory=list)  # keys whose values Keras serialises as dicts
    opaque: list[str] = field(default_factory=list)  # keys whose values Keras cannot serialise


@dataclass
class Function:
    """One of the user's functions in a Keras config. `names` are the globals that it reads."""

    defined: Site
    registered: bool
    layer: str = ""
    names: list[str] = field(default_factory=list)


@record
@dataclass
class Saved:
    """A file was written, or with `error` could not be written."""

    site: Site | None
    format: str
    path: str = ""
    direct: bool = True  # the user's own code made the call
    error: str = ""
    safe_load: bool = False  # by default, this version's load refuses what is not plain data
    models: list[StoredModel] = field(default_factory=list)
    weights: list[int] = field(default_factory=list)  # the known weights that are in the file
    obstacles: list[Obstacle] = field(default_factory=list)
    configs: list[Config] = field(default_factory=list)
    functions: list[Function] = field(default_factory=list)
    with_optimiser: bool = False  # the state of a PyTorch optimiser is in the file
    # A model in the file has the values that a trained model had before its first step.
    has_first_values: bool = False
    only_first_values: bool = False  # and nothing in the file has later ones


def contents(saved: Saved) -> tuple[object, ...]:
    """The same for the files of a series of checkpoints."""
    models = tuple((model.kind, model.made) for model in saved.models)
    return saved.format, models, saved.with_optimiser, saved.only_first_values, bool(saved.error)


@record
@dataclass
class WeightsWritten:
    """More known weights that a PyTorch save wrote: themselves, or tensors that may be copies."""

    site: Site | None
    weights: list[int] = field(default_factory=list)


@record
@dataclass
class Dumped:
    """The user's code called `pickle.dump`, or saved an export. Such files are not examined."""

    site: Site
    path: str = ""
    model: str = ""  # the class of what was written, if that is a model
    failed: bool = False


@record
@dataclass
class ArraysWritten:
    """The user's code called `np.savez` or `np.savez_compressed`, for the first time at a site."""

    site: Site
    path: str = ""
    failed: bool = False


@record
@dataclass
class Opened:
    """A file was read as a whole, by `torch.load` or `load_model`. `result` is a type's name."""

    site: Site | None
    format: str
    path: str = ""
    error: str = ""
    result: str = ""
    model: StoredModel | None = None


@dataclass
class Entry:
    """A weight of a model or of a file. `made` is where the layer that has it was constructed."""

    name: str
    shape: list[int | None] | None = None
    made: Site | None = None


@record
@dataclass
class Restored:
    """Stored values were loaded into an existing model."""

    site: Site | None
    format: str
    model: StoredModel | None = None
    path: str = ""
    direct: bool = True  # the user's own code made the call
    error: str = ""
    restored_count: int = 0  # how many of the model's weights got a value
    missing: list[Entry] = field(default_factory=list)  # the model's weights that got none
    unexpected: list[Entry] = field(default_factory=list)  # the file's entries that match no weight
    # The file's entries whose shape differs from the model's.
    reshaped: list[Entry] = field(default_factory=list)
    expected: list[Entry] = field(default_factory=list)  # the model's weights for those entries
    given: str = ""  # the type of what was passed, if that was not a mapping
    nested: str = ""  # a key of the mapping under which the weights are
    # The values were the model's own, although a file with other keys had just been read.
    own_values: bool = False


@record
@dataclass
class SnapshotUsed:
    """A `state_dict()` that still shares the model's memory was saved or loaded, at `site`."""

    site: Site | None
    taken: Site  # where `state_dict()` was called
    steps: int  # optimiser steps since then
    changed: bool  # whether its values have changed since then
    call_count: int  # how many times it had been called there for this model
    # False if these are other views of that memory, which may come from elsewhere.
    exact: bool = True
    into_itself: bool = False  # it was loaded into the model that it came from


@record
@dataclass
class Untrackable:
    """A tracked list or dict made a save fail, or no longer matches the user's own container."""

    site: Site  # where the container was assigned to the object that tracks it
    cause: str  # "alias", "reordered", "keys" or "copied"
    container: str  # "list" or "dict"
    save: Site | None = None
    nested: bool = False  # it is inside another container
    added: list[str] = field(default_factory=list)  # texts of the items added since `site`
    removed: list[str] = field(default_factory=list)
    trackable: bool = False  # whether a layer or a variable is among the added items
    made: Site | None = None  # where the first added layer was constructed


@record
@dataclass
class Reloaded:
    """Only in trials: the predictions of the model that is being saved at `site`.

    In the rerun, they come from a model that has loaded the first trial's file.
    """

    site: Site
    index: int  # the model's position among the file's models
    kind: str
    format: str
    values: list[float] = field(default_factory=list)
    unsaved: list[UnsavedAttribute] = field(default_factory=list)
    error: str = ""  # why the file could not be loaded


@record
@dataclass
class CallbackSaved:
    """A `ModelCheckpoint` that was constructed at this site has saved for the first time."""

    made: Site
