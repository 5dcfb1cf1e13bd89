"""Reading a table as people save it."""

import bz2
import contextlib
import gzip
import io
import lzma
import os
import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd

from bmsbridge.checks import listing, one_of, whole_number
from bmsbridge.files import limits, typed
from bmsbridge.files.assembly import Found, Wishes, assemble
from bmsbridge.files.columns import Column
from bmsbridge.files.grid import Grid
from bmsbridge.files.layout import locate
from bmsbridge.files.remarks import record
from bmsbridge.files.wording import option
lazy from bmsbridge.files import delimited, workbook

_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "whitespace": " ", "\\s+": " "}
_PACKED: dict[bytes, Any] = {rb"\x1f\x8b": gzip, rb"BZh\d1AY": bz2, rb"\xfd7zXZ": lzma}
# How each kind of file begins, and the options that only some kinds take.
_FORMS = {
    "workbook": (rb"PK\x03\x04|\xd0\xcf\x11\xe0", {"sheet", "header_row"}),
    "Parquet": (rb"PAR1[\x00-\x08\x15-\x19]", set()),
    "Stata": (rb"<stata_dta>|[\x66-\x73][\x01\x02]\x01", {"encoding"}),
    "SPSS": (rb"\$FL[23]@", {"encoding"}),
    "R": (rb"RD[XAB]\d\r?\n|X\n\0|A\n[23]\n\d{6}\n", {"sheet"}),
    "text": (rb"", {"encoding", "separator", "header_row"}),
}
_NO_TABLE = (
    rb"(?i)%PDF-|ARROW1|\x28\xb5\x2f\xfd|\{\\rtf"
    rb'|(\xef\xbb\xbf)?\s*(<!doctype|<html|<\?xml|<table|\[\s*\{|\{\s*")'
)


def read_table(
    source: str | os.PathLike[str] | IO[Any],
    *,
    sheet: str | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    header_row: int | None = None,
    text_columns: Iterable[str] = (),
    number_columns: Iterable[str] = (),
    missing_codes: Iterable[str | float] = (),
    skip_rows: Iterable[int] = (),
    keep_rows: Iterable[int] = (),
) -> pd.DataFrame:
    """Read a table from text, a workbook (xlsx, xls, ods), Stata, SPSS, R or Parquet.

    The format and layout are taken from the content. The options settle what is ambiguous.

    Parameters
    ----------
    source
        A path, an open file, or ``"-"`` for standard input.
    sheet
        The name of a workbook's sheet or an RData file's data frame; needed if there are several.
    encoding
        Needed for text that is not in UTF-8, UTF-16 or Windows-1252.
    separator
        One character, ``"tab"``, or ``"space"`` for any run of spaces and tabs.
    decimal
        ``"."`` or ``","``, for columns that do not show it. The other one then marks thousands.
    header_row
        The row that names the columns, counted from 1 as in a spreadsheet.
    text_columns
        Columns to keep as the text they hold, such as codes that look like numbers.
    number_columns
        Columns to read as numbers though they are stored as text, carry a unit or have labels.
    missing_codes
        Further spellings of a missing value, such as ``-999`` or ``"ND"``.
    skip_rows, keep_rows
        Rows to leave out, and rows that are data though they look like totals or means.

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
    skipped = [whole_number("skip_rows", row, 1) for row in _listed(skip_rows)]
    wishes = Wishes(
        decimal,
        _listed(text_columns),
        _listed(number_columns),
        [str(code) for code in _listed(missing_codes)],
        [whole_number("keep_rows", row, 1) for row in _listed(keep_rows)],
    )
    options = dict(sheet=sheet, encoding=encoding, separator=separator, header_row=header_row)  # noqa: C408
    label = _label(source)
    try:
        data = content(source)
        if not data:
            raise ValueError("it is empty.")
        form = _form(data)
        for name, value in options.items():
            if value is not None and name not in _FORMS[form][1]:
                raise ValueError(f"{option(name, value)} does not apply to {form} files.")
        if form != "text":
            found = _from_binary(data, form, sheet, encoding, header_row, skipped)
        else:
            data = delimited.as_utf8(data, encoding)
            cells, separator = delimited.split(data, separator, decimal, header_row or 1)
            quoted = re.search(rb'[\r\n]"', data[:10_000]) is not None
            del data
            found = _from_grid(Grid(cells, skipped, ragged=False), header_row, quoted=quoted)
        frame = assemble(found, wishes, label, semicolons=separator == ";")
    except ValueError as error:
        raise ValueError(f"Cannot read {label}: {error}") from error.__cause__
    if wishes.missing_codes:
        record(frame, f"Took {', '.join(wishes.missing_codes)} as missing in {Path(label).name}.")
    if skipped:
        record(frame, f"Left out row(s) {listing(skipped)} of {Path(label).name}.")
    return frame


def _listed(items: Any) -> list[Any]:
    return [items] if isinstance(items, str | int | float) else list(items)


def _label(source: Any) -> str:
    if isinstance(source, str | os.PathLike):
        return "standard input" if os.fspath(source) == "-" else os.fspath(source)
    if not hasattr(source, "read"):
        raise TypeError(f"source must be a path or an open file, not {type(source).__name__}.")
    return str(getattr(source, "name", "the table"))


def content(source: Any) -> Any:
    """All that a path or an open file holds, unpacked."""
    if not hasattr(source, "read"):
        if os.fspath(source) == "-":
            return content(getattr(sys.stdin, "buffer", sys.stdin))
        path = Path(source).expanduser()
        if not path.exists():
            raise FileNotFoundError(f"Cannot read {source}: there is no such file.")
        if path.is_dir():
            raise ValueError("it is a folder. Name a file.")
        limits.check_size(size=path.stat().st_size)
        with path.open("rb") as file:
            return _unpacked(file.read()) if path.is_file() else content(file)
    parts, size = [source.read(0)], 0
    while part := source.read(1 << 24):
        size += len(part)
        limits.check_size(size=size)
        parts.append(part)
    return _unpacked(parts[0].join(parts[1:]))


def _unpacked(data: bytes | str) -> bytes | str:
    for signature, library in _PACKED.items():
        if isinstance(data, bytes) and re.match(signature, data):
            with _sound("compressed"):
                return content(library.open(io.BytesIO(data)))
    return data


def _form(data: bytes | str) -> str:
    if isinstance(data, str):
        return "text"
    if re.match(_NO_TABLE, data[:1000]):
        raise ValueError("it is a document, XML, JSON or the like. Save the table as CSV.")
    return next(form for form, (start, _) in _FORMS.items() if re.match(start, data))


@contextlib.contextmanager
def _sound(form: str) -> Iterator[None]:
    """The libraries have no one error for a damaged file."""
    try:
        yield
    except Exception as error:
        if type(error) is ValueError or isinstance(error, Warning | MemoryError):
            raise
        raise ValueError(
            f"this {form} file is damaged or incomplete, or has a password ({error}). Save or "
            "copy it again."
        ) from error


def _from_grid(
    grid: Grid, header_row: int | None, stored: np.ndarray | None = None, *, quoted: bool = False
) -> Found:
    names, body = locate(grid, header_row, quoted=quoted)
    rows = grid.numbers[body]
    columns: list[tuple[int, str, Any]] = []
    for position, name in names.items():
        numbers = np.zeros(len(rows), bool) if stored is None else stored[rows - 1, position]
        column = Column(name, grid.columns[position][body], rows, numbers)
        columns.append((position + 1, name, column))
    return Found(columns, rows)


def _from_binary(
    data: bytes,
    form: str,
    sheet: str | None,
    encoding: str | None,
    header_row: int | None,
    skipped: list[int],
) -> Found:
    codes: typed.Codes = {}
    with _sound(form):
        if form == "workbook":
            cells, stored = workbook.read_sheet(data, sheet)
            return _from_grid(Grid(cells, skipped, ragged=True), header_row, stored)
        if form == "Parquet":
            frame = typed.read_parquet(data)
        elif form == "R":
            frame = typed.read_r(data, sheet)
        else:
            frame, codes = typed.read_labelled(data, form, encoding)
    if frame.empty:
        raise ValueError("it is empty.")
    plain = frame.index.name is None and frame.index.equals(pd.RangeIndex(len(frame)))
    rows = np.flatnonzero(~np.isin(np.arange(len(frame)) + 1, skipped))
    frame = frame.iloc[rows]
    columns: list[tuple[int, str, Any]] = [
        (place, str(name).strip(), typed.simplest(values.reset_index(drop=True)))
        for place, (name, values) in enumerate(frame.items(), 1)
    ]
    return Found(columns, rows + 1, None if plain else frame.index, codes)
