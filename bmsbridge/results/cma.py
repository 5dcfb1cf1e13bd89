"""Credal model averaging: exact bounds over a set of priors on the models."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bmsbridge import checks
from bmsbridge.arrays import Flags, Floats
from bmsbridge.bounds.choice import one_prior
from bmsbridge.bounds.prior_set import CredalSet
from bmsbridge.design.rows import NEW_ROW_REMEDY, Rows
from bmsbridge.evidence.quantities import Estimate, Quantities
from bmsbridge.models.priors import Inclusion, ModelPrior
from bmsbridge.posterior.jointness import joint_probabilities
from bmsbridge.posterior.tipping import Crossings, best_model_ranges, crossings
from bmsbridge.results import classes
from bmsbridge.results.bma import BMA
from bmsbridge.results.contrasts import Contrasts
from bmsbridge.results.diagnostics import Diagnostics
from bmsbridge.results.fitted import Fitted
from bmsbridge.results.frames import Columns, error_columns, labelled, row_values
from bmsbridge.results.support import Support
from bmsbridge.text.summary import Summary, probabilities
from bmsbridge.text.verdicts import (
    DEPENDS,
    LEANS_IN,
    LEANS_OUT,
    NOT_COVERAGE,
    OPEN,
    PRIORS_ONLY,
    SUPPORTED,
    in_when,
    support_in_words,
    theta_in_words,
    verdicts_of,
)

_G_POINTS = 61
_UNPROVED_MARGIN = 0.05  # of the bounds' width, by which a climb may stop short
# Results that are not posterior means, so that their extremes are not found exactly.
_ONE_PRIOR_ONLY = {
    "predictive_moments": "fit.bma(theta=...).predictive_moments",
    "covariance": "fit.bma(theta=...).covariance",
    "variance_split": "fit.bma(theta=...).variance_split",
    "draws": "fit.bma(theta=...).draws",
    "best": "best_models",
    "median": "median_models",
}


class CMA[F: Fitted = Any](Contrasts[F], Diagnostics[F], Support[F]):
    """Bounds on posterior results as the prior ranges over a set. Made by `Fit.cma`.

    Attributes
    ----------
    fit : Fit
    theta : tuple or dict
        The interval of θ, or each free covariate's. In the second case ``theta_at_lower`` and
        ``theta_at_upper`` hold dicts that `Fit.bma` accepts.
    g : tuple or None
        The range of g, if one was given.
    theta_axis : tuple or None
        The interval of θ, if one θ runs through several priors and no range of g was given.
    proved : bool
        False past 20 free covariates with an interval for each. Every bound is then attained, but
        some other prior may go further, and tables say so in a column ``proved``.
    over : str
        What "robustly" refers to: ``"θ"``, ``"g"`` or ``"θ and g"``.
    varies : bool
        Whether the set has more than one prior. If not, no verdict says "robustly".
    prior : str
        The set of priors, in words.
    """

    def __init__(self, fit: F, priors: CredalSet, shown: ModelPrior | Inclusion | None) -> None:
        super().__init__(fit, priors.central_search(fit.search), priors, str(priors))
        self._priors, self._shown, self.theta, self.g = priors, shown, priors.theta, priors.g
        varied = [name for name in priors.varied if name == "g" or fit.search.space.n_terms]
        self.over, self.varies, self.proved = " and ".join(varied), bool(varied), priors.proved
        self.theta_axis = priors.axis if self.varies else None

    def __getattr__(self, name: str) -> Any:
        if name in _ONE_PRIOR_ONLY:
            raise AttributeError(f"{name} needs a single prior. Use {_ONE_PRIOR_ONLY[name]}.")
        raise AttributeError(f"'CMA' object has no attribute {name!r}", name=name, obj=self)

    def central(self) -> BMA[F]:
        """The average that is shown beside the bounds: under the prior in the middle of the set.

        For a fit from BMS with the default interval, it is under that fit's own prior. With a
        range of g, it is at the fit's own g, or at the nearer end if that lies outside.
        """
        return self._central

    @property
    def central_prior(self) -> ModelPrior | Inclusion:
        """The prior on the models of `central`, as `Fit.bma` takes it."""
        return self._shown or self._priors.central[0]

    @cached_property
    def _central(self) -> BMA[F]:
        words, own = str(self._shown or self._priors.central[1]), self._averager.search
        search, weights, _ = one_prior(self._design, own, prior=self.central_prior)
        fit = self.fit if own is self.fit.search else replace(self.fit, search=own)
        return BMA(fit, search, weights, words)

    def _columns(self, estimate: Estimate, name: str = "") -> Columns:
        lower, upper = estimate.value
        attained = {
            f"{coordinate}_at_{side}": values
            for side, at in zip(("lower", "upper"), estimate.at, strict=True)
            for coordinate, values in self._priors.coordinates(at).items()
        }
        bounds = {"lower": lower, "upper": upper, "center": (lower + upper) / 2}
        return bounds | attained | self._doubts(estimate)

    def _doubts(self, estimate: Estimate) -> Columns:
        unproved = {} if self.proved else {"proved": np.zeros(estimate.value.shape[1], dtype=bool)}
        return error_columns(estimate, "lower", "upper") | unproved

    def _interval_columns(self, estimate: Estimate) -> Columns:
        return {
            name: values for name, values in self._columns(estimate).items() if name != "center"
        }

    def _axis(self, result: str) -> tuple[float, float]:
        if self._priors.axis is None:
            raise ValueError(
                f"{result} needs one θ for all covariates and one g, as in fit.cma(theta=(0.05, "
                "0.95)). With an interval for each, or a range of g, use verdicts() and the bounds."
            )
        return self._priors.axis

    def predict(self, new: Any, *, kind: str = "mean") -> pd.DataFrame:
        """The lowest and highest posterior mean response (eq. 3), and the θ that gives each."""
        return self.mean_response(new, kind=kind)

    def classify(
        self, new: Any, threshold: float | None = None, *, costs: Sequence[float] | None = None
    ) -> pd.DataFrame:
        """For a logistic fit: one class where every prior agrees, and both where the prior decides.

        ``classes`` holds them, and ``decided`` says whether there is just one. ``bma_class`` is the
        choice under the `central` prior, ``bma`` its probability of the event, and ``lower`` and
        ``upper`` the bounds on that probability.

        Parameters
        ----------
        threshold
            The event is chosen when its probability is above this. The default is 0.5.
        costs
            Instead, those of (a false alarm, a missed event).
        """
        outcome, level = self._design.outcome, classes.decision_threshold(threshold, costs)
        if not outcome.traits.shares:
            raise ValueError(f"classify needs a logistic fit, and this one is {outcome.family}.")
        central, labels = self.central().predict(new).to_numpy(), outcome.classes or (0, 1)
        return classes.classified(self.predict(new), central, level, labels, not self.caveats())

    def classification_scores(
        self, new: Any, threshold: float | None = None, *, costs: Sequence[float] | None = None
    ) -> pd.Series:
        """How `classify` does on rows that have the response too, best ones that were not fitted.

        ``determinacy`` is the share of rows that get one class. BMA's accuracy is given on all
        rows, on those, where it is CMA's too, and on the undecided ones.
        """
        design, table = self._design, self.classify(new, threshold, costs=costs)
        if not design.outcome.classes:
            raise ValueError("Scores need one class a row. Fit a row for each trial.")
        frame = design.matched(new, design.response.sources)
        events = design.outcome.observed(design.response, frame, NEW_ROW_REMEDY)
        return classes.scores(table, events, design.outcome.classes[1])

    def coefficients(
        self, *, conditional: bool = False, standardized: bool = False
    ) -> pd.DataFrame:
        """Bounds on each coefficient's posterior mean. The options are `BMA.coefficients`'s."""
        columns = self._columns(self._coefficient_means(conditional, standardized))
        return labelled(columns, self._design.column_index)

    def jointness(self, measure: str = "joint") -> pd.DataFrame:
        """Bounds on the probability that both of a pair of free covariates are in the model."""
        if measure != "joint":
            raise ValueError(f"measure={measure!r} needs a single prior. Use fit.bma().jointness.")
        index, order = self._pairs()
        return labelled(self._columns(joint_probabilities(self._averager, order)), index)

    # Curves

    def curve(self, new: Any, thetas: ArrayLike | None = None) -> pd.DataFrame:
        """The prediction h(θ) of eq. 4: a row for each θ and a column for each row of ``new``."""
        index, weights = self._grid("curve", thetas)
        frame = self._design.matched(new)
        return pd.DataFrame(self._means(frame, weights), index, frame.index.view())

    def inclusion_curve(self, thetas: ArrayLike | None = None) -> pd.DataFrame:
        """Inclusion probabilities: a row for each θ and a column for each covariate."""
        index, weights = self._grid("inclusion_curve", thetas)
        curves = (weights @ self._inclusion_by_stratum.values[0]).clip(0, 1)
        return pd.DataFrame(curves, index, self._design.term_index)

    def inclusion_surface(
        self, thetas: ArrayLike | None = None, gs: ArrayLike | None = None
    ) -> pd.DataFrame:
        """Inclusion probabilities: a row for each g and θ, and a column for each covariate.

        The defaults are even grids over the interval of θ and the log of the range of g.
        """
        if self.g is None or not isinstance(self.theta, tuple):
            raise ValueError(
                "inclusion_surface needs one θ for all covariates and a range of g, as in "
                "fit.cma(theta=(0.05, 0.95), g=(50, 400))."
            )
        theta = self.fit.search.theta_grid(thetas, *self.theta)
        given = np.geomspace(*self.g, _G_POINTS) if gs is None else np.ravel(gs)
        g = np.array([checks.number("gs", one, *self.g) for one in given])
        means = self._inclusion_by_stratum
        found = self._priors.surface(means.log_evidence[0], means.values[0], theta, g).clip(0, 1)
        index = pd.MultiIndex.from_product([g, theta], names=["g", "theta"])
        return pd.DataFrame(found.reshape(len(index), -1), index, self._design.term_index)

    def _grid(self, result: str, thetas: ArrayLike | None) -> tuple[pd.Index, Floats]:
        grid = self.fit.search.theta_grid(thetas, *self._axis(result))
        weights = self._priors.along(self._averager.log_evidence[0], grid)
        return pd.Index(grid, name="theta"), weights

    # Verdicts and tipping points

    def verdicts(self, threshold: float = 0.5) -> pd.DataFrame:
        """Whether each covariate's inclusion probability stays on one side of ``threshold``.

        "Robustly" means `over` the priors of this set, and says nothing of the data.

        ``verdict`` is "robustly in", "robustly out" or "depends on the prior"; under a single
        prior, "in" or "out". Where the data had no say it is "always included", "never
        included" or "cannot be fitted", and where the sampler is not accurate, "no verdict". For a
        sampled fit, ``settled`` is false where a bound is within two Monte Carlo errors of the
        threshold, to which one that is not `proved` adds 5% of the bounds' width.
        """
        threshold = checks.number("threshold", threshold, 0, 1, strict=True)
        columns, priors = self._verdicts(self._inclusion, threshold), self._priors
        columns["verdict"] = self._judged_terms(columns["verdict"], priors.low, priors.high)
        return labelled(columns, self._design.term_index)

    def _verdicts(self, bounds: Estimate, threshold: float | Floats, *words: str) -> Columns:
        verdicts = self._judged(verdicts_of(bounds.value, threshold, self.varies, *words))
        columns = {"verdict": verdicts, "lower": bounds.value[0], "upper": bounds.value[1]}
        if (error := bounds.error) is not None:
            margin = 2 * error + (not self.proved) * _UNPROVED_MARGIN * np.ptp(bounds.value, axis=0)
            clear = (np.abs(bounds.value - threshold) >= margin).all(axis=0)
            columns["settled"] = clear & (not self.caveats())
        return columns | self._doubts(bounds)

    def tipping_points(self, threshold: float = 0.5) -> pd.DataFrame:
        """`verdicts`, with the values of θ at which they turn.

        ``above`` holds the ranges of θ where the inclusion probability exceeds ``threshold``,
        ``flips`` the values where that changes, and ``support`` the marginal likelihood of each
        flip's θ relative to the likeliest θ: near zero, the data speak against that prior.
        """
        verdicts = self.verdicts(threshold)
        found = self._crossings("tipping_points", self._inclusion_by_stratum, threshold)
        return verdicts.assign(**self._crossing_columns(found))

    def leanings(self) -> pd.Series:
        """The verdicts, where "depends on the prior" is judged by the θ that the data support.

        It becomes "leans in" or "leans out" if they all agree, and otherwise "open".
        """
        verdicts, supported = self.verdicts()["verdict"], self._supported
        if supported is None or not supported.any():
            return verdicts
        inside = self.inclusion_curve().to_numpy()[supported] > 0.5
        # Support can have two peaks, with the flip in the trough between them.
        tips = [max(flips, default=0) >= SUPPORTED for flips in self.tipping_points()["support"]]
        sides = [np.array(tips), inside.all(axis=0), ~inside.any(axis=0)]
        return verdicts.mask(
            verdicts == DEPENDS, np.select(sides, [OPEN, LEANS_IN, LEANS_OUT], OPEN)
        )

    def support_in_words(self) -> tuple[str, ...]:
        """A sentence on which θ of the interval the data support, if that can be said."""
        if self._supported is None:
            return ()
        return (support_in_words(self.fit.search.theta_grid(None, *self.theta), self._supported),)

    @cached_property
    def _supported(self) -> Flags | None:
        """Support is relative to the best θ, so it needs a search that is accurate throughout."""
        if self.theta_axis is None or self.caveats() or self.fit.caveats():
            return None
        theta = self.fit.search.theta_grid(None, *self.theta_axis)
        return self.fit.theta_support(theta)["support"].to_numpy() >= SUPPORTED

    def sign_tipping_points(self) -> pd.DataFrame:
        """As `tipping_points`, for the sign of each coefficient's posterior mean."""
        means = self._averager.table.mean[..., self._design.column_positions]
        quantities = self._averager.tabled(means, unit=self.fit._units())
        found = self._crossings("sign_tipping_points", quantities, 0.0)
        estimate = self._averager.estimate(quantities)
        # At θ = 0 a mean is zero only in the limit, which is no change of sign.
        turns, positive = np.array([(bool(one.flips), bool(one.above)) for one in found]).T
        sides = [turns, positive, estimate.value[0] < 0]
        signs = np.select(sides, [DEPENDS, "positive", "negative"], "zero").astype(object)
        columns = self._verdicts(estimate, 0.0) | {"verdict": self._judged(signs)}
        return labelled(columns | self._crossing_columns(found), self._design.column_index)

    def prediction_tipping_points(self, new: Any, threshold: ArrayLike) -> pd.DataFrame:
        """As `tipping_points`, for each prediction against ``threshold`` (one, or one a row)."""
        frame = self._design.matched(new)
        levels = row_values(threshold, frame, "threshold")

        def describe(rows: Rows) -> Columns:
            means, level = self._family.mean_response(self._averager, rows), levels[rows.part]
            found = self._crossings("prediction_tipping_points", means, level)
            columns = self._verdicts(self._averager.estimate(means), level, "above", "below")
            return columns | self._crossing_columns(found)

        return self._by_rows(frame, describe, at_once=1000)

    def _crossings(self, result: str, quantities: Quantities, levels: Any) -> list[Crossings]:
        self._axis(result)
        excess = np.moveaxis(quantities.less(levels), -1, 0)
        if not self._converged:
            return [Crossings((), (), ())] * len(excess)
        return [crossings(self._priors, quantities.log_evidence, values) for values in excess]

    def _crossing_columns(self, found: list[Crossings]) -> Columns:
        flips = [theta for one in found for theta in one.flips]
        support = iter(self.fit.theta_support(flips)["support"] if flips else ())
        columns: Columns = {
            "above": [one.above for one in found],
            "flips": [one.flips for one in found],
            "support": [tuple(next(support) for _ in one.flips) for one in found],
        }
        if not self.fit.exact:
            columns["flips_mc_error"] = [one.flip_errors for one in found]
        return {name: np.fromiter(cells, object, len(found)) for name, cells in columns.items()}

    @cached_property
    def _halfway_crossings(self) -> list[Crossings]:
        return self._crossings("median_models", self._inclusion_by_stratum, 0.5)

    def best_models(self) -> pd.DataFrame:
        """The highest-probability model on each stretch of θ."""
        axis = self._axis("best_models")
        models, starts = best_model_ranges(axis, self.fit.search.leading_models(1))
        return self._stretches(starts, self._design.names_of(models.included))

    def median_models(self) -> pd.DataFrame:
        """The median-probability model on each stretch of θ."""
        flips = sorted({theta for one in self._halfway_crossings for theta in one.flips})
        edges = np.array([self.theta[0], *flips, self.theta[1]])
        inside = self.inclusion_curve((edges[1:] + edges[:-1]) / 2).to_numpy() > 0.5
        return self._stretches(edges[:-1], [tuple(self._design.term_index[row]) for row in inside])

    def _stretches(self, starts: Floats, covariates: list[tuple[Any, ...]]) -> pd.DataFrame:
        if not self._converged:
            raise ValueError(self._averager.search.shortfall)
        ends = [*starts[1:], self.theta[1]]
        return pd.DataFrame({"theta_from": starts, "theta_to": ends, "covariates": covariates})

    def summary(self) -> Summary:
        if not self.varies:
            return self.central().summary()
        design, verdicts, central = self._design, self.verdicts(), self.central()
        words = verdicts["verdict"].to_numpy().copy()
        for number, found in enumerate(self._halfway_crossings if self.theta_axis else ()):
            if found.flips and not self.caveats():
                words[number] = in_when(found.above, self.theta)
        if "settled" in verdicts and not self.caveats():
            words[~verdicts["settled"].to_numpy()] += " (close call)"
        term, bounds, averager = design.term_of_column, self.coefficients(), central._averager
        inclusion = central._inclusion.value[0, term]
        mean = (averager.middle @ averager.table.mean[0])[design.column_positions]
        columns = {
            ("inclusion", "BMA"): probabilities(inclusion),
            ("inclusion", "lower"): probabilities(self._inclusion.value[0, term]),
            ("inclusion", "upper"): probabilities(self._inclusion.value[1, term]),
            ("coefficient", "BMA"): mean * self.fit._units(),
            ("coefficient", "lower"): bounds["lower"].to_numpy(),
            ("coefficient", "upper"): bounds["upper"].to_numpy(),
            (f"over {self.over}", "verdict"): words[term],
        }
        table = labelled(columns, design.column_index).iloc[np.argsort(-inclusion, kind="stable")]
        title = f"Credal model averaging, {self.prior}; BMA at {central.prior}"
        # Printing alone should not start a search.
        support = () if self.fit.search.prior_mass_needs_search else self.support_in_words()
        theta = theta_in_words(self.theta_axis, design.n_always_terms, len(design.free_terms))
        closing = *self.dependence_notes(), *self.caveats(), theta, *support
        said = self._conclusion(verdicts["verdict"], bounds["lower"], bounds["upper"], self.over)
        heading = said, title, *self.fit.describe()
        return Summary(
            heading, table, (*closing, NOT_COVERAGE, *[PRIORS_ONLY] * (not self.caveats()))
        )
