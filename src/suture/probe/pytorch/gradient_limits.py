"""Notices `clip_grad_norm_` and `clip_grad_value_` during a close watch.

They are recognised by an operation that they run, so that neither needs a patch, which would cost
time on every step and miss a function that the script has imported by name.
"""

from __future__ import annotations

import sys
from types import FrameType
from typing import TYPE_CHECKING, Any

from ..evidence.gradient_handling import EmptyClip
from ..evidence.training import Clipped
from ..watch import Watch
from .operation_hooks import listen
from .tracer import Operation

if TYPE_CHECKING:
    from ..session import Probe

WATCH = "PyTorch gradient limits"

_EMPTY_NORM = "tensor"  # with no gradient, the norm is `torch.tensor(0.0)`
_OPERATIONS = ("clamp", "clamp_", "_foreach_clamp_max_", _EMPTY_NORM)
# The functions of `_MODULE`, each with what it limits and the name of its limit.
_FUNCTIONS = {
    "clip_grad_norm_": ("norm", "max_norm"),
    "_clip_grads_with_norm_": ("norm", "max_norm"),
    "clip_grad_value_": ("value", "clip_value"),
}
_MODULE = "torch.nn.utils.clip_grad"
_MAX_FRAMES = 24  # each watch that listens to operations adds one


def _clipping_frame() -> FrameType | None:
    frame = sys._getframe(1)
    for _ in range(_MAX_FRAMES):
        if frame.f_code.co_name in _FUNCTIONS and frame.f_globals.get("__name__") == _MODULE:
            return frame
        frame = frame.f_back or frame
    return None


def attach(probe: Probe, watch: Watch, torch: Any) -> None:
    def identity(gradient: Any) -> int:
        """By its memory where it has its own, since torch 2.1 clips detached aliases."""
        is_plain = type(gradient) is torch.Tensor and gradient.layout == torch.strided
        return int(gradient.data_ptr() if is_plain else 0) or id(gradient)

    def before_operation(operation: Operation) -> None:
        frame = _clipping_frame() if operation.name in _OPERATIONS else None
        if frame is None:
            return
        by, argument = _FUNCTIONS[frame.f_code.co_name]
        variables = frame.f_locals
        limit = variables.get(argument)
        limit = float(limit) if isinstance(limit, (int, float)) else None
        if operation.name == _EMPTY_NORM:
            given = variables.get("parameters")
            if isinstance(given, list) and not variables.get("grads"):
                ids = probe.registry.ids(given)
                probe.recorder.add(EmptyClip(len(given), limit, ids, probe.sites.here()))
            return
        gradients = [identity(gradient) for gradient in variables.get("grads", ())]
        if operation.name == "clamp_" and [identity(operation.args[0])] != gradients[:1]:
            return  # clipping by value may run one operation for each weight
        clipped = set(gradients)
        weights = [
            known.id
            for weight, known in probe.registry.weights.items()
            if isinstance(weight, torch.Tensor)
            and weight.is_leaf
            and identity(weight.grad) in clipped
        ]
        probe.recorder.add(Clipped(by, limit, weights, probe.sites.here()))

    # Lightning clips in the closure that it gives to the step.
    listen(probe, watch, torch, before_operation, in_steps=True)
