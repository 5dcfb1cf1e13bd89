"""Estimates drawn with their Monte Carlo errors."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from bmsbridge.arrays import Floats
from bmsbridge.plots.canvas import ERROR_LABEL
from bmsbridge.plots.inputs import margin
from bmsbridge.plots.style import BLACK, VERMILION


def whiskers(ax: Axes, x: Any, y: Any, spread: Floats | None, along: str = "x") -> None:
    if spread is None or not len(spread):
        return
    lines: dict[str, Any] = {
        "color": VERMILION,
        "linewidth": 1.1,
        "label": ERROR_LABEL,
        "zorder": 5,
    }
    if along == "x":
        ax.hlines(y, x - spread, x + spread, **lines)
    else:
        ax.vlines(x, y - spread, y + spread, **lines)


def bars(ax: Axes, y: Floats, table: pd.DataFrame, label: str, color: str, width: float) -> None:
    """From ``lower`` to ``upper``, with ticks at the ends so that a short bar stays visible."""
    ends = table[["lower", "upper"]].to_numpy().T
    ax.hlines(y, ends[0], ends[1], color=color, linewidth=width, label=label, zorder=2)
    ax.plot(ends.ravel(), np.tile(y, 2), "|", color=color, markersize=width, markeredgewidth=0.8)
    for end, column in zip(ends, ("lower", "upper"), strict=True):
        whiskers(ax, end, y, margin(table, column))


def points(ax: Axes, y: Floats, table: pd.DataFrame, column: str, label: str, **style: Any) -> None:
    style = {"marker": "o", "color": BLACK, "markersize": 3.2, "zorder": 4, **style}
    x = table[column].to_numpy()
    ax.plot(x, y, linestyle="none", label=label, **style)
    whiskers(ax, x, y, margin(table, column))


def ribbon(ax: Axes, x: Any, y: Any, spread: Floats | None) -> None:
    if spread is not None:
        ax.fill_between(
            x, y - spread, y + spread, color=VERMILION, alpha=0.3, linewidth=0, label=ERROR_LABEL
        )
