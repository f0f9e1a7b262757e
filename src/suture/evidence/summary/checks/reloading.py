"""Whether a fresh process that loads a saved model makes the same predictions."""

from __future__ import annotations

import os
from collections.abc import Iterator

from suture.evidence.process import Process
from suture.evidence.reloads import prediction_difference, reload_pairs
from suture.evidence.summary import files
from suture.evidence.summary.types import Check, line_of
from suture.probe.evidence.saving import Reloaded, Saved, contents


def checks(process: Process) -> Iterator[Check]:
    hint = "" if process.rehearsed or process.all(Reloaded) else "; try --rehearse"
    with_models = [each for each in process.all(Saved) if each.models and not each.error]
    # A trial reloads the first file of each site.
    tried = {each.site: contents(each) for each in reversed(with_models)}
    found = [each for each in files.series_of_saves(process) if each[-1] in with_models]
    lines = [line_of(series[-1].site) for series in found]
    for series, location in zip(found, lines, strict=True):
        save = series[-1]
        sites = {each.site for each in series if tried[each.site] == contents(each)}
        differences = [
            prediction_difference(original, reloaded)
            for original, reloaded in reload_pairs(process)
            if original.site in sites and original.values and not reloaded.error
        ]
        held: bool | None = not any(differences)
        if any(differences):
            text = "reloads to other predictions"
        elif len(differences) >= len(save.models):
            text = "reloads to the same predictions"
        elif differences:
            share = f"{len(differences)} of {len(save.models)} models"
            text = f"the same predictions after reloading {share}"
        else:
            name = os.path.basename(save.path) if lines.count(location) > 1 else ""
            text = f"whether {name or 'the file'} reloads to the same predictions{hint}"
            held = None
        yield Check("saved", text, held, location, path=save.path)
