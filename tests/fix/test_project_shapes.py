"""Comments and other scripts, of which real projects are full, do not stop a plain repair."""

MODEL = """
import torch.nn.functional as F
from torch import nn

class Net(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(4, width), nn.Dropout(0.5), nn.Linear(width, 3))

    def forward(self, x, y):
        logits = self.body(x)
        loss = F.cross_entropy(logits, y)
        return logits, loss

def large():
    return Net(512)
"""
TRAIN = """
import torch
from model import Net

torch.manual_seed(0)
x = torch.randn(32, 4)
y = x[:, :3].argmax(1)
model = Net(8)
optimiser = torch.optim.SGD(model.parameters(), 0.1)

def estimate():
    model.eval()
    with torch.no_grad():
        loss = model(x + 0.1, y)[1].item()
    model.train()
    return loss

for step in range(6):
    optimiser.zero_grad()
    logits, loss = model(x, y)
    loss.backward()
    optimiser.step()
    if step % 2:
        print("loss", estimate())
torch.save(model.state_dict(), "net.pt")
"""
OTHER_TRAINER = """
import torch
from model import Net

def average_gradients(net):
    for weight in net.parameters():
        weight.grad /= 2

def load():
    return Net(8).load_state_dict(torch.load("net.pt"))
"""
UNCLEARED = TRAIN.replace("    optimiser.zero_grad()\n", "")


def test_a_comment_and_another_trainer_do_not_stop_a_missing_zero_grad(mend):
    comment = "    # the backward pass, which is most of the time of a step\n"
    commented = UNCLEARED.replace("    loss.backward", comment + "    loss.backward")
    mended = mend(commented, model=MODEL, other=OTHER_TRAINER)
    assert "optimiser.zero_grad()" in mended.text, mended


def test_a_script_that_imports_the_edited_one_does_stop_it(mend):
    outcome = mend(UNCLEARED, model=MODEL, other="import train" + OTHER_TRAINER).outcome
    assert not outcome.proved
    assert "handles gradients by hand" in outcome.suggested[0].verdict


def test_a_script_that_loads_the_model_does_not_stop_a_missing_eval(mend):
    faulty = TRAIN.replace("    model.eval()\n", "")
    mended = mend(faulty, model=MODEL, other=OTHER_TRAINER)
    assert "model.eval()" in mended.text, mended


def test_a_softmax_in_the_argument_of_the_loss_goes_for_models_of_any_size(mend):
    faulty = MODEL.replace("entropy(logits", "entropy(F.softmax(logits, -1)")
    outcome = mend(TRAIN, model=faulty).outcome
    (change,) = outcome.draft.changes.values()
    assert change.new.text == MODEL
