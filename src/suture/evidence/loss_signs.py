"""Finds the terms of a loss that fall without limit: what cannot be negative, subtracted."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from suture.evidence.graph import Graph
from suture.evidence.loss_curves import Curve, curves, objectives_of
from suture.evidence.objectives import BINARY, ONE_HOT, SPARSE, objectives
from suture.evidence.operations import operation_name, same_value_input, scalar_operand
from suture.evidence.places import same_line
from suture.evidence.process import Process
from suture.probe.evidence.dataflow import Node
from suture.probe.evidence.losses import LossCall

_SUMS = ("add", "addn", "sum", "mean", "reducemean")
_NEVER_NEGATIVE = {
    *("square", "squareddifference", "exp", "abs", "norm", "linalgvectornorm"),
    *("mseloss", "l1loss", "smoothl1loss", "huberloss", "crossentropy", "binarycrossentropy"),
    "binarycrossentropywithlogits",
}
_MAX_TERMS = 200
_MIN_STEPS = 10
_ROUNDING = 1e-3
_RUNAWAY = 10  # times the size of the first loss, below zero
_LATE_FALL = 0.2  # of the whole fall; less in the second half is a curve that has levelled off


@dataclass(frozen=True)
class Term:
    """A node that the loss is linear in. `negated_by` last turned its sign."""

    node: Node
    sign: int
    negated_by: Node | None = None


def terms_of(process: Process, curve: Curve) -> list[Term]:
    """The terms of the loss in its first recorded step."""
    passes = curve.phase.passes if curve.phase else []
    first = next((each for each in passes if same_line(each.backward.site, curve.site)), None)
    first = first or (passes[0] if passes and curve.phase and curve.phase.fit else None)
    return linear_terms(process, first.backward.losses if first else [])


def linear_terms(process: Process, losses: list[int]) -> list[Term]:
    """The terms that these nodes are a weighted sum of."""
    graph, whole = process.graph, {call.result for call in process.all(LossCall)}
    waiting = [Term(graph[loss], 1) for loss in losses if loss in graph.nodes]
    found: list[Term] = []
    for _ in range(_MAX_TERMS):
        if not waiting:
            break
        term = waiting.pop()
        parts = [] if term.node.id in whole else list(_linear_parts(graph, term.node))
        found += [] if parts else [term]
        for number, sign in parts:
            if number in graph.from_weights:
                negated_by = term.node if sign < 0 else term.negated_by
                waiting.append(Term(graph[number], term.sign * sign, negated_by))
    return found


def _linear_parts(graph: Graph, node: Node) -> Iterator[tuple[int, int]]:
    """The inputs that a node is linear in, and the sign of each one's factor."""
    name, inputs = operation_name(node), graph.inputs(node.id)
    same = same_value_input(graph, node)
    if same is not None:
        yield same.id, 1
    elif name in _SUMS and "alpha" not in node.args:
        yield from ((number, 1) for number in inputs)
    elif name in ("neg", "rsub"):
        yield from zip(inputs, (-1, 1), strict=False)
    elif name == "sub" and "alpha" not in node.args:
        yield from zip(inputs, (1, -1), strict=False)
    elif name in ("mul", "div") and inputs:
        for position in (1, 0) if name == "mul" and len(inputs) > 1 else (1,):
            factor = scalar_operand(graph, node, position)
            if factor:
                yield inputs[1 - position], 1 if factor > 0 else -1
                return


def is_square(graph: Graph, node: Node) -> bool:
    name, inputs = operation_name(node), graph.inputs(node.id)
    if name in ("pow", "integerpow"):
        return scalar_operand(graph, node, 1, "y", "exponent") == 2
    return name == "square" or (name == "mul" and len(inputs) == 2 and inputs[0] == inputs[1])


def subtracted(graph: Graph, terms: list[Term]) -> list[Term]:
    """The terms that cannot be negative, and that the loss gains from making larger."""
    return [
        term
        for term in terms
        if term.sign < 0
        and (operation_name(term.node) in _NEVER_NEGATIVE or is_square(graph, term.node))
    ]


def negated_kl(graph: Graph, terms: list[Term]) -> Term | None:
    """The `exp` of `log_var - mean**2 - exp(log_var)`, which is a KL divergence negated."""
    falling = subtracted(graph, terms)
    if not any(is_square(graph, term.node) for term in falling):
        return None
    added = {term.node.id for term in terms if term.sign > 0}
    exponentials = (term for term in falling if operation_name(term.node) == "exp")
    return next((t for t in exponentials if added.intersection(graph.inputs(t.node.id))), None)


def runs_away(curve: Curve) -> bool:
    """Whether the loss ends far below zero, and was still falling in the second half."""
    values = curve.finite_values
    if len(values) < _MIN_STEPS:
        return False
    first, middle, last = values[0], values[len(values) // 2], values[-1]
    is_falling = middle - last > _LATE_FALL * (first - last)
    return is_falling and last < -_RUNAWAY * max(abs(first), 0.1)


def negative_cross_entropy(process: Process) -> Curve | None:
    """A sum of cross-entropies that ends below zero: its labels or outputs are out of range."""
    for curve in (each for each in process.derived(curves) if each.end < -_ROUNDING):
        fit = curve.phase.fit if curve.phase else None
        # A later `fit` of a model reuses the step that the first one traced.
        found = objectives_of(process, curve) or [
            each
            for each in process.derived(objectives)
            if fit and each.fit and each.fit.model == fit.model
        ]
        entropies = [each for each in found if each.family in (BINARY, ONE_HOT, SPARSE)]
        results = {each.call.result for each in entropies if each.call}
        terms = terms_of(process, curve)
        is_their_sum = terms and all(each.sign > 0 and each.node.id in results for each in terms)
        is_compiled = found and found == entropies and all(each.fit for each in found)
        if is_their_sum or is_compiled:
            return curve
    return None


def falling_term(process: Process, curve: Curve) -> Term | None:
    """The term that leaves the loss of one network with no floor."""
    if not _trains_one_network(process, curve):
        return None
    terms = terms_of(process, curve)
    falling = subtracted(process.graph, terms) if runs_away(curve) else []
    largest = max(falling, key=lambda term: term.node.high or 0, default=None)
    return negated_kl(process.graph, terms) or largest


def _trains_one_network(process: Process, curve: Curve) -> bool:
    phase = curve.phase
    if phase is None or len(phase.optimisers) > 1:
        return False
    if any(optimiser.options.get("maximize") for optimiser in phase.optimisers):
        return False
    weights = (process.weights.get(number) for number in phase.optimised)
    return any(weight is not None and weight.layer >= 0 for weight in weights)
