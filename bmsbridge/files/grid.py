"""The cells of a text file or worksheet, before anything is known of their meaning."""

import itertools
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bmsbridge.files.limits import check_size

TEXT = pa.large_string()
_PIECE = 1 << 18
_PADDING = " \t\r\n\u00a0\u2009\u202f\u3000\u200b\ufeff"


def _bytes(cells: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """All the cells' text at once, which is much faster to search, and the cells' edges."""
    _, offsets, text = cells.buffers()
    edges = np.frombuffer(offsets, np.int64)[cells.offset :][: len(cells) + 1]
    return np.frombuffer(text or b"", np.int8)[edges[0] : edges[-1]], edges


def _pieces(text: np.ndarray) -> Iterator[np.ndarray]:
    """Short enough to stay in the processor's cache."""
    return (text[start : start + _PIECE] for start in range(0, len(text), _PIECE))


def contains(cells: pa.Array, marks: str) -> bool:
    pieces = _pieces(_bytes(cells)[0].view(np.uint8))
    return any((piece == ord(mark)).any() for piece in pieces for mark in marks)


def places_of(codes: np.ndarray, mark: str) -> np.ndarray:
    """Several times faster than the methods of ``bytes``."""
    found = (np.flatnonzero(piece == ord(mark)) for piece in _pieces(codes))
    return np.concatenate([places + number * _PIECE for number, places in enumerate(found)])


def count_of(codes: np.ndarray, mark: str) -> int:
    return sum(int(np.count_nonzero(piece == ord(mark))) for piece in _pieces(codes))


def ends_in_digit(cells: pa.Array) -> np.ndarray:
    text, edges = _bytes(cells)
    last = text.take(edges[1:] - (edges[0] + 1), mode="clip") if text.size else edges[1:] * 0
    return (last >= ord("0")) & (last <= ord("9")) & (edges[1:] > edges[:-1])


def with_points(cells: pa.Array) -> pa.Array:
    """Points for commas, in place of Arrow's replace_substring, which is many times slower."""
    *layout, text = cells.buffers()
    codes = np.frombuffer(text or b"", np.uint8)
    swapped = pa.py_buffer(codes + (codes == ord(",")) * np.uint8(ord(".") - ord(",")))
    return pa.Array.from_buffers(TEXT, len(cells), [*layout, swapped], offset=cells.offset)


def trim(cells: pa.Array) -> pa.Array:
    # As signed bytes, all padding is at most a space. Most tables have none to trim.
    padded = _bytes(cells)[0].min(initial=127) <= ord(" ")
    return pc.utf8_trim(cells, _PADDING) if padded else cells


def flags(mask: pa.Array) -> np.ndarray:
    return mask.fill_null(False).to_numpy(zero_copy_only=False)


def matching(cells: pa.Array, pattern: str) -> np.ndarray:
    return flags(pc.match_substring_regex(cells, f"^(?:{pattern})$"))


def without(cells: pa.Array, dropped: pa.Array | np.ndarray) -> pa.Array:
    return pc.if_else(dropped, pa.scalar(None, cells.type), cells)


def hiding(cells: pa.Array, hidden: np.ndarray) -> pa.Array:
    """`without` for cells that have no nulls. With no copy, `contains` still finds their text."""
    shown = np.packbits(np.r_[np.ones(cells.offset, bool), ~hidden], bitorder="little")
    buffers = [pa.py_buffer(shown), *cells.buffers()[1:]]
    return pa.Array.from_buffers(TEXT, len(cells), buffers, offset=cells.offset)


def gather(rows: Iterable[Sequence[str]]) -> pa.Table:
    """Rows as columns named by position, with nulls where a row is short."""
    parts, count, size = [], 0, 0
    # A few rows at a time, as Python's strings take many times the room of Arrow's.
    for batch in itertools.batched(rows, 2000, strict=False):
        count, size = count + len(batch), size + sum(map(len, itertools.chain(*batch)))
        check_size(size=size, rows=count, columns=max(map(len, batch)))
        columns = itertools.zip_longest(*(row or [""] for row in batch))
        parts.append(pa.table({str(at): pa.array(cells, TEXT) for at, cells in enumerate(columns)}))
    return pa.concat_tables(parts or [pa.table({})], promote_options="default")


class Grid:
    """The rows that are neither empty nor skipped, as trimmed text.

    Attributes
    ----------
    numbers
        Each row's number in the file, from 1.
    lengths, extents
        Each row's count of cells, with and without the empty ones at its end.
    ragged
        Whether a row may leave out its last cells, as in a worksheet.
    follows_gap
        Whether a row was left out just before each row.
    """

    def __init__(self, table: pa.Table, skipped: list[int], *, ragged: bool) -> None:
        check_size(rows=table.num_rows, columns=table.num_columns)
        columns = [trim(column.combine_chunks()) for column in table.columns]
        lengths, extents = np.zeros((2, table.num_rows), np.int32)
        for count, cells in reversed(list(enumerate(columns, 1))):
            lengths += flags(cells.is_valid()) if cells.null_count else 1
            if not extents.all():
                extents[(extents == 0) & (np.diff(_bytes(cells)[1]) > 0)] = count
        kept = (extents > 0) & ~np.isin(np.arange(1, table.num_rows + 1), skipped)
        if not kept.any():
            raise ValueError("it is empty.")
        self.ragged, self.numbers = ragged, np.flatnonzero(kept) + 1
        self.lengths, self.extents = lengths[kept], extents[kept]
        self.follows_gap = np.r_[False, ~kept[:-1]][kept]
        self.columns = [(c if kept.all() else c.filter(kept)).fill_null("") for c in columns]

    def __len__(self) -> int:
        return len(self.numbers)

    def row(self, index: int) -> list[str]:
        """A row's cells, up to its last filled one."""
        cells = self.columns[: self.extents[index]]
        return [column[index].as_py() for column in cells]
