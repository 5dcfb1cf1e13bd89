"""Every engine gives one answer, and so does a saved fit."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

import bmsbridge as bb
from bmsbridge.engines.enumeration.picks import MANY_DRAWS
from bmsbridge.engines.sampling import driver, in_bms
from bmsbridge.families.gaussian.problem import fit_models
from tests.dependence.tables import NAMES, simulate


def wide(covariates, sizes=(6,) * 15):
    """Every other added covariate is measured once a group."""
    table, rng = simulate(sizes, 0.4, 0.3), np.random.default_rng(1)
    site = pd.factorize(table["site"])[0]
    for number in range(covariates - len(NAMES)):
        noise = rng.standard_normal(len(table))
        table[f"x{number}"] = (noise[site] if number % 2 else noise) + table["a"] / 2
    return table.drop(columns=["w", "year"])


def test_nodes_count_as_work_for_bms():
    small = bb.fit(wide(5), "y", groups="site")
    native = small.refit(engine="native")
    assert (small.engine, bb.fit(wide(14), "y", groups="site").engine) == ("bms", "native")
    for result in "inclusion", "coefficients", "correlation":
        one, other = (getattr(fit.cma(), result)()[["lower", "upper"]] for fit in (small, native))
        assert np.allclose(one, other, rtol=0, atol=1e-8)


def within_errors(sampled, exact, column):
    gap = (sampled[column] - exact[column]).abs()
    return (gap <= 4.5 * sampled[f"{column}_mc_error"] + 3e-4).all()


def test_sampling_agrees_with_enumeration():
    table = wide(12)
    options = {"groups": "site", "engine": "native", "n_jobs": 1}
    exact = bb.fit(table, "y", **options).cma()
    fit = bb.fit(table, "y", search="sample", tolerance=0.005, **options)
    assert fit.sampling.converged
    assert fit.sampling.worst_error <= 0.005
    results = {"inclusion": (), "correlation": (), "group_effects": (), "predict": (table.head(5),)}
    results |= {"predict_interval": (table.head(5),), "group_effect_intervals": ()}
    for name, arguments in results.items():
        found, expected = (getattr(cma, name)(*arguments) for cma in (fit.cma(), exact))
        assert within_errors(found, expected, "lower"), name
        assert within_errors(found, expected, "upper"), name


@pytest.mark.parametrize("roles", [{"groups": "site"}, {"groups": "site", "time": "year"}])
def test_models_fitted_across_lanes_equal_a_fit_at_each_node(roles):
    table = simulate([6] * 15, 0.4, 0.3, effect=3)
    family = bb.fit(table, "y", NAMES, g="hyper", engine="native", **roles).search.family
    included, nodes = family.space.all_models(), family.nodes
    each = {nodes[point]: fit_models(nodes[point].problem, included) for point in nodes.usual}
    chance = softmax([node.log_mass + fits.log_bayes_factor for node, fits in each.items()], axis=0)
    means = np.array([fits.mean * node.units for node, fits in each.items()])
    variances = np.array([fits.variance * node.units**2 for node, fits in each.items()])
    found, mean = family.fit(included), np.einsum("nm,nmp->mp", chance, means)
    variance = np.einsum("nm,nmp->mp", chance, variances + (means - mean) ** 2)
    np.testing.assert_allclose(found.mean, mean, rtol=0, atol=1e-4)
    np.testing.assert_allclose(found.variance, variance, rtol=1e-3)


@pytest.mark.long
def test_sampling_in_bms(monkeypatch):
    monkeypatch.setattr(driver, "_BURN_IN", 64)  # 16 models need no long start at each node
    monkeypatch.setattr(driver, "_FIRST_ROUND", 768)
    monkeypatch.setattr(in_bms, "STEPS_A_DRAW", 2)
    table = wide(4)
    fit = bb.fit(table, "y", groups="site", engine="bms", search="sample", draws=2000)
    exact = bb.fit(table, "y", groups="site", engine="native")
    assert fit.engine == "bms"
    assert within_errors(fit.bma().inclusion(), exact.bma().inclusion(), "inclusion")


def test_an_enumeration_too_long_to_list(tmp_path):
    table = wide(21)
    fit = bb.fit(table, "y", groups="site", checkpoint=tmp_path / "run", n_jobs=1)
    sample, exact = fit.search.evidence.sample, fit.search.evidence.table
    sizes = sample.included.sum(axis=1)
    for size in 3, 10:
        drawn = np.average(sample.included[sizes == size], 0, sample.weight[sizes == size])
        assert np.allclose(drawn, exact.inclusion[size], rtol=0, atol=4 * 0.5 / np.sqrt(768))
    singles = fit.models().query("size == 1")["log_marginal_likelihood"]
    total = np.logaddexp.reduce(singles.to_numpy()) - fit.search.family.null_log_likelihood
    assert total == pytest.approx(exact.log_evidence[1], abs=2e-4)
    assert len(list(tmp_path.iterdir())) > 5


def test_the_nodes_of_a_repeated_enumeration_draw_by_their_shares():
    search = bb.fit(wide(17), "y", groups="site").search
    sample, exact = search.draws, search.evidence.table
    sizes = sample.included.sum(axis=1)
    for size, inclusion in enumerate(exact.inclusion):
        own = sample.included[sizes == size]
        assert len(own) > MANY_DRAWS / len(exact.inclusion)
        errors = np.sqrt(inclusion * (1 - inclusion) / len(own))
        assert (np.abs(own.mean(axis=0) - inclusion) <= 4 * errors + 2 / len(own)).all()


@pytest.mark.parametrize("ranked", [128, 768], ids=["short lists", "usual lists"])
def test_the_leading_models_are_those_of_the_complete_list(monkeypatch, ranked):
    monkeypatch.setattr("bmsbridge.engines.dependent.exact._RANKED", ranked)
    search = bb.fit(wide(15), "y", groups="site").search
    leading, everything = search.leading_models(128), search.all_models
    assert (len(leading) < len(everything)) == (ranked == 768)
    for size in range(16):
        found, right = (np.sort(m.log_weight[m.size == size])[-128:] for m in (leading, everything))
        np.testing.assert_allclose(found, right)


def test_a_long_list_keeps_a_sample_of_each_light_model_s_nodes(monkeypatch):
    table = wide(10)
    fit = bb.fit(table, "y", groups="site", engine="native")
    whole = fit.bma().predict_interval(table.head(3))
    monkeypatch.setattr("bmsbridge.families.gaussian.dependent.posterior._MOST_WHOLE_MODELS", 1)
    assert 0 < np.abs(fit.bma().predict_interval(table.head(3)) - whole).max(axis=None) < 5e-4


@pytest.mark.parametrize(
    "roles", [{"groups": "site"}, {"time": "year"}, {"groups": "site", "time": "year"}]
)
def test_saved_and_pickled_fits(tmp_path, roles):
    table = simulate([10] * 6, 0.4, 0.5)
    fit = bb.fit(table, "y", NAMES, weights="w", engine="native", **roles)
    fit.save(tmp_path / "fit")
    new = table.head(4).assign(year=table["year"].max() + 1)
    for other in bb.load(tmp_path / "fit"), pickle.loads(pickle.dumps(fit)):
        assert str(other.cma()) == str(fit.cma())
        pd.testing.assert_frame_equal(
            other.cma().predict_interval(new), fit.cma().predict_interval(new)
        )
        pd.testing.assert_frame_equal(
            other.refit(g="hyper").models(), fit.refit(g="hyper").models()
        )


def test_the_saved_size_does_not_grow_with_the_rows(tmp_path):
    sizes = []
    for rows in 300, 3000:
        fit = bb.fit(
            simulate([rows] * 3, 0.4, 0.5), "y", NAMES, groups="site", time="year", engine="native"
        )
        fit.save(tmp_path / "fit")
        sizes.append((tmp_path / "fit").stat().st_size)
    assert sizes[1] < 1.1 * sizes[0]


def test_a_table_read_in_parts_gives_the_same(monkeypatch):
    table, roles = simulate([70] * 4, 0.4, 0.5), {"groups": "site", "time": "year", "weights": "w"}
    whole = bb.fit(table, "y", NAMES, engine="native", **roles).models()
    monkeypatch.setattr("bmsbridge.families.gaussian.dependent.whitening._CELLS_AT_ONCE", 500)
    pd.testing.assert_frame_equal(
        bb.fit(table, "y", NAMES, engine="native", **roles).models(), whole
    )
