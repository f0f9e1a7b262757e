# env: tf keras-jax tf2.8 tf2.1
import numpy as np

try:
    import keras
except ImportError:
    from tensorflow import keras

model = keras.Sequential()
model.add(keras.layers.Dense(4, input_shape=(8,)))  # error[shape-mismatch] is given (16, 9)
model.add(keras.layers.Dense(1))
model.compile("adam", "mse")
model.fit(np.random.rand(16, 9), np.random.rand(16, 1), verbose=0)
# suggest: input_shape=(9,)
