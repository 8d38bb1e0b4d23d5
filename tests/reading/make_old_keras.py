"""Make tests/data/reading/keras with real old Keras on Python 3.6: make_old_keras.py FOLDER

It is run by hand with Keras 1.2.2 and 2.0.8, each on TensorFlow 1.1.0 and, by KERAS_BACKEND, on Theano 1.0.5.
NAME.npz holds what that Keras predicts.
"""

import os
import sys

import keras
import numpy as np
from keras import layers as L
from keras.models import Model, Sequential

RANDOM = np.random.RandomState(0)


def pictures():
    return Sequential(
        [
            L.Lambda(lambda x: x[:, 1:, :, :] / 127.5 - 1.0, input_shape=(15, 16, 3), name="scale"),
            L.Cropping2D(((1, 0), (0, 2))),
            L.ZeroPadding2D((1, 2, 0, 1)),
            L.Convolution2D(4, 4, 3, subsample=(2, 2), border_mode="same"),
            L.BatchNormalization(),
            L.LeakyReLU(0.2),
            L.AtrousConvolution2D(3, 2, 2, atrous_rate=(2, 2), bias=False),
            L.SeparableConvolution2D(6, 2, 2, depth_multiplier=2),
            L.PReLU(),
            L.MaxPooling2D(),
            L.Deconvolution2D(3, 2, 2, (2, 4, 4, 3), subsample=(2, 2)),
            L.UpSampling2D(),
            L.AveragePooling2D((3, 3), border_mode="same"),
            L.Flatten(),
            L.Dropout(0.5),
            L.MaxoutDense(5, nb_feature=3),
            L.Highway(activation="tanh"),
            L.Dense(3, name="y"),
        ]
    )


def channels_first():
    return Sequential(
        [
            L.Convolution2D(3, 3, 3, border_mode="same", dim_ordering="th", input_shape=(2, 8, 9), name="c"),
            L.Activation("relu"),
            L.Convolution2D(4, 2, 3, dim_ordering="th"),
            L.BatchNormalization(axis=1, epsilon=2e-5),
            L.MaxPooling2D(dim_ordering="th"),
            L.Flatten(),
            L.Dense(3, activation="softmax", name="y"),
        ]
    )


def words():
    ids, extra = L.Input((6,), dtype="int32", name="ids"), L.Input((6, 3), name="extra")
    x = L.Bidirectional(L.LSTM(3, return_sequences=True))(L.Embedding(9, 4, mask_zero=True)(ids))
    masked = L.GRU(4, go_backwards=True)(L.TimeDistributed(L.Dense(5))(x))
    tower = Sequential([L.Dense(4, input_dim=4), L.BatchNormalization(), L.Dense(4, activation="tanh")])
    pooled = L.MaxPooling1D()(L.Convolution1D(4, 3, border_mode="same")(extra))
    first, second = tower(L.GlobalMaxPooling1D()(pooled)), tower(L.LSTM(4, consume_less="gpu")(pooled))
    cosine = L.Flatten()(L.merge([first, second], mode="cos", dot_axes=1))
    parts = [cosine, L.merge([first, masked], mode="dot"), L.merge([second, masked], mode="mul")]
    return Model([ids, extra], L.Dense(2, name="y")(L.merge(parts, mode="concat")))


def branches():
    left = Sequential([L.SimpleRNN(4, input_shape=(3, 2), name="left")])
    right = Sequential([L.Dense(4, input_dim=3, name="right"), L.ELU()])
    head = Sequential([L.Dense(3, input_dim=4), L.BatchNormalization(), L.Dense(3)])
    return Sequential([L.Merge([left, right], mode="sum"), head, L.Dense(2, name="y")])


def keras_2():
    scale = L.Lambda(lambda x: x / 255.0 - 0.5, input_shape=(6, 7, 2), name="scale")
    return Sequential([scale, L.Conv2D(3, (3, 2)), L.Flatten(), L.Dense(2, name="y")])


def save(name, model, *inputs):
    for weight in model.weights:
        value = RANDOM.normal(0, 0.4, keras.backend.get_value(weight).shape)
        keras.backend.set_value(weight, abs(value) + 0.5 if "running_std" in weight.name else value)
    model.compile("sgd", "mse")
    arrays = {}
    for at, (key, top) in enumerate(inputs):
        values = RANDOM.uniform(0, top, (2, *model.inputs[at]._keras_shape[1:]))
        arrays[f"in|{key}:0"] = values.astype("int32" if key == "ids" else "float32")
    np.savez(f"{name}.npz", **arrays, **{"out|y:0": model.predict(list(arrays.values())).astype("float32")})
    model.save(f"{name}.h5")


if __name__ == "__main__":
    os.chdir(sys.argv[1])
    backend = keras.backend.backend()
    if keras.__version__.startswith("2."):
        save(f"keras_2_{backend}", keras_2(), ("scale_input", 255))
    else:
        save(f"channels_first_{backend}", channels_first(), ("c_input", 1))
        if backend == "tensorflow":
            save("pictures", pictures(), ("scale_input", 255))
            save("words", words(), ("ids", 4), ("extra", 1))
            save("branches", branches(), ("left_input", 1), ("right_input", 1))
