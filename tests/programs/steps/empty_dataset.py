# env: tf tf2.8
# suggest: data = data.batch(32).prefetch(1)
import numpy as np
import tensorflow as tf

data = tf.data.Dataset.from_tensor_slices((np.random.rand(20, 3), np.random.rand(20, 1)))
data = data.batch(32, drop_remainder=True).prefetch(1)  # error[zero-steps] no batch
model = tf.keras.Sequential([tf.keras.Input((3,)), tf.keras.layers.Dense(1)])
model.compile("sgd", "mse")
model.fit(data, epochs=2, verbose=0)
