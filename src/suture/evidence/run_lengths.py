"""How long an optimiser's training is meant to be, which a rehearsal does not run to the end."""

from __future__ import annotations

import ast
import math
from dataclasses import dataclass

from suture.evidence.facets.optimisers import mentions
from suture.evidence.places import call_stack, place
from suture.evidence.process import Process
from suture.probe.evidence.schedules import LightningSchedule, PlannedFit, PlannedLoop
from suture.probe.evidence.stability import Rates
from suture.probe.evidence.steps import EpochLengths, Loader
from suture.probe.evidence.stream import Site
from suture.probe.evidence.totals import StepCount
from suture.probe.evidence.training import Compiled, Fit, Update
from suture.probe.evidence.trials import Shortened
from suture.source.files import span
from suture.source.loops import loops_around


@dataclass(frozen=True)
class RunLength:
    """There are at least so many `steps`, unless the training `may_end_early`.

    They are `exact` if there are no more. `epochs` and `steps_per_epoch` are None if unknown.
    """

    steps: int
    exact: bool = False
    epochs: int | None = None
    steps_per_epoch: int | None = None
    has_epochs: bool = False  # one loop goes through the batches, and another repeats that
    may_end_early: bool = False


@dataclass(frozen=True)
class Loop:
    file: str
    syntax: ast.For | ast.AsyncFor | ast.While
    caller: Site | None  # of its function


def loops_at(process: Process, site: Site | None) -> list[Loop]:
    """The user's loops that were running at a site, outermost first.

    One that goes through a list of words, as in `for phase in ["train", "val"]`, does not count.
    """
    found = []
    for frame in call_stack(site):
        where = place(process.sources, frame)
        if where.source is not None and where.syntax is not None:
            loops = loops_around(where.source, where.syntax)
            found += [
                Loop(frame.file, loop, frame.caller) for loop in loops if not _is_over_words(loop)
            ]
    return found[::-1]


def _is_over_words(loop: ast.stmt) -> bool:
    items = getattr(getattr(loop, "iter", None), "elts", ())
    return bool(items) and all(isinstance(getattr(item, "value", None), str) for item in items)


def was_cut(process: Process) -> bool:
    return any(cut.trains for cut in process.all(Shortened))


def all_steps(process: Process) -> int:
    """Those of every optimiser."""
    return sum(count.steps for count in process.all(StepCount))


def steps_taken(process: Process, optimiser: int) -> RunLength:
    """What was run. It is exact if the script came to its end, and nothing was cut."""
    counts = [count for count in process.all(StepCount) if count.optimiser == optimiser]
    if counts and sum(count.optimisers for count in counts) <= 1:
        is_complete = process.watched_to_the_end and not (process.errors or was_cut(process))
        exact = is_complete and all(count.countable for count in counts)
        return RunLength(sum(count.steps for count in counts), exact)
    # The steps of a sweep are counted together. One rate alone was read at a step of this one.
    records = [rates for rates in process.all(Rates) if rates.optimiser == optimiser]
    return RunLength(max((each.steps[0] for each in records if len(each.steps) == 1), default=0))


def of_loops(process: Process, optimiser: int, loops: list[Loop], since: int) -> RunLength:
    """`loops` are those around the optimiser's step, as they first ran after the record `since`."""
    taken = steps_taken(process, optimiser)
    has_epochs = len(loops) > 1
    lengths = [_iterations(process, loop, since) for loop in loops]
    inner = lengths[1:]
    per_epoch = math.prod(filter(None, inner)) if has_epochs and all(inner) else None
    if not was_cut(process) or not loops:
        epochs = math.ceil(taken.steps / per_epoch) if per_epoch and taken.exact else None
        if not taken.exact or per_epoch is None or taken.steps % per_epoch:
            per_epoch = epochs = None  # a loader's batches are not steps, as under accumulation
        return RunLength(taken.steps, taken.exact, epochs, per_epoch, has_epochs)
    epochs = lengths[0] if has_epochs else None
    busiest = _most_steps_in(process, loops[-1])
    if busiest >= 2 * taken.steps > 0:  # as a WGAN's generator steps once for several of its critic
        planned_steps = math.prod(filter(None, lengths)) * taken.steps // busiest
        return RunLength(max(taken.steps, planned_steps), False, epochs, None, has_epochs, True)
    steps = max(taken.steps, math.prod(filter(None, lengths)))
    leaves = any(isinstance(node, (ast.Break, ast.Return)) for node in ast.walk(loops[0].syntax))
    return RunLength(steps, all(lengths), epochs, per_epoch, has_epochs, leaves)


def _most_steps_in(process: Process, loop: Loop) -> int:
    """The steps of the optimiser that took most, among those that step in a loop."""
    sites = {(each.optimiser, each.site) for each in process.all(Update)}
    inside = {number for number, site in sites if loop in loops_at(process, site)[-1:]}
    return max((steps_taken(process, number).steps for number in inside), default=0)


def _iterations(process: Process, loop: Loop, since: int) -> int | None:
    """How many of a loop's iterations take a step."""
    if isinstance(loop.syntax, ast.While):
        return None
    lines = range(loop.syntax.lineno, span(loop.syntax.iter)[2] + 1)

    def is_here(site: Site | None) -> bool:
        return site is not None and site.file == loop.file and site.line in lines

    later = (each for each in process.all(PlannedLoop) if process.order(each) > since)
    planned = [each for each in later if is_here(each.site)][:2]
    length = planned[-1].length if planned else None
    if length is None:
        loaders = [each for each in process.all(Loader) if each.used and is_here(each.used)]
        own = (each.batches for each in loaders if each.used and each.used.caller == loop.caller)
        length = next(own, None)
    if length is None or (was_cut(process) and not planned):
        return None
    return max(1, length // planned[-1].period) if planned else length


def of_lightning(process: Process, optimiser: int, fit: LightningSchedule) -> RunLength:
    """A rehearsal lowers the trainer's own limits. Only the number of epochs is known as asked."""
    taken = steps_taken(process, optimiser)
    epochs = fit.asked_epochs or fit.epochs
    planned = (epochs or 0) * (fit.steps_per_epoch or 0)
    if fit.max_steps:
        planned = min(planned or fit.max_steps, fit.max_steps)
    steps = taken.steps if taken.exact else max(taken.steps, planned)
    per_epoch = None if was_cut(process) else fit.steps_per_epoch
    return RunLength(steps, taken.exact, epochs, per_epoch, True, not taken.exact)


def of_planned_fit(process: Process, optimiser: int) -> RunLength | None:
    """The first training by Lightning or the `Trainer` with this optimiser, in a rehearsal."""
    update = next((each for each in process.all(Update) if each.optimiser == optimiser), None)
    if update is None:
        return None
    around = list(call_stack(update.site))
    earlier = (
        each for each in process.all(PlannedFit) if process.order(each) < process.order(update)
    )
    fit = next((each for each in reversed(list(earlier)) if each.site in around), None)
    if fit is None:
        return None
    steps = fit.steps or steps_taken(process, optimiser).steps
    stops = mentions(process, "EarlyStopping")
    return RunLength(steps, fit.steps is not None, fit.epochs, None, True, stops)


def of_keras_fit(process: Process, optimiser: int) -> RunLength | None:
    """The first `fit` with this optimiser."""
    models = {each.model for each in process.all(Compiled) if each.optimiser == optimiser}
    fit = next((f for f in process.all(Fit) if f.model in models and f.method == "fit"), None)
    if fit is None:
        return None
    taken = steps_taken(process, optimiser)
    epochs, per_epoch = fit.options.get("epochs", 1), fit.options.get("steps_per_epoch")
    lengths = next((each for each in process.all(EpochLengths) if each.fit == fit.id), None)
    seen = max(lengths.steps, default=1) if lengths else 1
    if lengths is not None and not isinstance(per_epoch, int):
        per_epoch = lengths.batches if was_cut(process) else seen
    if not isinstance(epochs, int) or fit.options.get("initial_epoch"):
        return RunLength(taken.steps, taken.exact, has_epochs=True)
    if not was_cut(process):
        return RunLength(taken.steps, taken.exact, epochs, per_epoch, True)
    steps, stops = epochs * (per_epoch or seen), mentions(process, "EarlyStopping")
    return RunLength(steps, bool(per_epoch), epochs, per_epoch, True, stops)
