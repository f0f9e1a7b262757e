"""Watches Keras models being saved and loaded, whole or as weights.

Keras imports its public functions by name in many modules, so the private functions that they call
are patched. Weights in TensorFlow's own format are left to the TensorFlow adapter.
"""

from __future__ import annotations

import functools
import os
import sys
from typing import TYPE_CHECKING, Any

from .. import checkpoint_callbacks
from ..digests import digest, spread_sample
from ..evidence.saving import (
    H5,
    KERAS,
    SAVED_MODEL,
    WEIGHTS,
    Entry,
    Opened,
    Restored,
    Saved,
    StoredModel,
)
from ..first_values import first_values_of
from ..likeness import likeness
from ..patches import Patch
from ..save_log import error_text, path_text, save_log_of
from ..unsaved_state import find_unsaved_state, layers_in
from ..values import shape_of
from ..watch import Observation, Watch
from .api import KerasApi
from .configs import Configs
from .layers import weights_of

if TYPE_CHECKING:
    from ..session import Probe

WATCH = "Keras files"
_HDF5 = ("legacy.saving.legacy_h5_format", "saving.legacy.hdf5_format", "saving.hdf5_format")
_SAVED_MODEL_SAVE = ("saving.legacy.saved_model.save", "saving.saved_model.save")
_SAVED_MODEL_LOAD = ("saving.legacy.saved_model.load", "saving.saved_model.load")
# The format, the modules that may have its save function, that function, and the same for loading.
_FORMATS = (
    (KERAS, ("saving.saving_lib",), "save_model", ("saving.saving_lib",), "load_model"),
    (H5, _HDF5, "save_model_to_hdf5", _HDF5, "load_model_from_hdf5"),
    (SAVED_MODEL, _SAVED_MODEL_SAVE, "save", _SAVED_MODEL_LOAD, "load"),
)
_WEIGHT_FILES = (".h5", ".hdf5", ".keras", ".json")
_MAX_ENTRIES = 2000


class Archives:
    """Observers of Keras's functions that save and load."""

    def __init__(self, probe: Probe, watch: Watch, api: KerasApi) -> None:
        self._probe, self._watch, self._api = probe, watch, api
        self._save_log = save_log_of(probe)
        self.configs = Configs(probe, watch, api)

    def saving(
        self, file_format: str, model: Any, filepath: Any, *args: Any, **kwargs: Any
    ) -> Observation:
        site = self._probe.sites.here()
        if not self._save_log.within_budget("save", site):
            return
        record = Saved(
            site, file_format, path_text(filepath), safe_load=file_format == KERAS or self._api.is_3
        )
        with self._save_log.timed():
            stop = self.configs.listen(record) if file_format != WEIGHTS else None
        try:
            outcome = yield
        finally:
            if stop is not None:
                stop()
        with self._save_log.timed():
            record.error = error_text(outcome.error)
            record.models = [self._stored(model, find_unsaved=file_format != SAVED_MODEL)]
            record.models[0].likeness = likeness(self._probe.registry, model)
            weights = weights_of(model)
            are_first = bool(first_values_of(self._probe).are_in(weights, weights))
            record.has_first_values = record.only_first_values = are_first
            known = map(self._probe.registry.weights.get, self._keys(model))
            record.weights = [weight.id for weight in known if weight is not None]
            record.functions = self.configs.functions(model) if file_format != WEIGHTS else []
        self._save_log.saved(record, [model])

    def saving_weights(self, model: Any, filepath: Any, *args: Any, **kwargs: Any) -> Observation:
        if str(filepath).endswith(_WEIGHT_FILES):
            yield from self.saving(WEIGHTS, model, filepath)

    def _keys(self, model: Any) -> list[Any]:
        return list(map(self._probe.registry.key, weights_of(model)))

    def _stored(self, model: Any, find_unsaved: bool = True) -> StoredModel:
        stored = self._save_log.stored(model)
        stored.built, stored.digest = bool(model.built), digest(spread_sample(weights_of(model)))
        if find_unsaved:
            stored.unsaved = find_unsaved_state(self._probe, model, set(map(id, self._keys(model))))
        return stored

    def opening(self, file_format: str, *args: Any, **kwargs: Any) -> Observation:
        outcome = yield
        file = args[0] if args else kwargs.get("filepath", kwargs.get("path"))
        record = Opened(
            self._probe.sites.here(), file_format, path_text(file), error_text(outcome.error)
        )
        record.result = type(outcome.result).__name__
        if isinstance(outcome.result, self._api.Layer):
            record.model = self._stored(outcome.result, find_unsaved=file_format != SAVED_MODEL)
        self._save_log.note(record, record.site, bool(record.error))

    def restoring(self, model: Any, filepath: Any, *args: Any, **kwargs: Any) -> Observation:
        site = self._probe.sites.here()
        is_file = str(filepath).endswith(_WEIGHT_FILES) or os.path.isfile(str(filepath))
        if not is_file or not self._save_log.within_budget("load", site):
            return
        assigned: set[int] = set()
        lenient = any(args) or kwargs.get("by_name") or kwargs.get("skip_mismatch")
        patch = self._watch_assignments(assigned) if lenient else None
        try:
            outcome = yield
        finally:
            if patch is not None:
                patch.undo()
        with self._save_log.timed():
            record = Restored(site, WEIGHTS, self._stored(model), path_text(filepath))
            record.error, record.restored_count = error_text(outcome.error), len(weights_of(model))
            if lenient and outcome.error is None:
                record.missing = self._unassigned(model, assigned)[:_MAX_ENTRIES]
                record.restored_count -= len(record.missing)
        self._save_log.note(record, site, bool(record.error))

    def _watch_assignments(self, assigned: set[int]) -> Patch:
        """Collect the keys of the variables that are assigned to, until the patch is undone."""
        if self._api.is_3:
            variables = self._api.module("backend.common.variables")
            kind = getattr(variables, "Variable", None) or variables.KerasVariable
        else:
            kind = sys.modules["tensorflow.python.ops.resource_variable_ops"].ResourceVariable

        def observer(variable: Any, *args: Any, **kwargs: Any) -> Observation:
            outcome = yield
            if outcome.error is None:
                assigned.add(id(self._probe.registry.key(variable)))

        patch = Patch(kind, "assign", self._watch.wrap(kind.assign, observer))
        patch.apply()
        return patch

    def _unassigned(self, model: Any, assigned: set[int]) -> list[Entry]:
        registry, entries = self._probe.registry, {}
        for _, layer in layers_in(self._probe, model):  # the innermost holder comes last
            for weight in weights_of(layer):
                key = id(registry.key(weight))
                if key not in assigned:
                    name = f"{layer.name}/{weight.name.split('/')[-1].split(':')[0]}"
                    entries[key] = Entry(name, shape_of(weight), registry.creation_site(layer))
        return [entries[key] for key in map(id, self._keys(model)) if key in entries]


def attach(probe: Probe, watch: Watch, api: KerasApi) -> None:
    archives = Archives(probe, watch, api)

    def patch(modules: Any, name: str, observer: Any) -> None:
        for module in modules:
            found = sys.modules.get(f"{api.package}.{module}")
            if found is not None and name in vars(found):
                watch.around(found, name, observer)
                return

    for file_format, savers, save, loaders, load in _FORMATS:
        patch(savers, save, functools.partial(archives.saving, file_format))
        patch(loaders, load, functools.partial(archives.opening, file_format))
    watch.around(api.Model, "save_weights", archives.saving_weights)
    watch.around(api.Model, "load_weights", archives.restoring)
    module = "callbacks.model_checkpoint" if api.is_3 else "callbacks"
    for kind in api.classes(f"{module}:ModelCheckpoint"):
        checkpoint_callbacks.follow(probe, watch, kind, "_save_model")
    if api.is_3 and "compile" in vars(api.Model):
        # `load_model` does not compile a model whose `compile` is not the trainer's own, and the
        # watch on `fit` has put a wrapper on Model.
        trainer = next(base for base in api.Model.__mro__[1:] if "compile" in vars(base))
        watch.replace(trainer, "compile", vars(api.Model)["compile"])
    for kind in (api.Layer, api.Loss):
        watch.after(kind, "__init__", archives.configs.constructed)
