"""From a CSV, TSV or white-space separated file to its cells."""

import contextlib
import csv
import io
import itertools
import re
import statistics
from collections.abc import Iterable, Iterator

import pyarrow as pa
import pyarrow.csv
from bs4.dammit import UnicodeDammit

from bmsbridge.files.grid import TEXT, count_of, gather
from bmsbridge.files.limits import MOST_CELLS, check_size
from bmsbridge.files.spellings import is_number
from bmsbridge.files.wording import option

_WHITE_SPACE, _ONE_COLUMN = " ", "\x1f"
# In order of preference: a comma also serves as a decimal mark, and spaces occur within text.
_SEPARATORS = ("\t", ";", "|", ",", _ONE_COLUMN, _WHITE_SPACE)
_ENCODINGS = ["utf-8", "cp1252", "utf-16le", "utf-16be"]  # the last two by their byte-order mark
# A no-break space from a web page, unless it groups thousands.
_PASTED_SPACE = re.compile(r"(?<!\d)\xa0|\xa0(?!\d{3}(?!\d))")
_SAMPLE_ROWS = 100
_SAMPLE_CHARACTERS, _START = 100_000, 1_000_000


def decode(data: bytes, encoding: str | None) -> str:
    tried = encoding or "UTF-8, Windows-1252 or UTF-16 with a byte-order mark"
    with contextlib.suppress(LookupError, UnicodeError):
        if encoding:
            text: str | None = data.decode(encoding)
        else:
            found = UnicodeDammit(data, user_encodings=_ENCODINGS[:2])
            whole = not found.contains_replacement_characters
            known = whole and found.original_encoding in _ENCODINGS
            text = found.unicode_markup if known else None
        if text is not None and "\0" not in text:
            return text
    raise ValueError(
        f"it is not text in {tried}{', or it is damaged: it has NUL bytes' * (0 in data)}. Name "
        f"its encoding, as in {option('encoding', 'utf-16-le')}."
    )


def split(
    data: bytes | str, encoding: str | None, separator: str | None, decimal: str | None, top: int
) -> tuple[pa.Table, str]:
    """The cells, and their separator, which is judged from row ``top`` down."""
    if isinstance(data, bytes) and len(data) > _START and not encoding and data.isascii():
        # Arrow reads these bytes as they are, and two copies would cost as much as its work.
        mark, sample = _sampled(data[:_START].decode(), separator, decimal, top)
        plain = not (data.startswith((b"sep=", b'"sep=')) or data.endswith(b"\x1a") or 0 in data)
        if plain and (table := _regular(data, mark, sample)) is not None:
            return table, mark
    text = decode(data, encoding) if isinstance(data, bytes) else data
    text = text.lstrip("\ufeff").removesuffix("\x1a")
    if hint := re.match(r'"?sep=(.)"?(?=[\r\n])', text):  # Excel's own way to name it
        separator, text = separator or hint[1], text[hint.end() :]
    separator, sample = _sampled(text[:_START], separator, decimal, top)
    table = _regular(text.encode(), separator, sample) if len(text) >= _SAMPLE_CHARACTERS else None
    return gather(_records(text, separator)) if table is None else table, separator


def _sampled(
    text: str, separator: str | None, decimal: str | None, top: int
) -> tuple[str, list[str]]:
    start = io.StringIO(text, newline=None)
    sample = list(
        itertools.islice(filter(str.strip, itertools.islice(start, top - 1, None)), _SAMPLE_ROWS)
    )
    sample = sample[: max(12, _SAMPLE_CHARACTERS // max(map(len, sample), default=1))]
    return separator or max(_SEPARATORS, key=lambda mark: _merit(sample, mark, decimal)), sample


def _regular(data: bytes, separator: str, sample: list[str]) -> pa.Table | None:
    """Arrow's reader is many times faster than the csv module, but takes only regular files."""
    if separator == _WHITE_SPACE or not separator.isascii():
        return None
    if (quoted := b'"' in data) and (count_of(data, '"') % 2 or f'{separator} "'.encode() in data):
        return None
    names = [str(position) for position in range(len(next(_reader(sample, separator), [])))]
    lines = count_of(data, "\n") if quoted or len(data) > MOST_CELLS else 0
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
        lines = (line if " " in line else _PASTED_SPACE.sub(" ", line) for line in lines)
        # NumPy's savetxt puts "# " before the names; joined up, it is no column of its own.
        lines = (re.sub("^# +", "#\u00a0", line.replace("\t", " ").strip()) for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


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
