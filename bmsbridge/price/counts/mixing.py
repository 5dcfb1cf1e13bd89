"""Posterior draws of G, the distribution of the log rates. The first axis counts draws."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from bmsbridge.price.counts import lognormal
from bmsbridge.price.counts.predictive import CountPredictive

_TAIL = 2e-4
_GRID_POINTS = 321
# An even grid is too coarse if one step holds more than this share of G.
_CROWDED = 0.1


def _even_grid(low: float, high: float) -> np.ndarray:
    margin = (high - low) / 50
    return np.linspace(low - margin, high + margin, _GRID_POINTS)


@dataclass(frozen=True, eq=False)
class NormalDraws:
    """G = N(μ, σ²) in each draw. The fixed-effects model has σ = 0."""

    mu: np.ndarray
    sigma: np.ndarray

    def cdf(self, grid: np.ndarray) -> np.ndarray:
        return special.ndtr(self._scores(grid)).T

    def cdf_quantiles(self, grid: np.ndarray, probabilities: list[float]) -> np.ndarray:
        return special.ndtr(np.quantile(self._scores(grid), probabilities, axis=1))

    def _scores(self, grid: np.ndarray) -> np.ndarray:
        return (grid[:, None] - self.mu) / np.maximum(self.sigma, 1e-100)

    def grid(self) -> np.ndarray:
        reach = -special.ndtri(_TAIL) * self.sigma
        return _even_grid(np.quantile(self.mu - reach, 0.01), np.quantile(self.mu + reach, 0.99))

    def count_cdf(self, counts: np.ndarray) -> np.ndarray:
        return np.column_stack([lognormal.cdf(y[None], self.mu, self.sigma)[0] for y in counts])

    def predictive(self) -> CountPredictive:
        return CountPredictive(self.mu, self.sigma)


@dataclass(frozen=True, eq=False)
class AtomDraws:
    """A discrete G in each draw, with all draws' atoms end to end.

    Attributes
    ----------
    draw, theta, weight, occupied : ndarray of shape (atoms,)
        Each atom's draw, place and weight, and whether any observation belonged to it.
    mu, sigma : ndarray of shape (draws,)
        The base distribution, from which the unoccupied atoms came.
    """

    draw: np.ndarray
    theta: np.ndarray
    weight: np.ndarray
    occupied: np.ndarray
    mu: np.ndarray
    sigma: np.ndarray

    def cdf(self, grid: np.ndarray) -> np.ndarray:
        cells = grid.size + 1
        cell = self.draw * cells + np.searchsorted(grid, self.theta)
        mass = np.bincount(cell, self.weight, self.mu.size * cells).reshape(-1, cells)
        return np.minimum(mass[:, :-1].cumsum(axis=1), 1)

    def cdf_quantiles(self, grid: np.ndarray, probabilities: list[float]) -> np.ndarray:
        return np.quantile(self.cdf(grid), probabilities, axis=0)

    def grid(self) -> np.ndarray:
        """Even steps, and G's own quantiles too where large counts pin it to a few points."""
        shares = special.ndtr(np.linspace(-1, 1, _GRID_POINTS) * -special.ndtri(_TAIL))
        quantiles = np.quantile(self.theta, shares, weights=self.weight, method="inverted_cdf")
        even = _even_grid(quantiles[0], quantiles[-1])
        fullest = np.histogram(self.theta, even, weights=self.weight)[0].max() / self.mu.size
        return np.union1d(even, quantiles) if fullest > _CROWDED else even

    def count_cdf(self, counts: np.ndarray) -> np.ndarray:
        rates = np.exp(np.minimum(self.theta, 100))
        return np.column_stack(
            [np.bincount(self.draw, self.weight * special.pdtr(y, rates)) for y in counts]
        )

    def predictive(self) -> CountPredictive:
        # Unoccupied atoms are replaced by their expectation, which makes the tails smooth.
        spare = np.bincount(self.draw, self.weight * ~self.occupied)
        theta, weight = self.theta[self.occupied], self.weight[self.occupied]
        return CountPredictive(
            np.r_[theta, self.mu], np.r_[np.zeros_like(theta), self.sigma], np.r_[weight, spare]
        )


@dataclass(frozen=True, eq=False)
class Posterior:
    """What every count model's sampler returns.

    Attributes
    ----------
    scalars : dict of ndarray of shape (chains, draws)
        ``mean`` is E(y | G).
    mixing : NormalDraws or AtomDraws
    latent : ndarray of shape (distinct counts,)
        The posterior mean of θ for an observation with each count.
    """

    scalars: dict[str, np.ndarray]
    mixing: NormalDraws | AtomDraws
    latent: np.ndarray

    def watched(self, values: np.ndarray, ties: np.ndarray) -> dict[str, np.ndarray]:
        """What is checked for convergence. Atoms swap labels, so G is watched at fixed points."""
        if isinstance(self.mixing, NormalDraws):
            return self.scalars
        quartiles = np.quantile(values, [0.25, 0.5, 0.75], weights=ties, method="inverted_cdf")
        points = np.unique(np.log(quartiles + 0.5))
        chains = len(self.scalars["mean"])
        heights = self.mixing.cdf(points).T.reshape(points.size, chains, -1)
        # What never varies has no R-hat. Where G stays at 0 or 1, only rounding error varies.
        return {name: draws for name, draws in self.scalars.items() if np.ptp(draws) > 0} | {
            f"G({point:.6g})": height
            for point, height in zip(points, heights, strict=True)
            if np.ptp(height) > 1e-6
        }
