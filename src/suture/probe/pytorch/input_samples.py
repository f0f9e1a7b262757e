"""Samples the values that a model is given in its first calls of training and of evaluation."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from .. import torch_values
from ..evidence.preparation import InputSample
from ..evidence.training import Array
from ..summaries import shape_summary
from ..values import leaves
from ..watch import Watch
from .model_inputs import ModelCall, model_inputs

if TYPE_CHECKING:
    from ..session import Probe

WATCH = "PyTorch input samples"
_CALLS = 2  # of training, and of the first evaluation at each site
_MAX_RECORDS = 48
_SAMPLE_SIZE = 1024
_QUANTILES = 20
_CHANNELS = 32


def attach(probe: Probe, watch: Watch, torch: Any) -> None:
    budget = probe.budgets.sample(_MAX_RECORDS)

    def called(call: ModelCall) -> None:
        if call.batch >= _CALLS or call.evaluation > 0 or budget.exhausted:
            return
        first = next(leaves((call.args, call.kwargs), torch_values.is_tensor), None)
        values = torch_values.read(first, _describe)
        if values is not None and budget.take():
            kind = type(call.model).__name__
            sample = InputSample(call.site, kind, call.is_evaluation, values)
            sample.means, sample.spreads = torch_values.read(first, _moments) or ([], [])
            probe.emit(sample)

    model_inputs(probe).listen(watch, called)


def _describe(tensor: Any) -> Array | None:
    if not tensor.is_floating_point() or not tensor.numel():
        return None
    stride = tensor.numel() // _SAMPLE_SIZE + 1
    while math.gcd(stride, tensor.numel()) > 1:  # so that it visits every column and channel
        stride += 1
    values = sorted(filter(math.isfinite, tensor.reshape(-1)[::stride].tolist()))
    if not values:
        return None
    described = shape_summary(tensor)
    described.low, described.high = values[0], values[-1]
    described.whole = all(value.is_integer() for value in values)
    described.distinct = len(set(values))
    middles = ((index + 0.5) / _QUANTILES for index in range(_QUANTILES))
    described.quantiles = [values[int(middle * len(values))] for middle in middles]
    return described


def _moments(tensor: Any) -> tuple[list[float], list[float]]:
    if tensor.dim() < 2:
        return [], []
    rows = tensor[:, :_CHANNELS]
    if rows.dim() > 2:
        rows = rows.mean(list(range(2, rows.dim())))
    rows = rows.float()
    if not rows.isfinite().all():
        return [], []
    return rows.mean(0).tolist(), rows.std(0, unbiased=False).tolist()
