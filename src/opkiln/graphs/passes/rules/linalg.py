"""Matrix products, down to plain MatMul where they can be: a phone's TensorFlow 1.1 has no other."""

from opkiln.graphs.ir import equations
from opkiln.graphs.passes.builder import RefusalError, Site, Tensor
from opkiln.graphs.passes.rules.arrays import may_grow
from opkiln.graphs.passes.rules.registry import Results, rule
from opkiln.graphs.support.limits import COMPLEXES


def _is_real(site: Site) -> bool:
    return site.inputs[0].dtype not in COMPLEXES


@rule("BatchMatMulV3", does="replaced by BatchMatMulV2")
def one_dtype(site: Site) -> Results:
    dtype = site.attr("Tout")
    return site.like(*(tensor.cast(dtype) for tensor in site.inputs), op="BatchMatMulV2", T=dtype)


@rule("BatchMatMulV2", does="one matrix for the whole batch, so MatMul")
def shared_matrix(site: Site) -> Results:
    x, y = site.inputs
    if y.shape is None or len(y.shape) != 2 or site.attr("adj_x") or not _is_real(site):
        return None
    rows = x.reshape(site.op("Prod", x.dims[:-1], 0), x.dims[-1:])
    product = site.op("MatMul", rows, y, transpose_b=site.attr("adj_y"))
    return product.reshape(x.dims[:-1], product.dims[-1:])


@rule("BatchMatMulV2", does="batches broadcast, then BatchMatMul")
def broadcast_batches(site: Site) -> Results:
    x, y = site.inputs
    batch = site.op("BroadcastArgs", x.dims[:-2], y.dims[:-2])
    sides = [
        site.op("BroadcastTo", own, site.vector(batch, own.dims[-2:]))
        if may_grow(own.shape and own.shape[:-2], other.shape and other.shape[:-2])
        else own
        for own, other in ((x, y), (y, x))
    ]
    return site.like(*sides, op="BatchMatMul")


@rule("BatchMatMul", does="replaced by Mul and Sum")
def multiply_and_sum(site: Site) -> Results:
    """Form every product at once and sum them. That takes memory, so only where there is no kernel."""
    if site.runtime.kernels("BatchMatMul") or not _is_real(site):
        return None
    count = site.op("Prod", site.inputs[0].dims[:-2], 0)
    x, y = (tensor.reshape(count, tensor.dims[-2:]) for tensor in site.inputs)
    x = x.transpose([0, 2, 1]) if site.attr("adj_x") else x
    y = y if site.attr("adj_y") else y.transpose([0, 2, 1])
    product = site.op("Sum", site.op("ExpandDims", x, 2) * site.op("ExpandDims", y, 1), 3)
    return product.reshape(site.inputs[0].dims[:-2], product.dims[1:])


@rule("Einsum", does="replaced by Transpose, Reshape and a matrix product")
def einsum(site: Site) -> Results:
    operands, result = equations.parse(site.attr("equation"), [tensor.rank for tensor in site.inputs])
    if any(len(set(labels)) < len(labels) for labels in (*operands, result)):
        raise RefusalError("its equation takes a diagonal; use tf.linalg.diag_part for that")
    terms = []
    for at, (tensor, labels) in enumerate(zip(site.inputs, operands, strict=True)):
        wanted = {*result, *(label for other in operands[:at] + operands[at + 1 :] for label in other)}
        if alone := [axis for axis, label in enumerate(labels) if label not in wanted]:
            tensor = site.op("Sum", tensor, alone)
        terms.append((tensor, [label for label in labels if label in wanted]))
    tensor, labels = terms[0] if len(terms) == 1 else _contract(site, terms, result)
    return tensor.transpose([labels.index(label) for label in result])


def _contract(
    site: Site, terms: list[tuple[Tensor, list[str]]], result: list[str]
) -> tuple[Tensor, list[str]]:
    (x, x_labels), (y, y_labels) = terms
    batch = [label for label in x_labels if label in y_labels and label in result]
    summed = [label for label in x_labels if label in y_labels and label not in result]
    rows = [label for label in x_labels if label not in y_labels]
    columns = [label for label in y_labels if label not in x_labels]

    def as_matrices(
        tensor: Tensor, labels: list[str], first: list[str], second: list[str]
    ) -> tuple[Tensor, Tensor]:
        tensor = tensor.transpose([labels.index(label) for label in (*batch, *first, *second)])
        dims, middle = tensor.dims, len(batch) + len(first)
        sizes = (site.op("Prod", part, 0) for part in (dims[len(batch) : middle], dims[middle:]))
        return tensor.reshape(dims[: len(batch)], *sizes), dims

    x, x_dims = as_matrices(x, x_labels, rows, summed)
    y, y_dims = as_matrices(y, y_labels, summed, columns)
    if not batch:
        op = "MatMul"
    elif any(map(str.isdigit, batch)):  # Only the axes that "..." stands for may broadcast.
        op = "BatchMatMulV2"
    else:
        op = "BatchMatMul"
    product = site.op(op, x, y)
    free = x_dims[len(batch) : len(batch) + len(rows)], y_dims[len(batch) + len(summed) :]
    return product.reshape(product.dims[:-2], *free), [*batch, *rows, *columns]
