"""How two runs differ in where and how often they evaluate a model."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import replace

from suture.core.phrases import count
from suture.evidence.facets import Difference, Direction, Facet
from suture.evidence.facets.difference import Runs, at
from suture.evidence.process import Process
from suture.evidence.run_lengths import all_steps
from suture.evidence.summary.evaluation import evaluated
from suture.evidence.summary.types import line_of
from suture.probe.evidence.stream import Site
from suture.probe.evidence.totals import EvaluationCount


def differences(runs: Runs) -> Iterator[Difference]:
    if not (runs.old.finished and runs.new.finished):
        return
    old, new = _evaluations(runs.before), _evaluations(runs.after)
    pairing = runs.identities.pair(
        old,
        new,
        lambda each: each.site,
        lambda each, origin: origin,
        lambda each, origin: origin[1:] or origin,
        lambda each, origin: None,
    )
    for earlier, later in pairing.pairs:
        if earlier.recording != later.recording:
            text = f"{_title(later)} {'now' if later.recording else 'no longer'} records gradients"
            yield Difference(Facet.EVALUATED, Direction.CHANGED, text)
    if sum(each.times for each in old) == sum(each.times for each in new):
        return  # the calls may have moved into one function, or out of it
    found = [(Direction.LOST, f"{_title(x)} no longer runs in a rehearsal") for x in pairing.lost]
    found += [(Direction.GAINED, f"{_title(x)} now runs in a rehearsal") for x in pairing.gained]
    if all_steps(runs.before) == all_steps(runs.after):
        for earlier, later in pairing.pairs:
            if earlier.times != later.times:
                times = f"{count(later.times, 'time')} in a rehearsal, not {earlier.times:,}"
                found.append((Direction.CHANGED, f"{_title(later)} runs {times}"))
    for direction, text in found:
        yield Difference(Facet.EVALUATED, direction, text, by_chance=True, aspect=direction.value)


def _evaluations(process: Process) -> list[EvaluationCount]:
    """The summary's, told apart by their callers, since one function may validate and test."""
    lines = {each.location for each in evaluated(process)}
    found: dict[Site, EvaluationCount] = {}
    for each in process.all(EvaluationCount):
        if line_of(each.site) in lines:
            earlier = found[each.site].times if each.site in found else 0
            found[each.site] = replace(each, times=earlier + each.times)
    return list(found.values())


def _title(evaluation: EvaluationCount) -> str:
    site, title = evaluation.site, f"the evaluation of {evaluation.kind}{at(evaluation.site)}"
    while site.caller is not None and site.function != "<module>":
        site = site.caller
        if line_of(site) != line_of(evaluation.site):
            return f"{title.removesuffix(')')}, from {os.path.basename(site.file)}:{site.line})"
    return title
