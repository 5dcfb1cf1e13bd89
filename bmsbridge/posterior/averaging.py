"""Posterior means over a set of priors, with their Monte Carlo errors."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from bmsbridge.arrays import Floats, Integers, log
from bmsbridge.bounds.prior_set import PriorSet
from bmsbridge.engines.search import Search
from bmsbridge.evidence.models import ModelFits, WeightedModels
from bmsbridge.evidence.quantities import Estimate, Quantities
from bmsbridge.evidence.record import jackknife_error
from bmsbridge.families.family import Distribution, Posterior
from bmsbridge.posterior import covariance, rare_terms
from bmsbridge.posterior.thinning import NEGLIGIBLE_MASS, UNDERFLOW, drawn, weighted_models

_RARE_INCLUSION = 0.02
_DRAWS_FOR_RARE_TERMS = 1024  # of each size


class Averager:
    """The `Averages` of one search under one set of priors."""

    def __init__(
        self, search: Search, priors: PriorSet, negligible: float = NEGLIGIBLE_MASS
    ) -> None:
        self.search, self.priors, self._negligible = search, priors, negligible
        self.strata = priors.strata(search)
        self.table = self.strata.table
        self.log_evidence = self.table.log_evidence

    @property
    def shortfall(self) -> str:
        """Why the results cannot be relied on, if the priors' `converged` says so."""
        return self.search.shortfall

    @cached_property
    def middle(self) -> Floats:
        """The strata's posterior probabilities under the set's central prior."""
        return self.priors.middle(self.log_evidence[0])

    @cached_property
    def ceilings(self) -> Floats:
        return self.priors.ceilings(self.log_evidence[0])

    @cached_property
    def models(self) -> WeightedModels:
        return weighted_models(self.search, self.strata, self.ceilings, self._negligible)

    @cached_property
    def posterior(self) -> Posterior:
        return self.search.family.posterior(self.models, self.search.request.options.n_jobs)

    @cached_property
    def unpruned(self) -> Averager:
        """For results that an improbable model can dominate, such as an outlier's density."""
        if self.strata.sample is not None:
            return self
        return Averager(self.search, self.priors, negligible=UNDERFLOW)

    @cached_property
    def rare_terms(self) -> list[int]:
        """The free terms that are in too few of a sample's draws to be judged from those."""
        if self.strata.sample is None or self.search.family.lacks_rows:
            return []
        least = self.priors.extremes(self.log_evidence[0].copy(), self.table.inclusion[0], None)
        return np.flatnonzero(least.value[0] < _RARE_INCLUSION).tolist()

    @cached_property
    def _draws(self) -> WeightedModels:
        """Plain draws, where `models` is a thinned list, whose weights are too uneven to share."""
        if self.search.evidence.sampling or self.strata.sample is None:
            return self.models
        return drawn(self.search, self.strata.sample, self.ceilings, _DRAWS_FOR_RARE_TERMS)

    def given(self, term: int | None) -> Averager:
        """The same average, accurate among the models that have ``term``, however few they are.

        For a rare term it serves only for quantities that are zero without that term.
        """
        if term not in self.rare_terms:
            return self.unpruned
        seeing = Averager(self.search, self.priors)
        having = self.log_evidence[0] + np.log(self.table.inclusion[0, :, term] + UNDERFLOW)
        ceilings, rare = self.priors.ceilings(having), len(self.rare_terms)
        seeing.models = rare_terms.with_term(
            self.search, self.models, self._draws, term, ceilings, rare
        )
        return seeing

    @cached_property
    def covariance(self) -> Floats:
        """(1 + replicates, p, p), in which rare terms have only what the draws show."""
        exact = covariance.from_cross_moments(self.search.evidence, self.middle)
        if exact is not None:
            return exact[None]
        return self.unpruned.covariances_with(np.arange(self.search.space.n_columns))

    def covariances_with(self, columns: Integers, centre: Floats | None = None) -> Floats:
        """From `models`: (1 + replicates, columns, p). See `covariance.from_models`."""
        weights = np.array([self.priors.middle(row) for row in self.log_evidence])
        return covariance.from_models(self.models, self.posterior, weights, columns, centre)

    def tabled(self, values: Floats, **scaling: Any) -> Quantities:
        """From the fields of `table`, or with one value a stratum for all replicates."""
        if values.ndim == 2:
            values = np.broadcast_to(values, (len(self.log_evidence), *values.shape))
        return Quantities(self.log_evidence, values, **scaling)

    def listed(self, by_model: np.ndarray, **scaling: Any) -> Quantities:
        """From a row for each of `models`."""
        return self.from_cells(self.models.cell_sums(by_model), **scaling)

    def from_cells(self, sums: Floats, **scaling: Any) -> Quantities:
        """From sums weighted by share, a row for each `WeightedModels.cell`."""
        shares = self.models.cell_shares
        by_batch = sums.reshape(*shares.shape, -1).swapaxes(0, 1)
        values = self.models.means(by_batch, shares.T[..., None])
        log_evidence = np.where(shares.sum(axis=1) > 0, self.log_evidence, -np.inf)
        return Quantities(np.broadcast_to(log_evidence, values.shape[:2]), values, **scaling)

    def sizes(self) -> Quantities:
        """Whether a model has each number of free terms."""
        return self.tabled(
            1.0 * (self.strata.sizes[:, None] == range(self.search.space.n_terms + 1))
        )

    def aimed(self, make: Callable[[Averager], Quantities]) -> Averager:
        """An average whose strata serve to bound these quantities, and distributions about them."""
        return self

    def bounded(self, make: Callable[[Averager], Quantities]) -> Estimate:
        aimed = self.aimed(make)
        return aimed.estimate(aimed.gathered(make))

    def gathered(self, make: Callable[[Averager], Quantities]) -> Quantities:
        """For quantities that need a family, which may differ between the strata."""
        return make(self)

    def distribution(self, make: Callable[[Averager], Distribution]) -> Distribution:
        """As `gathered`."""
        return make(self)

    def estimate(self, quantities: Quantities) -> Estimate:
        """Each quantity's posterior mean, or its bounds."""
        log_evidence, rows = np.array(quantities.log_evidence[0]), quantities.rows
        value, at = self.priors.extremes(log_evidence, quantities.values[0], rows)
        values = value[None]
        if len(quantities.values) > 1:
            values = np.concatenate([values, self._replicates(quantities, value, at)])
        return Estimate(quantities.origin + quantities.unit * values, at)

    def _replicates(self, quantities: Quantities, value: Floats, at: Floats) -> Floats:
        """To first order a bound's error is that of the mean under the prior that attains it.

        Where the central prior nearly ties and is less accurate, the bound may truly lie there.
        """
        log_evidence, rows = np.array(quantities.log_evidence[0]), quantities.rows
        ratios = np.exp(quantities.log_evidence[1:] - _known(log_evidence))
        weighted = ratios[..., None] * quantities.values[1:]

        def under(weights: Floats) -> Floats:
            if len(weights) == 1:
                totals = weights[0] @ weighted if rows is None else weights[0] @ weighted @ rows.T
            elif rows is None:
                totals = np.einsum("qg,rgq->rq", weights, weighted)
            else:
                totals = np.array([np.vecdot(weights @ part, rows) for part in weighted])
            with np.errstate(invalid="ignore"):  # no error is known if one batch has all the draws
                return totals / (ratios @ weights.T)

        replicates = np.stack([under(self.priors.weights(log_evidence, one)) for one in at], axis=1)
        if len(at) == 1:
            return replicates
        central = under(self.priors.middle(log_evidence)[None])[:, None]
        centre, error = central.mean(axis=0), jackknife_error(central)
        reach = error - np.abs(centre - value) / 3
        with np.errstate(invalid="ignore", divide="ignore"):
            rival = value + (central - centre) * (reach / error)
        return np.where(reach > jackknife_error(replicates), rival, replicates)

    def conditional(self, joint: Quantities, condition: Quantities) -> Estimate:
        """Means given an event, from E[value · event] and P(event). NaN if it cannot happen."""
        if self.priors.sides == 1:
            both, chances = self.estimate(joint), self.estimate(condition).values
            return both.mapped(lambda values: values / np.where(chances > 0, chances, np.nan))
        parts = []
        for quantity in range(joint.values.shape[2]):
            chance = condition.values[..., quantity]
            given = Quantities(
                joint.log_evidence + log(chance.clip(0)),
                (joint.values[..., quantity] / np.where(chance > 0, chance, 1))[..., None],
            )
            if chance[0] @ self.middle > 0:
                parts.append(self.estimate(given))
            else:
                anything = self.estimate(Quantities(joint.log_evidence, given.values))
                parts.append(anything.mapped(lambda values: values * np.nan))
        return Estimate.joined(parts)

    def shares(self, models: ModelFits, strata: Integers) -> Floats:
        """Each model's share of its stratum: (1 + replicates, models)."""
        return np.exp(models.log_weight - _known(self.log_evidence)[:, strata]).clip(max=1)

    def likeliest(self, most: int | None) -> tuple[ModelFits, Integers]:
        """Listed models, by falling probability under the central prior, and their strata."""
        models = self.strata.leading(most)
        strata = self.strata.of(models)
        top = np.argsort(-self.shares(models, strata)[0] * self.middle[strata], kind="stable")[
            :most
        ]
        return models.take(top), strata[top]

    def model_probabilities(self, most: int | None) -> tuple[ModelFits, Estimate]:
        """The `likeliest` models, and their probabilities."""
        models, strata = self.likeliest(most)
        needed, position = np.unique(strata, return_inverse=True)
        refuse_too_many(len(models), len(needed) * self.log_evidence.size)
        is_needed = np.arange(self.log_evidence.shape[1])[:, None] == needed
        by_stratum = self.estimate(self.tabled(is_needed.astype(float))).take(position)
        return models, by_stratum.mapped(lambda own: own * self.shares(models, strata)[:, None])


def refuse_too_many(models: int, cells: int) -> None:
    if cells > 2**26:
        raise ValueError(f"Bounds on {models:,} models would take too long. Lower top=.")


def _known(log_evidence: Floats) -> Floats:
    """A log denominator that turns ratios to an empty stratum into zero."""
    return np.where(log_evidence > -np.inf, log_evidence, np.inf)
