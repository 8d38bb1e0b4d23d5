"""Inputs that are meant to break a rewrite: ties, the ends of each dtype, and other sizes than it saw."""

import numpy as np

_LARGEST = np.finfo(np.float32).max
#: Zeros, halves, thresholds of the rules and of old kernels, and floats from the smallest to the largest.
_SIZES = [0, 1.2e-38, 1e-30, 1e-9, 1e-4, 0.2, 0.25, 0.49999997, 0.5, 0.7, 0.99999994, 1, 1.0000001, 1.5, 2.5]
_SIZES += [
    5,
    9,
    20,
    87,
    88.5,
    89,
    89.4,
    104,
    2**23 - 0.5,
    2**24,
    2**28,
    1e9,
    2**31,
    1e19,
    1e30,
    1e38,
    _LARGEST,
]
EDGES = np.array([*_SIZES, *(-size for size in _SIZES), -0.0], np.float32)
TIES = np.array([0, -0.0, 0.5, -0.5, 1, -1, 2], np.float32)
NOT_FINITE = np.array([np.inf, -np.inf, np.nan, 0, 1, -1], np.float32)


def _integers(dtype):
    limits = np.iinfo(dtype)
    near = [sign * 2**bits + step for sign in (1, -1) for bits in (0, 24, 31, 32) for step in (-1, 0, 1)]
    values = [limits.min, limits.min + 1, limits.max - 1, limits.max, *near]
    return np.array([value for value in values if limits.min <= value <= limits.max], dtype)


def with_floats(feeds, r, values):
    return {
        name: np.asarray(r.choice(values, x.shape), x.dtype) if x.dtype == np.float32 else x
        for name, x in feeds.items()
    }


def with_extreme_integers(feeds, r):
    return {
        name: np.asarray(r.choice(_integers(x.dtype), x.shape)) if x.dtype.kind in "iu" else x
        for name, x in feeds.items()
    }


def resized(feeds, declared, sizes):
    """`sizes` maps the size of an axis that the graph does not declare to its new size."""

    def shape(name):
        pairs = zip(feeds[name].shape, declared[name], strict=True)
        return [sizes.get(size, size) if said is None else size for size, said in pairs]

    return {name: np.resize(x, shape(name)) for name, x in feeds.items()}


def hostile_feeds(feeds, declared, r, *, sums):
    """The feeds as drawn, and then each hostile kind that differs from them, by its name."""
    unknown = [
        size
        for name, x in feeds.items()
        for size, said in zip(x.shape, declared[name], strict=True)
        if said is None
    ]
    found = {"drawn": feeds}
    if any(x.dtype == np.float32 for x in feeds.values()):
        found["ties"] = with_floats(feeds, r, TIES)
        found["not finite"] = with_floats(feeds, r, NOT_FINITE)
        if not sums:
            found["edges"] = with_floats(feeds, r, EDGES)
    if any(x.dtype.kind in "iu" for x in feeds.values()):
        found["limits"] = with_extreme_integers(feeds, r)
    if unknown:
        found["empty"] = resized(feeds, declared, {unknown[0]: 0})
        found["one"] = resized(feeds, declared, {unknown[-1]: 1})
        found["other sizes"] = resized(feeds, declared, {size: size + 3 for size in unknown if size > 1})
    if len(set(unknown)) > 1:
        found["empty inside"] = resized(feeds, declared, {unknown[-1]: 0})
    return found
