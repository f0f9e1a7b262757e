# env: tf tf2.8 tf2.1
import tensorflow as tf


class Line(tf.Module):
    def __call__(self, x):
        if not hasattr(self, "slope"):
            self.slope = tf.Variable(tf.random.normal(()))
        return self.slope * x


first = Line()
first(1.0)
path = tf.train.Checkpoint(net=first).save("run/ckpt")
second = Line()
tf.train.Checkpoint(model=second).restore(path).expect_partial()  # error[partial-restore] none of the 1 weight
second(1.0)
# suggest: tf.train.Checkpoint(net=second)
