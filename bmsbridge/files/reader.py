"""Reading a table as people save it."""

import os
import re
import sys
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow as pa

from bmsbridge.checks import listing, one_of, suggestion, whole_number
from bmsbridge.files import delimited, limits, typed
from bmsbridge.files.columns import Column, convert
from bmsbridge.files.grid import Grid, trim
from bmsbridge.files.layout import locate
from bmsbridge.files.names import IfPresent, match_name
from bmsbridge.files.wording import option

_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "whitespace": " ", "\\s+": " "}
_OPTIONS = {
    "text": {"encoding", "separator", "header_row"},
    "xlsx": {"sheet", "header_row"},
    "Parquet": set(),
    "Stata": set(),
}
_UNREAD = {
    rb"\xd0\xcf\x11\xe0": "an xls or password-protected workbook. Save it as plain xlsx or CSV",
    rb"\x1f\x8b|BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd": (
        "compressed, or an R data file. Unpack it, or save the table as CSV"
    ),
    rb"RD[XA]\d\n|X\n\0": "an R data file. Save the table with write.csv",
    rb"%PDF-|\$FL[23]@|ARROW1|\{\\rtf": "not in a form that can be read. Save the table as CSV",
    rb'(?i)(\xef\xbb\xbf)?\s*(<!doctype|<html|<\?xml|<table|\[\s*\{|\{\s*")': (
        "a web page, XML or JSON. Save the table as CSV"
    ),
}
# What pandas, readr and others call row names once they have been read and saved again.
_ROW_NAMES = re.compile(r"|Unnamed: 0|\.\.\.1|(?i:row[._]?names)|__index_level_0__")
_SUMMARY = re.compile(r"(?i)((grand )?totals?|sum|mean|average):?")


def read_table(
    source: str | os.PathLike[str] | IO[Any],
    *,
    sheet: str | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    header_row: int | None = None,
    text_columns: Iterable[str] = (),
) -> pd.DataFrame:
    """Read a table from CSV, TSV, white-space separated text, xlsx, Stata or Parquet.

    The format and layout are taken from the content. The options settle what is ambiguous.

    Parameters
    ----------
    source
        A path, an open file, or ``"-"`` for standard input.
    sheet
        The name of a workbook's sheet; needed if several hold tables.
    encoding
        Needed for text that is not in UTF-8, UTF-16 or Windows-1252.
    separator
        One character, ``"tab"``, or ``"space"`` for any run of spaces and tabs.
    decimal
        ``"."`` or ``","``. The other one then marks thousands.
    header_row
        The row that names the columns, counted from 1 as in a spreadsheet.
    text_columns
        Columns to keep as the text they hold, such as codes that look like numbers.

    Returns
    -------
    pandas.DataFrame
        Names are trimmed and keep their case. Row names become the index.

    Raises
    ------
    ValueError
        If the table is ambiguous, malformed or too large, with the row, column and cause.
    """
    if decimal is not None:
        one_of("decimal", decimal, (".", ","))
    if header_row is not None:
        whole_number("header_row", header_row, 1)
    if separator is not None:
        separator = _SEPARATOR_NAMES.get(separator, separator)
        if not isinstance(separator, str) or len(separator) != 1 or separator in '"\r\n':
            raise ValueError(f"separator must be one character, 'tab' or 'space': {separator!r}.")
    verbatim = [text_columns] if isinstance(text_columns, str) else list(text_columns)
    options = dict(sheet=sheet, encoding=encoding, separator=separator, header_row=header_row)  # noqa: C408
    label = _label(source)
    try:
        data = _content(source)
        form = _form(data)
        for name, value in options.items():
            if value is not None and name not in _OPTIONS[form]:
                raise ValueError(f"{option(name, value)} does not apply to {form} files.")
        if form == "text":
            text = delimited.decode(data, encoding) if isinstance(data, bytes) else data
            grid, separator = delimited.split(text, separator, decimal, header_row)
            del data, text
            columns, index = _from_grid(grid, header_row, None), None
            del grid
        else:
            assert isinstance(data, bytes)
            columns, index = _from_binary(data, form, sheet, header_row)
        return _assemble(columns, index, verbatim, decimal, semicolons=separator == ";")
    except ValueError as error:
        raise ValueError(f"Cannot read {label}: {error}") from error.__cause__


def _label(source: Any) -> str:
    if isinstance(source, str | os.PathLike):
        return "standard input" if os.fspath(source) == "-" else os.fspath(source)
    if not hasattr(source, "read"):
        raise TypeError(f"source must be a path or an open file, not {type(source).__name__}.")
    return str(getattr(source, "name", "the table"))


def _content(source: Any) -> bytes | str:
    if not hasattr(source, "read"):
        if os.fspath(source) == "-":
            return _content(getattr(sys.stdin, "buffer", sys.stdin))
        path = Path(source).expanduser()
        if not path.exists():
            raise FileNotFoundError(f"Cannot read {source}: there is no such file.")
        if path.is_dir():
            raise ValueError("it is a folder. Name a file.")
        limits.check_size(size=path.stat().st_size)
        with path.open("rb") as file:
            return _content(file)
    parts, size = [source.read(0)], 0
    while part := source.read(1 << 24):
        size += len(part)
        limits.check_size(size=size)
        parts.append(part)
    return parts[0].join(parts[1:])


def _form(data: bytes | str) -> str:
    if isinstance(data, str):
        return "text"
    if data.startswith(b"PK\x03\x04"):
        return "xlsx"
    if re.match(rb"PAR1[\x00-\x08\x15-\x19]", data):
        return "Parquet"
    if re.match(rb"<stata_dta>|[\x66-\x73][\x01\x02]\x01", data):
        return "Stata"
    for signature, problem in _UNREAD.items():
        if re.match(signature, data[:1000]):
            raise ValueError(f"it is {problem}.")
    return "text"


Columns = list[tuple[str, Any]]


def _from_grid(grid: Grid, header_row: int | None, texts: dict[int, list[int]] | None) -> Columns:
    layout = locate(grid, header_row)
    rows = grid.numbers[layout.body]
    columns = []
    for position, name in layout.names.items():
        stored = None if texts is None else ~np.isin(rows, texts[position])
        columns.append((name, Column(name, grid.column(position, layout.body), rows, stored)))
    return columns


def _from_binary(
    data: bytes, form: str, sheet: str | None, header_row: int | None
) -> tuple[Columns, pd.Index | None]:
    try:
        if form == "xlsx":
            from bmsbridge.files.workbook import read_sheet  # openpyxl is slow to import

            grid, texts = read_sheet(data, sheet)
        else:
            frame = typed.read_parquet(data) if form == "Parquet" else typed.read_stata(data)
    except Exception as error:
        if type(error) is ValueError or isinstance(error, Warning):
            raise
        # The libraries have no one error for a damaged file.
        raise ValueError(
            f"this {form} file is damaged or incomplete. Save or copy it again."
        ) from error
    if form == "xlsx":
        return _from_grid(grid, header_row, texts), None
    if frame.empty:
        raise ValueError("it is empty.")
    rows = np.arange(1, len(frame) + 1)
    columns: Columns = []
    for label, series in frame.items():
        name, values = str(label).strip(), series.array
        if series.dtype != "category" and pd.api.types.infer_dtype(series) == "string":
            cells = pa.chunked_array(pa.array(series, pa.large_string())).combine_chunks()
            values = Column(name, trim(cells.fill_null("")), rows)
        columns.append((name, values))
    plain = frame.index.name is None and frame.index.equals(pd.RangeIndex(len(frame)))
    return columns, None if plain else frame.index


def _assemble(
    columns: Columns,
    index: pd.Index | None,
    verbatim: list[str],
    decimal: str | None,
    *,
    semicolons: bool,
) -> pd.DataFrame:
    if repeated := [name for name, n in Counter(name for name, _ in columns).items() if n > 1]:
        raise ValueError(f"several columns are called {listing(repeated)}. Give each its own name.")
    table = dict(columns)
    first = columns[0][0]
    if index is None and len(table) > 1 and _ROW_NAMES.fullmatch(first):
        labels = table.pop(first)
        index = labels.labels() if isinstance(labels, Column) else pd.Index(labels)
    rows = next((each.rows for _, each in columns if isinstance(each, Column)), None)
    for wanted in verbatim:
        if (name := match_name(wanted, table)) is None:
            if isinstance(wanted, IfPresent):
                continue
            raise ValueError(f"it has no column called {wanted!r}. {suggestion(wanted, table)}")
        kept = table[name]
        table[name] = (
            kept.verbatim() if isinstance(kept, Column) else pd.Series(kept).astype("string")
        )
    unread = [values for values in table.values() if isinstance(values, Column)]
    frame = pd.DataFrame(table | convert(unread, decimal, semicolons=semicolons))
    if index is not None:
        frame.index = index
    elif first == "index" and len(table) > 1 and frame[first].tolist() == list(range(len(frame))):
        del frame[first]  # pandas' own row numbers, which to_stata saves under this name
    if rows is not None:
        _refuse_summary(frame, int(rows[-1]))
    return frame


def _refuse_summary(frame: pd.DataFrame, last_row: int) -> None:
    """A last row of totals would pass for an observation."""
    numbers = frame.select_dtypes("number")
    if len(frame) < 3 or numbers.empty:
        return
    labels = [frame.index, *(column for _, column in frame.select_dtypes(exclude="number").items())]
    labelled = any(
        _SUMMARY.fullmatch(str(last := column.array[-1])) and (column == last).sum() == 1
        for column in labels[:2]
    )
    with np.errstate(all="ignore"):
        last = numbers.iloc[-1].dropna()
        above = numbers.iloc[:-1][last.index]
        telling = (last != 0) & ((above.fillna(0) != 0).sum() > 3)
        sums = np.isclose(above.sum().astype(float), last.astype(float), rtol=1e-9, atol=0)
    if labelled or (sums.all() and telling.sum() > 1):
        raise ValueError(
            f"row {last_row} looks like the total or mean of the rows above, not an observation. "
            "Delete it; if it is one, rename or move it."
        )
