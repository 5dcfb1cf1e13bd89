"""Covariances of each model's own parameters, as lower triangles laid end to end."""

import numpy as np

from bmsbridge.arrays import Flags, Floats, Integers


def with_intercept(present: Flags) -> Flags:
    return np.pad(present, [(0, 0), (0, 1)], constant_values=True)


def packed_starts(parameters: Flags) -> Integers:
    counts = parameters.sum(axis=1)
    return np.append(0, np.cumsum(counts * (counts + 1) // 2))


def packed_entries(starts: Integers, count: int) -> Integers:
    """Where the leading (count, count) block lies in each triangle that has one of ``starts``."""
    steps = np.arange(count)
    row, column = np.maximum.outer(steps, steps), np.minimum.outer(steps, steps)
    return np.add.outer(starts, row * (row + 1) // 2 + column)


def leading_triangles(packed: Floats, parameters: Flags, leading: Flags) -> Floats:
    """Those of each model's first parameters alone."""
    starts, ends = packed_starts(parameters), packed_starts(leading)
    return packed[np.arange(ends[-1]) + np.repeat((starts - ends)[:-1], np.diff(ends))]


def by_count(parameters: Flags) -> list[tuple[Integers, Integers]]:
    """The models with equally many parameters: their rows, and the (rows, count) parameters."""
    counts = parameters.sum(axis=1)
    batches = (np.flatnonzero(counts == count) for count in np.unique(counts))
    return [(rows, np.nonzero(parameters[rows])[1].reshape(len(rows), -1)) for rows in batches]
