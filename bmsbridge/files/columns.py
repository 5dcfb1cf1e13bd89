"""From columns of text to numbers, truth values or words."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bmsbridge.files import spellings
from bmsbridge.files.grid import (
    contains,
    ends_in_digit,
    flags,
    hiding,
    matching,
    with_points,
    without,
)
from bmsbridge.files.wording import excerpt, option

_GLANCE = 100
_MOST_CODES = 10
_CLASS = r"[0-9.]+ ?[-–] ?[0-9.]+\pL*"  # as in a column of <25, 25-29 and >35
_OTHER = {".": ",", ",": "."}
_MISSING_AMONG_NUMBERS = pa.array(sorted(spellings.MISSING_AMONG_NUMBERS))


def _cast(cells: pa.Array, kind: str = "float64") -> pa.Array | None:
    if kind == "int64" and contains(cells, "xX"):  # Arrow would take 0x10 for 16
        return None
    try:
        pc.cast(cells[:_GLANCE], kind)  # a cast that fails is slow, so try a little
        return pc.cast(cells, kind)
    except pa.ArrowInvalid:
        return None


@dataclass
class Column:
    """Trimmed cells and their row numbers. ``stored`` marks a worksheet's true numbers."""

    name: str
    cells: pa.Array
    rows: np.ndarray
    stored: np.ndarray

    def __getitem__(self, rows: np.ndarray) -> Column:
        return Column(self.name, self.cells.take(rows), self.rows[rows], self.stored[rows])

    def problem(self, where: np.ndarray, text: str) -> str:
        first, others = int(where.argmax()), int(where.sum()) - 1
        more = f" (and {others:,} more)" if others else ""
        cell = excerpt(self.cells[first].as_py())
        return f"row {self.rows[first]}, column {self.name!r}: {cell}{more} {text}"

    @cached_property
    def present(self) -> pa.Array:
        """The cells, with nulls for those that would be missing among numbers."""
        missing = ~ends_in_digit(self.cells)  # which spares most cells the look-up
        spelled = pc.ascii_lower(self.cells.take(places := np.flatnonzero(missing)))
        missing[places] = flags(pc.is_in(spelled, _MISSING_AMONG_NUMBERS))
        return hiding(self.cells, missing) if missing.any() else self.cells

    @cached_property
    def signs(self) -> str:
        """Which of the point and the comma occur."""
        return "".join(sign for sign in _OTHER if contains(self.cells, sign))

    @cached_property
    def plain(self) -> pa.Array | None:
        """The numbers, if all are written as programs write them, with either decimal mark."""
        if "," in self.signs:
            if "." in self.signs:
                return None
            return _cast(with_points(self.cells)) or _cast(with_points(self.present))
        kind = "float64" if self.signs else "int64"
        return _cast(self.cells, kind) or _cast(self.present, kind) or _cast(self.present)

    @cached_property
    def valid(self) -> dict[str, np.ndarray]:
        """For each decimal mark, the written cells that are numbers under it."""
        forms = spellings.NUMBER_WITH.items()
        return {mark: matching(self.present, form) & ~self.stored for mark, form in forms}

    def proves(self, mark: str) -> np.ndarray:
        return self.valid[mark] & ~self.valid[_OTHER[mark]]

    @cached_property
    def marks(self) -> list[str]:
        """The decimal marks under which alone some cell is a number."""
        if self.plain is not None:
            if not self.signs:
                return []
            if len(self.rows) > _GLANCE and (early := self[np.arange(_GLANCE)].marks):
                return early
        return [mark for mark in _OTHER if self.proves(mark).any()]

    @cached_property
    def strays(self) -> np.ndarray:
        """The cells that are neither numbers nor missing."""
        return flags(self.present.is_valid()) & ~(self.stored | self.valid["."] | self.valid[","])

    def holds_numbers(self) -> bool:
        if self.plain is not None:
            return True
        if not contains(self.cells, "0123456789#\xef"):  # full-width digits open with that byte
            return False
        if not self.strays.any():
            return True
        if (
            self.strays.sum() == len(self.present.drop_null())
            and matching(self.cells, _CLASS).any()
        ):
            return False
        words = self.strays & ~matching(self.present, spellings.NOT_QUITE_A_NUMBER)
        others = self.present.filter(~words).drop_null()
        # One word, however often it occurs among many numbers, is a code such as "censored".
        return words.sum() <= len(others) or (
            len(others) > 0 and len(others.unique()) > 2 * len(self.cells.filter(words).unique())
        )

    def numbers(self, mark: str) -> np.ndarray:
        """Integers if all are written as such, and otherwise the nearest floats. Strays are NaN."""
        values = self.plain
        if values is None or _OTHER[mark] in self.signs:
            text = without(self.present, ~self.valid[mark])
            text = pc.replace_substring_regex(text, f"[{_OTHER[mark]}{spellings.GROUP_SPACES}]", "")
            text = pc.replace_substring_regex(text, f"[{spellings.MINUS_SIGNS}]", "-")
            text = pc.if_else(self.stored, self.present, with_points(text))
            values = _cast(text, "int64") or pc.cast(text, pa.float64())
        if values.offset or not len(values) or (values.null_count and values.type == pa.int64()):
            return values.to_numpy(zero_copy_only=False, writable=True)
        # Arrow would make a copy for the caller to write to, and nothing else holds these.
        numbers = np.frombuffer(values.buffers()[1], values.type.to_pandas_dtype(), len(values))
        if values.null_count:
            numbers[flags(values.is_null())] = np.nan
        return numbers

    def words(self) -> Any:
        if matching(self.cells[:_GLANCE], "(?i:true|false)").any() or not self.present[0].is_valid:
            lower = pc.ascii_lower(self.present)
            if set(lower.drop_null().unique()[:3].to_pylist()) <= {"true", "false"}:
                truth = pc.equal(lower, "true")
                return np.array(truth.cast(pa.float64()) if truth.null_count else truth)
        return self.text(spellings.MISSING_AMONG_WORDS)

    def text(self, missing: tuple[str, ...] = ("",)) -> pd.Series:
        absent = pc.is_in(self.cells, pa.array(missing))
        return (without(self.cells, absent) if absent.true_count else self.cells).to_pandas()


def usual_mark(columns: list[Column], *, semicolons: bool) -> str | None:
    """The file's decimal mark, if it has just one. With semicolons, 1.234 may be over 1000."""
    if any("," in column.marks for column in columns if "," in column.signs):
        return None if any("." in column.marks for column in columns) else ","
    return None if semicolons and not any("." in column.marks for column in columns) else "."


def read_numbers(
    column: Column, usual: str | None, decimal: str | None
) -> tuple[np.ndarray, str | None]:
    """The likeliest numbers, and why they cannot be relied on, if so."""
    simple = column.plain is not None and "," not in column.signs
    own = [] if simple and (decimal or usual) == "." else column.marks
    mark = own[0] if own else decimal or usual or "."
    values = column.numbers(mark)
    if column.plain is None and column.strays.any():
        return values, _stray_problem(column)
    if len(own) == 2:
        rarer = min(own, key=lambda mark: column.proves(mark).sum())
        return values, column.problem(
            column.proves(rarer),
            f"has {rarer!r} as its decimal mark, but others in the column have "
            f"{_OTHER[rarer]!r}. Use one of them throughout.",
        )
    for sign in _OTHER:
        if decimal == mark or sign not in column.signs:
            continue
        if sign == mark and (own or (usual and not _among_hundreds(column, values, sign))):
            continue
        has_it = flags(pc.match_substring(column.cells, sign)) & ~column.stored
        either = has_it & column.valid["."] & column.valid[","]
        # Thousands are never assumed, but a cell such as 1,234.5 shows them.
        if either.any() and (either == has_it).all():
            return values, column.problem(
                either,
                f"is ambiguous: {sign!r} could mark decimals or thousands. Pass "
                f"{option('decimal', sign)} for decimals or "
                f"{option('decimal', _OTHER[sign])} for thousands.",
            )
    return values, None


def _among_hundreds(column: Column, values: np.ndarray, mark: str) -> bool:
    """Whether numbers such as 1.020 would lie nearer the column's whole numbers as thousands."""
    if len(values) > _GLANCE and mark in column[np.arange(_GLANCE)].marks:  # spares a long look
        return False
    marked = flags(pc.match_substring(column.cells, mark))
    whole, others = abs(values[~marked & (abs(values) > 0)]), abs(values[marked])
    return whole.size > 0 and others.min() >= 1 and whole.max() > 30 * others.min()


def _stray_problem(column: Column) -> str:
    spelled = column.cells.filter(column.strays).unique()
    if spellings.UNCALCULATED in spelled.to_pylist():
        remedy = "It is a formula with no stored result: open the workbook, and save it"
    elif not undecorated(column).strays.any():
        remedy = f"To read its number alone, pass {option('number_columns', [column.name])}"
    elif len(spelled) <= _MOST_CODES:
        remedy = (
            f"If it stands for a missing value, pass {option('missing_codes', spelled.to_pylist())}"
        )
    else:
        remedy = "Correct them, or leave the column out"
    return column.problem(
        column.strays,
        f"is not a number, in a column of numbers. {remedy}. If the column holds labels, "
        "name it in categorical=.",
    )


def undecorated(column: Column) -> Column:
    """Without its unit or symbol, if it has only one, and with -5 for an accountant's (5) or 5-."""
    cells = pc.utf8_normalize(column.cells, "NFKC")  # for full-width digits
    cells = pc.replace_substring_regex(cells, r"^\((.*[0-9])\)$|^(.*[0-9])-$", r"-\1\2")
    pattern = f"^{spellings.WITH_UNIT}$"
    units = pc.replace_substring_regex(cells.filter(matching(cells, pattern)), pattern, r"\2\4")
    if len(set(units.unique().to_pylist()) - {""}) == 1:
        cells = pc.replace_substring_regex(cells, pattern, r"\1\3")
    return Column(column.name, cells, column.rows, column.stored)


def merged_codes(column: Column, values: np.ndarray) -> list[str]:
    """Two spellings of one number, such as 01 and 1 or 2.1 and 2.10, if the column has any."""
    start = column.cells[:1000]
    if len(start.unique()) > 500 and not matching(start, "0[0-9]+").any():  # measurements
        return []
    if values.dtype.kind == "i" and not values[flags(pc.starts_with(column.cells, "0"))].any():
        return []
    distinct = pc.dictionary_encode(column.cells)
    numbers = np.empty(len(distinct.dictionary), values.dtype)
    numbers[distinct.indices] = values
    if len(np.unique(numbers)) == len(numbers):
        return []
    spelled = pc.replace_substring_regex(distinct.dictionary, r"^\+|[.,]0*$", "")
    codes = pd.Series(numbers, spelled.to_pandas()).dropna()
    codes = codes[~codes.index.duplicated()]
    clashes = codes[codes.duplicated(keep=False)].sort_values(kind="stable")
    padded = clashes[clashes.index.str.match("0[0-9]")]
    return clashes.index[clashes == padded.iloc[0] if len(padded) else slice(2)].tolist()[:2]
