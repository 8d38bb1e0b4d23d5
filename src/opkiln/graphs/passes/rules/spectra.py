"""Real Fourier transforms as matrix products, and spectra as pairs of real tensors.

A phone cannot put a complex tensor together. So the node that makes real numbers of a spectrum again, such as
its magnitude, is computed from the two parts, and the complex nodes before it are pruned.
"""

import math

import numpy as np

from opkiln.graphs.ir.order import ENTER, EXIT, MERGE, NEXT_ITERATION, data_inputs
from opkiln.graphs.ir.ranges import COPYING, PASSING
from opkiln.graphs.ir.tensors import COMPLEX64, DOUBLE, FLOAT, Array, node_of, split
from opkiln.graphs.passes.builder import RefusalError, Site, Tensor
from opkiln.graphs.passes.rules.arrays import same_shapes
from opkiln.graphs.passes.rules.registry import Results, mend, rule
from opkiln.graphs.support.limits import COMPLEXES

#: The real and the imaginary part.
Parts = tuple[Tensor, Tensor]

#: A longer transform is made of shorter ones, unless its length is a prime.
_DIRECT = 128
_LONGEST_PRIME, _LONGEST = 2048, 2**22
#: Up to these lengths Eigen's transform is within 2e-4 of a sum's terms. It does better on powers of two.
_STEADY, _STEADY_POWER = 2048, 2**14
#: A spectrum is followed back through this many nodes.
_FURTHEST = 100
#: Ops that do the same to each part.
_LINEAR = (COPYING | PASSING | {"Add", "AddN", "AddV2", "Mean", "Neg", "Sub", "Sum"}) - {
    *ENTER,
    *EXIT,
    *MERGE,
    *NEXT_ITERATION,
}


@rule("RFFT", does="replaced by matrix products", finite_only=True)
def forward(site: Site) -> Results:
    return site.op("Complex", *_spectrum(site), Tout=site.attr("Tcomplex"))


@rule("IRFFT", does="replaced by matrix products", finite_only=True)
def inverse(site: Site) -> Results:
    return _signal(site) if _cannot_run(site) else None


@mend("fourier-drift", "RFFT", "IRFFT", says="loses digits in long transforms", does=forward.does)
def long_transforms(site: Site) -> Results:
    """Rewrite a long transform, or else leave it: the proof will see an error that only the length makes."""
    given = site.inputs[1].value
    length = 0 if given is None else int(given.item())
    if length <= (_STEADY_POWER if length.bit_count() == 1 else _STEADY):
        return None
    try:
        return forward.apply(site) if site.node.op == "RFFT" else _signal(site)
    except RefusalError:
        return None


@rule("Real", "Imag", "Cast", does="taken from the parts of its complex input", finite_only=True)
def one_part(site: Site) -> Results:
    (x,), dtype = site.inputs, site.net.dtype(site.node.name)
    is_real = site.node.op != "Cast" or dtype in (FLOAT, DOUBLE)
    if x.dtype not in COMPLEXES or not is_real or not _cannot_run(site):
        return None
    real, imaginary = _parts(x, {})
    return (imaginary if site.node.op == "Imag" else real).cast(dtype)


@rule("ComplexAbs", does="computed from the parts of its complex input", finite_only=True)
def magnitude(site: Site) -> Results:
    """Divide by the larger part first, so that no square overflows or vanishes."""
    if not _cannot_run(site):
        return None
    sizes = [site.op("Abs", part) for part in _parts(site.inputs[0], {})]
    larger, tiny = site.op("Maximum", *sizes), np.finfo("f4" if sizes[0].dtype == FLOAT else "f8").tiny
    ratio = site.op("Minimum", *sizes) / site.op("Maximum", larger, tiny)
    return larger * site.op("Sqrt", ratio * ratio + 1)


def _cannot_run(site: Site) -> bool:
    """Whether the runtime refuses this node, or one of the complex nodes that it is computed from."""
    net, waiting, seen = site.net, [site.node], {site.node.name}
    while waiting:
        node = waiting.pop()
        if any(problem.certain for problem in site.runtime.problems(net, node)):
            return True
        sources = {node_of(tensor) for tensor in data_inputs(node) if net.dtype(tensor) in COMPLEXES} - seen
        seen |= sources
        waiting += [net.nodes[name] for name in sources]
    return False


def _parts(x: Tensor, known: dict[str, Parts], depth: int = 0) -> Parts:
    """A complex tensor's parts, worked out from those of its node's inputs."""
    if depth > _FURTHEST:
        raise RefusalError(f"its input comes through more than {_FURTHEST} nodes of complex numbers")
    if x.name not in known:
        source = Site(x.site.lowering, x.site.net.nodes[node_of(x.name)], x.site.scope)
        real, imaginary = _computed(source, Tensor(source, x.name), known, depth + 1)
        known[x.name] = real, imaginary
    return Tensor(x.site, known[x.name][0].name), Tensor(x.site, known[x.name][1].name)


def _computed(site: Site, x: Tensor, known: dict[str, Parts], depth: int) -> list[Tensor]:
    """The parts of `x`, which is an output of the site's node."""
    op, dtype = site.node.op, FLOAT if x.dtype == COMPLEX64 else DOUBLE
    if (value := x.value) is not None:
        return [site.constant(part, dtype) for part in (value.real, value.imag)]
    if op == "RFFT":
        return list(_spectrum(site))
    if op == "Complex":
        return [site.op("Identity", part) for part in same_shapes(site, *site.inputs)]
    if op == "Cast" and site.inputs[0].dtype not in COMPLEXES:
        real = site.op("Identity", site.inputs[0].cast(dtype))
        return [real, site.op("ZerosLike", real)]
    if op not in _LINEAR and op not in ("Cast", "Conj", "Exp", "Mul"):
        if not site.runtime.kernels("Real"):
            raise RefusalError(f'the complex numbers of "{site.node.name}" ({op}) cannot be split into parts')
        return [site.op(part, x, Tout=dtype) for part in ("Real", "Imag")]
    pairs = [_parts(t, known, depth) if t.dtype in COMPLEXES else (t, t) for t in site.inputs]
    if op == "Cast":
        return [site.op("Identity", part.cast(dtype)) for part in pairs[0]]
    if op == "Conj":
        return [site.op("Identity", pairs[0][0]), -pairs[0][1]]
    if op == "Exp":
        size, angle = site.op("Exp", pairs[0][0]), pairs[0][1]
        return [size * site.op(wave, angle) for wave in ("Cos", "Sin")]
    if op == "Mul":
        return list(_product(*pairs[0], *pairs[1]))
    changes = {site.definition.outputs[0].type_attr: dtype}
    return [site.like(*inputs, op=None, **changes)[split(x.name)[1]] for inputs in zip(*pairs, strict=True)]


def _product(real: Tensor, imaginary: Tensor, cosine: Tensor, sine: Tensor) -> Parts:
    return real * cosine - imaginary * sine, real * sine + imaginary * cosine


def _length(site: Site) -> int:
    length = int(site.inputs[1].constant("fft_length").item())
    if not 0 < length <= _LONGEST:
        raise RefusalError(f"its fft_length is {length:,}, and the rewrite takes 1 to {_LONGEST:,}")
    return length


def _rows(x: Tensor, width: int) -> Tensor:
    """A matrix of the first `width` elements along the last axis."""
    return x[..., :width].reshape(x.site.op("Prod", x.dims[:-1], 0), width)


def _spectrum(site: Site) -> Parts:
    """The parts of an RFFT node's output."""
    x, length = site.inputs[0], _length(site)
    bins = length // 2 + 1
    real, imaginary = _transform(_rows(x, length), None, length, bins)
    return real.reshape(x.dims[:-1], bins), imaginary.reshape(x.dims[:-1], bins)


def _signal(site: Site) -> Tensor:
    """An IRFFT node's output: the real part of the transform of the whole spectrum, conjugated and scaled."""
    length, parts = _length(site), _parts(site.inputs[0], {})
    bins = np.arange(length)
    mirrored = np.minimum(bins, length - bins)
    signs = np.sign(2 * bins - length) * (bins > 0)
    real, imaginary = (site.op("GatherV2", _rows(part, length // 2 + 1), mirrored, 1) for part in parts)
    signal, _ = _transform(real * (1 / length), imaginary * (signs / length), length, length)
    return signal.reshape(parts[0].dims[:-1], length)


def _transform(real: Tensor, imaginary: Tensor | None, length: int, bins: int) -> Parts:
    """The first `bins` of each row's discrete Fourier transform, by Cooley and Tukey's two passes."""
    site = real.site
    short = max(size for size in range(1, math.isqrt(length) + 1) if length % size == 0)
    if length <= _DIRECT or short == 1:
        if length > _LONGEST_PRIME:
            raise RefusalError(f"its fft_length has the prime factor {length:,}; use a power of two")
        cosines, sines = (site.constant(part, real.dtype) for part in _roots(length, bins, length))
        first, second = site.op("MatMul", real, cosines), site.op("MatMul", real, sines)
        if imaginary is None:
            return first, second
        return first - site.op("MatMul", imaginary, sines), second + site.op("MatMul", imaginary, cosines)

    def turned(x: Tensor, rows: int, columns: int, width: int) -> Tensor:
        return x.reshape(-1, rows, columns).transpose([0, 2, 1]).reshape(-1, width)

    long = length // short
    columns = None if imaginary is None else turned(imaginary, short, long, short)
    halfway = _transform(turned(real, short, long, short), columns, short, short)
    real, imaginary = (part.reshape(-1, long, short) for part in halfway)
    cosines, sines = (site.constant(part, real.dtype) for part in _roots(long, short, length))
    real, imaginary = (turned(part, long, short, long) for part in _product(real, imaginary, cosines, sines))
    kept = -(-bins // short)
    real, imaginary = (
        turned(part, short, kept, short * kept)[:, :bins] for part in _transform(real, imaginary, long, kept)
    )
    return real, imaginary


def _roots(rows: int, columns: int, length: int) -> list[Array]:
    """The parts of exp(-2 pi i row column / length), with its zeros exact."""
    angles = np.outer(np.arange(rows), np.arange(columns)) % length * (-2 * math.pi / length)
    return [np.where(np.abs(part) < 1e-12, 0, part) for part in (np.cos(angles), np.sin(angles))]
