"""Reading a table, and preparing it. A field has the name of the library's argument."""

import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer
lazy import pandas as pd

import bmsbridge as bb
from bmsbridge.cli.groups import Group, option
from bmsbridge.files.joining import joined
from bmsbridge.files.remarks import UnreadColumnWarning

TableFile = Annotated[str, typer.Argument(metavar="FILE", help="A table, or - for standard input.")]
_BEFORE = "Before the fit"


class Reading(Group, panel="Reading the table", last=True):
    """The arguments of `bmsbridge.read_table`."""

    sheet: str | None = option("The workbook's sheet.", "NAME")
    encoding: str | None = option("If not UTF-8, UTF-16 or Windows-1252.", "NAME")
    separator: str | None = option("One character, tab or space.", "MARK")
    decimal: str | None = option("The decimal mark: a point or a comma.", "MARK")
    header_row: int | None = option("The row of names, counted from 1.", "N")
    text_columns: list[str] | None = option("Keep as it is written.", "COLUMN", "--text-column")
    number_columns: list[str] | None = option("Read as numbers.", "COLUMN", "--number-column")
    missing_codes: list[str] | None = option("Means missing, as -999.", "TEXT", "--missing-code")
    skip_rows: list[int] | None = option("Leave this row out.", "N", "--skip-row")
    keep_rows: list[int] | None = option("Is data, though like a total.", "N", "--keep-row")

    def read(self, file: str, also_text: Iterable[str] = ()) -> pd.DataFrame:
        """The table, with rows numbered from 1 unless it names them."""
        arguments = self.given()
        arguments["text_columns"] = [*(self.text_columns or ()), *also_text]
        # A column that was kept as text is refused, with the cause, if it is used.
        with warnings.catch_warnings(action="ignore", category=UnreadColumnWarning):
            frame = bb.read_table(file, **arguments)
        if frame.index.equals(pd.RangeIndex(len(frame))) and frame.index.name is None:
            frame.index += 1
        return frame.rename_axis("row") if frame.index.names == [None] else frame


class Preparing(Group):
    """What is done to the table once it is read."""

    join: list[str] | None = option(
        "Add its columns, matching rows on those in common.", "FILE", panel=_BEFORE
    )
    steps: list[str] | None = option(
        "Done in order: 'keep if n > 10', 'w = 1/se**2', 'last = lag(y)', 'winsorise y, se at 1%', "
        "'fill x with median', 'missing -999 in x', 'along year within site', 'drop x'.",
        "STEP",
        "--step",
        panel=_BEFORE,
    )

    def done(
        self, frame: pd.DataFrame, reading: Reading, along: Iterable[str] = ()
    ) -> pd.DataFrame:
        shared = Reading(decimal=reading.decimal, missing_codes=reading.missing_codes)
        for file in self.join or ():
            try:
                other = shared.read(file)
            except ValueError as error:
                raise ValueError(
                    f"{error} To give a joined file options of its own, first write it as CSV with "
                    "bmsbridge prepare."
                ) from error
            frame = joined(frame, other, Path(file).name)
        return bb.prepare(frame, along, self.steps) if self.steps else frame
