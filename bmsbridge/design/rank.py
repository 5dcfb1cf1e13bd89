"""Finding constant columns and exact dependencies, allowing for rounding in the data."""

import bisect
from collections.abc import Hashable, Sequence

import numpy as np

from bmsbridge import checks
from bmsbridge.arrays import Floats
from bmsbridge.design.space import SINGULAR_LENGTH

# The relative error that a few arithmetic steps leave in a stored value.
DOUBLE, SINGLE = 16 * 2.0**-52, 2.0**-23


def lengths_of(matrix: Floats) -> Floats:
    """Each column's Euclidean length, at any scale."""
    largest = np.maximum(np.abs(matrix).max(axis=0), np.finfo(float).tiny)
    shrunk = matrix / largest
    return largest * np.sqrt(np.einsum("ij,ij->j", shrunk, shrunk))


def refuse_dependency(factor: Floats, noise: Floats, names: Sequence[Hashable]) -> None:
    """Name the first set of unit-length columns that are dependent to within their ``noise``."""

    def weakest(count: int) -> tuple[Floats, bool]:
        _, lengths, directions = np.linalg.svd(factor[:count, :count])
        shares = np.abs(directions[-1])
        return shares, lengths[-1] <= max(SINGULAR_LENGTH, shares @ noise[:count])

    count = bisect.bisect_left(range(1, len(names) + 1), True, key=lambda n: weakest(n)[1]) + 1
    if count > len(names):
        return
    shares, _ = weakest(count)
    *others, last = (names[i] for i in np.flatnonzero(shares > 1e-5 * shares.max()).tolist())
    relation = "duplicates, up to units," if len(others) == 1 else "is a linear combination of"
    raise ValueError(
        f"The columns are collinear: {last!r} {relation} {checks.listing(others)}. Leave one of "
        "them out, or pass collinear='allow' to give singular models prior zero."
    )
