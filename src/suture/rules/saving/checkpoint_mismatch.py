"""A load fails because the file is not what the model, or the code after it, expects.

The model was built with other arguments than the one that was saved, or has not been built yet. Or
a file of weights is taken for a whole model, a whole model for its weights, or a file's name for
its contents. The finding points at the line that builds the model where that is what differs.

## Faulty

```python
import torch


def network(width=8):
    return torch.nn.Sequential(torch.nn.Linear(4, width), torch.nn.Linear(width, 1))


torch.save(network(width=32).state_dict(), "model.pt")
served = network()
served.load_state_dict(torch.load("model.pt"))
```

## Repaired

```python
import torch


def network(width=8):
    return torch.nn.Sequential(torch.nn.Linear(4, width), torch.nn.Linear(width, 1))


torch.save(network(width=32).state_dict(), "model.pt")
served = network(width=32)
served.load_state_dict(torch.load("model.pt"))
```

## Limits

The right arguments are known only if the same run wrote the file. They are not repaired where only
one layer differs and training continues, since that layer may be a new head.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass

from suture.core.edit import Repair
from suture.core.facets import Facet, alters
from suture.core.finding import Finding, Location, Related, Severity, Stage
from suture.core.phrases import listing, shape
from suture.core.scope import UNKNOWN_SCOPE, Scope
from suture.edits import editing
from suture.evidence.crashes import root_error, values_on_line
from suture.evidence.places import Place, place
from suture.evidence.process import Process
from suture.frameworks.errors import saving as errors
from suture.frameworks.wording import first_match
from suture.probe.evidence.process import Error
from suture.probe.evidence.saving import Opened, Restored, StoredModel
from suture.proofs.permits import RESIZED_LAYERS
from suture.proofs.trial import Trial, Unproved
from suture.rules.rule import Rule
from suture.rules.saving.helpers.attribute_uses import When, attribute_uses
from suture.rules.saving.helpers.checkpoint_keys import is_at_other_level, listed_keys
from suture.rules.saving.helpers.definitions import (
    UserCall,
    UserClass,
    classes_at,
    construction_calls,
    construction_text,
)
from suture.rules.saving.helpers.reloading import prove_round_trip
from suture.rules.saving.helpers.restore_edits import prove_all_loaded, rename_keys
from suture.rules.saving.helpers.saves_and_loads import (
    call_place,
    crashed_in,
    may_train_after,
    model_name,
    related_call,
    save_read_by,
    scope_of_load,
    user_sources,
)
from suture.source.files import Source
from suture.source.names import assigned_value
from suture.source.syntax import call_argument, dotted_name, last_name, statement_of

_NOT_BUILT = (
    errors.LOADING_INTO_UNBUILT_MODEL,
    errors.LOADING_INTO_UNBUILT_SUBCLASS,
    errors.LAYER_HAS_NO_VARIABLES,
    errors.LAYER_NEVER_BUILT,
)
_OTHER_LAYERS_OR_SHAPES = (
    errors.OBJECTS_NOT_LOADED,
    errors.LAYER_COUNT_DIFFERS,
    errors.FILE_HAS_OTHER_LAYER_COUNT,
    errors.VARIABLE_COUNT_DIFFERS,
    errors.WEIGHT_COUNT_DIFFERS,
    errors.LAYER_DIFFERS_FROM_SAVED,
    errors.SAVED_WEIGHT_SHAPE_DIFFERS,
    errors.TARGET_VARIABLE_SHAPE_DIFFERS,
    errors.ASSIGNED_SHAPE_DIFFERS,
    errors.SHAPES_INCOMPATIBLE,
    errors.RESTORED_SHAPE_DIFFERS,
    errors.PARAMETER_SHAPE_DIFFERS,
)
_LOAD_REPORT_TYPE = "_IncompatibleKeys"  # what `load_state_dict` returns


@dataclass(frozen=True)
class FailedLoad:
    load: Restored
    load_call: Place


@dataclass(frozen=True)
class BuiltDifferently:
    """`construction` builds the model with other arguments than `saved_model` was built with."""

    load: Restored
    construction: UserCall
    saved_model: StoredModel


@dataclass(frozen=True)
class UnbuiltSublayers:
    source: Source
    build: ast.FunctionDef
    sublayers: list[str]  # such as "self.dense"


@dataclass(frozen=True)
class WeightsUsedAsModel:
    load_call: UserCall
    saved_model: StoredModel | None


@dataclass(frozen=True)
class ReportUsedAsModel:
    load_call: UserCall


Details = FailedLoad | BuiltDifferently | UnbuiltSublayers | WeightsUsedAsModel | ReportUsedAsModel


def find(process: Process) -> Iterator[Finding[Details]]:
    for load in process.all(Restored):
        # Weights that are only at another level of the file do fit the model.
        if crashed_in(process, load) and not is_at_other_level(load):
            yield from _failed_load(process, load)
    yield from _used_as_model(process)
    for opened in process.all(Opened):
        if crashed_in(process, opened) and first_match(opened.error, *_NOT_BUILT):
            yield from _incomplete_build(process, opened)


def _failed_load(process: Process, load: Restored) -> Iterator[Finding[Details]]:
    load_call = call_place(process, load)
    if load_call is None:
        return
    saved, saved_model = save_read_by(process, load)
    location, related = load_call.location, related_call(process, saved)
    details: Details = FailedLoad(load, load_call)
    if load.given:
        message = f"load_state_dict is given a {load.given}, not a dict of weights"
        remedy = "pass what `state_dict()` returned, which `torch.load` reads from a file"
    elif first_match(load.error, *_NOT_BUILT):
        model = model_name(load)
        message = f"{model} has not made all its weights yet, so there is nothing to load into"
        remedy = "call the model on one batch before loading"
    elif _has_other_weights(load):
        message = _difference(load)
        remedy = "build the model as it was when it was saved"
        placeholder = _placeholder_attribute(process, load)
        constructions = _differing_constructions(process, load.model, saved_model)
        if placeholder is not None:
            location, remedy = placeholder, "give it a tensor of its final shape in `__init__`"
        elif constructions is not None and saved_model is not None:
            of_loaded, of_saved = constructions
            location = of_loaded.location
            related = (Related(of_saved.location, "The saved model was built here"), *related)
            details = BuiltDifferently(load, of_loaded, saved_model)
    else:
        return  # such as a file that does not exist
    yield RULE.finding(
        Severity.ERROR,
        location,
        message,
        help=remedy,
        related=related,
        crash=True,
        scope=scope_of_load(process, load),
        details=details,
    )


def _has_other_weights(load: Restored) -> bool:
    if load.missing or load.unexpected or load.reshaped:
        return True
    return first_match(load.error, *_OTHER_LAYERS_OR_SHAPES) is not None


def _difference(load: Restored) -> str:
    model = model_name(load)
    if load.reshaped:
        name = load.reshaped[0].name
        in_file, in_model = shape(load.reshaped[0].shape), shape(load.expected[0].shape)
        return f"{name} is {in_file} in the file, but {in_model} in {model}"
    parts = []
    if load.missing:
        parts.append(f"only {model} has {listed_keys(load.missing)}")
    if load.unexpected:
        parts.append(f"only the file has {listed_keys(load.unexpected)}")
    return ", and ".join(parts) or f"{model} has other layers or shapes than the file"


def _differing_constructions(
    process: Process, loaded_model: StoredModel | None, saved_model: StoredModel | None
) -> tuple[UserCall, UserCall] | None:
    """The calls that build two models, if they give one class or function other arguments."""
    if loaded_model is None or saved_model is None:
        return None
    loaded_calls = construction_calls(process, loaded_model.made)
    saved_calls = construction_calls(process, saved_model.made)
    for of_loaded, of_saved in zip(loaded_calls, saved_calls, strict=False):
        if of_loaded.node is of_saved.node:
            continue  # inside a factory function that both use
        is_same_callee = last_name(of_loaded.node) == last_name(of_saved.node)
        if is_same_callee and ast.dump(of_loaded.node) != ast.dump(of_saved.node):
            return of_loaded, of_saved
        return None
    return None


def _placeholder_attribute(process: Process, load: Restored) -> Location | None:
    """Where an attribute that the file has starts as None or empty, to be assigned later."""
    entries = load.reshaped
    if not entries and not load.missing:
        entries = load.unexpected
    key_parts = {part for entry in entries for part in entry.name.split(".")}
    for source in process.derived(user_sources):
        for owner in source.nodes(ast.ClassDef):
            attributes = {node.attr for node in ast.walk(owner) if isinstance(node, ast.Attribute)}
            for name in sorted(key_parts & attributes):
                uses = attribute_uses([UserClass(source, owner)], name)
                later = uses.writes_at(When.FIRST_CALL, When.OTHER_METHOD, When.TRAINING)
                assignments = [write for write in later if write.value is not None]
                if assignments:
                    return (uses.writes_at(When.CONSTRUCTION) or assignments)[0].location
    return None


def _incomplete_build(process: Process, load: Opened) -> Iterator[Finding[Details]]:
    """`load_model` calls a layer's `build` but not its `call`, so `build` must build sublayers."""
    saved, _ = save_read_by(process, load)
    if saved is None:
        return
    sites = [config.classes[0] for config in saved.configs if config.classes]
    for owner in classes_at(process, sites):
        build, call = owner.method("build"), owner.method("call")
        if build is None or call is None:
            continue
        sublayers = _unbuilt_sublayers(owner, build, call)
        if sublayers:
            yield RULE.finding(
                Severity.ERROR,
                Location(owner.source.path, build.lineno),
                f"{owner.name}.build does not build {listing(sublayers)}, which loading needs",
                help="call `build` of each layer that it holds, with that layer's input shape",
                related=related_call(process, saved),
                crash=True,
                scope=scope_of_load(process, load),
                details=UnbuiltSublayers(owner.source, build, sublayers),
            )
            return


def _unbuilt_sublayers(
    owner: UserClass, build: ast.FunctionDef, call: ast.FunctionDef
) -> list[str]:
    built = {name.removesuffix(".build") for name in _called_names(build)}
    methods = {f"self.{method.name}" for method in owner.methods}
    called = [name for name in _called_names(call) if re.fullmatch(r"self\.\w+", name)]
    return [name for name in dict.fromkeys(called) if name not in built and name not in methods]


def _called_names(function: ast.FunctionDef) -> list[str]:
    return [dotted_name(node.func) for node in ast.walk(function) if isinstance(node, ast.Call)]


def _used_as_model(process: Process) -> Iterator[Finding[Details]]:
    """Finds a result of `torch.load` or `load_state_dict` that the failing line uses as a model."""
    error = root_error(process)
    misuse = errors.LOAD_RESULT_MISUSED.search(error.message) if error else None
    if error is None or misuse is None:
        return
    type_name = misuse[1]
    for call in _calls_that_may_return(process, error, type_name):
        if type_name == _LOAD_REPORT_TYPE and last_name(call.node) == "load_state_dict":
            yield RULE.finding(
                Severity.ERROR,
                call.location,
                "load_state_dict returns a report of the keys, not the model",
                help="do not assign its result",
                crash=True,
                scope=_scope_of_call(process, call),
                details=ReportUsedAsModel(call),
            )
            return
        for load in process.all(Opened):
            if load.result == type_name and _is_made_by(process, load, call):
                saved, saved_model = save_read_by(process, load)
                yield RULE.finding(
                    Severity.ERROR,
                    call.location,
                    "this file holds only weights, but the result is used as a model",
                    help="build the model, and pass this to its `load_state_dict`",
                    related=related_call(process, saved),
                    crash=True,
                    scope=scope_of_load(process, load),
                    details=WeightsUsedAsModel(call, saved_model),
                )
                return


def _calls_that_may_return(process: Process, error: Error, type_name: str) -> Iterator[UserCall]:
    """The calls in the failing statement, and those that gave its variables of this type."""
    if error.site is None:
        return
    where = place(process.sources, error.site)
    if where.source is None or where.statement is None:
        return
    variables = {value.name for value in values_on_line(process, error) if value.type == type_name}
    for node in ast.walk(where.statement):
        if isinstance(node, ast.Name) and node.id in variables:
            node = assigned_value(where.source, node)
        if isinstance(node, ast.Call):
            yield UserCall(where.source, node)


def _is_made_by(process: Process, load: Opened | Restored, call: UserCall) -> bool:
    where = call_place(process, load)
    return where is not None and where.syntax is call.node


def _scope_of_call(process: Process, call: UserCall) -> Scope:
    for load in process.all(Restored):
        if _is_made_by(process, load, call):
            return scope_of_load(process, load)
    return UNKNOWN_SCOPE


def repairs(finding: Finding[Details], process: Process) -> Iterator[Repair]:
    match finding.details:
        case FailedLoad(load, load_call):
            yield from _pass_state_dict(load, load_call)
            yield from rename_keys(load, load_call)
        case BuiltDifferently(_, construction, saved_model):
            yield from _build_as_saved(process, construction, saved_model)
        case UnbuiltSublayers(source, build, sublayers):
            yield from _build_sublayer(source, build, sublayers)
        case WeightsUsedAsModel(call, StoredModel() as saved_model):
            yield from _load_into_new_model(process, call, saved_model)
        case ReportUsedAsModel(call):
            yield from _keep_model(call)


def _pass_state_dict(load: Restored, load_call: Place) -> Iterator[Repair]:
    source, call = load_call.source, load_call.syntax
    argument = call_argument(call, "state_dict", 0) if isinstance(call, ast.Call) else None
    if source is None or argument is None:
        return
    if load.given == "Module":
        text = f"{editing.operand_text(source, argument)}.state_dict()"
        yield Repair("pass the model's state_dict", (editing.replace(source, argument, text),))
    elif load.given == "str" or load.given.endswith("Path"):
        function, imports = editing.name_with_import(source, "torch.load", argument)
        edit = editing.wrap(source, argument, f"{function}(", ")")
        yield Repair("read the file first", (*imports, edit))


def _build_as_saved(process: Process, call: UserCall, saved_model: StoredModel) -> Iterator[Repair]:
    text = construction_text(process, saved_model.made, call.source, call.node)
    if text.startswith(call.source.segment(call.node.func) + "("):
        edit = editing.replace(call.source, call.node, text)
        choice = "the model may be meant to differ, and the file or the load be wrong"
        yield Repair("build the model as the saved one was built", (edit,), choice=choice)


def _build_sublayer(
    source: Source, build: ast.FunctionDef, sublayers: list[str]
) -> Iterator[Repair]:
    """Only a single sublayer is likely to have the same input shape as its owner."""
    parameters = [parameter.arg for parameter in build.args.args[1:]]  # without `self`
    if len(sublayers) == 1 and len(parameters) == 1:
        edit = editing.insert_after(
            source, build.body[-1], f"{sublayers[0]}.build({parameters[0]})"
        )
        yield Repair(f"build {sublayers[0]} too", (edit,))


def _assignment_of(call: UserCall) -> ast.Assign | None:
    statement = statement_of(call.source, call.node)
    return statement if isinstance(statement, ast.Assign) and statement.value is call.node else None


def _load_into_new_model(
    process: Process, call: UserCall, saved_model: StoredModel
) -> Iterator[Repair]:
    source, assignment = call.source, _assignment_of(call)
    if assignment is None:
        return
    target = dotted_name(assignment.targets[0])
    construction = construction_text(process, saved_model.made, source, assignment)
    if not target or not construction:
        return
    keys = "".join(saved_model.at).replace("'", '"')
    weights = source.segment(call.node) + keys
    margin = editing.indentation(source, assignment)
    text = f"{target} = {construction}\n{margin}{target}.load_state_dict({weights})"
    yield Repair("load the weights into a new model", (editing.replace(source, assignment, text),))


def _keep_model(call: UserCall) -> Iterator[Repair]:
    """Splits `x = model.load_state_dict(...)` into `x = model` and `x.load_state_dict(...)`."""
    source, assignment, method = call.source, _assignment_of(call), call.node.func
    if assignment is None or not isinstance(method, ast.Attribute):
        return
    target, model = dotted_name(assignment.targets[0]), source.segment(method.value)
    text = target + source.segment(call.node)[len(model) :]
    if dotted_name(method.value) != target:
        text = f"{target} = {model}\n{text}"
    edit = editing.replace_statement(source, assignment, text)
    yield Repair("keep the model, not the report", (edit,))


def prove(trial: Trial[Details]) -> str:
    details = trial.finding.details
    if not isinstance(details, (FailedLoad, BuiltDifferently)):
        return prove_round_trip(trial.after)
    if isinstance(details, BuiltDifferently) and _may_be_new_head(details.load, trial.after):
        raise Unproved("the model is trained further, so its other size may be deliberate")
    return prove_all_loaded(details.load, trial.after)


def _may_be_new_head(failed_load: Restored, after: Process) -> bool:
    """Whether at most one layer differed, and the model is trained after the load."""
    loads = after.all(Restored)
    if not loads or not may_train_after(after, loads[-1]):
        return False
    entries = [*failed_load.reshaped, *failed_load.missing]
    layers = {entry.name.rpartition(".")[0] for entry in entries}
    return len(layers) <= 1


RULE = Rule[Details](
    "checkpoint-mismatch",
    Stage.SAVE,
    __doc__,
    in_run=find,
    errors=(
        errors.STATE_DICT_NOT_LOADED,
        errors.STATE_DICT_NOT_A_DICT,
        errors.STATE_DICT_USED_AS_MODEL,
        errors.LOADING_INTO_UNBUILT_MODEL,
        errors.LOADING_INTO_UNBUILT_SUBCLASS,
        errors.OBJECTS_NOT_LOADED,
        errors.LAYER_COUNT_DIFFERS,
        errors.FILE_HAS_OTHER_LAYER_COUNT,
    ),
    repairs=repairs,
    proof=prove,
    may_change=RESIZED_LAYERS + alters(Facet.SAVED, Facet.LOADED),
)
