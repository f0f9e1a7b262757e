import numpy as np
import tf_keras as keras
from tf_keras import layers

keras.utils.set_random_seed(0)
rng = np.random.RandomState(0)
x = rng.rand(32, 4)
model = keras.Sequential([keras.Input((4,)), layers.Dense(4, activation="softmax")])
model.compile("adam", "categorical_crossentropy")  # warning[loss-task] several
model.fit(x, (x > 0.5).astype("float32"), verbose=0)
# suggest: activation="sigmoid"
# suggest: "binary_crossentropy"
