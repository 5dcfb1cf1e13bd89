"""What the report adds about its new rows: the values used, and differences between the rows."""

from typing import Any, NamedTuple

import pandas as pd

from bmsbridge.design.scenarios import extrapolations
from bmsbridge.report.parts import Cell, Column, Table, numbers
from bmsbridge.results.cma import CMA
from bmsbridge.text.numbers import short
from bmsbridge.text.response import predicted

_MOST_ROWS_SPELT_OUT = 8


class Asked(NamedTuple):
    """The arguments of `write_report` that concern predictions."""

    new: Any
    level: float
    kind: str
    baseline: Any

    @property
    def percent(self) -> str:
        return f"{100 * self.level:g}%"

    def rows(self, cma: CMA) -> pd.DataFrame:
        """With a baseline that is none of the new rows."""
        given = [self.new] if pd.api.types.is_hashable(self.baseline) else [self.new, self.baseline]
        return pd.concat([cma.fit.design.matched(one) for one in given])


def outside(cma: CMA, asked: Asked) -> str:
    return "".join(f" {line}" for line in extrapolations(cma.fit.outside(asked.rows(cma))))


def values_used(cma: CMA, asked: Asked) -> list[Table]:
    """A column for each row, if they are few enough."""
    rows = asked.rows(cma)
    if len(rows) > _MOST_ROWS_SPELT_OUT:
        return []
    rows = rows[[name for name in cma.fit.design.settable if name in rows]].astype(object)
    columns = [Column(str(label), [*map(_cell, row)]) for label, row in rows.iterrows()]
    return [Table("The values used.", "Column", list(rows.columns), columns)]


def _cell(value: Any) -> Cell:
    return Cell(
        "" if pd.isna(value) else short(value, 6) if isinstance(value, float) else str(value)
    )


def differences(cma: CMA, asked: Asked, middle: str) -> list[Table]:
    """``middle`` heads the central prior's column."""
    if asked.baseline is None:
        return []
    central = cma.central().difference(asked.new, asked.baseline, asked.level)
    table = cma.difference(asked.new, asked.baseline, asked.level) if cma.varies else central
    # An interval is a point where the covariates that differ are all but ruled out.
    widths = table["interval_upper"] - table["interval_lower"] + central["difference"].abs()
    scales, ends = widths.where(widths > 0, 1) / 10, ("lower", "upper")
    columns = [
        numbers(middle, central, "difference", scales),
        *(numbers(f"CMA {end}", table, end, scales) for end in ends if cma.varies),
        *(numbers(f"{asked.percent} credible, {e}", table, f"interval_{e}", scales) for e in ends),
    ]
    if cma.varies:
        columns += [numbers(f"Chance above zero, {e}", table, f"positive_{e}") for e in ends]
    else:
        columns.append(numbers("Chance above zero", table, "positive"))
    name = repr(asked.baseline) if pd.api.types.is_hashable(asked.baseline) else "the baseline"
    caption = f"The predicted {predicted(cma.fit.design)} in each row, less that in {name}."
    return [Table(caption, "Row", list(table.index), columns)]
