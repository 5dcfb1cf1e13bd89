"""The ordinary Gaussian problem that the table becomes at each value of ρ and φ."""

import functools
import itertools
import math
from dataclasses import dataclass, replace

import numpy as np
lazy from scipy.linalg import solve_triangular

from bmsbridge.arrays import Flags, Floats, Integers
from bmsbridge.families.gaussian import shrinkage
from bmsbridge.families.gaussian.dependent import lattice
from bmsbridge.families.gaussian.dependent.lattice import Axis, GroupAxis, Point, Weigh
from bmsbridge.families.gaussian.dependent.tiles import Tile
from bmsbridge.families.gaussian.dependent.whitening import INDEPENDENT, Pairs, Persistence
from bmsbridge.families.gaussian.least_squares import least_squares
from bmsbridge.families.gaussian.problem import Problem
from bmsbridge.lanes import WIDTH
from bmsbridge.models.space import ModelSpace

_CACHED_CELLS = 2**24
_MOST_PROBE_SIZES = 12


@dataclass(frozen=True, eq=False)
class Node:
    """``problem`` has its own working units, and its dilution is that of the whitened columns."""

    point: Point
    problem: Problem
    lengths: Floats  # of the whitened [X, y], in the family's working units
    baseline: Floats  # the first rows of the QR factor of the whitened [Z, X, y]
    variance: float  # of a group's effect, in units of σ²
    persistence: Persistence
    values: Floats  # on each axis: ρ, φ or both
    log_mass: float  # the prior mass times the likelihood of the model with no columns

    @property
    def units(self) -> Floats:
        """What turns the problem's coefficients into the family's."""
        return self.lengths[-1] / self.lengths[:-1]

    def nuisance(self, error_variance: Floats) -> Floats:
        """The family's: σ², then each axis' value, then their squares."""
        moments = np.tile(np.append(self.values, self.values**2), (len(error_variance), 1))
        return np.hstack([error_variance * self.lengths[-1] ** 2, moments])

    def without_baseline(self, rows: Floats) -> tuple[Floats, Floats]:
        """[X, y] less its fitted baseline for rows of [Z, X, y], and that fit's `Joint.shared`."""
        rank = len(self.baseline)
        along = solve_triangular(self.baseline[:, :rank], rows[:, :rank].T, trans="T").T
        return rows[:, rank:] - along @ self.baseline[:, rank:], along


class Nodes:
    """A lattice of nodes, made as they are asked for."""

    def __init__(
        self, independent: Problem, pairs: Pairs, axes: tuple[Axis, ...], mean_weight: float
    ) -> None:
        self.space, self._g, self.axes = independent.space, independent.g, axes
        self._mean_weight = mean_weight
        room = max(_CACHED_CELLS // (len(pairs.sizes) * pairs.rows.shape[1]), 2)
        self.whitened = functools.lru_cache(room)(pairs.whitened)
        self._at, self._tile = functools.cache(self._make), functools.cache(self._make_tile)
        probes = _probes(independent.space)
        self.steps, self.peaks, usual = lattice.lay_out(
            axes, functools.partial(self._weigher, probes), len(probes)
        )
        self.usual = [point for point in usual if self._at(point, self.steps)]
        self._tile_side = round(WIDTH ** (1 / len(axes)))
        middle = np.median(self.usual or self.peaks, axis=0)
        self._corner = (middle - self._tile_side // 2).astype(int).tolist()

    def __getitem__(self, point: Point) -> Node:
        node = self._at(point, self.steps)
        if node is None:
            raise ValueError(
                "The response does not vary within the groups or series, or the covariates fit "
                "that variation exactly, so the rows' dependence has no finite estimate. If the "
                "response was measured once a group, keep one row for each and leave groups= out."
            )
        return node

    def peaks_of(self, included: Flags) -> list[Point]:
        """Where each of these models has most of its mass."""
        starts = lattice.everyone(self.peaks, len(included))
        peaks = lattice.spread(self._weigher(included, self.steps), starts, reach=0)
        return list(lattice.each_at(peaks))

    def tile_of(self, point: Point) -> tuple[Tile, int]:
        """The block of the lattice that holds a node, and its lane there."""
        side, lane = self._tile_side, 0
        places = [(index - first) % side for index, first in zip(point, self._corner, strict=True)]
        for place in places:
            lane = lane * side + place
        return self._tile(tuple(np.subtract(point, places).tolist())), lane

    def _make_tile(self, corner: Point) -> Tile:
        spans = (range(first, first + self._tile_side) for first in corner)
        found = [self._at(point, self.steps) for point in itertools.product(*spans)]
        # Where numbers run out, any node fills the lane. Its results are never read.
        nodes = [node or next(filter(None, found)) for node in found]
        return Tile([node.problem.space.factor for node in nodes], [node.units for node in nodes])

    @functools.cached_property
    def null_log_mass(self) -> float:
        """The nodes' total ``log_mass``."""
        masses = []

        def weigh(point: Point, _: Integers) -> Floats:
            masses.append(self[point].log_mass)
            return np.array(masses[-1:])

        lattice.spread(weigh, lattice.everyone(self.peaks, 1))
        return float(np.logaddexp.reduce(masses))

    def _weigher(self, included: Flags, steps: tuple[float, ...]) -> Weigh:
        columns = self.space.columns_of(included).sum(axis=1)

        def weigh(point: Point, which: Integers) -> Floats:
            if (node := self._at(point, steps)) is None:
                return np.full(len(which), -np.inf)
            residual = least_squares(node.problem.space, included[which]).residual
            fits = shrinkage.evaluate(node.problem.shrinkage, columns[which], residual)
            return node.log_mass + fits[0]

        return weigh

    def _make(self, point: Point, steps: tuple[float, ...]) -> Node | None:
        variance, persistence, log_mass, values = 0.0, INDEPENDENT, 0.0, []
        for axis, index, step in zip(self.axes, point, steps, strict=True):
            if (found := axis.at(index * step)) is None:
                return None
            if isinstance(found[0], Persistence):
                persistence = found[0]
            else:
                variance = found[0] / self._mean_weight
            log_mass += found[1] + math.log(step)
            values.append(axis.value(index * step))
        space = self.space
        whole, log_determinant = self.whitened(persistence).factor(variance)
        rank = len(whole) - len(space.factor)
        factor = whole[rank:, rank:] * space.factor.any(axis=0)
        lengths = np.linalg.norm(factor, axis=0)
        if not lengths[-1]:
            return None
        lengths[lengths == 0] = 1.0
        log_mass -= log_determinant / 2 + np.log(np.abs(whole.diagonal()[:rank])).sum()
        return Node(
            point,
            Problem(replace(space, factor=factor / lengths), self._g),
            lengths,
            whole[:rank],
            variance,
            persistence,
            np.array(values),
            log_mass - space.dof * math.log(lengths[-1]),
        )


def axes_of(pairs: Pairs, *, signed: bool) -> tuple[Axis, ...]:
    """Their units are the posterior standard deviations that a balanced table would give."""
    sizes, axes = pairs.sizes, list[Axis]()
    if len(sizes) > 1:
        typical = math.sqrt(np.square(sizes[sizes > 1]).mean())
        axes.append(GroupAxis(typical, math.sqrt(2 / max(float((1 - 1 / sizes).sum()), 2))))
    if len(pairs.last):
        axes.append(lattice.TimeAxis(signed, 1 / math.sqrt(max(int((sizes - 1).sum()), 8))))
    return tuple(axes)


def _probes(space: ModelSpace) -> Flags:
    """Legal models of all sizes: terms are added in a fixed random order, and in its reverse."""
    order = np.random.default_rng(0).permutation(space.n_terms)
    sizes = np.linspace(0, min(space.max_size, space.max_columns), _MOST_PROBE_SIZES).round()
    included = np.vstack(
        [places < sizes[:, None] for places in (order, order.max(initial=0) - order)]
    )
    included |= included @ space.requires
    return np.unique(included[space.allows(included)], axis=0)
