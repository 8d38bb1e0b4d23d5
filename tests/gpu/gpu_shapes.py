"""The shapes on which the GPU kernels are compared with Eigen."""

import random
from itertools import product

from benchmarks.gpu.cases import Axis, Conv, MatMul

# RSTensorFlow's offload gets each of these wrong. Its other faults (int32, NCHW) never reach the engine.
FORK_FAULTS = {
    "transpose_a": MatMul(5, 7, 9, transpose_a=True),
    "transpose_b": MatMul(5, 7, 9, transpose_b=True),
    "both transposed and square": MatMul(8, 8, 8, True, True),
    "batch above 1": Conv(Axis(6, 3), Axis(6, 3), 3, 4, batch=3),
    "oblong filter": Conv(Axis(7, 1), Axis(7, 5), 3, 4),
    "even filter": Conv(Axis(7, 2), Axis(7, 2), 3, 4),
    "even filter, no padding": Conv(Axis(7, 4), Axis(7, 4), 3, 4, same=False),
    "oblong input": Conv(Axis(5, 3), Axis(11, 3), 3, 4),
    "unequal strides": Conv(Axis(9, 3, stride=1), Axis(9, 3, stride=3), 3, 4),
}

# Each side of a tile's, a vector's and a band's edge.
EDGES = [MatMul(*sizes) for sizes in product((1, 3, 4, 5, 32, 33), (1, 4, 5), (1, 7, 8, 9))]


def random_shapes(seed, count, largest=40):
    chance = random.Random(seed)
    return [(_conv if number % 2 else _matmul)(chance, largest) for number in range(count)]


def _matmul(chance, largest):
    batch = [chance.randint(1, 3) for _ in range(chance.choice([0, 0, 1, 2, 3]))]
    a, b = (tuple(chance.choice([1, n, n]) for n in batch[chance.choice([0, 0, 1]) :]) for _ in "ab")
    sizes = [chance.randint(1, chance.choice([8, largest, 2 * largest])) for _ in range(3)]
    return MatMul(*sizes, chance.random() < 0.5, chance.random() < 0.5, a, b)


def _conv(chance, largest):
    padding = chance.choice(["SAME", "VALID", "EXPLICIT"])

    def axis():
        while True:
            explicit = (chance.randint(0, 4), chance.randint(0, 4)) if padding == "EXPLICIT" else (0, 0)
            steps = chance.choice([1, 1, 2, 3, 5]), chance.choice([1, 1, 2, 3])
            drawn = Axis(chance.randint(1, largest // 2), chance.randint(1, 5), *steps, explicit)
            if drawn.output(padding == "SAME") > 0:
                return drawn

    groups = chance.choice([1, 1, 1, 2, 3])
    inputs, outputs = (groups * chance.randint(1, largest // 2) for _ in "io")
    return Conv(axis(), axis(), inputs, outputs, chance.randint(1, 3), groups, padding == "SAME")
