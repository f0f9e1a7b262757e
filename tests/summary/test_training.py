"""What the summary says of training and evaluation, in each kind of loop."""

import math

import pytest
from support.environments import case

from suture.evidence.process import Process
from suture.evidence.summary import summarise
from suture.evidence.summary.types import Input, Rate
from suture.probe.evidence.process import Ended
from suture.report import render

OLD = ("tf2.8", "tf2.1")
LOOP = """
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

x, y = torch.randn(200, 4), torch.randint(2, (200,))
train = DataLoader(TensorDataset(x[:160], y[:160]), batch_size=8)
model = nn.Sequential(nn.Linear(4, 8).requires_grad_(False), nn.ReLU(), nn.Linear(8, 2))
optimiser = torch.optim.AdamW(model.parameters())
step = 0
for epoch in range(7):
    model.train()
    for a, b in train:
        step += 1
        optimiser.param_groups[0]["lr"] = 0.01 * min(step / 50, 50 / step)
        optimiser.zero_grad()
        nn.functional.cross_entropy(model(nn.Flatten()(a[:, None])), b).backward()
        optimiser.step()
    model.eval()
    with torch.no_grad():
        for a in x[160:].split(10):
            model(a)
model(x)
"""
GAN_WITH_A_TEACHER = """
import torch
from torch import nn

def make(width):
    return nn.Sequential(nn.Linear(2, 8), nn.ReLU(), nn.Linear(8, width))

generator, critic, teacher = make(2), make(1), make(2).eval()
generating = torch.optim.Adam(generator.parameters())
judging = torch.optim.SGD(critic.parameters(), lr=0.01)
for step in range(12):
    noise = torch.randn(8, 2)
    with torch.no_grad():
        real, fake = teacher(noise), generator(noise)
    judging.zero_grad()
    (critic(fake) - critic(real)).sigmoid().mean().backward()
    judging.step()
    if step % 2 == 0:
        generating.zero_grad()
        (-critic(generator(noise))).sigmoid().mean().backward()
        generating.step()
"""
ACCUMULATING = """
import torch

model = torch.nn.Linear(3, 1)
optimiser = torch.optim.SGD(model.parameters(), lr=0.1)
for batches in torch.randn(10, 3, 8, 3):
    optimiser.zero_grad()
    for x in batches:
        (model(x).square().mean() / 3).backward()
    torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimiser.step()
"""
SWEEP = """
import torch

for trial in range(150):
    model = torch.nn.Linear(3, 1)
    optimiser = torch.optim.SGD(model.parameters(), lr=0.1)
    for x in torch.randn(4, 8, 3):
        optimiser.zero_grad()
        model(x).square().mean().backward()
        optimiser.step()
    with torch.no_grad():
        model.eval()(x)
"""
BY_HAND = """
import torch

model = torch.nn.Linear(3, 1)
for step, x in enumerate(torch.randn(20, 8, 3)):
    model.zero_grad()
    model(x).square().mean().backward()
    with torch.no_grad():
        for weight in model.parameters():
            weight -= 0.1 * weight.grad
        if step % 5 == 0:
            model(x)
"""
COMPILED = """
import torch

model = torch.compile(torch.nn.Sequential(torch.nn.Linear(3, 1)), backend="eager", fullgraph=True)
optimiser = torch.optim.SGD(model.parameters(), lr=0.1)
for step, x in enumerate(torch.randn(300, 8, 3)):
    optimiser.zero_grad()
    model.train()(x).square().mean().backward()
    optimiser.step()
    if step % 100 == 99:
        with torch.no_grad():
            model.eval()(x)
"""
FIT = """
import numpy as np
import keras

x, y = np.random.rand(80, 3).astype("float32"), np.random.rand(80, 1).astype("float32")
layers = [keras.layers.Dense(4), keras.layers.BatchNormalization(), keras.layers.Dense(1)]
model = keras.Sequential(layers)
model.compile(keras.optimizers.SGD(0.01), "mse")
model.fit(x, y, batch_size=10, epochs=3, validation_split=0.25, verbose=0)
model.predict(x, verbose=0)
"""
TAPE = """
import tensorflow as tf

model = tf.keras.Sequential([tf.keras.layers.Dense(1)])
optimiser, x = tf.keras.optimizers.SGD(0.01), tf.random.uniform((8, 3))

{decorator}
def train():
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean(model(x, training=True) ** 2)
    gradients = tape.gradient(loss, model.trainable_variables)
    optimiser.apply_gradients(zip(gradients, model.trainable_variables))

{decorator}
def test():
    return model(x, training=False)

for epoch in range(3):
    for step in range(7):
        train()
    test(), test()

@tf.function
def train_in_a_graph(other):
    for step in tf.range(5):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(model(x, training=True) ** 2)
        gradients = tape.gradient(loss, model.trainable_variables)
        other.apply_gradients(zip(gradients, model.trainable_variables))

train_in_a_graph(tf.keras.optimizers.SGD(0.02))
"""


def summary_of(watched):
    assert not watched.status, watched
    assert not watched.diagnosis.faults, watched
    return watched.diagnosis.summary


def evaluations(summary):
    return [(each.location.line, each.times, each.training_mode) for each in summary.evaluated]


@pytest.mark.parametrize("env", [case(env=env, id="loop") for env in ("torch", "torch2.1")])
def test_a_torch_loop(watch, env):
    summary = summary_of(watch(LOOP, env))
    (trained,) = summary.trained
    assert (trained.optimiser, trained.location.line, trained.steps) == ("AdamW", 9, 140)
    assert (trained.weights, trained.model_weights, trained.frozen) == (2, 4, 2)
    assert trained.rate == Rate(0.01 * (1 / 50), 0.01, 0.01 * (50 / 140))
    (loss,) = summary.losses
    assert (loss.location.line, loss.batches, loss.scaled) == (17, 140, False)
    assert loss.last == pytest.approx(math.log(2), abs=0.3)
    assert [(each.rows, each.batch_size) for each in summary.data] == [(160, 8)]
    assert summary.batch == (Input((8, 4), "float32"),)
    assert evaluations(summary) == [(22, 7, False), (23, 1, False)]
    assert [each.with_gradients for each in summary.evaluated] == [False, True]


LONG_STRETCHES = """
import torch
from torch import nn

model, x = nn.Sequential(nn.Linear(2, 1)), torch.ones(4, 2)
optimiser = torch.optim.SGD(model.parameters(), lr=1e-4)

def train():
    for _ in range(300):
        optimiser.zero_grad()
        model(x).square().mean().backward()
        optimiser.step()
    assert "__call__" not in vars(nn.Linear)

def frozen(x):
    with torch.no_grad():
        return x + 1

for context in (torch.no_grad, torch.inference_mode, lambda: torch.set_grad_enabled(False)):
    train()
    with context():
        model(x)
train()
model.eval()(x)
model.train()
train()
assert torch.jit.script(frozen)(x).sum() == 16
"""


@pytest.mark.parametrize("env", [case(env=env, id="rest") for env in ("torch", "torch2.1")])
def test_layers_rest_in_a_long_stretch_of_training_and_see_the_next_evaluation(watch, env):
    found = evaluations(summary_of(watch(LONG_STRETCHES, env)))
    assert found == [(22, 3, True), (24, 1, False)]


def test_a_batch_from_a_worker_process(watch):
    text = LOOP.replace("batch_size=8", "batch_size=8, num_workers=1").replace("range(7)", "[0]")
    summary = summary_of(watch(text.replace("nn.Flatten()(a[:, None])", "a")))
    assert summary.batch == (Input((8, 4), "float32"),)


def test_the_counts_of_a_killed_run_are_lower_bounds(watch):
    diagnosis = watch(LOOP).diagnosis
    (process,) = diagnosis.processes
    before_the_end = [record for record in process.records if not isinstance(record, Ended)]
    steps = []
    for length in range(0, len(before_the_end), 7):
        summary = summarise(Process(before_the_end[:length], process.sources))
        assert not summary.ended
        steps += [each.steps or 0 for each in summary.trained]
    assert steps == sorted(steps)
    assert 140 / 1.5 < steps[-1] <= 140
    diagnosis.summary = summary
    assert f"at least {steps[-1]} steps" in render(diagnosis, "terminal")


def test_each_model_has_its_line_and_a_teacher_is_not_an_evaluation(watch):
    summary = summary_of(watch(GAN_WITH_A_TEACHER))
    found = {
        each.optimiser: (each.weights, each.model_weights, each.steps) for each in summary.trained
    }
    assert found == {"Adam": (4, 4, 6), "SGD": (4, 4, 12)}
    assert len(summary.losses) == 2
    assert summary.evaluated == ()


KERAS_UNDER_ATTACK = """
import keras, numpy as np
from suture.adversarial import pgd

layers = [keras.layers.Embedding(9, 4, name="words"), keras.layers.Flatten(), keras.layers.Dense(1)]
model = keras.Sequential([keras.Input((3,), dtype="int32"), *layers])
model.compile("adam", "mse")
pgd(model, "words")
model.fit(np.random.randint(9, size=(32, 3)), np.random.rand(32), batch_size=8, verbose=0)
"""
TORCH_UNDER_ATTACK = """
import torch

model = torch.nn.Sequential(torch.nn.Embedding(9, 4), torch.nn.Flatten(), torch.nn.Linear(12, 1))
optimiser = torch.optim.Adam(model.parameters())
for ids in torch.randint(9, (4, 8, 3)):
    optimiser.zero_grad()
    for noise in (0.0, 0.1):
        (model(ids) + noise).square().mean().backward()
    optimiser.step()
"""


@pytest.mark.parametrize("program", [KERAS_UNDER_ATTACK, TORCH_UNDER_ATTACK], ids=["fit", "loop"])
def test_several_passes_on_one_batch_are_not_several_batches(watch, program):
    (trained,) = summary_of(watch(program)).trained
    assert trained.steps == 4 and trained.batches_per_step in (None, 1)


def test_accumulation_and_clipping(watch):
    watched = watch(ACCUMULATING)
    (trained,) = summary_of(watched).trained
    assert (trained.steps, trained.batches_per_step, trained.clipped) == (10, 3, True)
    assert [each.scaled for each in summary_of(watched).losses] == [True]
    assert "10 steps of 3 batches each, clipped; rate 0.1" in render(watched.diagnosis, "terminal")


@pytest.mark.parametrize("env", ["torch", pytest.param("torch2.1", marks=pytest.mark.legacy)])
def test_clipping_in_the_closure_of_a_step(watch, env):
    program = ACCUMULATING.replace("    torch.nn.utils.", "    clip = lambda: torch.nn.utils.")
    (trained,) = summary_of(watch(program.replace("step()", "step(clip)"), env)).trained
    assert trained.clipped


def test_a_sweep_stays_short(watch):
    watched = watch(SWEEP)
    summary = summary_of(watched)
    assert [(each.optimisers, each.steps) for each in summary.trained] == [(150, 600)]
    assert evaluations(summary) == [(12, 150, False)]
    assert len(render(watched.diagnosis, "terminal").splitlines()) <= 10


def test_weights_that_are_updated_by_hand(watch):
    summary = summary_of(watch(BY_HAND))
    assert [(each.optimiser, each.weights) for each in summary.trained] == [("", 2)]
    assert evaluations(summary) == [(12, 4, True)]


def test_a_compiled_model(watch):
    summary = summary_of(watch(COMPILED))
    assert [each.steps for each in summary.trained] == [300]
    assert evaluations(summary) == [(12, 3, False)]


@pytest.mark.parametrize(
    "env", [case(env=env, id="fit") for env in ("tf", "tf-keras", "keras-torch", "keras-jax", *OLD)]
)
def test_keras_fit(watch, env):
    text = FIT.replace("import keras", "from tensorflow import keras") if env in OLD else FIT
    if env == "tf-keras":
        text = FIT.replace("import keras", "import tf_keras as keras")
    summary = summary_of(watch(text, env))
    (trained,) = summary.trained
    assert (trained.optimiser, trained.steps, trained.rate.first) == ("SGD", 18, 0.01)
    assert (trained.weights, trained.model_weights, trained.frozen) == (6, 6, 0)
    assert [(each.rows, each.batch_size) for each in summary.data] == [(60, 10)]
    assert evaluations(summary) == [(9, 3, False), (10, 1, False)]


def test_the_seed_of_a_dropout_is_not_a_weight(watch):
    block = """
class Block(keras.layers.Layer):
    def build(self, shape):
        self.dropout = keras.layers.Dropout(0.1)
    def call(self, x, training=None):
        return self.dropout(x, training=training)
layers = """
    text = FIT.replace("keras.layers.BatchNormalization()", "Block()").replace("layers = ", block)
    (trained,) = summary_of(watch(text, "tf")).trained
    assert (trained.weights, trained.model_weights) == (4, 4)


@pytest.mark.parametrize("decorator", ["", "@tf.function"])
@pytest.mark.parametrize("env", [case(env=env, id="tape") for env in ("tf", "tf2.1")])
def test_a_tape_loop(watch, env, decorator):
    summary = summary_of(watch(TAPE.format(decorator=decorator), env))
    assert [(each.weights, each.steps) for each in summary.trained] == [(2, 21), (2, None)]
    assert evaluations(summary) == [(16, 3, False)]


def test_optimisers_that_take_turns_at_one_rate_are_counted_apart(watch):
    watched = watch("""
        import torch

        rate, x = 0.01, torch.randn(8, 2)
        first, second = torch.nn.Linear(2, 1), torch.nn.Linear(2, 1)
        one = torch.optim.SGD(first.parameters(), rate)
        other = torch.optim.SGD(second.parameters(), rate)
        for step in range(900):
            model, optimiser = (second, other) if step % 9 == 8 else (first, one)
            optimiser.zero_grad()
            model(x).square().mean().backward()
            optimiser.step()
    """)

    assert "800 steps" in str(watched) and "100 steps" in str(watched), str(watched)
