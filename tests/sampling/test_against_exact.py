"""Sampled tables against every model fitted on its own."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import logsumexp, softmax

from bmsbridge.engines.options import RunOptions
from bmsbridge.engines.sampling import driver, sample_models
from bmsbridge.evidence.record import jackknife_error
from bmsbridge.evidence.table import tabulate
from bmsbridge.families.gaussian.g import NO_DATA
from bmsbridge.families.gaussian.problem import fit_models
from tests.oracles import brute_force, problem_of, simulated

THETAS = np.array([0.01, 0.1, 0.5, 0.9, 0.99])


def data(rows, covariates, **options):
    table = simulated(rows, covariates, **options).to_numpy(copy=True)
    return table[:, 1:], table[:, 0]


def by_theta(table):
    """A row a θ of everything that a size table holds."""
    log_odds = np.log(THETAS / (1 - THETAS))
    log_weights = table.log_evidence + np.outer(log_odds, range(len(table.log_evidence)))
    values = np.column_stack([table.inclusion, table.mean, table.mean_square, table.nuisance])
    averages = softmax(log_weights, axis=1) @ values
    return np.column_stack([averages, logsumexp(log_weights, axis=1)])


def exact_table(problem):
    models = fit_models(problem, problem.space.all_models())
    return tabulate(models, models.log_weight)


def misses_and_errors(evidence, exact):
    errors = jackknife_error(np.array([by_theta(one) for one in evidence.sampling.replicates]))
    return np.abs(by_theta(evidence.table) - by_theta(exact)), errors


def assert_agrees(problem, evidence, inclusion_within):
    exact = exact_table(problem)
    misses, errors = misses_and_errors(evidence, exact)
    assert evidence.sampling.converged
    assert misses[:, : problem.space.n_terms].max() < inclusion_within
    # Models too rare to be drawn can move an average by a little that no error shows.
    unseen = 2e-3 * np.abs(by_theta(exact)).max(axis=0) + 1e-6
    unseen[-1] = 2e-3
    assert (misses <= 6 * errors + unseen).all()
    assert np.isfinite(fit_models(problem, evidence.sample.included).log_weight).all()
    assert problem.space.allows(evidence.sample.included).all()


def heredity(**rules):
    requires = np.zeros((10, 10), dtype=bool)
    requires[[6, 6, 7, 7, 9, 9, 9, 9], [2, 3, 0, 4, 6, 2, 3, 5]] = True
    return problem_of(*data(40, 10), requires=requires, **rules)


def dependent_columns():
    x, y = data(30, 10)
    x[:, 4], x[:, 6], x[:, 9] = x[:, 0], x[:, 1] - x[:, 2], 1.0
    return problem_of(x, y)


def repeated_rows():
    x, y = data(7, 12)
    rows = [0, 1, 2, 3, 4, 5, 6, 0, 1, 2, 3, 3]
    return problem_of(x[rows], y[rows])


def nearly_dependent(g, gap, noise):
    x, _ = data(2000, 10, correlation=0.5)
    rng = np.random.default_rng(5)
    x[:, [5, 6]] = x[:, [0, 2]] + gap * rng.normal(size=(2000, 2))
    return problem_of(x, x[:, 0] + x[:, 1] + noise * rng.normal(size=2000), g)


def only_useful_together():
    x, y = data(200, 12)
    x[:, 3] = x[:, 2] + 0.01 * x[:, 3]
    x[:, 6] = x[:, 4] + x[:, 5] + 0.01 * x[:, 6]
    return problem_of(x, y + 60 * (x[:, 3] - x[:, 2]) + 40 * (x[:, 6] - x[:, 4] - x[:, 5]))


PROBLEMS = {
    **{
        g: lambda g=g: problem_of(*data(40, 11, correlation=0.8), g)
        for g in ["UIP", "BRIC", "EBL", "hyper=3", "ZS"]
    },
    "one term": lambda: problem_of(*data(20, 1, noise=3)),
    "two terms": lambda: problem_of(*data(20, 2, noise=3)),
    "groups": lambda: problem_of(*data(40, 16), always=2, widths=[1, 3, 1, 4, 2, 1, 1, 1]),
    "groups at the cap": lambda: problem_of(*data(12, 17), widths=[5, 1, 3, 1, 4, 1, 1, 1]),
    "heredity": heredity,
    "size cap": lambda: problem_of(*data(40, 12), max_size=3),
    "dilution": lambda: problem_of(*data(40, 10, correlation=0.7), always=1, dilution=0.5),
    "term weights": lambda: problem_of(*data(40, 10), term_log_weights=np.linspace(-6, 6, 10)),
    "more columns than rows": lambda: problem_of(*data(11, 14)),
    "dependent columns": dependent_columns,
    "repeated rows": repeated_rows,
    "correlation 0.9999": lambda: problem_of(*data(500, 10, correlation=0.9999, noise=0.02)),
    "nearly dependent": lambda: nearly_dependent("UIP", 1e-7, 1),
    "nearly perfect": lambda: nearly_dependent("hyper", 1e-7, 3e-6),
    "only useful together": only_useful_together,
}


@pytest.mark.parametrize("name", PROBLEMS)
def test_table_agrees_with_the_complete_list(name):
    problem = PROBLEMS[name]()
    # At 0.005, a few seeds in a hundred never draw a rare model that matters at the cap.
    tolerance = 0.001 if name == "groups at the cap" else 0.005
    assert_agrees(problem, sample_models(problem, RunOptions(tolerance=tolerance)), 0.02)


@pytest.mark.parametrize("g", ["UIP", "hyper=3"])
@pytest.mark.parametrize("gap", [1, 1e-7], ids=["distinct", "nearly equal columns in a group"])
def test_terms_too_rare_to_be_drawn_get_their_coefficients_given_inclusion(g, gap):
    x, y = data(3000, 16)
    x[:, 15] = x[:, 14] + gap * x[:, 15]
    problem = problem_of(x, y, g, always=1, widths=[1] * 8 + [3, 4])
    term_of_column = np.repeat(np.arange(10), problem.space.term_widths)

    def given_inclusion(table):
        inclusion, mean, square, _ = np.split(by_theta(table), [10, 26, 42], axis=1)
        chance = inclusion[:, term_of_column]
        return chance, mean[:, 1:] / chance, square[:, 1:] / chance

    evidence = sample_models(problem, RunOptions())
    _, found_mean, found_square = given_inclusion(evidence.table)
    chance, mean, square = given_inclusion(exact_table(problem))
    misses, rare = np.abs(found_mean - mean), chance < 1e-4
    assert chance.min() * evidence.sampling.draws < 0.1
    assert (misses < 0.01 * np.sqrt(square - mean**2))[rare].all()
    np.testing.assert_allclose(found_square[rare], square[rare], rtol=0.01)
    # The other terms have their own draws, and the errors that come with those.
    replicates = np.array([given_inclusion(one)[1] for one in evidence.sampling.replicates])
    assert np.mean((misses <= 3 * jackknife_error(replicates))[~rare]) > 0.8


@pytest.mark.parametrize("name", ["heredity", "groups at the cap", "dependent columns", "dilution"])
def test_no_data_gives_the_prior_mass_of_every_size(name):
    problem = replace(PROBLEMS[name](), g=NO_DATA)
    evidence = sample_models(problem, RunOptions(tolerance=0.005, theta_range=(0, 1)))
    assert evidence.sampling.theta_range == (0, 1)
    exact = exact_table(problem).log_evidence
    np.testing.assert_allclose(evidence.table.log_evidence, exact, atol=0.08)


def test_default_settings_match_brute_force_on_raw_data():
    x, y = data(30, 10, correlation=0.6)
    truth = brute_force(x, y, g=30)
    found = by_theta(sample_models(problem_of(x, y), RunOptions()).table)
    for row, theta in zip(found, THETAS, strict=True):
        np.testing.assert_allclose(row[:10], truth.probabilities(theta) @ truth.included, atol=0.01)


@pytest.mark.long
def test_two_errors_cover_the_exact_value_about_95_times_in_100():
    problem = problem_of(*data(30, 13, correlation=0.7))
    exact = exact_table(problem)
    runs = [sample_models(problem, RunOptions(seed=seed, tolerance=0.01)) for seed in range(25)]
    covered = [
        misses <= 2 * errors for misses, errors in (misses_and_errors(r, exact) for r in runs)
    ]
    assert 0.9 < np.mean(covered) < 0.98
    assert np.mean(covered, axis=(0, 2)).min() > 0.85  # at each θ, the extreme ones too


def test_chains_led_through_the_sizes_are_as_accurate(monkeypatch):
    monkeypatch.setattr(driver, "_FEWEST_VISITORS", np.inf)
    monkeypatch.setattr(driver, "_DRAWS_TO_TRAVEL", 0)
    problem = problem_of(*data(14, 15, correlation=0.5))
    assert_agrees(problem, sample_models(problem, RunOptions(draws=60_000, tolerance=0.01)), 0.02)


def test_bms_sampler_agrees_with_the_complete_list_under_heredity_and_a_cap(monkeypatch):
    monkeypatch.setattr(driver, "_BURN_IN", 256)
    problem = heredity(max_size=5)
    evidence = sample_models(problem, RunOptions(tolerance=0.03), in_bms=True)
    assert evidence.engine == "bms"
    assert_agrees(problem, evidence, 0.1)
