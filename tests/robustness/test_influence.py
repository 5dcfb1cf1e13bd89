"""Leaving out rows and groups, against fitting again."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import bmsbridge as bb
from bmsbridge.posterior.refitting import leaving_out
from tests.robustness.tables import names, planted, table, with_response


def again(data, kept, fit, prior=None, **options):
    options = {"g": fit.g.value, "engine": "native", "collinear": "allow"} | options
    return bb.fit(data[kept], **options).bma(prior=prior).inclusion()["inclusion"].to_numpy()


def awkward():
    data = table(30, 5, groups=6)
    return data.assign(
        w=np.linspace(0.2, 3, 30),
        year=np.arange(30) + (np.arange(30) > 20),
        soil=["clay"] * 14 + ["sand", "loam"] * 7 + ["peat", "sand"],
        once=np.arange(30) == 3,
        lab=["alone", *["a", "b"] * 14, "a"],
    )


PLAIN = {"response": "y", "covariates": names(5)}
CASES = {
    "plain": PLAIN,
    "weights and always": PLAIN | {"weights": "w", "always": "x3", "max_size": 4},
    "fixed effects": PLAIN | {"fixed_effects": ["lab", "soil"]},
    "a level and a dummy with one row": {"response": "y ~ x0 * x1 + soil + once"},
    "dilution": PLAIN | {"dilution": 0.5},
    "hyper-g": PLAIN | {"g": "hyper=3"},
    "local g": PLAIN | {"g": "EBL"},
    "groups": PLAIN | {"groups": "study", "weights": "w"},
    "time": PLAIN | {"time": "year"},
}


@pytest.mark.parametrize("by", [None, "study"])
@pytest.mark.parametrize("case", CASES)
@pytest.mark.long
def test_an_exact_fit_equals_fitting_again(case, by):
    data, options = awkward(), CASES[case]
    fit = bb.fit(data, engine="native", **options)
    influence, labels = fit.influence(by), data.index if by is None else data[by]
    for prior in bb.Binomial(0.2), bb.BetaBinomial():
        found = influence.inclusion(prior=prior)
        assert list(found.index) == sorted(set(labels))
        for unit in [0, 3, 28] if by is None else [0, 5]:
            expected = again(data, labels != unit, fit, prior, **options)
            np.testing.assert_allclose(found.loc[unit], expected, atol=1e-9)
    assert influence.exact
    assert not influence.inclusion_mc_error().to_numpy().any()


def test_updates_give_way_to_refits_at_a_typing_error_and_with_few_rows():
    data = table(20, 4)
    data.loc[7, "y"], data.loc[9, "x2"] = 1e9, -1e8
    for data, updated in (data, 15), (table(9, 8), 0):  # noqa: B020
        fit = bb.fit(data, "y", engine="native")
        influence = fit.influence()
        expected = [again(data, data.index != row, fit, response="y") for row in data.index]
        np.testing.assert_allclose(influence.inclusion(), expected, atol=1e-7)
        assert updated <= (influence.methods() == "updated").sum() < len(data)


def test_a_theta_for_each_covariate():
    data, theta = table(30, 5), {"x0": 0.01, "x2": 1.0, "x4": 0.9}
    fit = bb.fit(data, "y", engine="native")
    expected = again(data, data.index != 4, fit, bb.Inclusion(theta), response="y")
    np.testing.assert_allclose(fit.influence().inclusion(theta).loc[4], expected, atol=1e-9)


@pytest.fixture
def shortcuts(monkeypatch):
    """Small tables would be fitted again, which is quick."""
    monkeypatch.setattr(leaving_out, "exact_seconds", lambda _: 1.0)


@pytest.mark.parametrize(
    "options",
    [{"groups": "study"}, {"time": "year"}, {"groups": "study", "time": "year", "weights": "w"}],
    ids=str,
)
@pytest.mark.usefixtures("shortcuts")
def test_the_update_of_dependent_rows_is_within_its_stated_error(options):
    data = awkward().sample(frac=1, random_state=0)
    fit = bb.fit(data, engine="native", **PLAIN, **options)
    influence = fit.influence(exact=False)
    rows = influence.methods().index[influence.methods() == "reweighted"]
    assert len(rows) > 20
    for row in rows[:4]:
        gap = influence.inclusion().loc[row] - again(
            data, data.index != row, fit, **PLAIN, **options
        )
        assert (gap.abs() <= 2 * influence.inclusion_mc_error().loc[row]).all()


@pytest.mark.parametrize("family", ["binomial", "poisson", "negative-binomial"])
@pytest.mark.usefixtures("shortcuts")
def test_other_families_are_exact_or_within_their_errors(family):
    data = with_response(table(80, 3, groups=4), family)
    options = {"response": "y", "covariates": names(3), "family": family}
    fit = bb.fit(data, **options)
    expected = [again(data, data["study"] != study, fit, **options) for study in range(4)]
    np.testing.assert_allclose(fit.influence("study").inclusion(), expected, atol=1e-9)
    quick = fit.influence(exact=False)
    found, before = quick.inclusion(), fit.bma().inclusion()["inclusion"]
    moves = (found - before).abs().max(axis=1)[quick.methods() == "reweighted"]
    assert len(moves) > 60
    for row in moves.nlargest(4).index:
        gap = found.loc[row] - again(data, data.index != row, fit, **options)
        assert (gap.abs() <= 3 * quick.inclusion_mc_error().loc[row]).all()


@pytest.mark.parametrize("groups", [0, 20])
def test_a_sampled_fit_finds_a_covariate_that_is_in_every_draw_and_rests_on_one_unit(groups):
    data, unit = planted(100, 12, groups)
    by, options = "study" if groups else None, {"response": "y", "covariates": names(12)}
    sampled = bb.fit(data, engine="native", search="sample", **options)
    assert sampled.bma().inclusion().loc["x1", "inclusion"] > 0.9999
    influence, exact = sampled.influence(by), bb.fit(data, engine="native", **options).influence(by)
    errors = influence.inclusion_mc_error()
    scores = ((influence.inclusion() - exact.inclusion()) / (errors + 1e-3)).abs().to_numpy()
    assert scores.max() < 5
    assert np.mean(scores > 2) < 0.08
    assert errors.to_numpy().max() <= 0.02
    assert influence.methods().loc[unit] == "refitted"
    assert (influence.methods() == "reweighted").mean() > 0.5
    assert influence.turns().iloc[0, :3].tolist() == ["x1", unit, "out"]


def test_a_row_that_reverses_a_sign_is_named():
    data = table(40, 2)
    data.loc[5, ["x0", "y"]] = 40, -60
    turns = bb.fit(data, "y", engine="native").influence().turns().set_index("covariate")
    assert turns.loc[["x0"], ["left_out", "becomes"]].to_numpy().tolist() == [[5, "the other sign"]]


def test_a_group_without_which_nothing_can_be_fitted_is_named():
    data = table(40, 3, groups=4).assign(treated=lambda data: 1.0 * (data["study"] == 2))
    influence = bb.fit(
        data, "y", [*names(3), "treated"], always="treated", engine="native"
    ).influence("study")
    assert influence.inclusion().isna().all(axis=1).tolist() == [False, False, True, False]
    assert "without study 2" in influence.caveats()[0]
    assert "without study 2" in repr(influence)


def test_labels_may_be_values_an_index_level_or_cover_dropped_rows():
    data = table(30, 3, groups=5)
    data.loc[4, "x0"] = np.nan
    fit = bb.fit(data, "y", names(3), missing="drop", engine="native")
    expected = fit.influence("study").inclusion()
    pd.testing.assert_frame_equal(fit.influence(data["study"]).inclusion(), expected)
    indexed = bb.fit(data.set_index("study"), "y", missing="drop", engine="native")
    pd.testing.assert_frame_equal(indexed.influence("study").inclusion(), expected)
    for by, message in [("stdy", "Did you mean"), ([1, 2], "29 rows"), ([1] * 29, "every row")]:
        with pytest.raises(ValueError, match=message):
            fit.influence(by)
    with pytest.raises(ValueError, match="no label in rows 0"):
        fit.influence([None, *range(28)])


def test_a_loaded_fit_asks_for_the_data(tmp_path):
    data = table(30, 3, groups=5)
    fit = bb.fit(data, "y", names(3), engine="native")
    fit.save(path := tmp_path / "saved.fit")
    for method in "influence", "robustness", "cross_validate":
        with pytest.raises(ValueError, match=r"data=table"):
            getattr(bb.load(path), method)()
    found = bb.load(path, data=data.iloc[::-1]).influence("study").inclusion()
    pd.testing.assert_frame_equal(found, fit.influence("study").inclusion())


def test_the_plot_marks_and_names_what_turns():
    data, row = planted(38, 4)
    influence = bb.fit(data, "y", engine="native").influence()
    ax = bb.plots.influence(influence)
    turned = next(line for line in ax.lines if line.get_label() == "Turns the conclusion")
    assert influence.inclusion().loc[row, "x1"].round(3) in turned.get_xdata()
    assert f"row {row}" in [text.get_text() for text in ax.texts]
    plt.close(ax.figure)
