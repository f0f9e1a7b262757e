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
model = nn.Sequential(nn.Linear(6, 8), nn.Linear(8, 4))
fit(model, lambda model: F.mse_loss(model(X), X))
print("fits the device:", sum(weight.numel() for weight in model.parameters()) == 92)
""",
    ),
    "a layer is used by itself": (
        "uses `model[0]` by itself",
        """
model = nn.Sequential(nn.Linear(6, 8), nn.Linear(8, 4))
fit(model, lambda model: F.mse_loss(model(X), X))
features = model[0](X)
""",
    ),
    "a column too many": (
        "the wrong columns",
        """
table = torch.cat([X, torch.arange(32.0)[:, None] / 32], 1)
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
