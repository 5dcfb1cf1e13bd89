"""Distributions: of the model's size, of a coefficient and of a prediction."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from bmsbridge import checks
from bmsbridge.design import tables
from bmsbridge.plots import canvas, inputs, marks
from bmsbridge.plots.style import BLACK, BLUE, GREEN, GREY, SKY
from bmsbridge.results.bma import BMA
from bmsbridge.results.cma import CMA


@inputs.plot_of(BMA, CMA)
def model_size(result: BMA | CMA, *, ax: Axes | None = None) -> Axes:
    """The prior and posterior probability of each number of covariates.

    Under CMA these are for `CMA.central`, inside the bounds on each size's probability.
    """
    bma, label = result.central(), inputs.central_label(result)
    table = bma.size_probabilities()
    size, chance = table.index.to_numpy(), table["probability"].to_numpy()
    ax = canvas.axes_for(ax, 3.0)
    under = ""
    if result.varies:
        bounds, under = result.size_probabilities(), label.removeprefix("BMA")
        lower, upper = bounds["lower"].to_numpy(), bounds["upper"].to_numpy()
        ax.bar(size, upper - lower, bottom=lower, color=SKY, alpha=0.6, label="CMA bounds")
        for end in ("lower", "upper"):
            marks.whiskers(ax, size, bounds[end].to_numpy(), inputs.margin(bounds, end), "y")
    ax.plot(size, table["prior"], "s--", color=GREY, mfc="white", ms=3, label=f"Prior{under}")
    ax.plot(size, chance, "o-", color=BLUE, markersize=3, label=f"Posterior{under}")
    marks.whiskers(ax, size, chance, inputs.margin(table, "probability"), "y")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.set(xlabel="Covariates in the model", ylabel="Probability", ylim=(0, None))
    canvas.legend(ax)
    return ax


@inputs.plot_of(BMA, CMA)
def coefficient_density(result: BMA | CMA, covariate: Hashable, *, ax: Axes | None = None) -> Axes:
    """A coefficient's density away from zero. Its area is the inclusion probability."""
    design = result.fit.design
    name = tables.find(covariate, design.column_index, "covariate")
    term = design.term_of_column[design.covariates.columns.index(name)]
    chance = result.inclusion().iloc[term]
    absent = 1 - chance[["upper", "lower"] if result.varies else ["inclusion"]]
    table = result.coefficient_density(name)
    bma, label = result.central(), inputs.central_label(result)
    middle = table if bma is result else bma.coefficient_density(name, table.index)
    ax = _density(ax, table, middle, label)
    stated = " to ".join(dict.fromkeys(f"{end:.3f}" for end in absent))
    ax.axvline(0, color=BLACK, linewidth=0.9, label=f"Exactly zero: probability {stated}")
    canvas.name_axis(ax, "x", f"Coefficient of {name}")
    canvas.legend(ax)
    return ax


@inputs.plot_of(BMA, CMA)
def predictive_density(
    result: BMA | CMA,
    new: Any,
    observed: float | None = None,
    *,
    kind: str = "observation",
    ax: Axes | None = None,
) -> Axes:
    """The density of a new ``"observation"``, or of the ``"mean"`` response, for one row."""
    row = inputs.one_row("predictive_density", result.fit, new)
    if observed is not None:
        observed = checks.number("observed", observed)
    table = result.predictive_density(row, kind=kind)
    bma, label = result.central(), inputs.central_label(result)
    middle = table if bma is result else bma.predictive_density(row, table.index, kind=kind)
    counts = kind == "observation" and result.fit.traits.whole
    ax = (_masses if counts else _density)(ax, table, middle, label)
    if observed is not None:
        ax.axvline(observed, color=GREEN, linestyle="--", label="Observed")
    observation = kind == "observation"
    canvas.name_axis(ax, "x", result.fit.response if observation else inputs.mean(result.fit, kind))
    canvas.legend(ax)
    return ax


def _masses(ax: Axes | None, table: pd.DataFrame, middle: pd.DataFrame, label: str) -> Axes:
    ax, x = canvas.axes_for(ax, 3.0), np.asarray(table.index)
    if "lower" in table:
        heights = table["upper"] - table["lower"]
        ax.bar(x, heights, bottom=table["lower"], color=SKY, alpha=0.6, label="CMA bounds")
    ax.plot(x, middle["density"], "o", color=BLUE, markersize=3, label=label)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.set(ylabel="Probability", ylim=(0, None))
    return ax


def _density(ax: Axes | None, table: pd.DataFrame, middle: pd.DataFrame, label: str) -> Axes:
    ax, x = canvas.axes_for(ax, 3.0), np.asarray(table.index)
    if "lower" in table:
        band = "CMA bounds, point by point"
        ax.fill_between(x, table["lower"], table["upper"], color=SKY, alpha=0.6, lw=0, label=band)
        for end in ("lower", "upper"):
            marks.ribbon(ax, x, table[end], inputs.margin(table, end))
    ax.plot(x, middle["density"], color=BLUE, label=label)
    marks.ribbon(ax, x, middle["density"], inputs.margin(middle, "density"))
    ax.set(ylabel="Density", ylim=(0, None))
    return ax
