"""A model uses weights that it does not list as its own, so no optimiser gets them.

PyTorch does not look inside a plain list or dict for layers, and Keras 3 does not count a plain
`tf.Variable` as a weight. Such weights take part in every forward pass and keep their initial
values. They are missing from checkpoints too, and stay behind when the model moves to a device.

## Faulty

```python
import torch


class Network(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.hidden = [torch.nn.Linear(8, 8) for _ in range(2)]
        self.head = torch.nn.Linear(8, 1)

    def forward(self, x):
        for layer in self.hidden:
            x = layer(x).relu()
        return self.head(x)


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
        self.hidden = torch.nn.ModuleList([torch.nn.Linear(8, 8) for _ in range(2)])
        self.head = torch.nn.Linear(8, 1)

    def forward(self, x):
        for layer in self.hidden:
            x = layer(x).relu()
        return self.head(x)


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
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from suture.core.edit import Repair, as_choices
from suture.core.facets import Facet, gains
from suture.core.finding import Finding, Severity, Stage
from suture.core.phrases import count
from suture.edits import editing
from suture.evidence.phases import ever_optimised, phases
from suture.evidence.places import Place, call_stack, place
from suture.evidence.process import Process
from suture.evidence.scopes import scope_of
from suture.frameworks.errors import steps as wordings
from suture.probe.evidence.dataflow import Weight
from suture.probe.evidence.stream import Site
from suture.proofs.training import prove_weights_train, trained_weights
from suture.proofs.trial import Trial, Unproved
from suture.rules.rule import Rule
from suture.rules.steps.helpers.user_code import place_of
from suture.rules.steps.helpers.weight_names import first_component
from suture.source.files import Source
from suture.source.names import assigned_value, canonical, imported_modules
from suture.source.syntax import dotted_name, enclosing, last_name

_MOVES = {"to", "cuda", "cpu", "float", "double", "half", "type"}


@dataclass(frozen=True)
class UntrackedAttribute:
    """An attribute of a layer holds weights that the layer does not list."""

    assignment: Place
    weight_path: str  # from the layer to the first weight, such as "hidden[0]"


@dataclass(frozen=True)
class ConvertedParameter:
    """An attribute is computed from a parameter, as in `self.w = nn.Parameter(x).to(device)`."""

    source: Source
    value: ast.expr  # the right-hand side of the assignment
    parameter: ast.Call  # the `nn.Parameter(...)` inside it


Details = UntrackedAttribute | ConvertedParameter


def find(process: Process) -> Iterator[Finding[Details]]:
    crash = process.raised(wordings.EMPTY_PARAMETER_LIST) is not None
    # That crash comes before any forward pass, so nothing shows which weights are used.
    trained = _used_weights(process)
    used = set(process.weights) if crash else trained
    by_attribute: dict[tuple[str, str], list[Weight]] = defaultdict(list)
    for number in sorted(used - process.derived(ever_optimised)):
        weight = process.weights.get(number)
        if weight is None:
            continue
        if weight.hidden_in >= 0 and weight.trainable and not weight.loaded:
            class_name = process.layers[weight.hidden_in].kind
            by_attribute[class_name, first_component(weight.hidden_as)].append(weight)
        elif not weight.reachable and weight.made is not None:
            yield from _find_converted(
                process, weight, weight.made, crash and number not in trained
            )

    for (class_name, attribute), weights in by_attribute.items():
        where = _assignment(process, weights[0], attribute)
        if where is None:
            continue
        if _is_in_container(weights[0].hidden_as):
            label = f"{class_name} does not look inside this container"
            remedy = "use the framework's own container, such as nn.ModuleList or nn.ParameterList"
        else:
            label = f"{class_name} does not count this among its weights"
            remedy = "make it with `add_weight`, `keras.Variable` or `nn.Parameter`, on the layer"
        yield RULE.finding(
            Severity.ERROR,
            where.location,
            f"self.{attribute} holds {count(len(weights), 'weight')} that no optimiser gets",
            label=label,
            help=remedy,
            weights=process.weight_names([weight.id for weight in weights]),
            # A model that has trained already is not the one whose optimiser could not be made.
            crash=crash and any(weight.id not in trained for weight in weights),
            scope=scope_of(process, *weights),
            details=UntrackedAttribute(where, weights[0].hidden_as),
        )


def _is_in_container(weight_path: str) -> bool:
    return "[" in weight_path


def _find_converted(
    process: Process, weight: Weight, site: Site, crash: bool
) -> Iterator[Finding[Details]]:
    """`self.w = nn.Parameter(x).to(device)` stores a plain tensor, and the parameter is lost."""
    where = place(process.sources, site, "Parameter")
    source, call, statement = where.source, where.syntax, where.statement
    if source is None or not isinstance(call, ast.Call) or not isinstance(statement, ast.Assign):
        return
    target = dotted_name(statement.targets[0])
    is_operand = isinstance(source.parents[call], (ast.Attribute, ast.BinOp))
    if is_operand and last_name(call) == "Parameter" and target.startswith("self."):
        yield RULE.finding(
            Severity.ERROR,
            source.location(statement.value),
            f"{target} is computed from a parameter, and is not one, so no optimiser gets it",
            label="this turns the parameter into a plain tensor",
            help="put `nn.Parameter` around the whole expression",
            crash=crash,
            variant="converted",
            scope=scope_of(process, weight),
            details=ConvertedParameter(source, statement.value, call),
        )


def _used_weights(process: Process) -> set[int]:
    """The trainable weights that would get a gradient."""
    graph = process.graph
    used: set[int] = set()
    for phase in process.derived(phases):
        for each in phase.passes:
            used |= graph.weights_among(each.live)
        if phase.fit is not None and not phase.passes:
            # Keras takes no gradient if the model lists no weights, so all that were read count.
            read = [process.weights[number] for number in graph.weight_nodes]
            used |= {weight.id for weight in read if not _is_keras_counter(weight)}
    return {
        number
        for number in used
        if any(graph[node].args["trains"] for node in graph.weight_nodes[number])
    }


def _is_keras_counter(weight: Weight) -> bool:
    """Keras 2 keeps a private scalar counter on the model, and leaves it trainable."""
    return not weight.shape and weight.hidden_as.startswith("_")


def _assignment(process: Process, weight: Weight, attribute: str) -> Place | None:
    """The statement that sets the attribute, in the class whose code made the weight.

    Of several, it is the last one above the line that made the weight. With none, it is that line.
    """
    for site in call_stack(weight.made):
        where = place(process.sources, site)
        if where.source is None or where.syntax is None:
            continue
        model_class = enclosing(where.source, where.syntax, ast.ClassDef)
        if model_class is None:
            continue
        assignments = [
            node
            for node in ast.walk(model_class)
            if isinstance(node, ast.Assign)
            and f"self.{attribute}" in map(dotted_name, node.targets)
        ]
        if assignments:
            above = [node for node in assignments if node.lineno <= site.line]
            return place_of(where.source, max(above or assignments, key=lambda node: node.lineno))
    return place(process.sources, weight.made) if weight.made else None


def repairs(finding: Finding[Details], process: Process) -> Iterator[Repair]:
    details = finding.details
    if isinstance(details, ConvertedParameter):
        yield from _wrap_whole_expression(details)
        return
    source, assignment = details.assignment.source, details.assignment.syntax
    if source is None or not isinstance(assignment, ast.Assign):
        return
    if "torch" in imported_modules(source) and _is_in_container(details.weight_path):
        # For a container of modules, the weight's name goes on after the path, as with ".bias".
        holds_parameters = finding.weights[0].endswith(details.weight_path)
        choice = "it may be kept out on purpose" if _is_handed_in(source, assignment) else ""
        yield from as_choices([_use_torch_container(source, assignment, holds_parameters)], choice)
        return
    for call in ast.walk(assignment):
        if not isinstance(call, ast.Call):
            continue
        if canonical(source, call.func) == "tensorflow.Variable":
            yield _use_keras_variable(source, assignment, call)
        elif call is assignment.value and _sets_requires_grad(call):
            name, imports = editing.name_with_import(source, "torch.nn.Parameter", assignment)
            edit = editing.wrap(source, call, f"{name}(", ")")
            yield Repair("make it an nn.Parameter", (edit, *imports))


def _is_handed_in(source: Source, assignment: ast.Assign) -> bool:
    """Whether the container holds a layer that is not made for it, such as a teacher or a copy."""
    value = assignment.value
    items = getattr(value, "elts", None) or getattr(value, "values", None) or []
    if isinstance(value, (ast.ListComp, ast.DictComp)):
        items = [value.elt if isinstance(value, ast.ListComp) else value.value]
    elif dotted_name(value) or (last_name(value) == "list" and ast.unparse(value) != "list()"):
        items = [value]
    made = [assigned_value(source, item) for item in items]
    return any(dotted_name(each) or last_name(each) in ("deepcopy", "list") for each in made)


def _use_torch_container(source: Source, assignment: ast.Assign, holds_parameters: bool) -> Repair:
    value = assignment.value
    is_dict = isinstance(value, (ast.Dict, ast.DictComp)) or "dict" in last_name(value).lower()
    element = "Parameter" if holds_parameters else "Module"
    container = f"{element}Dict" if is_dict else f"{element}List"
    name, imports = editing.name_with_import(source, f"torch.nn.{container}", assignment)
    contents = source.segment(value)
    if contents in ("[]", "{}", "list()", "dict()"):
        contents = ""
    edit = editing.replace(source, value, f"{name}({contents})")
    return Repair(f"keep them in an nn.{container}", (edit, *imports))


def _use_keras_variable(source: Source, assignment: ast.Assign, tf_variable: ast.Call) -> Repair:
    name, imports = editing.name_with_import(source, "keras.Variable", assignment)
    edits = [
        editing.rename_keyword(source, item, "initializer")
        for item in tf_variable.keywords
        if item.arg == "initial_value"
    ]
    edits.append(editing.replace(source, tf_variable.func, name))
    return Repair("make it a keras.Variable", (*edits, *imports))


def _sets_requires_grad(call: ast.Call) -> bool:
    has_keyword = any(item.arg == "requires_grad" for item in call.keywords)
    return has_keyword or last_name(call) == "requires_grad_"


def _wrap_whole_expression(details: ConvertedParameter) -> Iterator[Repair]:
    """Turns `nn.Parameter(x).to(device)` into `nn.Parameter(x.to(device))`."""
    source, parameter = details.source, details.parameter
    if len(parameter.args) != 1:
        return
    tensor = editing.operand_text(source, parameter.args[0])
    converted = source.segment(details.value).replace(source.segment(parameter), tensor, 1)
    arguments = ", ".join([converted, *map(source.segment, parameter.keywords)])
    edit = editing.replace(source, details.value, f"{source.segment(parameter.func)}({arguments})")
    inner = set(ast.walk(parameter))
    calls = {
        last_name(n) for n in ast.walk(details.value) if type(n) is ast.Call and n not in inner
    }
    choice = "" if calls <= _MOVES else "that function may be meant to apply in each forward pass"
    yield Repair("put `nn.Parameter` around the whole expression", (edit,), choice=choice)


def prove(trial: Trial[Details]) -> str:
    if len(trained_weights(trial.after)) <= len(trained_weights(trial.before)):
        raise Unproved("no more weights train than before")
    return prove_weights_train(trial)


RULE: Rule[Details] = Rule(
    "untracked-weight",
    Stage.TRAIN,
    __doc__,
    in_run=find,
    variants=("converted",),
    errors=(wordings.EMPTY_PARAMETER_LIST,),
    repairs=repairs,
    proof=prove,
    may_change=gains(Facet.OPTIMISERS, Facet.TRAINED, Facet.LOSS_TERMS, Facet.SAVED),
)
