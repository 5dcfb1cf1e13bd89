"""From a CSV, TSV or white-space separated file to its cells."""

import codecs
import csv
import io
import itertools
import re
import statistics
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.csv
lazy from bs4.dammit import UnicodeDammit

from bmsbridge.files.grid import TEXT, count_of, gather, places_of
from bmsbridge.files.limits import MOST_CELLS, check_size
from bmsbridge.files.spellings import is_number
from bmsbridge.files.wording import option

_WHITE_SPACE, _ONE_COLUMN = " ", "\x1f"
# In order of preference: a comma also serves as a decimal mark, and spaces occur within text.
_SEPARATORS = ("\t", ";", "|", ",", _ONE_COLUMN, _WHITE_SPACE)
_ENCODINGS = ["utf-8", "cp1252", "utf-16le", "utf-16be"]  # the last two by their byte-order mark
# A no-break space from a web page, unless it groups thousands.
_PASTED_SPACE = re.compile(r"(?<!\d)\xa0|\xa0(?!\d{3}(?!\d))")
_PASTED_PADDING = re.compile(r" \xa0+|\xa0+ ")
_SAMPLE_ROWS = 100
_SAMPLE_CHARACTERS, _START = 100_000, 1_000_000


def as_utf8(data: bytes | str, encoding: str | None) -> bytes:
    if isinstance(data, str):
        return data.encode()
    try:
        if encoding:
            data = data.decode(encoding).encode()
        elif not data.isascii():
            found = UnicodeDammit(data, user_encodings=_ENCODINGS[:2])
            if found.contains_replacement_characters or found.original_encoding not in _ENCODINGS:
                raise UnicodeError
            data = str(found.unicode_markup).encode()
        if 0 in data:
            raise UnicodeError
    except LookupError, UnicodeError:
        tried = encoding or "UTF-8, Windows-1252 or UTF-16 with a byte-order mark"
        raise ValueError(
            f"it is not text in {tried}{', or it is damaged: it has NUL bytes' * (0 in data)}. "
            f"Name its encoding, as in {option('encoding', 'utf-16-le')}."
        ) from None
    return data


def split(
    data: bytes, separator: str | None, decimal: str | None, top: int
) -> tuple[pa.Table, str]:
    """The cells of UTF-8 text, and their separator, which is judged from row ``top`` down."""
    data = data.removeprefix(codecs.BOM_UTF8).removesuffix(b"\x1a")
    if hint := re.match(rb'"?sep=([\t -~])"?(?=[\r\n])', data):  # Excel's own way to name it
        separator, data = separator or hint[1].decode(), data[hint.end() :]
    start = io.StringIO(data[:_START].decode(errors="ignore"), newline=None)
    sample = list(
        itertools.islice(filter(str.strip, itertools.islice(start, top - 1, None)), _SAMPLE_ROWS)
    )
    sample = sample[: max(12, _SAMPLE_CHARACTERS // max(map(len, sample), default=1))]
    separator = separator or max(_SEPARATORS, key=lambda mark: _merit(sample, mark, decimal))
    table = _regular(data, separator, sample) if len(data) >= _SAMPLE_CHARACTERS else None
    return gather(_records(data.decode(), separator)) if table is None else table, separator


def _regular(data: bytes, separator: str, sample: list[str]) -> pa.Table | None:
    """Arrow's reader is many times faster than the csv module, but takes only regular files."""
    if separator == _WHITE_SPACE or not separator.isascii():
        return None
    codes = np.frombuffer(data, np.uint8)
    quotes = places_of(codes, '"') if (quoted := b'"' in data) else np.zeros(0, int)
    spaced = quotes[codes[quotes - 1] == ord(" ")]
    if len(quotes) % 2 or (codes[spaced - 2] == ord(separator)).any():
        return None
    names = [str(position) for position in range(len(next(_reader(sample, separator), [])))]
    lines = count_of(codes, "\n") if quoted or len(data) > MOST_CELLS else 0
    check_size(rows=lines, columns=len(names))
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(column_names=names, block_size=1 << 21),
            pyarrow.csv.ParseOptions(delimiter=separator, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, TEXT), check_utf8=False),
        )
    except pa.ArrowInvalid:
        return None
    # A cell of several lines may as well be a stray quotation mark that has swallowed rows.
    return table if table.num_rows >= lines else None


def _reader(lines: Iterable[str], separator: str, *, strict: bool = False) -> Iterator[list[str]]:
    if separator == _WHITE_SPACE:
        lines = (_with_plain_spaces(line) if "\xa0" in line else line for line in lines)
        # NumPy's savetxt puts "# " before the names; joined up, it is no column of its own.
        lines = (re.sub("^# +", "#\u00a0", line.replace("\t", " ").strip()) for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _with_plain_spaces(line: str) -> str:
    """Where plain spaces part the cells, a no-break one between words joins them."""
    return (_PASTED_PADDING if " " in line.strip() else _PASTED_SPACE).sub(" ", line)


def _records(text: str, separator: str) -> Iterator[list[str]]:
    lines, done = io.StringIO(text + "\n", newline=None).readlines(), 0
    reader = _reader(lines, separator)
    try:
        for cells in reader:
            end = reader.line_num  # type: ignore[attr-defined]
            if end > done + 1 or (cells and cells[-1].endswith("\n")):
                # A stray quotation mark would otherwise swallow the rows that follow it.
                list(_reader(lines[done:end], separator, strict=True))
            yield cells
            done = end
    except csv.Error:
        raise ValueError(
            f"row {done + 1} opens a quotation mark that is not properly closed, or has a cell of "
            f"over {csv.field_size_limit():,} characters. Mend the row, or check that the file "
            "is complete."
        ) from None


def _merit(sample: list[str], separator: str, decimal: str | None) -> tuple[bool, int, int]:
    """How well a separator explains the first rows.

    A wrong one glues numbers into words, or cuts them at their decimal commas, so it leaves fewer
    characters in cells that are numbers. It also seldom gives a header as wide as the data.
    """
    try:
        rows = [[cell.strip() for cell in row] for row in _reader(sample, separator) if row]
    except csv.Error:
        return False, 0, -1
    digits = [sum(len(cell) for cell in row if is_number(cell)) for row in rows]
    data = list(itertools.compress(rows, digits))
    width = max(statistics.multimode(map(len, data or rows)), default=0)
    if width < 2 and separator != _ONE_COLUMN:
        return False, 0, -1
    if separator == _ONE_COLUMN and decimal != ",":
        # Only under a name with no comma in it can 1,5 be one number and not two.
        names = list(itertools.takewhile(lambda row: not is_number(row[0]), rows))
        if not names or "," in names[-1][0]:
            return False, 0, 0
    headers = {len(row) for row, count in zip(rows, digits, strict=True) if data and not count}
    deliberate = separator not in (_WHITE_SPACE, _ONE_COLUMN, decimal)
    if separator == "\t":  # in a table aligned by hand, tabs are just more white space
        deliberate = all(len(row) == width and not any(map(_several_numbers, row)) for row in data)
    fit = 2 if width in headers else int(width - 1 in headers)
    return deliberate and fit == 2, fit, sum(digits)


def _several_numbers(cell: str) -> bool:
    return " " in cell and not is_number(cell) and all(map(is_number, cell.split()))
