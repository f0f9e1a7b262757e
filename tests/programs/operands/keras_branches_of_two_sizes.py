# env: tf tf2.8 tf2.1
from tensorflow.keras import Input, layers

image = Input((8, 8, 1))
wide = layers.Conv2D(2, 1)(image)
deep = layers.Conv2D(3, 3)(image)  # error[shape-mismatch] 8 and 6 have to agree
layers.concatenate([wide, layers.ReLU()(deep)])
# suggest: layers.Conv2D(3, 3, padding="same")
