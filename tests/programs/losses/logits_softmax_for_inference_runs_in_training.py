import numpy as np
import tensorflow as tf


class Net(tf.keras.Model):
    def __init__(self):
        super().__init__()
        self.last = tf.keras.layers.Dense(3)

    def call(self, x, training=False):
        scores = self.last(x)
        if not training:
            scores = tf.nn.softmax(scores)  # error[logits-mixup]
        return scores


x = np.random.RandomState(0).randn(16, 4).astype("float32")
y = x[:, :3].argmax(1)
net, optimiser = Net(), tf.keras.optimizers.Adam()
for step in range(2):
    with tf.GradientTape() as tape:
        losses = tf.nn.sparse_softmax_cross_entropy_with_logits(y, net(x))
    weights = net.trainable_weights
    optimiser.apply_gradients(zip(tape.gradient(losses, weights), weights))
# fix: scores = tf.nn.softmax(scores)
# fix: net(x, training=True)
