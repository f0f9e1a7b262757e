"""The probe of one process: attaches an adapter to each framework, and detaches them again."""

from __future__ import annotations

import contextlib
import functools
import importlib
import itertools
import os
import sys
import threading
from typing import TYPE_CHECKING, Any, Callable, Iterable, TypeVar

from . import other_frameworks, pywarnings
from .collector import long_lived
from .crashes import describe_crash
from .evidence.process import Attached, Ended, Started, Unwatched
from .evidence.stream import Site
from .imports import ImportHooks
from .loss_series import LossSeries
from .packages import modules_of
from .recorder import Recorder
from .registry import Registry
from .sites import Sites
from .watch import Busy, Watch

if TYPE_CHECKING:
    from .source_loader import SourceLoader

T = TypeVar("T")

# The module whose import attaches each adapter. An adapter has `attach(probe, module)`.
_ADAPTERS = (
    ("torch", "pytorch"),
    ("tensorflow", "tensorflow"),
    ("keras", "keras"),
    ("tf_keras", "keras"),
)
_MAX_SERIES = 64  # loss series for one script, or for one notebook cell
_MAX_FAULT_TEXT = 300


class _Starting(threading.local):
    watch: Watch | None = None  # the one that is being set up


class Probe:
    """The state that all watches share. `write` receives the records; `roots` go to `Sites`."""

    def __init__(
        self, write: Callable[[Iterable[object]], None], roots: Iterable[str] = ()
    ) -> None:
        self.write = write
        self.busy = Busy()
        self.sites = Sites(roots)
        self._watches: list[Watch] = []
        self._starting = _Starting()
        self.own_watch = self.watch("evidence")  # guards what the probe does at a crash or an exit
        # The parent of every adapter. They all write into one dataflow graph, so a hole that one
        # leaves would be misread in what the others record.
        self._adapters = self.watch("frameworks")
        self.imports = ImportHooks(self._new_watch("imports", self._adapters, essential=True).guard)
        self.registry = Registry(self.sites)
        self.recorder = Recorder(self.registry, write, self._adapters.fail)
        self.budgets = self.recorder.budgets
        self._adapters.on_stop(self.recorder.abandon)
        self.tracers: dict[str, Any] = {}  # by Keras back end; see `calls.Tracer`
        self.before_report: list[Callable[[], object]] = []
        self.fits = 0  # how many Keras `fit` and `train_on_batch` calls were recorded
        self.optimiser_ids = itertools.count()
        self._series: dict[object, LossSeries] = {}
        self._attached: list[tuple[str, Any]] = []
        self._subscribers: list[tuple[str, Callable[[Any], None]]] = []
        self._series_budget = self.budgets.new(_MAX_SERIES, "loss curves")
        self._loading: SourceLoader | None = None
        self._pauses = 0
        self._shared: dict[object, Any] = {}
        self._crash_id: int | None = None

    @property
    def loading(self) -> SourceLoader:
        """The loader of the user's files. Imported late, as a plain run does not need `ast`."""
        if self._loading is None:
            from .source_loader import SourceLoader

            self._loading = SourceLoader(self.sites, self._new_watch("loading", None))
        return self._loading

    def shared(self, kind: Callable[[Probe], T]) -> T:
        """The one instance of a class that several watches use. It is made at its first use."""
        if kind not in self._shared:
            self._shared[kind] = kind(self)
        instance: T = self._shared[kind]
        return instance

    def attach(self, closely: bool = True) -> None:
        """Start watching. Without `closely`, the first close watch waits for an optimiser."""
        rank = os.environ.get("RANK", "")
        version = ".".join(map(str, sys.version_info[:3]))
        self.emit(
            Started(os.getpid(), os.getppid(), version, int(rank) if rank.isdigit() else None)
        )
        if closely:
            self._adapters.guard(self.recorder.begin, "start")
        self.start("warnings", pywarnings.attach)
        for module, adapter in _ADAPTERS:
            self.imports.when_imported(module, functools.partial(self._attach, module, adapter))

    def _attach(self, name: str, adapter: str, module: Any) -> None:
        file = vars(module).get("__file__") or "<none>"
        if self.sites.user_file(file) and not hasattr(module, "__path__"):
            return  # the user's own keras.py
        if self.sites.user_file(file):
            self.sites.add_library(os.path.dirname(file))

        def attach(probe: Probe, watch: Watch) -> None:
            too_old = other_frameworks.too_old(name, module)
            if too_old:
                self.emit(Unwatched(*too_old))
            else:
                importlib.import_module("." + adapter, __package__).attach(probe, module)

        with long_lived():
            self._set_up(self._new_watch(name, self._adapters, essential=True), attach)
        self.emit(Attached(name, str(getattr(module, "__version__", ""))))

    def begin_again(self) -> None:
        """Reset the limits and start a close watch, for the next cell of a notebook."""
        self.sites.forget_files()
        self.recorder.reset_quotas()
        self._crash_id = None
        self._adapters.guard(self.recorder.begin, "start")

    def detach(self) -> None:
        """Undo every patch. Nothing more is written."""
        self.imports.close()
        for watch in reversed(self._watches):
            watch.detach()

    def watch(self, name: str, essential: bool = False) -> Watch:
        """Make a watch that depends on the one that is being set up, if any."""
        return self._new_watch(name, self._starting.watch, essential)

    def _new_watch(self, name: str, parent: Watch | None, essential: bool = False) -> Watch:
        watch = Watch(name, self.busy, self._report_fault, parent, essential)
        self._watches.append(watch)
        return watch

    def start(
        self, name: str, attach: Callable[..., object], *args: Any, essential: bool = False
    ) -> None:
        """Set up a watch by `attach(probe, watch, *args)`.

        If it fails, then or later, the watches that it started stop too. The others go on, unless
        it is `essential`: one without which the dataflow would be wrong.
        """
        self._set_up(self.watch(name, essential), attach, *args)

    def starter(
        self, name: str, attach: Callable[..., object], essential: bool = False
    ) -> Callable[[Any], None]:
        """Return a function that does `start` later, with one argument."""
        parent = self._starting.watch
        return lambda argument: self._set_up(
            self._new_watch(name, parent, essential), attach, argument
        )

    def _set_up(self, watch: Watch, attach: Callable[..., object], *args: Any) -> None:
        outer, self._starting.watch = self._starting.watch, watch
        try:
            watch.guard(attach, self, watch, *args)
        finally:
            self._starting.watch = outer
        if watch.stopped:
            watch.stop()  # it may have gone on patching after a watch that it needs had failed

    def start_package(self, package: str, *args: Any) -> None:
        """Call `attach` in each module of a package that defines `WATCH`, in alphabetical order."""
        for module in modules_of(package):
            if hasattr(module, "WATCH"):
                self.start(module.WATCH, module.attach, *args)

    def start_with(self, adapter: str, name: str, attach: Callable[..., object]) -> None:
        """Like `start`, for each framework that an adapter has attached to or will attach to.

        The argument is the module for "torch" and "tensorflow", and a KerasApi for "keras".
        """
        start = self.starter(name, attach)
        self._subscribers.append((adapter, start))
        for attached, framework in list(self._attached):
            if attached == adapter:
                start(framework)

    def announce(self, adapter: str, framework: Any) -> None:
        """Start the watches that `start_with` registered for this adapter."""
        self._attached.append((adapter, framework))
        for wanted, start in list(self._subscribers):
            if wanted == adapter:
                start(framework)

    def start_on_import(self, module: str, name: str, attach: Callable[..., object]) -> None:
        """Like `start`, with a module as the argument once that has been imported."""
        self.imports.when_imported(module, self.starter(name, attach))

    def pause(self) -> Callable[[], None]:
        """Turn every watch off until the result is called: compilers must not see the probe."""
        self._count_pause(1)
        return functools.partial(self._count_pause, -1)

    @property
    def paused(self) -> bool:
        return self._pauses > 0

    def _count_pause(self, change: int) -> None:
        self._pauses += change
        for watch in self._watches:
            watch.off = watch.stopped or self._pauses > 0
        self.recorder.notify_listeners()

    def emit(self, item: object) -> None:
        """Write one record now, after the dataflow that it may refer to."""
        self.recorder.add(item)
        if not self.recorder.call:
            self.recorder.flush()

    def losses(
        self, key: object, site: Site | None, read: Callable[[list[Any]], list[float]]
    ) -> LossSeries | None:
        """Return the loss series for a key, creating it unless there are too many already."""
        if key not in self._series and self._series_budget.take(site):
            self._series[key] = LossSeries(len(self._series), site, self.emit, read)
        return self._series.get(key)

    @property
    def backward_passes(self) -> int:
        """How many of them the loss series have followed."""
        return sum(series.steps for series in list(self._series.values()))

    def node_of(self, value: Any) -> int:
        """Return the dataflow node of a tensor of any framework, or -1."""
        if self._adapters.stopped:
            return -1
        return max((tracer.known_node(value) for tracer in self.tracers.values()), default=-1)

    def crashed(self, error: BaseException) -> None:
        """Record an uncaught exception, once."""
        if id(error) != self._crash_id:
            self._crash_id = id(error)
            self._pauses = 0
            self.own_watch.guard(lambda: self.emit(describe_crash(error, self.sites, self.node_of)))

    def settle(self) -> None:
        """Write all buffered evidence, so that a report can be made."""
        for action in list(self.before_report):
            try:
                action()  # most take their own watch's guard, which does not run inside another
            except Exception as error:
                self._report_fault(self.own_watch.name, error)
        for series in self._series.values():
            self._adapters.guard(series.flush, True)
        self.own_watch.guard(self._report_other_frameworks)
        self.recorder.flush()

    def _report_other_frameworks(self) -> None:
        has_no_other = not any(module in sys.modules for module, _ in _ADAPTERS)
        for name in other_frameworks.used_by_script(self.sites, any_import=has_no_other):
            if name != "JAX":
                self.budgets.report(name, "suture watches only PyTorch, TensorFlow and Keras")
            elif "jax" not in self.tracers:
                self.budgets.report(name, "suture watches it only as a back end of Keras 3")

    def finish(self) -> None:
        self.settle()
        self.own_watch.guard(lambda: self.emit(Ended(self.sites.user_files())))
        self.detach()

    def _report_fault(self, name: str, error: Exception) -> None:
        traceback = error.__traceback__
        place = ""
        while traceback is not None:
            code = traceback.tb_frame.f_code
            if code.co_filename.startswith(os.path.dirname(__file__)):
                place = f" at {os.path.basename(code.co_filename)}:{traceback.tb_lineno}"
            traceback = traceback.tb_next
        with contextlib.suppress(Exception):  # the error's text may be the script's own code
            place += f": {str(error)[:_MAX_FAULT_TEXT]}"
        self.write([Unwatched(name, type(error).__name__ + place, True)])
