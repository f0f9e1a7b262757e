"""The loss takes logits and gets probabilities, or the other way round.

A loss that takes logits applies softmax or sigmoid itself. After a second one the predictions can
never be confident, and the loss levels off early. A loss that takes probabilities clips raw scores
to the range from 0 to 1, or refuses them. `NLLLoss` and `KLDivLoss` take log-probabilities.

On TensorFlow, Keras can often get the logits back from its own softmax or sigmoid. Then
`from_logits=True` does no harm there, and gives a note.

`suture fix` removes a softmax if the rest of the script only takes the largest output. If the
script also reads or exports the probabilities, the softmax stays and the loss gets their logarithm.

## Faulty

```python
import torch
from torch import nn

x, labels = torch.randn(64, 4), torch.arange(64) % 3
model = nn.Sequential(nn.Linear(4, 3), nn.Softmax(dim=1))
optimiser = torch.optim.SGD(model.parameters(), lr=0.1)
nn.CrossEntropyLoss()(model(x), labels).backward()
optimiser.step()
```

## Repaired

```python
import torch
from torch import nn

x, labels = torch.randn(64, 4), torch.arange(64) % 3
model = nn.Sequential(nn.Linear(4, 3))
optimiser = torch.optim.SGD(model.parameters(), lr=0.1)
nn.CrossEntropyLoss()(model(x), labels).backward()
optimiser.step()
```
"""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass

from suture.core.edit import Edit, Repair, of_kind
from suture.core.facets import Facet, gains
from suture.core.finding import Finding, Related, Severity, Stage
from suture.edits import editing
from suture.edits.training_flags import TRAINING_FLAG, own_flag, pass_training
from suture.evidence.heads import LINEAR, Head
from suture.evidence.loss_curves import objective_failed_to_learn
from suture.evidence.objectives import (
    BINARY,
    DIVERGENCE,
    LOG_PROBABILITIES,
    LOGITS,
    ONE_HOT,
    PROBABILITIES,
    SPARSE,
    Objective,
    objectives,
)
from suture.evidence.places import place
from suture.evidence.process import Process
from suture.evidence.scopes import scope_of
from suture.frameworks.errors import losses as wordings
from suture.probe.evidence.losses import LossCall
from suture.proofs.permits import OTHER_LOSS, OTHER_WEIGHTLESS_LAYERS
from suture.proofs.training import prove_loss_falls
from suture.proofs.trial import Trial
from suture.rules.losses.helpers.expression_edits import (
    Edits,
    call_at,
    call_method,
    expression_at,
    if_editable,
)
from suture.rules.losses.helpers.label_mismatch import without_mismatch
from suture.rules.losses.helpers.layer_edits import set_activation
from suture.rules.losses.helpers.loss_edits import (
    loss_arguments,
    remove_loss_option,
    set_loss_option,
    use_loss,
)
from suture.rules.losses.helpers.output_readers import Readers, output_readers
from suture.rules.rule import Rule
from suture.source.loops import ancestors_in_scope
from suture.source.names import assigned_value, qualified_name
from suture.source.syntax import call_argument, last_name

_PROBABILITY_ACTIVATIONS = ("softmax", "sigmoid")
# ReLU or tanh before a loss that takes logits can work. It is a warning only if the loss ends above
# this share of the loss of the best constant prediction.
_POOR_FIT = 0.4
# This keeps the logarithm of a probability that has rounded to 0 finite.
_SMALLEST_PROBABILITY = "1e-12"


@dataclass(frozen=True)
class Mixup:
    objective: Objective
    head: Head


def find(process: Process) -> Iterator[Finding[Mixup]]:
    for objective in without_mismatch(process):
        head = objective.head
        if head is None:
            continue
        severity = _severity(process, objective, head)
        if severity is None:
            continue
        is_linear = head.activation == LINEAR
        if is_linear or severity is Severity.NOTE or head.place is None:
            blamed = objective.chosen
        else:
            blamed = head.place
        expectation = f"{objective.title} takes {objective.expects}"
        related = objective.related_location(blamed, expectation)
        if not related and head.place and head.place.location.line != blamed.location.line:
            related = (Related(head.place.location, "The model ends here"),)
        given = "raw scores" if is_linear else f"the output of {head.title}"
        yield RULE.finding(
            severity,
            blamed.location,
            f"{expectation}, but gets {given}",
            help=_remedy(objective, head),
            related=related,
            crash=objective.crashed or process.raised(wordings.BCE_INPUT_RANGE) is not None,
            scope=scope_of(process, objective),
            details=Mixup(objective, head),
        )


def _severity(process: Process, objective: Objective, head: Head) -> Severity | None:
    """None if the last activation suits the loss."""
    activation = head.activation
    if objective.expects == LOGITS:
        if activation in _PROBABILITY_ACTIVATIONS:
            is_harmless = _keras_recovered_logits(process, objective, head)
            return Severity.NOTE if is_harmless else Severity.ERROR
        if activation in ("relu", "tanh"):
            fits_poorly = objective_failed_to_learn(process, objective, share=_POOR_FIT)
            return Severity.WARNING if fits_poorly else Severity.NOTE
    elif objective.expects == PROBABILITIES:
        if activation in (LINEAR, "tanh", "logsoftmax", "logsigmoid"):
            return Severity.ERROR
        if activation == "relu":
            return Severity.ERROR if objective.crashed else Severity.WARNING
    elif objective.expects == LOG_PROBABILITIES:
        # Without a reduction, `nll_loss` is also a way to pick one value from each row.
        picks_values = objective.family == SPARSE and objective.option("reduction") == "none"
        if activation in (LINEAR, "relu", "tanh", *_PROBABILITY_ACTIVATIONS) and not picks_values:
            return Severity.ERROR
    return None


def _keras_recovered_logits(process: Process, objective: Objective, head: Head) -> bool:
    """Whether a loss inside this one was given the values from before the activation."""
    if objective.call is None:
        return False
    nested_calls = {objective.call.id}
    for call in sorted(process.all(LossCall), key=lambda call: call.id):
        if call.inside in nested_calls:
            nested_calls.add(call.id)
            ancestors = process.graph.ancestors([call.output])
            if ancestors and head.node.id not in ancestors:
                return True
    return False


def _probability_activation(objective: Objective) -> str:
    return "sigmoid" if objective.family == BINARY else "softmax"


def _remedy(objective: Objective, head: Head) -> str:
    is_keras = objective.framework == "keras"
    if objective.expects == LOG_PROBABILITIES:
        remedy = "end the model with log_softmax"
        if objective.family == SPARSE:
            remedy += ", or use cross_entropy"
    elif objective.expects == LOGITS:
        remedy = f"leave the {head.title} out while training"
        if is_keras and head.activation in _PROBABILITY_ACTIVATIONS:
            remedy += ", or drop `from_logits=True`"
    else:
        remedy = f"end the model with {_probability_activation(objective)}"
        if head.activation == LINEAR:
            remedy += (
                ", or pass `from_logits=True`" if is_keras else ", or use the loss with logits"
            )
    return remedy


def repairs(finding: Finding[Mixup], process: Process) -> Iterator[Repair]:
    objective, head = finding.details.objective, finding.details.head
    if _depends_on_mode(head):
        for repair in if_editable("run the model in training mode", _pass_mode, process, head):
            yield Repair(
                repair.summary,
                repair.edits,
                may_change=gains(Facet.TRAINING_MODES),
                kind="training-mode",
            )
    elif objective.expects == LOGITS:
        yield from _repairs_for_logits(process, objective, head)
    elif objective.expects == PROBABILITIES:
        yield from _repairs_for_probabilities(process, objective, head)
    elif head.activation == "softmax":
        readers = output_readers(process, objective, head)
        if readers.need_values and not readers.apply_activation:
            yield from _take_logarithm(objective, readers)
        else:
            yield from _end_with(process, head, "log_softmax")
    elif head.activation == LINEAR and objective.family in (SPARSE, ONE_HOT):
        yield from _add_activation(process, objective, head, "log_softmax", "cross_entropy")


def _repairs_for_logits(process: Process, objective: Objective, head: Head) -> Iterator[Repair]:
    """Those that keep the model's output come first, since the rest of the script may use it."""
    yield from of_kind("logits", if_editable("pass the logits", _pass_logits, objective, head))
    gives_probabilities = head.activation == _probability_activation(objective)
    readers = output_readers(process, objective, head)
    is_taken_for_logits = readers.apply_activation or _applies_activation_later(objective, head)
    if gives_probabilities and not is_taken_for_logits:
        if objective.framework == "keras":
            summary = "tell the loss that it gets probabilities"
            yield from of_kind(
                "output", if_editable(summary, remove_loss_option, objective, "from_logits")
            )
        elif objective.framework == "torch" and objective.family == BINARY:
            yield from _switch_loss(objective, "binary_cross_entropy")
    summary = f"leave the {head.activation} out"
    removal = list(of_kind("output", if_editable(summary, set_activation, process, head, None)))
    if head.activation not in _PROBABILITY_ACTIVATIONS:
        yield from removal
        return
    if removal and (readers.apply_activation or not readers.need_values):
        yield from removal
    elif gives_probabilities and head.activation == "softmax" and not readers.apply_activation:
        yield from _take_logarithm(objective, readers)


def _take_logarithm(objective: Objective, readers: Readers) -> list[Repair]:
    """The logarithms of a softmax are logits with that softmax, so the model can stay as it is."""
    summary = "keep the probabilities, and give the loss their logarithm"
    return of_kind("logarithm", if_editable(summary, _logarithm_edits, objective, readers))


def _logarithm_edits(objective: Objective, readers: Readers) -> Edits:
    source, output, _ = loss_arguments(objective)
    arguments = {output: source}
    arguments.update((node, file) for file, node in map(expression_at, readers.losses))
    edits: list[Edit] = []
    for node, file in arguments.items():
        if objective.framework == "torch":
            edits += call_method(file, node, f"clamp_min({_SMALLEST_PROBABILITY}).log()")
        elif objective.framework == "tensorflow":
            log, imports = editing.name_with_import(file, "tensorflow.math.log", node)
            text = f"{log}({editing.operand_text(file, node)} + {_SMALLEST_PROBABILITY})"
            edits += [editing.replace(file, node, text), *imports]
        else:
            raise editing.Uneditable("a Keras loss has `from_logits` for this")
    return tuple(dict.fromkeys(edits))


def _depends_on_mode(head: Head) -> bool:
    """Whether the activation is under a test such as `if not training`, and so is for inference."""
    if head.place is None or head.place.source is None or head.place.syntax is None:
        return False
    around = ancestors_in_scope(head.place.source, head.place.syntax)
    tests = [outer.test for outer in around if isinstance(outer, (ast.If, ast.IfExp))]
    return any(TRAINING_FLAG.fullmatch(last_name(node)) for t in tests for node in ast.walk(t))


def _pass_mode(process: Process, head: Head) -> Edits:
    """Pass the model's flag for training where the loss's call of the model leaves it out."""
    flag = own_flag(process, head.node.site)
    model_call = list(process.calls_around(head.node.call))[-1:]
    if not flag or not model_call or model_call[0].site is None:
        raise editing.Uneditable("the model takes no flag for its mode")
    name = process.layer_name(model_call[0].layer).rpartition(".")[2]
    source, call = call_at(place(process.sources, model_call[0].site, name))
    if len(call.args) != 1 or call_argument(call, flag) or last_name(call) != name:
        raise editing.Uneditable("the call may set the mode already")
    return (pass_training(source, call, flag),)


def _repairs_for_probabilities(
    process: Process, objective: Objective, head: Head
) -> Iterator[Repair]:
    activation = _probability_activation(objective)
    if head.activation != LINEAR:
        yield from _end_with(process, head, activation)
    elif objective.framework != "keras":
        loss = "binary_cross_entropy_with_logits"
        yield from _add_activation(process, objective, head, activation, loss)
    elif objective.family == DIVERGENCE:  # it has no `from_logits`
        yield from _end_with(process, head, activation)
    elif _applies_activation_later(objective, head):
        yield from _set_from_logits(objective)
        yield from _end_with(process, head, activation)
    else:
        yield from _end_with(process, head, activation)
        yield from _set_from_logits(objective)


def _add_activation(
    process: Process, objective: Objective, head: Head, activation: str, loss: str
) -> Iterator[Repair]:
    """Use the loss that includes the activation, unless other code counts on the model for it."""
    readers = output_readers(process, objective, head)
    if not readers.assume_activation:
        yield from _switch_loss(objective, loss)
    elif not readers.apply_activation:
        yield from _end_with(process, head, activation)


def _end_with(process: Process, head: Head, activation: str) -> list[Repair]:
    summary = f"end the model with {activation}"
    return of_kind("output", if_editable(summary, set_activation, process, head, activation))


def _switch_loss(objective: Objective, name: str) -> list[Repair]:
    return of_kind("output", if_editable(f"use {name}", use_loss, objective, name))


def _set_from_logits(objective: Objective) -> list[Repair]:
    summary = "tell the loss that it gets logits"
    return of_kind(
        "output", if_editable(summary, set_loss_option, objective, "from_logits", "True")
    )


def _applies_activation_later(objective: Objective, head: Head) -> bool:
    """Whether the script calls softmax or sigmoid below the model's end, as if it gave logits."""
    source = objective.chosen.source
    if source is None:
        return False
    head_syntax = head.place.syntax if head.place else None
    head_line = getattr(head_syntax, "lineno", 0)
    return any(
        last_name(call) in _PROBABILITY_ACTIVATIONS and call.lineno > head_line
        for call in source.nodes(ast.Call)
    )


def _pass_logits(objective: Objective, head: Head) -> Edits:
    """Where the loss takes `softmax(logits)`, as such or by a name, pass it `logits` instead."""
    source, output, _ = loss_arguments(objective)
    is_inline = head.place is not None and output is head.place.syntax
    # A tensor's method has no qualified name, and its first argument is an axis.
    match output:
        case ast.Call(function, [given, *_]) if is_inline and qualified_name(source, function):
            return (editing.replace(source, output, source.segment(given)),)
    value = assigned_value(source, output)
    is_the_activation = head.place is not None and value is head.place.syntax
    if is_the_activation and isinstance(output, ast.Name) and isinstance(value, ast.Call):
        logits = value.args[0] if value.args else None
        if isinstance(logits, ast.Name) and logits.id != output.id:
            return (editing.replace(source, output, logits.id),)
    raise editing.Uneditable("the logits have no name")


def prove(trial: Trial[Mixup]) -> str:
    # A repair may have switched the loss, so its name has to come from the repaired run.
    after = [each for each in trial.after.derived(objectives) if each.expects]
    if len(after) == 1 and after[0].head is not None:
        return prove_loss_falls(trial, f"{after[0].title} now receives {after[0].expects}")
    return prove_loss_falls(trial, "the loss and the last activation no longer conflict")


RULE: Rule[Mixup] = Rule(
    "logits-mixup",
    Stage.TRAIN,
    __doc__,
    in_run=find,
    errors=(
        wordings.BCE_INPUT_RANGE,
        wordings.CUDA_BCE_INPUT_ASSERTION,
        wordings.FROM_LOGITS_AFTER_ACTIVATION,
    ),
    repairs=repairs,
    proof=prove,
    may_change=OTHER_WEIGHTLESS_LAYERS + OTHER_LOSS + gains(Facet.PROBABILITIES),
)
