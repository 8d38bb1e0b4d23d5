"""Recover the features' names from a training graph, whose input pipeline only numbers them.

Each feature is read inside the scope of a column, such as linear_model/age_bucketized. A crossed or weighted
column names several features; there the pipeline's order decides, since TensorFlow flattens a dict by key.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import combinations

_LAYERS = "input_layer|linear_model|dense_features|sequence_features|sequence_input_layer"
COLUMN_SCOPE = re.compile(rf"((?:.*/)?(?:{_LAYERS})(?:_\d+)?)/([^/]+)/.*")
_KINDS = re.compile(r"(_shared_embedding|_embedding|_indicator|_bucketized)+(_\d+)?$")
_JOINS = re.compile("_X_|_weighted_by_")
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
    stems = Counter(stem for found in scopes.values() for stem in {_KINDS.sub("", name) for _, name in found})
    options = {
        tensor: set.intersection(*(_features(column, layers[layer], stems) for layer, column in found))
        if found
        else set()
        for tensor, found in scopes.items()
    }
    while True:
        settled = {name for names in options.values() if len(names) == 1 for name in names}
        unsettled = [names for names in options.values() if len(names) > 1 and names & settled]
        if not unsettled:
            break
        for names in unsettled:
            names -= settled
    if in_key_order and any(len(names) > 1 for names in options.values()):
        orders = _ascending(list(options.values()))
        if len(orders) == 1:
            return dict(zip(options, orders[0], strict=True))
    return {tensor: names.pop() for tensor, names in options.items() if len(names) == 1}


def _features(column: str, siblings: set[str], stems: Mapping[str, int]) -> set[str]:
    stem = _KINDS.sub("", column)
    if "_shared_embedding" in column and stems[stem] > 1 and not _JOINS.search(stem):
        # TensorFlow 1 names a shared embedding for all of its features, joined by underscores.
        words = [] if "_plus_" in stem else stem.split("_")
        runs = combinations(range(len(words) + 1), 2)
        return {"_".join(words[start:end]) for start, end in runs} - {stem}
    # Keras layers open each scope twice, which numbers all of them. Otherwise a number is part of the name.
    bare = {_REPEAT.sub("", name) for name in siblings if _REPEAT.search(name)}
    if len(bare) == len(siblings):
        column = _REPEAT.sub("", column)
    return {_KINDS.sub("", part) for part in _JOINS.split(_KINDS.sub("", column))}


def _ascending(options: Sequence[set[str]]) -> list[list[str]]:
    """Ways to pick one name from each set in ascending order: all, or enough to show several."""
    ways: list[list[str]] = [[]]
    for names in options:
        ways = [
            [*way, name] for name in sorted(names) for way in [w for w in ways if not w or w[-1] < name][:2]
        ]
    return ways
