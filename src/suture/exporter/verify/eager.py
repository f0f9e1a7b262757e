"""Runs the eager model as the reference, with limits on time and memory, and restores it."""

from __future__ import annotations

import io
import math
import os
import random
import sys
import types
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout, suppress
from dataclasses import dataclass
from typing import Any
from unittest import mock

import numpy as np
import torch

from suture.exporter import progress, trees
from suture.exporter.errors import ExportError
from suture.exporter.global_models import global_models
from suture.exporter.merge.heap import Snapshot
from suture.exporter.operators import sampling
from suture.exporter.operators.arguments import leaves, map_arguments
from suture.exporter.operators.dispatch import DispatchModeWithoutDynamo
from suture.exporter.operators.registry import name_of
from suture.exporter.signature import Signature
from suture.exporter.silence import no_warnings
from suture.exporter.verify import cpu_copy, full_precision, lazy_settings, malformed, rounding

_UNCOUNTED = tuple(os.path.dirname(path) for path in (torch.__file__, os.path.dirname(__file__)))

# A derived input may use this multiple of what the examples used, plus a fixed allowance.
_LINES_FACTOR, _LINES_ALLOWANCE = 50, 20_000
_ELEMENTS_FACTOR, _ELEMENTS_ALLOWANCE = 16, 2**24

_OPERATOR_WORK, _PRODUCTS_PER_WORK = 50_000, 40
"""Work is counted in elements read or written. These convert a call, and multiplications, to it."""
_LINE_WORK = 500
_WEIGHTED = ("linear", "conv1d", "conv2d", "conv3d")
_TRAINING_ARGUMENT = 5
"""The position of the flag that makes batch_norm and instance_norm update their statistics."""
_LINES_PER_CLOCK_CHECK = 1000


@dataclass(frozen=True)
class Case:
    """One set of input values, and the label that names it in messages."""

    values: tuple[Any, ...]
    label: str
    noise: int = sampling.PATTERN_START
    """The starting offset of the fixed noise pattern."""


class BudgetExceeded(BaseException):
    """The model took far more steps or memory on this input than on the examples."""


class Reference:
    """The eager model. Use as a context manager: inside it the model is in eval mode."""

    def __init__(self, model: Any, signature: Signature) -> None:
        self.model, self.signature = model, signature
        roots = model, *_closed_over(model), *global_models(model)
        self.heap = Snapshot([*roots, *signature.constants.values()])
        self._modules = [x for x in self.heap.seen.values() if isinstance(x, torch.nn.Module)]
        if any(map(torch.nn.parameter.is_lazy, self.heap.seen.values())):
            raise ExportError("a lazy layer has no weights yet", advice="call the model once first")
        own = model.modules() if isinstance(model, torch.nn.Module) else self._modules
        self.was_training = any(module.training for module in own)
        self._tensors = [x for x in self.heap.seen.values() if _is_dense(x)]
        self._owners: dict[int, list[torch.Tensor]] = {}
        for tensor in self._tensors:
            self._owners.setdefault(tensor.untyped_storage().data_ptr(), []).append(tensor)
        self.cpu_copy = cpu_copy.CpuCopy(self._owners)
        self._backups: dict[int, tuple[torch.Tensor, torch.Tensor]] = {}
        self._exit = ExitStack()
        self.changed: set[str] = set()
        """The attributes that a call has been seen to change."""
        self.work = 0
        """What all runs so far have cost. Unlike time, it is the same on a busy machine."""
        self.settings: set[str] = set()
        """The attributes that the first call has set for good."""
        self.in_full_precision = False
        """Whether matrix products and convolutions are computed in float64."""
        self._most_lines = self._largest_tensor = 0

    def __enter__(self) -> Reference:
        self._exit.callback(random.setstate, random.getstate())
        self._exit.callback(np.random.set_state, np.random.get_state())
        self._exit.enter_context(torch.random.fork_rng(devices=[]))
        for item in self.heap.seen.values():
            if isinstance(item, torch.Generator):
                self._exit.callback(item.set_state, item.get_state())
        self._exit.callback(self._snapshot().undo)
        for module in self._modules:
            module.training = False
        self._exit.callback(self.restore)
        self.heap = self._snapshot()
        self._views = [(tensor, tensor.data) for tensor in self._tensors]
        return self

    def _snapshot(self) -> Snapshot:
        return Snapshot([*self.heap.seen.values(), *self._hooks()])

    def _hooks(self) -> list[dict[int, Any]]:
        attributes = (each for module in self._modules for each in vars(module).items())
        return [
            container
            for name, container in attributes
            if name.startswith("_forward_") and "hooks" in name
        ]

    def __exit__(self, *_: object) -> None:
        self._exit.close()

    def restore(self) -> None:
        """Undo what calls have done to the model, and add the attributes' names to `changed`."""
        changes = self.heap.changes()
        changed_slots = [(slot.container, slot.key) for slot in self.heap.slots(changes)]
        self.heap.undo(changes)
        written = [tensor for tensor, _ in self._backups.values()]
        for tensor, data in self._views:  # `weight.data = ...` does not reach the dispatcher.
            if tensor.data_ptr() != data.data_ptr():
                tensor.data = data
                written.append(tensor)
        for tensor, backup in self._backups.values():
            tensor.data.copy_(backup)
        self._backups.clear()
        if written:
            self.cpu_copy.discard()
        if changed_slots or written:
            self.changed |= self._names(changed_slots, written) or {"an object that it can reach"}

    def _names(self, changed_slots: list[tuple[Any, Any]], written: list[torch.Tensor]) -> set[str]:
        """Return the names of the module attributes that were rebound, deleted or mutated."""
        mutated = {id(item) for item in (*written, *(container for container, _ in changed_slots))}
        slots = {(id(container), key) for container, key in changed_slots}
        names = set()
        for module in self._modules:
            for container in (vars(module), module._buffers, module._parameters):
                rebound = {key for owner, key in slots if owner == id(container)}
                changed = rebound | {
                    name for name, item in container.items() if id(item) in mutated
                }
                for name in changed - {"_buffers", "_parameters"}:
                    names.add(f"{type(module).__name__}.{name}")
        return names

    def run(
        self,
        case: Case,
        is_example: bool = False,
        jitter: int | None = None,
        keep_state: bool = False,
    ) -> Any:
        """Return the model's result. Runs on the examples set the limits for all other runs.

        With `jitter`, a seed, every operator's result gets a rounding error and ties break at
        random. With `keep_state`, the state that the call leaves in the model stays for the next.
        """
        args, kwargs = self.signature.arguments(map_arguments(_copy, case.values))
        mode = _ReferenceMode(
            self, case.noise, jitter, None if is_example else self._largest_tensor
        )
        line_limit = None if is_example else _LINES_FACTOR * self._most_lines + _LINES_ALLOWANCE
        steps = _LineBudget(mode, line_limit)
        hooks = sum(map(len, self._hooks())) if is_example else 0
        fixed_random = float(sampling.pattern(1, case.noise))
        try:
            with (
                # A library may log a warning only once, so those about the examples are shown.
                warnings.catch_warnings() if is_example else no_warnings(),
                redirect_stdout(io.StringIO()),
                mock.patch("random.random", lambda: fixed_random),
                torch.no_grad(),
                # Private. Samplers then arrive whole, as they do during capture.
                torch._C._AutoDispatchBelowADInplaceOrView(),
                mode,
                steps.counting(),
            ):
                warnings.simplefilter("ignore")
                result = self.model(*args, **kwargs)
            if not is_example and any(_is_complex(leaf) for _, leaf in trees.leaves(result)):
                raise ValueError("a derived input made the result complex, as a root of -1 does")
            return trees.map_leaves(result, lambda _, leaf: _copy(leaf))
        finally:
            self.work += steps.count * _LINE_WORK
            if is_example:
                self._most_lines = max(self._most_lines, steps.count)
                self._largest_tensor = max(self._largest_tensor, mode.largest)
                if sum(map(len, self._hooks())) > hooks:
                    self.heap = self._snapshot()  # Hooks set up on first use stay until the end.
            if not keep_state:
                self.restore()

    def keep_lazy_settings(self, case: Case) -> None:
        """Run the first example. Keep the settings that it makes, if a second run leaves them."""
        self.run(case, is_example=True, keep_state=True)
        if slots := lazy_settings.settings_made(self.heap):
            after_first = self._snapshot()
            with suppress(Exception):  # A model that fails its second call is refused later.
                self.run(case, is_example=True, keep_state=True)
                if not lazy_settings.changes(after_first) and not self._backups:
                    self.heap = after_first
                    self.settings = self._names([(x.container, x.key) for x in slots], [])
        self.restore()

    def back_up(self, target: torch.Tensor) -> None:
        """Back up the model's own tensors that a write to `target` would change."""
        address = self.cpu_copy.origin(target.untyped_storage().data_ptr())
        for tensor in self._owners.get(address, ()):
            if id(tensor) not in self._backups and 0 not in tensor.stride():
                self._backups[id(tensor)] = tensor, tensor.detach().clone()


def _closed_over(model: Any) -> Iterator[Any]:
    """Yield the closure and globals of the entry point, where a plain function keeps its model."""
    function = getattr(model, "forward", model)
    function = getattr(function, "__func__", getattr(function, "func", function))
    if isinstance(function, types.FunctionType):
        yield from function.__closure__ or ()
        for name in set(function.__code__.co_names) & function.__globals__.keys():
            if isinstance(item := function.__globals__[name], torch.nn.Module | torch.Tensor):
                yield item


def _is_dense(item: Any) -> bool:
    is_tensor = isinstance(item, torch.Tensor) and not torch.nn.parameter.is_lazy(item)
    return is_tensor and item.layout == torch.strided and not item.is_nested


def _is_complex(item: Any) -> bool:
    return bool(item.is_complex()) if torch.is_tensor(item) else isinstance(item, complex)


def _copy(item: Any) -> Any:
    return item.detach().clone() if isinstance(item, torch.Tensor) else item


class _ReferenceMode(DispatchModeWithoutDynamo):
    """Intercepts the eager model's operators to fix its noise, back up weights and add jitter."""

    def __init__(
        self, owner: Reference, start: int, jitter: int | None, largest_in_examples: int | None
    ) -> None:
        super().__init__()
        self.owner, self.start = owner, start
        self.rng = None if jitter is None else torch.Generator().manual_seed(jitter)
        self.limit = (
            None
            if largest_in_examples is None
            else _ELEMENTS_FACTOR * largest_in_examples + _ELEMENTS_ALLOWANCE
        )
        self.largest, self.sampled = 0, False

    def __torch_dispatch__(self, func: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        progress.check()
        name, kwargs = name_of(func), kwargs or {}
        if cpu_copy.is_needed((*args, *kwargs.values())):
            args, kwargs = map_arguments(self.owner.cpu_copy.of, (args, kwargs))
        if self.limit is not None:  # A derived input.
            malformed.reject(name, args)
            if _elements_asked_for(name, args) > self.limit:
                raise BudgetExceeded
        if name in ("rand", "randn"):
            self.sampled = True
            return sampling.deterministic_noise(name, args[0], self.start).to(
                kwargs.get("device"), kwargs.get("dtype") or torch.get_default_dtype()
            )
        if name in sampling.SAMPLERS:
            with self:
                return sampling.SAMPLERS[name](*args, **kwargs)
        if self.owner.in_full_precision and name in full_precision.CONVOLUTIONS:
            with self:
                return func.decompose(*args, **kwargs)
        updates_statistics = name in ("batch_norm", "instance_norm")  # Their schemas hide it.
        if func._schema.is_mutable or updates_statistics:
            for spec, item in zip(func._schema.arguments, args, strict=False):
                written = spec.alias_info and spec.alias_info.is_write
                if written or (spec.name.startswith("running_") and args[_TRAINING_ARGUMENT]):
                    for tensor in filter(_is_dense, leaves(item)):
                        self.owner.back_up(tensor)
        if self.rng and name in rounding.SORTS and args[0].dim() and not kwargs.get("stable"):
            return rounding.with_shuffled_ties(func, args, kwargs, self.rng)
        if self.rng and name in rounding.NORMALISATIONS:
            operand = args[0].clone()
            rounding.add_rounding_errors(func, args, operand, self.rng)
            args = (operand, *args[1:])
        if self.owner.in_full_precision and full_precision.applies_to(func, args):
            result = full_precision.call(func, args, kwargs)
        else:
            result = func(*args, **kwargs)
        is_dense = _is_dense(result)
        if is_dense:
            self.largest = max(self.largest, result.numel())
            if self.limit and self.largest > self.limit:
                raise BudgetExceeded
        self.owner.work += _OPERATOR_WORK
        if is_dense and not func.is_view:
            self.owner.work += _work_on_elements(name, args, result)
        if self.rng:
            rounding.add_rounding_errors(func, args, result, self.rng)
        return result


def _elements_asked_for(name: str, args: Any) -> int:
    """Return the size of the tensor that a factory is asked for, before it is allocated."""
    if name.removeprefix("new_") in ("zeros", "ones", "full", "empty", "rand", "randn"):
        return max((int(math.prod(each)) for each in args if isinstance(each, list)), default=0)
    return int(max(args)) ** 2 if name == "eye" else 0


def _work_on_elements(name: str, args: Any, result: torch.Tensor) -> int:
    if name in _WEIGHTED:
        weight = args[1]
        products = result.numel() * math.prod(weight.shape[1:])
        return int(result.numel() + weight.numel() + products // _PRODUCTS_PER_WORK)
    return int(2 * result.numel())


class _LineBudget:
    """Counts the lines that the model runs, so that a derived input cannot loop for ever."""

    SAMPLING_LIMIT = 2_000_000
    """With fixed noise, a rejection sampling loop may never end, even on an example."""

    def __init__(self, mode: _ReferenceMode, limit: int | None) -> None:
        self.mode, self.limit, self.count = mode, limit, 0

    @contextmanager
    def counting(self) -> Iterator[None]:
        previous = sys.gettrace()
        sys.settrace(self._call)
        try:
            yield
        finally:
            sys.settrace(previous)

    def _call(self, frame: types.FrameType, *_: Any) -> Any:
        return None if frame.f_code.co_filename.startswith(_UNCOUNTED) else self._line

    def _line(self, *_: Any) -> Any:
        self.count += 1
        if not self.count % _LINES_PER_CLOCK_CHECK:
            progress.check()
        limit = self.limit
        if limit is None and self.mode.sampled:
            limit = self.SAMPLING_LIMIT
        if limit is not None and self.count > limit:
            raise BudgetExceeded
        return self._line
