import keras
import numpy as np
from keras import layers

keras.utils.set_random_seed(0)
rng = np.random.RandomState(0)
steps = keras.Input((5, 3))
scores = layers.Dense(1, activation="tanh")(steps)
weights = layers.Softmax()(scores)  # warning[constant-output] single unit
pooled = layers.GlobalAveragePooling1D()(layers.Multiply()([weights, steps]))
model = keras.Model(steps, layers.Dense(1)(pooled))
model.compile("adam", "mse")
model.fit(rng.rand(16, 5, 3), rng.rand(16), verbose=0)
# suggest: layers.Softmax(axis=1)
