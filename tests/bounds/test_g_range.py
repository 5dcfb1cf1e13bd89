"""Bounds over θ and g, against brute force and against grids of separate fits."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import logit, softmax

import bmsbridge as bb
from bmsbridge.posterior import thinning
from tests.dependence.tables import simulate
from tests.oracles import brute_force, simulated

THETA = 0.05, 0.95


def fitted(table, **options):
    return bb.fit(table, "y", engine="native", **options)


def envelope(fit, result, g, points, theta=THETA):
    """The least lower and greatest upper bound among fits at separate values of g."""
    each = [result(fit.refit(g=one).cma(theta)) for one in np.geomspace(*g, points)]
    return np.min([one["lower"] for one in each], 0), np.max([one["upper"] for one in each], 0)


def assert_matches(found, expected, tolerance=1e-4):
    np.testing.assert_allclose([found["lower"], found["upper"]], expected, rtol=0, atol=tolerance)


@pytest.mark.parametrize(
    ("rows", "noise", "g"),
    [(38, 1.5, (38, 121)), (12, 0.5, (0.01, 1e7)), (2000, 6.0, (0.1, 2000)), (40, 0.01, (1, 1e6))],
)
@pytest.mark.long
def test_inclusion_and_means_match_brute_force_on_a_fine_grid(rows, noise, g):
    table = simulated(rows, 4, seed=rows, noise=noise, correlation=0.6)
    cma = fitted(table).cma(THETA, g=g)
    log_odds, means = np.linspace(*logit(THETA), 400)[:, None], []
    for one in np.geomspace(*g, 300):
        exact = brute_force(table.iloc[:, 1:], table["y"], one)
        weights = softmax(exact.log_ml + log_odds * exact.size, axis=1)
        means.append(weights @ np.hstack([exact.included, exact.mean]))
    found = pd.concat([cma.inclusion(), cma.coefficients()])
    assert_matches(found, (np.min(means, axis=(0, 1)), np.max(means, axis=(0, 1))))


def test_an_extreme_inside_the_range_is_found_and_its_prior_attains_it():
    fit = fitted(simulated(30, 5, noise=2.0))
    bounds = fit.cma(THETA, g=(0.1, 1000)).inclusion()
    assert bounds["g_at_upper"].between(0.2, 500).any()
    for name, row in bounds.iterrows():
        for side in "lower", "upper":
            bma = fit.refit(g=row[f"g_at_{side}"]).bma(row[f"theta_at_{side}"])
            assert bma.inclusion()["inclusion"][name] == pytest.approx(row[side], abs=2e-5)


TABLE = simulated(25, 4, noise=0.8, correlation=0.5)
NEW = TABLE.iloc[:3].assign(y=[0.0, 1.0, 12.0])
RESULTS = {
    "predict": lambda cma: cma.predict(NEW),
    "intercept": lambda cma: cma.intercept(),
    "size": lambda cma: cma.expected_size(),
    "sizes": lambda cma: cma.size_probabilities(),
    "models": lambda cma: cma.model_probabilities(None).sort_values("covariates"),
    "conditional": lambda cma: cma.coefficients(conditional=True),
    "sign": lambda cma: cma.sign_probability(conditional=True),
    "jointness": lambda cma: cma.jointness(),
    "coefficient_intervals": lambda cma: cma.coefficient_intervals(),
    "predict_interval": lambda cma: cma.predict_interval(NEW),
    "exceedance": lambda cma: cma.exceedance(NEW, 0.5),
    "log_score": lambda cma: cma.log_score(NEW),
    "density": lambda cma: cma.coefficient_density("x2", [0.1, 0.5]),
}


@pytest.fixture(scope="module")
def separate_fits():
    fit = fitted(TABLE)
    return fit.cma(THETA, g=(5, 200)), [fit.refit(g=g).cma() for g in np.geomspace(5, 200, 70)]


@pytest.mark.parametrize("name", RESULTS)
def test_every_result_matches_separate_fits(name, separate_fits):
    found, *each = map(RESULTS[name], [separate_fits[0], *separate_fits[1]])
    lower, upper = ([one[side] for one in each] for side in ("lower", "upper"))
    # That grid itself misses an interior extreme of an outlier's log score by about 1e-3.
    assert_matches(found, (np.min(lower, 0), np.max(upper, 0)), 2e-3 if "log" in name else 1e-4)
    assert np.all((found["g_at_upper"] >= 5) & (found["g_at_upper"] <= 200))


def test_an_interval_for_each_covariate_with_a_fit_from_bms():
    fit, box = bb.fit(TABLE, "y"), {"x1": (0.2, 0.4), "x3": 0.5}
    assert fit.engine == "bms"
    cma = fit.cma(box, g=(5, 200))
    for result in RESULTS["predict"], bb.CMA.inclusion:
        assert_matches(result(cma), envelope(fitted(TABLE), result, (5, 200), 70, box))
    assert cma.inclusion()["theta_at_upper"]["x1"]["x1"] == 0.4
    assert len(cma.model_probabilities(3)) == 3


@pytest.mark.parametrize("dependence", [{"groups": "site"}, {"time": "year"}])
def test_dependent_rows(dependence):
    table = simulate([6] * 5, rho=0.4, phi=0.3, effect=0.6)
    fit = fitted(table[["y", "a", "b", "c", *dependence.values()]], **dependence)

    def results(cma):
        parts = [cma.inclusion(), cma.predict(table[:2]), cma.predict_interval(table[:1])]
        parts += [cma.correlation(), cma.correlation_intervals()]
        if "groups" in dependence:
            parts += [cma.group_effects(), cma.group_effect_intervals()]
        return pd.concat(parts)

    assert_matches(results(fit.cma(g=("UIP", "RIC"))), envelope(fit, results, (9, 30), 13), 2e-4)


@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_other_families(family):
    table = simulated(60, 3)
    table["y"] = table["y"] > 0 if family == "binomial" else np.exp(table["y"] / 2).round()
    fit = bb.fit(table, "y", family=family)

    def results(cma):
        return pd.concat([cma.inclusion(), cma.predict(table[:2]), cma.predict_interval(table[:2])])

    # Each fit is itself an importance sample, good to a few thousandths.
    assert_matches(results(fit.cma(g=(9, 60))), envelope(fit, results, (9, 60), 7), 5e-3)


@pytest.mark.parametrize(("g", "reweighted"), [((60, 144), True), ((0.5, 60), False)])
def test_a_sampled_fit_is_within_its_errors(g, reweighted):
    table = simulated(60, 12, noise=1.2, correlation=0.5)
    cma = fitted(table, search="sample").cma(g=g)
    assert not cma.caveats()
    runs = {id(search.evidence.sample.included) for search in cma._priors.searches}
    assert (len(runs) == 1) == reweighted
    exact = fitted(table).cma(g=g)
    for result in bb.CMA.inclusion, RESULTS["jointness"], lambda cma: cma.predict(table[:5]):
        found, expected = result(cma), result(exact)
        for side in "lower", "upper":
            assert (abs(found[side] - expected[side]) < 5 * found[f"{side}_mc_error"] + 2e-3).all()


@pytest.mark.long
def test_lists_that_are_thinned_at_only_some_values_of_g(monkeypatch):
    table = simulated(150, 9, noise=0.3)
    exact = fitted(table).cma(g=(0.05, 150))
    expected = exact.predict_interval(table[:2]), exact.jointness()
    monkeypatch.setattr(thinning, "MOST_WHOLE_MODELS", 300)
    monkeypatch.setattr(thinning, "_DRAWS", 0)
    monkeypatch.setattr(thinning, "_FEWEST_DRAWS", 30)
    cma = fitted(table).cma(g=(0.05, 150))
    thinned = {layer.models.has_sure for layer in cma._averager.layers}
    assert thinned == {True, False}
    for found, whole in zip(
        (cma.predict_interval(table[:2]), cma.jointness()), expected, strict=True
    ):
        for side in "lower", "upper":
            assert (abs(found[side] - whole[side]) < 5 * found[f"{side}_mc_error"] + 0.02).all()


def test_words_central_prior_and_surface():
    fit = fitted(TABLE)
    cma = fit.cma(g=(50, 400))
    assert "over θ and g" in str(cma.summary())
    assert (fit.cma().over, fit.cma(0.5, g=(50, 400)).over) == ("θ", "g")
    assert not fit.cma(0.5, g=(50, 50)).varies
    assert cma.central().fit.g.value == 50
    assert fit.cma(g=(5, 400)).central().fit is fit
    there = fit.refit(g=123).bma(0.3).inclusion()["inclusion"]
    np.testing.assert_allclose(cma.inclusion_surface([0.3], [123]).loc[123, 0.3], there, atol=2e-5)


@pytest.mark.parametrize(
    ("own", "g", "message"),
    [
        ("hyper", (10, 100), "applies to a constant g"),
        ("EBL", (10, 100), "applies to a constant g"),
        ("UIP", (10, "ZS"), "must be constant"),
        ("UIP", 10, "must be a pair"),
        ("UIP", (100, 10), "out of order"),
        ("UIP", (0, 10), "strictly between"),
    ],
)
def test_refusals(own, g, message):
    with pytest.raises(ValueError, match=message):
        fitted(TABLE, g=own).cma(g=g)
