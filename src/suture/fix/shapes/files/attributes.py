"""An attribute of a layer is newly saved, or copied: one place sets it, and its readers agree."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from suture.fix.proposal import Proposal
from suture.fix.shapes import model_writes, run_order
from suture.fix.shapes.files import checkpoint_readers
from suture.fix.shapes.program import LARGEST_EXACT, Program, all_have_run
from suture.fix.shapes.writes import is_written
from suture.probe.evidence.saving import Restored, Saved
from suture.rules.saving.helpers.attribute_uses import When, Write
from suture.source.files import Source
from suture.source.names import assigned_value
from suture.source.syntax import (
    LOOPS,
    dotted_name,
    enclosing,
    function_name,
    is_stored,
    last_name,
    names_in,
    scope_of,
)
from suture.source.uses import Node

_WHAT = "a file or a model without it"
_LISTS_ALL = {"buffers", "named_buffers", "_buffers", "get_weights", "set_weights", "weights"}
_LISTS_ALL |= {"variables", "non_trainable_weights", "non_trainable_variables"}
_CASTS = (".half", ".bfloat16", ".float", ".double", ".type")
_MAKES_A_TENSOR = re.compile(r"zeros|ones|empty|eye|randn?|randperm|normal|uniform")


def newly_saved(proposal: Proposal) -> Iterator[str]:
    program, lost = Program(proposal), proposal.finding.details
    unsaved, writes = lost.unsaved, lost.state.uses.writes
    states = [(s, s.parents[n]) for s, n in program.attributes("state_dict")]
    yield from checkpoint_readers.only_restored(
        program, [*states, *checkpoint_readers.loaded(program)], _WHAT
    )
    yield from all_have_run(proposal, checkpoint_readers.LOADS, _WHAT)
    for use in model_writes.model_uses(program):
        is_whole = last_name(use.value) in {"self", *proposal.model_names}
        is_cast = use.how in _CASTS
        is_cast |= use.how == ".to" and bool(re.search("dtype|float", ast.unparse(use.result[1])))
        if use.how[1:] in _LISTS_ALL or (is_whole and is_cast):
            place = program.where(use.source, use.node)
            yield f"{place} goes over the whole model, and would reach `{unsaved.attribute}` too"
    if checkpoint_readers.trains_after_a_load(proposal):
        yield f"a model trains after a load, and may be meant to keep its own `{unsaved.attribute}`"
    for write in writes:
        yield from _overwritten(proposal, program, write, unsaved.attribute)
    setters = [write for write in writes if write.when in (When.OTHER_METHOD, When.OUTSIDE_CLASS)]
    if setters:
        yield from _set_once(proposal, program, setters, unsaved.attribute)
    if unsaved.form in ("number", "array") or "Variable" in proposal.added:
        yield from _as_a_tensor(program, unsaved.attribute)
    if unsaved.form == "number" and abs(unsaved.fill or 0) > LARGEST_EXACT:
        yield f"`{unsaved.attribute}` is large, and float32 would lose its last digits"


def _overwritten(proposal: Proposal, program: Program, write: Write, name: str) -> Iterator[str]:
    if write.when in (When.EVERY_CALL, When.FIRST_CALL):
        yield f"each call may set `{name}`, so it may be meant to start anew in a loaded model"
    if write.when is not When.CONSTRUCTION or write.function is None or write.value is None:
        return
    value = assigned_value(write.source, write.value)
    given = {each.arg for each in write.function.args.args} - {"self"}
    outer = [node for _, node in run_order.around(program, write.source, write.statement)]
    calls = {ast.unparse(node): last_name(node) for node in outer if isinstance(node, ast.Call)}
    varies = len(set(calls.values())) < len(calls) or any(isinstance(n, LOOPS) for n in outer)
    is_only_a_size = bool(_MAKES_A_TENSOR.fullmatch(last_name(value)))
    if given & names_in(value) and varies and not is_only_a_size:
        yield f"each model is given its own `{name}`, which a load would overwrite"
    elif dotted_name(value) and value is write.value and dotted_name(value) not in given:
        yield f"`{name}` is shared with `{dotted_name(value)}`, which a load would overwrite"


def _set_once(
    proposal: Proposal, program: Program, setters: list[Write], name: str
) -> Iterator[str]:
    """It is measured once, for the model that is saved, and no load into that model follows."""
    first, *others = setters
    outer = list(run_order.around(program, first.source, first.statement))
    calls: list[Node] = [(source, node) for source, node in outer if isinstance(node, ast.Call)]
    callees = [last_name(node) for _, node in calls]
    again = [each for index, each in enumerate(calls) if last_name(each[1]) in callees[:index]]
    again += [each for each in outer if isinstance(each[1], (*LOOPS, ast.ListComp))]
    for source, node in [*((each.source, each.statement) for each in others), *again]:
        yield f"{program.where(source, node)} sets `{name}` too, which a load would overwrite"
    saved = {model.id for save in proposal.last.all(Saved) for model in save.models}
    if any(load.model and load.model.id in saved for load in proposal.last.all(Restored)):
        yield f"weights are loaded into the trained model, which may bring back an earlier `{name}`"
    later = (node for _, node in run_order.code_after(program, first.source, first.statement))
    if not any(isinstance(node, ast.Call) and last_name(node).startswith("save") for node in later):
        yield f"no save follows the line that sets `{name}`, so it may be for this model alone"


def _as_a_tensor(program: Program, name: str) -> Iterator[str]:
    """A tensor is now changed in place, so nothing may keep it. It only enters computations."""
    for source, read in program.attributes(name):
        user = source.parents[read]
        indexed = source.parents[user] if isinstance(user, ast.Tuple) else user
        is_an_index = getattr(indexed, "slice", None) in (read, user)
        is_an_operand = isinstance(user, (ast.BinOp, ast.UnaryOp, ast.Compare, ast.FormattedValue))
        is_an_operand |= last_name(user).startswith("assign")
        is_in_forward = function_name(source, read) in ("forward", "call")
        is_given = isinstance(user, ast.Call) and last_name(user) != "append"
        is_given &= is_in_forward or last_name(user) in ("print", "float")
        if isinstance(read.ctx, ast.Load) and not (is_an_index or is_an_operand or is_given):
            yield program.counts_on(source, user, f"the old type of `{name}`")


def completed_config(proposal: Proposal) -> Iterator[str]:
    """An argument is kept as it was given, and nothing takes it out or makes up for its loss."""
    program, details = Program(proposal), proposal.finding.details
    source, owner = details.owner.source, details.owner.node
    omitted = {argument.name for argument in details.mismatch.omitted}
    for node in ast.walk(owner):
        is_key = isinstance(node, ast.Constant) and node.value in omitted
        is_filtered = isinstance(node, (ast.DictComp, ast.Delete))
        is_filtered |= getattr(node, "name", "") == "from_config"
        if omitted and (is_key or is_filtered):
            yield program.counts_on(source, node, "the config as it is")
    assignments = (node for node in ast.walk(owner) if isinstance(node, ast.Assign))
    for target in (each.targets[0] for each in assignments if dotted_name(each.value) in omitted):
        for other, node in program.attributes(last_name(target)):
            is_other_class = enclosing(other, node, ast.ClassDef) is not owner
            is_other_class &= last_name(node.value) == "self"
            is_set = is_stored(node) or is_written(other, node)
            if is_set and node is not target and not is_other_class:
                yield program.counts_on(other, node, "the file not having its later value")
    optional = {argument.name for argument in details.mismatch.omitted if not argument.required}
    if optional:
        yield from program.none_of(
            program.attributes("clone_model", "from_config"), "a copy with the default"
        )
        yield from _applied_by_hand(program, details.owner.method("__init__"), source, optional)


def _applied_by_hand(
    program: Program, constructor: ast.FunctionDef, source: Source, names: set[str]
) -> Iterator[str]:
    parameters = [each for each in constructor.args.args if each.arg in names]
    given = {ast.unparse(node) for each in parameters for _, node in program.behind(source, each)}
    for load in program.calls("load_model"):
        code = [load[0].parents[load[1]], *(each for _, each in run_order.later(program, *load))]
        for node in (node for each in code for node in ast.walk(each)):
            operands = [node.left, node.right] if isinstance(node, ast.BinOp) else []
            if given.intersection(map(ast.unparse, operands)):
                yield program.counts_on(load[0], node, "a loaded model that lacks this setting")


def own_container(proposal: Proposal) -> Iterator[str]:
    """The model's copy no longer sees a change, so only its constructor may read it."""
    program, name = Program(proposal), proposal.finding.details.attribute
    for source, node in program.attributes(name):
        is_in_constructor = getattr(scope_of(source, node), "name", "") == "__init__"
        if isinstance(node.ctx, ast.Load) and not is_in_constructor:
            yield f"{program.where(source, node)} reads `{name}`, and would not see it change"
