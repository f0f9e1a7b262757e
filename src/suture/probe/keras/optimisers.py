"""Watches Keras optimisers being created and applying gradients."""

from __future__ import annotations

import contextlib
import threading
from typing import TYPE_CHECKING, Any, Mapping

from ..evidence.training import Optimiser, Update
from ..values import plain_options
from ..watch import Observation, Watch
from .api import KerasApi

if TYPE_CHECKING:
    from ..session import Probe

_OPTIMIZER_V2 = (
    "optimizer_v2.optimizer_v2:OptimizerV2",
    "optimizers.optimizer_v2.optimizer_v2:OptimizerV2",
    "optimizers.legacy.optimizer_v2:OptimizerV2",
)
# The classes whose method applies gradients.
_KERAS_3 = {"apply": ("optimizers.base_optimizer:BaseOptimizer",)}
_KERAS_2 = {"apply_gradients": (*_OPTIMIZER_V2, "optimizers.optimizer:_BaseOptimizer")}
# `apply_gradients` may be given an iterator, which must not be consumed. It calls these with a list
# of the variables. `Optimizer` overrides its base class's method, and does not call that.
_LISTINGS = {"_prepare": _OPTIMIZER_V2, "_apply_weight_decay": ("optimizers.optimizer:Optimizer",)}


class _Thread(threading.local):
    update: Update | None = None


class Optimisers:
    def __init__(self, probe: Probe, api: KerasApi) -> None:
        self._probe, self._api, self._recorder = probe, api, probe.recorder
        self._thread = _Thread()
        self._steps: dict[int, int] = {}

    def created(self, _: None, optimiser: Any, *args: Any, **kwargs: Any) -> Optimiser:
        probe = self._probe
        known: Optimiser | None = self._api.optimisers.get(optimiser)
        if known is not None:  # on PyTorch, `__new__` returns one whose `__init__` has run
            return known
        site = probe.sites.here()
        record = Optimiser(next(probe.optimiser_ids), type(optimiser).__name__, site)
        record.creation_order, record.options = (
            next(probe.registry.clock),
            plain_options(kwargs.items()),
        )
        self._api.optimisers.set(optimiser, record)
        if self._recorder.begin(("optimiser", site), record.id):
            probe.emit(record)
        return record

    def applied(self, optimiser: Any, *args: Any, **kwargs: Any) -> Observation:
        tracer, recorder = self._api.tracer, self._recorder
        if self._thread.update is not None or tracer is None:
            return  # a loss-scaling optimiser is calling the one inside it
        traced = self._api.backend == "jax" or getattr(tracer, "graph", lambda: None)()
        if not (tracer.watching() or (traced and recorder.open)):
            return
        optimiser_id = (self._api.optimisers.get(optimiser) or self.created(None, optimiser)).id
        self._steps[optimiser_id] = self._steps.get(optimiser_id, 0) + 1
        update = Update(optimiser_id, self._steps[optimiser_id], self._probe.sites.here())
        if self._api.is_3:
            given = args[1] if len(args) > 1 else kwargs.get("trainable_variables")
            given = vars(optimiser).get("_trainable_variables", ()) if given is None else given
            if isinstance(given, (list, tuple)):
                update.weights = self._probe.registry.ids(given)
        self._thread.update = update
        try:
            with getattr(tracer, "unrecorded", contextlib.nullcontext)():
                outcome = yield
        finally:
            self._thread.update = None
        if outcome.error is None:
            recorder.add(update)
            recorder.step_done(optimiser_id, traced=bool(traced))

    def variables_listed(self, _: Any, optimiser: Any, variables: Any) -> None:
        if self._thread.update is not None:
            self._thread.update.weights += self._probe.registry.ids(variables)


def appliers(api: KerasApi) -> list[tuple[Any, str]]:
    """Each base class of optimisers that this Keras has, with its method that applies gradients."""
    return _methods(api, _KERAS_3 if api.is_3 else _KERAS_2)


def _methods(api: KerasApi, table: Mapping[str, tuple[str, ...]]) -> list[tuple[Any, str]]:
    found = {}
    for method, paths in table.items():
        for path in paths:
            found.update(dict.fromkeys(api.classes(path), method))
    return list(found.items())


def attach(probe: Probe, watch: Watch, api: KerasApi) -> None:
    optimisers = Optimisers(probe, api)

    def is_steady(args: Any) -> bool:
        tracer = probe.tracers.get("tensorflow")
        return tracer is not None and tracer.is_steady()

    for kind, apply in appliers(api):
        watch.after(kind, "__init__", optimisers.created)
        watch.around(kind, apply, optimisers.applied, unless=is_steady)
    if not api.is_3:
        for kind, listing in _methods(api, _LISTINGS):
            watch.after(kind, listing, optimisers.variables_listed)
