"""Bayesian model averaging under one prior on the models."""

from collections.abc import Hashable, Iterable
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
lazy import xarray as xr

from bmsbridge import checks
from bmsbridge.arrays import Floats, normalised
from bmsbridge.bounds.prior_set import OnePrior
from bmsbridge.design.rows import Rows
from bmsbridge.engines.search import Search
from bmsbridge.evidence.quantities import Estimate
from bmsbridge.evidence.record import jackknife_error
from bmsbridge.posterior import coefficients
from bmsbridge.posterior.jointness import MEASURES, jointness
from bmsbridge.results.contrasts import Contrasts
from bmsbridge.results.diagnostics import Diagnostics
from bmsbridge.results.fitted import Fitted
from bmsbridge.results.frames import Columns, error_columns, labelled
from bmsbridge.results.support import Support
from bmsbridge.text.provenance import describe
from bmsbridge.text.summary import Summary, probabilities
from bmsbridge.text.verdicts import ONE_PRIOR, verdicts_of
lazy from bmsbridge.results.draws import draw_tree


class BMA[F: Fitted = Any](Contrasts[F], Diagnostics[F], Support[F]):
    """Posterior results under one prior on the models. Made by `Fit.bma`.

    Attributes
    ----------
    fit : Fit
    prior : str
        The prior on the models, in words.
    """

    def __init__(self, fit: F, search: Search, prior: OnePrior, words: str) -> None:
        super().__init__(fit, search, prior, words)
        self._log_prior = prior.log_prior

    def central(self) -> Self:
        """Itself, as `CMA.central` is the one average that stands for a set of priors."""
        return self

    def _columns(self, estimate: Estimate, name: str) -> Columns:
        return {name: estimate.value[0]} | error_columns(estimate, name)

    def _side_by_side(self, **values: Floats) -> Columns:
        """Columns from (1 + replicates, 1, quantities) arrays, with the errors last."""
        columns: Columns = {name: value[0, 0] for name, value in values.items()}
        with np.errstate(invalid="ignore"):
            for name, value in values.items():
                columns |= error_columns(Estimate(value, value[0]), name)
        return columns

    @cached_property
    def _signs(self) -> Floats:
        """Of each term's mean coefficient; zero for a term of several columns."""
        owners = self._design.term_of_column
        means = np.bincount(owners, self._coefficient_means().value[0])
        return np.sign(means) * (np.bincount(owners) == 1)

    def predict(self, new: Any, *, kind: str = "mean") -> pd.Series:
        """The posterior mean response. `mean_response` adds its Monte Carlo error.

        In a logistic fit that is a probability. ``kind="link"`` gives the log odds, or a count's
        log, and ``"observation"`` the number of successes.
        """
        frame, name = self._design.matched(new), self._design.response_name
        means = self._means(frame, self._averager.middle, kind)
        return pd.Series(means, frame.index.view(), name=name)

    def predictive_moments(self, new: Any, *, kind: str = "observation") -> pd.DataFrame:
        """The mean and SD of a new ``"observation"`` or of the ``"mean"`` response."""
        kind = self._kind(kind)

        def moments(rows: Rows) -> Columns:
            sd = self._family.response_sd(self._averager, rows, kind)
            return self._side_by_side(mean=self._predicted(rows, kind).values, sd=sd)

        return self._by_rows(self._design.matched(new), moments)

    def draws(self, new: Any = None, draws: int = 4000, *, seed: int = 0) -> xr.DataTree:
        """Independent draws from the posterior, as ArviZ reads them.

        The group ``posterior`` has ``coefficient``, ``included``, ``intercept``, and any of
        ``sigma``, ``alpha``, ``rho`` and ``phi``. For the rows of ``new``, ``predictions`` has the
        ``mean`` response and an ``observation``. With ``new="fitted"`` those are for the fitted
        rows, as ``posterior_predictive`` beside ``observed_data``.
        """
        design, observed = self._design, None
        if new is None:
            rows = next(design.rows(pd.DataFrame([design.typical]).iloc[:0]))
        elif isinstance(new, str):
            checks.one_of("new", new, ["fitted"])
            frame, observed = self._with_response(None)
            rows = self._weighted(next(design.rows(frame, len(frame))), None)
        else:
            rows = next(design.rows(frame := design.matched(new), len(frame)))
        index = pd.Index([]) if new is None else frame.index
        return draw_tree(design, self._averager, rows, index, observed, draws, seed)

    def coefficients(
        self, *, conditional: bool = False, standardized: bool = False
    ) -> pd.DataFrame:
        """Each column's inclusion probability, posterior mean and SD.

        Parameters
        ----------
        conditional
            Average over only the models that have the covariate.
        standardized
            For one SD of the column, and in a Gaussian fit, in SDs of the response.
        """
        design, units = self._design, self.fit._units(standardized)
        mean, variance = coefficients.mean_and_variance(self._averager, conditional)
        columns = self._side_by_side(
            inclusion=self._inclusion.values[..., design.term_of_column],
            mean=mean[..., design.column_positions] * units,
            sd=np.sqrt(variance[..., design.column_positions]) * units,
        )
        return labelled(columns, design.column_index)

    def intercept_sd(self) -> float:
        """The posterior SD of `intercept`. With ``groups``, it is that of the groups' mean."""
        self.intercept()  # refuses fixed effects
        return float(self._family.intercept_sd(self._averager)[0, 0, 0])

    @cached_property
    def _covariance(self) -> Floats:
        return coefficients.covariance(self._averager)

    def covariance(self) -> pd.DataFrame:
        """The coefficients' posterior covariance matrix."""
        return self._matrix(self._covariance[0])

    def covariance_mc_error(self) -> pd.DataFrame:
        """The Monte Carlo standard error of `covariance`; zero where that is exact."""
        replicates = self._covariance[1:]
        return self._matrix(
            jackknife_error(replicates) if len(replicates) else 0 * self._covariance[0]
        )

    def _matrix(self, values: Floats) -> pd.DataFrame:
        design = self._design
        units, positions = self.fit._units(), design.column_positions
        scaled = values[np.ix_(positions, positions)] * units * units[:, None]
        return pd.DataFrame(scaled, design.column_index, design.column_index)

    def variance_split(self) -> pd.DataFrame:
        """Each coefficient's variance ``within`` and ``between`` models.

        ``ratio_to_best`` divides their sum by the variance in the best single model, and is NaN
        where that model lacks the covariate.
        """
        averager, design = self._averager, self._design
        positions = design.column_positions
        within, between = (part[..., positions] for part in coefficients.variance_split(averager))
        in_best = averager.model_probabilities(1)[0].variance[0, positions]
        squared_units = self.fit._units() ** 2
        columns = self._side_by_side(
            within=within * squared_units,
            between=between * squared_units,
            between_share=between / np.where(within > 0, within + between, np.nan),
            ratio_to_best=(within + between) / np.where(in_best > 0, in_best, np.nan),
        )
        return labelled(columns, design.column_index)

    def size_probabilities(self) -> pd.DataFrame:
        """The posterior ``probability`` of each number of covariates, and the ``prior`` one."""
        prior = normalised(self._log_prior + self._averager.search.log_prior_mass)
        return super().size_probabilities().assign(prior=prior)

    def model_coefficients(self, top: int = 10) -> pd.DataFrame:
        """Posterior means: a row for each row of `model_probabilities`, zero where absent."""
        models = self._averager.model_probabilities(checks.whole_number("top", top, 1))[0]
        return self.fit._coefficients_in(models)

    def jointness(self, measure: str = "ley-steel") -> pd.DataFrame:
        """How much each pair of free covariates appear together.

        Parameters
        ----------
        measure
            ``"ley-steel"``: P(both)/P(either). ``"doppelhofer-weeks"``: the log odds ratio.
            ``"yule"``: Yule's Q. ``"joint"``: P(both). NaN where it is 0/0, or where a sample has
            too few draws to tell.
        """
        index, order = self._pairs()
        checks.one_of("measure", measure, MEASURES)
        value, error = jointness(self._averager, self._log_prior, order, measure)
        return labelled(
            {"jointness": value} | ({} if error is None else {"jointness_mc_error": error}), index
        )

    def best(self) -> SingleModel[F]:
        """The model with the highest posterior probability, on its own."""
        return SingleModel(self.fit, self.model_probabilities(1)["covariates"].iloc[0])

    def median(self) -> SingleModel[F]:
        """The median-probability model: the covariates whose inclusion probability exceeds 1/2."""
        return SingleModel(self.fit, self._design.term_index[self._inclusion.value[0] > 0.5])

    def summary(self) -> Summary:
        table = self.coefficients()
        verdicts = self._judged_terms(verdicts_of(self._inclusion.value, 0.5, varies=False))
        heading = (
            self._conclusion(verdicts, table["mean"], table["mean"]),
            f"Bayesian model averaging, prior on the models: {self.prior}",
            *describe(self._design, self._averager.search),
            *self.fit.notes,
        )
        table = table.sort_values("inclusion", ascending=False, kind="stable")
        size = f"A model has {self.expected_size()['mean']:.2f} covariates on average."
        closing = *(self.caveats() or (size, ONE_PRIOR)), *self.dependence_notes()
        return Summary(heading, table.assign(inclusion=probabilities(table["inclusion"])), closing)


class SingleModel[F: Fitted = Any](BMA[F]):
    """One model's posterior, with the methods of `BMA`. Made by `Fit.model` and `BMA.best`.

    Attributes
    ----------
    covariates : tuple
    """

    def __init__(self, fit: F, covariates: Iterable[Hashable]) -> None:
        chosen = set(covariates)
        included = np.array([[term.name in chosen for term in fit.design.free_terms]], dtype=bool)
        self.covariates: tuple[Hashable, ...] = fit.design.names_of(included)[0]
        model = fit.search.fitted(included[fit.search.space.allows(included)])
        if not len(model):
            raise ValueError(
                f"The model with {checks.listing(self.covariates)} has prior zero: it is singular, "
                "too large, or breaks heredity. Choose one from fit.models()."
            )
        flat = OnePrior(np.zeros(fit.search.space.n_terms + 1))
        super().__init__(fit, fit.search.over(model), flat, "one model")

    def summary(self) -> Summary:
        table = self.coefficients()
        return Summary(
            (f"One model of {self._design.response_name}, g-prior {self.fit.g}",),
            table.loc[table["inclusion"] > 0, ["mean", "sd"]] if self.covariates else None,
            ("Its SDs and intervals leave out the uncertainty about which model holds.",),
        )
