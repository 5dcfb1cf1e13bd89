"""Reading results for a plot, and refusing those that it cannot show."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from bmsbridge.arrays import Floats, Integers
from bmsbridge.design import tables
from bmsbridge.plots.style import VERMILION, journal_style
from bmsbridge.results.bma import BMA
from bmsbridge.results.cma import CMA
from bmsbridge.results.compare import Comparison
from bmsbridge.results.fit import Fit
from bmsbridge.results.influence import Influence
from bmsbridge.text import response

NOT_ACCURATE = "Not converged: may be far off"
_MADE_BY = {
    BMA: "fit.bma()",
    CMA: "fit.cma()",
    Comparison: "fit.compare()",
    Fit: "bb.fit()",
    Influence: "fit.influence()",
}


def plot_of[**P](
    *kinds: type, against_theta: bool = False
) -> Callable[[Callable[P, Axes]], Callable[P, Axes]]:
    """Check a plot's first argument, draw in the journal style, and mark doubtful results.

    A set of one prior reaches the plot as plain BMA.
    """

    def decorate(draw: Callable[P, Axes]) -> Callable[P, Axes]:
        @functools.wraps(draw)
        def plot(*args: P.args, **kwargs: P.kwargs) -> Axes:
            call = inspect.signature(draw).bind(*args, **kwargs)
            name, result = next(iter(call.arguments.items()))
            if BMA in kinds and isinstance(result, CMA) and not result.varies:
                result = call.arguments[name] = result.central()
            _require(draw.__name__, result, kinds, against_theta)
            with journal_style():
                ax = draw(*call.args, **call.kwargs)
                if (result.bma if isinstance(result, Influence) else result).caveats():
                    ax.set_title(NOT_ACCURATE, loc="right", color=VERMILION)
            return ax

        return plot

    return decorate


def _require(plot: str, result: Any, kinds: tuple[type, ...], against_theta: bool) -> None:
    if not any(isinstance(result, kind) for kind in kinds):
        wanted = " or ".join(_MADE_BY[kind] for kind in kinds)
        raise TypeError(f"plots.{plot} takes the result of {wanted}, not {type(result).__name__}.")
    if against_theta and result.theta_axis is None:
        raise ValueError(
            f"plots.{plot} needs one interval of θ for all covariates, as in "
            f"fit.cma(theta=(0.05, 0.95)), not {result.prior}. Use plots.inclusion, "
            "plots.coefficients or plots.predictions, which take any set of priors."
        )


def fit_of(result: Fit | BMA | CMA) -> Fit:
    return result if isinstance(result, Fit) else result.fit


def central_label(result: BMA | CMA) -> str:
    return f"BMA at {result.central().prior}" if result.varies else "BMA"


def ranked_terms(result: BMA | CMA, covariates: Any = None) -> Integers:
    """Positions in ``fit.covariates``: of those named, or else of all by falling inclusion."""
    if covariates is None:
        return np.argsort(-result.central().inclusion()["inclusion"].to_numpy(), kind="stable")
    names = result.fit.covariates
    chosen = tables.find_all(covariates, names, "covariates")
    if not chosen:
        raise ValueError("covariates is empty. Name at least one, or leave it out for all.")
    return np.array([names.index(name) for name in chosen])


def columns_of(fit: Fit, terms: Integers) -> Integers:
    """Rows of a table of coefficients, where a factor has several, in the order of ``terms``."""
    return np.concatenate([np.flatnonzero(fit.design.term_of_column == term) for term in terms])


def one_row(plot: str, fit: Fit, new: Any) -> pd.DataFrame:
    frame = fit.design.matched(new)
    if len(frame) != 1:
        raise ValueError(
            f"plots.{plot} is for one row, but new has {len(frame)}. Select one, as in "
            "new.iloc[[0]] or fit.scenario()."
        )
    return frame


def margin(table: pd.DataFrame, column: str) -> Floats | None:
    """Two Monte Carlo errors of a column, or None where it is exact."""
    error = table.get(f"{column}_mc_error")
    return None if error is None else 2 * error.to_numpy()


def mean(fit: Fit, kind: str) -> str:
    """An axis's label for the mean response, or its link."""
    words = response.mean(fit.design, kind)
    return words[0].upper() + words[1:]
