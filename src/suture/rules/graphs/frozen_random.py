"""NumPy or Python draws a random number inside a graph, so every step gets the same one.

A `tf.function`, a function given to `Dataset.map` and a layer's `call` under `fit` run once, when
they are traced. The result of `np.random` or `random` then becomes a constant: each image is
flipped the same way, or each batch gets the same noise. The framework's own generators draw on
every step.

The repair covers normal and uniform draws, on TensorFlow.

## Faulty

```python
import numpy as np
import tensorflow as tf

rows = tf.data.Dataset.from_tensor_slices(tf.zeros((4, 3)))
noisy = rows.map(lambda row: row + np.random.normal(0, 0.1, size=(3,)))
print(list(noisy))
```

## Repaired

```python
import tensorflow as tf

rows = tf.data.Dataset.from_tensor_slices(tf.zeros((4, 3)))
noisy = rows.map(lambda row: row + tf.random.normal((3,), 0, 0.1))
print(list(noisy))
```
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from suture.core.edit import Edit, Repair
from suture.core.finding import Finding, Related, Severity, Stage
from suture.edits.editing import Uneditable, name_with_import, replace
from suture.evidence.process import Process
from suture.probe.evidence.process import Attached
from suture.proofs.permits import OTHER_PREDICTIONS
from suture.proofs.progress import got_past
from suture.proofs.trial import Trial
from suture.rules.graphs.helpers.traced_code import contains_site, is_tf_function, traced_sites
from suture.rules.rule import Rule
from suture.source.definition_chains import called_function, unique_origin
from suture.source.files import Source
from suture.source.names import canonical, imported_modules
from suture.source.syntax import FUNCTIONS, ancestors, call_argument, last_name, scope_of

_RANDOM_FUNCTION = re.compile(
    r"(numpy\.)?random\.(rand|randn|randint|random|uniform|normal|gauss|choice|beta|binomial|"
    r"permutation|randrange|standard_normal)"
)
_DATASET_CONSTRUCTOR = re.compile(r"Dataset\.|_dataset_from_|TFRecordDataset|TextLineDataset")
_EAGER_SWITCH = re.compile(r"run_eagerly|run_functions_eagerly|enable_debug_mode")
# Beside such a name, a number is meant to be drawn once: it seeds, initialises or names something.
_DRAWN_ONCE = re.compile(r"seed|Variable|add_weight|nitializer|init_scope|name", re.IGNORECASE)
# How many calls deep the user's own functions are searched, from a traced function.
_MAX_CALL_DEPTH = 2
# The names of the two parameters of each distribution. Their defaults are 0 and 1.
_PARAMETERS = {"normal": ("loc", "scale"), "gauss": ("loc", "scale"), "uniform": ("low", "high")}
_DEFAULTS = ["0.0", "1.0"]


@dataclass(frozen=True)
class FrozenDraws:
    """The calls of NumPy's or Python's generator that one traced function makes."""

    source: Source
    calls: tuple[ast.Call, ...]


def find_in_source(source: Source) -> Iterator[Finding[FrozenDraws]]:
    if "random" not in source.text or "tensorflow" not in imported_modules(source):
        return
    if _EAGER_SWITCH.search(source.text):
        return
    decorated = [
        function
        for function in source.nodes(ast.FunctionDef)
        if any(is_tf_function(source, decorator) for decorator in function.decorator_list)
    ]
    yield from _findings(source, [*decorated, *_functions_mapped_over_datasets(source)])


def _functions_mapped_over_datasets(source: Source) -> Iterator[ast.AST]:
    for call in source.nodes(ast.Call):
        if last_name(call) != "map" or not call.args or not _is_dataset_method(source, call):
            continue
        mapped = call.args[0]
        if isinstance(mapped, ast.Lambda):
            yield mapped
        elif function := called_function(source, ast.Call(mapped, [], [])):
            yield function


def _is_dataset_method(source: Source, call: ast.Call) -> bool:
    """Whether a chain of method calls starts at a `tf.data.Dataset`."""
    node: ast.expr = call
    while isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
        name = canonical(source, node.func)
        if _DATASET_CONSTRUCTOR.search(name):
            return name.startswith(("tensorflow.", "keras."))
        node = unique_origin(source, node.func.value)
    return False


def find(process: Process) -> Iterator[Finding[FrozenDraws]]:
    """Only a run shows whether a layer's `call` or a model's `train_step` is traced."""
    for source, sites in traced_sites(process).items():
        traced_methods = [
            method
            for method in source.nodes(ast.FunctionDef)
            if method.name in ("call", "train_step")
            and any(contains_site(method, site) for site in sites)
        ]
        yield from _findings(source, traced_methods)


def _findings(source: Source, traced: Iterable[ast.AST]) -> Iterator[Finding[FrozenDraws]]:
    for function in dict.fromkeys(traced):
        draws = sorted(set(_draws(source, function, _MAX_CALL_DEPTH)), key=source.location)
        if not draws:
            continue
        first, *others = draws
        yield RULE.finding(
            Severity.WARNING,
            source.location(first),
            f"{source.segment(first.func)} draws once, and every step gets that number",
            label="this runs only when the graph is traced",
            help="draw with `tf.random` or `keras.random`",
            related=tuple(Related(source.location(draw), "This draws once too") for draw in others),
            details=FrozenDraws(source, tuple(draws)),
        )


def _draws(source: Source, function: ast.AST, depth: int) -> Iterator[ast.Call]:
    """The random draws of a function, and of the undecorated functions that it calls."""
    for call in ast.walk(function):
        # An inner function may be passed to `numpy_function`, which does run on each step.
        if not isinstance(call, ast.Call) or scope_of(source, call) is not function:
            continue
        if _RANDOM_FUNCTION.fullmatch(canonical(source, call.func)):
            if not _is_meant_to_draw_once(source, call):
                yield call
        elif depth > 0:
            callee = called_function(source, call)
            if callee is not None and not callee.decorator_list:
                yield from _draws(source, callee, depth - 1)


def _is_meant_to_draw_once(source: Source, call: ast.Call) -> bool:
    for outer in ancestors(source, call):
        if isinstance(outer, FUNCTIONS):
            return not isinstance(outer, ast.Lambda) and outer.name in ("build", "__init__")
        is_lazy_setup = isinstance(outer, ast.If) and " is None" in ast.unparse(outer.test)
        if is_lazy_setup or any(_DRAWN_ONCE.search(name) for name in _receiving_names(outer)):
            return True
    return False


def _receiving_names(node: ast.AST) -> list[str]:
    """The names of what takes a value at this node: a function, a keyword or assignment targets."""
    if isinstance(node, (ast.keyword, ast.arg)):
        return [node.arg or ""]
    if isinstance(node, (ast.Assign, ast.Delete)):
        return [last_name(target) for target in node.targets]
    return [last_name(node)]


def repairs(finding: Finding[FrozenDraws], process: Process) -> Iterator[Repair]:
    if not any(attached.framework == "tensorflow" for attached in process.all(Attached)):
        return
    draws = finding.details
    edits = [edit for call in draws.calls for edit in _draw_with_tensorflow(draws.source, call)]
    choice = "the numbers may be meant to be drawn once, or only in training"
    yield Repair("draw on every step", tuple(dict.fromkeys(edits)), choice=choice)


def _draw_with_tensorflow(source: Source, call: ast.Call) -> list[Edit]:
    name = canonical(source, call.func).rpartition(".")[2]
    if name in ("rand", "randn"):
        sizes = ", ".join(source.segment(size) for size in call.args)
        arguments = [f"[{sizes}]"]
    elif name in ("random", "standard_normal"):
        arguments = [_shape_text(source, call_argument(call, "size", 0))]
    elif name in _PARAMETERS:
        shape = _shape_text(source, call_argument(call, "size", 2))
        arguments = [shape, *_parameter_texts(source, call, _PARAMETERS[name])]
    else:
        raise Uneditable(f"`{name}` has no exact counterpart")
    distribution = "uniform" if name in ("rand", "random", "uniform") else "normal"
    function, imports = name_with_import(source, f"tensorflow.random.{distribution}", call)
    return [*imports, replace(source, call, f"{function}({', '.join(arguments)})")]


def _shape_text(source: Source, size: ast.expr | None) -> str:
    """NumPy takes a number or nothing as a size, but TensorFlow needs a sequence."""
    if size is None:
        return "[]"
    if isinstance(unique_origin(source, size), ast.Constant):
        return f"[{source.segment(size)}]"
    return source.segment(size)


def _parameter_texts(source: Source, call: ast.Call, names: tuple[str, str]) -> list[str]:
    """The two parameters of the distribution, or none if both are the defaults."""
    texts = []
    for position, name in enumerate(names):
        argument = call_argument(call, name, position)
        texts.append(_DEFAULTS[position] if argument is None else source.segment(argument))
    return [] if texts == _DEFAULTS else texts


def prove(trial: Trial[FrozenDraws]) -> str:
    return f"with the draw from `tf.random`, {got_past(trial)}"


RULE = Rule[FrozenDraws](
    "frozen-random",
    Stage.TRAIN,
    __doc__,
    in_run=find,
    in_source=find_in_source,
    repairs=repairs,
    proof=prove,
    may_change=OTHER_PREDICTIONS,
)
