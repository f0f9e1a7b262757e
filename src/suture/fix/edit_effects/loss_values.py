"""The first losses of two runs from one seed, which show what no other comparison does."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from suture.evidence.facets import Difference, Direction, Facet
from suture.evidence.facets.difference import Runs, at
from suture.evidence.loss_curves import curves
from suture.probe.evidence.stream import Site
from suture.probe.evidence.trials import Shortened
from suture.trial.progress import FEWEST_STEPS, STEPS

REDUCTION = "reduction"  # the aspect of a difference in that setting of a loss
# Reordered arithmetic stays below the first. A loss between the two is not called either.
_SAME, _DIFFERENT = 1e-5, 1e-4
_ABSOLUTE_TOLERANCE = 1e-7
_CHANGE_THE_FIRST_LOSS = {
    Facet.WEIGHTS,
    Facet.LOSS,
    Facet.LOSS_TERMS,
    Facet.SCALING,
    Facet.LAYERS,
    Facet.LAYER_SETTINGS,
    Facet.TRAINING_MODES,
    Facet.BATCH_SIZE,
    Facet.SHAPES,
    Facet.PREDICTIONS,
    Facet.LABELS_IN_INPUTS,
    Facet.LOADED,
    Facet.DATA,
}
_CHANGE_NO_LOSS = {Facet.SAVED, Facet.EXPORTED, Facet.EVALUATION_MODES, Facet.EVALUATED}


@dataclass(frozen=True)
class _Values:
    site: Site | None
    batch: int
    old: float
    new: float

    def agree(self, tolerance: float) -> bool:
        if math.isnan(self.old) and math.isnan(self.new):
            return True
        return math.isclose(self.old, self.new, rel_tol=tolerance, abs_tol=_ABSOLUTE_TOLERANCE)


def are_the_same(runs: Runs) -> bool:
    """False if there are none to compare."""
    values = list(_paired_values(runs))
    return bool(values) and all(each.agree(_SAME) for each in values)


def start_alike(runs: Runs) -> bool:
    first = next(_paired_values(runs), None)
    return first is not None and first.agree(_SAME)


def differences(runs: Runs, explained_by: Iterable[Difference]) -> list[Difference]:
    """The first loss that differs, unless it only follows from one of the other differences."""
    first = next((each for each in _paired_values(runs) if not each.agree(_DIFFERENT)), None)
    # A reduction may have moved to another line, so only the value shows whether it has changed.
    causes = {each.facet for each in explained_by if each.aspect != REDUCTION}
    if first is None or causes & _CHANGE_THE_FIRST_LOSS:
        return []
    if first.batch > 1 and causes - _CHANGE_NO_LOSS - {Facet.LENGTH}:
        return []
    cause = "the data, the computation" if first.batch == 1 else "the update, the data"
    text = (
        f"from the same seed, the loss{at(first.site)} of batch {first.batch} is {first.new:.6g}, "
        f"not {first.old:.6g}: {cause} or a random draw has changed"
    )
    return [Difference(Facet.LOSS_VALUES, Direction.CHANGED, text, by_chance=True)]


def _paired_values(runs: Runs) -> Iterator[_Values]:
    """Those before the first cut, after which two loops that do the same may get other batches."""
    cuts = [*runs.before.all(Shortened), *runs.after.all(Shortened)]
    batches = FEWEST_STEPS if any(cut.out_of_time for cut in cuts) else STEPS
    pairing = runs.identities.pair(
        runs.before.derived(curves), runs.after.derived(curves), lambda curve: curve.site
    )
    for old, new in sorted(pairing.pairs, key=lambda pair: pair[0].series):
        earlier = dict(zip(old.steps, old.values, strict=True))
        for batch, value in zip(new.steps, new.values, strict=True):
            if batch <= batches and batch in earlier:
                yield _Values(new.site, batch, earlier[batch], value)
