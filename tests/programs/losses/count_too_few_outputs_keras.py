# env: tf tf2.8 tf2.1
import numpy as np
import tensorflow as tf

keras, layers = tf.keras, tf.keras.layers
rng = np.random.RandomState(0)
tf.random.set_seed(0)
x, y = rng.rand(40, 4).astype("float32"), np.arange(40) % 5
data = tf.data.Dataset.from_tensor_slices((x, y)).shuffle(40).batch(8)
model = keras.Sequential()
model.add(layers.Dense(8, activation="relu", input_shape=(4,)))
model.add(layers.Dense(4, activation="softmax"))  # error[class-count] go up to 4
model.compile("adam", "sparse_categorical_crossentropy")
model.fit(data, verbose=0)
# suggest: Dense(5, activation="softmax")
