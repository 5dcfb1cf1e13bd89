"""Dependence between rows that the caller did not ask about, from least-squares residuals.

Labels get the F test of adding a dummy for each, and times a test of the correlation between
neighbours. Both assume equal variances, so a finding must also pass a test that does not.
"""

import math
import re
from collections import Counter
from collections.abc import Callable, Hashable
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
lazy from scipy.special import fdtrc

from bmsbridge.arrays import Floats, Integers
from bmsbridge.design.build import Regression
from bmsbridge.design.dependence import with_index_columns
from bmsbridge.design.rows import effect_levels, effects_of
from bmsbridge.design.times import read_times
from bmsbridge.families.gaussian.baseline import remove_baseline

_FALSE_ALARMS = 0.008  # among all of a table's labels, and among all its times
_POSITIVE_SHARE = 0.8  # of those for times: a positive correlation is what makes results too sure
_ROBUST_SCORE = 2.0
_FEWEST_GROUPS, _FEWEST_PAIRS = 5, 10
# Less dependence than this changes a standard error by about a tenth at most.
_LEAST_F, _LEAST_CORRELATION = 1.25, 0.15
_MOST_ONE_WAY = 0.8  # of the response's steps along a column, unless the table was sorted by it
_TIME_WORDS = re.compile(
    r"(?<![a-z])(year|yr|month|week|day|date|time|quarter|period|wave)(?![a-z])", re.IGNORECASE
)
_LABEL_WORDS = re.compile(r"(?i)^id|id$|study|site|plot|group|cluster|subject|code")


class _Fit(NamedTuple):
    residuals: Floats
    basis: Floats  # orthonormal, of the covariates less the baseline
    dof: int
    blocks: Integers  # the groups whose means were removed

    @property
    def variance(self) -> float:
        return float(self.residuals @ self.residuals) / max(self.dof, 1)


class _Finding(NamedTuple):
    chance: float  # of so strong a sign among independent rows
    column: Hashable
    correlation: float


class Remedy(NamedTuple):
    option: str  # of `bmsbridge.fit`
    column: Hashable
    sentence: str


def unmodelled_dependence(regression: Regression) -> list[Remedy]:
    """For each kind of dependence that the residuals clearly show."""
    design, rows = regression.design, regression.observations
    asked, linear = design.dependence, design.outcome.family == "gaussian"
    if not linear:
        rate = rows.matrix[:, -1] / (rows.trials.clip(1) * np.exp(rows.offset - rows.offset.max()))
        rows = rows._replace(matrix=np.column_stack([rows.matrix[:, :-1], rate]))
        regression = regression._replace(observations=rows)
    frame = with_index_columns(rows.frame, [name for name in rows.frame.index.names if name])
    taken = {*design.response.sources, *design.fixed_effects, design.weight_column}
    taken.update(design.outcome.sources)
    uses = Counter(frame.columns.tolist())
    others = [name for name in uses if uses[name] == 1 and name not in taken]
    sources = set(design.covariates.sources)
    unused = [name for name in others if name not in sources]
    # An index is often just the rows' order.
    plain = {name for name in unused if name in rows.frame}
    dated = {name for name in (*unused, *design.covariates.levels) if frame[name].dtype.kind == "M"}
    times = [name for name in others if name in plain or _named_as_time(name, name in dated)]
    if not (times or unused) or (asked and asked.clock):
        return []
    table, found, groups = _Table(regression, frame), [], asked and asked.groups
    tested = [] if asked else [table.among_groups(name) for name in unused]
    # A number that is measured once for each group, such as its size, is a poor name for it.
    if alike := _clearest(tested, lambda name: _named_as_label(frame[name])):
        groups = alike.column
        sentence = (
            f"The rows are not independent: those with the same {groups} have similar residuals "
            f"(correlation {alike.correlation:.2f}), so these results are too sure. Fit again with "
            f"groups={groups!r}."
        )
        found.append(Remedy("groups", groups, sentence))
    if serial := _clearest([table.along(name, groups) for name in times if name != groups]):
        option = f"time={serial.column!r}" + " and family='gaussian'" * (not linear)
        sentence = (
            f"The rows are not independent: residuals follow each other along {serial.column}"
            f"{'' if groups is None else f' within each {groups}'} (correlation "
            f"{serial.correlation:.2f}), so these results may be too sure. Fit again with {option}"
            f"{'' if groups is None else ' as well'}."
        )
        found.append(Remedy("time", serial.column, sentence))
    return found


def _named_as_label(column: pd.Series) -> bool:
    return column.dtype.kind not in "iuf" or bool(_LABEL_WORDS.search(str(column.name)))


def _named_as_time(name: Hashable, holds_dates: bool) -> bool:
    return holds_dates or bool(_TIME_WORDS.search(str(name)))


def _clearest(
    tested: list[_Finding | None], preferred: Callable[[Hashable], bool] = lambda _: True
) -> _Finding | None:
    found = [one for one in tested if one]
    return min(
        (one for one in found if one.chance * len(found) < _FALSE_ALARMS),
        key=lambda one: (not preferred(one.column), one.chance, -abs(one.correlation)),
        default=None,
    )


class _Table:
    """Its tests give None for a column that is not of their kind."""

    def __init__(self, regression: Regression, frame: pd.DataFrame) -> None:
        rows = regression.observations
        self._frame, self._fixed = frame, list(regression.design.fixed_effects)
        self._matrix, self._weights, self._effects = rows.matrix, rows.weights, rows.effects
        self._fits: dict[Hashable | None, _Fit] = {}

    def _fit(self, label: Hashable | None = None) -> _Fit:
        """With every covariate, or with few rows the likeliest; and a dummy for each ``label``."""
        if label in self._fits:
            return self._fits[label]
        effects = self._effects
        if label is not None:
            self._fit()
            effects = effects_of(self._frame, effect_levels(self._frame, [*self._fixed, label]))
        baseline, rest = remove_baseline(self._matrix, self._weights, effects)
        dof = len(rest) - baseline.rank
        if label is None:
            self._lengths = np.linalg.norm(rest, axis=0).clip(1e-300)
            likeness = np.abs(rest[:, -1] @ rest[:, :-1]) / self._lengths[:-1]
            self._kept = np.argsort(-likeness)[: None if len(likeness) <= dof / 2 else dof // 4]
        rest /= self._lengths
        x, y = rest[:, self._kept], rest[:, -1]
        squares, vectors = np.linalg.eigh(x.T @ x)
        basis = x @ (vectors[:, squares > 1e-12] / np.sqrt(squares[squares > 1e-12]))
        fit = _Fit(y - basis @ (y @ basis), basis, dof - basis.shape[1], effects.groups)
        return fit if label is not None else self._fits.setdefault(None, fit)

    @cached_property
    def _resistant_residuals(self) -> Floats:
        """Of nearly least absolute deviations. Outliers pull least squares off in whole groups."""
        residuals, x = self._fit().residuals, np.c_[self._fit().basis, np.sqrt(self._weights)]
        floor = max(float(np.median(np.abs(residuals))) / 4, 1e-100)
        for _ in range(5):
            weighted = x.T / np.abs(residuals).clip(floor)
            residuals = residuals - x @ np.linalg.lstsq(weighted @ x, weighted @ residuals)[0]
        return residuals

    def among_groups(self, name: Hashable) -> _Finding | None:
        column, response = self._frame[name], pd.Series(self._matrix[:, -1])
        if column.isna().any() or (column.dtype.kind == "f" and (column % 1).any()):
            return None
        codes, labels = pd.factorize(column.astype(str) if column.dtype == object else column)
        if not _FEWEST_GROUPS <= len(labels) <= 0.75 * len(codes):
            return None
        ranges = response.groupby(codes).agg(["min", "max"]).sort_values("min").to_numpy()
        if (ranges[1:, 0] >= ranges[:-1, 1]).all() or (plain := self._fit()).variance < 1e-20:
            return None  # the labels are classes of the response, or nothing is left to explain
        if (
            _robust_score(plain.residuals, codes) <= _ROBUST_SCORE
            or _robust_score(self._resistant_residuals, codes) <= _ROBUST_SCORE
        ):
            return _Finding(1.0, name, 0.0)
        try:
            within = self._fit(name)
        except ValueError:  # too many levels beside the fixed effects
            return None
        if (added := plain.dof - within.dof) < 1 or within.dof < 1:
            return None
        between = (plain.variance * plain.dof - within.variance * within.dof) / added
        ratio = between / max(within.variance, 1e-300)
        chance = fdtrc(added, within.dof, ratio) if ratio > _LEAST_F else 1.0
        return _Finding(float(chance), name, (ratio - 1) / (ratio - 1 + len(codes) / len(labels)))

    def along(self, name: Hashable, groups: Hashable | None) -> _Finding | None:
        column = self._frame[name]
        series = np.zeros(len(column), dtype=np.int64)
        if groups is not None:
            series = pd.factorize(self._frame[groups])[0]
        try:
            clock, times = read_times(column, series, groups)
            fit = self._fit(groups)
        except ValueError:
            return None
        order = np.lexsort([times, series])
        close = (np.diff(series[order]) == 0) & (np.diff(times[order]) <= 1)
        first, second = order[:-1][close], order[1:][close]
        rises = np.sign(self._matrix[second, -1] - self._matrix[first, -1])
        one_way = abs(rises.sum()) >= (2 * _MOST_ONE_WAY - 1) * np.abs(rises).sum()
        timely = _named_as_time(name, column.dtype.kind == "M") or (clock.regular and not one_way)
        if not timely or len(first) < _FEWEST_PAIRS or fit.dof < 3 or fit.variance < 1e-20:
            return None
        return _serial(fit, name, first, second, self._weights)


def _robust_score(residuals: Floats, groups: Integers) -> float:
    """The products of residuals in one group, in standard deviations if each sign were random."""
    sums, squares, fourths = (np.bincount(groups, residuals**power) for power in (1, 2, 4))
    return (sums**2 - squares).sum() / math.sqrt(max(2 * (squares**2 - fourths).sum(), 1e-300))


def _serial(
    fit: _Fit, name: Hashable, first: Integers, second: Integers, weights: Floats
) -> _Finding:
    """Durbin and Watson's moments, since fitting makes even independent errors' residuals alike."""
    basis, residuals, dof = fit.basis, fit.residuals / np.linalg.norm(fit.residuals), fit.dof
    beside = np.zeros_like(basis)
    beside[first] += basis[second] / 2
    beside[second] += basis[first] / 2
    inner = basis.T @ beside
    shares = np.sqrt(weights / np.bincount(fit.blocks, weights)[fit.blocks])
    absorbed = (shares[first] * shares[second]) @ (fit.blocks[first] == fit.blocks[second])
    mean = -(inner.trace() + absorbed) / dof
    square = len(first) / 2 - 2 * np.square(beside).sum() + np.square(inner).sum()
    variance = 2 * (square - dof * mean**2) / (dof * (dof + 2))
    products = residuals[first] * residuals[second]
    excess = products.sum() - mean
    correlation = float(np.clip(excess * len(residuals) / len(first), -0.99, 0.99))
    unevenness = max(np.square(products).mean() * len(residuals) ** 2, 1)
    if (
        abs(correlation) < _LEAST_CORRELATION
        or excess**2 <= _ROBUST_SCORE**2 * variance * unevenness
    ):
        return _Finding(1.0, name, correlation)
    tail = math.erfc(abs(excess) / math.sqrt(2 * max(variance, 1e-300))) / 2
    return _Finding(
        tail / (_POSITIVE_SHARE if excess > 0 else 1 - _POSITIVE_SHARE), name, correlation
    )
