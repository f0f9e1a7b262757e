"""How two runs differ in what they save, load and export."""

from __future__ import annotations

import ast
import os
import re
from collections.abc import Iterator

from suture.core.facets import Direction, Facet
from suture.core.phrases import count, listing
from suture.evidence.facets.difference import Difference, Runs, at
from suture.evidence.facets.files import FileUse
from suture.evidence.facets.identity import Pairing
from suture.evidence.places import call_stack
from suture.evidence.process import Process
from suture.source.syntax import ancestors, statement_at

NAME, HAPPENS = "name", "happens"  # aspects of a difference
NOUNS = {Facet.SAVED: "save", Facet.LOADED: "load", Facet.EXPORTED: "export"}
# The parts of a file's name that differ from run to run: temporary names, ids, times and scores.
_VARYING = re.compile(r"tmp\w{8}|[0-9a-f]{8,}|\d+(\.\d+)?|nan|inf")


def paired_files(runs: Runs) -> Pairing[FileUse]:
    return runs.identities.pair(
        runs.old.files,
        runs.new.files,
        lambda use: use.site,
        lambda use, origin: (use.facet, origin, bool(use.models)),
        lambda use, origin: (use.facet, origin),
        lambda use, origin: (use.facet, _name(use)),
        lambda use, origin: use.facet,
    )


def file_differences(runs: Runs) -> Iterator[Difference]:
    pairing = paired_files(runs)
    for old, new in pairing.pairs:
        yield from _changes(runs, old, new)
    for uses, run, other, direction, verb in (
        (pairing.lost, runs.before, runs.after, Direction.LOST, "no longer happens"),
        (pairing.gained, runs.after, runs.before, Direction.GAINED, "now happens"),
    ):
        if (runs.new if other is runs.after else runs.old).finished:
            for use in uses:
                by_chance = _waits_for_a_result(use, run, other)
                text = f"{_title(use)} {verb}"
                yield Difference(use.facet, direction, text, by_chance=by_chance, aspect=HAPPENS)


def _name(use: FileUse) -> str:
    return _VARYING.sub("#", os.path.basename(use.path.rstrip("/")))


def _title(use: FileUse) -> str:
    name = os.path.basename(use.path.rstrip("/"))
    return f"the {NOUNS[use.facet]}{' of ' + name if name else ''}{at(use.site)}"


def _changes(runs: Runs, old: FileUse, new: FileUse) -> Iterator[Difference]:
    title, texts = _title(new), []
    if old.path and new.path and _name(old) != _name(new):
        text = f"{title} was of {os.path.basename(old.path)}"
        yield Difference(new.facet, Direction.CHANGED, text, aspect=NAME)
    if old.format != new.format:
        texts.append(f"{title} has the format {new.format}, not {old.format}")
    if old.models != new.models:
        models = [listing(use.models) or "no model" for use in (new, old)]
        texts.append(f"{title} has {models[0]}, not {models[1]}")
    if old.missing != new.missing:
        texts.append(f"{title} leaves out {count(new.missing, 'weight')}, not {old.missing}")
    yield from (Difference(new.facet, Direction.CHANGED, text) for text in texts)
    if old.weights and new.weights:
        # Weights that do not train may not have been known when the file was written.
        trained = runs.old.trained & runs.weights(runs.new.trained)
        earlier, later = old.weights & trained, runs.weights(new.weights) & trained
        text = f"{title} no longer has {{}}"
        yield from runs.about_weights(new.facet, Direction.LOST, earlier - later, text)
        text = f"{title} now has {{}}"
        yield from runs.about_weights(new.facet, Direction.GAINED, later - earlier, text)


def _waits_for_a_result(use: FileUse, run: Process, other: Process) -> bool:
    """Whether it is under a test such as `loss < best`, and both are in the other run's source."""
    for site in call_stack(use.site):
        source, other_source = run.sources.get(site.file), other.sources.get(site.file)
        statement = statement_at(source, site.line) if source else None
        if source is None or other_source is None or statement is None:
            continue
        for outer in ancestors(source, statement):
            if isinstance(outer, ast.If) and "__name__" not in source.segment(outer.test):
                parts = (source.segment(outer.test), source.segment(statement))
                return all(part in other_source.text for part in parts)
    return False
