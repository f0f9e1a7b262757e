# suggest: self.norm(x, training=training)
import keras
import numpy as np


class Block(keras.layers.Layer):
    def __init__(self):
        super().__init__()
        self.norm = keras.layers.BatchNormalization()

    def call(self, x, training=None):
        return self.norm(x, training=True)  # warning[dropout-always-on] batch statistics on


model = keras.Sequential([keras.Input((3,)), Block(), keras.layers.Dense(1)])
model.compile("sgd", "mse")
model.fit(np.random.rand(8, 3), np.random.rand(8, 1), verbose=0)
model.predict(np.random.rand(2, 3), verbose=0)
