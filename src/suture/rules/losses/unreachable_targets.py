"""The model's last activation cannot give the values that the labels have.

Sigmoid and softmax stay between 0 and 1, tanh between -1 and 1, and ReLU is never negative. A
softmax also sums to one, so it cannot mark two classes at once. The loss falls a little and stays
there.

It is reported when the part of the labels that is out of reach accounts for more than a twentieth
of their variance, so some noise around the ends of the range is left alone.

## Faulty

```python
import keras
import numpy as np

x = np.random.rand(64, 4)
price = 200 * x.sum(axis=1)
model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(1, activation="sigmoid")])
model.compile("adam", "mse")
model.fit(x, price, verbose=0)
```

## Repaired

```python
import keras
import numpy as np

x = np.random.rand(64, 4)
price = 200 * x.sum(axis=1)
model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(1)])
model.compile("adam", "mse")
model.fit(x, price, verbose=0)
```
"""

from __future__ import annotations

import math
import statistics
from collections.abc import Iterator
from dataclasses import dataclass

from suture.core.edit import Repair, as_choices, of_kind
from suture.core.finding import Finding, Severity, Stage
from suture.evidence.heads import ACTIVATION_RANGES, Head
from suture.evidence.loss_curves import baseline, curve_of
from suture.evidence.objectives import BINARY, COUNTS, DISTANCE, Objective, objectives
from suture.evidence.process import Process
from suture.evidence.scopes import scope_of
from suture.probe.evidence.training import Array
from suture.proofs.permits import OTHER_LAST_ACTIVATION
from suture.proofs.training import prove_loss_falls
from suture.proofs.trial import Trial, Unproved
from suture.rules.losses.helpers.expression_edits import if_editable
from suture.rules.losses.helpers.label_mismatch import without_mismatch
from suture.rules.losses.helpers.labels import describe_values, is_binary
from suture.rules.losses.helpers.layer_edits import set_activation
from suture.rules.rule import Rule

# The squared error that the activation's range forces must exceed this share of the labels'
# variance, and also this absolute value, which allows for rounding in constant labels.
_SHARE_OF_VARIANCE, _MIN_SQUARED_ERROR = 0.05, 1e-6
# Where only the bounds of a batch are known, they must exceed the activation's range by this share
# of their own range, and also by this absolute value.
_SHARE_OF_RANGE, _MIN_EXCESS = 0.3, 0.3
# Labels that sum to this much mark more than one class, even with smoothing or noise.
_MULTI_LABEL_SUM = 1.5
# After a repair, the loss must end below this share of the loss of the best constant prediction.
_SHARE_OF_BASELINE = 0.8


@dataclass(frozen=True)
class OutOfRange:
    """Some labels lie outside the range of the last activation."""

    objective: Objective


@dataclass(frozen=True)
class SumAboveOne:
    """The model ends in a softmax, and the labels of one example sum to more than 1."""

    objective: Objective


Details = OutOfRange | SumAboveOne


def find(process: Process) -> Iterator[Finding[Details]]:
    for objective in without_mismatch(process):
        head, labels = objective.head, objective.labels
        if head is None or head.activation not in ACTIVATION_RANGES or not objective.trains:
            continue
        if objective.call is not None and objective.call.labels in process.graph.from_weights:
            continue  # in feature matching, the labels come from a model too

        details: Details
        if _has_labels_out_of_range(objective, head):
            details = OutOfRange(objective)
            message = f"{_describe_range(head)}, but the labels {describe_values(labels)}"
            remedy = f"leave the {head.title} out, or scale the labels to its range"
        elif largest_sum := _sum_beyond_softmax(objective, head):
            details = SumAboveOne(objective)
            message = (
                "softmax sums to 1, but the labels of one example sum to as much as "
                f"{largest_sum:.3g}"
            )
            remedy = "use a sigmoid, which treats each output separately"
        else:
            continue
        yield RULE.finding(
            Severity.ERROR if labels.quantiles else Severity.WARNING,
            (head.place or objective.chosen).location,
            message,
            help=remedy,
            related=objective.related_location(head.place, f"{objective.title} compares the two"),
            scope=scope_of(process, objective),
            details=details,
        )


def _describe_range(head: Head) -> str:
    low, high = ACTIVATION_RANGES[head.activation]
    if (low, high) == (0, math.inf):
        return f"{head.title} is never negative"
    return f"{head.title} stays between {low:g} and {high:g}"


def _has_labels_out_of_range(objective: Objective, head: Head) -> bool:
    if objective.family not in (DISTANCE, COUNTS):
        return False
    if objective.call is not None and objective.call.name == "poisson_nll_loss":
        return False  # it takes the logarithm of the count
    return _exceeds_range(objective.labels, *ACTIVATION_RANGES[head.activation])


def _exceeds_range(labels: Array, low: float, high: float) -> bool:
    if labels.low is None or labels.high is None:
        return False
    if not labels.quantiles:  # only the bounds of a batch are known
        excess = max(low - labels.low, labels.high - high)
        return excess > _SHARE_OF_RANGE * (labels.high - labels.low) and excess > _MIN_EXCESS
    excesses = [max(low - value, value - high, 0) for value in labels.quantiles]
    forced_error = statistics.fmean(excess**2 for excess in excesses)
    variance = statistics.pvariance(labels.quantiles)
    return forced_error > max(_SHARE_OF_VARIANCE * variance, _MIN_SQUARED_ERROR)


def _sum_beyond_softmax(objective: Objective, head: Head) -> float | None:
    """The largest sum of one example's labels, if the model's softmax cannot give it."""
    row_sums = objective.labels.row_sums
    if head.activation != "softmax" or objective.family not in (BINARY, DISTANCE):
        return None
    if not row_sums or (objective.width or 1) <= 1:
        return None
    is_over_last_axis = len(objective.shape) == 2 or objective.framework == "keras"
    if row_sums[1] < _MULTI_LABEL_SUM or not is_over_last_axis:
        return None
    return row_sums[1]


def repairs(finding: Finding[Details], process: Process) -> Iterator[Repair]:
    match finding.details:
        case OutOfRange(objective) if objective.family != COUNTS:
            summary = "leave the last activation out"
            choice = "" if _is_centred(objective) else "the labels may lack a scaling instead"
            removal = of_kind(
                "output", if_editable(summary, set_activation, process, objective.head, None)
            )
            yield from as_choices(removal, choice)
        case SumAboveOne(objective) if objective.family != BINARY or is_binary(objective.labels):
            summary = "end the model with sigmoid"
            sigmoid = if_editable(summary, set_activation, process, objective.head, "sigmoid")
            yield from as_choices(sigmoid, "the labels may be meant to be divided by their sum")


def _is_centred(objective: Objective) -> bool:
    """Whether the labels spread around 0, where no factor suits an output that is never negative.

    A whole number at their lower end may mark a missing value.
    """
    low, high = objective.labels.low or 0, objective.labels.high or 0
    is_signed = objective.head is not None and objective.head.activation == "tanh"
    return not is_signed and 0 < high / 4 < -low < 4 * high and low != round(low)


def prove(trial: Trial[Details]) -> str:
    """Labels in the thousands need scaling too, so the model must do better than their mean."""
    after = trial.after
    for objective in after.derived(objectives):
        curve, constant_loss = curve_of(after, objective), baseline(objective)
        if curve is None or not constant_loss or not curve.can_be_judged or after.rehearsed:
            continue
        if curve.end > _SHARE_OF_BASELINE * constant_loss:
            raise Unproved(
                f"the loss ends at {curve.end:.3g}, hardly better than a constant prediction"
            )
    return prove_loss_falls(trial, "the labels are now within the range of the output")


RULE: Rule[Details] = Rule(
    "unreachable-targets",
    Stage.TRAIN,
    __doc__,
    in_run=find,
    repairs=repairs,
    proof=prove,
    may_change=OTHER_LAST_ACTIVATION,
)
