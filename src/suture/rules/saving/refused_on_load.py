"""A checkpoint holds an object that `torch.load` refuses to read.

From PyTorch 2.6 on, `torch.load` accepts only tensors and plain Python data by default. A NumPy
number, which `np.mean` and most metrics return, is enough to make the whole file unreadable. So is
an `argparse.Namespace`, a `Path`, or a whole model. `weights_only=False` would let the file run any
code, so it is not a repair.

It is an error when the script's own load fails. At the save it is a warning for a NumPy number,
which nobody means to store, and otherwise a note.

## Faulty

```python
import numpy as np
import torch

model = torch.nn.Linear(4, 1)
score = np.mean([0.5, 0.7])
torch.save({"model": model.state_dict(), "score": score}, "run.pt")
model.load_state_dict(torch.load("run.pt")["model"])
```

## Repaired

```python
import numpy as np
import torch

model = torch.nn.Linear(4, 1)
score = np.mean([0.5, 0.7])
torch.save({"model": model.state_dict(), "score": float(score)}, "run.pt")
model.load_state_dict(torch.load("run.pt")["model"])
```

## Limits

What a library such as Lightning or the Hugging Face Trainer saves is reported only if loading it
fails.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass

from suture.core.edit import Repair, as_choices
from suture.core.facets import Facet, alters
from suture.core.finding import Finding, Severity, Stage
from suture.evidence.process import Process
from suture.frameworks.errors import saving as errors
from suture.probe.evidence.saving import PICKLE, Obstacle, Opened, Saved
from suture.proofs.trial import Trial, Unproved
from suture.rules.rule import Rule
from suture.rules.saving.helpers.plain_data_edits import (
    RefusedPart,
    locate_part,
    store_plain_data,
    store_state_dict,
)
from suture.rules.saving.helpers.reloading import prove_round_trip
from suture.rules.saving.helpers.saves_and_loads import (
    call_place,
    crashed_in,
    loads_of,
    mentions,
    related_call,
    successful_saves,
)

_NUMPY_NUMBER = re.compile(r"numpy\.(float|u?int|bool|long)\w*")


@dataclass(frozen=True)
class RefusedSave:
    """The script's own call saved these parts. `load` is the load that failed on them, if any."""

    saved: Saved
    parts: list[RefusedPart]
    load: Opened | None


Details = RefusedSave | None  # None where a library or another program wrote the file


def find(process: Process) -> Iterator[Finding[Details]]:
    explained: list[Opened] = []
    for saved in reversed(successful_saves(process)):  # a load reads the latest save
        loads = loads_of(process, saved)
        refused = next((load for load in loads if _is_refused(load)), None)
        obstacles = [obstacle for obstacle in saved.obstacles if obstacle.writable]
        if not obstacles or not saved.safe_load or refused in explained:
            continue
        if refused is not None and crashed_in(process, refused):
            explained.append(refused)
            yield from _at_save(process, saved, obstacles, Severity.ERROR, refused)
        elif saved.direct and not loads and not _allows_more_types(process):
            severity = _severity_without_load(process, saved, obstacles)
            yield from _at_save(process, saved, obstacles, severity, None)
    for load in process.all(Opened):
        if load not in explained and _is_refused(load) and crashed_in(process, load):
            yield from _at_load(process, load)


def _is_refused(load: Opened) -> bool:
    return errors.WEIGHTS_ONLY_LOAD_FAILED.search(load.error) is not None


def _allows_more_types(process: Process) -> bool:
    return mentions(process, "add_safe_globals", "safe_globals")


def _severity_without_load(process: Process, saved: Saved, obstacles: list[Obstacle]) -> Severity:
    """Nobody means to store a NumPy number beside a model. Other objects may be deliberate."""
    only_numbers = all(_NUMPY_NUMBER.fullmatch(obstacle.kind) for obstacle in obstacles)
    if only_numbers and saved.models and not mentions(process, "weights_only"):
        return Severity.WARNING
    return Severity.NOTE


def _at_save(
    process: Process,
    saved: Saved,
    obstacles: list[Obstacle],
    severity: Severity,
    load: Opened | None,
) -> Iterator[Finding[Details]]:
    call = call_place(process, saved)
    if call is None:
        return
    parts = [locate_part(call, obstacle) for obstacle in obstacles]
    first = obstacles[0]
    type_name = first.kind.removeprefix("builtins.").removeprefix("__main__.")
    if first.path:
        subject = f"{''.join(first.path)} is a {type_name}"
    else:
        subject = f"the file holds a whole {type_name}"
    if _NUMPY_NUMBER.fullmatch(first.kind):
        remedy = "store a Python number, with `float(...)` or `.item()`"
    elif saved.format == PICKLE or type_name == "method":
        remedy = "save `model.state_dict()`, and load it into a model that you build"
    else:
        remedy = "store plain data: tensors, numbers, strings, lists and dicts"
    yield RULE.finding(
        severity,
        parts[0].holder.location if saved.direct else call.location,
        f"{subject}, which torch.load refuses by default",
        help=remedy,
        related=related_call(process, load),
        crash=load is not None,
        details=RefusedSave(saved, parts, load) if saved.direct else None,
    )


def _at_load(process: Process, load: Opened) -> Iterator[Finding[Details]]:
    call = call_place(process, load)
    if call is None:
        return
    name = errors.REFUSED_GLOBAL_NAME.search(load.error)
    yield RULE.finding(
        Severity.ERROR,
        call.location,
        f"the file holds {name[1] if name else 'an object'}, which torch.load refuses",
        help="save plain data, or allow a type that you trust with `add_safe_globals`",
        crash=True,
        details=None,
    )


def repairs(finding: Finding[Details], process: Process) -> Iterator[Repair]:
    details = finding.details
    if details is None:
        return
    load_call = call_place(process, details.load) if details.load else None
    if details.saved.format == PICKLE:
        choice = "the model may hold more than its weights, and its classes can be allowed instead"
        weights_only = store_state_dict(process, details.saved, details.parts, load_call)
        yield from as_choices(weights_only, choice)
    else:
        yield from store_plain_data(process, details.parts, load_call)


def prove(trial: Trial[Details]) -> str:
    if not any(saved.safe_load for saved in successful_saves(trial.after)):
        raise Unproved("nothing is saved any more")
    return f"torch.load accepts all that is saved; {prove_round_trip(trial.after)}"


RULE = Rule[Details](
    "refused-on-load",
    Stage.SAVE,
    __doc__,
    in_run=find,
    errors=(errors.WEIGHTS_ONLY_LOAD_FAILED, errors.UNSUPPORTED_GLOBAL),
    repairs=repairs,
    proof=prove,
    may_change=alters(Facet.SAVED),
)
