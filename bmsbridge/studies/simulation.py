"""The paper's study of generated data (section 4)."""

import itertools
import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bmsbridge import checks, datasets
from bmsbridge.studies.batches import run_batches
from bmsbridge.studies.experiment import MEASURES, Method, Row, distinct
from bmsbridge.studies.output import output_folder

SETTING = ["k", "snr", "generating_theta"]
_THETAS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
# So many repetitions of a sampled cell are searched twice, to measure the Monte Carlo error.
_SEARCHED_TWICE = 2


@dataclass(frozen=True)
class Cell:
    """The repetitions of one setting at one training size."""

    method: Method
    k: int
    snr: float
    generating_theta: float
    n: int

    def table(self, repetition: int) -> pd.DataFrame:
        """The ``n`` training rows, then the test rows."""
        rows, seed = self.n + self.method.test_points, self._seed(repetition, 0)
        table = datasets.simulate(rows, self.k, self.generating_theta, self.snr, seed)
        table.attrs = {}  # pandas would copy them at every step
        return table

    def run(self) -> list[Row]:
        place = {name: getattr(self, name) for name in (*SETTING, "n")}
        rows = []
        for repetition in range(self.method.repetitions):
            table = self.table(repetition)
            row = self._search(table, self._seed(repetition, 1))
            if not row["exact"] and repetition < _SEARCHED_TWICE:
                again = self._search(table, self._seed(repetition, 2))
                row |= {f"{name}_again": again[name] for name in MEASURES}
            rows.append(place | {"repetition": repetition} | row)
        return rows

    def _search(self, table: pd.DataFrame, seed: int) -> Row:
        return self.method.score(self.method.fit(table.iloc[: self.n], seed), table)

    def _seed(self, repetition: int, use: int) -> int:
        millionths = round(self.snr * 1e6), round(self.generating_theta * 1e6)
        return self.method.seed_for(self.k, *millionths, self.n, repetition, use)


def simulate_grid(
    covariates: int | Sequence[int] = (10, 30),
    snr: float | Sequence[float] = (0.05, 0.15),
    generating_theta: float | Sequence[float] = _THETAS,
    multiples: int | Sequence[int] = range(1, 11),
    *,
    checkpoint: str | os.PathLike[str] | None = None,
    n_jobs: int | None = None,
    progress: bool = True,
    **options: Any,
) -> pd.DataFrame:
    """Compare BMA and CMA on generated data, for every combination of these settings.

    The defaults are the paper's whole grid of 10,800 fits. A row depends only on its setting and
    the seed: not on the rest of the grid, nor on the workers.

    Parameters
    ----------
    covariates, snr, generating_theta
        One value or several, for `bmsbridge.datasets.simulate`.
    multiples
        The training sizes, as multiples of the number of covariates.
    checkpoint
        A folder that keeps finished cells, from which the same call resumes.
    n_jobs, progress, **options
        As in `replicate_cma`, from ``engine`` to ``seed``.

    Returns
    -------
    pandas.DataFrame
        A row for each repetition, with its setting and the measures that `Evaluation` lists.
    """
    method = Method(**options)
    settings = itertools.product(
        [checks.whole_number("covariates", k, 1) for k in distinct("covariates", covariates)],
        [checks.number("snr", value, 0) for value in distinct("snr", snr)],
        [
            checks.number("generating_theta", value, 1e-6, 1)
            for value in distinct("generating_theta", generating_theta)
        ],
        [checks.whole_number("multiples", m, 1) for m in distinct("multiples", multiples)],
    )
    cells = [Cell(method, k, noise, chance, k * times) for k, noise, chance, times in settings]
    # In mixed order the time left can be told from the time spent.
    mixed = [cells[number] for number in np.random.default_rng(0).permutation(len(cells))]
    folder = None if checkpoint is None else output_folder(checkpoint)
    rows = run_batches(mixed, "Generated data", n_jobs, progress, folder)
    return rows.sort_values([*SETTING, "n", "repetition"], ignore_index=True)


def monte_carlo_errors(grid: pd.DataFrame) -> pd.DataFrame:
    """For sampled fits: each measure's SD between searches of one table, and between tables."""
    rows = []
    for (k, n), part in grid[~grid["exact"]].groupby(["k", "n"]):
        for name in MEASURES:
            if name != "outside":
                error = np.sqrt(((part[name] - part[f"{name}_again"]) ** 2).mean() / 2)
                spread = np.sqrt(part.groupby(SETTING)[name].var().mean())
                rows.append((k, n, name, error, spread))
    table = pd.DataFrame(rows, columns=["k", "n", "measure", "mc_error", "repetition_sd"])
    return table.assign(ratio=table["mc_error"] / table["repetition_sd"])
