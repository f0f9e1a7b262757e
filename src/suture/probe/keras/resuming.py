"""Reads Keras's training state after a load: as `fit` begins an epoch, or at the first step."""

from __future__ import annotations

import contextlib
import sys
from typing import TYPE_CHECKING, Any

from ..digests import digest, sample, spread_sample
from ..evidence.resuming import COUNTER, INITIAL_EPOCH, MODEL, OPTIMISER, CheckpointRead, State
from ..evidence.saving import PICKLE, STATE_DICT, Opened, Restored
from ..frame_variables import named_values
from ..patches import Patch
from ..save_log import save_log_of
from ..state_log import number_states, state_log_of
from ..values import shape_of
from ..watch import Observation, Watch
from .api import KerasApi
from .layers import weights_of
from .optimisers import appliers

if TYPE_CHECKING:
    from ..session import Probe

WATCH = "Keras resuming"
_DEFERRED = "_self_unconditional_deferred_dependencies"  # private: values that wait for a variable


class Resuming:
    def __init__(self, probe: Probe, watch: Watch, api: KerasApi) -> None:
        self._probe, self._watch, self._api = probe, watch, api
        self._log = state_log_of(probe)
        self._patches: list[Patch] = []

    def loaded(self, record: Opened | Restored) -> None:
        if record.path and not record.error and record.format not in (PICKLE, STATE_DICT):
            self._log.read(CheckpointRead(record.site, record.path))

    def start(self) -> None:
        if not self._patches and not self._watch.stopped:
            for kind, method in appliers(self._api):
                self._patches.append(self._watch.around(kind, method, self._applying))

    def _stop(self) -> None:
        while self._patches:
            self._patches.pop().undo()

    def epoch_began(self, _: Any, callbacks: Any, epoch: int, *args: Any, **kwargs: Any) -> None:
        """By now the callbacks have set the rate, and `BackupAndRestore` has done its work."""
        self._stop()
        model = callbacks.model
        optimiser = getattr(model, "optimizer", None)
        if not self._log.is_open or optimiser is None:
            return
        states = [State(COUNTER, INITIAL_EPOCH, number=int(epoch)), *self._optimiser(optimiser)]
        # JAX takes the values out of the variables while it trains, so they may be unreadable.
        trainable = weights_of(model, "trainable_weights")
        matrices = spread_sample([each for each in trainable if len(shape_of(each) or ()) > 1])
        values = {str(index): digest([each]) for index, each in enumerate(matrices)}
        states.append(State(MODEL, "the model", type=type(model).__name__, values=values))
        self._log.add(self._probe.sites.here(), _rate(optimiser), states, last=True)

    def _applying(self, optimiser: Any, *args: Any, **kwargs: Any) -> Observation:
        self._stop()
        if self._log.is_open and self._api.backend != "jax":
            is_tf = self._api.backend == "tensorflow"
            self._log.is_traced = is_tf and not sys.modules["tensorflow"].executing_eagerly()
            with sys.modules["tensorflow"].init_scope() if is_tf else contextlib.nullcontext():
                states = self._optimiser(optimiser)
            states += number_states(named_values(self._probe.sites))
            self._log.add(self._probe.sites.here(), None, states, last=True)
        return
        yield

    def _optimiser(self, optimiser: Any) -> list[State]:
        """Its count of steps is saved and restored with its moments, and so stands for them."""
        attributes = vars(optimiser)
        counter = attributes.get("_iterations", attributes.get("iterations"))
        if counter is None:  # Keras 2 makes it at the first step, and may restore it then
            is_waiting = bool(attributes.get(_DEFERRED, {}).get("iter"))
            steps = None if is_waiting or "_iterations" not in attributes else [0.0]
        else:
            steps = sample(counter)
        if not steps or "inner_optimizer" in attributes:
            return []
        known = self._api.optimisers.get(optimiser)
        kind = type(optimiser).__name__
        state = State(OPTIMISER, type=kind, layout=kind, made=known.site if known else None)
        if steps[0]:
            state.values, state.loaded = {"steps": f"{steps[0]:.0f}"}, True
        return [state]


def _rate(optimiser: Any) -> float | None:
    """None for a schedule, which follows the optimiser's count of steps."""
    attributes = vars(optimiser)
    rate = attributes.get("_learning_rate", (attributes.get("_hyper") or {}).get("learning_rate"))
    values = None if rate is None or callable(rate) else sample(rate)
    return values[0] if values else None


def attach(probe: Probe, watch: Watch, api: KerasApi) -> None:
    resuming, log = Resuming(probe, watch, api), state_log_of(probe)
    watch.after(api.CallbackList, "on_epoch_begin", resuming.epoch_began)
    save_log_of(probe).load_listeners.append(resuming.loaded)
    log.on_open.append(resuming.start)
    if log.is_open:
        resuming.start()
