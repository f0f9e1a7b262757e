"""How two runs differ in their files: the paths, the optimiser's state, and when they are saved."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from suture.evidence.facets import Difference, Direction, Facet
from suture.evidence.facets.difference import Runs, at
from suture.evidence.facets.file_differences import NAME, NOUNS, paired_files
from suture.evidence.facets.files import FileUse, file_uses
from suture.evidence.process import Process
from suture.evidence.summary.files import DUMPED, is_internal
from suture.evidence.weight_arrays import weight_arrays
from suture.probe.evidence.saving import Dumped, Saved
from suture.probe.evidence.trials import Forced

FACETS = frozenset(NOUNS)
_NPZ = "npz"
# Temporary names, ids, dates and scores. Two rehearsals in one minute would agree on a date.
_VARYING = re.compile(r"tmp\w{8}|[0-9a-f]{8,}|\d+([-_:.T ]\d+)+|\d{4,}")


def cover_whole_runs(runs: Runs) -> None:
    """Make `runs` compare the files of every rank, and those that suture does not look into."""
    runs.old = replace(runs.old, files=_of_whole_run(runs.before, runs.old.files))
    runs.new = replace(runs.new, files=_of_whole_run(runs.after, runs.new.files))


def _of_whole_run(main: Process, own: Sequence[FileUse]) -> tuple[FileUse, ...]:
    found: list[FileUse] = []
    for process in _ranks(main):
        uses = own if process is main else _of_peer(process)
        uses = [use for use in uses if not _is_in_memory(process, use)]
        for more in (uses, _dumps(process)):
            known = {(use.facet, use.site) for use in found}
            found += [use for use in more if (use.facet, use.site) not in known]
    return tuple(found)


def _is_in_memory(process: Process, use: FileUse) -> bool:
    """torch saves and loads each tensor that is pickled, as for `all_gather_object`."""
    if use.facet is Facet.SAVED:
        return all(is_internal(saved) for saved in process.all(Saved) if saved.site == use.site)
    return use.facet is Facet.LOADED and not (use.path or use.models)


def _ranks(main: Process) -> list[Process]:
    return [main, *sorted(main.peers, key=lambda peer: peer.rank or 0)]


def _of_peer(process: Process) -> list[FileUse]:
    """Its weights have other numbers. Its loads may be a worker's, which come in any order."""
    uses = (use for use in file_uses(process) if use.facet is not Facet.LOADED)
    return [replace(use, weights=frozenset()) for use in uses]


def _dumps(process: Process) -> Iterator[FileUse]:
    for dump in process.all(Dumped):
        if dump.model and not dump.failed:
            yield FileUse(Facet.SAVED, dump.site, DUMPED, dump.path, (dump.model,))
    for arrays in weight_arrays(process):
        if not arrays.failed:
            yield FileUse(Facet.SAVED, arrays.site, _NPZ, arrays.path)


def differences(runs: Runs) -> Iterator[Difference]:
    for old, new in paired_files(runs).pairs:
        title = f"the {NOUNS[new.facet]}{at(new.site)}"
        if old.path and new.path and _VARYING.sub("#", old.path) != _VARYING.sub("#", new.path):
            was, now = _without_shared_folders(old.path, new.path)
            text = f"{title} is of {now}, not of {was}"
            yield Difference(new.facet, Direction.CHANGED, text, by_chance=True, aspect=NAME)
        had, has = _has_optimiser(runs.before, old), _has_optimiser(runs.after, new)
        if had != has:
            text = f"{title} {'now' if has else 'no longer'} has the optimiser's state"
            yield Difference(new.facet, Direction.GAINED if has else Direction.LOST, text)
    yield from _conditions(runs)


def _conditions(runs: Runs) -> Iterator[Difference]:
    """A save that the rehearsal now has to be forced into may never happen in a full run."""
    pairing = runs.identities.pair(
        _forced(runs.before), _forced(runs.after), lambda forced: forced.site
    )
    if not runs.old.finished:
        return
    for forced in pairing.gained:
        text = f"a save now waits for a condition{at(forced.site)} that the rehearsal took as met"
        yield Difference(Facet.SAVED, Direction.CHANGED, text, by_chance=True, aspect="condition")


def _forced(process: Process) -> list[Forced]:
    by_site = {forced.site: forced for each in _ranks(process) for forced in each.all(Forced)}
    return list(by_site.values())


def _without_shared_folders(*paths: str) -> list[str]:
    whole = [os.path.abspath(path) for path in paths]
    shared = os.path.commonpath([os.path.dirname(path) for path in whole])
    return [os.path.relpath(path, shared) for path in whole]


def _has_optimiser(process: Process, use: FileUse) -> bool:
    saves = (saved for each in _ranks(process) for saved in each.all(Saved))
    return any(saved.with_optimiser for saved in saves if saved.site == use.site)
