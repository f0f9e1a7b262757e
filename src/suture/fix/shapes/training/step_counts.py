"""At least one step: the count only bounds the steps, and nothing takes the batch to be full."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from suture.evidence.process import Process
from suture.fix.proposal import Proposal
from suture.fix.shapes.program import SHOWN, Program
from suture.fix.shapes.sites import model_calls
from suture.probe.evidence.losses import FitData
from suture.probe.evidence.rows import TRAINING, RowSample
from suture.probe.evidence.training import Fit
from suture.rules.steps.helpers.step_counts import evaluate, known_values
from suture.source import uses
from suture.source.syntax import names_in

_OF_A_COUNT = {*SHOWN, "range()", "trange()", "fit()", "evaluate()"}
_MAKES_A_BATCH = {"zeros", "ones", "full", "arange", "reshape", "view", "rand", "randn", "eye"}


def doubts(proposal: Proposal) -> Iterator[str]:
    program, cause = Program(proposal), proposal.finding.details.cause
    source, count = cause.source, cause.syntax
    for use in program.uses([(source, count)]):
        is_per_epoch = use.how == uses.COMPUTED and "epoch" in ast.unparse(use.node).lower()
        if not (_divides(use) or is_per_epoch):
            yield from program.only([use], _OF_A_COUNT, "full batches")
    division = next(node for node in ast.walk(count) if isinstance(node, ast.BinOp))
    rows = evaluate(source, division.left, known_values(proposal.before))
    if rows is None or rows != _rows_trained_on(proposal.last):
        yield f"nothing shows that `{ast.unparse(division.left)}` counts the rows that train"
    elif _rows_held_out(proposal.last) > rows:
        yield "more rows are evaluated than train, so the fault may be in the split"
    sizes = program.behind(source, division.right)
    for use in program.uses(each for each in sizes if not isinstance(each[1], ast.Constant)):
        is_cut = use.how == uses.COMPUTED and _is_in_an_index(use)
        is_passed = use.how.endswith("()") and names_in(use.node).isdisjoint(_MAKES_A_BATCH)
        if use.node is not division and not (is_cut or is_passed or use.how in SHOWN):
            yield program.counts_on(use.source, use.node, "full batches")


def _rows_trained_on(process: Process) -> int | None:
    """Those of the arrays that `fit` got, or else of the first batch."""
    fits: list[Fit | FitData] = [*process.all(Fit), *process.all(FitData)]
    shapes = [array.shape for fit in fits for array in fit.inputs]
    shapes += [process.graph[n].shape or [] for call in model_calls(process) for n in call.inputs]
    return next((shape[0] for shape in shapes if shape), None)


def _rows_held_out(process: Process) -> int:
    samples = (each for each in process.all(RowSample) if each.role != TRAINING)
    passes = (each.batches if each.is_one_pass else each.batches[:1] for each in samples)
    return max((sum(map(len, batches)) for batches in passes), default=0)


def _divides(use: uses.Use) -> bool:
    is_division = isinstance(getattr(use.node, "op", None), ast.Div)
    return is_division and use.value is getattr(use.node, "right", getattr(use.node, "value", None))


def _is_in_an_index(use: uses.Use) -> bool:
    """As in `x[i * size : (i + 1) * size]`, or in the same sums under a name of their own."""
    return isinstance(use.node, ast.BinOp) and isinstance(use.node.op, (ast.Add, ast.Mult))
