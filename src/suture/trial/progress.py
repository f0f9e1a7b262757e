"""Counts training steps and forward passes, so that a rehearsal can tell what each loop does."""

from __future__ import annotations

import contextlib
import functools
import importlib
import math
import operator
import os
import sys
import threading
import time
import weakref
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..probe.evidence.stream import Site
from ..probe.evidence.trials import Shortened
from ..probe.identity import IdentityTable
from ..probe.watch import Observation, Watch

if TYPE_CHECKING:
    from ..probe.session import Probe

STEPS = 4  # in an epoch: one more than the close watch needs
EPOCHS = 3
FEWEST_STEPS = 2  # the second shows what the first left behind
TRAINING_SECONDS = 15.0  # after this long in steps, loops are cut to the fewest
EVALUATION_SECONDS = 2.0  # an evaluation loop is cut only after this long
_BACKWARDS_PER_STEP = (
    64  # backward passes that count as a step, where the optimiser never takes one
)
_NAME = "counting of steps in a rehearsal"


class Loop:
    """A loop that is running, the script's own or a framework's."""

    in_last_iteration = False
    was_cut = False
    planned_length: int | None = None

    @property
    def trains(self) -> bool:
        return True


class _Thread(threading.local):
    steps = 0
    forwards = 0
    backwards = 0
    depth = 0  # how many layer calls are running, one inside another

    def __init__(self) -> None:
        self.loops: weakref.WeakSet[Loop] = weakref.WeakSet()  # a loop is freed when it is left


class Progress:
    def __init__(self, probe: Probe, settings: dict[str, Any]) -> None:
        self.here = _Thread()  # a thread that only loads data or logs must not be cut
        self.seconds: float = settings.get("seconds", TRAINING_SECONDS)
        self.finishes_short_loops: bool = settings.get("finish_short_loops", False)
        self._probe, self._min_steps = probe, settings.get("steps", 0)
        self._exchange: str = settings["exchange"]
        self._reported: set[object] = set()
        self._timed_steps, self._timed_at = 0, time.monotonic()
        self._last_interval = self._spent = 0.0
        self._fastest_step = math.inf
        self._out_of_time = False

    @property
    def may_cut(self) -> bool:
        return bool(self.here.steps >= self._min_steps)

    @property
    def was_shortened(self) -> bool:
        return bool(self._reported)

    def training_loops(self) -> list[Loop]:
        return [loop for loop in self.here.loops if loop.trains]

    def out_of_time(self) -> bool:
        """Whether the steps so far have used up the time. It changes only after a step."""
        steps, now = self.here.steps, time.monotonic()
        if steps > self._timed_steps and not self._out_of_time:
            interval = now - self._timed_at
            self._fastest_step = min(self._fastest_step, interval / (steps - self._timed_steps))
            # One long interval is start-up, tracing or an evaluation. Slow steps give two.
            self._spent += min(interval, self._last_interval)
            self._timed_steps, self._timed_at, self._last_interval = steps, now, interval
            self._out_of_time = self._agreed(steps, self._spent > self.seconds)
        return self._out_of_time

    def _agreed(self, step: int, is_late: bool) -> bool:
        """The answer of the first rank to finish this step, since ranks must stop together."""
        if not is_distributed():
            return is_late
        shared = Path(self._exchange, f"late-at-{step}")
        own = shared.with_suffix(f".{os.getpid()}")
        own.write_text(str(is_late))
        with contextlib.suppress(FileExistsError):
            os.link(own, shared)
        own.unlink()
        return shared.read_text() == "True"

    def shortened(self, site: Site | None, trains: bool, steps: float | None = None) -> None:
        """Record that a loop was cut, once for each site.

        Without the cut, one iteration of the innermost running loop would take so many `steps`.
        """
        if (site, trains) not in self._reported:
            self._reported.add((site, trains))
            self._probe.emit(Shortened(site, trains, self._out_of_time, self._whole(steps)))

    def _whole(self, steps: float | None) -> float | None:
        lengths = [loop.planned_length for loop in self.training_loops()]
        if steps is None or None in lengths or math.isinf(self._fastest_step):
            return None
        return functools.reduce(operator.mul, filter(None, lengths), steps * self._fastest_step)

    def called(self, *args: Any, **kwargs: Any) -> Observation:
        here = self.here
        here.depth += 1
        try:
            yield
        finally:
            here.depth -= 1
            if here.depth == 0:
                here.forwards += 1


def is_distributed() -> bool:
    group: Any = sys.modules.get("torch.distributed")
    is_running = hasattr(group, "is_initialized") and group.is_initialized()
    return bool(is_running and group.get_world_size() > 1)


def follow(probe: Probe, progress: Progress) -> None:
    def keras(probe: Probe, watch: Watch, api: Any) -> None:
        def stepped(*args: Any, **kwargs: Any) -> None:
            progress.here.steps += 1

        watch.around(api.Layer, "__call__", progress.called)
        api.each_model_class(watch, lambda kind: watch.after(kind, "train_on_batch", stepped))

    probe.start_with("torch", _NAME, lambda _, watch, torch: _attach_torch(progress, watch, torch))
    probe.start_with(
        "tensorflow", _NAME, lambda _, watch, tf: _attach_tensorflow(progress, watch, tf)
    )
    probe.start_with("keras", _NAME, keras)


def _attach_torch(progress: Progress, watch: Watch, torch: Any) -> None:
    backward_passes, needed = 0, 1

    def optimiser_created(*args: Any, **kwargs: Any) -> None:
        nonlocal needed
        needed = _BACKWARDS_PER_STEP

    def backward(*args: Any, **kwargs: Any) -> None:
        nonlocal backward_passes
        backward_passes += 1
        progress.here.backwards += 1
        if backward_passes >= needed:
            stepped()

    def stepped(*args: Any) -> None:
        nonlocal backward_passes
        backward_passes = 0
        progress.here.steps += 1

    watch.after(torch.optim.Optimizer, "__init__", optimiser_created)
    watch.after(torch.autograd, "backward", backward)
    watch.around(torch.nn.Module, "__call__", progress.called)
    hooks = importlib.import_module("torch.optim.optimizer")
    watch.on_detach(hooks.register_optimizer_step_post_hook(stepped).remove)


def _attach_tensorflow(progress: Progress, watch: Watch, tf: Any) -> None:
    training: IdentityTable[bool] = IdentityTable()  # the traced functions that take gradients
    running: list[Any] = []

    def gradient(*args: Any, **kwargs: Any) -> None:
        if tf.executing_eagerly():
            progress.here.steps += 1
        for function in running:
            training.set(function, True)

    def function_called(function: Any, *args: Any, **kwargs: Any) -> Observation:
        running.append(function)
        try:
            yield
        finally:
            running.pop()
        if not running and training.get(function):
            progress.here.steps += 1
        elif not running:
            progress.here.forwards += 1

    def session_ran(_: Any, session: Any, fetches: Any, *args: Any, **kwargs: Any) -> None:
        operations = [item for item in tf.nest.flatten(fetches) if isinstance(item, tf.Operation)]
        if any(item in item.graph.get_collection("train_op") for item in operations):
            progress.here.steps += 1

    watch.after(tf.GradientTape, "gradient", gradient)
    watch.around(type(tf.function(lambda: None)), "__call__", function_called)
    watch.after(sys.modules["tensorflow.python.client.session"].BaseSession, "run", session_ran)
