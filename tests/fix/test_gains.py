"""Where a script makes use of its model, the repair of a silent fault has to do some good."""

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
    check_suggested(START + NO_EVAL + score + SAVE, "the script prints shows it")


def test_a_crash_behind_the_fault_does_not_spare_it_the_comparison(mend):
    score = "print('validation error of the mean', NEW.std().item())\n"
    crash = "tuning = torch.optim.SGD(model.parameters(), learning_rate=0.1)\n"
    start = START.replace("parameters(), 0.1", "parameters(), learning_rate=0.1")
    mended = mend(start + NO_EVAL + score + SAVE + crash)

    assert "eval()" not in mended.text, str(mended)
    assert any("prints shows it" in step.verdict for step in mended.outcome.suggested)


@pytest.mark.parametrize("ending", [SCORE, SCORE + SAVE], ids=["only scored", "also saved"])
def test_it_is_written_with_a_score(check_written, ending):
    check_written(START + NO_EVAL + ending, "model.eval()")


@pytest.mark.parametrize(
    "use",
    ["", "print('positive:', int((guess > 0).sum()))\n", "rows = [float(x) for x in guess]\n"],
    ids=["kept", "counted", "listed"],
)
def test_predictions_that_nothing_scores_are_at_stake(check_suggested, use):
    check_suggested(START + NO_EVAL + use, "the predictions of train.py")


def test_shown_weights_are_at_stake(check_suggested, check_written):
    text = START + "model = nn.Linear(4, 1)\nfit(model, X[:, 0])\n"
    check_suggested(text + "print(model.weight.tolist())\n", "the weights that train.py")
    check_written(text + "print(model.weight.shape)\n", "squeeze")


def test_a_model_that_is_used_keeps_its_bound_whatever_the_score(check_suggested, check_written):
    check_suggested(START + BOUNDED + SCORE + SAVE, "bounds of the relu")
    check_suggested(START + BOUNDED + SCORE + "print(guess.tolist())\n", "bounds of the relu")
    check_written(START + BOUNDED + SCORE, "nn.Sequential(nn.Linear(4, 1))")


SERVED = """
def network():
    return nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.Linear(8, 1))

model = network()
fit(model, X[:, :1])
model.eval()
guess = model(NEW).detach()
{score}
served = network()
served.load_state_dict(model.state_dict())
with torch.no_grad():
    print("above 0:", (served({rows}) > 0).sum().item() > 0)
"""


def test_a_copy_may_predict_as_the_script_validated_it(mend):
    mended = mend(START + SERVED.format(score=SCORE, rows="torch.randn(24, 4)"))

    assert "served.eval()" in mended.text, str(mended)
    assert mended.outcome.proved[0].verdict.endswith("judges the predictions of train.py:31")


OWN_LOSS = """
class Net(nn.Sequential):
    def forward(self, x, labels=None):
        out = super().forward(x)
        return out if labels is None else (out, F.mse_loss(out, labels))

model = Net(nn.Linear(4, 8), nn.Dropout(0.1), nn.Linear(8, 1))
fit(model, X[:, :1])
with torch.no_grad():
    guess, loss = model(NEW, NEW[:, :1])
print(f"test loss {loss.item():.2f}")
"""


@pytest.mark.parametrize("text", [NO_EVAL + SCORE, OWN_LOSS], ids=["by the script", "by the model"])
def test_the_proof_does_not_speak_of_predictions_that_are_scored(mend, text):
    (step,) = mend(START + text).outcome.proved

    assert "no score judges" not in step.verdict


@pytest.mark.parametrize("rows", ["torch.randn(24, 4) + 2", "torch.randn(24, 4) * 3"])
def test_rows_that_have_drifted_may_need_their_own_statistics(check_suggested, rows):
    check_suggested(START + SERVED.format(score=SCORE, rows=rows), "unlike training's")


BEST = """
model = nn.Linear(4, 1)
opt = torch.optim.SGD(model.parameters(), 0.03)
best_loss = float("inf")
for epoch in range(40):
    opt.zero_grad()
    F.mse_loss(model(X), X[:, :1]).backward()
    opt.step()
    with torch.no_grad():
        val_loss = F.mse_loss(model(NEW), NEW[:, :1] * {factor}).item()
    if val_loss < best_loss:
        best_loss, best = val_loss, model.state_dict()
torch.save(best, "best.pt")
"""


def test_the_best_epoch_has_had_most_of_its_training(check_suggested, check_written):
    start = START.partition("def fit")[0]
    check_suggested(start + BEST.format(factor=-1), "barely trained")
    check_written(start + BEST.format(factor=0.8), "deepcopy")


def test_a_copy_does_not_give_up_the_data_of_later_rounds(check_suggested):
    rounds = """for epoch, part in enumerate(X.split(8)):
  for rows in part.split(4):
    opt.zero_grad()
    F.mse_loss(model(rows), rows[:, :1]).backward()
    opt.step()
  val_loss = F.mse_loss(model(NEW), NEW[:, :1]).item()
  if val_loss < best_loss:
    best_loss, best = val_loss, model.state_dict()
torch.save(best, "best.pt")
"""
    text = START.partition("def fit")[0] + BEST.partition("for epoch")[0] + rounds
    check_suggested(text, "the data of each round")


LISTED = """
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = [nn.Linear(4, 2), nn.Linear(2, 2)]
        self.head = nn.Linear(2, 1)

    def encode(self, x):
        for layer in self.body:
            x = layer(x)
        return x

    def forward(self, x):
        return self.head(self.encode(x))

model = Net()
with torch.no_grad():
    {early}
fit(model, X[:, :1])
"""


def test_weights_whose_results_were_stored_stay_as_they_are(check_suggested, check_written):
    stored = LISTED.format(early="codes = model.encode(NEW)") + "print(len(model.head(codes)))\n"
    check_suggested(START + stored, "weights that do not train")
    scored = LISTED.format(early="print('initial', F.mse_loss(model(NEW), NEW[:, :1]).item() > 0)")
    check_written(START + scored, "ModuleList")


def test_a_layer_that_is_called_after_fit_is_at_stake(check_suggested):
    text = """\
import keras
import numpy as np

keras.utils.set_random_seed(0)
x = np.random.normal(size=(32, 4)).astype("float32")

class Penalty(keras.layers.Layer):
    def __init__(self):
        super().__init__()
        self.strength = 0.01

    def call(self, codes):
        self.add_loss(self.strength * keras.ops.mean(keras.ops.abs(codes)))
        return codes

class Ramp(keras.callbacks.Callback):
    def on_epoch_end(self, epoch, logs=None):
        penalty.strength = penalty.strength * 30

penalty, encoder = Penalty(), keras.layers.Dense(3)
model = keras.Sequential([keras.Input((4,)), encoder, penalty, keras.layers.Dense(4)])
model.compile("adam", "mse")
model.fit(x, x, epochs=3, callbacks=[Ramp()], verbose=0)
codes = encoder(x)
"""
    check_suggested(text, "the predictions of train.py")


RUNNING_MEAN = """
import torchmetrics

model, metric = nn.Linear(4, 1), torchmetrics.MeanAbsoluteError()
opt = torch.optim.SGD(model.parameters(), 0.005)
loader = torch.utils.data.DataLoader(NEW, batch_size=8)
previous = float("inf")
for epoch in range(30):
    model.train()
    for rows in X.split(8):
        opt.zero_grad()
        F.mse_loss(model(rows), rows[:, :1] * ({factor} if epoch == 7 else 1)).backward()
        opt.step()
    model.eval()
    with torch.no_grad():
        for rows in loader:
            metric.update(model(rows), rows[:, :1])
    score = metric.compute().item()
    if score > previous:
        break
    previous = score
"""


def test_a_reset_may_not_end_training_early(check_suggested, check_written):
    start = START.partition("def fit")[0]
    check_suggested(start + RUNNING_MEAN.format(factor=-3) + SAVE, "training then stops")
    check_written(start + RUNNING_MEAN.format(factor=1) + SAVE, "metric.reset()")


CLASSES = """
model = nn.Sequential(nn.Linear(4, 3), nn.Softmax(dim=1))
opt = torch.optim.SGD(model.parameters(), {rate})
for step in range(20):
    opt.zero_grad()
    ({loss}(model(X), X[:, :3].argmax(1))).backward()
    opt.step()
"""


def test_another_loss_has_to_end_lower(check_suggested, check_written):
    start = START.partition("def fit")[0]
    check_written(start + CLASSES.format(rate=0.5, loss="F.cross_entropy") + SAVE, "Linear(4, 3)")
    bounded = CLASSES.format(rate=0.1, loss="1 + F.nll_loss")
    check_suggested(start + bounded + SAVE, "nor the loss gets better")
