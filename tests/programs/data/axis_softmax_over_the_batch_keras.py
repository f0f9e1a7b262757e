# env: tf tf2.8
# suggest: Softmax(axis=1)
import numpy as np
from tensorflow import keras

features = keras.Input((4,))
scores = keras.layers.Softmax(axis=0)(keras.layers.Dense(3)(features))  # warning[batch-axis] across the examples
model = keras.Model(features, scores)
model.compile("sgd", "mse")
model.fit(np.random.rand(16, 4), np.eye(3)[np.arange(16) % 3], batch_size=8, verbose=0)
