"""Sampled searches, against enumeration."""

from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import bmsbridge as bb
from bmsbridge.engines.glm import sampled
from tests.glm.oracles import frame, table


def many_rows(k, rows=400):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, k)) + 0.5 * rng.normal(size=(rows, 1))
    return frame(x, rng.binomial(1, expit(x[:, :4] @ [0.8, -0.6, 0.3, 0.2])))


def agree(data, response="y", **options):
    """Compare a sampled fit with enumeration, and return it."""
    fit, whole = (bb.fit(data, response, search=s, **options) for s in ("sample", "enumerate"))
    assert fit.sampling.converged
    for theta in 0.05, 0.5, 0.95:
        found, expected = fit.bma(theta).coefficients(), whole.bma(theta).coefficients()
        gaps = abs(found["inclusion"] - expected["inclusion"])
        # Each fit's importance sampling adds a little to the chains' error.
        assert (gaps < np.minimum(4 * found["inclusion_mc_error"] + 0.005, 0.02)).all()
        assert (abs(found["mean"] - expected["mean"]) < 0.05 * expected["sd"]).all()
        allowed = 4 * found["sd_mc_error"] + 0.05 * expected["sd"]
        assert (abs(found["sd"] - expected["sd"]) < allowed).all()
        np.testing.assert_allclose(
            fit.bma(theta).predict(data[:5]), whole.bma(theta).predict(data[:5]), 0.02, 0.01
        )
    assert fit.models()["covariates"][0] == whole.models()["covariates"][0]
    tables = fit.search.evidence.table, whole.search.evidence.table
    likeliest = tables[1].log_evidence.argmax()
    assert np.ptp([one.log_evidence[likeliest] for one in tables]) < 0.05
    return fit


@pytest.mark.parametrize("options", [{}, {"g": "AICc"}, {"dilution": 1, "max_size": 6}])
def test_many_rows_need_only_the_quadratic(options, monkeypatch):
    monkeypatch.setattr(sampled, "LaplaceTarget", None)
    agree(many_rows(11), **options)


def test_counts_with_groups_a_factor_and_heredity():
    rng = np.random.default_rng(1)
    data = many_rows(6, 200).assign(f=rng.choice(list("pqr"), 200), site=np.arange(200) % 20)
    mean = np.exp(data["x0"] / 3 + rng.normal(size=20)[data["site"]] / 2)
    data["y"] = rng.poisson(mean * rng.gamma(3, size=200))
    formula = "y ~ x0 * x1 + x2 + x3 + x4 + x5 + f + (1 | site)"
    agree(data, formula, family="negative-binomial", always="x5")


def test_further_runs_make_up_for_a_rough_quadratic(monkeypatch):
    monkeypatch.setattr(sampled, "_MOST_PILOT_ERROR", np.inf)
    monkeypatch.setattr(sampled, "LaplaceTarget", None)
    monkeypatch.setattr(sampled, "pooled", pooling := Mock(wraps=sampled.pooled))
    agree(frame(*table("rare", k=10)[1:3]))
    runs = pooling.call_args.args[0]
    assert (runs[0].doubtful & ~runs[1].doubtful).any()


@pytest.mark.long
def test_a_quadratic_that_is_far_off_gives_way_to_laplace_fits(monkeypatch):
    monkeypatch.setattr(sampled, "_MOST_PILOT_ERROR", np.inf)
    monkeypatch.setattr(sampled, "LaplaceTarget", target := Mock(wraps=sampled.LaplaceTarget))
    agree(frame(*table("separated", k=10)[1:3]))
    assert target.called


def test_singular_models_are_never_drawn():
    data = frame(*table("moderate", k=7)[1:3]).assign(twin=lambda own: own["x0"])
    drawn = agree(data, collinear="allow").search.evidence.sample.included
    assert not (drawn[:, 0] & drawn[:, -1]).any()


def test_separation_under_bic_is_refused():
    with pytest.raises(ValueError, match="separation"):
        bb.fit(frame(*table("separated", k=8)[1:3]), "y", g="BIC", search="sample")


def test_errors_match_the_spread_over_seeds():
    data = many_rows(11, 120)
    truth = bb.fit(data, "y", g="BIC").bma().inclusion()["inclusion"]
    options = {"g": "BIC", "search": "sample", "tolerance": 0.02}
    runs = [bb.fit(data, "y", seed=seed, **options).bma().inclusion() for seed in range(6)]
    scores = [
        ((run["inclusion"] - truth) / run["inclusion_mc_error"])[truth < 0.99] for run in runs
    ]
    assert 0.6 < np.sqrt(np.mean(np.square(scores))) < 1.5


@pytest.mark.long
def test_a_fit_past_enumeration_gives_every_result(tmp_path):
    data = many_rows(22)
    fit, new = bb.fit(data, "y", tolerance=0.02), data[:3]
    assert not fit.exact and fit.sampling.converged
    fit.save(tmp_path / "fit")
    for result in "classify", "predict", "log_score":
        found, expected = (getattr(f.cma(), result)(new) for f in (bb.load(tmp_path / "fit"), fit))
        pd.testing.assert_frame_equal(found, expected)
    ratios = fit.bma().ratios()
    assert ratios["lower"]["x0"] < np.exp(0.8) < ratios["upper"]["x0"]
    with pytest.raises(ValueError, match="Leave search= out"):
        bb.fit(data, "y", search="enumerate")
