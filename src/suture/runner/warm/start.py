"""Decides whether a trial starts warm, and starts and replaces the fork server for that."""

from __future__ import annotations

import json
import os
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from typing import Any

from suture.runner.confinement import ConfinementError, Outcome, Sandbox
from suture.runner.headroom import Usage, usage_of_children
from suture.runner.warm.imports import Import, ImportLog, ahead_of_script
from suture.runner.warm.server import ForkServer, Launch, NotWarm
from suture.source.files import Sources

# Under `copy`, nothing would keep a rollback from writing through a link.
_MECHANISMS = ("overlay", "landlock")
_MAX_SERVERS = 3  # each costs as much as the imports of a cold trial
# A socket holds a few hundred messages, and neither side reads while the other still sends.
_MAX_IMPORTS = 150


class WarmStart:
    """Learns from one cold trial, and then serves the others. Any doubt leaves them cold."""

    def __init__(self) -> None:
        self.doubts: list[str] = []  # why a trial was not warm
        self._is_open = False
        self._launch: Launch | None = None
        self._log = ImportLog()
        self._imports: list[Import] = []
        self._cold_scratch = ""
        self._cold_usage: Usage | None = None
        self._server: ForkServer | None = None
        self._stack = ExitStack()

    @contextmanager
    def opened(
        self,
        confine: Callable[[], AbstractContextManager[Sandbox]],
        folder: Path,
        script_folder: Path,
        eager: bool,
    ) -> Iterator[None]:
        """Outside this block, every trial is cold. `confine` opens a sandbox that keeps `folder`.

        An `eager` server makes each import while the cold trial does, which pays only if more
        trials follow.
        """
        self._confine, self._folder, self._script_folder = confine, folder, script_folder
        self._is_open, self._eager, self._servers = True, eager, 0
        try:
            yield
        finally:
            self._is_open, self._launch, self._imports = False, None, []
            self._stop_server()

    @property
    def usage(self) -> Usage | None:
        """What the last warm trial took, or else the cold one that was learnt from."""
        return (self._server.usage or self._cold_usage) if self._server else None

    def _stop_server(self) -> None:
        self._server = None
        self._stack.close()

    @contextmanager
    def learning(
        self, launch: Launch, sandbox: Sandbox, sources: Sources, kept: Path
    ) -> Iterator[tuple[dict[str, str], Callable[[], None]]]:
        """Around a cold trial. Gives the settings to add to it, and a function to poll with."""
        if not self._is_open or self._launch is not None or sandbox.mechanism not in _MECHANISMS:
            yield {}, lambda: None
            return
        self._launch, self._cold_scratch = launch, str(sandbox.folder)
        file = kept / "imports.log"

        def read() -> None:
            self._log = ImportLog.read(file)
            for each in self._log.imports:
                each.reached = [(str(sandbox.user_path(name)), n) for name, n in each.reached]
            self._imports = ahead_of_script(self._log.imports, sources)[:_MAX_IMPORTS]

        size = 0

        def follow() -> None:
            nonlocal size
            if self._eager and file.exists() and size != file.stat().st_size:
                size = file.stat().st_size
                read()
                try:
                    self._preload()
                except (NotWarm, ConfinementError, OSError):
                    self._eager = False  # the first warm trial will try again
                    self._stop_server()

        began = os.times()
        yield {"import_log": str(file)}, follow
        self._cold_usage = usage_of_children(began)
        read()
        if not self._log.complete:
            self._give_up("the first trial did not come to its end", safe=0)

    def run(
        self,
        launch: Launch,
        settings: Callable[[Sandbox], Mapping[str, Any]],
        edits: Mapping[str, bytes],
        output: str,
        timeout: float,
        poll: Callable[[], object],
    ) -> tuple[Sandbox, Outcome] | None:
        """None if the trial has to be run cold. It may then have written part of its evidence."""
        while self._imports and launch == self._launch:
            has_begun = False
            try:
                server = self._preload()
                server.check(self._imports, timeout, poll)
                has_begun = True
                trial = settings(server.sandbox)
                return server.sandbox, server.run(self._log, trial, edits, output, timeout, poll)
            except (NotWarm, ConfinementError, OSError) as doubt:
                self._give_up(str(doubt), doubt.safe if isinstance(doubt, NotWarm) else 0)
                if has_begun:
                    break
        return None

    def _give_up(self, reason: str, safe: int) -> None:
        self.doubts.append(reason)
        self._stop_server()
        del self._imports[safe:]

    def _preload(self) -> ForkServer:
        """A server that has been asked for each of the imports."""
        if self._server is not None:
            asked = [each.name for each in self._server.imports]
            if asked != [each.name for each in self._imports[: len(asked)]]:
                self._stop_server()  # one of its imports then failed in the cold trial
        if not self._imports:
            raise NotWarm("nothing can be imported ahead of the script")
        if self._server is None:
            self._server = self._start()
        for each in self._imports[len(self._server.imports) :]:
            self._server.preload(each)
        return self._server

    def _start(self) -> ForkServer:
        assert self._launch is not None
        self._servers += 1
        if self._servers > _MAX_SERVERS:
            raise NotWarm("too many fork servers were needed")
        sandbox = self._stack.enter_context(self._confine())
        # A mirror, its caches and its TMPDIR are at the same places in each scratch folder.
        old, new = (json.dumps(path)[1:-1] for path in (self._cold_scratch, str(sandbox.folder)))
        server = ForkServer(
            sandbox,
            Path(tempfile.mkdtemp(dir=self._folder)),
            lambda state: json.loads(json.dumps(state).replace(old, new)),
        )
        self._stack.enter_context(server.running(self._launch, self._script_folder))
        return server
