"""Least squares for any list of models, by Householder steps on the stored QR factor."""

import math
from typing import NamedTuple

import numpy as np

from bmsbridge.arrays import Flags, Floats
from bmsbridge.families.gaussian.space import SINGULAR_LENGTH, GaussianSpace
from bmsbridge.jit import APART, COMPACT, VECTORISE, inner_kernel, kernel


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
def reduce_model(factor: Floats, present: Flags, order: np.ndarray, work: Floats) -> tuple:
    """The first half of `solve_model`, which leaves the model's own QR factor in ``work``."""
    last = len(present)
    count = 0
    for column in range(last + 1):
        if column == last or present[column]:
            order[count] = column
            for row in range(last + 1):
                work[count, row] = factor[row, column]
            count += 1
    count -= 1
    log_determinant = 0.0
    for i in range(count):
        square = reflect(work, i, order[i] + 1, count + 1)
        if square < SINGULAR_LENGTH**2:
            return 0, 1.0, -np.inf
        log_determinant += math.log(square)
    residual = 0.0
    for row in range(count, last + 1):
        residual += work[count, row] ** 2
    return count, residual, log_determinant


@inner_kernel(fastmath=VECTORISE, hints=APART)
def solve_model(factor: Floats, present: Flags, order: np.ndarray, work: Floats) -> tuple:
    """Fit the model with the ``present`` columns; return (q, residual, log determinant).

    ``order[:q]`` receives the columns. ``work`` is (p + 1, p + 1): ``work[q, :q]`` receives the
    coefficients and ``work[:q, :q]`` a lower triangle W, valid up to the diagonal only, such that
    the inverse Gram matrix is W′W. A singular model returns (0, 1, minus infinity).
    """
    count, residual, log_determinant = reduce_model(factor, present, order, work)
    # Invert the triangle in place. Treating y as one more column yields the coefficients.
    for i in range(count + 1):
        scale = -1 / work[i, i] if i < count else 1.0
        for earlier in range(i):
            entry = work[i, earlier] * scale
            work[i, earlier] = 0.0
            for row in range(earlier + 1):
                work[i, row] += entry * work[earlier, row]
        work[i, i] = -scale
    return count, residual, log_determinant


@inner_kernel(inline="always")
def unpack_model(
    count: int, order: np.ndarray, work: Floats, coefficients: Floats, inverse_diagonal: Floats
) -> None:
    """Write what `solve_model` found to the places of the model's columns."""
    for i in range(count):
        coefficients[order[i]], inverse_diagonal[order[i]] = work[count, i], 0.0
        for row in range(i + 1):
            inverse_diagonal[order[row]] += work[i, row] ** 2


def room_to_solve(factor: Floats) -> tuple[np.ndarray, Floats]:
    """``order`` and ``work`` for `solve_model`."""
    return np.empty(len(factor), np.int64), np.empty(factor.shape)


@kernel(_nrt=False, hints=COMPACT)
def _solve_models(
    factor: Floats, present: Flags, order: np.ndarray, work: Floats, residual: Floats,
    log_determinant: Floats, coefficients: Floats, inverse_diagonal: Floats,
) -> None:  # fmt: skip
    for model in range(len(present)):
        count, residual[model], log_determinant[model] = solve_model(
            factor, present[model], order, work
        )
        unpack_model(count, order, work, coefficients[model], inverse_diagonal[model])


def least_squares(space: GaussianSpace, included: Flags) -> LeastSquares:
    """Fit the models given as (models, k) term indicators."""
    present = np.ascontiguousarray(space.columns_of(included))
    models, shape = len(present), present.shape
    found = LeastSquares(np.empty(models), np.empty(models), np.zeros(shape), np.zeros(shape))
    _solve_models(space.factor, present, *room_to_solve(space.factor), *found)
    return found
