"""An interval of θ for each covariate, where the corners are too many to try.

Each bound is the mean at a corner that a climb has reached, so some prior of the set attains it,
but a corner that was not reached may go further. The strata are the priors that were sampled.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, NoReturn

import numpy as np

from bmsbridge.arrays import Flags, Floats, log_sums, logit
from bmsbridge.bounds.climbing import Climb, ForInclusion, ForMean
from bmsbridge.bounds.odds import Odds, in_and_out, least_and_most, log_factors
from bmsbridge.bounds.prior_set import Extremes
from bmsbridge.bounds.roaming import Roamer, Terrain
from bmsbridge.bounds.theta_box import Box
from bmsbridge.engines.search import Search
from bmsbridge.evidence.models import ModelFits, WeightedModels, distinct_models, stratum_means
from bmsbridge.evidence.quantities import Quantities
from bmsbridge.evidence.record import ModelSample, jackknife_error
from bmsbridge.evidence.table import SizeTable
from bmsbridge.progress import progress_bar
from bmsbridge.threads import in_parts

_BATCHES, _FEWEST_SWEEPS, _MOST_SWEEPS = 16, 400, 4000
_LARGEST_ERROR = 0.04  # of an inclusion probability at any corner, for there to be a verdict
_LEAST_EFFICIENCY = 0.1  # of the weights that turn a stand-in's draws into the family's
_RARER_CONDITION = 3.0  # in logs: corners at which a condition is this much rarer see it too seldom


class AtCorners:
    """The chains' means at each of several priors, and a list of models that stands for each."""

    sample: ModelSample | None = None

    def __init__(self, places: Floats, found: list[tuple[np.ndarray, ...]], by: Corners) -> None:
        self.places = places  # (strata, k): 0 where θ is at its bottom, and 1 at its top
        tilts, chances, means, included = (np.array(part) for part in zip(*found, strict=True))
        stratum, batch, _ = np.indices(included.shape[:3]).reshape(3, -1)
        included = included.reshape(len(stratum), -1)
        distinct, copies = distinct_models(included)
        fits = by.search.fitted(distinct).take(copies)
        rough = fits if by.terrain.exact else by.terrain.fit(distinct).take(copies)
        gap = fits.log_weight - rough.log_weight - np.vecdot(included, tilts[stratum])
        share = np.exp(gap - log_sums(gap, stratum, len(places))[stratum])
        self.efficiency = len(places) / len(share) / np.bincount(stratum, share**2).max()
        self.models = WeightedModels(fits, share, stratum, len(places), batch, _BATCHES)
        even = replace(self.models, share=np.full(len(share), len(places) / len(share)))

        def corrected(by_batch: Floats, own: np.ndarray, stand_in: np.ndarray) -> Floats:
            return _jackknifed(by_batch) + _means(self.models, own) - _means(even, stand_in)

        sides = in_and_out(included)
        self.chances = corrected(chances, sides, sides).clip(0, 1)
        self.table = SizeTable(
            np.zeros(self.chances.shape[:2]),
            np.split(self.chances, 2, axis=-1)[0],
            corrected(means, fits.mean, rough.mean),
            _means(self.models, fits.mean**2 + fits.variance),
            _means(self.models, fits.nuisance),
        )
        self.sizes = np.zeros(0, np.int64)  # each stratum has models of many sizes

    def of(self, models: ModelFits) -> NoReturn:
        raise ValueError(
            "Past 20 covariates, an interval for each gives no bounds on single models. Use "
            "cma.central().model_probabilities(), or one interval for all."
        )

    def leading(self, most: int | None) -> NoReturn:
        self.of(self.models.fits)


def _jackknifed(by_batch: Floats) -> Floats:
    return stratum_means(by_batch.swapaxes(0, 1), np.ones((_BATCHES, 1, 1)))


def _means(models: WeightedModels, by_model: np.ndarray) -> Floats:
    sums = models.cell_sums(by_model).reshape(models.strata, _BATCHES, -1).swapaxes(0, 1)
    return stratum_means(sums, models.cell_shares.T[..., None])


@dataclass(frozen=True, eq=False)
class Corners(Box):
    """A prior is identified by its `AtCorners.places`. The first stratum is the middle one."""

    search: Search
    terrain: Terrain
    # (quantities, k + p), as in `ForMean`. Without any, the inclusion probabilities are bounded.
    directions: Floats | None = None
    proved: ClassVar[bool] = False

    @property
    def _sweeps(self) -> int:
        """So that the time grows slowly with k."""
        return int(np.clip(2e6 / len(self.low) ** 2, _FEWEST_SWEEPS, _MOST_SWEEPS))

    def thetas(self, at: Floats) -> Floats:
        return (1 - at) * self.low + at * self.high

    def towards(self, models: ModelFits, values: Floats) -> Corners:
        """The same set, at the corners that bound quantities with these values in these models."""
        features = np.hstack([models.included, self.terrain.fit(models.included).mean])
        features, values = features - features.mean(axis=0), values - values.mean(axis=0)
        return replace(self, directions=np.linalg.lstsq(features, values, rcond=1e-7)[0].T)

    def _each[T](self, label: str, job: Callable[[int], T], count: int) -> list[T]:
        options = self.search.request.options
        with progress_bar(label, count, show=options.progress) as advance:

            def one(part: slice) -> T:
                found = job(part.start)
                advance(1)
                return found

            return in_parts(one, count, options.n_jobs, 1)

    def _summits(self) -> list[list[Flags]]:
        terms, ends = len(self.low), logit(np.array([self.low, self.high]))
        usual = Roamer(self.terrain, 0).run(logit((self.low + self.high) / 2), 8 * self._sweeps)
        features = np.hstack([usual.included, usual.means])
        covariances = (features - features.mean(axis=0)).T @ usual.included

        def summit(number: int) -> list[Flags]:
            (quantity, top), rest = divmod(number, 2), (ends, self._sweeps)
            roamer, sign = Roamer(self.terrain, 1, number), 2 * top - 1
            starts = [np.zeros(terms, dtype=bool), np.ones(terms, dtype=bool)]
            starts += list(roamer.rng.random((max(self._sweeps // 500, 1), terms)) < 0.5)
            climb: Climb
            if self.directions is None:
                climb = ForInclusion(roamer, *rest, quantity, sign)
                starts.insert(0, sign * covariances[quantity] > 0)
                for start in starts:
                    start[quantity] = top
            else:
                climb = ForMean(roamer, *rest, sign * self.directions[quantity])
                starts[-1] = climb.direction @ covariances > 0
            return climb.rivals(climb.summit(starts))

        count = terms if self.directions is None else len(self.directions)
        return self._each("Climbing to each bound", summit, 2 * count)

    def _sampled(
        self, terrain: Terrain, places: Floats, sweeps: int
    ) -> list[tuple[np.ndarray, ...]]:
        """At each place, the tilt, and by batch the chances, mean coefficients and some draws."""
        log_odds, kept = logit(self.thetas(places)), max(sweeps // 32, 16)

        def sample(place: int) -> tuple[np.ndarray, ...]:
            roamer = Roamer(terrain, 2, place)
            tilt = roamer.tuned(log_odds[place])[0] if terrain.truly else 0 * log_odds[place]
            runs = (roamer.run(log_odds[place] + tilt, sweeps) for _ in range(_BATCHES))
            parts = [
                (run.chances.ravel(), run.means.mean(axis=0), run.included[:: sweeps // kept])
                for run in runs
            ]
            return tilt, *map(np.array, zip(*parts, strict=True))

        return self._each("Sampling at each bound", sample, len(places))

    @cached_property
    def found(self) -> AtCorners:
        flat = np.outer([0.5, 0, 1], np.ones(len(self.low)))
        summits = np.unique(np.concatenate(self._summits()) & (self.low < self.high), axis=0)
        places = np.vstack([flat, summits])
        return AtCorners(places, self._sampled(self.terrain, places, 3 * self._sweeps // 4), self)

    def strata(self, search: Search) -> AtCorners:
        return self.found

    def converged(self, search: Search) -> bool:
        errors = jackknife_error(self.found.table.inclusion[1:])
        return bool(errors.max() <= _LARGEST_ERROR and self.found.efficiency >= _LEAST_EFFICIENCY)

    def extremes(self, log_evidence: Floats, values: Floats, rows: Floats | None) -> Extremes:
        seen = np.flatnonzero(log_evidence >= log_evidence.max() - _RARER_CONDITION)
        means = values[seen] if rows is None else values[seen] @ rows.T
        best = np.array([means.argmin(axis=0), means.argmax(axis=0)])
        return Extremes(np.take_along_axis(means, best, 0), self.found.places[seen[best]])

    def odds(self, search: Search) -> Odds:
        found, space = self.found, search.space
        before = np.hstack([thetas := self.thetas(found.places), 1 - thetas])[None]
        if not (search.counts_are_prior_mass and space.model_count == 2**space.n_terms):
            terrain = Terrain.of(search, np.zeros(space.n_terms), data=False)
            runs = self._sampled(terrain, found.places, self._sweeps // 4)
            before = _jackknifed(np.array([chances for _, chances, *_ in runs]))
        flat = found.table.log_evidence
        return Quantities(flat, found.chances), Quantities(flat[: len(before)], before)

    def factors(self, odds: Odds) -> Extremes:
        value, rows = least_and_most(log_factors(*(one.values[0] for one in odds)))
        return Extremes(value, self.found.places[rows])

    def weights(self, log_evidence: Floats, at: Floats) -> Floats:
        places = self.found.places
        number = {place.tobytes(): row for row, place in [*enumerate(places)][::-1]}
        return np.eye(len(places))[[number[place.tobytes()] for place in at]]

    def middle(self, log_evidence: Floats) -> Floats:
        return 1.0 * (np.arange(len(log_evidence)) == 0)
