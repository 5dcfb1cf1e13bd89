"""The `Family` that mixes Gaussian problems over ρ and φ."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self, cast

import numpy as np

from bmsbridge.arrays import Flags, Floats, Integers
from bmsbridge.checks import require
from bmsbridge.design.labelled import Rows
from bmsbridge.evidence.models import ModelFits, WeightedModels
from bmsbridge.evidence.quantities import Quantities
from bmsbridge.families.family import Averages, Distribution, Draws, Words
from bmsbridge.families.gaussian.dependent import draws
from bmsbridge.families.gaussian.dependent.kriging import Kriging
from bmsbridge.families.gaussian.dependent.nodes import Nodes, axes_of
from bmsbridge.families.gaussian.dependent.posterior import MixedPosterior
from bmsbridge.families.gaussian.dependent.weighing import Weighing
from bmsbridge.families.gaussian.dependent.whitening import Pairs
from bmsbridge.families.gaussian.family import Gaussian
from bmsbridge.families.gaussian.g import GPrior
from bmsbridge.families.gaussian.posterior import Students
from bmsbridge.families.gaussian.problem import fit_models
from bmsbridge.families.gaussian.space import GaussianSpace


@dataclass(frozen=True, eq=False)
class Dependent:
    """Its working units and its prior on the models are those of the ``independent`` family."""

    independent: Gaussian
    pairs: Pairs  # of [Z, X, y], where Z spans the intercept and fixed effects
    signed: bool  # whether φ may be negative
    name: ClassVar[str] = "gaussian"
    lacks_rows: ClassVar[bool] = False

    def __reduce__(self) -> tuple[Any, ...]:
        return Dependent, (self.independent, self.pairs, self.signed)  # without the nodes

    @property
    def space(self) -> GaussianSpace:
        return self.independent.space

    @property
    def g(self) -> GPrior:
        return self.independent.g

    @property
    def units(self) -> Floats:
        return self.independent.units

    @cached_property
    def nodes(self) -> Nodes:
        axes, own = axes_of(self.pairs, signed=self.signed), self.independent
        return Nodes(own.problem, self.pairs, axes, own.scaling.mean_weight)

    @cached_property
    def kriging(self) -> Kriging:
        return Kriging(self.independent.scaling, self.pairs, self.nodes)

    @property
    def null_log_likelihood(self) -> float:
        return self.independent.null_log_likelihood + self.nodes.null_log_mass

    def with_rows(self, rebuilt: Self) -> tuple[Self, Self, Self]:
        return self, self, rebuilt

    def fit(self, included: Flags) -> ModelFits:
        """The nuisance is that of `Node.nuisance`."""
        fits = self.independent.fit(included)
        weighing = Weighing(self.nodes, included & np.isfinite(fits.log_prior_weight)[:, None])
        log_bayes_factor = weighing.log_mass - self.nodes.null_log_mass
        return ModelFits(
            included, log_bayes_factor, fits.log_prior_weight, *weighing.moments(), fits.state
        )

    def posterior(self, models: WeightedModels, n_jobs: int) -> MixedPosterior:
        return MixedPosterior(self.kriging, models, n_jobs)

    def model_means(self, models: ModelFits, rows: Rows) -> Floats:
        targets = self.kriging.predictions(rows, "mean")
        means = np.zeros((len(rows.x), len(models)))
        for node, which, log_chance, _ in Weighing(self.nodes, models.included).visits:
            (z, _, origin, unit), own = targets.at(node), models.included[which]
            at_node = origin[:, None] + unit[:, None] * z @ fit_models(node.problem, own).mean.T
            means[:, which] += np.exp(log_chance) * at_node
        return targets.origin[:, None] + targets.unit[:, None] * means

    def mean_response(self, over: Averages, rows: Rows, kind: str = "mean") -> Quantities:
        return _mixed(over).means(over, self.kriging.predictions(rows, "mean"))

    def response_sd(self, over: Averages, rows: Rows, kind: str) -> Floats:
        return _mixed(over).sds(over, self.kriging.predictions(rows, kind))

    def differences(self, over: Averages, rows: Rows, kind: str) -> Students:
        return Students(_mixed(over), self.kriging.differences(rows))

    def draw(self, over: Averages, count: int, rows: Rows, rng: np.random.Generator) -> Draws:
        return draws.draw(_mixed(over), over.middle, count, rows, rng)

    def intercept(self, over: Averages) -> Quantities:
        return _mixed(over).means(over, self.kriging.intercept())

    def intercept_sd(self, over: Averages) -> Floats:
        return _mixed(over).sds(over, self.kriging.intercept())

    def correlation(self, over: Averages, number: int) -> Distribution:
        return cast(Distribution, _mixed(over).correlation(number))

    def correlation_at(self, number: int) -> Callable[[Floats], Floats]:
        return np.vectorize(self.nodes.axes[number].value)

    def group_means(self, over: Averages, groups: Integers) -> Quantities:
        return _mixed(over).means(over, self.kriging.group_effects(groups))

    def group_effects(self, over: Averages, groups: Integers) -> Students:
        return Students(_mixed(over), self.kriging.group_effects(groups))

    def changed(self, *, g: Any = None, **rules: Any) -> Self:
        other = self.independent.changed(g=g, **rules)
        return self if other is self.independent else replace(self, independent=other)

    def own_log_determinants(self, beside: Flags) -> Floats:
        return self.independent.own_log_determinants(beside)

    def without_data(self) -> Gaussian:
        return self.independent.without_data()

    def words(self) -> Words:
        models, priors = self.independent.words()
        parts = []
        if len(self.pairs.sizes) > 1:
            parts.append(
                "Each group had a normal random intercept, whose share ρ of the variance had a "
                "uniform prior on (0, 1)."
            )
        if len(self.pairs.last):
            parts.append(
                f"{'Within each group the' if parts else 'The'} errors were first-order "
                "autoregressive, and their correlation φ over one step had a uniform prior on "
                f"({'−1' if self.signed else '0'}, 1)."
            )
        return Words(
            models,
            f"{priors} {' '.join(parts)} The g-prior applied to the data whitened by that "
            f"covariance, and {'ρ and φ were' if parts[1:] else 'the correlation was'} integrated "
            "out numerically.",
        )

    def require_consistent(self) -> None:
        self.independent.require_consistent()
        pairs, baseline = self.pairs, self.independent.scaling.baseline
        series, timed = len(pairs.sizes), len(pairs.last) > 0
        require(pairs.rows.shape[1] == baseline.rank + len(self.space.factor), "the rows' width")
        require(len(pairs.earlier) == timed * len(pairs.rows), "the earlier rows")
        require(len(pairs.last) == timed * series and (timed or series > 1), "the series")
        require(np.array_equal(np.unique(pairs.groups), np.arange(series)), "the groups")
        require(pairs.sizes.min() > 0 and pairs.sizes.max() > 1, "the groups' sizes")
        require(pairs.sizes.sum() == pairs.counts.sum() == self.space.rows, "the number of rows")
        require(pairs.gaps.min() >= 0, "the gaps")


def _mixed(over: Averages) -> MixedPosterior:
    return cast(MixedPosterior, over.posterior)
