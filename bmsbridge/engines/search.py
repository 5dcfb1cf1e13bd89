"""A finished search, with the lists of models that follow from its evidence."""

import dataclasses
import math
import warnings
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bmsbridge import checks, threads
from bmsbridge.arrays import Flags, Floats, expit, log_sums, logit, normalised
from bmsbridge.engines import choice
from bmsbridge.engines.enumeration.picks import BEST_MODELS
from bmsbridge.engines.options import Request
from bmsbridge.evidence.models import ModelFits
from bmsbridge.evidence.record import Evidence, ModelSample, jackknife_error, ranks_in_size
from bmsbridge.evidence.table import SizeTable, stacked, tabulate
from bmsbridge.families.family import Family
from bmsbridge.models.priors import binomial_log_weights
from bmsbridge.models.space import ModelSpace

MOST_WHOLE_MODELS = 2**16  # distributions over more rest on a thinned list
# A size prior is refused if it puts more than this on sizes with too few draws.
_UNSUPPORTED_MASS = 0.01
_ENOUGH_DRAWS = 50
_PRIOR_TOLERANCE = 0.01  # for sampling the prior alone, of which only the sizes' totals are used
_GRID_POINTS = 197  # steps of 0.005 from 0.01 to 0.99


class ConvergenceWarning(UserWarning):
    """A sampled search stopped before it was accurate."""


@dataclass(frozen=True, eq=False)
class Search:
    family: Family
    request: Request
    evidence: Evidence

    @classmethod
    def run(cls, family: Family, request: Request) -> Search:
        family, evidence = choice.searched(family, request)
        search = cls(family, request, evidence)
        if (sampling := search.evidence.sampling) and not sampling.converged:
            search.warn()
        return search

    @property
    def space(self) -> ModelSpace:
        return self.family.space

    @property
    def engines(self) -> choice.Engines[Family]:
        return choice.engines_of(self.family)

    @property
    def aimed_range(self) -> tuple[float, float]:
        """The θ that a sampler was asked for, as far as its draws cover them."""
        if (sampling := self.evidence.sampling) is None:
            return 0.0, 1.0
        low, high = np.clip(self.request.options.theta_range, *sampling.theta_range)
        return float(low), float(high)

    def __reduce__(self) -> tuple[Any, ...]:
        return Search, (self.family, self.request, self.evidence)  # without the cached lists

    @cached_property
    def all_models(self) -> ModelFits:
        """Every legal model that is not singular. The space must be `listable`."""
        if self.evidence.models is not None:
            return self.evidence.models
        return self.fitted(self.space.all_models())

    @cached_property
    def draws(self) -> ModelSample | None:
        """What stands in for a long list of models. None where `all_models` serves."""
        evidence, options = self.evidence, self.request.without_checkpoint(progress=False).options
        short = self.space.listable and self.space.model_count <= MOST_WHOLE_MODELS
        if short or evidence.sampling or evidence.models is not None:
            return evidence.sample
        return self.engines.draws(self.family, options, evidence.table) or evidence.sample

    @cached_property
    def tables(self) -> SizeTable:
        """The size table with a new first axis: the estimate, then any jackknife replicates."""
        sampling = self.evidence.sampling
        return stacked([self.evidence.table, *(sampling.replicates if sampling else ())])

    @cached_property
    def ranked_models(self) -> ModelFits:
        """The complete list, or else the best of each size, by falling marginal likelihood."""
        sample = self.evidence.sample
        models = self.all_models if sample is None else self.fitted(sample.best)
        return models.take(np.argsort(-models.log_bayes_factor, kind="stable"))

    def leading_models(self, most: int | None) -> ModelFits:
        """Listed models, among them the ``most`` likeliest under any prior on size."""
        listed = self.evidence.models is not None or not most or most > BEST_MODELS
        if (self.evidence.sample is None and listed) or self._best is None:
            return self.all_models
        return self.fitted(self._best[ranks_in_size(self._best) < (most or len(self._best))])

    @cached_property
    def _best(self) -> Flags | None:
        sample = self.evidence.sample
        return (
            sample.best if sample else self.engines.best(self.family, self.request.options.n_jobs)
        )

    def fitted(self, included: Flags) -> ModelFits:
        """Those of the ``included`` models that are not singular."""
        if len(included) <= threads.PART:
            models = self.family.fit(included)
        else:
            models = self.family.fit(included[:1]).blank(len(included))
            threads.in_parts(
                lambda part: models.put(part, self.family.fit(included[part])),
                len(included),
                self.request.options.n_jobs,
            )
        possible = np.isfinite(models.log_prior_weight)
        return models if possible.all() else models.take(possible)

    @property
    def counts_are_prior_mass(self) -> bool:
        space = self.space
        weighted = space.dilution or space.requires.any() or space.term_log_weights.any()
        return not weighted and space.full_rank

    @property
    def prior_mass_needs_search(self) -> bool:
        listed = self.evidence.models is not None or self.space.listable
        return not (listed or self.counts_are_prior_mass)

    @property
    def log_prior_mass(self) -> Floats:
        """The log of each size's total prior weight: its count of legal models, if undiluted."""
        return self.log_prior_masses[0]

    @cached_property
    def log_prior_masses(self) -> Floats:
        """`log_prior_mass`, and then any jackknife replicates of it."""
        space, evidence = self.space, self.evidence
        if evidence.models is None and self.counts_are_prior_mass:
            return np.array([[math.log(n) if n else -np.inf for n in space.size_counts]])
        if not self.prior_mass_needs_search:
            models = self.all_models
            return log_sums(models.log_prior_weight, models.size, space.n_terms + 1)[None]
        return self.of_prior.tables.log_evidence

    @cached_property
    def of_prior(self) -> Search:
        """The same models without the data."""
        request = self.request.natively(
            exact=self.evidence.sampling is None,
            draws=None,
            tolerance=_PRIOR_TOLERANCE,
            theta_range=(0.0, 1.0),
        )
        return Search.run(self.family.without_data(), request)

    def rerun(self, family: Family, engine: str | None = None, **changes: Any) -> Search:
        """Search another family in the same way."""
        request = self.request.without_checkpoint(**changes)
        return Search.run(family, dataclasses.replace(request, engine=engine or request.engine))

    def over(self, models: ModelFits) -> Search:
        """The exact evidence of just these models."""
        evidence = Evidence(
            self.evidence.engine, tabulate(models, models.log_weight), models=models
        )
        return Search(self.family, self.request, evidence)

    def with_inclusion_probabilities(self, theta: Floats) -> Search:
        """Evidence whose uniform average gives each term its own prior probability."""
        space = self.space
        certain = (theta == 0) | (theta == 1)
        if not space.listable:
            if certain.any():
                raise ValueError(
                    "With this many covariates each θ must be strictly between 0 and 1. Use "
                    "always= for θ = 1, and leave a covariate out for θ = 0."
                )
            weights = space.term_log_weights + logit(theta)
            search = self.rerun(
                self.family.changed(term_log_weights=weights), theta_range=(0.45, 0.55)
            )
            search.require_theta(0.5, 0.5)
            return search
        models = self.all_models
        models = models.take((models.included[:, certain] == theta[certain]).all(axis=1))
        if not len(models):
            raise ValueError("No legal model agrees with the θ that are 0 or 1. Relax one of them.")
        odds = np.einsum("mt,t->m", models.included, logit(np.where(certain, 0.5, theta)))
        return self.over(
            dataclasses.replace(models, log_prior_weight=models.log_prior_weight + odds)
        )

    def theta_grid(self, thetas: ArrayLike | None, low: float, high: float) -> Floats:
        """The caller's values of θ, checked, or else an even grid from ``low`` to ``high``."""
        if thetas is None:
            return np.linspace(low, high, _GRID_POINTS)
        grid = np.array([checks.number("thetas", theta, 0, 1) for theta in np.ravel(thetas)])
        if not len(grid):
            raise ValueError("thetas is empty. Give at least one value.")
        self.require_theta(grid.min(), grid.max())
        return grid

    def require_theta(self, low: float, high: float) -> None:
        """Refuse values of θ that a sampled search has not covered."""
        sampling = self.evidence.sampling
        if sampling and not sampling.theta_range[0] <= low <= high <= sampling.theta_range[1]:
            asked = self.request.options.theta_range
            raise ValueError(
                "The draws support θ from {:.4g} to {:.4g} only, ".format(*sampling.theta_range)
                + f"not {low:.4g} to {high:.4g}. Narrow θ, or fit again with "
                f"theta_range=({min(low, asked[0]):.4g}, {max(high, asked[1]):.4g}) and enough "
                "draws."
            )

    def require_sizes(self, log_prior: Floats) -> None:
        """Refuse a prior on size that leans on sizes which a sampled search hardly saw."""
        sampling, log_evidence = self.evidence.sampling, self.evidence.table.log_evidence
        if sampling is None:
            return
        # A size with no draws is improbable under every supported θ, which bounds its evidence.
        ends = logit(np.array(sampling.theta_range)).clip(-100, 100)
        tilts = np.outer(np.linspace(ends[0], ends[1], 401), np.arange(len(log_prior)))
        totals = np.logaddexp.reduce(log_evidence + tilts, axis=1, keepdims=True)
        ceiling = (totals - tilts).min(axis=0) + np.log(_UNSUPPORTED_MASS)
        unseen = np.isinf(log_evidence) & (np.array(self.space.size_counts) > 0)
        posterior = normalised(log_prior + np.where(unseen, ceiling, log_evidence))
        if posterior[sampling.effective_draws < _ENOUGH_DRAWS].sum() > _UNSUPPORTED_MASS:
            raise ValueError(
                "This prior favours model sizes that the draws do not cover. Fit again with "
                "theta_range=(0, 1), or with search='enumerate'."
            )

    def converged_under(self, log_priors: Floats) -> Flags:
        """For each row of log prior weights by size, whether the search is accurate under it."""
        if (sampling := self.evidence.sampling) is None:
            return np.ones(len(log_priors), dtype=bool)
        posterior = normalised(self.evidence.table.log_evidence + log_priors)
        covered = posterior @ (sampling.effective_draws < _ENOUGH_DRAWS) <= _UNSUPPORTED_MASS
        if sampling.converged:
            return covered
        with np.errstate(invalid="ignore"):  # one batch may hold all the draws of a size
            posteriors = normalised(self.tables.log_evidence[1:, None] + log_priors)
        errors = jackknife_error(posteriors @ self.tables.inclusion[1:])
        sound = posterior @ (sampling.effective_draws == 0) <= sampling.tolerance  # as in the run
        return covered & sound & (errors.max(axis=1) <= sampling.tolerance)

    def _converged_at(self, low: float, high: float) -> tuple[Floats, Flags]:
        start, stop = logit(np.array([low, high])).clip(-20, 20)
        inner = expit(np.linspace(start, stop, _GRID_POINTS))
        thetas = np.concatenate([[low], inner.clip(low, high), [high]])
        possible = np.isfinite(self.evidence.table.log_evidence)
        return thetas, self.converged_under(binomial_log_weights(thetas, possible))

    def converged_between(self, low: float, high: float) -> bool:
        sampling, asked = self.evidence.sampling, self.request.options.theta_range
        if sampling is None or (sampling.converged and asked[0] <= low <= high <= asked[1]):
            return True
        return bool(self._converged_at(low, high)[1].all())

    @cached_property
    def shortfall(self) -> str:
        """For a sampled search that is not accurate everywhere: what it can still be used for."""
        sampling = self.evidence.sampling
        assert sampling is not None
        thetas, good = self._converged_at(*self.aimed_range)
        stretches = np.flatnonzero(np.diff(good, prepend=False, append=False)).reshape(-1, 2)
        usable = "for no θ"
        if len(stretches):
            first, end = stretches[np.diff(stretches).argmax()]
            low, high = (
                math.ceil(1e3 * thetas[first]) / 1e3,
                math.floor(1e3 * thetas[end - 1]) / 1e3,
            )
            if low < high and self.converged_between(low, high):
                usable = f"only within theta=({low:g}, {high:g})"
        outcome = "did not converge"
        remedy = f"draws={10 * sampling.draws}, a narrower theta_range, or a lower max_size"
        if sampling.converged:
            outcome, remedy = "was not aimed at this prior", "theta_range=(0, 1)"
        return (
            f"The sampler {outcome}: its {sampling.draws:,} draws are accurate {usable}. Under "
            f"other priors the numbers may be far off, and get no verdict. Fit again with {remedy}."
        )

    def warn(self, shortfall: str | None = None) -> None:
        package, said = str(Path(__file__).parents[1]), shortfall or self.shortfall
        warnings.warn(said, ConvergenceWarning, skip_file_prefixes=(package,))
