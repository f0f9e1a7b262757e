"""Weights that were trained are in no file that the script saves.

A head is trained beside a LoRA adapter, and only the adapter is saved. A learnt temperature is in
the optimiser, and not in the checkpoint. The model is built a second time, and that one is saved.
The "best" weights are a copy from before the training, which no epoch replaced. Or the only save
comes before the training. Each file loads without an error.

## Faulty

```python
import torch

body, head = torch.nn.Linear(4, 8), torch.nn.Linear(8, 1)
optimiser = torch.optim.Adam([*body.parameters(), *head.parameters()], lr=0.01)
for x in torch.randn(6, 16, 4):
    optimiser.zero_grad()
    (head(body(x).relu()) - x[:, :1]).square().mean().backward()
    optimiser.step()
torch.save({"body": body.state_dict(), "optimiser": optimiser.state_dict()}, "last.pt")
```

## Repaired

```python
import torch

body, head = torch.nn.Linear(4, 8), torch.nn.Linear(8, 1)
optimiser = torch.optim.Adam([*body.parameters(), *head.parameters()], lr=0.01)
for x in torch.randn(6, 16, 4):
    optimiser.zero_grad()
    (head(body(x).relu()) - x[:, :1]).square().mean().backward()
    optimiser.step()
models = {"body": body.state_dict(), "head": head.state_dict()}
torch.save({**models, "optimiser": optimiser.state_dict()}, "last.pt")
```

## Limits

Weights that are left out are reported only if the same optimiser trains some that are saved, and
the file has that optimiser, is an adapter, or leaves out a part that was evaluated. Others, such as
a GAN's discriminator, are only listed in the summary. So are parts named as those that are usually
thrown away, such as a projection head, and the rest of a model whose file is named for its backbone
or encoder. Nothing is reported if a save was not reached, if the script also exports or pickles
something, or in a sweep.

A copy from before the training is only stated in the summary if those weights were loaded or
evaluated first, since they may really be the best. In a rehearsal it is listed as not checked.
"""

from __future__ import annotations

import ast
import os
import re
from collections.abc import Iterator

from suture.core.finding import Finding, Related, Severity, Stage
from suture.core.phrases import count, listing
from suture.evidence.places import call_stack, place
from suture.evidence.process import Process
from suture.evidence.saved_weights import SavedWeights, has_other_files, saved_weights
from suture.evidence.scopes import outermost_loop
from suture.evidence.summary.unreached import not_reached
from suture.probe.evidence.dataflow import Layer, Weight
from suture.probe.evidence.saving import Opened, Restored, Saved
from suture.probe.evidence.stream import Site
from suture.probe.evidence.totals import EvaluationCount
from suture.probe.evidence.training import Update
from suture.rules.rule import Rule
from suture.rules.saving.helpers.saves_and_loads import call_place, successful_saves, user_sources
from suture.source.names import canonical

# Parts that serve only the training.
_THROWN_AWAY = re.compile(
    r"project|proj_?head|discrim|critic|predictor|aux|teacher|value_|v_head|decoder|mlm|lm_head"
    r"|pretext|adversar|domain|recon",
    re.IGNORECASE,
)
# A file that is named for one part, which is to be used with another head.
_REUSED = re.compile(r"backbone|encoder|trunk|feature|embed|pretrain", re.IGNORECASE)
_ADAPTER = re.compile(r"lora_|adapter|ia3_|prompt_", re.IGNORECASE)
# Weights that may have been merged into others before the save.
_MERGED = re.compile(r"lora|weight_[gv]$|parametrizations|_orig$", re.IGNORECASE)
# Models that lag behind the trained one, and files that are meant to hold the first weights.
_NOT_TRAINED = re.compile(
    r"(?<![a-z])(ema|swa)(?![a-z])|averag|shadow|target|teacher|init|untrained|random|before"
    r"|baseline|reference|scratch|rewind|ticket|start",
    re.IGNORECASE,
)
_NOT_LATEST = re.compile(f"{_NOT_TRAINED.pattern}|best", re.IGNORECASE)
_OTHER_WRITERS = re.compile(
    r"numpy\.save\w*|(joblib|dill|cloudpickle)\.dump|h5py\.File|(mlflow|wandb)\..*(model|save)"
    r"|torch\.distributed\.checkpoint\..*save\w*"
)


def find(process: Process) -> Iterator[Finding[None]]:
    found = process.derived(saved_weights)
    if found is None or not found.trained or found.written == found.trained:
        return
    if found.written:
        findings = [] if found.stale else list(_left_out(process, found))
    elif found.saves:
        findings = list(_wrong_instance(process, found)) or list(_stale_copy(process, found))
    else:
        findings = list(_saved_too_early(process, found))
    if findings and not _may_save_otherwise(process):
        yield from findings


def _may_save_otherwise(process: Process) -> bool:
    if has_other_files(process) or not_reached([process]):
        return True
    return any(
        _OTHER_WRITERS.fullmatch(canonical(source, call.func))
        for source in process.derived(user_sources)
        for call in source.nodes(ast.Call)
    )


def _left_out(process: Process, found: SavedWeights) -> Iterator[Finding[None]]:
    beside = {
        number
        for update in process.all(Update)
        if not found.written.isdisjoint(update.weights)
        for number in update.weights
    }
    missing = {n for n in (found.trained - found.written) & beside if n in process.weights}
    missing = {number for number in missing if not _is_thrown_away(process, number)}
    is_adapter = any(map(_ADAPTER.search, process.weight_names(set(found.written))))
    with_optimiser = [saved for saved in found.saves if saved.with_optimiser and saved.models]
    if not is_adapter:
        missing = {number for number in missing if not _MERGED.search(process.weights[number].name)}
    if not (is_adapter or with_optimiser):
        if any(_REUSED.search(os.path.basename(each.path)) for each in found.saves):
            return
        missing = {number for number in missing if _is_needed_to_predict(process, found, number)}
    saved = max(reversed(with_optimiser or found.saves), key=lambda each: bool(each.models))
    where = call_place(process, saved)
    if not missing or where is None:
        return
    names = process.weight_names(missing)
    made = process.weights[min(missing)].made
    remedy = "save them too, and load them with the rest"
    if is_adapter:
        remedy += ". With PEFT, name their module in `modules_to_save`"
    yield RULE.finding(
        Severity.WARNING,
        where.location,
        f"no file has {count(len(missing), 'trained weight')}: {listing(names, 3)}",
        label="this saves only the others",
        help=remedy,
        related=(Related(place(process.sources, made).location, "Made here"),) if made else (),
        weights=names,
        details=None,
    )


def _text_at(process: Process, site: Site | None) -> str:
    """The lines that were running at a site, without their comments."""
    places = [place(process.sources, each) for each in call_stack(site)]
    lines = [each.source.line(each.location.line) for each in places if each.source is not None]
    return " ".join(line.partition("#")[0] for line in lines)


def _is_thrown_away(process: Process, number: int) -> bool:
    weight = process.weights[number]
    kinds = " ".join(layer.kind for layer in _layers_around(process, number)[:-1])
    return bool(_THROWN_AWAY.search(f"{weight.name} {kinds} {_text_at(process, weight.made)}"))


def _layers_around(process: Process, weight: int) -> list[Layer]:
    """The layer that has a weight, and those that call it, innermost first."""
    owner = process.weights[weight].layer
    call = next((each for each in process.calls.values() if each.layer == owner), None)
    return [process.layers[each.layer] for each in process.calls_around(call.id)] if call else []


def _is_needed_to_predict(process: Process, found: SavedWeights, weight: int) -> bool:
    """Whether its model was evaluated. If that was saved whole, it was transformed on purpose."""
    layers = _layers_around(process, weight)
    if not layers or any(_is_saved(layers[-1], saved) for saved in found.saves):
        return False
    return any(each.kind == layers[-1].kind for each in process.all(EvaluationCount))


def _is_saved(layer: Layer, saved: Saved) -> bool:
    return any(m.kind == layer.kind and m.made in (None, layer.made) for m in saved.models)


def _is_meant_to_be_untrained(process: Process, saved: Saved) -> bool:
    loads: list[Opened | Restored] = [*process.all(Opened), *process.all(Restored)]
    is_read_again = any(load.path == saved.path for load in loads)
    return is_read_again or _is_named(process, saved, _NOT_LATEST)


def _is_named(process: Process, saved: Saved, names: re.Pattern[str]) -> bool:
    text = f"{os.path.basename(saved.path)} {_text_at(process, saved.site)}"
    return bool(names.search(text))


def _wrong_instance(process: Process, found: SavedWeights) -> Iterator[Finding[None]]:
    if any(saved.models and all(saved is not x for x in found.untrained) for saved in found.saves):
        return
    for saved in found.untrained[-1:]:
        where, model = call_place(process, saved), saved.models[0]
        if where is None or _is_named(process, saved, _NOT_LATEST):
            continue
        made = place(process.sources, model.made).location if model.made else None
        yield RULE.finding(
            Severity.WARNING,
            where.location,
            f"this saves an untrained {model.kind}, and not the one that was trained",
            help="save the model that the optimiser updates",
            related=(Related(made, "The saved one is made here"),) if made else (),
            details=None,
        )


def _stale_copy(process: Process, found: SavedWeights) -> Iterator[Finding[None]]:
    if process.rehearsed or _may_start_at_its_best(process, found):
        return
    meant = [saved for saved in found.stale if not _is_named(process, saved, _NOT_TRAINED)]
    for saved in meant[-1:]:
        where = call_place(process, saved)
        if where is not None and saved.only_first_values:
            yield RULE.finding(
                Severity.WARNING,
                where.location,
                "this saves the weights from before training, and no file has the trained ones",
                help="if these are meant to be the best weights, check the condition that updates "
                "them, and the first value of the best score",
                details=None,
            )


def _may_start_at_its_best(process: Process, found: SavedWeights) -> bool:
    """Whether the first weights were loaded or evaluated, so that no epoch need beat them."""
    before = process.records[: process.order(process.all(Update)[0])]
    return any(
        isinstance(each, (EvaluationCount, Opened, Restored))
        or (isinstance(each, Weight) and each.loaded and each.id in found.trained)
        for each in before
    )


def _saved_too_early(process: Process, found: SavedWeights) -> Iterator[Finding[None]]:
    known = [number for number in found.trained if number in process.weights]
    models = [layers[-1] for layers in (_layers_around(process, n) for n in known[:1]) if layers]
    for saved in successful_saves(process):
        where = call_place(process, saved)
        # A save in a loop comes again in a longer run.
        if where is None or outermost_loop(process, saved.site) is not None:
            continue
        is_trained_later = any(
            (stored.kind, stored.made) == (model.kind, model.made) and model.made is not None
            for stored in saved.models
            for model in models
        )
        step = process.all(Update)[0].site
        if is_trained_later and step and not _is_meant_to_be_untrained(process, saved):
            yield RULE.finding(
                Severity.WARNING,
                where.location,
                f"this saves {saved.models[0].kind} before it is trained, and never again",
                help="save it after the training",
                related=(Related(place(process.sources, step).location, "Trained here"),),
                details=None,
            )


RULE = Rule[None]("weights-not-saved", Stage.SAVE, __doc__, in_run=find)
