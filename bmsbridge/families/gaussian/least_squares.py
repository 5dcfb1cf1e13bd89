"""Least squares for any list of models, by Householder steps on the stored QR factor."""

import math
from typing import NamedTuple

import numpy as np

from bmsbridge.arrays import Flags, Floats, Integers
from bmsbridge.families.gaussian.space import SINGULAR_LENGTH, GaussianSpace
from bmsbridge.jit import APART, COMPACT, VECTORISE, inner_kernel, kernel
from bmsbridge.lanes import WIDTH, aligned, lanes_of


class LeastSquares(NamedTuple):
    """A row a model. Absent columns hold zeros."""

    residual: Floats  # 1 − R²
    log_determinant: Floats  # of the Gram matrix; minus infinity for a singular model
    coefficients: Floats  # (models, p)
    inverse_diagonal: Floats  # (models, p), of the Gram matrix


@inner_kernel(inline="always")
def reflect(work: Floats, i: int, end: int, columns: int) -> float:
    """Householder step ``i`` on the columns held as ``work[:columns]``; return the pivot's square.

    Column ``i`` must be zero from entry ``end`` on.
    """
    square = 0.0
    for row in range(i, end):
        square += work[i, row] ** 2
    pivot = -math.copysign(math.sqrt(square), work[i, i])
    work[i, i] -= pivot
    scale = 1 / (pivot * work[i, i])
    for later in range(i + 1, columns):
        dot = 0.0
        for row in range(i, end):
            dot += work[i, row] * work[later, row]
        dot *= scale
        for row in range(i, end):
            work[later, row] += dot * work[i, row]
    work[i, i] = pivot
    return square


@inner_kernel(inline="always")
def _gather(factor: Floats, present: Flags, order: Integers, work: Floats) -> int:
    """Copy the model's columns and y to the rows of ``work``; return how many the model has."""
    last, count = len(present), 0
    for column in range(last + 1):
        if column == last or present[column]:
            order[count] = column
            for row in range(last + 1):
                work[count, row] = factor[row, column]
            count += 1
    return count - 1


@inner_kernel(inline="always")
def _reduce(count: int, order: Integers, work: Floats) -> tuple:
    log_determinant = 0.0
    for i in range(count):
        square = reflect(work, i, order[i] + 1, count + 1)
        if square < SINGULAR_LENGTH**2:
            return 0, 1.0, -np.inf
        log_determinant += math.log(square)
    residual = 0.0
    for row in range(count, order[count] + 1):
        residual += work[count, row] ** 2
    return count, residual, log_determinant


@inner_kernel(inline="always")
def _invert(count: int, work: Floats) -> None:
    """The triangle, in place. Treating y as one more column yields the coefficients."""
    for i in range(count + 1):
        scale = -1 / work[i, i] if i < count else 1.0
        for earlier in range(i):
            entry = work[i, earlier] * scale
            work[i, earlier] = 0.0
            for row in range(earlier + 1):
                work[i, row] += entry * work[earlier, row]
        work[i, i] = -scale


@inner_kernel(inline="always")
def reduce_model(factor: Floats, present: Flags, order: Integers, work: Floats) -> tuple:
    """The first half of `solve_model`, which leaves the model's own QR factor in ``work``."""
    return _reduce(_gather(factor, present, order, work), order, work)


@inner_kernel(fastmath=VECTORISE, hints=APART)
def solve_model(factor: Floats, present: Flags, order: Integers, work: Floats) -> tuple:
    """Fit the model with the ``present`` columns; return (q, residual, log determinant).

    ``order[:q]`` receives the columns. ``work`` is (p + 1, p + 1): ``work[q, :q]`` receives the
    coefficients and ``work[:q, :q]`` a lower triangle W, valid up to the diagonal only, such that
    the inverse Gram matrix is W′W. A singular model returns (0, 1, minus infinity).
    """
    count, residual, log_determinant = reduce_model(factor, present, order, work)
    _invert(count, work)
    return count, residual, log_determinant


class Solver(NamedTuple):
    """For a list of models, of which those with as many columns are solved at once, in lanes."""

    factor: Floats
    present: Flags
    models: Integers  # by their numbers of columns
    orders: Integers  # each lane's, then the furthest of them, then the span of `models` at hand
    room: Floats  # (p + 1, p + 1, lanes)
    found: Floats  # (3, lanes)

    @classmethod
    def of(cls, factor: Floats, present: Flags) -> Solver:
        models = np.argsort(np.einsum("mp->m", present, dtype=np.int16), kind="stable")
        orders = np.zeros((WIDTH + 2, len(factor)), np.int64)
        room = aligned(*factor.shape, WIDTH), aligned(3, WIDTH)
        return cls(factor, np.ascontiguousarray(present), models, orders, *room)


@inner_kernel(hints=APART + COMPACT)
def _lane(solver: Solver, place: int) -> int:
    factor, present, models, orders, room, found = solver
    furthest, span = orders[WIDTH], orders[WIDTH + 1]
    if place < span[1]:
        return place - span[0]
    taken = count = 0
    while taken < min(len(models) - place, WIDTH):
        own = _gather(factor, present[models[place + taken]], orders[taken], room[:, :, taken])
        if taken and own != count:
            break
        for i in range(own + 1):
            furthest[i] = max(furthest[i] if taken else 0, orders[taken, i])
        taken, count = taken + 1, own
    work, results = (lanes_of(room), len(room)), lanes_of(found)
    _, results[1], results[2] = _reduce(count, furthest, work)
    for lane in range(taken):
        found[0, lane] = count
        for i in range(count):
            if not abs(room[i, i, lane]) >= SINGULAR_LENGTH:
                found[0, lane], found[1, lane], found[2, lane] = 0.0, 1.0, -np.inf
    _invert(count, work)
    span[0], span[1] = place, place + taken
    return 0


@inner_kernel(inline="always")
def solved(solver: Solver, place: int) -> tuple:
    """Of each of the solver's models in turn: `solve_model`'s results, ``order`` and ``work``."""
    lane, found = _lane(solver, place), solver.found
    count, work = int(found[0, lane]), solver.room[:, :, lane]
    return count, found[1, lane], found[2, lane], solver.orders[lane], work


@inner_kernel(inline="always")
def unpack_model(
    count: int, order: Integers, work: Floats, coefficients: Floats, inverse_diagonal: Floats
) -> None:
    """Write what `solve_model` found to the places of the model's columns."""
    for i in range(count):
        coefficients[order[i]], inverse_diagonal[order[i]] = work[count, i], 0.0
        for row in range(i + 1):
            inverse_diagonal[order[row]] += work[i, row] ** 2


@kernel(_nrt=False, hints=COMPACT)
def _solve_models(solver: Solver, found: LeastSquares) -> None:
    for place in range(len(solver.models)):
        model = solver.models[place]
        count, found.residual[model], found.log_determinant[model], order, work = solved(
            solver, place
        )
        unpack_model(count, order, work, found.coefficients[model], found.inverse_diagonal[model])


def least_squares(space: GaussianSpace, included: Flags) -> LeastSquares:
    """Fit the models given as (models, k) term indicators."""
    present = space.columns_of(included)
    models, shape = len(present), present.shape
    found = LeastSquares(np.empty(models), np.empty(models), np.zeros(shape), np.zeros(shape))
    _solve_models(Solver.of(space.factor, present), found)
    return found
