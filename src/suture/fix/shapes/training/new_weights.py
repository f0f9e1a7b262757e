"""Weights that start to train: they are new, and the script leaves them to their optimiser."""

from __future__ import annotations

import ast
import re
from collections import Counter
from collections.abc import Iterator

from suture.core.phrases import listing
from suture.evidence.facets import facets
from suture.evidence.facets.gradient_flow import gradient_flow
from suture.evidence.facets.identity import Identities
from suture.evidence.graph import size
from suture.evidence.operations import operation_name
from suture.evidence.places import call_stack
from suture.fix.proposal import Proposal
from suture.fix.shapes.program import Program, RepairedProgram
from suture.fix.shapes.sites import is_at, is_on, lines_of
from suture.fix.shapes.stakes import is_only_scored, predictions
from suture.fix.shapes.training import repeated_code
from suture.fix.shapes.training.model_parts import is_part
from suture.fix.shapes.writes import changing, free_variables, is_set_in_part
from suture.probe.evidence.losses import LossCall
from suture.probe.evidence.training import Backward, Optimiser
from suture.probe.evidence.trials import ModelRan
from suture.rules.steps.helpers.unoptimised_repairs import NotRecompiled, OptimiserMadeTooEarly
from suture.rules.steps.untracked_weight import ConvertedParameter
from suture.source import uses
from suture.source.files import Source
from suture.source.syntax import (
    call_argument,
    function_name,
    is_of_self,
    is_stored,
    last_name,
    names_in,
    receiver,
    statement_of,
)
from suture.source.uses import Node

_WHAT = "weights that do not train"
_WRITES = r"[a-z]\w*[^_]_|set_weights|assign(_add|_sub)?"
# These give a weight a start that is not worth keeping, or only keep it in bounds.
_PLAIN_WRITES = re.compile(
    r"(\w*(normal|uniform)|zeros?|ones|clamp|clip\w*|requires_grad)_\(.*"
    r"|(constant|fill)_\((.*, (val=)?)?[01](\.0)?\)"
)
_WEIGHTS = re.compile(
    r"weights?(_\w+)?|bias|kernel|data|(named_)?parameters|(trainable_)?variables"
)
_WALKS = r"(named_)?(modules|children|parameters|buffers)|apply|requires_grad_"
_OF_ALL_WEIGHTS = re.compile(r"(Adam\w*|SGD|RMSprop|Ada\w+|clip_grad_\w+|print|len)\(\)")
_HOLDS_LAYERS = {uses.LOOPED, uses.UNKNOWN, ".values", ".items"}
_HOLDS_LAYERS |= {"enumerate()", "zip()", "reversed()"}
_OF_LAYERS = {uses.CALLED, uses.COMPARED, uses.COMPUTED, "len()", ".keys"}
_STARTS = re.compile(r"zeros|ones|random|normal|uniform|init", re.IGNORECASE)


def woken(program: RepairedProgram) -> set[int]:
    """The weights that train with the repair, and did not without it."""
    before, after = program.proposal.before, program.process
    earlier, old = Identities(before, after).weights, before.derived(facets).trained
    return {number for number in after.derived(facets).trained if earlier.get(number) not in old}


def meant_to_stay(program: RepairedProgram) -> Iterator[str]:
    """Where other weights train anyway, these may be loaded, set by hand or left out of a save."""
    process, new = program.process, woken(program)
    trained = process.derived(facets).trained
    if not new or new == trained:
        return
    loaded = {number for number in trained if process.weights[number].loaded}
    if loaded & new and loaded != trained:
        yield f"{listing(process.weight_names(loaded & new))} were loaded, and may be meant to stay"
    graph = process.graph
    passes = process.derived(gradient_flow).passes
    labels = {loss.labels for loss in process.all(LossCall)}
    learning = {number for each in passes for number in labels & each.analysis.live}
    if graph.weights_among(graph.ancestors(learning)) & new:
        yield "the weights that give the labels of a loss would train too"
    yield from _moving_target(program, new)
    yield from _used_before_training(program, new)
    for source, node in program.attributes_like(_WRITES):
        written = ast.unparse(source.parents[node]).removeprefix(f"{ast.unparse(node.value)}.")
        if not written.startswith(f"{node.attr}(") or _PLAIN_WRITES.fullmatch(written):
            continue
        origins = program.behind(source, node.value) if isinstance(node.value, ast.Name) else []
        setters = (statement_of(owner, store) or store for owner, store in origins)
        code = [getattr(each, "iter", getattr(each, "value", each)) or each for each in setters]
        code.append(source.parents[node])
        is_of_weights = any(_WEIGHTS.fullmatch(name) for each in code for name in names_in(each))
        if is_of_weights or not node.attr.endswith("_"):
            yield program.counts_on(source, node, _WHAT)
    for source, node in program.attributes_like("weight|bias|data"):
        value = getattr(statement_of(source, node), "value", node)
        is_tied = last_name(value) == "weight" and isinstance(value, ast.Attribute)
        is_set = not isinstance(node.ctx, ast.Load) or is_set_in_part(source, node)
        if is_set and not (is_of_self(node) or is_tied):
            yield program.counts_on(source, node, _WHAT)
    for source, call in program.calls("state_dict", "save_weights"):
        if is_part(program, source, receiver(call)):
            yield f"{program.where(source, call)} saves only a part of the model"


def _used_before_training(program: RepairedProgram, new: set[int]) -> Iterator[str]:
    """What these weights gave before the first step, such as stored codes, would go stale."""
    process = program.process
    layers = {process.weights[number].layer for number in new}
    began = min(map(process.order, process.all(Backward)), default=0)
    early = (run for run in process.all(ModelRan) if process.order(run) < began)
    lines = lines_of(run.site for run in early if layers.intersection(run.layers))
    for source, call in predictions(program):
        if is_on(lines, source, call) and not is_only_scored(program, (source, call)):
            yield program.counts_on(source, call, _WHAT)


def _moving_target(program: RepairedProgram, new: set[int]) -> Iterator[str]:
    """Where their result meets that of other weights, labels or another layer must follow.

    Otherwise the loss may only compare the two, and is least when both are constant.
    """
    graph = program.process.graph
    passes = program.process.derived(gradient_flow).passes
    live = set[int]().union(*(each.analysis.live for each in passes))
    results = {n for n in live & graph.from_data & graph.from_weights if size(graph[n]) > 1}
    weights, data = graph.from_weights - graph.from_data, graph.from_data - graph.from_weights

    def goes_on_to(others: set[int]) -> set[int]:
        met = (n for n in live if not others.isdisjoint(graph.inputs(n)))
        return graph.reach(met, lambda n: results.intersection(graph.inputs(n)))

    def learning(side: int) -> set[int]:
        passed = graph.reach([side], lambda n: (i for i, stop in graph.edges(n) if not stop))
        return graph.weights_among(passed)

    to_a_layer, to_labels = goes_on_to(weights), goes_on_to(data)
    for node in (graph[number] for number in sorted(live - to_a_layer)):
        sides = results.intersection(graph.inputs(node.id))
        users = {operation_name(graph[number]) for number in graph.consumers[node.id]}
        is_of_terms = operation_name(node) == "add" and users <= {"mean", "sum"}
        is_judged = node.id in to_labels and operation_name(node) != "sub"
        if len(sides) > 1 and not (is_of_terms or is_judged):
            behind = {frozenset(each & new) for each in map(learning, sides) if each}
            if len(behind) > 1:
                yield "the loss compares their result with another, so they may be a fixed target"


def doubts_of_registering(proposal: Proposal) -> Iterator[str]:
    program, details = RepairedProgram(proposal), proposal.finding.details
    yield from meant_to_stay(program)
    yield from _walks(program)
    assignments = [(s, each) for s, each in proposal.new_statements if isinstance(each, ast.Assign)]
    for source, assignment in assignments:
        target, value = assignment.targets[0], assignment.value
        others = [(s, n) for s, n in program.attributes(last_name(target)) if n is not target]
        yield from program.none_of([(s, n) for s, n in others if is_stored(n)], "a plain attribute")
        if last_name(value).startswith("Module"):
            yield from _only_called(program, [(source, target)])
            yield from _made_elsewhere(program)
            if any(len(getattr(each, "elts", ())) == 1 for each in getattr(value, "args", ())):
                yield "a list of one layer is the usual way to keep it from an optimiser"
            continue
        for use in program.uses([(source, target)]):
            if re.match(r"\.(assign|data$|grad$|\w+_$)", use.how):
                yield program.counts_on(use.source, use.node, _WHAT)
        if last_name(value) == "Variable" and isinstance(value, ast.Call):
            start = call_argument(value, "initializer", 0) or value
            if not isinstance(start, ast.Constant) and not _STARTS.search(ast.unparse(start)):
                yield f"{program.where(source, value)} starts from given values, which may be fixed"
    if isinstance(details, ConvertedParameter):
        yield from _more_than_a_start(details)


def _more_than_a_start(details: ConvertedParameter) -> Iterator[str]:
    """A move or a number's factor only gives the first value. A mask is meant for each pass."""
    node: ast.AST = details.parameter
    while node is not details.value:
        node = details.source.parents[node]
        if isinstance(node, ast.BinOp):
            factor = node.right if details.parameter in ast.walk(node.left) else node.left
            is_number = not names_in(factor) or re.search(r"sqrt|0\.5", ast.unparse(factor))
            is_divisor = isinstance(node.op, ast.Div) and factor is node.right
            if not (is_number and (is_divisor or isinstance(node.op, ast.Mult))):
                yield f"`{ast.unparse(factor)}` may be meant to apply in each forward pass"


def _walks(program: RepairedProgram) -> Iterator[str]:
    """What a model newly lists is reached by all code that goes over the whole of it."""
    for source, node in program.attributes_like(_WALKS):
        call = source.parents[node]
        if last_name(node.value) != "self" and node.attr == "apply" and not _takes_a_function(call):
            continue
        for use in program.uses([(source, call)], {"list()"}):
            user = source.parents[use.node] if isinstance(use.node, ast.comprehension) else use.node
            is_counted = use.how == uses.LOOPED and "numel" in names_in(user)
            if not (is_counted or _OF_ALL_WEIGHTS.fullmatch(use.how)):
                yield _reaches(program, source, node)
        if isinstance(source.parents[call], ast.Expr):
            yield _reaches(program, source, node)


def _takes_a_function(call: ast.AST) -> bool:
    """A Keras optimiser's `apply` takes gradients and weights."""
    return len(getattr(call, "args", ())) == 1


def _reaches(program: RepairedProgram, source: Source, node: ast.AST) -> str:
    return f"{program.where(source, node)} goes over the whole model, and would reach this part too"


def _only_called(program: RepairedProgram, containers: list[Node]) -> Iterator[str]:
    """A constructor fills the container, and its layers are only called."""

    def layers(use: uses.Use) -> list[Node]:
        return program.made_of(use) if use.how in _HOLDS_LAYERS and not _fills(use) else []

    for use in program.follow(containers, layers):
        if _fills(use):
            is_plain = function_name(use.source, use.node) == "__init__"
        else:
            is_plain = use.how in _HOLDS_LAYERS | _OF_LAYERS
        if not is_plain:
            yield program.counts_on(use.source, use.node, _WHAT)


def _fills(use: uses.Use) -> bool:
    return use.how in (".append", ".extend") or is_set_in_part(use.source, use.value)


def _made_elsewhere(program: RepairedProgram) -> Iterator[str]:
    """Each layer in the container is made by its owner's constructor, and is not frozen."""
    before, names = program.proposal.before, set(program.proposal.finding.weights)
    named = [w for w in before.weights.values() if names & set(before.weight_names([w.id]))]
    holders = {(weight.hidden_in, re.split(r"[\[.]", weight.hidden_as)[0]) for weight in named}
    file = program.proposal.finding.location.file
    for weight in before.weights.values():
        if (weight.hidden_in, re.split(r"[\[.]", weight.hidden_as)[0]) not in holders:
            continue
        frames = {(frame.file, frame.function) for frame in call_stack(weight.made)}
        if (file, "__init__") not in frames or weight.loaded or not weight.trainable:
            yield f"{before.weight_names([weight.id])[0]} is not made for this model to train"


def doubts_of_hoisting(proposal: Proposal) -> Iterator[str]:
    """The layer is called once, on the model's main path, and its arguments are constants."""
    old, constructor = Program(proposal), proposal.finding.details.constructor
    made = [(constructor.source, constructor.syntax)]
    if "constant" in proposal.added:
        yield from old.only((u for u in old.uses(made) if u.how[0] == "."), (), "a variable")
        return
    found = old.uses(made)
    calls = [use for use in found if use.how == uses.CALLED]
    yield from old.only((use for use in found if use not in calls[:1]), (), "new weights each time")
    yield from changing(old, free_variables(constructor.source, constructor.syntax))
    program = RepairedProgram(proposal)
    process, graph = program.process, program.process.graph
    new = proposal.new_statements
    layers = {n for n, x in process.layers.items() if any(is_at(x.made, *each) for each in new)}
    used = graph.ancestors(loss for each in process.all(Backward) for loss in each.losses)
    runs = [c for c in process.calls.values() if c.layer in layers and used.intersection(c.outputs)]
    counts = Counter((call.layer, [*process.calls_around(call.id)][-1].id) for call in runs)
    if max(counts.values(), default=0) > 1:
        yield "one layer would do the work of several"
    if not proposal.finding.crash:
        outputs = {number for call in runs for number in call.outputs}
        is_head = any(loss.output in outputs for loss in process.all(LossCall))
        is_inside = all(graph.from_weights.intersection(call.inputs) for call in runs)
        if not (is_inside and (is_head or feeds_a_layer(program, outputs))):
            yield "the layer is at an end of the model, and may be meant as a random projection"


def feeds_a_layer(program: RepairedProgram, nodes: set[int]) -> bool:
    """Whether a layer with weights gets what is computed from these nodes."""
    process = program.process
    later, owners = process.graph.descendants(nodes), {w.layer for w in process.weights.values()}
    return any(c.layer in owners and later.intersection(c.inputs) for c in process.calls.values())


def doubts_of_optimiser(proposal: Proposal) -> Iterator[str]:
    program, details = RepairedProgram(proposal), proposal.finding.details
    if isinstance(details, NotRecompiled):
        yield from repeated_code.doubts_of_compiling(program)
        return
    yield from meant_to_stay(program)
    yield from program.none_of(
        program.attributes("add_param_group"), "an optimiser that lacks these weights"
    )
    if isinstance(details, OptimiserMadeTooEarly):
        yield from repeated_code.doubts_of_a_later_optimiser(proposal)
        return
    process = program.process
    held = {name for each in process.all(Optimiser) for name in process.weight_names(each.weights)}
    if lost := set(proposal.before.weight_names(details.record.weights)) - held:
        yield f"no optimiser would have {listing(sorted(lost))}"
