"""An integer LiteRT model is calibrated on inputs that are unlike those of training.

The converter sets the range of each tensor from the samples of `representative_dataset`, and
divides it into 256 steps. Samples that were not scaled as for training make the steps far too
coarse, or the range too narrow. One sample that is repeated covers only part of it. The conversion
succeeds, and the file gives wrong answers.

This is a warning from the samples alone. It is an error once `--rehearse` or `fix` has run the file
and seen it differ from the model.

## Faulty

```python
import keras
import numpy as np
import tensorflow as tf

pixels = np.random.uniform(0, 255, (32, 4)).astype("float32")
x = pixels / 255
model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(1)])
model.compile("sgd", "mse")
model.fit(x, x[:, 0], verbose=0)
converter = tf.lite.TFLiteConverter.from_keras_model(model)
converter.optimizations = [tf.lite.Optimize.DEFAULT]
converter.representative_dataset = lambda: ([row[None]] for row in pixels)
converter.convert()
```

## Repaired

```python
import keras
import numpy as np
import tensorflow as tf

pixels = np.random.uniform(0, 255, (32, 4)).astype("float32")
x = pixels / 255
model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(1)])
model.compile("sgd", "mse")
model.fit(x, x[:, 0], verbose=0)
converter = tf.lite.TFLiteConverter.from_keras_model(model)
converter.optimizations = [tf.lite.Optimize.DEFAULT]
converter.representative_dataset = lambda: ([row[None]] for row in x)
converter.convert()
```
"""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass

from suture.core.edit import Repair
from suture.core.finding import Finding, Severity, Stage
from suture.edits import editing
from suture.evidence.labels import fit_data
from suture.evidence.places import Place, place
from suture.evidence.process import Process
from suture.evidence.scopes import scope_of
from suture.probe.evidence.conversions import Calibration
from suture.probe.evidence.training import Array, Fit
from suture.proofs.trial import Trial
from suture.rules.exporting.helpers.conversion_records import (
    ConvertedModel,
    converted_again,
    converted_models,
    prove_file_matches,
)
from suture.rules.exporting.helpers.export_records import comparisons, exported_here
from suture.rules.rule import Rule
from suture.source import syntax
from suture.source.files import Source
from suture.source.names import assigned_value

# A range this many times training's leaves training's inputs 16 of the 256 steps.
_MAX_WIDTH = 16
# The share of training's values that may lie well outside the calibrated range, and be clipped.
# "Well outside" is by more than the second share of training's range.
_MAX_CLIPPED, _MARGIN = 0.2, 0.1
_MIN_REPEATS = 3


@dataclass(frozen=True)
class PoorCalibration:
    converted: ConvertedModel
    where: Place
    fit: Fit | None
    is_repeated: bool


def find(process: Process) -> Iterator[Finding[PoorCalibration]]:
    for converted in converted_models(process):
        export, calibration = converted.export, converted.conversion.calibration
        if calibration is None or export.failed:
            continue
        fits = [
            fit
            for fit in process.all(Fit)
            if fit.model == converted.conversion.trained_model
            and process.order(fit) < process.order(export)
        ]
        fit = fits[-1] if fits else None
        is_repeated = calibration.samples >= _MIN_REPEATS and calibration.distinct == 1
        if is_repeated:
            message = f"all {calibration.samples} calibration samples are the same"
            remedy = "yield another input of training each time"
        else:
            message = _other_range(calibration, fit_data(process, fit).inputs) if fit else ""
            remedy = "prepare the samples as the inputs of training are prepared"
        if not message:
            continue
        where = place(process.sources, calibration.site) if calibration.site else converted.where
        results = comparisons(process, export)
        wrong = [each for each in results if each.problem]
        label = "the int8 ranges come from these samples"
        if wrong:
            label = f"the file differs from the model on {len(wrong)} of {len(results)} inputs"
        yield RULE.finding(
            Severity.ERROR if wrong else Severity.WARNING,
            where.location,
            message,
            label=label,
            help=remedy,
            related=exported_here(process, export, where),
            scope=scope_of(process, export),
            details=PoorCalibration(converted, where, fit, is_repeated),
        )


def _other_range(calibration: Calibration, trained: list[Array]) -> str:
    """The converter has its own order of inputs, so each is held against all of its shape."""
    for given in calibration.inputs:
        alike = [each for each in trained if _have_one_shape(each, given)]
        if alike and "float" in given.dtype and all(_is_unlike(given, each) for each in alike):
            return (
                f"the calibration samples range from {given.low:.3g} to {given.high:.3g}, "
                f"but training's inputs from {alike[0].low:.3g} to {alike[0].high:.3g}"
            )
    return ""


def _have_one_shape(trained: Array, given: Array) -> bool:
    pairs = zip(trained.shape[1:], given.shape[1:], strict=False)
    return all(size in (None, other) for size, other in pairs)


def _is_unlike(given: Array, trained: Array) -> bool:
    if given.low is None or given.high is None or not trained.quantiles:
        return False
    if trained.low is None or trained.high is None or trained.low == trained.high:
        return False
    width = trained.high - trained.low
    low, high = given.low - _MARGIN * width, given.high + _MARGIN * width
    clipped = sum(not low <= value <= high for value in trained.quantiles) / len(trained.quantiles)
    # Most values of a sparse input are zero, and in range whatever became of the others.
    is_narrow = (given.high - given.low) * _MAX_WIDTH < trained.quantiles[-1] - trained.quantiles[0]
    return given.high - given.low > _MAX_WIDTH * width or clipped > _MAX_CLIPPED or is_narrow


def repairs(finding: Finding[PoorCalibration], process: Process) -> Iterator[Repair]:
    source, statement = finding.details.where.source, finding.details.where.statement
    if source is None or statement is None:
        return
    if finding.details.is_repeated:
        yield from _advance_the_iterator(source, statement)
    elif finding.details.fit is not None and finding.details.fit.site is not None:
        fit = place(process.sources, finding.details.fit.site, "fit")
        if fit.source is source and isinstance(fit.syntax, ast.Call):
            yield from _use_the_prepared_array(source, statement, fit.syntax)


def _advance_the_iterator(source: Source, statement: ast.stmt) -> Iterator[Repair]:
    """In `for _ in range(n): x = next(iter(data))`, each pass starts the data again."""
    loop = syntax.enclosing(source, statement, ast.For)
    if loop is None or len(loop.body) < 2:
        return
    match loop.body[0]:
        case ast.Assign(
            [target],
            ast.Call(ast.Name("next"), [ast.Call(ast.Name("iter"), [ast.Name() as data])]),
        ):
            item = source.segment(target) if isinstance(target, ast.Name) else ""
            item = item or f"({source.segment(target).strip('()')})"
            edits = (
                editing.wrap(source, loop.target, "", f", {item}"),
                editing.wrap(source, loop.iter, "zip(", f", {data.id})"),
                editing.remove_statement(source, loop.body[0]),
            )
            if isinstance(loop.target, ast.Name):
                yield Repair(f"take the next item of {data.id} in each pass", edits)


def _use_the_prepared_array(source: Source, statement: ast.stmt, fit: ast.Call) -> Iterator[Repair]:
    """The samples come from `raw`, and `fit` is given `x`, which was computed from `raw`."""
    prepared = syntax.call_argument(fit, "x", 0)
    if not isinstance(prepared, ast.Name):
        return
    scopes = [source.tree, *syntax.ancestors(source, statement)]
    if syntax.scope_of(source, fit) not in scopes:
        return
    origins = {node.id for node in _names(assigned_value(source, prepared))} - {prepared.id}
    loop = syntax.enclosing(source, statement, ast.For)
    is_in_generator = any(isinstance(node, ast.Yield) for node in ast.walk(statement))
    drawn = [*_names(statement), *(_names(loop.iter) if loop and is_in_generator else ())]
    raw = [node for node in drawn if node.id in origins and _is_data(source, node)]
    if len(raw) == 1:
        edit = editing.replace(source, raw[0], prepared.id)
        yield Repair(f"calibrate on {prepared.id}, which the model was trained on", (edit,))


def _names(node: ast.AST) -> list[ast.Name]:
    return [x for x in ast.walk(node) if isinstance(x, ast.Name) and isinstance(x.ctx, ast.Load)]


def _is_data(source: Source, name: ast.Name) -> bool:
    """Whether it is indexed, iterated or passed on, unlike a module or a function."""
    parent = source.parents.get(name)
    is_called = isinstance(parent, ast.Call) and parent.func is name
    return not is_called and not isinstance(parent, ast.Attribute)


def prove(trial: Trial[PoorCalibration]) -> str:
    return prove_file_matches(trial, converted_again(trial, trial.finding.details.converted))


RULE: Rule[PoorCalibration] = Rule[PoorCalibration](
    "poor-calibration", Stage.EXPORT, __doc__, in_run=find, repairs=repairs, proof=prove
)
