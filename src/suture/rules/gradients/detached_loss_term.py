"""A term is added to the loss as a constant, so it changes the printed value and nothing else.

The term was computed from weights that train, and then passed through `.item()`, `detach`, NumPy or
an operation with no gradient. The other terms still train those weights, so the loss still falls.
So it does if a term reaches the weights that step only through a distribution's `sample`, as when
an actor is to raise a critic's value of its action. That takes `rsample`.

## Faulty

```python
import torch

model = torch.nn.Linear(8, 1)
optimiser = torch.optim.SGD(model.parameters(), lr=0.1)
for x in torch.randn(5, 16, 8):
    error = (model(x) - x[:, :1]).square().mean()
    sparsity = model.weight.abs().sum()
    loss = error + 0.1 * sparsity.item()
    optimiser.zero_grad()
    loss.backward()
    optimiser.step()
```

## Repaired

```python
import torch

model = torch.nn.Linear(8, 1)
optimiser = torch.optim.SGD(model.parameters(), lr=0.1)
for x in torch.randn(5, 16, 8):
    error = (model(x) - x[:, :1]).square().mean()
    sparsity = model.weight.abs().sum()
    loss = error + 0.1 * sparsity
    optimiser.zero_grad()
    loss.backward()
    optimiser.step()
```
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass

from suture.core.edit import Repair, as_choices
from suture.core.finding import Finding, Severity, Stage
from suture.evidence.graph import Graph, size
from suture.evidence.phases import ADDING_OPS, BackwardPass, Phase, phases
from suture.evidence.places import Place, node_place, same_line
from suture.evidence.process import Process
from suture.evidence.scopes import scope_of
from suture.probe.evidence import dataflow as flow
from suture.probe.evidence.dataflow import Node
from suture.proofs.permits import RECONNECTED_WEIGHTS
from suture.proofs.training import with_loss_trend
from suture.proofs.trial import Trial, Unproved
from suture.rules.gradients.helpers.cuts import first_cuts
from suture.rules.gradients.helpers.keep_in_graph import keep_in_graph
from suture.rules.gradients.helpers.passes import all_passes, nodes_with_gradient
from suture.rules.gradients.helpers.sampled_terms import samples_cutting_terms
from suture.rules.rule import Rule
from suture.source.names import imported_modules

# Operations that scale or cast a term of the loss, in each framework's spelling.
_SCALING = re.compile(
    r"_*r?(mul|true_?div|div|realdiv|neg|cast|identity|to|float)_*", re.IGNORECASE
)
# Later passes of a phase repeat the first ones. Two cover a step with two losses, as in a GAN.
_PASSES_EXAMINED = 2
# How far before an addition to look for the `.item()` on its line. A line makes few nodes.
_MAX_NODES_BACK = 15


@dataclass(frozen=True)
class DetachedTerm:
    """`place` is the operation that makes the term a constant."""

    place: Place
    is_sampled: bool = False


def find(process: Process) -> Iterator[Finding[DetachedTerm]]:
    graph = process.graph
    for phase in process.derived(phases):
        with_gradient = {number for each in phase.passes for number in nodes_with_gradient(each)}
        for backward_pass in phase.passes[:_PASSES_EXAMINED]:
            additions = _loss_additions(graph, backward_pass)
            tensors = _detached_tensors(graph, phase, backward_pass, additions)
            for node in [*tensors, *_python_numbers(graph, additions)]:
                where = node_place(process, node)
                # If the term has a gradient too, as in `x - x.detach()`, the detach is deliberate.
                if where is None or not with_gradient.isdisjoint(_before_detaching(graph, node)):
                    continue
                yield RULE.finding(
                    Severity.WARNING,
                    where.location,
                    f"{where.quoted_name(node.op)} turns a term of the loss into a constant",
                    label="the term changes the loss, and trains nothing",
                    help="add the tensor itself, computed with the framework's operations",
                    scope=scope_of(process, backward_pass),
                    details=DetachedTerm(where),
                )
        for backward_pass, node in samples_cutting_terms(process, phase):
            if where := node_place(process, node):
                yield RULE.finding(
                    Severity.WARNING,
                    where.location,
                    f"{where.quoted_name(node.op)} turns a term of the loss into a constant",
                    label="through it, the term trains none of the weights that the step updates",
                    help="draw with `rsample`, which passes the gradient on",
                    scope=scope_of(process, backward_pass),
                    details=DetachedTerm(where, is_sampled=True),
                )


def _loss_additions(graph: Graph, backward_pass: BackwardPass) -> list[Node]:
    """The additions of scalars that make up the loss, found through any constant factors."""

    def terms(number: int) -> list[int]:
        node = graph[number]
        if not (ADDING_OPS.fullmatch(node.op) or _scales_by_constant(graph, node)):
            return []
        scalars = [source for source in node.inputs if size(graph[source]) == 1]
        return [source for source in scalars if source in backward_pass.live]

    nodes = [graph[number] for number in sorted(graph.reach(backward_pass.backward.losses, terms))]
    return [node for node in nodes if ADDING_OPS.fullmatch(node.op) and size(node) == 1]


def _scales_by_constant(graph: Graph, node: Node) -> bool:
    if not _SCALING.fullmatch(node.op):
        return False
    return len(graph.from_weights.intersection(node.inputs)) == 1


def _detached_tensors(
    graph: Graph, phase: Phase, backward_pass: BackwardPass, additions: list[Node]
) -> Iterator[Node]:
    """The operations that detach or copy a whole term, which comes from weights that train."""
    backward = backward_pass.backward

    def differentiable_inputs(number: int) -> list[int]:
        return [source for source, stop in graph.edges(number, backward) if not stop]

    terms = {number for addition in additions for number in addition.inputs}
    for term in terms & graph.from_weights:
        if graph.weights_among(graph.reach([term], differentiable_inputs)):
            continue  # the term trains some weight
        cuts = first_cuts(
            graph, backward, graph.ancestors([term]), phase.with_gradient & phase.optimised
        )
        if len(cuts) != 1:
            continue
        # A target, a baseline or a logged metric is a constant by design, but a finished scalar
        # term is not.
        if cuts[0].reason in (flow.DETACHED, flow.COPIED) and size(cuts[0].node) == 1:
            yield cuts[0].node


def _python_numbers(graph: Graph, additions: list[Node]) -> Iterator[Node]:
    """The operations that make a Python number on the same line that adds a number to the loss."""
    for addition in additions:
        has_constant_input = any(graph[n].op in (flow.HOST, flow.DATA) for n in addition.inputs)
        if not (len(addition.inputs) == 1 or has_constant_input):
            continue
        earliest = max(addition.id - _MAX_NODES_BACK, 1)
        for number in reversed(range(earliest, addition.id)):
            node = graph.nodes.get(number)
            # A truth value is a test, such as a distribution makes of its arguments.
            is_number = node is not None and flow.ESCAPED in node.stops and node.op != "__bool__"
            if node and is_number and same_line(node.site, addition.site):
                yield node


def _before_detaching(graph: Graph, node: Node) -> list[int]:
    """The inputs of the first operation in a chain such as `.detach().item()`."""
    while flow.DETACHED in graph[node.inputs[0]].stops:
        node = graph[node.inputs[0]]
    return node.inputs


def repairs(finding: Finding[DetachedTerm], process: Process) -> Iterator[Repair]:
    where = finding.details.place
    if finding.details.is_sampled:
        return
    if where.source is not None and isinstance(where.syntax, ast.expr):
        is_torch = "tensorflow" not in imported_modules(where.source)
        choice = "the term may be meant to train, or only to be shown"
        yield from as_choices(keep_in_graph(where.source, where.syntax, is_torch), choice)


def prove(trial: Trial[DetachedTerm]) -> str:
    if _most_nodes_with_gradient(trial.after) <= _most_nodes_with_gradient(trial.before):
        raise Unproved("the gradient still does not pass through the term")
    return with_loss_trend("the gradient now passes through the term", trial.after)


def _most_nodes_with_gradient(process: Process) -> int:
    return max((len(nodes_with_gradient(each)) for each in all_passes(process)), default=0)


RULE = Rule[DetachedTerm](
    "detached-loss-term",
    Stage.TRAIN,
    __doc__,
    in_run=find,
    repairs=repairs,
    proof=prove,
    may_change=RECONNECTED_WEIGHTS,
)
