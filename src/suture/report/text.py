"""What the formats share: paths as the user knows them, and the closing lines."""

from __future__ import annotations

import re
from pathlib import Path

from suture.core.finding import Finding, Location, Severity
from suture.core.phrases import count, listing
from suture.engine.diagnosis import Diagnosis
from suture.evidence.summary.types import Save, Unreached
from suture.source.files import Sources

COLOURS = {Severity.ERROR: "red", Severity.WARNING: "yellow", Severity.NOTE: "cyan"}
MAX_LINE = 160  # a longer line of source is shortened
_MAX_PART = 60  # of such a line: before, in and after the marked text
_CONTROL = re.compile("[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")
_TITLES = {"torch": "PyTorch", "tensorflow": "TensorFlow", "keras": "Keras", "tf_keras": "tf-keras"}


def shown_path(file: str) -> str:
    """Relative to the working folder, for a file inside it."""
    path = Path(file)
    return path.relative_to(Path.cwd()).as_posix() if path.is_relative_to(Path.cwd()) else file


def printable(text: str) -> str:
    """The user's text on one line, with nothing in it that a terminal would act on."""
    return _CONTROL.sub(lambda match: repr(match.group())[1:-1], text)


def position(place: Location, sources: Sources | None = None) -> str:
    """ "train.py:12:5", or "train.ipynb:cell 3:2:5"."""
    cell = sources.cell_position(place) if sources else None
    line = f"cell {cell[0]}:{cell[1]}" if cell else place.line
    column = f":{place.column + 1}" if place.column >= 0 else ""
    return f"{printable(shown_path(place.file))}:{line}{column}"


def where(finding: Finding, sources: Sources) -> str:
    whole = finding.whole_file
    return (
        printable(shown_path(finding.location.file))
        if whole
        else position(finding.location, sources)
    )


def in_file(place: Location, sources: Sources) -> Location:
    """For programs that open the file as text: in a notebook, the line of its JSON."""
    source = sources.text(place.file) if sources.cell_position(place) else None
    return Location(place.file, source.file_line(place.line)) if source else place


def notes(finding: Finding, sources: Sources) -> list[str]:
    """What is said under a finding's source."""
    lines = [f"weights: {listing(finding.weights)}"] if finding.weights else []
    if finding.ranks:
        ranks = listing([str(rank) for rank in finding.ranks], 16)
        lines.append(f"seen on rank{'s' if len(finding.ranks) > 1 else ''} {ranks}")
    for item in finding.related:
        line = Location(item.location.file, item.location.line)
        lines.append(f"{position(line, sources)}: {item.message}")
    return [*lines, f"help: {finding.help}"] if finding.help else lines


def split(line: str, place: Location) -> tuple[str, str, str]:
    """The text before the marked part of a line, that part, and the rest, as they are shown."""
    line = line.rstrip()
    start = place.column if place.column >= 0 else len(line) - len(line.lstrip())
    end = place.end_column if place.end_line == place.line else len(line)
    parts = (line[:start], line[start:end], line[end:])
    before, marked, after = (printable(part).replace("\t", "    ") for part in parts)
    if len(before) + len(marked) + len(after) > MAX_LINE:
        kept = _MAX_PART - len("...")
        if len(before) > _MAX_PART:
            before = "..." + before[-kept:]
        if len(marked) > _MAX_PART:
            marked = marked[:kept] + "..."
        if len(after) > _MAX_PART:
            after = after[:kept] + "..."
    return before, marked, after


def verdict(diagnosis: Diagnosis) -> str:
    counts = [count(n, s.value) for s in Severity if (n := diagnosis.count(s))]
    alarms = diagnosis.count(Severity.ERROR) + diagnosis.count(Severity.WARNING)
    has_gaps = bool(diagnosis.faults or diagnosis.gaps)
    if alarms:
        text = listing(counts) + (" in what could be checked" if has_gaps else "")
    else:
        # No run shows everything, whereas `suture check` reads all that it is given.
        limit = " in what was checked" if diagnosis.processes or has_gaps else ""
        text = ", ".join([f"no errors or warnings{limit}", *counts])
    if failures := _failures(diagnosis):
        text += f"; {_counted([stage for stage, _ in failures])} failed"
    stages = [each.stage for each in _not_reached(diagnosis)]
    if stages:
        text += f"; {_counted(stages)} {'was' if len(stages) == 1 else 'were'} not reached"
    names = [f"{_TITLES.get(n, n)} {v}".strip() for n, v in diagnosis.frameworks.items()]
    return f"{text} ({listing(names)})" if names else text


def _counted(stages: list[str]) -> str:
    return listing([count(stages.count(each), each) for each in sorted(set(stages), reverse=True)])


def _failures(diagnosis: Diagnosis) -> list[tuple[str, Location | None]]:
    failures = diagnosis.summary.failures if diagnosis.summary else []
    return [("save" if isinstance(each, Save) else "export", each.location) for each in failures]


def _not_reached(diagnosis: Diagnosis) -> tuple[Unreached, ...]:
    return diagnosis.summary.not_reached if diagnosis.summary else ()


def caveats(diagnosis: Diagnosis, with_summary: bool = False) -> list[str]:
    """What limits the verdict. `with_summary` leaves out what the summary's lines say."""
    faults = [f"Not checked, through a fault of suture's own: {each}" for each in diagnosis.faults]
    if with_summary and diagnosis.summary is not None:
        return [*diagnosis.remarks, *faults]
    missed = "Not watched" if diagnosis.processes else "Not checked"
    return [
        *diagnosis.remarks,
        *(
            f"Failed: the {stage} at {position(location, diagnosis.sources)}."
            for stage, location in _failures(diagnosis)
            if location is not None
        ),
        *(
            f"Not reached: {each.call} ({position(each.location, diagnosis.sources)})."
            for each in _not_reached(diagnosis)
        ),
        *(f"{missed}: {gap}." for gap in diagnosis.gaps),
        *faults,
    ]
