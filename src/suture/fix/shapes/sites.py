"""Where the recorded operations ran: on which lines, and in which calls of a model."""

from __future__ import annotations

import ast
from collections.abc import Iterable

from suture.evidence.places import call_stack
from suture.evidence.process import Process
from suture.probe.evidence.dataflow import Call
from suture.probe.evidence.stream import Site
from suture.source.files import Source
from suture.source.syntax import line_range


def is_at(site: Site | None, source: Source, node: ast.AST) -> bool:
    return site is not None and site.file == source.path and site.line in line_range(source, node)


def lines_of(sites: Iterable[Site | None]) -> set[tuple[str, int]]:
    """The lines that were running at these sites."""
    return {(frame.file, frame.line) for site in sites for frame in call_stack(site)}


def is_on(lines: set[tuple[str, int]], source: Source, node: ast.AST) -> bool:
    return any((source.path, line) in lines for line in line_range(source, node))


def model_calls(process: Process) -> list[Call]:
    """The outermost calls, but for those of a loss."""
    outermost = (call for call in process.calls.values() if call.parent < 0)
    return [call for call in outermost if process.layers[call.layer].role != "loss"]
