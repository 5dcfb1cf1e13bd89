"""Learning curves, and from them n_BNP: the data that match a parametric model's accuracy."""

import math
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bmsbridge import checks
from bmsbridge.price.counts.fit import CountFit, as_counts, fit_counts
from bmsbridge.price.samples import as_numbers
from bmsbridge.price.validation.sizes import three_way_sizes
from bmsbridge.progress import progress_bar

_FEWEST_IN_A_SUBSAMPLE = 10
_TRIES = 100


def learning_curves(
    y: Any,
    sizes: Sequence[int] | None = None,
    *,
    repeats: int = 5,
    level: float = 0.9,
    seed: int = 0,
    progress: bool = True,
    **options: Any,
) -> pd.DataFrame:
    """Fit PREP and the mixture to the same random subsamples of some counts.

    Parameters
    ----------
    y : array-like of shape (n,)
    sizes : sequence of int, optional
        By default n/8, n/4, n/2 and n, as far as they reach 10.
    repeats : int
        Subsamples of each size below n.
    level : float
    seed : int
    progress : bool
    **options
        Those of `fit_counts`.

    Returns
    -------
    DataFrame
        A row for each ``n``, ``repeat`` and ``model``, with its uncertainty on four scales:
        ``area`` and ``max_width`` of the band for G, ``mean_width`` of the interval for E(y), and
        ``predictive_width``, the mean width of the band for P(Y ≤ y) at the data's quartiles.
    """
    counts = as_counts(y).to_numpy()
    repeats = checks.whole_number("repeats", repeats, 1)
    checks.number("level", level, 0, 1, strict=True)
    rng = np.random.default_rng(checks.whole_number("seed", seed))
    plan = [
        (size, repeat)
        for size in _checked_sizes(sizes, counts.size)
        for repeat in range(repeats if size < counts.size else 1)
    ]
    quartiles = np.quantile(counts, [0.25, 0.5, 0.75], method="inverted_cdf")
    rows = []
    show, options = checks.flag("progress", progress), options | {"progress": False}
    with progress_bar("Learning curves", len(plan), show=show) as advance:
        for size, repeat in plan:
            sample = _subsample(counts, size, rng)
            for model in ("prep", "mixture"):
                fit = fit_counts(sample, model, seed=int(rng.integers(2**63)), **options)
                place = {"n": size, "repeat": repeat, "model": model}
                rows.append(place | uncertainty(fit, quartiles, level))
            advance(1)
    return pd.DataFrame(rows)


def uncertainty(
    fit: CountFit, counts: np.ndarray, level: float = 0.9, grid: Any = None
) -> dict[str, float]:
    """The size of a fit's uncertainty on each scale."""
    band, predictive = fit.band(level, grid), fit.predictive_band(counts, level)
    return {
        "area": band.area,
        "max_width": band.max_width,
        "mean_width": fit.mean(level)["width"],
        "predictive_width": (predictive.upper - predictive.lower).mean(),
    }


def _checked_sizes(sizes: Sequence[int] | None, n: int) -> list[int]:
    if sizes is None:
        sizes = [n >> halvings for halvings in range(4) if n >> halvings >= _FEWEST_IN_A_SUBSAMPLE]
    chosen = sorted({checks.whole_number("Each size", s, _FEWEST_IN_A_SUBSAMPLE) for s in sizes})
    if len(chosen) < 2 or chosen[-1] > n:
        raise ValueError(
            f"A learning curve needs two or more sizes from {_FEWEST_IN_A_SUBSAMPLE} up to the "
            f"number of counts, {n:,}, and has {chosen}. Give other sizes, or more counts."
        )
    return chosen


def _subsample(counts: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    for _ in range(_TRIES):
        sample = rng.choice(counts, size, replace=False)
        if np.ptp(sample) > 0:
            return sample
    raise ValueError(f"Subsamples of {size} counts keep coming out identical. Use larger sizes.")


@dataclass(frozen=True, repr=False)
class DataEquivalence:
    """How much data the nonparametric model needs to match the parametric one.

    Attributes
    ----------
    scale : str
    n : int
    n_bnp : float
        Infinite if the nonparametric model's uncertainty does not fall.
    parametric_rate, nonparametric_rate : float
        The fitted powers of n. A square-root law is −0.5.
    extrapolated : bool
        Whether n or n_BNP lies outside the sizes that were measured.
    sizes : (int, int, int) or None
        Eq. 12's subsets, or None if one would be empty.
    explanation : str
    """

    scale: str
    n: int
    n_bnp: float
    parametric_rate: float
    nonparametric_rate: float
    extrapolated: bool
    sizes: tuple[int, int, int] | None
    explanation: str

    def __repr__(self) -> str:
        return textwrap.fill(self.explanation, 100)


def data_equivalence(
    curves: pd.DataFrame,
    scale: str,
    n: int | None = None,
    *,
    parametric: str = "prep",
    nonparametric: str = "mixture",
) -> DataEquivalence:
    """Estimate n_BNP from a power law through each model's learning curve.

    The accuracy to match is the parametric model's median at n, or its power law's if n was not
    measured.

    Parameters
    ----------
    curves : DataFrame
        From `learning_curves`, or any table with columns ``n``, ``model`` and the scale.
    scale : str
        The column that measures uncertainty. The answer depends on it, so it has no default.
    n : int, optional
        The parametric model's sample size; by default the largest in ``curves``.
    parametric, nonparametric : str
        The two models' labels in the ``model`` column.
    """
    if not (isinstance(curves, pd.DataFrame) and {"n", "model"} <= set(curves.columns)):
        raise TypeError("curves must be a DataFrame with columns 'n', 'model' and the scale.")
    checks.one_of("scale", scale, curves.columns.difference(["n", "model", "repeat"], sort=False))
    rate, height, measured = _power_law(curves, scale, parametric)
    bnp_rate, bnp_height, bnp_measured = _power_law(curves, scale, nonparametric)
    n = int(measured.index[-1]) if n is None else checks.whole_number("n", n, 3)
    target = math.log(measured[n]) if n in measured.index else height + rate * math.log(n)
    log_n_bnp = (target - bnp_height) / bnp_rate if bnp_rate < -1e-9 else math.inf
    n_bnp = math.exp(max(log_n_bnp, 0)) if log_n_bnp < 700 else math.inf
    least, most = bnp_measured.index[[0, -1]]
    extrapolated = not (measured.index[0] <= n <= measured.index[-1] and least <= n_bnp <= most)

    sizes = None
    if math.isinf(n_bnp):
        explanation = (
            f"On the scale {scale!r} the nonparametric model's uncertainty does not fall over "
            "these sizes, so n_BNP cannot be estimated. Use more repeats or a wider range of sizes."
        )
    else:
        explanation = (
            f"On the scale {scale!r} the nonparametric model needs about {n_bnp:,.0f} "
            f"observations to match the parametric model's {n:,}. "
        )
        if extrapolated:
            explanation += f"This extrapolates from sizes {least:,.0f} to {most:,.0f}. "
        try:
            sizes = three_way_sizes(n, n_bnp)
            explanation += f"Eq. 12 gives subsets of {sizes[0]:,}, {sizes[1]:,} and {sizes[2]:,}."
        except ValueError as reason:
            explanation += str(reason)
    return DataEquivalence(scale, n, n_bnp, rate, bnp_rate, extrapolated, sizes, explanation)


def _power_law(curves: pd.DataFrame, scale: str, model: str) -> tuple[float, float, pd.Series]:
    """Slope and intercept on log scales, through each size's median, and those medians."""
    rows = curves[curves["model"] == checks.one_of("model", model, curves["model"].unique())]
    sizes, values = as_numbers(rows["n"]), as_numbers(rows[scale])
    medians = values.groupby(sizes.to_numpy()).median()
    if len(medians) < 2 or min(medians.min(), sizes.min()) <= 0:
        raise ValueError(
            f"A power law for {model!r} needs positive values of {scale!r} at two or more "
            f"positive sizes, and has {medians.to_dict()}."
        )
    slope, intercept = np.polyfit(np.log(medians.index), np.log(medians), 1)
    return float(slope), float(intercept), medians
