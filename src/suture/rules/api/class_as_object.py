"""The class of a layer or of a loss is used where an instance of it is needed.

`nn.ReLU(x)` creates a layer, with `x` as its `inplace` option, and computes nothing. The same goes
for `nn.MSELoss(output, target)`. `nn.Sequential` and `keras.Sequential` need `ReLU()`, not `ReLU`.
The error often comes at a later line, and does not mention the cause.

## Faulty

```python
import torch

criterion = torch.nn.MSELoss
loss = criterion(torch.randn(4, 1, requires_grad=True), torch.randn(4, 1))
loss.backward()
```

## Repaired

```python
import torch

criterion = torch.nn.MSELoss()
loss = criterion(torch.randn(4, 1, requires_grad=True), torch.randn(4, 1))
loss.backward()
```
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass

from suture.core.edit import Repair
from suture.core.finding import Finding, Severity, Stage
from suture.edits import editing
from suture.evidence.process import Process
from suture.frameworks.errors import api as errors
from suture.frameworks.errors.api import PARAMETERLESS_LAYERS
from suture.frameworks.wording import Wording
from suture.proofs.permits import OTHER_WEIGHTLESS_LAYERS
from suture.proofs.progress import got_past
from suture.proofs.trial import Trial
from suture.rules.api.helpers.source_findings import imports_a_framework, in_files_that_ran
from suture.rules.rule import Rule
from suture.source import objects
from suture.source.files import Source
from suture.source.names import canonical
from suture.source.syntax import dotted_name, enclosing, last_name, scope_of
from suture.source.tracer import Tracer, calls_by_name

_ACTIVATION_CLASS = re.compile(rf"torch\.nn\.({PARAMETERLESS_LAYERS})")
_LOSS_CLASS = re.compile(r"torch\.nn\.\w+Loss")
_CLASS_WITHOUT_ARGUMENTS = re.compile(
    rf"torch\.nn\.({PARAMETERLESS_LAYERS}|\w+Loss)|"
    r"keras\.layers\.(Flatten|(Batch|Layer)Normalization|Global\w+|\w*ReLU|Softmax|"
    r"MaxPool(ing)?[123]D)"
)

_HAS_A_SETTING = re.compile(r"Softm|GLU|Dropout|Pool(ing)?\d|Upsampl")


@dataclass(frozen=True)
class ClassUse:
    """`node` names the class. `needs_arguments` says that `()` alone makes no instance."""

    source: Source
    node: ast.AST
    needs_arguments: bool
    raises: tuple[Wording, ...]


def find(process: Process) -> list[Finding[ClassUse]]:
    return in_files_that_ran(process, find_in_source)


def find_in_source(source: Source) -> Iterator[Finding[ClassUse]]:
    if not imports_a_framework(source):
        return
    for item in _items_of_sequentials(source):
        if objects.kind_made_by(canonical(source, item)) in (objects.MODULE, objects.KERAS_LAYER):
            yield _finding(source, item, "Sequential needs a layer", errors.CLASS_IN_SEQUENTIAL)
    for call in source.nodes(ast.Call):
        if any(isinstance(argument, (ast.Constant, ast.Starred)) for argument in call.args):
            continue  # these may be real options
        if len(call.args) == 2 and _is_backpropagated(source, call):
            node = _called_class(source, call, _LOSS_CLASS)
            if node is not None:
                yield _finding(
                    source, node, "calling it computes no loss", errors.LOSS_CLASS_CALLED
                )
        elif len(call.args) == 1 and re.fullmatch(PARAMETERLESS_LAYERS, last_name(call)):
            node = _called_class(source, call, _ACTIVATION_CLASS)
            if node is not None and _is_called_on_data(source, call):
                raises = errors.LAYER_USED_AS_TENSOR
                yield _finding(source, node, "calling it computes nothing", raises)


def _items_of_sequentials(source: Source) -> Iterator[ast.expr]:
    for call in source.derived(calls_by_name).get("Sequential", ()):
        if not canonical(source, call.func).startswith(("torch.nn.", "keras.")):
            continue
        for argument in call.args:
            if isinstance(argument, (ast.List, ast.Tuple, ast.Set)):
                yield from argument.elts
            else:
                yield argument


def _called_class(source: Source, call: ast.Call, classes: re.Pattern[str]) -> ast.AST | None:
    """Where the callee is written, if it is one of these classes."""
    origins = Tracer().origins(source, call.func)
    if len(origins) != 1:
        return None
    node = call.func if isinstance(origins[0].node, ast.alias) else origins[0].node
    return node if classes.fullmatch(canonical(source, node)) else None


def _assigned_name(source: Source, call: ast.Call) -> str:
    """The name that the result of a call is assigned to, or ""."""
    parent = source.parents[call]
    return dotted_name(parent.targets[0]) if isinstance(parent, ast.Assign) else ""


def _is_backpropagated(source: Source, call: ast.Call) -> bool:
    """Whether `backward` is called on the result, directly or by name in the same function."""
    name = _assigned_name(source, call)
    for backward in source.derived(calls_by_name).get("backward", ()):
        loss = backward.func.value if isinstance(backward.func, ast.Attribute) else backward
        if loss is call:
            return True
        if (
            name
            and dotted_name(loss) == name
            and scope_of(source, backward) is scope_of(source, call)
        ):
            return True
    return False


def _is_called_on_data(source: Source, call: ast.Call) -> bool:
    """Whether `forward` passes a tensor to the class, and never calls the layer that results."""
    function = enclosing(source, call, ast.FunctionDef)
    if function is None or function.name != "forward":
        return False
    result_name = _assigned_name(source, call)
    callees = [node.func for node in ast.walk(function) if isinstance(node, ast.Call)]
    if call in callees:
        return False
    if result_name and any(dotted_name(callee) == result_name for callee in callees):
        return False
    argument = call.args[0]
    if isinstance(argument, ast.Call):
        return dotted_name(argument.func).startswith("self.")  # the output of another layer
    parameters = function.args.args
    input_name = parameters[1].arg if len(parameters) > 1 else ""
    return dotted_name(argument) != "" and dotted_name(argument) in (input_name, result_name)


def _finding(
    source: Source, node: ast.AST, consequence: str, raises: tuple[Wording, ...]
) -> Finding[ClassUse]:
    written = source.segment(node)
    needs_arguments = not _CLASS_WITHOUT_ARGUMENTS.fullmatch(canonical(source, node))
    instance = f"{written}(...)" if needs_arguments else f"{written}()"
    return RULE.finding(
        Severity.ERROR,
        source.location(node),
        f"{written} is a class, and {consequence}",
        help=f"create an instance of it first: `{instance}`",
        details=ClassUse(source, node, needs_arguments, raises),
    )


def repairs(finding: Finding[ClassUse], process: Process) -> Iterator[Repair]:
    use = finding.details
    if not use.needs_arguments:
        edit = editing.wrap(use.source, use.node, "", "()")
        name = last_name(use.node)
        choice = "its axis or its rate has to be chosen" if _HAS_A_SETTING.search(name) else ""
        yield Repair(f"create an instance of {name}", (edit,), choice=choice)


def prove(trial: Trial[ClassUse]) -> str:
    return f"with an instance of {last_name(trial.finding.details.node)}, {got_past(trial)}"


RULE = Rule[ClassUse](
    "class-as-object",
    Stage.ANY,
    __doc__,
    in_run=find,
    in_source=find_in_source,
    errors=(*errors.CLASS_IN_SEQUENTIAL, *errors.LOSS_CLASS_CALLED, *errors.LAYER_USED_AS_TENSOR),
    repairs=repairs,
    proof=prove,
    may_change=OTHER_WEIGHTLESS_LAYERS,
)
