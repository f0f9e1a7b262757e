"""Watches `compile`, `fit` and `train_on_batch`, and the loss that Keras logs."""

from __future__ import annotations

import collections
import functools
import inspect
from typing import TYPE_CHECKING, Any

from ..evidence.training import Compiled, Fit, FitEnded
from ..first_values import first_values_of
from ..values import plain_options
from ..watch import Observation, Watch
from .api import KerasApi
from .arrays import summarise
from .epochs import EpochCounter
from .layers import weights_of

if TYPE_CHECKING:
    from ..loss_series import LossSeries
    from ..session import Probe

_RECORDS_PER_SITE = 4
_EPOCHS_COUNTED = 8


class Fitting:
    """Observers of `compile`, `fit`, `train_on_batch` and the callbacks that `fit` runs."""

    def __init__(self, probe: Probe, api: KerasApi) -> None:
        self._probe, self._api, self._registry = probe, api, probe.registry
        self._counts: collections.Counter[Any] = collections.Counter()
        self._depth = 0
        self._ended: FitEnded | None = None
        self._series: LossSeries | None = None
        self._counter: EpochCounter | None = None
        self._batches = 0
        self._in_graph_mode = False

    def _within_quota(self, *key: Any) -> bool:
        self._counts[key] += 1
        return self._counts[key] <= _RECORDS_PER_SITE

    def compiled(self, _: None, model: Any, *args: Any, **kwargs: Any) -> None:
        site = self._probe.sites.here()
        if self._within_quota("compile", site):
            optimiser = vars(model).get("optimizer")
            known = None if optimiser is None else self._api.optimisers.get(optimiser)
            model_id = self._registry.layer(model).id
            self._probe.emit(Compiled(model_id, site, known.id if known else -1))

    def fitted(self, method: str, signature: Any, *args: Any, **kwargs: Any) -> Observation:
        """Observe one call of `fit` or `train_on_batch`."""
        if self._depth:
            return
        probe, model, site = self._probe, args[0], self._probe.sites.here()
        try:
            given = dict(signature.bind(*args, **kwargs).arguments)
        except TypeError:
            return
        ended = None
        if self._within_quota(method, site):
            probe.fits += 1
            record = Fit(probe.fits, self._registry.layer(model).id, method, site)
            record.trainable = self._registry.ids(weights_of(model, "trainable_weights"))
            record.options = plain_options(given.items())
            record.inputs, record.labels = summarise(given.get("x"), given.get("y"))
            if method == "fit":
                first_values_of(probe).before_training(weights_of(model, "trainable_weights"))
                probe.recorder.begin(("fit", site))
            probe.emit(record)
            ended = FitEnded(record.id)
        # Each `fit` has its own series. Calls of `train_on_batch` at one site share one.
        fit_id = ended.fit if ended and method == "fit" else 0
        series = probe.losses((site, fit_id), site, _read_losses)
        if series is not None:
            series.logged = True
        self._series = series if ended or method != "fit" else None
        self._ended, self._depth, self._batches = ended, 1, 0
        counter = EpochCounter(ended.fit, given, probe) if ended and method == "fit" else None
        self._counter = counter
        self._in_graph_mode = any("training_v1" in k.__module__ for k in type(model).__mro__)
        try:
            outcome = yield
        finally:
            self._api.batch_ends.start_again()
            self._ended, self._series, self._counter, self._depth = None, None, None, 0
        if counter is not None:
            counter.record.stopped = bool(vars(model).get("stop_training"))
            probe.emit(counter.record)
            first_values_of(probe).note_changes(weights_of(model, "trainable_weights"))
        if method != "fit" and series is not None and outcome.error is None:
            logs = outcome.result
            loss = logs.get("loss") if isinstance(logs, dict) else logs
            loss = loss[0] if isinstance(loss, list) and loss else loss
            if hasattr(loss, "__float__"):
                series.add(loss)
        if ended is not None:
            ended.failed = outcome.error is not None
            if series is not None and method == "fit":
                series.flush(final=True)
                probe.recorder.end()
            probe.emit(ended)

    def batch_hook(self, _: Any, mode: str, hook: str, batch: int, logs: Any = None) -> None:
        if mode == "train" and hook == "end":
            self.batch_ended(None, batch, logs)

    def graph_mode_hook(self, *args: Any, **kwargs: Any) -> None:
        """With eager execution disabled, `fit` bypasses `on_train_batch_end`."""
        if self._in_graph_mode:
            self.batch_hook(*args, **kwargs)

    def batch_ended(self, _: Any, batch: int, logs: Any = None) -> None:
        self._batches += 1
        if self._counter is not None:
            self._counter.trained = batch + 1  # one call may take several steps
        loss = logs.get("loss") if isinstance(logs, dict) else None
        if self._series is not None and loss is not None:
            self._series.add(loss.detach() if hasattr(type(loss), "grad_fn") else loss)

    def validated(self, _: Any, batch: int, logs: Any = None) -> None:
        if self._counter is not None:
            self._counter.validated = batch + 1

    def epoch_ended(self, _: Any, epoch: int, logs: Any = None) -> None:
        self._api.batch_ends.catch_up()
        if self._counter is not None:
            self._counter.epoch_ended()
        if self._ended is not None:
            self._ended.epochs += 1
            if len(self._ended.steps) < _EPOCHS_COUNTED:
                self._ended.steps.append(self._batches)
        self._batches = 0


def _read_losses(values: list[Any]) -> list[float]:
    """Keras logs the mean since the epoch began. A custom step may log one loss per sample."""
    arrays = [value._numpy() if hasattr(value, "_numpy") else value for value in values]
    return [float(value.mean() if getattr(value, "ndim", 0) else value) for value in arrays]


def attach(probe: Probe, watch: Watch, api: KerasApi) -> None:
    fitting = Fitting(probe, api)

    def patch_model_class(kind: Any) -> None:
        watch.after(kind, "compile", fitting.compiled)
        for method in ("fit", "train_on_batch"):
            signature = inspect.signature(getattr(kind, method))
            watch.around(kind, method, functools.partial(fitting.fitted, method, signature))

    api.each_model_class(watch, patch_model_class)
    callbacks = api.CallbackList
    is_after_2_1 = "_should_call_train_batch_hooks" in callbacks.__init__.__code__.co_names
    ends = api.batch_ends
    if api.backend == "tensorflow":
        ends.on_steady = lambda is_steady: api.tracer.watch_functions(not is_steady)
    watch.wrap_attribute(callbacks, "on_train_batch_end", functools.partial(ends.wrap, watch))
    probe.before_report.insert(0, functools.partial(watch.guard, ends.catch_up))
    if is_after_2_1 or api.is_3:
        api.batch_ends.listen(watch, fitting.batch_ended)
        watch.before(callbacks, "on_test_batch_end", fitting.validated)
        if not api.is_3:
            watch.before(callbacks, "_call_batch_hook", fitting.graph_mode_hook)
    else:
        watch.before(callbacks, "_call_batch_hook", fitting.batch_hook)  # TensorFlow 2.1
    watch.before(callbacks, "on_epoch_end", fitting.epoch_ended)
