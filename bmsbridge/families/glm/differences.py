"""The `Distribution`s of differences: the first half of some rows less the second."""

import functools

import numpy as np
lazy from scipy.special import ndtr, ndtri

from bmsbridge.arrays import Floats, Integers
from bmsbridge.design.rows import Rows
from bmsbridge.evidence.models import WeightedModels
from bmsbridge.families.family import Bracket
from bmsbridge.families.glm.curves import Curves, Predictor, response_of
from bmsbridge.families.glm.posterior import GlmPosterior
from bmsbridge.families.glm.skewed import Skewed, lean_of
from bmsbridge.families.glm.targets import Targets, labels_of
from bmsbridge.jit import VECTORISE, inner_kernel, kernel

_DRAWS, _KNOTS = 2**16, 400
_PLASTIC = 1.324717957244746  # multiples of its inverse powers cover a square evenly
# The grid of `_quantiles`: steps either side of zero, and steps to a unit.
_LEAN_STEPS, _LEAN_RATE, _SCORE_STEPS, _SCORE_RATE = 39, 40.0, 64, 8.0


def _of_pairs(posterior: GlmPosterior, rows: Rows) -> tuple[Targets, Predictor]:
    """The differences as targets, and their moments without the offsets."""
    both, apart = posterior.link.targets(rows), np.not_equal(*np.split(labels_of(rows), 2))
    z, offset = (np.subtract(*np.split(field, 2)) for field in (both.z, both.offset))
    noises = (apart * np.add(*np.split(field, 2)) for field in (both.noise, both.new_group))
    targets = Targets(z, offset, *noises)
    return targets, posterior.predictor(targets._replace(offset=0 * offset))


def on_link(posterior: GlmPosterior, rows: Rows) -> Curves:
    """One coefficient keeps its own skewness."""
    (targets, own), spread = _of_pairs(posterior, rows), posterior.spread
    third = spread.third_moments @ targets.z.T[:-1] ** 3
    square = spread.variances @ targets.z.T**2 + (own.variance - own.fitted)
    lean = lean_of(third / (square * np.sqrt(square)).clip(1e-300))
    curves = Curves(posterior.models, Skewed.of(own.mean, own.variance, lean), np.ones(len(lean.T)))
    curves.origin = targets.offset
    return curves


def of_means(posterior: GlmPosterior, rows: Rows, ceilings: Floats) -> Simulated:
    """They have no closed form. A model gets draws for the most probability that it can have.

    Each row's predictor keeps its own distribution, and a pair is tied as normal variables are.
    """
    models, kind = posterior.models, posterior.link.kind
    targets, difference = _of_pairs(posterior, rows)
    predictor = posterior.predictor(posterior.link.targets(rows))
    first, second = np.split(predictor.variance, 2, axis=1)
    correlation = ((first + second - difference.variance) / np.sqrt(4 * first * second)).clip(-1, 1)

    most = models.share * ceilings[models.stratum]
    counts = np.ceil(most * (_DRAWS / most.sum())).astype(np.int64).clip(1)
    order = np.argsort(models.cell, kind="stable")
    which = np.repeat(order, counts[order])
    shapes = np.array([field.T for field in predictor.shaped(kind)])
    values = np.empty((len(correlation.T), len(which)))
    scores, linked = _scores(len(which)), np.empty((2, len(which)))
    for pair, own in enumerate(values):
        two = shapes[:, pair :: len(values)].copy()
        _simulate(two, correlation[:, pair].copy(), which, scores, _quantiles(), linked)
        own[:] = np.subtract(*response_of(kind, linked))
        if targets.offset[pair] == 0 and not difference.variance[:, pair].all():
            own[difference.variance[which, pair] == 0] = 0.0
    return Simulated(models, which, (models.share / counts)[which], values)


@functools.lru_cache(maxsize=1)
def _scores(count: int) -> Floats:
    """Pairs of independent standard normals, of which any run is evenly spread."""
    return ndtri((0.5 + np.outer(np.arange(1, count + 1), _PLASTIC ** np.array([-1, -2]))) % 1)


@functools.cache
def _quantiles() -> Floats:
    """Of the standard split normal, by lean and by normal score."""
    leans = np.arange(-_LEAN_STEPS, _LEAN_STEPS + 1)[:, None] / _LEAN_RATE
    scores = np.arange(-_SCORE_STEPS, _SCORE_STEPS + 1) / _SCORE_RATE
    return Skewed(0 * leans, 1 + 0 * leans, leans).quantile(ndtr(scores))


@inner_kernel(forceinline=True)
def _quantile(table: Floats, lean: float, score: float) -> float:
    down = lean * _LEAN_RATE + _LEAN_STEPS
    across = min(max(score * _SCORE_RATE + _SCORE_STEPS, 0.0), 2 * _SCORE_STEPS - 1.0)
    row, column = int(down), int(across)
    left = table[row, column] + (down - row) * (table[row + 1, column] - table[row, column])
    right = table[row, column + 1]
    right += (down - row) * (table[row + 1, column + 1] - right)
    return left + (across - column) * (right - left)


@kernel(_nrt=False)
def _simulate(
    shapes: Floats, correlation: Floats, which: Integers, scores: Floats, table: Floats,
    linked: Floats,
) -> None:  # fmt: skip
    """Fill the (2, draws) ``linked``, from two rows' `Skewed` fields: (3, 2, models)."""
    for draw, model in enumerate(which):
        first, tie = scores[draw, 0], correlation[model]
        second = tie * first + np.sqrt(1 - tie * tie) * scores[draw, 1]
        for row, score in (0, first), (1, second):
            standard = _quantile(table, shapes[2, row, model], score)
            linked[row, draw] = shapes[0, row, model] + shapes[1, row, model] * standard


class Simulated:
    """From (targets, draws) ``values``, sorted by the cell of the model ``which`` drew each.

    It is straight between knots, but for its step at zero.
    """

    def __init__(
        self, models: WeightedModels, which: Integers, weight: Floats, values: Floats
    ) -> None:
        self._starts = np.searchsorted(models.cell[which], np.arange(models.cells + 1))
        self._weight, self._values = weight, values
        self.origin, self.unit = np.zeros(len(values)), np.ones(len(values))
        self.atom_at_zero = (values == 0).any(axis=1)
        self._levels = np.array([0, *ndtr(np.linspace(-5, 5, _KNOTS)), 1])
        ranks = (self._levels * (len(which) - 1)).round().astype(np.int64)
        self._quantiles = np.array([np.sort(one)[ranks] for one in values])
        self._knots = [np.union1d(one, 0) for one in self._quantiles]

    def cdf(self, x: Floats, *, mirrored: bool = False) -> Floats:
        sums, sign = np.zeros((len(x), 2, len(self._starts) - 1)), -1.0 if mirrored else 1.0
        for number, (point, own) in enumerate(zip(x, sums, strict=True)):
            target = number % len(self._values)
            knots = np.sort(sign * self._knots[target])
            after = np.searchsorted(knots, point, side="right")
            low, high = knots[max(after - 1, 0)], knots[min(after, len(knots) - 1)]
            _tally(self._values[target], self._weight, self._starts, sign, low, high, own)
            own[1] /= high - low or 1
            own[0] = own[0] * (point >= low) + own[1] * (point - low)
        return sums.transpose(1, 2, 0)

    def log_density(self, x: Floats) -> Floats:
        raise ValueError("Draws give no density within one model.")

    def bracket(self, probability: float, weights: Floats) -> Bracket:
        places = np.searchsorted(self._levels, [probability, 0.001, 0.999])
        guess, low, high = self._quantiles[:, places].T
        ends = self._quantiles[:, [0, -1]].T
        return Bracket(guess, (high - low) / 6 + 1e-300, *ends)


@kernel(_nrt=False, fastmath=VECTORISE)
def _tally(
    values: Floats, weight: Floats, starts: Integers, sign: float, low: float, high: float,
    sums: Floats,
) -> None:  # fmt: skip
    """Each cell's weight up to ``low``, and from there to ``high`` but for zero."""
    for cell in range(len(starts) - 1):
        below = between = 0.0
        for draw in range(np.uint64(starts[cell]), np.uint64(starts[cell + 1])):
            value = sign * values[draw]
            below += weight[draw] * (value <= low)
            between += weight[draw] * ((value > low) & (value <= high) & (value != 0))
        sums[0, cell], sums[1, cell] = below, between
