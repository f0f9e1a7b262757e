"""The training step is made or replaced in a way that belongs to another version of Keras.

| Where | How the step is made |
|---|---|
| Keras 2, eager execution disabled | `model._make_train_function()`; it takes a list of arrays |
| Keras 2 | `model.make_train_function()`; it takes an iterator, and is also returned |
| Keras 3 | `model.make_train_function()`, which returns nothing; it takes an iterator |

In each, `model.train_function` is `None` until then. `K.gradients`, `total_loss` and `_feed_inputs`
exist only with eager execution disabled. Passing `jit_compile=False` does not fix "no attribute
'_jit_compile'". For adversarial training on an embedding, `suture.adversarial.fgm(model, name)`
replaces the whole recipe, and the repair does that where the recipe is plain FGM. Otherwise
override `train_step`.

## Faulty

```python
import keras
import numpy as np

model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(1)])
model.compile("sgd", "mse")
plain_step = model.train_function
model.train_function = lambda batches: plain_step(batches)
model.fit(np.random.rand(8, 4), np.random.rand(8, 1), verbose=0)
```

## Repaired

```python
import keras
import numpy as np

model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(1)])
model.compile("sgd", "mse")
model.make_train_function()
plain_step = model.train_function
model.train_function = lambda batches: plain_step(batches)
model.fit(np.random.rand(8, 4), np.random.rand(8, 1), verbose=0)
```
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass

from suture.core.edit import Edit, Repair
from suture.core.facets import Facet, gains
from suture.core.finding import Finding, Location, Severity, Stage
from suture.edits.editing import insert_before, replace
from suture.evidence.crashes import root_error
from suture.evidence.places import Place, call_stack, place
from suture.evidence.process import Process
from suture.evidence.scopes import scope_of
from suture.evidence.steps import steps_taken
from suture.frameworks.errors import steps as wordings
from suture.frameworks.errors.graphs import ONLY_IN_EAGER_EXECUTION
from suture.frameworks.wording import first_match
from suture.probe.evidence.process import Error
from suture.probe.evidence.stream import Site
from suture.probe.evidence.training import Fit, FitEnded
from suture.proofs.progress import got_past
from suture.proofs.trial import Trial, Unproved
from suture.rules.rule import Rule
from suture.rules.steps.helpers.hand_made_attack import HandMadeAttack, attack_for, replacement
from suture.rules.steps.helpers.user_code import files_that_ran, place_of, readable_sources
from suture.source.definition_chains import unique_origin
from suture.source.files import Source
from suture.source.syntax import last_name
from suture.source.syntax import scope_of as scope_around

_GRAPH_MODE_ONLY = (
    wordings.TF_GRADIENTS_IN_EAGER_MODE,
    wordings.NO_TOTAL_LOSS,
    wordings.NO_FEED_INPUTS,
    wordings.NO_FEED_TARGETS,
    wordings.NO_COLLECTED_TRAINABLE_WEIGHTS,
)
_EAGER_STEP_FAILED = (wordings.TRAIN_FUNCTION_FRAME, wordings.NOT_AN_ITERATOR)
_STEP_FUNCTION_NAME = re.compile(r"(make_)?(train|test)_function")
_ALTERNATIVES = (
    "override `train_step`, or for adversarial training on an embedding call "
    "`suture.adversarial.fgm(model, name)`"
)


@dataclass(frozen=True)
class WrongMethod:
    """The script calls the method that makes the step in the other execution mode."""

    call: Place
    right_name: str


@dataclass(frozen=True)
class StepIsNone:
    """`expression` was meant to give the step, and gave None."""

    expression: Place
    attribute: str  # "train_function" or "test_function"


@dataclass(frozen=True)
class Details:
    """`mistake` is None where no small edit helps. `attack` is the recipe that it is in, if any."""

    mistake: WrongMethod | StepIsNone | None
    attack: HandMadeAttack | None
    needs_graph_mode: bool  # the code around it reads a graph that is not built


def find(process: Process) -> Iterator[Finding[Details]]:
    error = root_error(process)
    if error is not None and error.site is not None:
        finding = _explain_crash(process, error, error.site)
        if finding is not None:
            yield finding


def _explain_crash(process: Process, error: Error, site: Site) -> Finding[Details] | None:
    failing_line = place(process.sources, site)
    messages = " ".join(each.message for each in process.errors)

    if match := wordings.NO_PRIVATE_MAKE_FUNCTION.search(messages):
        public_name = f"make_{match[1]}_function"
        where = place(process.sources, site, f"_{public_name}")
        message = f"`_{public_name}` exists only in Keras 2 with eager execution disabled"
        details = WrongMethod(where, public_name)
        return _finding(process, where, message, f"call `{public_name}`", details)

    if first_match(messages, *_GRAPH_MODE_ONLY):
        message = "this reads a graph that Keras builds only with eager execution disabled"
        remedy = f"take gradients with a tape: {_ALTERNATIVES}"
        return _finding(process, failing_line, message, remedy)

    disabling = _first_call(process, error, "disable_eager_execution")
    is_making_step = any(frame.endswith("make_train_function") for frame in error.library)
    reads_eagerly = disabling and is_making_step and ONLY_IN_EAGER_EXECUTION.search(messages)
    if reads_eagerly or wordings.EAGER_MODEL_IN_GRAPH_MODE.search(messages):
        where = disabling or failing_line
        message = "eager execution is disabled after the model was made"
        remedy = "disable it before any model is made, or not at all"
        return _finding(process, where, message, remedy)

    is_in_keras = any("keras" in frame for frame in error.library)
    if disabling and is_in_keras and wordings.GRAPH_MODE_UNDER_AN_ALIAS.search(messages):
        message = "Keras cannot run without eager execution once `keras` is an alias of `tf.keras`"
        return _finding(process, disabling, message, f"leave it enabled, and {_ALTERNATIVES}")

    if match := wordings.MODEL_METHOD_IN_TF_FUNCTION.search(messages):
        message = f"`{match[1]}` makes a graph of its own, and cannot run inside a `tf.function`"
        remedy = "call the model itself, as in `model(x, training=False)`"
        return _finding(process, failing_line, message, remedy)

    if wordings.TRAIN_STEP_ARGUMENT_COUNT.search(messages) and process.all(Fit):
        train_step = _custom_train_step(process, error)
        if train_step is not None:
            message = "this `train_step` is written for another back end than the one in use"
            remedy = "on JAX it takes `(self, state, data)`, and on the others `(self, data)`"
            return _finding(process, train_step, message, remedy)

    if wordings.NONE_NOT_CALLABLE.search(messages):
        return _explain_none_called(process, failing_line)
    return _explain_eager_step(process, error, messages)


def _explain_none_called(process: Process, failing_line: Place) -> Finding[Details] | None:
    """The failing line calls a value that came from `train_function` or from its maker."""
    source, statement = failing_line.source, failing_line.statement
    if source is None or statement is None:
        return None
    for call in ast.walk(statement):
        if not isinstance(call, ast.Call):
            continue
        expression = unique_origin(source, call.func)
        if not _STEP_FUNCTION_NAME.fullmatch(last_name(expression)):
            continue
        name = last_name(expression).removeprefix("make_")
        if isinstance(expression, ast.Call):
            message = f"`make_{name}` returns nothing in Keras 3"
        else:
            message = f"`{name}` is still None here: `compile` does not make it"
        remedy = f"call `make_{name}()` and then read `{name}`, or {_ALTERNATIVES}"
        where = place_of(source, expression)
        return _finding(process, where, message, remedy, StepIsNone(where, name))
    return None


def _explain_eager_step(process: Process, error: Error, messages: str) -> Finding[Details] | None:
    """`make_train_function` made a step that fails: in graph mode, or before `compile`."""
    lacks_jit_compile = wordings.NO_JIT_COMPILE.search(messages) is not None
    if not lacks_jit_compile and not first_match(messages, *_EAGER_STEP_FAILED):
        return None
    where = _first_call(process, error, "make_train_function")
    if where is None:
        return None
    if _is_in_graph_mode(process):
        message = "this makes the step for eager execution, which is disabled"
        remedy = f"call `_make_train_function`, or leave it enabled and {_ALTERNATIVES}"
        return _finding(process, where, message, remedy, WrongMethod(where, "_make_train_function"))
    if lacks_jit_compile:
        message = "the step is made for a model that has not been compiled"
        return _finding(process, where, message, "call `compile` first")
    return None


def _is_in_graph_mode(process: Process) -> bool:
    if any("training_v1" in frame for error in process.errors for frame in error.library):
        return True
    return _first_call(process, process.errors[0], "disable_eager_execution") is not None


def _user_sources(process: Process, error: Error) -> list[Source]:
    """The files in the traceback, innermost first, and then the others that ran."""
    in_traceback = [site.file for site in call_stack(error.site)]
    return readable_sources(process, in_traceback + files_that_ran(process))


def _custom_train_step(process: Process, error: Error) -> Place | None:
    for source in _user_sources(process, error):
        for method in source.nodes(ast.FunctionDef):
            if method.name == "train_step" and isinstance(source.parents[method], ast.ClassDef):
                return Place(Location(source.path, method.lineno), source, method)
    return None


def _first_call(process: Process, error: Error, name: str) -> Place | None:
    for source in _user_sources(process, error):
        for call in source.nodes(ast.Call):
            if last_name(call) == name:
                return place_of(source, call)
    return None


def _failed_fit(process: Process) -> Fit | None:
    """The last `fit`, if it raised. A crash outside `fit` does not show which model it is about."""
    fits = process.all(Fit)
    failed = {ended.fit for ended in process.all(FitEnded) if ended.failed}
    return fits[-1] if fits and fits[-1].id in failed else None


def _finding(
    process: Process,
    where: Place,
    message: str,
    remedy: str,
    mistake: WrongMethod | StepIsNone | None = None,
) -> Finding[Details]:
    source, node = where.source, where.syntax
    attack = attack_for(source, node) if source and node else None
    needs_graph_mode = _reads_graph(where) and not _is_in_graph_mode(process)
    if mistake and needs_graph_mode:  # the small edit would only lead to the next error
        remedy = f"the code after it needs eager execution disabled too, so {_ALTERNATIVES}"
    if attack and needs_graph_mode:
        remedy = f"`suture.adversarial.{attack.call}` replaces this recipe"
    return RULE.finding(
        Severity.ERROR,
        where.location,
        message,
        help=remedy,
        crash=True,
        scope=scope_of(process, _failed_fit(process)),
        details=Details(mistake, attack, needs_graph_mode),
    )


def _reads_graph(where: Place) -> bool:
    if where.source is None or where.syntax is None:
        return False
    scope = scope_around(where.source, where.syntax)
    return any(last_name(node) in ("total_loss", "_feed_inputs") for node in ast.walk(scope))


def repairs(finding: Finding[Details], process: Process) -> Iterator[Repair]:
    details = finding.details
    mistake = None if details.needs_graph_mode else details.mistake
    if isinstance(mistake, WrongMethod):
        yield from _rename_method(mistake)
    elif isinstance(mistake, StepIsNone):
        yield from _make_step_first(mistake)
    if details.attack:
        yield replacement(details.attack, is_fallback=mistake is not None)


def _model_attribute(node: ast.AST | None) -> ast.Attribute | None:
    """The `model.name` in `model.name` or in `model.name()`."""
    if isinstance(node, ast.Call):
        node = node.func
    return node if isinstance(node, ast.Attribute) else None


def _rename_method(details: WrongMethod) -> Iterator[Repair]:
    source, attribute = details.call.source, _model_attribute(details.call.syntax)
    if source is None or attribute is None:
        return
    whole = source.location(attribute)
    name_column = whole.end_column - len(attribute.attr)
    name = Location(whole.file, whole.end_line, name_column, whole.end_line, whole.end_column)
    yield Repair(f"call `{details.right_name}`", (Edit(name, details.right_name),))


def _make_step_first(details: StepIsNone) -> Iterator[Repair]:
    where = details.expression
    source, statement, attribute = where.source, where.statement, _model_attribute(where.syntax)
    if source is None or statement is None or attribute is None:
        return
    model = source.segment(attribute.value)
    # The public method is for eager execution, and the private one for graph mode.
    for method in (f"make_{details.attribute}", f"_make_{details.attribute}"):
        edits = [insert_before(source, statement, f"{model}.{method}()")]
        if isinstance(where.syntax, ast.Call):
            edits.append(replace(source, where.syntax, f"{model}.{details.attribute}"))
        yield Repair("make the step function before reading it", tuple(edits))


def prove(trial: Trial[Details]) -> str:
    progress = got_past(trial)
    if not steps_taken(trial.after):
        raise Unproved("no step is taken")
    return f"the step runs, and {progress}"


RULE: Rule[Details] = Rule(
    "step-function",
    Stage.TRAIN,
    __doc__,
    in_run=find,
    errors=(
        wordings.NO_JIT_COMPILE,
        wordings.NO_PRIVATE_MAKE_FUNCTION,
        *_GRAPH_MODE_ONLY,
        wordings.EAGER_MODEL_IN_GRAPH_MODE,
        wordings.GRAPH_MODE_UNDER_AN_ALIAS,
        wordings.MODEL_METHOD_IN_TF_FUNCTION,
    ),
    repairs=repairs,
    proof=prove,
    # Making the step function is what takes the loss's gradient for every weight.
    may_change=gains(Facet.LOSS_TERMS),
)
