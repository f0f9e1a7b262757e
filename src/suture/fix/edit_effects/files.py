"""How two runs differ in their files: the paths, the optimiser's state, and when they are saved."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

from suture.evidence.facets import Difference, Direction, Facet
from suture.evidence.facets.difference import Runs, at
from suture.evidence.facets.file_differences import NAME, NOUNS, paired_files
from suture.evidence.facets.files import FileUse
from suture.evidence.process import Process
from suture.probe.evidence.saving import Saved
from suture.probe.evidence.trials import Forced

FACETS = frozenset(NOUNS)
# Temporary names, ids, dates and scores. Two rehearsals in one minute would agree on a date.
_VARYING = re.compile(r"tmp\w{8}|[0-9a-f]{8,}|\d+([-_:.T ]\d+)+|\d{4,}")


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
        runs.before.all(Forced), runs.after.all(Forced), lambda forced: forced.site
    )
    if not runs.old.finished:
        return
    for forced in pairing.gained:
        text = f"a save now waits for a condition{at(forced.site)} that the rehearsal took as met"
        yield Difference(Facet.SAVED, Direction.CHANGED, text, by_chance=True, aspect="condition")


def _without_shared_folders(*paths: str) -> list[str]:
    whole = [os.path.abspath(path) for path in paths]
    shared = os.path.commonpath([os.path.dirname(path) for path in whole])
    return [os.path.relpath(path, shared) for path in whole]


def _has_optimiser(process: Process, use: FileUse) -> bool:
    return any(saved.with_optimiser for saved in process.all(Saved) if saved.site == use.site)
