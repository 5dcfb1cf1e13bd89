"""Coefficients and predictions in each of a list of models."""

from collections.abc import Iterator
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

_PAIRS_AT_ONCE = 2**19
_MOST_LOG_VARIANCE = 2.0  # a variance's log has a long lower tail, which is no doubt upward


class GlmPosterior:
    def __init__(
        self, link: Link, space: ModelSpace, catalogue: Catalogue, models: WeightedModels
    ) -> None:
        self.link, self.models = link, models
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

    def moments(self, rows: Rows, kind: str, power: int = 1) -> Iterator[Floats]:
        """Each model's mean of the first or second ``power``, for a few rows at a time."""
        targets, family = self.link.targets(rows), self.link.kind
        trials = rows.trials() if kind == "observation" else np.ones(len(rows.x))
        for start in range(0, max(len(rows.x), 1), self.targets_at_once):
            part = slice(start, start + self.targets_at_once)
            predictor = self.predictor(Targets(*(field[part] for field in targets)))
            if kind == "link":
                yield predictor.mean**power + (power - 1) * predictor.variance
                continue
            shape, count = predictor.shaped(family), trials[part]
            mean_of = shape.mean_expit if family == BINOMIAL else shape.mean_exp
            if power == 1 or kind == "mean":
                yield count * mean_of(power)
            elif family == BINOMIAL:
                yield count * (mean_of(1) + (count - 1) * mean_of(2))
            else:
                yield mean_of(1) + mean_of(2) * (
                    1 if family == POISSON else 1 + self._mean_variance(0)
                )
