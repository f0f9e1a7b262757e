"""Confined runs of the script, whose results are thrown away."""

from __future__ import annotations

import errno
import json
import os
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import IO, Any

from suture.core.errors import SutureError
from suture.core.finding import Finding, Severity
from suture.engine.diagnosis import Diagnosis, diagnose
from suture.engine.settings import Settings
from suture.evidence.process import Process
from suture.evidence.reloads import RELOAD_RULE, reloads_alike
from suture.probe.evidence.exports import Export
from suture.probe.evidence.saving import Saved
from suture.probe.evidence.trials import Shortened
from suture.rules.causes import UNEXPLAINED
from suture.rules.registry import all_rules
from suture.rules.steps import nothing_trained
from suture.runner import rehearsal_crashes, temporary_folder
from suture.runner.confinement import (
    ConfinementError,
    ConfinementUnavailable,
    Outcome,
    Sandbox,
    confine,
)
from suture.runner.confinement.standalone.cleaner import remove_tree
from suture.runner.confinement.supervision import scratch_in
from suture.runner.evidence import Evidence
from suture.runner.plain_run import PlainRun, PlainRuns
from suture.runner.run import Run, conclude
from suture.runner.target import Target
from suture.runner.unattended import NON_INTERACTIVE, OFFLINE, REUSED_MEMORY, read_tail
from suture.runner.warm import Launch, WarmStart
from suture.source.files import Sources
from suture.trial.warm.modules import SETTINGS_VARIABLE

_TAIL_BYTES = 64_000
_MAX_QUOTED = 300
_SLOW_SECONDS = 8  # a trial that took longer is worth a shorter attempt at its reload
_WARM_VARIABLE = "SUTURE_WARM"  # 0 keeps every trial cold

SkipsReload = Callable[[Diagnosis], bool]


@dataclass(frozen=True)
class Ending:
    """How one confined process ended. `refused` means that it failed on a forbidden write."""

    status: int
    seconds: float
    timed_out: bool = False
    refused: bool = False
    output: str = ""
    warm: bool = False


@dataclass(frozen=True)
class Attempt:
    """One trial, diagnosed."""

    run: Run
    ending: Ending
    skipped_reload: bool = False

    @property
    def diagnosis(self) -> Diagnosis:
        return self.run.diagnosis

    @property
    def alarms(self) -> list[Finding]:
        return [f for f in self.diagnosis.findings if f.severity is not Severity.NOTE]

    @property
    def process(self) -> Process:
        """The process that did the work, and not its launcher or a loader's worker."""
        empty = Process([], self.diagnosis.sources)
        return max(self.diagnosis.processes, key=lambda p: len(p.records), default=empty)

    @property
    def shortened(self) -> bool:
        return any(process.all(Shortened) for process in self.diagnosis.processes)

    @property
    def finished(self) -> bool:
        return not (self.ending.status or self.ending.timed_out)


@dataclass
class Trials:
    """`tick` receives the seconds that the running trial has taken. `echo` shows its output.

    The first run is cold, and later ones start warm where they can. Inside a `with` block the fork
    server lasts from one attempt to the next. Outside, it serves only an attempt's own reruns.
    """

    target: Target
    settings: Settings
    timeout: float
    unconfined: bool = False
    echo: bool = False
    tick: Callable[[float], None] = lambda seconds: None
    offline: bool = False
    project: Path | None = None  # the folder in which files may be replaced, if it is known
    absent: tuple[str, ...] = ()  # files that the script must not see
    warm: WarmStart = field(default_factory=WarmStart, init=False)
    _stack: ExitStack | None = field(default=None, init=False)
    _crashes_when_cold: set[str] = field(default_factory=set, init=False)
    _kept: Path | None = field(default=None, init=False)

    def __enter__(self) -> Trials:
        self._stack = ExitStack()
        return self

    def __exit__(self, *error: object) -> None:
        stack, self._stack = self._stack, None
        assert stack is not None
        stack.close()

    def attempt(
        self,
        sources: Sources,
        files: Mapping[str, bytes],
        timeout: float | None = None,
        *,
        cold: bool = False,
        skips_reload: SkipsReload | None = None,
        **trial: Any,
    ) -> Attempt:
        """`files` replace the user's, and `sources` are their text. `trial` are its settings.

        With `cold`, the script runs in a new interpreter and a new sandbox, and never in a fork.
        Its reruns, such as the check of a reload, may still be warm. `skips_reload` is shown
        the run's findings, and says whether to do without that check, which runs the script again.

        Raises ConfinementUnavailable if nothing can confine it, and SutureError for other causes.
        """
        if os.name != "posix":
            raise SutureError("trials need Linux or macOS; on Windows, use WSL 2")
        try:
            with self._folder() as folder:
                return self._attempt(
                    folder, sources, files, timeout or self.timeout, trial, cold, skips_reload
                )
        except (ConfinementError, OSError) as error:
            if os.strerror(errno.ENOSPC) in str(error):  # a mechanism passes on only the text
                cause = temporary_folder.explain(OSError(errno.ENOSPC, str(error)))
            elif isinstance(error, ConfinementUnavailable):
                raise
            elif isinstance(error, OSError):
                cause = temporary_folder.explain(error)
            else:
                cause = str(error)
            raise SutureError(f"the trial could not be run: {cause}") from None

    @contextmanager
    def _folder(self) -> Iterator[Path]:
        """For one attempt, inside the folder that the fork server's sandbox keeps."""
        with ExitStack() as own:
            if self._kept is None:
                stack = self._stack or own
                # It is gone even after `kill -9`.
                self._kept = stack.enter_context(scratch_in(Path(tempfile.gettempdir()))).folder
                stack.callback(setattr, self, "_kept", None)
                if (
                    self.target.is_direct
                    and not self.absent
                    and os.environ.get(_WARM_VARIABLE) != "0"
                ):
                    opened = self.warm.opened(
                        partial(self._confine, self._kept),
                        self._kept,
                        self.target.folder,
                        eager=stack is not own,
                    )
                    stack.enter_context(opened)
            folder = tempfile.mkdtemp(dir=self._kept)
            own.callback(remove_tree, folder)
            yield Path(folder)

    def _attempt(
        self,
        folder: Path,
        sources: Sources,
        files: Mapping[str, bytes],
        timeout: float,
        trial: Mapping[str, Any],
        cold: bool = False,
        skips_reload: SkipsReload | None = None,
    ) -> Attempt:
        (folder / "exchange").mkdir()
        trial = {"rehearse": True, "seed": 0, "exchange": str(folder / "exchange"), **trial}
        if self.settings.resume_with:
            trial = {"resume_with": self.settings.resume_with, **trial}

        def run_once(
            more: Mapping[str, Any], echo: bool, cold: bool = False
        ) -> tuple[list[Process], Ending]:
            evidence = Evidence(Path(tempfile.mkdtemp(dir=folder)), self.target.roots)
            ending = self.execute(evidence, sources, files, {**trial, **more}, timeout, echo, cold)
            return evidence.processes(sources), ending

        def attempt_again(cold: bool, **more: Any) -> Attempt:
            again = Path(tempfile.mkdtemp(dir=folder))
            settings = {**trial, **more, "exchange": str(again / "exchange")}
            return self._attempt(again, sources, files, timeout, settings, cold, skips_reload)

        processes, ending = run_once({}, self.echo, cold)
        skipped = False
        if not ending.timed_out:
            asks = all_rules()[RELOAD_RULE].rerun
            if skips_reload and asks and any(map(asks, processes)):
                # From copies, since a process caches what follows from its reruns.
                copies = [Process(list(each.records), sources) for each in processes]
                skipped = skips_reload(diagnose(copies, sources, self.settings))
            left_out = [RELOAD_RULE] if skipped else []
            _add_reruns(processes, lambda more: run_once(more, False)[0], left_out, ending.seconds)
        run = conclude(self.target, processes, sources, self.settings, ending.status)
        diagnosis = run.diagnosis
        unexplained = {each.message for each in diagnosis.findings if each.rule == UNEXPLAINED}
        if not ending.warm:
            self._crashes_when_cold |= unexplained
        blocked = ""
        if ending.status:
            blocked = rehearsal_crashes.blocked_by_trial(processes, ending.refused, self.offline)
        if ending.timed_out:
            diagnosis.remarks[:] = []
            diagnosis.gaps.append(f"the rest of the script: it was stopped after {timeout:.0f} s")
            run = _stopped_early(diagnosis)
        elif blocked:
            rehearsal_crashes.drop_crash(diagnosis, blocked)
            run = _stopped_early(diagnosis)
        elif not unexplained <= self._crashes_when_cold:
            # The fork may be the cause. A crash that no rule explains is believed only when cold.
            return attempt_again(cold=True)
        elif rehearsal_crashes.may_be_caused_by_cut(diagnosis):
            longer = run_once({"steps": rehearsal_crashes.more_steps(processes, trial)}, False)[0]
            if rehearsal_crashes.drop_if_caused_by_cut(diagnosis, longer):
                run = _stopped_early(diagnosis)
                early = rehearsal_crashes.failure_after_forcing(processes)
                if early:  # what follows that branch can still be checked
                    attempt = attempt_again(cold, force=False)
                    attempt.diagnosis.gaps.append(early)
                    return attempt
        elif ending.status and not any(process.errors for process in processes):
            run = _exited_early(run, ending)
        return Attempt(run, ending, skipped)

    def execute(
        self,
        evidence: Evidence,
        sources: Sources,
        files: Mapping[str, bytes],
        trial: Mapping[str, Any],
        timeout: float,
        echo: bool,
        cold: bool = False,
    ) -> Ending:
        """Run the script once, on files that no earlier run has changed."""
        began, kept = time.monotonic(), evidence.folder.parent

        def tick() -> None:
            self.tick(time.monotonic() - began)

        def settings_in(sandbox: Sandbox, **more: Any) -> dict[str, Any]:
            evidence.locate = lambda path: str(sandbox.user_path(path))
            return self.target.probe_settings(
                evidence.folder,
                sources,
                lambda path: str(sandbox.trial_path(path)),
                trial={**trial, **more},
            )

        command = (*self.target.command, *trial.get("arguments", ()))
        launch = Launch(command, self._environment(), Path.cwd(), self.offline)
        if not (cold or echo):
            with tempfile.NamedTemporaryFile(dir=kept) as named:
                ran = self.warm.run(launch, settings_in, files, named.name, timeout, tick)
                if ran is not None:
                    return replace(_ending(*ran, evidence, sources, named), warm=True)
            evidence.clear()
        with (
            self._confine(kept) as sandbox,
            tempfile.TemporaryFile() as output,
            self.warm.learning(launch, sandbox, sources, kept) as (more, follow),
        ):

            def poll() -> None:
                tick()
                follow()

            stream = None if echo else output
            outcome = sandbox.run(
                launch.command,
                env={**launch.env, SETTINGS_VARIABLE: json.dumps(settings_in(sandbox, **more))},
                cwd=launch.cwd,
                edits=files,
                absent=self.absent,
                stdout=stream,
                stderr=stream,
                timeout=timeout,
                poll=poll,
                offline=self.offline,
            )
            return _ending(sandbox, outcome, evidence, sources, output)

    def _environment(self) -> dict[str, str]:
        """What every trial gets. The probe's settings in it are empty."""
        defaults = {"PYTHONHASHSEED": "0", **REUSED_MEMORY}
        env = {**defaults, **self.target.environment({}), **NON_INTERACTIVE}
        return {**env, **OFFLINE} if self.offline else env

    def _confine(self, kept: Path) -> AbstractContextManager[Sandbox]:
        return confine(self._project(), keep=[kept], unconfined=self.unconfined)

    def _project(self) -> Path:
        """The folder that a mirror copies: the working one, if the script is in it."""
        if self.project is not None:
            return self.project
        here, folder = Path.cwd(), self.target.folder
        return here if folder.is_relative_to(here) and here != here.parent else folder

    @cached_property
    def _plain(self) -> PlainRuns:
        return PlainRuns(
            self.target, partial(confine, self._project(), unconfined=self.unconfined), self.tick
        )

    def run_plainly(self, files: Mapping[str, bytes], timeout: float) -> PlainRun:
        return self._plain.run(files, timeout)

    def expect_plain_run(self, files: Mapping[str, bytes], timeout: float) -> None:
        """Outside a `with` block it does nothing, since nothing would stop that run."""
        if self._stack is not None:
            self._stack.callback(self._plain.stop)
            self._plain.expect(files, timeout, self.warm.usage)


def _ending(
    sandbox: Sandbox, outcome: Outcome, evidence: Evidence, sources: Sources, output: IO[bytes]
) -> Ending:
    """Call it before the sandbox is removed, which frees the space that the trial took."""
    loss = evidence.loss(killed=outcome.returncode < 0)
    if outcome.returncode and not loss:
        loss = temporary_folder.write_problem(evidence.folder.parent)
    if loss:  # a finding that is missing from such a trial would look repaired
        raise SutureError(f"the trial could not be checked: {loss}")
    refused = bool(outcome.returncode) and _was_refused(sandbox, evidence, sources)
    tail = read_tail(output, _TAIL_BYTES)
    return Ending(outcome.returncode, outcome.seconds, outcome.timed_out, refused, tail)


def _stopped_early(diagnosis: Diagnosis) -> Run:
    """The result of a trial that suture itself stopped, or made fail."""
    saved = any(process.all(Saved) or process.all(Export) for process in diagnosis.processes)
    if diagnosis.trained or saved:
        return Run(diagnosis, 0)
    # The script may well have gone on to train.
    diagnosis.findings[:] = [f for f in diagnosis.findings if f.rule != nothing_trained.RULE.name]
    diagnosis.remarks.append(
        "The run could not be checked: it stopped before any training, saving or export was seen."
    )
    return Run(diagnosis, 0, incomplete=True)


def _exited_early(run: Run, ending: Ending) -> Run:
    """The result of a script that failed with no exception, as argparse makes it."""
    last_line = ending.output.strip().rpartition("\n")[2]
    if last_line:
        run.diagnosis.remarks.append(f"Its last line of output was: {last_line[:_MAX_QUOTED]}")
    if run.diagnosis.count(Severity.ERROR):
        return run
    return replace(run, incomplete=_stopped_early(run.diagnosis).incomplete)


def _add_reruns(
    processes: list[Process],
    rerun: Callable[[Mapping[str, Any]], list[Process]],
    left_out: list[str],
    seconds: float,
) -> None:
    """Run the script again for each rule that asks, and attach the result to the same rank."""
    for rule in all_rules().values():
        if rule.rerun is None or rule.name in left_out:
            continue
        requests = {process: rule.rerun(process) for process in processes}
        settings = next(filter(None, requests.values()), None)
        if settings is None:
            continue
        settings = {"predict": False, "experiments": False, **settings}
        asking = [process for process, request in requests.items() if request]
        if rule.name == RELOAD_RULE and seconds > _SLOW_SECONDS:
            # The file replaces what this run trains, so the fewest steps will do if all is well.
            _attach(rule.name, asking, rerun({**settings, "seconds": 0}))
            if all(map(reloads_alike, asking)):
                continue
        _attach(rule.name, asking, rerun(settings))


def _attach(rule: str, processes: list[Process], again: list[Process]) -> None:
    for process in processes:
        same_rank = [other for other in again if other.rank == process.rank]
        if same_rank:
            process.reruns[rule] = max(same_rank, key=lambda p: len(p.records))


def _was_refused(sandbox: Sandbox, evidence: Evidence, sources: Sources) -> bool:
    errors = (error for process in evidence.processes(sources) for error in process.errors)
    return any(sandbox.refused(error.type, error.message) for error in errors)
