"""Tables as CSV, xlsx, LaTeX, Word, Markdown and JSON."""

import csv
import io
import json
import math
import os
import re
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
lazy import openpyxl
lazy from openpyxl.cell import WriteOnlyCell
lazy from openpyxl.utils import get_column_letter

from bmsbridge.checks import listing, one_of
from bmsbridge.files.atomic import replacing
from bmsbridge.text import escaping, typeset
from bmsbridge.text.numbers import rounded
from bmsbridge.text.summary import Printable, Summary
from bmsbridge.text.typeset import Column, PaperTable

type Table = pd.DataFrame | pd.Series | PaperTable | Summary
type Tables = Table | Mapping[str, Table]

FORMATS = {
    ".csv": "csv",
    ".xlsx": "xlsx",
    ".tex": "latex",
    ".docx": "docx",
    ".md": "markdown",
    ".json": "json",
}

_SHEET_ROWS, _SHEET_COLUMNS, _CELL_CHARACTERS = 1_048_576, 16_384, 32_767
_SHEET_NAME = re.compile(r"(?!')[^\\/?*\[\]:\x00-\x1f]{1,31}(?<!')")


def write_table(frame: Tables, path: str | os.PathLike[str]) -> None:
    """Write a table in the format that the file's suffix names, completely or not at all.

    Parameters
    ----------
    frame
        A table, or a mapping from names to tables: sheets in xlsx, and as in `format_table`
        otherwise.
    path
        Ends in ``.csv``, ``.xlsx``, ``.tex``, ``.docx``, ``.md`` or ``.json``.
    """
    form = FORMATS.get(Path(path).suffix.lower())
    if form is None:
        raise ValueError(f"Cannot write {path}: end its name in one of {listing(FORMATS)}.")
    with replacing(path) as scratch:
        if form == "xlsx":
            _write_workbook(frame if isinstance(frame, Mapping) else {"table": frame}, scratch)
        elif form == "docx":
            typeset.write_word(_for_paper(frame), scratch)
        else:
            scratch.write_text(format_table(frame, form), encoding="utf-8", newline="")


def format_table(frame: Tables, format: str) -> str:
    """Return a table as text.

    Parameters
    ----------
    frame
        A table, whose index comes first unless it is an unnamed 0, 1, 2, ... A mapping from
        names to tables gives an object in JSON, and titled tables in LaTeX and Markdown.
    format
        ``"csv"`` or ``"json"``, which keep every digit, or ``"latex"`` or ``"markdown"``.
    """
    one_of("format", format, ("csv", "latex", "markdown", "json"))
    if format == "json":
        content: Any = (
            {str(name): _records(_flatten(table)) for name, table in frame.items()}
            if isinstance(frame, Mapping)
            else _records(_flatten(frame))
        )
        return json.dumps(content, allow_nan=False, ensure_ascii=False) + "\n"
    tables = frame.values() if isinstance(frame, Mapping) else [frame]
    if format != "csv" and any(
        isinstance(table, PaperTable | Printable | Summary) for table in tables
    ):
        papers = _for_paper(frame)
        return (
            typeset.latex(papers) if format == "latex" else "\n".join(map(typeset.markdown, papers))
        )
    if not isinstance(frame, Mapping):
        return {"csv": _csv, "latex": _latex, "markdown": _markdown}[format](_flatten(frame))
    if format == "csv" and len(frame) != 1:
        raise ValueError(f"A CSV file holds one table, not {len(frame)}. Use xlsx or JSON.")
    return "\n".join(
        _title(str(name), format) + format_table(table, format) for name, table in frame.items()
    )


def _for_paper(frames: Tables) -> list[PaperTable]:
    def laid_out(name: str, frame: Table) -> PaperTable:
        if isinstance(frame, PaperTable):
            return frame
        notes: tuple[str, ...] = ()
        if isinstance(frame, Printable):  # a table that prints as words
            frame = frame.summary()
        if isinstance(frame, Summary):
            frame, notes = pd.DataFrame(frame.table), (*frame.heading, *frame.verdict)
        rows, right = _for_reading(_flatten(frame), str, lambda number: number.replace("-", "−"))
        (stub, *labels), *others = (
            [cell.strip() for cell in each] for each in zip(*rows, strict=True)
        )
        columns = [
            Column("", head, cells, not flush)
            for (head, *cells), flush in zip(others, right[1:], strict=True)
        ]
        return PaperTable(
            pd.DataFrame(frame), labels, columns, caption=name, notes=notes, stub=stub
        )

    named = frames if isinstance(frames, Mapping) else {"": frames}
    return [laid_out(str(name), frame) for name, frame in named.items()]


def _title(name: str, format: str) -> str:
    if format == "latex":
        return f"\\paragraph*{{{escaping.for_latex(name)}}}\\mbox{{}}\n\n"
    return f"### {escaping.for_markdown(name)}\n\n" if format == "markdown" else ""


@dataclass(frozen=True)
class _Flat:
    """Columns of None, bool, int, float, str or tuples of those."""

    names: list[str]
    columns: list[list[Any]]


def _flatten(frame: Table) -> _Flat:
    if isinstance(frame, PaperTable):
        frame = frame.frame
    if isinstance(frame, pd.Series):
        frame = frame.to_frame("value" if frame.name is None else frame.name)
    if not isinstance(frame, pd.DataFrame):
        raise TypeError(f"A table must be a DataFrame or Series, not {type(frame).__name__}.")
    index = frame.index
    counted = index.names == [None] and index.equals(pd.RangeIndex(len(index)))
    levels = [] if counted else [index.get_level_values(n) for n in range(index.nlevels)]
    labelled = [(level.name, level) for level in levels] + list(frame.items())
    return _Flat([_name(label) for label, _ in labelled], [_values(each) for _, each in labelled])


def _name(label: Any) -> str:
    parts = label if isinstance(label, tuple) else (label,)
    return " ".join(str(part) for part in parts if part is not None and str(part))


def _values(column: pd.Series | pd.Index) -> list[Any]:
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
        return [value if value == value else None for value in column.tolist()]
    return [_plain(value) for value in column.tolist()]


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, tuple | list):
        return tuple(map(_plain, value))
    if pd.isna(value) is True:
        return None
    if isinstance(value, pd.Timestamp):
        return str(value).removesuffix(" 00:00:00")
    return value if isinstance(value, int | float | str) else str(value)


def _text(value: Any, write: Callable[[Any], str] = str) -> str:
    """``write`` spells a single value. Tuples within a tuple keep their brackets."""
    if not isinstance(value, tuple):
        return "" if value is None else write(value)
    parts = (
        f"({_text(part, write)})" if isinstance(part, tuple) else _text(part, write)
        for part in value
    )
    return ", ".join(parts) or "(none)"


def _is_number(value: Any) -> bool:
    return type(value) in (int, float)


def _csv(table: _Flat) -> str:
    def cell(value: Any) -> Any:
        return escaping.for_csv(_text(value)) if isinstance(value, str | tuple) else value

    rows = zip(*(map(cell, column) for column in table.columns), strict=True)
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(cell, table.names))
    writer.writerows(rows)
    return text.getvalue()


def _records(table: _Flat) -> list[dict[str, Any]]:
    def cell(value: Any) -> Any:
        if isinstance(value, tuple):
            return list(map(cell, value))
        return None if isinstance(value, float) and math.isinf(value) else value

    keys: list[str] = []
    for name in table.names:
        key = name or "index"
        while not name and (key in table.names or key in keys):
            key += "_"
        keys.append(key)
    if repeated := [key for key, count in Counter(keys).items() if count > 1]:
        raise ValueError(f"JSON needs distinct names, but {listing(repeated)} repeats. Rename one.")
    rows = zip(*(map(cell, column) for column in table.columns), strict=True)
    return [dict(zip(keys, row, strict=True)) for row in rows]


def _for_reading(
    table: _Flat, escape: Callable[[str], str], spell: Callable[[str], str]
) -> tuple[list[list[str]], list[bool]]:
    """Rows of padded cells, the header first, and which columns are aligned right."""

    def for_reading(value: Any) -> str:
        if not _is_number(value):
            return escape(str(value))
        return spell(str(value) if isinstance(value, int) else rounded(value))

    columns, right = [], []
    for name, values in zip(table.names, table.columns, strict=True):
        numbers = [value for value in values if _is_number(value)]
        whole = all(abs(value) < 1e9 and value == int(value) for value in numbers)
        shown = (int(value) if whole and _is_number(value) else value for value in values)
        cells = [escape(name), *(_text(value, for_reading) for value in shown)]
        right.append(bool(numbers))
        width = min(max(3, *map(len, cells)), 40)
        columns.append([cell.rjust(width) if numbers else cell.ljust(width) for cell in cells])
    if not columns:
        raise ValueError("The table has no columns.")
    return [list(row) for row in zip(*columns, strict=True)], right


def _markdown(table: _Flat) -> str:
    rows, right = _for_reading(table, escaping.for_markdown, str)
    rule = [
        "-" * (len(name) - 1) + (":" if flush else "-")
        for name, flush in zip(rows[0], right, strict=True)
    ]
    return "".join(f"| {' | '.join(row)} |\n" for row in (rows[0], rule, *rows[1:]))


def _latex(table: _Flat) -> str:
    def spell(number: str) -> str:
        mantissa, _, exponent = number.replace("inf", r"\infty").partition("e")
        return rf"${mantissa} \times 10^{{{int(exponent)}}}$" if exponent else f"${mantissa}$"

    rows, right = _for_reading(table, escaping.for_latex, spell)
    header, *body = (" & ".join(row) + " \\\\\n" for row in rows)
    alignment = "".join("r" if flush else "l" for flush in right)
    return (
        f"% Needs \\usepackage{{booktabs}}\n\\begin{{tabular}}{{{alignment}}}\n\\toprule\n"
        f"{header}\\midrule\n{''.join(body)}\\bottomrule\n\\end{{tabular}}\n"
    )


def _write_workbook(frames: Mapping[str, Table], path: Path) -> None:
    def cell(sheet: Any, value: Any) -> Any:
        if value is None or isinstance(value, bool):
            return value
        text = escaping.for_xlsx(_text(value))
        made = WriteOnlyCell(sheet, text)
        # Set by hand, or openpyxl takes "=..." for a formula and rounds numbers to 16 digits.
        made.data_type = "n" if _is_number(value) and math.isfinite(value) else "s"
        if made.data_type == "s" and text.startswith(("=", "+", "-", "@")):
            made.quotePrefix = True  # so that it stays text when the cell is edited
        return made

    tables = {str(name): _flatten(frame) for name, frame in frames.items()}
    _check_workbook(tables)
    book = openpyxl.Workbook(write_only=True)
    for name, table in tables.items():
        sheet = book.create_sheet(name)
        sheet.freeze_panes = "A2"
        for number, (label, values) in enumerate(zip(table.names, table.columns, strict=True), 1):
            longest = max(len(_text(each)) for each in (label, *values[:100]))
            sheet.column_dimensions[get_column_letter(number)].width = min(longest + 3, 60)
        for row in (table.names, *zip(*table.columns, strict=True)):
            sheet.append([cell(sheet, value) for value in row])
    book.save(path)


def _check_workbook(tables: dict[str, _Flat]) -> None:
    if not tables or len({name.lower() for name in tables}) < len(tables):
        raise ValueError("A workbook needs at least one sheet, and names that differ beyond case.")
    for name, table in tables.items():
        if not _SHEET_NAME.fullmatch(name):
            raise ValueError(
                f"{name!r} cannot name a sheet. Use 1 to 31 characters, none of \\ / ? * [ ] :, "
                "and no apostrophe at either end."
            )
        cells = (each for column in (table.names, *table.columns) for each in column)
        texts = (_text(each) for each in cells if isinstance(each, str | tuple))
        if (
            len(table.names) > _SHEET_COLUMNS
            or max(map(len, table.columns), default=0) >= _SHEET_ROWS
            or any(len(escaping.for_xlsx(text)) > _CELL_CHARACTERS for text in texts)
        ):
            raise ValueError(
                f"{name!r} does not fit in a sheet, which holds {_SHEET_ROWS:,} rows, "
                f"{_SHEET_COLUMNS:,} columns and {_CELL_CHARACTERS:,} characters a cell. Use CSV."
            )
