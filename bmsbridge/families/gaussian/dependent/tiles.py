"""Least squares at neighbouring nodes at once, each node in one lane of the vector registers."""

import numpy as np

from bmsbridge.arrays import Flags, Floats, Integers
from bmsbridge.families.gaussian.least_squares import reduce_model, solve_model
from bmsbridge.jit import COMPACT, inner_kernel, kernel
from bmsbridge.lanes import WIDTH, LaneArray, aligned, lanes_of, zeros

# A model's weights in each lane: the node's chance, and that node's E[s], Var(s) and E[sσ²].
WEIGHTS = 4
CHANCE, SHRINKAGE, SHRINKAGE_VARIANCE, COVARIANCE_SCALE = range(WEIGHTS)


class Tile:
    """The QR factors and the `Node.units` of `WIDTH` nodes."""

    def __init__(self, factors: list[Floats], units: list[Floats]) -> None:
        self._factors = np.stack(factors, axis=-1, out=aligned(*factors[0].shape, WIDTH))
        self._units = np.stack(units, axis=-1)

    def _room(self) -> tuple[Integers, Floats]:
        return np.empty(len(self._factors), np.int64), aligned(*self._factors.shape)

    def residuals(self, present: Flags) -> Floats:
        """(models, lanes), for the models with these columns."""
        found = np.empty((len(present), WIDTH))
        _residuals(self._factors, present, *self._room(), found)
        return found

    def add_moments(
        self, present: Flags, which: Integers, weights: Floats, moments: tuple[Floats, ...]
    ) -> None:
        """Add these nodes to each model's chance so far, mean and summed squared deviations.

        ``weights`` is (which, `WEIGHTS`, lanes).
        """
        _add_moments(self._factors, self._units, present, which, weights, *self._room(), *moments)


@inner_kernel(inline="always")
def _grid(square: Floats) -> LaneArray:
    return lanes_of(square), len(square)


@kernel(_nrt=False, hints=COMPACT)
def _residuals(
    factors: Floats, present: Flags, order: Integers, room: Floats, found: Floats
) -> None:
    factor, work = _grid(factors), _grid(room)
    for model in range(len(present)):
        lanes_of(found)[model] = reduce_model(factor, present[model], order, work)[1]


@kernel(_nrt=False, hints=COMPACT)
def _add_moments(
    factors: Floats, units: Floats, present: Flags, which: Integers, weights: Floats,
    order: Integers, room: Floats, mass: Floats, mean: Floats, squares: Floats,
) -> None:  # fmt: skip
    factor, work = _grid(factors), _grid(room)
    for place in range(len(which)):
        model, own = which[place], lanes_of(weights) + place * WEIGHTS
        count = solve_model(factor, present[model], order, work)[0]
        before = mass[model]
        mass[model] += np.sum(own[CHANCE])
        for i in range(count):
            column, inverse = order[i], zeros()
            for row in range(i, count):
                inverse += work[row, i] ** 2
            unit = lanes_of(units)[column]
            slope = unit * work[count, i]
            within = own[SHRINKAGE_VARIANCE] * slope**2 + own[COVARIANCE_SCALE] * inverse * unit**2
            # Deviations from the running mean keep their digits beside a large mean.
            deviation = own[SHRINKAGE] * slope - mean[model, column]
            move = np.sum(own[CHANCE] * deviation) / mass[model]
            mean[model, column] += move
            squares[model, column] += before * move**2
            squares[model, column] += np.sum(own[CHANCE] * (within + (deviation - move) ** 2))
