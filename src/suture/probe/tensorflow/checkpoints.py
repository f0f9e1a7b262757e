"""Watches `tf.train.Checkpoint` and `tf.saved_model.save`.

Every way to write or read a checkpoint goes through the private `TrackableSaver`, whose graph view
knows what is tracked.
"""

from __future__ import annotations

import collections
import sys
import weakref
from typing import TYPE_CHECKING, Any

from ..conversions import conversions
from ..digests import digest, spread_sample
from ..evidence.saving import CHECKPOINT, SAVED_MODEL, Entry, Obstacle, Restored, Saved, StoredModel
from ..evidence.stream import Site
from ..save_log import error_text, path_text, save_log_of
from ..unsaved_state import find_unsaved_state
from ..values import shape_of
from ..watch import Observation, Watch
from .containers import Containers

if TYPE_CHECKING:
    from ..session import Probe

WATCH = "TensorFlow checkpoints"
_SAVERS = ("checkpoint.checkpoint", "training.tracking.util")
_BOOKKEEPING = ("save_counter", "seed_generator", "_seed_generators", "metrics", "keras_api")
_MAX_ENTRIES = 2000
_MAX_RESTORES = 32
_MAX_MODELS = 8


class Checkpoints:
    """Observers of TensorFlow's functions that save and restore."""

    def __init__(self, probe: Probe, watch: Watch) -> None:
        self._probe, self._registry = probe, probe.registry
        self._save_log = save_log_of(probe)
        self.containers = Containers(probe, watch)
        self._exporting = False
        self._restores = probe.budgets.new(_MAX_RESTORES, "deferred restores")
        self._deferred: list[tuple[Restored, _CheckpointContents, Any, list[tuple[str, Any]]]] = []

    def saving(self, saver: Any, file_prefix: Any, *args: Any, **kwargs: Any) -> Observation:
        if self._exporting:
            return
        outcome = yield
        site = self._probe.sites.here()
        if outcome.error is not None:
            self.containers.explain(outcome.error, site)
            failed = Saved(site, CHECKPOINT, path_text(file_prefix))
            failed.error = error_text(outcome.error)
            self._save_log.saved(failed, [])
        elif self._save_log.within_budget("save", site):
            record = Saved(site, CHECKPOINT, path_text(file_prefix))
            with self._save_log.timed():
                models = self._add_models(record, saver._graph_view)
            self._save_log.saved(record, models)

    def exporting(self, obj: Any, export_dir: Any, *args: Any, **kwargs: Any) -> Observation:
        """Observe an export. Only variables can be untracked: tensors become constants."""
        if self._exporting:
            return
        self._exporting = True
        try:
            outcome = yield
        finally:
            self._exporting = False
        if outcome.error is None and conversions(self._probe).current is not None:
            return  # a converter saves one on its way, and deletes it
        record = Saved(self._probe.sites.here(), SAVED_MODEL, path_text(export_dir))
        record.error = error_text(outcome.error)
        if outcome.error is not None:
            self.containers.explain(outcome.error, record.site)
        if "untracked" in record.error:
            made = self._untracked_variable_site(outcome.error)
            if made:
                record.obstacles = [Obstacle([], "variable", False, made)]
        self._save_log.saved(record, [])

    def _untracked_variable_site(self, error: Any) -> Site | None:
        """Return where the variable was created that the exporter was handling when it raised."""
        made, traceback = None, error.__traceback__
        while traceback is not None:
            frame = traceback.tb_frame
            if "saved_model" in frame.f_code.co_filename:
                names = frame.f_locals
                handles = (names[name] for name in ("capture", "exterior") if name in names)
                made = next(filter(None, map(self._registry.creation_site, handles)), made)
            traceback = traceback.tb_next
        return made

    def _add_models(self, record: Saved, view: Any) -> list[Any]:
        objects = _tracked(view)
        written = {id(self._registry.key(obj)) for _, obj in objects}
        known = self._registry.weights.items()
        record.weights = [weight.id for key, weight in known if id(key) in written]
        models = self._models(objects)
        for path, model in models:
            record.models.append(self._stored(path, model, objects, written))
        return [model for _, model in models]

    def _models(self, objects: list[tuple[str, Any]]) -> list[tuple[str, Any]]:
        """The outermost layers and modules among what is tracked."""
        found: list[tuple[str, Any]] = []
        for path, obj in objects:
            is_nested = any(not outer or path.startswith(outer + "/") for outer, _ in found)
            if self._registry.family(obj) and not is_nested and not _is_optimiser(obj):
                found.append((path, obj))
        if len(found) > _MAX_MODELS:
            self._probe.budgets.exceeded(_MAX_MODELS, "models in one checkpoint")
        return found[:_MAX_MODELS]

    def _stored(self, path: str, model: Any, objects: Any, written: set[int]) -> StoredModel:
        stored = self._save_log.stored(model)
        stored.at = path.split("/") if path else []
        variables = [variable for _, variable in self._variables(objects, path)]
        stored.digest = digest(spread_sample(variables))
        # A model with no variables yet is restored when it creates them, except in Keras 3.
        stored.built = bool(variables) or "_tracker" not in vars(model)
        stored.unsaved = find_unsaved_state(self._probe, model, written)
        return stored

    def _variables(self, objects: list[tuple[str, Any]], under: str = "") -> list[tuple[str, Any]]:
        """The variables that a model's predictions depend on."""
        optimisers = tuple(path + "/" for path, obj in objects if _is_optimiser(obj))
        return [
            (path, obj)
            for path, obj in objects
            if self._registry.key(obj) is not None
            and path.startswith(under)
            and not path.startswith(optimisers)
            and not any(word in path for word in _BOOKKEEPING)
        ]

    def restoring(self, saver: Any, save_path: Any, *args: Any, **kwargs: Any) -> Observation:
        if conversions(self._probe).current is not None:
            return
        outcome = yield
        site = self._probe.sites.here()
        if not self._save_log.within_budget("load", site):
            return
        view = saver._graph_view
        record = Restored(site, CHECKPOINT, None, path_text(save_path))
        record.error = error_text(outcome.error)
        record.given = "NoneType" if save_path is None else ""
        objects = _tracked(view)
        models = self._models(objects)
        if models:
            written = {id(self._registry.key(obj)) for _, obj in objects}
            record.model = self._stored(*models[0], objects, written)
        restore = getattr(outcome.result, "_checkpoint", None)
        if not hasattr(restore, "matched_proto_ids"):  # nothing was read, or it is name-based
            if record.error or record.given:
                self._save_log.note(record, site)
            return
        stored = _CheckpointContents(restore)
        self._compare(record, stored, objects)
        self._save_log.note(record, site)
        if not record.restored_count and not record.missing and self._restores.take(site):
            references = [(path, weakref.ref(model)) for path, model in models]
            self._deferred.append((record, stored, type(view), references))

    def _compare(
        self, record: Restored, stored: _CheckpointContents, objects: list[tuple[str, Any]]
    ) -> None:
        restored_keys = {id(self._registry.key(obj)) for obj in list(stored.objects.values())}
        record.restored_count, record.missing = 0, []
        for path, variable in self._variables(objects):
            key = self._registry.key(variable)
            if id(key) in restored_keys:
                record.restored_count += 1
            elif len(record.missing) < _MAX_ENTRIES:
                record.missing.append(
                    Entry(path, shape_of(variable), self._registry.creation_site(key))
                )
        unused = [entry for node, entry in stored.entries.items() if node not in stored.matched]
        record.unexpected = unused[:_MAX_ENTRIES]

    def check_deferred(self) -> None:
        """Compare again the models that were not built when restored, and have variables now."""
        deferred, self._deferred = self._deferred, []
        for record, stored, view, references in deferred:
            objects = [
                ("/".join(filter(None, [outer, path])), obj)
                for outer, reference in references
                if reference() is not None
                for path, obj in _tracked(view(reference()))
            ]
            self._compare(record, stored, objects)
            if record.missing or record.restored_count:
                self._save_log.note(record, record.site, "later")


class _CheckpointContents:
    """The entries of a checkpoint. The restore object is not kept, as it logs when deleted."""

    def __init__(self, restore: Any) -> None:
        self.matched, self.objects = restore.matched_proto_ids, restore.object_by_proto_id
        self.entries: dict[int, Entry] = {}
        nodes, shapes = restore.object_graph_proto.nodes, getattr(restore, "shape_map", {})
        paths, queue = {0: ""}, collections.deque([0])
        while queue:
            number = queue.popleft()
            path = paths[number]
            for attribute in nodes[number].attributes:
                if attribute.name == "VARIABLE_VALUE" and not any(w in path for w in _BOOKKEEPING):
                    self.entries[number] = Entry(path, shapes.get(attribute.checkpoint_key))
            for child in nodes[number].children:
                if child.node_id not in paths:
                    paths[child.node_id] = f"{path}/{child.local_name}".lstrip("/")
                    queue.append(child.node_id)


def _tracked(view: Any) -> list[tuple[str, Any]]:
    """Return (path, object) for all that a checkpoint of the view holds, outermost first."""
    try:
        objects, paths = view._breadth_first_traversal()
    except ValueError:  # a container that cannot be saved, which the save will report
        return []
    return [("/".join(step.name for step in paths[obj]), obj) for obj in objects]


def _is_optimiser(obj: Any) -> bool:
    return any("Optimizer" in base.__name__ for base in type(obj).__mro__)


def attach(probe: Probe, watch: Watch, tf: Any) -> None:
    checkpoints = Checkpoints(probe, watch)
    modules = (sys.modules.get(f"tensorflow.python.{name}") for name in _SAVERS)
    saver = next(m.TrackableSaver for m in modules if m and hasattr(m, "TrackableSaver"))
    watch.around(saver, "save", checkpoints.saving)
    watch.around(saver, "restore", checkpoints.restoring)
    exporter = sys.modules["tensorflow.python.saved_model.save"]
    if hasattr(exporter, "save_and_return_nodes"):
        watch.around(exporter, "save_and_return_nodes", checkpoints.exporting)
    else:
        watch.around(exporter, "save", checkpoints.exporting)
        watch.around(tf.saved_model, "save", checkpoints.exporting)
    containers = checkpoints.containers
    save_log_of(probe).listeners.append(lambda record, models: containers.check_copies(record.site))
    probe.before_report.append(lambda: watch.run(checkpoints.check_deferred))
