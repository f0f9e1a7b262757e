"""How two runs differ in the settings of their layers, parameter groups and schedules."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator

from suture.core.phrases import listing
from suture.evidence.facets import Difference, Direction, Facet
from suture.evidence.facets.difference import Runs, at, changed_settings
from suture.evidence.facets.weight_differences import paired_optimisers
from suture.evidence.process import Process
from suture.evidence.summary.training import trained
from suture.evidence.summary.types import line_of
from suture.probe.evidence.dataflow import Layer
from suture.probe.evidence.schedules import ScheduleCurve, ScheduleMade
from suture.probe.evidence.stream import Site

_TOLERANCE = 1e-6


def differences(runs: Runs) -> Iterator[Difference]:
    yield from _layers(runs)
    yield from _groups(runs)
    yield from _schedules(runs)
    yield from _formulas(runs)


def _layers(runs: Runs) -> Iterator[Difference]:
    """Such as the rate of a dropout, which no prediction shows. Like changes share a line."""
    resized = {
        runs.before.weights[earlier].layer
        for later, earlier in runs.identities.weights.items()
        if runs.before.weights[earlier].shape != runs.after.weights[later].shape
    }
    changed: dict[str, list[int]] = defaultdict(list)
    for later, earlier in runs.identities.layers.items():
        old, new = _numbers(runs.before.layers[earlier]), _numbers(runs.after.layers[later])
        for name in sorted(old.keys() & new.keys()):
            if earlier not in resized and not math.isclose(old[name], new[name]):
                changed[f"{name} is {new[name]:g} in {{}}, not {old[name]:g}"].append(earlier)
    for text, layers in changed.items():
        yield from runs.about_layers(Facet.LAYER_SETTINGS, Direction.CHANGED, layers, text)


def _numbers(layer: Layer) -> dict[str, float]:
    """The attributes of the user's own class may as well be state, such as a time."""
    if layer.user_defined:
        return {}
    options = layer.options.items()
    return {name: x for name, x in options if type(x) in (int, float) and name != "seed"}


def _groups(runs: Runs) -> Iterator[Difference]:
    """The facets compare only an optimiser's highest rate."""
    pairing = paired_optimisers(runs)
    # Rates are known by line, and those of one more optimiser there are not another group's.
    shared = {line_of(use.site) for use in (*pairing.lost, *pairing.gained)}
    for old, new in pairing.pairs:
        if not shared.isdisjoint((line_of(old.site), line_of(new.site))):
            continue
        was, now = _first_rates(runs.before, old.site), _first_rates(runs.after, new.site)
        if was and now and was != now and len(was + now) > 2:
            rates = f"{listing(now, len(now))}, not at {listing(was, len(was))}"
            text = f"the parameter groups of {new.kind}{at(new.site)} start at a rate of {rates}"
            yield Difference(Facet.RATE, Direction.CHANGED, text)


def _first_rates(process: Process, optimiser: Site | None) -> list[str]:
    """Each once, since groups that differ only in their weight decay share a rate."""
    own = (each for each in trained(process) if each.location == line_of(optimiser))
    rates = {rate.first for each in own for rate in each.group_rates or (each.rate,) if rate}
    return [f"{rate:.4g}" for rate in sorted(rates)]


def _schedules(runs: Runs) -> Iterator[Difference]:
    """A rehearsal ends before most of them have changed the rate."""
    pairing = runs.identities.pair(
        runs.before.all(ScheduleMade),
        runs.after.all(ScheduleMade),
        lambda made: made.site,
        lambda made, origin: (origin, made.kind),
        lambda made, origin: made.kind,
        lambda made, origin: None,
    )
    for old, new in pairing.pairs:
        if old.kind == new.kind:
            yield from changed_settings(Facet.RATE, _title(new), old.options, new.options)
        else:
            yield Difference(Facet.RATE, Direction.CHANGED, f"{_title(new)} replaces {old.kind}")
    if runs.new.finished:
        for made in pairing.lost:
            yield Difference(Facet.RATE, Direction.LOST, f"the schedule {_title(made)} is gone")
    if runs.old.finished:
        for made in pairing.gained:
            yield Difference(Facet.RATE, Direction.GAINED, f"the schedule {_title(made)} is new")


def _title(made: ScheduleMade) -> str:
    return f"{made.kind}{at(made.site)}"


def _formulas(runs: Runs) -> Iterator[Difference]:
    pairing = runs.identities.pair(
        runs.before.all(ScheduleCurve), runs.after.all(ScheduleCurve), lambda curve: curve.site
    )
    for old, new in pairing.pairs:
        for position, was, now in zip(new.positions, old.factors, new.factors, strict=False):
            if not math.isclose(was, now, rel_tol=_TOLERANCE, abs_tol=_TOLERANCE**2):
                name = f"the formula of the schedule{at(new.site)}"
                text = f"{name} gives {now:.4g} for {position:,}, not {was:.4g}"
                yield Difference(Facet.RATE, Direction.CHANGED, text)
                break
