import keras
import numpy as np
from keras import layers

keras.utils.set_random_seed(0)
rng = np.random.RandomState(0)
model = keras.Sequential([keras.Input((4,)), layers.Dense(3, activation="softmax")])
model.compile("adam", keras.losses.MeanSquaredError())  # error[loss-task] number of a class
model.fit(rng.rand(32, 4), np.arange(32) % 3, verbose=0)
# suggest: keras.losses.SparseCategoricalCrossentropy()
