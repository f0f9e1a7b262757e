import keras
import numpy as np

x = np.random.rand(16, 3)
sgd = keras.optimizers.SGD(0.1, momentum=0.9)  # error[shared-optimiser]
for width in (2, 4):
    net = keras.Sequential([keras.Input((3,)), keras.layers.Dense(width), keras.layers.Dense(1)])
    net.compile(loss="mse", optimizer=sgd)
    history = net.fit(x, x[:, :1], verbose=0)
# fix:     sgd = keras.optimizers.SGD
