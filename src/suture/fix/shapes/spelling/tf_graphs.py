"""Python becomes a part of a TensorFlow graph, and still reads and differentiates the same."""

from __future__ import annotations

import ast
import re
from collections.abc import Collection, Iterator

from suture.evidence.symbolic import Tensors
from suture.fix.proposal import Proposal
from suture.fix.shapes import where_arms
from suture.fix.shapes.old_names import respelling
from suture.fix.shapes.program import SAME_NUMBER, SHOWN, Program, all_have_run
from suture.fix.shapes.writes import changing, free_variables
from suture.rules.graphs.unknown_axis import NoneInWeightShape
from suture.source import uses
from suture.source.files import Source
from suture.source.loops import loops_around
from suture.source.syntax import dotted_name, enclosing, last_name, statement_of, stored_value
from suture.source.use_def import name_definitions

_MONITORS = ("EarlyStopping", "ModelCheckpoint", "ReduceLROnPlateau")
_SAME_LOSS = "a loss that means the same in each epoch"
_OF_A_PREDICTION = re.compile(r"pred|out|logit|prob|guess|hat")
_OF_WEIGHTS = ("kernel", "bias", "embeddings", "weights")


def symbolic_value(proposal: Proposal) -> Iterator[str]:
    """What NumPy makes carries no gradient. That is surely a fault only if nothing else does."""
    tensors = proposal.finding.details.tensors
    source, function = tensors.source, tensors.scope
    parameters = [each.arg for each in function.args.args if each.arg != "self"]
    owner = enclosing(source, function, ast.ClassDef)
    is_a_schedule = owner is not None and "LearningRateSchedule" in map(last_name, owner.bases)
    yield from where_arms.doubts(proposal, has_gradient=not is_a_schedule)
    if is_a_schedule or getattr(function, "name", "") == "update_state":
        return
    has_labels = len(parameters) > 1 and getattr(function, "name", "") not in ("call", "__call__")
    has_labels = has_labels and not _OF_A_PREDICTION.search(parameters[0])
    nodes = list(ast.walk(function))
    tests = {n for each in nodes if hasattr(each, "test") for n in ast.walk(vars(each)["test"])}
    labels = {*parameters[:1]} if has_labels else set[str]()
    reads = [
        node
        for node in nodes
        if isinstance(node, ast.Call) and node not in tests and tensors.asks_value(node)
        if _origins(source, node, tensors) - labels
    ]
    inside = tests.union(*map(ast.walk, reads))
    given = {name for read in reads for name in _origins(source, read, tensors)} - labels
    for caller, call in uses.calls_of(Program(proposal).sources, source, function) if given else ():
        place = proposal.where_before(caller, call)
        yield f"{place} takes what NumPy made, which may be meant to carry no gradient"
    results = [each.value for each in nodes if isinstance(each, ast.Return) and each.value]
    for result in results or [function]:
        for name in sorted(given & _origins(source, result, tensors, inside)):
            yield f"what NumPy made of `{name}` may be meant to carry no gradient"


def _origins(
    source: Source, value: ast.AST, tensors: Tensors, skipped: Collection[ast.AST] = ()
) -> set[str]:
    """The parameters and layers that a value is computed from, other than through `skipped`."""
    found, waiting, seen = set(), [value], set(skipped)
    while waiting:
        node = waiting.pop()
        if node in seen or not (tensors.has(node) or isinstance(node, ast.keyword)):
            continue
        seen.add(node)
        if isinstance(node, ast.Call) and dotted_name(node.func).startswith("self."):
            found.add(dotted_name(node.func))
        elif isinstance(node, ast.Name):
            for made in (each.node for each in name_definitions(source, node.id, node)):
                if isinstance(made, ast.expr) and not hasattr(made, "ctx") and tensors.has(made):
                    waiting.append(made)
                else:
                    found.add(node.id)
        waiting += ast.iter_child_nodes(node)
    return found


def keras_tensor(proposal: Proposal) -> Iterator[str]:
    """A Lambda layer reads its variables at each call, and tracks no weights."""
    program, details = Program(proposal), proposal.finding.details
    for source, statement in proposal.old_statements:
        for _, read in free_variables(source, statement):
            if any(
                last_name(made) == "Variable" for _, made in program.values_behind(source, read)
            ):
                yield f"`{last_name(read)}` is a variable, which only a layer would train"
    if any(re.search("mask_zero|Masking", source.text) for source in program.sources):
        yield "the model masks its inputs, and the mask may not pass this operation"
    if "lambda" not in proposal.added:
        return
    source, call = details.tensors.source, details.call
    arguments = [*call.args, *(each.value for each in call.keywords)]
    settings = [each for each in arguments if not details.tensors.has(each)]
    reads = [read for each in settings for read in free_variables(source, each)]
    yield from changing(program, reads)
    for source, read in reads:
        if getattr(source.parents[read], "attr", "") in _OF_WEIGHTS:
            yield program.counts_on(source, source.parents[read], "a layer that trains it")
    if re.search("random|dropout", dotted_name(call.func)):
        yield "a Lambda layer would draw random numbers in evaluation too"


def stale_value(proposal: Proposal) -> Iterator[str]:
    """The number becomes a float32 variable, which now changes every loss that it is in."""
    program, stale = Program(proposal), proposal.finding.details
    stores = program.stores(stale.source, stale.use)
    edited = {statement for _, statement in proposal.old_statements}
    is_whole = any(type(getattr(stored_value(*each), "value", None)) is int for each in stores)
    for source, store in stores:
        is_another = last_name(getattr(store, "value", store)) == "self" and (
            enclosing(source, store, ast.ClassDef)
            is not enclosing(stale.source, stale.use, ast.ClassDef)
        )
        if statement_of(source, store) not in edited and not is_another:
            yield program.counts_on(source, store, "a plain number")
    for source, node, text in proposal.edited_nodes:
        if not text.startswith("float(") or last_name(node) != stale.name:
            continue
        for use in program.uses([(source, node)], SAME_NUMBER):
            is_a_key = use.value in getattr(use.node, "keys", ())
            is_exact = is_a_key or isinstance(use.node, (ast.Compare, ast.Subscript))
            if is_exact or (is_whole and use.how != "print()"):
                yield program.counts_on(use.source, use.node, f"the exact value of `{stale.name}`")
    yield from program.none_of(program.calls(*_MONITORS), _SAME_LOSS)
    for source, key in program.nodes(ast.Constant):
        read = source.parents[key]
        is_read = isinstance(read, ast.Subscript) or last_name(read) == "get"
        if key.value in ("loss", "val_loss") and is_read:
            found = program.uses([(source, read)], SAME_NUMBER, lambda use: use.takes_an_item)
            yield from program.only(found, {*SHOWN, "plot()"}, _SAME_LOSS)


def unknown_axis(proposal: Proposal) -> Iterator[str]:
    yield from respelling(proposal)
    if isinstance(proposal.finding.details, NoneInWeightShape):
        runners = {"predict", "evaluate", "fit", "load_model", *proposal.model_names}
        yield from all_have_run(proposal, runners, "inputs of any size")


def retraced_variable(proposal: Proposal) -> Iterator[str]:
    """The new `tf.function` is made outside the loop that calls it."""
    shared = proposal.finding.details
    if not loops_around(shared.source, shared.call):
        yield "the function may then be traced again for each batch"
