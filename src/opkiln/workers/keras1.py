"""Rebuild a Keras 1 model in Keras 2, which reads neither its configs nor all of its weights."""

from typing import Any, Callable, Dict, Iterator, List, Optional, Tuple

import tensorflow as tf

from .keras1_layers import Config, convert

_MODELS = ("Model", "Sequential")
#: A layer's saved weights, each with its name.
_Named = List[Tuple[str, Any]]


def text(value: Any) -> str:
    return value.decode() if isinstance(value, bytes) else str(value)


def saved_weights(group: Any) -> Dict[str, _Named]:
    """The weights under an HDF5 group, by layer."""
    return {
        layer: [(name, group[layer][name][()]) for name in map(text, group[layer].attrs["weight_names"])]
        for layer in map(text, group.attrs["layer_names"])
    }


def rebuild(model: Config, weights: Dict[str, _Named], functions: Dict[str, Callable[[Any], Any]]) -> Any:
    """`functions` has the code of the Lambda layers, by the names in their configs."""
    builder = _Builder(weights, functions)
    outputs = builder.apply(model, None)
    return tf.keras.Model(builder.inputs, outputs)


class _Builder:
    def __init__(self, weights: Dict[str, _Named], functions: Dict[str, Callable[[Any], Any]]) -> None:
        self.inputs: List[Any] = []
        self._weights, self._functions = dict(weights), functions
        self._made: Dict[int, Any] = {}

    def apply(self, layer: Config, given: Optional[List[Any]]) -> List[Any]:
        """A layer's or a model's results. Given no tensors, it makes the inputs that it declares."""
        kind, config = layer["class_name"], layer["config"]
        if kind == "Sequential":
            for inner in _inner_layers(layer):
                if inner["class_name"] in _MODELS:
                    self._share_out(self._group_of(inner), inner)
                given = self.apply(inner, given)
            return given or []
        if kind == "Model":
            return self._graph(config, given)
        if given is None and kind == "Merge":
            given = [tensor for branch in config["layers"] for tensor in self.apply(branch, None)]
        elif given is None:
            given = [self._input(kind, config)]
        if kind == "InputLayer":
            return given
        argument = given[0] if len(given) == 1 else given
        if id(config) in self._made:  # A shared layer.
            return list(tf.nest.flatten(self._made[id(config)](argument)))
        made, weights = self._make(layer, given[0])
        self._made[id(config)] = made
        results = made(argument)
        if kind != "TimeDistributed" or weights:
            made.set_weights(weights)  # It refuses too few, so that no layer keeps its random ones.
        if getattr(made, "keras_1_shape", None) and tuple(made.keras_1_shape) != tuple(results.shape[1:]):
            raise ValueError('the layer "{}" has an output_shape that Keras 2 cannot give'.format(made.name))
        return list(tf.nest.flatten(results))

    def _input(self, kind: str, config: Config) -> Any:
        shape = config.get("batch_input_shape")
        if not shape:
            raise ValueError(
                'the first layer, "{}", does not say the shape of its input'.format(config["name"])
            )
        name = config["name"] if kind == "InputLayer" else config["name"] + "_input"
        dtype = config.get("input_dtype") or "float32"
        self.inputs.append(tf.keras.Input(batch_shape=shape, dtype=dtype, name=name))
        return self.inputs[-1]

    def _make(self, layer: Config, first: Any) -> Tuple[Any, List[Any]]:
        kind, config = layer["class_name"], layer["config"]
        if kind == "Lambda" and str(config["function"]) in self._functions:
            return tf.keras.layers.Lambda(self._functions[config["function"]], name=config["name"]), []
        weights = [array for _, array in self._weights.get(config["name"], ())]
        if kind != "TimeDistributed":
            return convert(kind, config, weights)
        inner = config["layer"]
        if inner["class_name"] in ("Activation", "Dense", "Dropout"):  # They take any rank, and keep a mask.
            return convert(inner["class_name"], {**inner["config"], "name": config["name"]}, weights)
        self._share_out(config["name"], inner)
        step = tf.keras.Input(first.shape[2:], dtype=first.dtype)
        model = tf.keras.Model(step, self.apply(inner, [step])[0])
        return tf.keras.layers.TimeDistributed(model, name=config["name"]), []

    def _graph(self, config: Config, given: Optional[List[Any]]) -> List[Any]:
        layers = {layer["name"]: layer for layer in config["layers"]}
        results = {}
        for at, (name, _, _) in enumerate(config["input_layers"]):
            results[name, 0] = self.apply(layers[name], given and [given[at]])
        waiting = [
            (layer, call, sources)
            for layer in config["layers"]
            # The first call of a model is its own.
            for call, sources in enumerate(layer["inbound_nodes"], int(layer["class_name"] in _MODELS))
        ]
        while waiting:
            ready = [item for item in waiting if all((name, at) in results for name, at, _ in item[2])]
            if not ready:
                raise ValueError('the layer "{}" reads one that is missing'.format(waiting[0][0]["name"]))
            for layer, call, sources in ready:
                if layer["class_name"] in _MODELS:
                    self._share_out(layer["name"], layer)
                tensors = [results[name, at][port] for name, at, port in sources]
                results[layer["name"], call] = self.apply(layer, tensors)
            waiting = [item for item in waiting if (item[0]["name"], item[1]) not in results]
        return [results[name, at][port] for name, at, port in config["output_layers"]]

    def _group_of(self, model: Config) -> str:
        """Where the weights of a model inside a Sequential are. A Sequential's config has no name."""
        if isinstance(model["config"], dict):
            return str(model["config"]["name"])
        names = {name for name, _ in _leaves(model)}
        prefixes = tuple(prefix + "_" for _, prefix in _leaves(model))
        groups = (group for group, weights in self._weights.items() if weights and group not in names)
        return next((group for group in groups if self._weights[group][0][0].startswith(prefixes)), "")

    def _share_out(self, group: str, layer: Config) -> None:
        """Give each layer inside `layer` its own of the weights that were saved together under `group`."""
        owners = sorted(_leaves(layer), key=lambda owner: -len(owner[1]))
        for name, array in self._weights.pop(group, ()):
            owner = [own for own, prefix in owners if name.startswith(prefix + "_") or len(owners) == 1]
            if not owner:
                raise ValueError('the weight "{}" belongs to none of the layers of "{}"'.format(name, group))
            self._weights.setdefault(owner[0], []).append((name, array))


def _inner_layers(model: Config) -> List[Config]:
    config = model["config"]
    return list(config if isinstance(config, list) else config["layers"])


def _leaves(layer: Config) -> Iterator[Tuple[str, str]]:
    """The name of each layer in a model, with each name that its weights' names may start with."""
    config = layer["config"]
    if layer["class_name"] in _MODELS or "layers" in config:
        for inner in _inner_layers(layer):
            yield from _leaves(inner)
    elif "layer" in config:
        for _, prefix in _leaves(config["layer"]):
            for side in ("", "forward_", "backward_"):
                yield config["name"], side + prefix
    else:
        yield config["name"], config["name"]
