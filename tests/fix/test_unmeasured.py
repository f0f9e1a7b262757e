"""A repair that may go against an intent needs a held-out score, if the script saves."""

import pytest

START = """\
import pickle

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
X, NEW = torch.randn(32, 4), torch.randn(16, 4)

def fit(model, labels):
    opt = torch.optim.SGD(model.parameters(), 0.1)
    for step in range(4):
        opt.zero_grad()
        loss = F.mse_loss(model(X), labels)
        loss.backward()
        opt.step()
    print(f"loss {loss.item():.2f}")
"""
NO_EVAL = """
model = nn.Sequential(nn.Linear(4, 8), nn.Dropout(0.1), nn.Linear(8, 1))
fit(model, X[:, :1])
with torch.no_grad():
    guess = model(NEW)
"""
BROADCAST = """
model = nn.Linear(4, 1)
fit(model, X[:, 0])
guess = model(NEW).detach()
"""
BOUNDED = """
model = nn.Sequential(nn.Linear(4, 1), nn.ReLU())
fit(model, X[:, :1])
guess = model(NEW).detach()
"""
SAVE = "torch.save(model.state_dict(), 'model.pt')\n"
DUMP = "with open('weights.pkl', 'wb') as file:\n    pickle.dump(model.state_dict(), file)\n"
SCORE = "print(f'test loss {F.mse_loss(guess, NEW[:, :1]).item():.2f}')\n"


@pytest.mark.parametrize(
    "text",
    [NO_EVAL + SAVE, BROADCAST + DUMP, NO_EVAL + "print(guess, file=open('guess.txt', mode='w'))"],
    ids=["a mode", "a broadcast", "predictions as text"],
)
def test_a_training_loss_does_not_speak_for_it(check_suggested, text):
    check_suggested(START + text, "no validation or test score")


def test_a_score_that_the_edit_does_not_reach_is_not_enough(check_suggested):
    score = "print('validation error of the mean', NEW.std().item())\n"
    check_suggested(START + NO_EVAL + score + SAVE, "that it prints shows it")


@pytest.mark.parametrize("ending", ["", SCORE + SAVE], ids=["nothing saved", "a test score"])
def test_it_is_written_with_a_score_or_with_nothing_at_stake(check_written, ending):
    check_written(START + NO_EVAL + ending, "model.eval()")


def test_a_saved_model_keeps_its_bound_whatever_the_score(check_suggested, check_written):
    check_suggested(START + BOUNDED + SCORE + SAVE, "negative values")
    check_written(START + BOUNDED + SCORE, "nn.Sequential(nn.Linear(4, 1))")
