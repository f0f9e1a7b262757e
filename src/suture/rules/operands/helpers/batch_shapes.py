"""A shape is wrong because of how the examples were split or put into batches."""

from __future__ import annotations

import ast
import re
from dataclasses import dataclass

from suture.core.edit import as_choices, of_kind
from suture.core.phrases import shape
from suture.evidence.places import Place
from suture.frameworks.errors import operands as wordings
from suture.rules.operands.helpers import operand_edits as edits
from suture.rules.operands.helpers.expressions import is_call_to, place_of
from suture.rules.operands.helpers.failed_operation import FailedOperation
from suture.rules.operands.helpers.mismatch import Mismatch
from suture.rules.operands.helpers.operand_sources import is_known_to_work, nearby_definitions
from suture.rules.operands.helpers.operands import Operand
from suture.rules.operands.helpers.producers import Shape
from suture.rules.operands.helpers.slicing import Use, backward_slice, call_at
from suture.source.bindings import Scopes
from suture.source.syntax import call_argument, enclosing, last_name


@dataclass(frozen=True)
class _SplitResult:
    """One result of `train_test_split`, which returns a training and a test part of each array."""

    targets: Place  # the names that the results are unpacked into
    array: int
    is_test_part: bool


def diagnose_batch(failed: FailedOperation) -> Mismatch | None:
    if failed.search(wordings.BATCH_NORM_SINGLE_VALUE):
        return _batch_of_one(failed)
    if failed.search(*wordings.UNEQUAL_EXAMPLE_COUNTS):
        return _unequal_example_counts(failed)
    return _squeezed_batch_axis(failed) or _ragged_examples(failed)


def _batch_of_one(failed: FailedOperation) -> Mismatch | None:
    inputs = failed.model_inputs()
    if not inputs or not failed.tensors or failed.layer is None:
        return None
    batch = inputs[0].use
    loader = _loader_of(failed, batch)
    message = f"{failed.name} is given a batch of one in training mode, which has no variance"
    if loader is None:  # one example that comes from no loader is a prediction
        return Mismatch(None, message, help="call `.eval()` before predicting")
    # If earlier batches worked, this is the last one. Dropping it is right only in training.
    is_shuffled = getattr(edits.argument_of(loader, "shuffle"), "value", None) is True
    choice = "" if is_shuffled else "the same example would be left out of every epoch"
    can_drop = is_known_to_work(failed.process, failed.layer) and _in_training_loop(batch)
    return Mismatch(
        loader,
        message,
        "one of its batches has a single example",
        "pass `drop_last=True` for training, and call `.eval()` for anything else",
        as_choices(edits.set_argument(loader, "drop_last", "True"), choice) if can_drop else [],
    )


def _in_training_loop(use: Use | None) -> bool:
    loop = enclosing(use.source, use.node, ast.For) if use else None
    return loop is not None and any(last_name(node) == "backward" for node in ast.walk(loop))


def _loader_of(failed: FailedOperation, batch: Use | None) -> Place | None:
    for use in backward_slice(failed.process.sources, batch, whole_only=False):
        if is_call_to(use.node, ["DataLoader"]):
            return use.place
    return None


def _unequal_example_counts(failed: FailedOperation) -> Mismatch | None:
    sources = failed.process.sources
    call = call_at(sources, failed.error.site, "fit", "evaluate", "TensorDataset")
    if call is None or not isinstance(call.node, ast.Call):
        return None
    x, y = call_argument(call.node, "x", 0), call_argument(call.node, "y", 1)
    x_uses = list(backward_slice(sources, call.at(x))) if x else []
    y_uses = list(backward_slice(sources, call.at(y))) if y else []
    message = "the inputs and the labels have different numbers of examples"
    counts = re.findall(wordings.CARDINALITY_SIZES.pattern, failed.message)
    if len(counts) >= 2:
        message += f", {counts[0]} and {counts[1]}"

    x_split, y_split = _split_result(x_uses), _split_result(y_uses)
    if x_split and y_split and x_split.is_test_part != y_split.is_test_part:
        if x_split.array != y_split.array:
            remedy = "one is from the training part, and the other from the test part"
            return Mismatch(None, message, help=remedy)
        return Mismatch(
            x_split.targets,
            message,
            "the results are unpacked in the wrong order",
            "it returns both parts of its first array, then both parts of its second",
        )
    for use in x_uses + y_uses:
        if is_call_to(use.node, ("reshape", "view", "flatten")):
            return Mismatch(use.place, message, "this may change the first axis", "keep its length")
    return None


def _split_result(uses: list[Use]) -> _SplitResult | None:
    """The result of `train_test_split` that the first such name among the uses is bound to."""
    for use in uses:
        if not isinstance(use.node, ast.Name):
            continue
        for binding in use.source.derived(Scopes).reaching(use.node.id, use.node):
            targets, statement = use.source.parents[binding.node], binding.statement
            if not (isinstance(targets, ast.Tuple) and isinstance(statement, ast.Assign)):
                continue
            if last_name(statement.value) == "train_test_split":
                position = next(n for n, name in enumerate(targets.elts) if name is binding.node)
                array, part = divmod(position, 2)
                return _SplitResult(place_of(use.source, targets), array, is_test_part=part == 1)
    return None


def _squeezed_batch_axis(failed: FailedOperation) -> Mismatch | None:
    """`squeeze()` without an axis also drops the batch axis, once a batch has only one example."""
    for operand in failed.tensors:
        for use in nearby_definitions(failed, operand):
            if mismatch := _bare_squeeze(failed, operand, use):
                return mismatch
    return None


def _bare_squeeze(failed: FailedOperation, operand: Operand, use: Use) -> Mismatch | None:
    call = use.node
    if not (isinstance(call, ast.Call) and isinstance(call.func, ast.Attribute)):
        return None
    if call.func.attr != "squeeze" or call.args or call.keywords:
        return None
    before = _shape_before_squeeze(failed, call.lineno)
    intended_axes = [axis for axis, size in enumerate(before) if size == 1 and axis > 0]
    intended_rank = len(before) - len(intended_axes)
    if not intended_axes or len(operand.shape) != intended_rank - 1:
        return None
    argument = intended_axes[0] if len(intended_axes) == 1 else tuple(intended_axes)
    text = f"{use.source.segment(call.func)}({argument})"
    return Mismatch(
        use.place,
        f"squeeze() drops the axis of a batch of one, and leaves {shape(operand.shape)}",
        "this drops every axis of length 1",
        "name the axis to drop",
        of_kind(
            "one-squeeze",
            edits.rewrite(use.source, call, text, "squeeze only the axis that is meant"),
        ),
    )


def _shape_before_squeeze(failed: FailedOperation, line: int) -> Shape:
    """The input shape of the first `squeeze` that was recorded on a line."""
    graph = failed.process.graph
    for node in graph.nodes.values():
        if node.op == "squeeze" and node.inputs and node.site and node.site.line == line:
            return graph[node.inputs[0]].shape or []
    return []


def _ragged_examples(failed: FailedOperation) -> Mismatch | None:
    match = failed.search(wordings.STACK_UNEQUAL_SHAPES)
    if match is None:
        return None
    # The traceback of a loader's worker process comes as part of the message.
    in_worker = failed.search(wordings.COLLATE_FRAME) is not None
    if not (in_worker or any("collate" in frame for frame in failed.library_frames)):
        return None
    return Mismatch(
        _loader_of(failed, _iterated_expression(failed)),
        f"the loader stacks different shapes, ({match['first']}) and ({match['second']})",
        "its default `collate_fn` needs one shape",
        "pad or crop each example, or pass a `collate_fn` that pads the batch",
    )


def _iterated_expression(failed: FailedOperation) -> Use | None:
    """What the failing `for` iterates over, or else the failing call, such as `next(batches)`."""
    loop, source = failed.where.statement, failed.where.source
    if isinstance(loop, ast.For) and source is not None:
        return Use(source, loop.iter, failed.error.site)
    return call_at(failed.process.sources, failed.error.site)
