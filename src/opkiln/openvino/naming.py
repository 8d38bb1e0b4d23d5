"""Recover the features' names from a training graph, whose input pipeline only numbers them.

Each feature is read inside the scope of a column, such as linear_model/age_bucketized. A crossed or weighted
column names several features; there the pipeline's order decides, since TensorFlow flattens a dict by key.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice

_LAYERS = "input_layer|linear_model|dense_features|sequence_features|sequence_input_layer"
COLUMN_SCOPE = re.compile(rf"((?:.*/)?(?:{_LAYERS})(?:_\d+)?)/([^/]+)/.*")
_KINDS = re.compile(r"(_shared_embedding|_embedding|_indicator|_bucketized)+(_\d+)?$")
_REPEAT = re.compile(r"_\d+$")


def feature_names(readers: Mapping[str, Sequence[str]], *, in_key_order: bool) -> dict[str, str]:
    """The name of each tensor that has only one possible name, given the names of the nodes that read it."""
    scopes = {
        tensor: {match.groups() for name in names if (match := COLUMN_SCOPE.fullmatch(name))}
        for tensor, names in readers.items()
    }
    layers = defaultdict(set)
    for layer, column in set().union(*scopes.values()):
        layers[layer].add(column)
    options = {
        tensor: set.intersection(*(_features(column, layers[layer]) for layer, column in found))
        if found
        else set()
        for tensor, found in scopes.items()
    }
    for _ in options:
        for tensor, names in options.items():
            names -= {
                next(iter(other)) for key, other in options.items() if key != tensor and len(other) == 1
            }
    if in_key_order and len(orders := list(islice(_ascending(list(options.values()), ""), 2))) == 1:
        return dict(zip(options, orders[0], strict=True))
    return {tensor: names.pop() for tensor, names in options.items() if len(names) == 1}


def _features(column: str, siblings: set[str]) -> set[str]:
    # Keras layers open each scope twice, which numbers all of them. Otherwise a number is part of the name.
    bare = {_REPEAT.sub("", name) for name in siblings if _REPEAT.search(name)}
    if len(bare) == len(siblings):
        column = _REPEAT.sub("", column)
    return {_KINDS.sub("", part) for part in re.split("_X_|_weighted_by_", _KINDS.sub("", column))}


def _ascending(options: Sequence[set[str]], after: str) -> Iterator[list[str]]:
    if not options:
        yield []
        return
    for name in sorted(name for name in options[0] if name > after):
        for rest in _ascending(options[1:], name):
            yield [name, *rest]
