"""A PyTorch layer is given a tensor of a shape that it was not made for."""

from __future__ import annotations

import ast
import re
from dataclasses import dataclass, replace

from suture.core.edit import Repair, as_choices, of_kind
from suture.core.phrases import shape
from suture.edits import editing
from suture.evidence.places import Place
from suture.frameworks.errors import operands as wordings
from suture.probe.evidence.dataflow import Call, Layer
from suture.rules.operands.helpers import operand_edits as edits
from suture.rules.operands.helpers.failed_operation import FailedOperation
from suture.rules.operands.helpers.hidden_states import wrong_hidden_state
from suture.rules.operands.helpers.label_columns import label_among_inputs
from suture.rules.operands.helpers.mismatch import Mismatch
from suture.rules.operands.helpers.operand_sources import (
    is_known_to_work,
    shape_source,
)
from suture.rules.operands.helpers.operands import Operand
from suture.rules.operands.helpers.producers import (
    constructor_place,
    element_count,
    size_origin,
)
from suture.rules.operands.helpers.slicing import Use
from suture.rules.operands.helpers.torch_layer_edits import (
    FLATTENING_OPS,
    OUTPUT_SIZE_ARGUMENTS,
    activates_nothing,
    keep_batch_axis,
    other_cause_of_width,
    pass_result,
    size_expression,
)
from suture.source.syntax import last_name

_CHANNEL_AXIS = 1
_LAST_AXIS = -1
# For each class of layer: the argument that fixes an input size, its position, and the size's axis.
_INPUT_SIZE_ARGUMENTS = (
    (r"Linear", "in_features", 0, _LAST_AXIS),
    (r"Conv(Transpose)?\dd", "in_channels", 0, _CHANNEL_AXIS),
    (r"(Sync)?BatchNorm(\dd)?|InstanceNorm\dd", "num_features", 0, _CHANNEL_AXIS),
    (r"GroupNorm", "num_channels", 1, _CHANNEL_AXIS),
    (r"LayerNorm|RMSNorm", "normalized_shape", 0, _LAST_AXIS),
    (r"(LSTM|GRU|RNN)(Cell)?", "input_size", 0, _LAST_AXIS),
    (r"MultiheadAttention", "embed_dim", 0, _LAST_AXIS),
)


@dataclass(frozen=True)
class _InputSize:
    """The size that a layer needs on one axis of its input, and the argument that says so."""

    layer: Layer
    made_at: Place | None
    argument: str
    position: int
    axis: int
    expected: int


def diagnose_layer(failed: FailedOperation) -> Mismatch | None:
    layer = failed.layer
    if layer is None or not failed.tensors:
        return None
    x = failed.tensors[0]
    if match := failed.search(wordings.HIDDEN_STATE_SHAPES):
        return wrong_hidden_state(failed, layer, match)
    if failed.search(*wordings.TORCH_WINDOW_TOO_LARGE):
        return _smaller_than_window(failed, layer, x)
    size = _input_size(failed, layer)
    if size is None or not x.shape:
        return None
    wrong_rank = _lacks_channel_axis(layer, x) or bool(failed.search(wordings.LAYER_INPUT_RANK))
    if not wrong_rank and size.axis < len(x.shape) and x.shape[size.axis] == size.expected:
        return None

    for diagnose in (_missing_axis, _wrong_flattening, _misplaced_channels):
        if mismatch := diagnose(failed, size, x):
            return mismatch
    if wrong_rank or is_known_to_work(failed.process, layer):
        problem = f"but is made for {size.argument}={size.expected}"
        remedy = "prepare this input in the way that the layer is made for"
        return _wrong_input(failed, size, x, problem, remedy, [])
    if x.producer.is_input_data():
        message = f"{failed.name} takes {size.expected} features, but is given {shape(x.shape)}"
        if mismatch := label_among_inputs(failed, x, size.expected, message):
            return mismatch
    return (
        _skipped_layer(failed, size, x)
        or _swapped_sizes(failed, size, x)
        or _wrong_size_argument(failed, size, x)
    )


def missing_batch_axis(failed: FailedOperation) -> Mismatch | None:
    """One example is given to a model that was given batches of such examples before."""
    inputs = failed.model_inputs()
    if not inputs or not _earlier_inputs_were_batches(failed):
        return None
    x = inputs[0]
    return Mismatch(
        x.place,
        f"{failed.model_name()} is given one example of {shape(x.shape)}, without a batch axis",
        "its earlier inputs had one more axis",
        "add the batch axis, with `.unsqueeze(0)`",
        of_kind("batch-axis", edits.append(x.use, ".unsqueeze(0)", "add the batch axis")),
    )


def _earlier_inputs_were_batches(failed: FailedOperation) -> bool:
    model_call, process = failed.calls[-1], failed.process
    for call in process.calls.values():
        if call.layer == model_call.layer and not call.failed and call.inputs:
            batch_shape = process.graph[call.inputs[0]].shape or []
            if batch_shape[1:] == model_call.operands[0].shape:
                return True
    return False


def _smaller_than_window(failed: FailedOperation, layer: Layer, x: Operand) -> Mismatch:
    model_input = x.producer.earliest()
    return Mismatch(
        constructor_place(failed.process, layer),
        f"{failed.name} is given {shape(x.shape)}, which is smaller than its window",
        f"its kernel_size is {layer.options.get('kernel_size')}",
        f"pad it, or take out a stage that shrinks the {shape(model_input.shape)} input",
    )


def _input_size(failed: FailedOperation, layer: Layer) -> _InputSize | None:
    for classes, argument, position, axis in _INPUT_SIZE_ARGUMENTS:
        expected = layer.options.get(argument)
        if isinstance(expected, list) and len(expected) == 1:
            expected = expected[0]
        if re.fullmatch(classes, layer.kind) and isinstance(expected, int):
            made_at = constructor_place(failed.process, layer)
            return _InputSize(layer, made_at, argument, position, axis, expected)
    return None


def _lacks_channel_axis(layer: Layer, x: Operand) -> bool:
    """Whether a convolution is given only one axis besides its spatial ones."""
    convolution = re.fullmatch(r"Conv(?:Transpose)?(?P<dimensions>\d)d", layer.kind)
    return convolution is not None and len(x.shape) == int(convolution["dimensions"]) + 1


def _wrong_input(
    failed: FailedOperation,
    size: _InputSize,
    x: Operand,
    problem: str,
    remedy: str,
    repairs: list[Repair],
) -> Mismatch:
    """A mismatch in which the layer is right, placed where its input got its shape."""
    return Mismatch(
        shape_source(failed, x),
        f"{failed.name} is given {shape(x.shape)}, {problem}",
        "its shape comes from here",
        remedy,
        repairs,
        [(size.made_at, f"It is made with {size.argument}={size.expected} here")],
    )


def _expression_to_edit(failed: FailedOperation, size: _InputSize, x: Operand) -> Use | None:
    """The layer's own argument. If other calls work, only this call's input may be edited."""
    if not is_known_to_work(failed.process, size.layer):
        return x.use
    inputs = failed.model_inputs()
    return inputs[0].use if inputs and inputs[0].shape == x.shape else None


def _missing_axis(failed: FailedOperation, size: _InputSize, x: Operand) -> Mismatch | None:
    """A layer for one channel or one feature is given data without that axis."""
    if size.expected != 1:
        return None
    takes_sequences = size.argument == "input_size" and not size.layer.kind.endswith("Cell")
    rank_without_features = 2 if takes_sequences else 1
    if _lacks_channel_axis(size.layer, x):
        axis, kind = _CHANNEL_AXIS, "channel"
    elif len(x.shape) == rank_without_features:
        axis, kind = _LAST_AXIS, "feature"
    else:
        return None
    target = _expression_to_edit(failed, size, x)
    repairs = of_kind("layout", edits.append(target, f".unsqueeze({axis})", f"add the {kind} axis"))
    remedy = f"add an axis of length 1, with `.unsqueeze({axis})`"
    return _wrong_input(failed, size, x, f"which has no {kind} axis", remedy, repairs)


def _wrong_flattening(failed: FailedOperation, size: _InputSize, x: Operand) -> Mismatch | None:
    if size.layer.kind != "Linear":
        return None
    if len(x.shape) > 2:
        return _not_flattened(failed, size, x)
    return _batch_flattened(failed, size, x)


def _not_flattened(failed: FailedOperation, size: _InputSize, x: Operand) -> Mismatch | None:
    fits_when_flat = element_count(x.shape[1:]) == size.expected
    if not (fits_when_flat or _are_feature_maps(x)):
        return None
    summary = "flatten each example"
    repairs = of_kind(
        "layout", edits.append(_expression_to_edit(failed, size, x), ".flatten(1)", summary)
    )
    repairs += of_kind(
        "layout", edits.insert_layer_before(size.made_at, "torch.nn.Flatten", summary)
    )
    return Mismatch(
        failed.where if x.use else size.made_at,
        f"{failed.name} takes {size.expected} features, but {shape(x.shape)} is not flattened",
        "a Linear layer only looks at the last axis",
        "flatten all axes but the batch first",
        as_choices(repairs, "" if fits_when_flat else "a pooling may be missing instead"),
    )


def _are_feature_maps(x: Operand) -> bool:
    """Whether the tensor is the output of a 2-D or 3-D convolution, with its channels first."""
    ops = {producer.op for producer in x.producer.lineage()}
    # Maps whose channels were moved to the last axis are meant to stay unflattened.
    were_moved = "permute" in ops or "transpose" in ops
    return len(x.shape) > 3 and any("Conv" in op for op in ops) and not were_moved


def _batch_flattened(failed: FailedOperation, size: _InputSize, x: Operand) -> Mismatch | None:
    flatten = next((each for each in x.producer.lineage() if each.op in FLATTENING_OPS), None)
    if flatten is None or flatten.shape != x.shape or not flatten.inputs:
        return None
    before = flatten.inputs[0].shape
    was_batch = len(before) >= 2 and before[0] != 1
    is_one_row = len(x.shape) == 1 or x.shape[0] == 1
    if not (was_batch and is_one_row):
        return None
    return Mismatch(
        flatten.where,
        f"{flatten.name} turns {shape(before)} into {shape(x.shape)}, batch axis included, "
        f"where {failed.name} takes {size.expected} features",
        "this flattens the batch axis too",
        "keep the first axis, with `.flatten(1)`",
        keep_batch_axis(flatten),
    )


def _misplaced_channels(failed: FailedOperation, size: _InputSize, x: Operand) -> Mismatch | None:
    """The expected size is on the last axis and belongs on axis 1, or the other way round."""
    rank = len(x.shape)
    needs_channels_first = size.axis == _CHANNEL_AXIS
    other_axis = _LAST_AXIS if needs_channels_first else _CHANNEL_AXIS
    if rank < 3 or x.shape[other_axis] != size.expected:
        return None
    if rank > 3 and not needs_channels_first:
        return None
    if _previous_layer_uses_same_axis(size, x):
        return None  # the size on the other axis matches by chance

    if rank == 3:
        suffix = ".transpose(1, 2)"
    else:
        order = [0, rank - 1, *range(1, rank - 1)]
        suffix = f".permute({', '.join(map(str, order))})"
    # After a normalisation, the next layer would need the axes moved back.
    target = None if "Norm" in size.layer.kind else _expression_to_edit(failed, size, x)
    misplaced = "last and not on axis 1"
    if not needs_channels_first:
        misplaced = "on axis 1 and not on the last axis"
    mismatch = _wrong_input(
        failed,
        size,
        x,
        f"whose {size.expected} channels are {misplaced}",
        f"move that axis, with `{suffix}`; a reshape would mix the values up",
        of_kind("channel-axis", edits.append(target, suffix, "move the channel axis")),
    )
    if x.producer.is_input_data():
        return mismatch
    # The earlier layer's output is right. The transpose is missing where that is passed on.
    return replace(mismatch, where=None if x.use else size.made_at, label="")


def _previous_layer_uses_same_axis(size: _InputSize, x: Operand) -> bool:
    """Whether the layer that made `x` put its features on the axis where this layer reads them."""
    origin, _ = size_origin(x.producer, size.axis)
    if origin.layer is None or origin.shape != x.shape:
        return False
    options = origin.layer.options
    if options.keys().isdisjoint(OUTPUT_SIZE_ARGUMENTS):
        return False
    output_axis = _CHANNEL_AXIS if "out_channels" in options else _LAST_AXIS
    return output_axis == size.axis


def _skipped_layer(failed: FailedOperation, size: _InputSize, x: Operand) -> Mismatch | None:
    """The layer that outputs the expected size was never called, or its result was dropped."""
    process = failed.process
    if x.use is None or len(x.shape) <= size.axis:
        return None
    for other in process.layers.values():
        if not _could_precede(other, size):
            continue
        calls = [call for call in process.calls.values() if call.layer == other.id]
        if calls:
            was_skipped = _result_was_dropped(failed, calls, x)
        else:
            accepted_sizes = (other.options.get("in_features"), other.options.get("in_channels"))
            # If no call at all was recorded, nothing shows that this layer was not called.
            was_skipped = bool(process.calls) and x.shape[size.axis] in accepted_sizes
        if was_skipped:
            return Mismatch(
                x.use.place,
                f"{failed.name} is given {shape(x.shape)}, and not the {size.expected} features "
                f"that {process.layer_name(other.id)} makes",
                "this has not been through that layer",
                "pass on that layer's result",
                pass_result(failed, x.use, calls[-1].site) if calls else [],
                variant="skipped-layer",
                other_layer=other,
            )
    return None


def _could_precede(other: Layer, size: _InputSize) -> bool:
    """Whether a layer is made earlier by the same module, and outputs the expected size."""
    made, other_made = size.layer.made, other.made
    if made is None or other_made is None:
        return False
    is_earlier = other_made.function == made.function and other_made.line < made.line
    is_sibling = other.name.rpartition(".")[0] == size.layer.name.rpartition(".")[0]
    output_sizes = [other.options.get(argument) for argument in OUTPUT_SIZE_ARGUMENTS]
    return is_earlier and is_sibling and size.expected in output_sizes


def _result_was_dropped(failed: FailedOperation, calls: list[Call], x: Operand) -> bool:
    """Whether `x` is the input of the last of these calls, and comes from none of their results."""
    if x.producer.node is None or calls[-1].inputs[:1] != [x.value.node]:
        return False
    outputs = [node for call in calls for node in call.outputs]
    return x.producer.node.id not in failed.process.graph.descendants(outputs)


def _swapped_sizes(failed: FailedOperation, size: _InputSize, x: Operand) -> Mismatch | None:
    """The layer outputs the size that it is given, and takes the size that the next one takes."""
    where, options = size.made_at, size.layer.options
    output = next((name for name in OUTPUT_SIZE_ARGUMENTS if name in options), None)
    if output is None or size.axis >= len(x.shape) or options[output] != x.shape[size.axis]:
        return None
    later = (each for each in failed.process.layers.values() if _is_made_after(each, size.layer))
    next_sizes = [other for each in later if (other := _input_size(failed, each))]
    if not next_sizes or min(next_sizes, key=_line_made).expected != size.expected:
        return None
    first, second = edits.argument_of(where, size.argument, 0), edits.argument_of(where, output, 1)
    if where is None or where.source is None or first is None or second is None:
        return None
    source = where.source
    swap = (
        editing.replace(source, first, source.segment(second)),
        editing.replace(source, second, source.segment(first)),
    )
    return Mismatch(
        where,
        f"{failed.name} is made with {size.argument}={size.expected} and "
        f"{output}={options[output]}, but is given {shape(x.shape)}",
        f"the next layer takes {size.expected}",
        "swap the two sizes",
        [Repair("swap the two sizes", swap, kind="swapped-sizes")],
    )


def _is_made_after(other: Layer, layer: Layer) -> bool:
    """Whether the same function makes it further down."""
    if other.made is None or layer.made is None or other.made.function != layer.made.function:
        return False
    is_later = (other.made.line, other.made.column) > (layer.made.line, layer.made.column)
    return other.made.file == layer.made.file and is_later


def _line_made(size: _InputSize) -> tuple[int, int]:
    made = size.layer.made
    return (made.line, made.column) if made else (0, 0)


def _wrong_size_argument(failed: FailedOperation, size: _InputSize, x: Operand) -> Mismatch | None:
    actual = x.shape[size.axis] if size.axis < len(x.shape) else None
    where = size.made_at
    if actual is None or where is None:
        return None
    origin, _ = size_origin(x.producer, size.axis)
    argument = edits.argument_of(where, size.argument, size.position)
    repairs = []
    if argument is not None and where.syntax and last_name(where.syntax) == size.layer.kind:
        text = size_expression(where, origin, actual)
        repairs = edits.set_argument(where, size.argument, text, size.position)
        definition = edits.definition_of_argument(where, argument)
        # The data's number of features is written once, where the model is made.
        if definition and x.producer.is_input_data() and origin.op not in FLATTENING_OPS:
            where, repairs = definition, []
            if isinstance(definition.syntax, ast.Constant):
                summary = f"set {size.argument} to {actual}"
                repairs = of_kind(
                    size.argument,
                    edits.rewrite(definition.source, definition.syntax, str(actual), summary),
                )
    if activates_nothing(x.producer):
        repairs = []  # a layer is missing before the activation, and its size may be right
    return Mismatch(
        where,
        f"{failed.name} is made with {size.argument}={size.expected}, "
        f"but is given {shape(x.shape)}",
        f"its input has {actual}",
        f"set {size.argument} to {actual}, or change what comes before it",
        as_choices(repairs, other_cause_of_width(failed, x, size.expected, actual)),
        [(None if origin.is_input_data() else origin.where, f"The {actual} come from here")],
    )
