import keras
import numpy as np


def layer(units, kind="sigmoid"):
    return keras.layers.Dense(units, activation=kind)


hidden = layer(8)
last = layer(1)  # error[unreachable-targets]
model = keras.Sequential([keras.Input((3,)), hidden, last])
model.compile("adam", "mse")
x = np.random.rand(64, 3)
model.fit(x, 40 * x[:, :1], verbose=0)
# suggest: last = layer(1, kind=None)
