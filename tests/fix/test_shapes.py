"""A silent fault is repaired in its ordinary shape. One more use makes the edit a suggestion."""

import pytest

from suture.fix import shapes
from suture.rules.registry import all_rules

START = """\
import os

import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

torch.manual_seed(0)
X = torch.randn(32, 4)
rows = TensorDataset(X, (X[:, 0] > 0).long())
"""
ORDER = """
def train_epoch(model, opt, batches):
    total, losses = 0.0, []
    for step, (x, y) in enumerate(batches):
        opt.zero_grad()
        loss = F.cross_entropy(model(x), y)
        loss.backward()
        opt.step()
        total += loss.item()
        losses.append(loss.item())
        if (step + 1) % 2 == 0:
            print(f"{step}/{len(batches)}: {total / (step + 1):.3f}")
        pass  # BATCH
    return total / len(batches.dataset)

sampler = DistributedSampler(rows, num_replicas=1, rank=0)
loader = DataLoader(rows, 8, sampler=sampler)
model, seen = nn.Linear(4, 2), []
opt = torch.optim.SGD(model.parameters(), 0.1)
for epoch in range(3):
    print(epoch, train_epoch(model, opt, loader))
pass  # END
"""
EVALUATION = """
model = nn.Sequential(nn.Linear(4, 8), nn.Dropout(), nn.Linear(8, 2))
opt = torch.optim.SGD(model.parameters(), 0.1)
for x, y in DataLoader(rows, 8):
    opt.zero_grad()
    F.cross_entropy(model(x), y).backward()
    opt.step()
held_out = torch.randn(8, 4)  # the test takes few rows, so that memory stays low
with torch.no_grad():
    classes = model(held_out).argmax(1)
assert len(classes)
"""
SCALING = """
model = nn.Linear(4, 2)
opt = torch.optim.SGD(model.parameters(), 0.1)
scaler = torch.amp.GradScaler("cpu")
for x, y in DataLoader(rows, 8):
    opt.zero_grad()
    scaler.scale(F.cross_entropy(model(x), y)).backward()
    norm = nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    scaler.step(opt)
    scaler.update()
    print(f"norm {norm:.2f}, scale {scaler.get_scale()}")
    pass  # BATCH
"""
SCHEDULE = """
model, loader, epochs = nn.Linear(4, 2), DataLoader(rows, 2), 5
opt = torch.optim.SGD(model.parameters(), 0.1)
schedule = torch.optim.lr_scheduler.OneCycleLR(opt, 0.1, epochs=epochs, steps_per_epoch=len(loader))
for epoch in range(epochs):
    for x, y in loader:
        opt.zero_grad()
        F.cross_entropy(model(x), y).backward()
        opt.step()
    schedule.step()
    rate = opt.param_groups[0]["lr"]
    print(epoch, rate, schedule.get_last_lr()[0])
    pass  # EPOCH
"""
RESUME = """
def train(epochs, data):
    model, first = nn.Linear(4, 2), 0
    opt = torch.optim.Adam(model.parameters(), lr=0.01)
    schedule = torch.optim.lr_scheduler.StepLR(opt, 1, 0.5)
    if os.path.exists("last.pt"):
        saved = torch.load("last.pt")
        model.load_state_dict(saved["model"])
        opt.load_state_dict(saved["opt"])
        first = saved["epoch"] + 1
        print(f"resuming at {first}")
        pass  # LOAD
    for epoch in range(first, epochs):
        for x, y in DataLoader(data, 16):
            opt.zero_grad()
            F.cross_entropy(model(x), y).backward()
            opt.step()
        schedule.step()
        state = {"model": model.state_dict(), "opt": opt.state_dict(), "epoch": epoch}
        torch.save({**state, "schedule": schedule.state_dict()}, "last.pt")

train(2, rows)
train(4, rows)
"""
CLEARING = """
model = nn.Linear(4, 2)
opt = torch.optim.SGD(model.parameters(), 0.1)
for x, y in DataLoader(rows, 8):
    # Backward and optimise
    F.cross_entropy(model(x), y).backward()
    opt.step()
"""
NO_STEPS = """
BATCH = 64

def first_rows(size=8):
    return X[:size]

model = nn.Linear(4, 1)
opt = torch.optim.SGD(model.parameters(), 0.1)
for epoch in range(2):
    for step in range(len(X) // BATCH):
        opt.zero_grad()
        model(X[step * BATCH : (step + 1) * BATCH]).square().mean().backward()
        opt.step()
print(first_rows().shape, len(rows))
"""
ORDINARY = {
    "no steps": (NO_STEPS, "max(1, "),
    "order": (ORDER, ".set_epoch(epoch)"),
    "scaling": (SCALING, "scaler.unscale_(opt)"),
    "schedule": (SCHEDULE, "        schedule.step()"),
    "a rate that is taken out of its own list": (
        SCHEDULE.replace("pass  # EPOCH", "now = schedule.get_last_lr(); now = now[0]; print(now)"),
        "        schedule.step()",
    ),
    "resume": (RESUME, 'schedule.load_state_dict(saved["schedule"])'),
    "a comment that is a label": (CLEARING, "opt.zero_grad()"),
}
# Each has a program, a change to it, and words of the reason for which it is then left alone.
OTHERS = {
    "order listed": (ORDER, "pass  # END", "order = list(sampler)", "has `sampler`"),
    "batches kept": (ORDER, "pass  # BATCH", "seen.append(y)", "`seen.append(y)`"),
    "norm compared": (SCALING, "pass  # BATCH", "spiked = norm > 1e5", "has `norm`"),
    "gradient read": (SCALING, "pass  # BATCH", "last = model.bias.grad", "`model.bias.grad`"),
    "rate decides": (SCHEDULE, "pass  # EPOCH", "is_late = rate < 1e-3", "has `rate`"),
    "logarithm of the rate": (SCHEDULE, "pass  # EPOCH", "import math; math.log(rate)", "`rate`"),
    "position read": (SCHEDULE, "pass  # EPOCH", "done = schedule.last_epoch", "has `schedule`"),
    "batch size as a default": (NO_STEPS, "size=8", "size=BATCH", "has `size=BATCH`"),
    "new stage": (RESUME, "pass  # LOAD", "model.bias.requires_grad_(False)", "a new start"),
    "other data": (RESUME, "train(4, rows)", "train(4, list(rows)[::-1])", "another `data`"),
    "a setting left out": (CLEARING, "model =", "BATCHES_PER_STEP = 2\nmodel =", "never used"),
    "a comment that explains": (
        CLEARING,
        "Backward and optimise",
        "The gradients of earlier batches serve as momentum",
        "explains this code",
    ),
}


@pytest.mark.parametrize("name", ORDINARY)
def test_the_ordinary_shape_is_repaired(check_written, name):
    text, edited = ORDINARY[name]
    check_written(START + text, edited)


@pytest.mark.parametrize("name", OTHERS)
def test_another_use_keeps_it_a_suggestion(check_suggested, name):
    text, old, new, words = OTHERS[name]
    assert old in text
    check_suggested(START + text.replace(old, new), words)


def test_a_sentence_elsewhere_about_something_else_does_not_count(mend, any_gain):
    mended = mend(START + EVALUATION)

    assert "model.eval()" in mended.text, str(mended)


def test_a_sentence_elsewhere_about_the_repairs_subject_counts(mend):
    mended = mend(START + EVALUATION.replace("so that memory stays low", "and wants their noise"))

    assert not mended.outcome.proved, str(mended)
    assert any("explains this code" in step.verdict for step in mended.outcome.suggested)


def test_a_repair_without_a_shape_is_only_suggested(mend, monkeypatch):
    monkeypatch.delitem(shapes.SHAPES, "inference-in-training-mode")
    mended = mend(START + EVALUATION)

    assert not mended.outcome.proved, str(mended)
    assert any("nothing in the program" in step.verdict for step in mended.outcome.suggested)


def test_each_shape_is_of_a_rule_that_repairs():
    assert all(all_rules()[name].repairs for name in shapes.SHAPES)
