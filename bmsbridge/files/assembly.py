"""From a file's columns to a table of observations."""

import re
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bmsbridge.checks import listing, suggestion
from bmsbridge.files import spellings
from bmsbridge.files.columns import Column, merged_codes, read_numbers, undecorated, usual_mark
from bmsbridge.files.grid import TEXT, matching, trim, without
from bmsbridge.files.names import IfPresent, match_name
from bmsbridge.files.remarks import Kind, UnreadColumnWarning
from bmsbridge.files.summaries import WINDOW, Rows, find_summaries
from bmsbridge.files.wording import option, warn

# What pandas, readr and others call row names once they have been read and saved again.
_ROW_NAMES = re.compile(r"|Unnamed: 0|\.\.\.1|(?i:row[._]?names)|__index_level_0__")
_AS_LABELS = "If it holds labels, name it in categorical=."


@dataclass
class Found:
    """A file's table: each column's place in it, name, and cells or typed values."""

    columns: list[tuple[int, str, Column | pd.Series]]
    rows: np.ndarray
    index: pd.Index | None = None
    codes: dict[str, dict[str, float]] = field(default_factory=dict)  # the numbers behind labels


@dataclass(frozen=True)
class Wishes:
    """The arguments of `read_table` that hold for every format."""

    decimal: str | None
    text_columns: list[str]
    number_columns: list[str]
    missing_codes: list[str]
    keep_rows: list[int]


def assemble(found: Found, wishes: Wishes, file: str, *, semicolons: bool) -> pd.DataFrame:
    columns, index = _named(found, wishes)
    verbatim = _chosen(wishes.text_columns, columns)
    numeric = _chosen(wishes.number_columns, columns)
    for name, column in columns.items():
        if name in numeric and name in found.codes:
            column = pd.Series(column).map(found.codes[name]).astype(float)
        columns[name] = _prepared(name, column, found.rows, wishes, as_numbers=name in numeric)

    frame, remarks = _converted(columns, verbatim, numeric, wishes.decimal, semicolons)
    labels = [*([] if index is None else [index]), *columns.values()][:3]
    if summaries := _summaries(frame, labels, found.rows, wishes.keep_rows, file):
        kept = np.setdiff1d(np.arange(len(frame)), summaries)
        columns = {name: _rows(column, kept) for name, column in columns.items()}
        index = None if index is None else _rows(index, kept)
        frame, remarks = _converted(columns, verbatim, numeric, wishes.decimal, semicolons)

    for name, problem in remarks["not numbers"].items():
        if isinstance(column := columns[name], Column):
            frame[name] = column.text(spellings.MISSING_AMONG_WORDS)
            warn(f"A column of {file} is kept as text. In {problem}", UnreadColumnWarning)
    for problems in remarks.values():
        problems.update({name: f"In {file}, {problem}" for name, problem in problems.items()})
    remarks["codes"] = found.codes
    remarks["decimal mark"] = dict.fromkeys(frame if wishes.decimal else (), wishes.decimal)
    if any(remarks.values()):
        frame.attrs["read_table"] = remarks
    if isinstance(index, Column):
        whole = matching(index.cells, "0|-?[1-9][0-9]{0,17}").all()
        index = (pc.cast(index.cells, pa.int64()) if whole else index.cells).to_pandas()
    return frame if index is None else frame.set_axis(pd.Index(index))


def _rows(column: Any, kept: np.ndarray) -> Any:
    return (
        column.iloc[kept].reset_index(drop=True) if isinstance(column, pd.Series) else column[kept]
    )


def _named(found: Found, wishes: Wishes) -> tuple[dict[str, Any], Any]:
    """The columns, each under a name of its own, and the row names."""
    columns, index = found.columns, found.index
    _, first, values = columns[0]
    asked = match_name(first, [*wishes.text_columns, *wishes.number_columns])
    if index is None and len(columns) > 1 and _ROW_NAMES.fullmatch(first) and not asked:
        cells = _cells(values, slice(None))
        # Mostly fractions, or a few values repeated, are a variable that has lost its name.
        fractions = matching(cells, r"-?[0-9]*[.,][0-9]*[1-9][0-9]*(?:[eE][-+]?[0-9]+)?").sum()
        if 2 * fractions <= len(cells) < 2 * len(cells.unique()):
            index, columns = values, columns[1:]
    counts = Counter(name for _, name, _ in columns)
    table, renamed = {}, []
    for place, name, values in columns:
        if not name or counts[name] > 1:
            name = f"{name} (column {place})" if name else f"column {place}"
            renamed.append(name)
        table[name] = values
    if renamed:
        warn(f"Columns with no name of their own are called {listing(renamed)}.")
    return table, pd.Index(index).rename(None) if isinstance(index, pd.Series) else index


def _chosen(names: list[str], columns: dict[str, Any]) -> set[str | None]:
    for name in names:
        if match_name(name, columns) is None and not isinstance(name, IfPresent):
            raise ValueError(f"it has no column called {name!r}. {suggestion(name, columns)}")
    return {match_name(name, columns) for name in names}


def _cells(column: Any, rows: slice | np.ndarray) -> pa.Array:
    """Some of any column's values, as text."""
    if isinstance(column, Column):
        return column.cells[rows] if isinstance(rows, slice) else column.cells.take(rows)
    text = pd.Series(column.to_flat_index() if isinstance(column, pd.Index) else column).iloc[rows]
    return pa.chunked_array(pa.array(text.astype("str").fillna(""), TEXT)).combine_chunks()


def _prepared(name: str, column: Any, rows: np.ndarray, wishes: Wishes, *, as_numbers: bool) -> Any:
    """Blank the codes for missing values. Typed text is parsed only if that is asked for."""
    codes = wishes.missing_codes
    if isinstance(column, pd.Series):
        numbers = pd.to_numeric(pd.Series(codes, dtype=object), errors="coerce").dropna()
        if column.dtype.kind in "biufmM" or not (as_numbers or column.dtype == "str"):
            return column.mask(column.isin([*codes, *numbers])) if codes else column
        column = Column(name, trim(_cells(column, slice(None))), rows, np.zeros(len(rows), bool))
        if not as_numbers:
            return column.text(("", *codes))
    cells = column.cells
    if codes:  # -999 also stands for -999.0
        spelled = pc.replace_substring_regex(cells, r"([0-9])[.,]0+$", r"\1")
        missing = pc.or_(*(pc.is_in(text, pa.array(codes)) for text in (cells, spelled)))
        cells = without(cells, missing).fill_null("")
    column = Column(name, cells, rows, column.stored)
    return undecorated(column) if as_numbers else column


def _converted(
    columns: dict[str, Any], verbatim: set, numeric: set, decimal: str | None, semicolons: bool
) -> tuple[pd.DataFrame, dict[Kind, dict[str, Any]]]:
    """The table with the likeliest numbers, and why some cannot serve as numbers or as labels."""
    numbers = {
        name: column
        for name, column in columns.items()
        if isinstance(column, Column) and name not in verbatim and column.holds_numbers()
    }
    usual = usual_mark(list(numbers.values()), semicolons=semicolons)
    table, not_numbers, not_labels = {}, {}, {}
    for name, column in columns.items():
        as_numbers = f"To read it as numbers, pass {option('number_columns', [name])}."
        problem = None
        if name in verbatim:
            table[name] = column.text() if isinstance(column, Column) else column.astype("str")
        elif name in numbers:
            table[name], problem = read_numbers(column, usual, decimal)
            if not problem and name not in numeric and (codes := merged_codes(column, table[name])):
                both = f"column {name!r} holds both {codes[0]!r} and {codes[1]!r}."
                as_text = option("text_columns", [name])
                not_labels[name] = f"{both} To tell them apart, pass {as_text}. {as_numbers}"
                if any(re.match("0[0-9]", code) for code in codes):
                    problem = f"{both} {as_numbers} {_AS_LABELS}"
        elif isinstance(column, Column):
            table[name] = column.words()
        else:
            table[name] = column
            if (
                column.dtype == "str"
                and column.dropna()[:WINDOW].str.fullmatch(spellings.NUMBER).any()
            ):
                problem = f"column {name!r} is stored as text. {as_numbers} {_AS_LABELS}"
        if problem:
            not_numbers[name] = problem
    return pd.DataFrame(table, copy=False), {"not numbers": not_numbers, "not labels": not_labels}


def _summaries(
    frame: pd.DataFrame, labels: list[Any], rows: np.ndarray, keep: list[int], file: str
) -> list[int]:
    """The positions of the rows to leave out. Rows that may or may not be data are refused."""
    count = len(frame)
    numbers = [column for _, column in frame.items() if column.dtype.kind in "iuf"]
    if count < 3 or not numbers:
        return []
    # A few columns settle it in a long table.
    numbers.sort(key=lambda column: pd.isna(column.array[-3:]).sum())
    numbers = numbers[: np.clip(100_000 // count, 2, 20)]
    values = np.array([column.to_numpy(float, na_value=np.nan) for column in numbers]).T
    ends = np.union1d(range(count)[:WINDOW], range(count)[-WINDOW:])
    odd, (named, totals) = np.zeros(count), np.zeros((2, count), bool)
    unusual_cells = []
    for column in labels:
        cells = _cells(column, ends)
        forms = (spellings.NUMBER, ".*[0-9].*", ".+")
        kinds = sum(matching(cells, form).astype(int) for form in forms)
        unique = ~cells.to_pandas().duplicated(keep=False).to_numpy()
        unusual = (kinds != np.median(kinds)) | matching(cells, f".*{spellings.TOTAL}.*")
        odd[ends] = np.maximum(odd[ends], -np.log(max(unusual.mean(), 0.03)) * unusual)
        unusual_cells.append(cells.to_pandas().set_axis(ends)[unusual])
        named[ends] |= unique & matching(cells, spellings.STATISTIC)
        totals[ends] |= unique & matching(cells, spellings.TOTAL)
    sure, doubtful = find_summaries(Rows(np.arange(count), values, odd, named))
    sure = [position for position in sure if rows[position] not in keep]
    for cells in unusual_cells:  # a subtotal that does not add up, under the label of one that does
        doubtful += list(cells.index[cells.isin(cells[cells.index.isin(sure)]) & (cells != "")])
    suspects = {*rows[doubtful], *rows[totals]} - {*rows[sure], *keep}
    if numbered := sorted(map(int, suspects)):
        raise ValueError(
            f"row(s) {listing(numbered)} may be totals, means or the like, and no observations. "
            f"Pass {option('skip_rows', numbered)} to leave them out, or "
            f"{option('keep_rows', numbered)} if they are data."
        )
    if sure:
        warn(
            f"Left out row(s) {listing(rows[sure])} of {file}: they are totals, means or other "
            f"statistics. To keep one, pass {option('keep_rows', [int(rows[sure[0]])])}."
        )
    return sure
