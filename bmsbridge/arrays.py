"""Array types, and arithmetic on log weights."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Flags = NDArray[np.bool_]


def normalised(log_weights: Floats) -> Floats:
    """Weights that sum to one along the last axis. At least one log weight must be finite."""
    weights = np.exp(log_weights - log_weights.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True)


def log_sums(log_weights: Floats, groups: Integers, count: int) -> Floats:
    """The log of each group's total weight, minus infinity for an empty group."""
    peaks = np.full(count, -np.inf)
    np.maximum.at(peaks, groups, log_weights)
    peaks[np.isinf(peaks)] = 0.0
    return peaks + log(np.bincount(groups, np.exp(log_weights - peaks[groups]), count))


def expit(log_odds: Floats) -> Floats:
    return np.exp(-np.logaddexp(0, -log_odds))


def logit(probability: Floats) -> Floats:
    """As SciPy's, which is slow to import."""
    return log(probability) - log(1 - probability)


def log(weights: NDArray) -> Floats:
    """The logarithm, for weights that may be zero."""
    with np.errstate(divide="ignore"):
        return np.log(weights)
