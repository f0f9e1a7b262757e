"""A label names a class for which the model has no output.

With C outputs, class numbers must run from 0 to C - 1. Either the last layer is too narrow, or the
labels count from 1 or use -1 for "no label". On a CPU the frameworks raise. Under XLA or JAX such a
label gives NaN or is silently ignored.

`suture fix` widens a layer that is too narrow. Labels that count from 1 are left to you, since
predictions must then be shifted back.

## Faulty

```python
import torch

x, digits = torch.randn(64, 8), torch.arange(64) % 10
model = torch.nn.Linear(8, 9)
optimiser = torch.optim.SGD(model.parameters(), lr=0.1)
torch.nn.functional.cross_entropy(model(x), digits).backward()
optimiser.step()
```

## Repaired

```python
import torch

x, digits = torch.randn(64, 8), torch.arange(64) % 10
model = torch.nn.Linear(8, 10)
optimiser = torch.optim.SGD(model.parameters(), lr=0.1)
torch.nn.functional.cross_entropy(model(x), digits).backward()
optimiser.step()
```
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from suture.core.edit import Repair, as_choices
from suture.core.finding import Finding, Severity, Stage
from suture.core.phrases import count
from suture.evidence.heads import constructor_place, width_layer
from suture.evidence.objectives import SPARSE, Objective
from suture.evidence.process import Process
from suture.evidence.scopes import scope_of
from suture.frameworks.errors import devices
from suture.frameworks.errors import losses as wordings
from suture.probe.evidence.dataflow import Layer
from suture.proofs.permits import OTHER_LAST_ACTIVATION, OTHER_LOSS, RESIZED_LAYERS
from suture.proofs.training import prove_loss_falls
from suture.proofs.trial import Trial
from suture.rules.losses.helpers.expression_edits import if_editable
from suture.rules.losses.helpers.label_mismatch import with_mismatch
from suture.rules.losses.helpers.labels import is_ignored, rejected_label
from suture.rules.losses.helpers.layer_edits import set_width
from suture.rules.losses.helpers.loss_edits import set_loss_option
from suture.rules.losses.helpers.mismatch import Mismatch
from suture.rules.rule import Rule

# A label above `4 * width + 8` is more likely an identifier than a class that the model lacks.
_IDENTIFIER_FACTOR, _IDENTIFIER_MARGIN = 4, 8
# The layer is widened only if this share of the numbers up to the highest occurs as a label.
_MIN_SHARE_OF_CLASSES = 0.7


@dataclass(frozen=True)
class LabelRange:
    objective: Objective
    last_layer: Layer | None
    lowest: int
    highest: int


def find(process: Process) -> Iterator[Finding[LabelRange]]:
    for objective, _ in with_mismatch(process, Mismatch.CLASS_COUNT):
        rejected, width = rejected_label(process), objective.width or 0
        lowest, highest = _label_bounds(objective, rejected)
        layer = width_layer(process, objective.output, width)
        blamed = constructor_place(process, layer) if layer and highest >= width else None
        extent = f"include {lowest}" if lowest < 0 else f"go up to {highest}"
        yield RULE.finding(
            Severity.ERROR,
            (blamed or objective.chosen).location,
            f"the labels {extent}, but the model has {count(width, 'output')}",
            label=f"for classes 0 to {width - 1}" if width > 1 else "",
            help=_remedy(objective, lowest, highest),
            related=objective.related_location(
                blamed, f"{objective.title} takes each label as the index of an output"
            ),
            crash=objective.crashed or rejected is not None,
            scope=scope_of(process, objective),
            details=LabelRange(objective, layer, lowest, highest),
        )


def _label_bounds(objective: Objective, rejected: int | None) -> tuple[int, int]:
    """The lowest and the highest known label, among those that the loss does not ignore."""
    labels = objective.labels
    seen = [labels.low, labels.high, rejected, *(labels.values or ())]
    used = [int(label) for label in seen if label is not None and not is_ignored(objective, label)]
    return min(used), max(used)


def _remedy(objective: Objective, lowest: int, highest: int) -> str:
    width = objective.width or 0
    if lowest < 0:
        option = _ignore_option(objective)
        return f"number the classes from 0, or pass `{option}={lowest}` if it means no label"
    if lowest == 1 and highest == width:
        return "the labels seem to count from 1: subtract 1, and add it to the predictions"
    if highest > _IDENTIFIER_FACTOR * width + _IDENTIFIER_MARGIN:
        return "number the classes from 0, without gaps"
    return f"give the last layer {highest + 1} outputs"


def _ignore_option(objective: Objective) -> str:
    return "ignore_index" if objective.framework == "torch" else "ignore_class"


def repairs(finding: Finding[LabelRange], process: Process) -> list[Repair]:
    choice = "that label may be a class, or a mark for rows to ignore, or counted from 1"
    return as_choices(_candidates(finding.details, process), choice)


def _candidates(details: LabelRange, process: Process) -> Iterator[Repair]:
    objective, labels = details.objective, details.objective.labels
    classes = details.highest + 1
    if details.lowest == -1 and classes == objective.width and len(labels.shape) > 1:
        option = _ignore_option(objective)
        yield from if_editable("ignore the padding", set_loss_option, objective, option, "-1")

    has_few_gaps = (labels.distinct or 0) >= _MIN_SHARE_OF_CLASSES * classes
    suits_any_width = objective.head is not None and objective.head.activation != "sigmoid"
    if details.lowest == 0 and has_few_gaps and suits_any_width and objective.family == SPARSE:
        summary = f"give the last layer {classes} outputs"
        yield from if_editable(summary, set_width, process, details.last_layer, classes)


def prove(trial: Trial[LabelRange]) -> str:
    return prove_loss_falls(trial, "no label is out of range for the model's outputs")


RULE: Rule[LabelRange] = Rule(
    "class-count",
    Stage.TRAIN,
    __doc__,
    in_run=find,
    errors=(
        wordings.TARGET_OUT_OF_BOUNDS,
        wordings.LABEL_OUTSIDE_RANGE,
        wordings.CUDA_CLASS_ASSERTION,
        *devices.AFTER_AN_ASSERTION,
    ),
    repairs=repairs,
    proof=prove,
    may_change=RESIZED_LAYERS + OTHER_LAST_ACTIVATION + OTHER_LOSS,
)
