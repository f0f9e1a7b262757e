import keras
import numpy as np

base = keras.layers.Dense(4, activation="tanh")
base.trainble = False  # warning[misspelled-name] `trainable`
model = keras.Sequential([keras.Input((3,)), base, keras.layers.Dense(1)])
model.save_weights("start.weights.h5")
model.load_weights("start.weights.h5")
model.compile("sgd", "mse")
x = np.random.rand(32, 3)
model.fit(x, x[:, :1], verbose=0)
# fix: base.trainable = False
