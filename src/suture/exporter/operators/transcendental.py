"""Functions whose textbook formula, which torchlib uses, loses all its digits somewhere."""

from __future__ import annotations

import math
from functools import partial, reduce
from typing import Any

import torch

from suture.exporter.erfc_fit import ERFC_FIT
from suture.exporter.operators.registry import rewrite
from suture.exporter.operators.results import is_number, promoted


def as_float(x: Any) -> Any:
    return x if x.is_floating_point() or x.is_complex() else x.to(torch.get_default_dtype())


@rewrite("log1p")
def _log1p(x: Any) -> Any:
    """Kahan's formula: `x / kept` undoes the rounding of `1 + x`."""
    x = as_float(x)
    total = 1 + x
    kept, plain = total - 1, total.log()
    return torch.where(kept == x, plain, torch.where(kept == 0, x, plain * (x / kept)))


@rewrite("expm1")
def _expm1(x: Any) -> Any:
    """Kahan's formula: `x / log(power)` undoes the rounding of `exp(x)`."""
    x = as_float(x)
    power = x.exp()
    near_zero = torch.where(power == 1, x, (power - 1) * (x / power.log()))
    return torch.where(x.abs() < 1, near_zero, power - 1)


@rewrite("log_sigmoid")
def _log_sigmoid(x: Any) -> Any:
    return x.clamp_max(0) - (-x.abs()).exp().log1p()


@rewrite("erfc", "special_erfc")
def _erfc(x: Any) -> Any:
    """`1 - erf(x)` is 0 from x = 4 on."""
    x = as_float(x)
    t = 1 / (1 + x.abs() / 2)
    tail = t * (reduce(lambda total, term: total * t + term, ERFC_FIT) - x * x).exp()
    return torch.where(x < 0, 2 - tail, tail)


def _logarithm(base: float, x: Any) -> Any:
    """In float64, so that a power of the base gives a whole number."""
    x = as_float(x)
    return (x.double().log() / math.log(base)).to(x.dtype)


rewrite("log2")(partial(_logarithm, 2))
rewrite("log10")(partial(_logarithm, 10))
rewrite("exp2")(lambda x: 2 ** as_float(x))
rewrite("rsqrt")(lambda x: x.sqrt().reciprocal())
rewrite("sinc")(lambda x: torch.where(x == 0, 1, (x * math.pi).sin() / (x * math.pi)))
rewrite("xlogy")(lambda x, y: _times_logarithm(torch.log, x, y))
rewrite("special_xlog1py")(lambda x, y: _times_logarithm(torch.log1p, x, y))


def _times_logarithm(log: Any, x: Any, y: Any) -> Any:
    x, y = map(as_float, promoted(x, y))
    return torch.where((x == 0) & is_number(y), 0, x * log(y))


def _log_of_sum(base: float, a: Any, b: Any) -> Any:
    gap = torch.where(a == b, 0, (a - b).abs())  # Equal infinities would give NaN.
    return torch.maximum(a, b) + (-gap * math.log(base)).exp().log1p() / math.log(base)


rewrite("logaddexp")(partial(_log_of_sum, math.e))
rewrite("logaddexp2")(partial(_log_of_sum, 2))


@rewrite("logit")
def _logit(x: Any, eps: float | None = None) -> Any:
    x = as_float(x)
    if eps is not None and eps >= 0:
        x = torch.where(x < eps, eps, x.clamp_max(1 - eps))
    return (x / (1 - x)).log()


@rewrite("hypot")
def _hypot(a: Any, b: Any) -> Any:
    """Scaled by the longer side, whose square may overflow."""
    a, b = a.abs(), b.abs()
    longer = torch.maximum(a, b)
    ratio = torch.where(a == b, 1, torch.minimum(a, b) / longer)
    return torch.where((a == math.inf) | (b == math.inf), math.inf, longer * (1 + ratio**2).sqrt())


@rewrite("atan2")
def _atan2(y: Any, x: Any) -> Any:
    y, x = map(as_float, promoted(y, x))
    slope = torch.where(y.abs() == x.abs(), (y != 0).to(y.dtype), (y / x).abs())
    return torch.where(x.signbit(), math.pi - slope.atan(), slope.atan()).copysign(y)
