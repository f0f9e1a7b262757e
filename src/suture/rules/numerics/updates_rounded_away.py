"""Weights are stored in 16 bits, and their updates are too small to change them.

In bfloat16 the next number after 1 is 1.0078. Adam moves a weight by about its rate, so the scale
of a normalisation layer stays at exactly 1 for the whole run, and larger weights elsewhere stay put
too. Mixed precision avoids this: it computes in 16 bits, and keeps the weights in float32.

Small weights are compared between the first step and the end of a PyTorch run. A run that is
rehearsed, or that ends in its warm-up, is not judged.

## Faulty

```python
import torch

model = torch.nn.Sequential(torch.nn.LayerNorm(8), torch.nn.Linear(8, 1))
model.to(torch.bfloat16)
optimiser = torch.optim.Adam(model.parameters(), lr=5e-4)
for x in torch.randn(40, 16, 8).to(model[1].weight.dtype):
    optimiser.zero_grad()
    (model(x) - x[:, :1]).square().mean().backward()
    optimiser.step()
```

## Repaired

```python
import torch

model = torch.nn.Sequential(torch.nn.LayerNorm(8), torch.nn.Linear(8, 1))
optimiser = torch.optim.Adam(model.parameters(), lr=5e-4)
for x in torch.randn(40, 16, 8).to(model[1].weight.dtype):
    optimiser.zero_grad()
    (model(x) - x[:, :1]).square().mean().backward()
    optimiser.step()
```
"""

from __future__ import annotations

import ast
from collections.abc import Iterator

from suture.core.finding import Finding, Location, Related, Severity, Stage
from suture.core.phrases import count
from suture.evidence.places import call_stack, place
from suture.evidence.process import Process
from suture.evidence.scopes import scope_of
from suture.probe.evidence.rounding import NarrowWeights
from suture.probe.evidence.stream import Site
from suture.probe.evidence.totals import StepCount
from suture.probe.evidence.training import Optimiser
from suture.rules.rule import Rule
from suture.source.names import assigned_value
from suture.source.syntax import last_name

_MIN_STEPS = 20
_MAX_UNCHANGED = 0.5  # of a weight's elements; a few may come back to their first value by chance
_NARROW = {"bfloat16", "float16", "half"}
_TAKES_A_DTYPE = {"to", "type", "from_pretrained", "from_config", "set_default_dtype"}
# Such an optimiser lets small updates add up, so a weight may rest for a long time.
_COMPENSATES = ("kahan", "stochastic", "compensat")


def find(process: Process) -> Iterator[Finding[None]]:
    records = process.all(NarrowWeights)
    if not records or process.rehearsed:
        return
    narrow = records[-1]
    shares = zip(narrow.weights, narrow.unchanged, strict=True)
    stuck = {weight for weight, share in shares if share > _MAX_UNCHANGED}
    for optimiser in process.all(Optimiser):
        unchanged = stuck.intersection(optimiser.weights)
        steps = _steps_past_warm_up(process, optimiser)
        if not unchanged or steps < _MIN_STEPS or optimiser.site is None or _compensates(optimiser):
            continue
        made = place(process.sources, optimiser.site, optimiser.kind).location
        cast = _cast(process, optimiser.site)
        yield RULE.finding(
            Severity.WARNING,
            cast or made,
            f"in {narrow.dtype}, the updates of {count(len(unchanged), 'weight')} are rounded away",
            label=f"most of their values are the same after {count(steps, 'step')}",
            help="keep the weights in float32, and compute under `torch.autocast`",
            related=(Related(made, "This optimiser updates them"),) if cast else (),
            weights=process.weight_names(unchanged),
            scope=scope_of(process, optimiser),
            details=None,
        )


def _compensates(optimiser: Optimiser) -> bool:
    names = [optimiser.kind, *(name for name, on in optimiser.options.items() if on is not False)]
    return any(word in name.lower() for name in names for word in _COMPENSATES)


def _steps_past_warm_up(process: Process, optimiser: Optimiser) -> int:
    """All the steps of the optimiser, or 0 if its rate was still rising at the end."""
    counts = [each for each in process.all(StepCount) if each.optimiser == optimiser.id]
    rated = [each for each in counts if each.peak_rates]
    peak = max((max(each.peak_rates) for each in rated), default=0)
    if not peak > 0 or all(max(each.peak_rates) != peak for each in rated[:-1] or rated):
        return 0
    return sum(each.steps for each in counts)


def _cast(process: Process, optimiser: Site) -> Location | None:
    """The last cast of a whole model to 16 bits, above the place where the optimiser is made."""
    for site in call_stack(optimiser):
        source = process.sources.get(site.file)
        if source is None:
            continue
        casts = []
        for call in source.nodes(ast.Call):
            given = [*call.args, *(item.value for item in call.keywords)]
            names = {last_name(call)}
            if names <= _TAKES_A_DTYPE:
                names = {last_name(assigned_value(source, each)) for each in given}
            is_of_model = "model" in source.line(call.lineno).lower() or "from_" in last_name(call)
            if call.lineno <= site.line and names & _NARROW and is_of_model:
                casts.append(source.location(call))
        if casts:
            return max(casts)
    return None


RULE = Rule[None]("updates-rounded-away", Stage.TRAIN, __doc__, in_run=find)
