"""A Python value becomes a constant of a graph during tracing, and is changed afterwards.

`fit`, `predict` and `tf.function` run your Python once and replay the graph. A loss weight that a
callback anneals, a dropout rate, a flag, or a global name that is bound to a new model all keep the
value that they had at the first step. A counter that the traced code itself increments stops
counting too. A variable is read on every step: keep the value in one, and `assign` to it.

Values are followed through attributes, globals, closures and constant keys, but not through
properties. TensorFlow 2.1's `fit` is not covered. The repair is for numbers that are used only in
arithmetic. A flag that is tested by an `if` needs `cond`, or a new `compile`.

## Faulty

```python
import tensorflow as tf

weight, optimiser = tf.Variable(0.0), tf.keras.optimizers.SGD(0.1)
penalty = 0.0


@tf.function
def step():
    with tf.GradientTape() as tape:
        loss = (weight - 3) ** 2 + penalty * weight**2
    optimiser.apply_gradients([(tape.gradient(loss, weight), weight)])


for epoch in range(3):
    penalty = epoch / 10
    step()
```

## Repaired

```python
import tensorflow as tf

weight, optimiser = tf.Variable(0.0), tf.keras.optimizers.SGD(0.1)
penalty = tf.Variable(0.0, trainable=False)


@tf.function
def step():
    with tf.GradientTape() as tape:
        loss = (weight - 3) ** 2 + penalty * weight**2
    optimiser.apply_gradients([(tape.gradient(loss, weight), weight)])


for epoch in range(3):
    penalty.assign(epoch / 10)
    step()
```
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass

from suture.core.edit import Edit, Repair
from suture.core.facets import Facet, alters
from suture.core.finding import Finding, Related, Severity, Stage
from suture.edits.editing import Uneditable, name_with_import, operand_text, replace
from suture.edits.tensor_ops import text_with_replacements
from suture.evidence.places import Place, place
from suture.evidence.process import Process
from suture.evidence.versions import is_keras_3
from suture.probe.evidence.graphs import StaleTracedValue
from suture.probe.evidence.stream import Site
from suture.proofs.permits import OTHER_PREDICTIONS
from suture.proofs.progress import got_past
from suture.proofs.trial import Trial, Unproved
from suture.rules.graphs.helpers.finding_scopes import traced_function_scope, traced_line_scope
from suture.rules.graphs.helpers.traced_code import contains_site, traced_sites
from suture.rules.rule import Rule
from suture.source.bindings import Scopes
from suture.source.files import Source
from suture.source.loops import ancestors_in_scope
from suture.source.names import canonical, local_spelling
from suture.source.syntax import dotted_name, enclosing, last_name, own_nodes, scope_of

_NAMED_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_LOGGING_CALLS = {"print", "format", "info", "debug", "warning", "warn", "name_scope"}
# These let a graph call back into Python on each step.
_PYTHON_CALLBACK = re.compile(r"py_func|numpy_function|(pure|io)_callback|from_generator")
_TRACED_METHODS = ("call", "train_step", "test_step")
_ASSIGN_METHODS: dict[type[ast.operator], str] = {ast.Add: "assign_add", ast.Sub: "assign_sub"}
_OPERATOR_SIGNS: dict[type[ast.operator], str] = {ast.Mult: "*", ast.Div: "/"}
_HELP_BY_KIND = {
    "number": "keep it in a variable that is not trainable, and change it with `assign`",
    "array": "pass it as an argument, or keep it in a variable and change it with `assign`",
    "flag": "pass it as an argument, or `compile` again after changing it",
    "object": "create a new `tf.function` for the new object, or change the old one in place",
}


@dataclass(frozen=True)
class StaleValue:
    """`use` is where the traced code uses the variable or attribute that is called `name`."""

    source: Source
    use: ast.AST
    name: str
    is_number: bool


def find(process: Process) -> Iterator[Finding[StaleValue]]:
    yield from _changed_after_tracing(process)
    yield from _traced_counters(process)


def _changed_after_tracing(process: Process) -> Iterator[Finding[StaleValue]]:
    reported: list[StaleTracedValue] = []
    for stale in process.all(StaleTracedValue):
        if stale.path.endswith(".trainable"):
            continue  # this flag chooses the weights to train, and is not a value to `assign`
        read = _read_that_matters(process, stale)
        if read is None or read.source is None or read.syntax is None:
            continue
        if any(_has_same_cause(stale, earlier) for earlier in reported):
            continue
        reported.append(stale)
        source, name = read.source, stale.path.rpartition(".")[2]
        message = f"the graph keeps the first value of {stale.path}"
        if stale.old and stale.new:
            message += f", {stale.old}, after it became {stale.new}"
        stores = [node for node in _mentions(source, read.syntax, name) if _is_store(node)]
        related = (Related(source.location(stores[-1]), "It is changed here"),) if stores else ()
        yield RULE.finding(
            Severity.WARNING,
            read.location,
            message,
            label="this is read once, when the graph is traced",
            help=_HELP_BY_KIND[stale.kind],
            related=related,
            scope=traced_line_scope(process, stale.site),
            details=StaleValue(source, read.syntax, name, is_number=stale.kind == "number"),
        )


def _has_same_cause(stale: StaleTracedValue, earlier: StaleTracedValue) -> bool:
    if stale.path.startswith(f"{earlier.path}."):
        return True  # `model.rate` changes when `model` does
    if stale.kind == "object":
        return earlier.kind == "object" and earlier.ran == stale.ran
    return stale.path == earlier.path


def _read_that_matters(process: Process, stale: StaleTracedValue) -> Place | None:
    """Where the traced code computes with the value. None if it only logs or checks the value."""
    if stale.site is None:
        return None
    whole_line = place(process.sources, stale.site)
    source, statement = whole_line.source, whole_line.statement
    if source is None or statement is None:
        return None
    mentions = [node for node in own_nodes(statement) if _is_written_as(node, stale.path)]
    if not mentions:
        # The path of a setting in a framework's own layer starts with the class: "Dropout.rate".
        return whole_line if stale.path[:1].isupper() else None
    if _PYTHON_CALLBACK.search(source.text) and not _is_surely_traced(scope_of(source, statement)):
        return None  # it may be run as Python on each step
    for node in mentions:
        if not _is_store(node) and not _is_only_logged(source, node):
            return Place(source.location(node), source, node)
    return None


def _is_surely_traced(function: ast.AST) -> bool:
    if not isinstance(function, _NAMED_FUNCTIONS):
        return False
    is_decorated = any(last_name(each) == "function" for each in function.decorator_list)
    return is_decorated or function.name in _TRACED_METHODS


def _is_written_as(node: ast.AST, path: str) -> bool:
    return isinstance(node, (ast.Name, ast.Attribute, ast.Subscript)) and ast.unparse(node) == path


def _is_only_logged(source: Source, node: ast.AST) -> bool:
    """Whether a value only goes into a message or an assertion, or decides whether to give one."""
    for outer in ancestors_in_scope(source, node):
        if isinstance(outer, (ast.JoinedStr, ast.Assert)) or _logs_or_raises(outer):
            return True
        if isinstance(outer, ast.If) and not outer.orelse:
            return all(_logs_or_raises(getattr(inner, "value", inner)) for inner in outer.body)
        if isinstance(outer, ast.stmt):
            break
    return False


def _logs_or_raises(node: ast.AST) -> bool:
    if isinstance(node, ast.Call):
        return last_name(node) in _LOGGING_CALLS
    return isinstance(node, ast.Raise)


def _is_store(node: ast.AST) -> bool:
    if not isinstance(node, (ast.Name, ast.Attribute, ast.Subscript)):
        return False
    return isinstance(node.ctx, ast.Store)


def _mentions(source: Source, use: ast.AST, name: str) -> list[ast.expr]:
    """Each mention of the same variable, or of an attribute of that name, in the file's order."""
    if isinstance(use, ast.Name):
        return sorted(_variable_mentions(source, use, name), key=source.location)
    return sorted(_attribute_mentions(source, use, name), key=source.location)


def _variable_mentions(source: Source, use: ast.Name, name: str) -> Iterator[ast.expr]:
    scopes = source.derived(Scopes)
    bindings = set(scopes.reaching(name, use))
    stores = {binding.node for binding in bindings}
    for node in source.nodes(ast.Name):
        if node.id != name:
            continue
        if node in stores or not bindings.isdisjoint(scopes.reaching(name, node)):
            yield node


def _attribute_mentions(source: Source, use: ast.AST, name: str) -> Iterator[ast.expr]:
    """Leaves out `self.name` in other classes."""
    owner = enclosing(source, use, ast.ClassDef)
    for node in source.nodes(ast.Attribute):
        if node.attr != name:
            continue
        if dotted_name(node.value) != "self" or enclosing(source, node, ast.ClassDef) is owner:
            yield node


def _traced_counters(process: Process) -> Iterator[Finding[StaleValue]]:
    """Finds `self.steps += 1` on a Python number, in a function that was traced and uses it."""
    for source, sites in traced_sites(process).items():
        for statement in source.nodes(ast.AugAssign):
            counter, function = statement.target, scope_of(source, statement)
            if not dotted_name(counter).startswith("self."):
                continue
            if not isinstance(function, _NAMED_FUNCTIONS) or not _was_traced(function, sites):
                continue
            if _is_counter_used_in(source, counter, function):
                yield RULE.finding(
                    Severity.WARNING,
                    source.location(statement),
                    f"{dotted_name(counter)} changes when the graph is traced, "
                    "and not on each step",
                    label="Python runs this once",
                    help=_HELP_BY_KIND["number"],
                    scope=traced_function_scope(process, function.name),
                    details=StaleValue(source, counter, last_name(counter), is_number=True),
                )


def _was_traced(function: ast.FunctionDef | ast.AsyncFunctionDef, sites: set[Site]) -> bool:
    return any(site.function == function.name and contains_site(function, site) for site in sites)


def _is_counter_used_in(source: Source, counter: ast.expr, function: ast.AST) -> bool:
    """Whether it starts as a Python number, changes only here, and is computed with here."""
    mentions = _mentions(source, counter, last_name(counter))
    initial = getattr(source.parents[mentions[0]], "value", None)
    if not isinstance(initial, ast.Constant) or type(initial.value) not in (int, float):
        return False
    other_stores = [node for node in mentions if _is_store(node) and node is not counter]
    if len(other_stores) != 1:
        return False
    reads = [n for n in mentions if scope_of(source, n) is function and not _is_store(n)]
    return not all(_is_only_logged(source, read) for read in reads)


def repairs(finding: Finding[StaleValue], process: Process) -> Iterator[Repair]:
    stale = finding.details
    source, use = stale.source, stale.use
    if not stale.is_number or not isinstance(use, (ast.Name, ast.Attribute)):
        return
    mentions = _mentions(source, use, stale.name)
    stores = [node for node in mentions if _is_store(node)]
    if isinstance(use, ast.Attribute):
        stores.sort(key=lambda node: not _is_in_constructor(source, node))
    if len(stores) < 2:
        return  # the file does not show both the first value and a change
    first_store, *updates = stores
    creation = source.parents[first_store]
    if not isinstance(creation, ast.Assign) or _is_in_loop(source, creation):
        return

    traced_functions = {scope_of(source, use), *_traced_methods_of_class(source, use)}
    python_reads: dict[ast.expr, str] = {}  # outside the graph, the code still needs a number
    for node in mentions:
        if _is_store(node):
            continue
        if scope_of(source, node) not in traced_functions:
            python_reads[node] = f"float({source.segment(node)})"
        elif _needs_python_value(source, node):
            return

    edits = _create_variable(process, source, creation)
    edits += [_assign_to_variable(source, update, python_reads) for update in updates]
    edits += [replace(source, node, text) for node, text in python_reads.items()]
    is_repeated = all(_is_in_loop(source, each) or _is_in_method(source, each) for each in updates)
    choice = "" if is_repeated else f"`{stale.name}` is set again only once, perhaps for other code"
    yield Repair(f"keep {stale.name} in a variable", tuple(edits), choice=choice)


def _is_in_method(source: Source, node: ast.AST) -> bool:
    return enclosing(source, node, ast.ClassDef) is not None


def _is_in_constructor(source: Source, node: ast.AST) -> bool:
    function = scope_of(source, node)
    return isinstance(function, _NAMED_FUNCTIONS) and function.name == "__init__"


def _is_in_loop(source: Source, node: ast.AST) -> bool:
    return any(
        isinstance(outer, (ast.For, ast.While)) for outer in ancestors_in_scope(source, node)
    )


def _traced_methods_of_class(source: Source, node: ast.AST) -> list[ast.AST]:
    """The methods that Keras traces, in the class around a node."""
    owner = enclosing(source, node, ast.ClassDef)
    if owner is None:
        return []
    return [m for m in owner.body if isinstance(m, _NAMED_FUNCTIONS) and m.name in _TRACED_METHODS]


def _needs_python_value(source: Source, read: ast.AST) -> bool:
    """Whether the read is part of a condition, or goes into a built-in, `math` or NumPy."""
    nesting = [read, *ancestors_in_scope(source, read)]
    for node in nesting:
        if isinstance(node, (ast.If, ast.IfExp, ast.While, ast.Assert)) and node.test in nesting:
            return True
    callees = (canonical(source, node.func) for node in nesting if isinstance(node, ast.Call))
    return any(callee.startswith(("builtins.", "math.", "numpy.")) for callee in callees)


def _create_variable(process: Process, source: Source, creation: ast.Assign) -> list[Edit]:
    is_attribute = isinstance(creation.targets[0], ast.Attribute)
    use_keras = is_keras_3(process) and (is_attribute or not local_spelling(source, "tensorflow"))
    variable_class = "keras.Variable" if use_keras else "tensorflow.Variable"
    name, imports = name_with_import(source, variable_class, creation)
    initial = _as_float(source, creation.value)
    return [*imports, replace(source, creation.value, f"{name}({initial}, trainable=False)")]


def _as_float(source: Source, value: ast.expr) -> str:
    text = source.segment(value)
    if not isinstance(value, ast.Constant):
        return f"float({text})"
    return text if isinstance(value.value, float) else f"{text}.0"


def _assign_to_variable(
    source: Source, target: ast.expr, python_reads: dict[ast.expr, str]
) -> Edit:
    """Rewrites an assignment as `assign`, and takes the reads inside it out of `python_reads`."""
    statement, name = source.parents[target], source.segment(target)
    if not isinstance(statement, (ast.Assign, ast.AugAssign)):
        raise Uneditable("the value is not set by a plain assignment")
    inner_reads = {}
    for node in ast.walk(statement.value):
        if isinstance(node, ast.expr) and node in python_reads:
            inner_reads[node] = python_reads.pop(node)
    value = text_with_replacements(source, statement.value, inner_reads)
    if isinstance(statement, ast.Assign) and len(statement.targets) == 1:
        return replace(source, statement, f"{name}.assign({value})")
    if isinstance(statement, ast.AugAssign):
        operator = type(statement.op)
        if operator in _ASSIGN_METHODS:
            return replace(source, statement, f"{name}.{_ASSIGN_METHODS[operator]}({value})")
        if operator in _OPERATOR_SIGNS and not inner_reads:
            result = f"{name} {_OPERATOR_SIGNS[operator]} {operand_text(source, statement.value)}"
            return replace(source, statement, f"{name}.assign({result})")
    raise Uneditable("the value is not set by a plain assignment")


def prove(trial: Trial[StaleValue]) -> str:
    progress = got_past(trial)
    name = trial.finding.details.name
    variables_read = [trial.after.weights[number] for number in trial.after.graph.weight_nodes]
    # A variable that none of the user's names leads to has no name to compare.
    if not any(each.name.endswith(name) or not each.reachable for each in variables_read):
        raise Unproved(f"the graph is not seen to read {name}")
    return f"the graph reads {name} on every step, and {progress}"


RULE = Rule[StaleValue](
    "stale-value",
    Stage.TRAIN,
    __doc__,
    in_run=find,
    repairs=repairs,
    proof=prove,
    may_change=OTHER_PREDICTIONS + alters(Facet.SCALING, Facet.RATE),
)
