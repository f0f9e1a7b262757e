"""What a rehearsal cuts, and what it leaves alone."""

import pytest
from support.environments import case

TORCH = """\
import itertools
import torch

model = torch.nn.Linear(2, 1)
optimiser = torch.optim.SGD(model.parameters(), lr=0.01)
steps = 0


def step(x=None):
    global steps
    steps += 1
    optimiser.zero_grad()
    model(torch.randn(4, 2) if x is None else x).square().mean().backward()
    optimiser.step()


"""


def last_line(watched):
    assert (watched.status, watched.alarms, watched.diagnosis.faults) == (0, [], []), str(watched)
    return watched.output.splitlines()[-1]


@pytest.mark.parametrize(
    ("loops", "printed"),
    [
        ("for n in range(10**9):\n    step()\nprint(steps, n)", "6 999999999"),
        ("while True:\n    step()\nprint(steps)", "4"),
        ("for n in itertools.count():\n    step()\nprint(steps)", "4"),
        (
            "loader = torch.utils.data.DataLoader(torch.randn(9999, 2), 4)\nsaved = []\n"
            "for epoch in range(1, 76):\n    for n, x in enumerate(loader):\n        step(x)\n"
            "    if epoch % 10 == 0 or epoch == 75:\n        saved.append(epoch)\n"
            "print(steps, saved)",
            "16 [70, 75]",
        ),
        (
            "def batches():\n    while True:\n        yield torch.randn(4, 2)\n"
            "source = batches()\nfor name in 'a', 'b', 'c', 'd', 'e':\n"
            "    for _ in range(1000):\n        step(next(source))\nprint(steps)",
            "30",
        ),
        (
            "rows = []\nfor n in range(5000):\n    rows.append(abs(n))\nstep()\n"
            "for x in torch.randn(50, 2):\n    rows.append(model(x).item())\nprint(len(rows))",
            "5050",
        ),
        (
            "for n in range(10**6):\n    model(torch.randn(4, 2)).sum().backward()\n"
            "    if n % 16 == 15:\n        optimiser.step()\n        optimiser.zero_grad()\n"
            "        steps += 1\nprint(steps)",
            "5",
        ),
    ],
    ids=["range", "while", "count", "loader", "generator", "no-training", "accumulation"],
)
def test_plain_loops(rehearse, loops, printed):
    assert last_line(rehearse(TORCH + loops)) == printed


def test_steps_put_the_cut_off(rehearse):
    assert last_line(rehearse(TORCH + "while True:\n    step()\nprint(steps)", steps=50)) == "50"


@pytest.mark.parametrize(
    "env",
    [
        case(env=e, id="fit")
        for e in ("tf", "tf-keras", "keras-torch", "keras-jax", "tf2.8", "tf2.1")
    ],
)
def test_fit(rehearse, env):
    module = {"tf-keras": "import tf_keras as keras", "tf2.1": "from tensorflow import keras"}
    watched = rehearse(
        f"""
        import numpy as np
        {module.get(env, "import keras")}

        model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(1)])
        model.compile("sgd", "mse")
        x = np.random.rand(4000, 2)
        run = model.fit(x, x[:, :1], 4, epochs=100_000, validation_split=0.01, verbose=0)
        print(int(model.optimizer.iterations.numpy()), len(run.history["val_loss"]))
        """,
        env,
    )
    assert last_line(watched) == "12 100000"


@pytest.mark.parametrize("env", [case(env=e, id="tape") for e in ("tf", "tf2.8", "tf2.1")])
@pytest.mark.parametrize("decorator", ["", "@tf.function"])
def test_a_tape_loop(rehearse, env, decorator):
    watched = rehearse(
        f"""
        import tensorflow as tf

        weight, optimiser = tf.Variable([1.0, 2.0]), tf.keras.optimizers.SGD(0.01)

        {decorator}
        def step(x):
            with tf.GradientTape() as tape:
                loss = tf.reduce_mean(tf.square(x * weight))
            optimiser.apply_gradients([(tape.gradient(loss, weight), weight)])

        for x in tf.data.Dataset.from_tensors(tf.random.normal((4, 2))).repeat():
            step(x)
        print(int(optimiser.iterations.numpy()))
        """,
        env,
    )
    assert last_line(watched) == "4"


@pytest.mark.parametrize(
    "ending",
    [
        "torch.tensor(seen).reshape(10, 100)",
        "import numpy as np\nnp.arange(1000) + np.array(seen)",
        "open('step-500.txt')",
    ],
    ids=["reshape", "broadcast", "file"],
)
def test_a_crash_that_follows_from_the_cut_is_no_alarm(rehearse, ending):
    loop = (
        "seen = []\nfor n in range(1000):\n    step()\n    seen.append(n)\n"
        "    if steps == 500:\n        open('step-500.txt', 'w').close()\n"
    )
    watched = rehearse(TORCH + loop + ending)
    assert (watched.status, watched.alarms) == (0, []), str(watched)
    assert "cut short" in watched.diagnosis.gaps[0]


@pytest.mark.parametrize(
    "program",
    [
        "for n in range(1000):\n    step()\n    if steps == 600:\n        late = n\nprint(late)",
        "late = None\nwhile steps < 1000:\n    step()\n    if steps == 600:\n"
        "        late = model\nlate.eval()",
        "def train():\n    while True:\n        step()\n        if steps in {600}:\n"
        "            return [1]\nresult = train()\nprint(result[0])",
        "for n in range(1000):\n    step()\n    if steps == 600:\n        import re\nprint(re.I)",
        "while steps < 1000:\n    step()\n    if steps == 600:\n        def report():\n"
        "            pass\ndef finish():\n    report()\nfinish()",
    ],
    ids=["unset", "none", "no result", "import", "def"],
)
def test_a_value_that_a_later_iteration_gives_is_no_alarm(rehearse, program):
    watched = rehearse(TORCH + program)
    assert (watched.status, watched.alarms) == (0, []), str(watched)
    assert "cut short" in watched.diagnosis.gaps[0]


@pytest.mark.parametrize(
    "ending",
    [
        "print(evalute(model))",
        "if not steps:\n    late = 1\nprint(late)",
        "report()\ndef report():\n    pass",
        "def test():\n    score = 1\ntest()\nprint(score)",
    ],
    ids=["misspelled", "set after the loop", "defined after its use", "local to a function"],
)
def test_a_name_that_no_iteration_sets_is_an_error(rehearse, ending):
    loop = "for n in range(1000):\n    step()\n    if steps == 600:\n        other = n\n"
    watched = rehearse(TORCH + loop + ending)
    assert watched.status == 1 and len(watched.alarms) == 1, str(watched)


def test_a_save_that_fails_is_an_error_whatever_was_cut(rehearse):
    loop = "for n in range(10**9):\n    step()\n"
    watched = rehearse(TORCH + loop + "torch.save(model.state_dict(), 'no/such/folder.pt')")
    assert watched.status == 1
    assert [finding.location.line for finding in watched.alarms] == [19], str(watched)
