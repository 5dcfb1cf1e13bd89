"""The rows or groups that are left out together."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bmsbridge import checks
from bmsbridge.arrays import Integers
from bmsbridge.design import tables
from bmsbridge.design.arguments import is_values
from bmsbridge.design.build import Regression
from bmsbridge.design.dependence import with_index_columns
from bmsbridge.posterior.refitting.subsets import regression_of
from bmsbridge.results.fitted import Fitted


class Units(NamedTuple):
    codes: Integers  # for each row, a position in ``labels``
    labels: pd.Index
    noun: str  # "row", or what a group is called

    def name(self, unit: int) -> str:
        """Such as "study 17". A row label that repeats gets its position too."""
        label = self.labels[unit : unit + 1].tolist()[0]
        if isinstance(label, pd.Timestamp) and label == label.normalize():
            label = label.date()
        if isinstance(label, float) and label.is_integer():
            label = int(label)
        if not self.labels.is_unique:
            return f"{self.noun} {label} (position {unit})"
        name = self.labels.name
        return f"{name if isinstance(name, str) and name.isidentifier() else self.noun} {label}"


def rows_of(fit: Fitted, purpose: str) -> Regression:
    if fit.observations is None:
        raise checks.needs_rows(purpose)
    return regression_of(fit.design, fit.search.family, fit.observations)


def units_of(regression: Regression, by: Any) -> Units:
    """Each row, or the groups in a column, or those of a label for each row."""
    frame = regression.observations.frame
    if by is None:
        return Units(np.arange(len(frame)), frame.index.view(), "row")
    if is_values(by):
        if isinstance(by, pd.Series) and by.index.is_unique and frame.index.isin(by.index).all():
            by = by.loc[frame.index]  # the fit may have dropped rows
        column = tables.one_per_row(by, frame.index, "by")
        name: Hashable | None = getattr(by, "name", None)
    else:
        frame = with_index_columns(frame, [by])
        name = tables.find(by, frame.columns, "by")
        tables.refuse_repeated_names(frame, [name])
        column = frame[name]
    if (absent := column.isna().to_numpy()).any():
        raise ValueError(
            f"by: there is no label in rows {checks.listing(frame.index[absent])}. Fill them in."
        )
    levels = tables.levels_of(column)
    if len(levels) < 2:
        raise ValueError(
            f"by: every row has the label {levels[0]!r}, so leaving it out leaves nothing. Name a "
            "column with several groups."
        )
    labels = pd.Index(levels, name=name, tupleize_cols=False)
    return Units(tables.level_codes(column, name, levels), labels, str(name or "group"))
