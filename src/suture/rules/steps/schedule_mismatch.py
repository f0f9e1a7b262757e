"""A learning rate schedule is made for another length than it is run for.

A scheduler only counts the calls of its `step`. One that was given a number of steps and is stepped
once an epoch hardly moves, and may never leave its warm-up. One that was given a number of epochs
and is stepped at each batch is over at once: the rate is then zero, or swings up and down.
Lightning steps a scheduler once an epoch unless it is given `"interval": "step"`. A Keras
`LearningRateSchedule` always counts steps.

A schedule that is given the number of batches stops part of the way if gradients are accumulated.
A decay in stairs never begins if its period is a multiple of the run's own length.

The schedule's own length is compared with the planned lengths of the loops, so a rehearsal finds
this too. A short run of a long schedule is not reported, nor are warm restarts. The length of
a `LambdaLR` with a formula of your own is known only in a rehearsal, which evaluates the formula.

`ReduceLROnPlateau` waits for a value to fall, unless it is given `mode="max"`. It is reported if
the names of what it is given say that this should rise, as `val_accuracy` does.

## Faulty

```python
import torch

model = torch.nn.Linear(8, 1)
batches, epochs = torch.randn(10, 16, 8), 3
optimiser = torch.optim.SGD(model.parameters(), lr=0.1)
schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.1, epochs * len(batches))
for epoch in range(epochs):
    for x in batches:
        optimiser.zero_grad()
        (model(x) - x[:, :1]).square().mean().backward()
        optimiser.step()
    schedule.step()
```

## Repaired

```python
import torch

model = torch.nn.Linear(8, 1)
batches, epochs = torch.randn(10, 16, 8), 3
optimiser = torch.optim.SGD(model.parameters(), lr=0.1)
schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.1, epochs * len(batches))
for epoch in range(epochs):
    for x in batches:
        optimiser.zero_grad()
        (model(x) - x[:, :1]).square().mean().backward()
        optimiser.step()
        schedule.step()
```
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from suture.core.edit import Repair
from suture.core.facets import Facet, alters
from suture.core.finding import Finding, Related, Severity, Stage
from suture.core.phrases import count
from suture.evidence.places import Place, place
from suture.evidence.process import Process
from suture.evidence.run_lengths import was_cut
from suture.evidence.schedules import Ending, Interval, Schedule, schedules
from suture.evidence.scopes import scope_of
from suture.evidence.summary.batches import batches_per_step
from suture.probe.evidence.training import Fit, Optimiser
from suture.proofs.training import with_loss_trend
from suture.proofs.trial import Trial, Unproved
from suture.rules.rule import Rule
from suture.rules.steps.helpers.plateau_scores import rising_score
from suture.rules.steps.helpers.schedule_edits import lightning_entry, set_interval
from suture.rules.steps.helpers.schedule_units import (
    creation,
    is_literal,
    is_multiple_of_epochs,
    length_argument,
    unit_of,
)
from suture.source.syntax import last_name

_CLOSE = 0.15  # two lengths that differ by this share may be the same, less a warm-up
_FAR = 2  # lengths that differ by this factor are not meant to be the same
_SAME = 0.05  # with no other sign, two lengths must be as close as this
# More epochs than a schedule, or a warm-up, is likely to have been made for.
_MANY_EPOCHS, _MANY_EPOCHS_OF_WARM_UP = 400, 50
_OVERRUN = 1.25  # a schedule that is run for so many times its length was made too short
_PATIENCE_IN_EPOCHS = 10  # torch's default; a patience that counts steps is far longer
_SEVERAL_TIMES_A_STEP = 1.9
_ENDLESS = ("StepLR", "ExponentialDecay")


@dataclass(frozen=True)
class Mismatch:
    """`wanted` is the interval at which the schedule would fit, if any does."""

    schedule: Schedule
    message: str
    help: str
    wanted: Interval | None = None


def find(process: Process) -> Iterator[Finding[Mismatch]]:
    for schedule in process.derived(schedules):
        made = creation(process, schedule.made)
        if made is not None and (score := rising_score(process, schedule)):
            message = (
                f"{schedule.name} waits for `{score}` to fall, so it cuts the rate as it rises"
            )
            wrong = Mismatch(schedule, message, 'give it `mode="max"`')
            yield RULE.finding(
                Severity.WARNING, made.location, wrong.message, help=wrong.help, details=wrong
            )
            continue
        if made is None or schedule.interval is None:
            continue
        length = length_argument(process, schedule)
        # The period of a decay that never ends says nothing of the length that it was made for.
        argument = None if schedule.last_part.kind in _ENDLESS else length
        mismatch = (
            _made_for_steps(process, schedule, argument)
            or _made_for_epochs(schedule, argument)
            or _decays_too_fast(schedule)
            or _ends_too_early(schedule)
            or _made_for_batches(process, schedule, argument)
            or _never_drops(process, schedule, length)
        )
        if mismatch is None:
            continue
        where = _stepping_place(process, schedule) if mismatch.wanted else None
        where = where or length or made
        is_elsewhere = where.location.line != made.location.line
        optimisers = [each for each in process.all(Optimiser) if each.id == schedule.optimiser]
        yield RULE.finding(
            Severity.WARNING,
            where.location,
            mismatch.message,
            help=mismatch.help,
            related=(Related(made.location, "It is made here"),) if is_elsewhere else (),
            scope=scope_of(process, *optimisers),
            details=mismatch,
        )


def _stepping_place(process: Process, schedule: Schedule) -> Place | None:
    """The line that sets how often the schedule moves, if that is the user's."""
    if schedule.lightning is not None and schedule.lightning.interval:
        return lightning_entry(process, schedule)
    site = schedule.calls[0].site if schedule.calls else None
    where = place(process.sources, site, "step") if site else None
    return where if where and where.syntax and last_name(where.syntax) == "step" else None


def _is_close(first: int, second: int, share: float = _CLOSE) -> bool:
    return abs(first - second) <= share * second


def _advice(schedule: Schedule, wanted: Interval) -> str:
    if schedule.lightning is not None:
        return f'return it as `{{"scheduler": ..., "interval": "{wanted.value}"}}`'
    if not schedule.calls:
        return "give its lengths in steps: multiply them by the batches in an epoch"
    if wanted is Interval.STEP:
        return "step it after each step of the optimiser"
    return "step it once, after the loop over the batches"


def _made_for_steps(
    process: Process, schedule: Schedule, argument: Place | None
) -> Mismatch | None:
    horizon, run, unit = schedule.horizon, schedule.run, unit_of(argument)
    length = horizon.length or horizon.warm_up or horizon.last_milestone
    if schedule.interval is not Interval.EPOCH or length is None or unit is Interval.EPOCH:
        return None
    if run.steps_per_epoch == 1:
        return None
    # A length that comes from Lightning's trainer is that of the run as a rehearsal has cut it.
    epochs = schedule.lightning.epochs if schedule.lightning and was_cut(process) else run.epochs
    if unit is Interval.STEP:
        is_for_steps = epochs is not None and length >= _FAR * epochs
    elif run.epochs is None or length < _FAR * run.epochs:
        is_for_steps = False
    elif horizon.counts_steps:
        is_long = length >= _MANY_EPOCHS or (horizon.warm_up or 0) >= _MANY_EPOCHS_OF_WARM_UP
        is_for_steps = is_long or (run.exact and _is_close(length, run.steps))
    else:
        is_for_steps = (
            run.exact and _is_close(length, run.steps, _SAME) and not is_literal(argument)
        )
    if not is_for_steps:
        return None
    message = f"{schedule.name} is made for {count(length, 'step')}, and moves once an epoch"
    if horizon.warm_up and run.epochs and run.epochs <= horizon.warm_up:
        message += f": {count(run.epochs, 'epoch')} do not get past its warm-up"
    return Mismatch(schedule, message, _advice(schedule, Interval.STEP), Interval.STEP)


def _made_for_epochs(schedule: Schedule, argument: Place | None) -> Mismatch | None:
    horizon, run, unit = schedule.horizon, schedule.run, unit_of(argument)
    length = horizon.length or horizon.last_milestone
    if schedule.interval is not Interval.STEP or length is None or unit is Interval.STEP:
        return None
    if run.steps * (schedule.pace or 1) < _FAR * length or length == run.steps_per_epoch:
        return None
    if not _has_many_steps_an_epoch(schedule):
        return None
    if unit is Interval.EPOCH:
        is_for_epochs = True
    elif run.epochs is None or _fits_lightnings_own_run(schedule, length):
        is_for_epochs = False
    elif horizon.length is None:
        is_for_epochs = run.epochs / _FAR <= length <= run.epochs
    else:
        is_for_epochs = _is_close(length, run.epochs)
    if not is_for_epochs:
        return None
    ending = horizon.ending.value
    message = (
        f"{schedule.name} is made for {count(length, 'epoch')}, and moves at each step: "
        f"after step {length:,} the rate {ending}"
    )
    return Mismatch(schedule, message, _advice(schedule, Interval.EPOCH), Interval.EPOCH)


def _has_many_steps_an_epoch(schedule: Schedule) -> bool:
    run = schedule.run
    return run.has_epochs and run.steps_per_epoch != 1 and run.steps >= _FAR * (run.epochs or 0)


def _fits_lightnings_own_run(schedule: Schedule, length: int) -> bool:
    """A length that the script takes from the trainer is that of the run as it was cut."""
    fit = schedule.lightning
    return fit is not None and _is_close(length, (fit.epochs or 0) * (fit.steps_per_epoch or 0))


def _decays_too_fast(schedule: Schedule) -> Mismatch | None:
    """A decay with no length of its own, which would suit the epochs and is stepped per batch."""
    horizon, run = schedule.horizon, schedule.run
    if schedule.interval is not Interval.STEP or not _has_many_steps_an_epoch(schedule):
        return None
    if run.may_end_early:
        return None
    end, patience = horizon.negligible_from, horizon.patience
    if end is not None and run.steps >= _FAR * end and (run.epochs or 0) <= _FAR * end:
        message = f"{schedule.name} moves at each step: after step {end:,} the rate is next to zero"
    elif patience and patience <= _PATIENCE_IN_EPOCHS and (run.steps_per_epoch or 0) > patience:
        message = f"{schedule.name} is stepped at each batch, with a patience of only {patience}"
    else:
        return None
    return Mismatch(schedule, message, _advice(schedule, Interval.EPOCH), Interval.EPOCH)


def _ends_too_early(schedule: Schedule) -> Mismatch | None:
    """A cosine that torch's scheduler runs through again and again may be meant as restarts."""
    horizon, run, pace = schedule.horizon, schedule.run, schedule.pace or 1
    goes_wrong = horizon.ending in (Ending.ZERO, Ending.NEGATIVE) or (
        horizon.ending is Ending.RISES and (horizon.counts_steps or _is_per_batch(schedule))
    )
    if horizon.length is None or not goes_wrong or run.may_end_early:
        return None
    is_per_step = schedule.interval is Interval.STEP
    reached = round(run.steps * pace) if is_per_step else run.epochs
    if reached is None or reached < _OVERRUN * horizon.length + 2:
        return None
    if _is_per_batch(schedule) and _is_close(horizon.length, run.steps):
        message = (
            f"{schedule.name} is made for {count(horizon.length, 'step')}, and moves "
            f"{pace:.0f} times for each: after step {horizon.length / pace:,.0f} the rate "
            f"{horizon.ending.value}"
        )
        remedy = "move it once for each step of the optimiser, or make it so many times as long"
        return Mismatch(schedule, message, remedy, Interval.STEP)
    if horizon.ending is Ending.RISES and not horizon.counts_steps:
        return None
    unit = "step" if is_per_step else "epoch"
    end = round(horizon.length / pace) if is_per_step else horizon.length
    planned = run.steps if is_per_step else reached
    message = (
        f"{schedule.name} ends after {end:,} of {'' if run.exact else 'at least '}"
        f"{count(planned, unit)}, and then the rate {horizon.ending.value}"
    )
    return Mismatch(schedule, message, "make it as long as the training")


def _made_for_batches(
    process: Process, schedule: Schedule, argument: Place | None
) -> Mismatch | None:
    length, run = schedule.horizon.length, schedule.run
    if schedule.interval is not Interval.STEP or length is None or not run.exact:
        return None
    if run.may_end_early or unit_of(argument) is not Interval.STEP:
        return None
    batches, reached = (
        batches_per_step(process, schedule.optimiser),
        run.steps * (schedule.pace or 1),
    )
    if batches is None or batches < _FAR or not _is_close(length, round(reached * batches)):
        return None
    message = (
        f"{schedule.name} is made for {length:,} batches, and moves once for {batches} of them: "
        f"the training ends {reached / length:.0%} of the way through it"
    )
    return Mismatch(schedule, message, "divide its length by the number of accumulated batches")


def _never_drops(process: Process, schedule: Schedule, period: Place | None) -> Mismatch | None:
    first, run = schedule.horizon.first_drop, schedule.run
    if first is None or not run.exact or run.may_end_early or (run.epochs or 0) < _FAR:
        return None
    assert run.epochs is not None
    is_per_step = schedule.interval is Interval.STEP
    steps = max(run.steps, run.epochs * (run.steps_per_epoch or 0))
    reached = round(steps * (schedule.pace or 1)) if is_per_step else run.epochs
    if first < _FAR * reached or first % run.epochs or not is_multiple_of_epochs(period):
        return None
    if sum(fit.method == "fit" for fit in process.all(Fit)) > 1:
        return None  # the first may be a short phase of the training
    unit = "step" if is_per_step else "epoch"
    message = (
        f"{schedule.name} first lowers the rate after {count(first, unit)}, "
        f"and the training has only {reached:,}"
    )
    remedy = f"give it the {unit}s between two drops, and not a multiple of the whole training"
    return Mismatch(schedule, message, remedy)


def _is_per_batch(schedule: Schedule) -> bool:
    """Whether it moves with each batch of an accumulation, or for each of Accelerate's ranks."""
    return (schedule.pace or 1) >= _SEVERAL_TIMES_A_STEP


def repairs(finding: Finding[Mismatch], process: Process) -> Iterator[Repair]:
    mismatch = finding.details
    if mismatch.wanted is not None:
        yield from set_interval(process, mismatch.schedule, mismatch.wanted)


def prove(trial: Trial[Mismatch]) -> str:
    before, wanted = trial.finding.details.schedule, trial.finding.details.wanted
    index = trial.before.derived(schedules).index(before)
    after = trial.after.derived(schedules)[index : index + 1]
    if wanted is None or not after or after[0].interval is not wanted or _is_per_batch(after[0]):
        raise Unproved("the schedule was not seen to move at the other interval")
    return with_loss_trend(f"{before.name} moves once for each {wanted.value}", trial.after)


RULE = Rule[Mismatch](
    "schedule-mismatch",
    Stage.TRAIN,
    __doc__,
    in_run=find,
    repairs=repairs,
    proof=prove,
    may_change=alters(Facet.RATE),
)
