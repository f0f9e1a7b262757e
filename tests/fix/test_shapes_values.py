"""A repair of a tensor's values, size or type is written only where all its users suit it."""

import pytest

START = """\
import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
rng = np.random.default_rng(0)

def fit(model, loss_of):
    opt = torch.optim.SGD(model.parameters(), 0.05)
    for step in range(4):
        opt.zero_grad()
        loss_of(step).backward()
        opt.step()
"""
SOFTMAX = """
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.out = nn.Linear(4, 3)

    def forward(self, x):
        return {"scores": self.out(x).softmax(1), "input": x}

x, model, criterion = torch.randn(32, 4), Net(), nn.NLLLoss()
y = x[:, :3].argmax(1)
fit(model, lambda step: criterion(model(x)["scores"], y))
scores = model(x)["scores"]
print(scores.argmax(1).shape)
"""
RAW_SCORES = """
x, model, criterion = torch.randn(32, 4), nn.Linear(4, 3), nn.NLLLoss()
y = x[:, :3].argmax(1)
fit(model, lambda step: criterion(model(x), y))
scores = model(x)
print(scores.argmax(1).shape)
"""
COLUMN = """
x, model, trust = torch.randn(32, 4), nn.Linear(4, 1), torch.rand(32, 1)
y = x.sum(1)

def loss_of(step):
    errors = (model(x) - y) ** 2
    pass  # LOSS
    return errors.mean()

fit(model, loss_of)
print((model(x).squeeze(1) - y).shape, len(trust))
"""
DOUBLES = """
x = torch.from_numpy(rng.normal(size=(32, 4)))
y, model = torch.randn(32, 1), nn.Linear(4, 1)
fit(model, lambda step: F.mse_loss(model(x), y))
pass  # END
"""
WIDTH = """
x, y = torch.rand(32, 7), torch.rand(32, 1)
model = nn.Sequential(nn.Linear(5, 8), nn.Tanh(), nn.Linear(8, 1))
fit(model, lambda step: F.mse_loss(model(x), y))
pass  # END
"""
SEQUENCES = """
class Reader(nn.Module):
    def __init__(self):
        super().__init__()
        self.rnn, self.head = nn.GRU(3, 8), nn.Linear(8, 2)

    def forward(self, clips):
        states, _ = self.rnn(clips)
        return self.head(states[:, -1])

clips, model = torch.randn(16, 6, 3), Reader()
y = (clips[:, 0, 0] > 0).long()
fit(model, lambda step: F.cross_entropy(model(clips), y))
print(model(clips[0].unsqueeze(0)).shape)
"""
ROOT = """
x, model = torch.randn(8, 4), nn.Linear(4, 2)

def distances():
    points = model(x)
    return (points[:, None] - points[None]).square().sum(-1).sqrt()

fit(model, lambda step: (distances() - 1).square().mean())
pass  # END
"""
CLASSES = """
x, model = torch.randn(32, 4), nn.Linear(4, 3)
y = x[:, :3].argmax(1).float()
fit(model, lambda step: F.cross_entropy(model(x[:16]), y[:16]))
"""
ORDINARY = {
    "softmax": (SOFTMAX, ".clamp_min(1e-12).log()"),
    "raw scores": (RAW_SCORES, "nn.CrossEntropyLoss()"),
    "column": (COLUMN, "model(x).squeeze(-1) - y"),
    "doubles": (DOUBLES, "size=(32, 4))).float()"),
    "width": (WIDTH, "nn.Linear(7, 8)"),
    "sequences": (SEQUENCES, "batch_first=True"),
    "root": (ROOT, "+ 1e-12"),
    "classes": (CLASSES, ".long()"),
}
END, LAST_LINE = "pass  # END", "scores.argmax(1).shape"
# Each has a program, a change to it, and words of the reason for which it is then left alone.
OTHERS = {
    "rows ranked": (RAW_SCORES, LAST_LINE, "scores.argmax(0).shape", "`scores.argmax(0)`"),
    "one class ranked": (RAW_SCORES, LAST_LINE, "scores[:, 1].argsort().shape", "`scores[:, 1]`"),
    "divided by a prior": (
        RAW_SCORES,
        LAST_LINE,
        "(scores / y.bincount()).argmax(1).shape",
        "`scores / y.bincount()`",
    ),
    "the loss serves later code": (
        RAW_SCORES,
        f"print({LAST_LINE})",
        "if len(x) > 99:\n    print(criterion(torch.ones(32, 3).log(), y))",
        "`criterion` as it was",
    ),
    "a late column of weights": (
        COLUMN,
        "pass  # LOSS",
        "if step > 500:\n        errors = errors * trust",
        "`errors * trust`",
    ),
    "the evaluation broadcasts": (COLUMN, "model(x).squeeze(1) - y", "y * model(x)", "broadcast"),
    "a column is the label": (WIDTH, "model =", "y = x[:, 6:]\nmodel =", "`x[:, 6:]`"),
    "weights read by position": (WIDTH, END, "print(model[0].weight[:, 4].shape)", "`model[0]`"),
    "a caller is time-first": (SEQUENCES, "unsqueeze(0)", "unsqueeze(1)", "lacks that step"),
    "a running sum is time-first": (
        SEQUENCES,
        "self.rnn(clips)",
        "self.rnn(clips.cumsum(0))",
        "first axis for time",
    ),
    "positions count the examples": (
        SEQUENCES,
        "self.rnn(clips)",
        "self.rnn(clips + torch.arange(clips.size(-3)).view(-1, 1, 1).expand_as(clips))",
        "first axis for time",
    ),
    "the root divides": (ROOT, END, "print((1 / distances()).shape)", "an exact 0"),
    "later labels have fractions": (
        CLASSES,
        "y = x[:, :3].argmax(1).float()",
        "y = torch.cat([2 * x[:16, :3].argmax(1), torch.arange(16) % 5]) / 2",
        "fractions",
    ),
}


@pytest.mark.parametrize("name", ORDINARY)
def test_the_ordinary_shape_is_repaired(mend, name):
    text, edited = ORDINARY[name]
    mended = mend(START + text)

    assert not mended.outcome.diagnosis.faults, str(mended)
    assert mended.outcome.proved and edited in mended.text, str(mended)


@pytest.mark.parametrize("name", OTHERS)
def test_another_use_keeps_it_a_suggestion(mend, name):
    text, old, new, words = OTHERS[name]
    mended = mend(START + text.replace(old, new))

    assert not (mended.outcome.diagnosis.faults or mended.outcome.proved), str(mended)
    assert any(words in step.verdict for step in mended.outcome.suggested), str(mended)


def test_a_tensor_whose_digits_count_elsewhere_is_cast_only_for_the_layer(mend):
    mended = mend(START + DOUBLES.replace(END, "print(x.diff(dim=0).shape)"))

    assert mended.outcome.proved and "model(x.float())" in mended.text, str(mended)
