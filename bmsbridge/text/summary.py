"""How results print, in a terminal and in a notebook."""

import html
import textwrap
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bmsbridge.text.escaping import printable
from bmsbridge.text.numbers import short

_MOST_ROWS = 50
_WIDTH = 100
_PHRASES = "what turns it", "turns without"


@dataclass(frozen=True, eq=False)
class Summary:
    """What a result was computed from, a short table, and a verdict."""

    heading: tuple[str, ...]
    table: pd.DataFrame | None
    verdict: tuple[str, ...]

    def _closing(self) -> tuple[str, ...]:
        hidden = 0 if self.table is None else len(self.table) - _MOST_ROWS
        return (f"... and {hidden} more rows.", *self.verdict) if hidden > 0 else self.verdict

    def __repr__(self) -> str:
        tables = [] if self.table is None else [self.table.head(_MOST_ROWS)]
        return in_terminal(self.heading, tables, self._closing())

    def _repr_html_(self) -> str:
        def paragraph(lines: tuple[str, ...]) -> str:
            return f"<p>{'<br>'.join(html.escape(printable(line)) for line in lines)}</p>"

        table = "" if self.table is None else _as_text(self.table.head(_MOST_ROWS)).to_html()
        # The classes stop notebooks from reading a name such as $x$ as mathematics.
        return (
            '<div class="tex2jax_ignore mathjax_ignore">'
            f"{paragraph(self.heading)}{table}{paragraph(self._closing())}</div>"
        )


class Printable:
    def summary(self) -> Summary:
        """What printing shows."""
        raise NotImplementedError

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()


def in_terminal(
    heading: Iterable[str], tables: Iterable[pd.DataFrame], closing: Iterable[str], digits: int = 4
) -> str:
    """Aligned tables between wrapped sentences."""

    def wrapped(lines: Iterable[str]) -> str:
        return "\n".join(
            textwrap.fill(printable(line), _WIDTH, break_on_hyphens=False) for line in lines
        )

    aligned = [_aligned(_as_text(table, digits)) for table in tables]
    return "\n\n".join(filter(None, [wrapped(heading), *aligned, wrapped(closing)]))


def _aligned(cells: pd.DataFrame) -> str:
    """A last column of phrases reads from the left, and is wrapped."""
    if cells.empty or cells.columns[-1] not in _PHRASES:
        return cells.to_string()
    starts, lines = cells.iloc[:, :-1].to_string().split("\n"), []
    for start, phrase in zip(starts, [cells.columns[-1], *cells.iloc[:, -1]], strict=True):
        indent = " " * (len(start) + 2)
        parts = textwrap.wrap(phrase, max(_WIDTH - len(indent), 40), break_on_hyphens=False)
        lines.append((f"{start}  " + f"\n{indent}".join(parts)).rstrip())
    return "\n".join(lines)


def _as_text(table: pd.DataFrame, digits: int = 4) -> pd.DataFrame:
    def text(cell: object) -> str:
        return short(cell, digits) if isinstance(cell, float) else printable(cell)

    cells = np.frompyfunc(text, 1, 1)(table.astype(object).to_numpy())
    labelled = pd.DataFrame(cells, table.index, table.columns, object)
    return labelled.rename(index=printable, columns=printable).rename_axis(
        [None] * table.index.nlevels
    )


def probabilities(values: Iterable[float]) -> list[str]:
    return [f"{value:.3f}" for value in values]
