"""Which wrappers of `train_function` are plain FGM, and so may be replaced by `fgm`."""

import ast

import numpy as np
import pytest

from suture.rules.steps.helpers.hand_made_attack import attack_for
from suture.source.files import Source

RECIPE = """
import numpy as np
from keras import backend as K
from numpy.linalg import norm

def harden(model, layer, radius):
    if model.train_function is None:
        model._make_train_function()
    plain = model.train_function
    table = layer.embeddings
    slope = K.gradients(model.total_loss, [table])
    slope = K.zeros_like(table) + slope[0]
    feeds = model._feed_inputs + model._feed_targets + model._feed_sample_weights
    read = K.function(inputs=feeds, outputs=[slope], name="slope")

    def step(batch):
        g = read(batch)[0]
        move = radius * g / (np.sqrt((g**2).sum()) + 1e-8)
        K.set_value(table, K.eval(table) + move)
        logs = plain(batch)
        K.set_value(table, K.eval(table) - move)
        return logs

    model.train_function = step
"""
MOVE = "radius * g / (np.sqrt((g**2).sum()) + 1e-8)"
ADD, RESTORE = (f"K.set_value(table, K.eval(table) {sign} move)" for sign in "+-")
STEP = f"logs = plain(batch)\n        {RESTORE}\n        return logs"
NEXT = "\n        "


def call_for(*changes):
    text = RECIPE
    for old, new in changes:
        assert old in text
        text = text.replace(old, new)
    source = Source("train.py", text)
    node = next(x for x in source.nodes(ast.Attribute) if x.attr == "_make_train_function")
    attack = attack_for(source, node)
    return attack and attack.call


@pytest.mark.parametrize(
    "move",
    [
        MOVE,
        "g * radius / (1e-12 + np.linalg.norm(g))",
        "radius * (g / norm(g))",
        "radius / (np.sum(g * g) ** 0.5 + K.epsilon()) * g",
        "g / np.sqrt(np.square(g).sum() + 1e-12) * radius",
        "radius * g / max(norm(g.ravel()), 1e-8)",
        "radius * g / np.maximum(1e-8, norm(g, ord='fro'))",
        "radius * g / np.sqrt(np.power(g, 2).sum())",
        "radius * np.sign(g)",
        "radius * g",
        "-radius * g / norm(g)",
        "g / norm(g) / radius",
        "radius * g / norm(g, 2)",
        "radius * g / norm(g, axis=1, keepdims=True)",
        "radius * g / np.sqrt(sum(g**2))",
        "radius * g / (g**2).sum()",
        "radius * g / np.abs(g).sum()",
        "radius * g / (norm(g) + 1e-1)",
        "radius * g / max(norm(g), 1)",
        "radius * np.sqrt(g**2) / norm(g)",
        "radius * g / norm(g) + 0.1",
        "radius * np.random.rand() * g / norm(g)",
    ],
)
def test_a_move_is_replaced_exactly_if_it_has_the_value_of_fgm(move):
    g = np.random.default_rng(0).normal(0, 0.05, (6, 4))
    names = {"np": np, "norm": np.linalg.norm, "g": g, "radius": 0.3}
    value = eval(move.replace("K.epsilon()", "1e-7"), names)
    is_fgm = np.allclose(value, 0.3 * g / np.linalg.norm(g))

    assert call_for((MOVE, move)) == ("fgm(model, table, radius)" if is_fgm else None)


@pytest.mark.parametrize(
    "changes",
    [
        [("g = read(batch)[0]", f'"""One step."""{NEXT}(g,) = read(batch)')],
        [(f"move = {MOVE}", f"size = norm(g){NEXT}g /= size + 1e-8{NEXT}move = g * radius")],
        [(ADD, f"before = K.get_value(table){NEXT}K.set_value(table, move + before)")],
        [(ADD, "K.batch_set_value([(table, K.get_value(table) + move)])")],
        [(STEP, f"try:{NEXT}    return plain(batch){NEXT}finally:{NEXT}    {RESTORE}")],
        [("(batch)", "(*args, **kwargs)")],
        [("K.zeros_like(table) + slope[0]", "tf.convert_to_tensor(slope[0])")],
        [("outputs=[slope]", "outputs=slope"), ("read(batch)[0]", "read(batch)")],
        [("    read =", "    feeds += [K.learning_phase()]\n    read =")],
        [("def harden", "def other():\n    radius = 1\n    radius += 1\ndef harden")],
    ],
)
def test_other_spellings_are_recognised(changes):
    assert call_for(*changes) == "fgm(model, table, radius)"


def test_the_call_names_what_the_recipe_names():
    assert call_for(("radius * g", "args.radius * g")) == "fgm(model, table, args.radius)"
    assert call_for(("radius * g", "2 * radius * g")) == "fgm(model, table, 2 * radius)"
    assert call_for(("radius * g", "g"), ("model.", "self.net.")) == "fgm(self.net, table, 1.0)"
    by_layer = call_for(
        (ADD, "layer.set_weights([layer.get_weights()[0] + move])"),
        (RESTORE, "layer.set_weights([layer.get_weights()[0] - move])"),
        ("[table]", "layer.embeddings"),
    )
    assert by_layer == "fgm(model, layer.embeddings, radius)"


@pytest.mark.parametrize(
    "changes",
    [
        [("outputs=[slope]", "outputs=[K.sign(slope)]")],
        [("+ slope[0]", "- slope[0]")],
        [("model.total_loss", "-model.total_loss")],
        [("model.total_loss", "other.total_loss")],
        [("[table]", "[table, positions]")],
        [('name="slope"', "updates=model.updates")],
        [(ADD, "K.set_value(positions, K.eval(positions) + move)")],
        [(ADD, "table.assign_add(move)")],  # which a graph never runs
        [(ADD, "SWAP"), (RESTORE, ADD), ("SWAP", RESTORE)],
        [(RESTORE, "")],
        [(RESTORE, "K.set_value(table, K.eval(table) - 0.5 * move)")],
        [(ADD, f"old = K.eval(table){NEXT}{ADD}"), (RESTORE, "K.set_value(table, old)")],
        [("g = read", f"plain(batch){NEXT}g = read")],
        [("logs = plain(batch)", f"plain(batch){NEXT}logs = plain(batch)")],
        [("logs = plain(batch)", "logs = plain(batch[:2])")],
        [("logs = plain(batch)", f"move *= 2{NEXT}logs = plain(batch)")],
        [("return logs", f"print(logs){NEXT}return logs")],
        [("return logs", f"now = clock.tick(){NEXT}return logs")],
        [("return logs", "return logs + [move]")],
        [(ADD, f"if enabled:{NEXT}    {ADD}")],
        [("from numpy.linalg import norm", "def norm(x): return 1"), (MOVE, "g / norm(g)")],
        [("radius * g", "schedule(batch) * g")],
        [("radius * g", "args.radius * g"), ("def harden", "args.radius *= 0.9\ndef harden")],
        [("radius * g", "RADIUS * g"), ("def harden", "RADIUS = 1\nRADIUS /= 2\ndef harden")],
        [("function = step", "function = step\n    radius = 0")],
        [("    def step", "    @timed\n    def step")],
        [("function = step", "function = step\n    return plain")],
    ],
)
def test_a_recipe_with_another_meaning_is_left_alone(changes):
    assert call_for(*changes) is None
