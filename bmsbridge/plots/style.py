"""Colours and a journal style, applied to one figure at a time."""

import contextlib
import os
from collections.abc import Iterator
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

from bmsbridge.files.atomic import replacing

# Okabe and Ito's palette, which stays distinct under the common forms of colour blindness.
BLUE = "#0072B2"
VERMILION = "#D55E00"
GREEN = "#009E73"
ORANGE = "#E69F00"
SKY = "#56B4E9"
PURPLE = "#CC79A7"
BLACK = "#000000"
GREY = "#7F7F7F"
PALETTE = (BLUE, VERMILION, GREEN, ORANGE, SKY, PURPLE, BLACK)

# Widths in inches of one column and of a full page.
COLUMN_WIDTH = 3.5
PAGE_WIDTH = 7.2

_JOURNAL: dict[Any, Any] = {
    "axes.labelsize": 9,
    "axes.linewidth": 0.7,
    "axes.prop_cycle": cycler(color=PALETTE),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 9,
    "figure.labelsize": 9,
    "figure.titlesize": 10,
    "font.size": 9,
    "legend.fontsize": 8,
    "legend.frameon": False,
    "lines.linewidth": 1.3,
    "lines.markersize": 4,
    # Journals refuse the Type 3 fonts that matplotlib embeds by default.
    "pdf.fonttype": 42,
    "savefig.dpi": 200,
    "xtick.labelsize": 8,
    "ytick.labelsize": 8,
}


@contextlib.contextmanager
def journal_style() -> Iterator[None]:
    """Apply the style inside a ``with`` block, or to a function as ``@journal_style()``."""
    with matplotlib.rc_context(_JOURNAL):
        yield


def new_figure(
    rows: int = 1,
    columns: int = 1,
    *,
    width: float = PAGE_WIDTH,
    height: float = 3.0,
    **options: Any,
) -> tuple[Figure, Any]:
    """A figure that pyplot does not know of, and its axes. Draw on it under `journal_style`.

    ``options`` go to ``Figure.subplots``. Sizes are in inches.
    """
    with journal_style():
        figure = Figure(figsize=(width, height), layout="constrained")
        return figure, figure.subplots(rows, columns, **options)


def save(figure: Figure, path: str | os.PathLike[str]) -> None:
    """Write a figure, whole or not at all, in the format that the suffix names."""
    with journal_style(), replacing(path) as scratch:
        # Without a date, the same figure gives the same bytes.
        undated = {"CreationDate": None} if scratch.suffix == ".pdf" else None
        figure.savefig(scratch, metadata=undated)
