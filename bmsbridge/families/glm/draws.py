"""Draws in which the coefficients and the rows' predictions move together.

Each quantity keeps its own skewed distribution. They are tied by the correlations of the model's
coefficients, as normal variables would be.
"""

import numpy as np
lazy from scipy.special import ndtr

from bmsbridge.arrays import Floats, expit
from bmsbridge.design.rows import Rows
from bmsbridge.families.family import Draws
from bmsbridge.families.gaussian.joint import by_label
from bmsbridge.families.glm.covariances import Covariances
from bmsbridge.families.glm.curves import response_of
from bmsbridge.families.glm.likelihood import BINOMIAL, NEGATIVE_BINOMIAL
from bmsbridge.families.glm.posterior import GlmPosterior
from bmsbridge.families.glm.skewed import Skewed, lean_of
from bmsbridge.families.glm.targets import labels_of

_LARGEST_MEAN = 1e17  # NumPy draws no larger count


def draw(posterior: GlmPosterior, rows: Rows, rng: np.random.Generator) -> Draws:
    """One draw from each model."""
    link, fits, spread = posterior.link, posterior.models.fits, posterior.spread
    targets, sds = link.targets(rows), np.sqrt(spread.variances)
    scores, variances = _scores(spread, targets.z, rng)
    shape = Skewed.of(fits.mean, fits.variance, lean_of(spread.skewness))
    coefficients = _at_score(shape, scores[:, :-1])
    intercept = fits.nuisance[:, 0] + sds[:, -1] * scores[:, -1]
    intercept -= coefficients @ (link.centre * link.units)

    predictor = posterior.predictor(targets)
    noise = predictor.variance - predictor.fitted
    score = (sds * scores) @ targets.z.T + np.sqrt(noise) * by_label(
        labels_of(rows), len(fits), rng
    )
    linked = _at_score(predictor.shaped(link.kind), score / np.sqrt(variances + noise))
    mean = rate = response_of(link.kind, linked)
    alpha, state = None, fits.state
    if link.kind == NEGATIVE_BINOMIAL:
        alpha = np.exp(rng.normal(state[:, 0], np.sqrt(state[:, 2])).clip(-30, 30))
        rate = rng.gamma(1 / alpha[:, None], alpha[:, None] * mean)
    if link.kind == BINOMIAL:
        observation = rng.binomial(rows.trials().astype(np.int64), mean)
    else:
        observation = rng.poisson(rate.clip(max=_LARGEST_MEAN))
    rho = np.zeros((len(fits), 0))
    if link.effects is not None:
        rho = expit(rng.normal(state[:, [4]], np.sqrt(state[:, [3]])))
    return Draws(fits.included, coefficients, intercept, mean, observation, alpha, rho)


def _scores(spread: Covariances, z: Floats, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Standard normals, correlated as each model's parameters are; and the variance that those
    correlations give each row of ``z`` times the parameters."""
    alone, decompositions = spread.variances.copy(), map(np.linalg.eigh, spread.correlations)
    roots = [vectors * np.sqrt(values.clip(0))[:, None] for values, vectors in decompositions]
    scores, variances = rng.normal(size=alone.shape), np.zeros((len(alone), len(z)))
    for some, columns, root in spread.each(np.arange(len(alone)), roots, len(z)):
        own = some[:, None], columns
        scores[own] = np.matvec(root, scores[own])
        loadings = (root.mT * np.sqrt(alone[own])[:, None]) @ z.T[columns]
        variances[some], alone[own] = np.square(loadings).sum(axis=1), 0
    return scores, variances + alone @ z.T**2


def _at_score(shape: Skewed, score: Floats) -> Floats:
    return shape.quantile(ndtr(score.clip(-7, 7)))
