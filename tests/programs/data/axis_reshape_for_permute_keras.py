# env: tf tf2.8
# suggest: layers.Permute((2, 1))
import numpy as np
from tensorflow.keras import Input, Sequential, layers

model = Sequential()
model.add(Input((3, 10)))
model.add(layers.Reshape((10, 3)))  # warning[scrambled-reshape]
model.add(layers.Conv1D(1, 10))
model.compile("sgd", "mse")
model.fit(np.random.rand(16, 3, 10), np.random.rand(16, 1, 1), batch_size=8, verbose=0)
