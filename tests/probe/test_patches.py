"""Patches of one attribute come and go in any order."""

import random

import pytest

from suture.probe.patches import Patch
from suture.probe.pytorch.backward_wrapper import wrap_backward


def adding(letter):
    return lambda original: lambda self: original(self) + letter


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.parametrize("is_inherited", [False, True])
def test_the_applied_patches_run_in_the_order_of_their_creation(seed, is_inherited):
    base = type("Base", (), {"word": lambda self: ""})
    owner = type("Child", (base,), {}) if is_inherited else base
    before = dict(vars(owner))
    patches = {letter: Patch(owner, "word", wrap=adding(letter)) for letter in "abcd"}
    draws, applied = random.Random(seed), set()
    for letter in draws.choices("abcd", k=30):
        (patches[letter].undo if letter in applied else patches[letter].apply)()
        applied ^= {letter}
        assert owner().word() == "".join(sorted(applied))
    for patch in patches.values():
        patch.undo()
    assert dict(vars(owner)) == before


def test_a_patch_by_other_code_is_kept():
    owner = type("Owner", (), {"word": lambda self: ""})
    patch = Patch(owner, "word", wrap=adding("a"))
    patch.apply()
    owner.word = adding("z")(owner.word)
    patch.undo()
    assert owner().word() == "az"


def test_a_backward_with_another_signature_gets_all_its_arguments():
    def backward(tensors, newer_option=None):
        return tensors, newer_option

    def observed(frame, *args, **kwargs):
        return backward(*args, **kwargs)

    assert wrap_backward(None, None, backward, observed)(1, newer_option=2) == (1, 2)
