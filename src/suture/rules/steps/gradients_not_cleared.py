"""Each step applies the gradients of earlier steps again, because nothing clears them.

`backward` adds to what `grad` already holds. Without `zero_grad` before each new gradient, the
steps grow and point in old directions. Accumulating several batches for one step is healthy, and so
is a GAN that clears one network's gradients only just before that network's own backward pass.

## Faulty

```python
import torch

model = torch.nn.Linear(4, 1)
optimiser = torch.optim.SGD(model.parameters(), lr=0.01)
for x in torch.randn(5, 16, 4):
    loss = (model(x) - x[:, :1]).square().mean()
    loss.backward()
    optimiser.step()
```

## Repaired

```python
import torch

model = torch.nn.Linear(4, 1)
optimiser = torch.optim.SGD(model.parameters(), lr=0.01)
for x in torch.randn(5, 16, 4):
    loss = (model(x) - x[:, :1]).square().mean()
    optimiser.zero_grad()
    loss.backward()
    optimiser.step()
```
"""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass

from suture.core.edit import Repair
from suture.core.facets import Facet, loses
from suture.core.finding import Finding, Related, Severity, Stage
from suture.core.phrases import count
from suture.edits import editing
from suture.edits.blocks import block_of
from suture.evidence.places import Place, place
from suture.evidence.process import Process
from suture.evidence.scopes import scope_of
from suture.probe.evidence.gradient_handling import STEP, ScalerCall
from suture.probe.evidence.training import Backward, Optimiser, Update
from suture.proofs.permits import TRAINING_STARTS
from suture.proofs.training import with_loss_trend
from suture.proofs.trial import Trial, Unproved
from suture.rules.rule import Rule
from suture.rules.steps.helpers.gradient_life import successive_passes
from suture.rules.steps.helpers.step_placement import (
    first_pass_beside_step,
    shares_weights_with_other_losses,
)
from suture.source.files import Source
from suture.source.loops import takes_gradients
from suture.source.syntax import scope_of as scope_around

# The first pass cannot have a stale gradient, and one pass with a stale gradient may be a warm-up.
_MIN_PASSES_WITHOUT_OPTIMISER = 3
# Only a second step can show that the gradient of the first was cleared.
_MIN_STEPS_FOR_PROOF = 2


@dataclass(frozen=True)
class Details:
    """Both are None where the script updates its weights by hand, and `update` if no step ran."""

    step: Place | None
    update: Update | None


def find(process: Process) -> Iterator[Finding[Details]]:
    yield from list(_find_with_optimiser(process)) or _find_with_skipped_steps(process)
    yield from _find_with_manual_updates(process)


def _find_with_optimiser(process: Process) -> Iterator[Finding[Details]]:
    """Reports each optimiser at its first step that applies a stale gradient."""
    checked_optimisers = set()
    for update in process.all(Update):
        if update.optimiser in checked_optimisers or update.site is None:
            continue
        backward = _last_pass_onto_stale_gradients(process, update)
        if backward is None or backward.site is None:
            continue
        checked_optimisers.add(update.optimiser)
        if _later_steps_are_fresh(process, update):
            continue  # a warm-up step before the loop left its gradient to the first real one
        step = place(process.sources, update.site, "step")
        yield RULE.finding(
            Severity.ERROR,
            place(process.sources, backward.site, "backward").location,
            _message(len(update.reused)),
            help="call the optimiser's `zero_grad()` once for each step",
            related=(Related(step.location, "This then applies them a second time"),),
            scope=scope_of(process, update),
            details=Details(step, update),
        )


def _find_with_skipped_steps(process: Process) -> Iterator[Finding[Details]]:
    """A gradient that overflowed stays infinite, so a scaler skips all the steps that follow."""
    kept = []
    for _, between, second in successive_passes(process):
        steps = [e for e in between if isinstance(e, ScalerCall) and e.method == STEP and e.site]
        if steps and set(steps[0].weights).isdisjoint(second.added_to or ()):
            return
        kept += [(second, step) for step in steps[:1]]
    if len(kept) < _MIN_PASSES_WITHOUT_OPTIMISER:
        return
    backward, call = kept[0]
    assert backward.site is not None and call.site is not None
    step = place(process.sources, call.site, "step")
    yield RULE.finding(
        Severity.ERROR,
        place(process.sources, backward.site, "backward").location,
        "backward adds to the gradients of earlier steps, so one overflow stays for good",
        help="call the optimiser's `zero_grad()` once for each step",
        related=(Related(step.location, "The scaler then skips every step"),),
        scope=scope_of(process, backward),
        details=Details(step, None),
    )


def _last_pass_onto_stale_gradients(process: Process, update: Update) -> Backward | None:
    """The last backward pass before the step that added to gradients which the step reused."""
    for backward in reversed(process.all(Backward)):
        is_earlier = process.order(backward) < process.order(update)
        if is_earlier and set(backward.stale).intersection(update.reused):
            return backward
    return None


def _later_steps_are_fresh(process: Process, update: Update) -> bool:
    """Whether the optimiser steps again, and never with a stale gradient."""
    later = [
        each
        for each in process.all(Update)
        if each.optimiser == update.optimiser and each.step > update.step
    ]
    return bool(later) and not any(each.reused for each in later)


def _find_with_manual_updates(process: Process) -> Iterator[Finding[Details]]:
    passes = process.all(Backward)
    if process.all(Optimiser) or len(passes) < _MIN_PASSES_WITHOUT_OPTIMISER:
        return
    second, *later = passes[1:]
    always_stale = set(second.stale).intersection(*(backward.stale for backward in later))
    if always_stale and second.site is not None:
        yield RULE.finding(
            Severity.ERROR,
            place(process.sources, second.site, "backward").location,
            _message(len(always_stale)),
            help="set each weight's `grad` to None after the update",
            scope=scope_of(process, second, *later),
            details=Details(None, None),
        )


def _message(weight_count: int) -> str:
    weights = count(weight_count, "weight")
    return f"backward adds to gradients that were already applied, for {weights}"


def repairs(finding: Finding[Details], process: Process) -> Iterator[Repair]:
    step, update = finding.details.step, finding.details.update
    if step is None:
        return
    source, statement = step.source, step.statement
    if source is None or statement is None or not isinstance(step.syntax, ast.Call):
        return
    zero_grad = f"{_optimiser_name(source, step.syntax)}.zero_grad"
    if update is None:
        if len(process.all(Optimiser)) == 1:
            edit = editing.insert_after(source, statement, f"{zero_grad}()")
            yield Repair("clear the gradients at each step", (edit,), may_change=TRAINING_STARTS)
        return
    block = block_of(source, statement)
    backward = first_pass_beside_step(process, update, source, statement)
    if backward is None:
        if shares_weights_with_other_losses(process, update):
            return  # clearing after the step would keep the gradients of those losses
        edits = [editing.insert_after(source, statement, f"{zero_grad}()")]
    else:
        edits = [editing.insert_before(source, backward, f"{zero_grad}()")]
        misplaced = _misplaced_zero_grad(source, zero_grad, block)
        if misplaced is not None:
            edits.append(editing.remove_statement(source, misplaced))
    yield Repair("clear the gradients at each step", tuple(edits))


def _optimiser_name(source: Source, step: ast.Call) -> str:
    """The optimiser of `optimiser.step()`, or of `scaler.step(optimiser)`."""
    if not isinstance(step.func, ast.Attribute) or step.func.attr != "step":
        raise editing.Uneditable("the step is taken elsewhere")
    receiver = source.segment(step.func.value)
    if not step.args:
        return receiver
    if "scale" not in receiver.lower():
        raise editing.Uneditable("the gradients are computed in a closure")
    return source.segment(step.args[0])


def _misplaced_zero_grad(
    source: Source, zero_grad: str, step_block: list[ast.stmt]
) -> ast.stmt | None:
    """The file's only call of it, if that is in another block which has other statements too.

    One in another function that takes gradients itself is needed there.
    """
    statements = [
        statement
        for statement in source.nodes(ast.Expr)
        if source.segment(statement).partition("(")[0] == zero_grad
    ]
    if len(statements) != 1 or statements[0] in step_block:
        return None
    scope = scope_around(source, statements[0])
    if scope is not scope_around(source, step_block[0]) and takes_gradients(source, scope, 0):
        return None
    return statements[0] if len(block_of(source, statements[0])) > 1 else None


def prove(trial: Trial[Details]) -> str:
    updates = [update for update in trial.after.all(Update) if update.with_gradient]
    if len(updates) < _MIN_STEPS_FOR_PROOF or any(update.reused for update in updates):
        raise Unproved("no two steps were seen to apply fresh gradients")
    return with_loss_trend("each step applies a fresh gradient", trial.after)


RULE: Rule[Details] = Rule(
    "gradients-not-cleared",
    Stage.TRAIN,
    __doc__,
    in_run=find,
    repairs=repairs,
    proof=prove,
    may_change=loses(Facet.STALE),
)
