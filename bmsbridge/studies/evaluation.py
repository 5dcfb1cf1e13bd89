"""The paper's study of real data: repeated random splits of one table."""

import dataclasses
import os
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
lazy from matplotlib.figure import Figure

from bmsbridge import bridge, checks, fitting
from bmsbridge.design import tables
from bmsbridge.design.arguments import is_formula
from bmsbridge.fitting import Names
from bmsbridge.resampling.splits import training_order
from bmsbridge.studies import output
from bmsbridge.studies.batches import run_batches
from bmsbridge.studies.claims import claims_table
from bmsbridge.studies.cma_claims import Resamples, study_claims
from bmsbridge.studies.experiment import (
    FEWEST_TEST_POINTS,
    THOROUGH_DRAWS,
    Method,
    Row,
    distinct,
    search_notes,
    summarise,
)
from bmsbridge.text.summary import Printable, Summary
from bmsbridge.text.tables import write_table
lazy from bmsbridge.studies.figures import study_figure

_SMALLEST_SIZE = 5
_SIZES = 10


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation(Printable):
    """How BMA and CMA predicted held-out rows. Made by `evaluate`.

    Attributes
    ----------
    experiments : DataFrame
        A row for each split, with means over its test rows. Lengths are divided by the
        response's SD and errors by its variance, over training and test rows together.

        - ``length``: of the CMA interval. ``spearman``: its correlation with BMA's error.
        - ``bma_error``, ``central_error``: squared errors of BMA and of the interval's centre.
        - ``interval_error``, ``interval_error_alpha_1``: eq. 6, with α = 2/3 and α = 1.
        - ``control_error``: eq. 6 with α = 2/3, for the same width around BMA.
        - ``offset``, ``distance``: (BMA − centre) / length, and its absolute value.
        - ``near_end``, ``outside``: how often BMA is in the interval's outer tenth, or beyond it.
    inclusion : DataFrame
        From all rows: BMA's inclusion probabilities, and CMA's bounds on them.
    notes : tuple of str
    """

    experiments: pd.DataFrame
    inclusion: pd.DataFrame
    title: str
    notes: tuple[str, ...]
    method: Method

    @cached_property
    def by_size(self) -> pd.DataFrame:
        """A row for each training size: the median length, and each mean with its ``_se``."""
        return summarise(self.experiments)

    @cached_property
    def claims(self) -> pd.DataFrame:
        """The paper's claims that these sizes can test, with a verdict for this table."""
        study = Resamples(self.experiments, len(self.inclusion))
        return claims_table(study_claims("Figure 3", study, generated=False))

    def figure(self) -> Figure:
        """The three panels of the paper's Figure 3."""
        return study_figure({self.title: self.experiments}, len(self.inclusion))

    def save(self, out: str | os.PathLike[str]) -> None:
        """Write the figure, its numbers, the claims, and the settings and versions to a folder."""
        folder = output.output_folder(out)
        output.save_figure(folder, "figure3", self.figure(), self.experiments)
        output.save_table(folder, "figure3_by_size", self.by_size)
        output.save_table(folder, "claims", self.claims)
        write_table(self.inclusion, folder / "inclusion.csv")
        output.save_provenance(folder, **self.settings())

    def settings(self) -> dict[str, Any]:
        """What was run, and the versions of R and BMS if they were asked for."""
        record = dataclasses.asdict(self.method) | {"data": self.title, "notes": self.notes}
        if self.method.engine != "native":
            versions = bridge.versions()
            record["r_versions"] = {name: versions[name] for name in ("R", "BMS", "rpy2")}
        return record

    def summary(self) -> Summary:
        shown = ["median_length", "spearman", "bma_error", "central_error", "interval_error"]
        table = self.by_size.set_index("n")[[*shown, "control_error"]]
        verdicts = self.claims.groupby("verdict")["claim"]
        return Summary(
            (f"{self.title}, by training size", *self.notes),
            table,
            tuple(f"{verdict.capitalize()}: {'; '.join(names)}." for verdict, names in verdicts),
        )


@dataclass(frozen=True, eq=False)
class Splits:
    """The repetitions at one training size."""

    method: Method
    table: pd.DataFrame  # the response, then the covariates
    always: list[Hashable]
    factors: list[Hashable]
    n: int

    def draw(self, repetition: int) -> pd.DataFrame:
        """``n`` training rows, then the test rows."""
        order = training_order(
            len(self.table),
            np.random.default_rng(self.method.seed_for(self.n, repetition)),
            varying=[self.table[name].to_numpy() for name in (self.table.columns[0], *self.always)],
            factors=[pd.factorize(self.table[name])[0] for name in self.factors],
        )
        return self.table.iloc[order[: self.n + self.method.test_points]]

    def run(self) -> list[Row]:
        rows = []
        for repetition in range(self.method.repetitions):
            drawn, seed = self.draw(repetition), self.method.seed_for(self.n, repetition, 1)
            try:
                fit = self.method.fit(
                    drawn.iloc[: self.n], seed, always=self.always, categorical=self.factors
                )
            except ValueError as error:
                raise ValueError(
                    f"A training set of {self.n} rows cannot be fitted, so choose larger sizes. "
                    f"{error}"
                ) from error
            rows.append({"n": self.n, "repetition": repetition} | self.method.score(fit, drawn))
        return rows


def evaluate(
    data: Any,
    response: Hashable,
    covariates: Names | None = None,
    always: Names = (),
    *,
    categorical: Names = (),
    missing: str = "error",
    sizes: int | Sequence[int] | None = None,
    title: str | None = None,
    n_jobs: int | None = None,
    progress: bool = True,
    **options: Any,
) -> Evaluation:
    """Compare BMA and CMA on repeated random splits of a table, as in the paper's Figure 3.

    Each split trains on n rows and tests on the others, at most ``test_points`` of them. Splits
    with singular models are kept, and those models get prior zero.

    Parameters
    ----------
    data, covariates, always, categorical, missing
        As in `bmsbridge.fit`.
    response
        A column's name.
    sizes
        The training sizes. By default about ten, from half the number of covariates to ten times
        it, as far as that leaves a fifth of the rows for testing.
    title
        What to call the table in the figure.
    n_jobs, progress, **options
        As in `replicate_cma`, from ``engine`` to ``seed``.
    """
    method = Method(**options)
    frame = tables.as_frame(data, "data")
    if not isinstance(response, Hashable) or is_formula(response, frame):
        raise ValueError(
            "response must be a column's name. Add transformed values and products to the table "
            "as columns."
        )
    # Mistakes in the table itself, such as a repeated column, are refused here by name.
    whole = fitting.fit(
        frame,
        response,
        covariates,
        always,
        method.g,
        method.fitting_engine,
        seed=method.seed,
        family="gaussian",
        categorical=categorical,
        missing=missing,
        draws=max(method.draws or 0, THOROUGH_DRAWS * frame.shape[1]),
        theta_range=method.theta,
        n_jobs=n_jobs or -1,
        progress=progress,
    )
    bounds = whole.cma(method.theta).inclusion().filter(regex="^(lower|upper)")
    inclusion = whole.bma(method.bma_theta).inclusion().join(bounds)
    table = frame[[whole.response, *whole.covariates]].dropna()
    kept = tables.find_all(always, whole.covariates, "always")
    named = tables.find_all(categorical, whole.covariates, "categorical")
    factors = [name for name in table if name in named or table[name].dtype == "category"]
    k, extra_levels = len(whole.covariates), sum(table[name].nunique() - 1 for name in factors)
    chosen = _training_sizes(sizes, len(table), k, 4 + len(kept) + extra_levels)
    batches = [Splits(method, table, kept, factors, n) for n in chosen]
    experiments = run_batches(batches, "Splits of the table", n_jobs, progress)
    return Evaluation(
        experiments,
        inclusion.sort_values("inclusion", ascending=False, kind="stable"),
        f"{title or whole.response}: {len(table):,} rows, k = {k}",
        (*whole.notes, *search_notes(experiments)),
        method,
    )


def _training_sizes(sizes: Any, rows: int, k: int, fewest: int) -> list[int]:
    most = rows - FEWEST_TEST_POINTS
    smallest = max(fewest, _SMALLEST_SIZE)
    if most < smallest:
        raise ValueError(
            f"Too few rows to split: {rows}. Training needs {smallest}, and testing "
            f"{FEWEST_TEST_POINTS} more."
        )
    if sizes is not None:
        chosen = [checks.whole_number("sizes", n, fewest) for n in distinct("sizes", sizes)]
        if chosen[-1] > most:
            raise ValueError(
                f"sizes: {chosen[-1]} of {rows} rows leaves fewer than {FEWEST_TEST_POINTS} for "
                f"testing. Use at most {most}."
            )
        return chosen
    largest = max(min(10 * k, most, rows - rows // 5), smallest)
    start = max(smallest, k // 2) if k <= largest else smallest
    step = max(1, -(-(largest - start) // _SIZES))
    # Even steps that land on n = k where they can.
    anchor = k if start <= k <= largest else start
    even = [n for n in range(start, largest + 1) if (n - anchor) % step == 0]
    return [start, *even] if even[0] - start > 1 or start < k == even[0] else even
