"""Coefficients and predictions in each of a list of models."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
lazy from scipy import sparse

from bmsbridge.arrays import Floats, Integers
from bmsbridge.design.rows import Rows
from bmsbridge.evidence.models import WeightedModels
from bmsbridge.families.glm.catalogue import Catalogue
from bmsbridge.families.glm.distributions import Counts, Curves, Predictor
from bmsbridge.families.glm.joint import Batch, Joint
from bmsbridge.families.glm.likelihood import BINOMIAL, POISSON
from bmsbridge.families.glm.packing import by_count, packed_entries, packed_starts, with_intercept
from bmsbridge.families.glm.skewed import Skewed, lean_of
from bmsbridge.families.glm.targets import Link, Targets
from bmsbridge.models.space import ModelSpace

_PAIRS_AT_ONCE = 2**19
_MOST_LOG_VARIANCE = 2.0  # a variance's log has a long lower tail, which is no doubt upward


class GlmPosterior:
    def __init__(
        self, link: Link, space: ModelSpace, catalogue: Catalogue, models: WeightedModels
    ) -> None:
        self.link, self.models, self._space, self._catalogue = link, models, space, catalogue
        self._kept, self._stand_in = np.unique(
            catalogue.stand_ins(models.fits.included), return_inverse=True
        )

    @property
    def targets_at_once(self) -> int:
        return int(np.clip(_PAIRS_AT_ONCE // len(self.models.share), 1, 4096))

    @cached_property
    def _batches(self) -> list[Batch]:
        known = self._catalogue
        present = with_intercept(self._space.columns_of(known.fits.included[known.kept]))
        starts = packed_starts(present)[self._kept]
        return [
            Batch(places, columns, known.packed[packed_entries(starts[places], columns.shape[1])])
            for places, columns in by_count(present[self._kept])
        ]

    @cached_property
    def joint(self) -> Joint:
        skewness = self._catalogue.skewness[self._kept]
        return Joint(self.link, self.models, self._batches, self._stand_in, skewness)

    def of(self, which: Integers) -> GlmPosterior:
        """For these of the models, which may repeat."""
        zeros = np.zeros_like(which)
        models = WeightedModels(
            self.models.fits.take(which), np.ones(len(which)), zeros, 1, zeros, 1
        )
        return GlmPosterior(self.link, self._space, self._catalogue, models)

    def coefficients(self, columns: Integers) -> Curves:
        fits, skewness = self.models.fits, self._catalogue.skewness[np.ix_(self._kept, columns)]
        lean = lean_of(skewness)[self._stand_in]
        shape = Skewed.of(fits.mean[:, columns], fits.variance[:, columns], lean)
        return Curves(self.models, shape, self.link.units[columns])

    def covariances(self, chosen: Integers, columns: Integers) -> Floats:
        """A model that is not kept has its own variances, and its stand-in's correlations."""
        models, width = self.models, self._space.n_columns + 1
        sums = np.zeros((models.batches, width, width))
        sd = np.pad(np.sqrt(models.fits.variance), [(0, 0), (0, 1)])
        for batch in self._batches:
            own_sd = np.sqrt(np.diagonal(batch.covariance, axis1=1, axis2=2))
            correlation = batch.covariance / (own_sd[:, None] * own_sd[..., None])
            members = chosen[np.isin(self._stand_in[chosen], batch.places)]
            for some in np.array_split(members, 1 + members.size * own_sd.shape[1] ** 2 // 2**21):
                place = np.searchsorted(batch.places, self._stand_in[some])
                own = batch.columns[place]
                scaled = sd[some[:, None], own] * np.sqrt(models.share[some, None])
                entries = (models.batch[some, None, None] * width + own[..., None]) * width
                parts = correlation[place] * scaled[:, None] * scaled[..., None]
                sums.flat += np.bincount((entries + own[:, None]).ravel(), parts.ravel(), sums.size)
        by_batch = sparse.coo_array(
            (models.share[chosen], (models.batch[chosen], chosen)), (models.batches, len(sd))
        )
        sums[:, np.arange(width), np.arange(width)] = by_batch @ sd**2
        return sums[:, columns, :-1]

    def predictor(self, targets: Targets) -> Predictor:
        fits, z = self.models.fits, np.ascontiguousarray(targets.z.T)
        mean = fits.mean @ z[:-1] + fits.nuisance[:, :1] * z[-1] + targets.offset
        fitted, floor = np.empty((2, len(self._kept), z.shape[1]))
        for places, columns, covariance in self._batches:
            own = z[columns]
            fitted[places] = np.einsum("mcr,mcr->mr", covariance @ own, own)
            floor[places] = covariance[:, -1, -1:] * z[-1] ** 2 + 1e-30
        # A model that is not kept differs from its stand-in as it would without correlations.
        known, squares = self._catalogue, z[:-1] ** 2
        theirs = known.fits.variance[known.kept[self._kept]] @ squares + floor
        ratio = (fitted.clip(1e-30) / theirs)[self._stand_in]
        fitted = ratio * (fits.variance @ squares + floor[self._stand_in])
        variance = fitted + targets.noise
        if targets.new_group.any():
            variance += self._mean_variance(1) * targets.new_group
        skewness = np.abs(self._catalogue.skewness[self._kept]).max(axis=1, keepdims=True)
        return Predictor(mean, variance, fitted, lean_of(skewness).clip(0.2, 0.85)[self._stand_in])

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
