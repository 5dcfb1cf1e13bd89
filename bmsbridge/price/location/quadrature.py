"""Nodes and weights for the shape, and for μ at each shape."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import interpolate

from bmsbridge.price.location.families import Likelihood, Standardised

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(6)
_MOST_PANELS = 200
# A drop in log density beyond which a node adds nothing.
_NEGLIGIBLE = 20.0


@dataclass(frozen=True, eq=False)
class Conditional:
    """The posterior of μ at one shape, on nodes μ = mode + width · sinh(u)."""

    log_evidence: float
    mean: float
    variance: float
    mode: float
    width: float
    u: np.ndarray
    density: np.ndarray  # of u

    @cached_property
    def cumulative(self) -> interpolate.PPoly:
        return interpolate.CubicSpline(self.u, self.density).antiderivative()

    def moved(self, mean: float, variance: float) -> Conditional:
        """The same form, shifted and stretched to these moments."""
        stretch = math.sqrt(variance / self.variance)
        mode = mean + stretch * (self.mode - self.mean)
        return replace(self, mean=mean, variance=variance, mode=mode, width=stretch * self.width)

    def _position(self, mu: np.ndarray) -> np.ndarray:
        return np.clip(np.arcsinh((mu - self.mode) / self.width), self.u[0], self.u[-1])

    def cdf(self, mu: np.ndarray) -> np.ndarray:
        return self.cumulative(self._position(mu))

    def pdf(self, mu: np.ndarray) -> np.ndarray:
        return self.cumulative(self._position(mu), 1) / np.hypot(self.width, mu - self.mode)


def conditional(family: Likelihood, data: Standardised, shape: float) -> Conditional:
    mode, scale = family.mode(data, shape)
    # A ladder of distances from the mode shows both the peak's width and the tails' reach.
    ladder = scale / data.n * 2.0 ** np.r_[-2:14, 15:36:3]
    heights = family.log_marginal(data, mode + np.r_[0, ladder, -ladder], shape)
    drop = heights[0] - heights[1:].reshape(2, -1).max(axis=0)
    width = ladder[np.argmax(drop > 0.5)]
    adds_variance = drop - 3 * np.log1p(ladder / width) < _NEGLIGIBLE
    reach = math.asinh(ladder[min(np.flatnonzero(adds_variance)[-1] + 1, ladder.size - 1)] / width)

    u = np.linspace(-reach, reach, family.nodes * math.ceil(reach / 6))
    mu = mode + width * np.sinh(u)
    log_density = family.log_marginal(data, mu, shape) + np.log(width * np.cosh(u))
    log_total = np.logaddexp.reduce(log_density)
    mass, step = np.exp(log_density - log_total), u[1] - u[0]
    mean = mass @ mu
    variance = mass @ (mu - mean) ** 2
    return Conditional(log_total + math.log(step), mean, variance, mode, width, u, mass / step)


def shape_nodes(
    log_guide: Callable[[float], float], low: float, high: float, tolerance: float
) -> tuple[np.ndarray, np.ndarray]:
    """A composite Gauss–Legendre rule, refined until it integrates ``exp(log_guide)``.

    The guide is a cheap likeness of the integrand. Nodes where it is negligible are left out.
    """
    panels: dict[tuple[float, float], tuple[np.ndarray, np.ndarray, np.ndarray]] = {}

    def log_mass(start: float, end: float) -> float:
        if (start, end) not in panels:
            half = (end - start) / 2
            nodes, weights = start + half * (1 + _NODES), half * _WEIGHTS
            log_terms = np.array([log_guide(node) for node in nodes]) + np.log(weights)
            panels[start, end] = nodes, weights, log_terms
        return np.logaddexp.reduce(panels[start, end][2])

    edges = list(np.linspace(low, high, 5))
    while len(edges) < _MOST_PANELS:
        spans = [(a, (a + b) / 2, b) for a, b in itertools.pairwise(edges)]
        whole = np.array([log_mass(a, b) for a, _, b in spans])
        halved = np.array([np.logaddexp(log_mass(a, m), log_mass(m, b)) for a, m, b in spans])
        log_total = np.logaddexp.reduce(np.maximum(whole, halved))
        if log_total == -np.inf:
            raise ValueError("The prior is 0 at every shape tried. Give its range as shape=(a, b).")
        error = np.abs(np.exp(whole - log_total) - np.exp(halved - log_total))
        if error.max() < tolerance:
            break
        worst = int(error.argmax())
        edges.insert(worst + 1, spans[worst][1])
    nodes, weights, log_terms = np.hstack([panels[span] for span in itertools.pairwise(edges)])
    matters = log_terms > log_terms.max() - _NEGLIGIBLE
    return nodes[matters], weights[matters]
