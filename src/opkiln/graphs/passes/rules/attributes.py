"""Rules for any op, and for attributes that are not at their defaults."""

from opkiln.graphs.ir.tensors import INT32, INTEGERS
from opkiln.graphs.passes.builder import RefusalError, Site
from opkiln.graphs.passes.rules.arrays import saturated
from opkiln.graphs.passes.rules.registry import Results, rule
from opkiln.graphs.passes.uses import CHECKED_INDICES
from opkiln.graphs.support.limits import AXIS_INPUT

#: Attributes that give the dtype of a shape, an axis or an index.
_INDEX_ATTRS = {"Index", "TI", "Taxis", "Tblock_shape", "Tcrops", "Tdim", "Tidx", "Tindices", "Tk", "Tlen"}
_INDEX_ATTRS |= {"Tmultiples", "Tnumsegments", "Tpaddings", "Tperm", "Tshape", "index_type"}
_RESULT_ATTRS = ("index_type", "out_idx", "out_type", "output_type")
#: Attributes that only help TensorFlow's optimisers and shape inference.
_HINTS = ("grad_a", "grad_b", "grad_x", "grad_y", "identical_element_shapes")


@rule(does="folded to a constant")
def fold(site: Site) -> Results:
    value = site.net.value(site.node.name) if site.node.op not in ("Const", "Enter") else None
    return None if value is None else site.constant(value, site.net.dtype(site.node.name))


@rule(does="indices cast to int32")
def narrow_indices(site: Site) -> Results:
    """Cast the inputs that index a tensor. Where a huge one is no error, as a slice's end, it saturates."""
    op = site.definition
    roles = op.input_roles(site.node)
    results = {argument.type_attr for argument in op.outputs}
    wide = {
        role for role in roles if role in _INDEX_ATTRS and role not in results and site.attr(role) != INT32
    }
    wide -= {role for role in ("Tindices", "TI") if site.runtime.accepts(op.name, role, site.attr(role, 0))}
    if not wide:
        return None
    checked = CHECKED_INDICES.get(op.name, ())
    inputs = list(site.inputs)
    for at, (role, tensor) in enumerate(zip(roles, site.inputs, strict=True)):
        if role in wide:
            inputs[at] = tensor.cast(INT32) if at in checked else saturated(tensor)
    return site.like(*inputs, op=None, **dict.fromkeys(wide, INT32))


@rule(does="result cast from its default dtype")
def cast_results(site: Site) -> Results:
    op = site.definition
    chosen = [argument.type_attr for argument in op.outputs if argument.type_attr in _RESULT_ATTRS]
    chosen = [
        name for name in chosen if name in site.node.attr and not site.runtime.is_default(site.node, name)
    ]
    if not chosen or any(site.attr(name) not in INTEGERS or name not in op.defaults for name in chosen):
        return None
    results = site.like(**dict.fromkeys(chosen))
    return [result.cast(dtype) for result, dtype in zip(results, site.net.dtypes(site.node), strict=True)]


@rule("MatMul", "BatchMatMul", "TensorArrayV3", does="optimiser hints dropped")
def drop_hints(site: Site) -> Results:
    hints = [name for name in _HINTS if name in site.node.attr and site.attr(name)]
    return site.like(**dict.fromkeys(hints)) if hints else None


@rule("Equal", "NotEqual", does="made to fail, not to answer, if its shapes do not broadcast")
def strict_equality(site: Site) -> Results:
    if site.attr("incompatible_shape_error"):
        return None
    first, second = (tensor.shape or () for tensor in site.inputs)
    if any(len({a, b} - {1, None}) > 1 for a, b in zip(first[::-1], second[::-1], strict=False)):
        raise RefusalError("it compares shapes that do not broadcast, which older releases refuse")
    return site.like(incompatible_shape_error=None)


@rule(*AXIS_INPUT, "Transpose", does="negative axes counted from the front")
def positive_axes(site: Site) -> Results:
    inputs, at = list(site.inputs), AXIS_INPUT.get(site.node.op, 1)
    axes = inputs[at].value
    if axes is None or inputs[at].dtype != INT32 or (axes >= 0).all():
        return None
    data = inputs[1 if site.node.op == "Split" else 0]
    rank = len(axes) if site.node.op == "Transpose" else site.op("Rank", data)
    inputs[at] = inputs[at] + site.constant(axes < 0, INT32) * rank
    return site.like(*inputs)
