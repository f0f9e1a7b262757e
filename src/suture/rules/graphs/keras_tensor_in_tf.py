"""A TensorFlow function is applied to a KerasTensor while a functional model is defined.

`keras.Input`, and each layer that is called on it, return symbolic tensors that only record a
shape. Keras 2 turned TensorFlow calls on them into layers. Keras 3 accepts only layers and
`keras.ops`.

The repair uses the equivalent function of `keras.ops`. Where there is none, it wraps the call in a
`Lambda` layer, which loads only from trusted files: a small `Layer` of your own is better for a
model that will be shared.

## Faulty

```python
import keras
import tensorflow as tf

frames = keras.Input((6, 4))
pooled = tf.reduce_mean(keras.layers.Dense(8)(frames), axis=1)
model = keras.Model(frames, keras.layers.Dense(1)(pooled))
```

## Repaired

```python
import keras

frames = keras.Input((6, 4))
pooled = keras.ops.mean(keras.layers.Dense(8)(frames), axis=1)
model = keras.Model(frames, keras.layers.Dense(1)(pooled))
```
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass

from suture.core.edit import Edit, Repair
from suture.core.finding import Finding, Severity, Stage
from suture.edits.editing import fresh_name, name_with_import, rename_keyword, replace
from suture.edits.tensor_ops import OPERATIONS, Operation, is_translatable, text_with_replacements
from suture.evidence.places import Place, place
from suture.evidence.process import Process
from suture.evidence.symbolic import Tensors, deepest_error, statements, symbolic_names
from suture.frameworks.errors import graphs as errors
from suture.proofs.progress import got_past
from suture.proofs.trial import Trial
from suture.rules.graphs.helpers.finding_scopes import crash_scope
from suture.rules.rule import Rule
from suture.source.definition_chains import unique_origin
from suture.source.files import Source
from suture.source.names import canonical
from suture.source.syntax import own_nodes, scope_of, statement_at

_ERRORS = (
    errors.KERAS_TENSOR_IN_TF_FUNCTION,
    errors.KERAS_TENSOR_WITHOUT_DISPATCHER,
    errors.KERAS_TENSOR_TO_NUMPY,
)
# `gelu` is left out: Keras approximates it by default, and TensorFlow does not.
_ACTIVATIONS = "relu relu6 elu selu silu sigmoid softplus softsign negative rsqrt"
# The operations that `keras.ops` has too, by TensorFlow's name without `math.`, `nn.` or `linalg.`.
_OPERATIONS_BY_TF_NAME = {
    **{
        operation.tensorflow_name.removeprefix("math."): operation
        for operation in OPERATIONS.values()
    },
    **{name: Operation(name, name) for name in _ACTIVATIONS.split()},
    **{name: Operation(name, name, 2, ("axis",)) for name in ("softmax", "log_softmax")},
    "swish": Operation("silu", "swish"),
    "cast": Operation("cast", "cast", 2, ("dtype",), 2),
    "l2_normalize": Operation("normalize", "l2_normalize", 2, ("axis",), 2),
    "split": Operation("split", "split", 3, ("axis",), 2),
    "stop_gradient": Operation("stop_gradient", "stop_gradient"),
    "einsum": Operation("einsum", "einsum", 4, min_arguments=2),
    "one_hot": Operation("one_hot", "one_hot", 2, min_arguments=2),
    "transpose": Operation("transpose", "transpose", 2, ("perm",)),
    "reshape": Operation("reshape", "reshape", 2, ("shape",), 2),
    **{
        name: Operation(name, name, 2, min_arguments=2)
        for name in ("equal", "not_equal", "greater")
    },
}
_TF_MODULE = re.compile(r"^tensorflow\.((math|nn|linalg)\.)?")
_KEYWORDS_IN_KERAS_OPS = {"perm": "axes", "shape": "newshape"}


@dataclass(frozen=True)
class RefusedCall:
    """The call that raised, and the KerasTensors of the code around it."""

    call: ast.Call
    tensors: Tensors


Details = RefusedCall | None  # None if the call cannot be found in the source


def find(process: Process) -> Iterator[Finding[Details]]:
    error = deepest_error(process, *_ERRORS)
    if error is None or error.site is None:
        return
    failed = place(process.sources, error.site)
    source = failed.source
    statement = statement_at(source, error.site.line) if source else None
    details = None
    if source is not None and statement is not None:
        tensors = Tensors(source, scope_of(source, statement), symbolic_names(error))
        calls = _non_keras_calls(tensors, statement)
        if calls and failed.syntax not in calls:
            failed = Place(source.location(calls[-1]), source, calls[-1])
        if isinstance(failed.syntax, ast.Call):
            details = RefusedCall(failed.syntax, tensors)
    yield RULE.finding(
        Severity.ERROR,
        failed.location,
        f"{failed.quoted_name('this call')} cannot take a KerasTensor, "
        "which has a shape but no value",
        label="only layers and `keras.ops` can be steps of a functional model",
        help="use the function of `keras.ops`, or make the call inside a layer",
        crash=True,
        scope=crash_scope(process),
        details=details,
    )


def _callee(source: Source, call: ast.Call) -> tuple[ast.expr, list[ast.keyword]]:
    """The function behind an alias or a `partial`, and the keywords that are bound to it."""
    function = unique_origin(source, call.func)
    if not isinstance(function, ast.Call):
        return function, []
    if canonical(source, function.func) == "functools.partial" and len(function.args) == 1:
        return function.args[0], function.keywords
    return function, []


def _is_non_keras_call(tensors: Tensors, node: ast.AST) -> bool:
    """Whether this passes a KerasTensor to TensorFlow, NumPy or `keras.backend`."""
    if not isinstance(node, ast.Call):
        return False
    if not any(tensors.has(argument) for argument in [*node.args, *node.keywords]):
        return False
    function, _ = _callee(tensors.source, node)
    name = canonical(tensors.source, function)
    return name.startswith(("tensorflow.", "numpy.", "keras.backend."))


def _non_keras_calls(tensors: Tensors, statement: ast.stmt) -> list[ast.Call]:
    calls = (node for node in own_nodes(statement) if isinstance(node, ast.Call))
    return [call for call in calls if _is_non_keras_call(tensors, call)]


def repairs(finding: Finding[Details], process: Process) -> Iterator[Repair]:
    if finding.details is None:
        return
    call, tensors = finding.details.call, finding.details.tensors
    if _is_non_keras_call(tensors, call) and _keras_ops_edits(tensors.source, call):
        # The later calls are rewritten too, since each of them would raise in its turn.
        edits = [
            edit
            for statement in statements(tensors.scope)
            if (statement.end_lineno or 0) >= call.lineno
            for each in _non_keras_calls(tensors, statement)
            for edit in _keras_ops_edits(tensors.source, each)
        ]
        yield Repair("use `keras.ops`", tuple(dict.fromkeys(edits)))
    arguments = [*call.args, *(item.value for item in call.keywords)]
    inputs = [argument for argument in arguments if tensors.has(argument)]
    inner_nodes = (node for argument in inputs for node in ast.walk(argument))
    if inputs and not any(_is_non_keras_call(tensors, node) for node in inner_nodes):
        yield _wrap_in_lambda_layer(tensors.source, call, inputs)


def _keras_ops_edits(source: Source, call: ast.Call) -> list[Edit]:
    """The edits that make a call use `keras.ops`, or none if that has no exact equivalent."""
    function, bound_keywords = _callee(source, call)
    name = canonical(source, function)
    if name.startswith("tensorflow."):
        operation = _OPERATIONS_BY_TF_NAME.get(_TF_MODULE.sub("", name))
    else:
        operation = OPERATIONS.get(name.removeprefix("numpy."))
    full_call = ast.Call(function, call.args, [*bound_keywords, *call.keywords])
    if operation is None or not is_translatable(operation, full_call):
        return []
    if operation.keras_name == "split" and not _splits_into_equal_parts(source, call):
        return []
    new_name, imports = name_with_import(source, f"keras.ops.{operation.keras_name}", function)
    edits = [*imports, replace(source, function, new_name)]
    for item in full_call.keywords:
        if item.arg in _KEYWORDS_IN_KERAS_OPS:
            edits.append(rename_keyword(source, item, _KEYWORDS_IN_KERAS_OPS[item.arg]))
    return edits


def _splits_into_equal_parts(source: Source, call: ast.Call) -> bool:
    """A number means the same to both. TensorFlow reads a list as sizes, and Keras as positions."""
    sections = call.args[1] if len(call.args) > 1 else call.args[0]
    return isinstance(unique_origin(source, sections), ast.Constant)


def _wrap_in_lambda_layer(source: Source, call: ast.Call, inputs: list[ast.expr]) -> Repair:
    layer, imports = name_with_import(source, "keras.layers.Lambda", call)
    uses_t = any(isinstance(node, ast.Name) and node.id == "t" for node in ast.walk(call))
    parameter = fresh_name(source, "tensor") if uses_t else "t"
    if len(inputs) == 1:
        replacements = {inputs[0]: parameter}
        layer_input = source.segment(inputs[0])
    else:
        replacements = {node: f"{parameter}[{index}]" for index, node in enumerate(inputs)}
        layer_input = f"[{', '.join(source.segment(node) for node in inputs)}]"
    body = text_with_replacements(source, call, replacements)
    text = f"{layer}(lambda {parameter}: {body})({layer_input})"
    return Repair("make the call inside a layer", (*imports, replace(source, call, text)))


def prove(trial: Trial[Details]) -> str:
    return f"the call now accepts the KerasTensor, and {got_past(trial)}"


RULE = Rule[Details](
    "keras-tensor-in-tf",
    Stage.TRAIN,
    __doc__,
    in_run=find,
    errors=_ERRORS,
    repairs=repairs,
    proof=prove,
)
