"""The prior p(α, μ, σ²) that the three count models share."""

from dataclasses import dataclass, fields

import numpy as np
from scipy import special

from bmsbridge import checks


class _Positive:
    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            checks.number(f"{type(self).__name__}'s {name}", value, 0, strict=True)


@dataclass(frozen=True)
class Normal:
    """A normal prior for μ, given by its mean and its SD (not its variance)."""

    mean: float
    sd: float

    def __post_init__(self) -> None:
        checks.number("Normal's mean", self.mean, -100, 100)
        checks.number("Normal's sd", self.sd, 0, strict=True)


@dataclass(frozen=True)
class Gamma(_Positive):
    """A gamma prior for α, with mean ``shape / rate``."""

    shape: float
    rate: float


@dataclass(frozen=True)
class HalfT(_Positive):
    """A half-t prior for σ. It allows σ near 0, and so counts that are barely overdispersed."""

    df: float
    scale: float

    def log_density(self, log_sigma: np.ndarray) -> np.ndarray:
        """Of ln σ, up to a constant."""
        ratio = np.exp(2 * log_sigma) / (self.df * self.scale**2)
        return log_sigma - (self.df + 1) / 2 * np.log1p(ratio)

    def quantile(self, probability: np.ndarray) -> np.ndarray:
        """Of σ."""
        return self.scale * special.stdtrit(self.df, (1 + probability) / 2)


@dataclass(frozen=True)
class InverseGamma(_Positive):
    """An inverse-gamma prior for σ², proportional to (σ²)^(−shape − 1) exp(−scale / σ²)."""

    shape: float
    scale: float

    def log_density(self, log_sigma: np.ndarray) -> np.ndarray:
        """Of ln σ, up to a constant."""
        return -2 * self.shape * log_sigma - self.scale * np.exp(-2 * log_sigma)

    def quantile(self, probability: np.ndarray) -> np.ndarray:
        """Of σ."""
        return np.sqrt(
            self.scale / np.maximum(special.gammainccinv(self.shape, probability), 1e-200)
        )


@dataclass(frozen=True, kw_only=True)
class CountPrior:
    """Independent priors for the parameters of eqs. 8 to 10.

    Parameters
    ----------
    mu : Normal
        For the centre of the log rates.
    sigma : HalfT or InverseGamma
        For their spread.
    alpha : Gamma
        For the Dirichlet process's precision. Only the mixture has one.
    """

    mu: Normal = Normal(0.0, 10.0)
    sigma: HalfT | InverseGamma = HalfT(4.0, 1.0)
    alpha: Gamma = Gamma(2.0, 0.5)

    def __post_init__(self) -> None:
        kinds = (Normal,), (HalfT, InverseGamma), (Gamma,)
        for field, allowed in zip(fields(self), kinds, strict=True):
            value = getattr(self, field.name)
            if not isinstance(value, allowed):
                names = " or ".join(f"price.{kind.__name__}(...)" for kind in allowed)
                raise TypeError(f"The prior for {field.name} must be {names}, not {value!r}.")

    def log_rate_mixture(self) -> tuple[np.ndarray, np.ndarray]:
        """SDs and weights of normals about ``mu.mean`` that make up the prior of one θ."""
        scores = np.linspace(-6, 6, 49)
        sigma = self.sigma.quantile(special.ndtr(scores))
        return np.hypot(self.mu.sd, sigma), special.softmax(-(scores**2) / 2)
