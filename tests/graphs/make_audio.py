"""Save tf.signal's usual front ends, inside a TensorFlow 2 container: make_audio.py FOLDER

Each is a SavedModel NAME, with one run in NAME.npz.
"""

import sys

import numpy as np
import tensorflow as tf


def cepstrum(sound):
    sizes = tf.abs(tf.signal.stft(sound, 400, 160))
    bands = tf.tensordot(sizes, tf.signal.linear_to_mel_weight_matrix(40, 257, 16000, 80.0, 7600.0), 1)
    return tf.signal.mfccs_from_log_mel_spectrograms(tf.math.log(bands + 1))[..., :13]


def denoiser(sound):
    spectrum = tf.signal.stft(sound, 512, 128)
    kept = spectrum * tf.cast(tf.sigmoid(tf.abs(spectrum) - 9), tf.complex64)
    return tf.signal.inverse_stft(kept, 512, 128, window_fn=tf.signal.inverse_stft_window_fn(128))


def save(path, model):
    spec = tf.TensorSpec([None, 4000], tf.float32, "sound")
    function = tf.function(lambda sound: {"y": model(sound)}, [spec]).get_concrete_function()
    tf.saved_model.save(tf.Module(), path, function)
    sound = np.random.RandomState(0).normal(size=[2, 4000]).astype("float32")
    np.savez(f"{path}.npz", **{"in|sound:0": sound, "out|y:0": function(tf.constant(sound))["y"].numpy()})


for model in (cepstrum, denoiser):
    save(f"{sys.argv[1]}/{model.__name__}", model)
