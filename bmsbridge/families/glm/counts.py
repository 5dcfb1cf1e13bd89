"""The `Distribution` of new counts."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
lazy from scipy import special

from bmsbridge.arrays import Floats, Integers, expit, log
from bmsbridge.evidence.models import WeightedModels
from bmsbridge.families.family import Bracket
from bmsbridge.families.glm.curves import Predictor
from bmsbridge.families.glm.likelihood import BINOMIAL, NEGATIVE_BINOMIAL, POISSON, row_terms
from bmsbridge.families.glm.regressions import log_rising
from bmsbridge.families.glm.skewed import Skewed, cdf_and_density, in_lanes
from bmsbridge.jit import kernel
from bmsbridge.lanes import WIDTH, lanes_of, zeros

# Around a peak, in its SDs: nodes that spread out, for a tail that may be far longer. Their spans.
_STEPS = 0.15 * np.arange(-24, 25)
_FINE_NODES = np.array([1.5 * np.sinh(_STEPS), 0.225 * np.cosh(_STEPS)])
_OFFSETS, _SPANS = _FINE_NODES[0, ::2, None], 2 * _FINE_NODES[1, ::2, None]
_DISPERSION_NODES = (-(3**0.5), 1 / 6), (0.0, 2 / 3), (3**0.5, 1 / 6)
_MOST_UNMERGED, _BINS, _BIN_WIDTH = 512, 25, 0.3
_AT_ONCE, _SHARP = 2**14, 0.35


class _Components(NamedTuple):
    """A target's predictor in some models of one stratum. A negative binomial's includes ln α."""

    stratum: Integers
    target: Integers
    weight: Floats
    shape: Skewed
    size: Floats  # the trials, or 1/α


class Counts:
    """New observations, which are whole numbers. A density is a probability."""

    def __init__(
        self, models: WeightedModels, kind: int, predictor: Predictor, trials: Floats
    ) -> None:
        self._models, self._kind, self._predictor, self._trials = models, kind, predictor, trials
        self.origin, self.unit = np.zeros(len(trials)), np.ones(len(trials))
        self.atom_at_zero = np.ones(len(trials), dtype=bool)
        self._slots = self._slots_of()
        self._components = self._pooled()

    def _slots_of(self) -> Integers:
        """Models of a long list that predict nearly alike share a slot: (models, targets)."""
        models, (mean, variance, *_) = self._models, self._predictor
        slots = np.arange(mean.size).reshape(mean.shape)
        if len(mean) > max(_MOST_UNMERGED, 2 * models.strata):
            totals = models.cell_shares.sum(axis=1, keepdims=True) + 1e-300
            centre, spread = (
                models.cell_sums(one).reshape(models.strata, models.batches, -1).sum(axis=1)
                / totals
                for one in (mean, variance)
            )
            if self._kind == NEGATIVE_BINOMIAL:  # which blurs the predictor by at least α
                spread += np.exp(models.fits.state[:, 0].min())
            _bin(mean, models.stratum, centre, 1 / (_BIN_WIDTH * np.sqrt(spread + 1e-300)), slots)
        return slots

    def _pooled(self) -> list[tuple[float, _Components]]:
        """A set for each value of the dispersion, with its probability."""
        models, slots = self._models, self._slots
        mean, variance, fitted, most_lean = self._predictor
        by_model = np.column_stack([most_lean, models.fits.state[:, [0, 2]]])
        sums = np.zeros((slots.max(initial=-1) + 1, 7))
        _pool(slots, models.share + 1e-300, mean, variance, fitted, by_model, sums)
        weight = sums[:, 0]
        centre, square, fitted, most_lean, log_alpha, doubt = sums.T[1:] / weight
        stratum, target = np.empty((2, len(weight)), np.int64)
        stratum[slots], target[slots] = models.stratum[:, None], np.arange(slots.shape[1])
        pooled = Predictor(centre, (square - centre**2).clip(fitted), fitted, most_lean)
        shape = pooled.shaped(self._kind)
        parts = _Components(stratum, target, weight, shape, self._trials[target])
        if self._kind != NEGATIVE_BINOMIAL:
            return [(1.0, parts)]
        values = [(chance, log_alpha + z * np.sqrt(doubt)) for z, chance in _DISPERSION_NODES]
        return [
            (chance, parts._replace(shape=shape._replace(mode=shape.mode + at), size=np.exp(-at)))
            for chance, at in values
        ]

    def _each(self, measure: Callable[..., Floats], x: Floats) -> Floats:
        """``measure`` of each component at its target's x, for each value of the dispersion."""
        rows = []
        for _, parts in self._components:
            at = x[parts.target]
            pieces = [slice(start, start + _AT_ONCE) for start in range(0, len(at), _AT_ONCE)]
            found = [measure(self._kind, parts.shape.take(s), at[s], parts.size[s]) for s in pieces]
            rows.append(np.concatenate([np.zeros(0), *found]))
        return np.array(rows)

    def _summed(self, values: Floats) -> Floats:
        mixed = np.array([chance for chance, _ in self._components]) @ values
        return self._models.cell_sums(mixed[self._slots])

    def at_most(self, x: Floats, *, mirrored: bool = False) -> Floats:
        """P(Y ≤ x), summed by share: (cells, targets)."""
        ends = np.floor(-x if mirrored else x)
        return self._summed(self._each(partial(_tail, upper=mirrored), ends))

    def cdf(self, x: Floats, *, mirrored: bool = False) -> Floats:
        if len(x) != len(self._trials):
            return np.concatenate([self.cdf(one, mirrored=mirrored) for one in x[:, None]], axis=2)
        mass = np.exp(self._each(_log_mass, -x if mirrored else x))
        return np.array([self.at_most(x, mirrored=mirrored), self._summed(mass)])

    def log_density(self, x: Floats) -> Floats:
        log_chances = np.log([[chance] for chance, _ in self._components])
        return np.logaddexp.reduce(self._each(_log_mass, x) + log_chances)[self._slots]

    def bracket(self, probability: float, weights: Floats) -> Bracket:
        parts = self._components[len(self._components) // 2][1]
        weight = parts.weight * weights[parts.stratum]
        mean, noise = moments_given(self._kind, parts.shape.mode, parts.size)
        dispersion = 1 / parts.size if self._kind == NEGATIVE_BINOMIAL else 0
        sd = np.sqrt(noise + noise**2 * (parts.shape.scale**2 + dispersion))
        mean, sd = (np.bincount(parts.target, weight * one, len(self.unit)) for one in (mean, sd))
        high = self._trials if self._kind == BINOMIAL else np.full(len(mean), 2.0**52)
        guess = mean + special.ndtri(probability) * sd
        if self._kind != BINOMIAL:  # counts are skewed much as a gamma variable is
            shape = (mean / (sd + 1e-300)) ** 2 + 1e-3
            guess = special.gammaincinv(shape, probability) * mean / shape
        return Bracket(guess.round().clip(0, high), sd, 0 * high, high)


@kernel
def _bin(mean: Floats, stratum: Integers, centre: Floats, rate: Floats, slots: Integers) -> None:
    """Number the bins of each stratum and target, as models first fall into them."""
    numbers, count = np.full((len(centre), mean.shape[1], _BINS), -1), 0
    for model, own in enumerate(stratum):
        for target in range(mean.shape[1]):
            place = (mean[model, target] - centre[own, target]) * rate[own, target] + _BINS / 2
            step = int(min(max(place, 0.0), _BINS - 1.0))
            if numbers[own, target, step] < 0:
                numbers[own, target, step], count = count, count + 1
            slots[model, target] = numbers[own, target, step]


@kernel(_nrt=False)
def _pool(
    slots: Integers, share: Floats, mean: Floats, variance: Floats, fitted: Floats,
    by_model: Floats, sums: Floats,
) -> None:  # fmt: skip
    for model, weight in enumerate(share):
        for target in range(slots.shape[1]):
            own, centre = sums[slots[model, target]], mean[model, target]
            own[0] += weight
            own[1] += weight * centre
            own[2] += weight * (variance[model, target] + centre * centre)
            own[3] += weight * fitted[model, target]
            for field in range(3):
                own[4 + field] += weight * by_model[model, field]


def moments_given(kind: int, predictor: Floats, size: Floats) -> tuple[Floats, Floats]:
    """The count's mean, and that mean's slope in the predictor."""
    if kind == BINOMIAL:
        return size * expit(predictor), size * expit(predictor) * expit(-predictor)
    mean = np.exp(predictor.clip(max=100)) * (1 if kind == POISSON else size)
    return mean, mean


def log_kernel(kind: int, predictor: Floats, y: Floats, trials: Floats) -> Floats:
    """The log likelihood of a Poisson or binomial count, without its constant."""
    if kind == POISSON:
        return y * predictor - np.exp(predictor.clip(max=600))
    return y * predictor - trials * np.logaddexp(0, predictor)


def _log_mass(kind: int, shape: Skewed, y: Floats, size: Floats) -> Floats:
    """ln P(Y = y), by quadrature around the integrand's own peak."""
    possible = (y == np.floor(y)) & (y >= 0) & ((y <= size) | (kind != BINOMIAL))
    y = np.where(possible, y, 0)
    if kind == BINOMIAL and (size == 1).all():
        sign = 2 * y - 1
        chance = Skewed(sign * shape.mode, shape.scale, sign * shape.lean).mean_expit()
        return np.where(possible, log(chance), -np.inf)
    trials = size if kind == BINOMIAL else y + size
    alone = np.log(y + 0.5) - (0 if kind == POISSON else np.log(trials - y + 0.5))
    low, high = np.minimum(alone, shape.mode), np.maximum(alone, shape.mode)
    low, high = low - 10 * shape.scale - 1, high + 10 * shape.scale + 1
    peak = shape.mode
    for _ in range(100):
        mean, weight = moments_given(POISSON if kind == POISSON else BINOMIAL, peak, trials)
        precision = (shape.half_at(peak) * shape.scale) ** -2.0
        slope, bend = y - mean - precision * (peak - shape.mode), weight + precision
        if (slope**2 < 1e-2 * bend).all():
            break
        low, high = np.where(slope > 0, peak, low), np.where(slope > 0, high, peak)
        moved = peak + slope / bend
        peak = np.where((low <= moved) & (moved <= high), moved, (low + high) / 2)
    points = peak + _OFFSETS / np.sqrt(bend)
    logs = log_kernel(kind, points, y, trials) + shape.log_density(points)
    total = special.logsumexp(logs, axis=0, b=_SPANS) - np.log(bend) / 2 - special.gammaln(y + 1)
    if kind != POISSON:
        total += log_rising(y, trials - y + (kind == BINOMIAL))
    return np.where(possible, total, -np.inf)


def _tail(kind: int, shape: Skewed, y: Floats, size: Floats, upper: bool) -> Floats:
    """Y exceeds y when the predictor exceeds a threshold: a log gamma or logit beta variable.

    One of the two is integrated over the other's distribution function: the predictor only if it is
    much the sharper, since the threshold's function is slow.
    """
    side = -1.0 if upper else 1.0
    outside = (y < 0) | ((y >= size) & (kind == BINOMIAL))
    first = np.where(outside, 1, y + 1)
    second = np.where(outside, 1, size - y) if kind == BINOMIAL else size
    spread = np.sqrt(1 / first + (0 if kind == POISSON else 1 / second))
    sharp, tail = shape.scale < _SHARP * spread, np.zeros(len(y))
    a, b = first[sharp], second[sharp]
    for point, weight in shape.take(sharp).nodes():
        if kind == POISSON:
            given = (special.gammainc if upper else special.gammaincc)(a, np.exp(point))
        else:
            given = special.betainc(*((a, b) if upper else (b, a)), special.expit(side * -point))
        tail[sharp] += weight * given
    fields = [field[~sharp] for field in (*shape, first, second, spread)]
    tail[~sharp] = in_lanes(_over_threshold, fields, kind == POISSON, side, _FINE_NODES)[0]
    return np.where(outside, (y < 0) == upper, tail)


@kernel(_nrt=False)
def _over_threshold(table: Floats, poisson: bool, side: float, nodes: Floats) -> None:
    """The chance that the predictor is below the threshold, or with a ``side`` of −1, above."""
    kind, blocks, rows = POISSON if poisson else BINOMIAL, table.shape[1] // WIDTH, lanes_of(table)
    for block in range(blocks):
        own = rows + block
        mode, scale, lean = own[0], own[blocks], own[2 * blocks]
        a, b, spread = own[3 * blocks], own[4 * blocks], own[5 * blocks]
        centre, trials = (math.log(a), zeros() + 1.0) if poisson else (math.log(a / b), a + b)
        peak, total, mass = row_terms(kind, centre, a, trials, 0.0)[0], zeros(), zeros()
        for node in range(nodes.shape[1]):
            point = centre + nodes[0, node] * spread
            weight = nodes[1, node] * math.exp(row_terms(kind, point, a, trials, 0.0)[0] - peak)
            total += weight * cdf_and_density(side * (point - mode), scale, side * lean)[0]
            mass += weight
        own[0] = total / mass
