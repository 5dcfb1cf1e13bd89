"""The split normal, which stands for one quantity's posterior within one model.

It is half of one normal curve below its mode, and half of another above. So it can be anything
from a normal to the half normal that separation gives.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
lazy from scipy.special import ndtri

from bmsbridge.arrays import Flags, Floats
from bmsbridge.jit import inner_kernel, kernel
from bmsbridge.lanes import WIDTH, Lanes, lanes_of, zeros

_HALF_MEAN, _REACH, _FARTHEST = math.sqrt(2 / math.pi), 5.5, 36.0
_LEANS = np.linspace(-0.95, 0.95, 191)
_SKEWNESSES = (
    2 * _HALF_MEAN * _LEANS * (1 + (16 / math.pi - 5) * _LEANS**2)
    / (1 + (3 - 8 / math.pi) * _LEANS**2) ** 1.5
)  # fmt: skip
# Scales, in units of what a function takes to bend, up to which each rule for its mean serves.
_NARROW, _WIDEST = 0.5, 128
_GAUSS_POINTS = {_NARROW: 3, 1.0: 5}
# A normal tail beyond z, over exp(−z²/2), as a polynomial in 8/(4 + z) − 1: to eleven digits.
_SCORES = 8 / (1 + np.linspace(-0.8, 1, 200)) - 4
_MILLS = np.polyfit(
    8 / (4 + _SCORES) - 1, [math.erfc(z / 2**0.5) / 2 * math.exp(z * z / 2) for z in _SCORES], 16
)


def lean_of(skewness: Floats) -> Floats:
    return np.interp(skewness, _SKEWNESSES, _LEANS)


class Skewed(NamedTuple):
    """Arrays of one shape. The halves have the SDs scale·(1 − lean) and scale·(1 + lean)."""

    mode: Floats
    scale: Floats
    lean: Floats

    @classmethod
    def of(cls, mean: Floats, variance: Floats, lean: Floats) -> Skewed:
        return cls(*in_lanes(_of_moments, [mean, variance, lean]))

    def take(self, where: Flags | slice) -> Skewed:
        return Skewed(*(field[where] for field in self))

    def negative(self) -> Skewed:
        return Skewed(-self.mode, self.scale, -self.lean)

    def half_at(self, x: Floats) -> Floats:
        """The SD of the half in which x lies, over the scale."""
        return 1 + np.where(x < self.mode, -self.lean, self.lean)

    def cdf(self, x: Floats) -> Floats:
        """The distribution function and the density, on a new first axis."""
        return in_lanes(_cdf, [*self, x])[:2]

    def log_density(self, x: Floats) -> Floats:
        distance = (x - self.mode) / (self.half_at(x) * self.scale)
        return -(distance**2) / 2 - np.log(self.scale * math.sqrt(2 * math.pi))

    def quantile(self, probability: Floats | float) -> Floats:
        below = probability < (1 - self.lean) / 2
        half = 1 + np.where(below, -self.lean, self.lean)
        distance = ndtri(np.where(below, probability, 1 - probability) / half)
        return self.mode + np.where(below, 1, -1) * distance * half * self.scale

    def nodes(self) -> list[tuple[Floats, Floats]]:
        """Points and weights, for the mean of a function that hardly bends on this scale."""
        return [
            (self.mode + side * distance * half * self.scale, weight * half / 2)
            for side, half in ((-1, 1 - self.lean), (1, 1 + self.lean))
            for distance, weight in _half_rule(_NARROW).T
        ]

    def mean_exp(self, power: int = 1) -> Floats:
        return in_lanes(_mean_exp, [*self], float(power))[0]

    def mean_expit(self, power: int = 1, width: float = _NARROW) -> Floats:
        means = in_lanes(_mean_expit, [*self], power, _half_rule(width))[0]
        if width < _WIDEST and (wide := self.scale > width).any():
            means[wide] = self.take(wide).mean_expit(power, 2 * width)
        return means


@functools.cache
def _half_rule(width: float) -> Floats:
    """Distances and their weights, for a mean over the half normal."""
    panels, (places, weights) = math.ceil(width), np.polynomial.legendre.leggauss(8)
    if points := _GAUSS_POINTS.get(width):
        panels = 8
    distances = (np.arange(panels)[:, None] + (places + 1) / 2).ravel() * _REACH / panels
    weights = np.tile(weights, panels) * np.exp(-(distances**2) / 2)
    if points:  # Gauss's rule, by Golub and Welsch's method
        basis = np.linalg.qr(np.sqrt(weights)[:, None] * np.vander(distances, points, True)).Q
        distances, vectors = np.linalg.eigh(basis.T * distances @ basis)
        weights = vectors[0] ** 2
    return np.array([distances, weights / weights.sum()])


def in_lanes(job: Callable[..., None], fields: list[Floats], *more: Any) -> Floats:
    """The ``fields`` as the rows of a table, after a kernel has overwritten the first ones."""
    whole = np.broadcast(*fields)
    table = np.empty((len(fields), -(-whole.size // WIDTH) * WIDTH))
    table[:, whole.size :] = 0.5
    rows = table[:, : whole.size].reshape(len(fields), *whole.shape, copy=False)
    for row, field in zip(rows, fields, strict=True):
        row[:] = field
    job(table, *more)
    return rows


@inner_kernel(forceinline=True)
def mode_and_scale(mean: Lanes, variance: Lanes, lean: Lanes) -> tuple[Lanes, Lanes]:
    scale = math.sqrt(variance / (1.0 + (3 - 8 / math.pi) * lean * lean))
    return mean - 2 * _HALF_MEAN * lean * scale, scale


@kernel(_nrt=False)
def _of_moments(table: Floats) -> None:
    mean, variance, lean = lanes_of(table[0]), lanes_of(table[1]), lanes_of(table[2])
    for i in range(table.shape[1] // WIDTH):
        mean[i], variance[i] = mode_and_scale(mean[i], variance[i], lean[i])


@inner_kernel(forceinline=True)
def _mills(score: Lanes) -> Lanes:
    place, total = 8.0 / (4.0 + min(score, _FARTHEST)) - 1.0, zeros()
    for coefficient in _MILLS:
        total = total * place + coefficient
    return total


@inner_kernel(forceinline=True)
def cdf_and_density(beyond: Lanes, scale: Lanes, lean: Lanes) -> tuple[Lanes, Lanes]:
    """At this distance ``beyond`` the mode."""
    half = 1.0 + np.where(beyond < 0.0, -lean, lean)
    score = min(max(beyond, -beyond) / (half * scale), _FARTHEST)
    height = math.exp(-0.5 * score * score)
    tail = half * height * _mills(score)
    return np.where(beyond < 0.0, tail, 1.0 - tail), height * (_HALF_MEAN / 2) / scale


@kernel(_nrt=False)
def _cdf(table: Floats) -> None:
    mode, scale, lean = lanes_of(table[0]), lanes_of(table[1]), lanes_of(table[2])
    for i in range(table.shape[1] // WIDTH):
        mode[i], scale[i] = cdf_and_density(lanes_of(table[3])[i] - mode[i], scale[i], lean[i])


@kernel(_nrt=False)
def _mean_exp(table: Floats, power: float) -> None:
    mode, scale, lean = lanes_of(table[0]), lanes_of(table[1]), lanes_of(table[2])
    for i in range(table.shape[1] // WIDTH):
        lower, upper, sd = 1.0 - lean[i], 1.0 + lean[i], power * scale[i]
        whole = math.exp(min(power * mode[i] + 0.5 * (upper * sd) * (upper * sd), 600.0))
        halves = lower * _mills(lower * sd) - upper * _mills(upper * sd)
        mode[i] = upper * whole + halves * math.exp(min(power * mode[i], 600.0))


@kernel(_nrt=False)
def _mean_expit(table: Floats, power: int, rule: Floats) -> None:
    mode, scale, lean = lanes_of(table[0]), lanes_of(table[1]), lanes_of(table[2])
    for i in range(table.shape[1] // WIDTH):
        total = zeros()
        for side in -1.0, 1.0:
            half = 1.0 + side * lean[i]
            for node in range(rule.shape[1]):
                log_odds = mode[i] + side * rule[0, node] * half * scale[i]
                chance = 1.0 / (1.0 + math.exp(min(-log_odds, 600.0)))
                total += rule[1, node] * half * (chance if power == 1 else chance * chance)
        mode[i] = 0.5 * total
