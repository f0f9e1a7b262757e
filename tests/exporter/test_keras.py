"""`suture.export` on Keras models. A process has one back end, so each runs its checks in one."""

import json
import sys
from pathlib import Path

import pytest

PROGRAM = Path(__file__).with_name("programs") / "keras_exports.py"
ON_TENSORFLOW = [
    "gelu_and_tied_axes_in_onnx",
    "a_masked_backward_loop_of_tf_keras_in_litert",
    "held_tensors_and_new_axes_in_litert",
    "a_file_that_is_right_only_at_the_examples_size_is_refused",
    "a_branch_on_a_size_past_the_usual_ones_is_refused",
    "negative_integers_in_onnx",
    "a_refusal_names_the_line",
    "bad_calls_are_explained",
    "the_command_needs_no_torch",
]
MORE_ON_TENSORFLOW = [
    "the_wider_inputs_find_what_a_converter_gets_wrong",
    "softplus_and_grouped_convolutions",
    "tiny_results_keep_their_digits_in_onnx",
    "tiny_vectors_are_normalised_in_litert",
    "a_counter_is_refused_only_if_the_result_follows_it",
    "a_float64_model_takes_float64",
]
ON_TORCH = [
    "torch_writes_onnx_by_itself",
    "gelu_and_tied_axes_in_litert",
    "a_refusal_on_torch_names_a_size_that_static_takes",
]


@pytest.mark.parametrize(
    ("env", "checks"),
    [
        pytest.param("tf", ON_TENSORFLOW, id="tensorflow"),
        pytest.param("tf", MORE_ON_TENSORFLOW, id="more", marks=pytest.mark.slow),
        pytest.param("keras-torch", ON_TORCH, id="torch", marks=pytest.mark.slow),
        pytest.param("keras-jax", ["gelu_and_tied_axes_in_onnx"], id="jax", marks=pytest.mark.slow),
    ],
)
def test_keras_models_are_right_or_refused(project, env, checks):
    done = project.run(sys.executable, PROGRAM, *checks, env=env)

    assert done.returncode == 0, done.stderr[-3000:]
    failures = json.loads((project.folder / "failures.json").read_text())
    assert not failures, "\n".join(failures.values())
