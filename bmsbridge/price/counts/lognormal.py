"""The Poisson-lognormal distribution: y ~ Poisson(exp θ) with θ ~ N(μ, σ²)."""

import numpy as np
from scipy import special

# A trapezoid rule in normal scores.
_SCORES = np.linspace(-6.5, 6.5, 21)
_WEIGHTS = special.softmax(-(_SCORES**2) / 2)
# A finer one for zeros, whose error is multiplied by nearly n when events are rare.
_ZERO_SCORES = np.linspace(-8, 8, 49)
_ZERO_WEIGHTS = special.softmax(-(_ZERO_SCORES**2) / 2)
_HERMITE_NODES, _HERMITE_WEIGHTS = np.polynomial.hermite_e.hermegauss(20)
_HERMITE_WEIGHTS = _HERMITE_WEIGHTS / _HERMITE_WEIGHTS.sum()


def integrate(y: np.ndarray, mu: np.ndarray, sigma: np.ndarray) -> np.ndarray:
    """ln P(Y = y), and the mean and variance of (θ − μ) / σ given y, along a new first axis.

    The arguments broadcast, and σ must be positive.
    """
    y, mu, sigma = np.broadcast_arrays(y, mu, sigma)
    result = _about_the_mode(y, mu, sigma)
    # Given a zero, a wide normal is cut off by a wall, which Gauss–Hermite nodes straddle.
    walled = (y == 0) & (sigma > 1) & (mu < 3 * sigma**2)
    result[:, walled] = _zero_by_parts(mu[walled], sigma[walled])
    return result


def _zero_by_parts(mu: np.ndarray, sigma: np.ndarray) -> np.ndarray:
    """Y = 0 exactly when θ is below the logarithm of an exponential variable."""
    scores = (np.log(-special.log_ndtr(-_ZERO_SCORES)) - mu[:, None]) / sigma[:, None]
    log_terms = special.log_ndtr(scores)
    largest = log_terms[:, -1]
    log_probability = largest + np.log(np.exp(log_terms - largest[:, None]) @ _ZERO_WEIGHTS)
    hazard = np.exp(-(scores**2) / 2 - log_probability[:, None]) / np.sqrt(2 * np.pi)
    mean = -hazard @ _ZERO_WEIGHTS
    return np.array([log_probability, mean, 1 - (scores * hazard) @ _ZERO_WEIGHTS - mean**2])


def _about_the_mode(y: np.ndarray, mu: np.ndarray, sigma: np.ndarray) -> np.ndarray:
    """Adaptive Gauss–Hermite quadrature."""
    variance = sigma**2
    # With ω = σ² exp θ, the mode solves ω + ln ω = μ + σ² y + ln σ².
    omega = np.maximum(special.wrightomega(mu + variance * y + np.log(variance)), 1e-300)
    # Each form of the mode cancels badly where the other does not.
    offset = np.where(omega < 1, variance * y - omega, np.log(omega / variance) - mu)
    rate, shrink = omega / variance, 1 / np.sqrt(1 + omega)
    step = (sigma * shrink)[..., None] * _HERMITE_NODES
    # What the log integrand has beyond its normal approximation.
    excess = np.expm1(np.minimum(step, 200)) - step * (1 + step / 2)
    terms = np.exp(-rate[..., None] * excess)
    total = terms @ _HERMITE_WEIGHTS
    log_peak = y * (mu + offset) - rate - special.gammaln(y + 1) - offset**2 / variance / 2
    log_probability = log_peak + np.log(total * shrink)
    first, second = (terms @ (_HERMITE_WEIGHTS * _HERMITE_NODES**p) / total for p in (1, 2))
    mean = offset / sigma + shrink * first
    return np.array([log_probability, mean, shrink**2 * (second - first**2)])


def cdf(y: np.ndarray, mu: np.ndarray, sigma: np.ndarray) -> np.ndarray:
    """P(Y ≤ y), a row for each count y ≥ 0 and a column for each (μ, σ).

    Y ≤ y exactly when θ is below the logarithm of a Gamma(y + 1) variable. The quadrature runs
    over the narrower of the two, so that its integrand is smooth.
    """
    log_gamma = np.log(special.gammaincinv(y[:, None] + 1, special.ndtr(_SCORES)))
    probability = (mu + 7 * sigma < log_gamma[:, :1]).astype(float)
    overlaps = (probability == 0) & (mu - 7 * sigma < log_gamma[:, -1:])
    narrow = sigma * np.sqrt(y[:, None] + 1) < 0.8
    row, column = np.nonzero(overlaps & narrow)
    rates = np.exp(mu[column, None] + sigma[column, None] * _SCORES)
    probability[row, column] = special.gammaincc(y[row, None] + 1, rates) @ _WEIGHTS
    row, column = np.nonzero(overlaps & ~narrow)
    scores = (log_gamma[row] - mu[column, None]) / sigma[column, None]
    probability[row, column] = special.ndtr(scores) @ _WEIGHTS
    return probability
