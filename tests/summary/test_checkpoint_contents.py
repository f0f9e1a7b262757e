"""What the summary says is in each file, and how the verdict counts a save that failed."""

import pytest
from support.environments import case

from suture.report import render
from suture.report.summary_lines import summary_lines

ALL_SAVED, FIRST = "all trained weights are saved", "weights from before training"
LOOP = """
import copy, torch
from torch import nn

model = nn.Sequential(nn.Linear(3, 8), nn.ReLU(), nn.Linear(8, 1))
{before}
optimiser = torch.optim.Adam(model.parameters(), 0.01)
for step, x in enumerate(torch.randn(6, 8, 3)):
    optimiser.zero_grad()
    model(x).square().mean().backward()
    optimiser.step()
    {during}
{after}
"""
COPY = "best = copy.deepcopy(model.state_dict())"
SAVE = "torch.save(best, 'best.pt')"
OWN = "torch.save(model.state_dict(), 'best.pt')"
STALE = {
    "dict": (COPY, "", SAVE),
    "model": ("best = copy.deepcopy(model)", "", SAVE),
    "list": ("best = [each.detach().clone() for each in model.parameters()]", "", SAVE),
    "loaded": (COPY, "", f"model.load_state_dict(best); {OWN}"),
    "overwritten": (COPY, OWN, SAVE),
    "with its optimiser": (COPY, "", "torch.save([best, optimiser.state_dict()], 'best.pt')"),
}
HEALTHY = {
    "updated": (COPY, f"if step == 0: {COPY}", SAVE),
    "average": (
        COPY,
        "for key, value in model.state_dict().items(): best[key].lerp_(value, 0.001)",
        SAVE,
    ),
    "saved again": (OWN, "", OWN),
    "saved each step": (COPY, f"{SAVE}; {COPY}", ""),
    "frozen": ("model[0].requires_grad_(False)", "", OWN),
    "frozen apart": (
        "model[0].requires_grad_(False)",
        "",
        f"torch.save(model[0].state_dict(), 'body.pt'); {OWN}",
    ),
}


def loop(before="", during="", after=""):
    return LOOP.format(before=before, during=during, after=after)


def saved_lines(watched):
    assert not watched.diagnosis.faults, watched
    lines = summary_lines(watched.diagnosis)
    return [line.text.rpartition("/")[2] for line in lines if line.topic == "saved"]


@pytest.mark.parametrize("name", STALE)
def test_the_first_weights_are_not_called_trained(watch, name):
    watched = watch(loop(*STALE[name]))
    text = "\n".join(saved_lines(watched))
    assert f"holds the {FIRST}" in text and ALL_SAVED not in text
    assert "weights-not-saved" in [each.rule for each in watched.diagnosis.findings]


@pytest.mark.parametrize("name", HEALTHY)
def test_later_weights_are_saved(watch, name):
    watched = watch(loop(*HEALTHY[name]))
    text = "\n".join(saved_lines(watched))
    assert ALL_SAVED in text and FIRST not in text
    assert not watched.diagnosis.findings


def test_the_first_weights_may_be_kept_beside_the_last(watch):
    after = f"""
torch.save({{"first": best, "last": list(model.parameters())}}, "both.pt")
{SAVE}
torch.save(model.state_dict(), "last.pt")"""
    watched = watch(loop(COPY, after=after))
    both, best, last = saved_lines(watched)
    assert both.endswith(f"holds some {FIRST}") and best.endswith(f"holds the {FIRST}")
    assert last.endswith(ALL_SAVED)
    assert not watched.diagnosis.findings


def test_weights_that_were_evaluated_first_may_be_the_best(watch):
    before = f"{COPY}\nwith torch.no_grad(): model(torch.ones(2, 3))"
    watched = watch(loop(before, after=SAVE))
    assert FIRST in saved_lines(watched)[0] and not watched.diagnosis.findings


def test_a_rehearsal_may_have_cut_the_best_epoch(rehearse):
    text = loop(COPY, f"if step == 300: {COPY}", SAVE).replace("randn(6,", "randn(500,")
    rehearsed = rehearse(text)
    report = render(rehearsed.diagnosis, "terminal")
    assert "whether a full run replaces" in report and ALL_SAVED not in report
    assert not rehearsed.diagnosis.findings


KERAS = """
import keras, numpy as np

x = np.random.rand(16, 3).astype("float32")
model = keras.Sequential([keras.Input((3,)), keras.layers.Dense(4), keras.layers.Dense(1)])
model.compile("sgd", "mse")
first = model.get_weights()
model.fit(x, x[:, :1], batch_size=4, verbose=0)
model.save_weights("last.weights.h5")
model.set_weights(first)
model.save_weights("best.weights.h5")
"""


@pytest.mark.parametrize("env", [case(env=env, id="keras") for env in ("tf", "keras-torch")])
def test_keras_weights_that_were_set_back(watch, env):
    last, best = saved_lines(watch(KERAS, env))
    assert last.endswith(ALL_SAVED) and best.endswith(f"holds the {FIRST}")


def test_an_optimiser_in_a_file_of_its_own(watch):
    during = """\
for name, part in (("model", model), ("optimiser", optimiser)):
        torch.save(part.state_dict(), f"{name}{step}.pt")"""
    saves = watch(loop(during=during)).diagnosis.summary.saved
    assert [(x.path.rpartition("/")[2], x.models, x.with_optimiser) for x in saves] == [
        ("model5.pt", ("Sequential",), False),
        ("optimiser5.pt", (), True),
    ]


ATTEMPT = """
def attempt(path):
    try:
        torch.save(model.state_dict(), path)
    except Exception:
        {handler}
"""
FAILING = {
    "swallowed": ("pass", "attempt('missing/best.pt')", True),
    "before another file": ("pass", "attempt('missing/best.pt'); attempt('last.pt')", True),
    "retried": (
        "import os; os.mkdir('new')",
        "for _ in range(2): attempt('new/best.pt')",
        False,
    ),
    "fallback": (OWN, "attempt('missing/best.pt')", False),
}


@pytest.mark.parametrize("name", FAILING)
def test_the_verdict_counts_a_save_that_failed(watch, name):
    handler, calls, is_counted = FAILING[name]
    watched = watch(loop(ATTEMPT.format(handler=handler), after=calls))
    assert any(line.endswith(": failed") for line in saved_lines(watched))
    for style in ("terminal", "concise", "github", "html"):
        assert ("; 1 save failed" in render(watched.diagnosis, style)) == is_counted
    assert ("Failed: the save at " in render(watched.diagnosis, "concise")) == is_counted


def test_the_verdict_counts_an_export_that_failed(watch):
    after = f"""
try:
    torch.jit.trace(model, torch.ones(2, 5))
except RuntimeError:
    {OWN}"""
    assert "; 1 export failed" in render(watch(loop(after=after)).diagnosis, "terminal")
