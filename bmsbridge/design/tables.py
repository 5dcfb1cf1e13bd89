"""Taking the tables that callers bring, and reading checked columns from them."""

import numbers
import unicodedata
from collections.abc import Hashable, Iterable, Mapping, Sequence
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from bmsbridge import checks
from bmsbridge.arrays import Floats, Integers
from bmsbridge.files.names import match_name
from bmsbridge.files.remarks import refuse_as_numbers

Level = str | int | float | bool
_FEW_LEVELS = 6


def as_frame(data: Any, argument: str) -> pd.DataFrame:
    """View a pandas or polars frame, a mapping of columns or a 2-D array as a DataFrame."""
    if isinstance(data, pd.DataFrame):
        return data
    if isinstance(data, Mapping):
        one_row = all(np.ndim(value) == 0 for value in data.values())
        return pd.DataFrame([data] if one_row else data)
    if hasattr(data, "to_pandas"):
        return data.to_pandas()
    if isinstance(data, np.ndarray | list):
        if getattr(data, "dtype", np.dtype(float)).names or np.ndim(data) == 2:
            return pd.DataFrame(data)
        if isinstance(data, list) and data and all(isinstance(row, Mapping) for row in data):
            return pd.DataFrame(data)
        raise ValueError(f"{argument} has shape {np.shape(data)}. Give rows by columns, in 2-D.")
    hint = " Read a file with bb.read_table first." if isinstance(data, str) else ""
    raise TypeError(
        f"{argument} must be a DataFrame, a dict of columns or a 2-D array, "
        f"not {type(data).__name__}.{hint}"
    )


def is_unnamed(data: Any) -> bool:
    """Whether ``data`` is a plain array, whose columns are known by position alone."""
    if isinstance(data, list):
        return not (data and isinstance(data[0], Mapping))
    return isinstance(data, np.ndarray) and data.dtype.names is None


def one_per_row(values: Any, index: pd.Index, argument: str) -> pd.Series:
    """Values given beside a table. A Series must have its row labels; others go by position."""
    if isinstance(values, pd.Series):
        if not values.index.equals(index):
            raise ValueError(
                f"{argument} and the table have different row labels. Align them, or pass "
                f"{argument}.to_numpy() to pair them by position."
            )
        return values
    array = np.asanyarray(values)
    if array.shape not in [(len(index),), (len(index), 1)]:
        raise ValueError(
            f"{argument} has shape {array.shape}, but the table has {len(index)} rows."
        )
    return pd.Series(array.reshape(-1), index=index)


def find(name: Any, known: Iterable[Hashable], role: str) -> Hashable:
    """The member of ``known`` that the caller means by ``name``."""
    known = list(known)
    match = match_name(name, known)
    if match is None:
        raise ValueError(f"{role}: there is no {name!r}. {checks.suggestion(name, known)}")
    return match


def find_all(names: Any, known: Iterable[Hashable], role: str) -> list[Hashable]:
    """As `find`, for one name or several."""
    if isinstance(names, tuple | list) and not names:
        return []
    known = list(known)
    one = isinstance(names, str) or (
        isinstance(names, tuple) and any(isinstance(k, tuple) and k == names for k in known)
    )
    several = isinstance(names, Iterable) and not one
    given = list(names) if several else [names]
    if len(given) > max(len(known), 3) and any(
        match_name(name, known) is None for name in given[:100]
    ):
        raise ValueError(
            f"{role}: give names among {checks.listing(known)}, not {checks.listing(given)}. "
            "If these are values, add them to the table as a column, and name that."
        )
    found = [find(name, known, role) for name in given]
    if len(set(found)) < len(found):
        repeated = {name for name in found if found.count(name) > 1}
        raise ValueError(f"{role}: {checks.listing(repeated)} appears twice. Name it once.")
    return found


def refuse_repeated_names(frame: pd.DataFrame, used: Sequence[Hashable]) -> None:
    if not frame.columns.is_unique:
        repeated = set(frame.columns[frame.columns.duplicated()]) & set(used)
        if repeated:
            raise ValueError(
                f"Several columns are named {checks.listing(repeated)}. Rename or remove them."
            )


def dtypes_of(frame: pd.DataFrame) -> dict[Hashable, Any]:
    return dict(zip(frame.columns.tolist(), frame.dtypes.tolist(), strict=True))


def numeric_matrix(
    frame: pd.DataFrame, names: Sequence[Hashable], dtypes: Mapping[Hashable, Any] | None = None
) -> Floats:
    """The named columns as new floats, NaN where missing. Known ``dtypes`` spare a look."""
    if (width := frame.shape[1]) <= 2 * len(names) + 32:
        # Taking columns one at a time would cost more than all the rest of a small fit.
        dtypes = dtypes or dtypes_of(frame)
        if len(dtypes) == width and all(map(_is_plain_number, dtypes.values())):
            positions = {name: position for position, name in enumerate(dtypes)}
            return frame.to_numpy(dtype=float).T[[positions[name] for name in names]].T
    matrix = np.empty((len(frame), len(names)), order="F")
    for position, name in enumerate(names):
        column = frame[name]
        if column.dtype.kind not in "biuf":
            column = _numbers_from_objects(column, name)
        matrix[:, position] = column.to_numpy(dtype=float, na_value=np.nan)
    return matrix


def _is_plain_number(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "biuf"


def _numbers_from_objects(column: pd.Series, name: Hashable) -> pd.Series:
    if column.dtype.kind in "mMc":
        raise ValueError(
            f"Column {name!r} holds {column.dtype} values, not real numbers. "
            "Convert it to numbers, such as years, or leave it out."
        )
    if not is_text(column):
        return column.astype(object).where(column.notna(), np.nan).astype(float)
    refuse_stray_words(column, name, declared=False)
    raise ValueError(
        f"Column {name!r} holds text, such as {column.dropna().iloc[0]!r}. Leave it out, or name "
        "it in categorical= so that its levels enter the model as a group."
    )


def is_text(column: pd.Series) -> bool:
    return column.dtype.kind in "OSU" and not all(
        isinstance(value, numbers.Real | Decimal | np.bool_) for value in column.dropna().unique()
    )


def refuse_stray_words(column: pd.Series, name: Hashable, *, declared: bool) -> None:
    """A numeric column with a word in it is a mistake. A declared factor may be 1, 2, "3+"."""
    if not is_text(column):
        return
    if not declared:
        refuse_as_numbers(column)
    text = column.dropna().astype(str)
    parsed = pd.to_numeric(text.str.replace(",", "."), errors="coerce")
    words, values = text[parsed.isna()], parsed.dropna().unique()
    if len(words) == 0 and not declared:
        raise ValueError(
            f"Column {name!r} holds numbers stored as text. Convert it with pandas.to_numeric, or "
            "read its file with bb.read_table."
        )
    measured = (values != values.round()).any() and len(values) > _FEW_LEVELS
    if declared:
        mistaken = measured or (len(values) > len(text) / 2 and len(values) > 2 * _FEW_LEVELS)
    else:
        mistaken = len(values) > _FEW_LEVELS or len(words) <= len(text) / 2
    if len(words) == 0 or not mistaken:
        return
    raise ValueError(
        f"Column {name!r} is numeric but has {words.iloc[0]!r} in row "
        f"{checks.listing(words.index[:1])}. Correct that value, or mark it as missing."
    )


def finite_matrix(
    frame: pd.DataFrame,
    names: Sequence[Hashable],
    remedy: str,
    dtypes: Mapping[Hashable, Any] | None = None,
) -> Floats:
    """`numeric_matrix`, where a missing value is refused with this ``remedy``."""
    values = numeric_matrix(frame, names, dtypes)
    refuse_not_finite(values, names, frame.index, remedy)
    return values


def refuse_not_finite(
    matrix: Floats, names: Sequence[Hashable], index: pd.Index, remedy: str
) -> None:
    if np.isfinite(matrix).all():
        return
    infinite = np.isinf(matrix)
    bad, what = (infinite, "Infinite") if infinite.any() else (np.isnan(matrix), "Missing")
    columns = [names[column] for column in np.flatnonzero(bad.any(axis=0)).tolist()]
    raise ValueError(
        f"{what} values in {checks.listing(columns)}, "
        f"in rows {checks.listing(index[bad.any(axis=1)])}. "
        + ("Correct them, or remove those rows." if infinite.any() else remedy)
    )


def _plain(value: Any) -> Level:
    value = value.item() if isinstance(value, np.number | np.bool_) else value
    if isinstance(value, float) and value.is_integer():
        return int(value)
    # An accented letter is the same level whether it was saved as one character or as two.
    return value if isinstance(value, int | float) else unicodedata.normalize("NFC", str(value))


def levels_of(column: pd.Series) -> tuple[Level, ...]:
    """The values that occur, in a categorical's own order or else sorted, as plain values."""
    categories = column.astype("category").cat.remove_unused_categories().cat.categories
    return tuple(dict.fromkeys(_plain(value) for value in categories))


def known_codes(column: pd.Series, levels: Sequence[Level]) -> Integers:
    """Each row's position in ``levels``, or −1 where it has none of them."""
    codes, seen = pd.factorize(column)
    # A level keeps its meaning when one file makes it the number 1 and another the text "1".
    position: dict[Level, int] = {str(level): code for code, level in enumerate(levels)}
    position.update({level: code for code, level in enumerate(levels)})
    found = [position.get(_plain(value), position.get(str(value), -1)) for value in seen]
    return np.array([*found, -1], dtype=np.int64)[codes]


def level_codes(column: pd.Series, name: Hashable, levels: Sequence[Level]) -> Integers:
    """As `known_codes`, where every row must have one of the ``levels``."""
    codes = known_codes(column, levels)
    if (codes >= 0).all():
        return codes
    if column.isna().any():
        rows = checks.listing(column.index[column.isna()])
        raise ValueError(f"Missing values in {name!r}, in rows {rows}. Fill them in.")
    unknown = column.iloc[codes.argmin()]
    raise ValueError(
        f"Column {name!r} has the level {_plain(unknown)!r}, which the fit has not seen. "
        + checks.suggestion(unknown, levels)
    )
