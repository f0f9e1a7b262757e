"""The batch axis is mistaken for another axis, so each result depends on the rest of its batch.

PyTorch's recurrent and attention layers read (time, batch, features) unless they are given
`batch_first=True`. If the input has the batch first, they run across the examples, and raise no
error. Likewise, a softmax over axis 0 divides the probability among the examples of a batch.

Axes are followed from the data to the loss. A layer is reported when the run shows that its batch
axis is not the batch. That axis may be pooled, indexed or given a position embedding. Or the
loader, the sampling of rows or the labels may put the examples on the other axis. There is no such
evidence if a model gives a result for each time step, and its batches are made by hand. Contrastive
losses, ranking within a list and attention pooling over a set are not reported.

## Faulty

```python
import torch

reader, head = torch.nn.GRU(3, 8), torch.nn.Linear(8, 1)
optimiser = torch.optim.Adam([*reader.parameters(), *head.parameters()])
for x in torch.randn(5, 16, 6, 3):
    states, _ = reader(x)
    loss = (head(states[:, -1]) - x[:, 0, :1]).square().mean()
    optimiser.zero_grad()
    loss.backward()
    optimiser.step()
```

## Repaired

```python
import torch

reader, head = torch.nn.GRU(3, 8, batch_first=True), torch.nn.Linear(8, 1)
optimiser = torch.optim.Adam([*reader.parameters(), *head.parameters()])
for x in torch.randn(5, 16, 6, 3):
    states, _ = reader(x)
    loss = (head(states[:, -1]) - x[:, 0, :1]).square().mean()
    optimiser.zero_grad()
    loss.backward()
    optimiser.step()
```
"""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass

from suture.core.edit import Edit, Repair, as_choices
from suture.core.facets import Facet, alters
from suture.core.finding import Finding, Related, Severity, Stage
from suture.core.phrases import shape
from suture.edits.editing import Uneditable, replace, set_keyword
from suture.evidence.objectives import ONE_HOT, SPARSE, objectives
from suture.evidence.places import Place
from suture.evidence.process import Process
from suture.evidence.scopes import scope_of
from suture.frameworks.errors import data as errors
from suture.probe.evidence.dataflow import Node
from suture.probe.evidence.training import Backward
from suture.proofs.permits import OTHER_PREDICTIONS
from suture.proofs.progress import got_past
from suture.proofs.training import with_loss_trend
from suture.proofs.trial import Trial, Unproved
from suture.rules.data.helpers.arguments import arguments_place, find_subscript, index_expressions
from suture.rules.data.helpers.axis_tracking import Axes
from suture.rules.data.helpers.loss_inputs import used_nodes
from suture.rules.data.helpers.normalisation import NORMALISING, axes_instead_of_batch
from suture.rules.data.helpers.sequence_layers import (
    IndexedBatch,
    SwappedAxes,
    check_sequence_call,
    constructor_place,
)
from suture.rules.rule import Rule
from suture.source.files import Source
from suture.source.names import canonical
from suture.source.syntax import call_argument, last_name


@dataclass(frozen=True)
class LayerSetting:
    """A layer's constructor call, and the value of `batch_first` that it needs."""

    constructor: Place
    batch_first: bool


@dataclass(frozen=True)
class WrongBatchFirst:
    layers: tuple[LayerSetting, ...]


@dataclass(frozen=True)
class WrongIndex:
    """The subscript indexes the batch axis, where the time axis is meant."""

    source: Source
    subscript: ast.Subscript


@dataclass(frozen=True)
class NormalisedOverBatch:
    """`other_axes` are the axes that may be meant instead."""

    place: Place
    other_axes: tuple[int, ...]


BatchAxisDetails = WrongBatchFirst | WrongIndex | NormalisedOverBatch


def find(process: Process) -> Iterator[Finding[BatchAxisDetails]]:
    # Tracking axes is slow, so it is skipped if there is no sequence layer.
    if any("batch_first" in layer.options for layer in process.layers.values()):
        yield from _find_in_sequence_layers(process)
    yield from _find_in_normalisations(process)


def _find_in_sequence_layers(process: Process) -> Iterator[Finding[BatchAxisDetails]]:
    """One finding for the process: the first wrong index, or else all the wrong layers."""
    by_constructor: dict[ast.AST, tuple[Place, SwappedAxes]] = {}
    for call in process.derived(Axes).sequence_calls:
        fault = check_sequence_call(process, call)
        if isinstance(fault, IndexedBatch):
            yield from _wrong_index(process, fault.node)
            return
        if isinstance(fault, SwappedAxes):
            constructor = constructor_place(process, call)
            if constructor is not None and constructor.syntax is not None:
                by_constructor.setdefault(constructor.syntax, (constructor, fault))
    if by_constructor:
        yield _wrong_batch_first(process, list(by_constructor.values()))


def _wrong_batch_first(
    process: Process, faults: list[tuple[Place, SwappedAxes]]
) -> Finding[BatchAxisDetails]:
    settings = [
        LayerSetting(constructor, not process.layers[fault.call.layer].options["batch_first"])
        for constructor, fault in faults
    ]
    where, first_fault = faults[0]
    needs_batch_first = settings[0].batch_first
    assumed_axis = 1 if needs_batch_first else 0
    input_shape = shape(process.graph[first_fault.call.inputs[0]].shape)
    crash = _raised_size_mismatch(process)
    return RULE.finding(
        Severity.ERROR if crash else Severity.WARNING,
        where.location,
        f"{where.quoted_name('this layer')} runs across the examples of a batch, "
        "not along each of them",
        label=f"it takes axis {assumed_axis} of {input_shape} for the batch, "
        f"but {first_fault.evidence}",
        help=f"pass `batch_first={needs_batch_first}`",
        related=tuple(Related(each.constructor.location, "And this one") for each in settings[1:]),
        crash=crash,
        scope=scope_of(process, *(fault.call for _, fault in faults)),
        variant="sequence",
        details=WrongBatchFirst(tuple(settings)),
    )


def _wrong_index(process: Process, node: Node) -> Iterator[Finding[BatchAxisDetails]]:
    subscript = find_subscript(process, node)
    source = process.sources.get(node.site.file) if node.site else None
    if subscript is None or source is None:
        return
    crash = _raised_size_mismatch(process)
    yield RULE.finding(
        Severity.ERROR if crash else Severity.WARNING,
        source.location(subscript),
        "this takes one example of the batch, and not one time step of each example",
        label=f"it indexes the batch axis of {shape(process.graph[node.inputs[0]].shape)}",
        help="index the time axis",
        crash=crash,
        scope=scope_of(process, node),
        variant="sequence",
        details=WrongIndex(source, subscript),
    )


def _raised_size_mismatch(process: Process) -> bool:
    return process.raised(*errors.SIZE_MISMATCHES) is not None


def _find_in_normalisations(process: Process) -> Iterator[Finding[BatchAxisDetails]]:
    for node in process.graph.nodes.values():
        other_axes = axes_instead_of_batch(process, node)
        where = arguments_place(process, node) if other_axes else None
        if where is not None:
            yield RULE.finding(
                Severity.WARNING,
                where.location,
                f"{where.quoted_name(node.op)} normalises across the examples of a batch",
                label="axis 0 is the batch",
                help="normalise over the classes or features of each example",
                scope=scope_of(process, node),
                variant="normalisation",
                details=NormalisedOverBatch(where, tuple(other_axes)),
            )


def repairs(finding: Finding[BatchAxisDetails], process: Process) -> Iterator[Repair]:
    details = finding.details
    if isinstance(details, WrongBatchFirst):
        yield from _set_batch_first(details)
    elif isinstance(details, WrongIndex):
        yield _swap_indices(details)
    else:
        choice = "" if _ends_a_model(process, details) else "the rows may be meant as one set"
        yield from as_choices(_normalise_other_axis(details), choice)


def _ends_a_model(process: Process, details: NormalisedOverBatch) -> bool:
    """Whether a loss takes its result, and thereby shows on which axis the classes are."""
    for objective in process.derived(objectives):
        head = objective.head
        if (
            head is not None
            and "softmax" in head.activation
            and objective.family in (SPARSE, ONE_HOT)
        ):
            call = process.calls.get(head.node.call)
            sites = (head.node.site, process.layers[call.layer].made if call else None)
            if any(site and site.line == details.place.location.line for site in sites):
                return True
    return False


def _set_batch_first(details: WrongBatchFirst) -> Iterator[Repair]:
    edits = []
    for layer in details.layers:
        source, call = layer.constructor.source, layer.constructor.syntax
        if source is None or not isinstance(call, ast.Call):
            return
        edits.append(set_keyword(source, call, "batch_first", str(layer.batch_first)))
    yield Repair("set `batch_first` to match the input", tuple(edits), kind="batch_first")


def _swap_indices(details: WrongIndex) -> Repair:
    """Turn `x[-1]` into `x[:, -1]`, or the reverse."""
    source, subscript = details.source, details.subscript
    indices = [source.segment(index) for index in index_expressions(subscript)]
    if len(indices) == 1:
        indices.append(":")
    first, second, *rest = indices
    if ":" not in (first, second):
        raise Uneditable("both axes are indexed")
    edit = replace(source, subscript.slice, ", ".join([second, first, *rest]))
    choice = "that step may be padding, or the start of a backward direction"
    return Repair("index the time axis", (edit,), choice=choice)


def _normalise_other_axis(details: NormalisedOverBatch) -> Iterator[Repair]:
    source, call = details.place.source, details.place.syntax
    if source is None or not isinstance(call, ast.Call) or len(details.other_axes) != 1:
        return
    if not NORMALISING.fullmatch(last_name(call)):
        return
    axis = str(details.other_axes[0])
    arguments = [*call.args, *(item.value for item in call.keywords)]
    zero = next((argument for argument in arguments if ast.unparse(argument) == "0"), None)
    edit = replace(source, zero, axis) if zero else _set_axis(source, call, axis)
    yield Repair("normalise within each example", (edit,), kind="output")


def _set_axis(source: Source, call: ast.Call, axis: str) -> Edit:
    """Keras calls it `axis`, on every back end. A function takes its tensor before it."""
    full_name = canonical(source, call.func)
    is_keras = full_name.startswith(("keras.", "tensorflow."))
    position = 1 if full_name and last_name(call).islower() else 0
    if last_name(call) == "normalize" and not is_keras:
        position += 1  # the order of the norm comes first
    keyword = "axis" if is_keras or call_argument(call, "axis") else "dim"
    return set_keyword(source, call, keyword, axis, position)


def prove(trial: Trial[BatchAxisDetails]) -> str:
    got_past(trial)
    after = trial.after
    if not after.all(Backward):
        raise Unproved("no training step is seen")
    if isinstance(trial.finding.details, NormalisedOverBatch):
        return with_loss_trend("each example is normalised by itself", after)
    if not _keeps_batch_axis(after):
        raise Unproved("the run does not show that the batch axis is kept")
    return with_loss_trend("the layer runs along each example, and its batch axis is kept", after)


def _keeps_batch_axis(process: Process) -> bool:
    """Whether some sequence layer has a known batch axis, and no such axis is indexed away."""
    axes, used = process.derived(Axes), process.derived(used_nodes)
    is_any_known = False
    for call in axes.sequence_calls:
        layout = axes.sequence_axes(call)
        if layout is None:
            continue
        is_any_known = True
        removals = (node for each in layout.batch for node in axes.removals(each, call.outputs))
        if any(node.op == "__getitem__" and node.id in used for node in removals):
            return False
    return is_any_known


RULE = Rule[BatchAxisDetails](
    "batch-axis",
    Stage.TRAIN,
    __doc__,
    in_run=find,
    variants=("sequence", "normalisation"),
    errors=(errors.INITIAL_STATE_SIZE_DIFFERS,),
    repairs=repairs,
    proof=prove,
    may_change=OTHER_PREDICTIONS + alters(Facet.SHAPES, Facet.BATCH_SIZE),
)
