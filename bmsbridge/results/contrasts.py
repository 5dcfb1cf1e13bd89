"""What changes when a covariate does: differences between scenarios, and effects."""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bmsbridge import checks
from bmsbridge.design import tables
from bmsbridge.design.rows import Rows
from bmsbridge.design.scenarios import Scenarios
from bmsbridge.evidence.quantities import Quantities
from bmsbridge.families.family import Distribution
from bmsbridge.posterior.mixture import Mixture
from bmsbridge.results.average import Average
from bmsbridge.results.fitted import Fitted
from bmsbridge.results.frames import Columns, labelled

_SCALES = ("mean", "link")
_MOST_PAIRS_AT_ONCE = 32
_GRID_POINTS = 25


class Contrasts[F: Fitted](Average[F]):
    """Intervals are the credible ones, and under CMA hold those of every prior in the set."""

    def difference(
        self, new: Any, baseline: Any, level: float = 0.95, *, kind: str = "mean"
    ) -> pd.DataFrame:
        """The mean response at each row of ``new``, less that at ``baseline``.

        The columns are the ``difference`` or its bounds, ``interval_lower`` and ``interval_upper``,
        and the probabilities that it is ``positive`` and ``negative``. The rest of the probability
        is on models in which the two do not differ.

        Parameters
        ----------
        baseline
            One row, or one for each row of ``new``; or the label of one of ``new``'s own rows.
        kind
            ``"link"`` gives the difference in log odds, or in a count's log.
        """
        level = checks.number("level", level, 0, 1, strict=True)
        kind = self._kind(checks.one_of("kind", kind, _SCALES))
        first, second = self._paired(self._design.matched(new), baseline)
        parts = []
        step = min(max(self._averager.posterior.targets_at_once // 2, 1), _MOST_PAIRS_AT_ONCE)
        for start in range(0, len(first), step):
            both = pd.concat([frame.iloc[start : start + step] for frame in (first, second)])
            parts.append(self._differences(next(self._design.rows(both, len(both))), level, kind))
        columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        return labelled(columns, first.index)

    def _paired(self, frame: pd.DataFrame, baseline: Any) -> tuple[pd.DataFrame, pd.DataFrame]:
        if isinstance(baseline, Hashable):
            label = tables.find(baseline, frame.index, "baseline")
            chosen = np.array([one == label for one in frame.index])
            if chosen.sum() > 1:
                raise ValueError(f"baseline: several rows are named {label!r}. Name just one so.")
            frame, other = frame[~chosen], frame[chosen]
        else:
            other = self._design.matched(baseline)
        if not len(frame):
            raise ValueError("A difference needs a row besides the baseline. Add one.")
        if len(other) not in (1, len(frame)):
            raise ValueError(
                f"baseline has {len(other)} rows. Give one, or one for each of the {len(frame)}."
            )
        if (self._design.weight_column in frame) != (self._design.weight_column in other):
            frame, other = (
                one.drop(columns=self._design.weight_column, errors="ignore")
                for one in (frame, other)
            )
        return frame, other.iloc[np.arange(len(frame)) % len(other)]

    def _differences(self, rows: Rows, level: float, kind: str) -> Columns:
        response = self._response(rows, kind)
        averager = self._averager.aimed(lambda one: _first_less_second(response(one)))

        def on(scale: str) -> Distribution:
            return averager.distribution(
                lambda one: one.search.family.differences(one, rows, scale)
            )

        mean = averager.estimate(_first_less_second(averager.gathered(response)))
        by_model = on(kind)
        interval = self._interval_columns(Mixture(averager, by_model).interval(level))
        columns = self._columns(mean, "difference") | prefixed("interval", interval)
        if kind != self._kind("link"):  # the sign is that on the link's scale, where it is exact
            by_model = on("link")
        zero = -by_model.origin / by_model.unit
        for name, mirrored in ("positive", True), ("negative", False):
            sums = by_model.cdf((-zero if mirrored else zero) - 1e-290, mirrored=mirrored)[0]
            chance = averager.estimate(averager.from_cells(sums)).mapped(lambda p: p.clip(0, 1))
            own = self._columns(chance, name)
            columns |= own if name in own else prefixed(name, own)
        return columns

    def effect(
        self,
        covariate: Hashable,
        at: Any = None,
        level: float = 0.95,
        *,
        others: Mapping[Any, Any] | None = None,
        kind: str = "mean",
    ) -> pd.DataFrame:
        """The ``mean`` response, or its bounds, and its interval as one column of the data varies.

        Parameters
        ----------
        at
            Its values. The default is each level, or a grid over the range of the data.
        others
            Values for other columns, as in `Fit.scenario`. The rest are typical.
        kind
            ``"link"`` gives the log odds, or a count's log.
        """
        scenarios = Scenarios(self._design, self.fit.observations)
        name = tables.find(covariate, self._design.covariates.sources, "covariate")
        kind = checks.one_of("kind", kind, _SCALES)
        if at is None and (at := scenarios.levels.get(name)) is None:
            low, *middle, high = (
                scenarios.percentile(name, p) for p in (0, 10, 25, 50, 75, 90, 100)
            )
            two = self._has_two_values(name, {low, *middle, high})
            at = [low, high] if two else np.linspace(low, high, _GRID_POINTS)
        values = [at] if isinstance(at, str) or not np.iterable(at) else at
        new = scenarios.rows({n: {**(others or {}), name: one} for n, one in enumerate(values)})
        means = self.mean_response(new, kind=kind)
        interval = prefixed("interval", dict(self.predict_interval(new, level, kind=kind)))
        return means.assign(**interval).set_axis(pd.Index(new[name], name=name))

    def _has_two_values(self, name: Hashable, percentiles: set[float]) -> bool:
        rows = self.fit.observations
        return (len(percentiles) if rows is None else rows.frame[name].nunique()) == 2


def prefixed(prefix: str, columns: Columns) -> Columns:
    """The two ends and their errors, without the priors that attain them."""
    ends = ("lower", "upper")
    return {f"{prefix}_{name}": one for name, one in columns.items() if name.startswith(ends)}


def _first_less_second(both: Quantities) -> Quantities:
    """A difference of means is a mean, so a set of priors bounds it exactly."""
    by_row = both.values if both.rows is None else both.values @ both.rows.T
    origin = np.subtract(*np.split(np.broadcast_to(both.origin, by_row.shape[-1]), 2))
    values = np.subtract(*np.split(both.unit * by_row, 2, axis=-1))
    return replace(both, values=values, rows=None, origin=origin, unit=1.0)
