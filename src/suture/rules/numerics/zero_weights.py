"""Layers that start at zero stay there, and the model gives the same output for every input.

A layer's gradient passes through the weights of the next one, and is proportional to its own input.
With two layers of zeros in a row neither ever gets any, so only the last bias learns. A single
layer of zeros, as in LoRA or at the end of a residual branch, starts to move at once and is left
alone.

## Faulty

```python
import keras
import numpy as np
from keras.layers import Dense

x = np.random.rand(64, 4)
model = keras.Sequential([keras.Input((4,))])
model.add(Dense(8, activation="relu", kernel_initializer="zeros"))
model.add(Dense(1, kernel_initializer="zeros"))
model.compile("adam", "mse")
model.fit(x, x[:, 0], batch_size=8, verbose=0)
```

## Repaired

```python
import keras
import numpy as np
from keras.layers import Dense

x = np.random.rand(64, 4)
model = keras.Sequential([keras.Input((4,))])
model.add(Dense(8, activation="relu"))
model.add(Dense(1))
model.compile("adam", "mse")
model.fit(x, x[:, 0], batch_size=8, verbose=0)
```
"""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass

from suture.core.edit import Repair
from suture.core.facets import Facet, gains
from suture.core.finding import Finding, Severity, Stage
from suture.core.phrases import count
from suture.edits import editing
from suture.evidence.heads import constructor_place
from suture.evidence.loss_curves import curves
from suture.evidence.phases import phases
from suture.evidence.places import Place, place
from suture.evidence.process import Process
from suture.evidence.scopes import scope_of
from suture.probe.evidence.dataflow import Weight
from suture.probe.evidence.stability import ZeroKernels
from suture.probe.evidence.training import LateGradient
from suture.proofs.permits import OTHER_PREDICTIONS
from suture.proofs.training import prove_loss_falls
from suture.proofs.trial import Trial, Unproved
from suture.rules.numerics.helpers.learning_rates import rate_of
from suture.rules.rule import Rule
from suture.source.syntax import last_name

# A layer behind one layer of zeros gets its first gradient in the second step, so wait for a third.
_MIN_STEPS = 3
# A single layer of zeros is usual, and starts to move at once.
_MIN_LAYERS = 2
_FILLING_CALLS = ("zeros_", "zero_", "constant_", "fill_")


@dataclass(frozen=True)
class ZeroLayers:
    """`places` are where the layers are made, in the order of the source."""

    places: tuple[Place, ...]


def find(process: Process) -> Iterator[Finding[ZeroLayers]]:
    kernels = _kernels_stuck_at_zero(process)
    known_places = filter(None, (_where_made(process, kernel) for kernel in kernels))
    places = sorted(known_places, key=lambda where: where.location)
    if len(kernels) >= _MIN_LAYERS and places:
        yield RULE.finding(
            Severity.WARNING,
            (_filling_call(places[0]) or places[0]).location,
            f"the weights of {count(len(kernels), 'layer')} start at zero, and get no gradient",
            help="start them at random values, as the default initialisers do",
            weights=process.weight_names([kernel.id for kernel in kernels]),
            scope=scope_of(process, *kernels),
            details=ZeroLayers(tuple(places)),
        )


def _kernels_stuck_at_zero(process: Process) -> list[Weight]:
    """The weights with two axes or more that lead to a loss, and stay all zeros in training."""
    numbers = _zero_after_fit(process) | _zero_in_every_pass(process)
    numbers -= {number for revived in process.all(LateGradient) for number in revived.weights}
    weights = [process.weights[number] for number in sorted(numbers)]
    # The biases of Keras's attention have an axis for the heads.
    return [w for w in weights if len(w.shape or ()) > 1 and not w.name.endswith("bias")]


def _zero_after_fit(process: Process) -> set[int]:
    found: set[int] = set()
    for curve in process.derived(curves):
        phase, rate = curve.phase, rate_of(process, curve)
        if phase is None or curve.steps[-1] < _MIN_STEPS or (rate and rate.peak == 0):
            continue
        used = process.graph.weights_among(node for each in phase.passes for node in each.live)
        for zeros in process.all(ZeroKernels):
            if zeros.site == curve.site:
                found |= used.intersection(zeros.weights)
    return found


def _zero_in_every_pass(process: Process) -> set[int]:
    """The weights whose values and gradients were all zeros throughout a phase's recorded steps."""
    found: set[int] = set()
    for phase in process.derived(phases):
        if len(phase.passes) < _MIN_STEPS or len(phase.updates) < _MIN_STEPS:
            continue
        zero_by_pass = [
            {g.weight for g in each.backward.gradients if g.size == 0 and g.weight_size == 0}
            for each in phase.passes
        ]
        found |= set.intersection(*zero_by_pass)
    return found


def _where_made(process: Process, weight: Weight) -> Place | None:
    layer = process.layers.get(weight.layer)
    if layer is not None and not layer.user_defined:
        return constructor_place(process, layer)
    return place(process.sources, weight.made) if weight.made else None


def _filling_call(layer_place: Place) -> Place | None:
    """In PyTorch, the first call in the layer's file that could have written the zeros."""
    source = layer_place.source
    if source is None:
        return None
    for call in source.nodes(ast.Call):
        if last_name(call) in _FILLING_CALLS and "bias" not in source.segment(call):
            return Place(source.location(call), source, call)
    return None


def repairs(finding: Finding[ZeroLayers], process: Process) -> Iterator[Repair]:
    edits = []
    for where in dict.fromkeys(finding.details.places):
        source, call = where.source, where.syntax
        if source is None or not isinstance(call, ast.Call):
            return
        given = [argument for argument in call.keywords if argument.arg == "kernel_initializer"]
        if not given:
            return
        edits.append(editing.remove_argument(source, call, given[0]))
    choice = "one of these layers may be meant to start at zero"
    yield Repair("use the default initialiser", tuple(edits), choice=choice)


def prove(trial: Trial[ZeroLayers]) -> str:
    if _kernels_stuck_at_zero(trial.after):
        raise Unproved("some weights still stay at zero")
    return prove_loss_falls(trial, "no layer's weights stay at zero")


RULE: Rule[ZeroLayers] = Rule(
    "zero-weights",
    Stage.TRAIN,
    __doc__,
    in_run=find,
    repairs=repairs,
    proof=prove,
    may_change=OTHER_PREDICTIONS + gains(Facet.TRAINED),
)
