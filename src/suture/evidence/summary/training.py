"""What trained: the weights, steps and rate of each optimiser, and the course of each loss."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from dataclasses import replace

from suture.evidence.facets.optimisers import optimiser_uses
from suture.evidence.loss_curves import curves, logged_as
from suture.evidence.phases import phases
from suture.evidence.process import Process
from suture.evidence.summary.batches import with_batches
from suture.evidence.summary.rates import rates
from suture.evidence.summary.types import Loss, Training, line_of
from suture.probe.evidence.stream import Site
from suture.probe.evidence.totals import StepCount
from suture.probe.evidence.training import Backward, Optimiser, Update

_SCALING = re.compile(r"_*[ir]?(mul|div|true_?div(ide)?|realdiv)_*", re.IGNORECASE)
# Keras lists a batch norm's statistics and a dropout's seed among a model's weights.
_STATE_NAMES = ("moving_mean", "moving_variance", "seed_generator", "_rng", "_state_var")


def trained(process: Process) -> tuple[Training, ...]:
    counts: dict[tuple[str, Site | None], list[StepCount]] = defaultdict(list)
    for count in process.all(StepCount):
        counts[count.kind, count.site].append(count)
    found = [_counted(process, parts) for parts in counts.values()]
    updated = {update.optimiser for update in process.all(Update)}
    uncounted = {
        (made.kind, made.site): made
        for made in reversed(process.all(Optimiser))
        if made.id in updated and (made.kind, made.site) not in counts
    }
    for made in reversed(uncounted.values()):
        found.append(Training(made.kind, line_of(made.site), *_weight_counts(process, made.id)))
    return tuple(found or _without_optimiser(process))


def _counted(process: Process, parts: list[StepCount]) -> Training:
    first = parts[0]
    steps = sum(part.steps for part in parts) if all(part.countable for part in parts) else None
    optimisers = max(1, sum(part.optimisers for part in parts))
    rate, groups = rates(process, parts, steps if optimisers == 1 else None)
    weights = _weight_counts(process, first.optimiser)
    training = Training(
        first.kind, line_of(first.site), *weights, steps, optimisers, rate, group_rates=groups
    )
    for use in process.derived(optimiser_uses):
        if use.id == first.optimiser:
            # A limit of infinity only measures the norm.
            clipped = any(clip and clip.limit != math.inf for clip in use.clipping)
            return with_batches(process, use, replace(training, clipped=clipped))
    return training


def _without_optimiser(process: Process) -> list[Training]:
    passes = [backward for backward in process.all(Backward) if not backward.failed]
    if not passes:
        return []
    fed = set().union(*(phase.with_gradient for phase in process.derived(phases)))
    return [Training("", line_of(passes[0].site), len(fed) or None, optimisers=0)]


def _weight_counts(process: Process, optimiser: int) -> tuple[int | None, int | None, int]:
    """How many weights it trains, how many their models have, and how many of those are frozen."""
    held: set[int] = set()
    fed: set[int] = set()
    in_loss: set[int] = set()  # unlike the counters that Keras keeps in a model
    for phase in process.derived(phases):
        in_loss.update(*(process.graph.weights_among(each.ancestors) for each in phase.passes))
        for update in phase.updates:
            if update.optimiser == optimiser:
                held.update(update.weights)
                fed.update(phase.with_gradient.intersection(update.weights))
    if not held:
        return None, None, 0
    given = (made.weights for made in process.all(Optimiser) if made.id == optimiser)
    # The seed of a dropout that a layer builds belongs to that layer, but has no name in it.
    named = {number for number in _weights_of_models(process, held) if process.weights[number].name}
    others = (named & in_loss).union(*given) - held
    known = [process.weights[number] for number in others if number in process.weights]
    known = [weight for weight in known if not any(name in weight.name for name in _STATE_NAMES)]
    return len(fed), len(held) + len(known), sum(not weight.trainable for weight in known)


def _weights_of_models(process: Process, weights: set[int]) -> set[int]:
    """All the weights that ran in the outermost models which these weights belong to."""
    parts: dict[int, set[int]] = defaultdict(set)
    for call in process.calls.values():
        *_, outermost = process.calls_around(call.id)
        parts[outermost.layer].add(call.layer)
    owners = {process.weights[number].layer for number in weights if number in process.weights}
    layers = set().union(*(layers for layers in parts.values() if not layers.isdisjoint(owners)))
    return {weight.id for weight in process.weights.values() if weight.layer in layers}


def losses(process: Process) -> tuple[Loss, ...]:
    found = []
    for curve in process.derived(curves):
        if logged_as(process, curve):
            continue
        is_finite = all(map(math.isfinite, curve.values))
        last = curve.end if is_finite else curve.values[-1]
        first_bad, scaled = curve.first_non_finite_step, _is_scaled(process, curve.site)
        found.append(
            Loss(line_of(curve.site), curve.start, last, curve.steps[-1], first_bad, scaled)
        )
    return tuple(found)


def _is_scaled(process: Process, site: Site | None) -> bool:
    """Whether a backward pass is given a multiple of the loss, which the script may not print."""
    graph = process.graph
    passes = (each for each in process.all(Backward) if each.site == site and not each.traced)
    for number in next((each.losses for each in passes), ()):
        if number in graph.nodes and _SCALING.fullmatch(graph[number].op):
            node = graph[number]
            return (
                len(graph.from_weights.intersection(node.inputs)) == 1
                and 1 not in node.args.values()
            )
    return False
