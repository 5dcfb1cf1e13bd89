"""An argument of `fit` may be a column's name, its values or a formula. Telling which."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from bmsbridge.design import tables


def column_name(given: Any, frame: pd.DataFrame) -> Any:
    """The name of ``given`` if it is one of the table's own columns, and otherwise ``given``."""
    name = getattr(given, "name", None)
    if name is not None and np.shape(given) == (len(frame),) and name in frame:
        values = tables.one_per_row(given, frame.index, str(name)).astype(object)
        if values.equals(frame[name].astype(object)):
            return name
    return given


def column_names(given: Any, frame: pd.DataFrame) -> Any:
    if isinstance(given, list):
        return [column_name(each, frame) for each in given]
    return column_name(given, frame)


def weight_name(weights: Any, frame: pd.DataFrame) -> Any:
    """The column of which ``weights`` is a copy or a multiple, if there is one."""
    values = tables.one_per_row(weights, frame.index, "weights")
    if not is_values(named := column_name(weights, frame)):
        return named
    if values.dtype.kind not in "iuf" or values.nunique() < 2 or not values.min() > 0:
        return weights
    numbers = values.to_numpy(dtype=float, na_value=np.nan)
    for name, column in frame.items():
        if column.dtype.kind in "iuf" and column.notna().any() and column.min() > 0:
            other = column.to_numpy(dtype=float, na_value=np.nan)
            multiple = other * (np.nanmax(numbers) / np.nanmax(other))
            if np.allclose(multiple, numbers, rtol=1e-12, atol=0, equal_nan=True):
                return name
    return weights


def is_formula(response: Any, frame: pd.DataFrame) -> bool:
    return isinstance(response, str) and "~" in response and response not in frame


def is_values(argument: Any) -> bool:
    return not isinstance(argument, str | tuple | None) and np.ndim(argument) > 0


def with_column(
    frame: pd.DataFrame, values: Any, argument: str, name: Hashable
) -> tuple[pd.DataFrame, Hashable]:
    """A view of ``frame`` with ``values`` added under a name of their own."""
    column = tables.one_per_row(values, frame.index, argument)
    while name in frame:
        name = f"{name}_"
    frame = frame.copy(deep=False)
    frame[name] = column.array
    return frame, name
