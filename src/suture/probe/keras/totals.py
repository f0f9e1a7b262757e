"""Counts the steps of Keras optimisers and the evaluations of Keras models, without reading either.

A traced step runs no Python. What was seen while it was traced is counted again for each batch of
a `fit`, and for each call of the user's `tf.function`.
"""

from __future__ import annotations

import functools
import sys
import threading
import weakref
from typing import TYPE_CHECKING, Any, Callable

from ..identity import IdentityTable
from ..totals import Evaluations, Steps, totals_of
from ..watch import Observation, Watch
from .api import KerasApi
from .layers import weights_of
from .model_inputs import model_inputs
from .optimisers import appliers

if TYPE_CHECKING:
    from ..session import Probe

WATCH = "Keras counts"
_EVALUATING_METHODS = ("evaluate", "predict", "test_on_batch", "predict_on_batch")


class _TracedSteps:
    """The steps that one optimiser takes in a graph."""

    def __init__(self, optimiser: int, count: Steps | None, graph: Any, countable: bool) -> None:
        self.optimiser, self.count, self.countable, self.steps = optimiser, count, countable, 0
        self.graph: Callable[[], Any] = weakref.ref(graph) if graph is not None else lambda: None


class _Trace:
    """What one run of some traced code does."""

    def __init__(self, in_fit: bool = False) -> None:
        self.in_fit = in_fit
        self.steps: dict[int, _TracedSteps] = {}  # by optimiser
        self.evaluations: set[Evaluations] = set()


class _Thread(threading.local):
    method = ""  # the outermost method of a model that is running, such as "fit"
    tracing: _Trace | None = None  # collects for that method, or for the outermost `tf.function`
    batches = 0  # in this epoch
    applying = False


class Counts:
    def __init__(self, probe: Probe, api: KerasApi) -> None:
        self._probe, self._api, self._totals = probe, api, totals_of(probe)
        self._thread = _Thread()
        self._latest: _Trace | None = None  # of any thread
        self._traces: IdentityTable[_Trace] = IdentityTable()  # by model, or by function
        # The latest optimiser's record, with its count. To hash a site visits all its callers.
        self._counted: tuple[Any, Steps | None] = (None, None)

    def _graph(self) -> Any:
        tracer = self._api.tracer
        return tracer.graph() if self._api.backend == "tensorflow" and tracer else None

    def applied(self, optimiser: Any, *args: Any, **kwargs: Any) -> Observation:
        thread = self._thread
        # A distribution strategy runs each replica of a step in a thread of its own.
        replica = getattr(threading.current_thread(), "replica_id", None)
        if replica or thread.applying:
            return  # another replica, or a loss-scaling optimiser calling the one inside it
        tracing = thread.tracing if replica is None else self._latest
        thread.applying = True
        try:
            outcome = yield
        finally:
            thread.applying = False
        record, graph = self._api.optimisers.get(optimiser), self._graph()
        if outcome.error is not None or record is None:
            return
        if graph is None and self._api.backend != "jax":
            if self._counted[0] is not record:
                self._counted = (record, self._totals.steps(record.kind, record.site))
            count = self._counted[1]
            if count is not None:
                count.add(record.id)
        elif tracing is not None:
            known = tracing.steps.get(record.id)
            if known is None or graph is None or known.graph() is not graph:  # a new trace
                countable = not _in_control_flow(graph, tracing.in_fit)
                count = self._totals.steps(record.kind, record.site)
                known = tracing.steps[record.id] = _TracedSteps(record.id, count, graph, countable)
            known.steps += 1

    def _begin(self, in_fit: bool) -> None:
        self._thread.tracing = self._latest = _Trace(in_fit)

    def _ran(self, owner: Any, times: int) -> None:
        """Count the runs of a model's or a function's latest trace."""
        latest = self._thread.tracing
        if latest is not None and (latest.steps or latest.evaluations):
            self._traces.set(owner, latest)
            self._begin(latest.in_fit)
        trace = self._traces.get(owner)
        if trace is not None:
            for each in trace.steps.values():
                if each.count is not None:
                    each.count.unwritten.countable &= each.countable
                    each.count.add(each.optimiser, each.steps * times)
            for evaluations in trace.evaluations:
                evaluations.add()

    def function_called(self, function: Any, *args: Any, **kwargs: Any) -> Observation:
        thread = self._thread
        if thread.method or thread.tracing is not None or self._graph() is not None:
            return
        self._begin(False)
        try:
            outcome = yield
            if outcome.error is None:
                self._ran(function, 1)
        finally:
            thread.tracing = None

    def method_called(self, method: str, model: Any, *args: Any, **kwargs: Any) -> Observation:
        thread, sites = self._thread, self._probe.sites
        outer = thread.method, thread.tracing
        is_own_call = not thread.method or sites.called_by_user()  # as in the user's callback
        if not thread.method:
            thread.method, thread.batches = method, 0
            self._begin(method == "fit")
        try:
            outcome = yield
            if outcome.error is None and method == "train_on_batch":
                self._ran(model, 1)
            elif outcome.error is None and is_own_call and method in _EVALUATING_METHODS:
                self._evaluated(model, False)
        finally:
            if not outer[0]:
                thread.method, thread.tracing = outer

    def batch_ended(self, callbacks: Any, batch: int, logs: Any = None) -> None:
        thread = self._thread
        # One call may take several steps. Its batches begin again from 0 in each epoch.
        if thread.method == "fit" and batch >= thread.batches:
            self._ran(callbacks.model, batch + 1 - thread.batches)
            thread.batches = batch + 1

    def batch_hook(
        self, _: None, callbacks: Any, mode: str, hook: str, batch: int, logs: Any = None
    ) -> None:
        if (mode, hook) == ("train", "end"):
            self.batch_ended(callbacks, batch)

    def epoch_ended(self, _: None, callbacks: Any, epoch: int, logs: Any = None) -> None:
        self._thread.batches = 0
        self._totals.clock += 1
        if any(str(name).startswith("val_") for name in logs or ()):
            self._evaluated(callbacks.model, False)

    def layer_called(self, layer: Any, args: Any, kwargs: Any) -> None:
        thread, tracer = self._thread, self._api.tracer
        if thread.method or self._probe.registry.running.layers or tracer is None:
            return
        if not isinstance(layer, self._api.Model) or not vars(layer).get("built"):
            return  # a model's first call may be made only to build it
        model_inputs(self._probe).called(layer, args, kwargs, tracer.recording())
        if tracer.recording() or not weights_of(layer):
            return
        if self._graph() is not None and thread.tracing is None:
            return  # it is being saved or exported
        self._evaluated(layer, kwargs.get("training") is True)

    def _evaluated(self, model: Any, training: bool) -> None:
        self._api.batch_ends.catch_up()
        evaluations = self._totals.evaluations(self._probe.sites.here(), model, training, False)
        if evaluations is None:
            return
        tracing = self._thread.tracing
        if tracing is not None and self._graph() is not None:
            tracing.evaluations.add(evaluations)
        else:
            evaluations.add()


def _in_control_flow(graph: Any, in_fit: bool) -> bool:
    """Whether a graph may run any number of times. The loop that `fit` adds reports its batches."""
    kinds = ("CondBranchFuncGraph", "WhileBodyFuncGraph")
    if in_fit:
        return type(graph).__name__ == kinds[0]
    while graph is not None and type(graph).__name__ not in kinds:
        graph = getattr(graph, "outer_graph", None)
    return graph is not None


def attach(probe: Probe, watch: Watch, api: KerasApi) -> None:
    counts = Counts(probe, api)

    def patch_model_class(kind: Any) -> None:
        for method in ("fit", "train_on_batch", *_EVALUATING_METHODS):
            watch.around(kind, method, functools.partial(counts.method_called, method))

    def attach_tensorflow(probe: Probe, watch: Watch, tf: Any) -> None:
        functions = sys.modules["tensorflow.python.eager.def_function"]
        patch = watch.around(functions.Function, "__call__", counts.function_called)
        probe.tracers["tensorflow"].function_patches.append((watch, patch))

    for kind, apply in appliers(api):
        watch.around(kind, apply, counts.applied)
    api.each_model_class(watch, patch_model_class)
    api.add_call_listener(watch, counts.layer_called)
    # Keras 2 may bypass the public hook. A batch that comes through both is counted once.
    api.batch_ends.listen(watch, counts.batch_ended)
    if not api.is_3:
        watch.after(api.CallbackList, "_call_batch_hook", counts.batch_hook)
    watch.after(api.CallbackList, "on_epoch_end", counts.epoch_ended)
    if api.backend == "tensorflow":
        probe.start_with("tensorflow", WATCH, attach_tensorflow)
