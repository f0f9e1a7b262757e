"""`suture prove`: the command on real repositories, and its judgement on replayed runs."""

import json
import os
from pathlib import Path

import pytest

from suture.core.errors import SutureError
from suture.fix.revision import read_revision
from suture.report import review as report

HEALTHY = """\
import torch

body, head = torch.nn.Linear(3, 3), torch.nn.Linear(3, 1)
body.requires_grad_(False)
model = torch.nn.Sequential(body, head)
optimiser = torch.optim.SGD([p for p in model.parameters() if p.requires_grad], lr=0.1)
for x in torch.randn(500, 8, 3):
    optimiser.zero_grad()
    model(x).square().mean().backward()
    optimiser.step()
torch.save(model.state_dict(), "model.pt")
"""
FAULTY = HEALTHY.replace("    optimiser.zero_grad()\n", "")


def rules(findings):
    return [finding.rule for finding in findings]


def test_a_repair_passes_and_names_what_went(judge):
    review = judge(FAULTY, HEALTHY)
    assert (review.exit_status, rules(review.gone)) == (0, ["gradients-not-cleared"])
    assert "1 error gone" in report.for_people(review)


def test_a_new_fault_fails(judge):
    review = judge(HEALTHY, FAULTY)
    assert (review.exit_status, rules(review.new)) == (1, ["gradients-not-cleared"])


def test_a_fault_that_only_moved_is_not_new(judge):
    review = judge(FAULTY, "# A title\n\n" + FAULTY.replace("optimiser", "sgd"))
    assert (review.exit_status, rules(review.kept)) == (0, ["gradients-not-cleared"])
    assert (review.new, review.gone, review.differences) == ([], [], [])


def test_a_comment_does_not_make_a_fault_go(judge):
    silenced = FAULTY.replace("backward()", "backward()  # suture: ignore")
    review = judge(FAULTY, silenced.replace("step()", "step()  # suture: ignore"))
    assert (review.gone, rules(review.suppressed)) == ([], ["gradients-not-cleared"])


def test_a_frozen_part_that_wakes_is_a_difference(judge):
    review = judge(HEALTHY, HEALTHY.replace("body.requires_grad_(False)\n", ""))
    assert review.exit_status == 0
    differences = json.loads(report.for_programs(review))["differences"]
    assert differences and all(len(each["weights"]) == 2 for each in differences), differences


@pytest.mark.parametrize(
    ("line", "setback"),
    [("raise SystemExit", "it no longer saves"), ("raise SystemExit(3)", "it now fails")],
)
def test_a_script_that_gets_less_far_fails(judge, line, setback):
    review = judge(HEALTHY, HEALTHY.replace("torch.save", f"{line}\ntorch.save"))
    assert review.exit_status == 1
    assert review.setback.startswith(setback)


def test_a_lost_save_fails_although_both_runs_crash_later(judge):
    crashing = HEALTHY + "open('missing.txt')\n"
    review = judge(crashing, crashing.replace("torch.save", "print"))
    assert (review.exit_status, review.setback) == (1, "it no longer saves")


def test_a_lost_step_fails_although_the_script_touches_the_gradient(judge):
    step = "    optimiser.step()\n"
    scaled = HEALTHY.replace(step, "    head.weight.grad *= 0.5\n" + step)
    review = judge(scaled, scaled.replace(step, ""))
    assert [finding.rule for finding in review.new_alarms] == ["gradients-unapplied"]
    assert review.setback == "it no longer updates any weight"


def test_a_save_that_the_cut_keeps_away_is_unchecked(judge):
    counted = HEALTHY.replace("for x", "seen = 0\nfor x")
    guarded = counted.replace("torch.save", "    seen += 1\nif seen >= 100:\n    torch.save")
    review = judge(HEALTHY, guarded)
    assert (review.exit_status, review.setback) == (2, "")


@pytest.mark.parametrize(
    ("lines", "status"),
    [
        ("    seen = seen + 1\n    if due(seen):\n        save(model)\n", 2),
        (
            "    seen += 1\n    if seen < 0 or not due(seen):\n        continue\n    save(model)\n",
            2,
        ),
        ("    if seen:\n        save(model)\n", 1),
    ],
)
def test_a_save_behind_a_call_that_the_cut_may_keep_false_is_unchecked(judge, lines, status):
    helpers = (
        "import torch\n"
        "def due(n):\n    return n % 100 == 0\n"
        "def save(model):\n    torch.save(model.state_dict(), 'model.pt')\n"
    )
    start = "from helpers import due, save\nseen = 0\n" + HEALTHY.partition("torch.save")[0]
    assert judge(HEALTHY, start + lines, helpers=helpers).exit_status == status


@pytest.mark.parametrize(
    ("saved", "setback"),
    [
        ("{'mean': x.mean(0)}", "it no longer saves a model"),
        ("{'net.' + k: v.half() for k, v in model.state_dict().items()}", ""),
    ],
)
def test_a_file_without_weights_does_not_stand_for_the_model(judge, saved, setback):
    assert judge(HEALTHY, HEALTHY.replace("model.state_dict()", saved)).setback == setback


def test_runs_that_show_nothing_are_not_a_pass(judge):
    assert judge("import torch\n", "import torch  # soon\n").exit_status == 2


def git(project, *arguments):
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.invalid")
    done = project.run("git", *identity, *arguments)
    assert done.returncode == 0, done.stderr


def commit(project):
    git(project, "init", "-q")
    git(project, "add", "-A")
    git(project, "commit", "-qm", "Start")


def state(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in files}


@pytest.mark.parametrize("mechanism", ["", "copy"])
def test_the_command_sees_each_revision_whole_and_writes_nothing(project, mechanism):
    project.write("job/train.py", "import net\n" + HEALTHY.replace("0.1", "net.RATE"))
    project.write("job/net.py", "RATE = float(open('../配置/rate.txt').read())\n")
    project.write("配置/rate.txt", "0.1")
    commit(project)
    (project.folder / "job/net.py").unlink()  # the new package would hide the old module
    project.write("job/net/__init__.py", "RATE = float(open('../配置/rate.txt').read()) / 2\n")
    project.write("配置/rate.txt", "0.04")
    os.utime(project.folder / "job/train.py", (0, 0))  # git would refresh its index
    before = state(project.folder)

    done = project.suture(
        *("prove", "--unconfined", "--format", "json", "train.py"),
        cwd=project.folder / "job",
        variables={"SUTURE_CONFINEMENT": mechanism},
    )

    assert done.returncode == 0, done.stderr
    (difference,) = json.loads(done.stdout)["differences"]
    assert "0.02" in difference["text"] and "0.1" in difference["text"]
    assert state(project.folder) == before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["train.py"], "no file differs from HEAD"),
        (["--base", "--output=x", "train.py"], "has no revision --output=x"),
        (["new.py"], "new.py is not in HEAD"),
    ],
)
def test_what_cannot_be_compared_is_refused(project, arguments, message):
    project.write("train.py", "pass\n")
    commit(project)
    project.write(arguments[-1], "pass\n")
    done = project.suture("prove", *arguments)
    assert done.returncode == 2
    assert message in done.stderr


def test_a_folder_outside_git_is_refused(tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(tmp_path.parent))
    with pytest.raises(SutureError, match="not a git repository"):
        read_revision("HEAD", tmp_path)


def test_a_file_is_read_with_the_line_ends_of_the_checkout(project):
    project.write(".gitattributes", "*.py text eol=crlf\n")
    script = project.folder / "train.py"
    script.write_bytes(b"a = 1\r\n")
    commit(project)
    script.write_bytes(b"a = 2\r\n")
    files = read_revision("HEAD", project.folder).files
    assert {Path(path).name: content for path, content in files.items()} == {
        "train.py": b"a = 1\r\n"
    }


SAVE = 'torch.save(model.state_dict(), "model.pt")\n'
AS_ARRAYS = "import numpy as np\nnp.savez('model', **model.state_dict())\n"
UNKNOWN_ARRAYS = "import numpy as np\nnp.savez('model', *map(np.array, [head.bias.tolist()]))\n"
IN_MEMORY = "import pickle\npickle.dumps(x)\n"


@pytest.mark.parametrize(
    ("old", "new", "status", "expected"),
    [
        (SAVE, AS_ARRAYS, 0, "has the format npz"),
        (AS_ARRAYS, "", 1, "the save of model.npz (train.py:12) no longer happens"),
        (SAVE, UNKNOWN_ARRAYS, 2, "it now writes an .npz file"),
        (IN_MEMORY, "", 0, "no difference seen"),
    ],
    ids=["to arrays", "arrays removed", "unknown arrays", "no file"],
)
def test_a_save_is_a_file_in_any_format(judge, old, new, status, expected):
    review = judge(HEALTHY.replace(SAVE, old), HEALTHY.replace(SAVE, new))
    text = report.for_people(review)
    assert review.exit_status == status and expected in text, text
