"""Save one tiny classifier in each form that users have, in a TensorFlow container: make_kinds.py FOLDER

Its ops are few, so its libraries share their compiles. NAME.npz holds what Keras itself gives for NAME.
"""

import os
import sys

import numpy as np
import tensorflow as tf

keras = tf.keras
layers = keras.layers
IMAGES = np.random.RandomState(0).uniform(size=(4, 8, 8, 1)).astype("float32")
SCALE = 3.0
IS_TF1 = tf.__version__.startswith("1.")


class Doubled(layers.Layer):
    def call(self, x):
        return x * 2


def classifier(*first):
    model = keras.Sequential([layers.InputLayer((8, 8, 1), name="image"), *first])
    for layer in (layers.Conv2D(4, 3, activation="relu"), layers.MaxPooling2D(), layers.Flatten()):
        model.add(layer)
    model.add(layers.Dense(10, activation="softmax", name="scores"))
    random = np.random.RandomState(1)
    model.set_weights([random.normal(0, 0.5, weight.shape) for weight in model.get_weights()])
    # TensorFlow 1 cannot load its own file of a Sequential that starts with an InputLayer.
    return keras.Model(model.input, model.output) if IS_TF1 else model


def save_sessions(model):
    session = keras.backend.get_session()
    outputs = [tf.identity(model.output, "probabilities").op.name]
    frozen = tf.graph_util.convert_variables_to_constants(session, session.graph_def, outputs)
    tf.train.write_graph(frozen, ".", "frozen.pb", as_text=False)
    tf.train.write_graph(frozen, ".", "frozen.pbtxt", as_text=True)
    tf.train.Saver().save(session, "checkpoint/model.ckpt", global_step=7)
    tf.saved_model.simple_save(session, "saved", {"image": model.input}, {"scores": model.output})


def save(name, *first):
    model = classifier(*first)
    np.savez(f"{name}.npz", images=IMAGES, scores=model.predict(IMAGES, verbose=0))
    for suffix in ["h5"] if IS_TF1 else ["h5", "keras"]:
        model.save(f"{name}.{suffix}")
    return model


if __name__ == "__main__":
    os.chdir(sys.argv[1])
    if IS_TF1:
        save_sessions(save("model"))
    else:
        save("model").export("saved")
        save("custom", Doubled()).export("custom")
        save("lambda_global", layers.Lambda(lambda x: x * SCALE))
    save("lambda", layers.Lambda(lambda x: tf.nn.relu(x - 0.5)))
