"""Each model's weight and moments, against importance sampling, R and published values."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit

import bmsbridge as bb
from tests.glm.oracles import Oracle, fitted, frame, probabilities, table
from tests.live_bms import r_eval

THETAS = 0.1, 0.3, 0.5, 0.7, 0.9


@pytest.mark.parametrize(
    ("case", "k"),
    [
        ("moderate", 4),
        ("separated", 4),
        ("rare", 4),
        ("empty level", 3),
        ("sparse counts", 4),
        ("dispersed", 3),
        ("not dispersed", 3),
        ("pairs", 2),
        ("grouped counts", 2),
        ("grouped dispersed", 2),
    ],
)
@pytest.mark.long
def test_default_weights_match_importance_sampling(case, k):
    family, x, y, more = table(case, k=k)
    oracle, fit = Oracle(family, x, y, **more), fitted(family, x, y, **more)
    truth = oracle.log_marginals(2**10 if "groups" in more else 2**12)
    for theta in THETAS:
        expected = probabilities(oracle.models, truth, theta) @ oracle.models
        np.testing.assert_allclose(fit.bma(theta).inclusion()["inclusion"], expected, atol=0.015)
    assert fit.models()["log_marginal_likelihood"].max() == pytest.approx(truth.max(), abs=0.05)


@pytest.mark.parametrize("case", ["separated", "rare", "empty level"])
def test_the_few_first_draws_of_a_long_table_notice_a_skewed_posterior(case, monkeypatch):
    monkeypatch.setattr("bmsbridge.families.glm.refinement._LITTLE_WORK", 0)
    monkeypatch.setattr("bmsbridge.families.glm.refinement._MANY_ROWS", 0)
    test_default_weights_match_importance_sampling(case, 3)


@pytest.mark.parametrize("case", ["separated", "rare", "dispersed"])
def test_a_regression_corrects_the_models_that_are_not_integrated(case, monkeypatch):
    problem = table(case, seed=1, k=9)[:3]
    fit = fitted(*problem)
    monkeypatch.setattr("bmsbridge.families.glm.refinement._FEW_MODELS", 2**9)
    whole = fitted(*problem)
    for theta in THETAS:
        found, expected = fit.bma(theta).coefficients(), whole.bma(theta).coefficients()
        np.testing.assert_allclose(found["inclusion"], expected["inclusion"], atol=0.015)
        assert (abs(found["mean"] - expected["mean"]) < 0.1 * expected["sd"]).all()


def cone(k):
    """Each covariate predicts a pair of rows of its own, so that given the intercept the posterior
    is a product of near half normals. Two more rows hold the intercept."""
    x = np.vstack([np.eye(k), -np.eye(k), np.zeros((2, k))])
    y = np.r_[np.ones(k), np.zeros(k), 1, 0]
    return x, y, {"always": [f"x{column}" for column in range(1, k)]}


def test_many_separated_covariates_match_quadrature():
    x, y, always = cone(k := 40)
    sd, intercept = np.sqrt(len(y) / 0.5), np.linspace(-10, 10, 401)[:, None]
    slope = np.linspace(-8 * sd, 8 * sd, 4001)
    pair = stats.norm.pdf(slope, scale=sd) * expit(slope + intercept) * expit(slope - intercept)
    mass, empty = np.trapezoid(pair, slope), (expit(intercept) * expit(-intercept))[:, 0]
    truth = [np.log(0.05 * (mass**j * empty ** (k + 1 - j)).sum()) for j in (k, k - 1)]
    mean = np.average(np.trapezoid(pair * slope, slope) / mass, weights=mass**k * empty)

    fit = fitted("binomial", x, y, **always)
    np.testing.assert_allclose(fit.models()["log_marginal_likelihood"], truth, atol=0.1)
    np.testing.assert_allclose(fit.best().coefficients()["mean"], mean, rtol=0.06)
    assert not fit.bma().caveats()


def test_integrals_that_stay_inaccurate_withhold_the_verdict(monkeypatch):
    monkeypatch.setattr("bmsbridge.families.glm.bridging._ROUNDS", (8, 16))
    x, y, always = cone(40)
    cma = fitted("binomial", x, y, **always).cma()
    assert "standard error of up to" in cma.caveats()[0]
    assert cma.verdicts()["verdict"]["x0"] == "no verdict"


def test_models_fitted_after_the_search_agree_with_it():
    family, x, y, _ = table("separated", k=9)
    whole, capped = (fitted(family, x, y, max_size=most).search.family for most in (9, 7))
    models = whole.catalogue.fits.take(whole.catalogue.fits.size == 8)
    later, rough = capped.fit(models.included), whole.scales.laplace(models.included, 1)
    errors = later.log_bayes_factor, rough.log_marginal + whole.scales.shift
    left, before = np.abs(errors - models.log_bayes_factor).mean(axis=1)
    assert left < 0.15 < before / 2


def test_reference_values_for_pima():
    pima = bb.datasets.load("pima")
    default = [0.436, 1.000, 0.086, 0.145, 0.660, 0.846, 0.688]
    from_bas = [0.426105, 0.999992, 0.070733, 0.126469, 0.616992, 0.810519, 0.671845]
    fit = bb.fit(pima, "type")
    assert fit.family == "binomial"
    assert "for the event 'Yes' against 'No'" in fit.describe()[0]
    np.testing.assert_allclose(fit.bma().inclusion()["inclusion"], default, atol=0.003)
    np.testing.assert_allclose(
        fit.refit(g="BIC").bma().inclusion()["inclusion"], from_bas, atol=1e-5
    )


def test_reference_values_for_insurance():
    claims = bb.datasets.load("insurance")
    data = pd.get_dummies(claims["District"], prefix="District", drop_first=True).assign(
        Group=pd.factorize(claims["Group"])[0],
        Age=pd.factorize(claims["Age"])[0],
        Claims=claims["Claims"],
        Holders=claims["Holders"],
    )
    for g, expected, tolerance in [
        ("UIP", [0.119, 0.130, 0.987, 1, 1], 0.003),
        ("BIC", [0.119189, 0.130103, 0.989330, 1, 1], 1e-5),
    ]:
        fit = bb.fit(data, "Claims ~ . + offset(log(Holders))", family="poisson", g=g)
        np.testing.assert_allclose(fit.bma().inclusion()["inclusion"], expected, atol=tolerance)


@pytest.mark.parametrize(
    ("case", "call"),
    [
        ("moderate", "glm(y ~ ., binomial, d)"),
        ("dispersed", "MASS::glm.nb(y ~ ., d, control = glm.control(1e-12, 100))"),
    ],
)
def test_aicc_and_estimates_match_r(case, call):
    family, x, y, _ = table(case, k=3)
    one = fitted(family, x, y, g="AICc", always=["x0", "x1", "x2"])
    code = f"m <- {call}; c(AIC(m), attr(logLik(m), 'df'), coef(m), sqrt(diag(vcov(m))))"
    aic, count, intercept, *rest = r_eval(code, d=frame(x, 1.0 * y))
    aicc = aic + 2 * count * (count + 1) / (len(y) - count - 1)
    assert one.models()["log_marginal_likelihood"][0] == pytest.approx(-aicc / 2, abs=1e-5)
    found = one.bma().coefficients()
    np.testing.assert_allclose(found["mean"], rest[:3], rtol=1e-4, atol=1e-5)
    assert one.bma().intercept()["mean"] == pytest.approx(intercept, abs=1e-4)
    if family == "binomial":
        np.testing.assert_allclose(found["sd"], rest[4:], rtol=1e-3)


def test_a_dispersion_of_zero_under_bic_costs_one_parameter():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(60, 3))
    y = rng.binomial(4000, 0.5 + 0.002 * x[:, 0])
    poisson, dispersed = (
        fitted(f, x, y, g="BIC").models() for f in ("poisson", "negative-binomial")
    )
    gap = poisson["log_marginal_likelihood"] - dispersed["log_marginal_likelihood"]
    np.testing.assert_allclose(gap, np.log(60) / 2, atol=1e-3)


def test_grouped_and_ungrouped_trials_give_one_answer():
    rng = np.random.default_rng(3)
    doses = pd.DataFrame(rng.normal(size=(7, 5)), columns=list("abcde"))
    doses["n"] = [9, 4, 12, 0, 7, 10, 6]
    doses["y"] = rng.binomial(doses["n"], 1 / (1 + np.exp(-doses["a"])))
    rows = doses.loc[doses.index.repeat(doses["n"])]
    rows = rows.assign(y=rows.groupby(level=0).cumcount() < rows["y"]).drop(columns="n")
    grouped, single = bb.fit(doses, "y", trials="n"), bb.fit(rows, "y")
    assert grouped.g == single.g
    pd.testing.assert_frame_equal(
        grouped.bma().coefficients(), single.bma().coefficients(), atol=1e-7
    )
    pd.testing.assert_series_equal(grouped.bma().predict(doses), single.bma().predict(doses))


def test_rules_on_the_models_reweigh_the_same_fits():
    rng = np.random.default_rng(5)
    data = pd.DataFrame(rng.normal(size=(90, 3)), columns=list("abc"))
    data["c"] += data["a"]
    data["f"], data["y"] = rng.choice(list("pqr"), 90), rng.poisson(np.exp(0.4 * data["a"]))
    x = np.column_stack(
        [data[list("abc")], data["f"] == "q", data["f"] == "r", data["a"] * data["b"]]
    )
    oracle, options = Oracle("poisson", x, data["y"]), {"always": "c", "max_size": 4}
    fit = bb.fit(data, "y ~ a * b + c + f", family="poisson", **options)
    legal = np.array([m for m in oracle.models if m[2] and m[3] == m[4] and m[5] <= m[0] * m[1]])
    legal = legal[legal.sum(axis=1) - legal[:, 3] <= 4]
    logs = np.array([oracle.draws(model, 2**10)[0] for model in legal])
    terms = legal[:, [0, 1, 2, 3, 5]]
    assert len(fit.models()) == len(legal)
    expected = probabilities(terms, logs, 0.7) @ terms
    np.testing.assert_allclose(fit.bma(0.7).inclusion()["inclusion"], expected, atol=0.015)

    plain = bb.fit(data, "y", list("abc"), family="poisson")
    before, after = (
        one.bma().model_probabilities(None) for one in (plain, plain.refit(dilution=1))
    )
    factor = [np.linalg.det(data[list(names)].corr()) for names in before["covariates"]]
    weights = before.set_index("covariates")["probability"] * factor
    found = after.set_index("covariates")["probability"].reindex(weights.index)
    np.testing.assert_allclose(found, weights / weights.sum(), atol=0.003)


def test_singular_models_have_prior_zero():
    family, x, y, _ = table("moderate", k=3)
    fit = fitted(family, np.column_stack([x, x[:, 0], np.ones(30)]), y, collinear="allow")
    inclusion = fit.bma().inclusion()["inclusion"]
    assert len(fit.models()) == 12
    assert inclusion["x0"] == pytest.approx(inclusion["x3"], abs=0.005)
    assert fit.cma().verdicts()["verdict"]["x4"] == "cannot be fitted"


@pytest.mark.parametrize("family", ["poisson", "negative-binomial"])
def test_huge_counts_and_wild_units_change_nothing(family):
    rng = np.random.default_rng(2)
    x = rng.normal(size=(50, 4))
    y = rng.poisson(np.exp(14 + 2 * x[:, 0] + 0.001 * x[:, 1]))
    plain = fitted(family, x, y).bma().coefficients()
    wild = fitted(family, x * [1e9, 1e-9, 1, 1] + [0, 0, 1e6, 0], y).bma().coefficients()
    np.testing.assert_allclose(wild["inclusion"], plain["inclusion"], atol=0.01)
    assert wild["mean"]["x0"] * 1e9 == pytest.approx(plain["mean"]["x0"], rel=1e-3)


def test_cores_do_not_change_the_result():
    problem = table("moderate", k=10)[:3]
    one, two = (fitted(*problem, n_jobs=n).cma().coefficients() for n in (1, 2))
    pd.testing.assert_frame_equal(one, two, check_exact=True)


@pytest.mark.parametrize(
    ("case", "g"), [("separated", "UIP"), ("sparse counts", "UIP"), ("not dispersed", "BIC")]
)
def test_models_fitted_in_step_match_those_fitted_alone(case, g, monkeypatch):
    family, x, y, more = table(case, k=9)
    family = family.replace("negative-binomial", "poisson")
    search = fitted(family, x, y, g=g, always="x8", max_size=7, **more).search
    scales, models = search.family.scales, search.space.all_models()
    alone = scales.laplace(models, 1)
    monkeypatch.setattr("bmsbridge.families.glm.regressions._LONG_LIST", 16)
    found, close = scales.laplace(models, 1), 0.05 if g == "UIP" else 1e-4
    assert (found.height != alone.height).mean() > 0.5
    np.testing.assert_allclose(found.height + found.width, alone.height + alone.width, atol=close)
    np.testing.assert_allclose(found.variance, alone.variance, rtol=2 * close)
    assert (abs(found.mean - alone.mean) <= close * np.sqrt(alone.variance)).all()
