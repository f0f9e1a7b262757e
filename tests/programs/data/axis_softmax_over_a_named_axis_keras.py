import keras
import numpy as np

AXIS = 0
model = keras.Sequential([
    keras.Input((4,)),
    keras.layers.Dense(3),
    keras.layers.Softmax(axis=AXIS),  # warning[batch-axis]
])
model.compile("adam", "mse")
x = np.random.RandomState(0).rand(16, 4).astype("float32")
model.fit(x, np.eye(3)[x[:, :3].argmax(1)], verbose=0)
# suggest: Softmax(axis=1)
# env: keras-torch
