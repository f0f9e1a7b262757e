"""How many batches went into an optimiser's steps."""

from __future__ import annotations

import bisect
from dataclasses import replace

from suture.evidence.facets.gradient_flow import gradient_flow
from suture.evidence.facets.optimisers import OptimiserUse, optimiser_uses
from suture.evidence.loss_curves import curves
from suture.evidence.process import Process
from suture.evidence.summary.types import Training
from suture.probe.evidence.process import Ended
from suture.probe.evidence.stream import Site
from suture.probe.evidence.totals import StepCount, WatchedBlock
from suture.probe.evidence.training import Optimiser


def batches_per_step(process: Process, optimiser: int) -> int | None:
    """The most that a closely watched step had."""
    uses = (use for use in process.derived(optimiser_uses) if use.id == optimiser)
    return next((use.batches for use in uses if use.batches_exact), None)


def with_batches(process: Process, use: OptimiserUse, training: Training) -> Training:
    """The first steps may be unlike the rest, so they are compared with the whole run's counts."""
    most, steps = batches_per_step(process, use.id), training.steps
    if _passes_repeat_a_batch(process, use.weights):
        return training
    if steps is not None and (period := _own_period(process, use)):
        return replace(training, steps=steps // period, batches_per_step=most)
    flow = process.derived(gradient_flow)
    watched = {step.batches for step in flow.steps if step.record.optimiser == use.id} - {0}
    even = most if len(watched) < 2 else None
    has_ended = bool(process.all(Ended)) or bool(process.all(WatchedBlock))
    if not (steps and has_ended):
        return replace(training, batches_per_step=even)
    sites = _sites_of_passes(process, use.weights)
    totals = [x.steps[-1] for x in process.derived(curves) if x.site in sites and not x.logged]
    # The last batches of a run may be too few for a step.
    if even and any(total // even != steps for total in totals):
        even = None
    is_known = len(totals) == 1 and _is_only_user(process, use, sites)
    return replace(training, batches_per_step=even, batches=totals[0] if is_known else None)


def _own_period(process: Process, use: OptimiserUse) -> int | None:
    """A Keras optimiser that accumulates is called for each batch, and steps once in so many."""
    made = next(each for each in process.all(Optimiser) if each.id == use.id)
    return made.options.get("gradient_accumulation_steps")


def _sites_of_passes(process: Process, weights: frozenset[int]) -> set[Site | None]:
    """A generator's pass also reaches its critic, but the critic's steps do not apply that."""
    passes = [each for each in process.derived(gradient_flow).passes if each.reached & weights]
    applied = [each for each in passes if each.applied & weights]
    return {each.record.site for each in applied or passes}


def _is_only_user(process: Process, use: OptimiserUse, sites: set[Site | None]) -> bool:
    """Whether no optimiser from another line may have taken some of the batches."""
    others = {
        each.optimiser
        for each in process.all(StepCount)
        if (each.kind, each.site) != (use.kind, use.site)
    }
    uses = [each for each in process.derived(optimiser_uses) if each.id in others]
    return len(uses) == len(others) and all(
        sites.isdisjoint(_sites_of_passes(process, each.weights)) for each in uses
    )


def _passes_repeat_a_batch(process: Process, weights: frozenset[int]) -> bool:
    """Whether one line runs several backward passes on one batch, as an adversarial attack does."""
    flow = process.derived(gradient_flow)
    ends = [process.order(step.record) for step in flow.steps if step.weights & weights]
    model_calls = [call for call in process.calls.values() if call.parent < 0]
    seen = set()
    for each in flow.passes:
        calls = (call for call in model_calls if each.analysis.ancestors.intersection(call.outputs))
        inputs = frozenset(node for call in calls for node in call.inputs)
        step = bisect.bisect(ends, process.order(each.record))
        key = (step, each.record.site, inputs - process.graph.from_weights)
        if each.reached & weights and key[-1]:
            if key in seen:
                return True
            seen.add(key)
    return False
