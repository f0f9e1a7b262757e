# env: tf keras-jax tf2.8
import keras
import numpy as np

words = {word: number for number, word in enumerate("a b c d".split(), 1)}
ids = np.array([[1, 2, 4], [3, 4, 0]] * 4)
model = keras.Sequential(
    [
        keras.Input((3,)),
        keras.layers.Embedding(len(words), 2),  # error[index-out-of-range] is given 4
        keras.layers.Flatten(),
        keras.layers.Dense(1),
    ]
)
model.compile("sgd", "mse")
model.fit(ids, np.random.rand(8, 1), verbose=0)
# suggest: Embedding(len(words) + 1, 2)
