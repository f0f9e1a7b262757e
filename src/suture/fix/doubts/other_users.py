"""An edit of a definition is made for one of its users, and reaches all of them.

The trial shows that the edit suits the use at which the fault was found. It is therefore written
only if a model is used as a whole, and what the edit changes is made, called and read in one place.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from suture.core.facets import Facet
from suture.evidence.facets.gradient_flow import gradient_flow
from suture.evidence.process import Process
from suture.fix.proposal import Proposal, names_in
from suture.probe.evidence.losses import LossCall
from suture.source import uses
from suture.source.files import Source
from suture.source.syntax import (
    dotted_name,
    enclosing,
    last_name,
    own_nodes,
    scope_of,
    statement_of,
)
from suture.source.use_def import reads_of_value

_KEEPS_AN_AXIS = {"keepdim", "keepdims", "return_sequences"}
_OF_A_MODEL = (Facet.WEIGHTS, Facet.PREDICTIONS, Facet.SHAPES, Facet.EVALUATION_MODES)
# What may be done with a part of a model, whatever that part computes.
_OF_ANY_PART = {"parameters", "named_parameters", "requires_grad_", "trainable", "eval", "train"}
_OF_ANY_PART |= {"to", "apply", "state_dict", "load_state_dict"}
_REGISTERING_RULES = ("untracked-weight", "unsaved-state", "layer-made-in-forward")
_WALKS = re.compile(r"(named_)?(modules|children|parameters|buffers)|layers|(trainable_)?weights")
_FIRST_SIZE = re.compile(r"\.size\(0\)|\.shape\[0\]|\blen\(")
_PADDING = re.compile(r"pad|^(fill_|constant_)?values?$", re.IGNORECASE)
_STOPS = {"detach", "stop_gradient", "no_grad", "inference_mode"}


def doubts(proposal: Proposal) -> Iterator[str]:
    is_other_model = proposal.changes_layout or any(map(proposal.has_changed, _OF_A_MODEL))
    if is_other_model and proposal.subject in ("losses", "operands", "data", "modes"):
        yield from _parts_used_alone(proposal)
    if is_other_model and proposal.subject in ("losses", "operands", "data"):
        yield from _other_models(proposal)
        yield from _other_calls_of_the_layer(proposal)
    if proposal.subject == "operands" and proposal.added & _KEEPS_AN_AXIS:
        yield from _other_readers(proposal)
    if "batch_first" in proposal.added:
        yield from _positions_along_the_first_axis(proposal)
    if proposal.finding.rule == "index-out-of-range":
        yield from _padding_with_the_old_size(proposal)
    if proposal.finding.rule == "aliased-container":
        yield from _read_through_the_model(proposal)
    if proposal.finding.rule in _REGISTERING_RULES:
        yield from _walks_over_the_model(proposal)
    if proposal.finding.rule == "gradient-cut":
        yield from _other_paths_of_the_gradient(proposal)


def _parts_used_alone(proposal: Proposal) -> Iterator[str]:
    """Code outside a model calls one of its layers, or takes its weights or its settings."""
    layers = proposal.last.layers.values()
    names = {layer.name.rpartition(".")[2].partition("[")[0] for layer in layers if layer.owned}
    parts = names | {"layers", "get_layer", "children"}
    variables = ((s, n) for s in proposal.sources for n in s.nodes(ast.Name))
    models = [(source, node) for source, node in variables if node.id in proposal.model_names]
    handed_on = {use.value for use in uses.uses_of(proposal.sources, models)}
    for source in proposal.sources:
        for node in source.nodes(ast.Attribute, ast.Subscript):
            assert isinstance(node, (ast.Attribute, ast.Subscript))
            is_part = isinstance(node, ast.Subscript) or node.attr in parts
            is_of_model = dotted_name(node.value).rpartition(".")[2] in proposal.model_names
            is_of_model |= node.value in handed_on
            if not (is_part and is_of_model and isinstance(node.ctx, ast.Load)):
                continue
            is_plain = getattr(source.parents[node], "attr", "") in _OF_ANY_PART
            if not (is_plain or proposal.is_edited(source, node) or _initialises(source, node)):
                yield f"{proposal.where(source, node)} uses `{ast.unparse(node)}` by itself"


def _initialises(source: Source, node: ast.AST) -> bool:
    call = enclosing(source, node, ast.Call)
    return call is not None and "init" in names_in(call.func)


def _callers(proposal: Proposal, name: str) -> dict[str, str]:
    """The different calls of a function or a class, each with its place."""
    calls = ((source, call) for source in proposal.sources for call in source.nodes(ast.Call))
    return {ast.unparse(c): proposal.where(s, c) for s, c in calls if last_name(c) == name}


def _other_models(proposal: Proposal) -> Iterator[str]:
    """The class or function that is edited also makes a model with other arguments."""
    for source, statement in proposal.new_statements:
        if _is_only_a_loss(proposal, statement):
            continue
        function = scope_of(source, statement)
        owner = source.parents.get(function)
        maker = owner if isinstance(owner, ast.ClassDef) else function
        kinds = {layer.kind for layer in proposal.last.layers.values()}
        given = {each.arg for each in ast.walk(maker) if isinstance(each, ast.arg)}
        layers = (n for n in ast.walk(maker) if isinstance(n, ast.Call) and last_name(n) in kinds)
        varies = any(names_in(layer) & given for layer in layers)
        callers = _callers(proposal, getattr(maker, "name", "?")) if varies else {}
        if len(callers) > 1:
            text, place = callers.popitem()
            yield f"{place} makes another model with `{text}`, which would change too"


def _is_only_a_loss(proposal: Proposal, statement: ast.stmt) -> bool:
    """An activation inside a loss's own argument is as wrong in any other model."""
    is_loss = "cross_entropy" in last_name(getattr(statement, "value", statement))
    return proposal.finding.rule == "logits-mixup" and is_loss and not proposal.added


def _other_calls_of_the_layer(proposal: Proposal) -> Iterator[str]:
    """A layer is set to suit one of its calls, and another may have suited it as it was."""
    for source, statement in proposal.new_statements:
        last = proposal.last.sources.get(source.path) or source
        same = (n for n in last.nodes(ast.Assign) if ast.dump(n) == ast.dump(statement))
        found = uses.uses_of(proposal.sources, [(last, each.targets[0]) for each in same])
        calls = [use for use in found if use.how == uses.CALLED]
        is_a_part = any(isinstance(use.value, ast.Attribute) for use in calls)
        is_a_model = "Sequential" in names_in(statement)
        if is_a_part and not is_a_model and len(calls) > 1:
            place = proposal.where(calls[-1].source, calls[-1].node)
            yield f"{place} calls the same layer, and may count on it as it was"


def _positions_along_the_first_axis(proposal: Proposal) -> Iterator[str]:
    """Another part of the model takes the first axis for time, as the edited layer did."""
    for source in proposal.sources:
        for node in source.nodes(ast.Slice, ast.Call):
            is_in_forward = getattr(scope_of(source, node), "name", "") == "forward"
            counts = isinstance(node, ast.Slice) or last_name(node) == "arange"
            if is_in_forward and counts and _FIRST_SIZE.search(ast.unparse(node)):
                yield f"{proposal.where(source, node)} counts positions along the first axis"


def _padding_with_the_old_size(proposal: Proposal) -> Iterator[str]:
    """The id past the table pads, and a new row for it would not be the row for padding."""
    calls = (n for _, statement in proposal.old_statements for n in own_nodes(statement))
    sizes = {
        ast.unparse(call.args[0])
        for call in calls
        if isinstance(call, ast.Call) and last_name(call) == "Embedding" and call.args
    }
    for source in proposal.sources:
        for node in source.nodes(ast.keyword, ast.Assign):
            assert isinstance(node, (ast.keyword, ast.Assign))
            name = node.arg if isinstance(node, ast.keyword) else last_name(node.targets[0])
            if _PADDING.search(name or "") and ast.unparse(node.value) in sizes:
                yield f"{proposal.where(source, node.value)} pads with the id past the table"


def _other_readers(proposal: Proposal) -> Iterator[str]:
    """A variable gets one more axis, against which another operand would broadcast."""
    for source, statement in proposal.new_statements:
        match statement:
            case ast.Assign(targets=[ast.Name(id=name)], value=value):
                reads = reads_of_value(source, name, value)
                if len(reads) > 1:
                    yield f"`{name}` has {len(reads)} uses, and would have another shape for all"


def _read_through_the_model(proposal: Proposal) -> Iterator[str]:
    """The model's copy of a list no longer gets what is added to the list."""
    name = proposal.finding.details.attribute
    for source in proposal.sources:
        for node in source.nodes(ast.Attribute):
            is_read = node.attr == name and isinstance(node.ctx, ast.Load)
            if is_read and last_name(node.value) in proposal.model_names:
                yield f"{proposal.where(source, node)} reads `{name}`, and would not see it change"


def _walks_over_the_model(proposal: Proposal) -> Iterator[str]:
    """What a model newly lists is reached by code that initialises, freezes or prunes all of it."""
    for source in proposal.sources:
        for node in source.nodes(ast.Attribute):
            statement = statement_of(source, node)
            is_loop = isinstance(statement, ast.For) and node in ast.walk(statement.iter)
            is_own = dotted_name(node) == "self.layers"  # a list of the user's
            walks = is_loop and _WALKS.fullmatch(node.attr) and not is_own
            is_of_model = last_name(node.value) in ("self", *proposal.model_names)
            if (walks and not _only_prints(statement)) or (node.attr == "apply" and is_of_model):
                place = proposal.where(source, node)
                yield f"{place} goes over the whole model, and would reach this part too"


def _only_prints(loop: ast.AST | None) -> bool:
    return all(last_name(getattr(each, "value", each)) == "print" for each in vars(loop)["body"])


def _other_paths_of_the_gradient(proposal: Proposal) -> Iterator[str]:
    """What stops one gradient by mistake may stop another on purpose."""
    if _labels_with_gradient(proposal.last) > _labels_with_gradient(proposal.before):
        yield "the gradient would also pass through the labels of a loss"
    models = [
        node
        for _, statement in proposal.new_statements
        for node in own_nodes(statement)
        if isinstance(node, ast.Call) and last_name(node) in proposal.model_names
    ]
    is_of_a_block = any("with " in edit.text for edit in proposal.repair.edits)
    if len(models) > 1 and (is_of_a_block or proposal.removed & {"with"}):
        yield f"{len(models)} calls of a model would get a gradient, and one may need none"
    for source, statement in proposal.new_statements:
        name = getattr(scope_of(source, statement), "name", "?")
        callers = _callers(proposal, name) if name not in ("forward", "call") else {}
        if proposal.removed & _STOPS and len(callers) > 1 and isinstance(statement, ast.Return):
            yield f"`{name}` has {len(callers)} callers, and one may need it to stop the gradient"
    if "rsample" in proposal.added or "randn_like" in proposal.added:
        for source in proposal.sources:
            if "log_prob" in source.text:
                yield "a log-probability is taken, which may be meant to give the gradient"


def _labels_with_gradient(process: Process) -> bool:
    live = set[int]().union(*(each.analysis.live for each in process.derived(gradient_flow).passes))
    labels = {loss.labels for loss in process.all(LossCall)}
    return bool(labels & live & process.graph.from_weights)
