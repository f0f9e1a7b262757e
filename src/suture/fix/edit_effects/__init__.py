"""The differences that `suture prove` lists.

They are those of the facets, which also judge repairs, without what a refactoring causes there. To
them it adds what a repair may rightly change, but the author of an edit has to know of.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

from suture.evidence.facets import Difference, Direction, Facet
from suture.evidence.facets.comparison import facet_differences
from suture.evidence.facets.difference import Runs
from suture.evidence.facets.file_differences import HAPPENS, NAME
from suture.evidence.process import Process
from suture.evidence.summary import main_process
from suture.fix.edit_effects import (
    data,
    evaluation,
    files,
    length,
    loss_values,
    refactoring,
    settings,
)
from suture.fix.guarded_saves import stages_behind_a_cut
from suture.runner.trials import Attempt

_STAGES = {Facet.SAVED: "saves", Facet.EXPORTED: "exports"}
_SUBJECTS = {
    Facet.LOSS_VALUES: "the values of the loss",
    Facet.DATA: "the size and scale of the data",
    Facet.LENGTH: "the length of training",
    Facet.EVALUATED: "the evaluations",
    Facet.SAVED: "the saved files",
    Facet.LOADED: "the loaded files",
    Facet.EXPORTED: "the exported files",
}


@dataclass(frozen=True)
class Effects:
    differences: list[Difference]
    not_compared: list[str]


def effects(before: Attempt, after: Attempt, repeat: Callable[[], Attempt]) -> Effects:
    """A script may draw from the clock, or from a generator that a trial cannot seed.

    So if a difference may be by chance, `repeat` is called to rehearse the later script again.
    """
    runs = refactoring.paired_runs(_main(before), _main(after))
    found = _differences(runs)
    not_compared = list(length.unknown(runs))
    if any(each.by_chance for each in found) and not after.ending.timed_out:
        varying = _varying(runs.after, _main(repeat()))
        by_chance = [d for d in found if d.by_chance and (d.facet, d.aspect) in varying]
        found = [each for each in found if each not in by_chance]
        not_compared += map(_as_varying, by_chance)
    cut_off = stages_behind_a_cut(after)
    found = [_as_unreached(each) if _STAGES.get(each.facet) in cut_off else each for each in found]
    return Effects(found, list(dict.fromkeys(not_compared)))


def _main(attempt: Attempt) -> Process:
    """The same rank in each run, since each has its own seed and its own rows."""
    processes = attempt.diagnosis.processes
    return main_process(processes) if processes else attempt.process


def _differences(runs: Runs) -> list[Difference]:
    files.cover_whole_runs(runs)
    renamed = refactoring.pair_renamed_classes(runs)
    found = [*facet_differences(runs), *renamed]
    found = [each for each in found if not (each.aspect == NAME and each.facet in files.FACETS)]
    found = refactoring.without_mere_form(runs, found)
    found = [each for each in found if not _follows_from_a_resize(each, found)]
    for module in (settings, data, length, evaluation, files):
        found += module.differences(runs)
    found += loss_values.differences(runs, explained_by=found)
    return list(dict.fromkeys(found))


def _follows_from_a_resize(difference: Difference, found: list[Difference]) -> bool:
    """A model with weights of other shapes cannot be run from the same weights."""
    if difference.facet is not Facet.PREDICTIONS:
        return False
    inside = tuple(name + mark for name in difference.layers for mark in ".[")
    resizes = (d for d in found if (d.facet, d.direction) == (Facet.WEIGHTS, Direction.CHANGED))
    return any(weight.startswith(inside) for each in resizes for weight in each.weights)


def _varying(once: Process, again: Process) -> set[tuple[Facet, str]]:
    runs = Runs(once, again)
    found = [*_differences(runs), *loss_values.differences(runs, explained_by=[])]
    return {(each.facet, each.aspect) for each in found}


def _as_varying(difference: Difference) -> str:
    subject = _SUBJECTS.get(difference.facet, f"the {difference.facet.value}")
    if difference.aspect == NAME:
        subject = f"the names of {subject}"
    return f"{subject}: two rehearsals of the same script differ there"


def _as_unreached(difference: Difference) -> Difference:
    if (difference.aspect, difference.direction) != (HAPPENS, Direction.LOST):
        return difference
    return replace(difference, text=f"{difference.text} within the rehearsed steps")
