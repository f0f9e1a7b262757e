"""The scores that a script prints may not get clearly worse."""

import math

import pytest

from suture.fix.scores import check_finite, gap, has_improved, worse
from suture.proofs.trial import Unproved


@pytest.mark.parametrize(
    ("before", "after", "words"),
    [
        ("epoch 3: loss 0.20 val_acc 0.95", "epoch 3: loss 0.21 val_acc 0.50", "0.95 to 0.5"),
        ("shifted: 198 of 200 right", "shifted: 100 of 200 right", "0.99 to 0.5"),
        ("test accuracy: 96%", "test accuracy: 40%", "96 to 40"),
        ("site 1 error 0.0\nsite 2 error 0.0", "site 1 error 0.0\nsite 2 error 195.8", "to 195.8"),
        ("{'mae': 1e-03}", "{'mae': nan}", "to nan"),
    ],
)
def test_a_worse_score_is_named(before, after, words):
    assert words in worse(before, after)


@pytest.mark.parametrize(
    ("before", "after", "growth"),
    [
        ("accuracy 0.91", "accuracy 0.88", 2),
        ("loss 0.001", "loss 0.01", 2),
        ("loss nan", "loss 3.0", 2),
        ("loss 0.1", "loss 0.9", math.inf),
        ("took 0.1 s", "took 9.0 s", 2),
        ("loss 0.1\nloss 5.0", "loss 3.0\nloss 0.5", 2),
    ],
)
def test_other_differences_pass(before, after, growth):
    assert not worse(before, after, growth)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("accuracy 0.93", "accuracy 0.90"),
        ("accuracy 97%", "accuracy 95%"),
        ("mae 0.40", "mae 0.55"),
        ("val_loss 0.55", "val_loss 0.80"),
        ("loss 0.4", "loss 1.5"),
    ],
)
def test_whole_runs_are_compared_more_closely(before, after):
    assert "goes from" in worse(before, after, 8.0, is_whole=True, first_loss=2.0)


@pytest.mark.parametrize(
    ("before", "after", "first_loss"),
    [
        ("accuracy 0.93", "accuracy 0.92", 2.0),
        ("test loss 0.02", "test loss 0.06", 2.0),
        ("loss 0.2", "loss 0.6", 2.0),
        ("test loss 0.2", "test loss 1.9", math.inf),
        ("reward -3.0", "reward -3.1", 2.0),
    ],
)
def test_a_small_difference_between_whole_runs_passes(before, after, first_loss):
    assert not worse(before, after, 10.0, is_whole=True, first_loss=first_loss)


def test_only_a_new_nan_counts():
    assert check_finite("mean nan", "mean nan") is None
    assert check_finite("", "3 bananas, np.nan") is None
    with pytest.raises(Unproved, match="NaN"):
        check_finite("Traceback", "scores [nan, 0.5]")


def test_a_later_score_that_is_far_worse_is_a_gap():
    assert "streamed error" in gap("batch error 0.01\nstreamed error 1.6")
    assert "served accuracy" in gap("train accuracy 0.98, served accuracy 0.5")
    assert gap("baseline error 1.6\nerror 0.01\nuntrained error 2.0") == ""
    assert gap("train loss 0.001\nvalidation loss 0.9") == ""


def test_an_improvement_goes_by_the_kind_of_score():
    assert has_improved("accuracy 0.5", "accuracy 0.9") and has_improved("mse nan", "mse 3.0")
    assert not has_improved("error 0.5", "error 0.9")
    assert not has_improved("spread 0.5", "spread 0.1")


def test_a_repair_that_spoils_the_scripts_own_score_is_only_suggested(mend):
    mended = mend("""
        import torch
        from torch import nn

        torch.manual_seed(0)
        x = torch.randn(64, 4)
        y = x[:, :1] * 2
        model = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), nn.Linear(4, 1))
        optimiser = torch.optim.SGD(model.parameters(), 0.1)
        for step in range(30):
            optimiser.zero_grad()
            nn.functional.mse_loss(model(x), y).backward()
            optimiser.step()
        with torch.no_grad():
            print("error with an offset", (model(x + 5) - y).abs().mean().item())
    """)

    assert not mended.outcome.proved, str(mended)
    assert "the error that the script prints" in mended.outcome.suggested[0].verdict
