"""What a fit is, apart from the averages that are made from it."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bmsbridge import checks
from bmsbridge.arrays import Flags, Floats
from bmsbridge.design.labelled import Design
from bmsbridge.design.rows import Observations
from bmsbridge.design.traits import Traits
from bmsbridge.engines.options import cores
from bmsbridge.engines.search import Search
from bmsbridge.evidence.models import ModelFits
from bmsbridge.evidence.record import Sampling
from bmsbridge.families.family import CoefficientPrior
from bmsbridge.families.rules import with_priors
from bmsbridge.models.priors import Inclusion, ModelPrior
from bmsbridge.posterior.theta_support import theta_support
from bmsbridge.results.classical import Classical, classical
from bmsbridge.results.frames import labelled
from bmsbridge.text import provenance
from bmsbridge.text.summary import Printable


@dataclass(frozen=True, eq=False, repr=False)
class Fitted(Printable):
    """The part of a `Fit` that its averages draw on."""

    design: Design
    search: Search
    observations: Observations | None = None  # saved files leave them out
    imported_prior: ModelPrior | Inclusion | None = None
    import_notes: tuple[str, ...] = ()

    @property
    def family(self) -> str:
        """The distribution of the response, such as ``"gaussian"``."""
        return self.search.family.name

    @property
    def traits(self) -> Traits:
        """What tables and plots need to know of the `family`, such as the name of its link."""
        return self.design.outcome.traits

    @property
    def engine(self) -> str:
        """``"bms"`` or ``"native"``."""
        return self.search.evidence.engine

    @property
    def exact(self) -> bool:
        """False when the models were sampled."""
        return self.sampling is None

    @property
    def sampling(self) -> Sampling | None:
        """For a sampled fit: ``converged``, ``draws``, ``worst_error`` and ``theta_range``."""
        return self.search.evidence.sampling

    @property
    def seed(self) -> int:
        """The seed of whatever was sampled."""
        return self.search.request.options.seed

    @property
    def theta_range(self) -> tuple[float, float]:
        """The θ at which a sampler's accuracy was judged; (0, 1) for an exact fit."""
        return self.search.aimed_range

    @property
    def software(self) -> dict[str, str]:
        """The versions of R and BMS, if they made the fit."""
        return dict(self.search.evidence.software)

    @property
    def response(self) -> Hashable:
        """The response's name."""
        return self.design.response_name

    @property
    def covariates(self) -> tuple[Hashable, ...]:
        """The covariates' names, those always included among them."""
        return tuple(self.design.term_index)

    @property
    def n_rows(self) -> int:
        """The number of rows used."""
        return self.search.space.rows

    @property
    def g(self) -> CoefficientPrior:
        """The g-prior, with its ``name`` and ``value``."""
        return self.search.family.g

    @property
    def steps(self) -> tuple[str, ...]:
        """The steps of `bmsbridge.prepare` that made the table. `notes` says what each did."""
        return self.design.steps

    @property
    def notes(self) -> tuple[str, ...]:
        """What a reader should know: rows dropped, models ruled out, what an import did."""
        ruled_out = provenance.prior_zero_notes(self.search.space)
        return (*self.import_notes, *self.design.notes, *ruled_out)

    def describe(self) -> tuple[str, ...]:
        """Sentences on the data, priors and search, then the `notes`."""
        return (*provenance.describe(self.design, self.search), *self.notes)

    def methods(self) -> list[str]:
        """The same at length, as sentences for the methods of a paper."""
        return provenance.methods(self.design, self.search)

    def caveats(self) -> tuple[str, ...]:
        """If the sampler did not converge, a sentence on what the fit can still be used for."""
        return (self.search.shortfall,) if self.sampling and not self.sampling.converged else ()

    def refit(
        self,
        *,
        g: Any = None,
        max_size: int | None = None,
        dilution: float | None = None,
        engine: str | None = None,
        n_jobs: int | None = None,
    ) -> Self:
        """Search again with these arguments of `bmsbridge.fit` changed. No rows are needed.

        ``n_jobs`` alone starts no search, and holds for any that a result needs later.
        """
        if n_jobs is not None:
            request = self.search.request.without_checkpoint(n_jobs=cores(n_jobs))
            self = replace(self, search=replace(self.search, request=request))
        family = with_priors(self.search.family, self.design, g, max_size, dilution)
        if family is self.search.family and engine in (None, self.engine):
            return self
        return replace(self, search=self.search.rerun(family, engine=engine))

    def classical(
        self, covariates: Sequence[Hashable], *, cluster: Hashable | None = None
    ) -> Classical:
        """Least squares on these covariates, or in other families maximum likelihood.

        It has the fit's weights, offset and fixed effects, and no random intercept. Standard errors
        are clustered by ``cluster``, which defaults to the fit's ``groups``. With ``time`` alone,
        they are Newey and West's.
        """
        if self.observations is None:
            raise checks.needs_rows("A classical fit")
        return classical(self.design, self.observations, covariates, cluster)

    def theta_support(self, thetas: ArrayLike | None = None) -> pd.DataFrame:
        """How well the data support each θ, by default from 0.01 to 0.99.

        ``log_marginal_likelihood`` is under the prior normalised over the legal models, and
        ``support`` is that likelihood relative to the best θ's. ``prior_size`` and
        ``posterior_size`` are mean numbers of covariates.
        """
        low, high = np.clip((0.01, 0.99), *(self.sampling.theta_range if self.sampling else (0, 1)))
        grid = self.search.theta_grid(thetas, low, high)
        found = theta_support(self.search, grid)
        found["log_marginal_likelihood"] += self.search.family.null_log_likelihood
        for size in "prior_size", "posterior_size":
            found[size] += self.design.n_always_terms
        return labelled(found, pd.Index(grid, name="theta"))

    def _coefficients_in(self, models: ModelFits) -> pd.DataFrame:
        means = models.mean[:, self.design.column_positions] * self._units()
        return pd.DataFrame(means, columns=self.design.column_index)

    def _units(self, standardized: bool = False) -> Floats:
        """What turns working coefficients into the caller's, in the caller's order."""
        units = self.search.family.units[self.design.column_positions]
        return np.ones(len(units)) if standardized else units

    @cached_property
    def _estimable(self) -> Flags:
        """Which free terms some model with a positive prior has."""
        space = self.search.space
        smallest = space.requires | np.eye(space.n_terms, dtype=bool)
        legal = space.allows(smallest)
        if not space.full_rank:
            fits = self.search.family.without_data().fit(smallest[legal])
            legal[legal] = np.isfinite(fits.log_prior_weight)
        return legal
