"""The rate of each group of weights, the batches in a step, and Keras on PyTorch."""

import json

import pytest

from suture.evidence.summary.types import Rate
from suture.probe.loss_series import LossSeries
from suture.report import render

LOOP = """
import torch

model = torch.nn.Sequential(*(torch.nn.Linear(3, 3) for _ in range(5)))
groups = [{{"params": layer.parameters(), "lr": rate}} for layer, rate in zip(model, {rates})]
optimiser = torch.optim.SGD(groups)
schedule = torch.optim.lr_scheduler.ExponentialLR(optimiser, 0.5)
for epoch in range(3):
    for i, x in enumerate(torch.randn({batches}, 8, 3)):
        (model.train()(x).square().mean() / 4).backward()
        if {steps}:
            optimiser.step()
            optimiser.zero_grad()
    schedule.step()
    with torch.no_grad():
        model.eval()(x)
    {then}
"""


def trained(watch, rates="[0.1] * 5", batches=4, steps="True", then=""):
    diagnosis = watch(LOOP.format(rates=rates, batches=batches, steps=steps, then=then)).diagnosis
    assert not diagnosis.faults
    summary = json.loads(render(diagnosis, "json"))["summary"]
    return diagnosis.summary.trained[0], summary["lines"][0]["text"]


@pytest.mark.parametrize(
    ("batches", "steps", "each", "text"),
    [
        (8, "i % 4 == 3", 4, "6 steps of 4 batches each;"),
        (10, "i % 4 == 3", None, "6 steps in 30 batches;"),
        (18, "i % 4 == 3 or i == 17", None, "15 steps in 54 batches;"),
        (32, "i % 16 == 0", None, "6 steps in 96 batches;"),
        (12, "epoch or i % 4 == 3", None, "27 steps in 36 batches;"),
        (12, "not epoch or i % 4 == 3", None, "18 steps in 36 batches;"),
    ],
)
def test_steps_have_one_size_only_if_the_whole_run_agrees(watch, batches, steps, each, text):
    training, line = trained(watch, batches=batches, steps=steps)
    assert (training.batches_per_step, training.batches) == (each, 3 * batches)
    assert text in line


def test_optimisers_that_follow_each_other_do_not_claim_all_the_batches(watch):
    then = "if epoch == 0: optimiser = torch.optim.Adam(model.parameters())"
    training, line = trained(watch, then=then)
    assert training.batches is None and "4 steps;" in line


@pytest.mark.parametrize(
    ("rates", "text"),
    [
        ("[0.1] * 5", "; rate 0.1 -> 0.025;"),
        ("[0.004] * 4 + [0.1]", "; rates by group 0.004 -> 0.001 and 0.1 -> 0.025;"),
        ("map(torch.tensor, [0.004] * 4 + [0.1])", "by group 0.004 -> 0.001 and 0.1 -> 0.025"),
        ("[0.02, 0.004, 0.06, 0.1, 0.08]", "5 groups, lowest 0.004 -> 0.001, highest 0.1 -> 0.025"),
    ],
)
def test_each_group_has_its_rate(watch, rates, text):
    training, line = trained(watch, rates)
    assert text in line
    assert len(training.group_rates) == 5 and training.rate.first == pytest.approx(0.1)


def test_a_group_that_is_added_later(watch):
    then = "if epoch == 1: optimiser.add_param_group({'params': model[4].weight, 'lr': 0.3})"
    text = LOOP.format(rates="[0.1]", batches=4, steps="True", then=then)
    (training,) = watch(text.replace("schedule.step()", "")).diagnosis.summary.trained
    assert training.group_rates == (Rate(0.1, 0.1, 0.1), Rate(0.3, 0.3, 0.3))
    assert training.rate == Rate(0.1, 0.3, 0.3)


KERAS = """
import keras, numpy as np

class Custom(keras.Sequential):
    def train_step(self, data):
        self.zero_grad()
        loss = (self(data[0], training=True) - data[1]).square().mean()
        loss.backward()
        self.optimizer.apply([v.value.grad for v in self.trainable_weights], self.trainable_weights)
        return {"loss": loss}

x = np.random.rand(32, 3).astype("float32")
for kind in (keras.Sequential, Custom):
    model = kind([keras.Input((3,)), keras.layers.Dense(1)])
    model.compile("adam", "mse")
    model.fit(x, x[:, :1], batch_size=4, verbose=0)
model = keras.Sequential([keras.Input((3,)), keras.layers.Dense(1)])
model.compile(keras.optimizers.SGD(gradient_accumulation_steps=4), "mse")
model.fit(x, x[:, :1], batch_size=4, verbose=0)
"""


def test_keras_on_torch_has_one_loss_and_one_optimiser_for_each_fit(watch):
    diagnosis = watch(KERAS, "keras-torch").diagnosis
    assert not diagnosis.faults
    summary = diagnosis.summary
    assert [each.location.line for each in summary.losses] == [16, 16, 19]
    assert {each.location.line for each in summary.checks if each.topic == "loss"} == {16, 19}
    assert [(each.optimisers, each.steps) for each in summary.trained] == [(2, 16), (1, 2)]
    assert summary.trained[1].batches_per_step == 4
    assert "sweep" not in render(diagnosis, "terminal")


def test_the_last_batch_is_recorded_whatever_the_length_of_the_run():
    for length in range(1, 500):
        records = []
        series = LossSeries(0, None, records.append, list)
        for _ in range(length):
            series.add(1.0)
        series.flush(final=True)
        series.flush(final=True)
        steps = [step for each in records for step in each.steps]
        assert steps == sorted(set(steps)) and steps[-1] == length
