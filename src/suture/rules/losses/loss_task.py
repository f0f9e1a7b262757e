"""The loss is made for another task than the one that the labels describe.

- A cross-entropy over classes with a single output is always zero.
- A cross-entropy cannot fit continuous values.
- A binary cross-entropy cannot tell three classes apart with one output.
- A categorical cross-entropy assumes that exactly one class is right for each example.
- A distance between class probabilities and a class number means nothing.

`suture fix` replaces the loss where the last layer already suits the right one.

## Faulty

```python
import keras
import numpy as np

x = np.random.rand(64, 4)
model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(1, activation="sigmoid")])
model.compile("adam", loss="categorical_crossentropy")
model.fit(x, (x[:, :1] > 0.5).astype("float32"), verbose=0)
```

## Repaired

```python
import keras
import numpy as np

x = np.random.rand(64, 4)
model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(1, activation="sigmoid")])
model.compile("adam", loss="binary_crossentropy")
model.fit(x, (x[:, :1] > 0.5).astype("float32"), verbose=0)
```
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from suture.core.edit import Repair, as_choices
from suture.core.finding import Finding, Related, Severity, Stage
from suture.evidence.heads import LINEAR
from suture.evidence.objectives import LOGITS, Objective
from suture.evidence.process import Process
from suture.evidence.scopes import scope_of
from suture.frameworks.errors.losses import CATEGORICAL_LOSS_ON_ONE_OUTPUT
from suture.proofs.permits import OTHER_LAST_ACTIVATION, OTHER_LOSS
from suture.proofs.training import prove_loss_falls
from suture.proofs.trial import Trial
from suture.rules.losses.helpers.expression_edits import Edits, if_editable
from suture.rules.losses.helpers.label_mismatch import with_mismatch
from suture.rules.losses.helpers.labels import describe_values, rejected_label
from suture.rules.losses.helpers.layer_edits import set_activation
from suture.rules.losses.helpers.loss_edits import use_loss
from suture.rules.losses.helpers.mismatch import Mismatch
from suture.rules.rule import Rule

# For each mismatch, the message that follows the loss's name, and the remedy.
_TEXTS = {
    Mismatch.ONE_OUTPUT: (
        "shares the probability out among the outputs, and there is only one",
        "use a binary cross-entropy, or give the model one output for each class",
    ),
    Mismatch.CONTINUOUS: (
        "takes classes, but the labels are continuous and {labels}",
        "use a loss for regression, such as the mean squared error, with one linear output",
    ),
    Mismatch.MULTI_CLASS: (
        "tells two classes apart, but the labels {labels}",
        "give the model one output for each class, and use a sparse categorical cross-entropy",
    ),
    Mismatch.MULTI_LABEL: (
        "allows one class for each example, but the labels give some examples several",
        "use a binary cross-entropy, with a sigmoid for each class",
    ),
    Mismatch.CLASSES_FOR_DISTANCE: (
        "compares each of {width} probabilities with the number of a class",
        "use a sparse categorical cross-entropy",
    ),
}


@dataclass(frozen=True)
class WrongTask:
    objective: Objective
    mismatch: Mismatch


def find(process: Process) -> Iterator[Finding[WrongTask]]:
    for objective, mismatch in with_mismatch(process, *_TEXTS):
        if objective.width == 1 and _last_activation(objective) == "softmax":
            continue  # that layer's output is constant, whatever the loss
        template, remedy = _TEXTS[mismatch]
        problem = template.format(labels=describe_values(objective.labels), width=objective.width)
        head_place = objective.head.place if objective.head else None
        yield RULE.finding(
            Severity.WARNING if mismatch is Mismatch.MULTI_LABEL else Severity.ERROR,
            objective.chosen.location,
            f"{objective.title} {problem}",
            help=remedy,
            related=(Related(head_place.location, "The output is made here"),)
            if head_place
            else (),
            crash=objective.crashed or rejected_label(process) is not None,
            scope=scope_of(process, objective),
            details=WrongTask(objective, mismatch),
        )


def _last_activation(objective: Objective) -> str:
    return objective.head.activation if objective.head else ""


def repairs(finding: Finding[WrongTask], process: Process) -> Iterator[Repair]:
    objective, mismatch = finding.details.objective, finding.details.mismatch
    is_keras_softmax = objective.framework == "keras" and _last_activation(objective) == "softmax"
    # With a single output, the model and the labels agree against the loss.
    has_one_output = mismatch in (Mismatch.ONE_OUTPUT, Mismatch.CONTINUOUS)
    choice = "" if has_one_output else "the loss may be wrong, or the labels may lack a conversion"
    if name := _suitable_loss(objective, mismatch):
        yield from as_choices(if_editable(f"use {name}", use_loss, objective, name), choice)
    elif mismatch is Mismatch.MULTI_LABEL and is_keras_softmax:
        summary = "use a sigmoid and a binary loss for each class"
        yield from as_choices(if_editable(summary, _make_multi_label, process, objective), choice)


def _suitable_loss(objective: Objective, mismatch: Mismatch) -> str | None:
    """The loss that suits both the labels and the last layer as it is."""
    activation, is_keras = _last_activation(objective), objective.framework == "keras"
    gives_logits = activation == LINEAR and objective.expects == LOGITS
    if mismatch in (Mismatch.ONE_OUTPUT, Mismatch.MULTI_LABEL):
        if is_keras and (activation == "sigmoid" or gives_logits):
            return "binary_crossentropy"
        has_same_shape = objective.shape == objective.labels.shape
        if objective.framework == "torch" and gives_logits and has_same_shape:
            return "binary_cross_entropy_with_logits"
    elif mismatch is Mismatch.CONTINUOUS and activation == LINEAR and objective.width == 1:
        return "mean_squared_error" if is_keras else "mse_loss"
    elif mismatch is Mismatch.CLASSES_FOR_DISTANCE and is_keras:
        return "sparse_categorical_crossentropy"
    return None


def _make_multi_label(process: Process, objective: Objective) -> Edits:
    sigmoid = set_activation(process, objective.head, "sigmoid")
    return (*sigmoid, *use_loss(objective, "binary_crossentropy"))


def prove(trial: Trial[WrongTask]) -> str:
    return prove_loss_falls(trial, "the loss now suits the kind of labels")


RULE: Rule[WrongTask] = Rule(
    "loss-task",
    Stage.TRAIN,
    __doc__,
    in_run=find,
    errors=(CATEGORICAL_LOSS_ON_ONE_OUTPUT,),
    repairs=repairs,
    proof=prove,
    may_change=OTHER_LAST_ACTIVATION + OTHER_LOSS,
)
