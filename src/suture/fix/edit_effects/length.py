"""How two runs differ in how long they would train without a rehearsal's cuts."""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Iterator

from suture.core.phrases import count
from suture.evidence import run_lengths
from suture.evidence.facets import Difference, Direction, Facet
from suture.evidence.facets.difference import Runs, at
from suture.evidence.facets.weight_differences import paired_optimisers
from suture.evidence.process import Process
from suture.evidence.run_lengths import Loop, RunLength
from suture.probe.evidence.stream import Site
from suture.probe.evidence.training import Optimiser, Update
from suture.source.syntax import FUNCTIONS, LOOPS, ancestors, enclosing


def differences(runs: Runs) -> Iterator[Difference]:
    if not (runs.old.finished and runs.new.finished):
        return
    for name, old, new in _lengths(runs):
        if old.exact and new.exact:
            if old.steps != new.steps:
                text = f"{name} is set to take {_steps(new)}, not {_steps(old)}"
                yield Difference(Facet.LENGTH, Direction.CHANGED, text, by_chance=True)
        elif old.epochs and new.epochs and old.epochs != new.epochs:
            text = f"{name} is set to train for {count(new.epochs, 'epoch')}, not {old.epochs:,}"
            yield Difference(Facet.LENGTH, Direction.CHANGED, text)
    if runs.old.trained and runs.new.trained:
        yield from _early_exits(runs)


def unknown(runs: Runs) -> Iterator[str]:
    """As with a `while` loop, a `break`, a generator of batches, or an early stop."""
    is_cut = run_lengths.was_cut(runs.before) or run_lengths.was_cut(runs.after)
    known = [x.exact and not x.may_end_early for _, *both in _lengths(runs) for x in both]
    has_exits = _exits(runs.before) or _exits(runs.after)
    if is_cut and (has_exits or not (known and all(known))):
        yield "the number of steps in a full run, which the rehearsals do not show"


def _lengths(runs: Runs) -> Iterator[tuple[str, RunLength, RunLength]]:
    for old, new in paired_optimisers(runs).pairs:
        name = f"{new.kind}{at(new.site)}"
        yield name, _length(runs.before, old.id), _length(runs.after, new.id)


def _length(process: Process, optimiser: int) -> RunLength:
    made = next(each for each in process.all(Optimiser) if each.id == optimiser)
    return (
        run_lengths.of_keras_fit(process, optimiser)
        or run_lengths.of_planned_fit(process, optimiser)
        or run_lengths.of_loops(process, optimiser, _loops(process, made), process.order(made))
    )


def _loops(process: Process, made: Optimiser) -> list[Loop]:
    """Those around an optimiser's step. One that makes it anew, as for each fold, is left out."""
    site = next((each.site for each in process.all(Update) if each.optimiser == made.id), None)
    around_it = run_lengths.loops_at(process, made.site)
    return [loop for loop in run_lengths.loops_at(process, site) if loop not in around_it]


def _steps(length: RunLength) -> str:
    steps = count(length.steps, "step")
    return f"{steps} in {count(length.epochs, 'epoch')}" if length.epochs else steps


def _early_exits(runs: Runs) -> Iterator[Difference]:
    """A cut comes before most of them, so they are read from the source."""
    old, new = _exits(runs.before), _exits(runs.after)
    lost = Counter(numbers for numbers, _ in old) - Counter(numbers for numbers, _ in new)
    gained = Counter(numbers for numbers, _ in new) - Counter(numbers for numbers, _ in old)
    for exits, changed, direction, verb in (
        (old, lost, Direction.LOST, "no longer"),
        (new, gained, Direction.GAINED, "now"),
    ):
        for numbers, described in exits:
            if numbers in changed:
                yield Difference(
                    Facet.LENGTH, direction, f"a training loop {verb} ends {described}"
                )


def _exits(process: Process) -> list[tuple[tuple[float, ...], str]]:
    """Each `break` and `return`, known by the numbers in its conditions, since names may change."""
    found = []
    for loop in (loop for made in process.all(Optimiser) for loop in _loops(process, made)):
        source = process.sources.get(loop.file)
        if source is None:
            continue
        for node in ast.walk(loop.syntax):
            if not isinstance(node, (ast.Break, ast.Return)):
                continue
            if enclosing(source, node, *LOOPS, *FUNCTIONS) is not loop.syntax:
                continue
            around = list(ancestors(source, node))
            tests = [x.test for x in around[: around.index(loop.syntax)] if isinstance(x, ast.If)]
            values = (getattr(part, "value", None) for test in tests for part in ast.walk(test))
            numbers = tuple(sorted(value for value in values if isinstance(value, (int, float))))
            when = f"if {ast.unparse(tests[0])}" if tests else "in its first round"
            found.append((numbers, when + at(Site(loop.file, node.lineno))))
    return list(dict.fromkeys(found))
