# env: tf tf2.8
# suggest: tf.random.normal([2], 0.0, 0.1)
import numpy as np
import tensorflow as tf


class Sample(tf.keras.layers.Layer):
    def call(self, mean):
        return mean + np.random.normal(scale=0.1, size=2)  # warning[frozen-random]


model = tf.keras.Sequential([tf.keras.Input((3,)), tf.keras.layers.Dense(2), Sample()])
model.compile("sgd", "mse")
model.fit(np.random.rand(8, 3), np.random.rand(8, 2), verbose=0)
