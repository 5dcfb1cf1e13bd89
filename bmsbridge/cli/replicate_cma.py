"""The command ``replicate cma``."""

from pathlib import Path
from typing import Any, Literal

import bmsbridge as bb
from bmsbridge.cli.census import years_kept
from bmsbridge.cli.columns import Columns
from bmsbridge.cli.groups import REQUIRED, Group, option
from bmsbridge.cli.output import Output, check_outputs, tell
from bmsbridge.cli.priors import Pair, number_or_name
from bmsbridge.cli.reading import Reading


class Table(Group, panel="Figure 3's table (repeat an option to give several)"):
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

    def arguments(self, reading: Reading) -> dict[str, Any]:
        own = {name: value for name, value in self.given().items() if name in ("sizes", "title")}
        if self.data is None:
            self.refuse("name a table with --data first", but=tuple(own))
            reading.refuse("name a table with --data first")
            return own
        self.needs("year", "count")
        if self.count is not None and self.response is not None:
            raise ValueError("Leave out --response: with --count, it is the growth rate.")
        shared = {name: value for name, value in self.given().items() if hasattr(Columns, name)}
        shared.setdefault("response", self.count and "growth")
        frame, roles = Columns(**shared).read(self.data, reading)
        if self.count is not None:
            years = len(frame)
            frame = bb.datasets.census_growth(frame, self.count, self.year or "year")
            tell(years_kept(len(frame), years))
        title = None if self.data == "-" else Path(self.data).name
        return {"data": frame, "title": title} | roles | own


class Study(Group, panel="The experiments"):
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


def replicate_cma(
    study: Study,
    table: Table,
    reading: Reading,
    out: str = option("The folder for figures and tables.", "DIR", default=REQUIRED),
) -> None:
    """Redo the figures of the paper on credal model averaging, and check its claims."""
    arguments = study.given() | table.arguments(reading)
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
