"""A training loop or a `fit` takes no step at all.

The usual cause is fewer examples than one batch: `len(x) // batch_size` is then zero, and
`drop_last` or `drop_remainder` drops the only batch. Keras 2 raises, and a loop of your own ends at
once. Keras 3 ignores `steps_per_epoch=0` and runs whole epochs, which gives a note. `epochs` is the
number of the last epoch, so a `fit` that resumes at or past it does nothing either.

An empty `range` is found only where its bounds can be worked out from the script's global names.

## Faulty

```python
import torch
from torch.utils.data import DataLoader

model = torch.nn.Linear(8, 1)
optimiser = torch.optim.Adam(model.parameters())
for x in DataLoader(torch.randn(20, 8), batch_size=32, drop_last=True):
    optimiser.zero_grad()
    (model(x) - x[:, :1]).square().mean().backward()
    optimiser.step()
```

## Repaired

```python
import torch
from torch.utils.data import DataLoader

model = torch.nn.Linear(8, 1)
optimiser = torch.optim.Adam(model.parameters())
for x in DataLoader(torch.randn(20, 8), batch_size=32):
    optimiser.zero_grad()
    (model(x) - x[:, :1]).square().mean().backward()
    optimiser.step()
```
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass

from suture.core.edit import Repair
from suture.core.facets import Facet, alters
from suture.core.finding import Finding, Related, Severity, Stage
from suture.core.phrases import count
from suture.edits.editing import operand_text, remove_argument, replace, wrap
from suture.evidence.places import Place, place
from suture.evidence.process import Process
from suture.evidence.scopes import scope_of
from suture.evidence.steps import steps_taken
from suture.evidence.versions import is_keras_3
from suture.frameworks.errors import steps as wordings
from suture.probe.evidence.steps import EpochLengths, Loader
from suture.probe.evidence.stream import Site
from suture.probe.evidence.training import Fit, Optimiser
from suture.proofs.permits import TRAINING_STARTS
from suture.proofs.progress import got_past
from suture.proofs.trial import Trial, Unproved
from suture.rules.rule import Rule
from suture.rules.steps.helpers.step_counts import evaluate, is_rounded_division, known_values
from suture.rules.steps.helpers.user_code import files_that_ran, place_of, readable_sources
from suture.source.definition_chains import unique_origin
from suture.source.files import Source
from suture.source.loops import takes_gradients
from suture.source.syntax import call_argument, last_name, statement_at

_ERRORS = (
    wordings.STEPS_PER_EPOCH_NOT_POSITIVE,
    wordings.EMPTY_LOGS,
    wordings.EMPTY_ARRAY_OR_DATASET,
    wordings.EMPTY_INPUT_DATA,
    wordings.EMPTY_TRAINING_DATA,
    wordings.EMPTY_SEQUENCE,
    wordings.EMPTY_PYDATASET,
)
# What a script raises after a loop that ran zero times, as when it averages or prints the loss.
_ERROR_TYPES_AFTER_EMPTY_LOOP = (
    "ZeroDivisionError",
    "NameError",
    "UnboundLocalError",
    "StopIteration",
    "IndexError",
)
_EPOCHS_POSITION = 3  # in `fit(x, y, batch_size, epochs)`
_ROUNDS_DOWN = "this rounds down to 0"
_KEEP_SHORT_BATCH = "keep the last, short batch, or use a smaller batch size"


@dataclass(frozen=True)
class NoBatches:
    """`cause` is the step count that is 0, or the call that drops the only batch."""

    cause: Place


@dataclass(frozen=True)
class NoEpochs:
    """`initial_epoch` is not less than `epochs`."""

    fit_call: Place


Details = NoBatches | NoEpochs


def find(process: Process) -> Iterator[Finding[Details]]:
    step_counts = {record.fit: record for record in process.all(EpochLengths)}
    for fit in process.all(Fit):
        if fit.site is not None and fit.method == "fit":
            fit_call = place(process.sources, fit.site, "fit")
            yield from _check_fit(process, fit, step_counts.get(fit.id), fit_call)

    crash = any(error.type in _ERROR_TYPES_AFTER_EMPTY_LOOP for error in process.errors)
    has_trained = steps_taken(process) > 0
    for loader in process.all(Loader):
        # An empty data set may be intended, as for validation, if the script trains on another.
        if loader.batches == 0 and loader.made and (loader.examples or not has_trained):
            yield _empty_loader(process, loader, loader.made, crash)
    if process.all(Optimiser) and not has_trained and (crash or not process.errors):
        yield from _find_empty_ranges(process, crash)


def _check_fit(
    process: Process, fit: Fit, counts: EpochLengths | None, fit_call: Place
) -> Iterator[Finding[Details]]:
    is_last = fit is process.all(Fit)[-1]
    crash = is_last and process.raised(*_ERRORS, wordings.MATH_DOMAIN_ERROR) is not None
    for option in ("steps_per_epoch", "validation_steps"):
        if fit.options.get(option) == 0:
            # With an endless generator or data set, the first epoch never ends.
            hangs = counts is None and not fit.inputs and not process.errors
            yield _zero_option(process, fit, fit_call, option, crash=crash, hangs=hangs)
            return
    if counts is None:
        return

    first_epoch = fit.options.get("initial_epoch") or 0
    last_epoch = fit.options.get("epochs", 1)
    if isinstance(last_epoch, int) and last_epoch <= first_epoch and not counts.steps:
        earlier_fits = process.all(Fit)[: fit.id - 1]  # ids count from 1
        resumes = first_epoch > 0 and any(each.model == fit.model for each in earlier_fits)
        yield RULE.finding(
            Severity.WARNING if resumes else Severity.NOTE,
            fit_call.location,
            f"`fit` starts at epoch {first_epoch} and ends at {last_epoch}, so it trains nothing",
            label="`epochs` counts from the very beginning",
            help="add `initial_epoch` to the number of further epochs",
            scope=scope_of(process, fit),
            details=NoEpochs(fit_call),
        )
    elif (counts.steps or crash) and not any(counts.steps):
        cause = _call_dropping_short_batch(fit_call) or _length_expression(process, counts.len_site)
        label = "with fewer examples than one batch, this leaves none" if cause else ""
        where = cause or fit_call
        yield RULE.finding(
            Severity.ERROR,
            where.location,
            "the data gives `fit` no batch",
            label=label,
            help=_KEEP_SHORT_BATCH,
            related=_related_use(where, fit_call, crash),
            crash=crash,
            scope=scope_of(process, fit),
            details=NoBatches(where),
        )


def _zero_option(
    process: Process, fit: Fit, fit_call: Place, option: str, *, crash: bool, hangs: bool
) -> Finding[Details]:
    where = _argument_origin(fit_call, option) or fit_call
    severity, message = Severity.ERROR, f"`{option}` is 0"
    if is_keras_3(process) and not crash and not hangs:
        severity, message = Severity.NOTE, f"`{option}` is 0, which Keras 3 ignores"
    return RULE.finding(
        severity,
        where.location,
        message,
        label=_ROUNDS_DOWN if is_rounded_division(where.syntax) else "",
        help="round up, take at least one step, or leave the argument out",
        related=_related_use(where, fit_call, crash),
        crash=crash,
        scope=scope_of(process, fit),
        details=NoBatches(where),
    )


def _argument_origin(call: Place, name: str) -> Place | None:
    """The expression that computed a keyword argument of the call."""
    if call.source is None or not isinstance(call.syntax, ast.Call):
        return None
    argument = call_argument(call.syntax, name)
    return place_of(call.source, unique_origin(call.source, argument)) if argument else None


def _drop_argument(call: ast.Call) -> ast.keyword | None:
    for item in call.keywords:
        if item.arg in ("drop_last", "drop_remainder"):
            return item
    return None


def _call_dropping_short_batch(fit_call: Place) -> Place | None:
    """Such a call in the pipeline that `fit` is given, or else the only one in the file."""
    source = fit_call.source
    if source is None or not isinstance(fit_call.syntax, ast.Call):
        return None
    data = call_argument(fit_call.syntax, "x", 0)
    if data is None:
        return None
    stage = unique_origin(source, data)
    while isinstance(stage, ast.Call):
        if _drop_argument(stage):
            return place_of(source, stage)
        if not isinstance(stage.func, ast.Attribute):
            break
        stage = unique_origin(source, stage.func.value)
    calls = [call for call in source.nodes(ast.Call) if _drop_argument(call)]
    return place_of(source, calls[0]) if len(calls) == 1 else None


def _length_expression(process: Process, len_method: Site | None) -> Place | None:
    """The expression that the user's `__len__` returns in its last statement."""
    if len_method is None:
        return None
    source = process.sources.get(len_method.file)
    if source is None:
        return None
    method = statement_at(source, len_method.line)
    if not isinstance(method, ast.FunctionDef):
        return None
    last = method.body[-1]
    if not isinstance(last, ast.Return) or last.value is None:
        return None
    return place_of(source, unique_origin(source, last.value))


def _empty_loader(process: Process, loader: Loader, site: Site, crash: bool) -> Finding[Details]:
    where = place(process.sources, site, "DataLoader")
    use = place(process.sources, loader.used) if loader.used else None
    examples = count(loader.examples or 0, "example")
    if loader.examples:
        label, remedy = "`drop_last` drops the only one", _KEEP_SHORT_BATCH
    else:
        label = "its data set is empty"
        remedy = "check the path, the filter or the split that made the data set"
    return RULE.finding(
        Severity.ERROR if crash or not steps_taken(process) else Severity.WARNING,
        where.location,
        f"this loader gives no batch: it has {examples}, in batches of {loader.batch_size}",
        label=label,
        help=remedy,
        related=_related_use(where, use, crash),
        crash=crash,
        details=NoBatches(where),
    )


def _find_empty_ranges(process: Process, crash: bool) -> Iterator[Finding[Details]]:
    """Training loops such as `for step in range(len(x) // batch_size)` whose bound is 0."""
    known = known_values(process)
    for source in readable_sources(process, files_that_ran(process)):
        for loop in source.nodes(ast.For):
            stop = _range_stop(loop)
            if stop is None:
                continue
            stop = unique_origin(source, stop)
            if not is_rounded_division(stop) or not takes_gradients(source, loop):
                continue
            if evaluate(source, stop, known) == 0:
                where = place_of(source, stop)
                yield RULE.finding(
                    Severity.ERROR,
                    where.location,
                    "the training loop runs zero times, so no step is taken",
                    label=_ROUNDS_DOWN,
                    help="round up, or take at least one step",
                    related=_related_use(where, place_of(source, loop.iter), crash),
                    crash=crash,
                    details=NoBatches(where),
                )


def _range_stop(loop: ast.For) -> ast.expr | None:
    """The `n` of a loop over `range(n)` or tqdm's `trange(n)`."""
    call = loop.iter
    if isinstance(call, ast.Call) and last_name(call) in ("range", "trange"):
        return call.args[0] if len(call.args) == 1 else None
    return None


def _related_use(cause: Place, use: Place | None, crash: bool) -> tuple[Related, ...]:
    """Points to the use if it is on another line. After a crash, the traceback shows it."""
    if use is None or crash or use.location.line == cause.location.line:
        return ()
    return (Related(use.location, "It is used here"),)


def repairs(finding: Finding[Details], process: Process) -> Iterator[Repair]:
    details = finding.details
    if isinstance(details, NoEpochs):
        yield from _add_initial_epoch(details.fit_call)
    else:
        yield from _keep_one_batch(details.cause)


def _add_initial_epoch(fit_call: Place) -> Iterator[Repair]:
    source, call = fit_call.source, fit_call.syntax
    if source is None or not isinstance(call, ast.Call):
        return
    initial_epoch = call_argument(call, "initial_epoch")
    epochs = call_argument(call, "epochs", _EPOCHS_POSITION)
    if initial_epoch is not None and epochs is not None:
        total = f"{source.segment(initial_epoch)} + {operand_text(source, epochs)}"
        edit, choice = replace(source, epochs, total), "the training may be meant to be complete"
        yield Repair("count the epochs from the beginning", (edit,), choice=choice)


def _keep_one_batch(cause: Place) -> Iterator[Repair]:
    source, node = cause.source, cause.syntax
    if source is None or node is None:
        return
    if is_rounded_division(node):
        choice = "" if _counts_batches(source, node) else "the division itself may be wrong"
        yield Repair("take at least one step", (wrap(source, node, "max(1, ", ")"),), choice=choice)
    elif isinstance(node, ast.Call):
        drop = _drop_argument(node)
        if drop is not None:
            edit, choice = remove_argument(source, node, drop), "rows may be missing from the data"
            yield Repair("keep the short batch", (edit,), choice=choice)


def _counts_batches(source: Source, steps: ast.AST) -> bool:
    """Whether it divides a number of rows by the size of a batch, so that one step takes all."""
    division = next(node for node in ast.walk(steps) if isinstance(node, ast.BinOp))
    if not re.search(r"batch|^(bs|size)$", last_name(division.right), re.IGNORECASE):
        return False
    match unique_origin(source, division.left):
        case ast.Call(ast.Name("len"), [rows]) | ast.Subscript(ast.Attribute(rows, "shape")):
            made = unique_origin(source, rows)
            is_batched = re.search(r"batch|loader|split\(", ast.unparse(made), re.IGNORECASE)
            return not is_batched and not isinstance(made, (ast.Tuple, ast.List, ast.Dict))
    return False


def prove(trial: Trial[Details]) -> str:
    progress = got_past(trial)
    every_fit_steps = all(any(counts.steps) for counts in trial.after.all(EpochLengths))
    if not steps_taken(trial.after) or not every_fit_steps:
        raise Unproved("still no step is taken")
    return progress


RULE: Rule[Details] = Rule(
    "zero-steps",
    Stage.TRAIN,
    __doc__,
    in_run=find,
    errors=_ERRORS,
    repairs=repairs,
    proof=prove,
    may_change=TRAINING_STARTS + alters(Facet.RATE),
)
