"""The function that stands in for `torch.autograd.backward`."""

from __future__ import annotations

import functools
import inspect
import sys
from typing import Any

from ..tracebacks import hide_probe
from .backward_losses import BackwardLosses

# Those of torch 2.0 to 2.14.
_PARAMETERS = [
    "tensors",
    "grad_tensors",
    "retain_graph",
    "create_graph",
    "grad_variables",
    "inputs",
]


def wrap_backward(torch: Any, losses: BackwardLosses, original: Any, observed: Any) -> Any:
    """Wrap `autograd.backward`, which runs on every step.

    A finite loss from a known site on the CPU is taken here. That has no guard, and so holds
    nothing that can fail. The parameters are spelled out since Python then calls faster.
    Any other call goes to `observed`, with the frame of its caller first.
    """
    if list(inspect.signature(original).parameters) != _PARAMETERS:
        return _for_any_arguments(original, observed)
    tensor_class, sites, frame_at = torch.Tensor, losses.steady_sites, sys._getframe

    @functools.wraps(original)
    def backward(
        tensors: Any,
        grad_tensors: Any = None,
        retain_graph: Any = None,
        create_graph: Any = False,
        grad_variables: Any = None,
        inputs: Any = None,
    ) -> Any:
        try:
            try:
                caller = frame_at(2)
                code, series = sites[caller.f_lasti]
                if (
                    code is caller.f_code
                    and type(tensors) is tensor_class
                    and series.steps + 1 < series.next_event
                ):
                    value = tensors.item()
                    is_taken = not value - value  # zero unless NaN or infinite
                else:
                    is_taken = False
            except (KeyError, ValueError, RuntimeError):  # no such site, caller or scalar
                is_taken = False
            if is_taken:
                series.steps += 1
                series.unread.append(value)
                return original(
                    tensors, grad_tensors, retain_graph, create_graph, grad_variables, inputs
                )
            arguments = (grad_tensors, retain_graph, create_graph, grad_variables)
            return observed(frame_at(1), tensors, *arguments, inputs=inputs)
        except BaseException as error:
            hide_probe(error)
            raise

    return backward


def _for_any_arguments(original: Any, observed: Any) -> Any:
    @functools.wraps(original)
    def backward(tensors: Any, *args: Any, **kwargs: Any) -> Any:
        try:
            return observed(sys._getframe(1), tensors, *args, **kwargs)
        except BaseException as error:
            hide_probe(error)
            raise

    return backward
