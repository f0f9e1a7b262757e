"""After an edit of a loss or of a model's end, other code reads the output as something else."""

from __future__ import annotations

import re
from collections.abc import Iterator

from suture.core.facets import Facet
from suture.evidence import objectives as kinds
from suture.evidence.facets.gradient_flow import gradient_flow
from suture.evidence.heads import LINEAR
from suture.evidence.objectives import Objective, objectives
from suture.evidence.process import Process
from suture.fix.proposal import Proposal
from suture.rules.losses.helpers.output_readers import Readers, keeps_the_order, output_readers

_MEANING_OF_OUTPUT = re.compile(r"loss|entropy|softmax|sigmoid|relu|tanh|logits", re.IGNORECASE)
_BOUNDED = re.compile(r"sigmoid|tanh|softmax", re.IGNORECASE)
_OVER_CLASSES = {"argmax", "max", "topk", "top_k", "softmax", "log_softmax"}
_UNDOES_A_SCALING = {"a factor", "exp", "expm1", "pow", "atanh", "mul", "inverse_transform"}
_OF_LOGITS = {"a test of the sign", "a divisor", "sign", "exp", "logsumexp", "reduce_logsumexp"}
_NEEDS_A_RANGE = {
    "sqrt",
    "log",
    "logit",
    "acos",
    "bernoulli",
    "poisson",
    "a threshold",
    "a divisor",
}
_SHOWS = {"print", "tolist", "item", "format", "str", "max", "topk", "top_k", "sort", "a column"}
_SHOWS |= {"allclose", "assert_allclose", "assert_close", "update_state", "update"}
_OF_SCORES = {"softmax", "log_softmax", "sigmoid", "exp", "a test of the sign"}
_OF_PROBABILITIES = {"a threshold", "round", "rint", "log", "multinomial", "bernoulli", "choice"}
_OF_PROBABILITIES |= {"mean", "sum", "min", "ravel", "a factor"}


def doubts(proposal: Proposal) -> Iterator[str]:
    tokens = proposal.added | proposal.removed
    is_about_meaning = any(map(_MEANING_OF_OUTPUT.search, tokens))
    if proposal.subject != "losses" or not (
        is_about_meaning or proposal.has_changed(Facet.WEIGHTS)
    ):
        return
    trained = [each for each in proposal.last.derived(objectives) if each.trains]
    is_unbounded = any(_BOUNDED.fullmatch(t) or t.lower() == "relu" for t in proposal.removed)
    for objective in trained:
        if objective.head is not None:
            readers = output_readers(proposal.last, objective, objective.head)
            yield from _other_reading(objective, objective.head.activation, readers)
            if proposal.resized and "a column" in readers.operations:
                yield "other code takes the outputs by their positions, so the labels may be wrong"
            if is_unbounded and objective.family == kinds.DISTANCE:
                yield from _unscaled_labels(readers)
            if proposal.finding.rule == "logits-mixup" and proposal.has_changed(Facet.PREDICTIONS):
                yield from _unknown_reading(objective.head.activation, readers)
    if _activations(proposal.before) - _activations(proposal.after) > max(len(trained), 1):
        yield "the same code gives another part of the model its activation, which it would lose"


def _other_reading(objective: Objective, activation: str, readers: Readers) -> Iterator[str]:
    used, wrong = readers.operations, set()
    if objective.width == 1 and objective.family == kinds.BINARY:
        wrong |= used & _OVER_CLASSES
    if objective.family in (kinds.SPARSE, kinds.ONE_HOT):
        wrong |= used & {"sigmoid"}
    if objective.family == kinds.BINARY or activation in ("softmax", "sigmoid"):
        wrong |= used & {"softmax", "log_softmax"}
    if activation == "softmax":
        wrong |= used & {"categorical"}  # TensorFlow and Keras sample from logits
    if activation in ("softmax", "sigmoid"):
        wrong |= used & _OF_LOGITS
    if activation == "sigmoid":
        wrong |= used & {"sigmoid"}
    if activation == LINEAR and objective.expects == kinds.LOGITS:
        wrong |= used & {"exp", "log", "round", "multinomial", "bernoulli", "a threshold"}
    if wrong:
        yield f"other code applies {min(wrong)} to the output, as if the model were of another kind"


def _unscaled_labels(readers: Readers) -> Iterator[str]:
    if undoing := readers.operations & _UNDOES_A_SCALING:
        yield f"other code applies {min(undoing)} to the output, so the labels may lack a scaling"
    elif bounded := readers.operations & _NEEDS_A_RANGE:
        yield f"other code applies {min(bounded)} to the output, and may count on its range"


def _unknown_reading(activation: str, readers: Readers) -> Iterator[str]:
    """The output now means something else, so each use has to be known to suit that."""
    known = _OF_PROBABILITIES if activation in ("softmax", "sigmoid") else _OF_SCORES
    for operation in sorted(readers.operations):
        if not (keeps_the_order(operation) or operation in known | _SHOWS):
            yield f"other code applies {operation} to the output, and may count on it as it was"


def _activations(process: Process) -> int:
    """How many softmaxes, sigmoids and tanhs lie before the first backward pass."""
    first = process.derived(gradient_flow).passes[:1]
    nodes = (process.graph[number] for each in first for number in each.analysis.ancestors)
    return sum(bool(_BOUNDED.fullmatch(node.op)) for node in nodes)
