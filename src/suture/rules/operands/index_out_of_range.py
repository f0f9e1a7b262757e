"""An index is out of range for an embedding or a tensor.

An embedding with n rows takes the ids 0 to n - 1. Vocabularies that count from 1, or keep 0 for
padding, need one row more than they have words. The finding is at the embedding, or at the ids if
they are negative or the table is pretrained. Under XLA and on JAX nothing is raised, so the ids
that are given to `fit` are also compared with a model's first layer.

If the script adds tokens to the tokenizer of a `transformers` model, the finding is there, and the
repair resizes the model's embeddings. Any other table is enlarged only when it is exactly one row
short, and keeps row 0 for padding. Anything else may mean that the ids are wrong, which only you
can tell. On a GPU, PyTorch reports the error at a later line, without the index. Ids are then
checked only in the first steps: for a later batch, run once on the CPU.

## Faulty

```python
import torch

words = {"the": 1, "cat": 2, "sat": 3}
table = torch.nn.Embedding(len(words), 4)
table(torch.tensor([1, 2, 3]))
```

## Repaired

```python
import torch

words = {"the": 1, "cat": 2, "sat": 3}
table = torch.nn.Embedding(len(words) + 1, 4)
table(torch.tensor([1, 2, 3]))
```
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass

from suture.core.edit import Repair, as_choices
from suture.core.finding import Finding, Severity, Stage
from suture.core.phrases import shape
from suture.edits.editing import operand_text
from suture.evidence.places import Place
from suture.evidence.process import Process
from suture.evidence.scopes import scope_of
from suture.frameworks.errors import devices
from suture.frameworks.errors import operands as wordings
from suture.probe.evidence.dataflow import Layer
from suture.probe.evidence.training import Fit
from suture.proofs.permits import RESIZED_LAYERS
from suture.rules.operands.helpers import added_tokens
from suture.rules.operands.helpers import operand_edits as edits
from suture.rules.operands.helpers.expressions import is_call_to
from suture.rules.operands.helpers.failed_operation import FailedOperation
from suture.rules.operands.helpers.mismatch import (
    Candidates,
    Mismatch,
    crash_findings,
    prove,
    repairs,
)
from suture.rules.operands.helpers.operand_sources import definitions_of, has_loaded_weights
from suture.rules.operands.helpers.operands import Operand
from suture.rules.operands.helpers.producers import constructor_place
from suture.rules.rule import Rule
from suture.source.syntax import last_name

_ERRORS = (
    wordings.EMBEDDING_INDEX,
    *wordings.NAMED_INDEX_OUT_OF_RANGE,
    *wordings.ONE_HOT_CLASSES,
    *wordings.TOP_K_TOO_LARGE,
)
# Operations that keep every id as it is.
_CAST_OPS = re.compile(r"Cast|Identity|convert_element_type|to|long")
# Operations whose result holds only ids from their input.
_SELECTING_OPS = re.compile(r"getitem|to|long|view|reshape|unsqueeze|clone|contiguous|t|transpose")
# Source text with a negative number as an argument or an item, or with `- 1`.
_MAKES_NEGATIVE = re.compile(r"[=,\[] ?-\d+[\]),]|- ?1\b")
_FACTORIES = {"zeros", "ones", "randn", "rand", "empty", "eye"}
_FACTORIES |= {"Variable", "add_weight", "Parameter"}
# A factory call that lies more expressions than this before a tensor did not give it its size.
_MAX_DEFINITIONS_TO_TABLE = 4


@dataclass(frozen=True)
class _Embedding:
    layer: Layer
    rows_argument: str
    rows: int


@dataclass(frozen=True)
class _FitIds:
    """The array that `fit` was given goes into an embedding unchanged."""

    fit: Fit
    embedding: _Embedding
    largest: float


def find(process: Process) -> list[Finding[Candidates]]:
    found = list(crash_findings(process, RULE, _diagnose)) or list(_on_a_device(process))
    return found or list(_silent_findings(process))


def _as_embedding(layer: Layer | None) -> _Embedding | None:
    if layer is None or "Embedding" not in layer.kind:
        return None
    for argument in ("num_embeddings", "input_dim"):
        rows = layer.options.get(argument)
        if isinstance(rows, int):
            return _Embedding(layer, argument, rows)
    return None


def _diagnose(failed: FailedOperation) -> Mismatch | None:
    if failed.in_loss or not failed.search(*_ERRORS):
        return None
    return _in_embedding_call(failed) or _in_embedding_of_graph(failed) or _in_operation(failed)


def _in_embedding_call(failed: FailedOperation) -> Mismatch | None:
    embedding = _as_embedding(failed.layer)
    if embedding is None or not failed.tensors or failed.tensors[0].value.high is None:
        return None
    ids = failed.tensors[0]
    if (ids.value.low or 0) < 0:
        return Mismatch(
            _source_of_negative_ids(failed, ids),
            f"{failed.name} is given the id {ids.value.low:g}, and ids start at 0",
            help="pad with an id that the table has, and pass it as the padding index",
        )
    largest = max(_largest_id_in_data(ids), _largest_id_in_fits(failed.process, embedding))
    return _table_too_small(failed.process, embedding, int(largest))


def _in_embedding_of_graph(failed: FailedOperation) -> Mismatch | None:
    """In a TensorFlow graph, only the message tells the layer: by its size, and by its name."""
    match = failed.search(wordings.GATHER_INDEX)
    if match is None or int(match["index"]) < 0:
        return None
    embeddings = map(_as_embedding, failed.process.layers.values())
    same_size = [each for each in embeddings if each and each.rows == int(match["size"])]
    if not same_size:
        return None
    named = (each for each in same_size if _is_in_node_name(each.layer, failed.message))
    embedding = next(named, same_size[0])
    largest = max(int(match["index"]), _largest_id_in_fits(failed.process, embedding))
    return _table_too_small(failed.process, embedding, int(largest))


def _is_in_node_name(layer: Layer, message: str) -> bool:
    """A graph node is named after its layer, as in "model/embedding/GatherV2"."""
    return f"/{layer.options.get('name')}" in message


def _ids_given_to_fits(process: Process) -> Iterator[_FitIds]:
    graph, calls = process.graph, process.calls.values()
    for fit in process.all(Fit):
        if len(fit.inputs) != 1 or not fit.inputs[0].whole:
            continue
        largest = fit.inputs[0].high
        model_call = next((call for call in calls if call.layer == fit.model), None)
        if largest is None or model_call is None:
            continue
        for call in calls:
            embedding = _as_embedding(process.layers[call.layer])
            if embedding is None or call.id <= model_call.id or not call.inputs:
                continue
            ancestors = graph.ancestors(call.inputs[:1])
            between = ancestors - graph.ancestors(model_call.inputs)
            is_only_cast = all(_CAST_OPS.fullmatch(graph[node].op) for node in between)
            if is_only_cast and not ancestors.isdisjoint(model_call.inputs):
                yield _FitIds(fit, embedding, largest)


def _largest_id_in_fits(process: Process, embedding: _Embedding) -> float:
    own = (ids for ids in _ids_given_to_fits(process) if ids.embedding.layer is embedding.layer)
    return max((ids.largest for ids in own), default=0)


def _largest_id_in_data(ids: Operand) -> float:
    """The largest id in the batch, or in the data that it was taken from, if those were seen."""
    largest = ids.value.high or 0
    for producer in ids.producer.lineage():
        recorded = producer.node.high if producer.node else None
        largest = max(largest, recorded or 0)
        if not _SELECTING_OPS.fullmatch(producer.op):
            break
    return largest


def _source_of_negative_ids(failed: FailedOperation, ids: Operand) -> Place | None:
    for use in definitions_of(failed, ids):
        if _MAKES_NEGATIVE.search(use.source.segment(use.node)):
            return use.place
    return None


def _table_too_small(process: Process, embedding: _Embedding, largest_id: int) -> Mismatch:
    layer, rows = embedding.layer, embedding.rows
    where = constructor_place(process, layer)
    message = (
        f"{process.layer_name(layer.id)} has {rows} rows, for the ids 0 to {rows - 1}, "
        f"but is given {largest_id}"
    )
    return added_tokens.mismatch(process, layer, where, message) or Mismatch(
        where,
        message,
        f"{embedding.rows_argument} has to be at least {largest_id + 1}",
        "make the table one row larger than the largest id, or map the ids into its range",
        _add_row(process, embedding, where) if where and largest_id == rows else [],
        other_layer=layer,
    )


def _add_row(process: Process, embedding: _Embedding, constructor: Place) -> list[Repair]:
    argument = edits.argument_of(constructor, embedding.rows_argument, 0)
    if argument is None or constructor.source is None or constructor.syntax is None:
        return []
    if last_name(constructor.syntax) != embedding.layer.kind:
        return []
    if has_loaded_weights(process, embedding.layer) or edits.argument_of(constructor, "weights"):
        return []  # the pretrained weights would not fit
    if isinstance(argument, ast.Constant):
        text = str(embedding.rows + 1)
    else:
        text = f"{operand_text(constructor.source, argument)} + 1"
    options = embedding.layer.options
    counts_from_one = options.get("mask_zero") is True or options.get("padding_idx") == 0
    choice = "" if counts_from_one else "the table may be a row short, or the ids one too high"
    return as_choices(edits.set_argument(constructor, embedding.rows_argument, text, 0), choice)


def _in_operation(failed: FailedOperation) -> Mismatch | None:
    if failed.layer is not None or not failed.tensors:
        return None
    tensor = failed.tensors[0]
    if failed.search(*wordings.ONE_HOT_CLASSES):
        message = "one_hot is given classes outside its range"
        if tensor.value.high is not None:
            message += f": {tensor.value.low:g} to {tensor.value.high:g}"
        return Mismatch(None, message, help="classes count from 0 to `num_classes` - 1")

    match = failed.search(*wordings.NAMED_INDEX_OUT_OF_RANGE)
    index = f"index {match['index']}" if match else "k"
    message = f"{index} is out of range for {shape(tensor.shape)}"
    remedy = "indices count from 0, and end one before the size"
    # A table that was made with a size is too small. With data, it is the index that is wrong.
    uses = definitions_of(failed, tensor)[:_MAX_DEFINITIONS_TO_TABLE]
    factory = next((use for use in uses if is_call_to(use.node, _FACTORIES)), None)
    is_indexed_by_tensor = len(failed.tensors) > 1
    if factory is not None and is_indexed_by_tensor:
        return Mismatch(factory.place, message, "this is the table", remedy)
    return Mismatch(None, message, help=remedy)


def _on_a_device(process: Process) -> Iterator[Finding[Candidates]]:
    """A GPU raises at a later line, so look for ids that were too large before their lookup."""
    if process.raised(*devices.AFTER_AN_ASSERTION) is None:
        return
    for call in process.calls.values():
        embedding = _as_embedding(process.layers[call.layer])
        if embedding is None or embedding.layer.user_defined or not call.inputs:
            continue
        ids = process.graph.nodes.get(call.inputs[0])
        if ids is None or ids.high is None or ids.high < embedding.rows:
            continue
        mismatch = _table_too_small(process, embedding, int(ids.high))
        if mismatch.where is not None:
            yield RULE.finding(
                Severity.ERROR,
                mismatch.where.location,
                mismatch.message,
                label=mismatch.label,
                help=mismatch.help,
                crash=True,
                scope=scope_of(process, embedding.layer, ids),
                details=Candidates(tuple(mismatch.repairs)),
            )
        return


def _silent_findings(process: Process) -> Iterator[Finding[Candidates]]:
    """The ids that `fit` was given are too large for an embedding, and nothing was raised."""
    by_layer: dict[int, list[_FitIds]] = {}
    for ids in _ids_given_to_fits(process):
        by_layer.setdefault(ids.embedding.layer.id, []).append(ids)
    for given in by_layer.values():
        embedding = given[0].embedding
        too_large = [ids for ids in given if ids.largest >= embedding.rows]
        if not too_large or embedding.layer.user_defined:  # the user's own class may map the ids
            continue
        mismatch = _table_too_small(process, embedding, int(max(ids.largest for ids in too_large)))
        if mismatch.where is not None:
            yield RULE.finding(
                Severity.ERROR,
                mismatch.where.location,
                mismatch.message,
                label=mismatch.label,
                help=mismatch.help,
                variant="silent",
                scope=scope_of(process, embedding.layer, *(ids.fit for ids in too_large)),
                details=Candidates(tuple(mismatch.repairs)),
            )


RULE: Rule[Candidates] = Rule[Candidates](
    "index-out-of-range",
    Stage.ANY,
    __doc__,
    in_run=find,
    variants=("silent",),
    errors=(
        *_ERRORS,
        devices.INDEX_SELECT_ASSERTION,
        devices.INDEX_ASSERTION,
        *devices.AFTER_AN_ASSERTION,
    ),
    repairs=repairs,
    proof=prove,
    may_change=RESIZED_LAYERS,
)
