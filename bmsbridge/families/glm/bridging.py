"""A model's marginal likelihood and moments where its posterior is too far from normal to weigh.

Under separation or with rare events, the posterior is the prior cut down to a narrow cone. Chains
of Hamiltonian Monte Carlo draw from it, and bridge sampling (Meng and Wong 1996) compares their
draws with a normal's. That needs only some overlap between the two.
"""

from typing import NamedTuple

import numpy as np

from bmsbridge.arrays import Flags, Floats, expit
from bmsbridge.families.glm.regressions import Regressions

_CHAINS, _ACCEPTANCE = 32, 0.65
_PATH, _MOST_LEAPS = 1.4, 48  # a path's length in SDs, and its pieces
_ROUNDS = 8, 16, 32, 64, 128, 256  # kept steps of each chain
_UNKEPT = 6  # so that the draws forget those to which the normal was fitted
_DRAWS_TO_A_STEP = 4  # from the normal, whose draws cost no slopes
_MEMORY = 4  # a round's covariance counts in the next one's as so many draws for each parameter


class Integrals(NamedTuple):
    """A row a model, with its own parameters alone."""

    log_mass: Floats  # on the scale of a Laplace fit's height plus its log volume
    error: Floats  # the standard error of that
    mean: Floats
    covariance: Floats
    skewness: Floats

    def put(self, rows: np.ndarray, better: Integrals) -> None:
        for whole, part in zip(self, better, strict=True):
            whole[rows] = part


def skewness_of(deviations: Floats, weights: Floats) -> Floats:
    """From (models, draws, parameters) and (models, draws)."""
    squares = deviations * deviations
    spread = np.vecmat(weights, squares) ** 1.5 + 1e-300
    return np.vecmat(weights, squares * deviations) / spread


def bridged(
    regressions: Regressions, present: Flags, mean: Floats, covariance: Floats, tolerance: Floats,
    rng: np.random.Generator,
) -> Integrals:  # fmt: skip
    """From rough moments, in rounds that each tune the next, until each ``tolerance`` is met.

    Chains that have not yet spread out give too little, so a change beyond chance is error too.
    """
    count, dimension = mean.shape
    unknown = np.full(count, np.inf)
    found = Integrals(unknown, unknown.copy(), mean.copy(), covariance.copy(), 0 * mean)
    scatter = rng.normal(size=(count, _CHAINS, dimension)) @ np.linalg.cholesky(covariance).mT
    points, strides = mean[:, None] + scatter / 4, np.full(count, 0.2)
    for steps in _ROUNDS:
        if not len(own := np.flatnonzero(found.error > tolerance)):
            break
        centre, root = found.mean[own], np.linalg.cholesky(found.covariance[own])
        draws, logs, strides[own] = _wander(
            regressions, present[own], points[own], root, strides[own], steps, rng
        )
        points[own] = draws[:, -_CHAINS:]
        standard = rng.normal(size=(len(own), _DRAWS_TO_A_STEP * logs.shape[1], dimension))
        of_normal = regressions.log_posteriors(present[own], centre[:, None] + standard @ root.mT)
        scores = (draws - centre[:, None]) @ np.linalg.inv(root).mT
        log_mass, error = _bridge(logs + _energy(scores), of_normal + _energy(standard))
        log_mass += np.linalg.slogdet(root)[1]
        error = np.maximum(error, np.abs(log_mass - found.log_mass[own]) - 3 * error)

        centre, known = draws.mean(axis=1), _MEMORY * dimension
        draws -= centre[:, None]
        spread = (draws.mT @ draws + known * found.covariance[own]) / (logs.shape[1] + known)
        skewness = skewness_of(draws, np.full(logs.shape, 1 / logs.shape[1]))
        found.put(own, Integrals(log_mass, error, centre, spread, skewness))
    return found


def _energy(scores: Floats) -> Floats:
    return np.vecdot(scores, scores) / 2


@np.errstate(over="ignore", invalid="ignore")  # a path that diverges is refused
def _wander(
    regressions: Regressions, present: Flags, points: Floats, root: Floats, stride: Floats,
    steps: int, rng: np.random.Generator,
) -> tuple[Floats, Floats, Floats]:  # fmt: skip
    """The chains' draws, step after step; their log posteriors; and the tuned ``stride``."""
    logs, slopes = regressions.slopes(present, points)
    linear, draws, heights = np.arange(points.shape[2]) <= present[0].sum(), [], []

    def offer(moved: Floats, there: tuple[Floats, Floats], log_odds: Floats) -> Flags:
        taken = np.log(rng.random(logs.shape)) < there[0] - logs + log_odds
        points[taken], logs[taken], slopes[taken] = moved[taken], there[0][taken], there[1][taken]
        return taken

    for _ in range(_UNKEPT + steps):
        # Rescaling a point keeps it in its cone, along which Hamiltonian paths move slowly.
        stretch = rng.normal(scale=linear.sum() ** -0.5, size=logs.shape)
        moved = points * np.exp(stretch[..., None] * linear)
        offer(moved, regressions.slopes(present, moved), linear.sum() * stretch)

        length = stride[:, None, None] * rng.lognormal(sigma=0.4, size=(*logs.shape, 1))
        start, moved = rng.normal(size=points.shape), points
        speed = start + length / 2 * (slopes @ root)
        for push in [1.0] * int(min(_PATH / np.median(stride), _MOST_LEAPS)) + [0.5]:
            moved = moved + length * (speed @ root.mT)
            there = regressions.slopes(present, moved)
            speed += push * length * (there[1] @ root)
        taken = offer(moved, there, _energy(start) - _energy(speed))
        stride = stride * np.exp(taken.mean(axis=1) - _ACCEPTANCE)
        draws.append(points.copy())
        heights.append(logs.copy())
    return np.hstack(draws[_UNKEPT:]), np.hstack(heights[_UNKEPT:]), stride


def _bridge(of_posterior: Floats, of_normal: Floats) -> tuple[Floats, Floats]:
    """The log ratio of the two masses and its error, from that of the densities at their draws."""
    log_ratio = np.median(of_posterior, axis=1, keepdims=True)
    for _ in range(30):
        down, up = expit(log_ratio - of_posterior), expit(of_normal - log_ratio) + 1e-300
        means = down.mean(axis=1, keepdims=True), up.mean(axis=1, keepdims=True)
        log_ratio += np.log(means[1] / means[0]) / 2
    by_chain = (down / means[0]).reshape(len(down), -1, _CHAINS).mean(axis=1)
    variance = by_chain.var(axis=1) / _CHAINS + (up / means[1]).var(axis=1) / up.shape[1]
    return log_ratio[:, 0], np.sqrt(variance)
