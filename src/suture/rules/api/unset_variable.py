"""A variable is read on a path that has not given it a value.

It is set only in a branch or a loop that did not run. Such a script may work for a long time, and
fail once it resumes from a checkpoint, or with other settings. The finding lists the assignments
that were skipped. A function that assigns a name anywhere does not see the global of that name.

## Faulty

```python
import torch

best = 0.0  # as restored from a checkpoint
for loss in torch.tensor([0.9, 0.8, 0.7]):
    if loss < best:
        best, bad_epochs = loss, 0
    else:
        bad_epochs += 1
```

## Repaired

```python
import torch

best = 0.0  # as restored from a checkpoint
bad_epochs = 0
for loss in torch.tensor([0.9, 0.8, 0.7]):
    if loss < best:
        best, bad_epochs = loss, 0
    else:
        bad_epochs += 1
```
"""

from __future__ import annotations

import ast
from collections.abc import Iterator

from suture.core.finding import Finding, Related, Severity, Stage
from suture.evidence.process import Process
from suture.frameworks.errors import api as errors
from suture.frameworks.wording import first_match
from suture.rules.api.helpers import run_context
from suture.rules.rule import Rule
from suture.source.files import Source
from suture.source.syntax import LOOPS, ancestors, own_nodes, scope_of
from suture.source.use_def import name_definitions

_MAY_BE_SKIPPED = (ast.If, ast.Match, ast.Try, *LOOPS)
_MAX_LISTED = 3


def find(process: Process) -> Iterator[Finding[None]]:
    failure = run_context.failure(process)
    match = first_match(failure.error.message, *errors.NAME_HAS_NO_VALUE) if failure else None
    if failure is None or match is None or failure.error.library:
        return
    source, name = failure.source, match["name"]
    own = [n for n in own_nodes(failure.statement) if isinstance(n, ast.Name) and n.id == name]
    if not own:
        return
    read, scope = own[-1], scope_of(source, failure.statement)
    uses = [n for n in source.nodes(ast.Name) if n.id == name and scope_of(source, n) is scope]
    if any(isinstance(use.ctx, ast.Del) for use in uses):
        return
    stores = [use for use in uses if _gives_first_value(source, use) and use not in own]
    stores.sort(key=source.location)
    blocks = [block for store in stores if (block := _outermost_block(source, store, scope))]
    # After an assignment that was skipped, a global of the same name is a coincidence.
    is_read_first = all(store.lineno > read.lineno for store in stores)
    has_global = failure.error.type == "UnboundLocalError" and name_definitions(source, name, None)
    if has_global and is_read_first:
        message = f"this function assigns `{name}`, so it does not see the global of that name"
        remedy = f"pass it as an argument, or declare `global {name}`"
    elif blocks and len(blocks) == len(stores):
        message = f"`{name}` is set only in branches or loops that have not run"
        remedy = f"give it a value before line {blocks[0].lineno}"
    else:
        return
    yield RULE.finding(
        Severity.ERROR,
        source.location(read),
        message,
        help=remedy,
        related=tuple(Related(source.location(s), "It is set here") for s in stores[:_MAX_LISTED]),
        crash=True,
        details=None,
    )


def _gives_first_value(source: Source, use: ast.Name) -> bool:
    return isinstance(use.ctx, ast.Store) and not isinstance(source.parents[use], ast.AugAssign)


def _outermost_block(source: Source, store: ast.Name, scope: ast.AST) -> ast.stmt | None:
    """The outermost branch or loop around an assignment, other than the test for `__main__`."""
    found = None
    for outer in ancestors(source, store):
        if outer is scope or (isinstance(outer, ast.If) and "__main__" in ast.dump(outer.test)):
            break
        if isinstance(outer, _MAY_BE_SKIPPED):
            found = outer
    return found


RULE = Rule[None]("unset-variable", Stage.ANY, __doc__, in_run=find)
