"""Preparing a table, against SciPy and row-by-row loops."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import mstats

import bmsbridge as bb

NAN = np.nan


@pytest.fixture
def raw():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(60, 3)), columns=["y", "a", "b"])
    table["se"] = rng.uniform(0.5, 2, 60)
    table["y"] += table["a"]
    table.loc[[3, 8], "b"] = -999
    return table


def computed(text, **columns):
    return bb.prepare(columns, f"new = {text}")["new"].tolist()


@given(st.integers(0, 99), st.integers(5, 300), st.sampled_from([1, 2.5, 10, 25]))
def test_winsorising_equals_scipys(seed, rows, percent):
    values = np.random.default_rng(seed).standard_t(2, rows)
    found = bb.prepare({"x": [*values, NAN]}, f"winsorise x at {percent}%")["x"]
    np.testing.assert_array_equal(found, [*mstats.winsorize(values, (percent / 100,) * 2), NAN])


@settings(max_examples=15)
@given(st.integers(0, 999), st.integers(1, 3), st.booleans())
def test_lags_follow_time_within_each_series(seed, back, dates):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame([(s, t) for s in "abc" for t in range(12)], columns=["site", "t"])
    table = table.sample(28, random_state=rng).assign(x=rng.normal(size=28))
    known = {(row.site, row.t): row.x for row in table.itertuples()}
    table["when"] = [f"2020-{t + 1:02}-01" for t in table.t] if dates else 1990 + 5 * table.t
    steps = [f"{name} = {name}(x, {back})" for name in ("lag", "lead", "diff")]
    found = bb.prepare(table.set_index("when"), "along when within site", steps)
    before, after = ([known.get((s, t + k), NAN) for s, t in known] for k in (-back, back))
    expected = np.transpose([before, after, table.x - before])
    np.testing.assert_array_equal(found[["lag", "lead", "diff"]], expected)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a > 0", [1, 0, NAN, NAN]),
        ("a > 0 & b > 0", [1, 0, 0, NAN]),
        ("a > 0 || b > 0", [1, 0, NAN, 1]),
        ("not a > 0 and !missing(a)", [0, 1, 0, 0]),
        ("ifelse(a > 0, log(a), 7)", [0, 7, NAN, NAN]),
        ("s %in% c('u', 'v')", [1, 1, 0, NAN]),
        ("s != 'u'", [0, 0, 1, NAN]),
        ("scale(a)", [0.5**0.5, -(0.5**0.5), NAN, NAN]),
        ("count(s)", [2, 2, 1, NAN]),
        ("b - mean(b, s)", [0.5, -0.5, 0, NAN]),
    ],
)
def test_a_gap_is_never_a_no(text, expected):
    labels = ["u", "v" if "'v'" in text else "u", "w", None]
    found = computed(text, a=[1, -1, NAN, NAN], b=[1, 0, 0, 1], s=labels)
    np.testing.assert_allclose(found, expected)


def test_filters_say_what_became_of_gaps():
    table = {"a": [1, 2, NAN, 4]}
    assert bb.prepare(table, "keep if a > 1").index.tolist() == [1, 3]
    dropped = bb.prepare(table, "drop if a > 1")
    assert dropped.index.tolist() == [0, 2]
    assert "2 of 4 rows where a > 1, and kept 1" in dropped.attrs["bmsbridge"]["notes"][0]


@pytest.mark.parametrize(
    ("how", "expected"),
    [
        ("mean", [1, 5, 4, 5, 10]),
        ("median", [1, 4, 4, 4, 10]),
        ("-2.5", [1, -2.5, 4, -2.5, 10]),
        ("mean(x, site)", [1, 2.5, 4, 10, 10]),
        ("previous", [1, 1, 4, NAN, 10]),
        ("interpolation", [1, 2, 4, NAN, 10]),
    ],
)
def test_filling(how, expected):
    table = pd.DataFrame({"site": [*"aaabb"], "t": [1, 2, 4, 5, 6], "x": [1, NAN, 4, NAN, 10]})
    found = bb.prepare(table.iloc[[4, 2, 0, 3, 1]], "along t within site", f"fill x with {how}")
    np.testing.assert_array_equal(found["x"].sort_index(), expected)


def test_missing_codes_in_every_kind_of_column():
    table = {"a": [1, -999], "b": np.float32([-99.9, 2]), "c": ["ND", "3.5"], "d": ["x", "ND"]}
    found = bb.prepare(table, "missing -999, -99.9, ND", "fill d with 'unknown'")
    np.testing.assert_array_equal(found[[*"abc"]], [[1, NAN, NAN], [NAN, 2, 3.5]])
    assert found["d"].tolist() == ["x", "unknown"]


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson"])
def test_a_fit_keeps_its_steps_and_takes_raw_rows(raw, tmp_path, family):
    if family != "gaussian":
        raw["y"] = (raw["y"] > 0) * 1 if family == "binomial" else np.exp(raw["y"] / 2).round()
    steps = ("missing -999 in b", "drop if missing(b)", "size = log(se)", "winsorise a at 5%")
    before = raw.copy()
    fit = bb.fit(bb.prepare(raw, steps), "y", ["a", "b", "size"], engine="native", family=family)
    pd.testing.assert_frame_equal(raw, before)
    assert not raw.attrs
    plain = raw[raw.b != -999].assign(size=np.log(raw.se))
    by_hand = plain.assign(a=mstats.winsorize(plain.a.to_numpy(), (0.05, 0.05)).data)
    expected = bb.fit(by_hand, "y", ["a", "b", "size"], engine="native", family=family).bma()
    fit.save(tmp_path / "fit")
    for table in raw, by_hand:
        loaded = bb.load(tmp_path / "fit", table)
        assert (loaded.steps, len(loaded.observations.frame)) == (steps, 58)
    assert "Dropped the 2 of 60 rows where missing(b)." in loaded.methods()
    np.testing.assert_allclose(loaded.bma().predict(raw[:3]), expected.predict(plain[:3]))
    with pytest.raises(ValueError, match="Missing values in 'b'"):
        loaded.bma().predict(raw)


def test_computed_weights(raw, tmp_path):
    fit = bb.fit(raw, "y", ["a", "se"], weights="1/se**2", engine="native")
    weighted = raw.assign(w=raw.se**-2)
    expected = bb.fit(weighted, "y", ["a", "se"], weights="w", engine="native").bma()
    fit.save(tmp_path / "fit")
    found = bb.load(tmp_path / "fit", raw).bma()
    np.testing.assert_allclose(found.predict_interval(raw), expected.predict_interval(weighted))
    assert "Computed the weights 1/se**2." in fit.notes


def test_a_response_is_not_explained_by_its_own_ingredient(raw):
    with pytest.raises(ValueError, match="'z' is computed from 'e'"):
        bb.fit(bb.prepare(raw, "e = exp(y)", "z = sqrt(e)"), "z", ["a", "y"])
    assert bb.fit(bb.prepare(raw, "t = y/se"), "t", ["a", "se"], engine="native").n_rows == 60


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ("sort by a", "Cannot read the step"),
        ("a = log(a)", "a column 'a' already"),
        ("z = a.sum()", "cannot contain"),
        ("z = open('f')", "cannot contain"),
        ("z = lag(a)", "along year"),
        ("z = log(aa)", "not a column"),
        ("z = poly(a, 2)", "one value for each row"),
        ("z = site * 2", "gives text|Cannot evaluate"),
        ("keep if a", "no condition"),
        ("keep if a = 1", "=="),
        ("keep if a > 99", "leaves no rows"),
        ("drop if site == 'nort'", "'north'"),
        ("drop if site == 1", "holds the labels"),
        ("drop if a == '1'", "without quotes"),
        ("winsorise a at 1", "between 0% and 50%"),
        ("keep if site > 'o'", "has an order only"),
        ("keep if a != .", "missing"),
        ("z = lag(a, k=2)", "no names"),
        ("z = 3", "step 'z = 3'. '3' uses no column"),
        ("fill site with mean", "holds text"),
    ],
)
def test_refusals(step, message):
    with pytest.raises(ValueError, match=message):
        bb.prepare({"a": [1, 2, 3, 4], "site": ["north", "south"] * 2}, step)


@pytest.mark.parametrize(
    ("times", "message"), [([1, 1, 2, 3], "within site"), ([0, 1, 2.37, 5.9], "no common step")]
)
def test_times_that_allow_no_lag(times, message):
    with pytest.raises(ValueError, match=message):
        bb.prepare({"t": times, "x": [1, 2, 3, 4]}, "along t", "z = lag(x)")


def test_a_census_takes_lags_within_sites_before_it_drops_years():
    census = pd.DataFrame(
        {
            "site": [*"aaaabbb"],
            "year": [1, 2, 3, 4, 5, 6, 7],
            "count": [NAN, 10, 20, 30, 5, 6, 7],
            "snow": [1.0, 2, 3, 4, 5, 6, 7],
        }
    )
    found = bb.datasets.census_growth(census[::-1], lags={"count": 1, "snow": [1, 2]})
    expected = [[NAN, 1, NAN], [10, 2, 1], [NAN, NAN, NAN], [5, 5, NAN]]
    np.testing.assert_array_equal(found[["count_lag1", "snow_lag1", "snow_lag2"]], expected)
