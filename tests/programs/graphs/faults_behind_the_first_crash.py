# fix: model.build([(None, 5), (None, 2)])
# fix: steps_per_epoch=max(1, int(len(y) / BATCH))
# fix: return 0.1 / (1 + tf.cast(step, tf.float32))
import numpy as np
import tensorflow as tf
import tf_keras


class Towers(tf_keras.Model):
    def __init__(self):
        super().__init__()
        self.left, self.right = tf_keras.layers.Dense(1), tf_keras.layers.Dense(1)

    def call(self, pair):
        return self.left(pair[0]) + self.right(pair[1])


class Inverse(tf_keras.optimizers.schedules.LearningRateSchedule):
    def __call__(self, step):
        return 0.1 / (1 + step.numpy())  # warning[symbolic-value]


a, b, y = np.random.rand(20, 5), np.random.rand(20, 2), np.random.rand(20, 1)
model = Towers()
model.build(((5,), (2,)))  # error[build-shape] as one shape
model.compile(tf_keras.optimizers.SGD(Inverse()), "mse")
BATCH = 64
model.fit([a, b], y, batch_size=BATCH, steps_per_epoch=int(len(y) / BATCH), epochs=2, verbose=0)
