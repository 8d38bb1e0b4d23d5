"""Resizing, as Gather and the arithmetic of the producer's own kernels."""

import functools
import operator
from collections.abc import Iterator

from opkiln.graphs.ir.tensors import FLOAT, INT32
from opkiln.graphs.passes.builder import Site, Tensor
from opkiln.graphs.passes.rules.arrays import count_up
from opkiln.graphs.passes.rules.registry import Results, rule

#: TensorFlow looks bicubic weights up in a table with this many steps.
_BICUBIC_STEPS = 1024


def _axes(site: Site) -> Iterator[tuple[int, Tensor, Tensor]]:
    """For width, then height: the axis, where each new pixel's centre lies, and the last old pixel."""
    image, size = site.inputs
    for axis in (2, 1):
        old, new = image.dims[axis].cast(FLOAT), size[axis - 1].cast(FLOAT)
        positions = count_up(site, size[axis - 1]).cast(FLOAT)
        if site.attr("align_corners"):
            # Adding a half could round up, so the nearest pixel is found by a comparison.
            exact = positions * ((old - 1) / site.op("Maximum", new - 1, 1))
            whole = site.op("Floor", exact)
            yield axis, whole + (exact - whole >= 0.5).cast(FLOAT), old - 1
        else:
            yield axis, (positions + 0.5) * (old / new), old - 1


def _pixels(site: Site, image: Tensor, axis: int, positions: Tensor, last: Tensor) -> Tensor:
    inside = site.op("Maximum", site.op("Minimum", positions, last), 0)
    return site.op("GatherV2", image, inside.cast(INT32), axis)


def _along(weights: Tensor, axis: int) -> Tensor:
    return weights.reshape(-1, [1] * (3 - axis))


def _image(site: Site) -> Tensor:
    image = site.inputs[0]
    if image.shape is None:
        site.net.set_shape(image.name, (None,) * 4)
    return image


@rule("ResizeNearestNeighbor", does="replaced by Gather")
def nearest(site: Site) -> Results:
    if not site.attr("half_pixel_centers") and not site.attr("align_corners"):
        return None
    image = _image(site)
    for axis, centres, last in _axes(site):
        image = _pixels(site, image, axis, centres, last)
    return image


@rule("ResizeBilinear", does="half-pixel centres replaced by Gather and arithmetic")
def bilinear(site: Site) -> Results:
    if not site.attr("half_pixel_centers"):
        return None
    image = _image(site).cast(FLOAT)
    for axis, centres, last in _axes(site):
        low = site.op("Floor", centres - 0.5)
        high = site.op("Ceil", centres - 0.5)
        before, after = (_pixels(site, image, axis, positions, last) for positions in (low, high))
        image = before + (after - before) * _along(centres - 0.5 - low, axis)
    return image


@rule("ResizeBicubic", does="half-pixel centres replaced by Gather and arithmetic", finite_only=True)
def bicubic(site: Site) -> Results:
    """Apply Keys's kernel with a = -0.5. Taps outside the image are left out, and the rest weighted up."""
    if not site.attr("half_pixel_centers"):
        return None
    image = _image(site).cast(FLOAT)
    for axis, centres, last in _axes(site):
        low = site.op("Floor", centres - 0.5)
        fraction = site.op("Round", (centres - 0.5 - low) * _BICUBIC_STEPS) / _BICUBIC_STEPS
        weights, taps = [], []
        for offset in (-1, 0, 1, 2):
            d, position = site.op("Abs", fraction - offset), low + offset
            weight = (d * 1.5 - 2.5) * d * d + 1 if offset in (0, 1) else ((d * -0.5 + 2.5) * d - 4) * d + 2
            weights.append(weight * ((position >= 0) & (last >= position)).cast(FLOAT))
            taps.append(_pixels(site, image, axis, position, last))
        total = functools.reduce(operator.add, weights)
        terms = (tap * _along(weight / total, axis) for tap, weight in zip(taps, weights, strict=True))
        image = functools.reduce(operator.add, terms)
    return image
