"""From an xlsx workbook to a grid of cells."""

import contextlib
import datetime
import io
import itertools
import re
import warnings
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import openpyxl
from openpyxl.utils import column_index_from_string, get_column_letter
from openpyxl.utils.escape import unescape

from bmsbridge.checks import listing, suggestion
from bmsbridge.files.grid import Grid, gather
from bmsbridge.files.limits import check_size
from bmsbridge.files.names import match_name
from bmsbridge.files.spellings import is_number
from bmsbridge.files.wording import option

_SAMPLE_ROWS = 100
_LAST_ROW = 1_048_576
_MERGED = re.compile(rb'mergeCell ref="([A-Z]{1,3})([0-9]+):\1([0-9]+)"')


def read_sheet(data: bytes, sheet: str | None) -> tuple[Grid, dict[int, list[int]]]:
    """A sheet's cells and, for each column, the numbers of the rows where it holds text."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        # zipfile never unpacks more than a member declares.
        check_size(size=sum(member.file_size for member in archive.infolist()))
        if "xl/workbook.xml" not in archive.namelist():
            raise ValueError(
                "it is a zip archive, but no xlsx workbook. Unpack it, or save it as xlsx or CSV."
            )
        uncalculated = re.search(rb'fullCalcOnLoad="(1|true)"', archive.read("xl/workbook.xml"))
    texts: dict[int, list[int]] = defaultdict(list)
    with _opened(data, values=False) as book:
        chosen = _choose(book, sheet)
        rows = _with_results(data, chosen, placeholders=uncalculated is not None)
        return Grid(*gather(_as_text(_unmerged(rows, chosen), texts)), ragged=True), texts


@contextlib.contextmanager
def _opened(data: bytes, *, values: bool) -> Iterator[Any]:
    with warnings.catch_warnings():
        # These are about styles and extensions that would be lost on saving.
        warnings.filterwarnings("ignore", category=UserWarning, module="openpyxl")
        book = openpyxl.load_workbook(
            io.BytesIO(data), read_only=True, data_only=values, keep_links=False
        )
        with contextlib.closing(book):
            for sheet in book.worksheets:
                sheet.reset_dimensions()  # some programs declare too few rows
            yield book


def _choose(book: Any, name: str | None) -> Any:
    sheets = {sheet.title: sheet for sheet in book.worksheets}
    if name is not None:
        if (title := match_name(name, sheets)) is None:
            raise ValueError(f"it has no sheet called {name!r}. {suggestion(name, sheets)}")
        return sheets[title]
    promise = {
        title: _promise(sheet) for title, sheet in sheets.items() if sheet.sheet_state == "visible"
    }
    most = max(promise.values(), default=0)
    best = [title for title in promise if promise[title] == most]
    if not most:
        raise ValueError("it is empty.")
    if len(best) > 1:
        raise ValueError(
            f"several sheets hold tables: {listing(best)}. "
            f"Choose one, as in {option('sheet', best[0])}."
        )
    return sheets[best[0]]


def _promise(sheet: Any) -> int:
    """0 for an empty sheet, 1 for one of words, and 2 for one with rows of numbers or formulas."""
    rows = [
        [str(value) for value in row if value is not None]
        for row in itertools.islice(sheet.iter_rows(values_only=True), _SAMPLE_ROWS)
    ]
    numeric = sum(any(is_number(cell) or cell[:1] == "=" for cell in row) for row in rows)
    return 2 if numeric > 1 else int(any(rows))


def _with_results(data: bytes, sheet: Any, *, placeholders: bool) -> Iterator[list[Any]]:
    """Each row's values, with the stored result in place of each formula.

    openpyxl gives formulas or results, never both, so a formula brings on a second reading.
    """
    with contextlib.ExitStack() as stack:
        results, passed = None, 0
        only_zeros, first_formula = placeholders, None
        for number, row in enumerate(sheet.iter_rows(), 1):
            if number > _LAST_ROW:
                raise ValueError(f"it has more than the {_LAST_ROW:,} rows that a sheet can hold.")
            values = [cell.value for cell in row]
            for position in [place for place, cell in enumerate(row) if cell.data_type == "f"]:
                if results is None:
                    results = stack.enter_context(_opened(data, values=True))[sheet.title].rows
                if passed < number:
                    stored = next(itertools.islice(results, number - passed - 1, None))
                    passed = number
                result = stored[position]
                if result.value is None and result.data_type != "str":
                    raise _no_result(number, position)
                values[position] = result.value
                only_zeros = only_zeros and result.value == 0
                first_formula = first_formula or (number, position)
            yield values
        # Some libraries store 0 for every formula and ask the spreadsheet to recalculate.
        if first_formula and only_zeros:
            raise _no_result(*first_formula)


def _unmerged(rows: Iterator[list[Any]], sheet: Any) -> Iterator[list[Any]]:
    """Repeat a cell that is merged down a column in each row that it spans."""
    spans = defaultdict(list)
    with sheet._get_source() as source:  # openpyxl's fast mode skips merged ranges
        for letter, top, bottom in _MERGED.findall(source.read()):
            spans[int(top)].append((column_index_from_string(letter.decode()) - 1, int(bottom)))
    carried: dict[int, tuple[Any, int]] = {}
    for number, values in enumerate(rows, 1):
        carried = {position: span for position, span in carried.items() if span[1] >= number}
        for position, (value, _) in carried.items():
            values += [None] * (position + 1 - len(values))
            values[position] = value
        for position, bottom in spans.get(number, ()):
            if position < len(values):
                carried[position] = values[position], bottom
        yield values


def _no_result(number: int, position: int) -> ValueError:
    return ValueError(
        f"row {number}, column {get_column_letter(position + 1)} holds a formula with no stored "
        "result. Open the workbook in a spreadsheet program, recalculate and save it."
    )


def _as_text(
    rows: Iterator[list[Any]], texts: dict[int, list[int]]
) -> Iterator[tuple[int, list[str]]]:
    size = count = 0
    for number, values in enumerate(rows, 1):
        cells = []
        for position, value in enumerate(values):
            if value is None:
                cells.append("")
            elif type(value) in (int, float):
                cells.append(repr(value))
            else:
                cells.append(_spelled(value))
                texts[position].append(number)
                size += len(cells[-1])
        # A small file can repeat one long string, or put each row's one cell far to the right.
        count += len(cells)
        check_size(size=size, cells=count)
        yield number, cells


def _spelled(value: Any) -> str:
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        value = value.date()
    return str(value).upper() if isinstance(value, bool) else unescape(str(value))
