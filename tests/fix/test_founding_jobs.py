"""What `suture fix` writes and shows for the faults that the project began with."""

import json
from pathlib import Path

import click
import pytest

from suture.report import repairs

ROOT = Path(__file__).parents[2]
RECIPE = (ROOT / "tests/programs/steps/recipe_of_an_attack_in_eager_mode.py").read_text("utf-8")
WITH_SUTURE = f"import sys; sys.path.append({str(ROOT / 'src')!r})\n"
WITHOUT_SUTURE = "import sys; sys.path = [p for p in sys.path if not p.endswith('/src')]\n"
# Where plain training would not move the table, the attacked loss is still the higher one.
IS_ATTACKED = """
model.optimizer.learning_rate = 0.0
attacked = model.train_on_batch(tokens, tokens[:, 0] % 2)
assert attacked > model.test_on_batch(tokens, tokens[:, 0] % 2) + 1e-4
"""


def shown(outcome):
    return click.unstyle(repairs.for_people(outcome))


@pytest.mark.legacy
def test_a_hand_made_attack_becomes_fgm(mend):
    outcome = mend(WITH_SUTURE + RECIPE + IS_ATTACKED, "tf2.8").outcome
    (change,) = outcome.draft.changes.values()
    assert "    fgm(network, table, radius)\n" in change.new.text
    assert "slope" not in change.new.text
    assert not outcome.failed
    assert "Under plain Python, the edited script runs" in outcome.plain_run


@pytest.mark.legacy
def test_eager_execution_is_left_on_where_graph_mode_cannot_load(mend):
    alias = "import tensorflow as tf; sys.modules['keras'] = tf.keras\n"
    disabling = "tf.compat.v1.disable_eager_execution()\n"
    mended = mend(WITH_SUTURE + alias + disabling + RECIPE + IS_ATTACKED, "tf2.8")
    assert "fgm(network, table, radius)" in mended.text, mended
    assert disabling not in mended.text


@pytest.mark.legacy
def test_an_unused_helper_and_a_late_switch_to_graph_mode_do_not_stop_the_repair(mend):
    disabling = "tf.compat.v1.disable_eager_execution()\n"
    late = RECIPE.replace("._make_train", ".make_train").replace(
        "\nharden(", f"\n{disabling}harden("
    )
    unused = "import tensorflow as tf\ndef predict_to_file(): pass\n"
    assert disabling in late
    mended = mend(WITH_SUTURE + unused + late + IS_ATTACKED, "tf2.8")
    assert "fgm(network, table, radius)" in mended.text, mended
    assert disabling not in mended.text


@pytest.mark.legacy
def test_without_suture_the_report_says_how_to_install_it(mend):
    outcome = mend(WITHOUT_SUTURE + RECIPE, "tf2.8").outcome
    assert not outcome.proved
    assert [finding.rule for finding in outcome.uncovered] == ["missing-api"]
    assert "pip install --no-deps ." in shown(outcome)
    (uncovered,) = json.loads(repairs.for_programs(outcome, written=False))["uncovered"]
    assert uncovered["message"] == "suture is not installed for this interpreter"


@pytest.mark.legacy
@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("np.linalg.norm(direction)", "np.linalg.norm(direction, axis=1, keepdims=True)"),
        ("        return logs", "        print(logs)\n        return logs"),
    ],
)
def test_another_attack_is_left_alone(mend, old, new):
    outcome = mend(WITH_SUTURE + RECIPE.replace(old, new), "tf2.8").outcome
    assert not (outcome.proved or outcome.suggested or outcome.rejected)
    (finding,) = outcome.diagnosis.findings
    assert "`make_train_function`" not in finding.help


def test_the_line_that_changes_a_tracked_list_is_shown(mend):
    text = (ROOT / "cases/core-module-list-mutated-through-alias/case.py").read_text("utf-8")
    outcome = mend(text).outcome
    assert outcome.proved
    assert "train.py:24" in shown(outcome)
