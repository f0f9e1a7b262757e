"""A callback takes the worst value of what it monitors for the best.

A checkpoint then keeps the worst epoch, early stopping ends a run that is improving, and
`ReduceLROnPlateau` lowers the rate too soon. Lightning's `mode` is "min" unless it is given, also
for an accuracy. The `Trainer` of `transformers` maximises any metric whose name does not end in
"loss". The right direction is read from the name of the value.

## Faulty

```python
import keras

keep_best = keras.callbacks.ModelCheckpoint(
    "best.keras", monitor="val_loss", mode="max", save_best_only=True
)
```

## Repaired

```python
import keras

keep_best = keras.callbacks.ModelCheckpoint(
    "best.keras", monitor="val_loss", mode="min", save_best_only=True
)
```
"""

from __future__ import annotations

import ast
from collections.abc import Iterator

from suture.core.finding import Finding, Severity, Stage
from suture.rules.rule import Rule
from suture.source.files import Source
from suture.source.names import assigned_value, qualified_name
from suture.source.score_names import is_better_high, is_better_low
from suture.source.syntax import call_argument
from suture.source.tracer import calls_by_name

_CALLBACKS = ("ModelCheckpoint", "EarlyStopping", "ReduceLROnPlateau")
_TRAINER_OPTIONS = ("TrainingArguments", "Seq2SeqTrainingArguments")
_LIGHTNING = ("lightning", "pytorch_lightning")
_KERAS = ("keras", "tensorflow", "tf_keras")
_UNKNOWN = object()


def find_in_source(source: Source) -> Iterator[Finding[None]]:
    if not any(name in source.text for name in (*_CALLBACKS, "metric_for_best_model")):
        return
    calls = source.derived(calls_by_name)
    for name in (*_CALLBACKS, *_TRAINER_OPTIONS):
        for call in calls.get(name, ()):
            if all(item.arg for item in call.keywords):  # `**options` may hold the direction
                yield from _check(source, call, name)


def _check(source: Source, call: ast.Call, kind: str) -> Iterator[Finding[None]]:
    def option(name: str, default: object = None) -> object:
        given = call_argument(call, name)
        try:
            return ast.literal_eval(assigned_value(source, given)) if given else default
        except (ValueError, TypeError):
            return _UNKNOWN

    package = qualified_name(source, call.func).partition(".")[0]
    keyword, high, low = "mode", '"max"', '"min"'
    if package == "transformers":
        keyword, high, low = "greater_is_better", "True", "False"
        monitored = option("metric_for_best_model", "loss")
        maximises = option(keyword, not str(monitored).endswith("loss"))
    elif package in _LIGHTNING and option("save_top_k") not in (0, -1) and len(call.args) < 2:
        monitored = option("monitor")
        maximises = _maximises(option("mode", "min"))
    elif package in _KERAS and len(call.args) <= (1 if kind == "ModelCheckpoint" else 0):
        if kind == "ModelCheckpoint" and option("save_best_only") is not True:
            return
        monitored = option("monitor", "val_loss")
        maximises = _maximises(option("mode"))
    else:
        return
    if not isinstance(monitored, str) or "worst" in source.segment(call).lower():
        return
    if maximises is True and is_better_low(monitored):
        worst, right = "highest", low
    elif maximises is False and is_better_high(monitored):
        worst, right = "lowest", high
    else:
        return
    written = [item for item in call.keywords if item.arg == keyword]
    yield RULE.finding(
        Severity.WARNING,
        source.location(written[0] if written else call),
        f"{kind} takes the {worst} `{monitored}` for the best",
        label="" if written else f"that is the default of `{keyword}`",
        help=f"pass `{keyword}={right}`",
        details=None,
    )


def _maximises(mode: object) -> bool | None:
    return mode == "max" if mode in ("min", "max") else None


RULE = Rule[None]("monitor-direction", Stage.TRAIN, __doc__, in_source=find_in_source)
