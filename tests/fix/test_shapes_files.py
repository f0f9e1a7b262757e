"""A save, an export or a slip of spelling is repaired in its ordinary shape, and in no other."""

import pytest

START = """\
import copy

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
X = torch.randn(32, 4)
Y = X[:, :1] + torch.randn(32, 1)

def fit(model, opt, steps=4):
    for step in range(steps):
        opt.zero_grad()
        F.mse_loss(model(X), Y).backward()
        opt.step()
"""
SNAPSHOT = """
class Stopper:
    best_loss, best_state = 1e9, None

    def check(self, loss, model):
        if loss < self.best_loss:
            self.best_loss, self.best_state = loss, model.state_dict()

def main():
    model, stopper = nn.Linear(4, 1), Stopper()
    opt = torch.optim.SGD(model.parameters(), 0.1)
    for epoch, result in enumerate([0.9, 0.4, 0.6]):
        fit(model, opt)
        val_loss = result
        stopper.check(val_loss, model)
        limit = model(X).max().item()
    print(f"after {epoch + 1} epochs, at most {limit:.0f}")
    pass  # END
    torch.save({"model": stopper.best_state}, "best.pt")

main()
"""
BUFFER = """
class Features(nn.Module):
    def __init__(self):
        super().__init__()
        self.mixing = torch.randn(4, 4)
        self.out = nn.Linear(4, 1)

    def forward(self, x):
        return self.out(x @ self.mixing)

model = Features()
fit(model, torch.optim.SGD(model.parameters(), 0.01))
torch.save({"model": model.state_dict(), "epoch": 1}, "last.pt")
saved = torch.load("last.pt")
served = Features()
served.load_state_dict(saved["model"])
pass  # END
"""
ARRAY = """
model, history = nn.Linear(4, 1), []
fit(model, torch.optim.SGD(model.parameters(), 0.1))
state = {"model": model.state_dict(), "centre": np.zeros(4)}
torch.save(state, "last.pt")
saved = torch.load("last.pt")
model.load_state_dict(saved["model"])
centred = X.numpy() - saved["centre"]
pass  # END
"""
PREFIX = """
class Task(nn.Module):
    def __init__(self):
        super().__init__()
        self.net = nn.Linear(4, 1)

    def forward(self, x):
        return self.net(x)

task = Task()
fit(task, torch.optim.SGD(task.parameters(), 0.1))
torch.save(task.state_dict(), "task.pt")
served = nn.Linear(4, 1)
served.load_state_dict(torch.load("task.pt"))
"""
FREEZE = """
body, head = nn.Linear(4, 4), nn.Linear(4, 1)
body.load_state_dict({"weight": torch.eye(4), "bias": torch.zeros(4)})
model = nn.Sequential(body, head)
for weight in body.parameters():
    weight.require_grad = False
opt = torch.optim.SGD(model.parameters(), 0.1)
fit(model, opt)
pass  # END
"""
VALUE = """
class Scaled(nn.Module):
    def __init__(self):
        super().__init__()
        self.out = nn.Linear(4, 1)

    def forward(self, x):
        peak = x.abs().max().item()
        return self.out(x / peak)

model = Scaled()
X, Y = X[:1], Y[:1]
fit(model, torch.optim.SGD(model.parameters(), 0.1))
torch.jit.trace(model.eval(), torch.randn(1, 4)).save("model.pt")
"""
MODE = """
class Net(nn.Sequential):
    def forward(self, x):
        score = super().forward(x)
        return score

model = Net(nn.Linear(4, 8), nn.Dropout(0.3), nn.Linear(8, 1))
fit(model, torch.optim.SGD(model.parameters(), 0.1))
torch.jit.trace(model, X[:1]).save("model.pt")
"""
CRITERION = """
model, criterion = nn.Linear(4, 1), nn.MSELoss
opt = torch.optim.SGD(model.parameters(), 0.1)
for step in range(4):
    opt.zero_grad()
    loss = criterion(model(X), Y)
    loss.backward()
    opt.step()
"""
ORDINARY = {
    "snapshot": (SNAPSHOT, "copy.deepcopy(model.state_dict())"),
    "buffer": (BUFFER, 'register_buffer("mixing"'),
    "array": (ARRAY, 'saved["centre"].numpy()'),
    "prefix": (PREFIX, 'k.replace("net.", "", 1)'),
    "freeze": (FREEZE, "weight.requires_grad = False"),
    "value": (VALUE, "peak = x.abs().max()\n"),
    "mode": (MODE, "model.eval()"),
    "criterion": (CRITERION, "nn.MSELoss()"),
}
# Each has a program, a change to it, and words of the reason for which it is then left alone.
OTHERS = {
    "an accuracy is named as a loss": (
        SNAPSHOT,
        "val_loss = result",
        "val_loss = result * np.mean(X.numpy() == X.numpy())",
        "a high score being better",
    ),
    "errors that cancel": (
        SNAPSHOT,
        "val_loss = result",
        "residual = Y - result * model(X)\n        val_loss = torch.mean(residual).item()",
        "errors that cancel",
    ),
    "an accuracy is minimised": (SNAPSHOT, "val_loss", "val_acc", "and not the worst"),
    "a limit of the last epoch": (SNAPSHOT, '{"model"', '{"limit": limit, "model"', "has `limit`"),
    "a weight that each epoch raises": (
        SNAPSHOT.replace("    for epoch", "    beta = 1.0\n    for epoch"),
        "val_loss = result",
        "beta += 0.1\n        val_loss = beta * result",
        "`beta` changes with the epoch",
    ),
    "a limit that an object keeps": (
        SNAPSHOT.replace("limit = ", "stopper.limit = limit = "),
        '{"model"',
        '{"limit": stopper.limit, "model"',
        "has `stopper.limit`",
    ),
    "a limit measured afterwards": (
        SNAPSHOT,
        "pass  # END",
        'cut = model(X).min()\n    torch.save({"cut": cut}, "cut.pt")',
        "the last epoch's weights",
    ),
    "weights averaged": (
        BUFFER,
        "pass  # END",
        'soup = {name: value / 3 for name, value in saved["model"].items()}',
        "a model without it",
    ),
    "another member starts warm": (
        BUFFER,
        "pass  # END",
        "fit(served, torch.optim.SGD(served.parameters(), 0.01))",
        "keep its own `mixing`",
    ),
    "array read by get": (ARRAY, "pass  # END", 'spread = saved.get("centre").std()', "types in"),
    "array read before the save": (ARRAY, "pass  # END", 's = state["centre"].std()', "old types"),
    "the wrapper scales": (PREFIX, "self.net(x)", "self.net(x / 2)", "the wrapper being served"),
    "a second stage": (FREEZE, "pass  # END", "fit(model, opt, 3)", "trains again"),
    "a random part": (
        FREEZE,
        "in body.parameters()",
        "in [*body.parameters(), head.bias]",
        "random",
    ),
    "calibrated on a batch": (VALUE, "randn(1, 4)", "randn(9, 4)", "perhaps to calibrate"),
    "trained on batches": (VALUE, "X, Y = X[:1], Y[:1]", "", "several rows together"),
    "a copy without statistics": (
        MODE.replace("Dropout(0.3)", "BatchNorm1d(8)"),
        "torch.jit.trace(model, X[:1])",
        "slow = Net(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.Linear(8, 1))\n"
        "for old, new in zip(slow.parameters(), model.parameters()):\n"
        "    old.data = new.data\n"
        "torch.jit.trace(slow, X)",
        "without their batch statistics",
    ),
    "forward heeds the mode": (
        MODE,
        "return score",
        "return score if self.training else score.sigmoid()",
        "has `self.training`",
    ),
    "a loss for each row": (
        CRITERION,
        "    loss.backward()",
        "    loss = (loss * (Y > 0)).mean()\n    loss.backward()",
        "a loss for each row",
    ),
}

SLOW = (PREFIX, VALUE, MODE, CRITERION)


def names(table):
    return [
        pytest.param(name, marks=[pytest.mark.slow] if row[0] in SLOW else [])
        for name, row in table.items()
    ]


@pytest.mark.parametrize("name", names(ORDINARY))
def test_the_ordinary_shape_is_repaired(check_written, name):
    text, edited = ORDINARY[name]
    check_written(START + text, edited)


@pytest.mark.parametrize("name", names(OTHERS))
def test_another_use_keeps_it_a_suggestion(check_suggested, name):
    text, old, new, words = OTHERS[name]
    assert old in text
    check_suggested(START + text.replace(old, new), words)
