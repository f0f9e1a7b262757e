"""The data runs out before training ends, so later epochs are short or empty.

A generator, `zip`, `map` or `iter` can be iterated only once: a second epoch over the same object
has no batch. With `steps_per_epoch`, `fit` does not restart the data for each epoch, so the data
must repeat. If it does not, Keras 2 stops early, and Keras 3 goes on with almost empty epochs.
A `while` loop whose counter or `done` flag is never set back runs only in the first epoch too.

If `steps_per_epoch` is only somewhat too high, and every epoch still sees all the data, that is a
note. A finite generator with no `steps_per_epoch` is not repaired, as that needs its length.

## Faulty

```python
import torch

model = torch.nn.Linear(8, 1)
optimiser = torch.optim.Adam(model.parameters())
x = torch.randn(64, 8)
batches = zip(x.split(16), x[:, :1].split(16))
for epoch in range(3):
    for inputs, targets in batches:
        optimiser.zero_grad()
        (model(inputs) - targets).square().mean().backward()
        optimiser.step()
```

## Repaired

```python
import torch

model = torch.nn.Linear(8, 1)
optimiser = torch.optim.Adam(model.parameters())
x = torch.randn(64, 8)
for epoch in range(3):
    batches = zip(x.split(16), x[:, :1].split(16))
    for inputs, targets in batches:
        optimiser.zero_grad()
        (model(inputs) - targets).square().mean().backward()
        optimiser.step()
```
"""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass

from suture.core.edit import Edit, Repair, as_choices
from suture.core.facets import Facet, alters, gains
from suture.core.finding import Finding, Location, Related, Severity, Stage
from suture.core.phrases import count
from suture.edits import editing
from suture.evidence.phases import phases
from suture.evidence.places import Place, place
from suture.evidence.process import Process
from suture.evidence.scopes import scope_of
from suture.evidence.steps import steps_taken
from suture.frameworks.errors import data as errors
from suture.probe.evidence.process import Ended
from suture.probe.evidence.steps import EpochLengths
from suture.probe.evidence.training import Fit, FitEnded
from suture.probe.evidence.trials import Shortened
from suture.proofs.progress import got_past
from suture.proofs.trial import Trial, Unproved
from suture.rules.data.helpers.iterators import (
    ReusedIterator,
    is_generator,
    is_one_pass,
    reused_iterators,
)
from suture.rules.data.helpers.spent_loops import SpentLoop, spent_loops
from suture.rules.rule import Rule
from suture.source import syntax
from suture.source.definition_chains import called_function, unique_origin
from suture.source.files import Source
from suture.source.loops import loops_around, statement_in
from suture.source.names import imported_modules
from suture.source.syntax import call_argument, dotted_name, last_name

_FRAMEWORKS = {"torch", "tensorflow", "keras", "tf_keras"}
# What `next` raises at the end of the data.
_END_OF_DATA_EXCEPTIONS = ("StopIteration", "OutOfRangeError")
# What a script raises after an epoch with no batch: it averages nothing, or reads an unset loss.
_EMPTY_EPOCH_EXCEPTIONS = ("ZeroDivisionError", "UnboundLocalError")
# Without `steps_per_epoch`, epochs may differ somewhat, as when batches are made by length. So an
# epoch or a validation is short only if it has less than this fraction of the first one's steps.
_SHORT_EPOCH_FRACTION = 0.75
_SHORT_VALIDATION_FRACTION = 0.5
# A variable that is assigned once and read once occurs this often in the source.
_OCCURRENCES_IF_USED_ONCE = 2


@dataclass(frozen=True)
class ShortEpochs:
    """The training data of `fit` runs out. `data_kind` is as in `EpochLengths.data`."""

    fit_call: Place
    data_kind: str
    lasts_one_epoch: bool


@dataclass(frozen=True)
class ShortValidation:
    """The validation data of `fit` runs out."""


@dataclass(frozen=True)
class ExhaustedIterator:
    """`next` was called on an iterator that had ended."""


RunsOutDetails = ShortEpochs | ShortValidation | ExhaustedIterator | ReusedIterator | SpentLoop


def find(process: Process) -> Iterator[Finding[RunsOutDetails]]:
    yield from _find_in_fits(process)
    exceptions = {error.type for error in process.errors}
    if exceptions.isdisjoint(_END_OF_DATA_EXCEPTIONS + _EMPTY_EPOCH_EXCEPTIONS):
        return
    paths = [path for ended in process.all(Ended) for path in ended.files]
    for path in paths:
        if source := process.sources.get(path):
            yield from find_in_source(source, crash=True)
    yield from _find_next_past_end(process)


def _find_in_fits(process: Process) -> Iterator[Finding[RunsOutDetails]]:
    if process.all(Shortened):
        return  # a rehearsal cuts the epochs short itself
    fits = {fit.id: fit for fit in process.all(Fit)}
    endings = {ended.fit: ended for ended in process.all(FitEnded)}
    for counts in process.all(EpochLengths):
        fit, ended = fits[counts.fit], endings.get(counts.fit)
        if fit.site is None or ended is None or counts.stopped or not any(counts.steps):
            continue
        if ended.failed and not process.raised(errors.EMPTY_LOGS, errors.LOGARITHM_OF_ZERO):
            continue  # it was cut short by some other fault
        where = place(process.sources, fit.site, "fit")
        finding = _short_epochs(process, fit, counts, ended, where)
        if finding is None:
            finding = _short_validation(process, fit, counts, ended, where)
        if finding is not None:
            yield finding


def _short_epochs(
    process: Process, fit: Fit, counts: EpochLengths, ended: FitEnded, where: Place
) -> Finding[RunsOutDetails] | None:
    epochs = fit.options.get("epochs", 1) - (fit.options.get("initial_epoch") or 0)
    steps = list(counts.steps)
    if ended.epochs < epochs:
        steps.append(0)  # the first epoch that never ran
    steps_per_epoch = fit.options.get("steps_per_epoch")
    if isinstance(steps_per_epoch, int) and steps_per_epoch > 0:
        expected, fraction = steps_per_epoch, 1.0
    else:
        expected, fraction = steps[0], _SHORT_EPOCH_FRACTION
    short = next((index for index, taken in enumerate(steps) if taken < expected * fraction), None)
    if short is None:
        return None
    if ended.failed:
        severity = Severity.ERROR
    elif min(steps) < max(steps):
        severity = Severity.WARNING
    else:
        severity = Severity.NOTE  # every epoch still sees all the data
    return RULE.finding(
        severity,
        where.location,
        f"the data runs out: epoch {short + 1} of {epochs} has "
        f"{count(steps[short], 'step')} instead of {expected}",
        help=_remedy(counts.data),
        crash=ended.failed,
        scope=scope_of(process, fit),
        details=ShortEpochs(where, counts.data, lasts_one_epoch=short == 1),
    )


def _remedy(data_kind: str) -> str:
    if data_kind == "generator":
        return "repeat the generator's body in `while True`, and give `steps_per_epoch`"
    if data_kind == "dataset":
        return "add `.repeat()`, or leave `steps_per_epoch` out"
    return "leave `steps_per_epoch` out: Keras knows the length"


def _short_validation(
    process: Process, fit: Fit, counts: EpochLengths, ended: FitEnded, where: Place
) -> Finding[RunsOutDetails] | None:
    if not counts.validated or fit.options.get("validation_freq", 1) != 1:
        return None
    first, fewest = counts.validated[0], min(counts.validated)
    if fewest >= first * _SHORT_VALIDATION_FRACTION:
        return None
    return RULE.finding(
        Severity.ERROR if ended.failed else Severity.WARNING,
        where.location,
        f"the validation data runs out: it has {count(first, 'batch')} at first, "
        f"and later {fewest}",
        help="give data that can be iterated again, such as a Dataset",
        crash=ended.failed,
        scope=scope_of(process, fit),
        details=ShortValidation(),
    )


def _find_next_past_end(process: Process) -> Iterator[Finding[RunsOutDetails]]:
    """`next(batches)` raised in a training loop, on an iterator that is made only once."""
    sites = [e.site for e in process.errors if e.site and e.type in _END_OF_DATA_EXCEPTIONS]
    if not sites:
        return
    where = place(process.sources, sites[0], "next")
    source, call = where.source, where.syntax
    if source is None or not isinstance(call, ast.Call):
        return
    if dotted_name(call.func) != "next" or not call.args:
        return
    creation = unique_origin(source, call.args[0])
    steps = steps_taken(process)
    if steps and is_one_pass(source, creation) and loops_around(source, call):
        last_phase = process.derived(phases)[-1]
        yield RULE.finding(
            Severity.ERROR,
            source.location(creation),
            f"this iterator ends after {count(steps, 'step')}, and more are taken",
            help="make a new iterator when it ends, or repeat the data",
            crash=True,
            scope=scope_of(process, last_phase),
            details=ExhaustedIterator(),
        )


def find_in_source(source: Source, crash: bool = False) -> Iterator[Finding[RunsOutDetails]]:
    """`crash` says that the script raised an exception that an empty epoch would explain."""
    if _FRAMEWORKS.isdisjoint(imported_modules(source)):
        return
    for reused in reused_iterators(source):
        yield RULE.finding(
            Severity.ERROR if crash else Severity.WARNING,
            source.location(reused.creation),
            "this iterator can be gone through once, so every epoch but the first gets no batch",
            help="make a new iterator in each epoch",
            related=(Related(source.location(reused.consumed_at), "It is exhausted here"),),
            crash=crash,
            details=reused,
        )
    for spent in spent_loops(source):
        yield RULE.finding(
            Severity.ERROR if crash else Severity.WARNING,
            source.location(source.parents[spent.start]),
            f"`{spent.variable}` is set only once, so the inner loop runs only the first time",
            help="move this into the outer loop",
            related=(Related(source.location(spent.loop.test), "This is false from then on"),),
            crash=crash,
            details=spent,
        )


def repairs(finding: Finding[RunsOutDetails], process: Process) -> Iterator[Repair]:
    details = finding.details
    if isinstance(details, ReusedIterator):
        yield from _make_in_each_epoch(details)
    elif isinstance(details, ShortEpochs):
        choice = (
            "" if details.lasts_one_epoch else "the data may repeat, or an epoch may be shorter"
        )
        yield from as_choices(_fit_repairs(details), choice)


def _make_in_each_epoch(reused: ReusedIterator) -> Iterator[Repair]:
    """Move the assignment into the epoch loop, if nothing else reads its variable."""
    source = reused.source
    assignment = source.parents[reused.creation]
    if not isinstance(assignment, ast.Assign):
        return
    name = dotted_name(assignment.targets[0])
    anchor = statement_in(source, reused.epoch_loop, reused.use_in_epoch)
    if not name or anchor is None:
        return
    function = syntax.scope_of(source, reused.creation)
    occurrences = [node for node in ast.walk(function) if dotted_name(node) == name]
    if len(occurrences) == _OCCURRENCES_IF_USED_ONCE and reused.use_in_epoch in occurrences:
        edits = editing.move_before(source, assignment, anchor)
        yield Repair("make the iterator in each epoch", edits)


def _fit_repairs(details: ShortEpochs) -> Iterator[Repair]:
    source, call = details.fit_call.source, details.fit_call.syntax
    if source is None or not isinstance(call, ast.Call):
        return
    data = call_argument(call, "x", 0)
    steps_per_epoch = next((item for item in call.keywords if item.arg == "steps_per_epoch"), None)
    if data is None or steps_per_epoch is None:
        return
    if details.data_kind == "dataset":
        repeated = f"{editing.operand_text(source, data)}.repeat()"
        yield Repair("repeat the dataset", (editing.replace(source, data, repeated),))
    elif details.data_kind == "generator":
        yield from _make_generator_endless(source, call, data)
    else:
        edit = editing.remove_argument(source, call, steps_per_epoch)
        yield Repair("let each epoch be one pass over the data", (edit,))


def _make_generator_endless(source: Source, fit: ast.Call, data: ast.expr) -> Iterator[Repair]:
    creation = unique_origin(source, data)
    function = called_function(source, creation) if isinstance(creation, ast.Call) else None
    if function is None or not is_generator(function):
        return
    has_docstring = ast.get_docstring(function) is not None
    body = function.body[1:] if has_docstring else function.body
    if body and _every_use_is_bounded(source, function, fit, data):
        edit = _wrap_in_endless_loop(source, function, body)
        yield Repair("repeat the generator's body in `while True`", (edit,))


def _every_use_is_bounded(
    source: Source, generator: ast.FunctionDef, fit: ast.Call, data: ast.expr
) -> bool:
    """Whether only `fit` reads the generator, with a number of steps. No other use would end."""
    bounded = [data]
    validation_data = call_argument(fit, "validation_data")
    if validation_data and call_argument(fit, "validation_steps"):
        bounded.append(validation_data)
    for argument in bounded:
        occurrences = [node for node in source.nodes(ast.Name) if node.id == dotted_name(argument)]
        if len(occurrences) > _OCCURRENCES_IF_USED_ONCE:
            return False
    bounded_calls = [unique_origin(source, argument) for argument in bounded]
    calls = [call for call in source.nodes(ast.Call) if last_name(call) == generator.name]
    return all(call in bounded_calls for call in calls)


def _wrap_in_endless_loop(source: Source, function: ast.FunctionDef, body: list[ast.stmt]) -> Edit:
    first, last = body[0].lineno, source.location(body[-1]).end_line
    margin = editing.indentation(source, body[0])
    one_level = margin.removeprefix(editing.indentation(source, function))
    lines = [one_level + line if line.strip() else line for line in source.lines[first - 1 : last]]
    whole_lines = Location(source.path, first, 0, last, len(source.line(last)))
    return Edit(whole_lines, "\n".join([f"{margin}while True:", *lines]))


def prove(trial: Trial[RunsOutDetails]) -> str:
    progress = got_past(trial)
    if not isinstance(trial.finding.details, (ShortEpochs, ShortValidation)):
        return f"each epoch has its own pass over the data, and {progress}"
    if trial.after.all(Shortened):
        raise Unproved("a rehearsal does not reach the end of the data")
    return f"every epoch takes all its steps: {progress}"


RULE = Rule[RunsOutDetails](
    "data-runs-out",
    Stage.TRAIN,
    __doc__,
    in_run=find,
    in_source=find_in_source,
    errors=(errors.INPUT_RAN_OUT, errors.END_OF_SEQUENCE, errors.DATASET_ITERATOR_RAN_OUT),
    repairs=repairs,
    proof=prove,
    may_change=alters(Facet.RATE) + gains(Facet.LAYERS),
)
