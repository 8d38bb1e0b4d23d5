"""Load .h5 files that today's Keras refuses or misreads: Keras 1's, Theano's, and those of an old Python."""

import base64
import json
from typing import Any, Callable, Dict, Iterator, List

import h5py
import numpy as np
import tensorflow as tf

from . import keras1, old_lambdas

_UNSURE = (
    "this Keras 1 file does not say which back end trained it. It is read as TensorFlow's; Theano's "
    "convolutions are mirrored, so give samples with their outputs to be sure"
)


class OldFile:
    """An .h5 file, which is changed in place."""

    def __init__(self, path: str) -> None:
        self._path = path
        self.warnings: List[str] = []
        with h5py.File(path, "r") as file:
            self._facts = {key: keras1.text(value) for key, value in file.attrs.items()}
        self._model = json.loads(self._facts["model_config"])
        self._functions: Dict[str, Callable[[Any], Any]] = {}
        for layer in _layers(self._model):
            self._modernise(layer)
        self.config = json.dumps(self._model)
        self._is_changed = self._model != json.loads(self._facts["model_config"])
        self._is_keras_1 = self._facts.get("keras_version", "2").startswith(("0.", "1."))

    def refuse_if_old(self) -> None:
        """For Keras 3, which would misread what `load` mends."""
        if self._is_keras_1 or self._is_changed or self._facts.get("backend") == "theano":
            raise ValueError("this file is too old for Keras 3: leave the producer out, or name 2.15.1")

    def load(self) -> Any:
        if self._is_keras_1:
            return self._keras_1()
        if self._is_changed:
            with h5py.File(self._path, "r+") as file:
                file.attrs["model_config"] = self.config
        known = {"relu6": tf.nn.relu6, **self._functions}  # The first MobileNets name it as a custom object.
        model = tf.keras.models.load_model(self._path, known, compile=False)
        if self._facts.get("backend") == "theano":
            _mirror_kernels(model)
        return model

    def _modernise(self, layer: Dict[str, Any]) -> None:
        kind, config = layer["class_name"], layer["config"]
        if kind in ("CuDNNGRU", "CuDNNLSTM"):  # Keras converts their weights itself.
            layer["class_name"], config["recurrent_activation"] = kind[5:], "sigmoid"
            if kind == "CuDNNGRU":
                config["reset_after"] = True
        if kind != "Lambda" or config.get("function_type") != "lambda":
            return
        code = config["function"] if isinstance(config["function"], str) else config["function"][0]
        function = old_lambdas.arithmetic(code)
        if function:
            name = "arithmetic_{}".format(len(self._functions))
            self._functions[name] = function
            config.update(function=name, function_type="function", output_shape=None, output_shape_type="raw")
        elif not old_lambdas.is_base64(code):  # In the later form, its Python is checked like any other's.
            encoded = base64.encodebytes(code.encode("raw_unicode_escape")).decode()
            rest = [] if isinstance(config["function"], str) else config["function"][1:]
            config["function"] = [encoded, *rest] if rest else encoded

    def _keras_1(self) -> Any:
        with h5py.File(self._path, "r") as file:
            weights = keras1.saved_weights(file["model_weights"])
        model = keras1.rebuild(self._model, weights, self._functions)
        # TensorFlow ends each weight's name in ":0". Theano does not, nor may a tool that rewrote it.
        if not any(":" in name for named in weights.values() for name, _ in named):
            if "training_config" in self._facts or '"dim_ordering": "th"' in self.config:
                _mirror_kernels(model)
            elif any(map(_is_convolution, model._flatten_layers())):
                self.warnings.append(_UNSURE)
        return model


def _layers(config: Any) -> Iterator[Dict[str, Any]]:
    """Whatever has a class and a config, at any depth."""
    if isinstance(config, dict):
        if "class_name" in config and isinstance(config.get("config"), dict):
            yield config
        for inner in config.values():
            yield from _layers(inner)
    elif isinstance(config, list):
        for inner in config:
            yield from _layers(inner)


def _is_convolution(layer: Any) -> bool:
    return "Conv" in type(layer).__name__


def _mirror_kernels(model: Any) -> None:
    """Theano convolves where TensorFlow correlates. Refuse the layers that it also pads in another way."""
    for layer in model._flatten_layers():
        is_plain = type(layer).__name__ in ("Conv1D", "Conv2D", "Conv3D")
        is_centred = is_plain and max(layer.strides) == 1 and all(size % 2 for size in layer.kernel_size)
        is_padded = getattr(layer, "padding", None) == "same"
        if (is_padded and not is_centred) or (_is_convolution(layer) and not is_plain):
            raise ValueError('Theano trained it, and computes "{}" unlike TensorFlow'.format(layer.name))
        if is_plain:
            kernel, *rest = layer.get_weights()
            layer.set_weights([np.flip(kernel, tuple(range(kernel.ndim - 2))), *rest])
