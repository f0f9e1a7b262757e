"""A load raises nothing, yet weights of the model get no value from it.

`strict=False`, `by_name=True`, `skip_mismatch=True` and `tf.train.Checkpoint` skip names that
do not match. `restore(None)`, which is what `latest_checkpoint` gives for a wrong folder, does
nothing at all. And a Keras 3 model that has not been called yet does not take a checkpoint's values
when it is built, as a Keras 2 model did.

It is an error when no weight is loaded. It is a warning when the model is then used without
training, and either there was no checkpoint or the file has the missing weights under other names.
Otherwise it is a note: a new head on an old backbone is left out on purpose.

## Faulty

```python
import torch

trained = torch.nn.ModuleDict({"encoder": torch.nn.Linear(4, 2)})
torch.save(trained.state_dict(), "model.pt")

served = torch.nn.ModuleDict({"backbone": torch.nn.Linear(4, 2)})
served.load_state_dict(torch.load("model.pt"), strict=False)
```

## Repaired

```python
import torch

trained = torch.nn.ModuleDict({"encoder": torch.nn.Linear(4, 2)})
torch.save(trained.state_dict(), "model.pt")

served = torch.nn.ModuleDict({"backbone": torch.nn.Linear(4, 2)})
served["backbone"].load_state_dict(trained["encoder"].state_dict())
```

## Limits

`from_pretrained` prints its own report of missing weights, and is not examined.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass

from suture.core.edit import Repair, as_choices
from suture.core.facets import Facet, alters
from suture.core.finding import Finding, Severity, Stage
from suture.core.phrases import count
from suture.edits import editing
from suture.evidence.places import Place, same_line
from suture.evidence.process import Process
from suture.frameworks.errors import saving as errors
from suture.probe.evidence.saving import WEIGHTS, Restored
from suture.proofs.permits import OTHER_PREDICTIONS
from suture.proofs.trial import Trial
from suture.rules.rule import Rule
from suture.rules.saving.helpers.checkpoint_keys import (
    is_at_other_level,
    is_retried,
    listed_keys,
    renamed_prefixes,
    restore_assertion_failed,
)
from suture.rules.saving.helpers.restore_edits import prove_all_loaded, rename_keys
from suture.rules.saving.helpers.saves_and_loads import (
    call_place,
    may_train_after,
    model_name,
    related_call,
    save_read_by,
    scope_of_load,
)


@dataclass(frozen=True)
class PartialRestore:
    load: Restored
    load_call: Place


def find(process: Process) -> Iterator[Finding[PartialRestore]]:
    for load in process.all(Restored):
        load_call = call_place(process, load)
        if load.error or load_call is None or is_retried(process, load):
            continue
        if is_at_other_level(load):  # the file lacks no weight: its keys have another prefix
            continue
        verdict = _severity_and_message(process, load)
        if verdict is None:
            continue
        severity, message = verdict
        saved, _ = save_read_by(process, load)
        yield RULE.finding(
            severity,
            load_call.location,
            message,
            label=_label(load),
            help=_help(load),
            related=related_call(process, saved),
            crash=restore_assertion_failed(process),
            scope=scope_of_load(process, load),
            details=PartialRestore(load, load_call),
        )


def _severity_and_message(process: Process, load: Restored) -> tuple[Severity, str] | None:
    model = model_name(load)
    may_train = may_train_after(process, load)
    if load.given == "NoneType":
        if may_train:
            return None  # a script that trains has no checkpoint on its first run
        return Severity.WARNING, "there is no checkpoint, so nothing is restored"
    if load.model and not load.model.built and load.unexpected:
        return Severity.ERROR, f"{model} is not built yet, and Keras 3 will not restore it later"
    if load.own_values and load.path and load.direct and not load.missing:
        return Severity.ERROR, f"{model} is given its own weights, and none from the file"
    if not load.missing or not load.direct:
        return None
    total = count(load.restored_count + len(load.missing), "weight")
    if not load.restored_count:
        return Severity.ERROR, f"none of the {total} of {model} is loaded"
    needs_all_weights = not may_train or restore_assertion_failed(process)
    file_has_them = bool(renamed_prefixes(load)) or _was_saved_by_same_class(process, load)
    severity = Severity.WARNING if needs_all_weights and file_has_them else Severity.NOTE
    return severity, f"{len(load.missing):,} of the {total} of {model} get no value from the file"


def _was_saved_by_same_class(process: Process, load: Restored) -> bool:
    """Whether another model of this class wrote the file, and some of its entries may be unused."""
    _, stored = save_read_by(process, load)
    if stored is None or load.model is None or stored.id == load.model.id:
        return False
    return stored.kind == load.model.kind and (bool(load.unexpected) or load.format == WEIGHTS)


def _help(load: Restored) -> str:
    if load.given:
        return "check the folder that the checkpoint is looked for in"
    if load.model and not load.model.built:
        return "call the model on one batch before restoring"
    return "make the names on both sides agree, and let the load be strict"


def _label(load: Restored) -> str:
    if not load.missing:
        return ""
    label = f"the model has {listed_keys(load.missing)}"
    if load.unexpected:
        label += f"; the file has {listed_keys(load.unexpected)}"
    return label


def repairs(finding: Finding[PartialRestore], process: Process) -> Iterator[Repair]:
    load, load_call = finding.details.load, finding.details.load_call
    yield from rename_keys(load, load_call)
    if _is_made_like_saved_model(process, load):
        is_named = load_call.source is not None and any(
            each.arg == "name" for each in load_call.source.nodes(ast.keyword)
        )
        choice = "a layer may have another name so that it starts anew" if is_named else ""
        yield from as_choices(_load_in_order(load_call), choice)


def _is_made_like_saved_model(process: Process, load: Restored) -> bool:
    """Whether the same line made both models, so that only Keras's automatic names differ."""
    _, stored = save_read_by(process, load)
    if stored is None or load.model is None or stored.made is None or load.format != WEIGHTS:
        return False
    return same_line(stored.made, load.model.made)


def _load_in_order(load_call: Place) -> Iterator[Repair]:
    source, call = load_call.source, load_call.syntax
    if source is None or not isinstance(call, ast.Call):
        return
    # `skip_mismatch` says that the models differ on purpose, and works only with `by_name`.
    if [item.arg for item in call.keywords if item.arg != "filepath"] == ["by_name"]:
        by_name = next(item for item in call.keywords if item.arg == "by_name")
        edit = editing.remove_argument(source, call, by_name)
        yield Repair("load the layers by their order, and not by name", (edit,))


def prove(trial: Trial[PartialRestore]) -> str:
    return prove_all_loaded(trial.finding.details.load, trial.after)


RULE = Rule[PartialRestore](
    "partial-restore",
    Stage.SAVE,
    __doc__,
    in_run=find,
    errors=(
        errors.CHECKPOINT_VALUE_UNUSED,
        errors.CHECKPOINT_OBJECT_UNRESOLVED,
        errors.WEIGHTS_NEWLY_INITIALIZED,
    ),
    repairs=repairs,
    proof=prove,
    may_change=OTHER_PREDICTIONS + alters(Facet.SAVED, Facet.LOADED),
)
