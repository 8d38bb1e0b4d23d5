"""Make Keras models for the tests. It runs inside a TensorFlow container: make_models.py FOLDER NAME...

An untrained network gives one answer for every input, so biases and scales are drawn at random and batch
normalisation is calibrated on one batch. Classifiers end in logits.
"""

import sys

import numpy as np
import tensorflow as tf

keras = tf.keras
layers = keras.layers


def application(name, size, **options):
    build = getattr(keras.applications, name)
    return build(input_shape=(size, size, 3), weights=None, classes=10, classifier_activation=None, **options)


def lstm():
    x = keras.Input((12, 8), name="steps")
    return keras.Model(x, layers.Dense(5, name="logits")(layers.LSTM(16)(x)))


def attention():
    ids = keras.Input((10,), dtype="int32", name="ids")
    x = layers.Embedding(50, 16)(ids)
    x = layers.LayerNormalization()(x + layers.MultiHeadAttention(2, 8)(x, x, use_causal_mask=True))
    x = layers.LayerNormalization()(x + layers.Dense(16)(layers.Dense(32, activation="gelu")(x)))
    return keras.Model(ids, layers.Dense(5, name="logits")(layers.GlobalAveragePooling1D()(x)))


def recurrent():
    ids = keras.Input((None,), dtype="int32", name="ids")
    x = layers.Embedding(8, 6, mask_zero=True)(ids)
    x = layers.Bidirectional(layers.GRU(5, return_sequences=True))(x)
    x = layers.TimeDistributed(layers.Dense(4))(x)
    return keras.Model(ids, layers.SimpleRNN(3, name="state")(layers.LSTM(4, return_sequences=True)(x)))


def activations():
    x = keras.Input((3, 7), name="x")
    names = (
        "elu exponential gelu hard_sigmoid linear mish relu selu sigmoid softmax softplus softsign swish tanh"
    )
    newer = "celu hard_shrink hard_silu hard_tanh leaky_relu log_sigmoid log_softmax relu6 "
    newer += "soft_shrink sparse_plus sparsemax squareplus tanh_shrink"
    known = names.split() + [name for name in newer.split() if hasattr(keras.activations, name)]
    results = [layers.Activation(name)(x) for name in known]
    results += [layers.LeakyReLU()(x), layers.PReLU()(x), layers.ELU(0.5)(x), layers.ReLU(2.0, 0.1, 0.5)(x)]
    results += [layers.Softmax(axis=1)(x), layers.UnitNormalization()(x), layers.Dropout(0.5)(x)]
    results += [layers.Attention()([x, x]), layers.AdditiveAttention()([x, x]), layers.Masking()(x) * 2]
    return keras.Model(x, layers.Concatenate(name="all")(results))


def image_layers():
    image = keras.Input((12, 12, 4), name="image")
    x = layers.BatchNormalization()(layers.Rescaling(0.5, 0.1)(image))
    branches = [
        layers.Conv2D(4, 3, dilation_rate=2, padding="same")(x),
        layers.Conv2D(4, 3, groups=2)(x),
        layers.SeparableConv2D(3, 3, strides=2)(x),
        layers.DepthwiseConv2D(3, dilation_rate=2)(x),
        layers.Conv2DTranspose(2, 3, strides=2, padding="same")(x),
        layers.UpSampling2D()(x),
        layers.UpSampling2D(interpolation="bilinear")(x),
        layers.Resizing(7, 9)(x),
        layers.CenterCrop(6, 6)(layers.ZeroPadding2D(1)(layers.Cropping2D(1)(x))),
        layers.GroupNormalization(2)(x),
        layers.LayerNormalization()(x),
        layers.AveragePooling2D(3, 2, padding="same")(layers.MaxPooling2D()(x)),
        layers.GlobalMaxPooling2D()(layers.RandomFlip()(x)),
        layers.Conv1D(3, 3, padding="causal", dilation_rate=2)(layers.Reshape((36, 16))(x)),
        layers.Permute((3, 1, 2))(layers.Maximum()([x, layers.Multiply()([x, x])])),
        layers.ConvLSTM1D(2, 3)(x),
    ]
    return keras.Model(
        image, layers.Concatenate(name="all")([layers.Flatten()(branch) for branch in branches])
    )


def small():
    image, extra = keras.Input((6, 6, 2), name="image"), keras.Input((3,), name="extra")
    x = layers.Flatten()(layers.BatchNormalization()(layers.Conv2D(3, 3, activation="swish")(image)))
    x = layers.Dropout(0.5)(layers.Concatenate()([layers.LayerNormalization()(x), extra]))
    return keras.Model([image, extra], [layers.Dense(4, name="logits")(x), layers.Dense(1, name="score")(x)])


def words():
    text = keras.Input((3,), dtype="string", name="words")
    ids = layers.StringLookup(vocabulary=["kiln", "clay", "glaze", "fire"])(text)
    return keras.Model(text, layers.Dense(2, name="logits")(layers.Flatten()(layers.Embedding(5, 4)(ids))))


MODELS = {
    "mobilenet_v2": lambda: application("MobileNetV2", 64, alpha=0.35),
    "inception_v3": lambda: application("InceptionV3", 96),
    "efficientnet_b0": lambda: application("EfficientNetB0", 64),
    **{make.__name__: make for make in (lstm, attention, recurrent, activations, image_layers, small, words)},
}


def enliven(model, random):
    for weight in model.weights:
        if weight.name.split("/")[-1].split(":")[0] in ("gamma", "beta", "bias", "alpha"):
            weight.assign(weight + random.normal(0, 0.1, weight.shape).astype("float32"))
    norms = [layer for layer in model.layers if isinstance(layer, layers.BatchNormalization)]
    if len(norms) > 1:
        for layer in norms:
            layer.momentum = 0.0
        size = model.inputs[0].shape[1]
        blocks = random.normal(size=(16, 4, 4, 3)).repeat(size // 4, 1).repeat(size // 4, 2)
        model((0.9 * blocks + 0.4 * random.normal(size=blocks.shape)).astype("float32"), training=True)


if __name__ == "__main__":
    for name in sys.argv[2:]:
        keras.utils.set_random_seed(0)
        made = MODELS[name.split(".")[0]]()
        enliven(made, np.random.RandomState(0))
        made.save(f"{sys.argv[1]}/{name}")
