"""From the bytes of a CSV, TSV or white-space separated file to a grid of cells."""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

import charset_normalizer
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bmsbridge.files import limits
from bmsbridge.files.grid import Grid, flags, gather, trim
from bmsbridge.files.limits import check_size
from bmsbridge.files.spellings import is_number
from bmsbridge.files.wording import option

WHITE_SPACE = " "
_ONE_COLUMN = "\x1f"
# In order of preference: a comma also serves as a decimal mark, and spaces occur within text.
_SEPARATORS = ("\t", ";", "|", ",", _ONE_COLUMN, WHITE_SPACE)
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_SAMPLE_LINES = 1000
_SAMPLE_ROWS = 200
_SAMPLE_CHARACTERS = 100_000


def decode(data: bytes, encoding: str | None) -> str:
    remedy = f"Save it as CSV in UTF-8, or name its encoding, as in {option('encoding', 'cp1250')}."
    if encoding is None:
        matches = charset_normalizer.from_bytes(
            data, cp_isolation=_ENCODINGS, threshold=100, preemptive_behaviour=False
        )
        # Its own ranking looks for prose, and takes "°C" in UTF-8 for "Â°C".
        match = min(matches, key=lambda each: _ENCODINGS.index(each.encoding), default=None)
        text = None if match is None else str(match)
    else:
        try:
            text = data.decode(encoding)
        except LookupError:
            raise ValueError(f"there is no text encoding called {encoding!r}. {remedy}") from None
        except UnicodeError:
            text = None
    if text is None or "\0" in text:
        tried = encoding or "UTF-8, Windows-1252 or UTF-16 with a byte-order mark"
        raise ValueError(f"it is not text in {tried}. {remedy}")
    return text


def split(
    text: str, separator: str | None, decimal: str | None, header_row: int | None
) -> tuple[Grid, str]:
    """The cells of ``text``, and the separator that was used."""
    text = text.lstrip("\ufeff").removesuffix("\x1a")
    if hint := re.match(r'"?sep=(.)"?(?=[\r\n])', text):  # Excel's own way to name it
        separator, text = separator or hint[1], text[hint.end() :]
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    # Short text cannot pass these limits, and counting takes a while.
    if len(text) > limits.MOST_ROWS:
        check_size(rows=text.count("\n") - 1)
    lines = pc.split_pattern(pa.array([text], pa.large_string()), "\n").values
    check_size(line=pc.max(pc.binary_length(lines)).as_py())
    first = lines.slice(min((header_row or 1) - 1, len(lines)), _SAMPLE_LINES)
    if separator is None:
        sample = _sample(first)
        separator = max(_SEPARATORS, key=lambda mark: _merit(sample, mark, decimal))
    if separator == WHITE_SPACE:
        lines = _spaced(lines)
    if len(text) > limits.MOST_CELLS:
        if separator == WHITE_SPACE:
            blank = np.frombuffer(lines.buffers()[2], np.uint8) == ord(" ")
            check_size(cells=int(np.count_nonzero(blank[1:] > blank[:-1])))
        else:
            check_size(cells=text.count(separator))
    cells = _split_simply(lines, separator, has_quotes='"' in text)
    if cells is None:
        cells, numbers = gather(_records([line + "\n" for line in lines.to_pylist()], separator))
    else:
        numbers = np.arange(1, len(lines) + 1)
    quoted = np.flatnonzero(flags(pc.starts_with(lines.slice(0, _SAMPLE_LINES), '"'))) + 1
    return Grid(cells, numbers, ragged=False, quoted_rows=set(quoted)), separator


def _split_simply(lines: pa.Array, separator: str, *, has_quotes: bool) -> pa.Array | None:
    """Split at every separator, which is fast, unless quotation marks call for the csv module."""
    if separator == WHITE_SPACE:
        lists = pc.ascii_split_whitespace(lines)
    else:
        lists = pc.split_pattern(lines, separator)
    if not has_quotes:
        return lists
    cells = trim(lists.values)
    opened = cells.filter(pc.starts_with(cells, '"'))
    simple = pc.match_substring_regex(opened, '^"[^"]*"$').true_count
    if not simple == len(opened) == pc.ends_with(cells, '"').true_count:
        return None
    return pa.ListArray.from_arrays(lists.offsets, pc.ascii_trim(cells, '"'))


def _spaced(lines: pa.Array) -> pa.Array:
    lines = pc.ascii_trim_whitespace(pc.replace_substring(lines, "\t", " "))
    # NumPy's savetxt puts "# " before the names; joined up, it is no column of its own.
    return pc.replace_substring_regex(lines, "^# +", "#\u00a0")


def _reader(lines: list[str], separator: str, *, strict: bool = False) -> Any:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _records(lines: list[str], separator: str) -> Iterator[tuple[int, list[str]]]:
    reader, done = _reader(lines, separator), 0
    try:
        for cells in reader:
            end = reader.line_num
            if end > done + 1 or (cells and cells[-1].endswith("\n")):
                # A stray quotation mark would otherwise swallow the rows that follow it.
                list(_reader(lines[done:end], separator, strict=True))
            yield done + 1, cells
            done = end
    except csv.Error:
        raise ValueError(
            f"row {done + 1} opens a quotation mark that is not properly closed, or has a cell of "
            f"over {csv.field_size_limit():,} characters. Mend the row, or check that the file "
            "is complete."
        ) from None


def _sample(lines: pa.Array) -> pa.Array:
    lines = lines.filter(pc.not_equal(trim(lines), ""))[:_SAMPLE_ROWS]
    sizes = np.cumsum(pc.binary_length(lines).to_numpy())
    return lines[: max(12, int(np.searchsorted(sizes, _SAMPLE_CHARACTERS)))]


def _merit(sample: pa.Array, separator: str, decimal: str | None) -> tuple[bool, bool, int]:
    """How well a separator explains the first rows.

    A wrong one glues numbers into words, or cuts them at their decimal commas, so it leaves fewer
    characters in cells that are numbers. It also seldom gives a header as wide as the data.
    """
    lines = (_spaced(sample) if separator == WHITE_SPACE else sample).to_pylist()
    try:
        rows = [[cell.strip() for cell in row] for row in _reader(lines, separator) if row]
    except csv.Error:
        return False, False, -1
    digits = [sum(len(cell) for cell in row if is_number(cell)) for row in rows]
    data_widths = [len(row) for row, count in zip(rows, digits, strict=True) if count]
    width = max(Counter(data_widths or map(len, rows)).items(), key=_by_count, default=(0, 0))[0]
    if width < 2 and separator != _ONE_COLUMN:
        return False, False, -1
    header_widths = {len(row) for row, count in zip(rows, digits, strict=True) if not count}
    if separator == _ONE_COLUMN and decimal != "," and not _has_plain_name(rows):
        return False, False, 0
    deliberate = separator not in (WHITE_SPACE, _ONE_COLUMN, decimal) and bool(data_widths)
    return (
        deliberate and width in header_widths,
        bool(data_widths) and bool({width, width - 1} & header_widths),
        sum(digits),
    )


def _has_plain_name(rows: list[list[str]]) -> bool:
    """Only under a name with no comma in it can 1,5 be one number and not two."""
    names = list(itertools.takewhile(lambda cell: not is_number(cell), (row[0] for row in rows)))
    return bool(names) and "," not in names[-1]


def _by_count(item: tuple[int, int]) -> tuple[int, int]:
    width, count = item
    return count, width
