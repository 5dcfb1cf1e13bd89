"""Whether predictions were right as often as they claimed to be."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bmsbridge import checks
from bmsbridge.price.samples import as_numbers
from bmsbridge.price.validation.forecasts import forecast, observed
lazy from bmsbridge.design.tables import as_frame, find

LEVELS = (0.5, 0.8, 0.9, 0.95)


@dataclass(frozen=True, repr=False, eq=False)
class Calibration:
    """Held-out observations beside their predictive distributions.

    Attributes
    ----------
    rows : DataFrame
        For each prediction: ``observed``, ``pit`` and ``log_score``. The PIT of a count is
        randomised, so that it too is uniform under a calibrated model. CMA has neither.
    coverage : DataFrame
        For each level: ``coverage``, the share of observations inside their central intervals;
        ``pit_coverage``, the share of central PITs, which unlike a count's interval has no excess
        from being discrete; the ``standard_error`` of either under a calibrated model; and the
        intervals' ``mean_width``.
    """

    rows: pd.DataFrame
    coverage: pd.DataFrame

    @property
    def log_score(self) -> float:
        """The mean log predictive density or probability. Higher is better."""
        return float(self.rows["log_score"].mean())

    def pit_histogram(self, bins: int = 10) -> pd.Series:
        """The share of PITs in each bin. A U shape means overconfidence."""
        if self.rows["pit"].isna().any():
            raise ValueError("A set of priors has no single PIT. Use its coverage instead.")
        edges = np.arange(checks.whole_number("bins", bins, 1) + 1) / bins
        counts = np.histogram(self.rows["pit"].clip(0, 1), edges)[0]
        return pd.Series(counts / len(self.rows), pd.IntervalIndex.from_breaks(edges), name="share")

    def __repr__(self) -> str:
        table = self.coverage
        shortfall = table.index - table["pit_coverage"].fillna(table["coverage"])
        sides = {"short of": shortfall, "above": -shortfall}
        verdicts = [
            f"Coverage is {side} the level at {checks.listing(table.index[far])}."
            for side, gap in sides.items()
            if (far := gap > 2 * table["standard_error"]).any()
        ]
        return "\n".join(
            [
                f"Calibration on {len(self.rows):,} held-out predictions",
                table.to_string(float_format="{:.3f}".format),
                *(verdicts or ["Coverage is within two standard errors of every level."]),
            ]
        )


def calibrate(
    model: Any,
    data: Any,
    response: Hashable | None = None,
    *,
    levels: Sequence[float] = LEVELS,
    seed: int = 0,
) -> Calibration:
    """Compare observations that a model has not seen with its predictions of them.

    Parameters
    ----------
    model
        A `CountFit`; a regression's ``fit.bma()``, ``fit.cma()`` or ``fit.best()``; a
        `ModelAverage`; a frozen SciPy distribution; or a function that takes the covariates and
        returns one with parameters for each row.
    data : array-like or DataFrame
        One column of observations, or a table.
    response : str, optional
        The table's response column.
    levels : sequence of float
    seed : int
        For the randomised PIT.
    """
    data, response = as_data(data, response)
    rng = np.random.default_rng(checks.whole_number("seed", seed))
    checked = checked_levels(levels)
    return summarise([score(model, data, response, checked, rng)], np.arange(len(data)), checked)


def as_data(data: Any, response: Hashable | None) -> tuple[Any, Hashable | None]:
    """A Series and None, or a DataFrame and the exact name of its response."""
    if response is None:
        if len(getattr(data, "shape", ())) == 2 or isinstance(data, dict):
            raise ValueError("data is a table, so name its response with response=.")
        data = as_numbers(data, "data")
    else:
        data = as_frame(data, "data")
        response = find(response, data.columns, "response")
        if data[response].nunique(dropna=False) > 2 or data[response].hasnans:  # not two classes
            as_numbers(data[response], "response")
    if len(data) == 0:
        raise ValueError("data has no rows.")
    return data, response


def checked_levels(levels: Any) -> list[float]:
    checked = {checks.number("Each level", x, 0, 1, strict=True) for x in np.ravel(levels).tolist()}
    if not checked:
        raise ValueError("levels is empty. Give one or more, such as (0.5, 0.9).")
    return sorted(checked)


def score(
    model: Any, data: Any, response: Hashable | None, levels: list[float], rng: np.random.Generator
) -> tuple[pd.DataFrame, np.ndarray]:
    """Each row's PIT and log score, and its intervals' ends, of shape (rows, 2, levels)."""
    # The model predicts from a table that lacks the answers.
    new = pd.DataFrame(index=data.index) if response is None else data.drop(columns=[response])
    predicted = forecast(model, new, response)
    y = observed(model, data if response is None else data[response])
    pit = np.full(y.size, np.nan)
    if not predicted.credal:
        pit = predicted.cdf(y)[0]
        if np.shape(pit) != y.shape or np.isnan(pit).any():
            raise ValueError(
                f"The model did not give one valid distribution for each of the {y.size} rows. "
                "Check that its parameters are one-dimensional and in range."
            )
    if predicted.discrete:
        if (y % 1 != 0).any():
            raise ValueError(f"The model predicts counts, but {y[y % 1 != 0][0]:g} is fractional.")
        pit = pit - rng.random(y.size) * (pit - predicted.cdf(y - 1)[0])
    rows = pd.DataFrame(
        {"observed": y, "pit": pit, "log_score": predicted.log_score(y)}, data.index
    )
    ends = [[np.broadcast_to(end, y.shape) for end in predicted.interval(x)] for x in levels]
    return rows, np.transpose(ends)


def summarise(
    scored: list[tuple[pd.DataFrame, np.ndarray]], positions: np.ndarray, levels: list[float]
) -> Calibration:
    """Pool scored subsets. ``positions`` says which observation each of their rows is."""
    rows = pd.concat([rows for rows, _ in scored])
    lower, upper = np.concatenate([ends for _, ends in scored]).swapaxes(0, 1)
    y, pit, level = rows[["observed"]].to_numpy(), rows[["pit"]].to_numpy(), np.array(levels)
    # An observation that is held out again brings no new evidence.
    effective = positions.size**2 / (np.bincount(positions) ** 2).sum()
    coverage = {
        "coverage": ((lower <= y) & (y <= upper)).mean(axis=0),
        "pit_coverage": np.where(np.isnan(pit), np.nan, abs(pit - 0.5) <= level / 2).mean(axis=0),
        "standard_error": np.sqrt(level * (1 - level) / effective),
        "mean_width": (upper - lower).mean(axis=0),
    }
    return Calibration(rows, pd.DataFrame(coverage, pd.Index(levels, name="level")))
