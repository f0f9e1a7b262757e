"""The steps are so large that the loss grows, or never settles.

It is an error when the loss ends a hundred times above its start, or grows until it overflows. It
is a warning when the model ends no better than a constant, at a rate of 0.1 or more for Adam,
RMSprop and Lion, or above 1 for other optimisers. The finding is at the rate, or in the schedule
that raised it.

A warm-up schedule multiplies by `d_model**-0.5`. Dividing by it makes every rate `d_model` times
too large. A range test, which raises the rate until training breaks, is left alone. On JAX the
values of a schedule are not known, nor are they in a traced step if the schedule branches with
`tf.cond`.

A smaller rate is not offered as a repair if the inputs are unscaled: scale those instead.

## Faulty

```python
import torch

x = torch.randn(64, 4)
model = torch.nn.Linear(4, 1)
optimiser = torch.optim.SGD(model.parameters(), lr=3.0)
for _ in range(50):
    optimiser.zero_grad()
    torch.nn.functional.mse_loss(model(x), x[:, :1]).backward()
    optimiser.step()
```

## Repaired

```python
import torch

x = torch.randn(64, 4)
model = torch.nn.Linear(4, 1)
optimiser = torch.optim.SGD(model.parameters(), lr=0.03)
for _ in range(50):
    optimiser.zero_grad()
    torch.nn.functional.mse_loss(model(x), x[:, :1]).backward()
    optimiser.step()
```
"""

from __future__ import annotations

import ast
import math
import statistics
from collections.abc import Iterator
from dataclasses import dataclass

from suture.core.edit import Edit, Repair
from suture.core.facets import Facet, alters
from suture.core.finding import Finding, Location, Related, Severity, Stage
from suture.edits import editing
from suture.evidence.loss_curves import Curve, curves, failed_to_learn, level_to_beat
from suture.evidence.places import Place, layer_place, place
from suture.evidence.process import Process
from suture.evidence.scopes import scope_of
from suture.proofs.training import prove_loss_falls
from suture.proofs.trial import Trial, Unproved
from suture.rules.numerics.helpers.hazards import hazard_of
from suture.rules.numerics.helpers.learning_rates import (
    LearningRate,
    has_several_optimisers,
    rate_of,
)
from suture.rules.numerics.helpers.non_finite_origin import find_origin
from suture.rules.numerics.helpers.non_finite_suspects import suspects
from suture.rules.numerics.helpers.non_finite_symptom import find_symptom, scope_of_symptom
from suture.rules.numerics.helpers.rate_places import divides_by_inverse
from suture.rules.numerics.helpers.recovery import is_recovered_from
from suture.rules.numerics.helpers.unscaled_inputs import unscaled_inputs
from suture.rules.rule import Rule
from suture.source.files import Source

# A loss has exploded when it is this many times its initial level.
_GROWTH = 100
# Outside `fit` the targets may move, as in reinforcement learning and GANs, and a healthy loss may
# grow for a while. So a loss that stays finite must grow this much there.
_GROWTH_IN_OWN_LOOP = 1e4
# One value this large is divergence even if an unguarded operation could explain the NaN after it.
_GROWTH_BEYOND_DOUBT = 1e6
# A first batch can happen to be easy, so a long curve's initial level is the peak of a few values.
_LONG_CURVE, _INITIAL_VALUES = 8, 4
# Fewer values show no trend.
_MIN_VALUES = 4
# One example's loss can be this small by chance, so it is no baseline on its own.
_NEAR_ZERO = 1e-3
# A loss that is infinite by this step overflowed before its growth could be seen.
_IMMEDIATE_OVERFLOW = 3

# The rates from which a loss that does not settle is put down to the rate.
_LARGE_ADAPTIVE_RATE, _LARGE_PLAIN_RATE = 0.1, 1
# A loss has jumped if it reaches this many times its first value.
_JUMP = 2
# Without a jump, it must end above these shares of the level to beat and of its first value.
_WORSE_THAN_BASELINE, _NEAR_START = 1.3, 0.9

# The rates that a repair tries. They are well inside the range that works, and not at its edge.
_SAFE_ADAPTIVE_RATES, _SAFE_PLAIN_RATES = (0.01, 0.001), (0.1, 0.01, 0.001, 0.0001)
_MIN_REDUCTION = 10
_USUAL_ADAPTIVE_RATE, _USUAL_PLAIN_RATE = 0.1, 1.0  # the highest that scripts commonly use
# After a repair, the loss must end below this share of the level to beat.
_GOOD_FIT = 0.5


@dataclass(frozen=True)
class Divergence:
    rate: LearningRate | None
    place: Place
    has_unscaled_inputs: bool
    first_non_finite_step: int | None


def find(process: Process) -> Iterator[Finding[Divergence]]:
    for curve in process.derived(curves):
        rate = rate_of(process, curve)
        if curve.site is None or (rate is not None and rate.is_range_test):
            continue
        if is_recovered_from(process, curve):
            continue
        exploded = _explodes(process, curve)
        if not exploded and not _never_settles(process, curve, rate):
            continue

        where = rate.place if rate and rate.place else place(process.sources, curve.site)
        remedy, related = _remedy(rate, where), []
        unscaled = unscaled_inputs(process, curve)
        first_layer = layer_place(process, unscaled.layer) if unscaled else None
        if unscaled and first_layer:
            note = f"This gets inputs from {unscaled.low:.4g} to {unscaled.high:.4g}"
            related.append(Related(first_layer.location, note))
            remedy = f"scale the inputs to about 1, or {remedy}"
        yield RULE.finding(
            Severity.ERROR if exploded else Severity.WARNING,
            where.location,
            f"{_describe_rate(rate)}, and the loss {_describe_curve(process, curve, exploded)}",
            help=remedy,
            related=tuple(related),
            crash=_led_to_crash(process, curve),
            scope=scope_of(process, curve),
            details=Divergence(rate, where, unscaled is not None, curve.first_non_finite_step),
        )


def _led_to_crash(process: Process, curve: Curve) -> bool:
    """Whether the script raised because of a NaN in the model that this loss trains."""
    symptom = process.derived(find_symptom)
    if symptom is None or not symptom.crash:
        return False
    return scope_of_symptom(process, symptom).overlaps(scope_of(process, curve))


def _explodes(process: Process, curve: Curve) -> bool:
    sizes = [abs(value) for value in curve.finite_values]
    if not sizes:
        return False
    initial = max(sizes[:_INITIAL_VALUES]) if len(sizes) > _LONG_CURVE else sizes[0]
    if curve.first_non_finite_step is None:
        if initial < _NEAR_ZERO:
            initial = max(initial, statistics.median(sizes[:3]))
        return _ends_far_above(curve, sizes, initial)
    return _grows_until_overflow(process, curve, sizes, initial)


def _ends_far_above(curve: Curve, sizes: list[float], initial: float) -> bool:
    """For a loss that stays finite. One that ends below zero may be something to maximise."""
    last = curve.finite_values[-1]
    if last < 0 or len(sizes) < _MIN_VALUES or initial == 0:
        return False
    last_tenth = sizes[-max(2, len(sizes) // 10) :]
    if min(last_tenth) <= _GROWTH * initial:
        return False
    is_in_fit = curve.phase is not None and curve.phase.fit is not None
    return is_in_fit or last > _GROWTH_IN_OWN_LOOP * initial


def _grows_until_overflow(
    process: Process, curve: Curve, sizes: list[float], initial: float
) -> bool:
    symptom = process.derived(find_symptom)
    if symptom is None or not curve.stays_non_finite:
        return False
    if len(sizes) > 2 and min(sizes[-2:]) > _GROWTH * initial:
        return True

    # The growth is sudden, so an unguarded operation may be the cause instead.
    origin = find_origin(process)
    if origin is not None:
        has_hazard = hazard_of(process.graph, origin.node) is not None
    else:
        has_hazard = bool(suspects(process, symptom))
    if sizes[-1] > _GROWTH * initial:
        return not has_hazard or sizes[-1] > _GROWTH_BEYOND_DOUBT * initial
    if has_hazard or (origin is not None and origin.mask is not None):
        return False
    first_bad_step, first_bad_value = curve.steps[len(sizes)], curve.values[len(sizes)]
    return first_bad_value == math.inf and first_bad_step <= _IMMEDIATE_OVERFLOW


def _never_settles(process: Process, curve: Curve, rate: LearningRate | None) -> bool:
    """Whether the rate is large, and the model learns nothing or has an unexplained NaN."""
    phase = curve.phase
    if rate is None or not rate.values or phase is None or has_several_optimisers(phase):
        return False
    weights = [process.weights[number] for number in phase.optimised if number in process.weights]
    if not any(weight.layer >= 0 for weight in weights):
        return False  # an input is being optimised, for which large rates are usual
    if rate.is_adaptive:
        is_large = rate.peak >= _LARGE_ADAPTIVE_RATE
    else:
        is_large = rate.peak > _LARGE_PLAIN_RATE
    if not is_large:
        return False

    if curve.stays_non_finite:
        symptom = process.derived(find_symptom)
        if symptom is None or not curve.finite_values:
            return False
        return find_origin(process) is None and not suspects(process, symptom)
    # Data with nothing to learn ends at the same level, but does not jump on the way.
    if failed_to_learn(process, curve) and max(curve.values) > _JUMP * curve.start:
        return True
    is_worse_than_baseline = failed_to_learn(process, curve, share=_WORSE_THAN_BASELINE)
    return is_worse_than_baseline and curve.end > _NEAR_START * curve.start


def _describe_rate(rate: LearningRate | None) -> str:
    if rate is None or not rate.values:
        return "the steps are too large"
    verb = "reaches" if rate.peak > min(rate.values) else "is"
    return f"the learning rate {verb} {rate.peak:.3g}"


def _describe_curve(process: Process, curve: Curve, exploded: bool) -> str:
    if curve.first_non_finite_step is not None:
        ending = f"is not finite from step {curve.first_non_finite_step:,}"
        return (
            f"{_describe_growth(curve)}, and {ending}" if len(curve.finite_values) > 1 else ending
        )
    if exploded:
        return _describe_growth(curve)
    level = level_to_beat(process, curve)
    if level == curve.start:
        return f"ends at {curve.end:.3g}, though it began at {level:.3g}"
    return f"ends at {curve.end:.3g}, though a constant would give {level:.3g}"


def _describe_growth(curve: Curve) -> str:
    first, last = curve.start, curve.finite_values[-1]
    return f"{'grows' if last > first else 'falls'} from {first:.3g} to {last:.3g}"


def _remedy(rate: LearningRate | None, where: Place) -> str:
    if where.syntax is not None and divides_by_inverse(where.syntax):
        return "multiply by this factor: it is an inverse already"
    if rate is None:
        return "check the size and the sign of the update"
    return "check the schedule's scale" if rate.scheduled else "lower it"


def repairs(finding: Finding[Divergence], process: Process) -> Iterator[Repair]:
    details = finding.details
    rate, source, syntax = details.rate, details.place.source, details.place.syntax
    if rate is None or source is None or syntax is None or details.has_unscaled_inputs:
        return
    if isinstance(syntax, ast.BinOp) and divides_by_inverse(syntax):
        yield from _multiply_instead(source, syntax)
    elif isinstance(syntax, ast.Constant) and not rate.scheduled:
        yield from _lower_rate(source, syntax, rate)


def _multiply_instead(source: Source, division: ast.BinOp) -> Iterator[Repair]:
    left, right = source.location(division.left), source.location(division.right)
    if left.end_line == right.line:
        column = source.line(right.line).index("/", left.end_column)
        operator = Location(source.path, right.line, column, right.line, column + 1)
        yield Repair("multiply by the scale", (Edit(operator, "*"),), kind="scale")


def _lower_rate(source: Source, number: ast.Constant, rate: LearningRate) -> Iterator[Repair]:
    if not isinstance(number.value, (int, float)):
        return
    if number.value <= (_USUAL_ADAPTIVE_RATE if rate.is_adaptive else _USUAL_PLAIN_RATE):
        return  # a lower rate would make up for another fault, such as a sum in place of a mean
    safe_rates = _SAFE_ADAPTIVE_RATES if rate.is_adaptive else _SAFE_PLAIN_RATES
    for value in safe_rates:
        if value <= number.value / _MIN_REDUCTION:
            edit = editing.replace(source, number, str(value))
            choice = "the rate may be too high, or the loss or the data too large"
            yield Repair(f"lower the learning rate to {value}", (edit,), choice=choice)


def prove(trial: Trial[Divergence]) -> str:
    after, failed_at = trial.after, trial.finding.details.first_non_finite_step or 0
    curve = next((each for each in after.derived(curves) if each.can_be_judged), None)
    if curve is None or (after.rehearsed and curve.steps[-1] < failed_at):
        raise Unproved("the run is too short to show that the loss settles")
    if curve.end > _GOOD_FIT * level_to_beat(after, curve):
        raise Unproved(f"the loss then ends at {curve.end:.3g}, which is not yet a good fit")
    rate = rate_of(after, curve)
    if rate is None or not rate.values:
        return prove_loss_falls(trial, "the loss no longer diverges")
    return prove_loss_falls(trial, f"the learning rate peaks at {rate.peak:.3g}")


RULE: Rule[Divergence] = Rule(
    "divergence",
    Stage.TRAIN,
    __doc__,
    in_run=find,
    repairs=repairs,
    proof=prove,
    may_change=alters(Facet.RATE),
)
