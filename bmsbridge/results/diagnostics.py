"""How well an average describes the rows: its best models, residuals and calibration."""

from abc import abstractmethod
from typing import Any

import numpy as np
import pandas as pd
lazy from scipy import special

from bmsbridge import checks
from bmsbridge.arrays import Floats
from bmsbridge.design.rows import NEW_ROW_REMEDY, Rows
from bmsbridge.posterior.mixture import Mixture
from bmsbridge.results.average import Average
from bmsbridge.results.fitted import Fitted
from bmsbridge.results.frames import labelled
from bmsbridge.results.model_table import model_table

_ROWS_IN_A_BIN = 8
_LEAST_TAIL = 1e-10  # the distribution functions are no more accurate than this


class Diagnostics[F: Fitted](Average[F]):
    """``new`` has the response too, and defaults to the rows that were fitted."""

    @abstractmethod
    def central(self) -> Average[F]: ...

    def model_table(self, top: int = 10) -> pd.DataFrame:
        """The ``top`` models, a row each, as MuMIn's ``dredge`` shows them.

        Each has its posterior mean coefficients, NaN where it lacks the covariate. ``weight`` is
        its posterior probability, and ``delta`` twice the log of the best model's odds against it.
        Under CMA these are for `central`, beside ``weight_lower`` and ``weight_upper``.
        """
        return model_table(self, top)

    def _with_response(self, new: Any) -> tuple[pd.DataFrame, Floats]:
        design = self._design
        if new is not None:
            frame = design.matched(new, design.response.sources)
            return frame, design.outcome.observed(design.response, frame, NEW_ROW_REMEDY)
        if (rows := self.fit.observations) is None:
            raise checks.needs_rows("A result for the fitted rows")
        # What was given as an array is in no column of the caller's.
        frame, outcome = rows.frame.copy(deep=False), design.outcome
        for name in outcome.sources:
            if name not in frame:
                frame[name] = rows.trials if name == outcome.trials else rows.offset
        return frame, rows.matrix[:, -1]

    def _weighted(self, rows: Rows, new: Any) -> Rows:
        """Rows with their weights, if those were given as an array."""
        if new is not None or self.fit.observations is None or not self._design.weighted:
            return rows
        weights = pd.DataFrame({"weights": self.fit.observations.weights[rows.part]})
        return rows._replace(frame=weights, weight_column="weights")

    def residuals(self, new: Any = None) -> pd.DataFrame:
        """Each row's ``observed`` and ``fitted`` response, ``residual`` and ``quantile_residual``.

        The last says how far into its own predictive distribution the row lies, as a normal
        score, so that in any family it is near standard normal if the model is right. Ties among
        counts are broken at random, by the fit's seed. Under CMA all are for `central`, and
        ``fitted_lower`` and ``fitted_upper`` are the bounds.
        """
        frame, observed = self._with_response(new)
        central, averager = self.central(), self.central()._averager
        fitted, tails = central._means(frame, averager.middle, "observation"), []
        for rows in self._design.rows(frame, averager.posterior.targets_at_once):
            by_model = averager.posterior.predictions(self._weighted(rows, new), "observation")
            mixture, y = Mixture(averager, by_model), observed[rows.part]
            ends = (y, y - 1) if mixture.whole else (y,)
            tails.append([averager.estimate(mixture.exceedance(end)).value[0] for end in ends])
        above, at_least = np.hstack(tails)[[0, -1]]
        tail = above + np.random.default_rng(self.fit.seed).random(len(frame)) * (at_least - above)
        columns = {
            "observed": observed,
            "fitted": fitted,
            "residual": observed - fitted,
            "quantile_residual": -special.ndtri(tail.clip(_LEAST_TAIL, 1 - _LEAST_TAIL)),
        }
        if self.varies:
            bounds = self.mean_response(frame, kind="observation")
            columns |= {f"fitted_{end}": bounds[end].to_numpy() for end in ("lower", "upper")}
        return labelled(columns, frame.index)

    def calibration(
        self, new: Any = None, bins: int | None = None, level: float = 0.95
    ) -> pd.DataFrame:
        """The mean ``observed`` response against the mean ``fitted`` one, in bins of the latter.

        In a logistic fit both are shares of the trials. ``lower`` and ``upper`` say where the
        observed mean should lie if the fit is right, taking the rows as independent. There are up
        to ten ``bins`` by default, of about equally many ``rows``. Under CMA it is for `central`.
        """
        level = checks.number("level", level, 0, 1, strict=True)
        frame, observed = self._with_response(new)
        central, averager = self.central(), self.central()._averager
        usual = int(np.clip(len(frame) // _ROWS_IN_A_BIN, 2, 10))
        bins = usual if bins is None else checks.whole_number("bins", bins, 1)
        trials = self._design.outcome.trials_of(frame, NEW_ROW_REMEDY)
        sds = (
            central._family.response_sd(averager, self._weighted(rows, new), "observation")[0, 0]
            for rows in self._design.rows(frame)
        )
        table = pd.DataFrame({"rows": 1, "trials": trials, "observed": observed}).assign(
            fitted=central._means(frame, averager.middle, "observation"),
            variance=np.concatenate(list(sds)) ** 2,
        )
        table = table[table["trials"] > 0]
        rank = (table["fitted"] / table["trials"]).rank(method="min") - 1
        sums = table.groupby(rank * bins // len(table)).sum()
        fitted, observed = sums["fitted"] / sums["trials"], sums["observed"] / sums["trials"]
        reach = special.ndtri((1 + level) / 2) * np.sqrt(sums["variance"]) / sums["trials"]
        least = 0 if self.fit.traits.whole else -np.inf
        most = 1 if self.fit.traits.shares else np.inf
        columns = {"rows": sums["rows"], "fitted": fitted, "observed": observed}
        columns |= {
            "lower": (fitted - reach).clip(least),
            "upper": (fitted + reach).clip(None, most),
        }
        return pd.DataFrame(columns).set_axis(pd.RangeIndex(1, len(sums) + 1, name="bin"))
