"""Whether something worked in place of a save or an export that failed."""

from __future__ import annotations

import ast
from collections.abc import Sequence

from suture.evidence.places import call_stack
from suture.evidence.process import Process
from suture.probe.evidence import exports
from suture.probe.evidence.exports import Export
from suture.probe.evidence.saving import Dumped, Saved
from suture.probe.evidence.stream import Site

Attempt = Saved | Dumped | Export

# Ways to the same format as another way.
_SAME_FORMAT = {exports.SCRIPT: exports.TRACE, exports.SUTURE: exports.ONNX}


def is_recovered(process: Process, failure: Attempt) -> bool:
    """Whether a later call wrote the same file, or worked in the handler of the exception."""
    attempts: Sequence[Attempt] = process.all(Export)
    if not isinstance(failure, Export):
        attempts = [*process.all(Saved), *process.all(Dumped)]
    later = [each for each in attempts if process.order(each) > process.order(failure)]
    handlers = _handlers_around(process, failure.site)
    return any(
        _target(each) == _target(failure) or not handlers.isdisjoint(_lines(each.site))
        for each in later
        if not (each.error if isinstance(each, Saved) else each.failed)
    )


def _target(attempt: Attempt) -> object:
    if isinstance(attempt, Export):
        return attempt.file or (_SAME_FORMAT.get(attempt.how, attempt.how), attempt.kind)
    return attempt.path or attempt.site


def _lines(site: Site | None) -> set[tuple[str, int]]:
    return {(each.file, each.line) for each in call_stack(site)}


def _handlers_around(process: Process, site: Site | None) -> set[tuple[str, int]]:
    """The lines of the `except` clauses that an exception from this site can reach."""
    found: set[tuple[str, int]] = set()
    for file, line in _lines(site):
        source = process.sources.text(file)
        for node in source.nodes(ast.Try) if source else ():
            if node.handlers and node.lineno <= line < node.handlers[0].lineno:
                first, last = node.handlers[0].lineno, node.handlers[-1].end_lineno or 0
                found.update((file, number) for number in range(first, last + 1))
    return found
