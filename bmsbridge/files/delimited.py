"""From the bytes of a CSV, TSV or white-space separated file to a grid of cells."""

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

import charset_normalizer

from bmsbridge.files.grid import Grid
from bmsbridge.files.limits import check_size
from bmsbridge.files.spellings import is_number
from bmsbridge.files.wording import option

WHITE_SPACE = " "
_ONE_COLUMN = "\x1f"
# In order of preference: a comma also serves as a decimal mark, and spaces occur within text.
_SEPARATORS = ("\t", ";", "|", ",", _ONE_COLUMN, WHITE_SPACE)
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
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
    return text.lstrip("\ufeff").removesuffix("\x1a")


def split(text: str, separator: str | None, decimal: str | None) -> tuple[Grid, str]:
    """The cells of ``text``, and the separator that was used."""
    if hint := re.match(r'"?sep=(.)"?(?=[\r\n])', text):  # Excel's own way to name it
        separator, text = separator or hint[1], text[hint.end() :]
    check_size(rows=max(text.count("\n"), text.count("\r")) - 1)
    lines = io.StringIO(text, newline=None).readlines()
    if lines and not lines[-1].endswith("\n"):
        lines[-1] += "\n"
    if separator is None:
        sample = _sample(lines)
        separator = max(_SEPARATORS, key=lambda mark: _merit(sample, mark, decimal))
    if separator != WHITE_SPACE:
        check_size(cells=text.count(separator))
    quoted = {number for number, line in enumerate(lines[:_SAMPLE_ROWS], 1) if line[0] == '"'}
    return Grid(_records(lines, separator), ragged=False, quoted_rows=quoted), separator


def _reader(lines: list[str], separator: str, *, strict: bool = False) -> Any:
    source: Iterator[str] = iter(lines)
    if separator == WHITE_SPACE:
        # NumPy's savetxt puts "# " before the names; joined up, it is no column of its own.
        source = (
            re.sub(r"^# +", "#\u00a0", line.replace("\t", " ").strip(" \n")) + "\n"
            for line in lines
        )
    return csv.reader(source, delimiter=separator, skipinitialspace=True, strict=strict)


def _records(lines: list[str], separator: str) -> Iterator[tuple[int, list[str]]]:
    reader, done, cells_seen = _reader(lines, separator), 0, 0
    try:
        for cells in reader:
            end = reader.line_num
            if end > done + 1 or (cells and cells[-1].endswith("\n")):
                # A stray quotation mark would otherwise swallow the rows that follow it.
                list(_reader(lines[done:end], separator, strict=True))
            if separator == WHITE_SPACE:
                cells_seen += len(cells)
                check_size(cells=cells_seen)
            yield done + 1, cells
            done = end
    except csv.Error:
        raise ValueError(
            f"row {done + 1} opens a quotation mark that is not properly closed, or has a cell of "
            f"over {csv.field_size_limit():,} characters. Mend the row, or check that the file "
            "is complete."
        ) from None


def _sample(lines: list[str]) -> list[str]:
    sample, size = [], 0
    for line in itertools.islice(filter(str.strip, lines), _SAMPLE_ROWS):
        if size > _SAMPLE_CHARACTERS and len(sample) > 5:
            break
        sample.append(line)
        size += len(line)
    return sample


def _merit(sample: list[str], separator: str, decimal: str | None) -> tuple[bool, bool, int]:
    """How well a separator explains the first rows.

    A wrong one glues numbers into words, or cuts them at their decimal commas, so it leaves fewer
    characters in cells that are numbers. It also seldom gives a header as wide as the data.
    """
    try:
        rows = [[cell.strip() for cell in row] for row in _reader(sample, separator)]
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
