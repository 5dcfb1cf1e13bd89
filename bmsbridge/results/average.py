"""The results that BMA and CMA have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bmsbridge import checks
from bmsbridge.arrays import Floats, Integers
from bmsbridge.bounds.prior_set import PriorSet
from bmsbridge.design import tables
from bmsbridge.design.rows import NEW_ROW_REMEDY, Rows
from bmsbridge.engines.search import Search
from bmsbridge.evidence.quantities import Estimate, Quantities
from bmsbridge.posterior import coefficients, dependence
from bmsbridge.posterior.averaging import Averager
from bmsbridge.posterior.layers import averager_of
from bmsbridge.posterior.mixture import Mixture
from bmsbridge.results.fitted import Fitted
from bmsbridge.results.frames import Columns, error_columns, labelled, one_row, row_values
from bmsbridge.text.summary import Printable
from bmsbridge.text.verdicts import ALWAYS, NEVER, UNFITTABLE, WITHHELD, conclusion

KINDS = ("observation", "mean", "link")
_GRID_POINTS = 201


class Average[F: Fitted](Printable, ABC):
    """A fit under one prior on the models, or under a set of them.

    Where BMA gives one column, CMA gives ``lower``, ``upper``, ``center``, ``theta_at_lower``
    and ``theta_at_upper``, and with a range of g, ``g_at_lower`` and ``g_at_upper``. A value that
    rests on a sample has its Monte Carlo standard error in a column that ends in ``_mc_error``.

    ``new`` is a DataFrame, a dict or a Series with the covariates, matched by name. Sizes count
    covariates, those always included among them.
    """

    varies = False

    def __init__(self, fit: F, search: Search, priors: PriorSet, prior: str) -> None:
        self.fit, self.prior = fit, prior
        self._design, self._family = fit.design, search.family
        self._averager = averager_of(search, priors)
        self._intervals: dict[float, Estimate] = {}  # slow to find, so kept by level
        self._converged = priors.converged(search)
        if not self._converged:
            search.warn(self._averager.shortfall)

    def caveats(self) -> tuple[str, ...]:
        """Sentences on why these results get no verdict. Usually there are none."""
        shortfall = () if self._converged else (self._averager.shortfall,)
        return *shortfall, *self.fit.search.evidence.caveats

    def _judged(self, verdicts: np.ndarray) -> np.ndarray:
        return np.full(len(verdicts), WITHHELD, dtype=object) if self.caveats() else verdicts

    def _judged_terms(self, verdicts: np.ndarray, low: Any = 0.5, high: Any = 0.5) -> np.ndarray:
        """Verdicts on inclusion, apart from the terms that the design or θ settles beforehand."""
        design, free = self._design, np.ones(self._family.space.n_terms, dtype=bool)
        settled = {
            UNFITTABLE: ~design.all_terms(self.fit._estimable),
            NEVER: ~design.all_terms(free & (high > 0)),
            ALWAYS: design.all_terms(free & (low == 1)),
        }
        return np.select([*settled.values()], [*settled], self._judged(verdicts))

    def _conclusion(self, verdicts: Any, lower: pd.Series, upper: pd.Series, over: str = "") -> str:
        """The covariates by verdict, likeliest first, with signs from bounds on their means."""
        owners, order = self._design.term_of_column, np.argsort(-self._inclusion.value.sum(axis=0))
        signs = np.bincount(owners, 1.0 * (lower.to_numpy() > 0) - (upper.to_numpy() < 0))
        signs *= np.bincount(owners) == 1
        names = self._design.term_index[order]
        return conclusion(np.asarray(verdicts)[order], names, over, signs[order])

    @abstractmethod
    def _columns(self, estimate: Estimate, name: str) -> Columns:
        """Lay out an estimate. ``name`` heads it where it is a single column."""

    def _interval_columns(self, estimate: Estimate) -> Columns:
        return {"lower": estimate.value[0], "upper": estimate.value[1]} | error_columns(
            estimate, "lower", "upper"
        )

    # Covariates and models

    def inclusion(self) -> pd.DataFrame:
        """The posterior probability that each covariate is in the model."""
        return labelled(self._columns(self._inclusion, "inclusion"), self._design.term_index)

    @cached_property
    def _inclusion_by_stratum(self) -> Quantities:
        return self._averager.tabled(self._design.all_terms(self._averager.table.inclusion))

    @cached_property
    def _inclusion(self) -> Estimate:
        return self._averager.estimate(self._inclusion_by_stratum).mapped(_probability)

    @cached_property
    def _for_coefficients(self) -> Averager:
        return self._averager.aimed(lambda one: one.tabled(one.table.mean))

    def _coefficient_means(self, conditional: bool = False, standardized: bool = False) -> Estimate:
        over = self._for_coefficients
        means = coefficients.moment(over, over.table.mean, conditional)
        return self._in_callers_terms(means, standardized)

    def _in_callers_terms(self, estimate: Estimate, standardized: bool = False) -> Estimate:
        """Coefficients in the caller's order and units."""
        units = self.fit._units(standardized)
        return estimate.take(self._design.column_positions).mapped(lambda values: values * units)

    def intercept(self) -> pd.Series:
        """The prediction where every regression column is zero."""
        if self._design.fixed_effects:
            raise ValueError("With fixed effects there is no single intercept. Use predict.")
        estimate = self._averager.bounded(lambda one: one.search.family.intercept(one))
        return one_row(self._columns(estimate, "mean"), "intercept")

    def expected_size(self) -> pd.Series:
        """The posterior mean number of covariates."""
        count = self._averager.tabled(self._averager.table.inclusion.sum(axis=-1, keepdims=True))
        always = self._design.n_always_terms
        estimate = self._averager.estimate(count).mapped(lambda free: free + always)
        return one_row(self._columns(estimate, "mean"), "size")

    def size_probabilities(self) -> pd.DataFrame:
        """The posterior probability of each number of covariates."""
        sizes = np.arange(self._family.space.n_terms + 1)
        estimate = self._averager.estimate(self._averager.sizes())
        index = pd.Index(sizes + self._design.n_always_terms, name="size")
        return labelled(self._columns(estimate, "probability"), index)

    def model_probabilities(self, top: int | None = 10) -> pd.DataFrame:
        """The ``top`` models, or with None all that `Fit.models` lists, likeliest first.

        Under CMA they are ranked at the middle of the interval.
        """
        most = None if top is None else checks.whole_number("top", top, 1)
        models, estimate = self._averager.model_probabilities(most)
        size = models.size + self._design.n_always_terms
        described = {"covariates": self._design.names_of(models.included), "size": size}
        return pd.DataFrame(described | self._columns(estimate, "probability"))

    def _pairs(self) -> tuple[pd.MultiIndex, Integers]:
        """The pairs of free covariates, and the free terms in the caller's order."""
        free = self._design.term_order[self._design.n_always_terms :]
        if len(free) < 2:
            raise ValueError("Jointness needs at least two free covariates.")
        names, pairs = self._design.term_index[np.sort(free)], np.triu_indices(len(free), 1)
        return pd.MultiIndex([names, names], pairs, names=["first", "second"]), np.argsort(free)

    # Distributions of coefficients

    def coefficient_intervals(
        self, level: float = 0.95, *, standardized: bool = False
    ) -> pd.DataFrame:
        """Equal-tailed credible intervals, counting models without the covariate as zero.

        Under CMA, the smallest interval that holds the interval of every prior in the set.
        """
        level, columns = _level(level), self._design.column_positions
        if level not in self._intervals:
            self._intervals[level] = coefficients.in_parts(
                self._for_coefficients, columns, lambda one, _: one.interval(level)
            )
        estimate = self._intervals[level]
        if standardized:
            estimate = estimate.mapped(lambda ends: ends / self.fit._units())
        return labelled(self._interval_columns(estimate), self._design.column_index)

    def sign_probability(self, *, conditional: bool = False) -> pd.DataFrame:
        """Each coefficient's chance of being positive; if ``conditional``, given inclusion."""
        estimate = coefficients.sign_probability(self._for_coefficients, conditional)
        estimate = estimate.mapped(_probability).take(self._design.column_positions)
        columns = self._columns(estimate, "probability")
        return labelled(columns, self._design.column_index)

    def coefficient_density(self, covariate: Hashable, at: ArrayLike | None = None) -> pd.DataFrame:
        """A coefficient's density away from zero, which integrates to its inclusion probability.

        ``at`` defaults to a grid that covers it. Under CMA the bounds hold point by point.
        """
        design = self._design
        column = design.covariates.columns.index(
            tables.find(covariate, design.column_index, "covariate")
        )
        position = design.column_positions[column]
        averager = self._for_coefficients.given(int(self._family.space.term_of_column[position]))
        if at is None:
            centre, spread = coefficients.slab(averager, position)
            if not spread:
                raise ValueError(f"{covariate!r} is in no model under this prior.")
            at = self._family.units[position] * (centre + spread * np.linspace(-5, 5, _GRID_POINTS))
        by_model = averager.posterior.coefficients(np.array([position]))
        return self._density(Mixture(averager, by_model), at)

    def _density(self, mixture: Mixture, at: ArrayLike) -> pd.DataFrame:
        points = np.asarray(at, dtype=float).ravel()
        if not (len(points) and np.isfinite(points).all()):
            raise ValueError("at must hold one or more finite numbers.")
        columns = self._columns(mixture.density(points), "density")
        return labelled(columns, pd.Index(points, name="value"))

    def ratios(self, level: float = 0.95) -> pd.DataFrame:
        """Odds ratios in a logistic fit and rate ratios in one of counts, for a unit of a column.

        ``ratio`` is exp of the posterior mean coefficient, and under CMA has two bounds. ``lower``
        and ``upper`` are its credible interval. A model without the covariate counts as one.
        """
        if not self.fit.traits.ratio:
            raise ValueError("Ratios are for logistic and count models. Use coefficients().")
        means = self._coefficient_means().value
        names = ["ratio"] if len(means) == 1 else ["ratio_lower", "ratio_upper"]
        ends = self.coefficient_intervals(level)[["lower", "upper"]]
        with np.errstate(over="ignore"):
            return np.exp(pd.DataFrame(means.T, ends.index, names).join(ends))

    # Dependent rows

    def correlation(self) -> pd.DataFrame:
        """The posterior mean of ``rho`` for a fit with ``groups``, and of ``phi`` with ``time``.

        ρ is the share of the unexplained variance that lies between groups, and φ the correlation
        of errors one step apart.
        """
        index = self._correlation_index()
        estimate = dependence.correlations(self._averager, len(index))
        return labelled(self._columns(estimate, "mean"), index)

    def correlation_intervals(self, level: float = 0.95) -> pd.DataFrame:
        """Equal-tailed credible intervals for `correlation`. Under CMA they hold every prior's."""
        index = self._correlation_index()
        estimate = dependence.correlation_intervals(self._averager, len(index), _level(level))
        return labelled(self._interval_columns(estimate), index)

    def group_effects(self) -> pd.DataFrame:
        """How far each of the ``groups`` lies above the regression, on the scale of the link."""
        index = self._group_index()
        estimate = dependence.group_effects(self._averager, len(index))
        return labelled(self._columns(estimate, "mean"), index)

    def group_effect_intervals(self, level: float = 0.95) -> pd.DataFrame:
        """Equal-tailed intervals for `group_effects`. Under CMA they hold every prior's."""
        index = self._group_index()
        estimate = dependence.group_effects(self._averager, len(index), _level(level))
        return labelled(self._interval_columns(estimate), index)

    def _correlation_index(self) -> pd.Index:
        if (asked := self._design.dependence) is None:
            raise ValueError("This fit takes the rows as independent. Fit with groups= or time=.")
        return pd.Index(list(asked.correlations), name="correlation")

    def _group_index(self) -> pd.Index:
        if (asked := self._design.dependence) is None or asked.groups is None:
            raise ValueError("This fit has no random intercepts. Fit with groups=.")
        return pd.Index(asked.levels, name=asked.groups)

    def dependence_notes(self) -> tuple[str, ...]:
        """Sentences on the rows' dependence: what the fit found, and what it leaves out."""
        if (asked := self._design.dependence) is None:
            return self._design.unmodelled
        means = dependence.correlations(self._averager, len(asked.correlations)).value.T
        found = (
            f"{meaning} is {' to '.join(dict.fromkeys(f'{end:.2f}' for end in ends))}."
            for meaning, ends in zip(asked.correlations.values(), means, strict=True)
        )
        return *found, *self._design.unmodelled

    # Predictions

    def mean_response(self, new: Any, *, kind: str = "mean") -> pd.DataFrame:
        """The posterior ``mean`` response as a table, with any Monte Carlo error."""
        return self._by_rows(
            self._design.matched(new),
            lambda rows: self._columns(self._predicted(rows, kind), "mean"),
        )

    def _kind(self, kind: str) -> str:
        """A linear model's link is its mean."""
        same = checks.one_of("kind", kind, KINDS) == "link" and not self.fit.traits.link
        return "mean" if same else kind

    def _response(self, rows: Rows, kind: str = "mean") -> Callable[[Averager], Quantities]:
        kind = self._kind(kind)
        return lambda over: over.search.family.mean_response(over, rows, kind)

    def _expected(self, rows: Rows, kind: str = "mean") -> Quantities:
        return self._averager.gathered(self._response(rows, kind))

    def _predicted(self, rows: Rows, kind: str = "mean") -> Estimate:
        return self._averager.bounded(self._response(rows, kind))

    def _means(self, frame: pd.DataFrame, weights: Floats, kind: str = "mean") -> Floats:
        """Predictions under each row of the strata's ``weights``, without Monte Carlo errors."""
        parts = (self._expected(rows, kind) for rows in self._design.rows(frame))
        return np.hstack([part.under(weights) for part in parts])

    def _by_rows(
        self, frame: pd.DataFrame, describe: Callable[[Rows], Columns], at_once: int | None = None
    ) -> pd.DataFrame:
        # Copying frees each part's jackknife replicates, of which its columns are views.
        parts = [
            {name: np.array(column) for name, column in describe(rows).items()}
            for rows in self._design.rows(frame, at_once)
        ]
        columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        return labelled(columns, frame.index)

    def _of_predictions(
        self,
        averager: Averager,
        frame: pd.DataFrame,
        kind: str,
        describe: Callable[[Mixture, slice], Columns],
    ) -> pd.DataFrame:
        def with_mixture(rows: Rows) -> Columns:
            return describe(self._predictive(averager, rows, kind), rows.part)

        return self._by_rows(frame, with_mixture, averager.posterior.targets_at_once)

    def predict_interval(
        self, new: Any, level: float = 0.95, *, kind: str = "observation"
    ) -> pd.DataFrame:
        """Equal-tailed intervals for a new ``"observation"`` or for the ``"mean"`` response.

        ``kind="link"`` gives the mean's log odds or log, in the families that have such a link.
        Under CMA, the smallest interval that holds the interval of every prior in the set. In a
        weighted fit an observation has the weight in its column of ``new``, or else the mean one.
        """
        level = _level(level)

        def interval(mixture: Mixture, _: slice) -> Columns:
            return self._interval_columns(mixture.interval(level))

        return self._of_predictions(self._averager, self._design.matched(new), kind, interval)

    def exceedance(self, new: Any, value: ArrayLike, *, kind: str = "observation") -> pd.DataFrame:
        """The probability that the response exceeds ``value``: one number, or one for each row."""
        frame = self._design.matched(new)
        values = row_values(value, frame, "value")

        def above(mixture: Mixture, part: slice) -> Columns:
            estimate = mixture.averager.estimate(mixture.exceedance(values[part]))
            return self._columns(estimate, "probability")

        return self._of_predictions(self._averager, frame, kind, above)

    def log_score(self, new: Any, observed: ArrayLike | None = None) -> pd.DataFrame:
        """The log predictive density of each row's response, from ``new`` unless ``observed``.

        Higher is better. BMS's ``lps.bma`` is minus the mean.
        """
        design = self._design
        frame = design.matched(new, design.response.sources if observed is None else ())
        if observed is None:
            observed = design.outcome.observed(design.response, frame, NEW_ROW_REMEDY)
        elif design.outcome.classes:
            labels = observed if np.ndim(observed) else np.full(len(frame), observed)
            labels = tables.one_per_row(labels, frame.index, "observed").rename("observed")
            observed = design.outcome.events(labels)
        values = row_values(observed, frame, "observed")

        def score(mixture: Mixture, part: slice) -> Columns:
            return self._columns(mixture.log_density(values[part]), "log_score")

        return self._of_predictions(self._averager.unpruned, frame, "observation", score)

    def predictive_density(
        self, new: Any, at: ArrayLike | None = None, *, kind: str = "observation"
    ) -> pd.DataFrame:
        """The predictive density for one row. Under CMA the bounds hold point by point."""
        frame = self._design.matched(new)
        if len(frame) != 1:
            raise ValueError(f"A density is for one row, but new has {len(frame)}. Select one.")
        mixture = self._predictive(self._averager, next(self._design.rows(frame)), kind)
        if at is None:
            low, high = mixture.interval(0.999).value[:, 0]
            at = np.linspace(low, high, _GRID_POINTS)
            at = np.unique(at.round()) if mixture.whole else at
        return self._density(mixture, at)

    def _predictive(self, averager: Averager, rows: Rows, kind: str) -> Mixture:
        aimed = averager.aimed(self._response(rows))
        return Mixture(aimed, aimed.posterior.predictions(rows, self._kind(kind)))


def _level(level: float) -> float:
    return checks.number("level", level, 0, 1, strict=True)


def _probability(values: Floats) -> Floats:
    return values.clip(0, 1)
