"""A new or moved `zero_grad` or `step`: each gradient is cleared, taken and applied in turn."""

from __future__ import annotations

import ast
import itertools
import re
from collections.abc import Iterator
from statistics import fmean

from suture.edits.blocks import block_of
from suture.evidence.facets.gradient_flow import gradient_flow
from suture.fix.proposal import Proposal
from suture.fix.shapes.call_graph import BACKWARD
from suture.fix.shapes.program import RepairedProgram
from suture.fix.shapes.sites import is_on, lines_of
from suture.fix.shapes.writes import is_in_place
from suture.probe.evidence.losses import LossCall
from suture.probe.evidence.training import Backward, Clipped, Optimiser, Update
from suture.proofs.training import losses
from suture.rules.modes.helpers.intent import is_adversarial
from suture.rules.steps.helpers.unapplied_details import (
    MissingStep,
    UnusedTapeGradients,
    WrongOrder,
)
from suture.source.files import Source
from suture.source.loops import ancestors_in_scope, loops_around
from suture.source.syntax import (
    called_names,
    enclosing,
    function_name,
    is_stored,
    last_name,
    names_in,
    receiver,
    scope_of,
    statement_of,
)
from suture.source.uses import Node

_GRADIENTS = r"grad|retain_grad|register_(\w*backward_|post_accumulate_grad_)?hook"
_BEFORE_A_STEP = re.compile(r".*clip_grad.*|unscale_|is(nan|inf|finite)")
_COUNTS = re.compile(r"%|accum|sync", re.IGNORECASE)
_SETS_WEIGHTS = ("load_state_dict", "vector_to_parameters")
_AFTER_A_STEP = re.compile(r"target|ema|shadow|av(era)?g|teacher|clamp_$|requires_grad_$", re.I)
# These are made for noisy gradients. Rprop and LBFGS, for example, need those of all the rows.
_STOCHASTIC = re.compile(r".*(SGD|Adam|RMSprop|Ada[dfg]|Lion|Lamb|Muon).*", re.IGNORECASE)
_OF_AN_AGENT = re.compile(r"reward|advantage|log_prob", re.IGNORECASE)
_FIRST, _STEPS_FOR_A_TREND, _RISE = 4, 30, 1.3


def doubts(proposal: Proposal) -> Iterator[str]:
    program, details = RepairedProgram(proposal), proposal.finding.details
    yield from _rising_loss(program)
    if isinstance(details, UnusedTapeGradients):
        yield from program.none_of(program.calls("gradient")[1:], "weights that stay as they are")
        return
    yield from _gradients_by_hand(program)
    placed = list(proposal.placed_calls("step", "zero_grad"))
    if not placed:
        yield "it is not known where the call would stand"
    for source, statement in placed:
        yield from _other_passes(program, _is_cleared_first(program, source, statement))
        yield from _other_intervals(program, source, statement)
        if last_name(statement.value) == "step":
            yield from _after_the_step(program, source, statement)
        else:
            yield from _skipped_steps(program, source, statement)
            yield from _before_the_step(program, source, statement)
        if isinstance(details, WrongOrder):
            yield from _other_batches_in_a_step(program, details, source, statement)
    yield from _idle(program)
    if update := getattr(details, "update", None) or getattr(details, "empty_step", None):
        yield from _shared_trunk(program, set(proposal.before.weight_names(update.weights)))
    if isinstance(details, MissingStep) and len(proposal.before.all(Optimiser)) > 1:
        cleared = {last_name(receiver(call)) for _, call in program.calls("zero_grad")}
        if details.optimiser_name.rpartition(".")[2] not in cleared:
            yield f"nothing uses `{details.optimiser_name}`, so its weights may be meant to stay"


def _rising_loss(program: RepairedProgram) -> Iterator[str]:
    """Only a fixed target makes a loss fall: not an adversary, a reward or a model's own labels."""
    process = program.proposal.last
    by_step = losses(process)
    values = list(by_step.values())
    if max(by_step, default=0) < _STEPS_FOR_A_TREND or min(values) < 0:
        return
    first, last = fmean(values[:_FIRST]), fmean(values[-max(_FIRST, len(values) // 10) :])
    has_own_labels = any(x.labels in process.graph.from_weights for x in process.all(LossCall))
    is_an_agent = any(_OF_AN_AGENT.search(name.id) for _, name in program.nodes(ast.Name))
    is_moving = has_own_labels or is_an_agent or process.derived(is_adversarial)
    if last > _RISE * first and not is_moving:
        yield f"the loss then rises, from {first:.3g} to {last:.3g}"


def _gradients_by_hand(program: RepairedProgram) -> Iterator[str]:
    """Only an optimiser's own `step` may touch them. `autograd.grad` leaves them alone."""
    for source, node in program.attributes_like(_GRADIENTS):
        owner = enclosing(source, node, ast.ClassDef)
        bases = " ".join(map(last_name, owner.bases if owner else ()))
        is_optimiser = "Optimizer" in bases and function_name(source, node) == "step"
        if not is_optimiser and last_name(node.value) != "autograd":
            place = program.where(source, node)
            yield f"{place} handles gradients by hand, with `{ast.unparse(node)}`"


def unseen_passes(program: RepairedProgram) -> Iterator[Node]:
    """The calls that lead to a backward pass, and were not seen to in the watched steps."""
    seen = lines_of(each.site for each in program.process.all(Backward))
    waiting, done = program.calls(*BACKWARD), set()
    for source, call in waiting:
        if call in done:
            continue
        done.add(call)
        branch = source.parents[statement_of(source, call) or call]
        arms = [branch.body, branch.orelse] if isinstance(branch, ast.If) else []
        others = [each for arm in arms if statement_of(source, call) not in arm for each in arm]
        if any("step" in called_names(each) for each in others):
            others = []  # otherwise it takes the place of the pass in the other branch
        if not any(is_on(seen, source, each) for each in [call, *others]):
            yield source, call
        elif "step" not in called_names(scope_of(source, call)):
            waiting += program.callers(source, call)


def cycle_of(program: RepairedProgram, source: Source, code: list[ast.stmt]) -> str:
    """A letter for each statement: it clears (z), takes gradients (b), steps (s), or none (-)."""
    letters = ""
    for statement in code:
        called = program.called_by(source, statement)
        is_step = "step" in called and "sched" not in ast.unparse(statement).lower()
        is_clearing = "zero_grad" in called
        letters += "s" if is_step else "b" if called & BACKWARD else "z" if is_clearing else "-"
    return letters


def _is_cleared_first(program: RepairedProgram, source: Source, placed: ast.Expr) -> bool:
    block = block_of(source, placed)
    letters, index = cycle_of(program, source, block), block.index(placed)
    if last_name(placed.value) == "step":
        return re.search(r"z-*b[b-]*$", letters[:index]) is not None
    return re.match(r"z-*b", letters[index:]) is not None


def _other_passes(program: RepairedProgram, is_cleared_first: bool) -> Iterator[str]:
    """A late pass must have a cycle of its own, whose gradients cannot reach the edited step."""
    seen = lines_of(each.site for each in program.process.all(Backward))
    for source, call in unseen_passes(program):
        around = [*ancestors_in_scope(source, call), scope_of(source, call)]
        apart = [
            each for each in around if each is not source.tree and not is_on(seen, source, each)
        ]
        has_cycle = any({"zero_grad", "step"} <= called_names(each) for each in apart)
        if not (has_cycle and is_cleared_first):
            place = program.where(source, call)
            yield f"{place} takes a gradient that was not watched, and the edit may lose or keep it"


def _idle(program: RepairedProgram) -> Iterator[str]:
    """Each watched pass is applied by a step, and each optimiser takes one."""
    process = program.process
    passes = process.derived(gradient_flow).passes
    applied = {each.record.site for each in passes if each.applied}
    for record in itertools.dropwhile(lambda x: type(x) is not Update, reversed(process.records)):
        if isinstance(record, Backward) and record.site not in applied:
            for source, call in program.made_at(record.site, *BACKWARD):
                yield f"no step would apply the gradient of {program.where(source, call)}"
    held = {number for optimiser in process.all(Optimiser) for number in optimiser.weights}
    clipped = {number for record in process.all(Clipped) for number in record.weights}
    if any(each.reached & clipped - held for each in passes):
        yield "the clipping also counts gradients that no optimiser clears"
    stepping = {update.optimiser for update in program.proposal.last.all(Update)}
    for optimiser in program.proposal.last.all(Optimiser):
        if stepping and optimiser.id not in stepping:
            yield f"a second optimiser, {optimiser.kind}, took no step while it was watched"


def _shared_trunk(program: RepairedProgram, own: set[str]) -> Iterator[str]:
    """A critic may lose the gradient of the network that it judges. A trunk needs its heads'."""
    process, graph = program.process, program.process.graph
    for each in process.derived(gradient_flow).passes:
        lost = {n for n in each.reached - each.applied if own.issuperset(process.weight_names([n]))}
        if lost and each.applied and own.isdisjoint(process.weight_names(each.applied)):
            later = graph.descendants(
                n for w in each.applied for n in graph.weight_nodes.get(w, ())
            )
            nodes = (n for weight in lost for n in graph.weight_nodes.get(weight, ()))
            if later.isdisjoint(user for number in nodes for user in graph.consumers[number]):
                yield "the loss of another optimiser reaches these weights, and may be meant to"


def _other_intervals(program: RepairedProgram, source: Source, placed: ast.Expr) -> Iterator[str]:
    """The same call under another condition shows an interval that the new one would not keep."""
    branch = source.parents[placed]
    for owner, call in program.calls(last_name(placed.value)):
        outer = owner.parents[statement_of(owner, call) or call]
        is_same = ast.unparse(receiver(call)) == ast.unparse(receiver(placed.value))
        is_periodic = isinstance(outer, ast.If) and loops_around(owner, call)
        if is_same and is_periodic and outer is not branch and not program.trains(owner, outer):
            yield program.counts_on(owner, call, "a step for several batches")


def _skipped_steps(program: RepairedProgram, source: Source, clearing: ast.Expr) -> Iterator[str]:
    """A jump past the step loses its gradient, or keeps a bad one, unless it counts batches."""
    block = block_of(source, clearing)
    letters, index = cycle_of(program, source, block), block.index(clearing)
    after = re.match(r"z-*(b[^s]*)", letters[index:])
    before = re.search(r"b[^b]*$", letters[:index])
    if after:
        between = block[index + after.start(1) : index + after.end(1)]
    else:
        branch = source.parents[clearing]
        is_irregular = isinstance(branch, ast.If) and not _COUNTS.search(ast.unparse(branch.test))
        if is_irregular and not before:
            yield f"a gradient would stay where {program.where(source, branch)} skips the step"
        between = block[before.start() : index] if before else []
        between = [
            each for each in between if "%" not in ast.unparse(getattr(each, "test", clearing))
        ]
    for node in (node for each in between for node in ast.walk(each)):
        if isinstance(node, (ast.Continue, ast.Return)):
            yield f"{program.where(source, node)} skips the step after a backward pass"


def _after_the_step(program: RepairedProgram, source: Source, step: ast.Expr) -> Iterator[str]:
    """What follows may show results, or average or clamp weights. The rest may belong before it."""
    block = block_of(source, step)
    later = block[block.index(step) + 1 :]
    later = later[: (cycle_of(program, source, later) + "b").index("b")]
    for owner, node in program.reached(source, *later):
        name = last_name(node) if isinstance(node, ast.Call) else ""
        if _may_write_weights(node):
            if not _AFTER_A_STEP.search(ast.unparse(getattr(node, "func", node))):
                yield program.counts_on(owner, node, "coming before the step")
        elif _BEFORE_A_STEP.fullmatch(name) or (isinstance(node, ast.Continue) and owner is source):
            yield program.counts_on(owner, node, "coming before the step")


def _before_the_step(program: RepairedProgram, source: Source, placed: ast.Expr) -> Iterator[str]:
    """Code that sets weights between the pass and the step is an update rule of its own."""
    block = block_of(source, placed)
    for between in re.finditer(r"b(-+)s", cycle_of(program, source, block)):
        for owner, node in program.reached(source, *block[between.start(1) : between.end(1)]):
            if _may_write_weights(node):
                yield program.counts_on(owner, node, "the sum of all gradients so far")


def _may_write_weights(node: ast.AST) -> bool:
    name = last_name(node) if isinstance(node, ast.Call) else ""
    is_set = is_stored(node) and getattr(node, "attr", "") in ("data", "weight")
    is_write = is_set or is_in_place(name) or name in _SETS_WEIGHTS
    return is_write and not _BEFORE_A_STEP.fullmatch(name)


def _other_batches_in_a_step(
    program: RepairedProgram, details: WrongOrder, source: Source, placed: ast.Expr
) -> Iterator[str]:
    """A call that leaves its block changes the batches of a step. The loss must say how many."""
    old, misplaced = details.misplaced.source, details.misplaced.statement
    anchor, loops = details.belongs_after.statement, loops_around(source, placed)
    if old is None or misplaced is None or anchor is None:
        return
    block = block_of(old, misplaced)
    if anchor in block:
        return
    is_divided = bool(loops) and _divides_the_loss(loops[0])
    if last_name(placed.value) == "zero_grad":
        if not is_divided or len(program.process.all(Optimiser)) > 1:
            yield "nothing shows that a step is meant to sum the gradients of several batches"
        return
    above = block[: block.index(misplaced)][-1:]
    follows_the_loop = any(anchor in getattr(each, "body", ()) for each in above)
    heads = [getattr(loop, "target", loop) for loop in loops[1:2]]
    is_in_epochs = all("epoch" in ast.unparse(head).lower() for head in heads)
    items = getattr(loops[0], "iter", placed) if loops else placed
    has_parts = isinstance(items, (ast.Tuple, ast.List)) or last_name(items) in ("values", "items")
    is_stochastic = all(_STOCHASTIC.match(each.kind) for each in program.process.all(Optimiser))
    if is_divided or has_parts or not (follows_the_loop and is_in_epochs and is_stochastic):
        yield "the step may be meant for the whole loop, and `zero_grad` to stand outside it"


def _divides_the_loss(loop: ast.AST) -> bool:
    calls = [node for node in ast.walk(loop) if isinstance(node, ast.Call)]
    passes = [call for call in calls if last_name(call) in BACKWARD]
    names = set[str]().union(*map(names_in, passes))
    code: list[ast.AST] = [*passes]
    for node in ast.walk(loop):
        targets = getattr(node, "targets", [node.target] if isinstance(node, ast.AugAssign) else [])
        code += [node for target in targets if last_name(target) in names]
    operators = (getattr(node, "op", None) for each in code for node in ast.walk(each))
    return any(isinstance(op, ast.Div) for op in operators) or "accumulate" in map(last_name, calls)
