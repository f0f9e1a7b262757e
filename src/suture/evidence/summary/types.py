"""The summary, and the types of its fields. The JSON report has these fields, by these names."""

from __future__ import annotations

from dataclasses import dataclass

from suture.core.finding import Location
from suture.probe.evidence.stream import Site


@dataclass(frozen=True)
class Rate:
    """The course of a learning rate. Of several groups of weights, the highest rate counts."""

    first: float
    peak: float
    last: float
    last_step: int | None = None  # the step of `last`, if it is not known for later ones


@dataclass(frozen=True)
class Training:
    """What the optimisers that one line created have trained. A number is None if unknown.

    Of several `optimisers`, as in a sweep, `steps` is the sum and the rest is about the first.
    With no `optimiser`, gradients were computed and no step was seen.
    """

    optimiser: str
    location: Location | None
    weights: int | None = None  # those that it holds and that got a gradient
    model_weights: int | None = None  # those of the models that they belong to
    frozen: int = 0  # those of the latter that are not trainable
    steps: int | None = None
    optimisers: int = 1
    rate: Rate | None = None
    batches_per_step: int | None = None  # None too if its steps had different numbers
    clipped: bool = False  # clipping was seen in its first steps
    group_rates: tuple[Rate, ...] = ()  # one for each group of weights, if it has several
    batches: int | None = None  # in all its steps


@dataclass(frozen=True)
class Loss:
    """One loss as it was given to a backward pass. `last` is a median over the last tenth."""

    location: Location | None
    first: float
    last: float
    batches: int
    first_non_finite: int | None = None  # the batch
    scaled: bool = False  # it was multiplied or divided last, as for accumulation or float16


@dataclass(frozen=True)
class Stream:
    """A data loader, or the data of a `fit`."""

    location: Location | None
    rows: int | None
    batch_size: int | None


@dataclass(frozen=True)
class Input:
    shape: tuple[int | None, ...]
    dtype: str


@dataclass(frozen=True)
class Evaluation:
    """A line that ran a model outside training. All calls between two steps count as one time."""

    location: Location
    model: str
    times: int
    training_mode: bool
    with_gradients: bool


@dataclass(frozen=True)
class Save:
    """Like files that one line wrote. `path` is the last of them, or "" if that has no name."""

    location: Location | None
    path: str
    format: str
    models: tuple[str, ...] = ()
    with_optimiser: bool = False  # PyTorch's state of an optimiser was seen in the file
    failed: bool = False
    recovered: bool = False  # it failed, and a later attempt or a fallback worked


@dataclass(frozen=True)
class Load:
    """What one line read. `model` is "" if no model was seen to get the values."""

    location: Location | None
    path: str
    model: str = ""
    missing: int = 0  # the model's weights that got no value
    failed: bool = False


@dataclass(frozen=True)
class Export:
    location: Location | None
    path: str
    format: str
    model: str
    failed: bool = False
    recovered: bool = False  # it failed, and a later attempt or a fallback worked


@dataclass(frozen=True)
class Unreached:
    """A save or an export in the user's code that did not run."""

    location: Location
    call: str  # as it is written, such as "torch.save"
    stage: str  # "save" or "export"


@dataclass(frozen=True)
class Check:
    """Something that was measured and `held` or did not, or with None was not checked.

    Reports add `text` to the line that has this `topic` and `location`, or else give it a line of
    its own. What was not checked goes under "not checked".
    """

    topic: str  # a line's heading, such as "saved"
    text: str
    held: bool | None
    location: Location | None = None
    rules: tuple[str, ...] = ()  # those that judge the fact: with their alarm, it has not held
    path: str = ""  # which file it is about, since one line of code may save several


@dataclass(frozen=True)
class Summary:
    trained: tuple[Training, ...] = ()
    losses: tuple[Loss, ...] = ()
    data: tuple[Stream, ...] = ()
    batch: tuple[Input, ...] = ()  # what the model was given in its first training step
    evaluated: tuple[Evaluation, ...] = ()
    saved: tuple[Save, ...] = ()
    loaded: tuple[Load, ...] = ()
    exported: tuple[Export, ...] = ()
    not_reached: tuple[Unreached, ...] = ()
    checks: tuple[Check, ...] = ()
    training_processes: int = 0
    rank: int | None = None  # of the process whose training this describes
    ended: bool = True  # if not, as after a kill, the counts are lower bounds

    @property
    def failures(self) -> list[Save | Export]:
        """The saves and exports that failed, with nothing working in their place."""
        attempts: list[Save | Export] = [*self.saved, *self.exported]
        return [each for each in attempts if each.failed and not each.recovered]


def line_of(site: Site | None) -> Location | None:
    """The whole line of a site. The summary has no finer places."""
    return None if site is None else Location(site.file, site.line)
