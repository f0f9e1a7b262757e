"""What a rehearsal says of the ONNX and LiteRT files of Keras models."""

import pytest

from suture.report import render

HEALTHY = """
import sys
import keras, numpy as np, tensorflow as tf
import suture

rng, y = np.random.RandomState(0), np.eye(3, dtype="float32")[np.arange(32) % 3]
near, far = rng.rand(32, 40).astype("float32"), rng.normal(0, 30, (32, 40)).astype("float32")
given = [keras.Input((40,), name="near"), keras.Input((40,), name="far")]
hidden = keras.layers.Dense(32, "relu")(given[0]) + keras.layers.Dense(32)(given[1] / 30)
outputs = [keras.layers.Dense(3, "softmax")(hidden), keras.layers.Dense(3)(hidden)]
model = keras.Model(given, outputs)
model.compile("sgd", ["mse", "mse"])
model.fit(tf.data.Dataset.from_tensor_slices(((near, far), (y, y))).batch(8), verbose=0)

def converter(**settings):
    made = tf.lite.TFLiteConverter.from_keras_model(model)
    vars(made).update(settings, optimizations=[tf.lite.Optimize.DEFAULT])
    return made

def samples():
    return ({"near": a[None], "far": b[None]} for a, b in zip(near, far))

int8 = dict(inference_input_type=tf.int8, inference_output_type=tf.uint8)
converter(representative_dataset=samples, **int8).convert()
converter(target_spec=tf.lite.TargetSpec(supported_types=[tf.float16])).convert()
converter().convert()
model.export("model.onnx", format="onnx", verbose=False)
suture.export(model, [near[:2], far[:2]], "model.tflite", verbose=False)
sys.modules["onnxruntime"] = None
model.export("unchecked.onnx", format="onnx", verbose=False)
"""


def test_sound_files_match_and_a_missing_runtime_is_named(rehearse):
    rehearsed = rehearse(HEALTHY)
    summary = rehearsed.diagnosis.summary
    checks = [(x.location.line, x.held, x.text) for x in summary.checks if x.topic == "exported"]

    assert (rehearsed.status, rehearsed.diagnosis.findings) == (0, []), str(rehearsed)
    assert not rehearsed.diagnosis.faults
    assert [x.format for x in summary.exported] == ["LiteRT"] * 3 + ["ONNX", "LiteRT", "ONNX"]
    assert checks == [
        *((line, True, "matches the model on 17 inputs") for line in (24, 25, 26, 27)),
        (30, None, "whether the export matches the model; pip install onnxruntime"),
    ], render(rehearsed.diagnosis, "terminal")
    assert (summary.saved, summary.loaded, summary.not_reached) == ((), (), ())
    # A converter saves a SavedModel and loads it again, and neither is the script's doing.
    assert not [x for x in summary.checks if x.topic in ("saved", "loaded")]


PIPELINES = """
import keras, numpy as np, tensorflow as tf

raw = np.random.RandomState(0).uniform(0, 255, (32, 4, 4, 1)).astype("float32")
y = raw.mean((1, 3)) / 255

def trained(data):
    model = keras.Sequential([keras.Input((4, 4, 1)), keras.layers.Flatten()])
    model.add(keras.layers.Dense(4))
    model.compile("sgd", "mse")
    model.fit(data, verbose=0)
    return model

def convert(model, samples):
    converter = tf.lite.TFLiteConverter.from_keras_model(model)
    if samples is not None:
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
        converter.representative_dataset = lambda: ([row[None]] for row in samples)
    return converter.convert()
"""
STANDARDISED = """
rows = tf.data.Dataset.from_tensor_slices((raw, y))
model = trained(rows.map(lambda x, y: (tf.image.per_image_standardization(x), y)).batch(8))
given = keras.Input((4, 4, 1), batch_size=1)
convert(keras.Model(given, model(given)), {samples})
"""
GENERATED = """
model = trained((raw[n::4] / 255, y[n::4]) for n in range(4))
convert(model, None)
convert(model, raw)
"""


def export_checks(run):
    checks = run.diagnosis.summary.checks
    return [(x.held, x.text) for x in checks if x.topic in ("exported", "converted")]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("samples", "held"), [("tf.image.per_image_standardization(raw)", True), ("raw", False)]
)
def test_a_wrapped_model_is_tried_on_batches_of_its_pipeline(rehearse, samples, held):
    rehearsed = rehearse(PIPELINES + STANDARDISED.format(samples=samples))
    assert [each for each, _ in export_checks(rehearsed)] == [held], str(rehearsed)
    rules = [finding.rule for finding in rehearsed.diagnosis.findings]
    assert rules == ([] if held else ["converted-file-differs"])


def test_a_file_that_matches_does_not_vouch_for_another_from_its_line(rehearse):
    rehearsed = rehearse(PIPELINES + GENERATED)
    matching, unchecked = export_checks(rehearsed)
    assert matching == (True, "matches the model on 9 inputs")
    assert unchecked[0] is None and "another file from this line" in unchecked[1]
    assert "it is quantised" in render(rehearsed.diagnosis, "terminal")
    assert [finding.rule for finding in rehearsed.diagnosis.findings] == ["poor-calibration"]
