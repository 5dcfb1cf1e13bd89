"""The commands ``fit``, ``predict`` and ``report``."""

import contextlib
import dataclasses
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import bmsbridge as bb
from bmsbridge import checks
from bmsbridge.cli import sources
from bmsbridge.cli.groups import given, with_groups
from bmsbridge.cli.options import (
    ColumnOptions,
    Columns,
    IntervalOptions,
    Intervals,
    NewReadOptions,
    OutputOptions,
    PriorOptions,
    Priors,
    Reading,
    ReadOptions,
    Searching,
    SearchOptions,
)
from bmsbridge.cli.output import check_outputs, tell

if TYPE_CHECKING:
    import pandas as pd

_FITS = "a saved bmsbridge fit, or a BMS fit in a trusted .rds or .RData file"
Source = Annotated[
    str, typer.Argument(metavar="FILE", help=f"A table (- for standard input), {_FITS}.")
]
New = Annotated[
    str | None,
    typer.Option("--predict", metavar="NEW", help="Rows to predict.", rich_help_panel="Output"),
]
Save = Annotated[
    str | None,
    typer.Option(metavar="FILE", help="Save the fit, without its rows.", rich_help_panel="Output"),
]


@with_groups
def fit(
    file: Source,
    *,
    columns: ColumnOptions,
    priors: PriorOptions,
    new_file: New = None,
    output: OutputOptions,
    intervals: IntervalOptions,
    save: Save = None,
    searching: SearchOptions,
    reading: ReadOptions,
    new_reading: NewReadOptions,
) -> None:
    """Average over every model, and bound each result over an interval of priors."""
    output.check([file, new_file], [save, searching.checkpoint])
    _check_intervals(intervals, predicting=new_file is not None)
    cma, new = _analyse(file, reading, columns, searching, priors, new_file, new_reading, save)
    from bmsbridge.cli.results import write_results

    write_results(cma, new, intervals, output, covariates=True)


@with_groups
def predict(
    saved: Annotated[str, typer.Argument(metavar="SAVED", help=f"{_FITS[0].upper()}{_FITS[1:]}.")],
    new_file: Annotated[
        str, typer.Argument(metavar="NEW", help="Rows to predict, or - for standard input.")
    ],
    *,
    row_label: Annotated[str | None, typer.Option(metavar="COLUMN", help="Names the rows.")] = None,
    name: Annotated[
        str | None, typer.Option("--object", metavar="NAME", help="Which fit in an .RData file.")
    ] = None,
    priors: PriorOptions,
    output: OutputOptions,
    intervals: IntervalOptions,
    reading: ReadOptions,
) -> None:
    """Predict from a saved fit, with bounds over an interval of priors."""
    output.check([saved, new_file])
    _check_intervals(intervals, predicting=True)
    arguments = sources.prior_arguments(priors)
    if not sources.is_fit(saved):
        problem = "is not a saved fit" if Path(saved).exists() else "does not exist"
        raise ValueError(f"{saved} {problem}. Make one with: bmsbridge fit FILE --save SAVED")
    fitted = sources.open_fit(saved, Reading(), Columns(name=name), Searching(), priors)
    new = sources.read_new(new_file, reading, row_label, fitted=fitted)
    from bmsbridge.cli.results import write_results

    write_results(fitted.cma(**arguments), new, intervals, output, covariates=False)


@with_groups
def report(
    file: Source,
    *,
    columns: ColumnOptions,
    priors: PriorOptions,
    out: Annotated[
        str, typer.Option(metavar="FILE", help="The .html page to write.", rich_help_panel="Output")
    ],
    title: Annotated[
        str | None, typer.Option(metavar="TEXT", help="The page's title.", rich_help_panel="Output")
    ] = None,
    new_file: New = None,
    save: Save = None,
    searching: SearchOptions,
    reading: ReadOptions,
    new_reading: NewReadOptions,
) -> None:
    """Write one self-contained page with the verdict, tables, plots and methods."""
    check_outputs([out, save, searching.checkpoint], [file, new_file])
    if Path(out).suffix.lower() not in (".html", ".htm"):
        raise ValueError(f"The report is a web page, so end --out {out} in .html.")
    cma, new = _analyse(file, reading, columns, searching, priors, new_file, new_reading, save)
    bb.write_report(cma.fit, out, cma=cma, new=new, title=title)
    tell(*cma.fit.describe(), f"Wrote {out}.")


def _check_intervals(intervals: Intervals, *, predicting: bool) -> None:
    if intervals.level is not None:
        checks.number("level", intervals.level, 0, 1, strict=True)
    if intervals.kind and not (predicting and intervals.level):
        raise ValueError("Leave out --kind: it is for predictions with --level.")


def _analyse(
    file: str,
    reading: Reading,
    columns: Columns,
    searching: Searching,
    priors: Priors,
    new_file: str | None,
    new_reading: Reading,
    save: str | None,
) -> tuple["bb.CMA", "pd.DataFrame | None"]:
    """Whatever can be checked or read is, before the search."""
    arguments, new = sources.prior_arguments(priors), None
    if new_file == file == "-":
        raise ValueError("Standard input holds one table. Give the other as a file.")
    if new_file is None and given(new_reading):
        raise ValueError("The options --predict-... are for the table given with --predict.")
    if sources.is_fit(file):
        if columns.row_label is not None and new_file is None:
            raise ValueError(f"Leave out --row-label: {file} is a fit, and there is no --predict.")
    elif new_file is not None:
        shared = dataclasses.replace(new_reading, decimal=new_reading.decimal or reading.decimal)
        text = [*(reading.text_columns or ()), *sources.set_aside(columns)]
        with _as_predict_options():
            new = sources.read_new(new_file, shared, columns.row_label, text=text)
    fitted = sources.open_fit(file, reading, columns, searching, priors)
    if save is not None:
        fitted.save(save)  # first, so that a mistake found below does not cost the search
    if new_file is not None and new is None:
        with _as_predict_options():
            new = sources.read_new(new_file, new_reading, columns.row_label, fitted=fitted)
    return fitted.cma(**arguments), new


@contextlib.contextmanager
def _as_predict_options() -> Iterator[None]:
    """Make the reader's advice name the options of the second table."""
    try:
        yield
    except ValueError as error:
        raise ValueError(str(error).replace(" (--", " (--predict-")) from error
