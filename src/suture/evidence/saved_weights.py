"""Which of the weights that a run trained are in the files that it saved."""

from __future__ import annotations

from dataclasses import dataclass

from suture.evidence.phases import phases
from suture.evidence.process import Process
from suture.probe.evidence.exports import Export
from suture.probe.evidence.process import Unwatched
from suture.probe.evidence.saving import (
    PICKLE,
    STATE_DICT,
    Dumped,
    Restored,
    Saved,
    StoredModel,
    WeightsWritten,
)
from suture.probe.evidence.totals import StepCount
from suture.probe.evidence.training import Backward, Update

# Unrelated random weights stay far below this, and any two from one course of training above it.
_RELATED = 0.5
# The `Unwatched.watch` of the limits beyond which a save leaves no full record.
_SAVE_LIMITS = ("saves", "in one saved", "in one checkpoint")


@dataclass(frozen=True)
class SavedWeights:
    """`saves` came after the first step, and `untrained` are those of another, untrained model.

    The files of the `stale` ones were left with weights from before training.
    """

    trained: frozenset[int]
    written: frozenset[int]
    saves: tuple[Saved, ...]
    untrained: tuple[Saved, ...]
    stale: tuple[Saved, ...]


def saved_weights(process: Process) -> SavedWeights | None:
    """None if what was not watched may change the answer. Use with `process.derived`."""
    gaps = [gap.watch for gap in process.all(Unwatched)]
    if not process.watched_to_the_end or process.errors or not process.all(Update):
        return None
    if _is_a_sweep(process):
        return None
    trained = frozenset(
        number
        for phase in process.derived(phases)
        for number in phase.optimised & phase.with_gradient
    )
    began = process.order(process.all(Update)[0])
    saves = [s for s in process.all(Saved) if not s.error and process.order(s) > began]
    untrained = [
        saved
        for saved in saves
        if saved.models
        and trained.isdisjoint(saved.weights)
        and all(_is_untrained(process, model, trained) for model in saved.models)
    ]
    files = {saved.path: saved for saved in saves if saved.path}
    genuine = {
        saved.site
        for saved in saves
        if all(saved is not each for each in untrained)
        and not files.get(saved.path, saved).only_first_values
    }
    written = {
        n for each in process.all(WeightsWritten) if each.site in genuine for n in each.weights
    }
    for saved in saves:
        is_genuine = saved.site in genuine and not saved.only_first_values
        if is_genuine and saved.format not in (STATE_DICT, PICKLE):
            written.update(saved.weights)
            if any(model.likeness for model in saved.models) or not saved.weights:
                written.update(trained)  # it may be a copy, whose weights are not known
    has_gaps = any(limit in gap for gap in gaps for limit in _SAVE_LIMITS)
    if trained - written and has_gaps:
        return None
    stale = () if has_gaps else tuple(saved for saved in files.values() if saved.has_first_values)
    return SavedWeights(trained, trained & written, tuple(saves), tuple(untrained), stale)


def has_other_files(process: Process) -> bool:
    """Whether the script also wrote files that suture does not look into."""
    return bool(process.all(Export) or process.all(Dumped))


def _is_a_sweep(process: Process) -> bool:
    """The weights of only the first models of a sweep are known."""
    totals: dict[object, int] = {}
    for each in process.all(StepCount):
        totals[each.site] = totals.get(each.site, 0) + each.optimisers
    return any(total > 1 for total in totals.values())


def _is_untrained(process: Process, model: StoredModel, trained: frozenset[int]) -> bool:
    """Whether it is a twin of a trained model, with new weights or that one's first ones."""
    compared = [each for each in model.likeness if each.weight in trained]
    is_loaded = any(load.model and load.model.id == model.id for load in process.all(Restored))
    if not compared or is_loaded:
        return False
    first_norms: dict[int, float | None] = {}
    for backward in process.all(Backward):
        for gradient in backward.gradients:
            first_norms.setdefault(gradient.weight, gradient.weight_size)
    if all(x.norm and x.norm == first_norms.get(x.weight) != x.other_norm for x in compared):
        return True
    correlations = [each.correlation for each in compared if each.correlation is not None]
    return model.made is not None and bool(correlations) and max(correlations) < _RELATED
