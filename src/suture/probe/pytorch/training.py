"""Watches backward passes and optimisers: closely at first, and then only the loss."""

from __future__ import annotations

import functools
import importlib
import math
import sys
from types import FrameType
from typing import TYPE_CHECKING, Any, Callable

from .. import torch_values
from ..evidence.stability import BadWeights, IdleWeights, Rates, StaleOperands
from ..evidence.training import Backward, Gradient, LateGradient, Optimiser, Update
from ..identity import IdentityTable
from ..sampling import sample_gap
from ..torch_values import norm
from ..totals import Steps, totals_of
from ..values import plain_options
from ..watch import Observation, Watch
from .backward_losses import BackwardLosses
from .backward_wrapper import wrap_backward
from .function_mode import ModeSwitch
from .saved_tensors import SavedTensors
from .schedules import Schedules
from .sharding import local_part
from .stale_gradients import StaleGradients
from .tracer import MARK, Tracer
from .transfers import Transfers

if TYPE_CHECKING:
    from ..session import Probe

_EVERY_STEP_UNTIL = 32
_MAX_RATE_OPTIMISERS = 16  # only the first optimisers have their learning rates recorded
_RATE_GAP_GROWTH = 1.2
_FIRST_IDLE_CHECK = 32  # the step; each later check is at twice the step of the one before
_MAX_CHECKED_WEIGHTS = 64


class _OptimiserState:
    """What is kept about one optimiser."""

    def __init__(self, number: int) -> None:
        self.number = number
        self.steps = 0
        self.total: Steps | None = None  # shared by the optimisers of its site
        self.counted_until = 0.0  # up to this step, one at the same rate is only counted
        self.first_group_rate: Any = None
        self.trainable = -1
        self.records_rates = False
        self.next_rate, self.next_idle = 1.0, _FIRST_IDLE_CHECK  # when to record these next
        self.with_gradient: set[int] = set()
        self.without_gradient: IdentityTable[int] = IdentityTable()
        self.norms: dict[int, float | None] = {}  # of the weights that had no gradient at all
        self.frozen: IdentityTable[bool] = IdentityTable()  # any that could not train at first

    def credit(self, steps: int) -> None:
        self.steps += steps


class Training:
    """Observers of backward passes, and hooks on optimisers."""

    def __init__(self, probe: Probe, watch: Watch, torch: Any, tracer: Tracer, switch: ModeSwitch):
        self._probe, self._watch, self._torch = probe, watch, torch
        self._tracer, self._switch = tracer, switch
        self._recorder, self._registry = probe.recorder, probe.registry
        self._optimisers: IdentityTable[_OptimiserState] = IdentityTable()
        self._latest: _OptimiserState | None = None  # of the optimiser that stepped last
        self._stale_gradients = StaleGradients()
        self.schedules = Schedules(probe, self._progress_of)
        self._rate_budget = probe.budgets.new(_MAX_RATE_OPTIMISERS, "optimisers' learning rates")
        self._saved_tensors = SavedTensors(watch, torch)
        self._transfers = Transfers(torch)
        self._totals = totals_of(probe)
        self._losses = BackwardLosses(probe, torch, self._saved_tensors)

    def wrap_backward(self, original: Any) -> Any:
        watch, recorder, tracer = self._watch, self._recorder, self._tracer
        watched_closely = watch.wrap(original, self._backward)

        def observed(frame: FrameType, tensors: Any, *args: Any, **kwargs: Any) -> Any:
            # Checkpointing runs one backward pass inside another.
            is_nested = tracer.state.suppressed or tracer.in_backward()
            tracer.state.suppressed += 1
            try:
                if is_nested or watch.off:
                    return original(tensors, *args, **kwargs)
                was_open = recorder.open
                watch.run(self._losses.note, tensors, frame)
                return (watched_closely if was_open else original)(tensors, *args, **kwargs)
            finally:
                tracer.state.suppressed -= 1

        return wrap_backward(self._torch, self._losses, original, observed)

    def settle(self) -> None:
        """Before a report, wait for the values that are on their way from a device."""
        self._losses.settle()
        self._transfers.deliver(wait=True)
        self._check_weights()

    def _check_weights(self) -> None:
        """After a crash, look for NaN weights. They may cause one before they reach the loss."""
        if getattr(sys, "last_value", None) is None and sys.exc_info()[1] is None:
            return
        with self._torch._C.DisableTorchFunction():
            pairs = [
                pair for pair in self._registry.weights.items() if self._tracer.is_tensor(pair[0])
            ]
            checked = pairs[:_MAX_CHECKED_WEIGHTS]
            bad = [known.id for weight, known in checked if math.isnan(norm(weight) or 0)]
        if bad:
            self._probe.emit(BadWeights(bad, self._losses.steps))

    def _backward(self, tensors: Any, *args: Any, **kwargs: Any) -> Observation:
        """Observe a backward pass during a close watch."""
        if torch_values.in_transform():
            return
        with self._torch._C.DisableTorchFunction():
            record, weights, hooks = self._start_backward(tensors, kwargs.get("inputs"))
            record.stale = self._stale_gradients.stale(weights)
            record.added_to = self._registry.ids(w for w in weights if _holds_gradient(w))
        outcome = yield
        with self._torch._C.DisableTorchFunction():
            gradients = [(weight, weight.grad) for weight in weights]
            if isinstance(outcome.error, RuntimeError) and "inplace" in str(outcome.error):
                losses = list(self._tracer.tensors(tensors))
                self._recorder.add(StaleOperands(self._saved_tensors.stale_operands(losses)))
            self._finish_backward(record, hooks, gradients, outcome.error is not None)

    def grad(self, outputs: Any, inputs: Any, *args: Any, **kwargs: Any) -> Observation:
        """`torch.autograd.grad` counts as a backward pass when it is asked about weights."""
        tracer = self._tracer
        if not tracer.watching():
            return
        asked = list(tracer.tensors(inputs))
        started = None
        if any(isinstance(tensor, self._torch.nn.Parameter) for tensor in asked):
            with self._torch._C.DisableTorchFunction():
                started = self._start_backward(outputs, asked)
        tracer.state.suppressed += 1
        try:
            outcome = yield
        finally:
            tracer.state.suppressed -= 1
        if started is not None:
            with self._torch._C.DisableTorchFunction():
                found = outcome.result if isinstance(outcome.result, tuple) else ()
                gradients = list(zip(asked, found))
                record, _, hooks = started
                self._finish_backward(record, hooks, gradients, outcome.error is not None)

    def _start_backward(self, losses: Any, wanted: Any) -> tuple[Backward, list[Any], list[Any]]:
        """Hook each known node that the gradient will reach. Return (record, weights, hooks)."""
        tracer = self._tracer
        record = Backward(tracer.nodes(losses), self._recorder.next_node, self._probe.sites.here())
        record.wanted = self._registry.ids(tracer.tensors(wanted))
        waiting = [loss.grad_fn for loss in tracer.tensors(losses) if loss.grad_fn is not None]
        seen, weights, hooks = set(waiting), [], []
        while waiting:
            function = waiting.pop()
            if hasattr(function, "variable"):
                weights.append(function.variable)
            elif MARK in function.metadata:
                look = functools.partial(self._measure_gradients, record, function.metadata[MARK])
                hooks.append(function.register_prehook(look))
            for earlier, _ in function.next_functions:
                if earlier is not None and earlier not in seen:
                    seen.add(earlier)
                    waiting.append(earlier)
        return record, weights, hooks

    def _measure_gradients(self, record: Backward, nodes: dict[int, int], gradients: Any) -> None:
        def measure() -> None:
            for number, node in nodes.items():
                gradient = gradients[number] if number < len(gradients) else None
                bounds = None if gradient is None else torch_values.bounds(gradient)
                if bounds is not None:
                    record.reached.append(node)
                    if bounds == (0, 0):
                        record.zero.append(node)
                    elif not all(map(math.isfinite, bounds)):
                        record.nonfinite.append(node)

        self._watch.run(measure)

    def _finish_backward(
        self, record: Backward, hooks: list[Any], gradients: Any, failed: bool
    ) -> None:
        for hook in hooks:
            hook.remove()
        for index, (weight, gradient) in enumerate(gradients):
            known = self._registry.weights.get(weight)
            gradient_norm, weight_norm = norm(gradient), norm(weight)
            if weight.is_leaf and gradient is weight.grad:
                # A plain tensor that the script updates by hand may have no record.
                number = known.id if known else -1 - index
                self._stale_gradients.accumulated(weight, number, weight_norm)
            if known is not None:
                record.gradients.append(
                    Gradient(known.id, gradient is not None, gradient_norm, weight_norm)
                )
                if getattr(weight, "_is_hf_initialized", False):
                    self._registry.update_record(known, loaded=True)
        record.failed = failed
        self._recorder.add(record)
        self._recorder.backward_done()
        if not self._recorder.open:
            self._stale_gradients.clear()

    def _weights(self, optimiser: Any) -> list[Any]:
        return [weight for group in optimiser.param_groups for weight in group["params"]]

    def register(self, optimiser: Any) -> _OptimiserState:
        """Start following an optimiser, and open a close watch for it."""
        registry = self._registry
        state = _OptimiserState(next(self._probe.optimiser_ids))
        self._optimisers.set(optimiser, state)
        site = self._probe.sites.here()
        is_watched = self._recorder.begin(("optimiser", site), state.number)
        state.total = self._totals.steps(type(optimiser).__name__, site)
        state.records_rates = self._rate_budget.take(site)
        if is_watched:
            record = Optimiser(state.number, type(optimiser).__name__, site, next(registry.clock))
            record.weights = [registry.weight(weight).id for weight in self._weights(optimiser)]
            frozen = [w for w in registry.existing(self._tracer.is_tensor) if not w.requires_grad]
            record.frozen = [registry.weight(weight).id for weight in frozen]
            for weight in frozen:
                state.frozen.set(weight, True)
            record.options = plain_options(optimiser.defaults.items())
            self._probe.emit(record)
        return state

    def _progress_of(self, optimiser: Any) -> tuple[int, int]:
        self._tracer.counts.settle()
        state = self._optimisers.get(optimiser)
        return (-1, 0) if state is None else (state.number, state.steps)

    def creating(self, optimiser: Any, *args: Any, **kwargs: Any) -> Observation:
        outcome = yield
        if outcome.error is None:
            self.register(optimiser)
        else:  # it may have been given no weights, so record the ones that exist
            for layer in self._registry.existing(lambda x: bool(self._registry.family(x))):
                self._registry.layer(layer)
            for weight in self._registry.existing(self._tracer.is_tensor):
                self._registry.weight(weight)
            self._recorder.flush()

    def range_entered(self, profiled_range: Any) -> None:
        """torch begins each step with such a range. Unlike a hook, this patch can be taken off."""
        if profiled_range.name.startswith("Optimizer.step#"):
            self._tracer.stepping = self._recorder.open

    def after_step(self, optimiser: Any) -> None:
        """Most steps are only counted. That takes no guard, and so holds nothing that can fail."""
        counts, state = self._tracer.counts, self._optimisers.get(optimiser)
        is_in_a_row, self._latest = state is self._latest, state
        if state is not None and state.steps < state.counted_until and not self._recorder.open:
            try:
                is_counted = optimiser.param_groups[0]["lr"] is state.first_group_rate
            except (AttributeError, LookupError, TypeError):
                is_counted = False
            if is_counted and state.total is not None:
                state.steps += 1
                state.total.repeats += 1
                if counts.is_wanted:
                    counts.tell_listeners(optimiser)
                elif is_in_a_row:
                    left, rate = int(state.counted_until) - state.steps, state.first_group_rate
                    counts.let_pass(max(0, left), optimiser, rate, state.total, state.credit)
                return
        self._tracer.stepping = False
        self._watch.run(self._stepped, optimiser)
        counts.tell_listeners(optimiser)

    def _stepped(self, optimiser: Any) -> None:
        state = self._optimisers.get(optimiser) or self.register(optimiser)
        state.steps += 1
        groups = optimiser.param_groups
        state.first_group_rate = groups[0].get("lr") if groups else None
        if state.total is not None:
            state.total.add(state.number, 1, _plain_rates(groups))
        if state.steps >= state.next_rate:
            state.next_rate = state.steps * _RATE_GAP_GROWTH
            rates = [group["lr"] for group in optimiser.param_groups if group.get("lr") is not None]
            if rates and state.records_rates:
                self.schedules.sample(optimiser)
                self._transfers.request(rates, functools.partial(self._rates, state, state.steps))
        gap = sample_gap(state.steps)
        if self._recorder.open:
            with self._torch._C.DisableTorchFunction():
                self._record_update(optimiser, state)
            self._switch.sync()
        elif state.steps <= _EVERY_STEP_UNTIL or state.steps % gap == 0:
            self._check_sampled_step(optimiser, state)
            self._switch.sync()
        if state.steps > _EVERY_STEP_UNTIL:
            next_sample = (state.steps // gap + 1) * gap
            state.counted_until = min(next_sample, state.next_rate) - 1

    def _rates(self, state: _OptimiserState, step: int, rates: list[float]) -> None:
        self._probe.emit(Rates(state.number, [step], [max(rates)], rates))

    def _record_update(self, optimiser: Any, state: _OptimiserState) -> None:
        """Record an optimiser step during a close watch."""
        if torch_values.in_transform():
            reason = "steps under a TorchDispatchMode or a graph capture were not looked into"
            self._probe.budgets.report("dataflow", reason)
        rate = optimiser.param_groups[0].get("lr") if optimiser.param_groups else None
        record = Update(state.number, state.steps, self._probe.sites.here())
        record.rate = None if rate is None else float(rate)
        with_gradient = record.with_gradient = []
        state.trainable = self._count_trainable(optimiser, state)
        for weight in self._weights(optimiser):
            if not weight.requires_grad and weight.grad is None:
                continue
            number = self._registry.weight(weight).id
            record.weights.append(number)
            if weight.grad is not None and norm(local_part(weight.grad)) != 0:
                with_gradient.append(number)
                state.with_gradient.add(number)
                if self._stale_gradients.is_as_applied(weight):
                    record.repeated.append(number)
                if self._stale_gradients.applied(weight, number):
                    record.reused.append(number)
            else:
                state.without_gradient.set(weight, number)
                # An optimiser skips a weight with no gradient, so the script moves this one itself.
                size = norm(weight) if weight.grad is None else None
                if state.norms.setdefault(number, size) != size:
                    self._recorder.add(LateGradient([number]))
        self._recorder.add(record)
        self._recorder.step_done(state.number)
        if not self._recorder.open:
            self._stale_gradients.clear()

    def _count_trainable(self, optimiser: Any, state: _OptimiserState) -> int:
        weights = self._weights(optimiser) + [weight for weight, _ in state.frozen.items()]
        return sum(weight.requires_grad for weight in weights)

    def _check_sampled_step(self, optimiser: Any, state: _OptimiserState) -> None:
        """Between close watches, note weights that gain or lose their gradient, or are unfrozen."""
        self._transfers.deliver()
        waiting = [pair for pair in state.without_gradient.items() if pair[0].grad is not None]
        if waiting:
            self._test_gradients(waiting, functools.partial(self._gained_gradient, state))
        if state.steps >= state.next_idle and state.with_gradient:
            state.next_idle = 2 * state.steps
            trained = []
            for weight in self._weights(optimiser)[:_MAX_CHECKED_WEIGHTS]:
                known = self._registry.weights.get(weight)
                if known and known.id in state.with_gradient:
                    trained.append((weight, known.id))
            self._test_gradients(trained, functools.partial(self._idle, state, state.steps))
        trainable = self._count_trainable(optimiser, state)
        if trainable != state.trainable:
            state.trainable = trainable
            self._recorder.begin(("trainable", state.number, trainable), state.number)

    def _test_gradients(
        self, weights: list[tuple[Any, int]], then: Callable[[dict[int, bool]], None]
    ) -> None:
        """Tell `then`, by weight id, whether each gradient is known to be all zeros."""
        gradients = [local_part(weight.grad) for weight, _ in weights]
        flags = [torch_values.read(gradient, _is_zero, sparse=True) for gradient in gradients]
        ids = [number for _, number in weights]
        self._transfers.request(
            [False if flag is None else flag for flag in flags],
            lambda zeros: then(dict(zip(ids, map(bool, zeros)))),
        )

    def _gained_gradient(self, state: _OptimiserState, is_zero: dict[int, bool]) -> None:
        late = []
        for weight, number in state.without_gradient.items():
            if is_zero.get(number) is False:
                state.without_gradient.pop(weight)
                late.append(number)
        if late:
            self._probe.emit(LateGradient(late))

    def _idle(self, state: _OptimiserState, step: int, is_zero: dict[int, bool]) -> None:
        idle = [number for number, zero in is_zero.items() if zero]
        self._probe.emit(IdleWeights(state.number, step, idle))


def _holds_gradient(weight: Any) -> bool:
    return weight.grad is not None and norm(weight.grad) != 0


def _plain_rates(groups: Any) -> list[float] | None:
    """None unless each rate is a Python number: to read a tensor may mean waiting for a device."""
    rates = []
    for group in groups:
        rate = group.get("lr")
        if not isinstance(rate, (float, int)):
            return None
        rates.append(float(rate))
    return rates


def _is_zero(gradient: Any) -> Any:
    """A tensor on the gradient's own device. An empty shard tells nothing about its weight."""
    return ~gradient.any() if gradient.numel() else None


def attach(probe: Probe, watch: Watch, torch: Any, tracer: Tracer, switch: ModeSwitch) -> None:
    training = Training(probe, watch, torch, tracer, switch)
    watch.replace(torch.autograd, "backward", training.wrap_backward(torch.autograd.backward))
    watch.around(torch.autograd, "grad", training.grad)
    watch.around(torch.optim.Optimizer, "__init__", training.creating)
    ranges = torch.autograd.profiler.record_function
    switch.patches.append(watch.before(ranges, "__enter__", training.range_entered))
    training.schedules.follow(torch)
    probe.before_report.append(functools.partial(watch.run, training.settle))
    hooks = importlib.import_module("torch.optim.optimizer")
    hook = tracer.counts.hook(lambda: watch.off, training.after_step)
    probe.recorder.listeners.append(tracer.counts.settle)
    watch.on_detach(hooks.register_optimizer_step_post_hook(hook).remove)
