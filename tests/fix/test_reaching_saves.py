"""A rehearsal reaches saves that wait for a later step, and none that a setting turns off."""

import textwrap

import pytest
from support.environments import case

from suture.probe.evidence.trials import Forced, Shortened

TORCH = """\
import itertools
import time

import numpy as np
import torch

model = torch.nn.Linear(2, 1)
optimiser = torch.optim.SGD(model.parameters(), lr=0.01)
loader = torch.utils.data.DataLoader(torch.randn(4000, 2), 4)
steps = 0


def step(x=None):
    global steps
    steps += 1
    optimiser.zero_grad()
    model(torch.randn(4, 2) if x is None else x).square().mean().backward()
    optimiser.step()


"""

REACHED = {
    "counter-in-while": """
        while True:
            step()
            if steps % 100 == 0:
                torch.save(model.state_dict(), "a.pt")
                print("saved")
        """,
    "counter-over-epochs": """
        for epoch in range(2):
            for x in loader:
                step(x)
                if steps > 500 and not steps % 250:
                    torch.save(model.state_dict(), "a.pt")
                    print("saved")
        """,
    "last-batch": """
        for epoch in range(90):
            for n, x in enumerate(loader):
                is_last = n == len(loader) - 1
                step(x)
                if is_last:
                    torch.save(model.state_dict(), "a.pt")
                    print("saved")
        """,
    "before-the-step": """
        best = 0.0
        while True:
            if steps % 2000 == 0:
                accuracy = 0.0
                if accuracy > best:
                    best = accuracy
                    if steps > 0:
                        torch.save(model.state_dict(), "a.pt")
                        print("saved")
            step()
        """,
    "arange": """
        for n in np.arange(100000):
            step()
            if (n + 1) % 30000 == 0:
                torch.save(model.state_dict(), "a.pt")
                print("saved")
        """,
    "validation-improves": """
        best = 0.5
        for epoch in range(2):
            for x in loader:
                step(x)
            score = torch.tensor(0.1)
            if score <= best:
                continue
            best = score
            torch.save(model.state_dict(), "a.pt")
            print("saved")
        """,
    "in-methods": """
        class Trainer:
            done = 0

            def after_step(self):
                self.done += 1
                if self.done % 1000:
                    return
                self.snapshot()

            def snapshot(self):
                torch.save(model.state_dict(), "a.pt")
                print("saved")

        trainer = Trainer()
        for x in itertools.cycle(loader):
            step(x)
            trainer.after_step()
        """,
    "behind-predicates": """
        def divisible_by(number, divisor):
            return number % divisor == 0

        def is_warm():
            return steps > 2000

        while steps < 10**6:
            step()
            assert not divisible_by(3, 2)
            if is_warm() and divisible_by(steps, 1000):
                torch.save(model.state_dict(), "a.pt")
                print("saved")
        """,
    "a-helper-that-has-saved-before": """
        def store(path):
            torch.save(model.state_dict(), path)

        store("first.pt")
        for x in loader:
            step(x)
            if steps % 500 == 0:
                store("a.pt")
                print("saved")
        """,
    "after-a-return-from-an-endless-loop": """
        def train():
            while True:
                for x in loader:
                    step(x)
                    if steps == 5000:
                        return model

        torch.save(train().state_dict(), "a.pt")
        print("saved")
        """,
    "after-convergence": """
        def train():
            for epoch in range(100):
                step()
                error = 1 / steps
                if error > 1000:
                    return None
                if error < 0.02:
                    return model
            raise RuntimeError("no convergence")

        trained = train()
        torch.save(trained.state_dict(), "a.pt")
        print("saved")
        """,
    "every-hour": """
        last = time.time()
        for x in loader:
            step(x)
            if time.time() - last > 3600:
                torch.save(model.state_dict(), "a.pt")
                print("saved")
                last = time.time()
        """,
}

LEFT_ALONE = {
    "setting": """
        interval, decay = 0, 0.0
        while True:
            step()
            if interval > 0 and steps % interval == 0 or decay > 0.0:
                torch.save(model.state_dict(), "a.pt")
        """,
    "another-rank": """
        for x in loader:
            step(x)
            rank = 3
            if rank % 8 == 0 or rank == 0:
                torch.save(model.state_dict(), "a.pt")
        """,
    "before-a-failure": """
        for x in loader:
            step(x)
            if steps > 10**9:
                torch.save(model.state_dict(), "a.pt")
                raise RuntimeError("no convergence")
        """,
    "impossible-remainder": """
        for step_number in range(1000):
            step()
            if step_number % 100 == 100:
                torch.save(model.state_dict(), "a.pt")
        """,
    "never-better": """
        best = float("inf")
        for x in loader:
            step(x)
            loss = 1 / steps
            if loss > best:
                best = loss
                torch.save(model.state_dict(), "a.pt")
        """,
    "never-due": """
        for epoch in range(3):
            for x in loader:
                step(x)
            if (epoch + 1) % 10 == 0:
                torch.save(model.state_dict(), "a.pt")
        """,
}


def records(watched, kind):
    return [record for process in watched.diagnosis.processes for record in process.all(kind)]


def assert_healthy(watched):
    assert (watched.status, watched.alarms, watched.diagnosis.faults) == (0, [], []), str(watched)


@pytest.mark.parametrize("name", REACHED)
def test_a_save_is_reached_once(rehearse, name):
    watched = rehearse(TORCH + textwrap.dedent(REACHED[name]))
    assert_healthy(watched)
    assert watched.output.split() == ["saved"]
    assert records(watched, Forced)


@pytest.mark.parametrize("name", LEFT_ALONE)
def test_a_branch_that_a_full_run_would_not_take_is_left_alone(rehearse, name):
    ending = "import os\nprint(os.path.exists('a.pt'))"
    watched = rehearse(TORCH + textwrap.dedent(LEFT_ALONE[name]) + ending)
    assert_healthy(watched)
    assert watched.output.split() == ["False"]


def test_no_step_follows_a_branch_that_is_meant_for_the_end(rehearse):
    loop = """
        for epoch in range(50):
            for x in loader:
                assert model.training
                step(x)
                if steps == 50_000:
                    model.eval()
                    torch.save(model.state_dict(), "a.pt")
        print(model.training)
        """
    watched = rehearse(TORCH + textwrap.dedent(loop))
    assert_healthy(watched)
    assert watched.output.split() == ["False"]


def test_a_save_behind_a_counter_that_cannot_be_pickled_is_found(rehearse):
    loop = """
        while True:
            step()
            if steps % 100 == 0:
                torch.save({"model": model.state_dict(), "schedule": lambda n: 0.1}, "a.pt")
        """
    watched = rehearse(TORCH + textwrap.dedent(loop))
    assert [(f.rule, f.location.line) for f in watched.alarms] == [("unpicklable-part", 25)]


def test_the_rest_is_checked_when_a_branch_fails_for_being_entered_early(rehearse):
    loop = """
        average = None
        while True:
            step()
            if steps == 500:
                average = torch.optim.swa_utils.AveragedModel(model)
            if steps % 1000 == 0:
                torch.save(average.state_dict(), "a.pt")
        torch.save(model.state_dict(), "no/such/folder.pt")
        """
    watched = rehearse(TORCH + textwrap.dedent(loop))
    assert [finding.location.line for finding in watched.alarms] == [29], str(watched)
    assert any("entered early" in gap for gap in watched.diagnosis.gaps)


@pytest.mark.parametrize(
    ("loops", "printed"),
    [
        ("while True:\n    step()", "2"),
        ("for epoch in range(90):\n    for x in loader:\n        step(x)", "3"),
    ],
    ids=["while", "epochs"],
)
def test_slow_steps_are_cut_to_the_fewest(rehearse, loops, printed):
    watched = rehearse(TORCH + loops + "\nprint(steps)", seconds=0)
    assert_healthy(watched)
    assert watched.output.split() == [printed]
    assert all(cut.out_of_time for cut in records(watched, Shortened))
    assert "few because they are slow" in repr(watched.diagnosis.summary)


KERAS = """
    import os
    import numpy as np
    import keras

    class Snapshots(keras.callbacks.Callback):
        def on_epoch_end(self, epoch, logs=None):
            if (epoch + 1) % 50 == 0:
                self.model.save_weights("own.weights.h5")

    model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(1)])
    model.compile("sgd", "mse")
    x = np.random.rand(4000, 2)
    often = keras.callbacks.ModelCheckpoint("b.weights.h5", save_weights_only=True, save_freq=900)
    model.fit(x, x[:, :1], 4, epochs=1000, callbacks=[Snapshots(), often], verbose=0)
    print(int(model.optimizer.iterations.numpy()), *sorted(n for n in os.listdir() if "h5" in n))
    """


@pytest.mark.parametrize("env", [case(env=e, id="fit") for e in ("keras-torch", "tf2.8")])
def test_the_saves_of_keras_callbacks_are_reached(rehearse, env):
    watched = rehearse(KERAS, env)
    assert_healthy(watched)
    assert watched.output.splitlines()[-1] == "12 b.weights.h5 own.weights.h5"


VALIDATED = """
    import os
    import numpy as np
    import keras

    model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(1)])
    model.compile("sgd", "mse")
    x = np.random.rand(40, 2)
    rare = keras.callbacks.ModelCheckpoint("a.weights.h5", save_freq={batches}, save_weights_only=1)
    last = keras.callbacks.ModelCheckpoint("b.weights.h5", save_weights_only=True)
    options = {{"validation_data": (x + 1, x[:, :1]), "validation_freq": {every}, "verbose": 0}}
    fit = model.fit(x, x[:, :1], 4, epochs=20, callbacks=[rare, last], **options)
    print("val_loss" in fit.history)
    """


def lines_not_reached(watched):
    return [each.location.line for each in watched.diagnosis.summary.not_reached]


@pytest.mark.parametrize(("every", "missed"), [(20, []), (21, [9])])
@pytest.mark.parametrize("env", [case(env=e, id="fit") for e in ("keras-torch", "tf2.8")])
def test_a_fit_validates_and_saves_only_if_a_whole_run_would(rehearse, env, every, missed):
    watched = rehearse(VALIDATED.format(every=every, batches=10 * every), env)
    assert (watched.status, lines_not_reached(watched)) == (0, missed), str(watched)
    assert watched.output.splitlines()[-1] == str(not missed)


def test_a_slow_fit_is_cut_to_the_fewest_steps(rehearse):
    # Another text than above: on a slow machine, the two reloads would share one recording.
    watched = rehearse(KERAS.replace("epochs=1000", "epochs=2000"), "keras-torch", seconds=0)
    assert_healthy(watched)
    assert watched.output.splitlines()[-1] == "3 b.weights.h5 own.weights.h5"


LIGHTNING = """
    import os
    import lightning
    import torch

    class Task(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.net = torch.nn.Linear(2, 1)

        def training_step(self, x):
            if (self.global_step + 1) % 700 == 0:
                torch.save(self.net.state_dict(), "own.ckpt")
            return self.net(x).square().mean()

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), lr=0.01)

    periodic = lightning.pytorch.callbacks.ModelCheckpoint(".", "periodic", every_n_train_steps=900)
    trainer = lightning.Trainer(
        max_epochs=50, callbacks=[periodic], logger=False, enable_progress_bar=False
    )
    trainer.fit(Task(), torch.utils.data.DataLoader(torch.randn(4000, 2), 4))
    print(trainer.global_step, *sorted(name for name in os.listdir() if "ckpt" in name))
    """


@pytest.mark.parametrize(("settings", "steps"), [({}, 12), ({"seconds": 0}, 3)])
def test_the_saves_of_a_lightning_run_are_reached(rehearse, settings, steps):
    watched = rehearse(LIGHTNING, **settings)
    assert_healthy(watched)
    assert watched.output.splitlines()[-1] == f"{steps} own.ckpt periodic.ckpt"


def test_a_lightning_checkpoint_that_is_never_due_is_not_reached(rehearse):
    last = 'last = lightning.pytorch.callbacks.ModelCheckpoint(".", "last")\n    trainer = '
    text = LIGHTNING.replace("=900", "=50_001").replace("trainer = ", last)
    watched = rehearse(text.replace("[periodic]", "[periodic, last]"))
    assert watched.output.splitlines()[-1] == "12 last.ckpt own.ckpt"
    assert lines_not_reached(watched) == [19]


@pytest.mark.parametrize(("interval", "status"), [(1000, 0), (1001, 1)])
def test_lightning_still_refuses_to_validate_after_more_than_an_epoch(rehearse, interval, status):
    watched = rehearse(LIGHTNING.replace("logger=", f"val_check_interval={interval}, logger="))
    assert watched.status == status, str(watched)
    assert ("training batches (1000)" in watched.output) == bool(status)


def test_ranks_stop_together_though_only_one_saves(project):
    project.write(
        "train.py",
        """
        import torch
        import torch.distributed as dist

        dist.init_process_group("gloo")
        model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(2, 1))
        optimiser = torch.optim.SGD(model.parameters(), lr=0.01)
        steps = 0
        while True:
            optimiser.zero_grad()
            model(torch.randn(4, 2)).square().mean().backward()
            optimiser.step()
            steps += 1
            if dist.get_rank() == 0 and steps % 100 == 0:
                torch.save(model.module.state_dict(), "a.pt")
                print("saved")
        dist.barrier()
        dist.destroy_process_group()
        """,
    )
    launch = "-m torch.distributed.run --standalone --local-addr=127.0.0.1 --nproc-per-node=2"
    done = project.suture("run", "--rehearse", "--timeout=300", *launch.split(), "train.py")
    assert (done.returncode, done.stdout.split()) == (0, ["saved"]), done.stderr


@pytest.mark.parametrize(("length", "steps"), [(8, 8), (9, 5)])
def test_a_loop_that_is_nearly_done_may_be_finished(rehearse, length, steps):
    loop = f"for _ in range({length}):\n    step()\nprint(steps)"
    watched = rehearse(TORCH + loop, finish_short_loops=True)
    assert watched.output.split() == [str(steps)]
    assert bool(records(watched, Shortened)) == (steps < length)
