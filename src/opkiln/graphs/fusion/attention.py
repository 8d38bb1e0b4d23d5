"""Fuse attention, and take the transposes around a product of two stacks of matrices into it."""

from opkiln.graphs.fusion.flow import Flow, FlowStep, Fusion, Made
from opkiln.graphs.fusion.products import contraction_of, orders, through_transposes
from opkiln.graphs.fusion.programs import program_after


def fuse_attention(flow: Flow, step: FlowStep, taken: set[str]) -> Fusion | None:
    """A product, any element-wise steps such as a scale and a mask, a Softmax, and another product."""
    scoring = contraction_of(flow, step)
    # A library of dense layers and a Softmax is not given the attention op, so a MatMul starts none.
    if scoring is None or len(scoring.result) < 2 or step.op == "MatMul":
        return None
    program = program_after(flow, step.tensor, taken, clamps=False)
    between = list(program.steps) if program else []
    softmax = flow.sole_reader([step, *between][-1].tensor)
    reader = flow.sole_reader(softmax.tensor) if softmax and softmax.op == "Softmax" else None
    mixing = contraction_of(flow, reader) if reader else None
    if not softmax or not reader or not mixing or mixing.inputs.count(softmax.tensor) != 1:
        return None
    weights = mixing.inputs.index(softmax.tensor)
    scoring, mixing = (
        through_transposes(flow, scoring, result=False),
        through_transposes(flow, mixing, result=True),
    )

    *stack, query, key = scoring.result
    keys = 0 if key in scoring.labels[0] else 1
    depth = [label for label in scoring.labels[0] if label not in scoring.result]
    *same_stack, same_query, same_key = mixing.labels[weights]
    found = orders(
        (scoring.labels[1 - keys], [*stack, query, *depth]),
        (scoring.labels[keys], [*stack, key, *depth]),
        (mixing.labels[1 - weights], [*same_stack, same_key, *mixing.result[-1:]]),
        (mixing.result, [*same_stack, same_query, *mixing.result[-1:]]),
    )
    if found is None or len(depth) != 1:
        return None
    inputs = [scoring.inputs[1 - keys], scoring.inputs[keys], mixing.inputs[1 - weights]]
    attributes = {"orders": found}
    if program:
        inputs += program.operands
        attributes |= program.attributes
    taken.update(each.name for each in (step, *between, softmax, reader, mixing.last))
    return Fusion(mixing.last.name, [Made("_KilnAttention", inputs, attributes)], ["#0:0"])


def fuse_stacks(flow: Flow, step: FlowStep, taken: set[str]) -> Fusion | None:
    plain = contraction_of(flow, step)
    if plain is None or len(plain.result) < 2:
        return None
    product = through_transposes(flow, plain, result=True)
    if product == plain and step.op != "Einsum":
        return None
    *others, column = product.result
    right = 1 if column in product.labels[1] else 0
    a, b = product.labels[1 - right], product.labels[right]
    stack = [label for label in others if label in b]
    rows = [label for label in others if label not in b]
    depth = [label for label in a if label not in product.result]
    found = orders(
        (a, stack + rows + depth), (b, [*stack, *depth, column]), (product.result, [*stack, *rows, column])
    )
    if found is None or len(rows) != 1 or len(depth) != 1:
        return None
    taken.update((step.name, product.last.name))
    made = Made("_KilnStacks", [product.inputs[1 - right], product.inputs[right]], {"orders": found})
    return Fusion(product.last.name, [made], ["#0:0"])
