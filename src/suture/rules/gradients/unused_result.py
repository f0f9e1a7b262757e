"""A layer runs and its result is thrown away, so the model skips that layer.

The result goes to a misspelled name, to no name, or to one that is overwritten before anything
reads it, often because the next layer is given the wrong tensor. To discard a result on purpose,
assign it to a name that begins with an underscore.

## Faulty

```python
import torch


class Network(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.first = torch.nn.Linear(8, 8)
        self.second = torch.nn.Linear(8, 1)

    def forward(self, x):
        hidden = self.first(x)
        return self.second(x)


model = Network()
optimiser = torch.optim.Adam(model.parameters())
for x in torch.randn(5, 16, 8):
    optimiser.zero_grad()
    (model(x) - x[:, :1]).square().mean().backward()
    optimiser.step()
```

## Repaired

```python
import torch


class Network(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.first = torch.nn.Linear(8, 8)
        self.second = torch.nn.Linear(8, 1)

    def forward(self, x):
        hidden = self.first(x)
        return self.second(hidden)


model = Network()
optimiser = torch.optim.Adam(model.parameters())
for x in torch.randn(5, 16, 8):
    optimiser.zero_grad()
    (model(x) - x[:, :1]).square().mean().backward()
    optimiser.step()
```
"""

from __future__ import annotations

import ast
import difflib
import itertools
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from suture.core.edit import Repair, as_choices
from suture.core.facets import Facet, alters, gains
from suture.core.finding import Finding, Severity, Stage
from suture.core.phrases import count
from suture.core.scope import Scope
from suture.edits import blocks, editing
from suture.evidence.phases import phases
from suture.evidence.places import Place, call_place, call_stack, is_called_by_user, place
from suture.evidence.process import Process
from suture.evidence.scopes import scope_of
from suture.probe.evidence.dataflow import Call, Layer, SymbolicCall
from suture.probe.evidence.stream import Site
from suture.proofs.permits import OTHER_PREDICTIONS
from suture.proofs.training import prove_weights_train, with_loss_trend
from suture.proofs.trial import Trial, Unproved
from suture.rules.gradients.helpers.passes import all_passes
from suture.rules.rule import Rule
from suture.source import syntax
from suture.source.files import Source
from suture.source.liveness import is_dead, reads, stored_names

# A layer with one of these in its class name may be called only for its side effect, such as
# updating statistics or adding a loss.
_SIDE_EFFECT_KINDS = ("Norm", "Observer", "Metric", "Regulariz", "Loss", "Quant", "Identity")
# How similar two names must be, by difflib's ratio, for one to be a misspelling of the other.
_MIN_NAME_SIMILARITY = 0.8

# The names of a result that is the next layer's whole input, and of those that are not.
_REPLACES_ITS_INPUT = re.compile(r"Dropout|Norm|LU$|Tanh|Sigmoid|Activation|Pool")
_PLAIN_RESULT = re.compile(r"([hxyz]|hid(den)?|out(put)?|feat(ure)?s?|encoded|embedded)_?\d*")
_RESIDUAL = re.compile(
    r"res(id|net|block)|skip|shortcut|gate|adapter|lora|att(n|en)", re.IGNORECASE
)
_SIDE_BY_SIDE = re.compile(r"head|expert|branch|member|ensemble|resid", re.IGNORECASE)


@dataclass(frozen=True)
class UnusedResult:
    """`intended_name` is the variable that a misspelled target stands for, or else ""."""

    source: Source
    statement: ast.stmt
    intended_name: str
    layer_kind: str


def find(process: Process) -> Iterator[Finding[UnusedResult]]:
    untrained = _untrained_weights(process)
    for calls in _direct_calls_by_site(process):
        yield from _find_in_calls(process, calls, untrained)
    yield from _find_in_functional_models(process)


def _untrained_weights(process: Process) -> set[int]:
    """The weights that are optimised, but get a gradient from the data in no phase."""
    all_phases = process.derived(phases)
    optimised = {weight for phase in all_phases for weight in phase.optimised}
    return optimised.difference(*(phase.with_gradient for phase in all_phases))


def _direct_calls_by_site(process: Process) -> list[list[Call]]:
    """The user's own calls of layers, in a list for each call site."""
    by_site: dict[Site, list[Call]] = defaultdict(list)
    for call in process.calls.values():
        # A Keras `build` method calls layers only to create their weights.
        if call.site is None or call.site.function == "build":
            continue
        if call.outputs and is_called_by_user(process, call):
            by_site[call.site].append(call)
    return list(by_site.values())


def _find_in_calls(
    process: Process, calls: list[Call], untrained: set[int]
) -> Iterator[Finding[UnusedResult]]:
    """`calls` are all the calls that were made at one site."""
    where = call_place(process, calls[0])
    if where is None or where.source is None or where.statement is None:
        return
    source, statement = where.source, where.statement
    reason = _why_unread(source, statement)
    if reason is not None:
        unused = [call for call in calls if _is_dead_end(process, call, statement)]
    else:
        reason = "the next iteration of the loop overwrites it"
        unused = _overwritten_in_loop(process, calls, source, statement)
    unused = [call for call in unused if process.layers[call.layer].role == "layer"]
    if not unused:
        return
    weights = untrained & _weights_read(process, unused)
    if not _is_worth_reporting(process, unused[0], statement, weights):
        return
    # The outermost calls tell which model this is: the unused ones lead to no loss.
    model_calls = [list(process.calls_around(call.id))[-1] for call in unused]
    scope = scope_of(process, *model_calls, *map(process.weights.get, weights))
    layer = process.layers[unused[0].layer]
    yield _finding(process, layer, where, reason, weights, scope)


def _weights_read(process: Process, calls: list[Call]) -> set[int]:
    graph = process.graph
    nodes = {number for call in calls for number in range(call.first, call.end)}
    inputs = (source for number in nodes & graph.nodes.keys() for source in graph.inputs(number))
    return graph.weights_among(inputs)


def _is_worth_reporting(
    process: Process, call: Call, statement: ast.stmt, untrained: set[int]
) -> bool:
    is_bare_call = isinstance(statement, ast.Expr)
    if call.parent < 0:  # outside a model, a call may only be meant to build a layer or to try it
        return bool(untrained) and call.recording and not is_bare_call
    layer = process.layers[call.layer]
    may_have_side_effect = layer.user_defined or any(
        word in layer.kind for word in _SIDE_EFFECT_KINDS
    )
    return bool(untrained) or not (is_bare_call and may_have_side_effect)


def _why_unread(source: Source, statement: ast.stmt) -> str | None:
    """Why nothing can read the statement's value, or None if the source does not show that."""
    if isinstance(statement, ast.Expr):
        return "it is not assigned to anything"
    names = [name for name in stored_names(statement) or () if not name.startswith("_")]
    if not names or not all(is_dead(source, statement, name) for name in names):
        return None
    if reads([syntax.scope_of(source, statement)], names[0]):
        return f"`{names[0]}` is overwritten or goes out of scope before it is read again"
    return f"nothing reads `{names[0]}`"


def _is_dead_end(process: Process, call: Call, statement: ast.stmt) -> bool:
    """Whether all that a call computed stays within its statement: no hook or loss takes it."""
    graph = process.graph
    operations = {n for n in range(call.first, call.end) if n in graph.nodes and graph.inputs(n)}
    if not operations:  # the layer returned its input, as dropout does in evaluation mode
        return not isinstance(statement, ast.Expr)
    computed = operations - graph.ancestors(call.inputs)
    for number in graph.descendants(computed) - computed:
        reader = graph[number]
        if reader.inputs and not _runs_within(reader.site, call, statement):
            return False
    return all(computed.isdisjoint(outer.outputs) for outer in process.calls_around(call.parent))


def _runs_within(site: Site | None, call: Call, statement: ast.stmt) -> bool:
    """Whether the site's call stack passes through the statement that makes the call."""
    if call.site is None:
        return False
    lines = range(statement.lineno, (statement.end_lineno or 0) + 1)
    return any(frame.file == call.site.file and frame.line in lines for frame in call_stack(site))


def _overwritten_in_loop(
    process: Process, calls: list[Call], source: Source, statement: ast.stmt
) -> list[Call]:
    """In `for layer in layers: out = layer(x)`, all the calls but the last."""
    loop = source.parents[statement]
    if not isinstance(loop, syntax.LOOPS):
        return []
    names = stored_names(statement)
    if not names or any(reads([loop], name) for name in names):
        return []
    overwritten = []
    for call, following in itertools.pairwise(calls):
        in_same_forward = call.parent >= 0 and call.parent == following.parent
        skips_layer = call.inputs == following.inputs and call.layer != following.layer
        if in_same_forward and skips_layer and _is_dead_end(process, call, statement):
            overwritten.append(call)
    return overwritten


def _find_in_functional_models(process: Process) -> Iterator[Finding[UnusedResult]]:
    """A layer of a functional Keras model never runs at all if its result leads to no output."""
    layers_that_ran = {call.layer for call in process.calls.values()}
    symbolic_calls = process.all(SymbolicCall)
    running = [each for each in symbolic_calls if each.layer in layers_that_ran]
    running_inputs = {start for each in running for start in each.input_layers}
    running_by_function: dict[tuple[str, str], list[Layer]] = defaultdict(list)
    for each in running:
        running_by_function[each.site.file, each.site.function].append(process.layers[each.layer])

    # Of several layers on one line, the last one makes the line's result.
    for symbolic_call in reversed(symbolic_calls):
        layer, site = process.layers[symbolic_call.layer], symbolic_call.site
        if layer.id in layers_that_ran or layer.owned or layer.kind == "InputLayer":
            continue
        if site.function == "<module>" and running_inputs.isdisjoint(symbolic_call.input_layers):
            continue  # a script may build models, or parts of one, that it never runs
        neighbours = running_by_function.get((site.file, site.function))
        where = place(process.sources, site, layer.kind)
        if not neighbours or where.source is None or where.statement is None:
            continue
        reason = _why_unread(where.source, where.statement)
        if reason is not None and not _may_add_to_model(where.statement):
            yield _finding(process, layer, where, reason, set(), scope_of(process, *neighbours))


def _may_add_to_model(statement: ast.stmt) -> bool:
    """True for a bare call such as `model.add(layer)`, but not for `Dense(8)(x)`."""
    if not isinstance(statement, ast.Expr):
        return False
    value = statement.value
    return not (isinstance(value, ast.Call) and isinstance(value.func, ast.Call))


def _finding(
    process: Process, layer: Layer, where: Place, reason: str, weights: set[int], scope: Scope
) -> Finding[UnusedResult]:
    source, statement = where.source, where.statement
    assert source is not None and statement is not None
    intended = _intended_name(source, statement)
    message = f"the result of {where.quoted_name(layer.name or layer.kind)} is never used"
    if weights:
        message += f", so {count(len(weights), 'weight')} will not train"
    return RULE.finding(
        Severity.ERROR if weights or intended else Severity.WARNING,
        source.location(statement),
        message,
        label=reason,
        help=f"did you mean `{intended}`?"
        if intended
        else "pass it to the next step, or remove it",
        weights=process.weight_names(weights),
        scope=scope,
        variant="with-weights" if weights else "",
        details=UnusedResult(source, statement, intended, layer.kind),
    )


def _intended_name(source: Source, statement: ast.stmt) -> str:
    """The variable that a misspelled target stands for, or else ""."""
    targets = stored_names(statement)
    function = syntax.scope_of(source, statement)
    if not targets or reads([function], targets[0]):
        return ""
    candidates = sorted({name.id for name in _loaded_names(function)})
    matches = difflib.get_close_matches(targets[0], candidates, n=1, cutoff=_MIN_NAME_SIMILARITY)
    return matches[0] if matches else ""


def _loaded_names(root: ast.AST) -> list[ast.Name]:
    names = (node for node in ast.walk(root) if isinstance(node, ast.Name))
    return [name for name in names if isinstance(name.ctx, ast.Load)]


def repairs(finding: Finding[UnusedResult], process: Process) -> Iterator[Repair]:
    details = finding.details
    source, statement = details.source, details.statement
    layer_input = _innermost_input(getattr(statement, "value", None))
    if isinstance(statement, ast.Expr):
        if layer_input is not None:
            is_plain = _REPLACES_ITS_INPUT.search(details.layer_kind)
            choice = "" if is_plain else "its result may replace its input, or be added to it"
            yield from as_choices(_assign_to_input(source, statement, layer_input), choice)
        return
    match statement:
        case ast.Assign(targets=[ast.Name() as target]) | ast.AnnAssign(ast.Name() as target):
            yield from _use_variable(details, target, layer_input)


def _use_variable(
    details: UnusedResult, target: ast.Name, layer_input: ast.Name | None
) -> Iterator[Repair]:
    source, statement = details.source, details.statement
    if details.intended_name:
        edit = editing.replace(source, target, details.intended_name)
        yield Repair(f"assign it to `{details.intended_name}`", (edit,))
    elif layer_input is not None:
        yield from _pass_result_on(source, statement, target.id, layer_input)


def _innermost_input(value: ast.expr | None) -> ast.Name | None:
    """The `x` in `relu(layer(x))`."""
    while isinstance(value, ast.Call) and value.args:
        value = value.args[0]
    return value if isinstance(value, ast.Name) else None


def _assign_to_input(
    source: Source, statement: ast.stmt, layer_input: ast.Name
) -> Iterator[Repair]:
    """Turn `layer(x)` into `x = layer(x)`, if `x` is read afterwards."""
    later = [
        node
        for node in ast.walk(syntax.scope_of(source, statement))
        if isinstance(node, ast.stmt) and node.lineno > layer_input.lineno
    ]
    if reads(later, layer_input.id):
        edit = editing.wrap(source, statement, f"{layer_input.id} = ", "")
        yield Repair(f"assign it to `{layer_input.id}`", (edit,))


def _pass_result_on(
    source: Source, statement: ast.stmt, result: str, layer_input: ast.Name
) -> Iterator[Repair]:
    """Give the variable `result` to the next layer, in the place of this layer's input."""
    loop = source.parents[statement]
    if isinstance(loop, ast.For) and not reads([loop], result):
        if _SIDE_BY_SIDE.search(ast.unparse(loop.iter)):
            return  # their results may be meant to be summed
        initialise = editing.insert_before(source, loop, f"{result} = {layer_input.id}")
        use_result = editing.replace(source, layer_input, result)
        choice = "the layers may follow one another, or their results may be meant to be summed"
        yield Repair(
            "pass each result on to the next layer", (initialise, use_result), choice=choice
        )
        return
    block = blocks.block_of(source, statement)
    if statement is block[-1]:
        return
    following = block[block.index(statement) + 1]
    owner = syntax.enclosing(source, statement, ast.ClassDef)
    is_plain = _PLAIN_RESULT.fullmatch(result) and not (owner and _RESIDUAL.search(owner.name))
    if not is_plain or _RESIDUAL.search(ast.unparse(statement)):
        return  # it may as well be a residual or a gate, which is added or multiplied
    uses = [name for name in _loaded_names(following) if name.id == layer_input.id]
    # With a second use, such as a skip connection, it is not clear which one should change.
    if len(uses) == 1 and isinstance(source.parents[uses[0]], ast.Call):
        edit = editing.replace(source, uses[0], result)
        yield Repair(f"pass `{result}` on to the next step", (edit,))


def prove(trial: Trial[UnusedResult]) -> str:
    if trial.finding.weights:
        return prove_weights_train(trial)
    kind = trial.finding.details.layer_kind
    before = _layers_reaching_loss(trial.before, kind)
    after = _layers_reaching_loss(trial.after, kind)
    if len(after) <= len(before):
        raise Unproved(f"the result of {kind} still does not reach the loss")
    return with_loss_trend(f"the result of {kind} now reaches the loss", trial.after)


def _layers_reaching_loss(process: Process, kind: str) -> set[int]:
    """The layers of this class that compute something that a loss depends on."""
    ancestors = {number for each in all_passes(process) for number in each.ancestors}
    calls = (call for call in process.calls.values() if process.layers[call.layer].kind == kind)
    return {call.layer for call in calls if not ancestors.isdisjoint(call.outputs)}


RULE = Rule[UnusedResult](
    "unused-result",
    Stage.TRAIN,
    __doc__,
    in_run=find,
    variants=("with-weights",),
    repairs=repairs,
    proof=prove,
    may_change=OTHER_PREDICTIONS
    + alters(Facet.WEIGHTS)
    + gains(Facet.LAYERS, Facet.LOSS_TERMS, Facet.OPTIMISERS, Facet.TRAINED),
)
