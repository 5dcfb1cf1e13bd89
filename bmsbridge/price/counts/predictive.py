"""The distribution of a new count, which under every model mixes Poisson-lognormals."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

from bmsbridge import checks
from bmsbridge.price.counts import lognormal

_PAIRS_AT_ONCE = 100_000


class CountPredictive:
    """A distribution on 0, 1, 2, …, with the method names of SciPy's distributions.

    It is built from weighted normals for θ, of which any may be a point (σ = 0).
    """

    def __init__(self, mu: Any, sigma: Any, weight: Any = 1.0) -> None:
        self._mu, self._sigma, self._weight = _condense(*np.broadcast_arrays(mu, sigma, weight))

    def logpmf(self, y: Any) -> np.ndarray:
        """ln P(Y = y)."""

        def block(counts: np.ndarray) -> np.ndarray:
            parts = lognormal.integrate(counts[:, None], self._mu, self._sigma)[0]
            return special.logsumexp(parts, axis=1, b=self._weight)

        y = np.asarray(y, dtype=float)
        return self._at_counts(block, y, np.where(np.isnan(y), np.nan, -np.inf))

    def pmf(self, y: Any) -> np.ndarray:
        """P(Y = y)."""
        return np.exp(self.logpmf(y))

    def cdf(self, y: Any) -> np.ndarray:
        """P(Y ≤ y)."""

        def block(counts: np.ndarray) -> np.ndarray:
            return np.minimum(lognormal.cdf(counts, self._mu, self._sigma) @ self._weight, 1)

        y = np.floor(np.asarray(y, dtype=float))
        return self._at_counts(block, y, np.heaviside(y, 1))

    def ppf(self, probability: Any) -> np.ndarray:
        """The least count whose `cdf` reaches each probability; infinite if past 2⁵³."""
        probability = np.asarray(probability, dtype=float)
        if not ((probability > 0) & (probability < 1)).all():
            raise ValueError(f"probability must be strictly between 0 and 1, not {probability}.")
        powers = 2.0 ** np.arange(54)
        reached = self.cdf(powers) >= probability[..., None]
        low, high = np.full(probability.shape, -1.0), powers[reached.argmax(axis=-1)]
        while (high - low > 1).any():
            middle = np.floor((low + high) / 2)
            enough = self.cdf(middle) >= probability
            low, high = np.where(enough, low, middle), np.where(enough, middle, high)
        return np.where(reached.any(axis=-1), high, np.inf)[()]

    def interval(self, level: float = 0.9) -> tuple[float, float]:
        """The central interval, ends included, that holds at least ``level``."""
        tail = (1 - checks.number("level", level, 0, 1, strict=True)) / 2
        lower, upper = self.ppf([tail, 1 - tail])
        return float(lower), float(upper)

    def _at_counts(
        self, block: Callable[[np.ndarray], np.ndarray], y: np.ndarray, elsewhere: Any
    ) -> np.ndarray:
        """Evaluate ``block`` once for each distinct count, in pieces of bounded size."""
        is_count = (y >= 0) & np.isfinite(y) & (y == np.floor(y))
        counts, position = np.unique(y[is_count], return_inverse=True)
        pieces = np.array_split(counts, 1 + counts.size * self._mu.size // _PAIRS_AT_ONCE)
        result = np.array(elsewhere, dtype=float)
        result[is_count] = np.concatenate([block(piece) for piece in pieces])[position]
        return result[()]


def _condense(
    mu: np.ndarray, sigma: np.ndarray, weight: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Merge normals that Poisson noise would not tell apart, keeping their mean and variance."""
    mu, sigma, weight = (values[weight > 0] for values in (mu, sigma, weight))
    # Rates past exp(±100) all give 0 or an unreachable count, and would overflow.
    mu, sigma = np.clip(mu, -100, 100), np.minimum(sigma, 1e4)
    blur = np.hypot(sigma, 0.5 / np.sqrt(1 + np.exp(np.minimum(mu, 30))))
    level = np.floor(np.log(blur) / 0.1)
    cell = np.floor(mu / (0.4 * np.exp(0.1 * level)))
    _, member = np.unique(cell * 1024 + level, return_inverse=True)
    total = np.bincount(member, weight)
    mean = np.bincount(member, weight * mu) / total
    variance = np.bincount(member, weight * (sigma**2 + (mu - mean[member]) ** 2)) / total
    return mean, np.maximum(np.sqrt(variance), 1e-9), total / total.sum()
