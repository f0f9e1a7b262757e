"""Shortens the training loops of Keras, the Hugging Face Trainer and Lightning, by their APIs."""

from __future__ import annotations

import functools
import math
import sys
import time
from types import FrameType
from typing import TYPE_CHECKING, Any, Callable

from ..probe.evidence.schedules import PlannedFit
from ..probe.watch import Observation, Watch
from . import lightning_fits
from .progress import EPOCHS, EVALUATION_SECONDS, FEWEST_STEPS, STEPS, Loop, Progress

if TYPE_CHECKING:
    from ..probe.session import Probe

_NAME = "shortening of training in a rehearsal"


class _KerasCutter:
    """Stops `fit` early as a callback would, without changing its arguments."""

    def __init__(self, probe: Probe, progress: Progress) -> None:
        self._probe, self._progress = probe, progress
        self._batches = self._epochs = self._skipped_epochs = 0
        self._stopped = False
        self._counted = 0
        self._planned_epochs = 0
        self._testing_since = 0.0

    def began(self, _: Any, callbacks: Any, *args: Any, **kwargs: Any) -> None:
        self._planned_epochs = (callbacks.params or {}).get("epochs", 0)
        self._batches = self._epochs = self._skipped_epochs = 0
        self._stopped = False
        self._counted = self._progress.here.steps

    def begin_hook(self, _: Any, callbacks: Any, mode: str) -> None:
        if mode == "train":
            self.began(None, callbacks)

    def batch_ending(self, callbacks: Any, *args: Any, **kwargs: Any) -> Observation:
        """Make a `ModelCheckpoint` that waits for many batches or epochs save early in the run."""
        if self._batches + 1 == FEWEST_STEPS and not self._epochs:
            for callback in callbacks.callbacks:
                _make_due(callback, callbacks.params or {})
        yield

    def batch_hook(self, _: Any, callbacks: Any, mode: str, hook: str, *a: Any, **k: Any) -> None:
        if mode == "train" and hook == "end":
            self.batch_ended(None, callbacks)

    def batch_ended(self, _: Any, callbacks: Any, *args: Any, **kwargs: Any) -> None:
        self._batches += 1
        model, steps = callbacks.model, (callbacks.params or {}).get("steps")
        here = self._progress.here
        here.steps = self._counted = max(here.steps, self._counted + 1)  # unless it was counted
        has_more_batches = steps is None or self._batches < steps
        needed = STEPS
        if self._progress.out_of_time():
            needed = 1 if self._epochs else FEWEST_STEPS
        if (
            self._batches >= needed
            and has_more_batches
            and self._progress.may_cut
            and not model.stop_training
        ):
            self._stopped = model.stop_training = True
            self._record_cut(callbacks)

    def _record_cut(self, callbacks: Any) -> None:
        planned = callbacks.params or {}
        steps = (planned.get("steps") or 0) * planned.get("epochs", 0)
        self._progress.shortened(self._probe.sites.here(), True, steps or None)

    def resume(self, _: Any, model: Any, *args: Any, **kwargs: Any) -> None:
        """Clear `stop_training` before the epoch ends, or TensorFlow 2.1 skips the validation."""
        if self._stopped:
            self._stopped = model.stop_training = False

    def validating(self, is_due: Callable[..., Any]) -> Callable[..., Any]:
        """Private: the test of `validation_freq`. The last epoch stands for those cut."""

        def is_due_early(model: Any, epoch: int, frequency: Any) -> Any:
            is_last = self._is_enough(self._epochs + 1) and self._progress.may_cut
            epochs = range(epoch, max(self._planned_epochs if is_last else 0, epoch + 1))
            return any(is_due(model, each, frequency) for each in epochs)

        return is_due_early

    def _is_enough(self, epochs: int) -> bool:
        return epochs >= (2 if self._progress.out_of_time() else EPOCHS)

    def epoch_ended(self, callbacks: Any, epoch: int, *args: Any, **kwargs: Any) -> Observation:
        model = callbacks.model
        self.resume(None, model)
        self._batches, self._epochs = 0, self._epochs + 1
        epochs_left = (callbacks.params or {}).get("epochs", 0) - epoch - 1
        loop = Loop()  # the script's own callbacks may have saves that wait for a later epoch
        loop.was_cut = self._is_enough(self._epochs) and epochs_left > 0 and self._progress.may_cut
        loop.in_last_iteration = loop.was_cut or not epochs_left
        self._progress.here.loops.add(loop)
        try:
            yield
        finally:
            self._progress.here.loops.discard(loop)
        if loop.was_cut:
            self._skipped_epochs = 0 if model.stop_training else epochs_left
            model.stop_training = True
            self._record_cut(callbacks)

    def ended(self, _: Any, callbacks: Any, *args: Any, **kwargs: Any) -> None:
        """Pad the history, because scripts plot it against the epochs that they asked for."""
        history = getattr(callbacks.model, "history", None)
        if history is not None and self._skipped_epochs:
            for values in history.history.values():
                values += values[-1:] * self._skipped_epochs  # repeat the last value
            history.epoch += range(
                history.epoch[-1] + 1, history.epoch[-1] + 1 + self._skipped_epochs
            )

    def test_batch_ended(
        self, _: Any, callbacks: Any, batch: int, *args: Any, **kwargs: Any
    ) -> None:
        if not batch:
            self._testing_since = time.monotonic()
        if batch < STEPS or time.monotonic() - self._testing_since < EVALUATION_SECONDS:
            return
        callbacks.model.stop_evaluating = True
        frame: FrameType | None = sys._getframe()
        while frame is not None and "data_handler" not in frame.f_code.co_varnames:
            frame = frame.f_back
        if frame is not None:  # private: Keras 2 has no such switch
            frame.f_locals["data_handler"]._inferred_steps = batch + 1
        self._progress.shortened(self._probe.sites.here(), False)


def _make_due(callback: Any, planned: dict[str, Any]) -> None:
    """Private: the counters of a `ModelCheckpoint`, of which Keras 3 has only the first."""
    epochs = planned.get("epochs", 0)
    batches = epochs * (planned.get("steps") or math.inf)
    counts_batches = hasattr(callback, "_batches_seen_since_last_saving")
    if counts_batches and callback.save_freq != "epoch" and callback.save_freq <= batches:
        callback._batches_seen_since_last_saving = callback.save_freq
    if hasattr(callback, "epochs_since_last_save") and 1 < callback.period <= epochs:
        callback.epochs_since_last_save = callback.period


def _attach_keras(progress: Progress, probe: Probe, watch: Watch, api: Any) -> None:
    cutter, callbacks = _KerasCutter(probe, progress), api.CallbackList
    if hasattr(callbacks, "_call_begin_hook") and not hasattr(callbacks, "_add_default_callbacks"):
        watch.after(callbacks, "_call_begin_hook", cutter.begin_hook)  # TensorFlow 2.1
        watch.after(callbacks, "_call_batch_hook", cutter.batch_hook)
        watch.after(api.module("engine.training_v2"), "run_one_epoch", cutter.resume)
    else:
        watch.after(callbacks, "on_train_begin", cutter.began)
        watch.around(callbacks, "on_train_batch_end", cutter.batch_ending)
        watch.after(callbacks, "on_train_batch_end", cutter.batch_ended)
        watch.after(callbacks, "on_test_batch_end", cutter.test_batch_ended)
        for kind in api.Model.__mro__:
            if "_should_eval" in vars(kind):
                watch.wrap_attribute(kind, "_should_eval", cutter.validating)
    watch.around(callbacks, "on_epoch_end", cutter.epoch_ended)
    watch.after(callbacks, "on_train_end", cutter.ended)


def _attach_trainer(progress: Progress, probe: Probe, watch: Watch, module: Any) -> None:
    def step_ended(control: Any, _: Any, args: Any, state: Any, *more: Any, **named: Any) -> None:
        needed = FEWEST_STEPS if progress.out_of_time() else STEPS
        if needed <= state.global_step < state.max_steps and progress.may_cut:
            control.should_training_stop = True
            control.should_save = args.save_strategy != "no"
            control.should_evaluate = getattr(args, "eval_strategy", "no") != "no"
            progress.shortened(probe.sites.here(), True, state.max_steps)

    def began(_: Any, handler: Any, args: Any, state: Any, *more: Any, **named: Any) -> None:
        has_whole_epochs = args.max_steps <= 0 and args.num_train_epochs % 1 == 0
        epochs = int(args.num_train_epochs) if has_whole_epochs else None
        probe.emit(PlannedFit(probe.sites.here(), epochs, state.max_steps))

    watch.after(module.CallbackHandler, "on_train_begin", began)
    watch.after(module.DefaultFlowCallback, "on_step_end", step_ended)


def follow(probe: Probe, progress: Progress) -> None:
    probe.start_with("keras", _NAME, functools.partial(_attach_keras, progress))
    trainer = functools.partial(_attach_trainer, progress)
    lightning = functools.partial(lightning_fits.attach_to, progress)
    probe.start_on_import("transformers.trainer_callback", _NAME, trainer)
    probe.start_on_import("lightning.pytorch.trainer.trainer", _NAME, lightning)
    probe.start_on_import("pytorch_lightning.trainer.trainer", _NAME, lightning)
