"""Watches `torch.save`, `torch.load`, `load_state_dict` and safetensors.

`save_pretrained`, the Hugging Face Trainer and Lightning all end in these calls.
"""

from __future__ import annotations

import collections
import contextlib
import dataclasses
import inspect
import sys
from typing import TYPE_CHECKING, Any, Iterator

from .. import checkpoint_callbacks, torch_values
from ..digests import digest, is_array, spread_sample, text_digest
from ..evidence.resuming import CheckpointRead
from ..evidence.saving import PICKLE, STATE_DICT, Entry, Opened, Restored, Saved, StoredModel
from ..likeness import likeness
from ..pickles import is_container, unsafe, unwritable, walk
from ..save_log import error_text, path_text, save_log_of
from ..state_log import state_log_of
from ..unsaved_state import find_unsaved_state
from ..values import shape_of
from ..watch import Observation, Watch
from . import versions
from .modules import is_training
from .snapshots import Snapshots
from .training_state import stored_states
from .written_weights import WrittenWeights

if TYPE_CHECKING:
    from ..session import Probe

WATCH = "PyTorch checkpoints"
_WRAPPERS = {
    "OptimizedModule": "_orig_mod",
    "DataParallel": "module",
    "DistributedDataParallel": "module",
}
_MAX_MODELS = 8
_MAX_ENTRIES = 2000
# Limits on the search for values that the script saved beside the weights.
_MAX_EXTRA_DEPTH = 3
_MAX_EXTRAS = 256
_MAX_PLAIN_ITEMS = 4096
_MAX_NUMBERS = 64
_MAX_ARRAYS = 16
_MAX_LOADED_PARTS = 32  # entries of a loaded dict that are searched for a state dict
_MAX_SEARCHED_LOADS = 32  # at one line, which may be a dataset's, searched for training state
_SAFETENSORS_USERS = ("transformers.modeling_utils", "peft.peft_model", "accelerate.utils.other")
_LIGHTNING_IO = ("lightning.fabric.plugins.io.torch_io", "lightning_fabric.plugins.io.torch_io")


class Checkpoints:
    """Observers of PyTorch's functions that save and load."""

    def __init__(self, probe: Probe, torch: Any, snapshots: Snapshots) -> None:
        self._probe, self._torch, self._snapshots = probe, torch, snapshots
        self._save_log = save_log_of(probe)
        self._last_path_read = ""
        self._keys_read: set[str] = set()
        self._loads: collections.Counter[Any] = collections.Counter()
        self.written = WrittenWeights(probe)
        self._buffered: list[tuple[Saved, list[Any]]] | None = None
        snapshots.describe = self._stored

    @contextlib.contextmanager
    def _examining(self) -> Iterator[None]:
        with self._save_log.timed(), self._torch._C.DisableTorchFunction():
            yield

    def examine_weights(self) -> None:
        with self._torch._C.DisableTorchFunction():
            self.written.after_backward()

    def saving(self, obj: Any, f: Any, *args: Any, **kwargs: Any) -> Observation:
        yield from self._saving(obj, f, pickled=not args and "pickle_module" not in kwargs)

    def saving_safetensors(
        self, tensors: Any, filename: Any, *args: Any, **kwargs: Any
    ) -> Observation:
        yield from self._saving(tensors, filename, pickled=False)

    def _saving(self, payload: Any, file: Any, pickled: bool) -> Observation:
        sites = self._probe.sites
        outcome = yield
        site = sites.here()
        if not (outcome.error or self._save_log.within_budget("save", site)):
            return
        record = Saved(site, STATE_DICT, path_text(file), sites.called_by_user())
        record.error = error_text(outcome.error)
        with self._examining():
            models = self._add_models(record, payload)
            if outcome.error is not None:
                record.obstacles = unwritable(self._probe, payload)
            elif pickled and versions.loads_weights_only(self._torch):
                record.safe_load = True
                record.obstacles = unsafe(self._probe, payload, _allowed(self._torch))
        if self._buffered is not None and not record.path:
            self._buffered.append((record, models))
        else:
            self._save_log.saved(record, models)

    def saving_by_lightning(
        self, plugin: Any, checkpoint: Any, path: Any, *args: Any, **kwargs: Any
    ) -> Observation:
        """Lightning saves into a buffer, and then writes that to the file."""
        buffered = self._buffered = []
        try:
            outcome = yield
        finally:
            self._buffered = None
        for record, models in buffered:
            record.path = str(path) if "://" in str(path) else path_text(path)
            record.error = record.error or error_text(outcome.error)
            self._save_log.saved(record, models)

    def _add_models(self, record: Saved, payload: Any) -> list[Any]:
        """Add the models in a payload to its record, and return them."""
        models: list[Any] = []
        extras: list[Any] = []
        parameter_ids: set[int] = set()
        state_ids: set[int] = set()
        arrays: list[Any] = []
        parts: list[tuple[list[Any], Any]] = []
        optimiser_ids: set[int] = set()
        for path, obj in walk(self._probe, payload, is_container):
            module = stored = None
            is_optimisers = any(id(holder) in optimiser_ids for _, holder in path)
            if type(obj) is dict and "param_groups" in obj and "state" in obj:
                record.with_optimiser = True
                optimiser_ids.add(id(obj))
            elif is_array(obj) and not is_optimisers:
                arrays.append(obj)
            if isinstance(obj, self._torch.nn.Module):
                record.format, module = PICKLE, obj
                stored = self._stored(module, None)
                arrays += module.parameters()
                parts.append((list(module.parameters()), module))
            elif isinstance(obj, dict) and self._snapshots.tensors(obj):
                self._snapshots.used(obj, record.site)
                module, stored = self._snapshots.owner(obj)
                if not is_optimisers:
                    parts.append((list(self._snapshots.tensors(obj).values()), module))
                if module is not None:
                    stored = self._stored(module, obj)
                elif stored is not None:
                    stored = dataclasses.replace(stored, digest=self._digest(obj))
            if stored is not None and len(models) >= _MAX_MODELS:
                self._probe.budgets.exceeded(_MAX_MODELS, "models in one checkpoint")
            elif stored is not None:
                state_ids.add(id(obj))
                stored.at = [step for step, _ in path]
                record.models.append(stored)
                models.append(module)
                if module is not None:
                    parameter_ids.update(map(id, module.parameters()))
            elif len(path) <= _MAX_EXTRA_DEPTH:
                is_in_state_dict = bool(path) and id(path[-1][1]) in state_ids
                if not is_in_state_dict:
                    extras.append(obj)
        self.written.add(record, arrays, parts)
        addresses = set(map(torch_values.address, arrays)) - {0}
        for stored, module in zip(record.models, models):
            first = None if module is None else next(module.parameters(), None)
            if torch_values.address(first) in addresses:  # and not a copy from an earlier time
                stored.likeness = likeness(self._probe.registry, module)
        weights = self._probe.registry.weights.items()
        record.weights = [weight.id for key, weight in weights if id(key) in parameter_ids]
        unsaved = [state for stored in record.models for state in stored.unsaved]
        if unsaved:
            saved_digests = _digests_of_extras(extras[:_MAX_EXTRAS], state_ids)
            for state in unsaved:
                state.saved_separately = state.digest in saved_digests
        return models

    def _stored(self, module: Any, state: Any) -> StoredModel:
        """Describe a module. `state` is the state dict, or None if the module is pickled whole."""
        stored = self._save_log.stored(module)
        stored.wrapper, stored.training = _WRAPPERS.get(stored.kind, ""), is_training(module)
        if stored.wrapper:
            inner = self._save_log.stored(module._modules[stored.wrapper])
            stored.id, stored.kind, stored.made = inner.id, inner.kind, inner.made
        if state is not None:
            stored.digest = self._digest(state)
            written = set(map(id, module.parameters()))
            stored.unsaved = find_unsaved_state(self._probe, module, written)
        return stored

    def _digest(self, state: Any) -> str:
        tensors = self._snapshots.tensors(state)
        return digest(tensors[key] for key in spread_sample(sorted(tensors)))

    def opening(self, f: Any, *args: Any, **kwargs: Any) -> Observation:
        outcome = yield
        record = Opened(self._probe.sites.here(), PICKLE, path_text(f), error_text(outcome.error))
        record.result, self._last_path_read = type(outcome.result).__name__, record.path
        with self._examining():
            parts = [outcome.result]
            if isinstance(outcome.result, dict):
                parts += list(outcome.result.values())[:_MAX_LOADED_PARTS]
            state_ids = [self._snapshots.tensors(part) for part in parts if isinstance(part, dict)]
            self._keys_read = {
                key for state in state_ids for key in state if key.endswith("weight")
            }
        self._save_log.note(record, record.site, bool(record.error))
        self._loads[record.site] += 1
        if isinstance(outcome.result, dict) and self._loads[record.site] <= _MAX_SEARCHED_LOADS:
            with self._examining():
                states = stored_states(outcome.result)
            if states:
                direct = self._probe.sites.called_by_user()
                read = CheckpointRead(record.site, record.path, direct, states)
                state_log_of(self._probe).read(read)

    def opening_safetensors(self, filename: Any, *args: Any, **kwargs: Any) -> Observation:
        self._last_path_read, self._keys_read = path_text(filename), set()
        return
        yield

    def restoring(self, module: Any, state_dict: Any, *args: Any, **kwargs: Any) -> Observation:
        sites = self._probe.sites
        site, is_mapping = sites.here(), isinstance(state_dict, dict)
        record = Restored(site, STATE_DICT, None, self._last_path_read, sites.called_by_user())
        self._last_path_read = ""
        examined = self._save_log.within_budget("load", site)
        if examined and is_mapping:
            with self._examining():
                self.written.note_changes()  # which this load may undo
                untouched = self._snapshots.used(state_dict, site, module)
                file_has_other_keys = bool(self._keys_read) and self._keys_read.isdisjoint(
                    state_dict
                )
                record.own_values = (
                    file_has_other_keys and untouched and self._is_own(module, state_dict)
                )
        outcome = yield
        if not examined and outcome.error is None:
            return
        with self._examining():
            record.error = error_text(outcome.error)
            record.model = self._stored(module, state_dict if is_mapping else {})
            record.given = "" if is_mapping else type(state_dict).__name__
            if isinstance(state_dict, self._torch.nn.Module):
                record.given = "Module"
            if is_mapping:
                self._compare(record, module, state_dict, outcome.result)
        self._save_log.note(record, site, bool(record.error))

    def _is_own(self, module: Any, state: Any) -> bool:
        """Whether every tensor shares its memory with the model's parameter of that name."""
        own = dict(module.named_parameters())
        given = {key: t for key, t in self._snapshots.tensors(state).items() if key in own}
        address = torch_values.address
        same = all(address(own[key]) == address(tensor) for key, tensor in given.items())
        return bool(given) and same

    def _compare(self, record: Restored, module: Any, state: Any, result: Any) -> None:
        """Fill in the keys that do not match. `result` is None if the load raised."""
        if result is not None and not (result.missing_keys or result.unexpected_keys):
            record.restored_count = len(state)
            return
        own: dict[str, tuple[Any, Any]] = {}
        for prefix, layer in module.named_modules(remove_duplicate=False):
            skipped = getattr(layer, "_non_persistent_buffers_set", ())
            for name, tensor in [*layer._parameters.items(), *layer._buffers.items()]:
                if tensor is not None and name not in skipped:
                    own[f"{prefix}.{name}".lstrip(".")] = (tensor, layer)

        def entry(key: str) -> Entry:
            return Entry(
                key, shape_of(own[key][0]), self._probe.registry.creation_site(own[key][1])
            )

        given = {str(key): value for key, value in state.items()}
        if result is None:
            missing, extra = own.keys() - given.keys(), given.keys() - own.keys()
        else:
            missing, extra = set(result.missing_keys), set(result.unexpected_keys)
        restored = {id(tensor) for key, (tensor, _) in own.items() if key not in missing}
        for key, (tensor, _) in own.items():
            if key in missing and id(tensor) not in restored:  # a tied weight needs only one key
                record.missing.append(entry(key))
            elif result is None and key in given and shape_of(given[key]) != shape_of(tensor):
                record.reshaped.append(Entry(key, shape_of(given[key])))
                record.expected.append(entry(key))
        record.restored_count = len(own.keys() - missing) - len(record.reshaped)
        for key, value in given.items():
            if key in extra:
                record.unexpected.append(Entry(key, shape_of(value)))
        for entries in (record.missing, record.reshaped, record.expected, record.unexpected):
            del entries[_MAX_ENTRIES:]
        inner = [key for key in extra if isinstance(given.get(key), dict)]
        matching = [key for key in inner if _unwrapped_keys(given[key]) >= _unwrapped_keys(own)]
        record.nested = matching[0] if len(matching) == 1 and own else ""


def _unwrapped_keys(keys: Any) -> set[str]:
    return {str(key).replace("_orig_mod.", "").replace("module.", "") for key in keys}


def _digests_of_extras(extras: list[Any], state_ids: set[int]) -> set[str]:
    """Hash what the script saved beside the weights, in each form in which a layer may hold it."""
    found = set()
    for extra in extras:
        if is_array(extra):
            found.add(digest([extra]))
        elif is_container(extra) and id(extra) not in state_ids:
            found.update(_digests_of_container(extra))
    return found - {""}


def _digests_of_container(container: Any) -> Iterator[str]:
    is_dict = isinstance(container, dict)
    items = list(container.values() if is_dict else container)[:_MAX_PLAIN_ITEMS]
    for item in items[:_MAX_NUMBERS]:
        if isinstance(item, (int, float)):
            yield digest([item])
    if all(map(is_array, items)):
        yield digest(items[:_MAX_ARRAYS])
    plain = [*container.keys(), *items] if is_dict else items
    if all(isinstance(item, (int, float, str)) for item in plain):
        yield text_digest(repr(plain))
        if len(items) < _MAX_NUMBERS:
            yield digest(items)


def _allowed(torch: Any) -> set[str]:
    unpickler = torch._weights_only_unpickler  # private: the public way reads the file again
    return {*unpickler._get_allowed_globals(), *unpickler._get_user_allowed_globals()}


def _patch(watch: Watch, name: str, observer: Any, *modules: Any) -> None:
    """Install one shared wrapper for a function that several modules export."""
    wrapper = watch.wrap(inspect.getattr_static(modules[0], name), observer)
    for module in modules:
        watch.replace(module, name, wrapper)


def attach(probe: Probe, watch: Watch, torch: Any) -> None:
    snapshots = Snapshots(probe, torch)
    checkpoints = Checkpoints(probe, torch, snapshots)
    probe.recorder.after_backward.append(lambda: watch.guard(checkpoints.examine_weights))
    _patch(watch, "save", checkpoints.saving, torch.serialization, torch)
    _patch(watch, "load", checkpoints.opening, torch.serialization, torch)
    watch.around(torch.jit, "save", save_log_of(probe).dumping)
    if hasattr(getattr(torch, "export", None), "save"):  # since torch 2.1
        watch.around(torch.export, "save", save_log_of(probe).dumping)
    watch.around(torch.nn.Module, "state_dict", snapshots.taking)
    watch.around(torch.nn.Module, "load_state_dict", checkpoints.restoring)

    def safetensors(_: Probe, watch: Watch, module: Any) -> None:
        original = module.save_file
        _patch(watch, "save_file", checkpoints.saving_safetensors, module)
        _patch(watch, "load_file", checkpoints.opening_safetensors, module)
        # A library that was imported before the probe started holds the original function.
        for holder in map(sys.modules.get, _SAFETENSORS_USERS):
            if holder is not None and vars(holder).get("safe_save_file") is original:
                watch.replace(holder, "safe_save_file", module.save_file)

    probe.start_on_import("safetensors.torch", "safetensors", safetensors)

    def lightning(_: Probe, watch: Watch, module: Any) -> None:
        watch.around(module.TorchCheckpointIO, "save_checkpoint", checkpoints.saving_by_lightning)

    for name in _LIGHTNING_IO:
        probe.start_on_import(name, "Lightning's checkpoints", lightning)

    def callbacks(_: Probe, watch: Watch, module: Any) -> None:
        checkpoint_callbacks.follow(probe, watch, module.ModelCheckpoint, "_save_checkpoint")

    for package in ("lightning.pytorch", "pytorch_lightning"):
        name = f"{package}.callbacks.model_checkpoint"
        probe.start_on_import(name, "Lightning's checkpoints", callbacks)
