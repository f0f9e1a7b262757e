"""Stands in for the model's tensors on the CPU, so that verification never runs on their device.

On a GPU a derived input with an index out of range ends the device's context, where the CPU raises
an exception. cuDNN also rounds to TF32, so its results are no reference for a float32 file.
"""

from __future__ import annotations

from collections.abc import Container, Iterable
from typing import Any

import torch

_CPU = torch.device("cpu")


def _is_accelerator(device: torch.device) -> bool:
    return device.type not in ("cpu", "meta")


def is_needed(arguments: Iterable[Any]) -> bool:
    """Return whether an operator's arguments name a device, or have a tensor off the CPU."""
    for each in arguments:
        if isinstance(each, torch.Tensor):
            if not each.is_cpu:
                return True
        elif isinstance(each, torch.device) or (isinstance(each, list | tuple) and is_needed(each)):
            return True
    return False


class CpuCopy:
    """`owned` has the addresses of the model's storages. Each is copied once, when first used."""

    def __init__(self, owned: Container[int]) -> None:
        self._owned = owned
        self._storages: dict[int, torch.UntypedStorage] = {}
        self._origins: dict[int, int] = {}

    def of(self, argument: Any) -> Any:
        """Return what an operator gets in place of one of its arguments."""
        if isinstance(argument, torch.device):
            return _CPU if _is_accelerator(argument) else argument
        if not isinstance(argument, torch.Tensor) or argument.is_cpu or argument.is_meta:
            return argument
        if argument.layout != torch.strided or not argument.numel():
            return argument.cpu()
        address = argument.untyped_storage().data_ptr()
        if address not in self._owned:
            return argument.cpu()
        # A whole storage is copied, so that a write through one view is seen through the others.
        if address not in self._storages:
            self._storages[address] = argument.untyped_storage().cpu()
            self._origins[self._storages[address].data_ptr()] = address
        return torch.empty(0, dtype=argument.dtype, device=_CPU).set_(
            self._storages[address], argument.storage_offset(), argument.shape, argument.stride()
        )

    def origin(self, address: int) -> int:
        """Return the address of the storage that this one is a copy of, or else its own."""
        return self._origins.get(address, address)

    def discard(self) -> None:
        """Forget the copies, and so whatever was written to them."""
        self._storages.clear()
        self._origins.clear()
