"""Distributions averaged over the models, in the caller's units.

A distribution function at a point is a posterior mean, so a set of priors bounds it exactly.
"""

from functools import cached_property
from typing import cast

import numpy as np
lazy from scipy.special import ndtri

from bmsbridge.arrays import Floats, log
from bmsbridge.evidence.quantities import Estimate, Quantities
from bmsbridge.families.family import Bracket, Discrete, Distribution
from bmsbridge.posterior.averaging import Averager

_JUST_BELOW_ZERO = -1e-290


class Mixture:
    def __init__(self, averager: Averager, by_model: Distribution) -> None:
        self.averager, self._by_model = averager, by_model
        self._origin, self._unit = by_model.origin, by_model.unit
        self.whole = isinstance(by_model, Discrete)

    def _working(self, values: Floats) -> Floats:
        return (values - self._origin) / self._unit

    def exceedance(self, values: Floats) -> Quantities:
        # Not one minus the distribution function, which loses a small probability's digits.
        x = _JUST_BELOW_ZERO - self._working(values)
        if isinstance(self._by_model, Discrete):
            sums = self._by_model.at_most(x, mirrored=True)
        else:
            sums, _ = self._by_model.cdf(x, mirrored=True)
        above = self.averager.from_cells(sums)
        return Quantities(above.log_evidence, above.values.clip(0, 1))

    def density(self, values: Floats) -> Estimate:
        """Of a single target's continuous part, at many points; accurate relative to its peak."""
        _, sums = self._by_model.cdf(self._working(values))
        estimate = self.averager.estimate(self.averager.from_cells(sums))
        return estimate.mapped(lambda density: density.clip(0) / self._unit)

    def log_density(self, values: Floats) -> Estimate:
        averager, logs = self.averager, self._by_model.log_density(self._working(values))
        # Scaled so that the model which can add most to a density adds about one.
        most = log(averager.models.share * averager.ceilings[averager.models.stratum])
        peak = (logs + most[:, None]).max(axis=0)
        logs -= peak
        estimate = averager.estimate(averager.listed(np.exp(logs.clip(max=690, out=logs))))
        return estimate.mapped(lambda density: log(density) + peak - np.log(self._unit))

    def interval(self, level: float) -> Estimate:
        """The equal-tailed interval, or the smallest one that holds every prior's."""
        ends = [self._quantile((1 - level) / 2, side=-1), self._quantile((1 + level) / 2, side=0)]
        return Estimate(
            self._origin + self._unit * np.concatenate([end.values for end in ends], axis=1),
            np.concatenate([end.at for end in ends]),
        )

    def _quantile(self, probability: float, side: int) -> Estimate:
        """Where the lower (``side`` 0) or upper (−1) distribution function is ``probability``."""
        averager, atom = self.averager, self._by_model.atom_at_zero
        x, spread, low, high = self._by_model.bracket(probability, averager.middle)
        if self.whole:
            return self._whole_quantile(probability, side, Bracket(x, spread, low, high))
        # The last step leaves about its own square, which a sample's error would swamp.
        tolerance = spread * (1e-5 if averager.models.batches == 1 else 3e-2)
        if atom.any():
            before, after = (bounds[side] for bounds in self._around_zero)
            low = np.where(atom & (before <= probability), low.clip(0), low)
            high = np.where(atom & (after >= probability), high.clip(max=0), high)
            x = x.clip(low, high)
        done = np.zeros(len(x), dtype=bool)
        for _ in range(200):
            cdf, slope = self._probability(x, side)
            reached = cdf.value[0]
            low, high = np.where(reached < probability, [x, high], [low, x])
            # On the probit scale a mixture is nearly straight, so Newton needs about three steps.
            with np.errstate(all="ignore"):
                score = ndtri(reached)
                step = (ndtri(probability) - score) * np.exp(-(score**2) / 2) / slope
                step /= np.sqrt(2 * np.pi)
            inside = (low <= x + step) & (x + step <= high)
            finished = inside & (np.abs(step) <= tolerance) | (high - low <= 1e-10 * spread)
            x = np.where(done, x, np.where(inside, x + step, (low + high) / 2))
            done |= finished
            if done.all():
                break
        sensitivity = np.divide(1, slope, out=np.zeros_like(slope), where=(slope > 0) & (x != 0))
        return cdf.mapped(lambda values: x - (values - reached) * sensitivity)

    @cached_property
    def _around_zero(self) -> list[Floats]:
        """Bounds on the distribution function just below zero, and at zero."""
        points = (np.full(len(self._origin), at) for at in (_JUST_BELOW_ZERO, 0.0))
        cells = (self.averager.from_cells(self._by_model.cdf(x)[0]) for x in points)
        return [self.averager.estimate(one).value for one in cells]

    def _whole_quantile(self, probability: float, side: int, start: Bracket) -> Estimate:
        """The least count that reaches ``probability``: by growing steps, and then by halving."""
        averager, at_most = self.averager, cast(Discrete, self._by_model).at_most
        x, short, enough, step = start.guess, start.low - 1, start.high, np.ceil(start.spread / 8)
        while True:
            cdf = averager.estimate(averager.from_cells(at_most(x)))
            reached = cdf.value[side] >= probability
            short, enough = np.where(reached, short, x), np.where(reached, x, enough)
            if (enough - short <= 1).all():
                return Estimate(enough[None, None], cdf.at[[side]])
            move = np.minimum(step.clip(1), np.ceil((enough - short) / 2))
            x = np.where(enough - short > 1, np.where(reached, x - move, x + move), enough)
            step = 2 * step.clip(1)

    def _probability(self, x: Floats, side: int) -> tuple[Estimate, Floats]:
        """One bound on the distribution function at ``x``, and its slope."""
        cdf, density = map(self.averager.from_cells, self._by_model.cdf(x))
        both = self.averager.estimate(cdf)
        weights = self.averager.priors.weights(np.array(cdf.log_evidence[0]), both.at[side])
        slope = (weights * density.values[0].T).sum(axis=1)
        return Estimate(both.values[:, [side]], both.at[[side]]), slope
