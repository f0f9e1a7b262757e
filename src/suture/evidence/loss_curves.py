"""The course of each loss over a run, and whether it ends better than a constant prediction."""

from __future__ import annotations

import itertools
import math
import statistics
from dataclasses import dataclass, field

from suture.evidence.objectives import BINARY, ONE_HOT, SPARSE, Objective, objectives
from suture.evidence.operations import same_value_chain
from suture.evidence.phases import Phase, phases
from suture.evidence.places import call_stack, same_line
from suture.evidence.process import Process
from suture.probe.evidence.stream import Site
from suture.probe.evidence.training import Backward, Fit, Losses

_MIN_STEPS_TO_JUDGE = 40  # a shorter run may not have had the time to learn
_RECOVERY_WINDOW = 8  # a loss has not recovered if none of this many last values is finite
_FINAL_STRETCH = 0.9  # the steps from this share of the run on give the final level
_FAILING_SHARE = 0.9  # a loss that ends above this share of the level to beat has not learned
# The labels' quantiles are too coarse to measure the share of a class that is rarer than this.
_MIN_CLASS_SHARE = 0.025


@dataclass
class Curve:
    """The recorded values of one loss, with the step of each."""

    series: int
    site: Site | None
    steps: list[int] = field(default_factory=list)
    values: list[float] = field(default_factory=list)
    phase: Phase | None = None
    logged: bool = False  # by Keras

    @property
    def first_non_finite_step(self) -> int | None:
        """The first step whose loss was not finite."""
        pairs = zip(self.steps, self.values, strict=True)
        return next((step for step, value in pairs if not math.isfinite(value)), None)

    @property
    def finite_values(self) -> list[float]:
        """The values before the first one that is not finite."""
        return list(itertools.takewhile(math.isfinite, self.values))

    @property
    def stays_non_finite(self) -> bool:
        """Whether the loss is still not finite at the end.

        With loss scaling or a guard, a step that overflows is skipped and training goes on.
        """
        later = self.values[len(self.finite_values) :]
        return bool(later) and not any(map(math.isfinite, later[-_RECOVERY_WINDOW:]))

    @property
    def start(self) -> float:
        return self.values[0]

    @property
    def end(self) -> float:
        """The median over the last tenth of the steps."""
        pairs = zip(self.steps, self.values, strict=True)
        first_step = _FINAL_STRETCH * self.steps[-1]
        return statistics.median(value for step, value in pairs if step >= first_step)

    @property
    def can_be_judged(self) -> bool:
        """Whether the curve is finite, and long enough to show if the model learns."""
        return self.steps[-1] >= _MIN_STEPS_TO_JUDGE and self.first_non_finite_step is None


def curves(process: Process) -> list[Curve]:
    """The curve of each loss. Use as `process.derived(curves)`."""
    found: dict[int, Curve] = {}
    for stretch in process.all(Losses):
        if not stretch.steps:
            continue
        if stretch.series not in found:
            phase = _phase_of(process, stretch)
            found[stretch.series] = Curve(
                stretch.series, stretch.site, phase=phase, logged=stretch.logged
            )
        found[stretch.series].steps += stretch.steps
        found[stretch.series].values += stretch.values
    return list(found.values())


def logged_as(process: Process, curve: Curve) -> Curve | None:
    """The curve of the `fit` that ran this one's backward passes, as Keras does on PyTorch."""
    callers = [] if curve.logged else list(call_stack(curve.site))
    return next((x for x in process.derived(curves) if x.logged and x.site in callers), None)


def _phase_of(process: Process, first: Losses) -> Phase | None:
    """The last phase that trained on the loss's line before its first values, or else the next."""
    before, after = [], []
    for phase in process.derived(phases):
        records: list[Fit | Backward] = [phase.fit] if phase.fit else []
        records += [each.backward for each in phase.passes]
        for record in records:
            if not same_line(record.site, first.site):
                continue
            if process.order(record) < process.order(first):
                before.append(phase)
            else:
                after.append(phase)
    if before:
        # A short series is written at the end of the run, after other calls of its function.
        own = [p for p in before if any(each.backward.site == first.site for each in p.passes)]
        return (own or before)[-1]
    return after[0] if after else None


def objectives_of(process: Process, curve: Curve) -> list[Objective]:
    """The objectives that are terms of a curve's loss."""
    passes = curve.phase.passes if curve.phase else []
    own = [each for each in passes if same_line(each.backward.site, curve.site)] or passes
    used = set().union(*(each.ancestors for each in own))
    found = process.derived(objectives)
    return [item for item in found if (item.call.result if item.call else item.output) in used]


def curve_of(process: Process, item: Objective) -> Curve | None:
    """The curve of a loss that consists of this objective alone."""
    for curve in process.derived(curves):
        terms = objectives_of(process, curve)
        if len(terms) == 1 and terms[0] is item:
            return curve if _is_whole_loss(process, curve, item) else None
    return None


def _is_whole_loss(process: Process, curve: Curve, item: Objective) -> bool:
    """Whether the curve's values are the objective's mean, neither scaled nor summed."""
    if item.fit is not None:
        return True
    graph = process.graph
    passes = curve.phase.passes if curve.phase else []
    losses = [graph[number] for each in passes for number in each.backward.losses]
    same = {node.id for loss in losses for node in same_value_chain(graph, loss)}
    return item.call is not None and item.call.result in same and item.option("reduction") != "sum"


def baseline(item: Objective) -> float | None:
    """The approximate loss of the best constant prediction, where that can be worked out."""
    name = item.call.name if item.call else ""
    quantiles = item.labels.quantiles
    if name in ("mse_loss", "mean_squared_error"):
        return item.labels.variance
    if not quantiles or item.option("weighted"):
        return None
    if name in ("l1_loss", "mean_absolute_error") and item.width in (1, None):
        middle = statistics.median(quantiles)
        return statistics.fmean(abs(value - middle) for value in quantiles)
    if item.family == BINARY and item.labels.values == [0, 1]:
        share = min(max(statistics.fmean(quantiles), _MIN_CLASS_SHARE), 1 - _MIN_CLASS_SHARE)
        return -share * math.log(share) - (1 - share) * math.log(1 - share)
    if item.family == SPARSE and item.labels.values is not None:
        shares = [quantiles.count(value) / len(quantiles) for value in set(quantiles)]
        return -sum(share * math.log(share) for share in shares)
    return math.log(item.width) if item.family in (SPARSE, ONE_HOT) and item.width else None


def level_to_beat(process: Process, curve: Curve) -> float:
    """The baseline where it is known, and else the first loss."""
    own = objectives_of(process, curve)
    if len(own) == 1 and curve_of(process, own[0]) is curve:
        return baseline(own[0]) or curve.start
    return curve.start


def failed_to_learn(process: Process, curve: Curve, share: float = _FAILING_SHARE) -> bool:
    """Whether a run that is long enough to judge ends above this share of the level to beat."""
    level = level_to_beat(process, curve)
    return curve.can_be_judged and not process.rehearsed and level > 0 and curve.end > share * level


def objective_failed_to_learn(
    process: Process, item: Objective, share: float = _FAILING_SHARE
) -> bool:
    """As `failed_to_learn`, for a loss that consists of this objective alone."""
    curve = curve_of(process, item)
    return curve is not None and failed_to_learn(process, curve, share)
