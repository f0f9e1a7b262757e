"""The last edit of a cheap script is judged by two whole runs, with no rehearsal of it."""

import pytest
from support.environments import case

from suture.fix.search import Search
from suture.probe.evidence.trials import Shortened

# The pause stands for a start that takes far longer than the steps.
PROGRAM = """\
import time

import torch

torch.manual_seed(0)
time.sleep(1)
x = torch.randn(64, 4)
y = x.sum(1, keepdim=True)
model = torch.nn.Linear(4, 1)
optimiser = torch.optim.SGD(model.parameters(), lr=0.05)
for step in range(60):
    loss = (model(x) - y).square().mean()
    loss.backward()
    optimiser.step()
print("error", (model(x) - y).abs().mean().item())
"""
WHOLE = "trying without cuts"


@pytest.fixture
def search(trials):
    """The outcome of `fix`, and how each of its trials was announced, up to a colon."""

    def run(text, full_run=300):
        announced = []
        outcome = Search(trials(text), full_run, announced.append).run()
        return outcome, [what.partition(":")[0] for what in announced]

    return run


def test_the_edit_is_not_rehearsed(search):
    outcome, announced = search(PROGRAM)
    assert outcome.proved
    assert announced == [
        "rehearsing the script as it is",
        WHOLE,
        "running the script as it was without cuts, for its scores",
        "running the edited script under plain Python",
    ]
    assert [each.steps for each in outcome.diagnosis.summary.trained] == [60]


def test_the_scores_of_the_whole_runs_still_decide(search):
    worse = 'print("held-out mae", 1.0 if loss > 0.001 else 9.0)\n'
    outcome, announced = search(PROGRAM + worse)
    assert WHOLE in announced
    assert not outcome.proved
    assert "goes from 1 to 9" in outcome.suggested[0].verdict


def test_a_late_failure_is_still_found(search):
    late = "    assert step != 37 or loss > 0.1\nprint("
    outcome, announced = search(PROGRAM.replace("print(", late))
    assert announced[1:3] == [WHOLE, "trying"]
    assert not outcome.proved


def test_what_the_edited_script_saves_is_still_reloaded(search):
    outcome, announced = search(PROGRAM + 'torch.save(model.state_dict(), "model.pt")\n')
    assert outcome.proved and "trying" not in announced
    checks = outcome.diagnosis.summary.checks
    assert any(check.held and "reloads" in check.text for check in checks)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('print("error"', "(0"),
        ("range(60):", "range(10**7):\n    if step == 50:\n        break"),
        ("for step in range(60):", "for step in (n for n in range(60)):"),
        ("print(", '    if loss < -1.0:\n        torch.save(model.state_dict(), "a.pt")\nprint('),
    ],
    ids=["no score", "a long plan", "an unknown length", "a forced save"],
)
def test_other_edits_are_rehearsed(search, old, new):
    outcome, announced = search(PROGRAM.replace(old, new))
    assert outcome.proved
    assert announced[1] == "trying" and WHOLE not in announced


def test_no_run_is_without_cuts_if_that_is_turned_off(search):
    outcome, announced = search(PROGRAM, full_run=0)
    assert outcome.proved
    assert not any("without cuts" in what for what in announced)


def estimates(watched):
    return [
        cut.whole_seconds for each in watched.diagnosis.processes for cut in each.all(Shortened)
    ]


def test_the_estimate_counts_the_loops_around_a_cut(rehearse):
    loops = "for epoch in range(1000):\n  for step in range(500):\n    time.sleep(0.01)"
    watched = rehearse(PROGRAM.replace("for step in range(60):", loops))
    assert estimates(watched)[0] >= 1000 * 500 * 0.01


@pytest.mark.parametrize("rows", [8, 80])
@pytest.mark.parametrize("env", [case(env=env, id="fit") for env in ("tf", "tf2.8")])
def test_the_estimate_counts_every_epoch_of_a_fit(rehearse, env, rows):
    watched = rehearse(
        f"""
        import time

        import numpy as np
        from tensorflow import keras

        x = np.random.rand({rows}, 2)
        model = keras.Sequential([keras.layers.Dense(1)])
        model.compile("sgd", "mse")
        pause = keras.callbacks.LambdaCallback(on_batch_begin=lambda batch, logs: time.sleep(0.02))
        model.fit(x, x[:, :1], batch_size=8, epochs=1000, verbose=0, callbacks=[pause])
        """,
        env,
    )
    assert estimates(watched)[0] >= 1000 * rows / 8 * 0.01
