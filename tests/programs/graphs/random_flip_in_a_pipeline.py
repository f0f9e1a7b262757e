# suggest: if tf.random.uniform([]) < 0.5:
import random

import tensorflow as tf


def flip(row):
    if random.random() < 0.5:  # warning[frozen-random] draws once
        row = row[::-1]
    return row


def prepare(row):
    return flip(row), row[:1]


data = tf.data.Dataset.from_tensor_slices(tf.random.normal((8, 3)))
data = data.shuffle(8).map(prepare).batch(4)
print(len(list(data)))
