"""The robustness table, against fits at each prior and without each row."""

import pickle
import re

import numpy as np
import pandas as pd
import pytest

import bmsbridge as bb
from bmsbridge import progress
from bmsbridge.bounds import g_nodes
from bmsbridge.posterior.refitting import leaving_out
from bmsbridge.results import robustness
from tests.oracles import simulated
from tests.robustness.tables import names, planted, table, with_response


def fitted(data, covariates, **options):
    return bb.fit(data, "y", names(covariates), engine="native", **options)


def inside(fit, theta=0.5):
    return fit.bma(theta).inclusion()["inclusion"] > 0.5


@pytest.mark.parametrize("seed", range(3))
def test_every_column_agrees_with_brute_force(seed):
    data = table(36, 9, groups=9, seed=seed, share=0.1)
    fit = fitted(data, 9)
    found, now = fit.robustness("study"), inside(fit)

    def holds(others):
        return (pd.DataFrame(others) == now).all()

    by_theta = holds([inside(fit, theta) for theta in np.linspace(0.05, 0.95, 46)])
    other_g = [fit.refit(g=g) for g in np.geomspace(36, 81, 9)]
    jointly = holds([inside(one, theta) for one in other_g for theta in (0.05, 0.5, 0.95)])
    expected = {
        "survives_theta": by_theta,
        "survives_g": holds([inside(one) for one in other_g]) & (jointly | ~by_theta),
        "survives_rows": holds([inside(fitted(data.drop(row), 9, g=36)) for row in data.index]),
        "survives_groups": holds(
            [inside(fitted(data.drop(own.index), 9, g=36)) for _, own in data.groupby("study")]
        ),
    }
    for name, flags in expected.items():
        assert found[name].tolist() == flags.tolist(), name
    assert found["robust"].tolist() == pd.DataFrame(expected).all(axis=1).tolist()
    assert found["robust"].tolist() == (found["turned_by"] == "").tolist()
    assert 0 < found["robust"].sum() < 9
    assert (found["conclusion"] == "in").tolist() == now.tolist()
    means = fit.bma().coefficients(conditional=True)["mean"]
    np.testing.assert_allclose(found["effect"], means)
    assert (found["direction"] == "positive").tolist() == (now & (means > 0)).tolist()
    for name, words in found["turned_by"].items():
        for study in re.findall(r"study (\d+)", words):
            assert inside(fitted(data[data["study"] != int(study)], 9, g=36))[name] != now[name]
        for side, theta in re.findall(r"if θ ([<>]) ([\d.]+)", words):
            step = 0.002 if side == ">" else -0.002
            assert inside(fit, float(theta) + step)[name] != now[name]
            assert inside(fit, float(theta) - step)[name] == now[name]


def test_the_g_that_turns_a_covariate_is_stated():
    fit = fitted(table(38, 6), 6)
    found = fit.robustness(g=(38, 10**5))["turned_by"].str.extract(r"g is above about ([\d,]+)")
    found = found[0].dropna()
    assert len(found) >= 2
    for name, g in found.str.replace(",", "").astype(float).items():
        assert inside(fit.refit(g=g / 1.15))[name]
        assert not inside(fit.refit(g=g * 1.15))[name]


@pytest.mark.parametrize(
    "options",
    [{}, {"search": "sample"}, {"groups": "study"}],
    ids=str,
)
def test_a_planted_study_is_named_and_a_true_effect_is_robust(options):
    data, study = planted(200, 8, groups=20)
    if "groups" in options:  # a random intercept would absorb a shift of the whole study
        own = data["study"] == study
        data.loc[own, ["x1", "y"]] *= np.resize([1, -1], own.sum())[:, None]
    found = fitted(data, 8, **options).robustness("study")
    assert found.loc["x1", "turned_by"] == f"out without study {study}"
    assert found.loc["x1", ["survives_theta", "survives_g", "survives_rows"]].all()
    assert found["robust"].iloc[:2].tolist() == [True, False]


def test_a_planted_count_and_a_planted_year_are_named():
    counts = with_response(table(120, 4), "poisson")
    counts.loc[17, ["x3", "y"]] = 9, 40
    found = fitted(counts, 4, family="negative-binomial").robustness()
    assert found.loc["x3", "turned_by"].startswith("out without row 17")
    data, row = planted(60, 4)
    series = data.set_axis(pd.date_range("1960", periods=60, freq="YS", name="year"))
    found = fitted(series, 4, time="year").robustness()
    assert found.loc["x1", "turned_by"] == f"out without year {1960 + row}-01-01"
    assert found.loc["x0", "robust"]


def test_rivals_are_the_near_copies():
    data = table(60, 4)
    data["twin"] = data["x0"] + 0.03 * np.random.default_rng(1).normal(size=60)
    rivals = bb.fit(data, "y", engine="native").robustness()["rival"].dropna()
    assert rivals.to_dict() == {"x0": "twin", "twin": "x0"}


def test_a_rival_that_only_one_row_keeps_out():
    data = table(60, 2)
    data["twin"] = data["x0"]
    data["x0"] += 0.8 * np.random.default_rng(1).normal(size=60)
    data.loc[9, "twin"] -= 9
    found = bb.fit(data.assign(y=data["y"] + data["x0"] / 20), "y", engine="native").robustness()
    assert found.loc["x0", ["conclusion", "rival"]].tolist() == ["in", "twin"]
    assert found.loc["x0", "turned_by"].startswith("out without row 9")


def test_what_was_not_tried_is_said_and_is_not_claimed(tmp_path):
    fit = fitted(table(38, 5), 5, g="hyper", always="x4")
    fit.save(tmp_path / "saved.fit")
    found = bb.load(tmp_path / "saved.fit").robustness(leave_out=False)
    assert found[["survives_g", "survives_rows", "survives_groups"]].isna().all().all()
    assert found.scope.over == ("any θ from 0.05 to 0.95",)
    printed = " ".join(repr(found).split())
    assert "g was not varied" in printed
    assert "No rows were left out" in printed
    assert "θ = 0.05 expects 1.2 of these 5 to matter, and θ = 0.95 expects 4.8" in printed
    assert found.loc["x4", ["conclusion", "robust"]].tolist() == ["always included", False]


@pytest.mark.filterwarnings("ignore::bmsbridge.ConvergenceWarning")
def test_a_short_run_gets_no_verdict():
    found = fitted(table(38, 10), 10, search="sample", draws=3000).robustness(theta=(0.3, 0.7))
    assert set(found["conclusion"]) == {"no verdict"}
    assert not found["robust"].any()
    assert "robustly" not in repr(found)


def test_another_prior_draws_the_conclusion():
    fit = fitted(table(38, 11), 11)
    for options in {"prior": bb.BetaBinomial(1, 20)}, {"theta": 0.02}:
        found = fit.robustness(**options)
        np.testing.assert_allclose(found["inclusion"], fit.bma(**options).inclusion()["inclusion"])
        assert not found.loc["x5", "survives_theta"]
    assert found.loc["x5", "conclusion"] == "out"
    boxed = fit.robustness(theta={"x0": (1e-9, 0.9)})
    assert boxed.loc["x0", "turned_by"].startswith("out at some θ")


def test_a_loss_that_cannot_be_judged_is_left_out_of_what_robust_means():
    data = table(40, 3, groups=4).assign(treated=lambda data: 1.0 * (data["study"] == 2))
    fit = bb.fit(data, "y", [*names(3), "treated"], always="treated", engine="native")
    scope = fit.robustness("study").scope
    assert scope.over[-1] == "the loss of any one study other than study 2"
    assert "'treated' is constant" in scope.notes[0]


def test_it_is_a_data_frame_that_prints_its_conclusion_first():
    data = table(60, 2).assign(soil=pd.Categorical(["clay", "sand", "loam"] * 20))
    data = data.assign(y=data["y"] + 3 * (data["soil"] == "sand"), x1=-data["x1"])
    found = bb.fit(data, "y", engine="native").robustness()
    assert " ".join(repr(found).split()).startswith(
        "3 of 3 covariates probably matter: y is higher with x0; lower with x1; different across "
        "soil. That is robust. “Robust” means that the conclusion survives each of these: any θ "
        "from 0.05 to 0.95, any g from 16 to 60 and the loss of any one row."
    )
    assert repr(pickle.loads(pickle.dumps(found))) == repr(found)
    assert type(found[found["robust"]]) is pd.DataFrame
    assert "survives every check" in found._repr_html_()


def test_progress_is_shown_and_an_interrupt_stops_the_work(monkeypatch, capsys):
    fit, calls = fitted(table(30, 3, groups=10), 3), []
    search = leaving_out.choice.searched

    def interrupted(*arguments):
        if calls.append(1) or len(calls) == 4:
            raise KeyboardInterrupt
        return search(*arguments)

    monkeypatch.setattr(progress, "_QUIET_SECONDS", 1e-9)
    monkeypatch.setattr(leaving_out.choice, "searched", interrupted)
    with pytest.raises(KeyboardInterrupt):
        fit.influence("study")
    assert len(calls) == 4
    assert "Leaving out:  10%" in capsys.readouterr().err


def test_nothing_is_robust_if_the_results_cannot_be_followed_over_g(monkeypatch):
    fit = bb.fit(simulated(60, 4), "y", engine="native")
    assert fit.robustness()["robust"].any()
    monkeypatch.setattr(g_nodes, "_doubt", lambda tables: 1.0)
    table = fit.robustness()
    assert not table["robust"].any() and "change abruptly with g" in repr(table)


@pytest.mark.long
def test_a_long_enumeration_is_reweighted_over_g_to_the_same_table(monkeypatch):
    data = simulated(50, 22, seed=4, noise=1.5, correlation=0.6)
    fit = bb.fit(data, "y")
    exact, repeated = fit.cma(g=(50, 484)), fit.robustness(leave_out=False)
    monkeypatch.setattr(robustness, "_LONGEST_REPEATED_SECONDS", 0)
    found = robustness._over_g(fit, exact.theta, exact.g, False).inclusion()
    for side in "lower", "upper":
        gap = (found[side] - exact.inclusion()[side]).abs()
        assert (gap < 4 * found[f"{side}_mc_error"] + 1e-4).all()
        assert gap.max() < 0.005
    assert not repeated["survives_g"].all()
    assert fit.robustness(leave_out=False)["turned_by"].equals(repeated["turned_by"])
    too_far = robustness._over_g(fit, exact.theta, (5, 6), False)
    assert too_far.inclusion().equals(fit.cma(g=(5, 6)).inclusion())


def test_a_sampled_probability_within_its_error_of_one_half_is_not_robust():
    data = simulated(50, 10, seed=8, noise=2.0, correlation=0.6)
    fit = bb.fit(data, "y", engine="native", search="sample")
    name, [flip] = next(one for one in fit.cma().tipping_points()["flips"].items() if one[1])
    found = fit.robustness(theta=(flip + 1e-5, flip + 2e-5), leave_out=False).loc[name]
    assert found[["conclusion", "robust", "survives_theta"]].tolist() == ["in", False, False]
    assert "too close to 0.5 to call" in found["turned_by"]
