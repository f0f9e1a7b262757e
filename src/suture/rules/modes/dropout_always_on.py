"""Dropout or batch statistics stay on when the model is switched to evaluation.

`torch.nn.functional.dropout` assumes training unless it is told otherwise. `.eval()` does not reach
a `Dropout` that is made inside `forward`, or kept in a plain list, and
`scaled_dot_product_attention` applies its `dropout_p` in any mode. In Keras, `training=True` in a
layer's call overrides `predict` and `evaluate`.

Monte Carlo dropout is meant to stay on. In PyTorch, say so with `training=True`. In Keras it gives
a note, if the script repeats its predictions or has names that mention sampling or uncertainty.

## Faulty

```python
import torch


class Network(torch.nn.Linear):
    def forward(self, x):
        return super().forward(torch.nn.functional.dropout(x, 0.5))


print(Network(8, 1).eval()(torch.ones(1, 8)))
```

## Repaired

```python
import torch


class Network(torch.nn.Linear):
    def forward(self, x):
        return super().forward(torch.nn.functional.dropout(x, 0.5, training=self.training))


print(Network(8, 1).eval()(torch.ones(1, 8)))
```
"""

from __future__ import annotations

import ast
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from suture.core.edit import Edit, Repair
from suture.core.facets import Facet, Parts, changes, loses
from suture.core.finding import Finding, Location, Related, Severity, Stage
from suture.edits.editing import (
    name_with_import,
    operand_text,
    remove_argument,
    replace,
    set_keyword,
)
from suture.evidence.places import Place, call_place, layer_place, place
from suture.evidence.process import Process
from suture.evidence.random_draws import ATTENTION, dropout_in_evaluation
from suture.probe.evidence.dataflow import Call, Node
from suture.probe.evidence.evaluation import EvaluationPass
from suture.probe.evidence.modes import TrainingPass
from suture.probe.evidence.training import Update
from suture.proofs.permits import OTHER_PREDICTIONS
from suture.proofs.progress import got_past
from suture.proofs.trial import Trial, Unproved
from suture.rules.modes.helpers.intent import (
    has_monte_carlo_names,
    is_adversarial,
    repeats_on_same_input,
)
from suture.rules.modes.helpers.layer_modes import depends_on_training, describe_effects
from suture.rules.modes.helpers.variables import has_training_parameter
from suture.rules.rule import Rule
from suture.source.files import Source
from suture.source.loops import ancestors_in_scope
from suture.source.names import canonical, qualified_name
from suture.source.syntax import call_argument, last_name, scope_of

_DROPOUT_FUNCTION = re.compile(r"torch\.nn\.functional\.dropout([123]d)?")
_DROPOUT_LAYER = re.compile(r"torch\.nn\.Dropout([123]d)?")


@dataclass(frozen=True)
class CallsIgnoringMode:
    """Calls in one class's `forward`: `F.dropout(x)` with no `training`, or `nn.Dropout()(x)`."""

    source: Source
    calls: tuple[ast.Call, ...]


@dataclass(frozen=True)
class TrainingFlag:
    """A literal `training=True`."""

    source: Source
    argument: ast.keyword

    @property
    def location(self) -> Location:
        return self.source.location(self.argument)


@dataclass(frozen=True)
class ForcedTraining:
    """These arguments keep Keras layers in training mode while their model predicts."""

    flags: tuple[TrainingFlag, ...]


@dataclass(frozen=True)
class UnregisteredDropout:
    """A PyTorch `Dropout` is not a submodule of the model. There is no repair."""


@dataclass(frozen=True)
class DroppedInEvaluation:
    """A call in the user's code was seen to drop units while its module was in evaluation mode."""

    op: str
    call: Place


Details = CallsIgnoringMode | ForcedTraining | UnregisteredDropout | DroppedInEvaluation


def find_in_source(source: Source) -> Iterator[Finding[Details]]:
    by_class: dict[ast.AST, list[ast.Call]] = defaultdict(list)
    for call in _calls_ignoring_mode(source):
        forward = scope_of(source, call)
        by_class[source.parents[forward]].append(call)
    for calls in by_class.values():
        first, *others = sorted(calls, key=source.location)
        yield RULE.finding(
            Severity.WARNING,
            source.location(first),
            "this dropout stays on after `.eval()`",
            label="it does not depend on the model's mode",
            help="use `F.dropout(..., training=self.training)`, or a `Dropout` made in `__init__`",
            related=tuple(Related(source.location(call), "And this") for call in others),
            details=CallsIgnoringMode(source, tuple(calls)),
        )


def _calls_ignoring_mode(source: Source) -> list[ast.Call]:
    if "dropout" not in source.text.lower():
        return []  # this saves walking the tree of most files
    calls = [
        call
        for call in source.nodes(ast.Call)
        if _is_torch_dropout(source, call) and _ignores_mode(source, call)
    ]
    if calls and has_monte_carlo_names(source):
        return []
    return calls


def _is_torch_dropout(source: Source, call: ast.Call) -> bool:
    """Whether this is `F.dropout(x)` or `nn.Dropout()(x)`."""
    if isinstance(call.func, ast.Call):
        callee, pattern = call.func.func, _DROPOUT_LAYER
    else:
        callee, pattern = call.func, _DROPOUT_FUNCTION
    if not last_name(callee).lower().startswith("dropout"):
        return False
    return pattern.fullmatch(qualified_name(source, callee)) is not None


def _ignores_mode(source: Source, call: ast.Call) -> bool:
    if call_argument(call, "training", 2) or _unpacks_arguments(call):
        return False
    method = scope_of(source, call)
    if not _is_forward_method(method):
        return False
    # The method may handle the mode itself, with a condition or with a rate of zero.
    is_conditional = any(
        isinstance(outer, (ast.If, ast.IfExp)) for outer in ancestors_in_scope(source, call)
    )
    rate = _dropout_rate(call)
    is_rate_zero = isinstance(rate, ast.Constant) and rate.value == 0
    return not (is_conditional or is_rate_zero or _branches_on_training(method))


def _unpacks_arguments(call: ast.Call) -> bool:
    has_star = any(isinstance(argument, ast.Starred) for argument in call.args)
    return has_star or any(item.arg is None for item in call.keywords)


def _is_forward_method(node: ast.AST) -> bool:
    if not isinstance(node, ast.FunctionDef) or node.name != "forward":
        return False
    parameters = node.args.args
    return bool(parameters) and parameters[0].arg == "self"


def _dropout_rate(call: ast.Call) -> ast.expr | None:
    if isinstance(call.func, ast.Call):
        return call_argument(call.func, "p", 0)
    return call_argument(call, "p", 1)


def _branches_on_training(method: ast.AST) -> bool:
    conditions = [node.test for node in ast.walk(method) if isinstance(node, (ast.If, ast.IfExp))]
    names = [last_name(node) for condition in conditions for node in ast.walk(condition)]
    return any(name.lower().endswith("training") for name in names)


def find(process: Process) -> Iterator[Finding[Details]]:
    yield from _find_unregistered(process)
    yield from _find_forced_training(process)
    yield from _find_dropped_in_evaluation(process)


def _find_dropped_in_evaluation(process: Process) -> Iterator[Finding[Details]]:
    reported = set()
    for draw in dropout_in_evaluation(process):
        where = place(process.sources, draw.site, draw.op)
        source, call = where.source, where.syntax
        if source is None or where.location in reported or has_monte_carlo_names(source):
            continue
        if call in _calls_ignoring_mode(source):
            continue  # `find_in_source` reports it
        reported.add(where.location)
        remedy = "apply it only `if self.training`"
        if draw.op == ATTENTION:
            remedy = "pass `dropout_p=p if self.training else 0.0`"
        yield RULE.finding(
            Severity.WARNING,
            where.location,
            "this dropout stays on after `.eval()`",
            label=f"it drew random numbers while {draw.module} was in evaluation mode",
            help=remedy,
            details=DroppedInEvaluation(draw.op, where),
        )


def _find_unregistered(process: Process) -> Iterator[Finding[Details]]:
    from suture.evidence.scopes import scope_of  # here, so that `suture check` starts quickly

    for forward_pass in process.all(TrainingPass):
        layer = process.layers.get(forward_pass.unregistered_layer)
        if layer is None or "Dropout" not in layer.kind:
            continue
        where = layer_place(process, layer)
        if where is None or where.source is None or has_monte_carlo_names(where.source):
            continue
        if any(call.func is where.syntax for call in _calls_ignoring_mode(where.source)):
            continue  # `find_in_source` reports it, with a repair
        yield RULE.finding(
            Severity.WARNING,
            where.location,
            f"this {layer.kind} stays on after `.eval()`",
            label=f"it is not a submodule of {process.layer_name(forward_pass.model)}",
            help="make it in `__init__`, and keep it in an attribute or a `ModuleList`",
            variant="unregistered",
            scope=scope_of(process, process.layers.get(forward_pass.model)),
            details=UnregisteredDropout(),
        )


def _find_forced_training(process: Process) -> Iterator[Finding[Details]]:
    flags = []
    kinds = []
    for call in process.calls.values():
        layer = process.layers[call.layer]
        if call.training and depends_on_training(layer):
            flag = _flag_overriding_inference(process, call)
            if flag is not None:
                flags.append(flag)
                kinds.append(layer.kind)
    if not flags:
        return
    first, *others = dict.fromkeys(flags)
    yield RULE.finding(
        Severity.NOTE if _may_be_intended(process, first.source) else Severity.WARNING,
        first.location,
        f"this keeps {describe_effects(kinds)} on when the model predicts",
        help="leave `training` out, or pass on the one that `call` is given",
        related=tuple(Related(flag.location, "And this") for flag in others),
        details=ForcedTraining((first, *others)),
    )


def _flag_overriding_inference(process: Process, call: Call) -> TrainingFlag | None:
    """The `training=True` that a layer got, although its model was called with False."""
    stack = list(process.calls_around(call.id))
    if stack[-1].training is not False:
        return None
    outermost_in_training = [each for each in stack if each.training][-1]
    where = call_place(process, outermost_in_training)
    if where is None or where.source is None or where.statement is None:
        return None
    for node in ast.walk(where.statement):
        if not isinstance(node, ast.keyword) or node.arg != "training":
            continue
        if isinstance(node.value, ast.Constant) and node.value.value is True:
            return TrainingFlag(where.source, node)
    return None


def _may_be_intended(process: Process, source: Source) -> bool:
    if process.derived(is_adversarial) or has_monte_carlo_names(source):
        return True
    calls = (call for call in source.nodes(ast.Call) if _may_predict(source, call))
    return any(repeats_on_same_input(source, call) for call in calls)


def _may_predict(source: Source, call: ast.Call) -> bool:
    """Whether it may run a model, unlike a library's function or a call that builds layers."""
    function = scope_of(source, call)
    if not call.args or getattr(function, "name", "") in ("__init__", "build"):
        return False
    return not canonical(source, call.func) and not last_name(call)[:1].isupper()


def repairs(finding: Finding[Details], process: Process) -> Iterator[Repair]:
    details = finding.details
    if isinstance(details, CallsIgnoringMode):
        edits = [edit for call in details.calls for edit in _pass_mode(details.source, call)]
    elif isinstance(details, ForcedTraining):
        edits = [_stop_forcing(flag) for flag in details.flags]
    elif isinstance(details, DroppedInEvaluation):
        edits = list(_follow_mode(details))
    else:
        return
    if edits:
        is_asked_for = isinstance(details, ForcedTraining) or any(
            "training=True" in _replaced(process, edit) for edit in edits
        )
        choice = "`training=True` may be meant, for noise or for samples" if is_asked_for else ""
        yield Repair("let it follow the model's mode", tuple(dict.fromkeys(edits)), choice=choice)


def _replaced(process: Process, edit: Edit) -> str:
    """The line on which an edit begins."""
    source = process.sources.get(edit.location.file)
    return source.line(edit.location.line) if source else ""


def _pass_mode(source: Source, call: ast.Call) -> list[Edit]:
    """Rewrites either form of the call as `F.dropout(x, p, training=self.training)`."""
    if not isinstance(call.func, ast.Call):
        return [set_keyword(source, call, "training", "self.training")]
    function = qualified_name(source, call.func.func).rpartition(".")[2].lower()
    name, imports = name_with_import(source, f"torch.nn.functional.{function}", call)
    arguments = [source.segment(argument) for argument in call.args]
    rate = _dropout_rate(call)
    if rate is not None:
        arguments.append(source.segment(rate))
    text = f"{name}({', '.join(arguments)}, training=self.training)"
    return [*imports, replace(source, call, text)]


def _follow_mode(details: DroppedInEvaluation) -> Iterator[Edit]:
    """The edit for a call in a module's own method, where `self.training` is the mode."""
    source, call = details.call.source, details.call.syntax
    if source is None or not isinstance(call, ast.Call):
        return
    method = scope_of(source, call)
    if not isinstance(method, ast.FunctionDef) or not _is_method_of_module(source, method):
        return
    rate = call_argument(call, "dropout_p", 4)
    if last_name(call) == ATTENTION and rate is not None:
        yield replace(source, rate, f"{operand_text(source, rate)} if self.training else 0.0")
    elif _is_torch_dropout(source, call) and not _unpacks_arguments(call):
        yield from _pass_mode(source, call)


def _is_method_of_module(source: Source, method: ast.FunctionDef) -> bool:
    owner = source.parents[method]
    takes_self = [parameter.arg for parameter in method.args.args[:1]] == ["self"]
    return (
        takes_self and isinstance(owner, ast.ClassDef) and any(map(_is_forward_method, owner.body))
    )


def _stop_forcing(flag: TrainingFlag) -> Edit:
    source, argument = flag.source, flag.argument
    if has_training_parameter(source, argument):
        return replace(source, argument.value, "training")
    call = source.parents[argument]
    assert isinstance(call, ast.Call)
    return remove_argument(source, call, argument)


def prove(trial: Trial[Details]) -> str:
    progress = got_past(trial)
    after = trial.after
    if isinstance(trial.finding.details, ForcedTraining):
        calls = [
            each for each in after.calls.values() if depends_on_training(after.layers[each.layer])
        ]
        if all(call.training for call in calls):
            raise Unproved("the layer is not seen to run in evaluation mode")
        return f"the layer follows the model's mode, and {progress}"
    if after.all(Update) and not any(map(_drops_units, after.graph.nodes.values())):
        raise Unproved("the dropout is then off in training too")
    if isinstance(trial.finding.details, DroppedInEvaluation):
        if not after.all(EvaluationPass):
            raise Unproved("the model is not seen to be evaluated")
        return f"the call draws no random number in evaluation, and {progress}"
    return f"the dropout is given the model's mode, and {progress}"


def _drops_units(node: Node) -> bool:
    if node.op == ATTENTION:
        return bool(node.args.get("dropout_p", node.args.get("4")))
    return node.op.startswith("dropout")


RULE: Rule[Details] = Rule(
    "dropout-always-on",
    Stage.TRAIN,
    __doc__,
    in_run=find,
    variants=("unregistered",),
    in_source=find_in_source,
    repairs=repairs,
    proof=prove,
    may_change=OTHER_PREDICTIONS
    + loses(Facet.EVALUATION_MODES)
    + changes(Facet.LAYERS, of=Parts.WEIGHTLESS),
)
