"""The commands ``fit``, ``predict`` and ``report``."""

from pathlib import Path
from typing import Annotated, cast

import typer

import bmsbridge as bb
from bmsbridge.cli.columns import Columns
from bmsbridge.cli.exports import Exports
from bmsbridge.cli.figures import Figures
from bmsbridge.cli.groups import REQUIRED, Extra, option
from bmsbridge.cli.new_rows import Asking, Intervals, NewReading, Wanted
from bmsbridge.cli.output import Output, tell
from bmsbridge.cli.paper import Paper
from bmsbridge.cli.priors import Priors, Searching
from bmsbridge.cli.reading import Reading
from bmsbridge.cli.sources import FITS, Source
from bmsbridge.cli.stress import Leaving
from bmsbridge.cli.support import Support
lazy from bmsbridge.cli.results import Results
lazy from bmsbridge.report.page import MOST_NEW_ROWS

_SAVE = option("Save the fit, without its rows.", "FILE", panel="Output")


def fit(
    source: Source,
    leaving: Leaving,
    wanted: Wanted,
    output: Output,
    intervals: Intervals,
    support: Support,
    paper: Paper,
    figures: Figures,
    exports: Exports,
    save: str | None = _SAVE,
) -> None:
    """Say which covariates matter and what that rests on, with bounds over the priors."""
    source = source.setting_aside(paper.cluster, leaving.by, needs_rows=paper.need or leaving.need)
    # A CSV file holds one table, and a paper's table stands alone.
    leads = output.form in ("table", "json", "xlsx") and not (paper.given() or source.compares)
    if not leads:
        leaving.refuse("this output has no robustness table. Use bmsbridge robustness")
    extras = output, intervals, figures, exports, paper, support
    cma, new = source.analyse(*extras, wanted=wanted, save=save)
    compared = source.comparison(cma)
    table = leaving.table(cma) if leads and (cma.varies or leaving.need) else None
    Results(cma, new, intervals, output).write(paper, compared, table, support.tables(cma))
    figures.write(cma, new.frame, **{"Comparison": compared} if compared else {})
    exports.write(cma, new.frame)


def predict(
    saved: Annotated[str, typer.Argument(metavar="SAVED", help=f"A {FITS}.")],
    new_file: Annotated[
        str | None,
        typer.Argument(metavar="[NEW]", help="Rows to predict, or - for standard input."),
    ] = None,
    *,
    asking: Asking,
    row_label: str | None = option("Names the rows.", "COLUMN"),
    name: str | None = option("Which fit in an .RData file.", "NAME", "--object"),
    n_jobs: int | None = option("Cores to use. Default: all.", "N", "--jobs"),
    priors: Priors,
    output: Output,
    intervals: Intervals,
    figures: Figures,
    exports: Exports,
    reading: Reading,
) -> None:
    """Predict from a saved fit, with bounds over an interval of priors."""
    wanted = Wanted(**asking.given(), new_file=new_file, reading=cast(NewReading, reading))
    if not wanted:
        raise ValueError("Name a table of rows to predict, or give --scenario NAME=VALUE.")
    columns = Columns(name=name, row_label=row_label)
    source = Source(saved, columns, priors, Searching(n_jobs=n_jobs), Reading())
    if not source.is_fit:
        problem = "is not a saved fit" if Path(saved).exists() else "does not exist"
        raise ValueError(f"{saved} {problem}. Make one with: bmsbridge fit FILE --save SAVED")
    cma, new = source.analyse(output, intervals, figures, exports, wanted=wanted)
    Results(cma, new, intervals, output).write(None, source.comparison(cma))
    figures.write(cma, new.frame)
    exports.write(cma, new.frame)


class Page(Extra, panel="Output"):
    out: str = option("The .html page to write.", "FILE", default=REQUIRED)
    title: str | None = option("The page's title.", "TEXT")

    def files(self) -> list[str]:
        if Path(self.out).suffix.lower() not in (".html", ".htm"):
            raise ValueError(f"The report is a web page, so end --out {self.out} in .html.")
        return [self.out]


def report(
    source: Source,
    leaving: Leaving,
    page: Page,
    wanted: Wanted,
    intervals: Intervals,
    figures: Figures,
    exports: Exports,
    save: str | None = _SAVE,
) -> None:
    """Write one self-contained page with the verdict, tables, plots and methods."""
    if not wanted:
        intervals.refuse("a report's are for --predict, --scenario or --scenarios")
    source.refuse_several()
    source = source.setting_aside(leaving.by, needs_rows=leaving.need)
    cma, new = source.analyse(page, figures, exports, wanted=wanted, save=save, most=MOST_NEW_ROWS)
    shown = {"new": new.frame, "baseline": new.baseline, "title": page.title} | intervals.given()
    bb.write_report(cma.fit, page.out, cma=cma, robustness=leaving.table(cma), **shown)
    figures.write(cma, new.frame)
    exports.write(cma, new.frame)
    tell(*cma.fit.describe(), f"Wrote {page.out}.")
