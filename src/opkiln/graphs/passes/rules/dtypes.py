"""Run an op in another dtype, where the runtime has no kernel for its own and no result can change."""

from opkiln.graphs.ir.order import op_set
from opkiln.graphs.ir.ranges import COPYING, PASSING, Bounds, Ranges, limits_of
from opkiln.graphs.ir.tensors import (
    BFLOAT16,
    BOOL,
    DOUBLE,
    FLOAT,
    HALF,
    INT8,
    INT16,
    INT32,
    INT64,
    UINT8,
    UINT16,
    dtype_name,
)
from opkiln.graphs.passes.builder import RefusalError, Site, Tensor
from opkiln.graphs.passes.rules.registry import Results, rule
from opkiln.graphs.passes.uses import WRAPPING

_NARROW = (BOOL, INT8, UINT8, INT16, UINT16)
_COMPARING = op_set("Equal Greater GreaterEqual Less LessEqual NotEqual")
#: Ops that choose among values, and so give the same answer in any dtype that holds them all.
_ORDERING = _COMPARING | op_set("""
    ArgMax ArgMin BroadcastArgs ClipByValue Max MaxPool Maximum Min Minimum Relu Relu6 TopKV2 Unique
""")
#: Ops that give the same answer for an integer as for the nearest float32.
_ROUNDING = op_set("CropAndResize ResizeBilinear Sign")
#: Ops whose results show a float's own bits or limits.
_BY_FORMAT = op_set("Bitcast NextAfter UnsortedSegmentMax UnsortedSegmentMin")
_DIVIDING = op_set("Abs Div FloorDiv FloorMod Mod Range TruncateDiv TruncateMod")
#: float32 holds these integers, and every other one rounds to a float beyond them.
_IN_FLOAT = Bounds(1 - 2**24, 2**24 - 1)
#: Times this, a float32 overflows if it is within a thousandth of int32's limits.
_TO_OVERFLOW = 2.0**97 * 1.001


@rule("Sum", does="int64 summed digit by digit in int32, since only its float32 is read")
def sum_by_digits(site: Site) -> Results:
    """Sum each digit by itself, in a base so small that no sum overflows."""
    x, axes = site.inputs
    if x.dtype != INT64 or site.runtime.accepts("Sum", "T", INT64) or not site.is_original:
        return None
    if site.lowering.ranges.of(site.node.name).within(limits_of(INT32)):
        return None
    if not x.bounds.within(Bounds(0, _IN_FLOAT.high)) or not site.uses.is_only_cast(site.node.name, FLOAT):
        return None
    terms = int(site.lowering.ranges.terms(x.name, axes.name).high)
    base = 2 ** max(31 - terms.bit_length(), 1)
    rest, unit, sums = x.cast(FLOAT), 1, []
    while unit <= x.bounds.high:
        higher = (rest * (1 / base)).cast(INT32).cast(FLOAT)
        digits = (rest - higher * base).cast(INT32)
        sums.append(site.like(digits, axes, T=INT32)[0].cast(FLOAT) * unit)
        rest, unit = higher, unit * base
    return site.op("AddN", sums).cast(INT64)


@rule(does="run in another dtype, between Casts")
def cast_around(site: Site) -> Results:
    op, node = site.definition, site.node
    attr = next((name for name in ("Tparams", "T", "Tidx") if name in op.type_attrs), None)
    if attr is None or op.stateful or (attr == "Tidx" and node.op != "Range") or node.op in PASSING:
        return None
    dtype = site.attr(attr)
    is_data = [role == attr for role in op.input_roles(node)]
    is_result = [
        argument.type_attr == attr for argument in op.outputs for _ in op.argument_types(node, argument)
    ]
    data = [tensor for tensor, chosen in zip(site.inputs, is_data, strict=True) if chosen]
    results = [f"{node.name}:{port}" for port, chosen in enumerate(is_result) if chosen]

    def run_in(carrier: int) -> list[Tensor]:
        inputs = [t.cast(carrier) if chosen else t for t, chosen in zip(site.inputs, is_data, strict=True)]
        return site.like(*inputs, op=None, **{attr: carrier})

    wider, narrower = _carriers(node.op, dtype)
    takes = [carrier for carrier in (*wider, *narrower) if site.runtime.accepts(node.op, attr, carrier)]
    # Without a kernel for it, the op's own rules may still take int32 or float32.
    takes += [carrier for carrier in (*wider, *narrower)[:1] if carrier not in (*takes, INT64, DOUBLE)]
    safe = [c for c in takes if c in wider or _is_exact(site, site.lowering.ranges, c, data, results)]
    # A node that a rule made is left to the model's own, which may fit as a whole, but a list cannot.
    is_unproven = (
        not safe and INT32 in takes and (site.is_original or site.original.name in site.lowering.lists)
    )
    if is_unproven and _is_exact(site, site.lowering.estimates, INT32, data, results):
        may_grow = node.op in WRAPPING or node.op in ("Max", "Min")
        _fail_beyond_int32(site, [*data, *(run_in(FLOAT) if may_grow else ())])
        safe = [INT32]
    if safe:
        made = run_in(safe[0])
        if node.op in ("Max", "Min") and dtype in _NARROW:  # That of nothing is one of the dtype's limits.
            made = [site.op("ClipByValue", made[0], *limits_of(dtype))]
        return [t.cast(dtype) if chosen else t for t, chosen in zip(made, is_result, strict=True)]
    if takes:
        narrowest = dtype_name(INT32 if INT32 in takes else takes[0])
        raise RefusalError(f"its {dtype_name(dtype)} values may not fit {narrowest}; use that in the model")
    return None


def _carriers(op: str, dtype: int) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The dtypes that are always as good, and those that are as good for some values."""
    if dtype in (HALF, BFLOAT16):
        return ((FLOAT,), ()) if op not in _BY_FORMAT else ((), ())
    if dtype not in (*_NARROW, INT32, INT64):
        return (), ()
    if op in _ROUNDING:
        return (FLOAT,), ()
    is_moved = op in COPYING or op in _ORDERING
    if not is_moved and op not in WRAPPING and op not in _DIVIDING:
        return (), ()
    floats = () if op in _DIVIDING else (FLOAT,)
    if dtype in _NARROW:
        return (INT32, FLOAT) if is_moved else (INT32,), ()
    if dtype == INT32:
        return (INT64, DOUBLE) if is_moved else (INT64,), floats
    return (), (INT32, *floats)


def _is_exact(site: Site, ranges: Ranges, carrier: int, data: list[Tensor], results: list[str]) -> bool:
    """Whether every output of the graph is the same if this node runs in the narrower `carrier`."""
    op, limits = site.node.op, _IN_FLOAT if carrier == FLOAT else limits_of(carrier)
    inputs_fit = [ranges.of(tensor.name).within(limits) for tensor in data]
    results_fit = all(ranges.of(tensor).within(limits) for tensor in results)
    if carrier == FLOAT and op in _COMPARING:
        return any(inputs_fit)
    if carrier == INT32 and (op in WRAPPING or op in COPYING):
        return results_fit or (site.is_original and not any(map(site.uses.needs_high_bits, results)))
    return all(inputs_fit) and results_fit


def _fail_beyond_int32(site: Site, tensors: list[Tensor]) -> None:
    """Make the nodes that follow wait for a check that these values fit int32."""
    message = f"{site.node.name} does not fit int32, and {site.runtime.name} has no int64 kernel for it"
    checks = [
        site.op("CheckNumerics", tensor.cast(FLOAT) * _TO_OVERFLOW, message=message)
        for tensor in tensors
        if tensor.dtype == FLOAT or not tensor.bounds.within(limits_of(INT32))
    ]
    site.controls += [f"^{check.name}" for check in checks]
    site.warn(
        "int64 sizes and positions are computed in int32, and a run fails where one does not fit, "
        "as with over 2^24 elements or the maximum of none"
    )
