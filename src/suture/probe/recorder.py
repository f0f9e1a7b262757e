"""Builds the dataflow graph during a close watch, and decides when one starts and stops."""

from __future__ import annotations

import collections
import os
import threading
from typing import Any, Callable, Iterable

from .budgets import Budgets
from .evidence.dataflow import DISABLED, Call, Layer, Node
from .evidence.process import Attached, Crash, Ended, Unwatched, Warned
from .evidence.stream import Site
from .naming import name_layers_and_weights
from .registry import Registry

STEPS = 3  # optimiser steps in one close watch
_MAX_BACKWARDS = 12  # backward passes in one close watch, for scripts that step rarely or never
_LARGE_STEP_NODES = 8_000  # above this, one step of each optimiser is enough
_MAX_NODES = 60_000
_MAX_IDLE_NODES = 3_000  # operations that touch no weight, such as preparing data
_MAX_IDLE_OPERATIONS = 20_000  # after this many such operations in a row, the close watch ends
_WATCHES_PER_REASON = 2  # a sweep that makes a thousand optimisers is watched twice
_REASONS_PER_SITE = 48  # such as one for each layer that a loop unfreezes
_MAX_SITES = 128  # places in the user's code at which a close watch may start
_FORWARD_ONLY_CALLS = 2  # model calls that `watch_next_forward` records
_EVALUATION_CALLS = 16  # more model calls than this with no backward pass are not training
_RECENT_RECORDS = 64  # how far back `connect` looks
# Records that are true without the dataflow. A crash refers to the layers that it came through.
_SELF_CONTAINED = (Attached, Crash, Ended, Layer, Unwatched, Warned)


class _Calls(threading.local):
    def __init__(self) -> None:
        self.open: list[Call] = []


class Recorder:
    """While `open`, adapters record every operation. While `armed`, a forward pass opens it.

    `on_fault` is told of a failure that leaves a hole in the dataflow, whichever watch was running.
    """

    def __init__(
        self,
        registry: Registry,
        write: Callable[[Iterable[object]], None],
        on_fault: Callable[[Exception], None],
    ) -> None:
        self.registry = registry
        self.open = False
        self.armed = False
        self.listeners: list[Callable[[], None]] = []  # called when `open` or `armed` changes
        self.after_backward: list[Callable[[], None]] = []  # each guards its own code
        self.next_node = 0
        self._next_call = 0
        self._write, self._on_fault = write, on_fault
        self._abandoned = False
        self._pending: list[object] = []
        self._calls = _Calls()
        self.budgets = Budgets(self.add)
        self._watch_counts: dict[Site | None, collections.Counter[object]] = {}
        self._newest_optimiser = -1
        self._steps: dict[int, int] = {}
        self._nodes = self._idle = self._backwards = self._model_calls = 0
        self._calls_at_backward = 0  # `_model_calls` at the last backward pass
        self._forward_only = False
        self.traced_steps = 0  # updates that were put into a graph, in this close watch

    def begin(self, reason: object, optimiser: int | None = None) -> bool:
        """Open a close watch or extend the open one, unless this reason has used up its quota."""
        is_new_optimiser = optimiser is not None and optimiser > self._newest_optimiser
        if optimiser is not None and is_new_optimiser:
            self._newest_optimiser = optimiser
        site = self.registry.sites.here()
        is_new_site = site not in self._watch_counts
        if not self._within_quota(site, reason, _WATCHES_PER_REASON):
            if is_new_optimiser and site is not None and not is_new_site:
                place = f"{os.path.basename(site.file)}:{site.line}"
                self.budgets.report(
                    f"a sweep at {place}",
                    f"only the first {_WATCHES_PER_REASON} optimisers made there were checked",
                )
            return False
        if is_new_site:
            self.budgets.renew()
        if optimiser is not None:
            self._steps.setdefault(optimiser, 0)
        self._forward_only = False
        self._open()
        return True

    def watch_next_forward(self, reason: object) -> None:
        """Watch the next forward passes, such as the first inference after a load."""
        if self.open or self.armed:
            return
        if self._within_quota(self.registry.sites.here(), reason, 1):
            self._forward_only = True
            self._set_state(False, armed=True)

    def reset_quotas(self) -> None:
        self._watch_counts.clear()
        self.budgets.reset()

    def forward_started(self) -> None:
        """Open the close watch, because a forward pass begins while the recorder is armed."""
        self._open()

    def _within_quota(self, site: Site | None, reason: object, quota: int) -> bool:
        """Each site has its own quota, so that a sweep cannot use up that of the code after it."""
        if site not in self._watch_counts and len(self._watch_counts) >= _MAX_SITES:
            self.budgets.exceeded(_MAX_SITES, "places that start training or load weights")
            return False
        counts = self._watch_counts.setdefault(site, collections.Counter())
        if reason not in counts and len(counts) >= _REASONS_PER_SITE:
            self.budgets.exceeded(_REASONS_PER_SITE, "sets of weights that one line trains")
            return False
        counts[reason] += 1
        return counts[reason] <= quota

    def _open(self) -> None:
        self.traced_steps = 0
        self._nodes = self._idle = self._backwards = self._model_calls = 0
        if not self.open:
            self._set_state(True, armed=False)

    def end(self, armed: bool = False) -> None:
        self._steps.clear()
        self._forward_only = self._forward_only and armed
        if self.open or self.armed != armed:
            self._set_state(False, armed)
            self.flush()

    def _set_state(self, is_open: bool, armed: bool) -> None:
        if not self._abandoned:
            self.open, self.armed = is_open, armed
            self.notify_listeners()

    def notify_listeners(self) -> None:
        for listener in self.listeners:
            try:
                listener()
            except Exception as error:
                self._on_fault(error)

    def abandon(self) -> None:
        """Stop for good. What is not yet written may be half of a step, and is dropped."""
        self._set_state(False, armed=False)
        self._abandoned = True
        self._calls = _Calls()

    def should_record(self, from_weights: bool) -> bool:
        """Whether to record one more operation. `from_weights` means it depends on a weight."""
        if not (from_weights or self._calls.open):
            self._idle += 1
            if self._idle > _MAX_IDLE_OPERATIONS:
                self.end(armed=not self._backwards)
            return self._idle <= _MAX_IDLE_NODES
        self._nodes += 1
        # Many forward passes with no backward one are an evaluation, or an agent's rollout.
        evaluating = (
            self._nodes > _LARGE_STEP_NODES
            and self._model_calls > _EVALUATION_CALLS
            and not self._backwards
        )
        if self._nodes > _MAX_NODES or evaluating:
            if not (self._backwards or evaluating):
                reason = f"one step has more than {_MAX_NODES:,} operations"
                self.add(Unwatched("dataflow", reason, site=self.registry.sites.here()))
            self.end()
        return self.open

    def skips_evaluation(self) -> bool:
        """Whether to leave out a model call that needs no gradient.

        A long evaluation between two steps, or the sampling of a text, would use up the close
        watch before the next step.
        """
        calls = self._model_calls - self._calls_at_backward
        is_long = self._nodes > _LARGE_STEP_NODES and calls > _EVALUATION_CALLS
        if self.call is not None or not self._backwards or not is_long:
            return False
        self.should_record(from_weights=False)  # so that an endless one ends the close watch
        return True

    def backward_done(self) -> None:
        for listener in self.after_backward:
            listener()
        self._backwards += 1
        self._calls_at_backward = self._model_calls
        self._idle = 0
        stepped = any(self._steps.values())
        large = self._nodes > 2 * _LARGE_STEP_NODES and self._backwards > 1 and not stepped
        if self._backwards >= _MAX_BACKWARDS or large:
            self.end()
        self.flush()

    def step_done(self, optimiser: int, traced: bool = False) -> None:
        self._steps[optimiser] = self._steps.get(optimiser, 0) + 1
        if traced:
            self.traced_steps += 1
        steps_needed = 1 if self._nodes > _LARGE_STEP_NODES else STEPS
        if not traced and min(self._steps.values()) >= steps_needed:
            self.end()
        self.flush()

    @property
    def call(self) -> Call | None:
        """The innermost layer call that is running in this thread."""
        return self._calls.open[-1] if self._calls.open else None

    def node(self, op: str, **fields: Any) -> Node:
        """Add a node. It may be amended until the next flush."""
        calls = self._calls.open
        fields.setdefault("call", calls[-1].id if calls else -1)
        node = Node(self.next_node, op, **fields)
        self.next_node += 1
        self._pending.append(node)
        return node

    def enter(self, layer: int, site: Site | None, inputs: list[int], **fields: Any) -> Call:
        parent = self.call
        if parent is None:
            self._model_calls += 1
        call = Call(self._next_call, layer, parent.id if parent else -1, site, inputs, **fields)
        call.first = self.next_node
        self._next_call += 1
        self._calls.open.append(call)
        return call

    def leave(self, call: Call, outputs: list[int], failed: bool = False) -> None:
        call.outputs, call.end, call.failed = outputs, self.next_node, failed
        calls = self._calls.open
        while calls and calls.pop() is not call:
            pass
        self._pending.append(call)
        if self._forward_only and not calls and self._model_calls >= _FORWARD_ONLY_CALLS:
            self.end()

    def connect(self, node_id: int, op: str, inputs: list[int], recorded: bool) -> None:
        """Set the inputs of a recent node whose operation could not be observed."""
        for node in reversed(self._pending[-_RECENT_RECORDS:]):
            if isinstance(node, Node) and node.id == node_id and not node.inputs:
                node.op, node.inputs = op, inputs
                node.stops = [] if recorded else [DISABLED] * len(inputs)

    def add(self, item: object) -> None:
        self._pending.append(item)

    def flush(self) -> None:
        try:
            changed = self.registry.changed
            if changed and not self._abandoned:
                name_layers_and_weights(self.registry)
            records, self._pending = [*changed.values(), *self._pending], []
            changed.clear()
            if self._abandoned:
                records = [item for item in records if isinstance(item, _SELF_CONTAINED)]
            self._write(records)
        except Exception as error:
            self._on_fault(error)
