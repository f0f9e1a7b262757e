"""Compares two runs of slightly different source, as far as both got."""

from __future__ import annotations

from dataclasses import dataclass

from suture.evidence.facets.difference import Difference, Runs
from suture.evidence.facets.file_differences import file_differences
from suture.evidence.facets.layer_differences import layer_differences
from suture.evidence.facets.prediction_differences import (
    paired_predictions,
    prediction_differences,
)
from suture.evidence.facets.step_differences import step_differences
from suture.evidence.facets.weight_differences import weight_differences
from suture.evidence.process import Process
from suture.probe.evidence.training import Backward


@dataclass(frozen=True)
class Comparison:
    differences: list[Difference]
    has_training: bool  # both runs got to a backward pass
    trains_further: bool  # the later run has backward passes at more places
    has_predictions: bool  # some model could be run in both, from the same weights and inputs


def compare(before: Process, after: Process) -> Comparison:
    runs = Runs(before, after)
    return Comparison(
        facet_differences(runs),
        has_training=bool(runs.old.backward_passes and runs.new.backward_passes),
        trains_further=_places_of_training(after) > _places_of_training(before),
        has_predictions=bool(paired_predictions(runs)),
    )


def facet_differences(runs: Runs) -> list[Difference]:
    found = [
        *layer_differences(runs),
        *weight_differences(runs),
        *step_differences(runs),
        *prediction_differences(runs),
        *file_differences(runs),
    ]
    return list(dict.fromkeys(found))


def _places_of_training(process: Process) -> int:
    return len({backward.site for backward in process.all(Backward) if not backward.failed})


def differences(before: Process, after: Process) -> list[Difference]:
    """What the later run does differently. What either did not get to is not a difference."""
    return compare(before, after).differences
