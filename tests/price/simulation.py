"""Counts drawn from the models' own priors, written without the samplers' code."""

import numpy as np
from scipy import stats

from bmsbridge import price


def draw_from_prior(model, prior, n, rng):
    """The true values, and n counts that are not all equal."""
    while True:
        mu = rng.normal(prior.mu.mean, prior.mu.sd)
        if isinstance(prior.sigma, price.HalfT):
            sigma = prior.sigma.scale * abs(rng.standard_t(prior.sigma.df))
        else:
            sigma = np.sqrt(prior.sigma.scale / rng.gamma(prior.sigma.shape))
        if model == "poisson":
            theta = np.full(n, rng.normal(mu, sigma))
            truth = {"mean": np.exp(theta[0])}
        elif model == "prep":
            theta = rng.normal(mu, sigma, n)
            truth = {"mean": np.exp(mu + sigma**2 / 2), "mu": mu, "sigma": sigma}
        else:
            alpha = rng.gamma(prior.alpha.shape) / prior.alpha.rate
            weights = -np.diff(np.cumprod(np.r_[1, rng.beta(alpha, 1, 1000), 0]))
            atoms = rng.normal(mu, sigma, weights.size)
            theta = rng.choice(atoms, n, p=weights)
            truth = {"mean": weights @ np.exp(atoms), "mu": mu, "sigma": sigma, "alpha": alpha}
        counts = rng.poisson(np.exp(np.minimum(theta, 25)))
        # Selecting on the data alone leaves the posterior calibrated.
        if np.ptp(counts) > 0:
            return truth, counts


def calibration_p_values(model, prior, n, simulations, draws, seed):
    """Simulation-based calibration (Talts et al. 2018): is each true value's rank uniform?"""
    rng, ranks = np.random.default_rng(seed), {}
    for _ in range(simulations):
        truth, counts = draw_from_prior(model, prior, n, rng)
        options = {"chains": 2, "draws": draws, "seed": int(rng.integers(2**32))}
        drawn = price.fit_counts(counts, model, prior=prior, **options).draws
        for name, value in truth.items():
            below = (drawn[name] < value).sum() + rng.random()
            ranks.setdefault(name, []).append(below / (drawn[name].size + 1))
    return {
        name: stats.chisquare(np.histogram(values, 10, (0, 1))[0]).pvalue
        for name, values in ranks.items()
    }
