"""Spaces far too large to list, in the special cases where the answer is known."""

import math
from dataclasses import replace

import numpy as np
from scipy.special import comb, gammaln, logit, logsumexp, softmax

from bmsbridge.engines.options import RunOptions
from bmsbridge.engines.sampling import driver, sample_models
from bmsbridge.engines.sampling.effort import posteriors
from bmsbridge.engines.sampling.ensemble import Ensemble
from bmsbridge.evidence.record import jackknife_error
from bmsbridge.families.gaussian.g import NO_DATA
from bmsbridge.families.gaussian.problem import fit_models
from tests.oracles import problem_of
from tests.sampling.test_against_exact import THETAS, by_theta, data, exact_table


def orthogonal(rows, covariates):
    rng = np.random.default_rng(2)
    x = rng.normal(size=(rows, covariates))
    x = np.linalg.qr(x - x.mean(axis=0))[0]
    y = x @ np.geomspace(25, 0.01, covariates) + rng.normal(size=rows)
    return x, (y - y.mean()) / np.linalg.norm(y - y.mean())


def orthogonal_posterior(x, y, theta):
    """Inclusion and ln Σ L_j·odds^j under UIP. Given the error precision, terms are independent."""
    g, half = len(y), (len(y) - 1) / 2
    log_precision, step = np.linspace(0, 14, 20_001, retstep=True)
    precision = np.exp(log_precision)
    log_odds = np.outer(precision, g / (1 + g) * (y @ x) ** 2)
    log_odds += np.log(theta / (1 - theta)) - np.log1p(g) / 2
    log_density = half * log_precision - precision + np.logaddexp(0, log_odds).sum(axis=1)
    inclusion = softmax(log_density) @ (1 / (1 + np.exp(-log_odds)))
    return inclusion, logsumexp(log_density) + np.log(step) - gammaln(half)


def test_orthogonal_design_matches_its_closed_form_on_the_absolute_scale():
    x, y = orthogonal(400, 100)
    evidence = sample_models(problem_of(x, y), RunOptions(tolerance=0.01))
    assert evidence.sampling.converged
    assert evidence.table.log_evidence[0] == -np.inf  # so the scale cannot come from size 0
    errors = jackknife_error(np.array([by_theta(one) for one in evidence.sampling.replicates]))
    for found, error, theta in zip(by_theta(evidence.table), errors, THETAS, strict=True):
        inclusion, log_total = orthogonal_posterior(x, y, theta)
        np.testing.assert_allclose(found[:100], inclusion, atol=0.02)
        assert abs(found[-1] - log_total) < 4 * error[-1] < 1.5


def test_a_total_and_its_forty_parts_trade_places_as_their_closed_form_says():
    """The parts are exchangeable, so a model's weight depends on two counts alone."""
    basis = orthogonal(600, 42)[0]
    parts, signal = basis[:, :40], basis[:, :40].sum(axis=1)
    x, y = np.column_stack([signal + 0.75 * basis[:, 40], parts]), signal + 1.05 * basis[:, 41]
    problem, log_odds = problem_of(x, y), np.linspace(-3, 3, 61)
    total, count = np.divmod(np.arange(82), 41)
    kinds = fit_models(problem, np.column_stack([total == 1, np.arange(40) < count[:, None]]))
    log_weights = kinds.log_weight + np.log(comb(40, count)) + np.outer(log_odds, kinds.size)
    exact = softmax(log_weights, axis=1) @ np.column_stack([total, *[count / 40] * 40])
    assert np.ptp(exact[:, 1]) > 0.9
    evidence = sample_models(problem, RunOptions(tolerance=0.005))
    assert evidence.sampling.converged
    found = posteriors(evidence.table.log_evidence, log_odds) @ evidence.table.inclusion
    np.testing.assert_allclose(found, exact, atol=0.02)


def test_chains_fenced_out_of_large_sizes_are_as_accurate(monkeypatch):
    monkeypatch.setattr(driver, "_STRAYING", -1)
    x, y = orthogonal(400, 60)
    evidence = sample_models(problem_of(x, y), RunOptions(theta_range=(0.05, 0.05)))
    sample, table = evidence.sample, evidence.table
    assert evidence.sampling.converged
    assert len(np.unique(sample.batch[sample.included.sum(axis=1) > 50])) <= driver._SCOUTS
    found = posteriors(table.log_evidence, logit([0.05]))[0] @ table.inclusion
    np.testing.assert_allclose(found, orthogonal_posterior(x, y, 0.05)[0], atol=0.01)


def test_second_mode_at_the_cap_is_found():
    problem = problem_of(*data(10, 20, noise=0.1), g=1e4)
    evidence = sample_models(problem, RunOptions(tolerance=0.02, theta_range=(0.65, 0.65)))
    tilt = np.log(0.65 / 0.35) * np.arange(21)
    exact = softmax(exact_table(problem).log_evidence + tilt)
    assert min(exact[2], exact[7]) > 1.5 * exact[4]
    np.testing.assert_allclose(softmax(evidence.table.log_evidence + tilt), exact, atol=0.06)


def test_no_data_counts_the_models_of_each_size():
    problem = replace(problem_of(*data(15, 120)), g=NO_DATA)
    evidence = sample_models(problem, RunOptions(draws=2000, theta_range=(0, 1)))
    counts = [math.log(math.comb(120, size)) for size in range(13)]
    np.testing.assert_allclose(evidence.table.log_evidence[:13], counts, atol=1e-9)
    assert (evidence.table.log_evidence[13:] == -np.inf).all()


def test_a_run_that_hits_the_work_limit_says_so_and_still_covers_the_range(monkeypatch):
    monkeypatch.setattr(Ensemble, "most_work", 7e8)
    sampling = sample_models(problem_of(*data(40, 80), "BRIC"), RunOptions()).sampling
    assert not sampling.converged
    assert sampling.worst_error > sampling.tolerance
    assert sampling.theta_range[0] <= 0.01 and sampling.theta_range[1] >= 0.99
