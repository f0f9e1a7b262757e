"""What `suture prove` lists for an edit that changes a run, and for one that only rewrites it."""

import pytest

from suture.report import review as report

TORCH = """\
import torch
from torch.nn.functional import cross_entropy, relu
from torch.utils.data import DataLoader, TensorDataset

x = torch.randn(640, 4)
y = (x[:, 0] > 0).long()
loader = DataLoader(TensorDataset(x[:512], y[:512]), batch_size=16, shuffle=True)

class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.body, self.head = torch.nn.Linear(4, 8), torch.nn.Linear(8, 2)
        self.act, self.drop = torch.nn.ReLU(), torch.nn.Dropout(0.1)

    def forward(self, x):
        return self.head(self.drop(self.act(self.body(x))))

model = Net()
optimiser = torch.optim.Adam(model.parameters(), lr=0.01)
schedule = torch.optim.lr_scheduler.StepLR(optimiser, 10)
for epoch in range(30):
    model.train()
    for inputs, labels in loader:
        optimiser.zero_grad()
        cross_entropy(model(inputs), labels).backward()
        optimiser.step()
    schedule.step()
    model.eval()
    with torch.no_grad():
        print(model(x[512:]).mean())
torch.save({"weights": model.state_dict(), "state": optimiser.state_dict()}, "v1.pt")
"""
KERAS = """\
import keras
import numpy as np

x = np.random.normal(size=(640, 4)).astype("float32")
layers = [keras.layers.Dense(8, activation="relu"), keras.layers.Dropout(0.1)]
model = keras.Sequential([keras.Input((4,)), *layers, keras.layers.Dense(1)])
model.compile("adam", "mse")
model.fit(x[:512], x[:512, :1], epochs=20, validation_data=(x[512:], x[512:, :1]), verbose=0)
"""
GROUPS = "[{'params': model.body.parameters(), 'lr': 1e-6}, {'params': model.head.parameters()}]"


def edited(text, changes):
    for old, new in changes.items():
        assert old in text
        text = text.replace(old, new)
    return text


@pytest.mark.parametrize(
    ("script", "changes", "expected"),
    [
        (
            TORCH,
            {', "state": optimiser.state_dict()': "", "v1": "v2", "range(30)": "range(25)"},
            ["in 25 epochs", "is of v2.pt, not of v1.pt", "no longer has the optimiser's state"],
        ),
        (
            TORCH,
            {"0.1": "0.9", "optimiser, 10": "optimiser, 5", "print(model(x[512:]).mean())": "pass"},
            ["p is 0.9 in model.drop", "step_size=5, not 10", "evaluation of Net"],
        ),
        (
            TORCH,
            {"x[:512], y[:512]": "x[:256] * 255, y[:256]", "True": "False"},
            ["256 rows, not 512", "no longer shuffled", "inputs range", "480 steps"],
        ),
        (
            TORCH,
            {"    schedule.s": "        if epoch > 12:\n            break\n    schedule.s"},
            ["now ends if epoch > 12"],
        ),
        (TORCH, {"> 0": "< 0"}, ["of batch 1 is"]),
        (TORCH, {"model.parameters()": GROUPS}, ["1e-06 and 0.01, not at 0.01"]),
        (TORCH, {"model.parameters()": GROUPS, "'lr': 1e-6": "'eps': 1"}, ["of batch 2 is"]),
        (TORCH, {"labels)": "labels, reduction='none').sum()"}, ["reduction", "of batch 1 is"]),
        (
            TORCH,
            {"Net": "Classifier", "self.act(": "torch.tanh("},
            ["no longer runs model.act", "predicts something else", "has the class Classifier"],
        ),
        (
            KERAS,
            {"0.1": "0.5", "20, validation_data=(x[512:], x[512:, :1])": "5"},
            ["rate is 0.5", "in 5 epochs", "evaluation of Sequential"],
        ),
    ],
    ids=["file", "settings", "data", "break", "labels", "group", "update", "sum", "class", "keras"],
)
def test_each_change_is_listed_and_nothing_else(judge, script, changes, expected):
    texts = [each.text for each in judge(script, edited(script, changes)).differences]
    assert len(texts) == len(expected), texts
    assert all(words in text for words, text in zip(expected, texts, strict=True)), texts


def test_a_refactoring_of_an_unseeded_script_makes_no_difference(judge):
    changes = {
        "Net": "Classifier",
        "model": "net",
        "body": "trunk",
        "self.act(": "relu(",
        "labels)": "labels, reduction='none').mean()",
        "range(30)": "range(1, 31)",
    }
    review = judge(TORCH, edited(TORCH, changes))
    assert (review.exit_status, review.differences, review.not_compared) == (0, [], [])
    assert "no difference seen in the rehearsed steps" in report.for_people(review)


def test_a_model_that_is_renamed_and_moved_keeps_its_weights(judge):
    changes = {
        "model": "net",
        "Net": "Classifier",
        "        self.body, self.head = torch.nn.Linear(4, 8), torch.nn.Linear(8, 2)\n": "",
        "(0.1)\n": "(0.1)\n        self.body = torch.nn.Linear(4, 8)\n"
        "        self.head = torch.nn.Linear(8, 2)\n",
        "0.01": "0.02",
    }
    texts = [each.text for each in judge(TORCH, edited(TORCH, changes)).differences]
    assert texts == [
        "the rate of Adam (train.py:20) is 0.02, not 0.01",
        "model has the class Classifier, not Net",
    ]


def test_what_varies_by_itself_is_not_compared(judge):
    script = edited(TORCH, {"x = torch.randn": "torch.seed()\nx = torch.randn"})
    review = judge(script, "# A title\n" + script)
    assert (review.exit_status, review.differences) == (0, [])
    assert any("values of the loss" in line for line in review.not_compared)


def test_a_resized_model_is_not_said_to_have_the_same_weights(judge):
    review = judge(TORCH, edited(TORCH, {"(4, 8)": "(4, 6)", "(8, 2)": "(6, 2)"}))
    texts = [each.text for each in review.differences]
    assert texts and all("has the shape" in text for text in texts), texts


def test_the_features_of_a_frozen_layer_are_not_taken_for_the_inputs(rehearse):
    frozen = edited(TORCH, {"model = Net()": "model = Net()\nmodel.body.requires_grad_(False)"})
    for script, is_claimed in ((TORCH, True), (frozen, False)):
        checks = rehearse(script).diagnosis.summary.checks
        assert any("not among the inputs" in check.text for check in checks) == is_claimed


def test_an_added_stage_of_training_leaves_the_first_one_alone(judge):
    script = """\
import torch

def train(epochs):
    optimiser = torch.optim.SGD(model.parameters(), lr=0.1)
    schedule = torch.optim.lr_scheduler.StepLR(optimiser, 10)
    for _ in range(epochs):
        optimiser.zero_grad()
        model(torch.randn(8, 3)).square().mean().backward()
        optimiser.step()
        schedule.step()

model = torch.nn.Linear(3, 1)
train(30)
"""
    review = judge(script, script.replace("train(30)", "train(3)\ntrain(30)"))
    texts = [each.text for each in review.differences]
    assert texts and not any("no longer" in text or "is gone" in text for text in texts), texts
