"""A loss combines a column of shape (N, 1) with a row of shape (N,), and so compares every pair.

The result is (N, N): each prediction is compared with all the labels of the batch, and the model
learns their mean. The loss falls, and nothing is raised. This is found in the frameworks' losses
and in those that you write out. An axis that is added on the same line, as in `a[:, None] - b`, is
taken to be deliberate. PyTorch's binary cross-entropies refuse such shapes, which is reported here
too.

## Faulty

```python
import torch

x = torch.randn(64, 3)
y = x.sum(dim=1)
model = torch.nn.Linear(3, 1)
optimiser = torch.optim.SGD(model.parameters(), lr=0.1)
((model(x) - y) ** 2).mean().backward()
optimiser.step()
```

## Repaired

```python
import torch

x = torch.randn(64, 3)
y = x.sum(dim=1)
model = torch.nn.Linear(3, 1)
optimiser = torch.optim.SGD(model.parameters(), lr=0.1)
((model(x).squeeze(-1) - y) ** 2).mean().backward()
optimiser.step()
```
"""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass

from suture.core.edit import Repair
from suture.core.facets import Facet, alters
from suture.core.finding import Finding, Severity, Stage
from suture.core.phrases import shape
from suture.edits.editing import Uneditable
from suture.evidence.graph import Graph
from suture.evidence.objectives import Objective, nodes_after_the_model, objectives
from suture.evidence.operations import operation_name, same_value_chain
from suture.evidence.places import Place, node_place, same_line
from suture.evidence.process import Process
from suture.evidence.scopes import scope_of
from suture.frameworks.errors import losses as wordings
from suture.probe.evidence.dataflow import Node
from suture.probe.evidence.training import Backward
from suture.proofs.training import prove_loss_falls
from suture.proofs.trial import Trial, Unproved
from suture.rules.losses.helpers.expression_edits import call_function, call_method
from suture.rules.losses.helpers.label_mismatch import with_mismatch
from suture.rules.losses.helpers.labels import is_column_and_row
from suture.rules.losses.helpers.loss_edits import loss_arguments
from suture.rules.losses.helpers.mismatch import Mismatch
from suture.rules.rule import Rule
from suture.source.files import Source
from suture.source.names import imported_modules
from suture.source.syntax import last_name

_OPERATORS = {"sub": ast.Sub, "mul": ast.Mult, "add": ast.Add, "div": ast.Div}
_BROADCASTING = (*_OPERATORS, "squareddifference")
_AXIS_ADDING = ("unsqueeze", "index", "view", "reshape")
# Kernels and ranking losses pass their matrix of pairs through one of these.
_PAIRWISE_USES = ("min", "max", "amin", "amax", "logsumexp", "softmax", "matmul", "exp")
_REMEDY = "give both the same shape, for example by squeezing the column's last axis"


@dataclass(frozen=True)
class InLoss:
    """One of the frameworks' losses gets the column and the row."""

    objective: Objective


@dataclass(frozen=True)
class InOperation:
    """The user's own arithmetic combines them. `column_index` says which operand is the column."""

    node: Node
    place: Place
    column_index: int


Details = InLoss | InOperation


def find(process: Process) -> Iterator[Finding[Details]]:
    yield from _in_losses(process)
    yield from _in_operations(process)


def _in_losses(process: Process) -> Iterator[Finding[Details]]:
    for objective, _ in with_mismatch(process, Mismatch.COLUMN_AGAINST_ROW):
        output, labels = shape(objective.shape), shape(objective.labels.shape)
        message = f"{objective.title} gets output {output} and labels {labels}"
        yield RULE.finding(
            Severity.ERROR,
            objective.applied.location,
            message if objective.crashed else f"{message}, and compares every pair",
            help=_REMEDY,
            crash=objective.crashed,
            scope=scope_of(process, objective),
            details=InLoss(objective),
        )


def _in_operations(process: Process) -> Iterator[Finding[Details]]:
    graph = process.graph
    for number in sorted(process.derived(nodes_after_the_model) | _label_arithmetic(process)):
        node = graph[number]
        column_index = _accidental_column(graph, node)
        if column_index is None:
            continue
        where = node_place(process, node)
        if where is None:
            continue
        first, second = (shape(graph[source].shape) for source in graph.inputs(number))
        yield RULE.finding(
            Severity.ERROR,
            where.location,
            f"{first} and {second} broadcast to {shape(node.shape)}, which pairs each example "
            "with every other",
            help=_REMEDY,
            variant="operation",
            scope=scope_of(process, node),
            details=InOperation(node, where, column_index),
        )


def _label_arithmetic(process: Process) -> set[int]:
    """The nodes that compute a loss's labels, as in Q-learning, where the same fault can occur."""
    graph = process.graph

    def operands(number: int) -> list[int]:
        return graph.inputs(number) if operation_name(graph[number]) in _OPERATORS else []

    labels = [objective.call.labels for objective in process.derived(objectives) if objective.call]
    return graph.reach(labels, operands)


def _accidental_column(graph: Graph, node: Node) -> int | None:
    """The index of the operand that is a column, if the node pairs all examples by accident."""
    operands = [graph[source] for source in graph.inputs(node.id)]
    if (
        operation_name(node) not in _BROADCASTING
        or len(operands) != 2
        or len(node.shape or ()) != 2
    ):
        return None
    first, second = (operand.shape or [] for operand in operands)
    if not is_column_and_row(first, second) or first[0] != second[0] or first[0] == 1:
        return None
    column_index = 0 if len(first) > len(second) else 1
    column, row = operands[column_index], operands[1 - column_index]
    return None if _is_deliberate(graph, node, column, row) else column_index


def _is_deliberate(graph: Graph, node: Node, column: Node, row: Node) -> bool:
    if (
        same_value_chain(graph, column, subsets=True)[-1]
        is same_value_chain(graph, row, subsets=True)[-1]
    ):
        return True  # the distances within one batch
    if column.id not in graph.from_data or row.id not in graph.from_data:
        return True  # the distances to a fixed grid
    if _adds_axis_to_vector(graph, column) and same_line(column.site, node.site):
        return True

    def consumers_of_pairs(number: int) -> list[int]:
        return graph.consumers[number] if graph[number].shape == node.shape else []

    later = graph.reach([node.id], consumers_of_pairs)
    return any(operation_name(graph[number]) in _PAIRWISE_USES for number in later)


def _adds_axis_to_vector(graph: Graph, node: Node) -> bool:
    inputs = graph.inputs(node.id)
    if operation_name(node) not in _AXIS_ADDING or not inputs:
        return False
    return len(graph[inputs[0]].shape or ()) == 1


def repairs(finding: Finding[Details], process: Process) -> Iterator[Repair]:
    match finding.details:
        case InLoss(objective):
            source, output, labels = loss_arguments(objective)
            column = output if len(objective.shape) > len(objective.labels.shape) else labels
            yield _squeeze(source, column, is_torch=objective.framework == "torch")
        case InOperation(node, where, column_index):
            source, operands = _operands_in_source(where, node)
            # TensorFlow's operations have capitalised names.
            yield _squeeze(source, operands[column_index], is_torch=node.op.islower())


def _squeeze(source: Source, column: ast.expr, is_torch: bool) -> Repair:
    modules = imported_modules(source)
    if is_torch and "keras" not in modules:
        edits = call_method(source, column, "squeeze(-1)")
    else:
        module = "tensorflow" if "tensorflow" in modules else "keras.ops"
        edits = call_function(source, column, f"{module}.squeeze", "axis=-1")
    return Repair("squeeze the column", edits)


def _operands_in_source(where: Place, node: Node) -> tuple[Source, list[ast.expr]]:
    """The two expressions that the node combines."""
    if where.source is None or where.syntax is None:
        raise Uneditable("the operation was not found")
    operator = _OPERATORS.get(operation_name(node), ast.Sub)
    pairs = []
    for syntax in ast.walk(where.syntax):
        if isinstance(syntax, ast.BinOp) and isinstance(syntax.op, operator):
            pairs.append([syntax.left, syntax.right])
        elif isinstance(syntax, ast.Call) and len(syntax.args) == 2:
            function = last_name(syntax).replace("_", "")
            if function.startswith(operation_name(node)):
                pairs.append(syntax.args)
    pairs = [pair for pair in pairs if not any(isinstance(side, ast.Constant) for side in pair)]
    has_columns = node.site is not None and node.site.column >= 0
    is_exact = has_columns and isinstance(where.syntax, ast.BinOp)
    if not pairs or (len(pairs) > 1 and not is_exact):
        raise Uneditable("the operation cannot be told from others on its line")
    return where.source, pairs[0]


def prove(trial: Trial[Details]) -> str:
    """The other operand may have been a column like the one that was squeezed."""
    graph = trial.after.graph
    losses = (number for each in trial.after.all(Backward) for number in each.losses)
    for number in graph.ancestors(each for each in losses if each in graph.nodes):
        match graph[number].shape:
            case [rows, columns] if rows == columns != 1:
                operands = [graph[source].shape for source in graph.inputs(number)]
                if [rows] in operands and [rows, 1] in operands:
                    raise Unproved(f"`{graph[number].op}` then broadcasts a column against a row")
    return prove_loss_falls(trial, "the loss no longer broadcasts a column against a row")


RULE: Rule[Details] = Rule(
    "loss-broadcast",
    Stage.TRAIN,
    __doc__,
    in_run=find,
    variants=("operation",),
    errors=(wordings.VECTOR_TARGET_SIZE_DIFFERS, wordings.VECTOR_TARGET_SIZE_MUST_MATCH),
    repairs=repairs,
    proof=prove,
    may_change=alters(Facet.SHAPES),
)
