"""A gradient that passes a cut: it comes from one term of the loss, through one call."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from suture.evidence.facets import facets
from suture.evidence.facets.gradient_flow import gradient_flow
from suture.evidence.graph import UNTAPED, size
from suture.evidence.operations import scalar_operand
from suture.evidence.process import Process
from suture.fix.choices import other_first_loss
from suture.fix.proposal import Proposal
from suture.fix.shapes.program import RepairedProgram
from suture.fix.shapes.sites import is_on, lines_of
from suture.fix.shapes.training import new_weights
from suture.probe.evidence import dataflow as flow
from suture.probe.evidence.losses import LossCall
from suture.probe.evidence.training import Backward
from suture.rules.gradients.helpers.cut_repairs import is_a_loss
from suture.source import uses
from suture.source.files import Source
from suture.source.loops import ancestors_in_scope
from suture.source.names import qualified_name
from suture.source.syntax import is_stored, last_name, own_nodes, scope_of

_WHAT = "a value with no gradient"
_SINGULAR = re.compile(
    r"sqrt|a(rc)?(cos|sin)|atan2|std|hypot|angle|(linalg_)?(svd|eigh?)", re.IGNORECASE
)
_ROUNDS = re.compile(r"round|rint|floor|ceil|trunc", re.IGNORECASE)
_SCALES = re.compile(r"^_*(r?mul|r?(true|real)?_?div)", re.IGNORECASE)
_A_CODE = re.compile(r"\(\w*(code|latent|level|symbol)s? - ")  # in the estimator
_STOPS = {"detach", "stop_gradient"}
_GUARDS = re.compile(r"add|clamp|clip|max", re.IGNORECASE)
# NumPy's arrays and tensors both have these, with other meanings.
_DIFFER = {"std", "var", "repeat", "median", "astype", "dtype", "sort", "transpose", "dot"}
_TAKES_TENSORS = ("torch.", "tensorflow.", "keras.", "tf_keras.", "builtins.")


def doubts(proposal: Proposal) -> Iterator[str]:
    program, cut = RepairedProgram(proposal), proposal.finding.details
    node = proposal.before.graph.nodes.get(cut.node_id)
    is_the_loss = node is None or (cut.none_trains and is_a_loss(proposal.before, node.id))
    yield from new_weights.meant_to_stay(program)
    yield from _other_callers(program)
    yield from _other_takers(program)
    yield from singular_gradients(program)
    if _labels_get_gradient(program.process) > _labels_get_gradient(proposal.before):
        yield "the gradient would also pass through the labels of a loss"
    if not is_the_loss:
        yield from _several_paths(program)
        yield from _own_target(program)
    if cut.reason in (UNTAPED, flow.DISABLED):
        yield from _newly_recorded(program)
    elif cut.reason == flow.SAMPLED:
        yield from program.none_of(program.attributes("log_prob"), "a sample with no gradient")
    elif cut.reason in (flow.COPIED, flow.ESCAPED, flow.DETACHED):
        old = set[str]().union(*(_words(each) for _, each in proposal.old_statements))
        for word in sorted(old & _DIFFER) if cut.reason == flow.ESCAPED else []:
            yield f"`{word}` may give other values for a tensor than for an array"
        if other := other_first_loss(proposal.before, proposal.after):
            yield f"the values would change too: {other}"
    elif proposal.repair.kind == "continuous-values":
        yield from _other_uses_of_the_loss(program, node)
    elif node is not None and proposal.added & _STOPS and not _is_a_quantiser(proposal, node):
        yield "the values are not scaled to levels, so the rounding itself may be the fault"


def _is_a_quantiser(proposal: Proposal, node: flow.Node) -> bool:
    """A sign or a threshold is one. A rounding is, if it takes a code, or values just scaled."""
    graph = proposal.before.graph
    if not _ROUNDS.search(node.op) or _A_CODE.search(proposal.written_text):
        return True
    scalings = (graph[n] for n in graph.inputs(node.id) if _SCALES.search(graph[n].op))
    return any(len(graph.from_data.intersection(each.inputs)) == 1 for each in scalings)


def _words(statement: ast.stmt) -> set[str]:
    return {last_name(node) or getattr(node, "arg", "") for node in own_nodes(statement)}


def _live_nodes(process: Process) -> set[int]:
    """Those that come from a weight and get a gradient."""
    passes = process.derived(gradient_flow).passes
    return set[int]().union(*(each.analysis.live for each in passes)) & process.graph.from_weights


def _labels_get_gradient(process: Process) -> bool:
    return not _live_nodes(process).isdisjoint(loss.labels for loss in process.all(LossCall))


def singular_gradients(program: RepairedProgram) -> Iterator[str]:
    """An unguarded root, say, has an infinite gradient at values that a trial may not meet."""
    graph, before = program.process.graph, program.proposal.before
    earlier = (before.graph[number] for number in _live_nodes(before))
    old = {(node.op, node.site.function) for node in earlier if node.site}
    for node in (graph[number] for number in sorted(_live_nodes(program.process))):
        is_new = node.site is not None and (node.op, node.site.function) not in old
        is_a_root = "pow" in node.op.lower() and 0 < (scalar_operand(graph, node, 1) or 0) < 1
        if not is_new or not (is_a_root or _SINGULAR.fullmatch(node.op.strip("_"))):
            continue
        if not any(_GUARDS.search(graph[number].op) for number in graph.inputs(node.id)):
            for source, call in program.made_at(node.site, node.op):
                if is_a_root or _SINGULAR.fullmatch(last_name(call)):
                    yield f"{program.where(source, call)} may get an infinite gradient"


def _several_paths(program: RepairedProgram) -> Iterator[str]:
    """One of two calls may give a target, and one of two terms may take the value as a constant."""
    before, cut = program.proposal.before, program.proposal.finding.details
    graph, first = before.graph, before.graph[cut.node_id]
    line = first.site and (first.site.file, first.site.line)
    for backward in before.all(Backward):
        nodes = (graph[number] for number in graph.ancestors(backward.losses) & graph.from_weights)
        sites = (node.site for node in nodes if node.op == first.op and node.site)
        if len({site.caller for site in sites if (site.file, site.line) == line}) > 1:
            yield "several calls would get a gradient, and one may be meant to have none"
    new = new_weights.woken(program)
    terms = program.process.derived(facets).terms
    shared = [number for number in new if sum(number in term.reached for term in terms) > 1]
    if new and len(shared) == len(new):
        yield "several terms of the loss would give a gradient, and one may be meant to give none"


def _own_target(program: RepairedProgram) -> Iterator[str]:
    """Outside a model, a difference of two results of the same weights is that from a target."""
    process, graph = program.process, program.process.graph

    def with_gradient(number: int) -> list[int]:
        return [user for user in graph.consumers[number] if (number, "") in graph.edges(user)]

    start = (
        node for weight in new_weights.woken(program) for node in graph.weight_nodes.get(weight, ())
    )
    reached = graph.reach(start, with_gradient) & _live_nodes(process)
    for node in (graph[number] for number in reached):
        is_in_model = any(
            process.layers[x.layer].role != "loss" for x in process.calls_around(node.call)
        )
        is_difference = "sub" in node.op.lower() and size(node) > 1 and not is_in_model
        if is_difference and len(reached.intersection(node.inputs)) > 1:
            yield "both sides of a difference would get a gradient, and one may be a target"


def _other_callers(program: RepairedProgram) -> Iterator[str]:
    """A caller that was not watched must run without gradients."""
    watched = lines_of(node.site for node in program.process.graph.nodes.values())
    for source, statement in program.proposal.new_statements:
        callers = program.callers(source, statement)
        for owner, call in callers if len(callers) > 1 else []:
            if not is_on(watched, owner, call) and "no_grad" not in _contexts(owner, call):
                yield program.counts_on(owner, call, _WHAT)


def _contexts(source: Source, node: ast.AST) -> tuple[str, ...]:
    blocks = (each for each in ancestors_in_scope(source, node) if isinstance(each, ast.With))
    managers = [item.context_expr for block in blocks for item in block.items]
    decorators = getattr(scope_of(source, node), "decorator_list", ())
    return tuple(map(last_name, [*managers, *decorators]))


def _other_takers(program: RepairedProgram) -> Iterator[str]:
    """The value goes on to tensor operations, or is shown. Nothing keeps it or writes into it."""
    edited = program.proposal.new_statements
    own = {node for _, statement in edited for node in ast.walk(statement)}
    values = [
        (s, x.value) for s, x in edited if isinstance(x, (ast.Assign, ast.Return)) and x.value
    ]
    if program.proposal.finding.details.reason == UNTAPED:
        return
    for use in program.uses(values):
        library = qualified_name(use.source, getattr(use.node, "func", use.node))
        is_foreign = use.how.endswith("()") and library and not library.startswith(_TAKES_TENSORS)
        is_kept = use.how in (uses.IN_A_DICT, "append()", "extend()") or use.how.endswith("_")
        is_written = isinstance(use.node, ast.Subscript) and is_stored(use.node)
        if use.node not in own and (is_foreign or is_kept or is_written):
            yield program.counts_on(use.source, use.value, _WHAT)


def _newly_recorded(program: RepairedProgram) -> Iterator[str]:
    """Of the statements that enter a tape or leave `no_grad`, one call may get a gradient."""
    graph = program.process.graph
    nodes = (graph[number] for number in _live_nodes(program.process))
    live = lines_of(node.site for node in nodes if node.inputs and "float" in node.dtype)
    for change in program.proposal.changes.values():
        kinds = (ast.Assign, ast.AugAssign, ast.AnnAssign, ast.Return)
        old = {(ast.dump(each), _contexts(change.old, each)) for each in change.old.nodes(*kinds)}
        source = change.new
        moved = [x for x in source.nodes(*kinds) if (ast.dump(x), _contexts(source, x)) not in old]
        gaining = [each for each in moved if is_on(live, source, each)]
        calls = (node for each in gaining for node in ast.walk(each) if isinstance(node, ast.Call))
        models = [call for call in calls if last_name(call) in program.proposal.model_names]
        if len(models) > 1 or (models and len(gaining) > 1):
            place = program.where(source, gaining[-1])
            yield f"more than one result would get a gradient, and that of {place} may need none"


def _other_uses_of_the_loss(program: RepairedProgram, cut: flow.Node | None) -> Iterator[str]:
    """The values are probabilities, and the functions around the edit serve only as the loss."""
    graph = program.proposal.before.graph
    inputs = [graph[number] for number in graph.inputs(cut.id)] if cut else []
    is_threshold = program.proposal.finding.details.reason == flow.DISCRETE
    if is_threshold and any((x.low or 0) < 0 or (x.high or 0) > 1 for x in inputs):
        yield "the values that are compared with 0.5 are not probabilities"
    waiting: list[uses.Node] = [*program.proposal.new_statements]
    for source, node in waiting:
        name = getattr(scope_of(source, node), "name", "")
        reads = [each for each in program.nodes(ast.Name) if each[1].id == name]
        yield from program.none_of(reads[1:], "the discrete values")
        waiting += [each for each in reads[:1] if each not in waiting]
