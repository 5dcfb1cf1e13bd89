"""Coefficients and predictions in each of a list of models."""

from functools import cached_property

import numpy as np

from bmsbridge.arrays import Floats, Integers
from bmsbridge.design.rows import Rows
from bmsbridge.evidence.models import WeightedModels
from bmsbridge.families.glm.catalogue import Catalogue
from bmsbridge.families.glm.counts import Counts
from bmsbridge.families.glm.covariances import Covariances
from bmsbridge.families.glm.curves import Curves, Predictor
from bmsbridge.families.glm.likelihood import BINOMIAL, POISSON
from bmsbridge.families.glm.skewed import Skewed, lean_of
from bmsbridge.families.glm.targets import Link, Targets
from bmsbridge.models.space import ModelSpace
from bmsbridge.threads import in_parts

_PAIRS_AT_ONCE = 2**19
_MOST_LOG_VARIANCE = 2.0  # a variance's log has a long lower tail, which is no doubt upward


class GlmPosterior:
    def __init__(
        self, link: Link, space: ModelSpace, catalogue: Catalogue, models: WeightedModels,
        n_jobs: int = 1,
    ) -> None:  # fmt: skip
        self.link, self.models, self._n_jobs = link, models, n_jobs
        self.spread = Covariances(space, catalogue, models.fits)

    @property
    def targets_at_once(self) -> int:
        return int(np.clip(_PAIRS_AT_ONCE // len(self.models.share), 1, 4096))

    def coefficients(self, columns: Integers) -> Curves:
        fits, lean = self.models.fits, lean_of(self.spread.skewness[:, columns])
        shape = Skewed.of(fits.mean[:, columns], fits.variance[:, columns], lean)
        return Curves(self.models, shape, self.link.units[columns])

    def covariances(self, chosen: Integers, columns: Integers) -> Floats:
        models, variances = self.models, self.spread.variances
        batch, width = models.batch, variances.shape[1]
        sums = np.zeros((models.batches, width, width))
        for some, own, correlation in self.spread.each(chosen, self.spread.correlations):
            scaled = np.sqrt(variances[some[:, None], own] * models.share[some, None])
            entries = (batch[some, None, None] * width + own[..., None]) * width + own[:, None]
            parts = correlation * scaled[:, None] * scaled[..., None]
            sums.flat += np.bincount(entries.ravel(), parts.ravel(), sums.size)
        by_batch = models.share[chosen] * (batch[chosen] == np.arange(models.batches)[:, None])
        sums[:, np.arange(width), np.arange(width)] = by_batch @ variances[chosen]
        return sums[:, columns, :-1]

    @cached_property
    def _means(self) -> Floats:
        return np.hstack([self.models.fits.mean, self.models.fits.nuisance[:, :1]])

    def predictor(self, targets: Targets) -> Predictor:
        mean = self._means @ targets.z.T
        mean += targets.offset
        variance = fitted = self.spread.along(targets.z)
        if self.link.effects is not None:
            variance = fitted + targets.noise
            if targets.new_group.any():
                variance += self._mean_variance(1) * targets.new_group
        return Predictor(mean, variance, fitted, self.spread.most_lean)

    def _mean_variance(self, which: int) -> Floats:
        """Each model's α or σ², as a column."""
        state = self.models.fits.state
        return np.exp(state[:, [which]] + state[:, [2 + which]].clip(max=_MOST_LOG_VARIANCE) / 2)

    def predictions(self, rows: Rows, kind: str) -> Curves | Counts:
        link, predictor = self.link, self.predictor(self.link.targets(rows))
        if kind == "observation":
            return Counts(self.models, link.kind, predictor, rows.trials())
        response = None if kind == "link" else link.kind
        return Curves(self.models, predictor.shaped(link.kind), np.ones(len(rows.x)), response)

    def share_between_groups(self) -> Curves:
        state = self.models.fits.state
        log_odds = Skewed.of(state[:, [4]], state[:, [3]], np.zeros((len(state), 1)))
        return Curves(self.models, log_odds, np.ones(1), BINOMIAL)

    def group_effects(self, targets: Targets) -> Curves:
        mean, variance, *_ = self.predictor(targets)
        return Curves(self.models, Skewed.of(mean, variance, 0 * mean), np.ones(mean.shape[1]))

    def moments(self, rows: Rows, kind: str, power: int = 1, *, by_cell: bool = True) -> Floats:
        """The mean of the first or second ``power``: summed by share, or else for each model."""
        targets = self.link.targets(rows)
        trials = rows.trials() if kind == "observation" else np.ones(len(rows.x))

        def some(part: slice) -> Floats:
            predictor = self.predictor(Targets(*(field[part] for field in targets)))
            by_model = self._moment(predictor, trials[part], kind, power)
            return self.models.cell_sums(by_model) if by_cell else by_model

        return np.hstack(in_parts(some, len(rows.x), self._n_jobs, self.targets_at_once))

    def _moment(self, predictor: Predictor, trials: Floats, kind: str, power: int) -> Floats:
        if kind == "link":
            return predictor.mean**power + (power - 1) * predictor.variance
        family, shape = self.link.kind, predictor.shaped(self.link.kind)
        mean_of = shape.mean_expit if family == BINOMIAL else shape.mean_exp
        if power == 1 or kind == "mean":
            return trials * mean_of(power)
        if family == BINOMIAL:
            return trials * (mean_of(1) + (trials - 1) * mean_of(2))
        return mean_of(1) + mean_of(2) * (1 if family == POISSON else 1 + self._mean_variance(0))
