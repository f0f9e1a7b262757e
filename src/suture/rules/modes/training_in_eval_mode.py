"""Training goes on after `.eval()`, so dropout is off and batch normalisation no longer learns.

The usual cause is a validation pass at the end of an epoch with no `.train()` at the start of the
next: only the first epoch is regularised, and the statistics stay as they were then.

Switching off only a part of the model, such as a backbone or its batch normalisation, is not
reported. Fine-tuning a loaded model in evaluation mode throughout gives a note.

## Faulty

```python
import torch

model = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.Dropout(), torch.nn.Linear(8, 1))
optimiser = torch.optim.Adam(model.parameters())
for epoch in range(2):
    for x in torch.randn(5, 16, 8):
        optimiser.zero_grad()
        (model(x) - x[:, :1]).square().mean().backward()
        optimiser.step()
    model.eval()
    with torch.no_grad():
        print(model(torch.ones(1, 8)))
```

## Repaired

```python
import torch

model = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.Dropout(), torch.nn.Linear(8, 1))
optimiser = torch.optim.Adam(model.parameters())
for epoch in range(2):
    model.train()
    for x in torch.randn(5, 16, 8):
        optimiser.zero_grad()
        (model(x) - x[:, :1]).square().mean().backward()
        optimiser.step()
    model.eval()
    with torch.no_grad():
        print(model(torch.ones(1, 8)))
```
"""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass

from suture.core.edit import Repair
from suture.core.facets import Facet, gains
from suture.core.finding import Finding, Related, Severity, Stage
from suture.evidence import scopes
from suture.evidence.places import Place, place
from suture.evidence.process import Process
from suture.probe.evidence.modes import SteppedAfterEval
from suture.proofs.progress import got_past
from suture.proofs.training import with_loss_trend
from suture.proofs.trial import Trial, Unproved
from suture.rules.modes.helpers.layer_modes import describe_effects
from suture.rules.modes.helpers.mode_edits import switch_to_training, takes_turns_with_training
from suture.rules.modes.helpers.variables import function_name
from suture.rules.rule import Rule
from suture.source.files import Source
from suture.source.loops import takes_gradients
from suture.source.syntax import last_name, scope_of

_EVALUATION_WORDS = ("val", "test", "predict", "score", "accuracy")


@dataclass(frozen=True)
class Details:
    steps: tuple[SteppedAfterEval, ...]  # the finding points at the first; the repair covers all
    model_name: str


def find(process: Process) -> Iterator[Finding[Details]]:
    steps = [
        step
        for step in process.all(SteppedAfterEval)
        if step.switched and not step.training and not process.layers[step.model].owned
    ]
    if not steps:
        return
    unintended = [step for step in steps if _looks_unintended(process, step)]
    reported = unintended or steps
    first = reported[0]
    name = process.layer_name(first.model)
    related: tuple[Related, ...] = ()
    if first.site is not None:
        related = (Related(place(process.sources, first.site, "step").location, "It trains here"),)
    yield RULE.finding(
        Severity.WARNING if unintended else Severity.NOTE,
        _switch_place(process, first).location,
        f"{name} trains after this with {describe_effects(first.layers)} off",
        label="nothing switches it back to training mode",
        help="call `.train()` at the start of each epoch",
        related=related,
        scope=scopes.scope_of(process, *(process.layers[step.model] for step in reported)),
        details=Details(tuple(reported), name),
    )


def _switch_place(process: Process, step: SteppedAfterEval) -> Place:
    """The `eval()` or `train(False)` that put the model into evaluation mode."""
    assert step.switched is not None
    return place(process.sources, step.switched, "eval", "train")


def _looks_unintended(process: Process, step: SteppedAfterEval) -> bool:
    switch = _switch_place(process, step)
    if switch.source is None or switch.syntax is None:
        return False
    if last_name(switch.syntax) not in ("eval", "train"):
        return False  # a library switched the mode
    if step.trained_before:
        return step.evaluated  # the switch was for a validation between two stretches of training
    if step.fresh:
        return True  # only a pretrained model has statistics that are worth freezing
    return step.evaluated and _is_in_evaluation_function(switch.source, switch.syntax)


def _is_in_evaluation_function(source: Source, switch: ast.AST) -> bool:
    """Whether the function around the switch is named for evaluation, and takes no gradients."""
    name = function_name(source, switch).lower()
    is_named_so = any(word in name for word in _EVALUATION_WORDS)
    return is_named_so and not takes_gradients(source, scope_of(source, switch))


def repairs(finding: Finding[Details], process: Process) -> Iterator[Repair]:
    steps = finding.details.steps
    if any(step.layers_switched_separately for step in steps):
        return  # `train()` would also switch the layers that are meant to stay in evaluation mode
    if any(step.site is None for step in steps):
        return  # the proof needs an optimiser's steps
    edits = [switch_to_training(process, step.model, step.switched) for step in steps]
    takes_turns = all(takes_turns_with_training(process, s.site, s.switched) for s in steps)
    choice = "" if takes_turns else "this training may be meant to keep the statistics as they are"
    yield Repair("switch back to training mode", tuple(dict.fromkeys(edits)), choice=choice)


def prove(trial: Trial[Details]) -> str:
    got_past(trial)
    steps = trial.after.all(SteppedAfterEval)
    if not steps or not all(step.training for step in steps):
        raise Unproved("no step is seen in training mode after an evaluation")
    claim = f"{trial.finding.details.model_name} is in training mode again after an evaluation"
    return with_loss_trend(claim, trial.after)


RULE: Rule[Details] = Rule(
    "training-in-eval-mode",
    Stage.TRAIN,
    __doc__,
    in_run=find,
    repairs=repairs,
    proof=prove,
    may_change=gains(Facet.TRAINING_MODES),
)
