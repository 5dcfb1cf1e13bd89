"""The `Family` of binomial and count regressions. Its predictions come from the list of models."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Annotated, Any, Self, cast

import numpy as np

from bmsbridge.arrays import Flags, Floats, Integers
from bmsbridge.checks import needs_rows, require
from bmsbridge.design.rows import Rows
from bmsbridge.evidence.models import ModelFits, WeightedModels
from bmsbridge.evidence.quantities import Quantities
from bmsbridge.families.family import Averages, Distribution, Draws, Words
from bmsbridge.families.gaussian.family import Gaussian
from bmsbridge.families.gaussian.space import GaussianSpace
from bmsbridge.families.glm import differences, draws
from bmsbridge.families.glm.catalogue import Catalogue
from bmsbridge.families.glm.correction import Correction
from bmsbridge.families.glm.likelihood import NEGATIVE_BINOMIAL
from bmsbridge.families.glm.packing import packed_starts, with_intercept
from bmsbridge.families.glm.posterior import GlmPosterior
from bmsbridge.families.glm.targets import Link, Targets
from bmsbridge.families.glm.weighing import CRITERIA, Scales, Weighing
from bmsbridge.shapes import Within

NAMES = ("binomial", "poisson", "negative-binomial")
_MODELS = ("logistic", "Poisson", "negative binomial")


@dataclass(frozen=True, eq=False)
class Glm:
    """``linear`` is the Gaussian family under the null model's Fisher weights.

    It holds the columns' factor and the rules for legal models. A search adds the ``catalogue``.
    """

    link: Link
    linear: Gaussian
    g: Weighing
    null_log_likelihood: Annotated[float, Within(-1e300, 1e300)]
    catalogue: Catalogue | None = None
    training: Any = field(default=None, metadata={"saved": False})

    @property
    def name(self) -> str:
        return NAMES[self.link.kind]

    @property
    def space(self) -> GaussianSpace:
        return self.linear.space

    @property
    def units(self) -> Floats:
        return self.link.units

    @property
    def lacks_rows(self) -> bool:
        return self.training is None

    def with_rows(self, rebuilt: Self) -> tuple[Self, Gaussian, Gaussian]:
        return replace(self, training=rebuilt.training), self.linear, rebuilt.linear

    @cached_property
    def scales(self) -> Scales:
        if self.training is None:
            raise needs_rows(f"Fitting further {self.words().models}")
        return Scales(self.training, self.linear, self.g)

    def fit(self, included: Flags, n_jobs: int = 1) -> ModelFits:
        known = self.catalogue
        rows = np.full(len(included), -1) if known is None else known.find(included)
        if known is not None and (rows >= 0).all():
            return known.fits.take(rows)
        fits, zeros = self.linear.without_data().fit(included), np.zeros((len(included), 7))
        fits = replace(fits, nuisance=zeros[:, :2], state=zeros[:, 2:])
        if self.g.name == "AICc":
            nuisance = 1 + (self.link.kind == NEGATIVE_BINOMIAL) + (self.link.effects is not None)
            count = self.space.columns_of(included).sum(axis=1) + nuisance
            fits.log_prior_weight[np.isinf(self.g.penalty(count, self.space.rows))] = -np.inf
        if known is not None:
            fits.put(rows >= 0, known.fits.take(rows[rows >= 0]))
        if (new := (rows < 0) & np.isfinite(fits.log_prior_weight)).any():
            if known is None or len(included) == 1:
                fits.put(new, self.scales.catalogue(included[new]).fits)
            else:
                fits.put(new, self.scales.corrected(included[new], self._correction, n_jobs))
        return fits

    @cached_property
    def _correction(self) -> Correction | None:
        assert self.catalogue is not None
        return self.scales.correction(self.catalogue)

    def posterior(self, models: WeightedModels, n_jobs: int = 1) -> GlmPosterior:
        known = self._knowing(models.fits.included)
        return GlmPosterior(self.link, self.space, known, models, n_jobs)

    def _knowing(self, included: Flags) -> Catalogue:
        """With stand-ins for these models. A single one gets its own covariance, given the rows."""
        known, alone = self.catalogue, len(included) == 1 and not self.lacks_rows
        if known is None or (alone and known.find(included)[0] not in known.kept):
            return self.scales.catalogue(included)
        return known

    def model_means(self, models: ModelFits, rows: Rows) -> Floats:
        return self.posterior(_alike(models)).moments(rows, "mean", by_cell=False).T

    def mean_response(
        self, over: Averages, rows: Rows, kind: str = "mean", power: int = 1
    ) -> Quantities:
        if kind == "link" and power == 1:
            return self.linear_function(over, self.link.targets(rows))
        return over.from_cells(cast(GlmPosterior, over.posterior).moments(rows, kind, power))

    def response_sd(self, over: Averages, rows: Rows, kind: str) -> Floats:
        mean, square = (over.estimate(self.mean_response(over, rows, kind, n)) for n in (1, 2))
        return np.sqrt((square.values - mean.values**2).clip(0))

    def differences(self, over: Averages, rows: Rows, kind: str) -> Distribution:
        posterior = cast(GlmPosterior, over.posterior)
        if kind == "link":
            return differences.on_link(posterior, rows)
        return differences.of_means(posterior, rows, over.ceilings)

    def draw(self, over: Averages, count: int, rows: Rows, rng: np.random.Generator) -> Draws:
        weights = over.models.share * over.middle[over.models.stratum]
        which = rng.choice(len(weights), count, p=weights / weights.sum())
        known = self._knowing(over.models.fits.included)
        drawn = GlmPosterior(self.link, self.space, known, _alike(over.models.fits.take(which)))
        return draws.draw(drawn, rows, rng)

    def linear_function(self, over: Averages, targets: Targets) -> Quantities:
        means = np.concatenate([over.table.mean, over.table.nuisance[..., :1]], axis=-1)
        return over.tabled(means, rows=targets.z, origin=targets.offset)

    def intercept(self, over: Averages) -> Quantities:
        return self.linear_function(over, self._at_zero)

    def intercept_sd(self, over: Averages) -> Floats:
        own = cast(GlmPosterior, over.posterior).predictor(self._at_zero)
        sums = over.models.cell_sums(np.hstack([own.mean, own.mean**2 + own.variance]))
        mean, square = np.split(over.estimate(over.from_cells(sums)).values, 2, -1)
        return np.sqrt((square - mean**2).clip(0))

    @property
    def _at_zero(self) -> Targets:
        return Targets(self.link.working(np.zeros((1, len(self.units)))), *np.zeros((3, 1)))

    def correlation(self, over: Averages, number: int) -> Distribution:
        return cast(GlmPosterior, over.posterior).share_between_groups()

    def correlation_at(self, number: int) -> Callable[[Floats], Floats]:
        return np.asarray

    def group_means(self, over: Averages, groups: Integers) -> Quantities:
        return self.linear_function(over, self._of_groups(groups))

    def group_effects(self, over: Averages, groups: Integers) -> Distribution:
        return cast(GlmPosterior, over.posterior).group_effects(self._of_groups(groups))

    def _of_groups(self, groups: Integers) -> Targets:
        assert self.link.effects is not None
        return self.link.effects.at(groups)

    def changed(self, *, g: Any = None, **rules: Any) -> Self:
        linear, space = self.linear.changed(**rules), self.space
        weighing = self.g if g is None else Weighing.of(g, space.dof + 1, space.n_columns)
        if linear is self.linear and weighing == self.g:
            return self
        return replace(self, linear=linear, g=weighing, catalogue=None)

    def own_log_determinants(self, beside: Flags) -> Floats:
        return self.linear.own_log_determinants(beside)

    def without_data(self) -> Gaussian:
        return self.linear.without_data()

    def words(self) -> Words:
        models = f"{_MODELS[self.link.kind]} regressions"
        if not self.g.value:
            return Words(
                models,
                f"Each model was fitted by maximum likelihood, and exp(−{self.g.name}/2) took the "
                "place of its marginal likelihood.",
            )
        priors = [
            "The intercept had a flat prior, and the coefficients had a g-prior (Zellner 1986) "
            "scaled by the Fisher information of the model without covariates, with "
            f"{self.g.prior.in_words(self.space.n_columns)}."
        ]
        if self.link.kind == NEGATIVE_BINOMIAL:
            priors.append("A count with mean μ had variance μ + αμ², with α/(1 + α) uniform.")
        if self.link.effects is not None:
            scale = "π²/3" if self.name == "binomial" else "1"
            priors.append(
                f"The groups' intercepts were normal with variance σ², with σ²/(σ² + {scale}) "
                "uniform, and were integrated out by adaptive quadrature."
            )
        priors.append(
            "Marginal likelihoods are Laplace approximations, corrected by importance sampling."
        )
        return Words(models, " ".join(priors))

    def require_consistent(self) -> None:
        space, known = self.space, self.catalogue
        each_trial = replace(self.linear.problem, space=replace(space, rows=space.dof + 1))
        replace(self.linear, problem=each_trial).require_consistent()
        require(self.training is None and (self.units > 0).all(), "the scaling")
        require(self.g.value or self.g.name in CRITERIA.values(), "g")
        require(known is not None, "the list of models")
        assert known is not None
        fits, kept = known.fits, known.kept
        require(len(kept) and 0 <= kept.min() <= kept.max() < len(fits), "the list of models")
        require(sorted(known.ranking) == list(range(space.n_terms)), "the list of models")
        require((fits.nuisance.shape[1], fits.state.shape[1]) == (2, 5), "the list of models")
        present = with_intercept(space.columns_of(fits.included[kept]))
        require(packed_starts(present)[-1] == len(known.packed), "the covariances")


def _alike(models: ModelFits) -> WeightedModels:
    zeros = np.zeros(len(models), np.int64)
    return WeightedModels(models, np.ones(len(models)), zeros, 1, zeros, 1)
