"""The response against one covariate, and a panel for each covariate."""

import re
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from bmsbridge.design import tables
from bmsbridge.design.recipe import Recipe, Term
from bmsbridge.files.names import match_name
from bmsbridge.plots import canvas, inputs, marks
from bmsbridge.plots.canvas import PALE
from bmsbridge.plots.distributions import coefficient_density
from bmsbridge.plots.style import BLUE, GREY, SKY
from bmsbridge.plots.text import literal, wrapped
from bmsbridge.results.bma import BMA
from bmsbridge.results.cma import CMA

_USUAL_PANELS = 12
_MOST_TICKS = 500


@inputs.plot_of(BMA, CMA)
def effect(
    result: BMA | CMA,
    covariate: Hashable,
    *,
    others: Mapping[Any, Any] | None = None,
    level: float = 0.95,
    kind: str = "mean",
    ax: Axes | None = None,
) -> Axes:
    """The mean response as one column varies, with its credible band and the bounds over priors.

    The other columns are typical, or as in ``others``. Ticks on the axis mark the data.
    """
    fit, bma = result.fit, result.central()
    table = result.effect(covariate, level=level, others=others, kind=kind)
    name, label = table.index.name, inputs.central_label(result)
    rows = {place: {**(others or {}), name: value} for place, value in enumerate(table.index)}
    middle = table if bma is result else bma.mean_response(fit.scenarios(rows), kind=kind)
    outer = f"{100 * level:g}% credible" + (", all priors" if result.varies else "")
    ax, ends = canvas.axes_for(ax), [table["interval_lower"], table["interval_upper"]]
    bounds = [table["lower"], table["upper"]] if result.varies else []
    if name in fit.design.covariates.levels or len(table) == 2:
        x = np.arange(len(table))
        ax.vlines(x, *ends, color=GREY, linewidth=1.1, label=outer)
        if bounds:
            ax.vlines(x, *bounds, color=SKY, linewidth=8, label="Bounds over priors")
        ax.plot(x, middle["mean"], "o", color=BLUE, label=label)
        names = [wrapped(f"{one:g}" if isinstance(one, float) else one, 12) for one in table.index]
        ax.set_xticks(x, names, rotation=90 * (len(x) > 4), **literal(*names))
        ax.set_xlim(-0.6, len(x) - 0.4)
        marks.whiskers(ax, x, middle["mean"].to_numpy(), inputs.margin(middle, "mean"), "y")
    else:
        x = table.index.to_numpy()
        ax.fill_between(x, *ends, color=PALE, linewidth=0, label=outer)
        if bounds:
            ax.fill_between(x, *bounds, color=SKY, alpha=0.7, lw=0, label="Bounds over priors")
        ax.plot(x, middle["mean"], color=BLUE, label=label)
        marks.ribbon(ax, x, middle["mean"], inputs.margin(middle, "mean"))
        if fit.observations is not None:
            seen = np.unique(fit.observations.frame[name].to_numpy(float))
            seen = seen[:: -(-len(seen) // _MOST_TICKS)]
            ax.vlines(seen, 0, 0.025, transform=ax.get_xaxis_transform(), color=GREY, lw=0.5)
    canvas.name_axis(ax, "x", name)
    groups = fit.design.dependence and fit.design.dependence.groups
    unseen = groups is not None and groups != name and match_name(groups, others or ()) is None
    canvas.name_axis(ax, "y", inputs.mean(fit, kind) + f", for a new {groups}" * unseen)
    canvas.legend(ax, columns=3)
    return ax


@inputs.plot_of(BMA, CMA)
def effects(
    result: BMA | CMA, covariates: Any = None, *, level: float = 0.95, kind: str = "mean"
) -> Axes:
    """`effect` for several columns of the data on one scale, by default the twelve likeliest.

    It makes its own figure, and returns the first panel.
    """
    design = result.fit.design
    sources = design.covariates.sources
    if covariates is None:
        terms = [design.covariates.terms[term] for term in inputs.ranked_terms(result)]
        # A column that holds a product cannot move apart from its parts.
        products = [one for one in terms if one.name in sources and len(one.parts) > 1]
        tied = {name for term in products for name in (term.name, *term.parts)}
        used = (name for term in terms for name in sources if _uses(term, name, design.covariates))
        names = [name for name in dict.fromkeys(used) if name not in tied][:_USUAL_PANELS]
    else:
        names = tables.find_all(covariates, sources, "covariates")
    panels = canvas.panels(len(names), sharey=True)
    for ax, name in zip(panels, names, strict=True):
        effect(result, name, level=level, kind=kind, ax=ax)
    return canvas.share_labels(panels)


def _uses(term: Term, source: Hashable, recipe: Recipe) -> bool:
    word = rf"(?<!\w){re.escape(str(source))}(?![\w(])"
    return term.name == source or bool(recipe.formula and re.search(word, str(term.name)))


@inputs.plot_of(BMA, CMA)
def coefficient_densities(result: BMA | CMA, covariates: Any = None) -> Axes:
    """`coefficient_density` for several covariates, by default the twelve likeliest columns.

    It makes its own figure, and returns the first panel.
    """
    terms, chances = inputs.ranked_terms(result, covariates), result.central().inclusion()
    if covariates is None:
        terms = terms[chances["inclusion"].to_numpy()[terms] > 0]
    columns = inputs.columns_of(result.fit, terms)[: _USUAL_PANELS if covariates is None else None]
    names: pd.Index = result.fit.design.column_index[columns]
    panels = canvas.panels(len(names))
    for ax, name in zip(panels, names, strict=True):
        coefficient_density(result, name, ax=ax)
        zero = ax.lines[-1]
        ax.set_title(f"P(zero) {str(zero.get_label()).partition('probability ')[2]}", size=8)
        zero.set_label("Exactly zero")
        canvas.name_axis(ax, "x", name)
    return canvas.share_labels(panels)
