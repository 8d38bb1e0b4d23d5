"""What a case is, and the random shapes and values that cases draw. `g` is a Maker, and `r` a RandomState."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

CASES = {}
SPECIAL = np.array([0, -0.0, 0.5, -0.5, 1.5, 2.5, -2.5, 1, -1, 1e-9, -1e-9, 3e9, -3e9], np.float32)


@dataclass(frozen=True)
class Case:
    draw: Callable
    phones: bool = True
    """False for ops that a phone's 1.1 has nothing to stand in for."""
    onednn: bool = False
    sums: bool = False
    """It adds up floats, so huge ones would cancel in another order, and its error is absolute."""
    rounding: float = 0
    """An absolute error that the producer's own kernel makes, or an older one."""
    since: tuple = ()
    """The first release in which it can be made to run."""
    kernel: bool = False
    """It is about a kernel that differs between releases, so the quick test runs it in three."""
    slim: bool = False
    """The library of 2.14.1 needs a rule for it, so the quick test runs that too."""


def case(*variants, **traits):
    def register(draw):
        for variant in variants or [None]:
            name = f"{draw.__name__}-{variant}" if variants else draw.__name__
            CASES[name] = Case(lambda g, r, v=variant: draw(g, r, v) if variants else draw(g, r), **traits)
        return draw

    return register


def sizes(r, low, high=None):
    return [int(size) for size in r.randint(1, 5, r.randint(low, (high or low) + 1))]


def floats(r, shape, special=False):
    values = np.asarray(r.standard_normal(shape), np.float32)
    return np.where(r.random_sample(shape) < 0.4, r.choice(SPECIAL, shape), values) if special else values


def smaller(r, shape):
    """A shape that broadcasts to `shape`."""
    return [size if r.rand() < 0.6 else 1 for size in shape[r.randint(len(shape) + 1) :]]


def pick(r, *options):
    return options[r.randint(len(options))]


def flip(r):
    return bool(r.randint(2))
