"""Runs the named checks of `suture.export` on Keras models, and writes their failures as JSON."""

import json
import sys
import traceback
import types
from pathlib import Path
from unittest import mock

import keras
import numpy as np
import pytest
from click.testing import CliRunner
from keras import layers, ops

import suture

RNG = np.random.default_rng(0)


def normal(*shape):
    return RNG.normal(size=shape).astype("float32")


def run_file(path, **feed):
    if path.endswith(".tflite"):
        from ai_edge_litert.interpreter import Interpreter

        return Interpreter(model_path=path).get_signature_runner()(**feed)
    import onnxruntime

    session = onnxruntime.InferenceSession(path)
    return dict(zip([x.name for x in session.get_outputs()], session.run(None, feed), strict=True))


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, ops.convert_to_numpy(expected), atol=1e-5)


def refusal(model, examples, path="old.onnx", **options):
    Path(path).write_bytes(b"old")
    before = set(Path().iterdir())
    with pytest.raises(suture.ExportError) as raised:
        suture.export(model, examples, path, **options)
    assert Path(path).read_bytes() == b"old" and set(Path().iterdir()) == before
    return raised.value


class Gated(keras.Model):
    def __init__(self, **options):
        super().__init__(**options)
        self.dense = layers.Dense(2, activation="gelu")

    def call(self, pair):
        return {"sum": self.dense(pair["x"]) + pair["gate"], "gate": -pair["gate"]}


def check_gated(path):
    model = Gated()
    result = suture.export(model, [{"x": normal(2, 4, 3), "gate": normal(2, 4, 2)}], path)
    ports = ["gate: float32[?, ?, 2]", "x: float32[?, ?, 3]"]
    assert list(map(str, result.inputs)) == ports
    other = {"x": normal(5, 9, 3), "gate": normal(5, 9, 2)}
    assert_close(run_file(path, **other)["sum"], model(other)["sum"])


def gelu_and_tied_axes_in_onnx():
    check_gated("gated.onnx")


def gelu_and_tied_axes_in_litert():
    check_gated("gated.tflite")


def torch_writes_onnx_by_itself():
    sys.modules["tf2onnx"] = None
    check_gated("gated.onnx")
    del sys.modules["tf2onnx"]


def a_refusal_on_torch_names_a_size_that_static_takes():
    class Cut(keras.Model):
        def call(self, x):
            return ops.mean(x[:, :6] if (x.shape[1] or 0) > 6 else x, axis=1)

    assert refusal(Cut(), [normal(2, 4)]).advice.endswith("static=['x.shape[1]']")


def a_masked_backward_loop_of_tf_keras_in_litert():
    import tf_keras

    loop = tf_keras.layers.SimpleRNN(2, return_sequences=True, go_backwards=True)
    model = tf_keras.Sequential([tf_keras.Input((None, 80)), tf_keras.layers.Masking(), loop])
    suture.export(model, normal(2, 2, 80), "loop.tflite", input_names=["x"])
    other = normal(3, 11, 80) * (RNG.random((3, 11, 1)) < 0.6)
    assert_close(run_file("loop.tflite", x=other.astype("float32"))["output"], model(other))


def held_tensors_and_new_axes_in_litert():
    class Later(layers.Layer):
        def call(self, x):
            steps = ops.arange(ops.shape(x)[1])
            is_later = (steps[:, None] > steps[None])[None, ..., None]
            return ops.sum(ops.where(is_later, x[:, None], 0), axis=2)

    scale = layers.Normalization(mean=[1, 2, 3], variance=[4, 5, 6])
    model = keras.Sequential([keras.Input((None, 3), name="x"), scale, Later()])
    model.add(layers.Activation("silu"))
    suture.export(model, normal(1, 4, 3), "later.tflite")
    other = normal(2, 7, 3)
    assert_close(run_file("later.tflite", x=other)["output"], model(other))


def a_file_that_is_right_only_at_the_examples_size_is_refused():
    class Mean(keras.Model):
        def call(self, x):
            return ops.sum(x, axis=1) / (x.shape[1] or 4)

    error = refusal(Mean(), [normal(2, 4)])
    assert "where the model gives" in error.reason and "x.shape[1]" in error.advice
    result = suture.export(Mean(), [normal(2, 4)], "mean.onnx", static=["x.shape[1]"])
    assert result.inputs[0].shape == (None, 4)


def a_branch_on_a_size_past_the_usual_ones_is_refused():
    class Windowed(keras.Model):
        options = types.SimpleNamespace(window=512)

        def call(self, x):
            if x.shape[1] is not None and x.shape[1] > self.options.window:
                x = x[:, -self.options.window :]
            return ops.mean(x, axis=1)

    def centred(x):
        return x - ops.mean(x, axis=0) if (x.shape[0] or 0) >= 32 else x * 1

    error = refusal(Windowed(), [normal(2, 4)])
    assert "[2, 513]" in error.reason and error.advice.endswith("static=['x.shape[1]']")
    assert "[32, 4]" in refusal(keras.Sequential([layers.Lambda(centred)]), [normal(2, 4)]).reason


def negative_integers_in_onnx():
    class Clock(layers.Layer):
        def call(self, x):
            return {"day": x // 24, "hour": x % 24, "kind": ops.one_hot(x, 5)}

    suture.export(Clock(), [np.array([[1, 2, 4]], "int32")], "clock.onnx")
    other = np.arange(-50, 50, dtype="int32").reshape(4, 25)
    for name, actual in run_file("clock.onnx", x=other).items():
        assert_close(actual, Clock()(other)[name])


def the_wider_inputs_find_what_a_converter_gets_wrong():
    from suture.exporter.keras_models import onnx_rewrites, plain_graph

    with mock.patch.dict(onnx_rewrites._REWRITES, clear=True):
        error = refusal(layers.Lambda(lambda x: x % 24), [np.array([[1, 2, 40]], "int32")])
    assert "from -" in error.reason
    with mock.patch.object(plain_graph, "_softplus", plain_graph.gen_nn_ops.softplus):
        small = np.linspace(-0.3, -0.1, 6).reshape(2, 3)
        error = refusal(layers.Activation("softplus"), [small], "old.tflite")
    assert "-1000 times" in error.reason and "inf" in error.reason


def softplus_and_grouped_convolutions():
    model = keras.Sequential([keras.Input((5, 4), name="x"), layers.Conv1D(4, 2, groups=2)])
    model.add(layers.Activation(lambda x: ops.log1p(ops.softplus(x)) + ops.celu(-ops.abs(x))))
    other = 500 * normal(3, 5, 4)
    for path in ("grouped.onnx", "grouped.tflite"):
        suture.export(model, normal(2, 5, 4), path)
        np.testing.assert_allclose(run_file(path, x=other)["output"], model(other), 1e-3, 1e-3)


def tiny_results_keep_their_digits_in_onnx():
    sizes = np.geomspace(1e-30, 8, 200)
    x = np.concatenate([sizes, -sizes[sizes < 1], [0, 50, np.inf]]).astype("float32")[:, None]
    for function in (ops.log1p, ops.expm1, tf_erfc):
        model = keras.Sequential([keras.Input((1,), name="x"), layers.Activation(function)])
        suture.export(model, np.abs(normal(2, 1)), "tiny.onnx")
        np.testing.assert_allclose(run_file("tiny.onnx", x=x)["output"], model(x), rtol=2e-5)


def tf_erfc(x):
    import tensorflow as tf

    return tf.math.erfc(x)


def tiny_vectors_are_normalised_in_litert():
    tiny = 2e-7 * normal(3, 4)
    for layer in (layers.UnitNormalization(), layers.Lambda(ops.normalize)):
        model = keras.Sequential([keras.Input((4,), name="x"), layer])
        suture.export(model, normal(2, 4), "unit.tflite")
        assert_close(run_file("unit.tflite", x=tiny)["output"], model(tiny))


def a_counter_is_refused_only_if_the_result_follows_it():
    class Counting(layers.Layer):
        def __init__(self, late_gain):
            super().__init__()
            self.late_gain = late_gain
            self.calls = self.add_weight((), "zeros", trainable=False, name="calls")

        def call(self, x):
            self.calls.assign_add(1.0)
            return x * ops.where(self.calls > 200, self.late_gain, 1.0)

    layer = Counting(2.0)
    assert "changes the weight calls" in refusal(layer, [normal(2, 3)]).reason
    assert layer.calls.numpy() == 0
    suture.export(Counting(1.0), [normal(2, 3)], "counting.onnx")


def a_float64_model_takes_float64():
    layer = layers.Rescaling(2.0, dtype="float64")
    assert suture.export(layer, [RNG.random((2, 3))], "double.onnx").inputs[0].dtype == "float64"


def a_refusal_names_the_line():
    import tensorflow as tf

    class Through(layers.Layer):
        def call(self, x):
            return tf.reshape(tf.numpy_function(np.tanh, [x], tf.float32), tf.shape(x))

    class Inverse(layers.Layer):
        def call(self, x):
            return tf.math.erfinv(ops.tanh(x) / 2)

    error = refusal(keras.Sequential([Through()]), [normal(2, 3)])
    assert "numpy_function" in error.site.text
    error = refusal(keras.Sequential([Inverse(name="odd")]), [normal(2, 3)], "old.tflite")
    assert "Erfinv, in the layer odd" in error.reason and "erfinv" in error.site.text


def bad_calls_are_explained():
    model, x = keras.Sequential([keras.Input((3,), name="x"), layers.Dense(2)]), normal(2, 3)
    assert ".onnx or .tflite" in refusal(model, [x], "model.keras").reason
    assert "fails on example 1" in refusal(model, [normal(2, 5)]).reason
    assert "no examples" in refusal(model, []).reason
    assert "1 inputs, and the example 2" in refusal(model, [(x, x)]).reason
    assert "x.shape[1]" in refusal(model, [x], static=["y"]).advice
    assert "no opset" in refusal(model, [x], "old.tflite", opset=17).reason
    assert "only numbers" in refusal(model, [np.array([["a"] * 3])]).reason
    assert "not an array" in refusal(model, [{"x": x, "k": 1}, {"x": x, "k": 2}]).reason
    half = keras.Sequential([layers.Dense(2, dtype="mixed_float16")])
    assert "float32 policy" in refusal(half, [x], "old.tflite").advice
    noisy = keras.Sequential([layers.Lambda(lambda x: x + keras.random.normal(ops.shape(x)))])
    assert "two results" in refusal(noisy, [x]).reason
    stateful = keras.Sequential([layers.SimpleRNN(2, stateful=True)])
    assert "stateful" in refusal(stateful, [normal(2, 3, 1)]).reason


def the_command_needs_no_torch():
    from suture.cli.export import export_command

    Path("factory.py").write_text(
        "import keras, numpy\n"
        "def build():\n"
        "    return keras.Sequential([keras.layers.Dense(2)]), [numpy.ones((1, 3))]\n"
    )
    done = CliRunner().invoke(export_command, "factory.py:build -o m.tflite --format json")
    report = json.loads(done.stdout)
    assert (done.exit_code, report["exported"], report["opset"]) == (0, True, None)
    assert Path("m.tflite").exists() and "torch" not in sys.modules


if __name__ == "__main__":
    failures = {}
    for name in sys.argv[1:]:
        try:
            globals()[name]()
        except BaseException:
            failures[name] = traceback.format_exc()
    Path("failures.json").write_text(json.dumps(failures))
