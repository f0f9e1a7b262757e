"""Gets and sets the attributes of values that may be symbolic."""

from __future__ import annotations

import types
from contextlib import suppress
from typing import Any

import torch

from suture.exporter.capture import calls, operations
from suture.exporter.capture.source import definition_of
from suture.exporter.errors import Unsupported
from suture.exporter.merge.branches import branch_over_options
from suture.exporter.merge.container_aliases import invalidate_aliases, is_stale
from suture.exporter.merge.values import MISSING, UNRESOLVED
from suture.exporter.trace.symbols import SYMBOLIC
from suture.exporter.trace.tensors import ProxyTensor, to_proxy


def _descriptor(owner: Any, name: str) -> Any:
    return next((vars(base)[name] for base in type(owner).__mro__ if name in vars(base)), None)


def raw_attribute(owner: Any, name: str) -> Any:
    """Return the attribute, or MISSING, or a GuardedUnion that has MISSING as an option."""
    if isinstance(owner, UNRESOLVED):
        return branch_over_options(owner, lambda option: raw_attribute(option, name))
    if isinstance(name, calls.SymbolicText):
        operations.refuse_symbolic_text()
    if isinstance(owner, torch.Tensor):
        owner = to_proxy(owner) if hasattr(torch.Tensor, name) else owner
    elif isinstance(owner, SYMBOLIC) and not hasattr(owner, name) and hasattr(0.0, name):
        raise Unsupported(f"a run-time number has no {name}")
    elif isinstance(getter := _descriptor(owner, name), property):
        with suppress(AttributeError):
            if isinstance(getter.fget, types.FunctionType) and definition_of(getter.fget):
                return calls.call(getter.fget, owner)
    return getattr(owner, name, MISSING)


def get_attribute(owner: Any, name: str) -> Any:
    if isinstance(owner, UNRESOLVED):
        return branch_over_options(owner, lambda option: get_attribute(option, name))
    value = raw_attribute(owner, name)
    if value is MISSING or isinstance(value, UNRESOLVED) or is_stale(value):
        return operations.require_present(
            value, AttributeError(f"{type(owner).__name__} has no attribute {name!r}")
        )
    return value


def set_attribute(owner: Any, name: str, value: Any) -> None:
    invalidate_aliases(owner)
    if isinstance(owner, UNRESOLVED):
        branch_over_options(owner, lambda option: set_attribute(option, name, value), [value])
    elif isinstance(owner, torch.Tensor):
        if name == "data":
            to_proxy(owner).copy_(value)
        elif name != "requires_grad":
            setattr(to_proxy(owner), name, value)
    elif isinstance(owner, type | types.ModuleType) and isinstance(value, (ProxyTensor, *SYMBOLIC)):
        raise Unsupported("this line keeps a tensor on a class or a module", "keep it on self")
    elif isinstance(owner, torch.nn.Module) and name in (*owner._buffers, *owner._parameters):
        registry = owner._buffers if name in owner._buffers else owner._parameters
        registry[name] = value
    elif isinstance(setter := _descriptor(owner, name), property) and setter.fset:
        calls.call(setter.fset, owner, value)
    else:
        setattr(owner, name, value)
