"""`suture prove` where a library owns the loop, or several ranks run the script."""

import json

import pytest

from suture.report.summary_lines import summary_lines

LIGHTNING = """\
import lightning
import torch
from torch.utils.data import DataLoader

class Task(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.net = torch.nn.Linear(2, 1)

    def training_step(self, x):
        return self.net(x).square().mean()

    def validation_step(self, x):
        self.net(x)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.01)

x, held_out = torch.randn(400, 2), torch.randn(40, 2)
trainer = lightning.Trainer(max_epochs=50, logger=False, enable_progress_bar=False)
trainer.fit(Task(), DataLoader(x, 4, shuffle=True), DataLoader(held_out, 8))
"""
TRAINER = """\
import torch
import transformers

class Net(torch.nn.Linear):
    def forward(self, x):
        return {"loss": super().forward(x).square().mean()}

rows = [{"x": x} for x in torch.randn(80, 2)]
arguments = transformers.TrainingArguments(
    "out", num_train_epochs=50, lr_scheduler_type="constant", save_strategy="no", report_to=[]
)
transformers.Trainer(Net(2, 1), arguments, train_dataset=rows).train()
"""
RANKS = """\
import torch
import torch.distributed as dist

dist.init_process_group("gloo")
net = torch.nn.Linear(3, 1)
model = torch.nn.parallel.DistributedDataParallel(net)
optimiser = torch.optim.SGD(model.parameters(), lr=0.1)
for x in torch.randn(6, 8, 3) + dist.get_rank():
    optimiser.zero_grad()
    model(x).square().mean().backward()
    optimiser.step()
if dist.get_rank() == 0:
    torch.save(net.state_dict(), "model.pt")
dist.destroy_process_group()
"""


@pytest.mark.parametrize(
    ("script", "old", "new", "expected"),
    [
        (LIGHTNING, "=50", "=20", "2,000 steps in 20 epochs, not 5,000 steps in 50 epochs"),
        pytest.param(
            *(LIGHTNING, "=50", "=50, max_steps=900", "900 steps, not 5,000 steps in 50 epochs"),
            marks=pytest.mark.slow,
        ),
        (LIGHTNING, "=50", "=50, gradient_clip_val=9.0", "are clipped to a norm of 9"),
        (LIGHTNING, "Task", "Regression", None),
        (TRAINER, "=50", "=20", "200 steps in 20 epochs, not 500 steps in 50 epochs"),
    ],
    ids=["epochs", "steps", "clipping", "refactoring", "the Trainer"],
)
def test_the_settings_of_a_librarys_loop_are_compared(judge, script, old, new, expected):
    review = judge(script, script.replace(old, new))
    texts = [each.text for each in review.differences]
    assert (review.exit_status, review.not_compared) == (0, [])
    assert len(texts) == bool(expected) and all(expected in text for text in texts), texts


@pytest.mark.slow
def test_the_batch_size_of_the_trainer_is_compared(judge):
    review = judge(TRAINER, TRAINER.replace("=50", "=50, per_device_train_batch_size=16"))
    assert review.differences[0].text.endswith("16 along its first axis, not 8")


def test_of_two_loaders_on_a_line_only_one_is_said_to_shuffle(rehearse):
    texts = [line.text for line in summary_lines(rehearse(LIGHTNING).diagnosis)]
    assert [text.split()[0] for text in texts if "reshuffled" in text] == ["400"], texts


@pytest.mark.slow
def test_a_save_that_moves_to_another_rank_still_happens(project):
    project.write("train.py", RANKS)
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.com")
    for command in (["init"], ["add", "."], [*identity, "commit", "-m", "Train"]):
        assert project.run("git", *command).returncode == 0
    gathered = "dist.all_gather_object([None, None], x)\nif dist.get_rank() == 1"
    project.write("train.py", RANKS.replace("if dist.get_rank() == 0", gathered))
    launch = "-m torch.distributed.run --standalone --local-addr=127.0.0.1 --nproc-per-node=2"
    done = project.suture("prove", "--format=json", *launch.split(), "train.py")
    assert (done.returncode, json.loads(done.stdout)["differences"]) == (0, []), done.stderr
