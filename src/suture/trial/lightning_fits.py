"""Shortens Lightning's `fit`, and brings forward the checkpoints that the whole run would write."""

from __future__ import annotations

import math
import sys
from typing import TYPE_CHECKING, Any, Callable

from ..probe.evidence.schedules import PlannedFit
from ..probe.evidence.stream import Site
from ..probe.evidence.trials import Forced
from ..probe.identity import IdentityTable
from ..probe.watch import Observation, Watch
from .progress import EPOCHS, STEPS, Loop, Progress

if TYPE_CHECKING:
    from ..probe.session import Probe


class _Plan:
    """What the script asked of a trainer, before the rehearsal lowered its limits."""

    def __init__(self, trainer: Any) -> None:
        self.trainer = trainer
        self.batch_limit = trainer.limit_train_batches
        self.validation = trainer.val_check_interval, trainer.check_val_every_n_epoch
        self.epochs = _limit(trainer.max_epochs)
        self.batches = math.inf  # in an epoch, once the loader has been measured

    @property
    def steps(self) -> float:
        # Under manual optimisation, each optimiser's step counts, however many a batch takes.
        if not self.trainer.lightning_module.automatic_optimization or math.isinf(self.batches):
            return _limit(self.trainer.max_steps)
        in_an_epoch = math.ceil(self.batches / self.trainer.accumulate_grad_batches)
        return min(_limit(self.trainer.max_steps), self.epochs * in_an_epoch)

    def record(self, site: Site | None) -> PlannedFit:
        steps = self.steps
        epochs = math.inf if steps == self.trainer.max_steps else self.epochs
        return PlannedFit(site, _count(epochs), _count(steps))

    @property
    def validates_too_seldom(self) -> bool:
        """Whether validation waits for more batches than an epoch has, which Lightning refuses."""
        interval, every_n_epochs = self.validation
        return isinstance(interval, int) and interval > self.batches and every_n_epochs is not None


class _Cutter:
    def __init__(self, probe: Probe, progress: Progress) -> None:
        self._probe, self._progress = probe, progress
        self._loop = Loop()
        self._plan: _Plan | None = None  # of a `fit` that is running, and is cut
        # A trainer keeps its lowered limits, so only its first `fit` shows what was asked.
        self._recorded: IdentityTable[bool] = IdentityTable()

    def fit(self, trainer: Any, *args: Any, **kwargs: Any) -> Observation:
        progress, loop = self._progress, self._loop
        if progress.may_cut:
            self._plan = _Plan(trainer)
            batches = STEPS * trainer.accumulate_grad_batches
            trainer.limit_train_batches = _at_most(trainer.limit_train_batches, batches)
            trainer.limit_val_batches = _at_most(trainer.limit_val_batches, STEPS)
            trainer.val_check_interval, trainer.check_val_every_n_epoch = 1.0, 1
            epochs = trainer.max_epochs if (trainer.max_epochs or -1) > 0 else EPOCHS
            if kwargs.get("ckpt_path") is None:
                trainer.fit_loop.max_epochs = min(epochs, trainer.current_epoch + EPOCHS)
            progress.shortened(self._probe.sites.here(), True)
        loop.was_cut, loop.in_last_iteration = progress.may_cut, False
        progress.here.loops.add(loop)
        try:
            yield
        finally:
            self._plan = None
            self._recorded.set(trainer, True)
            progress.here.loops.discard(loop)

    def measuring(self, count_batches: Callable[..., Any]) -> Callable[..., Any]:
        """Private: the function that applies `limit_train_batches` to a loader's length."""

        def counted(stage: Any, length: float, limit: float) -> Any:
            plan = self._plan
            if plan is not None and len(plan.trainer.fit_loop._combined_loader.flattened) == 1:
                plan.batches = count_batches(stage, length, plan.batch_limit)
                if plan.validates_too_seldom and plan.trainer.limit_val_batches:
                    trainer = plan.trainer
                    trainer.val_check_interval, trainer.check_val_every_n_epoch = plan.validation
                    return plan.batches
            return count_batches(stage, length, limit)

        return counted

    def batch(self, epoch_loop: Any, *args: Any, **kwargs: Any) -> Observation:
        trainer = epoch_loop.trainer
        if self._plan is not None and not self._recorded.get(trainer):
            self._recorded.set(trainer, True)
            self._probe.emit(self._plan.record(self._probe.sites.here()))
        is_last_batch = epoch_loop.batch_idx + 2 >= trainer.num_training_batches
        is_late = self._progress.out_of_time() and self._progress.may_cut
        is_last_epoch = trainer.current_epoch + 1 == trainer.max_epochs
        self._loop.in_last_iteration = is_late or (is_last_batch and is_last_epoch)
        if self._plan is not None and self._loop.in_last_iteration:
            for callback in trainer.checkpoint_callbacks:
                self._make_due(callback, "_every_n_epochs", self._plan.epochs)
                self._make_due(callback, "_every_n_train_steps", self._plan.steps)
        yield
        if is_late:
            trainer.should_stop = True

    def _make_due(self, callback: Any, interval: str, planned: float) -> None:
        """Private: an interval of a `ModelCheckpoint`, in which 0 means never."""
        if 1 < getattr(callback, interval, 0) <= planned:
            setattr(callback, interval, 1)
            if math.isinf(planned):
                self._probe.emit(Forced(self._probe.sites.here()))


def _limit(value: int | None) -> float:
    """Lightning has None and -1 for no limit."""
    return math.inf if value is None or value < 0 else value


def _count(limit: float) -> int | None:
    return None if math.isinf(limit) else int(limit)


def _at_most(limit: float, maximum: int) -> float:
    """Lightning reads an int as a number of batches, and a float as a share of them."""
    return min(limit, maximum) if isinstance(limit, int) or not limit else maximum


def attach_to(progress: Progress, probe: Probe, watch: Watch, module: Any) -> None:
    """`module` is the one that defines the `Trainer`."""
    cutter = _Cutter(probe, progress)
    watch.around(module.Trainer, "fit", cutter.fit)
    watch.around(module._TrainingEpochLoop, "advance", cutter.batch)
    fit_loop = sys.modules[module._FitLoop.__module__]
    if hasattr(fit_loop, "_parse_num_batches"):  # since Lightning 2.0
        watch.wrap_attribute(fit_loop, "_parse_num_batches", cutter.measuring)
