"""A file has the model's weights, but one level deeper or higher than the load looks for them.

`torch.compile` puts `_orig_mod.` before every key, and `DataParallel` and `DistributedDataParallel`
put `module.`. A checkpoint may also hold the weights under a key such as "model", or hold a whole
model of which only a part is being restored. A strict load then fails. With `strict=False`, and
with `tf.train.Checkpoint`, nothing is raised and the model keeps its random weights.

Saving a wrapper's `state_dict` is a note, since the file still loads into another such wrapper.

## Faulty

```python
import torch

model = torch.nn.DataParallel(torch.nn.Linear(4, 1))
torch.save(model.state_dict(), "model.pt")

served = torch.nn.Linear(4, 1)
served.load_state_dict(torch.load("model.pt"))
```

## Repaired

```python
import torch

model = torch.nn.DataParallel(torch.nn.Linear(4, 1))
torch.save(model.module.state_dict(), "model.pt")

served = torch.nn.Linear(4, 1)
served.load_state_dict(torch.load("model.pt"))
```
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass

from suture.core.edit import Repair, as_choices
from suture.core.facets import Facet, alters
from suture.core.finding import Finding, Severity, Stage
from suture.core.phrases import count
from suture.edits import editing
from suture.evidence.places import Place
from suture.evidence.process import Process
from suture.frameworks.errors import saving as errors
from suture.probe.evidence.saving import CHECKPOINT, STATE_DICT, Restored, Saved
from suture.proofs.permits import OTHER_PREDICTIONS
from suture.proofs.trial import Trial, Unproved
from suture.rules.rule import Rule
from suture.rules.saving.helpers.checkpoint_keys import (
    PrefixMismatch,
    is_at_other_level,
    is_retried,
    key_separator,
    prefix_mismatch,
    restore_assertion_failed,
)
from suture.rules.saving.helpers.reloading import prove_round_trip
from suture.rules.saving.helpers.restore_edits import checkpoint_construction, loads_in_function
from suture.rules.saving.helpers.saves_and_loads import (
    call_place,
    crashed_in,
    may_train_after,
    model_name,
    related_call,
    save_read_by,
    scope_of_load,
    scope_of_save,
    successful_saves,
    user_sources,
)
from suture.source.files import Source
from suture.source.names import assigned_value
from suture.source.syntax import call_argument, last_name

_WEIGHTS = re.compile(r"state|weights|ema|average|shadow|best(?!_?(acc|loss|score|epoch))", re.I)
_OTHER_STATE = re.compile(r"opt|sched|scaler|rng", re.IGNORECASE)


@dataclass(frozen=True)
class LoadAtOtherLevel:
    load: Restored
    load_call: Place  # for a TensorFlow checkpoint, the `Checkpoint(...)` that is restored
    mismatch: PrefixMismatch | None  # None if the weights are under the key `load.nested`
    wrapper_save: Place | None  # the script's own save, if the prefix is a saved wrapper's


Details = LoadAtOtherLevel | None  # None for the note about a file that is not loaded


def find(process: Process) -> Iterator[Finding[Details]]:
    sites_of_loaded_saves = []
    for load in process.all(Restored):
        saved, _ = save_read_by(process, load)
        sites_of_loaded_saves.append(saved.site if saved else None)
        load_call = call_place(process, load)
        if load_call and is_at_other_level(load) and not is_retried(process, load):
            yield _at_load(process, load, load_call)
    for saved in successful_saves(process):
        if saved.format == STATE_DICT and saved.direct and saved.site not in sites_of_loaded_saves:
            yield from _saved_wrappers(process, saved)


def _at_load(process: Process, load: Restored, load_call: Place) -> Finding[Details]:
    if load.format == CHECKPOINT:
        load_call = checkpoint_construction(load_call) or load_call
    mismatch = prefix_mismatch(load)
    saved, stored = save_read_by(process, load)
    wrapper_save, related = None, related_call(process, saved)
    is_wrappers_prefix = stored and mismatch and mismatch.only_in_file == (stored.wrapper,)
    if saved and saved.direct and is_wrappers_prefix:
        wrapper_save, related = call_place(process, saved), related_call(process, load)

    assertion_failed = not load.error and restore_assertion_failed(process)
    is_silent = not load.error and not assertion_failed
    severity = Severity.ERROR
    # Where most weights were loaded, the rest may be a new part whose shapes happen to fit.
    if is_silent and load.restored_count > len(load.missing):
        severity = Severity.NOTE if may_train_after(process, load) else Severity.WARNING
    return RULE.finding(
        severity,
        (wrapper_save or load_call).location,
        _message(load, mismatch),
        label=f"this leaves {count(len(load.missing), 'weight')} unchanged" if is_silent else "",
        help="save and load at the same level, such as the model inside the wrapper",
        related=related,
        crash=crashed_in(process, load) or assertion_failed,
        scope=scope_of_load(process, load),
        variant="load",
        details=LoadAtOtherLevel(load, load_call, mismatch, wrapper_save),
    )


def _message(load: Restored, mismatch: PrefixMismatch | None) -> str:
    if mismatch is None:
        return f"the weights are under [{load.nested!r}], but the whole checkpoint is loaded"
    separator, model = key_separator(load), model_name(load)
    prefix = separator.join(mismatch.only_in_file or mismatch.only_in_model) + separator
    if mismatch.only_in_file:
        return f'the saved names have "{prefix}" in them, and those of {model} do not'
    return f'the names of {model} have "{prefix}" in them, and the saved ones do not'


def _saved_wrappers(process: Process, saved: Saved) -> Iterator[Finding[Details]]:
    save_call = call_place(process, saved)
    if save_call is None:
        return
    for stored in saved.models:
        if stored.wrapper:
            yield RULE.finding(
                Severity.NOTE,
                save_call.location,
                f'the keys begin with "{stored.wrapper}.", which a plain {stored.kind} refuses',
                help=f"save the state_dict of the wrapper's `.{stored.wrapper}`",
                scope=scope_of_save(process, saved, stored),
                details=None,
            )


def repairs(finding: Finding[Details], process: Process) -> Iterator[Repair]:
    details = finding.details
    if details is None:
        return
    load, mismatch = details.load, details.mismatch
    if details.wrapper_save and mismatch:
        yield from _save_inner_model(details.wrapper_save, mismatch.only_in_file[0])
    source, call = details.load_call.source, details.load_call.syntax
    if source is None or not isinstance(call, ast.Call):
        return
    if load.format == CHECKPOINT:
        if mismatch and last_name(call) == "Checkpoint":
            yield from _nest_checkpoint(source, call, mismatch)
        return
    state, method = call_argument(call, "state_dict", 0), call.func
    if state is None or not isinstance(method, ast.Attribute) or method.attr != "load_state_dict":
        return
    if mismatch is None:
        edit = editing.replace(
            source, state, f'{editing.operand_text(source, state)}["{load.nested}"]'
        )
        has_several = any(_count_models(each) > 1 for each in process.derived(user_sources))
        choice = "the checkpoint may hold another model that fits too" if has_several else ""
        yield Repair(f"load the checkpoint's {load.nested!r}", (edit,), choice=choice)
    elif mismatch.only_in_file:
        if not _has_twin_in_file(load, mismatch):
            yield _strip_prefix(source, state, load, mismatch)
    elif not mismatch.common:
        repair = _load_into_submodule(source, method.value, load, mismatch.only_in_model)
        part = ".".join(mismatch.only_in_model) + "."
        is_whole = all(entry.name.startswith(part) for entry in load.missing)
        yield from as_choices([repair], "" if is_whole else "the other parts would get no weights")


def _count_models(source: Source) -> int:
    """The most entries of one dict that may be the weights of a model."""
    counts = [0]
    for entries in source.nodes(ast.Dict):
        texts = [ast.unparse(assigned_value(source, value)) for value in entries.values]
        counts.append(sum(bool(_WEIGHTS.search(t)) and not _OTHER_STATE.search(t) for t in texts))
    return max(counts)


def _inner_model(source: Source, model: ast.expr, wrapper: str) -> str:
    """Code that also works without the wrapper: scripts often wrap only on some machines."""
    return f'getattr({source.segment(model)}, "{wrapper}", {source.segment(model)})'


def _save_inner_model(save_call: Place, wrapper: str) -> Iterator[Repair]:
    """One candidate for each state_dict that is saved. The trial shows which is the wrapper's."""
    source, call = save_call.source, save_call.syntax
    payload = call_argument(call, "obj", 0) if isinstance(call, ast.Call) else None
    if source is None or payload is None:
        return
    nodes = ast.walk(assigned_value(source, payload))
    values = [assigned_value(source, node) for node in nodes if isinstance(node, ast.expr)]
    for value in dict.fromkeys(values):
        method = value.func if isinstance(value, ast.Call) else None
        if isinstance(method, ast.Attribute) and method.attr == "state_dict":
            model = method.value
            edit = editing.replace(source, model, _inner_model(source, model, wrapper))
            yield Repair("save the model that is inside the wrapper", (edit,))


def _load_into_submodule(
    source: Source, model: ast.expr, load: Restored, path: tuple[str, ...]
) -> Repair:
    access = "".join(f"[{part}]" if part.isdigit() else f".{part}" for part in path)
    if load.model and path == (load.model.wrapper,):
        submodule = _inner_model(source, model, load.model.wrapper)
    else:
        submodule = editing.operand_text(source, model) + access
    return Repair(f"load into {access.lstrip('.')}", (editing.replace(source, model, submodule),))


def _has_twin_in_file(load: Restored, mismatch: PrefixMismatch) -> bool:
    """Whether the keys under another prefix fit as well, as a teacher's do beside a student's."""
    prefix = "".join(f"{part}." for part in (*mismatch.common, *mismatch.only_in_file))
    shapes = {entry.name: entry.shape for entry in load.unexpected}
    own = {name.removeprefix(prefix): shapes[name] for name in shapes if name.startswith(prefix)}
    if not own:
        return False
    first = min(own)
    others = {name.removesuffix(first) for name in shapes if name.endswith(f".{first}")} - {prefix}
    return any(all(shapes.get(other + key) == own[key] for key in own) for other in others)


def _strip_prefix(
    source: Source, state: ast.expr, load: Restored, mismatch: PrefixMismatch
) -> Repair:
    old = "".join(f"{part}." for part in (*mismatch.common, *mismatch.only_in_file))
    new = "".join(f"{part}." for part in mismatch.common)
    entries = f"for k, v in {editing.operand_text(source, state)}.items()"
    has_other_parts = any(not entry.name.startswith(old) for entry in load.unexpected)
    if has_other_parts and not mismatch.common:
        entries += f' if k.startswith("{old}")'
    text = f'{{k.replace("{old}", "{new}", 1): v {entries}}}'
    choice = "the file's other parts may be needed too" if has_other_parts else ""
    edit = editing.replace(source, state, text)
    return Repair(f'remove "{old}" from the keys', (edit,), choice=choice)


def _nest_checkpoint(source: Source, call: ast.Call, mismatch: PrefixMismatch) -> Iterator[Repair]:
    """Changes one keyword of `Checkpoint(...)` to a part of its value, or wraps it in more."""
    if len(mismatch.common) != 1:
        return
    argument = call_argument(call, mismatch.common[0])
    parts = mismatch.only_in_file + mismatch.only_in_model
    if argument is None or not all(part.isidentifier() for part in parts):
        return
    text = ".".join([source.segment(argument), *mismatch.only_in_model])
    for part in reversed(mismatch.only_in_file):
        text = f"{source.segment(call.func)}({part}={text})"
    yield Repair("nest the checkpoint as it was saved", (editing.replace(source, argument, text),))


def prove(trial: Trial[Details]) -> str:
    details = trial.finding.details
    site = details.load.site if details else None
    loads = loads_in_function(trial.after, site.function) if site else []
    if any(map(is_at_other_level, loads)):
        raise Unproved("the names still differ")
    loaded = max((load.restored_count for load in loads if not load.error), default=0)
    if not loaded:
        raise Unproved("no weight is loaded")
    return f"the model now loads {count(loaded, 'weight')}; {prove_round_trip(trial.after)}"


RULE = Rule[Details](
    "key-prefix",
    Stage.SAVE,
    __doc__,
    in_run=find,
    variants=("load",),
    errors=(
        errors.KEYS_WITH_WRAPPER_PREFIX,
        errors.KEYS_OF_WHOLE_CHECKPOINT,
        errors.NOTHING_RESTORED,
        errors.OBJECTS_NOT_RESTORED,
    ),
    repairs=repairs,
    proof=prove,
    may_change=OTHER_PREDICTIONS + alters(Facet.SAVED, Facet.LOADED),
)
