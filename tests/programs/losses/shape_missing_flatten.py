# env: tf tf2.8
import numpy as np
import tensorflow as tf

keras, layers = tf.keras, tf.keras.layers
rng = np.random.RandomState(0)
tf.random.set_seed(0)
model = keras.Sequential(
    [
        layers.Conv2D(2, 3, activation="relu", input_shape=(5, 5, 1)),
        layers.Dense(8, activation="relu"),  # error[output-shape] the output is
        layers.Dense(3, activation="softmax"),
    ]
)
model.compile("adam", "sparse_categorical_crossentropy")
model.fit(rng.rand(16, 5, 5, 1), np.arange(16) % 3, verbose=0)
# suggest: layers.Flatten(),
