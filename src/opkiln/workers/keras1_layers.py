"""Keras 1's layers, as Keras 2's: each function takes a layer's config and its weights as they were saved."""

from typing import Any, Callable, Dict, List, Tuple

import numpy as np
import tensorflow as tf

layers = tf.keras.layers
Config = Dict[str, Any]
#: A layer, and the weights to give it once it is built.
Made = Tuple[Any, List[Any]]

_FORMATS = {"th": "channels_first", "tf": "channels_last"}
#: These act only while a model trains.
_IDLE = ["ActivityRegularization", "Dropout", "GaussianDropout", "GaussianNoise", "SpatialDropout"]
#: Layers whose arguments kept their meaning, with the new name of each.
_RENAMED = {
    "Activation": {"activation": "activation"},
    "Cropping1D": {"cropping": "cropping"},
    "Dense": {"output_dim": "units", "activation": "activation", "bias": "use_bias"},
    "ELU": {"alpha": "alpha"},
    "Embedding": {"input_dim": "input_dim", "output_dim": "output_dim", "mask_zero": "mask_zero"},
    "Flatten": {},
    "GlobalAveragePooling1D": {},
    "GlobalMaxPooling1D": {},
    "LeakyReLU": {"alpha": "alpha"},
    "Masking": {"mask_value": "mask_value"},
    "Permute": {"dims": "dims"},
    "RepeatVector": {"n": "n"},
    "Reshape": {"target_shape": "target_shape"},
    "ThresholdedReLU": {"theta": "theta"},
    "UpSampling1D": {"length": "size"},
    "ZeroPadding1D": {"padding": "padding"},
}
#: Likewise, for those that also have a `dim_ordering`.
_SPATIAL = {"Cropping": "cropping", "UpSampling": "size", "ZeroPadding": "padding"}
#: Keras 1's own, for the keys that its earlier releases or other writers leave out.
_DEFAULTS = {"activation": "linear", "border_mode": "valid", "stride": None, "strides": None, "axis": -1}
_RECURRENT_DEFAULTS = {"activation": "tanh", "inner_activation": "hard_sigmoid"}
_MERGES = {"sum": "Add", "mul": "Multiply", "ave": "Average", "max": "Maximum"}


def convert(kind: str, config: Config, weights: List[Any]) -> Made:
    kind, name = kind.replace("TimeDistributedDense", "Dense"), config["name"]
    config = {**(_RECURRENT_DEFAULTS if _MAKERS.get(kind) is _recurrent else _DEFAULTS), **config}
    if kind.rstrip("123D") in _IDLE:
        return layers.Activation("linear", name=name), []
    if kind in _RENAMED:
        arguments = {new: config[old] for old, new in _RENAMED[kind].items() if old in config}
        return getattr(layers, kind)(name=name, **arguments), weights
    if kind[:-2] in _SPATIAL:
        value = config[_SPATIAL[kind[:-2]]]
        value = [value[:2], value[2:]] if kind == "ZeroPadding2D" and len(value) == 4 else value
        return getattr(layers, kind)(value, data_format=_format(config), name=name), []
    if "Pooling" in kind and hasattr(layers, kind):
        return _pooling(kind, config), []
    if kind not in _MAKERS:
        raise ValueError('the layer "{}" is a {}, whose code is not in the file'.format(name, kind))
    return _MAKERS[kind](kind, config, weights)


def _format(config: Config) -> str:
    return _FORMATS[config.get("dim_ordering", "tf")]


def _pooling(kind: str, config: Config) -> Any:
    if kind.startswith("Global"):
        return getattr(layers, kind)(data_format=_format(config), name=config["name"])
    size, strides = ("pool_length", "stride") if kind.endswith("1D") else ("pool_size", "strides")
    arguments = (config[size], config[strides], config["border_mode"], _format(config))
    return getattr(layers, kind)(*arguments, name=config["name"])


def _window(config: Config) -> Config:
    """The arguments that all convolutions share."""
    keys = ("filter_length", "nb_row", "nb_col", "kernel_dim1", "kernel_dim2", "kernel_dim3")
    return {
        "name": config["name"],
        "filters": config["nb_filter"],
        "kernel_size": [config[key] for key in keys if key in config],
        "strides": config.get("subsample", config.get("subsample_length", 1)),
        "padding": config["border_mode"],
        "data_format": _format(config),
        "activation": config["activation"],
        "use_bias": config.get("bias", True),
    }


def _convolution(kind: str, config: Config, weights: List[Any]) -> Made:
    arguments, kernel = _window(config), weights[0]
    if kind.endswith("1D"):  # It was stored as a 2-D kernel, in Theano's order before 1.1.
        if kernel.shape[:2] != (config["filter_length"], 1) or kernel.shape[3] != config["nb_filter"]:
            kernel = kernel.transpose(2, 3, 1, 0)
        kernel = kernel[:, 0]
    elif config.get("dim_ordering") == "th":
        kernel = kernel.transpose(*range(2, kernel.ndim), 1, 0)
    layer = getattr(layers, "Conv" + kind[-2:])(dilation_rate=config.get("atrous_rate", 1), **arguments)
    return layer, [kernel, *weights[1:]]


def _deconvolution(_: str, config: Config, weights: List[Any]) -> Made:
    is_theanos = config.get("dim_ordering") == "th"
    layer = layers.Conv2DTranspose(**_window(config))
    layer.keras_1_shape = tuple(config["output_shape"][1:])
    return layer, [weights[0].transpose((2, 3, 0, 1) if is_theanos else (0, 1, 3, 2)), *weights[1:]]


def _separable(_: str, config: Config, weights: List[Any]) -> Made:
    if config.get("dim_ordering") == "th":
        weights = [kernel.transpose(2, 3, 1, 0) for kernel in weights[:2]] + weights[2:]
    return layers.SeparableConv2D(depth_multiplier=config["depth_multiplier"], **_window(config)), weights


def _batch_normalisation(_: str, config: Config, weights: List[Any]) -> Made:
    if config.get("mode"):
        cause = 'the layer "{}" has mode {}, which normalises by the data and not by saved statistics'
        raise ValueError(cause.format(config["name"], config["mode"]))
    # Keras 1's `running_std` is a variance. A fused layer would raise a small epsilon.
    layer = layers.BatchNormalization(
        config["axis"],
        epsilon=config["epsilon"],
        fused=None if config["epsilon"] > 1e-4 else False,
        name=config["name"],
    )
    return layer, weights


def _recurrent(kind: str, config: Config, weights: List[Any]) -> Made:
    kept = ("name", "activation", "return_sequences", "go_backwards", "stateful", "unroll")
    arguments = {key: config[key] for key in kept if key in config}
    if kind != "SimpleRNN":
        arguments["recurrent_activation"] = config["inner_activation"]
    if kind == "GRU":
        arguments["reset_after"] = False
    if len(weights) > 3:  # A kernel, a recurrent kernel and a bias for each gate: LSTM's are i, c, f and o.
        gates = (0, 2, 1, 3) if kind == "LSTM" else (0, 1, 2)
        weights = [np.concatenate([weights[3 * gate + part] for gate in gates], -1) for part in range(3)]
    return getattr(layers, kind)(config["output_dim"], **arguments), weights


def _bidirectional(_: str, config: Config, weights: List[Any]) -> Made:
    inner, half = config["layer"], len(weights) // 2
    (forward, first), (_, second) = (
        convert(inner["class_name"], inner["config"], part) for part in (weights[:half], weights[half:])
    )
    layer = layers.Bidirectional(forward, config["merge_mode"], name=config["name"])
    # Keras 1 repeats the last output where a step is masked.
    layer.forward_layer.zero_output_for_mask = layer.backward_layer.zero_output_for_mask = False
    return layer, first + second


def _merge(_: str, config: Config, weights: List[Any]) -> Made:
    mode, name, axes = config["mode"], config["name"], config.get("dot_axes")
    if mode == "concat":
        return layers.Concatenate(config["concat_axis"], name=name), weights
    if mode == "dot":
        return layers.Dot(axes, name=name), weights
    if mode == "cos":
        dot = tf.keras.backend.batch_dot

        def cosine(pair: Any) -> Any:
            norms = tf.sqrt(dot(pair[0], pair[0], axes) * dot(pair[1], pair[1], axes))
            return tf.expand_dims(dot(pair[0], pair[1], axes) / tf.maximum(norms, 1e-7), 1)

        return layers.Lambda(cosine, name=name), weights
    if not isinstance(mode, str) or mode not in _MERGES:
        raise ValueError('the layer "{}" merges by Python code, which cannot be read'.format(name))
    return getattr(layers, _MERGES[mode])(name=name), weights


def _formula(kind: str, config: Config, weights: List[Any]) -> Made:
    """The layers that Keras 2 dropped, and PReLU, whose slopes are simply broadcast."""

    def highway(x: Any) -> Any:
        plain, gate = tf.matmul(x, weights[0]), tf.matmul(x, weights[1])
        if len(weights) > 2:
            plain, gate = plain + weights[2], gate + weights[3]
        gate = tf.sigmoid(gate)
        return tf.keras.activations.get(config["activation"])(plain) * gate + (1 - gate) * x

    def maxout(x: Any) -> Any:
        pieces = tf.stack([tf.matmul(x, kernel) for kernel in weights[0]], 1)
        return tf.reduce_max(pieces + weights[1] if len(weights) > 1 else pieces, 1)

    formulas = {
        "Highway": highway,
        "MaxoutDense": maxout,
        "PReLU": lambda x: tf.nn.relu(x) - weights[0] * tf.nn.relu(-x),
        "ParametricSoftplus": lambda x: tf.nn.softplus(weights[1] * x) * weights[0],
    }
    layer = layers.Lambda(formulas[kind], name=config["name"])
    if kind in ("PReLU", "ParametricSoftplus"):
        layer.mask, layer.supports_masking = lambda _, mask: mask, True
    return layer, []


_MAKERS: Dict[str, Callable[[str, Config, List[Any]], Made]] = {
    "BatchNormalization": _batch_normalisation,
    "Bidirectional": _bidirectional,
    "Deconvolution2D": _deconvolution,
    "Merge": _merge,
    "SeparableConvolution2D": _separable,
    **dict.fromkeys(("Convolution1D", "Convolution2D", "Convolution3D"), _convolution),
    **dict.fromkeys(("AtrousConvolution1D", "AtrousConvolution2D"), _convolution),
    **dict.fromkeys(("GRU", "LSTM", "SimpleRNN"), _recurrent),
    **dict.fromkeys(("Highway", "MaxoutDense", "PReLU", "ParametricSoftplus"), _formula),
}
