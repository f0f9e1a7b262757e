"""A change of mode: it only switches dropout and batch statistics, for whole models."""

from __future__ import annotations

import ast
import re
from collections import Counter
from collections.abc import Iterator

from suture.edits.blocks import block_of
from suture.evidence.facets import facets
from suture.fix.proposal import Proposal
from suture.fix.shapes import batch_statistics
from suture.fix.shapes.mode_users import COPIES, SPREADS, other_effects
from suture.fix.shapes.program import Program, RepairedProgram
from suture.fix.shapes.stakes import predictions
from suture.fix.shapes.training.model_parts import is_part
from suture.fix.shapes.training.steps import unseen_passes
from suture.probe.evidence.modes import TrainingPass
from suture.rules.modes.helpers import intent
from suture.source.files import Source, span
from suture.source.loops import ancestors_in_scope, loops_around
from suture.source.names import qualified_name
from suture.source.syntax import (
    call_argument,
    enclosing,
    function_name,
    is_of_self,
    last_name,
    names_in,
    own_nodes,
    receiver,
    scope_of,
    statement_of,
)
from suture.source.use_def import Via, name_definitions

_OF_A_SETUP = {"parameters", "named_parameters", "requires_grad_", "apply", "modules", "to"}
_HEAVY = 0.65  # usual rates end at 0.6, and usual shares to keep begin at 0.7
_DROPOUT_RATE = re.compile(r"drop|(^|\.)(p|dp|dr|prob|rate|ratio)\d*$", re.IGNORECASE)


def doubts_of_training(proposal: Proposal) -> Iterator[str]:
    program = RepairedProgram(proposal)
    yield from other_effects(program)
    yield from _heavy_dropout(program)
    yield from _undone_switches(program)
    models = {step.model for step in proposal.finding.details.steps}
    names = {proposal.before.layer_name(model) for model in models}
    for each in proposal.after.all(TrainingPass):
        if not each.recording and proposal.after.layer_name(each.model) in names:
            yield from program.none_of(program.made_at(each.site), "evaluation mode")
    if any("Norm" in kind for step in proposal.finding.details.steps for kind in step.layers):
        for source, node in program.attributes_like("requires_grad_?"):
            is_late = any(program.trains(source, loop) for loop in loops_around(source, node))
            is_called = function_name(source, node) != "__init__" and program.callers(source, node)
            is_read = node.attr == "requires_grad" and isinstance(node.ctx, ast.Load)
            if (is_late or is_called) and not is_read:
                yield program.counts_on(source, node, "a frozen part whose statistics stay")


def _heavy_dropout(program: RepairedProgram) -> Iterator[str]:
    """While a dropout was off, nothing showed that it was given the share to keep."""
    for layer in program.process.layers.values():
        rate = layer.options.get("p", layer.options.get("rate"))
        if "Dropout" in layer.kind and isinstance(rate, float) and rate > _HEAVY:
            yield f"a dropout would drop {rate:.0%} of its inputs, which may be the share to keep"


def doubts_of_evaluation(proposal: Proposal) -> Iterator[str]:
    program = RepairedProgram(proposal)
    yield from other_effects(program)
    yield from _samples(program)
    yield from _undone_switches(program)
    yield from _left_in_evaluation(program)
    yield from _measured_statistics(program)
    passes = (each.forward_pass for each in getattr(proposal.finding.details, "predictions", ()))
    models = {each.model for each in passes if any("Norm" in kind for kind in each.layers)}
    yield from batch_statistics.doubts(program, models)
    if models:
        yield from batch_statistics.other_rows(Program(proposal))


def doubts_of_dropout(proposal: Proposal) -> Iterator[str]:
    program = RepairedProgram(proposal)
    yield from _samples(program)
    yield from _left_in_evaluation(program)
    for source, statement in proposal.new_statements:
        for call in (node for node in own_nodes(statement) if "dropout" in last_name(node)):
            if isinstance(call, ast.Call) and call.args and _is_an_input(source, call.args[0]):
                yield program.counts_on(source, call, "hiding a part of the input in evaluation")
            rate = call_argument(call, "p", 1) if isinstance(call, ast.Call) else None
            if rate is not None and not _is_a_dropout_rate(rate):
                yield program.counts_on(source, rate, "noise that is there in evaluation too")
    if program.process.derived(intent.is_adversarial):
        yield "networks train against each other, and a generator's dropout may be its noise"


def _is_a_dropout_rate(rate: ast.expr) -> bool:
    """A number, or a name that speaks of dropout or of nothing, unlike `packet_loss`."""
    return isinstance(rate, ast.Constant) or bool(_DROPOUT_RATE.search(ast.unparse(rate)))


def _is_an_input(source: Source, value: ast.AST) -> bool:
    """Whether it may come from a parameter of its function without passing a layer."""
    waiting, seen = [value], set()
    while waiting:
        node = waiting.pop()
        is_a_layer = isinstance(node, ast.Call) and _is_a_layer(source, node.func)
        if node in seen or is_a_layer:
            continue
        seen.add(node)
        if isinstance(node, ast.Name) and node.id != "self":
            definitions = name_definitions(source, node.id, node)
            if any(each.via is Via.PARAMETER for each in definitions):
                return True
            waiting += [each.node for each in definitions]
        else:
            waiting += ast.iter_child_nodes(node)
    return False


def _is_a_layer(source: Source, called: ast.expr) -> bool:
    """An attribute of the model, or an item of one, or a variable that holds either."""
    is_a_variable = isinstance(called, ast.Name) and not qualified_name(source, called)
    return is_a_variable or is_of_self(called) or isinstance(called, ast.Subscript)


def doubts_of_flag(proposal: Proposal) -> Iterator[str]:
    """A function that gets `training=True` must serve training alone."""
    program = RepairedProgram(proposal)
    yield from other_effects(program)
    yield from _heavy_dropout(program)
    for source, statement in proposal.new_statements:
        function = scope_of(source, statement)
        if "True" in ast.unparse(statement) and not program.trains(source, function):
            yield from program.none_of(program.callers(source, statement)[1:], "inference mode")


def _switches(program: RepairedProgram) -> Iterator[tuple[Source, ast.Call]]:
    """Those in a module's own `train` are made again at each switch."""
    for source, call in program.calls("train", "eval"):
        is_in_train = function_name(source, call) == "train"
        is_override = is_in_train and "super" in names_in(scope_of(source, call))
        if isinstance(call.func, ast.Attribute) and len(call.args) < 2 and not is_override:
            yield source, call


def _is_to_evaluation(switch: ast.Call) -> bool:
    given = [*switch.args, *(keyword.value for keyword in switch.keywords)]
    return last_name(switch) == "eval" or "False" in map(ast.unparse, given)


def _undone_switches(program: RepairedProgram) -> Iterator[str]:
    """A model's switch undoes that of a part, and `train()` undoes a lasting `eval()`."""
    proposal = program.proposal
    new = {statement for _, statement in proposal.new_statements}
    for source, call in _switches(program):
        statement, model = statement_of(source, call), receiver(call)
        if statement is None or statement in new:
            continue
        is_set_up = not any(
            isinstance(each, (ast.If, ast.For, ast.While))
            for each in ancestors_in_scope(source, call)
        ) and scope_of(source, call) in (source.tree, *(scope_of(source, each) for each in new))
        if is_part(program, source, model):
            is_repeated = is_set_up and ast.unparse(call) in proposal.written_text
            is_kept = is_repeated or (_is_to_evaluation(call) and "train" not in proposal.added)
        elif "train" in proposal.added and _is_to_evaluation(call):
            is_other = last_name(model) in _untrained_models(program)
            is_kept = is_other or _begins_an_evaluation(program, source, statement, model)
        else:
            continue
        if not is_kept:
            yield f"the edit would undo `{ast.unparse(call)}` ({program.where(source, call)})"


def _untrained_models(program: RepairedProgram) -> set[str]:
    """Such as a teacher, whose weights no step changes."""
    process = program.process
    run = process.derived(facets)
    trained = {process.weights[number].layer for number in run.trained}
    calls = (call for call in process.calls.values() if call.layer in trained)
    models = {outer.layer for call in calls for outer in process.calls_around(call.id)}
    names = {call.model: process.layer_name(call.model).rpartition(".")[2] for call in run.calls}
    return {name for model, name in names.items() if model not in models}


def _begins_an_evaluation(
    program: RepairedProgram, source: Source, switch: ast.stmt, model: ast.AST
) -> bool:
    block = block_of(source, switch)
    for later in block[block.index(switch) + 1 :]:
        if program.trains(source, later):
            break
        for owner, node in program.reached(source, later):
            is_used = getattr(owner.parents.get(node), "attr", "") not in _OF_A_SETUP
            is_variable = isinstance(node, (ast.Name, ast.Attribute))
            if is_variable and is_used and last_name(node) == last_name(model):
                return True
    return False


def _left_in_evaluation(program: RepairedProgram) -> Iterator[str]:
    """Training that follows an `eval()`, however late or seldom, must switch back."""
    waiting = [each for each in _switches(program) if _is_to_evaluation(each[1])]
    seen = {call for _, call in waiting}
    for source, call in waiting:
        loop = next((x for x in loops_around(source, call) if program.trains(source, x)), None)
        if loop is None:
            callers = [each for each in program.callers(source, call) if each[1] not in seen]
            seen.update(caller for _, caller in callers)
            waiting += callers
        elif "train" not in program.called_by(source, loop):
            yield f"training would go on in evaluation mode after {program.where(source, call)}"
    if "train" not in program.proposal.added:
        first = min((each.lineno for _, each in program.proposal.new_statements), default=0)
        for source, late in unseen_passes(program):
            branch = enclosing(source, late, ast.If, ast.FunctionDef)
            is_later = function_name(source, late) or getattr(late, "lineno", 0) > first
            if is_later and "train" not in names_in(branch or source.tree):
                yield f"{program.where(source, late)} was not watched, and may need training mode"


def _samples(program: RepairedProgram) -> Iterator[str]:
    """No input is predicted twice, and nothing measures the spread of the predictions."""
    kept = predictions(program)
    named = Counter(
        (scope_of(s, call), ast.unparse(call))
        for s, call in kept
        if isinstance(s.parents[call], (ast.Assign, ast.Tuple, ast.List, ast.BinOp))
    )
    for source, call in kept:
        given = (n for n in ast.walk(call) if isinstance(n, ast.Name))
        origins = [each.node for n in given for each in name_definitions(source, n.id, n)]
        values = [call, *(each for each in origins if isinstance(each, ast.expr))]
        is_copied = any(COPIES & names_in(each) for each in values)
        is_repeated = intent.repeats_on_same_input(source, call)
        if is_copied or is_repeated or named[scope_of(source, call), ast.unparse(call)] > 1:
            yield program.counts_on(source, call, "another sample at each call")
    for use in program.follow(kept, program.made_of):
        if use.how.strip(".()") in SPREADS:
            yield program.counts_on(use.source, use.node, "the spread that dropout gives")


def _measured_statistics(program: RepairedProgram) -> Iterator[str]:
    """Passes that come before the script's own `eval()` may be there to measure new statistics."""
    found = getattr(program.proposal.finding.details, "predictions", ())
    passes = [each.forward_pass for each in found if not each.forward_pass.followed_by_step]
    if not any("Norm" in kind for each in passes for kind in each.layers):
        return
    new = {statement for _, statement in program.proposal.new_statements}
    what = "statistics that the passes before it measure"
    for source, statement in program.proposal.new_statements:
        models = names_in(statement) - {"self", "eval"}
        for owner, start in [(source, statement), *program.callers(source, statement)]:
            code = (n for n in ast.walk(scope_of(owner, start)) if isinstance(n, ast.Expr))
            for later in (each for each in code if span(each) > span(start) and each not in new):
                is_same = owner is not source or start is not statement or models & names_in(later)
                if is_same and "eval" in program.called_by(owner, later):
                    yield program.counts_on(owner, later, what)
