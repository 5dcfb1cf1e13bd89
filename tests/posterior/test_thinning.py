"""Distributions from a thinned list of models, against sums over the complete one."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax, stdtr

import bmsbridge as bb
from bmsbridge.engines import search
from bmsbridge.posterior import thinning
from tests.oracles import simulated

THETAS = np.linspace(0.05, 0.95, 181)


def table(signal, shared, k=18, rows=46):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, k)) + shared * rng.normal(size=(rows, 1))
    return pd.DataFrame(x).add_prefix("x").assign(y=x[:, :3] @ signal + rng.normal(size=rows))


def exceedance_by_theta(data, new, values, noise):
    """Every model's normal equations, solved size by size: (thetas, rows of ``new``)."""
    centre, n = data.mean(), len(data)
    x, y = np.hsplit((data - centre).to_numpy(), [-1])
    z, k, s, total = (new - centre).to_numpy()[:, :-1].T, x.shape[1], n / (n + 1), np.sum(y**2)
    models = (np.arange(2**k)[:, None] >> np.arange(k)) & 1
    log_evidence, above = [], []
    for size in range(k + 1):
        own = np.nonzero(chosen := models[models.sum(axis=1) == size])[1].reshape(len(chosen), size)
        sides = np.hstack([x.T @ y, z])[own]
        solved = np.linalg.solve((x.T @ x)[own[:, :, None], own[:, None]], sides)
        left = total - s * (sides[..., :1] * solved[..., :1]).sum(axis=1)
        location = centre["y"] + s * (sides[..., 1:] * solved[..., :1]).sum(axis=1)
        spread = noise + 1 / n + s * (sides[..., 1:] * solved[..., 1:]).sum(axis=1)
        logs = -size / 2 * np.log1p(n) - (n - 1) / 2 * np.log(left[:, 0])
        log_evidence.append(np.logaddexp.reduce(logs))
        scores = (location - values) / np.sqrt(left * spread / (n - 1))
        above.append(softmax(logs) @ stdtr(n - 1, scores))
    odds = np.log(THETAS / (1 - THETAS))
    return softmax(log_evidence + np.outer(odds, np.arange(k + 1)), axis=1) @ above


@pytest.mark.parametrize(
    ("signal", "shared"), [([1, 0.5, 0.2], 0.7), ([0, 0, 0], 0), ([0.4] * 3, 3)]
)
@pytest.mark.long
def test_probabilities_are_within_a_thousandth_and_carry_their_error(signal, shared):
    data, new = table(signal, shared).head(40), table(signal, shared).tail(6)
    fit, kinds = bb.fit(data, "y"), ("mean", "observation")
    cma, alone = fit.cma(), {place: fit.bma(THETAS[place]) for place in (0, 90, 180)}
    ends = [cma.predict_interval(new, 0.8, kind=kind)["upper"] for kind in kinds]
    both = exceedance_by_theta(data, pd.concat([new, new]), np.hstack(ends), np.repeat([0, 1], 6))
    for kind, end, exact in zip(kinds, ends, np.hsplit(both, 2), strict=True):
        np.testing.assert_allclose(exact.max(axis=0), 0.1, atol=1e-3)
        found = cma.exceedance(new, end, kind=kind)
        for side, value in ("lower", exact.min(axis=0)), ("upper", exact.max(axis=0)):
            limit = np.minimum(1e-3, 5 * found[f"{side}_mc_error"])
            assert (np.abs(found[side] - value) < limit).all()
        for place, bma in alone.items():
            found = bma.exceedance(new, end, kind=kind)
            np.testing.assert_allclose(found["probability"], exact[place], atol=1e-3)


def test_up_to_16_covariates_nothing_is_thinned():
    data, new = table([0, 0, 0], 0, k=16).head(40), table([0, 0, 0], 0, k=16).tail(2)
    found = bb.fit(data, "y").bma().exceedance(new, 0.3)
    assert found.columns.tolist() == ["probability"]
    exact = exceedance_by_theta(data, new, 0.3, 1)[90]
    np.testing.assert_allclose(found["probability"], exact, atol=1e-9)


@pytest.mark.parametrize("options", [{}, {"g": "hyper"}, {"groups": "site"}])
def test_no_result_of_20_covariates_lists_all_the_models(options):
    data = simulated(60, 20).assign(site=np.arange(60) % 12)
    fit = bb.fit(data if "groups" in options else data.drop(columns="site"), "y", **options)
    cma = fit.cma()
    cma.predict_interval(data.head(2)), cma.coefficient_density("x9"), cma.log_score(data.head(2))
    assert "all_models" not in vars(fit.search)


def test_rare_covariates_of_a_thinned_list_agree_with_the_whole_one(monkeypatch):
    data = simulated(900, 17, correlation=0.6)
    results = {
        "joint": lambda fit: fit.cma().jointness(),
        "sign": lambda fit: fit.cma().sign_probability(conditional=True),
    }
    thinned = bb.fit(data, "y")
    assert thinned.cma()._averager.rare_terms
    found = {name: result(thinned) for name, result in results.items()}
    for module in search, thinning:
        monkeypatch.setattr(module, "MOST_WHOLE_MODELS", 2**17)
    for name, result in results.items():
        exact = result(bb.fit(data, "y"))
        assert "lower_mc_error" not in exact
        for side in "lower", "upper":
            gap = (found[name][side] - exact[side]).abs()
            assert gap.max() < 0.003
            assert (gap < 5 * found[name][f"{side}_mc_error"] + 1e-4).all()
