"""A user who did not ask about dependence is told where it is clear, and seldom otherwise."""

import numpy as np
import pandas as pd
import pytest

import bmsbridge as bb
from bmsbridge.design.roles import Specification
from bmsbridge.fitting import prepare
from tests.dependence.tables import NAMES, simulate


def advice(table, covariates=NAMES, **roles):
    return " ".join(prepare(table, Specification("y", covariates, **roles))[0].design.unmodelled)


def test_the_advice_stands_beside_the_verdict_and_works(tmp_path):
    table = simulate([8] * 20, 0.5).drop(columns="year")
    fit = bb.fit(table, "y", NAMES, engine="native")
    fit.save(tmp_path / "fit")
    for result in fit, fit.bma(), bb.load(tmp_path / "fit").cma():
        assert "groups='site'" in " ".join(result.summary().verdict)
    assert not advice(table, groups="site")
    assert not advice(table, fixed_effects="site", covariates=["b", "c"])


def test_times_are_found_in_any_order_and_form():
    table = simulate([120], phi=0.8)
    dates = pd.to_datetime(table["year"], unit="D")
    assert "time='year'" in advice(table)
    assert "time='year'" in advice(table.set_index("year"))
    assert "time='year'" in advice(table, [*NAMES, "year"])
    assert "time='t'" in advice(table.rename(columns={"year": "t"}))
    assert "time='seen'" in advice(table.drop(columns="year").assign(seen=dates))
    assert not advice(table, time="year")


def test_a_panel_gets_both_options():
    table = simulate([30] * 12, 0.6, 0.7)
    assert "groups='site'" in advice(table)
    assert "time='year' as well" in advice(table)
    assert "time='year' as well" in advice(table, groups="site")
    assert "time=" not in advice(simulate([30] * 12, 0.6))


@pytest.mark.parametrize("ascending", [True, False])
def test_a_table_sorted_by_its_response_is_no_time_series(ascending):
    table = simulate([200]).drop(columns="year").sort_values("y", ascending=ascending)
    assert not advice(table.reset_index(drop=True))
    assert not advice(
        table.assign(id=range(200), band=pd.qcut(table["y"], 8), rank=table["y"].rank())
    )


def test_false_alarms_are_rare():
    tables = (simulate([6] * 10, seed=seed) for seed in range(150))
    assert np.mean([bool(advice(table, weights=None)) for table in tables]) <= 0.03


def test_columns_of_any_kind_are_passed_over():
    table = simulate([60])
    odd = {"list": [[1]] * 60, "none": None, "mixed": [1, "a"] * 30, "z": 1j, "wide": np.inf}
    assert not advice(table.assign(**odd).set_index(["site", "w"]))


def clustered_noise(option):
    """Smooth or group-level noise covariates, of which some look certain if rows count singly."""
    rng, site = np.random.default_rng(3), np.arange(300) // 15
    if option == "groups":
        noise = rng.normal(size=(20, 7))[site]
    else:
        noise = rng.normal(size=(300, 7)).cumsum(axis=0) / 3
    table = pd.DataFrame(noise[:, 1:]).add_prefix("z").assign(real=rng.normal(size=300))
    table["y"] = table["real"] + 2 * noise[:, 0] + 0.3 * rng.normal(size=300)
    return table.assign(site=site) if option == "groups" else table.assign(year=np.arange(300))


@pytest.mark.parametrize(("option", "column"), [("groups", "site"), ("time", "year")])
def test_nothing_is_robust_that_falls_once_the_dependence_is_allowed_for(option, column, tmp_path):
    table = clustered_noise(option)
    names = list(table.columns[:7])
    fit = bb.fit(table, "y", names, engine="native")
    found = fit.robustness(leave_out=False)
    proper = bb.fit(table, "y", names, **{option: column}).bma().inclusion()["inclusion"] > 0.5
    fallen = (found["conclusion"] == "in") & ~proper
    assert (fallen & found["survives_theta"] & found["survives_g"]).any()
    assert found["survives_dependence"].tolist() == (proper == (found["inclusion"] > 0.5)).tolist()
    assert found.loc[fallen, "turned_by"].str.contains(f"out with {option}={column!r}").all()
    assert not found.loc[fallen, "robust"].any()
    assert found.loc["real", "robust"]

    fit.save(tmp_path / "fit")
    assert not bb.load(tmp_path / "fit").robustness(leave_out=False)["robust"].any()
    assert bb.load(tmp_path / "fit", table).robustness(leave_out=False).equals(found)
