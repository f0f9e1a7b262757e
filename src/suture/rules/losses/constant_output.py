"""A layer gives the same value whatever it is given.

A softmax over a single unit is always 1, in a classifier and in an attention score alike. Layer
normalisation over a single feature leaves only its bias. A ReLU at the end of a model can be zero
for every example, and then passes no gradient by which it could recover. That case is found only in
eager code.

## Faulty

```python
import keras
import numpy as np

x = np.random.rand(64, 4)
model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(1, activation="softmax")])
model.compile("adam", "binary_crossentropy")
model.fit(x, x[:, 0] > 0.5, verbose=0)
```

## Repaired

```python
import keras
import numpy as np

x = np.random.rand(64, 4)
model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(1, activation="sigmoid")])
model.compile("adam", "binary_crossentropy")
model.fit(x, x[:, 0] > 0.5, verbose=0)
```
"""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass

from suture.core.edit import Repair, as_choices, of_kind
from suture.core.facets import Facet, gains
from suture.core.finding import Finding, Severity, Stage
from suture.edits import editing
from suture.evidence.heads import LINEAR, Head, constructor_place, head_of, producing_calls
from suture.evidence.objectives import (
    BINARY,
    DISTANCE,
    LOGITS,
    ONE_HOT,
    SPARSE,
    Objective,
    nodes_inside_library_losses,
    objectives,
)
from suture.evidence.operations import operation_name
from suture.evidence.phases import phases
from suture.evidence.places import node_place
from suture.evidence.process import Process
from suture.evidence.scopes import scope_of
from suture.frameworks.errors.losses import SOFTMAX_OVER_ONE_UNIT
from suture.probe.evidence.dataflow import Layer, Node
from suture.probe.evidence.training import Update
from suture.proofs.permits import OTHER_LAST_ACTIVATION, OTHER_LOSS, RESIZED_LAYERS
from suture.proofs.training import prove_loss_falls
from suture.proofs.trial import Trial
from suture.rules.losses.helpers.expression_edits import Edits, call_at, if_editable
from suture.rules.losses.helpers.labels import is_binary
from suture.rules.losses.helpers.layer_edits import set_activation
from suture.rules.losses.helpers.loss_edits import use_loss
from suture.rules.rule import Rule

# One step without any gradient may be chance.
_MIN_STEPS_WITHOUT_GRADIENT = 2


@dataclass(frozen=True)
class LastActivation:
    """The constant activation gives the output that the loss gets."""

    head: Head
    objective: Objective


@dataclass(frozen=True)
class InnerSoftmax:
    """The constant softmax is inside the model, as in attention."""

    head: Head


@dataclass(frozen=True)
class Normalisation:
    """A layer normalisation over one feature, for which there is no repair."""


Details = LastActivation | InnerSoftmax | Normalisation


def find(process: Process) -> Iterator[Finding[Details]]:
    graph = process.graph
    by_head = {each.head.node.id: each for each in process.derived(objectives) if each.head}
    passes = [each for phase in process.derived(phases) for each in phase.passes]
    used = set(by_head).union(*(each.ancestors for each in passes))
    for number in sorted(used - process.derived(nodes_inside_library_losses)):
        node = graph[number]
        if node.shape is None or len(node.shape) < 2 or node.shape[-1] != 1:
            continue
        head = head_of(process, number)
        if head is not None and head.node is node and _is_softmax_over_one_unit(process, head):
            yield from _softmax_findings(process, head, by_head.get(number))
        elif number in graph.from_data:
            yield from _normalisation_findings(process, node)
    yield from _dead_relu_findings(process)


def _is_softmax_over_one_unit(process: Process, head: Head) -> bool:
    """`head` has a last axis of size 1."""
    graph, node = process.graph, head.node
    if "softmax" not in head.activation:
        return False
    if head.layer is not None and head.layer.kind != "Activation":
        return True
    call = process.derived(producing_calls).get(node.id)
    options = process.layers[call.layer].options if call else {}
    rank = len(node.shape or ())
    axis = options.get("axis", node.args.get("dim", node.args.get("1", -1)))
    is_last_axis = axis in (-1, rank - 1, [-1]) or (axis is None and rank == 2)
    if not is_last_axis:
        return False

    # A sequence of one step is no fault, so the size of 1 must be the width of a layer.
    inputs = call.inputs if call else graph.inputs(node.id)
    before = head_of(process, inputs[0])
    if before is not None and before.activation == "tanh" and before.layer is None:
        before = head_of(process, graph.inputs(before.node.id)[0])
    if before is None:
        return False
    is_layer = before.activation == LINEAR or before.layer is not None
    return is_layer and before.node.shape == node.shape


def _softmax_findings(
    process: Process, head: Head, objective: Objective | None
) -> Iterator[Finding[Details]]:
    if head.place is None:
        return
    if objective is not None or len(head.node.shape or ()) == 2:
        remedy = "use a sigmoid for one probability, and no activation for a value"
    else:
        remedy = "take the softmax over the axis whose weights should sum to 1, such as the steps"
    constant = 1 if head.activation == "softmax" else 0  # the other one is log-softmax
    yield RULE.finding(
        Severity.ERROR if objective else Severity.WARNING,
        head.place.location,
        f"{head.title} over a single unit is always {constant}",
        help=remedy,
        crash=objective is not None and objective.crashed,
        scope=scope_of(process, head.node, objective),
        details=LastActivation(head, objective) if objective else InnerSoftmax(head),
    )


def _normalisation_findings(process: Process, node: Node) -> Iterator[Finding[Details]]:
    call = process.derived(producing_calls).get(node.id)
    layer = process.layers[call.layer] if call else None
    if not _is_layer_norm_over_last_axis(node, layer):
        return
    where = constructor_place(process, layer) if layer else node_place(process, node)
    if where is not None:
        yield RULE.finding(
            Severity.ERROR,
            where.location,
            "layer normalisation over a single feature leaves only its bias",
            help="normalise after a layer that gives several features, or leave it out",
            scope=scope_of(process, node),
            details=Normalisation(),
        )


def _is_layer_norm_over_last_axis(node: Node, layer: Layer | None) -> bool:
    if layer is not None and layer.kind == "LayerNormalization":
        last_axis = len(node.shape or ()) - 1
        is_last_axis = layer.options.get("axis", -1) in (-1, [-1], [last_axis])
        # RMS scaling does not subtract the mean, so the feature's sign survives.
        return is_last_axis and not layer.options.get("rms_scaling")
    normalised_shape = node.args.get("1")
    return operation_name(node) == "layernorm" and normalised_shape == [1]


def _dead_relu_findings(process: Process) -> Iterator[Finding[Details]]:
    updates = process.all(Update)
    if len(updates) < _MIN_STEPS_WITHOUT_GRADIENT:
        return
    if any(update.with_gradient != [] for update in updates):  # None means that it was not measured
        return
    for objective in process.derived(objectives):
        head = objective.head
        if head and head.place and head.activation == "relu" and head.node.high == 0:
            yield RULE.finding(
                Severity.ERROR,
                head.place.location,
                "the last ReLU is 0 for every example, so no weight gets a gradient",
                help="leave it out, or use softplus if the output must be positive",
                variant="dead-relu",
                scope=scope_of(process, objective),
                details=LastActivation(head, objective),
            )


def repairs(finding: Finding[Details], process: Process) -> Iterator[Repair]:
    match finding.details:
        case LastActivation(head, objective):
            yield from _replace_last_activation(process, head, objective)
        case InnerSoftmax(head):
            yield from _softmax_over_steps(head)


def _replace_last_activation(
    process: Process, head: Head, objective: Objective
) -> Iterator[Repair]:
    labels = objective.labels
    if objective.family in (SPARSE, ONE_HOT):
        if is_binary(labels) and objective.framework == "keras":
            summary = "use a sigmoid and a binary loss"
            yield from of_kind(
                "output", if_editable(summary, _make_binary, process, head, objective)
            )
        return
    if objective.family == BINARY:
        needs_sigmoid = objective.expects != LOGITS
    elif objective.family == DISTANCE:
        is_within_0_and_1 = labels.low is not None and labels.low >= 0 and (labels.high or 0) <= 1
        needs_sigmoid = is_within_0_and_1 and head.activation != "relu"
    else:
        return
    if needs_sigmoid:
        sigmoid = of_kind(
            "output", if_editable("use a sigmoid", set_activation, process, head, "sigmoid")
        )
        is_plain = is_binary(labels) and len(objective.shape) <= 2
        choice = "" if is_plain else "the labels may be shares of a sum over another axis"
        yield from as_choices(sigmoid, choice)
    else:
        yield from of_kind(
            "output",
            if_editable(f"leave the {head.title} out", set_activation, process, head, None),
        )


def _make_binary(process: Process, head: Head, objective: Objective) -> Edits:
    return (*set_activation(process, head, "sigmoid"), *use_loss(objective, "binary_crossentropy"))


def _softmax_over_steps(head: Head) -> Iterator[Repair]:
    """For scores of shape (batch, steps, 1), the softmax is usually meant over the steps."""
    if len(head.node.shape or ()) != 3 or head.layer is not None:
        return
    source, call = call_at(head.place)
    if isinstance(call.func, ast.Call):  # `Softmax()(scores)`
        call = call.func
    if call.args and source.segment(call.args[-1]) in ("-1", "2"):
        edit = editing.replace(source, call.args[-1], "1")
    else:
        is_torch = bool(head.node.device)  # only PyTorch's nodes have a device
        edit = editing.set_keyword(source, call, "dim" if is_torch else "axis", "1")
    choice = "the steps may be on another axis, or a sigmoid may be meant as a gate"
    yield Repair("take the softmax over the steps", (edit,), choice=choice)


def prove(trial: Trial[Details]) -> str:
    return prove_loss_falls(trial, "the layer's output is no longer constant")


RULE: Rule[Details] = Rule(
    "constant-output",
    Stage.TRAIN,
    __doc__,
    in_run=find,
    variants=("dead-relu",),
    errors=(SOFTMAX_OVER_ONE_UNIT,),
    repairs=repairs,
    proof=prove,
    may_change=RESIZED_LAYERS
    + OTHER_LAST_ACTIVATION
    + OTHER_LOSS
    + gains(Facet.TRAINED, Facet.LOSS_TERMS),
)
