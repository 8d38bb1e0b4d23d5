"""The benchmark's networks, in TensorFlow. All but `digits` and `minilm` have seeded random weights."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import tensorflow as tf
from tensorflow.keras import applications, layers


@dataclass(frozen=True)
class Network:
    call: Callable[..., tf.Tensor]
    """Takes the inputs in the order of `sample`."""
    sample: dict[str, np.ndarray]
    owner: tf.Module
    """What holds its variables."""
    batch: int | None
    """Its batch size as saved. Keras leaves that open."""
    any_length: bool = False
    """Whether the second dimension is open."""

    def specs(self, batch: int | None) -> list[tf.TensorSpec]:
        return [
            tf.TensorSpec([batch, None] if self.any_length else [batch, *array.shape[1:]], array.dtype, name)
            for name, array in self.sample.items()
        ]

    def function(self, batch: int | None) -> tf.types.experimental.GenericFunction:
        return tf.function(lambda *inputs: {"y": self.call(*inputs)}, self.specs(batch), autograph=False)


def network(name: str) -> Network:
    tf.keras.utils.set_random_seed(0)
    return _NETWORKS[name]()


def _normal(*shape: int) -> np.ndarray:
    return np.random.normal(size=shape).astype("float32")


def _pixels(*shape: int) -> np.ndarray:
    return np.random.uniform(0, 255, shape).astype("float32")


def _keras(model: tf.keras.Model, draw: Callable[..., np.ndarray], batch: int | None) -> Network:
    """Give a new model the look of a trained one.

    Zeros and ones would let a converter drop work. Each batch norm takes the moments of real activations,
    which would otherwise vanish.
    """
    for weight in model.weights:
        if weight.name.endswith(("bias:0", "beta:0", "gamma:0")):
            weight.assign_add(np.random.uniform(-0.1, 0.1, weight.shape).astype("float32"))
    norms = [layer for layer in model.layers if isinstance(layer, layers.BatchNormalization)]
    for layer in norms:
        layer.momentum = 0.0
    if norms:
        model(draw(4, *model.input_shape[1:]), training=True)
    return Network(model, {"x": draw(1, *model.input_shape[1:])}, model, batch)


def _transformer() -> Network:
    tokens = layers.Input((128,), 1, dtype="int32")
    x = layers.Embedding(8000, 256)(tokens) * 16.0 + _normal(1, 128, 256)
    for _ in range(4):
        x = layers.LayerNormalization(epsilon=1e-6)(x + layers.MultiHeadAttention(4, 64)(x, x))
        x = layers.LayerNormalization(epsilon=1e-6)(x + layers.Dense(256)(layers.Dense(1024, "gelu")(x)))
    model = tf.keras.Model(tokens, layers.Dense(10)(layers.GlobalAveragePooling1D()(x)))
    return _keras(model, lambda *shape: np.random.randint(8000, size=shape, dtype="int32"), 1)


def _recurrent(cell: type[layers.Layer], batch: int | None) -> Network:
    model = tf.keras.Sequential([layers.Input((64, 128), batch), cell(256), layers.Dense(10)])
    return _keras(model, _normal, batch)


def _normed(layer: layers.Layer, x: tf.Tensor) -> tf.Tensor:
    return layers.ReLU()(layers.BatchNormalization()(layer(x)))


def _unet() -> Network:
    """Three levels: up by two transposed convolutions, then bilinearly."""

    def block(filters: int, x: tf.Tensor) -> tf.Tensor:
        for _ in range(2):
            x = _normed(layers.Conv2D(filters, 3, padding="same", use_bias=False), x)
        return x

    x = image = layers.Input((128, 128, 3))
    skips = []
    for filters in (16, 32, 64):
        skips.append(block(filters, x))
        x = layers.MaxPool2D()(skips[-1])
    x = block(128, x)
    ups = [
        layers.Conv2DTranspose(64, 2, 2),
        layers.Conv2DTranspose(32, 3, 2, "same"),
        layers.UpSampling2D(interpolation="bilinear"),
    ]
    for up, skip in zip(ups, reversed(skips), strict=True):
        x = block(skip.shape[-1], layers.Concatenate()([up(x), skip]))
    return _keras(tf.keras.Model(image, layers.Conv2D(2, 1, activation="softmax")(x)), _normal, None)


def _keyword_spotter() -> Network:
    """The small DS-CNN of Zhang and others, "Hello Edge" (2017): 49 frames of 10 coefficients."""
    frames = layers.Input((49, 10, 1))
    x = _normed(layers.Conv2D(64, (10, 4), 2, "same"), frames)
    for _ in range(4):
        x = _normed(layers.Conv2D(64, 1), _normed(layers.DepthwiseConv2D(3, padding="same"), x))
    x = layers.Flatten()(layers.AveragePooling2D((25, 5))(x))
    return _keras(tf.keras.Model(frames, layers.Dense(12, "softmax")(x)), _normal, None)


def _digits() -> Network:
    graph = tf.compat.v1.GraphDef.FromString(Path("/given/digits.pb").read_bytes())

    def call(image: tf.Tensor) -> tf.Tensor:
        return tf.import_graph_def(graph, {"image:0": image}, ["probabilities:0"], "")[0]

    return Network(call, {"x": np.random.uniform(size=(1, 8, 8, 1)).astype("float32")}, tf.Module(), None)


def _minilm() -> Network:
    """A sentence's embedding as Sentence Transformers makes it: the mean over its tokens, of length one."""
    from transformers import TFBertModel

    bert = TFBertModel.from_pretrained("/given")

    def call(ids: tf.Tensor, mask: tf.Tensor) -> tf.Tensor:
        states = bert(input_ids=ids, attention_mask=mask).last_hidden_state
        weights = tf.cast(mask, tf.float32)[:, :, None]
        mean = tf.reduce_sum(states * weights, 1) / tf.maximum(tf.reduce_sum(weights, 1), 1e-9)
        return tf.math.l2_normalize(mean, 1)

    ids = np.array([[101, *np.random.randint(2000, 20000, 126), 102]], "int32")
    return Network(call, {"input_ids": ids, "attention_mask": np.ones_like(ids)}, bert, None, any_length=True)


_NETWORKS: dict[str, Callable[[], Network]] = {
    "mobilenetv2": lambda: _keras(applications.MobileNetV2(weights=None), _normal, 1),
    "resnet50": lambda: _keras(applications.ResNet50(weights=None), _normal, 1),
    "transformer": _transformer,
    "lstm": lambda: _recurrent(layers.LSTM, 1),
    "digits": _digits,
    "minilm": _minilm,
    "efficientnetb0": lambda: _keras(applications.EfficientNetB0(weights=None), _pixels, None),
    "unet": _unet,
    "gru": lambda: _recurrent(layers.GRU, None),
    "dscnn": _keyword_spotter,
    "mobilenetv3small": lambda: _keras(
        applications.MobileNetV3Small((224, 224, 3), weights=None), _pixels, None
    ),
}
