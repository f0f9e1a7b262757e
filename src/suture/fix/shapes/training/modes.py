"""A change of mode: it only switches dropout and batch statistics, for whole models."""

from __future__ import annotations

import ast
import re
from collections import Counter
from collections.abc import Iterator

from suture.edits.blocks import block_of
from suture.evidence.facets import facets
from suture.evidence.places import call_stack
from suture.fix.proposal import Proposal, names_in
from suture.fix.shapes.training.edited import (
    Edited,
    function_name,
    is_on,
    is_own,
    lines_of,
    receiver,
)
from suture.fix.shapes.training.steps import unseen_passes
from suture.probe.evidence.training import Fit
from suture.rules.modes.helpers import intent
from suture.source.files import Source, span
from suture.source.loops import ancestors_in_scope, loops_around
from suture.source.syntax import call_argument, enclosing, last_name, scope_of, statement_of
from suture.source.use_def import Via, name_definitions
from suture.source.uses import Node

_FLAG = r"(is_)?training"
_STATISTICS = (
    r"(running|moving)_(mean|var|variance)|(reset|track)_running_stats|num_batches_tracked"
    r"|update_bn|(named_)?buffers"
)
_SLOWEST = 0.005  # a momentum, in the sense of PyTorch or as 1 less that of Keras
_NOISE = re.compile(r"drop|noise|rand|bernoulli", re.IGNORECASE)
_SPREADS = re.compile(
    r"\.?(reduce_)?(std|var|variance|std_mean|var_mean|quantile|percentile|ptp)\b"
)
_COPIES = {"repeat", "expand", "tile", "repeat_interleave", "broadcast_to"}
_OF_A_SETUP = {"parameters", "named_parameters", "requires_grad_", "apply", "modules", "to"}


def doubts_of_training(proposal: Proposal) -> Iterator[str]:
    program = Edited(proposal)
    yield from _other_effects(program)
    yield from _undone_switches(program)
    if any("Norm" in kind for step in proposal.finding.details.steps for kind in step.layers):
        for source, node in program.named("requires_grad_?"):
            is_late = any(program.trains(source, loop) for loop in loops_around(source, node))
            is_called = function_name(source, node) != "__init__" and program.callers(source, node)
            is_read = node.attr == "requires_grad" and isinstance(node.ctx, ast.Load)
            if (is_late or is_called) and not is_read:
                yield program.counts_on(source, node, "a frozen part whose statistics stay")


def doubts_of_evaluation(proposal: Proposal) -> Iterator[str]:
    program = Edited(proposal)
    yield from _other_effects(program)
    yield from _samples(program)
    yield from _undone_switches(program)
    yield from _left_in_evaluation(program)
    yield from _measured_statistics(program)
    yield from _unmeasured_statistics(program)


def doubts_of_dropout(proposal: Proposal) -> Iterator[str]:
    program = Edited(proposal)
    yield from _samples(program)
    yield from _left_in_evaluation(program)
    if program.process.derived(intent.is_adversarial):
        yield "networks train against each other, and a generator's dropout may be its noise"


def doubts_of_flag(proposal: Proposal) -> Iterator[str]:
    """A function that gets `training=True` must serve training alone."""
    program = Edited(proposal)
    yield from _other_effects(program)
    for source, statement in proposal.new_statements:
        function = scope_of(source, statement)
        if "True" in ast.unparse(statement) and not program.trains(source, function):
            for caller, call in program.callers(source, statement)[1:]:
                yield program.counts_on(caller, call, "inference mode")


def statistics_by_hand(program: Edited) -> Iterator[str]:
    settings = program.named("momentum|p|rate|training")
    stores = [(source, node) for source, node in settings if isinstance(node.ctx, ast.Store)]
    for source, node in [*program.named(_STATISTICS), *stores]:
        if not is_own(node):
            place, text = program.where(source, node), ast.unparse(node)
            yield f"{place} handles a layer's statistics or settings by hand, with `{text}`"


def _other_effects(program: Edited) -> Iterator[str]:
    yield from statistics_by_hand(program)
    flags: list[Node] = [*program.named(_FLAG)]
    for source in program.sources:
        for name in (each for each in source.nodes(ast.Name) if re.fullmatch(_FLAG, each.id)):
            definitions = name_definitions(source, name.id, name)
            if any(each.via is Via.PARAMETER for each in definitions):
                flags += [(source, name)] if program.is_in_use(source, name) else []
    for source, flag in flags:
        is_read = isinstance(getattr(flag, "ctx", None), ast.Load)
        if is_read and not _only_switches_noise(source, flag):
            place = program.where(source, flag)
            yield f"{place} reads `{ast.unparse(flag)}`, so the mode decides more than dropout"
    for source, call in program.calls("train"):
        if last_name(receiver(call)) == "super":
            for node in ast.walk(scope_of(source, call)):
                is_set = isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)
                if is_set and last_name(node) != "requires_grad":
                    yield program.counts_on(source, node, "the present mode")


def _only_switches_noise(source: Source, flag: ast.AST) -> bool:
    """It is handed to a layer, shown, kept to be restored, or turns dropout or noise on."""
    user = source.parents[flag]
    while isinstance(user, (ast.BoolOp, ast.UnaryOp)):
        user = source.parents[user]
    match user:
        case ast.keyword(name):
            return re.fullmatch(_FLAG, name or "") is not None
        case ast.Call():
            return re.search(r"drop|norm|^(train|print)$", last_name(user)) is not None
        case ast.Assign([ast.Name(name)]):
            reads = (n for n in ast.walk(scope_of(source, user)) if getattr(n, "id", "") == name)
            return all(
                "train" in names_in(source.parents[n]) for n in reads if n not in user.targets
            )
        case ast.IfExp(_, on, off):
            is_rate = isinstance(off, ast.Constant) and off.value == 0
            is_same = ast.unparse(off) in map(ast.unparse, getattr(on, "args", ()))
            return (is_rate or is_same) and bool(_NOISE.search(source.line(user.lineno)))
    is_noise = isinstance(user, ast.If) and _NOISE.search(function_name(source, flag))
    if isinstance(user, ast.If) and not user.orelse and not is_noise:
        are_assignments = all(isinstance(each, (ast.Assign, ast.AugAssign)) for each in user.body)
        adds_noise = all(map(_adds_noise, user.body))
        return are_assignments and adds_noise and not isinstance(user.test, ast.UnaryOp)
    return bool(is_noise) or isinstance(user, ast.FormattedValue)


def _adds_noise(statement: ast.stmt) -> bool:
    """A mask that is multiplied in by hand may also change the scale."""
    value = getattr(statement, "value", statement)
    operator = getattr(statement, "op", getattr(value, "op", None))
    is_added = isinstance(operator, ast.Add) and _NOISE.search(ast.unparse(value)) is not None
    return is_added or (operator is None and "drop" in last_name(value).lower())


def _switches(program: Edited) -> Iterator[tuple[Source, ast.Call]]:
    """Those in a module's own `train` are made again at each switch."""
    for source, call in program.calls("train", "eval"):
        is_override = function_name(source, call) == "train" and "super" in names_in(
            scope_of(source, call)
        )
        if isinstance(call.func, ast.Attribute) and len(call.args) < 2 and not is_override:
            yield source, call


def _is_to_evaluation(switch: ast.Call) -> bool:
    given = [*switch.args, *(keyword.value for keyword in switch.keywords)]
    return last_name(switch) == "eval" or "False" in map(ast.unparse, given)


def _undone_switches(program: Edited) -> Iterator[str]:
    """A model's switch undoes that of a part, and `train()` undoes a lasting `eval()`."""
    proposal = program.proposal
    written = "".join(edit.text for edit in proposal.repair.edits)
    new = {statement for _, statement in proposal.new_statements}
    for source, call in _switches(program):
        statement, model = statement_of(source, call), receiver(call)
        if statement is None or statement in new:
            continue
        is_set_up = not any(
            isinstance(each, (ast.If, ast.For, ast.While))
            for each in ancestors_in_scope(source, call)
        ) and scope_of(source, call) in (source.tree, *(scope_of(source, each) for each in new))
        if program.is_part(source, model):
            is_repeated = is_set_up and ast.unparse(call) in written
            is_kept = is_repeated or (_is_to_evaluation(call) and "train" not in proposal.added)
        elif "train" in proposal.added and _is_to_evaluation(call):
            is_other = last_name(model) in _untrained_models(program)
            is_kept = is_other or _begins_an_evaluation(program, source, statement, model)
        else:
            continue
        if not is_kept:
            yield f"the edit would undo `{ast.unparse(call)}` ({program.where(source, call)})"


def _untrained_models(program: Edited) -> set[str]:
    """Such as a teacher, whose weights no step changes."""
    process = program.process
    run = process.derived(facets)
    trained = {process.weights[number].layer for number in run.trained}
    calls = (call for call in process.calls.values() if call.layer in trained)
    models = {outer.layer for call in calls for outer in process.calls_around(call.id)}
    names = {call.model: process.layer_name(call.model).rpartition(".")[2] for call in run.calls}
    return {name for model, name in names.items() if model not in models}


def _begins_an_evaluation(
    program: Edited, source: Source, switch: ast.stmt, model: ast.AST
) -> bool:
    block = block_of(source, switch)
    for later in block[block.index(switch) + 1 :]:
        if program.trains(source, later):
            break
        for owner, node in program.reached(source, later):
            is_used = getattr(owner.parents.get(node), "attr", "") not in _OF_A_SETUP
            is_model = isinstance(node, (ast.Name, ast.Attribute)) and last_name(node) == last_name(
                model
            )
            if is_model and is_used:
                return True
    return False


def _left_in_evaluation(program: Edited) -> Iterator[str]:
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
        first = min(statement.lineno for _, statement in program.proposal.new_statements)
        for source, late in unseen_passes(program):
            branch = enclosing(source, late, ast.If, ast.FunctionDef)
            is_later = function_name(source, late) or getattr(late, "lineno", 0) > first
            if is_later and "train" not in names_in(
                scope_of(source, late) if branch is None else branch
            ):
                yield f"{program.where(source, late)} was not watched, and may need training mode"


def _samples(program: Edited) -> Iterator[str]:
    """No input is predicted twice, and nothing measures the spread of the predictions."""
    runs = program.process.derived(facets).calls
    training = lines_of(run.site for run in runs if run.trains)
    frames = {frame for run in runs if not run.trains for frame in call_stack(run.site)}
    calls = [node for frame in frames for node in program.made_at(frame)]
    calls += program.calls(*program.proposal.model_names, "predict")
    calls = [(s, call) for s, call in dict.fromkeys(calls) if not is_on(training, s, call)]
    calls.sort(key=lambda each: (each[0].path, getattr(each[1], "lineno", 0)))
    kept = [(s, call) for s, call in calls if not isinstance(s.parents[call], ast.Expr)]
    named = Counter(
        (scope_of(s, call), ast.unparse(call))
        for s, call in kept
        if isinstance(s.parents[call], (ast.Assign, ast.Tuple, ast.List, ast.BinOp))
    )
    for source, call in kept:
        given = (n for n in ast.walk(call) if isinstance(n, ast.Name))
        origins = [each.node for n in given for each in name_definitions(source, n.id, n)]
        values = [call, *(each for each in origins if isinstance(each, ast.expr))]
        is_copied = any(_COPIES & names_in(each) for each in values)
        is_repeated = intent.repeats_on_same_input(source, call)
        if is_copied or is_repeated or named[scope_of(source, call), ast.unparse(call)] > 1:
            yield program.counts_on(source, call, "another sample at each call")
    for use in program.onward(kept):
        if _SPREADS.match(use.how):
            yield program.counts_on(use.source, use.node, "the spread that dropout gives")


def _unmeasured_statistics(program: Edited) -> Iterator[str]:
    """A model that did not train itself must have got its statistics with a whole state."""
    before = program.proposal.before
    predictions = getattr(program.proposal.finding.details, "predictions", ())
    passes = [each.forward_pass for each in predictions]
    models = {each.model for each in passes if any("Norm" in kind for kind in each.layers)}
    trained = {run.model for run in before.derived(facets).calls if run.trains}
    loads = [call for _, call in program.calls("load_state_dict", "load_weights")]
    is_partial = any(call_argument(call, "strict", 1) for call in loads)
    is_by_hand = program.named("named_parameters|(copy|lerp|mul)_")
    if models - trained and not before.all(Fit) and (is_partial or is_by_hand or not loads):
        yield "the model may have got its weights without their batch statistics"
    norms = (layer for layer in before.layers.values() if models and "Norm" in layer.kind)
    rates = (layer.options.get("momentum") for layer in norms)
    if any(isinstance(rate, float) and not _SLOWEST <= rate <= 1 - _SLOWEST for rate in rates):
        yield "the batch statistics move so slowly that they may not have been measured yet"


def _measured_statistics(program: Edited) -> Iterator[str]:
    """Passes that come before the script's own `eval()` may be there to measure new statistics."""
    predictions = getattr(program.proposal.finding.details, "predictions", ())
    passes = [each.forward_pass for each in predictions if not each.forward_pass.followed_by_step]
    if not any("Norm" in kind for each in passes for kind in each.layers):
        return
    new = {statement for _, statement in program.proposal.new_statements}
    for source, statement in program.proposal.new_statements:
        models = names_in(statement) - {"self", "eval"}
        for owner, start in [(source, statement), *program.callers(source, statement)]:
            code = (n for n in ast.walk(scope_of(owner, start)) if isinstance(n, ast.Expr))
            for later in (each for each in code if span(each) > span(start) and each not in new):
                is_same = owner is not source or start is not statement or models & names_in(later)
                if is_same and "eval" in program.called_by(owner, later):
                    yield program.counts_on(
                        owner, later, "statistics that the passes before it measure"
                    )
