"""What the loop refuses to keep."""

import dataclasses

import pytest
from support.environments import ROOT

from suture.core.edit import Edit, Repair
from suture.core.finding import Location
from suture.fix import shapes
from suture.rules.registry import all_rules

ROUNDED = """\
import torch


class Counter(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.body = torch.nn.Linear(4, 1)

    def forward(self, x):
        y = self.body(x) * 2
        return y.round()


model = Counter()
optimiser = torch.optim.SGD(model.parameters(), lr=0.1)
for x in torch.randn(4, 8, 4):
    optimiser.zero_grad()
    loss = (model(x) - 1).square().mean()
    loss.backward()
    optimiser.step()
"""
DETACHED = ROUNDED.replace("y.round()", "y.detach()")
RIGHT = ("y.round()", "y.round() + (y - y.detach())")


@pytest.fixture
def offer(monkeypatch):
    """Make a rule offer these replacements of text, in order, in place of its own."""

    def use(*candidates, rule="gradient-cut"):
        def repairs(finding, process):
            source = process.sources.get(finding.location.file)
            for old, new in candidates:
                [line] = [n for n, text in enumerate(source.lines, 1) if old in text]
                start = source.line(line).index(old)
                edit = Edit(Location(source.path, line, start, line, start + len(old)), new)
                yield Repair(new, (edit,))

        rules = all_rules()
        own = dataclasses.replace(rules[rule], repairs=repairs)
        monkeypatch.setitem(rules, rule, own)
        # These edits have no shape, and are there to try the other checks.
        monkeypatch.setitem(shapes.SHAPES, rule, lambda proposal: iter(()))

    return use


@pytest.mark.parametrize(
    ("program", "old", "new", "reason"),
    [
        (DETACHED, "loss.backward()", "pass", "takes away a call for training"),
        (DETACHED, "loss.backward()", "loss.requires_grad_().backward()", "on the loss"),
        (DETACHED, "loss.backward()", "loss.requires_grad = True; loss.backward()", "on the loss"),
        (
            DETACHED,
            "loss.backward()",
            "try:\n        loss.backward()\n    except RuntimeError:\n        pass",
            "it adds `try`",
        ),
        (DETACHED, "loss.backward()", "loss.backward(retain_graph=True)", "`retain_graph=True`"),
        (DETACHED, "y.detach()", "y.detach()  # suture: ignore[gradient-cut]", "suppression"),
        (DETACHED, "loss.backward()", "loss.requires_grad and loss.backward()", "no backward pass"),
        (DETACHED, "torch.randn(4, 8, 4)", "[]", "no longer runs model"),
        (DETACHED, "y.detach()", "y.detach().requires_grad_()", "the finding stays"),
        (ROUNDED, "y.round()", "y", "predicts something else"),
        (ROUNDED, "y.round()", "y.rounded()", "stops earlier"),
    ],
    ids=lambda value: value.split("\n")[0][:32],
)
def test_a_candidate_that_hides_the_symptom_is_not_kept(mend, offer, program, old, new, reason):
    offer((old, new))
    mended = mend(program)
    [step] = mended.outcome.rejected + mended.outcome.suggested
    assert reason in step.verdict, str(mended)
    assert (mended.outcome.proved, mended.text) == ([], program)


def test_the_search_goes_on_to_the_candidate_that_is_right(mend, offer):
    offer(("torch.randn(4, 8, 4)", "[]"), ("y.round()", "y"), RIGHT)
    mended = mend(ROUNDED)
    assert mended.text == ROUNDED.replace(*RIGHT), str(mended)
    assert not mended.outcome.suggested


def test_an_edit_that_uncovers_a_crash_is_only_suggested(mend):
    mended = mend(DETACHED + "print(accuracy)\n")
    assert not mended.outcome.proved
    assert "has another fault" in mended.outcome.suggested[0].verdict
    assert "A suggestion, which suture will not write" in str(mended)


def test_a_fault_that_was_there_before_does_not_stop_a_repair(mend):
    mended = mend(ROUNDED + "print(accuracy)\n")
    assert mended.text.startswith(ROUNDED.replace(*RIGHT)), str(mended)
    assert [finding.rule for finding in mended.alarms] == ["unexplained-crash"]


def test_a_healthy_program_gets_no_edit(mend):
    mended = mend(ROUNDED.replace(*RIGHT))
    assert (mended.outcome.draft.changes, mended.outcome.trials) == ({}, 1)


@pytest.mark.parametrize("env", ["tf", "keras-torch", "keras-jax"])
def test_keras_predictions_are_compared(mend, env):
    program = ROOT / "tests" / "programs" / "gradients" / "cut_round_in_every_keras.py"
    mended = mend(program.read_text(), env)
    assert mended.outcome.proved[0].verdict.endswith("predictions unchanged"), str(mended)


def test_edits_may_span_files(mend):
    model, _, training = ROUNDED.partition("\n\nmodel = ")
    training = "import torch\nfrom parts import Counter\n\nmodel = " + training
    mended = mend(training.replace("zero_grad()", "zero_grad"), parts=model)
    assert len(mended.outcome.draft.changes) == 2, str(mended)
    assert not mended.alarms


def test_weights_that_are_updated_by_hand_train(mend):
    by_hand = "for p in model.parameters():\n        p.data -= 0.1 * p.grad"
    program = DETACHED.replace("optimiser.step()", by_hand).replace("y.detach()", "y.softmax(1)")
    program = program.replace("Linear(4, 1)", "Linear(4, 4)").replace(
        "(model(x) - 1).square().mean()", "torch.nn.functional.cross_entropy(model(x), x.argmax(1))"
    )
    program = program.replace("optimiser.zero_grad", "model.zero_grad")
    program = "".join(line for line in program.splitlines(True) if "optimiser" not in line)
    mended = mend(program)
    assert [step.finding.rule for step in mended.outcome.proved] == ["logits-mixup"], str(mended)


def test_an_edit_that_works_only_under_the_probe_is_not_written(mend, offer):
    offer((RIGHT[0], f"{RIGHT[1]} * bool(__import__('sys').modules['_suture'])"))
    mended = mend(ROUNDED)
    assert not mended.outcome.proved
    verdict = mended.outcome.suggested[0].verdict
    assert verdict == "under plain Python, the script then fails with KeyError: '_suture'"


def test_the_report_tells_of_the_plain_run(mend):
    assert "Under plain Python, the edited script runs to its end." in str(mend(ROUNDED))


TOO_NARROW = """\
import torch

x = torch.randn(8, 6)
body = torch.nn.Linear(4, 5)
head = torch.nn.Linear(5, 1)
optimiser = torch.optim.SGD([*body.parameters(), *head.parameters()], lr=0.1)
for step in range(4):
    optimiser.zero_grad()
    head(body(x).relu()).square().mean().backward()
    optimiser.step()
"""


@pytest.mark.parametrize(
    "candidates",
    [
        [("Linear(4, 5)", "Linear(6, 5)"), ("body(x)", "body(x[:, :4])")],
        [("body(x)", "body(x[:, :4])"), ("body(x)", "body(x[:, 2:])")],
    ],
    ids=["other weights", "other data"],
)
def test_two_repairs_that_fit_a_crash_are_left_to_the_author(mend, offer, candidates):
    offer(*candidates, rule="shape-mismatch")
    mended = mend(TOO_NARROW)
    assert not mended.outcome.proved
    assert "more than one repair fits" in str(mended) and candidates[1][1] in str(mended)


def test_two_repairs_with_the_same_results_are_no_choice(mend, offer):
    offer(("body(x)", "body(x[:, :4])"), ("body(x)", "body(x[:, :-2])"), rule="shape-mismatch")
    mended = mend(TOO_NARROW)
    assert "x[:, :4]" in mended.text, str(mended)
    assert "it crashed too early to compare training" in mended.outcome.proved[0].verdict


def test_either_of_two_layers_may_have_the_wrong_size(mend, offer):
    offer(("Linear(5, 1)", "Linear(2, 1)"), rule="shape-mismatch")
    mended = mend(TOO_NARROW.replace("Linear(4, 5)", "Linear(6, 2)"))
    assert not mended.outcome.proved
    assert "or body may give 5" in mended.outcome.suggested[0].verdict, str(mended)


def test_a_model_is_not_resized_to_predict_its_own_inputs(mend, offer):
    offer(("Linear(5, 1)", "Linear(5, 4)"), rule="output-shape")
    program = TOO_NARROW.replace("(8, 6)", "(8, 4)").replace(
        "head(body(x).relu()).square().mean()", "torch.nn.functional.mse_loss(head(body(x)), x)"
    )
    mended = mend(program)
    assert not mended.outcome.proved
    assert "the model's own inputs" in mended.outcome.suggested[0].verdict, str(mended)


def test_a_classifier_is_not_resized_to_fit_the_wrong_loss(mend, offer):
    offer(("Linear(5, 3)", "Linear(5, 1)"), rule="output-shape")
    loss = "torch.nn.functional.mse_loss(head(body(x)), (torch.arange(8.0) % 3)[:, None])"
    program = TOO_NARROW.replace("(8, 6)", "(8, 4)").replace("Linear(5, 1)", "Linear(5, 3)")
    mended = mend(program.replace("head(body(x).relu()).square().mean()", loss))
    assert not mended.outcome.proved
    assert "one output for each class" in mended.outcome.suggested[0].verdict, str(mended)


def test_a_critic_with_no_backward_pass_is_not_trained_on_another_loss(mend, offer):
    offer(
        ("maker_step.step()", "maker_step.step(); critic_step.step()"), rule="gradients-unapplied"
    )
    mended = mend("""\
        import torch

        maker, critic = torch.nn.Linear(4, 4), torch.nn.Linear(4, 1)
        maker_step = torch.optim.SGD(maker.parameters(), lr=0.1)
        critic_step = torch.optim.SGD(critic.parameters(), lr=0.1)
        for x in torch.randn(6, 8, 4):
            critic_step.zero_grad()
            critic_loss = (critic(maker(x).detach()) - critic(x)).mean()
            maker_step.zero_grad()
            (-critic(maker(x)).mean()).backward()
            maker_step.step()
        """)
    assert not mended.outcome.proved
    assert "no backward pass uses what it computes" in mended.outcome.suggested[0].verdict
