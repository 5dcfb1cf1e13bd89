"""From columns of text to numbers, truth values or words."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bmsbridge.files import spellings
from bmsbridge.files.grid import flags
from bmsbridge.files.wording import excerpt, option

_GLANCE = 100
_OTHER = {".": ",", ",": "."}
_MISSING_AMONG_NUMBERS = pa.array(sorted(spellings.MISSING_AMONG_NUMBERS), pa.large_string())
_MISSING_AMONG_WORDS = pa.array(spellings.MISSING_AMONG_WORDS, pa.large_string())


def _matching(cells: pa.Array, pattern: str) -> np.ndarray:
    return flags(pc.match_substring_regex(cells, f"^(?:{pattern})$").fill_null(False))


def _without(cells: pa.Array, dropped: Any) -> pa.Array:
    return pc.if_else(dropped, pa.scalar(None, cells.type), cells)


def _cast(cells: pa.Array) -> pa.Array | None:
    try:
        pc.cast(cells.slice(0, 16), pa.float64())  # a cast that fails is slow, so try a little
        return pc.cast(cells, pa.float64())
    except pa.ArrowInvalid:
        return None


@dataclass
class Column:
    """Trimmed cells and their row numbers. ``stored`` marks a worksheet's true numbers."""

    name: str
    cells: pa.Array
    rows: np.ndarray
    stored: np.ndarray | None = None

    def error(self, where: np.ndarray, problem: str) -> ValueError:
        first, others = int(where.argmax()), int(where.sum()) - 1
        more = f" (and {others:,} more)" if others else ""
        cell = excerpt(self.cells[first].as_py())
        return ValueError(f"row {self.rows[first]}, column {self.name!r}: {cell}{more} {problem}")

    @cached_property
    def present(self) -> pa.Array:
        """The cells, with nulls for those that would be missing among numbers."""
        return _without(self.cells, pc.is_in(pc.ascii_lower(self.cells), _MISSING_AMONG_NUMBERS))

    @cached_property
    def plain(self) -> pa.Array | None:
        """The numbers, if all are written as programs write them."""
        direct = _cast(self.cells)
        return _cast(self.present) if direct is None else direct

    @cached_property
    def plain_with_commas(self) -> pa.Array | None:
        """The numbers, if all are written like that but for a decimal comma."""
        if self.has(".") or not self.has(","):
            return None
        text = _replace(self.cells, ",", ".")
        return Column(self.name, text, self.rows).plain

    def has(self, mark: str) -> bool:
        """Whether any cell might contain ``mark``; faster than asking each."""
        return bool((np.frombuffer(self.cells.buffers()[2] or b"", np.uint8) == ord(mark)).any())

    @cached_property
    def written(self) -> pa.Array:
        return self.present if self.stored is None else _without(self.present, self.stored)

    @cached_property
    def valid(self) -> dict[str, np.ndarray]:
        """For each decimal mark, the written cells that are numbers under it."""
        return {mark: _matching(self.written, form) for mark, form in spellings.NUMBER_WITH.items()}

    def proves(self, mark: str) -> np.ndarray:
        return self.valid[mark] & ~self.valid[_OTHER[mark]]

    @cached_property
    def evident_marks(self) -> str:
        """The decimal marks that fit every cell, where that can be told without parsing each."""
        if self.plain is not None and not self.has("."):
            return ".,"
        stored = None if self.stored is None else self.stored[:_GLANCE]
        start = Column(self.name, self.cells[:_GLANCE], self.rows, stored)
        if self.plain is not None:
            return "." * bool(start.proves(".").any())
        return "," * bool(self.plain_with_commas is not None and start.proves(",").any())

    def shows(self, mark: str) -> bool:
        """Whether some cell is a number under this decimal mark only."""
        return self.evident_marks == mark if self.evident_marks else bool(self.proves(mark).any())

    def holds_numbers(self) -> bool:
        """Whether this is a column of numbers. One that is so only in part is refused."""
        if self.plain is not None or self.evident_marks:
            return True
        strays = flags(self.written.is_valid()) & ~self.valid["."] & ~self.valid[","]
        if not strays.any():
            return True
        if (errors := _matching(self.written, spellings.SPREADSHEET_ERROR)).any():
            raise self.error(
                errors, "is a spreadsheet's error. Mend the formula or empty the cell."
            )
        decorated = strays & _matching(self.written, spellings.DECORATED)
        words = strays & ~decorated
        distinct_words = len(self.present.filter(words).unique())
        distinct_others = len(self.present.filter(~words).drop_null().unique())
        # One word, however often it occurs among many numbers, is a code such as "censored".
        if 2 * words.sum() > len(self.cells) - self.present.null_count and (
            distinct_others <= 2 * distinct_words
        ):
            return False
        if decorated[strays.argmax()]:
            advice = "Write the number alone, without a unit or symbol."
        else:
            advice = "Correct it, write NA if it is missing, or delete a row that is not data."
        raise self.error(
            strays,
            f"is not a number, in a column of numbers. {advice} "
            f"If the column holds labels, pass {option('text_columns', [self.name])}.",
        )

    def numbers(self, mark: str) -> np.ndarray:
        """Integers if all are written as such, and otherwise the nearest floats."""
        text, values = self.cells, self.plain
        if mark == "," and self.evident_marks != ".,":
            values = self.plain_with_commas
        if values is None:
            text = self.written
            for group in _OTHER[mark] + spellings.GROUP_SPACES:
                text = _replace(text, group, "")
            for old, new in zip(mark + spellings.MINUS_SIGNS, ".--", strict=True):
                text = _replace(text, old, new)
            text = pc.coalesce(text, self.present)
            values = pc.cast(text, pa.float64())
        floats = values.to_numpy(zero_copy_only=False, writable=True)
        if (floats == np.trunc(floats)).all():
            try:
                return pc.cast(pc.ascii_ltrim(text, "+"), pa.int64()).to_numpy().copy()
            except pa.ArrowInvalid:
                pass
        return floats

    def words(self) -> Any:
        lower = pc.ascii_lower(self.present)
        if set(lower.drop_null().unique().slice(0, 3).to_pylist()) <= {"true", "false"}:
            truth = pc.equal(lower, "true")
            return flags(pc.cast(truth, pa.float64()) if truth.null_count else truth).copy()
        return _without(self.cells, pc.is_in(self.cells, _MISSING_AMONG_WORDS)).to_pandas()

    def verbatim(self) -> pd.Series:
        return _without(self.cells, pc.equal(self.cells, "")).to_pandas()

    def labels(self) -> pd.Index:
        """The column as row names: whole numbers if all are, and otherwise the text as it is."""
        if _matching(self.cells, "0|-?[1-9][0-9]{0,17}").all():
            return pd.Index(pc.cast(self.cells, pa.int64()).to_numpy())
        return pd.Index(self.cells.to_pandas())


def _replace(text: pa.Array, old: str, new: str) -> pa.Array:
    return text if old == new else pc.replace_substring(text, old, new)


def convert(columns: list[Column], decimal: str | None, *, semicolons: bool) -> dict[str, Any]:
    """Each column's values, by name.

    ``semicolons`` says that they separate the cells, as they do where 1.234 is over a thousand.
    """
    numeric = [column for column in columns if column.holds_numbers()]
    if decimal != "," and not semicolons and all(column.plain is not None for column in numeric):
        marks = dict.fromkeys((column.name for column in numeric), ".")
    elif decimal is not None:
        marks = {column.name: _checked_mark(column, decimal) for column in numeric}
    else:
        proven = {mark for mark in _OTHER if any(each.shows(mark) for each in numeric)}
        marks = {column.name: _inferred_mark(column, proven, semicolons) for column in numeric}
    return {
        column.name: column.numbers(marks[column.name]) if column.name in marks else column.words()
        for column in columns
    }


def _checked_mark(column: Column, mark: str) -> str:
    if column.shows(_OTHER[mark]):
        raise column.error(
            column.proves(_OTHER[mark]), f"is not a number under {option('decimal', mark)}."
        )
    return mark


def _inferred_mark(column: Column, proven: set[str], semicolons: bool) -> str:
    """The column's own decimal mark, else the file's. Thousands are never assumed."""
    if column.evident_marks:
        return column.evident_marks[0]
    own = [mark for mark in _OTHER if column.proves(mark).any()]
    if len(own) == 2:
        rarer = min(own, key=lambda mark: column.proves(mark).sum())
        raise column.error(
            column.proves(rarer),
            f"has {rarer!r} as its decimal mark, but others in the column have "
            f"{_OTHER[rarer]!r}. Use one of them throughout.",
        )
    known = own or list(proven) or ([] if semicolons else ["."])
    mark = known[0] if len(known) == 1 else None
    either = column.valid["."] & column.valid[","]
    for doubtful in _OTHER[mark] if mark else _OTHER:
        has_it = flags(pc.match_substring(column.cells, doubtful))
        grouped = bool(own) and (has_it & ~either & column.valid[own[0]]).any()
        if (has_it & either).any() and not grouped:
            raise column.error(
                has_it & either,
                f"is ambiguous: {doubtful!r} could mark decimals or thousands. Pass "
                f"{option('decimal', doubtful)} for decimals or "
                f"{option('decimal', _OTHER[doubtful])} for thousands.",
            )
    return mark or "."
