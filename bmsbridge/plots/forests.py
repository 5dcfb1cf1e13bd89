"""Plots with a row for each covariate or each prediction."""

import itertools
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from bmsbridge import checks
from bmsbridge.arrays import Floats
from bmsbridge.design import tables
from bmsbridge.plots import canvas, inputs, marks
from bmsbridge.plots.canvas import NamedRows
from bmsbridge.plots.style import BLACK, GREEN, GREY, PALETTE, SKY
from bmsbridge.results.bma import BMA
from bmsbridge.results.cma import CMA
from bmsbridge.results.compare import Comparison
from bmsbridge.results.fit import Fit
from bmsbridge.text import response

BOUNDS_LABEL = "CMA bounds"
INCLUSION_LABEL = "Posterior inclusion probability"
_MOST_NAMED_ROWS = 60


@inputs.plot_of(BMA, CMA)
def inclusion(result: BMA | CMA, covariates: Any = None, *, ax: Axes | None = None) -> Axes:
    """Inclusion probabilities, and under CMA their bounds.

    ``covariates`` chooses and orders the rows. The default is all, likeliest first.
    """
    bma, label = result.central(), inputs.central_label(result)
    terms = inputs.ranked_terms(bma, covariates)
    table = bma.inclusion().iloc[terms]
    rows = NamedRows(table.index)
    ax = rows.axes(ax)
    if result.varies:
        marks.bars(ax, rows.y, result.inclusion().iloc[terms], BOUNDS_LABEL, SKY, 6)
    marks.points(ax, rows.y, table, "inclusion", label)
    ax.set_xlim(-0.02, 1.02)
    return _finish(ax, rows, 0.5, INCLUSION_LABEL)


@inputs.plot_of(BMA, CMA)
def coefficients(
    result: BMA | CMA,
    covariates: Any = None,
    *,
    level: float = 0.95,
    standardized: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Posterior means inside their credible intervals, and under CMA the means' bounds.

    ``standardized`` puts the covariates on one scale; without it each is in its own units.
    """
    standardized = checks.flag("standardized", standardized)
    intervals = result.coefficient_intervals(level, standardized=standardized)
    bma, label = result.central(), inputs.central_label(result)
    order = inputs.columns_of(result.fit, inputs.ranked_terms(bma, covariates))
    means = bma.coefficients(standardized=standardized).iloc[order]
    rows = NamedRows(means.index)
    ax = rows.axes(ax)
    if result.varies:
        bounds = result.coefficients(standardized=standardized).iloc[order]
        marks.bars(ax, rows.y, bounds, "CMA bounds on the mean", SKY, 6)
    marks.bars(ax, rows.y, intervals.iloc[order], _interval(result, level, "credible"), GREY, 1.1)
    marks.points(ax, rows.y, means, "mean", label)
    return _finish(ax, rows, 0, _standardized_label(result) if standardized else "Coefficient")


@inputs.plot_of(BMA, CMA)
def predictions(
    result: BMA | CMA,
    new: Any,
    observed: ArrayLike | None = None,
    *,
    level: float = 0.95,
    kind: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Each row's predictive interval, and under CMA the CMA interval inside it.

    ``observed`` adds the responses, with NaN where one is unknown. More than 60 rows are sorted
    by their prediction and not named. With ``kind="mean"`` the interval is for the mean response.
    """
    kind = interval_kind(result.fit, kind)
    intervals = result.predict_interval(new, level, kind=kind)
    return draw_predictions(result, new, intervals, level, kind, observed, ax)


def interval_kind(fit: Fit, kind: str | None) -> str:
    """The ``kind`` asked for, if it is on the scale of the predictions."""
    usual = "mean" if fit.traits.shares else "observation"
    return checks.one_of("kind", usual if kind is None else kind, dict.fromkeys([usual, "mean"]))


def _standardized_label(result: BMA | CMA) -> str:
    return f"Coefficient, in {result.fit.traits.link or 'SDs of the response'} per SD"


def draw_predictions(
    result: BMA | CMA,
    new: Any,
    intervals: pd.DataFrame,
    level: float,
    kind: str,
    observed: ArrayLike | None,
    ax: Axes | None,
) -> Axes:
    """`predictions`, for a caller that already has the intervals."""
    if not (count := len(intervals)):
        raise ValueError("new has no rows. Give at least one to predict.")
    if observed is not None:
        column = tables.one_per_row(observed, intervals.index, "observed").to_frame("observed")
        observed = tables.numeric_matrix(column, ["observed"])[:, 0]
    means, label = result.central().mean_response(new), inputs.central_label(result)
    if count <= _MOST_NAMED_ROWS:
        order, rows, scale = np.arange(count), NamedRows(intervals.index), 1.0
        ax, y = rows.axes(ax, margin=1.3), rows.y
        rows.guide(ax)
    else:
        order, y = np.argsort(means["mean"].to_numpy()), np.arange(1.0, count + 1)
        ax, scale = canvas.axes_for(ax, 6), max(40 / count, 0.3)
        ax.set_ylabel("Rows, ranked by their prediction")
    if result.varies:
        marks.bars(ax, y, result.mean_response(new).iloc[order], "CMA interval", SKY, 6 * scale)
    outer = _interval(result, level, "credible" if kind == "mean" else "predictive")
    marks.bars(ax, y, intervals.iloc[order], outer, GREY, 1.1 * scale)
    marks.points(ax, y, means.iloc[order], "mean", label, markersize=3.2 * scale)
    if observed is not None:
        seen = np.asarray(observed)[order]
        ax.plot(seen, y, "x", color=GREEN, markersize=5 * scale**0.5, label="Observed", zorder=6)
    canvas.name_axis(ax, "x", response.predicted(result.fit.design))
    canvas.legend(ax)
    return ax


@inputs.plot_of(Comparison)
def comparison(
    result: Comparison,
    covariates: Any = None,
    *,
    quantity: str = "inclusion",
    ax: Axes | None = None,
) -> Axes:
    """``"inclusion"`` probabilities or standardized ``"coefficients"`` under each prior."""
    of_inclusion = checks.one_of("quantity", quantity, ["inclusion", "coefficients"]) == "inclusion"
    first = next(iter(result.results.values()))
    terms = inputs.ranked_terms(first, covariates)
    order = terms if of_inclusion else inputs.columns_of(first.fit, terms)
    shown = {
        label: (one.inclusion() if of_inclusion else one.coefficients(standardized=True))
        for label, one in result.results.items()
    }
    rows, count = NamedRows(next(iter(shown.values())).index[order]), len(shown)
    ax = rows.axes(ax, stretch=max(1, count / 4.5), margin=0.8 + 0.17 * (count + 1))
    offsets: Floats = 0.66 * (np.arange(count) - (count - 1) / 2) / count
    # Seven colours and eight shapes repeat only after 56 priors.
    styles = zip(offsets, itertools.cycle(PALETTE), itertools.cycle("osD^v<>p"))
    for (label, table), (offset, color, marker) in zip(shown.items(), styles, strict=True):
        y, table = rows.y + offset, table.iloc[order]
        if "lower" in table:
            marks.bars(ax, y, table, label, color, 2)
        else:
            column = "inclusion" if of_inclusion else "mean"
            style = {"color": color, "marker": marker, "mec": BLACK, "mew": 0.3, "markersize": 4}
            marks.points(ax, y, table, column, label, **style)
    for top, bottom in zip(rows.edges[:-1:2], rows.edges[1::2], strict=True):
        ax.axhspan(top, bottom, color="#F2F2F2", linewidth=0, zorder=0)
    if of_inclusion:
        ax.set_xlim(-0.02, 1.02)
    canvas.reference_line(ax, "x", 0.5 if of_inclusion else 0)
    ax.set_xlabel(INCLUSION_LABEL if of_inclusion else _standardized_label(first))
    canvas.legend(ax, columns=1)
    return ax


def _interval(result: BMA | CMA, level: float, kind: str) -> str:
    return f"{100 * level:g}% {kind} interval" + (", all priors" if result.varies else "")


def _finish(ax: Axes, rows: NamedRows, reference: float, label: str) -> Axes:
    rows.guide(ax)
    canvas.reference_line(ax, "x", reference)
    ax.set_xlabel(label)
    canvas.legend(ax)
    return ax
