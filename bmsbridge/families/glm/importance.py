"""A model's marginal likelihood and moments by importance sampling around its Laplace fit.

Draws lie in opposite pairs along the axes of random rotations, at stratified distances with a
heavy tail. Every estimate is relative to what the same draws give for a normal distribution, so it
is exact for a normal posterior, and its error grows only with the departure from one.
"""

import functools

import numpy as np

from bmsbridge.arrays import Flags, Floats, normalised
from bmsbridge.families.glm.bridging import Integrals, bridged, skewness_of
from bmsbridge.families.glm.regressions import Regressions

USUAL_DRAWS = 128  # fewer are trusted only if they show a posterior to be all but normal
_MOST_NUMBERS = 2**19  # draws times parameters, after which no round follows
# A few draws that all miss the bulk agree with each other, the more so in many dimensions.
_LOOSEST = 0.6
# Chains do better where, after so many draws, each counts for less than this share of one.
_TRIAL_DRAWS, _LEAST_EFFICIENCY = 2048, 0.01
_LOOSER_FOR_CHAINS = 2  # their draws are dear, and their errors are not understated
_PRECISE = 0.5  # an error times the dimension, below which the draws' moments can propose more
# A variational fit: its steps, the steepest slope that counts, and what it misses of the variance.
_STEPS, _STEEPEST, _WIDENING = (0.8, 0.8, 0.6, 0.5, 0.3, 0.2), 30.0, 1.2


@functools.lru_cache(maxsize=32)
def _standard_draws(dimension: int, draws: int) -> tuple[Floats, Floats, Floats, Floats]:
    """Points, their log volumes, their weights under a standard normal, and its whitening."""
    rng, pairs = np.random.default_rng(dimension), draws // 2
    rotations = np.linalg.qr(rng.normal(size=(-(-pairs // dimension), dimension, dimension))).Q
    levels = (rng.permutation(pairs) + 0.5) / pairs
    radii = dimension**0.5 * (levels / (1 - levels)) ** (0.55 / dimension**0.5)  # log-logistic
    half = radii[:, None] * rotations.mT.reshape(-1, dimension)[:pairs]
    points = np.concatenate([half, -half])
    volumes = np.tile(dimension * np.log(radii) - np.log(levels * (1 - levels)), 2)
    normal = volumes - np.tile(radii**2, 2) / 2
    weights = normalised(normal)
    whitening = np.linalg.inv(np.linalg.cholesky(points.T * weights @ points))
    return points, volumes - np.logaddexp.reduce(normal), weights, whitening


def _once(
    regressions: Regressions, present: Flags, mean: Floats, covariance: Floats, draws: int,
    rng: np.random.Generator,
) -> Integrals:  # fmt: skip
    dimension = mean.shape[1]
    standard, log_volumes, normal, whitening = _standard_draws(dimension, draws)
    # Signs of its own give each model independent errors, which cancel in an average.
    root = np.linalg.cholesky(covariance) * rng.choice([-1.0, 1.0], (len(mean), 1, dimension))
    points = mean[:, None] + standard @ root.mT
    logs = regressions.log_posteriors(present, points) + log_volumes
    weights = normalised(logs)
    log_mass = logs.max(axis=1) - np.log(weights.max(axis=1))
    log_mass += np.log(np.abs(np.diagonal(root, axis1=1, axis2=2))).sum(axis=1)
    excess = weights - normal
    error = np.linalg.norm(excess[:, : draws // 2] + excess[:, draws // 2 :], axis=1)

    centre = weights @ standard
    second = (standard.T * weights[:, None]) @ standard - centre[:, :, None] * centre[:, None]
    # Few effective draws cannot give a covariance, so lean on the one that proposed them.
    doubt = np.square(dimension * np.square(weights).sum(axis=1))[:, None, None]
    second = (whitening @ second @ whitening.T + doubt * np.eye(dimension)) / (1 + doubt)
    covariance, mean = root @ second @ root.mT, mean + np.matvec(root, centre)
    return Integrals(
        log_mass, error, mean, covariance, skewness_of(points - mean[:, None], weights)
    )


def _recentred(
    regressions: Regressions, present: Flags, mean: Floats, covariance: Floats,
    rng: np.random.Generator,
) -> tuple[Floats, Floats]:  # fmt: skip
    """The normal over which the posterior's mean slope is zero, and its mean curvature the same.

    Far from normal and in many dimensions, too few draws count to find the moments by weighing.
    This variational fit needs no weights, and Stein's lemma gives the curvature from the slopes.
    """
    dimension = mean.shape[1]
    half = np.linalg.qr(rng.normal(size=(4 * dimension + 16, dimension))).Q
    standard = np.vstack([half, -half]) * len(half) ** 0.5
    root = np.linalg.cholesky(covariance)
    for step in _STEPS:
        turned = standard @ np.linalg.qr(rng.normal(size=(dimension, dimension))).Q
        logs, slopes = regressions.slopes(present, mean[:, None] + turned @ root.mT)
        slopes = np.where(np.isfinite(logs[..., None]), slopes @ root, -turned)
        slopes /= np.maximum(np.abs(slopes).max(axis=2, keepdims=True) / _STEEPEST, 1)
        curvature = -(turned.T @ slopes) / len(turned)
        values, axes = np.linalg.eigh((curvature + curvature.mT) / 2)
        axes /= np.sqrt(1 + step * (values.clip(0.2) - 1))[:, None]
        root = root @ axes
        mean = mean + step * np.matvec(root, np.vecmat(slopes.mean(axis=1), axes))
    return mean, _WIDENING * root @ root.mT


def integrate(
    regressions: Regressions, present: Flags, mean: Floats, covariance: Floats, tolerance: Floats,
    draws: int,
) -> Integrals:  # fmt: skip
    """For models with equally many parameters, until each error is within its ``tolerance``.

    Each further round has four times the ``draws``. They lie around the moments that the last
    round found, once those are precise. Models for which that would take too long are `bridged`.
    """
    rng = np.random.default_rng([len(mean), *np.flatnonzero(present[0]).tolist()])
    dimension, mean, covariance = mean.shape[1], mean.copy(), covariance.copy()
    draws, first = max(draws, 4 * dimension), True
    found = _once(regressions, present, mean, covariance, draws, rng)
    wanted = np.minimum(tolerance, _LOOSEST / dimension**0.5)
    again = found.error > wanted * min(draws / USUAL_DRAWS, 1) ** 2
    while draws * dimension < _MOST_NUMBERS and again.any():
        precise = found.error * dimension < _PRECISE
        mean[precise], covariance[precise] = found.mean[precise], found.covariance[precise]
        if first and (far := again & ~precise).any():
            start = present[far], mean[far], covariance[far]
            mean[far], covariance[far] = _recentred(regressions, *start, rng)
        draws, first, rows = 4 * draws, False, np.flatnonzero(again)
        parts = 1 + len(rows) * draws * dimension // _MOST_NUMBERS
        for some in np.array_split(rows, min(len(rows), parts)):
            start = present[some], mean[some], covariance[some]
            found.put(some, _once(regressions, *start, draws, rng))
        again &= found.error > wanted
        if draws >= _TRIAL_DRAWS:
            again &= found.error**2 * draws * _LEAST_EFFICIENCY < 1
    if (hard := found.error > _LOOSER_FOR_CHAINS * wanted).any():
        start = present[hard], mean[hard], covariance[hard]
        found.put(hard, bridged(regressions, *start, _LOOSER_FOR_CHAINS * tolerance[hard], rng))
    return found
