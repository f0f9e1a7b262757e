# env: tf tf2.8
import numpy as np
import tensorflow as tf

keras, layers = tf.keras, tf.keras.layers
rng = np.random.RandomState(0)
tf.random.set_seed(0)
inputs = keras.Input((3,))
hidden = layers.Dense(4, activation="tanh", kernel_initializer="zeros")(inputs)  # warning[zero-weights]
model = keras.Model(inputs, layers.Dense(1, kernel_initializer="zeros")(hidden))
model.compile("adam", "mse")
model.fit(rng.rand(32, 3), rng.rand(32), batch_size=8, verbose=0)
# suggest: layers.Dense(4, activation="tanh")(inputs)
# suggest: layers.Dense(1)(hidden)
