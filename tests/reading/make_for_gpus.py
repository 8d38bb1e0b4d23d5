"""Save a Keras model of CuDNN's layers, in TensorFlow 1.14's container: make_for_gpus.py FOLDER

They cannot run without a GPU, so the answers are those of the layers that Keras converts them to.
"""

import os
import sys

import numpy as np
import tensorflow as tf

layers = tf.keras.layers
RANDOM = np.random.RandomState(0)


def stack(lstm, gru):
    first = layers.Bidirectional(lstm, input_shape=[4, 2], name="x")
    return tf.keras.Sequential([first, gru, layers.Dense(2, activation=tf.nn.relu6, name="y")])


if __name__ == "__main__":
    os.chdir(sys.argv[1])
    tf.enable_eager_execution()
    model = stack(layers.CuDNNLSTM(3, return_sequences=True), layers.CuDNNGRU(3))
    model.set_weights([RANDOM.normal(size=weight.shape) for weight in model.get_weights()])
    model.save("cudnn.h5")
    gates = {"recurrent_activation": "sigmoid"}
    plain = stack(layers.LSTM(3, return_sequences=True, **gates), layers.GRU(3, reset_after=True, **gates))
    plain.load_weights("cudnn.h5")
    x = RANDOM.normal(size=(5, 4, 2)).astype("float32")
    np.savez("cudnn.npz", **{"in|x_input:0": x, "out|y:0": plain.predict(x)})
