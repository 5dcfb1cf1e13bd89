"""A fit's results, laid out for reading or for another program."""

import dataclasses
import math
from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from bmsbridge.cli.messages import with_flags
from bmsbridge.cli.new_rows import Intervals, NewRows
from bmsbridge.cli.output import Output
from bmsbridge.cli.paper import Paper
from bmsbridge.design.scenarios import extrapolations
from bmsbridge.results.cma import CMA
from bmsbridge.results.compare import Comparison
from bmsbridge.results.paper import paper_table
from bmsbridge.results.robustness import Robustness
from bmsbridge.text.numbers import short
from bmsbridge.text.summary import Summary
from bmsbridge.text.verdicts import NOT_COVERAGE, ONE_PRIOR, PRIORS_ONLY, THETA_MEANS

FOR_PROGRAMS = ("csv", "json", "xlsx")
_FOR_PAPERS = ("latex", "markdown", "docx")
_USUAL_LEVEL = 0.95
_OF_A_DIFFERENCE = ("difference", "lower", "upper", "interval_lower", "interval_upper")
_ADVISED = ("theta", "draws", "theta_range", "groups", "time", "family", "by")
_FLAGS = {name: f"--{name.replace('_', '-')}" for name in _ADVISED}


def flagged(summary: Summary) -> Summary:
    first, *warnings = summary.heading
    return Summary((first, *_flagged(warnings)), summary.table, tuple(_flagged(summary.verdict)))


def _flagged(lines: Iterable[str]) -> list[str]:
    return [with_flags(line, _FLAGS) for line in lines]


class Results:
    def __init__(self, cma: CMA, rows: NewRows, intervals: Intervals, output: Output) -> None:
        if cma.fit.traits.shares and intervals.level is not None:
            intervals = dataclasses.replace(intervals, kind=intervals.kind or "mean")
        self.cma, self.rows, self.intervals, self.output = cma, rows, intervals, output
        self.form, self.level = output.form, intervals.level
        self.in_full = self.form in FOR_PROGRAMS

    def write(
        self,
        paper: Paper | None,
        compared: Comparison | None,
        robustness: Robustness | None = None,
        further: Mapping[str, pd.DataFrame] = frozendict(),
    ) -> None:
        """Write the covariates' results if there is a ``paper``, and any predictions."""
        further = {name: self._shown(table) for name, table in further.items()}
        if compared or (paper and (paper.given() or self.form in _FOR_PAPERS)):
            self._write_paper(paper, compared, further)
        else:
            self._write_plain(paper is not None, robustness, further)

    def _write_plain(
        self, covariates: bool, robustness: Robustness | None, further: dict[str, pd.DataFrame]
    ) -> None:
        cma, summary, tables = self.cma, self.cma.summary(), dict[str, Any]()
        if covariates and not (self.form == "csv" and self.rows.frame is not None):
            tables["covariates"] = self._covariates(summary.table)
        if covariates and cma.fit.design.dependence and self.form in ("json", "xlsx"):
            shown = cma if cma.varies else cma.central()
            tables["correlation"] = _in_pairs(shown.correlation())
            if cma.fit.design.dependence.levels:
                tables["group_effects"] = _in_pairs(shown.group_effects())
        if self.rows.frame is not None:
            tables |= self._of_new_rows(self._predictions(self.rows.frame))
        tables |= further
        advice = dict.fromkeys(
            [*cma.fit.design.unmodelled, *cma.caveats(), *cma.central().caveats()]
        )
        reworded = (*advice, NOT_COVERAGE, ONE_PRIOR, PRIORS_ONLY)
        closing = [line for line in summary.verdict if covariates and line not in reworded]
        said = () if robustness is None else robustness.scope.warnings
        closing += _flagged(line for line in advice if line not in said)
        closing += *self._how_to_read(), *self._on_new_rows()
        conclusion, *heading = summary.heading
        lead = None if robustness is None else flagged(robustness.summary())
        if robustness is None:
            heading[:0] = [conclusion] * covariates
        elif self.form == "table":
            closing = [line for line in closing if not line.startswith(THETA_MEANS)]
        else:
            tables["robustness"] = pd.DataFrame(robustness)
        self.output.write(tables, lead=lead, heading=heading, closing=closing, facts=self._facts())

    def _write_paper(
        self, paper: Paper | None, compared: Comparison | None, further: dict[str, pd.DataFrame]
    ) -> None:
        cma, new, tables = self.cma, self.rows.frame, dict[str, Any]()
        notes, facts = [*cma.fit.describe()[:2]], self._facts()
        if compared:
            facts["priors"] = list(compared.results)
            notes += compared.caveats()
        if paper is not None:
            layout = paper.arguments(cma.fit.design)
            if self.level is not None:
                usual = ["mean", *["sd"] * (not compared), "interval", "inclusion"]
                layout = {"columns": usual, "level": self.level} | layout
            tables["covariates"] = table = paper_table(compared or cma, **layout)
            notes = list((compared or cma).caveats() if self.form in _FOR_PAPERS else table.notes)
        if new is not None and compared:
            if self.level is not None:
                raise ValueError("Leave out --level: predictions side by side have no intervals.")
            if self.rows.baseline is not None:
                raise ValueError("Leave out --versus: a difference is for one --prior and --g.")
            tables |= self._of_new_rows(compared.predict(new))
        elif new is not None:
            tables |= self._of_new_rows(self._predictions(new))
            notes += self._how_to_read()
        closing = _flagged([*notes, *cma.dependence_notes()]) + self._on_new_rows()
        self.output.write(tables | further, heading=cma.fit.notes, closing=closing, facts=facts)

    def _how_to_read(self) -> list[str]:
        if self.level is None:
            return [with_flags(NOT_COVERAGE if self.cma.varies else ONE_PRIOR, {})]
        credible = f"the {100 * self.level:g}% credible interval"
        kind = "the mean" if self.intervals.kind == "mean" else "a new observation"
        end = "." if self.rows.frame is None else f"; a prediction's is for {kind}."
        if not self.cma.varies:
            return [with_flags(ONE_PRIOR, {}), f"An interval is {credible}{end}"]
        return [
            f"The bounds show sensitivity to the prior. An interval holds {credible} of every "
            f"prior in the set{end}"
        ]

    def _facts(self) -> dict[str, Any]:
        fit, theta = self.cma.fit, self.cma.theta
        sampling = fit.sampling and {
            "seed": fit.seed,
            "draws": int(fit.sampling.draws),
            "converged": bool(fit.sampling.converged),
            "worst_error": error if math.isfinite(error := fit.sampling.worst_error) else None,
            "tolerance": float(fit.sampling.tolerance),
            "theta_range": [float(end) for end in fit.sampling.theta_range],
        }
        return {
            "response": str(fit.response),
            "family": fit.family,
            "rows": fit.n_rows,
            "g": fit.g.name,
            "g_range": self.cma.g,
            "engine": fit.engine,
            "exact": fit.exact,
            "dependence": list(self.cma.dependence_notes()),
            "sampling": sampling,
            "theta": {str(k): theta[k] for k in theta} if isinstance(theta, Mapping) else theta,
            "bma_prior": self.cma.central().prior,
        } | self.intervals.given()

    def _covariates(self, summary: pd.DataFrame) -> pd.DataFrame:
        """A row for each column of the regression, the likeliest first."""
        cma = self.cma
        table = summary if self.form == "table" else self._all_columns().reindex(summary.index)
        if self.level is not None:
            ends = self._interval(cma.coefficient_intervals(self.level))
            if table.columns.nlevels > 1:
                ends.columns = ends.columns.str.split("_", n=1, expand=True)
            table = table.join(ends)
        if cma.fit.traits.ratio and self.in_full:
            table = table.join(cma.central().ratios()["ratio"])
            if cma.varies:
                table = table.join(cma.ratios().filter(like="ratio"))
        return _rounded(table) if self.form == "table" else table

    def _all_columns(self) -> pd.DataFrame:
        cma, design = self.cma, self.cma.fit.design
        verdicts = cma.tipping_points() if cma.theta_axis else cma.verdicts()
        inclusion = self._bounds(cma.inclusion().drop(columns="center")).add_prefix("inclusion_")
        by_term = pd.concat([inclusion, _without(verdicts, "^(lower|upper)")], axis=1)
        central = cma.central().coefficients()
        central.columns = central.columns.str.replace("mean", "coefficient")
        parts = [
            central.filter(regex="^inclusion"),
            by_term.iloc[design.term_of_column].set_axis(design.column_index),
            central.filter(regex="^(coefficient|sd)"),
            self._bounds(cma.coefficients().drop(columns="center")).add_prefix("coefficient_"),
        ]
        return pd.concat(parts, axis=1)

    def _of_new_rows(self, predictions: pd.DataFrame) -> dict[str, pd.DataFrame]:
        """The values used, the predictions, and last any differences."""
        cma, rows, tables = self.cma, self.rows, {}
        used = rows.frame if rows.are_scenarios else rows.baseline
        if isinstance(used, pd.DataFrame):
            tables["scenarios"] = (
                used if self.in_full else used.T.rename_axis(columns="Values used")
            )
        tables["predictions"] = predictions
        if rows.baseline is not None:
            arguments = rows.frame, rows.baseline, self.level or _USUAL_LEVEL
            table = cma.central().difference(*arguments)
            if cma.varies:
                bounds = _in_pairs(cma.difference(*arguments))
                table = _side_by_side(_without(table, "interval"), bounds)
            shown = [name for name in _OF_A_DIFFERENCE if name in table]
            shown += ["positive_lower", "positive_upper"] if cma.varies else ["positive"]
            shown += [name for name in table if self.in_full or "difference" in name]
            tables["differences"] = table[list(dict.fromkeys(shown))]
        return tables

    def _on_new_rows(self) -> list[str]:
        cma, (new, baseline, _) = self.cma, self.rows
        frames = [one for one in (new, baseline) if isinstance(one, pd.DataFrame)]
        lines = [line for frame in frames for line in extrapolations(cma.fit.outside(frame))]
        if baseline is not None:
            name = baseline.index[0] if len(frames) > 1 else baseline
            level, every = self.level or _USUAL_LEVEL, " under every prior" * cma.varies
            lines.append(
                f"A difference is a row's mean response less that of {name!r}. Its interval holds "
                f"it with probability {100 * level:g}%{every}, and positive is the chance that it "
                "is above zero."
            )
        return lines

    def _predictions(self, new: pd.DataFrame) -> pd.DataFrame:
        cma = self.cma
        central, bounds = cma.central().mean_response(new), self._bounds(cma.predict(new))
        if not (self.in_full or cma.theta_axis):
            bounds = _without(bounds, "_at_")
        parts = [central.rename(columns=lambda name: name.replace("mean", "bma")), bounds]
        if cma.fit.design.outcome.classes:
            kept = cma.classify(new)["classes"]
            parts.append(kept.map(lambda classes: " or ".join(map(str, classes))).to_frame("class"))
        if self.level is not None:
            parts.append(self._interval(cma.predict_interval(new, **self.intervals.given())))
        table = _side_by_side(*parts)
        return table.rename_axis("row") if new.index.name in table else table

    def _interval(self, ends: pd.DataFrame) -> pd.DataFrame:
        wanted = "^(lower|upper)" if self.in_full else "^(lower|upper)$"
        return ends.filter(regex=wanted).add_prefix("interval_")

    def _bounds(self, bounds: pd.DataFrame) -> pd.DataFrame:
        """No columns under one prior, where they would repeat the BMA value."""
        return _in_pairs(bounds) if self.cma.varies else bounds[[]]

    def _shown(self, table: pd.DataFrame) -> pd.DataFrame:
        """Only programs get the priors that attain the bounds."""
        return _in_pairs(table) if self.in_full else _rounded(_without(table, "_at_"))


def _side_by_side(*parts: pd.DataFrame) -> pd.DataFrame:
    """By position, since row labels may repeat."""
    columns = {name: column.to_numpy() for part in parts for name, column in part.items()}
    return pd.DataFrame(columns, parts[0].index)


def _without(table: pd.DataFrame, pattern: str) -> pd.DataFrame:
    return table.drop(columns=table.filter(regex=pattern).columns)


def _rounded(table: pd.DataFrame) -> pd.DataFrame:
    return table.map(lambda cell: short(cell) if isinstance(cell, float) else cell)


def _in_pairs(table: pd.DataFrame) -> pd.DataFrame:
    """A prior that names each covariate becomes (name, θ) pairs."""
    for name in table.filter(like="_at_").select_dtypes(object):
        table[name] = [tuple(prior.items()) for prior in table[name]]
    return table
