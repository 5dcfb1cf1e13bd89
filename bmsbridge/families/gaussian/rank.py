"""Finding constant columns and exact dependencies, allowing for rounding in the data."""

from collections.abc import Hashable, Iterator, Sequence

import numpy as np

from bmsbridge import checks
from bmsbridge.arrays import Flags, Floats, Integers
from bmsbridge.families.gaussian.space import SINGULAR_LENGTH, triangular_factor

# The relative error that a few arithmetic steps leave in a stored value.
DOUBLE, SINGLE = 16 * 2.0**-52, 2.0**-23


def lengths_of(matrix: Floats) -> Floats:
    """Each column's Euclidean length, at any scale."""
    largest = np.maximum(np.abs(matrix).max(axis=0), np.finfo(float).tiny)
    shrunk = matrix / largest
    return largest * np.sqrt(np.einsum("ij,ij->j", shrunk, shrunk))


def rounding_of(matrix: Floats, weights: Floats, single: Flags) -> tuple[Floats, Floats]:
    """The length of each weighted column's rounding error: at worst, and for one operation."""
    largest = np.abs(matrix).max(axis=0) * np.sqrt(weights.sum())
    if not single.any():
        return DOUBLE * largest, DOUBLE * largest
    single = single.copy()
    held = matrix[:, single]
    # Single precision holds small whole numbers exactly.
    single[single] = ((held != held.round()) | (np.abs(held) >= 1 / SINGLE)).any(axis=0)
    worst = np.where(single, SINGLE, DOUBLE) * largest
    usual = worst.copy()
    steps = np.spacing(matrix[:, single].astype(np.float32)).astype(float)
    usual[single] = np.sqrt(weights @ np.square(steps))
    return worst, usual


def beyond(columns: Floats, given: Floats) -> Floats:
    """What regression on ``given`` leaves of ``columns``."""
    return columns - given @ np.linalg.lstsq(given, columns)[0]


def _blur(own: float, slopes: Floats, noise: Floats) -> float:
    """The rounding in a combination of columns. Errors add in squares, and grow in a long sum."""
    errors = np.append(np.abs(slopes) * noise, own)
    count = (errors > 1e-3 * errors.max()).sum()
    return float(np.linalg.norm(errors) * np.sqrt(max(1, count / 4)))


def dependencies(factor: Floats, noise: Floats) -> Iterator[tuple[int, Integers]]:
    """Each unit-length column that earlier ones give to within their ``noise``, with those."""
    independent: list[int] = []
    basis, inverse = np.zeros((len(factor), len(noise))), np.zeros((len(noise), len(noise)))
    for column in range(len(noise)):
        count = len(independent)
        known, rest, along = basis[:, :count], factor[:, column], np.zeros(count)
        for _ in range(2):  # the second pass restores orthogonality
            step = rest @ known
            rest, along = rest - known @ step, along + step
        slopes, length = inverse[:count, :count] @ along, np.linalg.norm(rest)
        rounding = _blur(noise[column], slopes, noise[independent])
        if length > rounding and length > SINGULAR_LENGTH * np.sqrt(1 + slopes @ slopes):
            basis[:, count] = rest / length
            inverse[: count + 1, count] = np.append(-slopes, 1) / length
            independent.append(column)
        else:
            needed = np.abs(slopes) > 1e-5 * np.abs(slopes).max(initial=0)
            yield column, np.array(independent, dtype=np.int64)[needed]


def refuse_dependency(factor: Floats, noise: Floats, names: Sequence[Hashable]) -> None:
    """Name the first dependency among the leading columns, which have these ``names``."""
    for column, others in dependencies(factor, noise[: len(names)]):
        relation = "duplicates, up to units," if len(others) == 1 else "is a linear combination of"
        raise ValueError(
            f"The columns are collinear: {names[column]!r} {relation} "
            f"{checks.listing(names[other] for other in others)}. Leave one of them out, or pass "
            "collinear='allow' to give singular models prior zero."
        )


def with_exact_dependencies(factor: Floats, noise: Floats) -> Floats:
    """Remove the rounding that hides a dependency, which engines would fit as if it were data."""
    if noise.max() < SINGULAR_LENGTH / 100:
        return factor
    exact = factor.copy()
    for column, others in dependencies(factor, noise):
        parts = factor[:, others]
        slopes = np.linalg.lstsq(parts, factor[:, column])[0]
        if np.linalg.norm(parts @ slopes - exact[:, column]) <= _blur(
            noise[column], slopes, noise[others]
        ):
            exact[:, column] = parts @ slopes
    return triangular_factor(exact)
