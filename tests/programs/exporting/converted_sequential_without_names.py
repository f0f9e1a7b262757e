import keras
import numpy as np
import tensorflow as tf
from tf2onnx.convert import from_keras


def ship(network, path):
    signature = [tf.TensorSpec((None, 3), name="x")]
    return from_keras(model=network, input_signature=signature, output_path=path)  # error[unnamed-outputs] Sequential


given = keras.Input((3,))
ship(keras.Model(given, keras.layers.Dense(2)(given)), "functional.onnx")

stack = keras.Sequential([keras.layers.Dense(4, "relu"), keras.layers.Dense(1)])
stack(np.ones((1, 3)))
ship(stack, "sequential.onnx")
# fix: if not hasattr(network, "output_names"):
