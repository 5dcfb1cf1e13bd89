"""The count samplers against exact sums, plain grids and their own priors."""

import functools
import math

import numpy as np
import pytest
from scipy import special, stats

from bmsbridge import price
from bmsbridge.price.counts import allocation, lognormal, reshaping
from tests.price.simulation import calibration_p_values

HALF_T = price.CountPrior(mu=price.Normal(1.5, 1), sigma=price.HalfT(4, 0.5))
INVERSE_GAMMA = price.CountPrior(mu=price.Normal(1.5, 1), sigma=price.InverseGamma(2, 0.5))


@pytest.mark.parametrize(
    ("model", "prior"),
    [("poisson", HALF_T), ("prep", HALF_T), ("mixture", HALF_T), ("mixture", INVERSE_GAMMA)],
)
@pytest.mark.long
def test_simulation_based_calibration(model, prior):
    p_values = calibration_p_values(model, prior, n=30, simulations=100, draws=150, seed=0)
    assert min(p_values.values()) > 0.001, p_values


def partitions(items):
    if not items:
        yield []
        return
    for rest in partitions(items[1:]):
        yield [[items[0]], *rest]
        for i in range(len(rest)):
            yield [*rest[:i], [items[0], *rest[i]], *rest[i + 1 :]]


@pytest.mark.parametrize("y", [[0, 0, 3, 9, 25], [5, 6, 6, 7, 8]], ids=["spread", "poisson-like"])
def test_mixture_matches_the_sum_over_all_partitions(y):
    y, z = np.array(y), np.linspace(-6, 6, 161)
    mu, sigma = np.linspace(-2.5, 5, 76)[:, None], np.arange(0.02, 5, 0.04)
    theta = mu[..., None] + sigma[:, None] * z
    kernel, alpha = special.softmax(-(z**2) / 2), np.arange(0.01, 50, 0.02)
    base = stats.norm.pdf(mu, 1.5, 1) * stats.t.pdf(sigma, 4, scale=0.5)
    rate, totals = np.exp(theta), np.zeros(6)

    @functools.cache
    def integrals(block):
        """A block's weight in a partition, and the mean of its θ."""
        terms = np.exp(y[list(block)].sum() * theta - len(block) * rate) + 1e-300
        mass = terms @ kernel
        return math.factorial(len(block) - 1) * mass, (terms * theta) @ kernel / mass

    for partition in partitions(list(range(y.size))):
        joint = base * math.prod(integrals(tuple(block))[0] for block in partition)
        k = len(partition)
        over_alpha = alpha ** (k + 1) * np.exp(-alpha / 2) / special.poch(alpha, y.size)
        latent = next(integrals(tuple(block))[1] for block in partition if 4 in block)
        means = [np.sum(joint * value) for value in (1, mu, sigma, k, latent)]
        totals += np.r_[np.multiply(means, over_alpha.sum()), joint.sum() * over_alpha @ alpha]
    fit = price.fit_counts(y, prior=HALF_T, draws=6000)
    exact = dict(
        zip(["mu", "sigma", "clusters", "latent", "alpha"], totals[1:] / totals[0], strict=True)
    )
    assert fit.latent_means().iloc[4] == pytest.approx(exact.pop("latent"), abs=0.015)
    for name, value in exact.items():
        error = fit.draws[name].std() / math.sqrt(fit.diagnostics().ess[name])
        assert fit.draws[name].mean() == pytest.approx(value, abs=4 * error), name


def test_reshaping_leaves_the_dirichlet_process_invariant():
    """With no data, G from the prior must still be from the prior after many moves."""
    rng, alpha, table = np.random.default_rng(0), 3.0, allocation.count_table(*np.zeros((2, 1)))
    changes, moved = [], 0
    for _ in range(1500):
        atoms = np.zeros((4, 400))
        atoms[0, :60] = rng.normal(1, 0.5, 60)
        atoms[1, :60] = -np.diff(np.cumprod(np.r_[1, rng.beta(alpha, 1, 59), 0]))
        before, work = atoms.copy(), np.array([[1e3], [0], [0]])
        reshaping.reshape(table, atoms, 60, 400.0, alpha, 1.0, 0.5, 1e-15, work, 300, rng)
        after, start = (
            np.array([(g[1] > 0.01).sum(), g[1] @ g[1], g[1] @ g[0] ** 2]) for g in (atoms, before)
        )
        changes.append(after - start)
        moved += after[0] != start[0]
    assert moved > 750
    assert stats.ttest_1samp(changes, 0).pvalue.min() > 0.001


def test_allocation_is_multinomial():
    values, ties = np.array([0.0, 3, 4, 5, 40]), np.array([1, 2, 50, 100_000, 7])
    theta, weight = np.array([-1, 1, 1.5, 3.6, 3.8]), np.array([0.1, 0.5, 0.3, 0.06, 0.04])
    share = weight * stats.poisson.pmf(values[:, None], np.exp(theta))
    share /= share.sum(axis=1, keepdims=True)
    table, rng, sums = allocation.count_table(values, ties), np.random.default_rng(0), []
    for _ in range(3000):
        atoms, (mixed, scratch, latent) = np.array([theta, weight] * 2), np.zeros((3, 5))
        floor, _ = allocation.mixture_likelihood(table, atoms, 5, mixed, scratch)
        occupied = allocation.allocate(table, atoms, 5, floor, mixed, scratch, latent, rng)
        assert atoms[2:, :occupied].sum(axis=1).tolist() == [ties.sum(), ties @ values]
        sums.append(latent)
    mean, variance = ties * (share @ theta), ties * (share @ theta**2 - (share @ theta) ** 2)
    assert np.all(np.abs(np.mean(sums, axis=0) - mean) < 4 * np.sqrt(variance / 3000))
    assert np.var(sums, axis=0) == pytest.approx(variance, rel=0.12)


@pytest.mark.parametrize(
    ("y", "mu", "sigma"),
    [(0, 0, 1), (0, -3, 10), (0, 13, 2), (0, -10, 1.1), (1, 0, 5), (3, 1, 0.3), (5000, 8, 0.7)],
)
def test_poisson_lognormal_matches_a_fine_sum(y, mu, sigma):
    z = np.linspace(-12, 12, 24001)
    weight, rate = special.softmax(-(z**2) / 2), np.exp(mu + sigma * z)
    joint = weight * stats.poisson.pmf(y, rate)
    arguments = np.array([[y], [mu], [sigma]], float)
    log_pmf, score, _ = lognormal.integrate(*arguments)[:, 0]
    assert (log_pmf, score) == pytest.approx(
        (np.log(joint.sum()), joint @ z / joint.sum()), abs=1e-4
    )
    assert lognormal.cdf(*arguments)[0, 0] == pytest.approx(
        weight @ special.pdtr(y, rate), abs=1e-5
    )


@pytest.mark.parametrize(
    "y",
    [
        np.r_[np.zeros(192), np.ones(8)],
        np.r_[np.zeros(5000), np.ones(30), 2, 2, 3],
        np.array([1, 5, 1000]),
        np.array([2950, 2980, 3010, 3020, 3100]),
    ],
    ids=["sparse", "rare", "three", "thousands"],
)
def test_prep_matches_a_plain_grid(y):
    fit = price.fit_counts(y, "prep", draws=10_000)
    draws, (values, ties) = fit.draws, np.unique(y, return_counts=True)
    mu = np.linspace(draws["mu"].min(), draws["mu"].max(), 150)[:, None]
    sigma = (np.arange(120) + 0.5) * draws["sigma"].max() / 120
    log_pmf, score, _ = lognormal.integrate(values, mu[..., None], sigma[:, None])
    mass = special.softmax(log_pmf @ ties + stats.norm.logpdf(mu, 0, 10) + stats.t.logpdf(sigma, 4))
    for name, grid in ("mu", mu), ("sigma", sigma):
        mean = np.sum(mass * grid)
        sd = np.sqrt(np.sum(mass * (grid - mean) ** 2))
        assert draws[name].mean() == pytest.approx(mean, abs=0.03 * sd)
        assert draws[name].std() == pytest.approx(sd, rel=0.05)
    latent = np.sum(mass * (mu + sigma * score[..., -1]))
    assert fit.latent_means().iloc[-1] == pytest.approx(latent, abs=0.01)


def test_fixed_effects_posterior_is_nearly_the_conjugate_gamma():
    y = np.random.default_rng(0).poisson(4, 50)
    exact = stats.gamma(y.sum(), scale=1 / 50)
    assert stats.kstest(price.fit_counts(y, "poisson").mean_draws(), exact.cdf).statistic < 0.015
