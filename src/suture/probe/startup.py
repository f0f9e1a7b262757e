"""Starts a probe in a process that `suture run` launched, and follows it until it exits."""

from __future__ import annotations

import atexit
import contextlib
import faulthandler
import os
import sys
from types import TracebackType
from typing import Any

from .collector import long_lived
from .endings import Endings
from .evidence.stream import Writer
from .session import Probe
from .tracebacks import without_probe

_MAX_CHAINED_ERRORS = 32  # a chain of causes may contain a cycle
# Records that any process writes, so they do not show that it trains.
_STARTUP_RECORDS = ("Started", "Attached", "Warned")


class Process:
    """Installs the probe and its exit, fork and exception hooks.

    `settings` come from the runner: `evidence` (a folder), `roots`, and optionally `trial` and
    `notebook`.
    """

    def __init__(self, settings: dict[str, Any]) -> None:
        self._settings = settings
        self._excepthook = sys.excepthook
        self.probe = self._new_probe(forked=False)
        sys.excepthook = self._on_uncaught
        atexit.register(self._on_exit)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._on_fork)
        if not faulthandler.is_enabled():
            # Logs the line of a segmentation fault to a file, not to the terminal.
            with contextlib.suppress(OSError):  # the writer reports a full disk
                self._fault_log = os.open(self._path("fatal"), os.O_WRONLY | os.O_CREAT, 0o600)
                faulthandler.enable(self._fault_log, all_threads=False)

    def _path(self, suffix: str) -> str:
        return os.path.join(self._settings["evidence"], f"{os.getpid()}.{suffix}")

    def _new_probe(self, forked: bool) -> Probe:
        path = self._path("jsonl")
        while os.path.exists(path):  # after exec, or when a process id is reused
            path = path[: -len("jsonl")] + "again.jsonl"
        writer = Writer(path)
        probe = Probe(_DeferredWriter(writer) if forked else writer, self._settings["roots"])
        probe.attach(closely=not forked)
        self._endings = Endings(probe)
        probe.start("exits", self._endings.attach)
        if "trial" in self._settings:
            trial = dict(self._settings["trial"], forked=forked)
            probe.start_package(__name__.rsplit(".", 2)[0] + ".trial", trial)
        if "notebook" in self._settings and not forked:
            probe.loading.main_loaders[self._settings["notebook"]["path"]] = self._notebook
            probe.loading.install()
        return probe

    def _notebook(self) -> object:
        from .notebook import Notebook

        in_trial = "trial" in self._settings
        notebook = Notebook(self.probe, in_trial=in_trial, **self._settings["notebook"])
        self._excepthook = notebook.show_traceback
        return notebook

    def _on_fork(self) -> None:
        # Most forks are loader workers, which must not inherit a close watch. One that trains
        # gets its own file.
        with long_lived():
            self.probe.detach()
            with contextlib.suppress(Exception):  # its folder or its working directory may be gone
                self.probe = self._new_probe(forked=True)

    def _on_uncaught(
        self, kind: type[BaseException], error: BaseException, traceback: TracebackType | None
    ) -> None:
        with contextlib.suppress(Exception):  # as in `hide_probe`
            _hide_probe_in_chain(error)
        self.probe.crashed(error)
        self._excepthook(kind, error, error.__traceback__)

    def _on_exit(self) -> None:
        # A script that set its own excepthook bypassed ours.
        error = getattr(sys, "last_value", None)
        if isinstance(error, BaseException):
            self.probe.crashed(error)
        elif self._endings.crash is not None:
            self.probe.emit(self._endings.crash)
        self.probe.finish()


def _hide_probe_in_chain(error: BaseException) -> None:
    linked: BaseException | None = error
    for _ in range(_MAX_CHAINED_ERRORS):
        if linked is not None:
            linked.__traceback__ = without_probe(linked.__traceback__)
            linked = linked.__cause__ or linked.__context__


class _DeferredWriter:
    """Buffers a forked process's records until it trains, so loader workers leave no files."""

    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._buffered: list[object] | None = []

    def __call__(self, records: Any) -> None:
        if self._buffered is None:
            self._writer(records)
            return
        self._buffered += records
        if any(type(item).__name__ not in _STARTUP_RECORDS for item in records):
            buffered, self._buffered = self._buffered, None
            self._writer(buffered)
