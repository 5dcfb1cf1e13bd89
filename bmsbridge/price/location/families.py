"""The error families: their likelihoods, modes and Fisher information."""

import abc
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import optimize, special

from bmsbridge import checks
from bmsbridge.arrays import log
from bmsbridge.price.samples import merge_bins

_EXTREMES_KEPT = 200


@dataclass(frozen=True, slots=True)
class Standardised:
    """Distinct values of (y − centre) / unit, and how often each occurs."""

    values: np.ndarray
    weights: np.ndarray
    n: int
    centre: float
    unit: float


class Likelihood(abc.ABC):
    """Of μ, the scale and the shape."""

    # Nodes for μ. A likelihood with kinks needs more of them.
    nodes: int
    # The error allowed in each stretch of the integral over the shape.
    panel_tolerance = 1e-6

    @abc.abstractmethod
    def log_likelihood(
        self, data: Standardised, mu: float, scale: float, shape: float
    ) -> float: ...

    @abc.abstractmethod
    def mode(self, data: Standardised, shape: float) -> tuple[float, float]:
        """The μ and scale of highest likelihood at this shape."""

    @abc.abstractmethod
    def log_marginal(self, data: Standardised, mu: np.ndarray, shape: float) -> np.ndarray:
        """The log likelihood of each μ, integrated over the logarithm of the scale."""

    def profile(self, data: Standardised, shape: float) -> float:
        return self.log_likelihood(data, *self.mode(data, shape), shape)


class ErrorFamily(Likelihood):
    """Errors y = μ + scale · e, where the density of e has a shape parameter."""

    name: str
    shape_name: str
    # The range searched, on the axis along which the shape is integrated and optimised.
    axis_range: tuple[float, float]
    # Values closer than this, in units of the data's spread, may be merged in a long sample.
    resolution: float

    @abc.abstractmethod
    def checked_shape(self, shape: Any) -> float: ...

    @abc.abstractmethod
    def information(self, shape: float) -> float:
        """Fisher information for location at variance 1."""

    @abc.abstractmethod
    def log_tail(self, z: np.ndarray, shape: float) -> np.ndarray:
        """ln P(e > z) for z ≥ 0, or its leading term where that underflows."""

    @abc.abstractmethod
    def centre(self, shape: float) -> str:
        """What μ is in a skewed population."""

    def shape_at(self, axis: Any) -> Any:
        return axis

    def standardise(self, sample: np.ndarray) -> Standardised:
        centre = float(np.median(sample))
        distance = np.abs(sample - centre)
        unit = float(np.median(distance[distance > 0]))
        values, ties = np.unique((sample - centre) / unit, return_counts=True)
        bins = np.floor(np.arcsinh(values) / self.resolution)
        # Light tails make the likelihood turn on the extremes, so each keeps a bin to itself.
        rank = np.arange(values.size)
        extreme = np.minimum(rank, rank[::-1]) < _EXTREMES_KEPT
        bins[extreme] = bins.max() + 1 + rank[extreme]
        return Standardised(*merge_bins(bins, values, ties), sample.size, centre, unit)


class PowerExponential(ErrorFamily):
    """Eq. 2: a density proportional to exp(−|e|^p / 2), with p = 2 / (1 + β)."""

    name = "power-exponential"
    shape_name = "beta"
    axis_range = (-1 + 1e-7, 1.0)
    resolution = 0.001
    nodes = 201

    def checked_shape(self, shape: Any) -> float:
        beta = checks.number("The power-exponential shape beta", shape)
        if not -1 < beta <= 1:
            raise ValueError(f"beta must be above -1 and at most 1, not {beta:g}.")
        return beta

    def information(self, shape: float) -> float:
        q = (1 + shape) / 2
        return math.exp(math.lgamma(2 - q) + math.lgamma(3 * q) - 2 * math.lgamma(q)) / q**2

    def log_tail(self, z: np.ndarray, shape: float) -> np.ndarray:
        q = (1 + shape) / 2
        log_x = np.minimum(log(z) / q - math.log(2), 400)
        x = np.exp(log_x)
        tail = np.where(log_x < -30, 1 - z / 2**q / math.gamma(1 + q), special.gammaincc(q, x))
        return np.where(x < 600, log(tail / 2), -x - 100)

    def centre(self, shape: float) -> str:
        return f"a point from the mean to the {'median' if shape > 0 else 'midrange'}"

    def information_at_unit_scale(self, shape: float) -> float:
        q = (1 + shape) / 2
        return self.information(shape) / math.exp(math.lgamma(3 * q) - math.lgamma(q)) / 4**q

    def log_likelihood(self, data: Standardised, mu: float, scale: float, shape: float) -> float:
        q = (1 + shape) / 2
        distance = math.exp((_log_norm(data, np.array([mu]), q)[0] - math.log(scale)) / q)
        return -data.n * (math.log(scale * 2 ** (1 + q)) + math.lgamma(1 + q)) - distance / 2

    def mode(self, data: Standardised, shape: float) -> tuple[float, float]:
        q = (1 + shape) / 2

        def pull(mu: float) -> float:
            residual = data.values - mu
            size = np.abs(residual)
            return data.weights @ (np.sign(residual) * (size / size.max()) ** (1 / q - 1))

        mu = optimize.brentq(pull, data.values.min(), data.values.max(), xtol=1e-11, maxiter=2000)
        log_norm = _log_norm(data, np.array([mu]), q)[0]
        return mu, math.exp(log_norm - q * math.log(2 * q * data.n))

    def log_marginal(self, data: Standardised, mu: np.ndarray, shape: float) -> np.ndarray:
        q, n = (1 + shape) / 2, data.n
        return math.lgamma(1 + n * q) - n * (math.lgamma(1 + q) + _log_norm(data, mu, q))


def _log_norm(data: Standardised, mu: np.ndarray, q: float) -> np.ndarray:
    """ln (Σ |y − μ|^(1/q))^q, scaled by the largest term since 1/q can be in the millions."""
    size = np.abs(data.values - mu[:, None])
    largest = size.max(axis=1)
    # Powers that underflow take ten times as long, so they stop at a negligible floor.
    powers = np.maximum(size / largest[:, None], math.exp(-100 * q)) ** (1 / q)
    return np.log(largest) + q * np.log(powers @ data.weights)


class Gaussian(PowerExponential):
    """The power-exponential at β = 0."""

    name = "gaussian"
    axis_range = (0.0, 0.0)

    def checked_shape(self, shape: Any) -> float:
        if shape is not None:
            raise ValueError(f"The Gaussian has no shape, so leave out shape={shape!r}.")
        return 0.0


class StudentT(ErrorFamily):
    """The t with k degrees of freedom, handled along ln k."""

    name = "t"
    shape_name = "k"
    axis_range = (math.log(2), math.log(1e6))
    resolution = 0.05
    nodes = 61

    def checked_shape(self, shape: Any) -> float:
        k = checks.number("The t's degrees of freedom k", shape)
        if k <= 2:
            raise ValueError(f"k must be above 2, not {k:g}: the t has no variance otherwise.")
        return k

    def shape_at(self, axis: Any) -> Any:
        return np.exp(axis)

    def information(self, shape: float) -> float:
        return shape / (shape + 3) * (shape + 1) / (shape - 2)

    def log_tail(self, z: np.ndarray, shape: float) -> np.ndarray:
        leading = -shape / 2 * np.log1p(z**2 / shape)
        return np.where(leading > -600, log(special.stdtr(shape, -z)), leading - 100)

    def centre(self, shape: float) -> str:
        return "the centre of the bulk"

    def log_likelihood(self, data: Standardised, mu: float, scale: float, shape: float) -> float:
        squares = (data.values - mu) ** 2 / shape
        return float(_t_log_likelihood(data, squares[None], np.log([scale]), shape)[0])

    def mode(self, data: Standardised, shape: float) -> tuple[float, float]:
        mu, log_scale = 0.0, np.zeros(1)
        for _ in range(500):
            squares = (data.values - mu) ** 2 / shape
            log_scale, _ = _t_best_log_scale(data, squares[None], log_scale, shape)
            scale = math.exp(log_scale[0])
            pull = data.weights / (scale**2 + squares)
            step = pull @ (data.values - mu) / pull.sum()
            mu += step
            if abs(step) < 1e-8 * scale:
                break
        return mu, scale

    def log_marginal(self, data: Standardised, mu: np.ndarray, shape: float) -> np.ndarray:
        squares = (data.values - mu[:, None]) ** 2 / shape
        best, width = _t_best_log_scale(data, squares, np.log(np.hypot(1, mu)), shape)
        # A trapezoid rule, stretched to reach the exponential tails of a small sample.
        u = np.linspace(-3, 3, 23)
        terms = [
            _t_log_likelihood(data, squares, best + width * offset, shape)
            for offset in 3 * np.sinh(u)
        ]
        return np.logaddexp.reduce(terms + np.log(np.cosh(u))[:, None]) + np.log(width)


def _t_log_likelihood(
    data: Standardised, squares: np.ndarray, log_scale: np.ndarray, k: float
) -> np.ndarray:
    """``squares`` holds (y − μ)² / k, with a row for each entry of ``log_scale``."""
    log_constant = math.log(special.poch(k / 2, 0.5) / math.sqrt(k * math.pi))
    precision = np.exp(np.minimum(-2 * log_scale, 200))
    distance = np.log1p(squares * precision[:, None]) @ data.weights
    return data.n * (log_constant - log_scale) - (k + 1) / 2 * distance


def _t_best_log_scale(
    data: Standardised, squares: np.ndarray, log_scale: np.ndarray, k: float
) -> tuple[np.ndarray, np.ndarray]:
    """Newton's method on a concave function: each row's mode, and the SD there."""
    for _ in range(500):
        share = squares / (squares + np.exp(2 * log_scale)[:, None])
        curvature = 2 * (k + 1) * (share * (1 - share)) @ data.weights + 1e-12
        step = np.clip(((k + 1) * share @ data.weights - data.n) / curvature, -0.7, 0.7)
        log_scale = log_scale + step
        if np.abs(step).max() < 1e-6:
            break
    return log_scale, np.minimum(curvature**-0.5, 2.0)


FAMILIES = {family.name: family for family in (Gaussian(), StudentT(), PowerExponential())}


def error_family(name: str) -> ErrorFamily:
    return FAMILIES[checks.one_of("family", name, FAMILIES)]
