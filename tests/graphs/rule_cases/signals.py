"""Cases for Fourier transforms, complex numbers and waves."""

import numpy as np

from opkiln.graphs.ir.tensors import COMPLEX64, FLOAT
from rule_cases.drawing import case, floats, pick, sizes


def spectrum(g, r, length):
    """The RFFT of a signal that is two samples too long, scaled so that the spectrum is about 1."""
    x = floats(r, [*sizes(r, 0, 2), length + 2])
    signal = g.op("Mul", g.input(x, shape=(*g.hide(x.shape)[:-1], length + 2)), length**-0.5)
    return g.op("RFFT", signal, [length])


@case(1, 2, 15, 512, sums=True)
@case(131, 400, sums=True, rounding=5e-5)
@case(17000, sums=True, kernel=True)
def fourier(g, r, length):
    x = spectrum(g, r, length)
    return [g.op(op, x) for op in (("ComplexAbs",) if length == 512 else ("Real", "Imag"))]


@case("moved", "power", "odd", sums=True)
@case("filtered", sums=True, rounding=5e-5)
def spectra(g, r, kind):
    length = {"odd": 9, "filtered": 160}.get(kind, 8)
    x, bins = spectrum(g, r, length), length // 2 + 1
    if kind == "moved":
        both = g.op("ConcatV2", [x, g.op("Neg", x)], -1)
        return g.op("ComplexAbs", g.op("GatherV2", g.op("Reshape", both, [-1, bins]), [3, 1], 1))
    if kind == "power":
        return g.op("Cast", g.op("Mul", x, g.op("Conj", x)), DstT=FLOAT)
    gains = np.complex64(floats(r, [bins]) + 1j * floats(r, [bins]))
    mask = g.op("Cast", g.op("Tanh", g.op("Real", x)), DstT=COMPLEX64)
    return g.op("IRFFT", g.op("Mul", g.op("Mul", x, gains), mask), [length])


@case("window", "turned", sums=True)
def waves(g, r, kind):
    """Tables that are too long, or too roundabout, to be folded along the way."""
    if kind == "window":
        angles = g.op("Mul", g.op("Cast", g.op("Range", 0, 400, 1), DstT=FLOAT), 2 * np.pi / 400)
        return g.op(
            "Mul", g.input(floats(r, [2, 400]), shape=(None, 400)), g.op(pick(r, "Cos", "Sin"), angles)
        )
    turns = g.op("Exp", g.op("Complex", -0.5, g.op("Mul", g.op("Range", 0.0, 5.0, 1.0), -0.3)))
    return g.op("Real", g.op("Mul", spectrum(g, r, 8), turns))


@case()
def magnitude(g, r):
    return g.op("ComplexAbs", g.op("Complex", g.input(floats(r, [40])), g.input(floats(r, [40]))))
