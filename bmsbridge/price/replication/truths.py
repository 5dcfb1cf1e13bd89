"""The distributions that the count experiments draw from, and the prior that they fit with.

The talk gives none of these numbers. The prior and `NORMAL` were inferred from its learning-rate
tables; the rest are reconstructions from its descriptions.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from bmsbridge.price.counts.fit import CountFit, fit_counts
from bmsbridge.price.counts.predictive import CountPredictive
from bmsbridge.price.counts.priors import CountPrior, InverseGamma

PRIOR = CountPrior(sigma=InverseGamma(2, 0.5))
LABELS = {"prep": "PREP", "mixture": "PDPMM"}


@dataclass(frozen=True)
class Truth:
    """A mixture of normals for the log rates."""

    shape: str
    means: tuple[float, ...]
    sds: tuple[float, ...]
    weights: tuple[float, ...]

    def counts(self, n: int, rng: np.random.Generator) -> np.ndarray:
        part = rng.choice(len(self.weights), n, p=self.weights)
        return rng.poisson(np.exp(rng.normal(np.take(self.means, part), np.take(self.sds, part))))

    def cdf(self, theta: np.ndarray) -> np.ndarray:
        return special.ndtr((theta[:, None] - self.means) / self.sds) @ self.weights

    def pdf(self, theta: np.ndarray) -> np.ndarray:
        kernels = np.exp(-(((theta[:, None] - self.means) / self.sds) ** 2) / 2)
        return kernels / self.sds @ self.weights / np.sqrt(2 * np.pi)

    def predictive(self) -> CountPredictive:
        return CountPredictive(self.means, self.sds, self.weights)


NORMAL = Truth("Gaussian", (2.0,), (0.65,), (1.0,))
_BIMODAL = Truth("bimodal", (2.0, 4.0), (0.3, 0.3), (0.5, 0.5))
TRIALS = {
    "D1": {"C": NORMAL, "T": Truth("Gaussian", (2.8,), (0.5,), (1.0,))},
    "D2": {
        "C": Truth("skewed", (1.3, 2.0, 3.1), (0.25, 0.45, 0.7), (0.55, 0.3, 0.15)),
        "T": _BIMODAL,
    },
    "D3": {"C": NORMAL, "T": _BIMODAL},
}
# Rates low enough for Poisson noise to hide the two modes.
PITFALL = Truth("bimodal", (0.0, 1.5), (0.25, 0.25), (0.5, 0.5))


def fit_both(counts: np.ndarray, rng: np.random.Generator) -> dict[str, CountFit]:
    seed = int(rng.integers(2**63))
    return {
        model: fit_counts(counts, model, prior=PRIOR, seed=seed, progress=False) for model in LABELS
    }


def total_variation(first: CountPredictive, second: CountPredictive) -> float:
    counts = np.arange(1000)
    return float(np.abs(first.pmf(counts) - second.pmf(counts)).sum() / 2)
