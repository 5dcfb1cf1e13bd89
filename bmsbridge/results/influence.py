"""What becomes of each conclusion without each row or group."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from bmsbridge import checks
from bmsbridge.engines.options import REFIT_TOLERANCE
from bmsbridge.models.priors import Binomial, Inclusion, ModelPrior, named_prior
from bmsbridge.posterior.refitting import leaving_out
from bmsbridge.posterior.refitting.leaving_out import LeftOut, Shifts
from bmsbridge.results.bma import BMA
from bmsbridge.results.units import rows_of, units_of
from bmsbridge.text.summary import Printable, Summary, probabilities
from bmsbridge.text.verdicts import IN, OUT

OTHER_SIGN = "the other sign"
_LONGEST_EXACT_SECONDS = 1200
_WORTH_A_SHORTCUT_SECONDS = 0.3
_LISTING_SECONDS = 2e-6  # of one model, which a θ for each covariate needs
_ROUGH_TOLERANCE = 0.1
_MOST_CLOSE_REFITS = 2  # for each covariate, of units that are already known well

type Prior = ModelPrior | Inclusion


def prior_of(theta: Any, prior: Any) -> Any:
    """The one prior that these arguments of `Fit.bma` name."""
    if theta is not None and prior is not None:
        raise ValueError("Give only one of theta and prior.")
    if isinstance(theta, Mapping | pd.Series):
        return Inclusion(dict(theta))
    return Binomial(0.5 if theta is None else theta) if prior is None else named_prior(prior)


class Influence(Printable):
    """A fit without each row or group in turn, at the same g. Made by `Fit.influence`.

    Every method takes the prior on the models as `Fit.bma` does. The default is the one that
    `Fit.influence` was given.

    Attributes
    ----------
    bma : BMA
        The average with all rows, under that prior.
    unit : str
        ``"row"``, or the name of the groups.
    exact : bool
        If not, the probabilities have the errors in `inclusion_mc_error`.
    """

    def __init__(self, bma: BMA, prior: Prior, by: Any, exact: bool | None) -> None:
        regression = rows_of(bma.fit, "Leaving out rows or groups")
        self.bma, self._prior, self._units = bma, prior, units_of(regression, by)
        self._left_out = own = LeftOut(regression, bma.fit.search, self._units.codes)
        if exact is not None and checks.flag("exact", exact) and not bma.fit.exact:
            raise ValueError("exact=True needs an exact fit. Fit with search='enumerate'.")
        longest = {None: _LONGEST_EXACT_SECONDS, True: np.inf, False: _WORTH_A_SHORTCUT_SECONDS}
        self.unit = self._units.noun
        seconds, space = own.exact_seconds, own.search.space
        if isinstance(prior, Inclusion) and space.listable and not own.has_exact_update:
            seconds += own.count * space.model_count * _LISTING_SECONDS
        self.exact = bma.fit.exact and seconds <= longest[exact]
        self._found: dict[str, tuple[BMA, Shifts]] = {}

    def name_of(self, position: int) -> str:
        """Such as "study 17", for that row of `inclusion`."""
        return self._units.name(position)

    def _under(
        self, theta: Any = None, prior: Any = None, tolerance: float = leaving_out.TOLERANCE
    ) -> tuple[BMA, Shifts]:
        """A unit is fitted again if its error would be above ``tolerance``."""
        prior = self._prior if theta is prior is None else prior_of(theta, prior)
        if (key := repr(prior)) in self._found:
            return self._found[key]
        own, shifts = self._left_out, self._left_out.blank()
        bma = self.bma if prior is self._prior else self.bma.fit.bma(prior=prior)
        if own.has_exact_update or not self.exact:
            known, design = bma._inclusion, bma.fit.design
            free = design.term_order[design.n_always_terms :]
            error = np.zeros(len(free)) if known.error is None else known.error[0, free]
            pool = own.pool(bma._averager, bma._log_prior, self.exact)
            shifts = own.reweighted(pool, known.value[0, free], error)
            tolerance = max(tolerance, 2 * error.max(initial=0))
        unsure = ~(shifts.error.max(axis=1) <= tolerance) | np.isnan(shifts.inclusion[:, 0])
        own.refit(shifts, np.flatnonzero(unsure).tolist(), prior, self.exact)
        return self._found.setdefault(key, (bma, shifts))

    def _decisive(self) -> Shifts:
        """Enough to tell what turns: a rough answer serves where it is far from one half."""
        shifts, own = self._under(tolerance=_ROUGH_TOLERANCE)[1], self._left_out
        worth_refitting = 0 if own.refits_exactly(False) else REFIT_TOLERANCE
        for term, inside in enumerate(self.bma._inclusion.value[0] > 0.5):
            close_refits = 0
            while close_refits < _MOST_CLOSE_REFITS:
                margin = (shifts.inclusion[:, term] - 0.5) * (1 if inside else -1)
                error = shifts.error[:, term]
                unsure = (margin < 3 * error) & (error > worth_refitting)
                unsure &= shifts.method == leaving_out.REWEIGHTED
                if (margin < -2 * error).any() or not unsure.any():
                    break
                worst = int(np.argmin(np.where(unsure, margin - 3 * error, np.inf)))
                close_refits += bool(error[worst] <= leaving_out.TOLERANCE)
                own.refit(shifts, [worst], self._prior, False)
        return shifts

    def _table(self, values: np.ndarray) -> pd.DataFrame:
        return pd.DataFrame(values, self._units.labels.view(), self.bma.fit.design.term_index)

    def inclusion(
        self,
        theta: float | Mapping[Any, float] | None = None,
        *,
        prior: Prior | None = None,
    ) -> pd.DataFrame:
        """Inclusion probabilities: a row for each row or group left out, a column a covariate.

        A row is NaN if nothing can be fitted without that row or group; `caveats` says why.
        """
        return self._table(self._under(theta, prior)[1].inclusion)

    def inclusion_mc_error(self, theta: Any = None, *, prior: Any = None) -> pd.DataFrame:
        """The standard errors of `inclusion`; zero where it is exact."""
        return self._table(self._under(theta, prior)[1].error)

    def methods(self, theta: Any = None, *, prior: Any = None) -> pd.Series:
        """How each row of `inclusion` was found: "refitted", "updated" or "reweighted"."""
        found = self._under(theta, prior)[1].method
        return pd.Series(found, self._units.labels.view(), name="method")

    def turns(self, theta: Any = None, *, prior: Any = None) -> pd.DataFrame:
        """A row for each row or group whose loss turns a covariate, the largest moves first.

        ``becomes`` is "in", "out" or "the other sign". ``inclusion`` is the probability with all
        rows, and ``without`` that without the one ``left_out``.
        """
        bma, shifts = self._under(theta, prior)
        before, becomes = bma._inclusion.value[0], self._becomes(bma, shifts)
        units, terms = np.nonzero(becomes != "")
        after = shifts.inclusion[units, terms]
        table = pd.DataFrame(
            {
                "covariate": bma.fit.design.term_index[terms],
                "left_out": self._units.labels[units].to_flat_index(),
                "becomes": becomes[units, terms],
                "inclusion": before[terms],
                "without": after,
            }
        )
        if not self.exact:
            table["without_mc_error"] = shifts.error[units, terms]
        return table.iloc[np.argsort(-np.abs(after - before[terms]))].reset_index(drop=True)

    def _becomes(self, bma: BMA, shifts: Shifts) -> np.ndarray:
        """(units, terms), empty where nothing turns."""
        inside, after = bma._inclusion.value[0] > 0.5, shifts.inclusion
        opposite = shifts.direction * bma._signs < 0
        sides = [inside & (after <= 0.5), ~inside & (after > 0.5), inside & opposite]
        return np.select(sides, [OUT, IN, OTHER_SIGN], "")

    def caveats(self) -> tuple[str, ...]:
        """Sentences on what could not be fitted, or not accurately."""
        failures = self._left_out.failures
        if not failures:
            return self.bma.caveats()
        names = [self.name_of(unit) for unit in list(failures)[:5]]
        more = f" and {len(failures) - 5} more" * (len(failures) > 5)
        said = (
            f"Nothing can be fitted without {', '.join(names)}{more}, so that loss is not judged."
        )
        return *self.bma.caveats(), f"{said} {next(iter(failures.values()))}"

    def summary(self) -> Summary:
        shifts, before = self._under()[1], self.bma._inclusion.value[0]
        turned, after = self._becomes(self.bma, shifts) != "", pd.DataFrame(shifts.inclusion)
        moves = np.where(turned, np.abs(shifts.inclusion - before), -1)
        names = [
            ", ".join(self.name_of(unit) for unit in np.argsort(-own)[: min(count, 3)])
            + f" and {count - 3} more" * (count > 3)
            for own, count in zip(moves.T, turned.sum(axis=0).tolist(), strict=True)
        ]
        columns = {"inclusion": before, "lowest": after.min(), "highest": after.max()}
        table = pd.DataFrame(
            {name: probabilities(values) for name, values in columns.items()}
            | {"turns without": names},
            self.bma.fit.design.term_index,
        )
        heading = (
            f"Leaving out each {self.unit} in turn ({len(after):,} in all), under {self.bma.prior}",
            f"The loss of one {self.unit} turns the conclusion on {turned.any(axis=0).sum()} of "
            f"{len(before)} covariates: across a probability of 0.5, or to the other sign.",
        )
        closing = self.caveats()
        if not self.exact:
            closing += (f"Standard errors are at most {np.nanmax(shifts.error):.2g}.",)
        return Summary(heading, table.iloc[np.argsort(-before, kind="stable")], closing)
