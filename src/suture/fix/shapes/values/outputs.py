"""The shape of a repair of a model's last activation, or of the loss that takes it.

Either could be edited, and the rest of the program says which. So each reader of the output has to
be known to suit what the output is after the edit.
"""

from __future__ import annotations

import ast
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from suture.evidence import objectives as kinds
from suture.evidence.heads import LINEAR, Head, head_of
from suture.evidence.labels import fit_data
from suture.evidence.objectives import LOG_PROBABILITIES, LOGITS, PROBABILITIES, Objective
from suture.evidence.operations import operation_name, same_value_chain
from suture.evidence.places import node_place
from suture.fix.shapes.call_graph import FORWARD
from suture.fix.shapes.program import Program
from suture.fix.shapes.sites import is_at
from suture.fix.shapes.stakes import stakes, weights_read
from suture.fix.shapes.values.edited_tensors import EditedTensors
from suture.fix.shapes.values.layer_users import one_model
from suture.fix.shapes.values.producers import producers
from suture.fix.shapes.values.tensor_uses import Flow
from suture.fix.shapes.values.use_kinds import (
    COMPARED,
    IN_PLACE,
    INDEXED,
    ONLY_THE_SHAPE,
    RANKS,
    RESHAPES,
    RUNS_A_MODEL,
    SAME_VALUES,
    SHOWN,
    axis_of,
    is_argument,
    number,
    other_operand,
    sizes_in,
)
from suture.probe.evidence.losses import LossCall
from suture.probe.evidence.stream import Site
from suture.probe.evidence.training import Fit
from suture.source.names import assigned_value
from suture.source.syntax import (
    call_argument,
    enclosing,
    last_name,
    names_in,
    receiver,
    scope_of,
    statement_of,
)
from suture.source.uses import CALLED, LOOPED, RETURNED, Node, Use

VALUES = "values like its labels"
_ACTIVATIONS = {"softmax": PROBABILITIES, "sigmoid": PROBABILITIES, "logsoftmax": LOG_PROBABILITIES}
# The losses and metrics that take each kind of output, by their names without case and underscores.
_DISTANCES = r"mse.*|mae|(smooth)?l1.*|huber.*|(root)?mean(squared|absolute)error|r2score"
_TAKEN_BY = {
    LOGITS: r".*withlogits(loss)?|crossentropy(loss)?",
    LOG_PROBABILITIES: r"nllloss|kldiv(loss)?|ctcloss|crossentropy(loss)?",
    PROBABILITIES: rf"bceloss|binary(?!.*logits).*|.*categoricalcrossentropy|.*auc.*|{_DISTANCES}",
    VALUES: _DISTANCES,
}
_OF_PROBABILITIES = {"log", "clamp_min", "round", "rint", "multinomial", "bernoulli", "choice"}
_SAME_CLASS = SAME_VALUES | {"int"}
_EXPORTS = {"export", "script", "trace"}
_TEMPERATURE = re.compile(r"(\w+\.)*(\w*temp\w*|t|tau|[\d.]+)", re.IGNORECASE)


@dataclass(frozen=True)
class _Output:
    """`old` is the activation that it had, if that is another. `axes` are those of its classes."""

    meaning: str
    old: str
    rank: int
    axes: tuple[int, ...]
    is_sparse: bool


def repaired_objectives(edited: EditedTensors) -> list[Objective]:
    """The finding's loss in the run with the repairs, or else those with an edited head."""
    proposal, every = edited.proposal, edited.run.derived(kinds.objectives)
    found = [each for each in every if each.output in edited.graph.nodes]
    old = getattr(proposal.finding.details, "objective", None)
    if old is None or old.applied.source is None:
        return [each for each in found if each.head and _is_edited(edited, each.head)]
    only = found if len({each.title for each in found}) == 1 else []
    line = proposal.where_before(old.applied.source, old.applied.statement or 0)
    applied = ((each, each.applied.source, each.applied.statement) for each in found)
    same = [
        each for each, source, at in applied if source and at and proposal.where(source, at) == line
    ]
    return [each for each in same if each.labels.shape == old.labels.shape] or same or only


def _is_edited(edited: EditedTensors, head: Head) -> bool:
    calls = list(edited.run.calls_around(head.node.call))[:1]
    sites = [head.node.site, *(edited.run.layers[call.layer].made for call in calls)]
    return any(map(edited.holds, sites))


def results(edited: EditedTensors, output: int) -> tuple[list[Node], list[Use]]:
    """The expressions that give a node's values, and the other uses of the models that do."""
    chain = same_value_chain(edited.graph, edited.graph[output], subsets=True)
    numbers = {node.id for node in chain}
    giving = [call for call in edited.run.calls.values() if numbers.intersection(call.outputs)]
    layers = {call.layer for call in giving}
    found: list[Use] = []
    for layer, uses in edited.uses_around(giving[0].id if giving else -1):
        # What a class of the user's gives is followed through its `return`.
        if layer.id in layers and not (layer.user_defined or layer.symbolic_call_site):
            found += uses
        if layer.kind == "Functional":
            found += _keras_models(edited, layer.made)
    values = [(use.source, use.node) for use in found if use.how in RUNS_A_MODEL]
    at = node_place(edited.run, chain[-1])
    is_in_a_library = any(not edited.run.layers[call.layer].user_defined for call in giving)
    if at and at.source and isinstance(at.syntax, ast.expr) and not is_in_a_library:
        values.append((at.source, at.syntax))
    return values, [use for use in found if use.how not in (*RUNS_A_MODEL, "weight", "bias")]


def _keras_models(edited: EditedTensors, made: Site | None) -> list[Use]:
    """The uses of the functional model that was made there, and each other model on its tensors."""
    models = edited.calls("Model")
    own = [each for each in models if is_at(made, *each)]
    tensors = {name for _, call in own for name in names_in(call) - names_in(call.func)}
    others = [(s, c) for s, c in models if (s, c) not in own and tensors & names_in(c)]
    return [*edited.model_uses(own), *(Use(source, call, call, "Model") for source, call in others)]


def readers_suit_the_output(edited: EditedTensors) -> Iterator[str]:
    found = repaired_objectives(edited)
    if not found:
        yield "the model's output was not seen on its way to the loss"
        return
    objective = _before_the_logarithm(edited, found[0])
    output = _describe(edited, objective)
    values, others = results(edited, objective.output)
    if output.old:
        yield from _feeds_no_layer(edited, objective)
        yield from _only_scored(edited, output)
    if not (values or objective.fit):
        yield "the source does not show where the model's output goes"
    uses = edited.uses(values, lambda use: _passes(use, output))
    containers = [edited.run.layers[call.layer] for call in edited.run.calls.values()]
    # Sampling with a temperature and a top k is known by the softmax that ends it.
    samplers = {scope_of(use.source, use.node) for use in uses if use.how == "softmax"}
    for use in [*uses, *others]:
        is_sampled = output.meaning == LOGITS and scope_of(use.source, use.value) in samplers
        if not (
            _suits(use, output)
            or _is_measured(edited, use, output)
            or (is_sampled and _keeps_the_top(use))
            or (use not in others and edited.lists(use, containers))
        ):
            yield edited.counts_on(use, f"an output other than {output.meaning}")
    if objective.family == kinds.BINARY:
        yield from _labels_are_binary(edited, objective, output)
    if edited.proposal.finding.rule == "label-format" and output.is_sparse:
        yield from _labels_are_ids(edited, objective)
    yield from _metrics_suit(edited, objective, output)
    yield from _one_purpose(edited)


def _before_the_logarithm(edited: EditedTensors, objective: Objective) -> Objective:
    """The model's own output, where the edit gives the loss its logarithm."""
    if edited.proposal.repair.kind != "logarithm":
        return objective
    earlier = sorted(edited.graph.ancestors([objective.output]), reverse=True)
    output = next((n for n in earlier if operation_name(edited.graph[n]) == "softmax"), earlier[0])
    return replace(objective, output=output, head=head_of(edited.run, output))


def _describe(edited: EditedTensors, objective: Objective) -> _Output:
    old = getattr(edited.proposal.finding.details, "objective", objective).head
    before, after = (head.activation if head else LINEAR for head in (old, objective.head))
    meaning = _ACTIVATIONS.get(after, LOGITS if objective.expects == LOGITS else VALUES)
    chain = same_value_chain(edited.graph, edited.graph[objective.output], subsets=True)
    shape = chain[-1].shape or []
    is_channels_first = objective.framework == "torch" and len(shape) > 3
    is_channels_first |= objective.framework == "torch" and "conv" in chain[-1].op
    axes: tuple[int, ...] = (1,) if is_channels_first else (-1, len(shape) - 1)
    if len(shape) < 2 or shape[axes[0]] == 1:
        axes = ()
    is_same = before == after and edited.proposal.finding.rule != "batch-axis"
    is_sparse = objective.family == kinds.SPARSE
    return _Output(meaning, "" if is_same else before, len(shape), axes, is_sparse)


def _only_scored(edited: EditedTensors, output: _Output) -> Iterator[str]:
    """A score against the labels gets better without a bound, even where the bound is meant."""
    program = Program(edited.proposal)
    if output.meaning == VALUES and not edited.proposal.finding.crash:
        for stake in stakes(program):
            yield f"{stake} may count on the bounds of the {output.old}"
    for source, read in weights_read(program):
        yield program.counts_on(source, read, "the scale that the weights have now")


def _feeds_no_layer(edited: EditedTensors, objective: Objective) -> Iterator[str]:
    """The activation that is edited gave its result to no other part of a model."""
    run, graph = edited.run, edited.graph
    same = {node.id for node in same_value_chain(graph, graph[objective.output], subsets=True)}
    for call in run.calls.values():
        takes_it = same.intersection(call.inputs) and same.isdisjoint(call.outputs)
        if takes_it and run.layers[call.layer].role == "layer":
            yield f"{run.layer_name(call.layer)} takes the output too, and may count on it"
    for source, statement in edited.proposal.old_statements:
        function = scope_of(source, statement)
        is_applied = {"softmax", "sigmoid", "relu", "tanh"} & names_in(statement)
        name = getattr(function, "name", "?")
        has_the_loss = last_name(objective.applied.syntax or function) in names_in(function)
        if is_applied and name not in FORWARD and not has_the_loss:
            for caller, user in edited.calls(name)[1:]:
                yield edited.has(caller, user, f"may count on the activation in `{name}`")


def _passes(use: Use, output: _Output) -> bool:
    if use.how == INDEXED and isinstance(use.node, ast.Subscript):
        parts = getattr(use.node.slice, "elts", [use.node.slice])
        has_all_axes = len(parts) >= output.rank or "..." in map(ast.unparse, parts)
        is_one_class = has_all_axes and not isinstance(parts[-1], ast.Slice) and output.axes
        return not is_one_class or output.meaning in (PROBABILITIES, VALUES)
    if use.how == "/":
        divisor = ast.unparse(other_operand(use) or use.value)
        return output.meaning == LOGITS and bool(_TEMPERATURE.fullmatch(divisor))
    if use.how in ("mean", "round", "min", "max") and output.meaning == VALUES:
        return True
    if output.meaning == PROBABILITIES and use.how in ("mean", "min", "values", *RANKS):
        return not _only_indices(use)
    if output.axes and output.meaning != VALUES and (output.old or output.meaning != PROBABILITIES):
        if use.how in RESHAPES:
            return _keeps_the_classes(use)
        if use.how in ("cat", "concat", "concatenate"):
            return axis_of(use) in (None, 0)
    is_seen_by_the_loss = use.how in ("transpose", "movedim") and _is_in_a_call(use)
    return use.how in SAME_VALUES | RESHAPES | {LOOPED} or is_seen_by_the_loss


def _keeps_the_classes(reshape: Use) -> bool:
    """Scores of different rows cannot be compared, so no reshape may put them on one axis."""
    given = sizes_in(reshape.node) if isinstance(reshape.node, ast.Call) else []
    sizes = [number(each) for each in given if each is not reshape.value]
    if reshape.how == "flatten":
        return sizes in ([0, 1], [0, -2])
    return "squeeze" in reshape.how or (len(sizes) > 1 and sizes[-1] != -1)


def _is_in_a_call(use: Use) -> bool:
    return isinstance(use.source.parents[use.node], ast.Call)


def _suits(use: Use, output: _Output) -> bool:
    how, meaning = use.how, output.meaning
    other = other_operand(use)
    level = number(assigned_value(use.source, other)) if isinstance(other, ast.expr) else None
    if how in ONLY_THE_SHAPE or (how == "indices" and meaning == PROBABILITIES):
        return True
    if how in ("argmax", "argsort", "softmax", "log_softmax") or _only_indices(use):
        is_over_classes = bool(output.axes) and axis_of(use) in (None, *output.axes)
        if how == "argmax" and axis_of(use) is None:  # of one row, if its result is a class
            taken = Flow([use.source]).uses(
                [(use.source, use.node)], lambda u: u.how in _SAME_CLASS
            )
            is_over_classes &= all(map(_takes_a_class, taken))
        return is_over_classes and ("softmax" not in how or meaning in (LOGITS, LOG_PROBABILITIES))
    if meaning == LOGITS:
        is_sign = how == COMPARED and level == 0 and not output.axes
        is_given_as_logits = getattr(use.source.parents[use.value], "arg", "") == "logits"
        return is_sign or is_given_as_logits or (how == "sigmoid" and not output.axes)
    if meaning == LOG_PROBABILITIES:
        return how == "exp"
    if meaning == VALUES:
        is_share = "%" in ast.unparse(getattr(use.node, "format_spec", None) or ast.Constant(""))
        is_as_before = not output.old or "mean(" in ast.unparse(use.value)
        return (how == SHOWN and is_as_before and not is_share) or (how == "-" and level is None)
    is_threshold = how == COMPARED and level is not None and 0 < level < 1
    if not output.old:  # these get the same probabilities as before
        return is_threshold or how in _OF_PROBABILITIES | _EXPORTS | {SHOWN, "*", "@", "sum"}
    is_shown = how == SHOWN and output.old not in (LINEAR, "softmax")
    return is_threshold or is_shown or how in _OF_PROBABILITIES


def _takes_a_class(use: Use) -> bool:
    return use.how in (SHOWN, COMPARED, RETURNED) or getattr(use.node, "slice", None) is use.value


def _only_indices(use: Use) -> bool:
    """For `out.max(1)[1]`, `out.max(1).indices` and `_, predicted = torch.max(out, 1)`."""
    match use.source.parents.get(use.node) if use.how in RANKS else None:
        case ast.Subscript(slice=ast.Constant(value=1)) | ast.Attribute(attr="indices"):
            return True
        case ast.Assign(targets=[ast.Tuple(elts=[values, _])]):
            return not Flow([use.source]).uses([(use.source, values)])
    return False


def _keeps_the_top(use: Use) -> bool:
    """For `v, _ = topk(logits, k)` and `logits[logits < v[:, [-1]]] = -inf`."""
    statement = statement_of(use.source, use.node)
    is_masked = bool(re.search(r"\binf\b", ast.unparse(statement or use.node), re.IGNORECASE))
    if use.how == "topk" and isinstance(statement, ast.Assign):
        taken = Flow([use.source]).uses([(use.source, use.node)], lambda each: each.how == INDEXED)
        return all(each.how == COMPARED and _keeps_the_top(each) for each in taken)
    return use.how in (COMPARED, IN_PLACE) and is_masked


def _is_measured(edited: EditedTensors, use: Use, output: _Output) -> bool:
    """Whether it is given to a loss or a metric that takes what it now is."""
    if not (isinstance(use.node, ast.Call) and is_argument(use)):
        return False
    if use.node in _judged_calls(edited):
        return True
    called = use.node.func
    if isinstance(called, ast.Attribute) and called.attr in ("update", "update_state"):
        called = called.value
    made = [use.node, *(node for _, node in producers(edited, use.source, called))]
    return any(_takes(node, output) for node in made)


def _judged_calls(edited: EditedTensors) -> set[ast.AST | None]:
    """The calls of a loss whose last activation the rules have seen."""
    return {each.applied.syntax for each in edited.run.derived(kinds.objectives) if each.head}


def _takes(measure: ast.AST, output: _Output) -> bool:
    name = _plain_name(measure)
    if "categorical" in name and name.startswith("sparse") != output.is_sparse:
        return False
    if "from_logits=True" in ast.unparse(measure):
        return output.meaning == LOGITS
    counts_classes = "accuracy" in name and not name.startswith("binary") and bool(output.axes)
    return counts_classes or bool(re.fullmatch(_TAKEN_BY[output.meaning], name))


def _plain_name(node: ast.AST) -> str:
    name = str(node.value) if isinstance(node, ast.Constant) else last_name(node)
    return name.replace("_", "").lower()


def _labels_are_binary(
    edited: EditedTensors, objective: Objective, output: _Output
) -> Iterator[str]:
    """In each `fit`, and each row's by itself: the rows of a batch do not compete for a label."""
    fits = (f for f in edited.run.all(Fit) if objective.fit and f.model == objective.fit.model)
    for given in (fit_data(edited.run, fit).labels for fit in fits):
        if len(given) == 1 and ((given[0].low or 0) < 0 or (given[0].high or 0) > 1):
            yield f"labels from {given[0].low:g} to {given[0].high:g} do not suit a binary loss"
    batches = {
        same_value_chain(edited.graph, edited.graph[call.labels])[-1].id: call.label_array
        for call in edited.run.all(LossCall)
        if call.labels in edited.graph.nodes and call.label_array.variance is not None
    }
    # With k ones among n labels, the variance is k / n * (1 - k / n).
    rare = {
        round(rows * (1 - math.sqrt(max(0, 1 - 4 * (each.variance or 0)))) / 2)
        for each in batches.values()
        for rows in filter(None, each.shape[:1])
    }
    if output.old == "softmax" and not output.axes and len(batches) > 1 and len(rare) == 1:
        yield "each batch has as many labels of 1, so the softmax may be meant over its rows"


def _labels_are_ids(edited: EditedTensors, objective: Objective) -> Iterator[str]:
    """They reach the upper classes, and no code reads them as one-hot rows."""
    highest, width = objective.labels.high, objective.width or 0
    if highest is not None and 2 * highest < width:
        yield f"the labels end at {highest:g}, so they may not be the ids of {width} classes"
    given = (call_argument(call, "y", 1) for _, call in edited.calls("fit", "evaluate"))
    labels = {ast.unparse(each) for each in given if each is not None}
    for source, call in edited.calls("argmax"):
        if not labels.isdisjoint(map(ast.unparse, [receiver(call), *call.args[:1]])):
            yield edited.has(source, call, "may count on one-hot labels")


def _metrics_suit(edited: EditedTensors, objective: Objective, output: _Output) -> Iterator[str]:
    """Keras gives its metrics the labels and the outputs as they are, and logs them by name."""
    keywords = (each for each in edited.nodes(ast.keyword) if objective.fit)
    for source, keyword in (each for each in keywords if str(each[1].arg).endswith("metrics")):
        listed = assigned_value(source, keyword.value)
        for metric in getattr(listed, "elts", [listed]):
            name = _plain_name(assigned_value(source, metric))
            if name in ("accuracy", "acc"):  # Keras picks the one that suits the shapes
                suits = bool(output.axes) or output.meaning == PROBABILITIES
                suits = suits and isinstance(metric, ast.Constant)
            else:
                is_of_rates = name in ("precision", "recall") and output.meaning == PROBABILITIES
                suits = is_of_rates or _takes(assigned_value(source, metric), output)
                suits = suits and name.startswith("sparse") == output.is_sparse
            if not suits:
                yield edited.has(source, metric, "may not suit the labels and the output")
    for old_name in (token for token in edited.proposal.removed if token.endswith("accuracy")):
        for source, text in edited.nodes(ast.Constant):
            if text.value in (old_name, f"val_{old_name}"):
                yield edited.has(source, text, "the metric would have another name")


def _one_purpose(edited: EditedTensors) -> Iterator[str]:
    """The loss or the activation that the edit makes has no use but the one that it is made for."""
    applied = _judged_calls(edited)
    for source, made in edited.written():
        calls = [use for use in edited.uses([(source, made)]) if use.how == CALLED]
        is_a_loss = re.search(r"Loss|entropy", last_name(made))
        takers = {use.node for use in _output_uses(edited)} | applied if is_a_loss else set()
        if re.search(r"Softmax|Sigmoid", last_name(made)):
            takers = {use.node for use in calls[:1]}
        elif not is_a_loss:
            continue
        for use in calls:
            if use.node not in takers:
                yield edited.counts_on(use, f"`{last_name(use.node)}` as it was")
    if "BCELoss" in edited.proposal.added or "binary_cross_entropy" in edited.proposal.added:
        for source, call in edited.calls("autocast"):
            yield edited.has(source, call, "autocast refuses that loss on a GPU")
    if not all(enclosing(*each, ast.ClassDef) for each in edited.statements):
        yield from one_model(edited)  # the readers of all instances of a class have been followed


def _output_uses(edited: EditedTensors) -> list[Use]:
    found = repaired_objectives(edited)
    values = [value for each in found[:1] for value in results(edited, each.output)[0]]
    return edited.uses(values, lambda use: use.how in SAME_VALUES | RESHAPES | {INDEXED})
