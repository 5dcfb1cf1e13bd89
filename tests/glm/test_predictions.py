"""Coefficients' and predictions' distributions, against draws from the whole posterior."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import bmsbridge as bb
from tests.glm.oracles import Oracle, fitted, frame, probabilities, table

ROWS = 8


class Draws:
    def __init__(self, family, x, y, **more):
        oracle = self.oracle = Oracle(family, x, y, **more)
        logs, points, weights = zip(*map(oracle.draws, oracle.models), strict=True)
        chances = probabilities(oracle.models, np.array(logs), 0.5)
        self.weights = (chances[:, None] * weights).ravel()
        slopes = np.zeros((len(points), len(points[0]), x.shape[1]))
        for own, model, drawn in zip(slopes, oracle.models, points, strict=True):
            own[:, model] = drawn[:, : model.sum()]
        self.slopes, self.last = np.vstack(slopes), np.vstack([one[:, -1:] for one in points])
        intercept = np.vstack([p[:, [m.sum()]] for p, m in zip(points, oracle.models, strict=True)])
        self.link = (intercept + self.slopes @ oracle.x[:ROWS].T + oracle.offset[:ROWS]).clip(
            max=20
        )
        self.mean = oracle.response(self.link)

    def interval(self, values):
        return np.quantile(values, [0.025, 0.975], 0, weights=self.weights, method="inverted_cdf").T

    def sd(self, values):
        return np.sqrt(self.weights @ (values - self.weights @ values) ** 2)

    def count(self):
        if self.oracle.family == "binomial":
            return stats.binom(self.oracle.trials[:ROWS], self.mean)
        if self.oracle.family == "poisson":
            return stats.poisson(self.mean)
        alpha = np.exp(self.last.clip(-15, 15))
        return stats.nbinom(1 / alpha, 1 / (1 + alpha * self.mean))


def problem(case):
    rng = np.random.default_rng(1)
    x = rng.normal(size=(30, 3))
    if case == "trials":
        trials = rng.integers(1, 200, 30)
        return "binomial", x, rng.binomial(trials, special.expit(x[:, 0] / 6)), {"trials": trials}
    if case == "large counts":
        x[:ROWS] *= 4  # rows where the coefficients' uncertainty outweighs a count's own
        return "poisson", x, rng.poisson(np.exp(6 + x[:, 0] / 20)), {}
    return table(case, k=3)


@pytest.fixture(
    scope="module", params=["separated", "empty level", "dispersed", "trials", "large counts"]
)
def case(request):
    family, x, y, more = problem(request.param)
    return fitted(family, x, y, **more), frame(x, y, **more).head(ROWS), Draws(family, x, y, **more)


def test_coefficients(case):
    fit, _, draws = case
    bma, sd = fit.bma(), draws.sd(draws.slopes)
    found = bma.coefficients()
    assert (abs(found["mean"] - draws.weights @ draws.slopes) < 0.05 * sd).all()
    np.testing.assert_allclose(found["sd"], sd, rtol=0.05)
    ends = draws.interval(draws.slopes)
    assert (abs(bma.coefficient_intervals() - ends) < 0.2 * sd[:, None]).all(axis=None)
    covariance = np.cov(draws.slopes.T, aweights=draws.weights)
    assert (abs(bma.covariance() - covariance) < 0.1 * np.outer(sd, sd)).all(axis=None)
    positive = draws.weights @ (draws.slopes > 0)
    np.testing.assert_allclose(bma.sign_probability()["probability"], positive, atol=0.015)
    np.testing.assert_allclose(bma.ratios()["ratio"], np.exp(found["mean"]))


def test_means_on_both_scales(case):
    fit, new, draws = case
    for kind, values in ("link", draws.link), ("mean", draws.mean):
        mean, sd = draws.weights @ values, draws.sd(values)
        assert (abs(fit.bma().predict(new, kind=kind) - mean) < 0.1 * sd).all()
        np.testing.assert_allclose(
            fit.bma().predictive_moments(new, kind=kind)["sd"], sd, rtol=0.25
        )
        ends = fit.bma().predict_interval(new, kind=kind).to_numpy()
        below = [draws.weights @ (values < end) for end in ends.T]
        np.testing.assert_allclose(below, [[0.025] * ROWS, [0.975] * ROWS], atol=0.02)


def test_new_counts(case):
    fit, new, draws = case
    bma, count, y = fit.bma(), draws.count(), new["y"].to_numpy()
    mass = draws.weights @ count.pmf(y)
    np.testing.assert_allclose(bma.log_score(new)["log_score"], np.log(mass), atol=0.05)
    above = bma.exceedance(new, y)["probability"]
    np.testing.assert_allclose(above, draws.weights @ count.sf(y), atol=0.015)
    for ends, level in zip(bma.predict_interval(new).to_numpy().T, (0.025, 0.975), strict=True):
        assert (ends == ends.round()).all()
        assert (draws.weights @ count.cdf(ends) > level - 0.005).all()
        assert (draws.weights @ count.cdf(ends - 1) < level + 0.005).all()
    mean = draws.weights @ count.mean()
    sd = np.sqrt(draws.weights @ (count.var() + (count.mean() - mean) ** 2))
    np.testing.assert_allclose(bma.predictive_moments(new), np.transpose([mean, sd]), rtol=0.15)
    assert bma.predictive_density(new.head(1))["density"].sum() == pytest.approx(1, abs=0.01)


def test_bounds_hold_every_prior_and_are_attained(case):
    fit, new, _ = case
    cma = fit.cma()
    bounds, curve, envelope = cma.predict(new), cma.curve(new), cma.predict_interval(new)
    np.testing.assert_allclose(bounds[["lower", "upper"]].T, curve.agg(["min", "max"]), rtol=1e-4)
    for theta in 0.05, 0.5, 0.95:
        own = fit.bma(theta).predict_interval(new)
        assert (envelope["lower"] <= own["lower"]).all() and (
            own["upper"] <= envelope["upper"]
        ).all()
    box = fit.cma({"x0": (0.05, 0.95)}).predict(new)
    assert (box["lower"] <= bounds["lower"] * (1 + 1e-9)).all()
    chances = fit.bma().model_probabilities(None).set_index("covariates")["probability"]
    by_model = chances[fit.models()["covariates"]].to_numpy() @ fit.model_predictions(new)
    np.testing.assert_allclose(by_model, fit.bma().predict(new))


def test_a_saved_fit_predicts_without_rows(case, tmp_path):
    fit, new, _ = case
    fit.save(tmp_path / "fit")
    loaded = bb.load(tmp_path / "fit")
    for result in "predict", "predict_interval", "log_score":
        found, expected = (getattr(one.cma(), result)(new) for one in (loaded, fit))
        pd.testing.assert_frame_equal(found, expected, check_exact=True)
    assert repr(loaded.best()) == repr(fit.best())
    assert loaded.search.family.training is None
    with pytest.raises(ValueError, match="holds no rows"):
        loaded.refit(g=10)
    rows = fit.observations.frame
    again = bb.load(tmp_path / "fit", data=rows[::-1]).refit(g=10).bma().coefficients()
    pd.testing.assert_frame_equal(again, fit.refit(g=10).bma().coefficients(), atol=1e-6)
    with pytest.raises(ValueError, match="not the table"):
        bb.load(tmp_path / "fit", data=rows.assign(x0=np.roll(rows["x0"], 1)))


def test_light_models_borrow_a_covariance(monkeypatch):
    family, x, y, _ = table("dispersed", k=10)
    new, whole = frame(x, y).head(ROWS), fitted(family, x, y).bma()
    with monkeypatch.context() as patch:
        patch.setattr("bmsbridge.families.glm.counts._MOST_UNMERGED", 2**10)
        above, scores = whole.exceedance(new, 3), whole.log_score(new)
    monkeypatch.setattr("bmsbridge.families.glm.weighing.MOST_KEPT", 64)
    thinned = fitted(family, x, y).bma()
    np.testing.assert_allclose(thinned.predict(new), whole.predict(new), rtol=0.01)
    np.testing.assert_allclose(thinned.exceedance(new, 3), above, atol=0.005)
    np.testing.assert_allclose(thinned.log_score(new), scores, atol=0.02)
    np.testing.assert_allclose(np.diag(thinned.covariance()), thinned.coefficients()["sd"] ** 2)


def test_a_known_group_keeps_its_effect():
    rng = np.random.default_rng(0)
    site, x = np.arange(600) // 20, rng.normal(size=(600, 2))
    effects = rng.normal(scale=0.8, size=30)
    y = rng.poisson(np.exp(2 + 0.3 * x[:, 0] + effects[site]))
    data = frame(x, y, site=site)
    bma = bb.fit(data, "y ~ x0 + x1 + (1 | site)", family="poisson").bma()
    truth, ends = effects - effects.mean(), bma.group_effect_intervals()
    assert np.abs(bma.group_effects()["mean"] - truth).max() < 0.4
    assert ((ends["lower"] < truth) & (truth < ends["upper"])).mean() > 0.85
    totals = bma.predict(data).groupby(site).sum()
    np.testing.assert_allclose(totals, data.groupby("site")["y"].sum(), atol=4)
    known, unknown = (bma.predict_interval(data.assign(site=s), kind="link") for s in (site, -1))
    widths = [(one["upper"] - one["lower"]).mean() for one in (known, unknown)]
    assert widths[0] < 0.5 and widths[1] == pytest.approx(3.92 * effects.std(ddof=1), rel=0.15)
    low, high = bma.correlation_intervals().iloc[0]
    assert low < effects.var() / (effects.var() + np.log1p(1 / y.mean())) < high
    assert low < bma.correlation()["mean"]["rho"] < high
