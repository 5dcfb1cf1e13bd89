"""The command ``replicate cma``."""

# `option` makes a field, which the linter cannot see.
# ruff: noqa: RUF009

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

import bmsbridge as bb
from bmsbridge.cli.census import years_kept
from bmsbridge.cli.groups import Group, given, option, refuse, with_groups
from bmsbridge.cli.options import Columns, Pair, Reading, ReadOptions
from bmsbridge.cli.output import Output, check_outputs, tell
from bmsbridge.cli.sources import number_or_name, read_columns


@dataclass(frozen=True)
class Table:
    """Figure 3's table."""

    data: str | None = option("A table, or - for standard input. Default: mtcars.", "FILE")
    response: str | None = option("The column to predict.", "COLUMN")
    count: str | None = option("Or predict the growth of these yearly counts.", "COLUMN")
    year: str | None = option("The years of --count. Default: year.", "COLUMN")
    covariates: list[str] | None = option("A candidate. Default: all.", "COLUMN", "--covariate")
    exclude: list[str] | None = option("Not a candidate.", "COLUMN")
    always: list[str] | None = option("In every model.", "COLUMN")
    categorical: list[str] | None = option("Its levels enter as a group.", "COLUMN")
    missing: Literal["error", "drop"] | None = option("Rows with gaps. Default: error.")
    sizes: list[int] | None = option("A training size. Default: about ten.", "N", "--size")
    title: str | None = option("Default: the file's name.", "TEXT")


@dataclass(frozen=True)
class Study:
    """The arguments of `bmsbridge.studies.replicate_cma`."""

    full: bool | None = option("Also run the whole grid. Repeat the command to resume.")
    engine: Literal["auto", "bms", "native"] | None = option("Default: bms, wherever it can.")
    g: str | None = option("BRIC (default), UIP, RIC, HQ, EBL, hyper, ZS or a number.", "PRIOR")
    theta: Pair | None = option("CMA's interval. Default: 0.05 0.95.", "LO HI")
    bma_theta: float | None = option("BMA's θ. Default: 0.5.", "P")
    repetitions: int | None = option("At each training size. Default: 30.", "N")
    test_points: int | None = option("Default: 100.", "N")
    draws: int | None = option("For each fit that has too many models to list.", "N")
    seed: int | None = option("Default: 0.", "N")
    n_jobs: int | None = option("Workers. Default: all, once the work proves long.", "N", "--jobs")
    progress: bool | None = option("Report the time left.", flag="--progress/--no-progress")


@with_groups
def replicate_cma(
    *,
    out: Annotated[str, typer.Option(metavar="DIR", help="The folder for figures and tables.")],
    study: Annotated[Study, Group("The experiments")],
    table: Annotated[Table, Group("Figure 3's table (repeat an option to give several)")],
    reading: ReadOptions,
) -> None:
    """Redo the figures of the paper on credal model averaging, and check its claims."""
    arguments = given(study) | _table_arguments(table, reading)
    if study.g is not None:
        arguments["g"] = number_or_name(study.g)
    names = ("claims", "figure*", "inclusion")
    replaced = [file for name in names for file in Path(out).expanduser().glob(f"{name}.csv")]
    check_outputs(replaced, [table.data])
    result = bb.studies.replicate_cma(out, **arguments)
    claims = result.claims.set_index(["source", "claim"])[["measured", "standard_error", "verdict"]]
    summary = result.summary()
    Output().write(
        {"claims": claims.round(4)},
        heading=summary.heading,
        closing=[*summary.verdict, f"The figures and their numbers are in {out}."],
    )


def _table_arguments(table: Table, reading: Reading) -> dict[str, Any]:
    arguments = {name: value for name, value in given(table).items() if name in ("sizes", "title")}
    if table.data is None:
        refuse(table, "name a table with --data first", but=tuple(arguments))
        refuse(reading, "name a table with --data first")
        return arguments
    if table.count is None and table.year is not None:
        raise ValueError("Leave out --year: it goes with --count.")
    if table.count is not None and table.response is not None:
        raise ValueError("Leave out --response: with --count, it is the growth rate.")
    if table.covariates and table.exclude:
        raise ValueError("Give either --covariate or --exclude, not both.")
    columns = Columns(
        response=table.response if table.count is None else "growth",
        covariates=table.covariates,
        exclude=table.exclude,
        always=table.always,
        categorical=table.categorical,
        missing=table.missing,
    )
    frame, roles = read_columns(table.data, reading, columns)
    if table.count is not None:
        years, frame = (
            len(frame),
            bb.datasets.census_growth(frame, table.count, table.year or "year"),
        )
        tell(years_kept(len(frame), years))
    title = None if table.data == "-" else Path(table.data).name
    return {"data": frame, "title": title} | roles | arguments
