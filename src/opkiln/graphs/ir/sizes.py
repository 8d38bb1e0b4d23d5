"""Work out ranks and sizes that a graph leaves open, from what reads them.

Shapes are tried on paper. The first node that would refuse them says what it got and what it wants, and
the open sizes are moved until a later node is the first to refuse, or none is.
"""

import contextlib
import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from opkiln.graphs.ir import shapes
from opkiln.graphs.ir.clashes import Clash, exact_shape, first_clash
from opkiln.graphs.ir.flow import DataFlow
from opkiln.graphs.ir.net import MALFORMED, Net
from opkiln.graphs.ir.order import data_inputs, upstream
from opkiln.graphs.ir.tensors import Shape, node_of, split

#: A whole shape for each tensor.
Sizes = dict[str, tuple[int, ...]]
#: A tensor and one of its axes.
_Axis = tuple[str, int]

BATCH = 2
MOST_ELEMENTS = 50_000_000
#: What networks are trained on, and what their strides divide or leave one over from.
CUSTOMARY = (64, 65, 96, 128, 129, 32, 224, 256, 257, 299, 512, 513, 1024, 16000, 1)
_HIGHEST_RANK = 5
_LARGEST_SCANNED = 600
#: The search ends once it has visited so many nodes, which takes some seconds.
_MOST_VISITS = 250_000


@dataclass(frozen=True)
class _Trial:
    sizes: Sizes
    progress: tuple[float, int]
    """How many nodes accept them, and how many of the next one's demands they meet."""
    node: str = ""
    clash: Clash | None = None


class _OutOfVisitsError(Exception):
    """The search has had its share of time."""


class _Paper(Net):
    """A copy of a Net in which some tensors can be given other shapes."""

    def reconsider(self, name: str, inputs: list[str]) -> None:
        self._values.pop(name, None)
        self.add(self.nodes[name])
        with contextlib.suppress(*MALFORMED):
            if (exact := exact_shape(self, self.nodes[name], inputs)) is not None:
                self.set_shape(name, shapes.possible(exact))


class Search:
    """Finds legal shapes for the tensors of `known`, which says what is fixed about each."""

    def __init__(self, net: Net, known: Mapping[str, Shape]) -> None:
        self._known = known
        self._net = _Paper(dict(net.nodes), net.tables, net.graph_version)
        moving = DataFlow(net.nodes).downstream(map(node_of, known))
        self._order = [(name, data_inputs(node)) for name, node in net.nodes.items() if name in moving]
        self._visits = 0
        # What is refused whatever the sizes is legal in a way that is not known here, as a grouped layer is.
        self._excused = {name for _, name, _ in self._refusals(known)}

    def legal(self, start: Sizes) -> Sizes | None:
        """`start` if no node refuses it, or else shapes near it that none refuses."""
        try:
            trial = self._with_sizes(self._try(start))
            while trial.clash and (better := self._with_another_rank(trial)):
                trial = better
        except _OutOfVisitsError:
            return None
        return None if trial.clash else trial.sizes

    def _refusals(self, given: Mapping[str, Shape]) -> Iterator[tuple[int, str, tuple[int, Clash]]]:
        net, ports = self._net, {split(tensor)[0]: tensor for tensor in given}
        for at, (name, inputs) in enumerate(self._order):
            self._visits += 1
            net.reconsider(name, inputs)
            if name in ports:
                net.set_shape(ports[name], given[ports[name]])
            elif not net.depth(name) and (found := first_clash(net, net.nodes[name], inputs)):
                yield at, name, found  # A node in a branch or a loop may never see these shapes.

    def _try(self, sizes: Sizes) -> _Trial:
        if self._visits > _MOST_VISITS:
            raise _OutOfVisitsError
        for at, name, (demand, clash) in self._refusals(sizes):
            if name not in self._excused:
                return _Trial(sizes, (at, demand), name, clash)
        return _Trial(sizes, (math.inf, 0))

    def _with_another_rank(self, trial: _Trial) -> _Trial | None:
        for tensor in self._blamed(trial):
            if self._known[tensor] is not None:
                continue
            for rank in range(_HIGHEST_RANK + 1):
                if rank != len(trial.sizes[tensor]):
                    sizes = {**trial.sizes, tensor: filled((None,) * rank, CUSTOMARY[0])}
                    if (moved := self._with_sizes(self._try(sizes))).progress > trial.progress:
                        return moved
        return None

    def _with_sizes(self, trial: _Trial) -> _Trial:
        """Move sizes, and no rank, for as long as that helps."""
        while trial.clash and trial.clash != Clash():
            better = next((moved for moved in self._moves(trial) if moved.progress > trial.progress), None)
            if better is None:
                break
            trial = better
        return trial

    def _moves(self, trial: _Trial) -> Iterator[_Trial]:
        """Other sizes to try, the likeliest first."""
        assert trial.clash
        singles, groups = self._open_axes(trial)
        for axes in [*groups, *singles] if trial.clash.got < 1 else [*singles, *groups]:
            yield from self._at(trial, axes, [trial.clash.wants])
        is_counted = self._net.op_of(trial.node) in ("MatMul", "Reshape")
        for axes in [*groups, *singles]:
            yield from self._at(trial, axes, () if is_counted else CUSTOMARY)
            yield self._bisected(trial, axes, trial.sizes)
        if trial.clash.got:
            for ((name, at),) in singles:
                in_proportion = trial.sizes[name][at] * trial.clash.wants // trial.clash.got
                yield from self._at(trial, ((name, at),), [in_proportion])
        if is_counted:  # An oblong picture may have been flattened.
            for first, second in (axes for axes in groups if len(axes) == 2):
                for size in range(2, 129):
                    yield self._bisected(trial, (second,), _resized(trial.sizes, (first,), size))
        elif groups or singles:
            yield from self._at(trial, (groups or singles)[0], range(2, _LARGEST_SCANNED))

    def _at(self, trial: _Trial, axes: tuple[_Axis, ...], sizes: Iterable[int]) -> Iterator[_Trial]:
        for size in sizes:
            if size > 0 and elements(resized := _resized(trial.sizes, axes, size)) <= MOST_ELEMENTS:
                yield self._try(resized)

    def _bisected(self, trial: _Trial, axes: tuple[_Axis, ...], around: Sizes) -> _Trial:
        """Sizes further on grow with those of the inputs, so each refusal says which way to go."""
        least, most = 1, round(2 ** (18 / len(axes))) * 4
        while least <= most:
            size = min((least + most) // 2, 2 * least)  # Small inputs are quicker to prove on.
            sizes = _resized(around, axes, size)
            if elements(sizes) > MOST_ELEMENTS:
                most = size - 1
                continue
            moved = self._try(sizes)
            if moved.progress > trial.progress:
                return moved
            if moved.clash and moved.clash.got < moved.clash.wants:
                least = size + 1
            else:
                most = size - 1
        return trial

    def _blamed(self, trial: _Trial) -> list[str]:
        before = upstream(self._net.nodes, [trial.node])
        return [tensor for tensor in self._known if node_of(tensor) in before]

    def _open_axes(self, trial: _Trial) -> tuple[list[tuple[_Axis, ...]], list[tuple[_Axis, ...]]]:
        """Each open axis that may be at fault, the last first; and those that usually move as one."""
        free = {
            tensor: [at for at, size in enumerate(known or [None] * len(trial.sizes[tensor])) if size is None]
            for tensor, known in self._known.items()
        }
        blamed = self._blamed(trial)
        singles: list[tuple[_Axis, ...]] = [((name, at),) for name in blamed for at in reversed(free[name])]
        groups: list[tuple[_Axis, ...]] = []
        for together in [blamed, *([name] for name in blamed)]:
            for choose in (_picture, _picture_after_channels, _first):
                axes = [(n, at) for n in together for at in choose(len(trial.sizes[n])) if at in free[n]]
                groups.append(tuple(axes))
        return singles, [axes for axes in dict.fromkeys(groups) if len(axes) > 1]


def filled(shape: tuple[int | None, ...], size: int, batch: int = BATCH) -> tuple[int, ...]:
    """A shape with `batch` for an open first axis, and `size` for the other open ones."""
    return tuple(known if known is not None else size if at else batch for at, known in enumerate(shape))


def elements(sizes: Sizes) -> int:
    return sum(map(math.prod, sizes.values()))


def _resized(sizes: Sizes, axes: tuple[_Axis, ...], size: int) -> Sizes:
    return {
        name: tuple(size if (name, at) in axes else old for at, old in enumerate(shape))
        for name, shape in sizes.items()
    }


def _picture(rank: int) -> range:
    """The axes of height and width, or of a volume. Below rank 4 there is no batch before them."""
    return range(1, rank - 1) if rank > 3 else range(min(rank, 2))


def _picture_after_channels(rank: int) -> range:
    return range(2, rank) if rank > 3 else range(max(rank - 2, 1), rank)


def _first(rank: int) -> range:
    return range(min(rank, 1))
