"""The shapes of repairs that change which rows make a batch."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from suture.fix.shapes.values.edited_tensors import EditedTensors
from suture.fix.shapes.values.producers import producers
from suture.source.loops import takes_gradients
from suture.source.syntax import enclosing, last_name, scope_of
from suture.source.uses import LOOPED

_OF_ANY_BATCH_SIZE = {"x", "validation_data", "epochs", "verbose", "shuffle", "callbacks"}
_SAME_LOADER = ("tqdm", "iter", "prepare")
_COUNTS_BATCHES = re.compile(r"batch|steps|Decay$|Schedule$|^stateful$", re.IGNORECASE)


def any_batch_size_will_do(edited: EditedTensors) -> Iterator[str]:
    """The edit picks a batch size, so nothing may name one or count steps."""
    for source, batched in edited.written():
        call = enclosing(source, batched, ast.Call)
        for keyword in call.keywords if call else []:
            if keyword.arg not in _OF_ANY_BATCH_SIZE:
                yield edited.has(source, keyword, "may count on another batch size")
        if call and last_name(call) == "fit" and batched in call.args:
            for owner, node in edited.nodes(ast.Name, ast.Attribute, ast.keyword):
                name = getattr(node, "arg", None) or last_name(node)
                if _COUNTS_BATCHES.search(name) and not edited.proposal.is_edited(owner, node):
                    yield edited.has(owner, node, "may count on another batch size")


def loader_only_trains(edited: EditedTensors) -> Iterator[str]:
    """One loop takes the loader's batches, and that loop always trains."""
    for source, loader in edited.written():
        for caller, call in edited.callers(source, loader)[1:]:
            yield edited.has(caller, call, "makes another loader, which would lose rows too")
        for use in edited.uses([(source, loader)], lambda use: use.how in _SAME_LOADER):
            if use.how not in (LOOPED, "len", "fit"):
                yield edited.counts_on(use, "getting every row")
        for owner, loop in edited.nodes(ast.For, ast.comprehension):
            rows = vars(loop)["iter"]
            if (source, loader) not in producers(edited, owner, rows):
                continue
            if len(edited.callers(owner, loop)) > 1 or not takes_gradients(owner, loop):
                yield edited.has(owner, rows, "may count on getting every row")


def batch_is_only_inspected(edited: EditedTensors) -> Iterator[str]:
    """The wrapper does not train on the batch that it takes, and no count allows for two."""
    details = edited.proposal.finding.details
    if len(details.step_arguments) > 1:
        yield "the step is taken twice, perhaps on two batches"
    for source, keyword in edited.nodes(ast.keyword):
        if keyword.arg in ("steps_per_epoch", "steps_per_execution"):
            yield edited.has(source, keyword, "may count on two batches for each step")
    for source, statement in edited.statements[:1]:
        called = edited.called_by(source, scope_of(source, statement))
        if called & {"apply_gradients", "apply", "train_step", "minimize"}:
            yield "the wrapper trains on the batch that it takes, so the step may need another"
