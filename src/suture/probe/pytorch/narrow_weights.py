"""Copies small 16-bit weights after an optimiser's first step, and compares them at the end."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

from .. import torch_values
from ..evidence.rounding import NarrowWeights
from ..identity import IdentityTable
from ..values import dtype_of
from ..watch import Watch

if TYPE_CHECKING:
    from ..session import Probe

WATCH = "PyTorch 16-bit weights"

_MAX_WEIGHTS = 64
_MAX_BYTES = 65_536  # of the storage of each, which is kept alive


class _Kept(NamedTuple):
    number: int
    view: Any  # it shares the weight's storage, and outlives the model
    first: Any
    has_gradient: Any  # for each element


def attach(probe: Probe, watch: Watch, torch: Any) -> None:
    seen: IdentityTable[bool] = IdentityTable()
    kept: list[_Kept] = []
    counts = probe.tracers["torch"].counts

    def keep(optimiser: Any) -> None:
        seen.set(optimiser, True)
        for weight in _weights(optimiser):
            known = probe.registry.weights.get(weight)
            view = torch_values.read(weight, _if_small_and_narrow) if known else None
            if known and view is not None and len(kept) < _MAX_WEIGHTS:
                with torch._C.DisableTorchFunction():
                    first, gradient = map(torch_values.host_copy, (view, weight.grad))
                    if first is not None and gradient is not None and gradient.any():
                        kept.append(_Kept(known.id, view, first, gradient != 0))

    def forget_rebound(optimiser: Any) -> None:
        """After `weight.data = ...`, the view holds old values that no update reaches."""
        by_number = {each.number: each for each in kept}
        for weight in _weights(optimiser):
            known = probe.registry.weights.get(weight)
            if known and known.id in by_number:
                view = by_number[known.id].view
                if torch_values.read(weight, _address) != torch_values.read(view, _address):
                    kept[:] = [each for each in kept if each.number != known.id]

    def stepped(optimiser: Any) -> None:
        if not seen.get(optimiser) and len(kept) < _MAX_WEIGHTS:
            watch.run(keep, optimiser)
        elif kept:
            watch.run(forget_rebound, optimiser)

    def compare() -> None:
        if kept:
            with torch._C.DisableTorchFunction():
                weights, shares = [each.number for each in kept], list(map(_unchanged, kept))
                probe.emit(NarrowWeights(dtype_of(kept[0].view), weights, shares))

    counts.listeners.append(stepped)
    probe.before_report.append(lambda: watch.guard(compare))


def _weights(optimiser: Any) -> list[Any]:
    return [weight for group in optimiser.param_groups for weight in group["params"]]


def _address(values: Any) -> int:
    return int(values.data_ptr())


def _if_small_and_narrow(values: Any) -> Any:
    is_narrow = values.is_floating_point() and values.element_size() == 2
    return values if is_narrow and values.untyped_storage().nbytes() <= _MAX_BYTES else None


def _unchanged(kept: _Kept) -> float:
    now = torch_values.host_copy(kept.view)
    return 0.0 if now is None else float((now == kept.first)[kept.has_gradient].float().mean())
