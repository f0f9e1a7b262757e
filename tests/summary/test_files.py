"""What the summary says was saved, loaded and exported, and what it says was not reached."""

import json

import pytest

from suture.report import render

TRAINING = """
import torch

model = torch.nn.Sequential(torch.nn.Linear(3, 1))
optimiser = torch.optim.Adam(model.parameters())
for step, x in enumerate(torch.randn(5, 8, 3)):
    optimiser.zero_grad()
    model(x).square().mean().backward()
    optimiser.step()
"""
ROUND_TRIP = (
    TRAINING
    + """\
torch.save({"model": model.state_dict(), "optimiser": optimiser.state_dict()}, "<b>\\x1b[2J.pt")
model.load_state_dict(torch.load("<b>\\x1b[2J.pt")["model"])
torch.jit.trace(model, x)
"""
)
PROJECT = (
    TRAINING
    + """\
import io, pickle
import numpy as np
import tools
from torch import save as store

class Agent:
    def keep(self):
        torch.save(model, "agent.pt")  # not reached
    def save(self):
        torch.save(model, "never named.pt")

def unused():
    torch.save(model, "dead code.pt")

agent = Agent()
np.save("x.npy", x.numpy())
pickle.dumps(x)
torch.save(
    model.state_dict(),
    io.BytesIO(),
)
try:
    torch.save(lambda: 0, "fails.pt")
except Exception:
    pass
tools.called(model)
if step == 1000:
    store(model, "alias.pt")  # not reached
    tools.checkpoint(model)
    agent.keep()
    np.save("x.npy", x.numpy())
    torch.onnx.export(model, (x,), "model.onnx")  # not reached
"""
)
TOOLS = """
import torch

def called(model):
    torch.save(model.state_dict(), "called.pt")

def checkpoint(model):
    write(model.state_dict())

def write(state):
    torch.save(state, "helper.pt")  # not reached

def for_another_script(model):
    torch.save(model, "other.pt")

if __name__ == "__main__":
    torch.save({}, "demo.pt")
"""
KERAS = """
import keras
import numpy as np
import tensorflow as tf

class Plot:
    pass

x = np.random.rand(16, 3).astype("float32")
model = keras.Sequential([keras.Input((3,)), keras.layers.Dense(1)])
model.compile("sgd", "mse")
best = keras.callbacks.ModelCheckpoint("best.keras", save_freq={every})
model.fit(x, x[:, :1], callbacks=[best], verbose=0)
model.save_weights("model.weights.h5")
checkpoint = tf.train.Checkpoint(step=tf.Variable(0))
manager = tf.train.CheckpointManager(checkpoint, "checkpoints", 1)
checkpoint.write("first")
picture = Plot()
picture.save = print
picture.save("plot.png")
if len(x) > 100:
    model.save("model.keras")  # not reached
    manager.save()  # not reached
    model.export("served")  # not reached
"""
LIBRARIES = """
import lightning, torch, transformers

config = transformers.GPT2Config(vocab_size=8, n_positions=8, n_embd=8, n_layer=1, n_head=1)
model = transformers.GPT2LMHeadModel(config)
rows = [{"input_ids": ids, "labels": ids} for ids in torch.randint(8, (16, 4))]
arguments = transformers.TrainingArguments(
    "out", num_train_epochs=2, eval_strategy="epoch", report_to=[], use_cpu=True, disable_tqdm=True,
)
trainer = transformers.Trainer(model, arguments, train_dataset=rows, eval_dataset=rows)
trainer.train()
config.save_pretrained("config")
model.save_pretrained("final")
if not rows:
    model.save_pretrained("never")  # not reached
    trainer.save_model()  # not reached

class Task(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.net = torch.nn.Linear(3, 1)
    def training_step(self, x):
        return self.net(x).square().mean()
    def validation_step(self, x):
        self.net(x)
    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)

loader = torch.utils.data.DataLoader(torch.randn(16, 3), 4)
keeper = lightning.pytorch.callbacks.ModelCheckpoint()
fitter = lightning.Trainer(max_epochs=3, logger=False, enable_progress_bar=False, callbacks=keeper)
fitter.fit(Task(), loader, loader)
if not rows:
    fitter.save_checkpoint("never.ckpt")  # not reached
"""


def marked(**files):
    return {
        (name, number)
        for name, text in files.items()
        for number, line in enumerate(text.splitlines(), 1)
        if line.endswith("# not reached")
    }


def not_reached(watched):
    assert not watched.diagnosis.faults, watched
    places = [each.location for each in watched.diagnosis.summary.not_reached]
    return {(place.file.rpartition("/")[2].removesuffix(".py"), place.line) for place in places}


def test_a_run_claims_no_comparison(watch):
    summary = watch(ROUND_TRIP).diagnosis.summary
    assert [(each.models, each.with_optimiser) for each in summary.saved] == [
        (("Sequential",), True)
    ]
    assert [(each.model, each.path) for each in summary.loaded] == [
        ("Sequential", summary.saved[0].path)
    ]
    assert [(each.format, each.location.line) for each in summary.exported] == [("TorchScript", 12)]
    assert {(each.topic, each.held) for each in summary.checks} == {
        ("loss", True),
        ("saved", None),
        ("saved", True),
        ("resumed", None),
        ("exported", None),
    }


def test_a_rehearsal_says_what_it_compared_and_what_it_cut(rehearse):
    text = render(rehearse(ROUND_TRIP.replace("randn(5,", "randn(500,")).diagnosis, "terminal")
    assert "Sequential and optimiser; reloads to the same predictions;" in text
    assert "; matches the model on " in text
    assert "not checked  training beyond the rehearsed steps" in text
    assert "--rehearse" not in text


def test_a_reload_that_differs_is_not_called_the_same(rehearse):
    shifted = """
class Net(torch.nn.Linear):
    def __init__(self):
        super().__init__(3, 1)
        self.shift = torch.randn(3)
    def forward(self, x):
        return super().forward(x + self.shift)
model = Net()
"""
    text = TRAINING.replace("model = torch.nn.Sequential(torch.nn.Linear(3, 1))", shifted)
    summary = rehearse(text + "torch.save(model.state_dict(), 'net.pt')").diagnosis.summary
    assert [each.held for each in summary.checks if "reload" in each.text] == [False]


@pytest.mark.parametrize("style", ["terminal", "html", "json"])
def test_a_file_name_stays_text(watch, style):
    text = render(watch(ROUND_TRIP).diagnosis, style)
    assert "[2J.pt" in text
    assert "\x1b" not in text
    assert style != "html" or "<b>" not in text


def test_the_json_has_typed_fields_and_no_nan(watch):
    diverged = watch(TRAINING.replace("model(x)", "(model(x) / (step < 2))"))
    summary = json.loads(render(diverged.diagnosis, "json"), parse_constant=pytest.fail)["summary"]
    (trained,), (loss,) = summary["trained"], summary["losses"]
    assert (trained["optimiser"], trained["steps"], trained["location"]["line"]) == ("Adam", 5, 5)
    assert (loss["last"], loss["first_non_finite"]) == (None, 3)
    assert summary["lines"][0]["topic"] == "trained"


def test_only_saves_that_the_code_in_use_leads_to_are_not_reached(watch):
    watched = watch(PROJECT, tools=TOOLS)
    assert not_reached(watched) == marked(train=PROJECT, tools=TOOLS)
    assert [each.failed for each in watched.diagnosis.summary.saved] == [False, True, False]
    for style in ("terminal", "concise", "github", "html"):
        text = render(watched.diagnosis, style)
        assert "; 3 saves and 1 export were not reached" in text


def test_a_save_after_a_crash_is_not_reached(watch):
    text = TRAINING + "1 / 0\ntorch.save(model, 'model.pt')  # not reached\n"
    watched = watch(text)
    assert not_reached(watched) == marked(train=text)
    assert [each.steps for each in watched.diagnosis.summary.trained] == [5]


def test_nothing_is_claimed_once_a_watch_has_failed(watch):
    breaking = "import sys; sys.modules['_suture.probe.pytorch.checkpoints'].path_text = None\n"
    diagnosis = watch(TRAINING + breaking + "torch.save(model, 'model.pt')\n").diagnosis
    assert diagnosis.faults
    assert diagnosis.summary.not_reached == ()


@pytest.mark.parametrize("every", [1, 1000])
def test_keras_saves_and_callbacks(watch, every):
    text = KERAS.format(every=every)
    callback = {("train", 12)} if every == 1000 else set()
    assert not_reached(watch(text)) == marked(train=text) | callback


def test_the_trainer_and_lightning(watch):
    watched = watch(LIBRARIES, "stacks")
    summary = watched.diagnosis.summary
    assert not_reached(watched) == marked(train=LIBRARIES)
    found = [(each.optimiser, each.steps, each.clipped) for each in summary.trained]
    assert found == [("AdamW", 4, True), ("SGD", 12, False)]
    # Lightning also validates once before it trains.
    found = [(each.location.line, each.times, each.training_mode) for each in summary.evaluated]
    assert found == [(11, 2, False), (25, 4, False)]
    # The Trainer gives its optimiser a file of its own.
    found = [(x.location.line, bool(x.models), x.with_optimiser) for x in summary.saved]
    assert found == [(11, True, False), (11, False, True), (13, True, False), (32, True, True)]
