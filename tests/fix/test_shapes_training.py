"""A repair of the step, a mode or a gradient is written in its ordinary shape, and in no other."""

import pytest

START = """\
import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
X = torch.randn(32, 4)
Y = X[:, :2] * 2
"""
FIT = """
def fit(model):
    opt = torch.optim.SGD(model.parameters(), 0.05)
    for step in range(4):
        opt.zero_grad()
        F.mse_loss(model(X), Y).backward()
        opt.step()
"""
NO_CLEARING = """
model = nn.Linear(4, 2)
opt = torch.optim.SGD(model.parameters(), 0.01)

def push(loss):
    loss.backward()

for step in range(8):
    push(F.mse_loss(model(X), Y))
    if step % 2:
        opt.step()
"""
TWO_HEADS = """
trunk, first, second = nn.Linear(4, 4), nn.Linear(4, 2), nn.Linear(4, 2)
main = torch.optim.SGD([*trunk.parameters(), *first.parameters()], 0.01)
side = torch.optim.SGD(second.parameters(), 0.01)
for step in range(4):
    F.mse_loss(first(trunk(X)), Y).backward()
    main.step()
    side.zero_grad()
    F.mse_loss(second(trunk(X).detach()), -Y).backward()
    side.step()
"""
NO_STEP = """
model = nn.Linear(4, 2)
opt = torch.optim.SGD(model.parameters(), 0.05)
for step in range(4):
    opt.zero_grad()
    loss = F.mse_loss(model(X), Y)
    loss.backward()
    print(step)  # AFTER
"""
STEP_OUTSIDE = """
model = nn.Linear(4, 2)
opt = torch.optim.SGD(model.parameters(), 0.05)
for epoch in range(3):
    for x, y in zip(X.split(4), Y.split(4)):
        opt.zero_grad()
        F.mse_loss(model(x), y).backward()
    opt.step()
"""
NO_EVAL = f"""{FIT}
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.drop, self.last = nn.Linear(4, 8), nn.Dropout(0.2), nn.Linear(8, 2)

    def forward(self, x):
        if self.training:
            x = x + 0.01 * torch.randn_like(x)
        scores = self.last(self.drop(self.first(x)))
        return scores

model = Net()
fit(model)
with torch.no_grad():
    guess = model(X)
print(guess.shape)
"""
NO_TRAIN = """
model = nn.Sequential(nn.Linear(4, 8), nn.Dropout(0.2), nn.Linear(8, 2))
opt = torch.optim.SGD(model.parameters(), 0.05)
for epoch in range(4):
    for x, y in zip(X.split(16), Y.split(16)):
        opt.zero_grad()
        F.mse_loss(model(x), y).backward()
        opt.step()
    model.eval()
    with torch.no_grad():
        print(model(X).shape)
    print(epoch)  # EPOCH
"""
IN_A_LIST = f"""{FIT}
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.stages = [nn.Linear(4, 8), nn.Linear(8, 8)]
        self.head = nn.Linear(8, 2)

    def forward(self, x):
        for stage in self.stages:
            x = stage(x).tanh()
        return self.head(x)

model = Net()
fit(model)
"""
DISCARDED = f"""{FIT}
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.body, self.head = nn.Linear(4, 8), nn.Linear(8, 2)

    def forward(self, x):
        hidden = self.body(x)
        F.relu(hidden)
        return self.head(hidden)

model = Net()
fit(model)
"""
IN_PLACE = f"""{FIT}
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.body, self.head = nn.Linear(4, 4), nn.Linear(4, 2)

    def encode(self, x):
        code = self.body(x).tanh()
        return code

    def forward(self, x):
        hidden = self.encode(x)
        hidden += x
        return self.head(hidden)

fit(Net())
"""
CUT = """
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Linear(4, 2)

    def forward(self, x):
        return self.body(x).detach()

model = Net()
opt = torch.optim.SGD(model.parameters(), 0.05)
for step in range(4):
    opt.zero_grad()
    (model(X) - Y).square().mean().backward()
    opt.step()
"""
QUANTISED = CUT.replace("self.body(x).detach()", "torch.round(self.body(x) * 4) / 4")
RUNS_OUT = """
def pieces(rows, targets):
    for start in range(0, len(rows), 8):
        x = rows[start : start + 8].clone()
        x /= 2
        yield x, targets[start : start + 8]

model = nn.Linear(4, 2)
opt = torch.optim.SGD(model.parameters(), 0.05)
batches = pieces(X, Y)
for epoch in range(3):
    for x, y in batches:
        opt.zero_grad()
        F.mse_loss(model(x), y).backward()
        opt.step()
"""
NORMALISED = """
model = nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.Linear(8, 2))
opt = torch.optim.SGD(model.parameters(), 0.05)
for rows in torch.randperm(32).split(8):
    opt.zero_grad()
    F.mse_loss(model(X[rows]), Y[rows]).backward()
    opt.step()
with torch.no_grad():
    guess = model(X)
"""
CARRIED = """
WINDOW = 5
series = Y.T[:, :, None]
rnn, state = nn.GRU(1, 1, batch_first=True), None
opt = torch.optim.SGD(rnn.parameters(), 0.05)
for start in range(0, 16, WINDOW):
    out, state = rnn(series[:, start : start + WINDOW], state)
    opt.zero_grad()
    F.mse_loss(out, series[:, start + 1 : start + WINDOW + 1]).backward()
    opt.step()
"""
NO_BATCH = """
batch_size, table = 40, X
model = nn.Linear(4, 2)
opt = torch.optim.SGD(model.parameters(), 0.05)
for i in range(len(table) // batch_size):
    x = table[i * batch_size : (i + 1) * batch_size]
    opt.zero_grad()
    F.mse_loss(model(x), Y[: len(x)]).backward()
    opt.step()
"""
OWN_DROPOUT = f"""{FIT}
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.last = nn.Linear(4, 4), nn.Linear(4, 2)

    def forward(self, x):
        x = self.first(x)
        return self.last(F.dropout(x.relu(), 0.1))

model = Net()
fit(model)
model.eval()
with torch.no_grad():
    guess = model(X)
"""
ORDINARY = {
    "own dropout": (OWN_DROPOUT, "training=self.training"),
    "normalised": (NORMALISED, "model.eval()"),
    "carried": (CARRIED, "state = state.detach()"),
    "no batch": (NO_BATCH, "max(1, len(table) // batch_size)"),
    "no clearing": (NO_CLEARING, "opt.step()\n        opt.zero_grad()"),
    "two heads": (TWO_HEADS, "main.zero_grad()"),
    "no step": (NO_STEP, "opt.step()\n    print"),
    "step outside": (STEP_OUTSIDE, "backward()\n        opt.step()"),
    "no eval": (NO_EVAL, "model.eval()"),
    "no train": (NO_TRAIN, "model.train()"),
    "in a list": (IN_A_LIST, "nn.ModuleList("),
    "discarded": (DISCARDED, "hidden = F.relu(hidden)"),
    "in place": (IN_PLACE, "hidden = hidden + x"),
    "cut": (CUT, "return self.body(x)\n"),
    "a rounded term": (
        CUT.replace(".detach()", "").replace(".mean().backward", ".mean().round().mul(2).backward"),
        ".mean().mul(2)",
    ),
    "a quantiser": (QUANTISED, "(smooth - smooth.detach())"),
    "runs out": (RUNS_OUT, "    batches = pieces(X, Y)"),
}
# Each has a program, a change to it, and words of the reason for which it is then left alone.
OTHERS = {
    "a stray rounding": (QUANTISED, "(x) * 4)", "(x))", "the rounding itself"),
    "a share to keep": (NO_TRAIN, "Dropout(0.2)", "Dropout(0.8)", "the share to keep"),
    "the dropout is a sensor that fails": (
        OWN_DROPOUT.replace("class Net", "OUTAGE = 0.1\nclass Net"),
        "x.relu(), 0.1",
        "x.relu(), p=OUTAGE",
        "there in evaluation too",
    ),
    "weights are rebuilt from all gradients": (
        NO_STEP.replace("    opt.zero_grad()\n", ""),
        "    loss.backward()\n",
        "    loss.backward()\n    model.bias.data.zero_()\n    opt.step()\n",
        "all gradients so far",
    ),
    "the skip path would pass it too": (
        DISCARDED,
        "self.head(hidden)",
        "self.head(hidden + hidden.tanh())",
        "has 2 uses",
    ),
    "targets come from the model": (
        NO_TRAIN,
        "        opt.zero_grad()",
        "        with torch.no_grad():\n            y = y + model(-x) / 2\n        opt.zero_grad()",
        "evaluation mode",
    ),
    "the split is the wrong way round": (
        NO_BATCH + "with torch.no_grad():\n    guess = model(torch.randn(8, 4))\n",
        "randn(8, 4)",
        "randn(90, 4)",
        "in the split",
    ),
    "dropout hides inputs": (OWN_DROPOUT, "first(x)", "first(F.dropout(x, 0.3))", "of the input"),
    "one step for all pieces": (
        CARRIED,
        "    opt.zero_grad()\n"
        "    F.mse_loss(out, series[:, start + 1 : start + WINDOW + 1]).backward()\n    opt",
        "    F.mse_loss(out, series[:, start + 1 : start + WINDOW + 1]).backward()\nopt",
        "one step follows all",
    ),
    "a subset is drawn": (
        RUNS_OUT,
        "    for start",
        "    chosen = torch.randperm(32)[:16]\n"
        "    rows, targets = rows[chosen], targets[chosen]\n    for start",
        "only once",
    ),
    "a late pass through the same helper": (
        NO_CLEARING,
        "    if step % 2:",
        "    if step > 50:\n        push(model.weight.abs().sum())\n    if step % 2:",
        "was not watched",
    ),
    "a bad gradient would stay": (
        NO_CLEARING,
        "if step % 2:",
        "if nn.utils.clip_grad_norm_(model.parameters(), 1.0) < 1e6:",
        "a gradient would stay",
    ),
    "a trunk that both heads train": (TWO_HEADS, ".detach()", "", "reaches these weights"),
    "a guard belongs before the step": (
        NO_STEP,
        "print(step)  # AFTER",
        "if not loss.isfinite():\n        break",
        "coming before the step",
    ),
    "a step for all sites": (STEP_OUTSIDE, "for epoch", "for update", "for the whole loop"),
    "other outputs in evaluation": (
        NO_EVAL,
        "return scores",
        "return scores if self.training else scores * 2",
        "decides more than dropout",
    ),
    "a spread of samples": (
        NO_EVAL,
        "print(guess.shape)",
        "risky = guess.view(4, 8, 2).std(0) > 1",
        "the spread that dropout gives",
    ),
    "dropout off for the last epochs": (
        NO_TRAIN,
        "print(epoch)  # EPOCH",
        "if epoch == 20:\n        model.eval()",
        "would undo `model.eval()`",
    ),
    "a layer that is kept out": (IN_A_LIST, ", nn.Linear(8, 8)]", "]", "a list of one layer"),
    "another route through the layers": (
        DISCARDED,
        "model = Net()",
        "model = Net()\nprint(model.head(model.body(X)).shape)",
        "without this step",
    ),
    "a helper keeps the tensor": (
        IN_PLACE,
        "        return code",
        "        self.last_code = code\n        return code",
        "other code may hold `hidden`",
    ),
    "a target from the same model": (
        CUT,
        "(model(X) - Y)",
        "(model(X) - Y - 0.5 * model(-X))",
        "several calls would get a gradient",
    ),
    "a target from the same output": (
        CUT,
        "(model(X) - Y)",
        "values = model(X)\n    (values - (Y + 0.5 * values.roll(1, 0)))",
        "both sides of a difference",
    ),
    "a slice is scaled in place": (RUNS_OUT, ".clone()", "", "running only once"),
    "each batch is a group": (
        NORMALISED.replace("X[rows]", "X[rows] + torch.randn(4)"),
        "torch.randperm(32).split(8)",
        "(slice(0, 8), slice(8, 16), slice(16, 32))",
        "its own statistics",
    ),
    "windows overlap": (CARRIED, "16, WINDOW", "16, 2", "goes on from the last"),
    "recordings are joined": (
        CARRIED,
        "Y.T[:, :, None]",
        "(Y.std() * torch.randn(3, 6, 5)).view(3, 30, 1)",
        "may each start anew",
    ),
    "the count is of the columns": (
        NO_BATCH.replace("table = 40, X", "table = 40, X.T"),
        "table[i",
        "table.T[i",
        "counts the rows",
    ),
    "an optimiser for all rows": (STEP_OUTSIDE, "SGD", "Rprop", "for the whole loop"),
    "the loss rises": (
        NO_STEP.replace("range(4)", "range(32)"),
        "0.05)",
        "0.01, maximize=True)",
        "the loss then rises",
    ),
    "the listed layers are the target": (
        IN_A_LIST.replace("F.mse_loss(model(X), Y)", "model(X + Y.mean()).square().mean()"),
        "for stage in self.stages:\n            x = stage(x).tanh()\n        return self.head(x)",
        "return self.head(x.repeat(1, 2)) - self.stages[1](self.stages[0](x))[:, :2]",
        "a fixed target",
    ),
    "a filter is set by hand": (
        IN_A_LIST,
        "        self.head =",
        "        nn.init.constant_(self.stages[0].weight, 0.25)\n        self.head =",
        "nn.init.constant_",
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", ORDINARY)
def test_the_ordinary_shape_is_repaired(check_written, any_gain, name):
    text, edited = ORDINARY[name]
    check_written(START + text, edited)


@pytest.mark.parametrize("name", OTHERS)
def test_another_use_keeps_it_a_suggestion(check_suggested, name):
    text, old, new, words = OTHERS[name]
    assert old in text
    check_suggested(START + text.replace(old, new), words)
