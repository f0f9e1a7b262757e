"""The direction of a monitored value is judged from source alone."""

import pytest

from suture.rules.saving.monitor_direction import find_in_source
from suture.source.files import Source

IMPORTS = """import keras, transformers
from lightning.pytorch.callbacks import EarlyStopping, ModelCheckpoint
watched = "val/acc"
"""


def remedies(call):
    return [finding.help for finding in find_in_source(Source("train.py", IMPORTS + call))]


@pytest.mark.parametrize(
    ("call", "right"),
    [
        ("keras.callbacks.ModelCheckpoint(path, save_best_only=True, mode='max')", 'mode="min"'),
        ("keras.callbacks.ReduceLROnPlateau(monitor='val_auc', mode='min')", 'mode="max"'),
        ("ModelCheckpoint(monitor=watched)", 'mode="max"'),
        ("EarlyStopping(monitor='val_loss', mode='max')", 'mode="min"'),
        ("transformers.TrainingArguments(metric_for_best_model='wer')", "greater_is_better=False"),
    ],
)
def test_the_worst_value_is_taken_for_the_best(call, right):
    assert remedies(call) == [f"pass `{right}`"]


@pytest.mark.parametrize(
    "call",
    [
        "keras.callbacks.EarlyStopping(monitor='val_accuracy')",
        "keras.callbacks.ModelCheckpoint(path, monitor='val_loss', mode='max')",
        "ModelCheckpoint(monitor=watched, mode='max')",
        "ModelCheckpoint(monitor=watched, mode=config.mode)",
        "ModelCheckpoint(monitor=watched, **options)",
        "ModelCheckpoint(monitor=watched, save_top_k=-1)",
        "EarlyStopping(monitor='neg_loss', mode='max')",
        "EarlyStopping(monitor='iou_loss')",
        "EarlyStopping(monitor='val/acc_gap')",
        "ModelCheckpoint(monitor=watched, filename='worst')",
        "transformers.TrainingArguments(metric_for_best_model='eval_loss')",
        "transformers.TrainingArguments(metric_for_best_model='wer', greater_is_better=False)",
        "my_callbacks.EarlyStopping(monitor='val_acc')",
    ],
)
def test_a_right_or_unknown_direction_is_left_alone(call):
    assert remedies(call) == []
