"""The data that a run saw: its loaders, and the first batch that the model trained on."""

from __future__ import annotations

import math

from suture.evidence.phases import phases
from suture.evidence.process import Process
from suture.evidence.rows import row_samples
from suture.evidence.summary.types import Input, Stream, line_of
from suture.probe.evidence.dataflow import Call
from suture.probe.evidence.rows import TRAINING
from suture.probe.evidence.steps import EpochLengths, Loader
from suture.probe.evidence.training import Fit

_KERAS_BATCH_SIZE = 32  # the default


def streams(process: Process) -> tuple[Stream, ...]:
    found = [
        Stream(line_of(loader.made), loader.examples, loader.batch_size)
        for loader in _loaders(process)
        if loader.examples is not None or loader.batch_size is not None
    ]
    of_arrays = {lengths.fit for lengths in process.all(EpochLengths) if lengths.data == "arrays"}
    found += [_of_fit(fit) for fit in process.all(Fit) if fit.id in of_arrays and fit.inputs]
    return tuple(dict.fromkeys(found))


def _loaders(process: Process) -> list[Loader]:
    """Of those that one line makes, that of training comes first: the checks of order are its."""
    samples = [each for each in process.derived(row_samples) if each.role == TRAINING]
    passes = [sample.loader for sample in samples if sample.loader]
    # Under DDP, Lightning makes every loader anew at the line of `fit`.
    sizes = {len(batch) for sample in samples for batch in sample.batches[:1]}
    lines = [line_of(loader.made) for loader in process.all(Loader)]

    def order(loader: Loader) -> tuple[int, ...]:
        own = [each for each in passes if each.made == loader.made]
        shuffles = any(each.shuffles for each in own)
        is_used = any(each.used == loader.used for each in own)
        signs = (own, shuffles, is_used, loader.batch_size in sizes)
        return lines.index(line_of(loader.made)), *(not sign for sign in signs)

    return sorted(process.all(Loader), key=order)


def _of_fit(fit: Fit) -> Stream:
    rows = next(iter(fit.inputs[0].shape), None)
    held_out = fit.options.get("validation_split")
    if rows is not None and isinstance(held_out, float):
        rows = math.floor(rows * (1 - held_out))
    return Stream(line_of(fit.site), rows, fit.options.get("batch_size") or _KERAS_BATCH_SIZE)


def first_batch(process: Process) -> tuple[Input, ...]:
    graph = process.graph
    calls = process.derived(training_calls)
    # A dataset's transforms may be modules too, and have no weights.
    models = [call for call in calls if not graph.from_weights.isdisjoint(call.outputs)]
    for call in models or calls:
        given = [number for number in dict.fromkeys(call.inputs) if number in graph.nodes]
        nodes = [graph[number] for number in given if number not in graph.from_weights]
        inputs = tuple(Input(tuple(node.shape), node.dtype) for node in nodes if node.shape)
        if inputs:
            return inputs
    return ()


def training_calls(process: Process) -> list[Call]:
    """The outermost calls of layers whose results went into a loss, in order."""
    used: set[int] = set()
    for phase in process.derived(phases):
        used = used.union(*(each.ancestors for each in phase.passes))
    # An evaluation that comes first may add the nodes of the weights, and fill a cache.
    graph = process.graph
    computed = {number for number in used & graph.from_weights if graph[number].inputs}
    return [
        call
        for _, call in sorted(process.calls.items())
        if call.parent < 0
        and call.layer in process.layers
        and process.layers[call.layer].role == "layer"
        and (used.intersection(call.outputs) or computed.intersection(range(call.first, call.end)))
    ]
