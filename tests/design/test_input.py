"""What `fit` and `predict` accept, and what they refuse."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bmsbridge as bb
from bmsbridge.design import outcome
from bmsbridge.design.build import build_regression
from bmsbridge.design.roles import Specification
from tests.oracles import brute_force, simulated

DATA = simulated(24, 4)


def native(data=DATA, response="y", **options):
    return bb.fit(data, response, **{"engine": "native"} | options)


def with_value(column, value, dtype=float):
    changed = DATA.astype({column: dtype})
    changed.loc[3, column] = value
    return changed


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (with_value("x2", np.nan), {}, r"Missing values in 'x2', in rows 3.*missing='drop'"),
        (with_value("y", pd.NA, "Float64"), {}, "Missing values in 'y'"),
        (with_value("x2", np.inf), {"missing": "drop"}, "Infinite values in 'x2', in rows 3"),
        (with_value("x2", "n.d.", object), {}, "'x2' is numeric but has 'n.d.' in row 3"),
        (with_value("x2", "n.d.", object), {"categorical": "x2"}, "'x2' is numeric but has 'n.d.'"),
        (
            with_value("x2", "n.d.", object),
            {"response": "y ~ x2"},
            "'x2' is numeric but has 'n.d.'",
        ),
        (DATA.astype({"x1": str}), {}, "'x1' holds numbers stored as text"),
        (DATA.assign(site=list("ab") * 12), {}, "'site' holds text.*categorical="),
        (DATA.assign(day=pd.date_range("2020", periods=24)), {}, "'day' holds datetime"),
        (DATA.assign(z=1j), {}, "'z' holds complex"),
        (DATA.assign(c=7), {}, "'c' is constant"),
        (DATA.assign(c=[0.1 + 0.2, 0.3] * 12), {}, "'c' is constant"),
        (DATA.assign(y=2.0), {}, "response 'y' is constant"),
        (DATA.assign(y=pd.Categorical(list("abc") * 8)), {}, "'y' .* holds text"),
        (DATA.assign(copy=3 * DATA["x2"] + 1), {}, "'copy' duplicates.*'x2'"),
        (DATA.assign(s=DATA["x1"] + DATA["x3"]), {}, "'s' is a linear combination of 'x1', 'x3'"),
        (
            DATA.assign(s=DATA["x1"] + DATA["x3"]) + 1e9,
            {},
            "'s' is a linear combination of 'x1', 'x3'",
        ),
        (DATA.set_axis(["y", "a", "a", "b", "c"], axis=1), {}, "Several columns are named 'a'"),
        (DATA.head(3), {}, "Too few rows: 3"),
        (DATA.head(5), {"always": ["x1", "x2"]}, "Too few rows: 5"),
        (DATA[["y"]], {}, "no covariates"),
        (DATA, {"response": "yy"}, "no 'yy'"),
        (DATA, {"covariates": ["x1", "y"]}, "'y' is the response"),
        (DATA, {"covariates": ["x1", "x1"]}, "appears twice"),
        (DATA, {"covariates": ["x1"], "always": "x2"}, "always: there is no 'x2'"),
        (DATA, {"engine": "R"}, "engine='R'.*'bms'"),
        (DATA, {"search": "exhaustive"}, "search='exhaustive'"),
        (DATA, {"missing": "omit"}, "missing='omit'"),
        (DATA, {"seed": -1}, "seed"),
        (DATA, {"n_jobs": 0}, "n_jobs"),
        (DATA, {"search": "enumerate", "draws": 100}, "search='sample'"),
        (DATA, {"engine": "bms", "checkpoint": "file"}, "native enumeration only"),
        (DATA, {"heredity": True}, "no covariate is an interaction"),
        (DATA, {"weights": np.arange(24)}, "Weights must be positive"),
        (DATA, {"weights": DATA["x1"].abs()[::-1]}, "different row labels"),
        (DATA, {"response": np.exp(DATA["y"])}, "also in the table"),
        (DATA, {"response": DATA["x3"].to_numpy()}, "also in the table, as 'x3'"),
        (DATA.assign(s=DATA["x1"] + DATA["x3"]).astype("float32"), {}, "'s' is a linear"),
        (DATA.assign(z=[*DATA["x1"][:9], *["n/a"] * 15]), {"response": "y ~ z"}, "has 'n/a'"),
        (DATA.assign(z=["1,5", "2,5"] * 12), {"response": "y ~ z"}, "stored as text"),
        (DATA.assign(z=["north", "North", "south"] * 8), {"categorical": "z"}, "differ only in"),
        (DATA.assign(z=["north", "north.", "south"] * 8), {"groups": "z"}, "differ only in"),
        (
            DATA.assign(z=["north", "ｎｏｒｔｈ", "south"] * 8),
            {"categorical": "z"},
            "differ only in",
        ),
        (DATA.assign(z=["a", "a ", "b"] * 8), {"fixed_effects": "z"}, "differ only in"),
        (DATA.assign(id=range(24)), {"categorical": "id"}, "'id' has 24 levels"),
        (np.ma.masked_greater(DATA.to_numpy(), 2), {"response": 0}, "Missing values"),
        (np.zeros((5, 502)), {"response": 0}, "the limit is 500"),
        ("data.csv", {}, "read_table"),
    ],
)
def test_bad_input_is_refused_by_name(data, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        native(data, **options)


def test_rows_are_dropped_only_on_request_and_only_for_columns_in_use():
    gappy = with_value("x2", np.nan).assign(unused=np.nan)
    before = gappy.copy()
    fit = native(gappy, covariates=["x1", "x2"], missing="drop")
    assert gappy.equals(before)
    assert fit.n_rows == 23
    assert "1 of 24 rows" in repr(fit.bma())
    assert fit.models().equals(native(DATA.drop(index=3), covariates=["x1", "x2"]).models())


@pytest.mark.parametrize("engine", ["bms", "native"])
@settings(max_examples=15)
@given(
    powers=st.lists(st.integers(-150, 150), min_size=5, max_size=5),
    offset=st.sampled_from([0, 1e5]),
)
def test_results_do_not_depend_on_units(engine, powers, offset):
    units = 10.0 ** np.array(powers)
    scaled = (DATA + offset) * units
    plain, changed = native().cma(), native(scaled, engine=engine).cma()
    ends = ["lower", "upper"]
    np.testing.assert_allclose(changed.inclusion()[ends], plain.inclusion()[ends], atol=1e-9)
    np.testing.assert_allclose(
        changed.predict(scaled)[ends] / units[0] - offset, plain.predict(DATA)[ends], atol=1e-8
    )
    sd = changed.fit.bma().coefficients()["sd"] * units[1:] / units[0]
    np.testing.assert_allclose(sd, plain.fit.bma().coefficients()["sd"], rtol=1e-8)


def test_other_containers_and_number_types_give_the_same_numbers():
    data = DATA.assign(x3=DATA["x3"] > 0, x4=(DATA["x4"] * 9).round().astype("Int64"))
    floats = data.astype(float)
    expected = native(floats).bma().predict(floats).to_numpy()
    decimals = data.assign(x1=[Decimal(value) for value in data["x1"]])
    for table in (
        data,
        decimals,
        pl.from_pandas(data),
        data.to_dict("list"),
        floats.to_records(index=False),
    ):
        np.testing.assert_allclose(native(table).bma().predict(table), expected)
    array = floats.to_numpy()
    np.testing.assert_allclose(
        native(array[:, 1:], array[:, 0]).bma().predict(array[:, 1:]), expected
    )
    for new in (array, array[:, 1:]):
        np.testing.assert_allclose(native(array, 0).bma().predict(new), expected)


def test_new_data_is_matched_by_name_and_keeps_its_index():
    cma = native().cma()
    expected = cma.predict(DATA)
    shuffled = (
        DATA.iloc[:, ::-1].rename(columns={"x1": " X1"}).assign(note="text").set_axis([7] * 24)
    )
    assert cma.predict(shuffled).equals(expected.set_axis([7] * 24))
    assert cma.predict(DATA.loc[5]).equals(cma.predict(DATA.loc[[5]]))
    np.testing.assert_allclose(cma.predict(DATA.loc[5].to_dict()), expected.loc[[5]])
    for result in (cma.predict, cma.predict_interval, cma.log_score, cma.fit.bma().predict):
        assert len(result(DATA.head(0))) == 0


@pytest.mark.parametrize(
    ("new", "message"),
    [
        (DATA.rename(columns={"x2": "x_2"}), "lacks 'x2'"),
        (with_value("x2", np.nan), "Missing values in 'x2', in rows 3"),
        (DATA.to_numpy()[:, 1:], "matched by column name"),
        (pd.concat([DATA, DATA["x1"]], axis=1), "Several columns are named 'x1'"),
    ],
)
def test_bad_new_data_is_refused(new, message):
    with pytest.raises(ValueError, match=message):
        native().bma().predict(new)


def test_a_column_never_stands_in_for_its_twin_in_another_case():
    data = DATA.rename(columns={"x1": "m", "x2": "M"})
    for fit in (native(data), native(data, covariates=["m", "x3"])):
        with pytest.raises(ValueError, match="lacks 'm'"):
            fit.bma().predict(data.drop(columns="m"))


def test_long_new_data_gives_the_same_answer_in_parts():
    cma = native().cma()
    long = DATA.iloc[np.arange(450_000) % 24]
    np.testing.assert_allclose(cma.predict(long).tail(24), cma.predict(DATA), atol=1e-7)


@pytest.mark.parametrize("engine", ["bms", "native"])
@pytest.mark.parametrize(
    ("rows", "k", "always"), [(10, 1, ()), (4, 5, ()), (8, 9, (0,)), (9, 2, (0, 1))]
)
def test_the_smallest_designs(engine, rows, k, always):
    data = simulated(rows, k)
    brute = brute_force(data.iloc[:, 1:], data["y"], rows, always=always)
    fit = native(data, always=data.columns[1:][list(always)], engine=engine)
    assert len(fit.models()) == len(brute.size)
    expected = brute.probabilities(0.3) @ brute.predict(data.iloc[:, 1:])
    np.testing.assert_allclose(fit.cma((0.3, 0.3)).predict(data)["upper"], expected)
    assert ("prior zero" in repr(fit.cma())) == (k > rows - 3)


def test_singular_models_of_a_short_table_get_prior_zero_in_the_native_engine():
    cars = bb.datasets.load("mtcars").iloc[[4, 6, 11, 12, 2, 17]]  # vs equals am in these rows
    brute = brute_force(cars.iloc[:, 1:], cars["mpg"], 6)
    fit = bb.fit(cars, "mpg")
    assert fit.engine == "native"
    assert len(fit.models()) == len(brute.size) < 176
    np.testing.assert_allclose(
        fit.bma().inclusion()["inclusion"], brute.probabilities(0.5) @ brute.included
    )
    assert "Singular models" in repr(fit)
    with pytest.raises(ValueError, match="singular"):
        bb.fit(cars, "mpg", engine="bms")


def test_auto_uses_bms_up_to_fifteen_free_covariates():
    data = simulated(40, 16)
    assert bb.fit(data, "y", max_size=2).engine == "native"
    assert bb.fit(data, "y", always="x1", max_size=2).engine == "bms"


def test_results_share_no_labels_with_the_caller_or_each_other():
    data = DATA.copy()
    fit = native(data)
    bma, cma = fit.bma(), fit.cma()
    for result in (bma.predict(data), cma.predict(data), bma.inclusion(), bma.covariance()):
        result.index.name = "changed"
    cma.curve(data).columns.name = fit.model_predictions(data).columns.name = "changed"
    assert data.index.name is None
    assert bma.coefficients().index.name == cma.inclusion().index.name == "covariate"


def test_tuples_can_be_column_names():
    data = DATA.set_axis(pd.MultiIndex.from_product([["u"], DATA.columns]), axis=1)
    fit = native(data, ("u", "y"), always=("u", "x3"))
    np.testing.assert_allclose(fit.bma().predict(data), native(always="x3").bma().predict(DATA))


@pytest.mark.parametrize(
    "change", [lambda table: table.astype("float32"), lambda table: table + 1e8]
)
def test_a_dependency_blurred_by_rounding_still_makes_models_singular(change):
    data = DATA.assign(s=DATA["x1"] + DATA["x3"], c=1.0)
    exact, blurred = (native(table, collinear="allow") for table in (data, change(data)))
    assert len(blurred.models()) == len(exact.models()) == 28
    np.testing.assert_allclose(blurred.bma().coefficients(), exact.bma().coefficients(), atol=1e-5)
    with pytest.raises(ValueError, match="BMS cannot fit this accurately"):
        blurred.to_bms()


def test_a_columns_values_stand_for_its_name():
    data = DATA.assign(w=np.exp(DATA["x1"]), block=np.arange(24) % 3)
    named = native(data, weights="w", fixed_effects="block", always="x2")
    for weights in (data["w"], data["w"].to_numpy(), data["w"].tolist(), data["w"] / 7):
        fit = native(
            data, data["y"], weights=weights, fixed_effects=[data["block"]], always=data["x2"]
        )
        assert fit.bma().predict_interval(data).equals(named.bma().predict_interval(data))
    assert "w" in native(data, weights=1 / data["w"] ** 2).covariates
    with pytest.raises(ValueError, match="add them to the table"):
        native(fixed_effects=data["block"].to_numpy())


@pytest.mark.parametrize("step", [1, 1 / 12])
def test_single_precision_does_not_make_a_cubic_singular(step):
    year = np.arange(1960, 2020, step)
    y = ((year - 1990) / 15) ** 3 + np.random.default_rng(0).normal(size=len(year))
    single = pd.DataFrame({"y": y, "t": year, "t2": year**2, "t3": year**3}).astype("float32")
    assert native(single).models().equals(native(single.astype(float)).models())


@pytest.mark.parametrize("parts", [2, 12, 60])
@pytest.mark.parametrize("mean", [0, 100])
def test_a_total_summed_in_single_precision_is_found(parts, mean):
    values = np.random.default_rng(parts).normal(mean, size=(100, parts + 1)).astype("float32")
    table = np.column_stack([values, values[:, 1:].cumsum(axis=1)[:, -1]])
    with pytest.raises(ValueError, match="is a linear combination"):
        native(table, 0)


def test_weights_in_an_arrays_first_column_are_found_again(tmp_path):
    table = np.column_stack([np.exp(DATA["x1"]), DATA])
    fit = bb.fit(table, 1, weights=0, engine="native")
    fit.save(tmp_path / "fit")
    loaded = bb.load(tmp_path / "fit", data=table)
    np.testing.assert_array_equal(loaded.observations.weights, table[:, 0])


def test_a_count_without_a_formula_does_not_load_its_slow_library(monkeypatch):
    monkeypatch.setitem(vars(outcome), "formula", None)
    counts = DATA.assign(y=np.arange(24) % 5)
    found = build_regression(counts, Specification("y", family="poisson", offset="x1"))
    np.testing.assert_array_equal(found.observations.offset, DATA["x1"])
