"""The data that a Keras model is given disagree with its declared inputs."""

from __future__ import annotations

import ast

from suture.core.edit import Repair, as_choices, of_kind
from suture.core.phrases import count, shape
from suture.evidence.process import Process
from suture.frameworks.errors import operands as wordings
from suture.probe.evidence.process import FailedCall
from suture.probe.evidence.training import Fit, FitEnded
from suture.rules.operands.helpers import operand_edits as edits
from suture.rules.operands.helpers.expressions import items_of
from suture.rules.operands.helpers.failed_operation import FailedOperation
from suture.rules.operands.helpers.input_declarations import (
    declaration_place,
    redeclare,
    wrong_size_place,
)
from suture.rules.operands.helpers.label_columns import label_among_inputs
from suture.rules.operands.helpers.mismatch import Mismatch
from suture.rules.operands.helpers.operand_sources import shape_source
from suture.rules.operands.helpers.operands import Operand
from suture.rules.operands.helpers.producers import (
    Producer,
    Shape,
    element_count,
    symbolic_producer,
)
from suture.rules.operands.helpers.slicing import Use, backward_slice, call_at
from suture.source.syntax import call_argument

_DEFAULT_BATCH_SIZE = 32  # as in `fit`


def diagnose_inputs(failed: FailedOperation) -> Mismatch | None:
    """Compare the data with each model's `Input`, whichever layer then raised."""
    for call in reversed(failed.calls):
        if mismatch := _diagnose_call(failed, call):
            return mismatch
    return None


def validation_inputs(failed: FailedOperation, call: FailedCall) -> list[Use]:
    """The inputs in the call's `validation_data`, which need the same edit as its own inputs."""
    use = call_at(failed.process.sources, call.site, call.method)
    validation = _validation_data(use)
    return [validation.at(items_of(validation.node)[0])] if validation else []


def _validation_data(call: Use | None) -> Use | None:
    if call is None or not isinstance(call.node, ast.Call):
        return None
    argument = call_argument(call.node, "validation_data")
    return call.at(argument) if argument else None


def _diagnose_call(failed: FailedOperation, call: FailedCall) -> Mismatch | None:
    given = [operand for operand in failed.operands_of(call) if operand.value.dtype]
    if not call.declared_inputs or not given:
        return None
    name = failed.process.layer_name(call.layer)
    if len(given) != len(call.declared_inputs):
        if not failed.search(*wordings.KERAS_WRONG_INPUT_COUNT):
            return None
        return Mismatch(
            given[0].place,
            f"{name} has {count(len(call.declared_inputs), 'input')}, but is given {len(given)}",
            help="pass one array for each `Input`, in a list",
        )
    if len(given) > 1 and given[0].value.text == "dict":
        return None  # Keras matches these by name
    for x, value in zip(given, call.declared_inputs, strict=True):
        declared = symbolic_producer(failed.process, call.layout, value.layout_index)
        if declared is None or x.value.shape is None or _fits(x.shape, declared.shape):
            continue
        if any(_fits(other.shape, declared.shape) for other in given if other is not x):
            message = f"the inputs of {name} are given in another order than it lists them"
            return Mismatch(x.place, message, help="swap them")
        message = f"{name} takes {shape(declared.shape)}, but is given {shape(x.shape)}"
        if _is_one_example(x.shape, declared.shape) and x.value.type == "Dataset":
            return _unbatched_dataset(failed, call, x, message)
        wrong_data = _wrong_data(failed, call, x, declared, message)
        if wrong_data is None and len(declared.shape) == 2:
            wrong_data = label_among_inputs(failed, x, declared.shape[-1], message)
        return wrong_data or _wrong_declaration(failed, x, declared, message)
    return None


def _fits(given: Shape, declared: Shape) -> bool:
    """Whether Keras accepts the shape. It adds or drops a last axis of length 1 by itself."""
    if len(given) == len(declared) + 1 and given[-1] == 1:
        given = given[:-1]
    elif len(declared) == len(given) + 1 and declared[-1] == 1:
        declared = declared[:-1]
    if len(given) != len(declared):
        return False
    pairs = zip(given[1:], declared[1:], strict=True)
    return all(a is None or b is None or a == b for a, b in pairs)


def _is_one_example(given: Shape, declared: Shape) -> bool:
    return len(given) < len(declared) and _fits([None, *given], declared)


def _unbatched_dataset(
    failed: FailedOperation, call: FailedCall, x: Operand, message: str
) -> Mismatch:
    sources = failed.process.sources
    dataset, also = x.use, validation_inputs(failed, call)
    if dataset is None:
        # The training set is an argument of `fit`, and would have been found in the source.
        dataset, also = _validation_data(call_at(sources, failed.error.site, "fit")), []
    calls = [use for use in backward_slice(sources, dataset) if isinstance(use.node, ast.Call)]
    return Mismatch(
        calls[0].place if calls else None,
        message,
        "it yields single examples",
        "add `.batch(n)`",
        of_kind(
            "batched-data",
            edits.append(dataset, f".batch({_DEFAULT_BATCH_SIZE})", "batch the data set", also),
        ),
    )


def _wrong_data(
    failed: FailedOperation, call: FailedCall, x: Operand, declared: Producer, message: str
) -> Mismatch | None:
    """The mismatch, if there is reason to think that the declaration is right."""
    sizes, expected = x.shape[1:], declared.shape[1:]
    are_known = None not in sizes + expected

    def edit_arrays(suffix: str, summary: str) -> list[Repair]:
        if x.value.type != "ndarray":
            return []
        return of_kind(
            "layout", edits.append(x.use, suffix, summary, validation_inputs(failed, call))
        )

    has_same_count = are_known and element_count(sizes) == element_count(expected)
    is_channels_first = are_known and len(sizes) == 3 and [*sizes[1:], sizes[0]] == expected
    if _is_one_example(x.shape, declared.shape) and call.method not in ("fit", "evaluate"):
        label, remedy = "this is one example", "add the batch axis, with `x[None]`"
        repairs = of_kind("batch-axis", edits.append(x.use, "[None]", "add the batch axis"))
    elif has_same_count and len(sizes) != len(declared.shape) - 1:
        suffix = f".reshape({', '.join(map(str, [-1, *expected]))})"
        label, remedy = "it has the right number of values, in another shape", f"add `{suffix}`"
        choice = "the values may lie in another order" if len(expected) > len(sizes) else ""
        if [n for n in sizes if n != 1] == [n for n in expected if n != 1]:
            choice = ""
        repairs = as_choices(edit_arrays(suffix, "reshape the data"), choice)
    elif is_channels_first:
        suffix = ".transpose(0, 2, 3, 1)"
        label, remedy = "its channels come first", f"put them last, with `{suffix}`"
        repairs = edit_arrays(suffix, "put the channels last")
    elif _is_trained_or_loaded(failed.process, call.layer):
        label, remedy = "its shape comes from here", "prepare it as the training data were"
        repairs = []
    else:
        return None
    related = [(declaration_place(declared), "Its input is declared here")]
    return Mismatch(shape_source(failed, x), message, label, remedy, repairs, related)


def _is_trained_or_loaded(process: Process, model: int) -> bool:
    fits = {fit.id for fit in process.all(Fit) if fit.model == model}
    endings = [ended for ended in process.all(FitEnded) if ended.fit in fits]
    is_trained = any(ended.epochs or not ended.failed for ended in endings)
    return is_trained or any(weight.loaded for weight in process.weights.values())


def _wrong_declaration(
    failed: FailedOperation, x: Operand, declared: Producer, message: str
) -> Mismatch:
    declaration = declaration_place(declared)
    sizes, expected = x.shape[1:], declared.shape[1:]
    are_known = bool(sizes) and None not in sizes + expected
    # Swapped axes, such as time steps and features, could be corrected on either side.
    are_swapped = sorted(map(str, sizes)) == sorted(map(str, expected))
    includes_batch = expected == x.shape
    has_same_rank = len(x.shape) == len(declared.shape)
    choice = "" if includes_batch else "the declaration or the data may have the wrong size"
    can_edit = are_known and not are_swapped and (has_same_rank or includes_batch)
    return Mismatch(
        wrong_size_place(declaration, sizes),
        message,
        "this includes the number of examples" if includes_batch else "the input is declared here",
        f"declare the shape of one example, {shape(sizes)}, or change the data",
        as_choices(redeclare(declaration, sizes), choice) if can_edit else [],
        [(shape_source(failed, x), "The data get their shape here")],
    )
