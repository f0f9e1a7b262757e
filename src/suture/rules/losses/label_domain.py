"""The labels lie outside the values for which the loss is defined.

A binary cross-entropy takes labels from 0 to 1. With -1 and 1, with 1 and 2, or with pixels up to
255, it has no minimum, and the loss falls below zero without limit. PyTorch's margin losses take -1
and 1, and learn nothing from a 0. Distributions and counts cannot be negative.

A little noise on the labels of a GAN is left alone, and so is a marker for missing labels where the
loss is masked or weighted.

## Faulty

```python
import torch

x = torch.randn(64, 3)
side = x[:, :1].sign()
model = torch.nn.Linear(3, 1)
optimiser = torch.optim.SGD(model.parameters(), lr=0.1)
torch.nn.functional.binary_cross_entropy_with_logits(model(x), side).backward()
optimiser.step()
```

## Repaired

```python
import torch

x = torch.randn(64, 3)
side = x[:, :1].sign()
model = torch.nn.Linear(3, 1)
optimiser = torch.optim.SGD(model.parameters(), lr=0.1)
torch.nn.functional.binary_cross_entropy_with_logits(model(x), (side + 1) / 2).backward()
optimiser.step()
```
"""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass

from suture.core.edit import Repair
from suture.core.finding import Finding, Related, Severity, Stage
from suture.edits import editing
from suture.evidence.objectives import BINARY, SIGNS, Objective
from suture.evidence.places import place
from suture.evidence.process import Process
from suture.evidence.scopes import scope_of
from suture.frameworks.errors.losses import BCE_TARGET_RANGE, CUDA_BCE_TARGET_ASSERTION
from suture.proofs.training import prove_loss_falls
from suture.proofs.trial import Trial
from suture.rules.losses.helpers.expression_edits import call_at
from suture.rules.losses.helpers.label_mismatch import with_mismatch
from suture.rules.losses.helpers.labels import describe_values
from suture.rules.losses.helpers.loss_edits import loss_arguments
from suture.rules.losses.helpers.mismatch import Mismatch
from suture.rules.rule import Rule
from suture.source.files import Source
from suture.source.syntax import call_argument, last_name

# For a family of losses and the two values that the labels have, how to convert the labels.
_CONVERSIONS: dict[tuple[str, tuple[float, ...]], str] = {
    (BINARY, (-1.0, 1.0)): "({} + 1) / 2",
    (BINARY, (0.0, 255.0)): "{} / 255",
    (SIGNS, (0.0, 1.0)): "2 * {} - 1",
}


@dataclass(frozen=True)
class OutsideDomain:
    objective: Objective


def find(process: Process) -> Iterator[Finding[OutsideDomain]]:
    for objective, _ in with_mismatch(process, Mismatch.DOMAIN):
        domain, remedy = _domain_and_remedy(objective)
        applied = objective.applied.location
        location = objective.chosen.location if objective.fit else applied
        values = describe_values(objective.labels)
        yield RULE.finding(
            Severity.ERROR,
            location,
            f"{objective.title} takes labels {domain}, but these {values}",
            help=remedy,
            related=(Related(applied, "They are passed here"),) if applied != location else (),
            crash=objective.crashed,
            scope=scope_of(process, objective),
            details=OutsideDomain(objective),
        )


def _domain_and_remedy(objective: Objective) -> tuple[str, str]:
    if objective.family == BINARY and objective.labels.distinct == 2:
        return "from 0 to 1", "make one class 0 and the other 1"
    if objective.family == BINARY:
        return "from 0 to 1", "scale the labels to that range, or use the mean squared error"
    if objective.family == SIGNS:
        return "of -1 and 1", "pass `2 * labels - 1`"
    return "that are not negative", "shift the labels, or use the mean squared error"


def repairs(finding: Finding[OutsideDomain], process: Process) -> Iterator[Repair]:
    objective = finding.details.objective
    conversion = _CONVERSIONS.get((objective.family, tuple(objective.labels.values or ())))
    if conversion is None:
        return
    fit = objective.fit
    if (
        fit is not None
        and fit.site is not None
        and objective.call
        and objective.call.site == fit.site
    ):
        source, call = call_at(place(process.sources, fit.site, fit.method))
        arguments = _labels_given_to_keras(source, call)
    else:
        source, _, labels = loss_arguments(objective)
        arguments = [labels]
    edits = [
        editing.replace(source, each, conversion.format(editing.operand_text(source, each)))
        for each in arguments
    ]
    is_a_mask = objective.labels.high == 255  # as read from an image
    choice = "" if is_a_mask else "the lower value may mean another class, or no label at all"
    yield Repair("map the labels to the loss's range", tuple(edits), choice=choice)


def _labels_given_to_keras(source: Source, fit: ast.Call) -> list[ast.expr]:
    """The labels of `fit`, of its validation, and of each `evaluate` of the same model."""
    model = ast.unparse(fit.func).rpartition(".")[0]
    calls = [call for call in source.nodes(ast.Call) if last_name(call) in ("fit", "evaluate")]
    found = []
    for call in calls:
        if ast.unparse(call.func).rpartition(".")[0] != model:
            continue
        found.append(call_argument(call, "y", 1))
        match call_argument(call, "validation_data"):
            case ast.Tuple(elts=[_, labels, *_]) | ast.List(elts=[_, labels, *_]):
                found.append(labels)
            case ast.expr():
                found.append(None)
    if not found or None in found:
        raise editing.Uneditable("some labels are inside a data set")
    return [labels for labels in found if labels is not None]


def prove(trial: Trial[OutsideDomain]) -> str:
    return prove_loss_falls(
        trial, f"the labels are now in the range of {trial.finding.details.objective.title}"
    )


RULE: Rule[OutsideDomain] = Rule(
    "label-domain",
    Stage.TRAIN,
    __doc__,
    in_run=find,
    errors=(BCE_TARGET_RANGE, CUDA_BCE_TARGET_ASSERTION),
    repairs=repairs,
    proof=prove,
)
