"""What every model has under a flat prior: the intercept and any fixed effects.

The factor with most levels is removed by its group means, so it may have very many. The other
factors' dummies are then regressed out. The plain intercept is the case of one group.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bmsbridge import checks
from bmsbridge.arrays import Floats, Integers
from bmsbridge.design import tables
from bmsbridge.design.tables import Level

MOST_DUMMIES = 1000


@dataclass(frozen=True, eq=False)
class Baseline:
    """The weighted regression of [X, y] on the intercept and fixed effects."""

    levels: dict[Hashable, tuple[Level, ...]]  # the largest factor first
    group_weights: Floats  # (groups,)
    group_means: Floats  # (groups, p + 1)
    dummy_means: Floats  # (groups, dummies)
    dummy_slopes: Floats  # (dummies, p + 1)
    # Orthonormal directions among the dummies, and the length of the data along each.
    directions: Floats  # (rank, dummies)
    lengths: Floats  # (rank,)

    @property
    def rank(self) -> int:
        return len(self.group_weights) + len(self.lengths)

    def at(self, frame: pd.DataFrame) -> tuple[Floats, Floats]:
        """The fitted [X, y] and its variance in units of σ², for each row or one for all."""
        if not self.levels:
            return self.group_means, 1 / self.group_weights
        groups, dummies = _encode(frame, self.levels)
        dummies -= self.dummy_means[groups]
        along = dummies @ self.directions.T
        unknown = np.abs(dummies - along @ self.directions).max(axis=1, initial=0) > 1e-6
        if unknown.any():
            raise ValueError(
                f"Rows {checks.listing(frame.index[unknown])} combine levels of "
                f"{checks.listing(self.levels)} that the training rows do not connect, so their "
                "fixed effects are unknown. Remove those rows."
            )
        leverage = 1 / self.group_weights[groups] + np.square(along / self.lengths).sum(axis=1)
        return self.group_means[groups] + dummies @ self.dummy_slopes, leverage


def remove_baseline(
    matrix: Floats, weights: Floats, frame: pd.DataFrame, fixed_effects: Sequence[Hashable]
) -> tuple[Baseline, Floats]:
    """The baseline, and what it leaves of ``matrix`` with each row times its weight's root."""
    found = {name: tables.levels_of(frame[name]) for name in fixed_effects}
    levels = dict(sorted(found.items(), key=lambda item: -len(item[1])))
    if sum(len(values) for values in list(levels.values())[1:]) > MOST_DUMMIES:
        raise ValueError(
            f"The fixed effects {checks.listing(list(levels)[1:])} have more than "
            f"{MOST_DUMMIES} levels. Only the largest factor may; merge levels of the others."
        )
    groups, dummies = _encode(frame, levels)
    group_weights = np.bincount(groups, weights).astype(float)
    shares, roots = weights / group_weights[groups], np.sqrt(weights)[:, None]
    group_means, rest = _centre(matrix, groups, shares)
    dummy_means, dummies = _centre(dummies, groups, shares)
    rest *= roots
    slopes, directions, lengths = np.zeros((0, matrix.shape[1])), np.zeros((0, 0)), np.zeros(0)
    if dummies.size:
        basis, lengths, directions = np.linalg.svd(dummies * roots, full_matrices=False)
        kept = lengths > 1e-10 * np.sqrt(weights.sum())
        basis, lengths, directions = basis[:, kept], lengths[kept], directions[kept]
        along = basis.T @ rest
        rest -= basis @ along
        slopes = directions.T @ (along / lengths[:, None])
    baseline = Baseline(
        levels, group_weights, group_means, dummy_means, slopes, directions, lengths
    )
    return baseline, rest


def _encode(
    frame: pd.DataFrame, levels: dict[Hashable, tuple[Level, ...]]
) -> tuple[Integers, Floats]:
    codes = [tables.level_codes(frame[name], name, values) for name, values in levels.items()]
    blocks = [
        code[:, None] == np.arange(len(values))
        for code, values in list(zip(codes, levels.values(), strict=True))[1:]
    ]
    groups = codes[0] if codes else np.zeros(len(frame), dtype=np.int64)
    return groups, np.hstack([np.zeros((len(frame), 0)), *blocks])


def _centre(matrix: Floats, groups: Integers, shares: Floats) -> tuple[Floats, Floats]:
    """Group means and deviations. A second pass removes what rounding left of a large mean."""
    count = groups.max() + 1
    means, rest = np.zeros((count, matrix.shape[1])), matrix.copy(order="F")
    for _ in range(2):
        step = np.zeros_like(means)
        if count == 1:
            step[0] = shares @ rest
            rest -= step
        else:
            np.add.at(step, groups, shares[:, None] * rest)
            rest -= step[groups]
        means += step
    return means, rest
