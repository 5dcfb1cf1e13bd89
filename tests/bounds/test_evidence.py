"""Inclusion Bayes factors, `any_of` and `all_of`, against brute force."""

import itertools

import numpy as np
import pytest
from scipy.special import logit, logsumexp, softmax

import bmsbridge as bb
from bmsbridge.bounds import odds
from tests.dependence.tables import simulate
from tests.oracles import brute_force, simulated

TABLE = simulated(30, 5, noise=1.0, correlation=0.6)
X, Y = TABLE.iloc[:, 1:], TABLE["y"]


def factors(exact, log_prior):
    """(priors, k), from a row of the models' log prior weights for each prior."""

    def log_odds(weights):
        inside, outside = (
            logsumexp(weights[:, :, None], axis=1, b=side)
            for side in (exact.included, ~exact.included)
        )
        return inside - outside

    return np.exp(log_odds(log_prior + exact.log_ml) - log_odds(log_prior))


def binomial(exact, thetas):
    return logit(np.atleast_1d(thetas))[:, None] * exact.size


def assert_bounds(found, expected, rtol):
    ends = [expected.min(axis=0), expected.max(axis=0)]
    np.testing.assert_allclose([found["lower"], found["upper"]], ends, rtol=rtol)


@pytest.mark.parametrize("listed", [2**16, 0])
@pytest.mark.parametrize("rules", [{}, {"max_size": 2}, {"dilution": 1.0}])
def test_factors_divide_by_the_true_prior_odds(rules, listed, monkeypatch):
    monkeypatch.setattr(odds, "_MOST_LISTED", listed)
    fit = bb.fit(TABLE, "y", engine="native", **rules)
    exact = brute_force(X, Y, 30, legal=lambda chosen: sum(chosen) <= rules.get("max_size", 5))
    determinants = [np.linalg.slogdet(X.loc[:, one].corr())[1] for one in exact.included]
    weights = rules.get("dilution", 0) * np.array(determinants)
    one = fit.bma(0.3).evidence()
    log_prior = binomial(exact, 0.3) + weights
    np.testing.assert_allclose(one["bayes_factor"], factors(exact, log_prior)[0], rtol=1e-8)
    np.testing.assert_allclose(one["prior"], softmax(log_prior[0]) @ exact.included, rtol=1e-8)
    everywhere = factors(exact, binomial(exact, np.linspace(0.05, 0.95, 2001)) + weights)
    assert_bounds(fit.cma().evidence(), everywhere, 1e-5)


def test_heredity_an_interval_for_each_and_a_covariate_that_is_always_in():
    fit = bb.fit(TABLE, "y ~ x1 * x2 + x3", always="x3", engine="native")
    x = X[["x1", "x2", "x3"]].assign(both=X["x1"] * X["x2"])
    exact = brute_force(x, Y, 30, always=[2], legal=lambda c: (c[0] and c[1]) or not c[2])
    corners = logit(list(itertools.product([0.2, 0.7], repeat=3)))
    found = fit.cma({}, default_theta=(0.2, 0.7)).evidence()
    assert_bounds(found.drop("x3"), factors(exact, corners @ exact.included.T), 1e-8)
    assert np.isnan(found.loc["x3", "bayes_factor"])
    assert found.loc["x3", "prior"] == 1
    own = fit.bma({"x1": 0.2, "x2": 0.7, "x1:x2": 0.2}).evidence()["bayes_factor"].drop("x3")
    np.testing.assert_allclose(own, factors(exact, corners[[2]] @ exact.included.T)[0], rtol=1e-8)


def test_a_huge_factor_keeps_its_digits_over_a_range_of_g():
    table = simulated(200, 3, noise=0.8)
    found = bb.fit(table, "y", engine="native").cma(g=(9, 200)).evidence()
    each = [brute_force(table.iloc[:, 1:], table["y"], g) for g in np.geomspace(9, 200, 60)]
    thetas = np.linspace(0.05, 0.95, 61)
    assert_bounds(found, np.vstack([factors(one, binomial(one, thetas)) for one in each]), 1e-3)
    assert found.loc["x1", "lower"] > 1e20
    assert found["evidence"].tolist()[:2] == ["strongly for"] * 2


def test_rivals_are_each_doubtful_but_needed_together():
    table = simulated(40, 4, noise=0.7)
    table["twin"] = table["x1"] + 0.02 * table.pop("x4")
    fit, rivals = bb.fit(table, "y", engine="native"), ["x1", "twin"]
    exact = brute_force(table.iloc[:, 1:], table["y"], 40)
    weights = np.array([exact.probabilities(theta) for theta in np.linspace(0.05, 0.95, 901)])
    cma, pair = fit.cma(), exact.included[:, [0, 3]]
    assert_bounds(cma.any_of(rivals), weights @ pair.any(axis=1), 1e-6)
    assert_bounds(cma.all_of(rivals), weights @ pair.all(axis=1), 1e-6)
    assert cma.any_of(rivals)["lower"] > 0.999 > 0.6 > cma.inclusion()["lower"][rivals].max()
    assert fit.bma().all_of(rivals)["probability"] == pytest.approx(weights[450] @ pair.all(axis=1))
    assert fit.cma(g=(16, 40)).all_of(rivals)["upper"] > cma.all_of(rivals)["upper"]
    with pytest.raises(ValueError, match="at least one"):
        cma.any_of([])
    with pytest.raises(ValueError, match="Did you mean 'twin'"):
        cma.any_of(["twins"])


@pytest.mark.long
def test_a_sampled_fit_carries_errors():
    table = simulated(40, 9, noise=1.6, correlation=0.5)
    exact, sampled = (
        bb.fit(table, "y", engine="native", search=how).cma(g=(40, 81))
        for how in ("enumerate", "sample")
    )
    for result in bb.CMA.evidence, lambda cma: cma.any_of(["x2", "x3", "x4"]):
        found, expected = result(sampled), result(exact)
        for side in "lower", "upper":
            assert np.all(abs(found[side] - expected[side]) < 5 * found[f"{side}_mc_error"] + 1e-6)
            assert np.all(found[f"{side}_mc_error"] < 0.1 * expected[side])


@pytest.mark.parametrize("options", [{"groups": "site"}, {"family": "binomial"}])
def test_other_families(options):
    table = simulate([8] * 5, rho=0.3)
    table["y"] = table["y"] > 50 if "family" in options else table["y"]
    fit = bb.fit(table, "y ~ a + b + c", engine="native", **options)
    bma, models = fit.bma(0.2), fit.bma(0.2).model_probabilities(None)
    inclusion = bma.inclusion()["inclusion"]
    np.testing.assert_allclose(bma.evidence()["bayes_factor"], 4 * inclusion / (1 - inclusion))
    either = [bool({"a", "c"} & set(names)) for names in models["covariates"]]
    assert bma.any_of(["a", "c"])["probability"] == pytest.approx(models["probability"] @ either)
