"""Results that rest on a sample carry errors that describe their distance from the exact ones."""

import dataclasses
import re

import numpy as np
import pytest

import bmsbridge as bb
from bmsbridge.engines.sampling.ensemble import Ensemble
from tests.oracles import simulated

DATA = simulated(50, 10, seed=8, noise=2.0, correlation=0.6)
NEW = simulated(4, 10, seed=9, correlation=0.6)

RESULTS = {
    "coefficients": lambda fit: fit.bma(0.3).coefficients(),
    "conditional": lambda fit: fit.bma().coefficients(conditional=True),
    "beta-binomial": lambda fit: fit.bma(prior=bb.BetaBinomial()).inclusion(),
    "moments": lambda fit: fit.bma().predictive_moments(NEW, kind="mean"),
    "interval": lambda fit: fit.bma().predict_interval(NEW),
    "coefficient intervals": lambda fit: fit.bma().coefficient_intervals(),
    "signs": lambda fit: fit.bma().sign_probability(),
    "log score": lambda fit: fit.bma().log_score(NEW),
    "jointness": lambda fit: fit.bma().jointness("joint"),
    "variance split": lambda fit: fit.bma().variance_split(),
    "best model": lambda fit: fit.bma().model_probabilities(1),
    "support": lambda fit: fit.theta_support([0.05, 0.9]),
    "prediction bounds": lambda fit: fit.cma().predict(NEW),
    "coefficient bounds": lambda fit: fit.cma().coefficients(),
    "envelope": lambda fit: fit.cma().predict_interval(NEW),
    "exceedance bounds": lambda fit: fit.cma().exceedance(NEW, 0.5),
}


@pytest.fixture(scope="module")
def fits():
    sampled = [
        bb.fit(DATA, "y", engine="native", search="sample", seed=seed, tolerance=0.01, n_jobs=1)
        for seed in range(60)
    ]
    return bb.fit(DATA, "y", engine="native"), sampled


def assert_standard(scores):
    """Honest errors give scores with a root mean square of one; within a factor of two here."""
    assert 0.5 < np.sqrt(np.mean(np.square(scores))) < 2
    assert np.mean(np.abs(scores) < 2) > 0.8


@pytest.mark.parametrize("name", RESULTS)
@pytest.mark.long
def test_errors_match_the_distance_from_the_exact_value(fits, name):
    exact, scores = RESULTS[name](fits[0]), []
    assert not exact.columns.str.endswith("_mc_error").any()
    for fit in fits[1]:
        table = RESULTS[name](fit)
        for column in table.columns[table.columns.str.endswith("_mc_error")]:
            value, known = column.removesuffix("_mc_error"), table[column] > 1e-12
            scores += ((table[value] - exact[value]) / table[column])[known].tolist()
    assert_standard(scores)


@pytest.mark.long
def test_errors_of_tipping_points_and_covariances(fits):
    exact, flips, covariances = fits[0].cma().tipping_points(), [], []
    for fit in fits[1]:
        for row in fit.cma().tipping_points().itertuples():
            if len(row.flips) == len(exact.loc[row.Index, "flips"]) == 1:
                flips.append(
                    (row.flips[0] - exact.loc[row.Index, "flips"][0]) / row.flips_mc_error[0]
                )
        covariances.append(
            (fit.bma().covariance() - fits[0].bma().covariance()) / fit.bma().covariance_mc_error()
        )
    assert_standard(flips)
    assert_standard(covariances)


def test_the_summary_gives_a_convergence_verdict():
    fit = bb.fit(DATA, "y", engine="native", search="sample", tolerance=0.01)
    assert "; converged." in " ".join(repr(fit.cma()).split())
    with pytest.warns(bb.ConvergenceWarning):
        hasty = bb.fit(DATA, "y", engine="native", search="sample", draws=300)
    assert "NOT converged" in " ".join(repr(hasty).split())


def test_priors_that_the_draws_do_not_cover_are_refused():
    fit = bb.fit(simulated(400, 60), "y", tolerance=0.02, theta_range=(0.05, 0.3))
    assert fit.cma((0.05, 0.3)).verdicts().loc["x1", "verdict"] == "robustly in"
    for call in (fit.cma, lambda: fit.bma(0.99), lambda: fit.cma((0.1, 0.2)).curve(NEW, [0.99])):
        with pytest.raises(ValueError, match="draws support θ from"):
            call()
    with pytest.raises(ValueError, match="sizes that the draws do not cover"):
        fit.bma(prior=bb.SizePrior([1e-300] * 40 + [1] * 21))
    assert fit.bma(prior=bb.SizePrior([1] * 8 + [0] * 53)).median().covariates == ("x1", "x2")


def test_an_exact_fit_of_many_covariates_has_errors_only_where_it_uses_its_sample():
    data = simulated(60, 21, noise=2.0, correlation=0.3)
    fit = bb.fit(data, "y")
    assert fit.exact
    assert fit.cma().predict(data).shape[1] == 5
    bma = fit.bma()
    assert (bma.predict_interval(data.head(2))["upper_mc_error"] > 0).all()
    # The table's cross-moments and its sample are independent routes to the covariance.
    evidence = dataclasses.replace(fit.search.evidence, cross_moments=None)
    drawn = dataclasses.replace(
        fit, search=dataclasses.replace(fit.search, evidence=evidence)
    ).bma()
    assert_standard((drawn.covariance() - bma.covariance()) / drawn.covariance_mc_error())
    np.testing.assert_allclose(
        fit.bma({}, default_theta=0.2).coefficients(), fit.bma(0.2).coefficients()
    )


def test_jointness_of_pairs_that_are_seldom_drawn_together_has_a_large_error():
    data = simulated(80, 16, seed=2)
    exact = bb.fit(data, "y").bma(0.1).jointness()["jointness"]
    drawn = bb.fit(data, "y", search="sample").bma(0.1).jointness()
    assert ((drawn["jointness"] - exact).abs() < 4 * drawn["jointness_mc_error"]).all()


def test_auto_samples_natively_under_a_g_that_bms_samples_wrongly():
    assert bb.fit(DATA, "y", g="EBL", search="sample", tolerance=0.05).engine == "native"


def test_a_sampled_fit_normalises_a_diluted_prior_as_the_exact_one_does():
    data = simulated(60, 21, noise=2.0, correlation=0.5)
    exact, drawn = (
        bb.fit(data, "y", dilution=1, **options).theta_support([0.1, 0.5, 0.9])
        for options in ({}, {"search": "sample", "tolerance": 0.01})
    )
    np.testing.assert_allclose(drawn["prior_size"], exact["prior_size"], atol=0.05)
    for column in ("log_marginal_likelihood", "posterior_size"):
        assert ((drawn[column] - exact[column]).abs() < 4 * drawn[f"{column}_mc_error"]).all()
    assert exact.loc[0.5, "prior_size"] < 8


@pytest.mark.parametrize("options", [{}, {"search": "sample", "tolerance": 0.02}])
def test_the_top_models_head_the_list_of_all_that_were_kept(options):
    fit = bb.fit(simulated(60, 21, noise=2.0, correlation=0.5), "y", dilution=0.5, **options)
    for theta in (0.1, 0.9):
        bma = fit.bma(theta)
        everything = bma.model_probabilities(None)["covariates"].tolist()
        assert bma.model_probabilities(7)["covariates"].tolist() == everything[:7]
        assert bma.best().covariates == everything[0]


def test_a_run_that_falls_short_keeps_the_theta_at_which_it_converged(monkeypatch):
    monkeypatch.setattr(Ensemble, "most_work", 6e8)
    data = simulated(40, 80, noise=0.5)
    with pytest.warns(bb.ConvergenceWarning, match="only within theta=") as said:
        fit = bb.fit(data, "y", tolerance=0.01)
    low, high = map(float, re.findall(r"theta=\((.*?), (.*?)\)", str(said[0].message))[0])
    within = fit.cma((low, high))
    assert not within.caveats()
    assert within.verdicts().loc["x1", "verdict"] == "robustly in"
    aimed = bb.fit(data, "y", tolerance=0.01, theta_range=(low, high), seed=1).cma((low, high))
    ends = ["lower", "upper"]
    np.testing.assert_allclose(within.inclusion()[ends], aimed.inclusion()[ends], atol=0.04)
    with pytest.warns(bb.ConvergenceWarning):
        assert fit.cma().caveats()
