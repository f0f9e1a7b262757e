"""The labels are not in the form that the loss takes.

A sparse cross-entropy takes class numbers, and a categorical one takes one-hot rows. PyTorch wants
class numbers as `int64` with no axis of their own, and other labels in the output's type. Labels
that are text must be encoded first.

The finding is at the line that chose the loss, or that passes it the labels. The values of labels
are known for arrays, for the first batches of a generator, and for a `tf.data` pipeline as far as
its maps are plain arithmetic, casts and `one_hot`. Otherwise only their shape and type are.

## Faulty

```python
import keras
import numpy as np

x, species = np.random.rand(64, 4), np.random.randint(3, size=64)
model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(3, activation="softmax")])
model.compile("adam", loss="categorical_crossentropy")
model.fit(x, species, verbose=0)
```

## Repaired

```python
import keras
import numpy as np

x, species = np.random.rand(64, 4), np.random.randint(3, size=64)
model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(3, activation="softmax")])
model.compile("adam", loss="sparse_categorical_crossentropy")
model.fit(x, species, verbose=0)
```
"""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass

from suture.core.edit import Repair, of_kind
from suture.core.finding import Finding, Severity, Stage
from suture.core.phrases import shape
from suture.edits import editing
from suture.evidence.labels import fit_data
from suture.evidence.objectives import BINARY, LOGITS, SPARSE, Objective, objectives
from suture.evidence.places import place
from suture.evidence.process import Process
from suture.evidence.scopes import scope_of
from suture.frameworks.errors import losses as wordings
from suture.probe.evidence.training import Fit
from suture.proofs.permits import OTHER_LOSS
from suture.proofs.training import prove_loss_falls
from suture.proofs.trial import Trial
from suture.rules.losses.helpers.expression_edits import call_function, call_method, if_editable
from suture.rules.losses.helpers.label_mismatch import with_mismatch
from suture.rules.losses.helpers.labels import rows_sum_to_one
from suture.rules.losses.helpers.loss_edits import loss_arguments, use_loss
from suture.rules.losses.helpers.mismatch import Mismatch
from suture.rules.rule import Rule
from suture.source.syntax import call_argument

# The labels are valid, but are encoded for the other kind of cross-entropy.
_WRONG_ENCODINGS = (Mismatch.ONE_HOT_FOR_SPARSE, Mismatch.NUMBERS_FOR_ONE_HOT)
_TORCH_CONVERSIONS = {"int64": "long()", "float32": "float()", "float64": "double()"}
# A row that sums to less is one class, or a distribution with rounding errors.
_MAX_ROW_SUM = 1.001


@dataclass(frozen=True)
class WrongFormat:
    objective: Objective
    mismatch: Mismatch


@dataclass(frozen=True)
class WrongPreparation:
    """The labels are text, or differ from those that the model trained on. There is no repair."""


Details = WrongFormat | WrongPreparation


def find(process: Process) -> Iterator[Finding[Details]]:
    wanted = (*_WRONG_ENCODINGS, Mismatch.COLUMN_FOR_SPARSE, Mismatch.DTYPE)
    for objective, mismatch in with_mismatch(process, *wanted):
        message, remedy = _message_and_remedy(objective, mismatch)
        details: Details = WrongFormat(objective, mismatch)
        blamed = objective.applied
        if _trained_on_another_format(process, objective):
            remedy = "prepare these labels in the same way as those that the model trained on"
            details = WrongPreparation()
        elif mismatch in _WRONG_ENCODINGS and objective.framework == "keras":
            blamed = objective.chosen
        yield RULE.finding(
            Severity.ERROR,
            blamed.location,
            message,
            label=f"output {shape(objective.shape)}, labels {shape(objective.labels.shape)}",
            help=remedy,
            crash=objective.crashed,
            scope=scope_of(process, objective),
            details=details,
        )
    yield from _text_labels(process)


def _message_and_remedy(objective: Objective, mismatch: Mismatch) -> tuple[str, str]:
    title, is_torch = objective.title, objective.framework == "torch"
    if mismatch is Mismatch.ONE_HOT_FOR_SPARSE:
        remedy = "pass `labels.argmax(dim=1)`" if is_torch else "use the categorical loss"
        return f"{title} takes class numbers, but the labels are one-hot", remedy
    if mismatch is Mismatch.NUMBERS_FOR_ONE_HOT:
        message = (
            f"{title} takes {objective.width} labels for each example, but gets a class number"
        )
        return message, "use cross_entropy" if is_torch else "use the sparse categorical loss"
    if mismatch is Mismatch.COLUMN_FOR_SPARSE:
        message = f"{title} takes class numbers without an axis of their own"
        return message, "squeeze the labels' last axis"
    dtype = _expected_dtype(objective)
    message = f"{title} takes {dtype} labels, but these are {objective.labels.dtype}"
    return message, f"convert them to {dtype}"


def _expected_dtype(objective: Objective) -> str:
    if objective.family == SPARSE or objective.call is None:
        return "int64"
    return objective.call.output_array.dtype


def _trained_on_another_format(process: Process, objective: Objective) -> bool:
    """Whether the same loss object has trained on labels of another shape.

    The labels that it failed on are then probably those for validation.
    """
    call = objective.call
    if call is None or call.layer < 0 or not call.failed:
        return False
    for other in process.derived(objectives):
        if other.call is None or other.call.failed or not other.trains:
            continue
        is_same_loss = (other.call.layer, other.call.name) == (call.layer, call.name)
        if is_same_loss and other.labels.shape[1:] != objective.labels.shape[1:]:
            return True
    return False


def _text_labels(process: Process) -> Iterator[Finding[Details]]:
    fits = process.all(Fit)
    if not fits or process.raised(*wordings.TEXT_ERRORS) is None:
        return
    fit = fits[-1]
    has_text = any(labels.dtype == "string" for labels in fit_data(process, fit).labels)
    if fit.site is None or not has_text:
        return
    where = place(process.sources, fit.site, fit.method)
    location = where.location
    if where.source and isinstance(where.syntax, ast.Call):
        location = where.source.location(call_argument(where.syntax, "y", 1) or where.syntax)
    yield RULE.finding(
        Severity.ERROR,
        location,
        "the labels are text, which no loss can take",
        help="number the classes, as `np.unique(labels, return_inverse=True)` does",
        crash=True,
        scope=scope_of(process, fit),
        details=WrongPreparation(),
    )


def repairs(finding: Finding[Details], process: Process) -> Iterator[Repair]:
    if not isinstance(finding.details, WrongFormat):
        return
    objective, mismatch = finding.details.objective, finding.details.mismatch
    if objective.framework == "torch":
        yield from _repairs_in_torch(objective, mismatch)
    elif mismatch in _WRONG_ENCODINGS:
        yield from _switch_loss(objective, mismatch)
    else:
        yield _convert_in_tensorflow(objective, mismatch)


def _repairs_in_torch(objective: Objective, mismatch: Mismatch) -> Iterator[Repair]:
    labels = objective.labels
    if mismatch is Mismatch.NUMBERS_FOR_ONE_HOT:
        if objective.expects == LOGITS and len(labels.shape) == 1 and labels.dtype == "int64":
            summary = "use the cross-entropy over classes"
            yield from of_kind("output", if_editable(summary, use_loss, objective, "cross_entropy"))
        return
    source, _, argument = loss_arguments(objective)
    dtype = _expected_dtype(objective)
    # Soft labels would lose all but their likeliest class.
    if mismatch is Mismatch.ONE_HOT_FOR_SPARSE and rows_sum_to_one(labels) and labels.whole:
        edits = call_method(source, argument, "argmax(dim=1)")
        yield Repair("pass the class numbers", edits, choice="later rows may be soft or empty")
    elif mismatch is Mismatch.COLUMN_FOR_SPARSE:
        method = "squeeze(1)" if labels.dtype == "int64" else "squeeze(1).long()"
        yield Repair("squeeze the labels", call_method(source, argument, method), kind="squeeze")
    elif mismatch is Mismatch.DTYPE and dtype in _TORCH_CONVERSIONS:
        edits = call_method(source, argument, _TORCH_CONVERSIONS[dtype])
        yield Repair(f"convert the labels to {dtype}", edits, kind=dtype)


def _convert_in_tensorflow(objective: Objective, mismatch: Mismatch) -> Repair:
    source, _, argument = loss_arguments(objective)
    if mismatch is Mismatch.COLUMN_FOR_SPARSE:
        edits = call_function(source, argument, "tensorflow.squeeze", "axis=-1")
        return Repair("squeeze the labels", edits, kind="squeeze")
    dtype = _expected_dtype(objective)
    # The import that `cast` needs serves the dtype too.
    dtype_text, _ = editing.name_with_import(source, f"tensorflow.{dtype}", argument)
    edits = call_function(source, argument, "tensorflow.cast", dtype_text)
    return Repair(f"convert the labels to {dtype}", edits, kind=dtype)


def _switch_loss(objective: Objective, mismatch: Mismatch) -> Iterator[Repair]:
    """Switch between the sparse and the categorical cross-entropy of Keras or TensorFlow."""
    is_softmax = objective.head is not None and objective.head.activation == "softmax"
    if objective.family == BINARY and not (is_softmax or objective.expects == LOGITS):
        return  # only the author knows whether one output or several sigmoids are meant
    if objective.framework == "tensorflow":
        name = "softmax_cross_entropy_with_logits"
    else:
        name = "categorical_crossentropy"
    row_sums = objective.labels.row_sums
    if mismatch is Mismatch.NUMBERS_FOR_ONE_HOT:
        yield from of_kind(
            "output", if_editable(f"use sparse_{name}", use_loss, objective, f"sparse_{name}")
        )
    elif not row_sums or row_sums[1] < _MAX_ROW_SUM:
        yield from of_kind("output", if_editable(f"use {name}", use_loss, objective, name))


def prove(trial: Trial[Details]) -> str:
    return prove_loss_falls(trial, "the labels now have the format that the loss expects")


RULE: Rule[Details] = Rule(
    "label-format",
    Stage.TRAIN,
    __doc__,
    in_run=find,
    errors=(
        wordings.KERAS_SPARSE_RANK,
        wordings.KERAS_SAME_RANK,
        wordings.SAME_FIRST_DIMENSION,
        wordings.SPARSE_LABELS_SHAPE,
        wordings.SPARSE_LABELS_SHAPE_TF21,
        wordings.COLUMN_INCOMPATIBLE_WITH_CLASSES,
        wordings.TARGET_ARRAY_NOT_ONE_HOT,
        wordings.MULTI_TARGET,
        wordings.PROBABILITIES_NOT_FLOAT,
        wordings.TARGET_NOT_LONG,
        wordings.SCALAR_TYPE_NOT_LONG,
        wordings.TARGET_ARGUMENT_NOT_LONG,
        wordings.FOUND_DTYPE_NOT_FLOAT,
        wordings.FLOAT_RESULT_TO_LONG,
        wordings.CAST_FROM_STRING,
        wordings.KERAS_INVALID_DTYPE,
    ),
    repairs=repairs,
    proof=prove,
    may_change=OTHER_LOSS,
)
