"""Compares the values of the inputs that a model is trained on and evaluated on."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from statistics import fmean

from suture.evidence.evaluation_passes import is_evaluation
from suture.evidence.labels import fit_data
from suture.evidence.process import Process
from suture.probe.evidence.preparation import InputSample
from suture.probe.evidence.stream import Site
from suture.probe.evidence.training import Array, Fit

PIXEL_MAXIMUM = 255
_FEWEST_DISTINCT = 16  # values in a sample; fewer are a made-up example, or flags
# Scaled data keeps nine tenths of its values below this, and some of them above a tenth of it.
_LARGEST_SCALED = 4
# A trend or an outlying group takes scaled data a few times further out, not this many times.
_FACTOR = 12
_ALIKE = 4
_IMAGE_RANK = 4
_BY_CHANCE = 2.0  # standard errors


@dataclass(frozen=True)
class Bounds:
    low: float
    high: float
    size: float  # the larger magnitude of the quantiles near 7% and 93%
    is_image: bool

    @property
    def is_unit(self) -> bool:
        """Whether the values fill the range from 0 to 1."""
        return self.low >= 0 and 0.5 < self.high <= 1

    @property
    def is_scaled(self) -> bool:
        return self.is_unit or _LARGEST_SCALED / 10 <= self.size <= _LARGEST_SCALED

    def __str__(self) -> str:
        return f"{self.low:.3g} to {self.high:.3g}"


@dataclass(frozen=True)
class Comparison:
    """`unscaled` is the side that lacks a step which the other had, or "" if they are alike."""

    sample: InputSample
    training_site: Site
    training: Bounds
    evaluation: Bounds
    unscaled: str

    @property
    def is_alike(self) -> bool:
        """Whether the two ranges overlap, and neither is many times as wide as the other."""
        first, second = self.training, self.evaluation
        narrow, wide = sorted((first.high - first.low, second.high - second.low))
        return first.low < second.high and second.low < first.high and wide < _ALIKE * narrow


def training_inputs(process: Process) -> Iterator[tuple[Site, Array]]:
    """The first input of each `fit`, and of the first training calls of PyTorch's models."""
    for sample in process.all(InputSample):
        if not sample.is_evaluation:
            yield sample.site, sample.values
    for fit in process.all(Fit):
        if fit.site is not None:
            yield from ((fit.site, values) for values in fit_data(process, fit).inputs[:1])


def comparisons(process: Process) -> list[Comparison]:
    """One for each place of evaluation. It is of the most similar of the samples on both sides."""
    found: dict[tuple[str, int], Comparison] = {}
    for sample in process.all(InputSample):
        evaluation = _bounds(sample.values)
        if not sample.is_evaluation or evaluation is None:
            continue
        if sample.model < 0 and not is_evaluation(process, sample.site):
            continue
        for site, values in _trained_on(process, sample):
            training = _bounds(values)
            if training is None or len(values.shape) != len(sample.values.shape):
                continue
            key = (sample.site.file, sample.site.line)
            unscaled = _unscaled_side(training, evaluation)
            if key not in found or (found[key].unscaled and not unscaled):
                found[key] = Comparison(sample, site, training, evaluation, unscaled)
    return list(found.values())


def drifted(process: Process) -> Iterator[InputSample]:
    """PyTorch's evaluated batches that differ by more than chance from each one of training."""
    samples = [sample for sample in process.all(InputSample) if sample.means]
    for sample in (each for each in samples if each.is_evaluation):
        training = [
            each
            for each in samples
            if not each.is_evaluation and len(each.means) == len(sample.means)
        ]
        if training and all(_distance(each, sample) > _BY_CHANCE for each in training):
            yield sample


def _distance(first: InputSample, second: InputSample) -> float:
    """In standard errors, between their means or between their spreads."""
    error = math.sqrt(sum(1 / (each.values.shape[0] or 1) for each in (first, second)))
    units = [
        error * max(pair) or math.inf for pair in zip(first.spreads, second.spreads, strict=True)
    ]
    return max(
        math.sqrt(fmean(((a - b) / unit) ** 2 for a, b, unit in zip(old, new, units, strict=True)))
        for old, new in ((first.means, second.means), (first.spreads, second.spreads))
    )


def _trained_on(process: Process, evaluated: InputSample) -> Iterator[tuple[Site, Array]]:
    for sample in process.all(InputSample):
        if not sample.is_evaluation and sample.kind == evaluated.kind:
            yield sample.site, sample.values
    for fit in process.all(Fit):
        if fit.model == evaluated.model and fit.site is not None:
            yield from ((fit.site, values) for values in fit_data(process, fit).inputs[:1])


def _bounds(values: Array) -> Bounds | None:
    if values.low is None or values.high is None or not values.quantiles:
        return None
    if (values.distinct or 0) < _FEWEST_DISTINCT:
        return None
    size = max(abs(values.quantiles[1]), abs(values.quantiles[-2]))
    return Bounds(values.low, values.high, size, len(values.shape) == _IMAGE_RANK)


def _unscaled_side(training: Bounds, evaluation: Bounds) -> str:
    if _lacks_a_step(evaluation, training):
        return "evaluation"
    return "training" if _lacks_a_step(training, evaluation) else ""


def _lacks_a_step(raw: Bounds, prepared: Bounds) -> bool:
    if not prepared.is_scaled:
        return False
    if raw.is_image and raw.is_unit:
        return prepared.low < -0.4  # it was centred too
    if prepared.is_unit and raw.low >= 0 and PIXEL_MAXIMUM / 2 < raw.high <= PIXEL_MAXIMUM:
        return True  # pixels, most of which may be 0
    return raw.size > _FACTOR * max(prepared.size, 1)
