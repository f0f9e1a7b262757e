"""Edits that switch a PyTorch model between training and evaluation."""

from __future__ import annotations

import ast
import itertools

from suture.core.edit import Edit
from suture.edits.blocks import block_of
from suture.edits.editing import Uneditable, insert_before
from suture.evidence.phases import ever_optimised
from suture.evidence.process import Process
from suture.probe.evidence.process import Ended
from suture.probe.evidence.stream import Site
from suture.rules.modes.helpers.model_calls import CallSite, running_calls, training_call
from suture.rules.modes.helpers.variables import assignment_targets, function_name
from suture.source.files import Source
from suture.source.loops import ancestors_in_scope, loops_around, statement_in, takes_gradients
from suture.source.syntax import dotted_name, last_name, scope_of, statement_of


def switch_to_training(process: Process, model: int, evaluation_site: Site | None) -> Edit:
    """Inserts `train()` so that it runs each time that training goes on after an evaluation."""
    training, name = training_call(process, model)
    source = training.source
    evaluation = running_calls(process, evaluation_site)
    evaluation_loops = {loop for each in evaluation for loop in loops_around(source, each.node)}
    training_loops = loops_around(source, training.node)
    epoch_loop = next((loop for loop in training_loops if loop in evaluation_loops), None)

    anchor = statement_in(source, epoch_loop or scope_of(source, training.node), training.node)
    if anchor is None:
        raise Uneditable("the model is called in a lambda")
    if epoch_loop is not None:
        before_training = epoch_loop.body[: epoch_loop.body.index(anchor)]
        evaluates_first = any(_contains(before_training, each) for each in evaluation)
        if not evaluates_first and not _assigns_model(epoch_loop, name):
            anchor = epoch_loop.body[0]
    lines = [f"{name}.train()"]
    lines += [f"{part}.eval()" for part in _parts_in_evaluation_mode(process, model, source, name)]
    return insert_before(source, anchor, "\n".join(lines))


def takes_turns_with_training(process: Process, step: Site | None, switched: Site | None) -> bool:
    """Whether an `eval()` begins an evaluation, in a loop that also trains."""
    training = running_calls(process, step)
    training_loops = {loop for each in training for loop in loops_around(each.source, each.node)}
    calls = running_calls(process, switched)
    loops = {loop for each in calls for loop in loops_around(each.source, each.node)}
    statement = calls[0].place.statement if calls else None
    if statement is None or loops.isdisjoint(training_loops):
        return False
    block = block_of(calls[0].source, statement)
    following = block[block.index(statement) + 1 :]
    evaluation = itertools.takewhile(lambda s: not takes_gradients(calls[0].source, s), following)
    return any(isinstance(node, ast.Call) for each in evaluation for node in ast.walk(each))


def _parts_in_evaluation_mode(process: Process, model: int, source: Source, name: str) -> list[str]:
    """The frozen parts that the script calls `eval()` on by themselves. `train()` switches them.

    `name` is the model's name in `source`, and the parts are named from it.
    """
    paths = [source.path, *(path for ended in process.all(Ended) for path in ended.files)]
    switched = {
        file.segment(call.func.value)
        for file in filter(None, map(process.sources.get, paths))
        for call in file.nodes(ast.Call)
        if isinstance(call.func, ast.Attribute) and call.func.attr == "eval"
        if not _overrides_train(file, call)
    } - {name}
    model_name, parts = process.layer_name(model), []
    for call in process.calls.values():
        around = [outer.layer for outer in process.calls_around(call.parent)]
        if model not in around:
            continue
        part = process.layer_name(call.layer)
        is_attribute = part.startswith((f"{model_name}.", f"{model_name}["))
        path = part.removeprefix(model_name) if is_attribute else ""
        if part not in switched and not (path and any(each.endswith(path) for each in switched)):
            continue
        nodes = [number for number in range(call.first, call.end) if number in process.graph.nodes]
        used = process.graph.weights_among(n for each in nodes for n in process.graph.inputs(each))
        trainable = {number for number in used if process.weights[number].trainable}
        if trainable & process.derived(ever_optimised):
            raise Uneditable(f"{part} trains, but may be meant to stay in evaluation mode")
        parts.append(name + path if path else part)
    return list(dict.fromkeys(parts))


def _overrides_train(source: Source, call: ast.Call) -> bool:
    """Whether the call is in a module's own `train` method, which keeps the part's mode itself."""
    function = scope_of(source, call)
    calls_super = any(last_name(node) == "super" for node in ast.walk(function))
    return function_name(source, call) == "train" and calls_super


def _contains(block: list[ast.stmt], call: CallSite) -> bool:
    return any(node is call.node for statement in block for node in ast.walk(statement))


def _assigns_model(block: ast.AST, name: str) -> bool:
    """Whether a block assigns the name or its first part. The name may be unset above it."""
    names = (name, name.partition(".")[0])
    return any(dotted_name(target) in names for target in assignment_targets(block))


def evaluation_start(source: Source, call: ast.AST, name: str) -> ast.stmt:
    """The outermost statement around a call that belongs to the evaluation alone."""
    start = statement_of(source, call)
    assert start is not None
    for outer in ancestors_in_scope(source, start):
        if (
            takes_gradients(source, outer)
            or isinstance(outer, ast.If)
            or _assigns_model(outer, name)
        ):
            break
        if isinstance(outer, (ast.With, ast.For, ast.While)):
            start = outer
    return start


def load_statement(source: Source, call: ast.AST, name: str) -> ast.stmt | None:
    """The model's only `load_state_dict` near a call, unless it is inside an `if`."""
    loads = [
        load
        for load in source.nodes(ast.Call)
        if dotted_name(load.func) == f"{name}.load_state_dict"
    ]
    function = scope_of(source, call)
    if name.startswith("self."):  # any method of the class may load an attribute
        owner = source.parents.get(function)
        loads = [load for load in loads if source.parents.get(scope_of(source, load)) is owner]
    else:
        loads = [load for load in loads if scope_of(source, load) is function]
    if len(loads) != 1 or any(
        isinstance(outer, ast.If) for outer in ancestors_in_scope(source, loads[0])
    ):
        return None
    return statement_of(source, loads[0])
