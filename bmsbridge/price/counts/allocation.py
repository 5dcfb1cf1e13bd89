"""The Poisson likelihood of a discrete G, and the allocation of counts to its atoms.

Equal counts are handled together, and an atom only visits the counts that it could have
produced, so a sweep's cost does not grow with the number of observations.
"""

import math

import numpy as np
from scipy import special

from bmsbridge.jit import inner_kernel, kernel

# Rows of the table of distinct counts.
COUNT, TIES, LOG_COUNT, UP, DOWN = range(5)
# Rows of the table of atoms: θ, weight, and the number and sum of the counts allocated.
THETA, WEIGHT, SIZE, TOTAL = range(4)


def count_table(values: np.ndarray, ties: np.ndarray) -> np.ndarray:
    """Sorted distinct counts, with the factors that step a likelihood to the next count."""
    positive = np.maximum(values, 1)
    up = np.exp(1 - special.xlog1py(values, 1 / positive)) / (values + 1)
    return np.array([values, ties, np.log(positive), up, 1 / up])


@inner_kernel
def likelihoods(table: np.ndarray, theta: float, floor: float, out: np.ndarray) -> tuple[int, int]:
    """Fill ``out`` with P(y | θ) / P(y | its best θ), over the range where that tops ``floor``."""
    distinct = table.shape[1]
    theta = min(max(theta, -300.0), 300.0)
    rate = math.exp(theta)
    start, end = 0, distinct
    while start < end:
        middle = (start + end) // 2
        if table[COUNT, middle] < rate:
            start = middle + 1
        else:
            end = middle
    value = 0.0
    while end < distinct:
        y = table[COUNT, end]
        if end > start and y == table[COUNT, end - 1] + 1:
            value *= rate * table[UP, end - 1]
        else:
            value = math.exp(y * (theta - table[LOG_COUNT, end]) + (y - rate))
        if value < floor:
            break
        out[end] = value
        end += 1
    first, inverse = start, 1 / rate
    while first > 0:
        y = table[COUNT, first - 1]
        if first < start and y == table[COUNT, first] - 1:
            value *= inverse * table[DOWN, first - 1]
        else:
            value = math.exp(y * (theta - table[LOG_COUNT, first - 1]) + (y - rate))
        if value < floor:
            break
        first -= 1
        out[first] = value
    return first, end


@kernel
def mixture_likelihood(
    table: np.ndarray, atoms: np.ndarray, used: int, mixed: np.ndarray, scratch: np.ndarray
) -> tuple[float, int]:
    """Fill ``mixed`` with each count's likelihood under G. Return the floor and the terms summed.

    The floor is lowered until what it leaves out is negligible for every count. It comes back
    as 0 if some count is impossible to double precision.
    """
    floor = 1e-15
    while floor > 1e-305:
        terms = 0
        for d in range(mixed.size):
            mixed[d] = 0.0
        for k in range(used):
            first, end = likelihoods(table, atoms[THETA, k], floor, scratch)
            terms += end - first
            weight = atoms[WEIGHT, k]
            for d in range(first, end):
                mixed[d] += weight * scratch[d]
        least = 1.0
        for d in range(mixed.size):
            least = min(least, mixed[d])
        if least > 1e6 * floor:
            return floor, terms
        floor *= 1e-15
    return 0.0, 0


@kernel
def allocate(
    table: np.ndarray,
    atoms: np.ndarray,
    used: int,
    floor: float,
    mixed: np.ndarray,
    scratch: np.ndarray,
    latent: np.ndarray,
    rng: np.random.Generator,
) -> int:
    """Share each count's ties among the atoms, move the occupied ones first, and count them.

    Think of the ties as uniform points on the count's likelihood, which the atoms use up in
    turn. Only the nearest point is drawn, so an atom that gets none costs no random number.
    ``latent`` gains each count's sum of θ.
    """
    distinct = table.shape[1]
    left, beyond = np.empty(distinct), np.empty(distinct)
    for d in range(distinct):
        left[d] = table[TIES, d]
        # The margin lets the last atom reach every point despite rounding.
        beyond[d] = mixed[d] * max(rng.random() ** (1 / left[d]), 1e-9)
    occupied = 0
    for k in range(used):
        theta, weight = atoms[THETA, k], atoms[WEIGHT, k]
        size = total = 0.0
        first, end = likelihoods(table, theta, floor, scratch)
        for d in range(first, end):
            mixed[d] -= weight * scratch[d]
            if mixed[d] >= beyond[d] or left[d] == 0:
                continue
            taken = 1.0
            if left[d] > 1:
                taken += rng.binomial(int(left[d]) - 1, min(1 - mixed[d] / beyond[d], 1.0))
            left[d] -= taken
            if left[d] > 0:
                beyond[d] = mixed[d] * rng.random() ** (1 / left[d])
            size += taken
            total += taken * table[COUNT, d]
            latent[d] += taken * theta
        if size > 0:
            atoms[THETA, occupied] = theta
            atoms[SIZE, occupied] = size
            atoms[TOTAL, occupied] = total
            occupied += 1
    return occupied
