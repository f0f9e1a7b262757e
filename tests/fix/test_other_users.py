"""An edit suits the place where its fault was found, and would harm another part of the script."""

import pytest

START = """\
import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
X = torch.randn(32, 4)


def fit(model, loss_of):
    optimiser = torch.optim.SGD(model.parameters(), 0.1)
    for step in range(4):
        optimiser.zero_grad()
        loss_of(model).backward()
        optimiser.step()

"""
PROGRAMS = {
    "a fixed filter would be initialised": (
        "the loss of step 1",
        """
def draw(layer):
    if isinstance(layer, nn.Linear):
        nn.init.normal_(layer.weight)

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.stages = [nn.Linear(4, 4).requires_grad_(False), nn.Linear(4, 4)]
        self.head = nn.Linear(4, 4)
        self.apply(draw)

    def forward(self, x):
        return self.head(self.stages[1](self.stages[0](x)).tanh())

fit(Net(), lambda model: F.mse_loss(model(X), X))
""",
    ),
    "the copy would miss a later calibration": (
        "in a way of its own",
        """
model = nn.Linear(4, 4)
model.register_buffer("limit", torch.zeros(()))
for stage in range(2):
    fit(model, lambda model: F.mse_loss(model(X), X))
    if stage == 0:
        best = model.state_dict()
model.limit.fill_(0.7)
torch.save(best, "best.pt")
""",
    ),
    "a spread that only dropout gives": (
        'prints after "spread"',
        """
model = nn.Sequential(nn.Linear(4, 8), nn.Dropout(0.5), nn.Linear(8, 4))
fit(model, lambda model: F.mse_loss(model(X), X))
copies = torch.ones(64, 4)
with torch.no_grad():
    forecasts = model(copies)
print("spread", (forecasts.max(0).values - forecasts.min(0).values).mean().item())
""",
    ),
    "the script's own test fails": (
        "a test that fails",
        """
assert fit  # an unused function is a doubt of its own
model = nn.Sequential(nn.Linear(6, 8), nn.Linear(8, 4))
optimiser = torch.optim.SGD(model.parameters(), 0.1)
for step in range(4):
    optimiser.zero_grad()
    F.mse_loss(model(X), X).backward()
    optimiser.step()
print("fits the device:", sum(weight.numel() for weight in model.parameters()) == 92)
""",
    ),
    "a layer is used by itself": (
        "`model[0]",
        """
assert fit  # an unused function is a doubt of its own
model = nn.Sequential(nn.Linear(6, 8), nn.Linear(8, 4))
optimiser = torch.optim.SGD(model.parameters(), 0.1)
for step in range(4):
    optimiser.zero_grad()
    F.mse_loss(model(X), X).backward()
    optimiser.step()
features = model[0](X)
""",
    ),
    "a weight for each row is a column too": (
        "then broadcasts",
        """
def loss_of(model):
    errors = model(X) - X[:, 0]
    return torch.where(X[:, 1:2] > 0, errors.abs(), errors.square()).mean()

fit(nn.Linear(4, 1), loss_of)
""",
    ),
    "a rare gradient would be cleared": (
        "a gradient that was not watched",
        """
model = nn.Linear(4, 4)
assert callable(fit)
optimiser = torch.optim.SGD(model.parameters(), 0.01)
def decay(round):
    if round in (20, 40):
        model.weight.square().sum().backward()

for round in range(50):
    decay(round)
    F.mse_loss(model(X), X).backward()
    optimiser.step()
""",
    ),
    "an early cast would lose the digits": (
        "a small difference",
        """
import numpy as np
readings = torch.from_numpy(1000 + 1e-4 * np.random.default_rng(0).normal(size=(32, 4)))
fit(nn.Linear(4, 4), lambda model: F.mse_loss(model((readings - 1000) * 1e4), X))
""",
    ),
    "the window still holds its target": (
        "one value too many",
        """
windows = torch.randn(40).unfold(0, 5, 1)
fit(nn.Linear(4, 1), lambda model: F.mse_loss(model(windows), (windows[:, -1:] > 0).float()))
""",
    ),
    "each new iterator would scale the data again": (
        "running only once",
        """
def pieces(rows):
    rows.div_(2)
    yield from rows.split(8)

model = nn.Linear(4, 4)
assert callable(fit)
optimiser = torch.optim.SGD(model.parameters(), 0.1)
batches = pieces(X)
for epoch in range(3):
    for batch in batches:
        optimiser.zero_grad()
        F.mse_loss(model(batch), batch).backward()
        optimiser.step()
""",
    ),
    "the positions are time-first too": (
        "the first axis for time",
        """
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.places, self.head = nn.Embedding(64, 1), nn.Linear(6, 4)
        self.reader = nn.GRU(1, 6)

    def forward(self, x):
        steps = x[..., None] + self.places(torch.arange(x.shape[0]))[:, None]
        return self.head(self.reader(steps)[0][:, -1])

fit(Net(), lambda model: F.mse_loss(model(X), X))
""",
    ),
    "the id past the table pads": (
        "len(vocabulary)",
        """
vocabulary = {word: number for number, word in enumerate("abcdefghi", 1)}
ids = F.pad(torch.randint(1, 9, (32, 3)), (0, 1), value=len(vocabulary))
model = nn.Sequential(nn.Embedding(len(vocabulary), 1, padding_idx=0), nn.Flatten())
fit(model, lambda model: F.mse_loss(model(ids), X))
""",
    ),
    "a column too many": (
        "the wrong columns",
        """
table = torch.cat([X, torch.arange(64.0).view(32, 2) / 64], 1)
model = nn.Linear(4, 4)
fit(model, lambda model: F.mse_loss(model(table), X))
""",
    ),
}


@pytest.mark.parametrize(("words", "text"), PROGRAMS.values(), ids=PROGRAMS)
def test_the_edit_is_only_suggested(mend, words, text):
    mended = mend(START + text)

    assert not (mended.outcome.diagnosis.faults or mended.outcome.proved), str(mended)
    assert any(words in step.verdict for step in mended.outcome.suggested), str(mended)


def test_the_zero_grad_of_another_function_stays(mend):
    loop = """
model = nn.Linear(4, 4)
optimiser = torch.optim.SGD(model.parameters(), 0.1)
for step in range(6):
    F.mse_loss(model(X), X).backward()
    optimiser.step()
if not len(X):
    fit(model, None)
"""
    mended = mend(START + loop)

    assert mended.text.count("optimiser.zero_grad()") == 2, str(mended)
