# suggest: epochs=first.epoch[-1] + 1 + 2
import keras
import numpy as np

x, y = np.random.rand(8, 3), np.random.rand(8, 1)
model = keras.Sequential([keras.Input((3,)), keras.layers.Dense(1)])
model.compile("sgd", "mse")
first = model.fit(x, y, epochs=2, verbose=0)
model.fit(x, y, initial_epoch=first.epoch[-1] + 1, epochs=2, verbose=0)  # warning[zero-steps] trains nothing
