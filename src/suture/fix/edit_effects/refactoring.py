"""Tells an edit of how a model or a loss is written from an edit of what it computes."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import replace
from typing import TypeVar

from suture.evidence.code_in_use import CodeInUse
from suture.evidence.facets import Difference, Direction, Facet
from suture.evidence.facets.difference import Runs
from suture.evidence.facets.file_differences import paired_files
from suture.evidence.facets.identity import Identities, Origin, Pairing
from suture.evidence.facets.prediction_differences import paired_predictions
from suture.evidence.places import call_stack
from suture.evidence.process import Process
from suture.fix.edit_effects import loss_values
from suture.probe.evidence.dataflow import Weight
from suture.probe.evidence.stream import Site
from suture.probe.evidence.trials import ModelRan

T = TypeVar("T")

_CLASS = "class"  # an aspect of a difference


class _LooseIdentities(Identities):
    """A person's edit may both rename a model and move its lines, which no repair does."""

    def __init__(self, before: Process, after: Process, are_alike: bool) -> None:
        self._are_alike = are_alike
        super().__init__(before, after)

    def pair(
        self,
        old: Sequence[T],
        new: Sequence[T],
        site: Callable[[T], Site | None],
        *keys: Callable[[T, Origin], Hashable],
    ) -> Pairing[T]:
        """An added line, such as a second `fit`, has the same origin as its neighbour."""
        found = super().pair(old, new, site, *keys)
        rest = super().pair(
            found.lost,
            [item for item in found.gained if self._is_unedited(site(item))],
            site,
            lambda item, origin: (origin, keys[0](item, origin) if keys else None),
        )
        paired = {id(later) for _, later in rest.pairs}
        gained = [item for item in found.gained if id(item) not in paired]
        return Pairing(found.pairs + rest.pairs, rest.lost, gained)

    def _is_unedited(self, site: Site | None) -> bool:
        changes = [(self.change(frame.file), frame.line) for frame in call_stack(site)]
        return bool(changes) and not any(each and each.touches(line) for each, line in changes)

    def _pair_weights(self) -> dict[int, int]:
        old, new = _lasting_weights(self.before), _lasting_weights(self.after)
        if self._are_alike and [w.shape for w in old] == [w.shape for w in new]:
            return {later.id: earlier.id for earlier, later in zip(old, new, strict=True)}
        paired = super()._pair_weights()
        taken = set(paired.values())
        rest = self.pair(
            [weight for weight in old if weight.id not in taken],
            [weight for weight in new if weight.id not in paired],
            lambda weight: None,
            lambda weight, origin: (weight.creation_order, tuple(weight.shape or ())),
        )
        return paired | {later.id: earlier.id for earlier, later in rest.pairs}


def _lasting_weights(process: Process) -> list[Weight]:
    weights = (weight for weight in process.weights.values() if weight.made_in < 0)
    return sorted(weights, key=lambda weight: (weight.creation_order, weight.id))


def paired_runs(before: Process, after: Process) -> Runs:
    """If the first loss is the same, the weights were made in the same order."""
    are_alike = loss_values.start_alike(Runs(before, after))
    return Runs(before, after, _LooseIdentities(before, after, are_alike))


def pair_renamed_classes(runs: Runs) -> list[Difference]:
    """Make `runs` take layers of different classes for the same, if they run the same weights."""
    paired = runs.identities.layers
    old = _by_weights(runs.before, paired.values())
    new = {runs.weights(key): found for key, found in _by_weights(runs.after, paired).items()}
    old_kinds, differences = _renamed_in_files(runs), []
    for weights, layers in old.items():
        if len(layers) != len(new.get(weights, ())):
            continue
        for earlier, later in zip(layers, new[weights], strict=True):
            paired[later] = earlier
            was, now = runs.before.layers[earlier].kind, runs.after.layers[later].kind
            if was != now:
                old_kinds[now] = was
                text = f"{{}} has the class {now}, not {was}"
                differences += runs.about_layers(Facet.LAYERS, Direction.CHANGED, [earlier], text)
    uses = (
        replace(use, models=tuple(old_kinds.get(kind, kind) for kind in use.models))
        for use in runs.new.files
    )
    runs.new = replace(runs.new, files=tuple(uses))
    return [replace(each, aspect=_CLASS) for each in differences]


def _renamed_in_files(runs: Runs) -> dict[str, str]:
    """A saved model may never be called, as a `LightningModule` without `forward` is not."""
    was, now = _class_names(runs.before), _class_names(runs.after)
    return {
        later: earlier
        for old, new in paired_files(runs).pairs
        if old.weights == runs.weights(new.weights) or not (old.weights and new.weights)
        for earlier, later in zip(old.models, new.models, strict=False)
        if earlier in was - now and later in now - was
    }


def _class_names(process: Process) -> set[str]:
    sources = filter(None, map(process.sources.get, process.derived(CodeInUse).files))
    return {node.name for source in sources for node in source.nodes(ast.ClassDef)}


def _by_weights(process: Process, paired: Iterable[int]) -> dict[frozenset[int], list[int]]:
    """The other containers and classes of the user's, by the weights that run inside them."""
    own: dict[int, set[int]] = defaultdict(set)
    for weight in _lasting_weights(process):
        own[weight.layer].add(weight.id)
    inside: dict[int, set[int]] = defaultdict(set)
    for call in process.calls.values():
        for outer in process.calls_around(call.id):
            inside[outer.layer] |= own[call.layer]
    for run in process.all(ModelRan):
        inside[run.model].update(*(own[layer] for layer in run.layers))
    found: dict[frozenset[int], list[int]] = defaultdict(list)
    for number in sorted((inside.keys() & process.layers.keys()) - set(paired)):
        is_container = inside[number] and not own[number]
        if is_container or process.layers[number].user_defined:
            found[frozenset(inside[number])].append(number)
    return found


def without_mere_form(runs: Runs, found: list[Difference]) -> list[Difference]:
    """Leave out a class's name, `nn.ReLU` for `F.relu` and the like, where the numbers stay."""
    trains = runs.old.backward_passes or runs.new.backward_passes
    if trains and not loss_values.are_the_same(runs):
        return found
    unchanged = _in_unchanged_models(runs, found)

    def is_mere_form(difference: Difference) -> bool:
        if difference.facet is Facet.LOSS:
            return difference.aspect == loss_values.REDUCTION
        is_form = difference.weightless or difference.aspect == _CLASS
        return difference.facet is Facet.LAYERS and is_form and set(difference.layers) <= unchanged

    return [each for each in found if not is_mere_form(each)]


def _in_unchanged_models(runs: Runs, found: list[Difference]) -> set[str]:
    """The names, in either run, of the layers of the models that predict the same."""
    changed = {name for each in found if each.facet is Facet.PREDICTIONS for name in each.layers}
    names = set()
    for old, new in paired_predictions(runs):
        if runs.before.layer_name(old.layer) in changed:
            continue
        for process, run, model in ((runs.before, runs.old, old), (runs.after, runs.new, new)):
            calls = (call for call in run.calls if call.model == model.layer)
            names |= {process.layer_name(layer) for call in calls for layer in call.layers}
    return names
