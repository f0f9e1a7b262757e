"""tf2onnx is given a `Sequential` model of Keras 3, whose outputs have no names.

`tf2onnx.convert.from_keras` reads `model.output_names`, which only a functional model has in
Keras 3. Without it, the conversion ends in `KeyError: 'keras_tensor_3'`. Set the attribute, or call
`model.export(path, format="onnx")`.

## Faulty

```python
import keras
import tensorflow as tf
import tf2onnx

model = keras.Sequential([keras.Input((3,)), keras.layers.Dense(2)])
tf2onnx.convert.from_keras(model, [tf.TensorSpec((None, 3), name="x")])
```

## Repaired

```python
import keras
import tensorflow as tf
import tf2onnx

model = keras.Sequential([keras.Input((3,)), keras.layers.Dense(2)])
model.output_names = ["output"]
tf2onnx.convert.from_keras(model, [tf.TensorSpec((None, 3), name="x")])
```
"""

from __future__ import annotations

import ast
from collections.abc import Iterator

from suture.core.edit import Repair
from suture.core.facets import Facet, gains
from suture.core.finding import Finding, Severity, Stage
from suture.edits.editing import insert_before
from suture.evidence.process import Process
from suture.evidence.scopes import scope_of
from suture.frameworks.errors import converting as wordings
from suture.proofs.trial import Trial
from suture.rules.exporting.helpers.conversion_records import (
    ConvertedModel,
    converted_again,
    converted_models,
    prove_file_matches,
)
from suture.rules.exporting.helpers.export_records import failed_export
from suture.rules.rule import Rule
from suture.source.syntax import call_argument, dotted_name


def find(process: Process) -> Iterator[Finding[ConvertedModel]]:
    if not process.raised(wordings.OUTPUT_NAME_NOT_FOUND):
        return
    for converted in converted_models(process):
        export = converted.export
        if export is failed_export(process) and converted.conversion.converter == "tf2onnx":
            yield RULE.finding(
                Severity.ERROR,
                converted.where.location,
                f"tf2onnx needs `output_names`, which this {export.kind} model does not have",
                help='set `model.output_names = ["output"]` first, or call '
                '`model.export(path, format="onnx")`',
                crash=True,
                scope=scope_of(process, export),
                details=converted,
            )


def repairs(finding: Finding[ConvertedModel], process: Process) -> Iterator[Repair]:
    where = finding.details.where
    if where.source is None or where.statement is None or not isinstance(where.syntax, ast.Call):
        return
    model = call_argument(where.syntax, "model", 0)
    if model is not None and dotted_name(model):
        line = f'{dotted_name(model)}.output_names = ["output"]'
        if where.statement not in where.source.tree.body:  # it may also convert other models
            line = f'if not hasattr({dotted_name(model)}, "output_names"):\n    {line}'
        yield Repair("name the output", (insert_before(where.source, where.statement, line),))


def prove(trial: Trial[ConvertedModel]) -> str:
    return prove_file_matches(trial, converted_again(trial, trial.finding.details))


RULE: Rule[ConvertedModel] = Rule[ConvertedModel](
    "unnamed-outputs",
    Stage.EXPORT,
    __doc__,
    in_run=find,
    errors=(wordings.OUTPUT_NAME_NOT_FOUND,),
    repairs=repairs,
    proof=prove,
    may_change=gains(Facet.EXPORTED),
)
