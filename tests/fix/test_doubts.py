"""The rest of a program shows that a repair, which passes its trial, may not be the one meant."""

import pytest

START = """\
import sys

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
X = torch.randn(32, 4)
Y = (X[:, 0] > 0).long()
assert len(Y)
"""
# Each has words of the reason for which it is left alone, its text, and its other files.
PROGRAMS = {
    "a comment says so": (
        "on purpose",
        """
model = nn.Sequential(nn.Linear(4, 1), nn.ReLU())  # on purpose: amounts are positive
opt = torch.optim.SGD(model.parameters(), 0.1)
for step in range(4):
    opt.zero_grad()
    loss = F.mse_loss(model(X), X[:, :1])
    loss.backward()
    opt.step()
""",
        {},
    ),
    "pool unused": (
        "a pooling or a stride",
        """
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(1, 2, 3, padding=1)
        self.pool = nn.MaxPool2d(2)
        self.out = nn.Linear(18, 2)

    def forward(self, x):
        return self.out(self.conv(x).relu().flatten(1))

model, X = Net(), torch.randn(32, 1, 6, 6)
opt = torch.optim.SGD(model.parameters(), 0.1)
for step in range(4):
    opt.zero_grad()
    loss = F.cross_entropy(model(X), Y)
    loss.backward()
    opt.step()
""",
        {},
    ),
    "scaled unused": (
        "`scaled`",
        """
raw = X.double() * 100
scaled = (raw / 100).float()
model = nn.Linear(4, 2)
opt = torch.optim.SGD(model.parameters(), 0.1)
for step in range(4):
    opt.zero_grad()
    loss = F.cross_entropy(model(raw), Y)
    loss.backward()
    opt.step()
""",
        {},
    ),
    "marker label": (
        "rows to ignore",
        """
UNLABELLED = 2
Y[::5] = UNLABELLED
model = nn.Linear(4, 2)
opt = torch.optim.SGD(model.parameters(), 0.1)
for step in range(4):
    opt.zero_grad()
    loss = F.cross_entropy(model(X), Y)
    loss.backward()
    opt.step()
""",
        {},
    ),
    "column names": (
        "the old size",
        """
COLUMNS = ["age", "height", "weight", "pulse", "shoe", "hat"]
print(COLUMNS)
model = nn.Linear(6, 2)
opt = torch.optim.SGD(model.parameters(), 0.1)
for step in range(4):
    opt.zero_grad()
    loss = F.cross_entropy(model(X), Y)
    loss.backward()
    opt.step()
""",
        {},
    ),
    "argmax of one output": (
        "`model(X).argmax(1)`",
        """
model, criterion = nn.Linear(4, 1), nn.CrossEntropyLoss()
opt = torch.optim.SGD(model.parameters(), 0.1)
for step in range(4):
    opt.zero_grad()
    loss = criterion(model(X), Y[:, None].float())
    loss.backward()
    opt.step()
print(model(X).argmax(1))
""",
        {},
    ),
    "log target meant": (
        "lack a scaling",
        """
model, price = nn.Sequential(nn.Linear(4, 1), nn.Tanh()), X[:, :1].tanh().exp()
opt = torch.optim.SGD(model.parameters(), 0.1)
for step in range(4):
    opt.zero_grad()
    loss = F.mse_loss(model(X), price)
    loss.backward()
    opt.step()
print(model(X).exp())
""",
        {},
    ),
    "step left its condition": (
        "runs only if",
        """
model = nn.Linear(4, 2)
opt = torch.optim.SGD(model.parameters(), 0.1)
for step in range(8):
    F.cross_entropy(model(X), Y).backward()
    opt.step()
    if step % 4 == 3:
        opt.zero_grad()
""",
        {},
    ),
    "loss divided for accumulation": (
        "divided by 4",
        """
model = nn.Linear(4, 2)
opt = torch.optim.SGD(model.parameters(), 0.1)
sched = torch.optim.lr_scheduler.StepLR(opt, 1, 0.5)
for epoch in range(3):
    for x, y in zip(X.split(8), Y.split(8)):
        (F.cross_entropy(model(x), y) / 4).backward()
        seen = model.weight.grad.clone()
        opt.step()
    opt.zero_grad()
    sched.step()
print(seen)
""",
        {},
    ),
    "gradients masked in a helper": (
        "handles gradients by hand",
        """
def prune(model):
    model.weight.grad[:, 0] = 0

model = nn.Linear(4, 2)
opt = torch.optim.SGD(model.parameters(), 0.1)
for step in range(4):
    opt.zero_grad()
    loss = F.cross_entropy(model(X), Y)
    opt.step()
    loss.backward()
    prune(model)
""",
        {},
    ),
    "shuffled state": (
        "the state may start again",
        """
cell, head = nn.GRU(4, 3), nn.Linear(3, 2)
opt = torch.optim.SGD([*cell.parameters(), *head.parameters()], 0.1)
sequences, state = torch.randn(5, 32, 4), None
for rows in torch.randperm(32).split(8):
    opt.zero_grad()
    out, state = cell(sequences[:, rows], state)
    F.cross_entropy(head(out[-1]), Y[rows]).backward()
    opt.step()
""",
        {},
    ),
    "axis twin": (
        "has the same",
        """
model = nn.Linear(4, 2)
opt = torch.optim.SGD(model.parameters(), 0.1)
for step in range(4):
    opt.zero_grad()
    loss = F.nll_loss(F.log_softmax(model(X), dim=0), Y)
    loss.backward()
    opt.step()
if "--report" in sys.argv:
    print(F.log_softmax(model(X[:8]), dim=0))
""",
        {},
    ),
    "labels compared": (
        "no label at all",
        """
model, signs = nn.Linear(4, 1), 2.0 * Y[:, None] - 1
opt = torch.optim.SGD(model.parameters(), 0.1)
for step in range(4):
    opt.zero_grad()
    loss = F.binary_cross_entropy_with_logits(model(X), signs)
    loss.backward()
    opt.step()
print(((model(X) > 0).float() == signs).float().mean())
""",
        {},
    ),
    "loader shared": (
        "getting every row",
        """
model = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), nn.Linear(4, 2))
loader = torch.utils.data.DataLoader(list(zip(X[:9], Y)), batch_size=4, shuffle=True)
opt = torch.optim.SGD(model.parameters(), 0.1)
for x, y in loader:
    opt.zero_grad()
    F.cross_entropy(model(x), y).backward()
    opt.step()
model.eval()
print(torch.cat([model(x) for x, _ in loader]))
""",
        {},
    ),
    "finetune flag": (
        "may need training mode",
        """
model = nn.Sequential(nn.Linear(4, 8), nn.Dropout(0.3), nn.Linear(8, 2))
opt = torch.optim.SGD(model.parameters(), 0.1)
for step in range(4):
    opt.zero_grad()
    loss = F.cross_entropy(model(X), Y)
    loss.backward()
    opt.step()
with torch.no_grad():
    print(model(X).argmax(1))
if "--finetune" in sys.argv:
    for step in range(4):
        opt.zero_grad()
        F.cross_entropy(model(-X), Y).backward()
        opt.step()
""",
        {},
    ),
    "two views after test": (
        "another sample at each call",
        """
model = nn.Sequential(nn.Linear(4, 8), nn.Dropout(0.3), nn.Linear(8, 2))
opt = torch.optim.SGD(model.parameters(), 0.1)
for step in range(4):
    opt.zero_grad()
    loss = F.cross_entropy(model(X), Y)
    loss.backward()
    opt.step()
with torch.no_grad():
    print(model(X).argmax(1))
with torch.no_grad():
    first, second = model(X), model(X)
print((first - second).abs().mean())
""",
        {},
    ),
    "layout used elsewhere": (
        "serve.py:4",
        """
from network import Net
model, X = Net(), torch.randn(32, 5, 4)
opt = torch.optim.SGD(model.parameters(), 0.1)
for step in range(4):
    opt.zero_grad()
    loss = F.cross_entropy(model(X), Y)
    loss.backward()
    opt.step()
""",
        {
            "network": """
from torch import nn

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer, self.out = nn.TransformerEncoderLayer(4, 2, 8, 0.0), nn.Linear(4, 4)

    def forward(self, x):
        return self.out(self.layer(x)).mean(1)
""",
            "serve": """
import torch
from network import Net
print(Net()(torch.randn(5, 1, 4)))
""",
        },
    ),
    "surrogate term": (
        "only to be shown",
        """
model = nn.Linear(4, 2)
opt = torch.optim.SGD(model.parameters(), 0.1)
for step in range(4):
    out = model(X)
    offset = out.square().mean().detach()
    loss = F.cross_entropy(out, Y) + out.square().mean() - offset
    opt.zero_grad()
    loss.backward()
    opt.step()
""",
        {},
    ),
    "cached features": (
        "keep its first value",
        """
frozen_encoder, head = nn.Linear(4, 4), nn.Linear(4, 2)
features = frozen_encoder(X)
opt = torch.optim.SGD([*frozen_encoder.parameters(), *head.parameters()], 0.1)
for step in range(4):
    opt.zero_grad()
    loss = F.cross_entropy(head(features), Y)
    loss.backward()
    opt.step()
""",
        {},
    ),
    "set attention": (
        "as one set",
        """
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.score, self.out = nn.Linear(4, 2), nn.Linear(4, 2)

    def forward(self, x):
        return self.out(x + self.score(x).softmax(dim=0).T.matmul(x).mean(0))

model = Net()
opt = torch.optim.SGD(model.parameters(), 0.1)
for step in range(4):
    opt.zero_grad()
    loss = F.cross_entropy(model(X), Y)
    loss.backward()
    opt.step()
""",
        {},
    ),
    "ids from one": (
        "one too high",
        """
ITEMS = ["a", "b", "c", "d", "e"]
ids = torch.arange(32) % 5 + 1
model = nn.Sequential(nn.Embedding(len(ITEMS), 3), nn.Linear(3, 2))
opt = torch.optim.SGD(model.parameters(), 0.1)
for step in range(4):
    opt.zero_grad()
    loss = F.cross_entropy(model(ids), Y)
    loss.backward()
    opt.step()
vectors = dict(zip(ITEMS, model[0].weight))
print(vectors)
""",
        {},
    ),
    "memory written in place": (
        "the write in place",
        """
model, memory = nn.Linear(4, 2), []
opt = torch.optim.SGD(model.parameters(), 0.1)
for step in range(4):
    chances = model(X).sigmoid()
    memory.append(chances.detach())
    chances *= 2
    opt.zero_grad()
    F.mse_loss(chances, X[:, :2]).backward()
    opt.step()
print(memory[-1].max())
""",
        {},
    ),
    "time first at test": (
        "lacks that step",
        """
model = nn.GRU(4, 3)
head, series = nn.Linear(3, 2), torch.randn(32, 5, 4)
opt = torch.optim.SGD([*model.parameters(), *head.parameters()], 0.1)
for step in range(4):
    opt.zero_grad()
    loss = F.cross_entropy(head(model(series)[0][:, -1]), Y)
    loss.backward()
    opt.step()
with torch.no_grad():
    test = series.transpose(0, 1)
    scores = head(model(test)[0][-1])
print(scores)
""",
        {},
    ),
    "export example old width": (
        "torch.zeros(1, 6)",
        """
model, wide = nn.Linear(6, 2), X
opt = torch.optim.SGD(model.parameters(), 0.1)
for step in range(4):
    opt.zero_grad()
    loss = F.cross_entropy(model(wide), Y)
    loss.backward()
    opt.step()
if "--export" in sys.argv:
    torch.jit.trace(model, torch.zeros(1, 6)).save("model.pt")
""",
        {},
    ),
    "standardised twice": (
        "makes the operand 0",
        """
X[:, 3] = 1
model = nn.Linear(4, 2)
mean, std = X.mean(0), X.std(0)
inputs = (X - mean) / std
opt = torch.optim.SGD(model.parameters(), 0.1)
for step in range(4):
    opt.zero_grad()
    loss = F.cross_entropy(model(inputs), Y)
    loss.backward()
    opt.step()
served = model(torch.randn(3, 4).sub(mean).div(std))
print(served)
""",
        {},
    ),
    "wrong variable fits": (
        "those 8 values",
        """
embed, model = nn.Linear(4, 8), nn.Linear(8, 2)
opt = torch.optim.SGD([*embed.parameters(), *model.parameters()], 0.1)
for step in range(4):
    hidden = embed(X)
    opt.zero_grad()
    (F.cross_entropy(model(X), Y) + 0.01 * hidden.abs().mean()).backward()
    opt.step()
""",
        {},
    ),
    "decoder kept as loaded": (
        "meant to stay",
        """
encoder, decoder = nn.Linear(4, 2), nn.Linear(2, 4)
start = decoder.weight.clone()
opt = torch.optim.SGD(encoder.parameters(), 0.1)
for step in range(4):
    opt.zero_grad()
    loss = F.mse_loss(decoder(encoder(X)), X)
    loss.backward()
    opt.step()
print('decoder drift', (start - decoder.weight).abs().max())
""",
        {},
    ),
    "statistics measured again": (
        "reset_running_stats",
        """
model = nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.Linear(8, 2))
opt = torch.optim.SGD(model.parameters(), 0.1)
for step in range(4):
    opt.zero_grad()
    F.cross_entropy(model(X), Y).backward()
    opt.step()
model[1].reset_running_stats()
with torch.no_grad():
    print(model(X + 3).argmax(1))
""",
        {},
    ),
    "head to start anew": (
        "start anew",
        """
def reset(layer):
    if isinstance(layer, nn.Linear):
        nn.init.normal_(layer.weight, std=0.01)

model = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 2))
torch.save(model.state_dict(), "source.pt")
model.load_state_dict(torch.load("source.pt"))
model.apply(reset)
opt = torch.optim.SGD(model.parameters(), 0.1)
for step in range(4):
    opt.zero_grad()
    F.cross_entropy(model(X), Y).backward()
    opt.step()
""",
        {},
    ),
    "calibrated for each site": (
        "a load would overwrite",
        """
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.centre = torch.zeros(4)
        self.out = nn.Linear(4, 2)

    def forward(self, x):
        return self.out(x - self.centre)

def for_site(x):
    net = Net()
    net.centre = x.mean(0)
    return net

model = for_site(X)
opt = torch.optim.SGD(model.parameters(), 0.1)
for step in range(4):
    opt.zero_grad()
    F.cross_entropy(model(X), Y).backward()
    opt.step()
torch.save(model.state_dict(), "shared.pt")
local = for_site(X + 5)
local.load_state_dict(torch.load("shared.pt"))
print(local(X + 5).argmax(1))
""",
        {},
    ),
    "trained at one length": (
        "only one size",
        """
import onnxruntime

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv1d(1, 2, 1)

    def forward(self, x):
        return self.conv(x[:, None]).sum(-1) / 4

model = Net()
opt = torch.optim.SGD(model.parameters(), 0.1)
for step in range(4):
    opt.zero_grad()
    F.cross_entropy(model(X), Y).backward()
    opt.step()
torch.onnx.export(model.eval(), X[:1], "net.onnx", dynamo=False, input_names=["x"])
print(onnxruntime.InferenceSession("net.onnx").run(None, {"x": X.view(1, -1).numpy()}))
""",
        {},
    ),
    "result needed as it was": (
        "may need it as it was",
        """
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.body, self.out = nn.Linear(4, 4), nn.Linear(4, 2)

    def forward(self, x):
        hidden = self.body(x)
        F.relu(hidden)
        scores = self.out(hidden)
        return scores + hidden[:, :2]

model = Net()
opt = torch.optim.SGD(model.parameters(), 0.1)
for step in range(4):
    opt.zero_grad()
    F.cross_entropy(model(X), Y).backward()
    opt.step()
""",
        {},
    ),
    "another file fits": (
        "the file or the load",
        """
def network(width=4):
    return nn.Sequential(nn.Linear(4, width), nn.Tanh(), nn.Linear(width, 2))

large = network(width=16)
small = network()
opt = torch.optim.SGD(small.parameters(), 0.1)
for step in range(4):
    opt.zero_grad()
    F.cross_entropy(small(X), Y).backward()
    opt.step()
torch.save(large.state_dict(), "large.pt")
torch.save(small.state_dict(), "small.pt")
served = network()
served.load_state_dict(torch.load("large.pt"))
print(served(X))
""",
        {},
    ),
    "layer called in two layouts": (
        "calls the same layer",
        """
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.rnn = nn.GRU(4, 3)
        self.out = nn.Linear(3, 2)

    def forward(self, x):
        return self.out(self.rnn(x)[0][:, -1])

def stream(net, rows):
    return net.out(net.rnn(rows[:, None])[0])

model, series = Net(), torch.randn(32, 5, 4)
opt = torch.optim.SGD(model.parameters(), 0.1)
for step in range(4):
    opt.zero_grad()
    F.cross_entropy(model(series), Y).backward()
    opt.step()
print(stream(model, X))
""",
        {},
    ),
    "pairwise ranking": (
        "matrix of pairs",
        """
model, grade = nn.Linear(4, 1), X[:, 0]
opt = torch.optim.SGD(model.parameters(), 0.1)
for step in range(4):
    opt.zero_grad()
    loss = ((model(X) - grade) ** 2 * (Y[:, None] == Y[None])).mean()
    loss.backward()
    opt.step()
""",
        {},
    ),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_the_edit_is_only_suggested(mend, name):
    words, text, files = PROGRAMS[name]
    mended = mend(START + text, **files)

    assert not mended.outcome.diagnosis.faults, str(mended)
    assert not mended.outcome.proved, str(mended)
    assert any(words in step.verdict for step in mended.outcome.suggested), str(mended)


NETWORK = """
from torch import nn

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.out = nn.Linear(4, 2)

    def forward(self, x):
        return self.out(x).softmax(1)
"""


@pytest.mark.parametrize(("use", "keeps_softmax"), [(" > 0.9", True), (".argmax(1)", False)])
def test_a_script_that_did_not_run_decides_between_two_repairs(mend, use, keeps_softmax):
    train = """
from network import Net
model = Net()
opt = torch.optim.SGD(model.parameters(), 0.1)
for step in range(4):
    opt.zero_grad()
    F.cross_entropy(model(X), Y).backward()
    opt.step()
"""
    serve = f"from network import Net\nserved = Net()\nprint(served(batch){use})\n"
    mended = mend(START + train, network=NETWORK, serve=serve)

    assert mended.outcome.proved, str(mended)
    edited = [path.rpartition("/")[2] for path in mended.outcome.draft.changes]
    assert edited == ["train.py" if keeps_softmax else "network.py"]


KERAS = """\
import os

import keras
import numpy as np

series = np.random.default_rng(0).normal(size=(32, 6, 1)).astype("float32")
layers = [keras.Input((None, 1)), keras.layers.GlobalAveragePooling1D(), keras.layers.Dense(1)]
model = keras.Sequential(layers)
model.compile("sgd", "mse")
"""


@pytest.mark.parametrize(
    ("words", "text"),
    [
        ("the output or the labels", "model.fit(series, series[..., 0].cumsum(1), verbose=0)\n"),
        (
            "finds files by their names",
            "model.fit(series, series.mean(1), verbose=0)\n"
            "model.save_weights('last.ckpt')\n"
            "print([name for name in os.listdir() if name.endswith('ckpt')])\n",
        ),
        (
            "carry no gradient",
            "def relative(target, guess):\n"
            "    size = np.mean(np.abs(guess))\n"
            "    return keras.ops.square(target - guess) / (size + 1.0)\n"
            "model.compile('sgd', relative)\n"
            "model.fit(series, series.mean(1), verbose=0)\n",
        ),
    ],
    ids=["label for each step", "file found by its suffix", "normaliser from NumPy"],
)
def test_the_edit_of_a_keras_script_is_only_suggested(mend, words, text):
    mended = mend(KERAS + text)

    assert not (mended.outcome.diagnosis.faults or mended.outcome.proved), str(mended)
    assert any(words in step.verdict for step in mended.outcome.suggested), str(mended)


NAMED = """
import keras
import numpy as np

x = np.random.default_rng(0).normal(size=(32, 3))
model = keras.Sequential([keras.Input((3,)), keras.layers.Dense(1, "relu", name="{}")])
model.compile("sgd", "mse")
model.fit(x, x[:, :1], verbose=0)
"""


def test_a_layer_that_is_named_after_its_meaning_stays(check_suggested, check_written):
    check_suggested(NAMED.format("rainfall"), 'you named this layer "rainfall"')
    check_written(NAMED.format("output_1"), 'Dense(1, name="output_1")')


ROUNDS = """
import keras
import numpy as np

x, weights = np.eye(4), None
optimiser = keras.optimizers.Adam()
for part in range(2):
    model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(1)])
    {}
    model.compile(optimiser, "mse")
    print(model.fit(x, x[0], verbose=0).epoch)
    weights = model.get_weights()
{}
"""


def test_rounds_that_are_one_training_may_need_one_optimiser(check_suggested):
    handed_on = ROUNDS.format("model.set_weights(weights or model.get_weights())", "")
    check_suggested(handed_on, "from model to model")
    check_suggested(ROUNDS.format("pass", "model.save('last.keras')"), "the last round")


IDS = """
import keras
import numpy as np

x = np.random.default_rng(0).normal(size=(32, 3))
y = np.arange(32) % {}
model = keras.Sequential([keras.Input((3,)), keras.layers.Dense(6, "softmax")])
model.compile("sgd", "categorical_crossentropy")
model.fit(x, y, verbose=0)
"""


def test_labels_may_be_meant_to_be_one_hot(check_suggested):
    check_suggested(IDS.format(2), "the ids of 6 classes")
    check_suggested(IDS.format(6) + "truth = np.argmax(y, -1)\n", "one-hot labels")


HANDED_ON = """\
import torch

torch.manual_seed(0)
model = torch.nn.Linear(4, 1)
opt = torch.optim.SGD(model.parameters(), 0.1)

def batch():
    rows = torch.randn(8, 4)
    return rows, torch.randint(3, (8,)), {weights}

def step(rows, weights):
    opt.zero_grad()
    (weights.mean() * (model(rows) - rows[:, :1]).square().mean()).backward()
    opt.step()

for _ in range(4):
    rows, groups, weights = batch()
    step(rows, {passed})
"""


def test_a_cast_does_not_cover_up_a_wrong_argument(check_suggested, check_written):
    check_suggested(HANDED_ON.format(weights="torch.rand(8)", passed="groups"), "`weights`")
    check_written(HANDED_ON.format(weights="torch.ones(8).long()", passed="weights"), ".float()")
