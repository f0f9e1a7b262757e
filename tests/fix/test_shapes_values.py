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
STORED_CLASSES = """
x, model = torch.randn(64, 4), nn.Linear(4, 3)
y = torch.from_numpy(rng.integers(3, size=64).astype("float32"))
batches = torch.randperm(64).split(16)
fit(model, lambda step: F.cross_entropy(model(x[batches[step]]), y[batches[step]]))
"""
FLATTENED = """
x, y = torch.rand(8, 2, 13), torch.rand(8, 1)
model = nn.Sequential(nn.Conv1d(2, 4, 3), nn.Flatten(), nn.Linear(48, 1))
fit(model, lambda step: F.mse_loss(model(x), y))
"""
ONE_UNIT = """
x, model = torch.randn(4, 12, 3), nn.Sequential(nn.Linear(3, 1), nn.Softmax(dim=1))
y = torch.stack([torch.arange(12) < count for count in (2, 5, 3, 4)]).float().unsqueeze(2)
fit(model, lambda step: F.binary_cross_entropy(model(x[step]), y[step]))
"""
WHOLE_LABELS = """
x, model = torch.randn(32, 4), nn.Linear(4, 1)
hits = rng.integers(4, size=(32, 1))
stored = np.zeros_like(hits)
stored[:] = hits > 1
y = torch.from_numpy(stored)
fit(model, lambda step: F.binary_cross_entropy(model(x).sigmoid(), y))
"""
STORED_IDS = """
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.table = nn.Embedding(8, 1)

    def forward(self, codes, shift):
        return self.table(codes) + shift

stored = rng.integers(8, size=32).astype(np.float32)
ids, model = torch.from_numpy(stored), Net()
fit(model, lambda step: model(ids[torch.randperm(32)], torch.ones(32, 1)).square().mean())
"""
WORDS = """
vocabulary = {word: number for number, word in enumerate("abcd", 1)}
ids = torch.tensor([[vocabulary[word] for word in text] + [0] * 2 for text in ("ab", "cd")])
model = nn.Embedding(len(vocabulary), 1, padding_idx=0)
fit(model, lambda step: model(ids).square().mean())
"""
ORDINARY = {
    "whole labels": (WHOLE_LABELS, ".float()"),
    "stored ids": (STORED_IDS, ".long()"),
    "words": (WORDS, "len(vocabulary) + 1"),
    "stored classes": (STORED_CLASSES, ".long()"),
    "flattened": (FLATTENED, "nn.Linear(4 * 11, 1)"),
    "one unit": (ONE_UNIT, "nn.Sigmoid()"),
    "one row ranked": (RAW_SCORES + "print('abc'[scores[0].argmax()])", "nn.CrossEntropyLoss()"),
    "softmax": (SOFTMAX, ".clamp_min(1e-12).log()"),
    "range shown": (SOFTMAX + "print(model(x).min().item())", ".clamp_min(1e-12).log()"),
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
    "a fit down to the last digit": (
        DOUBLES.replace("fit(", "for round in range(100):\n    fit("),
        "torch.randn(32, 1)",
        "torch.tensor(x.tolist()).sum(1, keepdim=True) * 10",
        "float32's rounding",
    ),
    "a spectrum": (DOUBLES, "rng.normal(size=(32, 4))", "np.fft.fft(np.eye(32, 4))", "imaginary"),
    "shares in an array of integers": (WHOLE_LABELS, "hits > 1", "hits / 3", "cut off by mistake"),
    "ids computed as floats": (STORED_IDS, "numpy(stored)", "numpy(stored % 8)", "lost digits"),
    "nothing pads with 0": (WORDS, " + [0] * 2", "", "no id is 0"),
    "all scores ranked": (RAW_SCORES, LAST_LINE, "scores.view(-1).topk(5)[1]", "`scores.view(-1)`"),
    "the best of all rows": (RAW_SCORES, LAST_LINE, "scores.argmax() // 3", "`scores.argmax()`"),
    "two outputs ranked together": (
        RAW_SCORES,
        LAST_LINE,
        "torch.cat([scores, model(-x)], 1).argmax(1).shape",
        "`torch.cat(",
    ),
    "stored classes in order": (STORED_CLASSES, "randperm", "arange", "only the first were seen"),
    "the channels are pooled": (
        FLATTENED,
        "nn.Flatten(), nn.Linear(48, 1)",
        "nn.AdaptiveAvgPool2d((1, None)), nn.Flatten(), nn.Linear(4, 1)",
        "gives 4 features",
    ),
    "one winner in each batch": (ONE_UNIT, "< count", "== count", "over its rows"),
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
def test_the_ordinary_shape_is_repaired(check_written, any_gain, name):
    text, edited = ORDINARY[name]
    check_written(START + text, edited)


@pytest.mark.parametrize("name", OTHERS)
def test_another_use_keeps_it_a_suggestion(check_suggested, name):
    text, old, new, words = OTHERS[name]
    assert old in text
    check_suggested(START + text.replace(old, new), words)


def test_a_tensor_whose_digits_count_elsewhere_is_cast_only_for_the_layer(mend):
    mended = mend(START + DOUBLES.replace(END, "print(x.diff(dim=0).shape)"))

    assert mended.outcome.proved and "model(x.float())" in mended.text, str(mended)


def test_a_cross_entropy_that_ends_below_zero_proves_nothing(mend):
    program = """
x, model = torch.rand(32, 4), nn.Linear(4, 1)
opt = torch.optim.SGD(model.parameters(), 0.5)
for step in range(40):
    y = (x[:, :1] > 0.5).float() + 3 * (step > 19)
    F.binary_cross_entropy_with_logits(model(x), y).backward()
    opt.step()
"""
    mended = mend(START + program)

    assert not (mended.outcome.diagnosis.faults or mended.outcome.proved), str(mended)
    assert any("below 0" in step.verdict for step in mended.outcome.suggested), str(mended)


ONE_HOT = """\
import keras
import numpy as np

keras.utils.set_random_seed(0)
x = np.random.normal(size=(64, 7)).astype("float32")
y = keras.utils.to_categorical(x[:, :{used}].argmax(1), 6)
model = keras.Sequential([keras.Input((7,)), keras.layers.Dense(3, activation="softmax")])
model.compile("sgd", "categorical_crossentropy")
model.fit(x, y, verbose=0)
"""


def test_a_last_layer_grows_only_for_classes_that_occur(check_written, check_suggested):
    check_written(ONE_HOT.format(used=6), "Dense(6,")
    check_suggested(ONE_HOT.format(used=2), "not seen to have more than 3 classes")
