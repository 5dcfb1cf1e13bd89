"""The cells of a text file or worksheet, before anything is known of their meaning."""

import itertools
from collections.abc import Container, Iterable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bmsbridge.files.limits import check_size

_ROWS_AT_ONCE = 512
_PADDING = " \t\r\n\u00a0\u2009\u202f\u3000\u200b\ufeff"


def trim(cells: pa.Array) -> pa.Array:
    return pc.utf8_trim(cells, _PADDING)


def flags(mask: pa.Array) -> np.ndarray:
    return mask.to_numpy(zero_copy_only=False)


class Grid:
    """The rows that are not empty, as trimmed text.

    Attributes
    ----------
    numbers
        Each row's number in the file, from 1.
    lengths, extents
        Each row's count of cells, with and without the empty ones at its end.
    ragged
        Whether a row may leave out its last cells, as in a worksheet.
    quoted_rows
        Which of the first rows, by number, open with a quotation mark.
    follows_gap
        Whether an empty row came just before each row.
    """

    def __init__(
        self,
        rows: Iterable[tuple[int, Sequence[str]]],
        *,
        ragged: bool,
        quoted_rows: Container[int] = (),
    ) -> None:
        self.ragged, self.quoted_rows = ragged, quoted_rows
        chunks, numbers = [], []
        rows = iter(rows)
        # A few rows at a time, as Python's strings take many times the room of Arrow's.
        while batch := list(itertools.islice(rows, _ROWS_AT_ONCE)):
            numbers.append(np.array([number for number, _ in batch]))
            chunks.append(pa.array([cells for _, cells in batch], pa.list_(pa.large_string())))
        if not chunks:
            raise ValueError("it is empty.")
        lists = pa.concat_arrays(chunks)
        del chunks
        offsets = lists.offsets.to_numpy()
        self._cells = trim(lists.values)
        del lists
        filled = np.flatnonzero(flags(pc.not_equal(self._cells, "")))
        filled_before = np.searchsorted(filled, offsets)
        kept = np.diff(filled_before) > 0
        if not kept.any():
            raise ValueError("it is empty.")
        self.starts = offsets[:-1][kept]
        self.numbers = np.concatenate(numbers)[kept]
        self.lengths = np.diff(offsets)[kept]
        self.extents = filled[filled_before[1:][kept] - 1] - self.starts + 1
        self.follows_gap = np.r_[False, ~kept[:-1]][kept]
        check_size(rows=len(self), columns=int(self.extents.max()))

    def __len__(self) -> int:
        return len(self.starts)

    def row(self, index: int) -> list[str]:
        """A row's cells, up to its last filled one."""
        return self._cells.slice(self.starts[index], self.extents[index]).to_pylist()

    def column(self, position: int, rows: slice) -> pa.Array:
        absent = self.lengths[rows] <= position
        places = pa.array(self.starts[rows] + position, mask=absent)
        return self._cells.take(places).fill_null("")
