"""Whether the models describe the rows. ``new`` has the response, or is the fitted rows."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
lazy from scipy import stats

from bmsbridge.plots import canvas, inputs
from bmsbridge.plots.canvas import PALE
from bmsbridge.plots.style import BLUE, GREY, VERMILION
from bmsbridge.plots.text import literal, wrapped
from bmsbridge.results.bma import BMA
from bmsbridge.results.cma import CMA

_RESIDUAL = "Quantile residual"
_NAMED_ROWS, _FAR = 3, 2.0  # in standard deviations


def _points(ax: Axes, x: Any, y: Any) -> None:
    """Name the few rows that lie furthest out."""
    many = len(y) > 500
    dots: dict[str, Any] = {"markersize": 1.5 if many else 3.2, "rasterized": len(y) > 5000}
    ax.plot(x, y, "o", color=BLUE, alpha=0.4 if many else 0.8, markeredgewidth=0, **dots)
    x, size = np.asarray(x), np.abs(y.to_numpy())
    for row in np.argsort(-size)[: min(_NAMED_ROWS, (size > _FAR * y.std()).sum())]:
        name, right = wrapped(y.index[row]), x[row] > (x.min() + x.max()) / 2
        ax.annotate(
            name, (x[row], y.iloc[row]), (-4 if right else 4, 0), textcoords="offset points",
            ha="right" if right else "left", va="center", size=7, **literal(name),
        )  # fmt: skip


@inputs.plot_of(BMA, CMA)
def residuals(result: BMA | CMA, new: Any = None, *, ax: Axes | None = None) -> Axes:
    """Quantile residuals against fitted values. A curve or a funnel is what the models miss."""
    table, ax = result.central().residuals(new), canvas.axes_for(ax)
    _points(ax, table["fitted"], table["quantile_residual"])
    canvas.reference_line(ax, "y", 0)
    parts = int(np.clip(len(table) // 10, 1, 12))
    local = table.groupby((table["fitted"].rank(method="min") - 1) * parts // len(table)).mean()
    ax.plot(local["fitted"], local["quantile_residual"], color=VERMILION, label="Local mean")
    canvas.name_axis(ax, "x", f"Fitted {result.fit.response}")
    ax.set_ylabel(_RESIDUAL)
    canvas.legend(ax)
    return ax


@inputs.plot_of(BMA, CMA)
def qq(result: BMA | CMA, new: Any = None, *, ax: Axes | None = None) -> Axes:
    """Sorted quantile residuals against normal ones. They follow the line if the family suits."""
    scores = result.central().residuals(new)["quantile_residual"].sort_values()
    rank, count, ax = np.arange(1, len(scores) + 1), len(scores), canvas.axes_for(ax)
    low, x, high = stats.norm.ppf(stats.beta.ppf([[0.025], [0.5], [0.975]], rank, count + 1 - rank))
    # A linear model estimates its own spread, which its fitted rows understate.
    scale = scores.std() if new is None and not result.fit.traits.whole else 1
    ax.fill_between(
        x, scale * low, scale * high, color=PALE, linewidth=0, label="95% range of each point"
    )
    ax.plot(x[[0, -1]], scale * x[[0, -1]], color=GREY, linewidth=0.8, label="If the family suits")
    _points(ax, x, scores)
    ax.set(xlabel="Normal quantile", ylabel=_RESIDUAL)
    canvas.legend(ax)
    return ax


@inputs.plot_of(BMA, CMA)
def calibration(
    result: BMA | CMA, new: Any = None, *, bins: int | None = None, ax: Axes | None = None
) -> Axes:
    """The mean observed response against the mean fitted one, in bins of the latter."""
    table, ax = result.central().calibration(new, bins), canvas.axes_for(ax)
    x, ends = table["fitted"], (table["lower"], table["upper"])
    ax.vlines(x, *ends, color=PALE, linewidth=6, label="95% range, if the fit is right")
    ax.axline((x.iloc[0], x.iloc[0]), slope=1, color=GREY, linewidth=0.8)
    ax.plot(x, table["observed"], "o", color=BLUE, label=f"About {table['rows'].mean():,.0f} rows")
    shares = result.fit.traits.shares
    canvas.name_axis(ax, "x", "Fitted probability" if shares else f"Fitted {result.fit.response}")
    ax.set_ylabel("Observed share" if shares else "Observed mean")
    canvas.legend(ax)
    return ax
