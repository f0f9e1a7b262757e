"""A save counts as reached by its own call, and not by another call on its way."""

import pytest

TRAINING = """\
import torch

model = torch.nn.Linear(3, 1)
optimiser = torch.optim.SGD(model.parameters(), lr=0.1)


def train():
    for x in torch.randn(3, 4, 3):
        optimiser.zero_grad()
        model(x).square().mean().backward()
        optimiser.step()
    return model


"""
STORAGE = """
import torch

def store(model, path):
    with open(path, "wb") as file:
        torch.save(model.state_dict(), file)
"""
PROGRAMS = {
    "a function": """
def save(path):
    torch.save(model.state_dict(), path)

save("first.pt")
if train() is None:
    save("last.pt")  # not reached
""",
    "a method": """
class Keeper:
    def write(self, path):
        torch.save(model.state_dict(), path)

    def finish(self, is_best):
        self.write("last.pt")
        if is_best:
            self.write("best.pt")  # not reached
            open("log.txt", "w").write("best")

train()
Keeper().finish(False)
""",
    "another file": """
from storage import store

store(train(), "a.pt")
if not model.training:
    store(model, "b.pt")  # not reached
""",
    "a helper that may skip its save": """
def save(path):
    if not path:
        return
    torch.save(model.state_dict(), path)

train()
save("a.pt")
save("")
""",
    "a helper that is called in turns": """
def save(path):
    torch.save(model.state_dict(), path)

train()
for number in range(40):
    save("a.pt")
    save("b.pt")
""",
    "arrays of weights, and of anything else": """
import numpy as np

arrays = {name: w.detach().numpy() for name, w in train().named_parameters()}
np.savez("first", **arrays)
if not model.training:
    np.savez("last", **arrays)  # not reached
    np.savez_compressed("kernel", w=model.weight.detach().cpu().numpy())  # not reached
    np.savez("norms", **{name: w.norm().item() for name, w in model.named_parameters()})
    np.savez("history", loss=[1.0], size=len(list(model.parameters())))
""",
    "an exported program": """
program = torch.export.export(train().eval(), (torch.randn(4, 3),))
torch.export.save(program, "a.pt2")
if model.training:
    torch.export.save(program, "b.pt2")  # not reached
""",
    "a failure in an argument": """
torch.save(train().state_dict()["missing"], "a.pt")  # not reached
""",
    "a failure in the save": """
torch.save(train().state_dict(), "no/folder/a.pt")
""",
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_the_marked_calls_are_not_reached(watch, name):
    text = TRAINING + PROGRAMS[name]
    diagnosis = watch(text, storage=STORAGE).diagnosis
    marked = [n for n, line in enumerate(text.splitlines(), 1) if line.endswith("# not reached")]
    assert not diagnosis.faults
    assert [each.location.line for each in diagnosis.summary.not_reached] == marked
