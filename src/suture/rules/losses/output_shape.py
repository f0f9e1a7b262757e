"""The model's output does not have the shape of the labels.

The last layer may have the wrong width. A missing `Flatten` or pooling, or `return_sequences`,
leaves an axis too many or too few. A `view` with the wrong size changes the number of examples.
PyTorch's cross-entropy takes the classes on axis 1, also for sequences. Where one of the sizes is
1, the loss may broadcast and raise nothing.

The finding is at the layer or the operation that gave the output that shape. If Keras fails while
it builds a model for JAX or PyTorch, a wrong number of axes is reported at the loss.

## Faulty

```python
import keras
import numpy as np

series, following = np.random.rand(32, 6, 2), np.random.rand(32, 1)
model = keras.Sequential([keras.Input((6, 2))])
model.add(keras.layers.SimpleRNN(4, return_sequences=True))
model.add(keras.layers.Dense(1))
model.compile("adam", "mse")
model.fit(series, following, verbose=0)
```

## Repaired

```python
import keras
import numpy as np

series, following = np.random.rand(32, 6, 2), np.random.rand(32, 1)
model = keras.Sequential([keras.Input((6, 2))])
model.add(keras.layers.SimpleRNN(4))
model.add(keras.layers.Dense(1))
model.compile("adam", "mse")
model.fit(series, following, verbose=0)
```
"""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass

from suture.core.edit import Edit, Repair, as_choices, of_kind
from suture.core.finding import Finding, Severity, Stage
from suture.core.phrases import shape
from suture.edits import editing
from suture.evidence.heads import LINEAR, constructor_place, layer_calls_before, width_layer
from suture.evidence.objectives import BINARY, DISTANCE, ONE_HOT, Objective
from suture.evidence.operations import operation_name, same_value_chain
from suture.evidence.places import Place, node_place
from suture.evidence.process import Process
from suture.evidence.scopes import scope_of
from suture.frameworks.errors import losses as wordings
from suture.probe.evidence.dataflow import Call, Layer, Node
from suture.proofs.permits import OTHER_WEIGHTLESS_LAYERS, RESIZED_LAYERS
from suture.proofs.training import prove_loss_falls
from suture.proofs.trial import Trial
from suture.rules.losses.helpers.expression_edits import call_at, call_method, if_editable
from suture.rules.losses.helpers.label_mismatch import with_mismatch
from suture.rules.losses.helpers.label_shapes import has_class_numbers
from suture.rules.losses.helpers.labels import rows_sum_to_one
from suture.rules.losses.helpers.layer_edits import RECURRENT_LAYERS, set_width
from suture.rules.losses.helpers.loss_edits import loss_arguments
from suture.rules.losses.helpers.mismatch import Mismatch
from suture.rules.rule import Rule
from suture.source.files import Source
from suture.source.syntax import last_name

_SHAPE_KEEPING_LAYERS = ("Dropout", "Activation", "ReLU", "Softmax")
_EITHER_SHAPE = "the output or the labels may have the wrong shape"
_IMAGE_RANK = 4  # batch, height, width and channels


@dataclass(frozen=True)
class ClassesLast:
    objective: Objective


@dataclass(frozen=True)
class WrongWidth:
    objective: Objective
    last_layer: Layer | None


@dataclass(frozen=True)
class WrongReturnSequences:
    layer: Layer
    place: Place | None


@dataclass(frozen=True)
class MissingFlatten:
    """A dense layer gets more than two axes."""

    objective: Objective
    layer: Layer
    place: Place | None


@dataclass(frozen=True)
class SqueezedBatch:
    """A `squeeze` without an axis drops the batch axis too, when a batch has one example."""

    place: Place | None


@dataclass(frozen=True)
class OtherCause:
    """There is no repair."""


Details = (
    ClassesLast | WrongWidth | WrongReturnSequences | MissingFlatten | SqueezedBatch | OtherCause
)


@dataclass(frozen=True)
class _Cause:
    """What gave the output its shape, and where."""

    details: Details
    place: Place | None = None
    label: str = ""
    remedy: str = "make the last layer give the shape of the labels"


def find(process: Process) -> Iterator[Finding[Details]]:
    wanted = (Mismatch.WIDTH, Mismatch.RANK, Mismatch.BATCH_SIZE, Mismatch.CLASSES_LAST)
    for objective, mismatch in with_mismatch(process, *wanted):
        cause = _find_cause(process, objective, mismatch)
        is_torch = objective.framework == "torch"
        # The batch of one comes last, after the steps that the objective was recorded in.
        crashed = objective.crashed or isinstance(cause.details, SqueezedBatch)
        message = _message(objective, cause.details)
        if not crashed:
            message += f": {objective.title} broadcasts one over the other"
        loss_place = objective.applied if is_torch else objective.chosen
        yield RULE.finding(
            Severity.WARNING if is_torch and not crashed else Severity.ERROR,
            (cause.place or loss_place).location,
            message,
            label=cause.label,
            help=cause.remedy,
            related=objective.related_location(cause.place, f"{objective.title} compares the two"),
            crash=crashed,
            scope=scope_of(process, objective),
            details=cause.details,
        )


def _message(objective: Objective, details: Details) -> str:
    output = shape(objective.shape)
    if isinstance(details, ClassesLast):
        return f"{objective.title} takes the classes on axis 1, but the output is {output}"
    if isinstance(details, SqueezedBatch):
        return "squeeze also drops the axis of a batch of one, which the labels keep"
    return f"the output is {output}, but the labels are {shape(objective.labels.shape)}"


def _find_cause(process: Process, objective: Objective, mismatch: Mismatch) -> _Cause:
    if mismatch is Mismatch.CLASSES_LAST:
        remedy = "move the last axis there, with `transpose(1, 2)`"
        return _Cause(ClassesLast(objective), objective.applied, remedy=remedy)
    if mismatch is Mismatch.WIDTH:
        layer = width_layer(process, objective.output, objective.width)
        where = constructor_place(process, layer) if layer else None
        width = _label_width(objective)
        remedy = f"give the last layer as many outputs as each example has labels: {width}"
        return _Cause(WrongWidth(objective, layer), where, remedy=remedy)
    if mismatch is Mismatch.RANK:
        return _cause_of_rank(process, objective)
    return _cause_of_batch_size(process, objective)


def _label_width(objective: Objective) -> int:
    """How many labels each example has."""
    label_shape, axis = objective.labels.shape, objective.axis
    if not 0 < axis < len(label_shape):
        return 1
    return label_shape[axis] or 1


def _cause_of_rank(process: Process, objective: Objective) -> _Cause:
    calls = layer_calls_before(process, objective.output)
    has_extra_axis = len(objective.shape) > 2
    layers = [process.layers[call.layer] for call in calls]
    recurrent = next((layer for layer in layers if "return_sequences" in layer.options), None)
    if recurrent is not None and recurrent.options["return_sequences"] == has_extra_axis:
        where = constructor_place(process, recurrent)
        result = "a result for every step" if has_extra_axis else "only the last step's result"
        remedy = f"pass `return_sequences={not has_extra_axis}`"
        return _Cause(WrongReturnSequences(recurrent, where), where, f"this gives {result}", remedy)

    dense_call = _first_unflattened_dense(process, calls)
    if dense_call is None or not has_extra_axis:
        return _Cause(OtherCause())
    dense = process.layers[dense_call.layer]
    where = constructor_place(process, dense)
    input_shape = shape(process.graph[dense_call.inputs[0]].shape)
    label = f"this gets {input_shape}, and works on the last axis only"
    remedy = "flatten, pool or take the last step before it"
    return _Cause(MissingFlatten(objective, dense, where), where, label, remedy)


def _first_unflattened_dense(process: Process, calls: list[Call]) -> Call | None:
    """Among the dense layers that end the model, the first that gets more than two axes.

    `calls` are in reverse order.
    """
    found = None
    for call in calls:
        layer_kind = process.layers[call.layer].kind
        if layer_kind in ("Dense", "Linear"):
            if len(process.graph[call.inputs[0]].shape or ()) > 2:
                found = call
        elif layer_kind not in _SHAPE_KEEPING_LAYERS:
            break
    return found


def _cause_of_batch_size(process: Process, objective: Objective) -> _Cause:
    if squeeze := _squeeze_without_axis(process, objective):
        where = node_place(process, squeeze)
        return _Cause(SqueezedBatch(where), where, remedy="name the axis to drop")
    if reshape := _reshape_of_batch_axis(process, objective):
        label = "this changes the number of examples"
        remedy = "keep the batch axis as it is, and let the other size follow: `flatten(1)`"
        return _Cause(OtherCause(), node_place(process, reshape), label, remedy)
    return _Cause(OtherCause())


def _squeeze_without_axis(process: Process, objective: Objective) -> Node | None:
    graph = process.graph
    if objective.output not in graph.nodes or process.raised(wordings.SCALAR_SHAPE) is None:
        return None
    path = same_value_chain(graph, graph[objective.output])
    # The squeeze may also come before the last activation.
    if inputs := graph.inputs(path[-1].id):
        path += same_value_chain(graph, graph[inputs[0]])
    return next(
        (node for node in path if operation_name(node) == "squeeze" and not node.args), None
    )


def _reshape_of_batch_axis(process: Process, objective: Objective) -> Node | None:
    """The last reshape that took as many examples as there are labels, and gave more or fewer."""
    graph, label_shape = process.graph, objective.labels.shape
    if len(label_shape) > 1 and label_shape[1] != 1 and len(objective.shape) <= 2:
        return None  # a sequence's output was flattened, and its labels were not
    batch_size = label_shape[0]
    for number in sorted(graph.ancestors([objective.output]) & graph.from_data, reverse=True):
        node, inputs = graph[number], graph.inputs(number)
        if not node.shape or not inputs:
            continue
        input_shape = graph[inputs[0]].shape or [None]
        if input_shape[0] == batch_size and node.shape[0] != batch_size:
            return node if operation_name(node) in ("view", "reshape", "flatten") else None
    return None


def repairs(finding: Finding[Details], process: Process) -> Iterator[Repair]:
    match finding.details:
        case ClassesLast(objective):
            source, output, _ = loss_arguments(objective)
            method = "transpose(1, 2)" if len(objective.shape) == 3 else "movedim(-1, 1)"
            yield Repair(
                "put the classes on axis 1", call_method(source, output, method), kind="output"
            )
        case WrongWidth(objective, layer) if _can_be_resized(objective, layer):
            width = _label_width(objective)
            summary = f"give the last layer the labels' width, {width}"
            choice = "" if objective.family == ONE_HOT else _EITHER_SHAPE
            yield from as_choices(
                of_kind("width", if_editable(summary, set_width, process, layer, width)), choice
            )
        case WrongReturnSequences(layer, where):
            yield from as_choices([_toggle_return_sequences(where, layer)], _EITHER_SHAPE)
        case MissingFlatten(objective, layer, where):
            if len(objective.shape) == _IMAGE_RANK and layer.kind == "Dense":
                edit, choice = _insert_flatten(*call_at(where)), "a global pooling fits as well"
                yield Repair("flatten before the dense layer", (edit,), choice=choice)
        case SqueezedBatch(where):
            source, call = call_at(where)
            if last_name(call) == "squeeze":
                edit = editing.add_argument(source, call, "-1")
                yield Repair("squeeze only the last axis", (edit,), kind="one-squeeze")


def _can_be_resized(objective: Objective, layer: Layer | None) -> bool:
    """Whether the last layer is plainly meant as the output, and suits the loss at any width."""
    activation = objective.head.activation if objective.head else ""
    if layer is not None and objective.output < 0:  # Keras failed before any call was seen
        activation = str(layer.options.get("activation", ""))
    if objective.family == ONE_HOT:
        are_classes = objective.labels.row_sums is None or rows_sum_to_one(objective.labels)
        return activation in ("softmax", LINEAR) and are_classes and _label_width(objective) > 1
    if objective.family == BINARY:
        return activation in ("sigmoid", LINEAR) and not rows_sum_to_one(objective.labels)
    # With one output for each class, it may as well be the loss that is wrong.
    return (
        objective.family == DISTANCE and activation == LINEAR and not has_class_numbers(objective)
    )


def _toggle_return_sequences(where: Place | None, layer: Layer) -> Repair:
    source, outer_call = call_at(where)
    # The recurrent layer may be inside a wrapper such as `Bidirectional`.
    calls = [node for node in ast.walk(outer_call) if isinstance(node, ast.Call)]
    call = next((node for node in calls if last_name(node) in RECURRENT_LAYERS), outer_call)
    given = [argument for argument in call.keywords if argument.arg == "return_sequences"]
    if layer.options["return_sequences"] and given:
        edit = editing.remove_argument(source, call, given[0])
        return Repair("return only the last step", (edit,))
    edit = editing.set_keyword(source, call, "return_sequences", "True")
    return Repair("return every step", (edit,))


def _insert_flatten(source: Source, dense: ast.Call) -> Edit:
    dense_name = source.segment(dense.func)
    if not dense_name.endswith(".Dense"):
        raise editing.Uneditable("Flatten may not be imported")
    if any(argument.arg == "input_shape" for argument in dense.keywords):
        raise editing.Uneditable("Flatten would have to take the input's shape")
    flatten = dense_name.removesuffix("Dense") + "Flatten()"

    parent = source.parents[dense]
    if isinstance(parent, ast.List):
        margin = source.line(dense.lineno)[: source.location(dense).column]
        separator = " " if margin.strip() else "\n" + margin
        return editing.wrap(source, dense, f"{flatten},{separator}", "")
    if isinstance(parent, ast.Call):
        if parent.func is dense and parent.args:
            return editing.wrap(source, parent.args[0], f"{flatten}(", ")")
        statement = source.parents[parent]
        if last_name(parent) == "add" and isinstance(statement, ast.Expr):
            add = source.segment(parent.func)
            return editing.insert_before(source, statement, f"{add}({flatten})")
    raise editing.Uneditable("the layer is called elsewhere")


def prove(trial: Trial[Details]) -> str:
    return prove_loss_falls(trial, "the output's shape now matches the labels")


RULE: Rule[Details] = Rule(
    "output-shape",
    Stage.TRAIN,
    __doc__,
    in_run=find,
    errors=(
        wordings.KERAS_SAME_SHAPE,
        wordings.LOGITS_SAME_SHAPE,
        wordings.LOGITS_NOT_BROADCASTABLE,
        wordings.SAME_FIRST_DIMENSION,
        wordings.SHAPES_INCOMPATIBLE,
        wordings.LOSS_DIMENSIONS_UNEQUAL,
        wordings.ERROR_CHECKING_TARGET,
        wordings.TARGET_ARRAY_SHAPE,
        wordings.BATCH_SIZES_DIFFER,
        wordings.EXPECTED_TARGET_SIZE,
        wordings.SPATIAL_TARGETS,
        wordings.TARGET_SIZE_DIFFERS,
        wordings.TARGET_SIZE_MUST_MATCH,
    ),
    repairs=repairs,
    proof=prove,
    may_change=RESIZED_LAYERS + OTHER_WEIGHTLESS_LAYERS,
)
