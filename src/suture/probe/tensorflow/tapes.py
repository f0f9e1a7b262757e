"""Watches gradient tapes, and `tf.gradients` in graph mode."""

from __future__ import annotations

import math
import sys
from typing import TYPE_CHECKING, Any

from ..evidence.dataflow import OPAQUE
from ..evidence.training import Backward, Gradient, LateGradient
from ..identity import IdentityTable
from ..values import leaves
from ..watch import Observation, Watch
from .tracer import Tracer

if TYPE_CHECKING:
    from ..loss_series import LossSeries
    from ..session import Probe

_SAMPLE_EVERY = 7
_CONTAINERS = frozenset((list, tuple, dict))


class Tapes:
    def __init__(self, probe: Probe, tracer: Tracer) -> None:
        self._probe, self._tracer, self._recorder = probe, tracer, probe.recorder
        self._ranges: IdentityTable[list[list[int]]] = IdentityTable()
        self._source_counts: dict[Any, int] = {}  # how many gradients each place last asked for
        self._without_gradient: set[int] = set()
        # The latest site, with its count and its series. To hash a site visits all its callers.
        self._latest: tuple[Any, int, LossSeries | None] = (None, -1, None)
        self._loss_dtype: Any = None  # the latest one that is known to be floating

    def pushed(self, _: None, tape: Any) -> None:
        self._tracer.state.tapes += 1
        if not self._tracer.is_steady() and self._tracer.watching():
            ranges = self._ranges.get(tape) or self._ranges.set(tape, [])
            ranges.append([self._tracer.position(), -1])

    def popped(self, _: None, tape: Any) -> None:
        self._tracer.state.tapes = max(0, self._tracer.state.tapes - 1)
        ranges = self._ranges.get(tape)
        if ranges and ranges[-1][1] < 0:
            ranges[-1][1] = self._tracer.position()

    def gradient(self, tape: Any, target: Any, sources: Any, *args: Any, **kw: Any) -> Observation:
        tracer = self._tracer
        if tracer.state.suppressed:
            return
        if tracer.graph() is None:
            sampled = self._note_loss(target, self._count(sources))
            if not (self._recorder.open or self._recorder.armed):
                tracer.steps_since_close_watch += 1
            if not self._recorder.open or self._ranges.get(tape) is None:
                if sampled:
                    wanted = list(leaves(sources, self._is_source))
                    outcome = yield
                    self._note_late_gradients(wanted, outcome.result)
                return
        elif tracer.graphs.full:
            return
        wanted, end = list(leaves(sources, self._is_source)), tracer.position()
        taped = [[low, end if high < 0 else high] for low, high in self._ranges.get(tape) or ()]
        yield from self._record_backward(target, wanted, taped)

    def graph_gradients(self, ys: Any, xs: Any, *args: Any, **kwargs: Any) -> Observation:
        if self._tracer.graph() is not None and self._tracer.watching():
            yield from self._record_backward(ys, list(leaves(xs, self._is_source)), None)

    def _is_source(self, value: Any) -> bool:
        return self._tracer.is_tensor(value) or self._probe.registry.key(value) is not None

    def _count(self, sources: Any) -> int:
        """How many gradients are asked for. This runs on every step, mostly with a flat list."""
        if type(sources) is list and _CONTAINERS.isdisjoint(map(type, sources)):
            return len(sources)
        return sum(1 for _ in leaves(sources, self._is_source))

    def _note_loss(self, target: Any, count: int) -> bool:
        """Note the loss, and start a close watch at a new site. Return True to sample the step."""
        site = self._probe.sites.here()
        latest_site, latest_count, series = self._latest
        if site is not latest_site or count != latest_count:
            if self._source_counts.get(site) != count:
                self._source_counts[site] = count
                self._recorder.begin(("backward", site, count))
            series = self._probe.losses(site, site, read_losses)
            self._latest = (site, count, series)
        if series is None or not self._tracer.is_eager(target):
            return False
        if target.dtype is not self._loss_dtype:
            if not target.dtype.is_floating:
                return False
            self._loss_dtype = target.dtype
        series.add(target)
        return bool(self._without_gradient) and series.steps % _SAMPLE_EVERY == 0

    def _record_backward(self, target: Any, wanted: list[Any], taped: Any) -> Observation:
        """Observe a gradient computation during a close watch, or inside a traced graph."""
        tracer, registry = self._tracer, self._probe.registry
        graph = tracer.graph()
        losses = tracer.nodes(target)
        record = Backward(losses, tracer.position(), self._probe.sites.here(), taped=taped)
        record.wanted = registry.ids(wanted)
        record.traced = graph is not None
        record.scope = tracer.graphs.state(graph).scope if record.traced else 0
        with tracer.unrecorded():
            outcome = yield
        record.failed = outcome.error is not None
        for source, gradient in zip(wanted, _flatten(outcome.result)):
            if tracer.is_eager(gradient) and tracer.is_tensor(source):
                tracer.bind(gradient, OPAQUE, losses)  # it may be a part of another loss
            for weight_id in registry.ids([source]):
                norm = self._norm(gradient)
                weight_size = None
                if not record.traced:
                    weight_size = self._norm(getattr(source, "value", source))
                record.gradients.append(
                    Gradient(weight_id, gradient is not None, norm, weight_size)
                )
                if not (norm or record.traced):
                    self._without_gradient.add(weight_id)
        if record.wanted:
            self._recorder.add(record)
            self._recorder.backward_done()

    def _note_late_gradients(self, wanted: list[Any], result: Any) -> None:
        """Record the weights that had no gradient earlier and have one now."""
        revived = [
            weight_id
            for source, gradient in zip(wanted, _flatten(result))
            for weight_id in self._probe.registry.ids([source])
            if weight_id in self._without_gradient and self._norm(gradient)
        ]
        if revived:
            self._without_gradient.difference_update(revived)
            self._probe.emit(LateGradient(revived))

    def _norm(self, tensor: Any) -> float | None:
        """The L2 norm, computed by NumPy so that no tape sees it."""
        tensor = getattr(tensor, "__self__", tensor)  # a variable's `value` is a method
        tensor = getattr(tensor, "values", tensor)
        if self._tracer.is_eager(tensor):
            values = tensor._numpy()
        elif hasattr(tensor, "_read_variable_op") and not self._tracer.recording():
            values = tensor.numpy()
        else:
            return None
        numpy = sys.modules["numpy"]
        with numpy.errstate(all="ignore"):
            return math.sqrt(numpy.square(numpy.abs(values), dtype="float64").sum())


def _flatten(result: Any) -> list[Any]:
    if isinstance(result, dict):
        result = list(result.values())
    if isinstance(result, (list, tuple)):
        return [leaf for item in result for leaf in _flatten(item)]
    return [result]


def read_losses(tensors: list[Any]) -> list[float]:
    arrays = [tensor._numpy() for tensor in tensors]
    return [float(array.mean() if array.ndim else array) for array in arrays]


def attach(probe: Probe, watch: Watch, tf: Any, tracer: Tracer) -> None:
    tapes = Tapes(probe, tracer)
    # Private, but `stop_recording` and `reset` go through these two, as `with` does.
    watch.after(tf.GradientTape, "_push_tape", tapes.pushed)
    watch.after(tf.GradientTape, "_pop_tape", tapes.popped)
    watch.around(tf.GradientTape, "gradient", tapes.gradient)
    helper = sys.modules["tensorflow.python.ops.gradients_util"]
    watch.around(helper, "_GradientsHelper", tapes.graph_gradients)
