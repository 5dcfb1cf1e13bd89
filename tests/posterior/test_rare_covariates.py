"""Results given inclusion, for covariates that are hardly ever included."""

import numpy as np
import pytest
from scipy.special import softmax

import bmsbridge as bb
from tests.oracles import simulated

DATA = simulated(3000, 9, seed=4, correlation=0.3)
DATA["x8"] = np.digitize(DATA["x8"], [-1, 0, 1])
DATA["x9"] = np.digitize(DATA["x9"], np.linspace(-2, 2, 17))
DESIGNS = {
    "plain": ("y", {"always": "x3"}),
    "diluted hyper-g": ("y", {"g": "hyper", "dilution": 0.5}),
    "heredity": ("y ~ . + x3:x4", {"heredity": True}),
}


def fit(design, **options):
    response, rules = DESIGNS[design]
    return bb.fit(DATA, response, categorical=["x8", "x9"], engine="native", **rules | options)


def test_exact_results_are_averages_over_the_models_that_have_the_covariate():
    exact, column = fit("plain"), "x9[T.5]"
    bma, models = exact.bma(), exact.models()
    models = models[["x9" in covariates for covariates in models["covariates"]]]
    weights = softmax(models["log_marginal_likelihood"])
    singles = [exact.model(covariates) for covariates in models["covariates"]]
    chance = bma.inclusion().loc["x9", "inclusion"]
    assert chance < 1e-20

    signs = [one.sign_probability().loc[column, "probability"] for one in singles]
    found = bma.sign_probability(conditional=True).loc[column, "probability"]
    assert found == pytest.approx(weights @ signs, rel=1e-8)
    density = bma.coefficient_density(column)
    densities = [one.coefficient_density(column, density.index)["density"] for one in singles]
    np.testing.assert_allclose(density["density"] / chance, weights @ densities, rtol=1e-8)


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.long
def test_sampled_results_are_close_and_their_errors_cover_the_rest(design):
    def results(fit):
        bma = fit.bma(0.1)
        return [
            bma.sign_probability(conditional=True),
            fit.cma().sign_probability(conditional=True),
            bma.coefficients(conditional=True),
            bma.coefficient_density("x8[T.1]", [-0.05, 0.05]),
        ]

    exact = results(fit(design))
    scores = [[] for _ in exact]
    for seed in range(8):
        found = results(fit(design, search="sample", seed=seed))
        for table, right, kept in zip(found, exact, scores, strict=True):
            for name in right:
                if (errors := table.get(f"{name}_mc_error")) is not None:
                    varies = errors > 1e-9 * right[name].abs()
                    kept += ((table[name] - right[name]) / errors)[varies].tolist()
        np.testing.assert_allclose(found[0]["probability"], exact[0]["probability"], atol=0.03)
        np.testing.assert_allclose(found[3]["density"], exact[3]["density"], rtol=0.05)
    for kept in scores:
        assert np.mean(np.abs(kept) < 2) > 0.8
