"""How two runs differ in their loaders, in the data of a `fit`, and in the first batch."""

from __future__ import annotations

import math
from collections.abc import Iterator

from suture.core.phrases import count, shape
from suture.evidence.facets import Difference, Direction, Facet
from suture.evidence.facets.difference import Runs, at, changed_settings
from suture.evidence.process import Process
from suture.evidence.rows import row_samples
from suture.evidence.summary.data import first_batch, streams, training_calls
from suture.evidence.summary.types import Input, Stream, line_of
from suture.probe.evidence.stream import Site
from suture.probe.evidence.training import Fit

# Those that no other difference shows, with their defaults.
_FIT_OPTIONS = {"shuffle": True, "validation_split": 0.0, "validation_steps": None}
# Another draw of a batch changes the size of its values by less than this factor.
_OTHER_SCALE = 4


def differences(runs: Runs) -> Iterator[Difference]:
    yield from _streams(runs)
    yield from _fits(runs)
    yield from _batch(runs)
    yield from _batch_size(runs)
    yield from _scale(runs)


def _measured(text: str, aspect: str) -> Difference:
    return Difference(Facet.DATA, Direction.CHANGED, text, by_chance=True, aspect=aspect)


def _streams(runs: Runs) -> Iterator[Difference]:
    pairing = runs.identities.pair(
        streams(runs.before),
        streams(runs.after),
        _site,
        lambda stream, origin: (stream.rows, stream.batch_size),
        lambda stream, origin: (origin, stream.batch_size),
        lambda stream, origin: origin,
        lambda stream, origin: None,
    )
    for old, new in pairing.pairs:
        name = f"the data{at(_site(new))}"
        if old.rows is not None and new.rows is not None and old.rows != new.rows:
            yield _measured(f"{name} has {count(new.rows, 'row')}, not {old.rows:,}", "rows")
        if old.batch_size and new.batch_size and old.batch_size != new.batch_size:
            text = f"{name} comes in batches of {new.batch_size}, not of {old.batch_size}"
            yield Difference(Facet.BATCH_SIZE, Direction.CHANGED, text)
        was, now = _shuffles(runs.before, old), _shuffles(runs.after, new)
        if None not in (was, now) and was != now:
            text = f"{name} is {'now' if now else 'no longer'} shuffled"
            yield Difference(Facet.DATA, Direction.CHANGED, text)


def _site(stream: Stream) -> Site | None:
    return Site(stream.location.file, stream.location.line) if stream.location else None


def _shuffles(process: Process, stream: Stream) -> bool | None:
    """None if no pass was seen, or the line makes loaders of both kinds."""
    passes = (sample.loader for sample in process.derived(row_samples) if sample.loader)
    seen = {each.shuffles for each in passes if line_of(each.made) == stream.location}
    return seen.pop() if len(seen) == 1 else None


def _fits(runs: Runs) -> Iterator[Difference]:
    pairing = runs.identities.pair(
        runs.before.all(Fit),
        runs.after.all(Fit),
        lambda fit: fit.site,
        lambda fit, origin: (origin, fit.method),
        lambda fit, origin: fit.method,
    )
    for old, new in pairing.pairs:
        was, now = (
            {name: fit.options.get(name, default) for name, default in _FIT_OPTIONS.items()}
            for fit in (old, new)
        )
        yield from changed_settings(Facet.DATA, f"{new.method}{at(new.site)}", was, now)


def _batch(runs: Runs) -> Iterator[Difference]:
    def described(inputs: tuple[Input, ...]) -> str:
        return ", ".join(f"{each.dtype} {shape(each.shape[1:])}" for each in inputs)

    old, new = described(first_batch(runs.before)), described(first_batch(runs.after))
    if old and new and sorted(old.split(", ")) != sorted(new.split(", ")):
        yield _measured(f"each row of the first batch is {new}, not {old}", "batch")


def _batch_size(runs: Runs) -> Iterator[Difference]:
    """Where no loader tells it: the `Trainer` and Accelerate wrap theirs, and a loop may slice."""
    old, new = first_batch(runs.before), first_batch(runs.after)
    if any(each.batch_size for each in (*streams(runs.before), *streams(runs.after))):
        return
    was, now = ({each.shape[0] for each in inputs} for inputs in (old, new))
    has_same_rows = [each.shape[1:] for each in old] == [each.shape[1:] for each in new]
    if has_same_rows and len(was) == len(now) == 1 and was != now and None not in was | now:
        text = f"the first batch has the size {now.pop()} along its first axis, not {was.pop()}"
        yield Difference(Facet.BATCH_SIZE, Direction.CHANGED, text, by_chance=True, aspect="axis")


def _scale(runs: Runs) -> Iterator[Difference]:
    old, new = _range_of_inputs(runs.before), _range_of_inputs(runs.after)
    if old is None or new is None:
        return
    smaller, larger = sorted(max(map(abs, bounds)) for bounds in (old, new))
    if larger > _OTHER_SCALE * smaller:
        was, now = (f"from {low:.4g} to {high:.4g}" for low, high in (old, new))
        yield _measured(f"the first inputs range {now}, not {was}", "scale")


def _range_of_inputs(process: Process) -> tuple[float, float] | None:
    """Over the floating-point inputs of the first `fit`, or else of the first step's model."""
    inputs = [(x.dtype, x.low, x.high) for fit in process.all(Fit)[:1] for x in fit.inputs]
    if not inputs:
        graph = process.graph
        given = (number for call in process.derived(training_calls)[:1] for number in call.inputs)
        nodes = (graph[n] for n in given if n in graph.nodes and n not in graph.from_weights)
        inputs = [(node.dtype, node.low, node.high) for node in nodes]
    bounds = [x for dtype, *both in inputs if "float" in dtype for x in both if x is not None]
    return (min(bounds), max(bounds)) if bounds and all(map(math.isfinite, bounds)) else None
