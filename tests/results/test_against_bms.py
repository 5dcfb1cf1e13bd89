"""Results beside the BMS manual's numbers and live BMS."""

import numpy as np
import pytest

import bmsbridge as bb
from tests.live_bms import r_eval, r_object
from tests.oracles import simulated

ENGINES = ["bms", "native"]
ORDER = ["complaints", "learning", "advance", "privileges", "raises", "critical"]


def assert_digits(found, printed):
    for value, text in zip(found, printed.split(), strict=True):
        assert f"{value:.{len(text.split('.')[1])}f}" == text


@pytest.mark.parametrize("engine", ENGINES)
def test_the_bms_manuals_attitude_values_to_every_digit(engine):
    data = bb.datasets.load("attitude")
    fit = bb.fit(data, "rating", engine=engine)
    half, third = (fit.bma(theta).coefficients().loc[ORDER] for theta in (1 / 2, 1 / 3))
    assert_digits(half["inclusion"], "0.9996351 0.4056392 0.2129325 0.1737658 0.1665853 0.1535886")
    assert_digits(
        half["mean"], "0.684449094 0.096481513 -0.026686161 -0.011854183 0.010567022 0.001034563"
    )
    assert_digits(half["sd"], "0.13038429 0.15135419 0.09133894 0.06143387 0.08355244 0.05465097")
    assert_digits(
        third["inclusion"], "0.99971415 0.23916017 0.10625062 0.09267430 0.09089754 0.08273046"
    )
    assert_digits(
        third["mean"],
        "0.7034253730 0.0536357004 -0.0103177406 -0.0057118663 0.0061503218 0.0002573042",
    )
    assert_digits(
        fit.bma().model_probabilities(3)["probability"], "0.29477210 0.16616787 0.06678871"
    )
    kept = bb.fit(data, "rating", always=ORDER[:2], engine=engine).bma().coefficients()
    assert_digits(kept.loc[ORDER, "inclusion"], "1.0 1.0 0.2878040 0.1913388 0.1583504 0.1550556")


@pytest.mark.parametrize("always", [0, 2])
@pytest.mark.parametrize("name", ["attitude", "mtcars", "datafls"])
def test_the_curve_is_bms_prediction_under_each_fixed_theta(name, always):
    data = bb.datasets.load(name).iloc[:, :9]
    response, *covariates = data.columns
    thetas, new = [0.05, 0.3, 0.5, 0.95], data.head(6)
    expected = r_eval(
        """t(sapply(thetas, function(theta) predict(bms(d, mprior = "fixed", nmodel = 256,
            mprior.size = fixed + theta * (ncol(d) - 1 - fixed), fixed.reg = seq_len(fixed),
            user.int = FALSE), d[1:6, -1], exact = TRUE)))""",
        d=data,
        thetas=thetas,
        fixed=always,
    )
    for engine in ENGINES:
        fit = bb.fit(data, response, always=covariates[:always], engine=engine)
        np.testing.assert_allclose(fit.cma().curve(new, thetas), expected, rtol=1e-9)
        np.testing.assert_allclose([fit.bma(t).predict(new) for t in thetas], expected, rtol=1e-9)


@pytest.mark.parametrize("always", [0, 1])
@pytest.mark.parametrize("family", ["uniform", "fixed", "random", "customk", "pip"])
def test_each_model_prior_with_and_without_fixed_regressors(family, always):
    data = simulated(25, 6, noise=2.0, correlation=0.4)
    free = data.columns[1 + always :]
    by_size, by_covariate = np.arange(len(free) + 1) + 1.0, np.linspace(0.2, 0.9, len(free))
    size, arguments = {
        "uniform": (2, {"prior": bb.Uniform()}),
        "fixed": (2.5, {"expected_size": 2.5}),
        "random": (2.5, {"prior": bb.BetaBinomial(expected_size=2.5)}),
        "customk": (by_size, {"prior": bb.SizePrior(by_size, per_model=True)}),
        "pip": (by_covariate, {"theta": dict(zip(free, by_covariate, strict=True))}),
    }[family]
    theirs = r_object(
        "bms(d, mprior = family, mprior.size = size, fixed.reg = seq_len(fixed), user.int = FALSE)",
        d=data, family=family, size=size, fixed=always,
    )  # fmt: skip
    expected = r_eval("coef(b, order.by.pip = FALSE)[, 1:3]", b=theirs)
    for engine in ENGINES:
        bma = bb.fit(data, "y", always=data.columns[1 : 1 + always], engine=engine).bma(**arguments)
        np.testing.assert_allclose(bma.coefficients(), expected, rtol=1e-9)
    imported = bb.from_bms(theirs)
    np.testing.assert_allclose(
        imported.bma(prior=imported.imported_prior).coefficients(), expected, rtol=1e-9
    )


@pytest.fixture(scope="module")
def attitude():
    data = bb.datasets.load("attitude")
    theirs = r_object('bms(d, mprior = "uniform", user.int = FALSE)', d=data)
    return data, bb.fit(data, "rating").bma(), theirs


def test_conditional_and_standardised_coefficients_and_the_intercept(attitude):
    _, bma, theirs = attitude
    for ours, option in [
        ({"conditional": True}, "condi.coef"),
        ({"standardized": True}, "std.coefs"),
    ]:
        expected = r_eval(f"coef(b, order.by.pip = FALSE, {option} = TRUE)[, 1:3]", b=theirs)
        np.testing.assert_allclose(bma.coefficients(**ours), expected, rtol=1e-9)
    intercept = r_eval('coef(b, include.constant = TRUE)["(Intercept)", 2]', b=theirs)
    assert bma.intercept()["mean"] == pytest.approx(intercept[0], rel=1e-9)


def test_densities_and_the_log_score(attitude):
    data, bma, theirs = attitude
    grid = r_eval(  # BMS opens a graphics device even when it draws nothing
        "pdf(NULL); found <- density(b, reg = 3, plot = FALSE); dev.off(); cbind(found$x, found$y)",
        b=theirs,
    )
    np.testing.assert_allclose(
        bma.coefficient_density("learning", grid[:, 0])["density"], grid[:, 1], atol=1e-6
    )
    score = r_eval("lps.bma(b, d[1:5, 1], d[1:5, -1])", b=theirs, d=data)
    assert -bma.log_score(data.head())["log_score"].mean() == pytest.approx(score[0], rel=1e-9)
    density = r_eval("pred.density(b, d[1, -1])$dyf(55)", b=theirs, d=data)
    assert bma.predictive_density(data.head(1), 55)["density"].iloc[0] == pytest.approx(
        density[0], rel=1e-6
    )


def test_a_corner_of_the_box_is_bms_under_that_prior():
    data = bb.datasets.load("attitude")
    bounds = bb.fit(data, "rating").cma({"learning": (0.6, 0.9)}).predict(data.head(1)).iloc[0]
    for side in ("lower", "upper"):
        expected = r_eval(
            'predict(bms(d, mprior = "pip", mprior.size = p, user.int = FALSE), '
            "d[1, -1], exact = TRUE)",
            d=data,
            p=list(bounds[f"theta_at_{side}"].values()),
        )
        assert bounds[side] == pytest.approx(expected[0], rel=1e-9)
