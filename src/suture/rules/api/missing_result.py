"""A variable is given the result of a call that does not return the model or the data.

Many calls work in place. `compile` and `random.shuffle` return None, `fit` returns a history, and
PEFT's `set_peft_model_state_dict` returns a report of the keys. A function of your own may lack its
`return`. The script fails later, where it uses the variable, and the finding is at the call.

## Faulty

```python
import torch


def freeze(model):
    model.requires_grad_(False)


model = torch.nn.Linear(8, 1)
model = freeze(model)
print(model(torch.ones(2, 8)))
```

## Repaired

```python
import torch


def freeze(model):
    model.requires_grad_(False)


model = torch.nn.Linear(8, 1)
freeze(model)
print(model(torch.ones(2, 8)))
```
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from suture.core.finding import Finding, Severity, Stage
from suture.evidence.crashes import values_on_line
from suture.evidence.process import Process
from suture.frameworks.errors import api as errors
from suture.rules.api.helpers import run_context
from suture.rules.api.helpers.run_context import Failure
from suture.rules.rule import Rule
from suture.source.files import Source
from suture.source.syntax import dotted_name, last_name, own_nodes
from suture.source.tracer import Tracer
from suture.source.use_def import Definition, Via, result_definitions

_NONE = "NoneType"
# By the type of a result: what to call it, and the names of the calls that are known to give it.
_RESULTS = {
    _NONE: ("None", r"compile|build|load_weights|backward|shuffle|sort|append|extend|update"),
    "History": ("the history of its epochs", r"fit"),
    "_IncompatibleKeys": ("a report of the keys", r"\w*state_dict"),
}


def find(process: Process) -> Iterator[Finding[None]]:
    failure = run_context.failure(process)
    match = errors.RESULT_MISUSED.search(failure.error.message) if failure else None
    if failure is None or match is None or failure.error.library:
        return
    kind, files = match["kind"], run_context.files(process)
    variable = _misused_variable(process, failure, kind, match["name"])
    if variable is None:
        return
    definitions = Tracer().definitions(failure.source, variable)
    if not all(each.via is Via.ASSIGNMENT and not each.is_guess for each in definitions):
        return
    if any(isinstance(each.node, ast.Constant) for each in definitions):
        return  # the variable may still hold that placeholder
    certain = [each for each in definitions if _is_known_to_give(each, kind, files)]
    culprits = certain or definitions
    source, call = (culprits[0].source, culprits[0].node) if len(culprits) == 1 else (None, None)
    if source is None or not isinstance(call, ast.Call):
        return
    name, callee = dotted_name(variable), last_name(call) or "this call"
    remedy = "check what it is given, or test its result"
    if _lacks_return(source, call, files):
        remedy = f"add a `return` to `{callee}`, or do not assign its result"
    elif certain:
        remedy = "it works in place, so do not assign its result"
    message = f"`{callee}` returns {_RESULTS[kind][0]}, and `{name}` is given that"
    yield RULE.finding(
        Severity.ERROR, source.location(call), message, help=remedy, crash=True, details=None
    )


def _misused_variable(
    process: Process, failure: Failure, kind: str, attribute: str | None
) -> ast.expr | None:
    """The only variable of this type that the statement uses in the way that the error names."""
    names = {each.name for each in values_on_line(process, failure.error) if each.type == kind}
    used = []
    for node in own_nodes(failure.statement):
        match node:
            case ast.Attribute(owner, attr) if attr == attribute:
                used.append(owner)
            case ast.Call(owner) | ast.Subscript(owner) | ast.For(iter=owner) if not attribute:
                used.append(owner)
    found = {dotted_name(node): node for node in used if dotted_name(node) in names}
    return found.popitem()[1] if len(found) == 1 else None


def _is_known_to_give(definition: Definition, kind: str, files: list[Source]) -> bool:
    call = definition.node
    if not isinstance(call, ast.Call):
        return False
    if kind == _NONE and _lacks_return(definition.source, call, files):
        return True
    callees = Tracer(files).origins(definition.source, call.func)
    if kind == _NONE and any(isinstance(each.node, ast.FunctionDef) for each in callees):
        return False  # the user's own `build` or `update` may return None on just one path
    return re.fullmatch(_RESULTS[kind][1], last_name(call)) is not None


def _lacks_return(source: Source, call: ast.Call, files: list[Source]) -> bool:
    return all(
        isinstance(callee.node, ast.FunctionDef)
        and not callee.node.decorator_list
        and not result_definitions(callee.source, callee.node)
        for callee in Tracer(files).origins(source, call.func)
    )


RULE = Rule[None]("missing-result", Stage.ANY, __doc__, in_run=find)
