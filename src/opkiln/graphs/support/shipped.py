"""The kernels of one library that has been built, which are far fewer than its platform could have."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from opkiln.graphs.ir.messages import NodeDef
from opkiln.graphs.ir.net import Net
from opkiln.graphs.ir.tensors import dtype_name
from opkiln.graphs.support.runtime import Problem


@dataclass(frozen=True)
class ShippedKernels:
    kernels: Mapping[str, Sequence[Mapping[str, str]]] | None = None
    """By op, the dtypes that each kernel requires of some type attributes; None for all of its platform's."""
    casts: Collection[str] | None = None
    """The dtypes between which Cast works; None for all."""
    caveats: Sequence[str] = ()
    """What its manifest cannot tell."""

    def problem(self, net: Net, node: NodeDef) -> Problem | None:
        if self.kernels is None:
            return None
        if node.op not in self.kernels:
            return Problem("missing-op", f"the library was built without {node.op}", at_load=True)
        kernels = self.kernels[node.op]
        given = {name: dtype_name(net.attr(node, name, 0)) for kernel in kernels for name in kernel}
        if not any(kernel.items() <= given.items() for kernel in kernels):
            offered = "; ".join(sorted(map(_shown, kernels)))
            cause = f"the library has no kernel for {node.op} with {_shown(given)}, only with {offered}"
            return Problem("missing-kernel", cause, at_load=True)
        if node.op != "Cast" or self.casts is None:
            return None
        source, result = (dtype_name(net.attr(node, name, 0)) for name in ("SrcT", "DstT"))
        if source != result and not {_held_as(source), _held_as(result)} <= set(map(_held_as, self.casts)):
            only = ", ".join(sorted(self.casts))
            return Problem(
                "missing-cast", f"the library has no Cast from {source} to {result}, only among {only}"
            )
        return None


def _shown(types: Mapping[str, str]) -> str:
    return ", ".join(f"{name}={dtype}" for name, dtype in sorted(types.items()))


def _held_as(dtype: str) -> str:
    """Cast treats a quantized dtype as the integer that holds it."""
    return dtype.removeprefix("q")
