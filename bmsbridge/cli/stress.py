"""The commands ``robustness``, ``influence`` and ``cross-validate``."""

from typing import Any

lazy import pandas as pd

import bmsbridge as bb
from bmsbridge import checks
from bmsbridge.cli.figures import Figures
from bmsbridge.cli.groups import Extra, Group, option
from bmsbridge.cli.output import Output
from bmsbridge.cli.sources import Source
lazy from bmsbridge.cli.results import FOR_PROGRAMS, flagged
lazy from bmsbridge.results.robustness import Robustness, robustness_of
lazy from bmsbridge.text.summary import Summary

_PANEL = "Robustness"
_BY = option("Leave out its groups, not single rows.", "COLUMN", panel=_PANEL)


class Leaving(Group, panel=_PANEL):
    """What the robustness table tries. ``fit`` and ``report`` lead with it too."""

    by: str | None = option(
        "Also leave out each of its groups, such as study. It is no covariate.", "COLUMN"
    )
    leave_out: bool | None = option(
        "Leave out each row and group. Default: if it takes under a minute or so.",
        flag="--leave-out/--no-leave-out",
    )

    @property
    def need(self) -> str | None:
        """What was asked for that needs the rows."""
        return "Leaving out rows or groups" if self.by or self.leave_out else None

    def table(self, cma: bb.CMA) -> Robustness:
        return robustness_of(cma, by=self.by, leave_out=self.leave_out)


def robustness(source: Source, leaving: Leaving, output: Output) -> None:
    """Say whether each conclusion survives θ, g, and the loss of any one row or group."""
    leaving = Leaving(leaving.by, leaving.leave_out is not False)
    table = leaving.table(_fitted(source, leaving.by, output, needs_rows=bool(leaving.leave_out)))
    _write(output, "robustness", table.summary(), table)


def influence(source: Source, *, by: str | None = _BY, output: Output, figures: Figures) -> None:
    """Give each inclusion probability without each row or group."""
    cma = _fitted(source, by, output, figures)
    found = cma.central().fit.influence(by, prior=cma.central_prior)
    more = {"turns": found.turns()}
    if not found.exact:
        more["inclusion_mc_error"] = found.inclusion_mc_error()
    _write(output, "inclusion", found.summary(), found.inclusion(), **more)
    figures.write(cma, None, Influence=found)


def cross_validate(
    source: Source,
    *,
    by: str | None = _BY,
    folds: int = option("How many.", "N", panel=_PANEL, default=10),
    forward: bool | None = option(
        "Predict later values of --by from earlier ones. Default: along any --time.",
        flag="--forward/--no-forward",
        panel=_PANEL,
    ),
    level: float = option("Of the intervals.", "P", panel="Output", default=0.95),
    output: Output,
) -> None:
    """Score BMA, CMA, the best model and the full model on rows that they have not seen."""
    if source.priors.g_range:
        raise ValueError("Leave out --g-range: each fold has a g of its own.")
    checks.whole_number("folds", folds, 2)
    checks.number("level", level, 0, 1, strict=True)
    cma = _fitted(source, by, output)
    table = cma.fit.cross_validate(
        by, folds, forward=forward, theta=cma.theta, prior=cma.central_prior, level=level
    )
    _write(output, "scores", table.summary(), table, predictions=table.predictions)


def _fitted(source: Source, by: str | None, *extras: Extra, needs_rows: bool = True) -> bb.CMA:
    source.refuse_several()
    source = source.setting_aside(by, needs_rows="This command" if needs_rows else None)
    return source.analyse(*extras)[0]


def _write(output: Output, name: str, summary: Summary, table: pd.DataFrame, **more: Any) -> None:
    """Programs get the numbers, and people the words."""
    summary = flagged(summary)
    tables: dict[str, Any] = {name: summary.table if output.form == "table" else summary}
    if output.form in FOR_PROGRAMS:
        tables = {name: pd.DataFrame(table)} | ({} if output.form == "csv" else more)
    output.write(tables, heading=summary.heading, closing=summary.verdict)
