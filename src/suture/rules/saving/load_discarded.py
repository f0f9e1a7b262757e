"""Weights are read or put together, but never reach the model.

`model.state_dict()` makes a new dict on each call, so updating that dict changes nothing.
`from_pretrained` and `load_from_checkpoint` return a new model, even when called on one, and
leave that one as it is. And initialising a model after loading it throws the loaded weights away.

## Faulty

```python
import torch

torch.save(torch.nn.Linear(4, 1).state_dict(), "model.pt")
model = torch.nn.Linear(4, 1)
model.state_dict().update(torch.load("model.pt"))
```

## Repaired

```python
import torch

torch.save(torch.nn.Linear(4, 1).state_dict(), "model.pt")
model = torch.nn.Linear(4, 1)
model.load_state_dict(torch.load("model.pt"))
```
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass

from suture.core.edit import Repair
from suture.core.facets import Facet, alters, gains
from suture.core.finding import Finding, Related, Severity, Stage
from suture.core.phrases import count
from suture.edits import editing
from suture.edits.blocks import block_of
from suture.evidence.process import Process
from suture.probe.evidence.saving import Restored
from suture.proofs.permits import OTHER_PREDICTIONS
from suture.proofs.trial import Trial, Unproved
from suture.rules.rule import Rule
from suture.rules.saving.helpers.reloading import prove_round_trip
from suture.source.files import Source
from suture.source.names import assigned_value
from suture.source.syntax import ancestors, dotted_name, last_name, scope_of

_RETURN_A_NEW_MODEL = ("from_pretrained", "load_from_checkpoint")
_INITIALISER = re.compile(r"_?(weights?_)?(init|initiali[sz]e|reset)(_(weights?|parameters))?")
# Methods that set a model up, and do not use the values of its weights.
_SETUP_METHODS = ("to", "cuda", "train", "eval", "parameters")
# Methods that show that an object is a model.
_MODEL_METHODS = ("eval", "to", "train", "predict", "generate", "parameters")


@dataclass(frozen=True)
class StateDictChanged:
    """`change` is a call of `update` on the result of `state_dict`, or an assignment to an item."""

    source: Source
    change: ast.Call | ast.Assign
    state_dict: ast.Call


@dataclass(frozen=True)
class InitialisedAfterLoad:
    source: Source
    initialisation: ast.stmt
    load: ast.stmt


@dataclass(frozen=True)
class NewModelDiscarded:
    """There is no repair: only the author knows which class to call."""


Details = StateDictChanged | InitialisedAfterLoad | NewModelDiscarded


def find_in_source(source: Source) -> Iterator[Finding[Details]]:
    if not any(word in source.text for word in ("state_dict", *_RETURN_A_NEW_MODEL)):
        return
    for statement in source.nodes(ast.Expr):
        call = statement.value
        if not isinstance(call, ast.Call) or not isinstance(call.func, ast.Attribute):
            continue
        receiver, method = call.func.value, call.func.attr
        if method == "update":
            yield from _state_dict_changed(source, call, receiver)
        elif method in _RETURN_A_NEW_MODEL and _is_model_used_later(source, statement, receiver):
            yield RULE.finding(
                Severity.WARNING,
                source.location(call),
                f"{method} returns a new model, and leaves {dotted_name(receiver)} as it is",
                help=f"assign the result: `{dotted_name(receiver)} = TheClass.{method}(...)`",
                details=NewModelDiscarded(),
            )
        elif method == "apply" and call.args and _INITIALISER.fullmatch(last_name(call.args[0])):
            yield from _initialised_after_load(source, statement, dotted_name(receiver))
    for assignment in source.nodes(ast.Assign):
        for target in assignment.targets:
            if isinstance(target, ast.Subscript):
                yield from _state_dict_changed(source, assignment, target.value)


def _state_dict_changed(
    source: Source, change: ast.Call | ast.Assign, changed: ast.expr
) -> Iterator[Finding[Details]]:
    if isinstance(changed, ast.Call) and last_name(changed) == "state_dict" and not changed.args:
        yield RULE.finding(
            Severity.ERROR,
            source.location(change),
            f"{source.segment(changed)} is a new dict, so changing it does not change the model",
            help="pass the weights to `load_state_dict`, "
            "or copy into the tensor with `.copy_(...)`",
            details=StateDictChanged(source, change, changed),
        )


def _initialised_after_load(
    source: Source, initialisation: ast.stmt, model: str
) -> Iterator[Finding[Details]]:
    """Looks for a load earlier in the same block, with no use of the model in between."""
    block = block_of(source, initialisation)
    for earlier in reversed(block[: block.index(initialisation)]):
        calls = [node for node in ast.walk(earlier) if isinstance(node, ast.Call)]
        loads = [call for call in calls if dotted_name(call.func) == f"{model}.load_state_dict"]
        if loads and isinstance(earlier, (ast.Expr, ast.If)):
            yield RULE.finding(
                Severity.WARNING,
                source.location(initialisation),
                f"this initialises {model} again, just after its weights were loaded",
                help="initialise first, and load afterwards",
                related=(Related(source.location(loads[0]), "Loaded here"),),
                details=InitialisedAfterLoad(source, initialisation, earlier),
            )
        uses = [node for node in ast.walk(earlier) if dotted_name(node) == model]
        if loads or any(last_name(source.parents[use]) not in _SETUP_METHODS for use in uses):
            return


def _is_model_used_later(source: Source, statement: ast.stmt, receiver: ast.expr) -> bool:
    """Only an instance counts. On a class, the call may be there to fill a download cache."""
    if not isinstance(receiver, ast.Name) or not isinstance(
        assigned_value(source, receiver), ast.Call
    ):
        return False
    if any(isinstance(outer, (ast.With, ast.Try)) for outer in ancestors(source, statement)):
        return False
    uses = {receiver.id, *(f"{receiver.id}.{method}" for method in _MODEL_METHODS)}
    return any(
        isinstance(node, ast.Call)
        and node.lineno > statement.lineno
        and dotted_name(node.func) in uses
        for node in ast.walk(scope_of(source, statement))
    )


def repairs(finding: Finding[Details], process: Process) -> Iterator[Repair]:
    details = finding.details
    if isinstance(details, InitialisedAfterLoad):
        edits = editing.move_before(details.source, details.initialisation, details.load)
        choice = "a part such as the head may be meant to start anew"
        yield Repair("initialise before loading", edits, choice=choice)
    elif isinstance(details, StateDictChanged):
        yield from _replace_update_by_load(details)


def _replace_update_by_load(details: StateDictChanged) -> Iterator[Repair]:
    source, update, method = details.source, details.change, details.state_dict.func
    if not isinstance(update, ast.Call) or len(update.args) != 1:
        return
    if not isinstance(method, ast.Attribute):
        return
    model = source.segment(method.value)
    load = editing.replace(source, update.func, f"{model}.load_state_dict")
    yield Repair("load the weights", (load,))
    merge = editing.wrap(source, update.args[0], f"{{**{model}.state_dict(), **", "}")
    yield Repair("load the weights over the model's own", (load, merge))


def prove(trial: Trial[Details]) -> str:
    loads = [load for load in trial.after.all(Restored) if not (load.error or load.own_values)]
    has_more_loads = len(loads) > len(trial.before.all(Restored))
    is_only_moved = isinstance(trial.finding.details, InitialisedAfterLoad)
    if not loads or not (has_more_loads or is_only_moved):
        raise Unproved("no more is loaded than before")
    loaded = count(loads[-1].restored_count, "weight")
    return f"the model now loads {loaded}; {prove_round_trip(trial.after)}"


RULE = Rule[Details](
    "load-discarded",
    Stage.SAVE,
    __doc__,
    in_source=find_in_source,
    repairs=repairs,
    proof=prove,
    may_change=OTHER_PREDICTIONS + gains(Facet.LOADED) + alters(Facet.LOADED),
)
