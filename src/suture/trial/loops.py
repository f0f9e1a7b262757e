"""Shortens the user's own loops, by rewriting each to check before every iteration whether to stop.

Only a loop that takes training steps is cut, or a slow one that runs a model. Positions in the
source do not change, and neither does the source that AutoGraph and TorchScript read.
"""

from __future__ import annotations

import ast
import contextlib
import copy
import operator
import sys
import time
from types import FrameType
from typing import TYPE_CHECKING, Any

from ..probe.evidence.schedules import PlannedLoop
from ..probe.evidence.stream import Site
from ..probe.tracebacks import hide_probe
from .progress import EVALUATION_SECONDS, FEWEST_STEPS, STEPS, Loop, Progress, is_distributed

if TYPE_CHECKING:
    from ..probe.session import Probe
    from .forcing import Forcer

NAME = "_suture_loops"  # the builtin through which rewritten code reaches the Cutter
# A list this short names models, phases or settings, each of which is needed later.
_SHORT_LIST = 16
# A range this short, with backward passes and no step, counts the micro-batches of one step.
_MICRO_BATCHES = 256
_MAX_PLANS = 512
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)


class Cutter:
    """The object that rewritten loops call: `over` for a `for` loop, `start` for a `while` loop."""

    def __init__(self, probe: Probe, progress: Progress, forcer: Forcer) -> None:
        self.on = True  # a plain attribute, which is all that a compiler should have to read
        self.probe, self.progress, self.forcer = probe, progress, forcer
        self.have_trained: set[object] = set()  # the positions of loops
        self.plans = probe.budgets.sample(_MAX_PLANS)
        probe.recorder.listeners.append(lambda: setattr(self, "on", not probe.paused))

    def start(self) -> _Loop:
        return _Loop(self, sys._getframe(1))

    def over(self, items: Any) -> Any:
        is_collection = isinstance(items, (list, tuple, dict, type({}.items()), type({}.values())))
        if self.progress.here.depth or (is_collection and len(items) <= _SHORT_LIST):
            return items
        try:
            return _ShortenedIterator(_Loop(self, sys._getframe(1)), items)
        except BaseException as error:
            hide_probe(error)
            raise


class _Loop(Loop):
    def __init__(self, cutter: Cutter, frame: FrameType) -> None:
        self.progress = cutter.progress
        self._cutter, self._counts = cutter, cutter.progress.here
        self._position = (frame.f_code.co_filename, frame.f_lineno)
        self._is_repeat = self._position in cutter.have_trained
        self._first_step = self._last_step = self._counts.steps
        self._forwards, self._backwards = self._counts.forwards, self._counts.backwards
        self._evaluations = cutter.forcer.evaluations
        self._iterations = self._training_iterations = 0
        self._last_training_iteration = 1
        self._began = time.monotonic()
        self._counts.loops.add(self)

    @property
    def trains(self) -> bool:
        return self._is_repeat or self._counts.steps > self._first_step

    def next_iteration(self, may_be_accumulation: bool = False) -> bool:
        """Count one more iteration, and return whether it should run."""
        here = self._counts
        self._iterations += 1
        if here.steps > self._last_step:
            self._training_iterations += 1
            self._cutter.have_trained.add(self._position)
            self._record_plan()
        self._last_step = here.steps
        if self._training_iterations:
            return not (self._has_trained_enough() and self.progress.may_cut)
        finished, seconds = self._iterations - 1, time.monotonic() - self._began
        is_late = finished >= FEWEST_STEPS and seconds > self.progress.seconds
        if here.backwards > self._backwards:  # gradients are accumulating, and a step is to come
            return not (may_be_accumulation and is_late and not is_distributed())
        runs_a_model = here.forwards - self._forwards >= finished
        is_slow = finished >= STEPS and seconds > EVALUATION_SECONDS
        return not (runs_a_model and (is_slow or is_late))

    def _record_plan(self) -> None:
        """The second record replaces the first, since the first step may come early."""
        period = self._iterations - self._last_training_iteration
        self._last_training_iteration = self._iterations
        if self._training_iterations <= 2 and self._cutter.plans.take():
            probe = self._cutter.probe
            site = Site(probe.sites.user_file(self._position[0]), self._position[1])
            probe.emit(PlannedLoop(site, self.planned_length, period))

    def _has_trained_enough(self) -> bool:
        steps = self._counts.steps - self._first_step
        if self.progress.out_of_time():
            return self._is_repeat or steps >= FEWEST_STEPS
        # Two iterations are enough if each was a whole epoch.
        return self._training_iterations >= (2 if steps >= 2 * STEPS else STEPS)

    def add_last_iteration(self) -> bool:
        """At the cut, run once more if that can reach a save. Return whether to."""
        if self.in_last_iteration or not self._training_iterations:
            return False
        # Ranks must take the same number of steps, though only one of them may test for a save.
        is_waiting = self._cutter.forcer.evaluations > self._evaluations or is_distributed()
        outer = [loop for loop in self.progress.training_loops() if loop is not self]
        self.in_last_iteration = is_waiting and all(loop.in_last_iteration for loop in outer)
        return self.in_last_iteration

    def may_continue(self) -> bool:
        """Whether a `while` loop, whose own condition is true, may run another iteration."""
        if not self.was_cut and self.next_iteration():
            return True
        self.cut()
        return self.add_last_iteration()

    def may_finish(self) -> bool:
        """Whether a few more iterations would make the rehearsal a whole run."""
        progress = self.progress
        is_only_loop = progress.training_loops() == [self] and not progress.was_shortened
        return progress.finishes_short_loops and is_only_loop

    def cut(self) -> None:
        self.was_cut = True
        steps = None
        if self._training_iterations:
            steps = (self._counts.steps - self._first_step) / (self._iterations - 1)
        self.progress.shortened(self._cutter.probe.sites.here(), steps is not None, steps)


class _ShortenedIterator:
    def __init__(self, loop: _Loop, items: Any) -> None:
        self._loop, self._items = loop, iter(items)
        inner = vars(items).get("iterable") if "tqdm" in type(items).__module__ else items
        self._range = _as_range(inner)
        self._number_type = inner.dtype.type if self._range and hasattr(inner, "dtype") else int
        self._length = -1
        with contextlib.suppress(Exception):  # a length may be unknown, or too large to give
            self._length = len(items)
        loop.planned_length = self._length if self._length >= 0 else _enumerated_length(items)
        self._taken = 0
        self._left: int | None = None  # how many iterations are still to run, after the cut

    def __iter__(self) -> _ShortenedIterator:
        return self

    def __next__(self) -> Any:
        may_be_accumulation = self._range is not None and 0 <= self._length <= _MICRO_BATCHES
        if self._left is None and not self._loop.next_iteration(may_be_accumulation):
            self._left = self._cut()
        if self._left == 0:
            raise StopIteration
        self._taken += 1
        if self._left is not None:
            self._left -= 1
        self._loop.in_last_iteration = self._left == 0 or self._taken == self._length
        try:
            return next(self._items)
        except BaseException as error:
            hide_probe(error)
            raise

    def _cut(self) -> int:
        """Return how many iterations are left."""
        if self._range is None:
            if self._taken == self._length:
                return 0
            self._loop.cut()
            return int(self._loop.add_last_iteration())
        rest = self._range[self._taken :]
        kept = _values_to_keep(rest) if rest else []
        if self._loop.progress.out_of_time():
            kept = kept[-1:]
        elif 0 <= self._length <= 2 * self._taken and self._loop.may_finish():
            kept = list(rest)
        if self._taken + len(kept) != self._length:
            self._loop.cut()
        self._items = map(self._number_type, kept)
        return len(kept)


def _enumerated_length(items: Any) -> int | None:
    """An `enumerate` has no length, but the iterator inside it may have."""
    if type(items) is enumerate:
        with contextlib.suppress(Exception):  # a dataset's own `__len__` may raise anything
            return operator.length_hint(items.__reduce__()[1][0]) or None
    return None


def _as_range(items: Any) -> range | None:
    """A range as it is, or the one that holds the numbers of a `np.arange`."""
    if isinstance(items, range):
        return items
    numpy = sys.modules.get("numpy")
    if numpy is None or type(items) is not getattr(numpy, "ndarray", None):
        return None
    if items.ndim != 1 or items.dtype.kind not in "iu" or len(items) < 2:
        return None
    first, stride = int(items[0]), int(items[1]) - int(items[0])
    if not stride or (numpy.diff(items) != stride).any():
        return None
    return range(first, int(items[-1]) + stride, stride)


def _values_to_keep(rest: range) -> list[int]:
    """Return the roundest number and the last, at which scripts usually evaluate and save."""
    last = rest[-1]
    rounded = (last - last % 10**digits for digits in range(len(str(last)) - 1, 0, -1))
    roundest = next((number for number in rounded if number in rest), last)
    return [last] if roundest == last else [roundest, last]


def rewrite(tree: ast.Module) -> None:
    _Rewriter().visit(tree)


class _Rewriter(ast.NodeTransformer):
    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        # A generator feeds a loop that is cut elsewhere, and must not end before that loop.
        if not _is_generator(node):
            self.generic_visit(node)
        return node

    def visit_For(self, node: ast.For) -> ast.AST:
        self.generic_visit(node)
        if not any(isinstance(n, ast.Call) for inner in node.body for n in ast.walk(inner)):
            return node
        # Each 0 is a placeholder for the loop's own expression.
        choice: Any = _parsed(f"{NAME}.over(0) if {NAME}.on else 0", node.iter)[0]
        choice.value.body.args, choice.value.orelse = [node.iter], copy.deepcopy(node.iter)
        node.iter = choice.value
        return node

    def visit_While(self, node: ast.While) -> list[ast.stmt]:
        self.generic_visit(node)
        variable = f"_suture_loop_{node.lineno}"
        start = _parsed(f"{variable} = {NAME}.start() if {NAME}.on else None", node.test)
        condition = f"0 and ({variable} is None or {variable}.may_continue())"
        test: Any = _parsed(condition, node.test)[0]
        test.value.values[0] = node.test
        node.test = test.value
        return [*start, node, *_parsed(f"{variable} = None", node.test)]


def _parsed(text: str, at: ast.AST) -> list[ast.stmt]:
    tree = ast.parse(text)
    for node in ast.walk(tree):
        ast.copy_location(node, at)
    return tree.body


def _is_generator(function: ast.AST) -> bool:
    waiting = list(ast.iter_child_nodes(function))
    while waiting:
        node = waiting.pop()
        if isinstance(node, (ast.Yield, ast.YieldFrom)):
            return True
        if not isinstance(node, _FUNCTIONS):
            waiting += ast.iter_child_nodes(node)
    return False
