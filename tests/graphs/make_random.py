"""Run inside TensorFlow 2: save models that draw random numbers, into the folder given."""

import sys

import numpy as np
import tensorflow as tf

WEIGHTS = np.random.RandomState(0).normal(size=(6, 6)).astype("float32")


class Model(tf.Module):
    def __init__(self):
        self.weights = tf.Variable(WEIGHTS)

    @tf.function
    def layer(self, x):
        return tf.nn.dropout(tf.tanh(x @ self.weights), 0.3)

    def dropout(self, x):
        """One function with dropout left on, called twice."""
        return self.layer(self.layer(x))

    def sampling(self, x):
        """A loop that feeds each sampled word back in."""
        for _ in tf.range(5):
            words = tf.random.categorical(x @ self.weights, 1)[:, 0]
            x = x / 2 + tf.gather(self.weights, words)
        return x


for name in ("dropout", "sampling"):
    model = Model()
    function = tf.function(getattr(model, name), input_signature=[tf.TensorSpec([None, 6], name="x")])
    tf.saved_model.save(model, f"{sys.argv[1]}/{name}", signatures=function)
