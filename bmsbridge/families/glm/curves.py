"""The `Distribution`s of coefficients, linear predictors and mean responses."""

import math
from typing import NamedTuple

import numpy as np
lazy from scipy import special

from bmsbridge.arrays import Floats, log, logit
from bmsbridge.evidence.models import WeightedModels
from bmsbridge.families.family import Bracket
from bmsbridge.families.glm.likelihood import BINOMIAL
from bmsbridge.families.glm.skewed import Skewed, in_lanes, mode_and_scale
from bmsbridge.jit import inner_kernel, kernel
from bmsbridge.lanes import WIDTH, Lanes, lanes_of


def response_of(kind: int, linked: Floats) -> Floats:
    """The inverse link."""
    if kind == BINOMIAL:
        return 1 / (1 + np.exp(np.minimum(-linked, 600)))
    return np.exp(np.minimum(linked, 600))


class Predictor(NamedTuple):
    """The linear predictor's moments: (models, targets)."""

    mean: Floats
    variance: Floats
    fitted: Floats  # the part of the variance that is the coefficients', and not a group's
    most_lean: Floats  # from the skewness of the model's coefficients

    def shaped(self, kind: int) -> Skewed:
        """It leans away from the side where one more row like it would say most."""
        return Skewed(*in_lanes(_shape, [*self], kind == BINOMIAL)[:3])


@inner_kernel(forceinline=True)
def _tanh(x: Lanes) -> Lanes:
    return 2.0 / (1.0 + math.exp(min(-2.0 * x, 600.0))) - 1.0


@kernel(_nrt=False)
def _shape(table: Floats, binomial: bool) -> None:
    """From the fields of a `Predictor` to those of a `Skewed`."""
    mean, variance, fitted = lanes_of(table[0]), lanes_of(table[1]), lanes_of(table[2])
    for i in range(table.shape[1] // WIDTH):
        most = lanes_of(table[3])[i]
        lean = most * _tanh(0.43 * math.sqrt(fitted[i]) / most) * fitted[i] / variance[i]
        fitted[i] = lean * _tanh(0.5 * mean[i]) if binomial else -lean
        mean[i], variance[i] = mode_and_scale(mean[i], variance[i], fitted[i])


class Curves:
    """Continuous targets. With a ``kind`` of response, they are the inverse link of ``shape``."""

    def __init__(
        self, models: WeightedModels, shape: Skewed, unit: Floats, kind: int | None = None
    ) -> None:
        self._models, self._kind, self.absent = models, kind, shape.scale == 0
        self._shape = shape._replace(scale=np.maximum(shape.scale, 1e-300))
        self.origin, self.unit, self.atom_at_zero = 0 * unit, unit, self.absent.any(axis=0)

    def _linked(self, x: Floats) -> tuple[Floats, Floats]:
        """The link of x, and the log of its slope."""
        if self._kind is None:
            return x, 0 * x
        if self._kind == BINOMIAL:
            inside = x.clip(1e-300, 1 - 1e-16)
            return logit(x.clip(0, 1)), -np.log(inside * (1 - inside))
        return log(x.clip(0)), -np.log(x.clip(1e-300))

    def _response(self, linked: Floats) -> Floats:
        return linked if self._kind is None else response_of(self._kind, linked)

    def cdf(self, x: Floats, *, mirrored: bool = False) -> Floats:
        linked, log_slope = self._linked(-x if mirrored else x)
        shape, at = (self._shape.negative(), -linked) if mirrored else (self._shape, linked)
        below, density = shape.cdf(at)
        if self.atom_at_zero.any():
            np.copyto(below, x >= 0, where=self.absent)
            np.copyto(density, 0.0, where=self.absent)
        sums = self._models.cell_sums
        return np.array([sums(below), sums(density) * np.exp(log_slope)])

    def log_density(self, x: Floats) -> Floats:
        linked, log_slope = self._linked(x)
        with np.errstate(over="ignore"):
            return np.where(self.absent, -np.inf, self._shape.log_density(linked) + log_slope)

    def bracket(self, probability: float, weights: Floats) -> Bracket:
        weight = self._models.share * weights[self._models.stratum]
        mode, scale, lean = self._shape
        centre, spread = weight @ mode, weight @ scale
        whole = np.sqrt(weight @ ((mode - centre) ** 2 + scale**2))
        guess = Skewed(centre, whole, weight @ lean / weight.sum()).quantile(probability)
        reach = -2 * special.ndtri(min(probability, 1 - probability) / 2) * scale
        low, high = (mode - reach).min(axis=0), (mode + reach).max(axis=0)
        guess = guess.clip(low, high)
        guess, before, after, low, high = map(
            self._response, (guess, guess - spread / 2, guess + spread / 2, low, high)
        )
        return Bracket(guess, after - before + 1e-300, low, high)
