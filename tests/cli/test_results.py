import dataclasses
import inspect
import io
import json
import sys
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bmsbridge as bb
from bmsbridge.cli.columns import Columns
from bmsbridge.cli.priors import Priors, Searching
from bmsbridge.cli.reading import Reading
from tests.live_bms import r_object

FIT = "fit data.csv --response y --engine native"
HOSTILE = ["[bold]", "\x1b[2J", "=1+1", "a_b & 5%", '"); stop("', "<script>", "missing='drop'"]


def assert_same(found, cma, new=None):
    table = found["covariates"].loc[cma.coefficients().index]
    assert len(table) == len(found["covariates"])
    bounds = cma.coefficients()[["lower", "upper"]]
    assert_allclose(table[["coefficient_lower", "coefficient_upper"]], bounds, 1e-9, 1e-14)
    if new is not None:
        ends = ["lower", "upper", "center"]
        assert_allclose(found["predictions"][ends], cma.predict(new)[ends], 1e-9)


@pytest.mark.parametrize(
    ("function", "groups", "positional"),
    [
        (bb.fit, [Columns, Searching], "data"),
        (bb.Fit.cma, [Priors], "self"),
        (bb.read_table, [Reading], "source"),
    ],
)
def test_every_argument_has_an_option(function, groups, positional):
    declared = {field.name for group in groups for field in dataclasses.fields(group)}
    own = {"exclude", "row_label", "name", "theta_for", "join", "steps"}
    declared = {"g" if name == "g_range" else name for name in declared}
    assert declared - own == inspect.signature(function).parameters.keys() - {positional}


def test_published_values_through_bms(data, results):
    bb.datasets.load("attitude").to_csv("attitude.csv")
    found = results("fit attitude.csv --response rating")
    assert (found["engine"], found["exact"], found["rows"]) == ("bms", True, 30)
    learning = found["covariates"].loc["learning", ["inclusion", "coefficient", "sd"]]
    assert learning.tolist() == pytest.approx([0.4056392, 0.096481513, 0.15135419], abs=5e-8)


@pytest.mark.parametrize(
    ("typed", "fitting", "bounding"),
    [
        ("--theta 0.2 0.6 --g 7.5", {"g": 7.5}, {"theta": (0.2, 0.6)}),
        ("--expected-size 2 3 --always a", {"always": "a"}, {"expected_size": (2, 3)}),
        ("--exclude C,d --g hyper=3", {"covariates": ["a", "b"], "g": "hyper=3"}, {}),
        ("--covariate a --covariate d", {"covariates": ["a", "d"]}, {}),
        ("--max-size 2 --dilution 1 --jobs 1 --no-progress", {"max_size": 2, "dilution": 1}, {}),
        (
            "--theta-for a=0.6:0.9 --theta-for b=0.3 --default-theta 0.1 0.2",
            {},
            {"theta": {"a": (0.6, 0.9), "b": 0.3}, "default_theta": (0.1, 0.2)},
        ),
    ],
)
def test_options_reach_the_library(data, results, typed, fitting, bounding):
    cma = bb.fit(data, "y", engine="native", **fitting).cma(**bounding)
    assert_same(results(f"{FIT} --predict new.csv {typed}"), cma, data.head(3))


def test_formula_factors_weights_and_gaps(data, results):
    data = data.assign(site=list("pqr") * 13 + ["p"], block=[1, 2] * 20, w=np.arange(1.0, 41))
    data.loc[9, "a"] = np.nan
    data.to_csv("data.csv", index=False)
    roles = {"fixed_effects": "block", "weights": "w", "missing": "drop", "heredity": True}
    fit = bb.fit(data, "y ~ a * b + site", engine="native", **roles)
    found = results(
        "fit data.csv --response 'y ~ a * b + site' --categorical site --fixed-effects block "
        "--weights w --missing drop --heredity --engine native"
    )
    assert_same(found, fit.cma())
    assert found["covariates"].loc["site[T.r]", "inclusion_upper"] == pytest.approx(
        fit.cma().inclusion().loc["site", "upper"]
    )
    assert "1 of 40 rows had gaps and were dropped." in found["notes"]


def test_the_prior_at_a_bound_can_be_used_again(data, results):
    first = results(f"{FIT} --predict new.csv --theta-for b=0.2:0.7")["predictions"].iloc[0]
    bma = bb.fit(data, "y", engine="native").bma(dict(first["theta_at_upper"]))
    assert bma.predict(data).iloc[0] == pytest.approx(first["upper"])


def test_credible_intervals(data, results):
    found = results(f"{FIT} --predict new.csv --level 0.8 --kind mean")
    cma, ends = bb.fit(data, "y", engine="native").cma(), ["interval_lower", "interval_upper"]
    expected = cma.predict_interval(data.head(3), 0.8, kind="mean")
    assert_allclose(found["predictions"][ends], expected[["lower", "upper"]])
    expected = cma.coefficient_intervals(0.8)
    assert_allclose(found["covariates"].loc[list("abcd"), ends], expected[["lower", "upper"]])


def test_a_sampled_fit_reports_its_errors(data, results):
    found = results(f"{FIT} --search sample --draws 20000 --seed 3 --predict new.csv --theta 0 1")
    assert not found["exact"]
    assert (found["sampling"]["seed"], found["sampling"]["theta_range"]) == (3, [0, 1])
    assert {"inclusion_lower_mc_error", "coefficient_mc_error"} <= set(found["covariates"])
    assert {"bma_mc_error", "lower_mc_error", "upper_mc_error"} <= set(found["predictions"])


def test_sampling_options_that_were_not_needed_are_mentioned(data, run):
    assert run(f"{FIT} --draws 1000").err == ["Note: the fit is exact and did not need --draws."]


def test_csv_is_one_table_with_the_notes_apart(data, run):
    printed = run(f"{FIT} --predict new.csv --format csv")
    table = pd.read_csv(io.StringIO(printed.out), index_col="row")
    assert table.index.tolist() == [1, 2, 3]
    assert_allclose(table["bma"], bb.fit(data, "y", engine="native").bma().predict(data.head(3)))
    assert any("Exact: all 16 models" in line for line in printed.err)


@pytest.mark.parametrize(
    ("form", "suffix"),
    [("table", "txt"), ("csv", "csv"), ("json", "json"), ("latex", "tex"), ("markdown", "md")],
)
def test_a_file_holds_what_would_be_printed(data, run, form, suffix):
    line = f"{FIT} --predict new.csv --theta-for a=0.5:0.9"
    assert run(f"{line} --out result.{suffix}").out == ""
    assert Path(f"result.{suffix}").read_text() == run(f"{line} --format {form}").out != ""


def test_workbook(data, run):
    run(f"{FIT} --predict new.csv --out result.xlsx")
    assert openpyxl.load_workbook("result.xlsx").sheetnames == [
        "covariates",
        "predictions",
        "robustness",
        "notes",
    ]


def test_the_printed_table_leaves_no_row_out(data, run):
    pd.concat([data] * 3).to_csv("new.csv", index=False)
    assert "\n120 " in run(f"{FIT} --predict new.csv").out


def test_standard_input(data, results, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.StringIO(data.to_csv(index=False)))
    found = results("fit - --response y --engine native")
    assert_same(found, bb.fit(data, "y", engine="native").cma())


def test_each_table_has_its_own_reading_options(data, results):
    data.to_csv("data.csv", index=False, sep=";", decimal=",", encoding="utf-16")
    with pd.ExcelWriter("new.xlsx") as book:
        data.tail(5).to_excel(book, sheet_name="old", index=False)
        data.head(3).to_excel(book, sheet_name="next", index=False)
    found = results(f"{FIT} --separator ';' --decimal , --predict new.xlsx --predict-sheet next")
    assert_same(found, bb.fit(data, "y", engine="native").cma(), data.head(3))


def test_labels_and_excluded_columns_may_hold_anything(data, results):
    extra = data.assign(plot=["007", "007", "12a", *range(37)], remark=["5%", *range(39)])
    extra.to_csv("data.csv", index=False)
    extra.head(3).to_csv("labelled.csv", index=False)
    line, cma = f"{FIT} --row-label plot --exclude remark", bb.fit(data, "y", engine="native").cma()
    for new, labels in [("labelled.csv", ["007", "007", "12a"]), ("new.csv", [1, 2, 3])]:
        found = results(f"{line} --predict {new}")
        assert_same(found, cma, data.head(3))
        assert found["predictions"].index.tolist() == labels


def test_an_accent_may_be_saved_in_either_form(data, results):
    clean = data.assign(site=["north", "s\u00fcd"] * 20)
    mixed = data.assign(site=["north", "su\u0308d", "north", "s\u00fcd"] * 10)
    mixed.to_csv("data.csv", index=False)
    cma = bb.fit(clean, "y", engine="native", categorical="site").cma()
    assert_same(results(f"{FIT} --categorical site --predict data.csv"), cma, clean)


def test_a_saved_fit_predicts_and_refits(data, run, results):
    data["plot"] = ["007", "07"] * 20
    data.to_csv("data.csv", index=False)
    data.head(3).to_csv("new.csv", index=False)
    run(f"{FIT} --text-column plot --categorical plot --save saved")
    fit = bb.fit(data, "y", engine="native", categorical="plot")
    found = results("predict saved new.csv --theta 0.3 0.4 --row-label plot")
    assert_allclose(found["predictions"]["upper"], fit.cma((0.3, 0.4)).predict(data)["upper"][:3])
    assert found["predictions"].index.tolist() == ["007", "07", "007"]
    refitted = results("fit saved --g RIC --predict new.csv")
    assert_same(refitted, fit.refit(g="RIC").cma(), data.head(3))


@pytest.mark.parametrize("levels", [("north", "south"), (1, 2)])
def test_a_scenario_holds_the_other_covariates_at_their_means(data, run, results, levels):
    data["site"] = levels * 20
    data.to_csv("data.csv", index=False)
    row = data.drop(columns=["y", "site"]).mean().to_frame().T.assign(a=-1.5, site=levels[1])
    expected = bb.fit(data, "y", categorical="site", engine="native").cma().predict(row)
    scenario = f"--scenario A=-1.5 --scenario site={levels[1]}"
    first = "fit data.csv --response y --categorical site --engine native --save saved"
    for command in (first, "predict saved"):
        found = results(f"{command} {scenario}")["predictions"]
        assert found.index.tolist() == ["scenario"]
        assert_allclose(found[["lower", "upper"]], expected[["lower", "upper"]], 1e-9)


def test_a_census_is_printed_by_year(data, run):
    Path("census.csv").write_text("year,count\n1990,10\n1991,20\n1992,20\n")
    rows = [line.split() for line in run("census census.csv").out.splitlines()[:3]]
    assert rows == [["growth", "count"], ["1990", "0.693147", "10"], ["1991", "0", "20"]]


def test_the_price_of_assuming_prep(data, run):
    counts = np.random.default_rng(0).negative_binomial(1, 0.2, 24)
    pd.DataFrame({"y": counts}).to_csv("counts.csv", index=False)
    typed = "--size 10 --size 20 --repeats 1 --seed 3 --draws 50 --level 0.8 --format csv"
    found = pd.read_csv(io.StringIO(run(f"price equivalence counts.csv {typed}").out), index_col=0)
    curves = bb.price.learning_curves(counts, [10, 20], repeats=1, seed=3, draws=50, level=0.8)
    assert set(found.index) == set(curves.columns) - {"n", "repeat", "model"}
    expected = [bb.price.data_equivalence(curves, scale, 24).n_bnp for scale in found.index]
    assert_allclose(found["n_bnp"], expected, 1e-9)


def test_a_fit_saved_in_r(data, results, refusal):
    r_object(
        "one <- bms(d, g = 9, user.int = FALSE); two <- bms(d, g = 2, user.int = FALSE)\n"
        'save(one, two, file = "fits.RData"); saveRDS(two, "two.rds")',
        d=data,
    )
    assert "Choose one with --object" in refusal("fit fits.RData")
    assert "Leave out --response" in refusal("fit two.rds --response y")
    found = results("fit fits.RData --object one --exclude d")
    assert_same(found, bb.fit(data, "y", ["a", "b", "c"], g=9).cma())
    assert any("refitted" in note for note in found["notes"])
    expected = bb.fit(data, "y", g=2).bma(prior=bb.BetaBinomial()).predict(data.head(3))
    assert_allclose(results("predict two.rds new.csv")["predictions"]["bma"], expected)


def test_hostile_names_stay_text(data, run, refusal, monkeypatch):
    frame = pd.DataFrame(np.random.default_rng(2).normal(size=(30, 8)), columns=["y", *HOSTILE])
    frame.to_parquet("data.csv")
    shown = run(FIT).out
    assert all(name.replace("\x1b", "\\x1b") in shown for name in HOSTILE) and "\x1b" not in shown
    listed = json.loads(run(f"{FIT} --format json").out)["covariates"]
    assert {row["covariate"] for row in listed} == set(HOSTILE)
    assert "\n'=1+1," in run(f"{FIT} --format csv").out
    message = refusal("fit data.csv")
    assert "\x1b" not in message and "\"missing='drop'\"" in message
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert "\x1b" not in run(f"{FIT} --format csv").out


def test_report(data, run):
    line = "report data.csv --response y --engine native --theta 0.25 0.65 --predict new.csv"
    assert run(f"{line} --out page.html --save saved --title '<b>Herd</b>'").out == ""
    page = Path("page.html").read_text()
    assert "&lt;b&gt;Herd" in page and "0.65" in page
    assert bb.load("saved").n_rows == 40


def test_doctor_and_version(run):
    assert "agrees with the native engine" in run("doctor").out
    assert run("--version").out == f"bmsbridge {bb.__version__}\n"


def test_a_data_frame_saved_in_r(data, results, refusal):
    r_object(
        'one <- bms(d, g = 9, user.int = FALSE); save(one, d, file = "both.RData")\n'
        'saveRDS(d, "d.rds"); save(d, cars, file = "two.RData")',
        d=data,
    )
    assert "saveRDS" in refusal("fit both.RData --response y")
    assert "--sheet d" in refusal("fit two.RData --response y")
    for line in ("two.RData --response y --object d", "d.rds --response y"):
        assert_same(results(f"fit {line}"), bb.fit(data, "y").cma())
    assert_same(results("fit both.RData"), bb.fit(data, "y", g=9).cma())
