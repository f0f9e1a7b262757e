import numpy as np
import tf_keras as keras
from tf_keras import layers

keras.utils.set_random_seed(0)
rng = np.random.RandomState(0)
model = keras.Sequential([keras.Input((3,))])
model.add(layers.Dense(8))  # error[output-shape] broadcasts
model.compile("adam", "mae")
model.fit(rng.rand(32, 3), rng.rand(32), verbose=0)
# suggest: layers.Dense(1)
