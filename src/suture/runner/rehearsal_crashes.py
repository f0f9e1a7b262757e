"""Keeps a trial from blaming the script for a crash that the trial itself brought about."""

from __future__ import annotations

import dataclasses
import os
import re
from collections.abc import Mapping, Sequence
from typing import Any

from suture.core.finding import Finding, Severity, Stage
from suture.engine.diagnosis import Diagnosis
from suture.evidence.crashes import error_summary, root_error
from suture.evidence.process import Process
from suture.probe.evidence.process import Error, Unwatched
from suture.probe.evidence.training import Losses
from suture.probe.evidence.trials import Forced, Shortened
from suture.rules.causes import UNEXPLAINED
from suture.runner import skipped_work
from suture.trial import uploads

_SAVE_OR_EXPORT_FRAME = re.compile(r":_?(save|export|dump|trace|script)\w*$")
_VARYING_TEXT = re.compile(r"0x[0-9a-f]+|/suture-\S+")
_MISSING_ON_HUB = ("RepositoryNotFoundError", "RevisionNotFoundError", "EntryNotFoundError")
_NETWORK_ERRORS = (
    "gaierror",
    "ConnectError",
    "ConnectionError",
    "OfflineModeIsEnabled",
    "LocalEntryNotFoundError",
)
# Native libraries and child programs pass on the system's words in errors of their own types.
_NETWORK_WORDING = re.compile(
    "network is unreachable|connection refused|name resolution|name or service not known"
    "|resolve host",
    re.IGNORECASE,
)
_USUAL_STEPS = 24  # a rehearsal seldom takes more
_EXTRA_STEPS = 7  # not a multiple of the number of rounds that a loop is cut to
_CUT_MAY_BE_THE_CAUSE = (
    "training was cut short before this, which may be why: a full run can make a file or a list "
    "that a rehearsal does not"
)


def blocked_by_trial(processes: Sequence[Process], refused: bool, offline: bool) -> str:
    """How the trial made the script fail, or "". `refused` means that a write was refused."""
    for process in processes:
        for error in process.errors:
            if _type_name(error) == uploads.UploadRefused.__name__:
                return error.message
            if _needs_skipped_upload(process, error):
                return f"it needs an upload that the trial skipped ({error_summary(error)})"
            if _reads_stdin(error):
                return "it asks for input, and a trial's stdin is empty"
            if offline and _is_network_error(error):
                return f"it needs the network, and --offline was given ({error_summary(error)})"
    if refused:
        first = next(error for process in processes for error in process.errors)
        return f"its confinement could only refuse a write ({error_summary(first)})"
    return ""


def _type_name(error: Error) -> str:
    return error.type.rpartition(".")[2]


def _needs_skipped_upload(process: Process, error: Error) -> bool:
    """Whether the Hub does not have a repository, or a file in it, that the script "uploaded"."""
    repositories = [
        gap.watch.removeprefix(uploads.SKIPPED_UPLOAD)
        for gap in process.all(Unwatched)
        if gap.watch.startswith(uploads.SKIPPED_UPLOAD)
    ]
    is_missing = _type_name(error).endswith(_MISSING_ON_HUB)
    return is_missing and any(name in error.message for name in repositories)


def _reads_stdin(error: Error) -> bool:
    """Whether `input` or `getpass` found nothing to read. A truncated pickle has the same type."""
    in_getpass = any(frame.startswith("getpass:") for frame in error.library)
    return error.type == "EOFError" and (in_getpass or error.message == "EOF when reading a line")


def _is_network_error(error: Error) -> bool:
    return _type_name(error) in _NETWORK_ERRORS or bool(_NETWORK_WORDING.search(error.message))


def mentions_network_error(output: str) -> bool:
    """For a run without the probe, of which only the printed traceback is known."""
    return any(name in output for name in _NETWORK_ERRORS) or bool(_NETWORK_WORDING.search(output))


def drop_crash(diagnosis: Diagnosis, reason: str) -> None:
    """Report the rest of the script as unwatched, in place of the findings about its crash."""
    diagnosis.findings[:] = [f for f in diagnosis.findings if not _is_crash(f)]
    diagnosis.gaps.append(f"the rest of the script: {reason}")


def may_be_caused_by_cut(diagnosis: Diagnosis) -> bool:
    """Whether a crash followed a cut, and no rule about training, saving or export explains it."""
    cut = any(process.all(Shortened) and process.errors for process in diagnosis.processes)
    return cut and any(_is_crash(f) and f.stage is Stage.ANY for f in diagnosis.findings)


def more_steps(processes: Sequence[Process], trial: Mapping[str, Any]) -> int:
    """Enough to make every loop that was cut end at another point."""
    taken = (series.steps[-1] for p in processes for series in p.all(Losses) if series.steps)
    return max([int(trial.get("steps", 0)), _USUAL_STEPS, *taken]) + _EXTRA_STEPS


def drop_if_caused_by_cut(diagnosis: Diagnosis, longer: Sequence[Process]) -> bool:
    """Compare with a longer rehearsal. True if the crash is no longer held against the script."""
    messages = _messages(diagnosis.processes)
    if messages != _messages(longer):
        drop_crash(diagnosis, f"it failed only because training was cut short ({min(messages)})")
        return True
    if not any(process.all(Shortened) for process in longer) or _failed_in_save_or_export(
        diagnosis.processes
    ):
        return False
    if any(map(skipped_work.reads_an_undefined_name, diagnosis.processes)):
        return False
    lacks_a_value = any(map(skipped_work.lacks_a_skipped_value, diagnosis.processes))
    doubted = [
        f for f in diagnosis.findings if f.rule == UNEXPLAINED or (lacks_a_value and f.crash)
    ]
    for finding in doubted:
        diagnosis.findings.remove(finding)
        diagnosis.findings.append(
            dataclasses.replace(finding, severity=Severity.NOTE, help=_CUT_MAY_BE_THE_CAUSE)
        )
    if doubted:
        diagnosis.gaps.append("the rest of the script: it failed after training was cut short")
    return bool(doubted)


def failure_after_forcing(processes: Sequence[Process]) -> str:
    """What to report as not checked if the script failed after a branch was forced, or ""."""
    for process in processes:
        error = root_error(process)
        sites = [forced.site for forced in process.all(Forced) if forced.site is not None]
        if error is not None and sites:
            where = f"{os.path.basename(sites[-1].file)}:{sites[-1].line}"
            return (
                f"the branch at {where}: the script failed when it was entered early "
                f"({error_summary(error)})"
            )
    return ""


def _is_crash(finding: Finding) -> bool:
    return finding.crash or finding.rule == UNEXPLAINED


def _messages(processes: Sequence[Process]) -> set[str]:
    errors = filter(None, map(root_error, processes))
    return {_VARYING_TEXT.sub("", error_summary(error)) for error in errors}


def _failed_in_save_or_export(processes: Sequence[Process]) -> bool:
    """How long a model has trained has no bearing on whether it can be written."""
    errors = filter(None, map(root_error, processes))
    return any(
        "NoneType" not in error.message and any(map(_SAVE_OR_EXPORT_FRAME.search, error.library))
        for error in errors
    )
