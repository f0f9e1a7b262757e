"""Evaluation mode brings in the running statistics: they are measured, and stand for any batch."""

from __future__ import annotations

from collections.abc import Iterator

from suture.evidence.facets import facets
from suture.evidence.input_scales import drifted
from suture.evidence.process import Process
from suture.fix.shapes import model_writes
from suture.fix.shapes.program import LOADS_WEIGHTS, Program
from suture.fix.shapes.sites import is_on, lines_of, model_calls
from suture.fix.shapes.stakes import unscored_predictions
from suture.probe.evidence.rows import TRAINING, RowSample
from suture.probe.evidence.training import Fit
from suture.source.syntax import call_argument

_SLOWEST = 0.005  # a momentum, in the sense of PyTorch or as 1 less that of Keras
_DRAWS_ROWS = ("randperm", "randint", "multinomial", "<host>")
_INDEPENDENT_ROWS = {"rand", "randn", "unbind", "split", "__getitem__", "to"}


def doubts(program: Program, models: set[int]) -> Iterator[str]:
    """`models` have batch statistics, and are numbered as in the run before the repair."""
    before = program.proposal.before
    trained = {run.model for run in before.derived(facets).calls if run.trains}
    if models and not before.all(Fit):
        loads = [call for _, call in program.calls(*LOADS_WEIGHTS)]
        is_whole = bool(loads or not trained)
        is_whole &= not any(call_argument(call, "strict", 1) for call in loads)
        if models - trained and (not is_whole or any(model_writes.doubts(program))):
            yield "the model may have got its weights without their batch statistics"
        if trained and not _mixes_rows(before):
            yield "nothing shows that the batches are mixed, so each may need its own statistics"
    norms = (layer for layer in before.layers.values() if models and "Norm" in layer.kind)
    rates = (layer.options.get("momentum") for layer in norms)
    if any(isinstance(rate, float) and not _SLOWEST <= rate <= 1 - _SLOWEST for rate in rates):
        yield "the batch statistics move so slowly that they may not have been measured yet"


def other_rows(program: Program) -> Iterator[str]:
    """A batch's own statistics take out a drift. Where there is a score, that decides."""
    lines = lines_of(sample.site for sample in drifted(program.process))
    if lines and any(is_on(lines, *call) for call in unscored_predictions(program)):
        yield "the predicted rows are unlike training's, and may need their own statistics"


def _mixes_rows(process: Process) -> bool:
    """Whether rows are shuffled, picked by ids or drawn one by one, or each step has them all."""
    for sample in process.all(RowSample):
        loader = sample.loader
        is_shuffled = sample.shuffles or (loader is not None and loader.shuffles)
        if sample.role == TRAINING and sample.method != "call" and is_shuffled:
            return True
    graph = process.graph
    given = [call.inputs[0] for call in model_calls(process) if call.recording and call.inputs]
    if len(given) > len(set(given)) and given[0] == given[1]:
        return True
    makers = [graph[n] for n in sorted(graph.ancestors(given[:1]))]
    if makers and {each.op for each in makers} <= _INDEPENDENT_ROWS:
        return True
    picks = (each for each in makers if each.op == "__getitem__")
    ids = [n for pick in picks for n in pick.inputs[1:] if graph[n].shape]
    return any(graph[n].op in _DRAWS_ROWS for n in graph.ancestors(ids))
