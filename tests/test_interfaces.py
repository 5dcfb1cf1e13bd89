"""What every interface must say, and leave unsaid, about one prior or a doubtful sample."""

import json
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bmsbridge as bb
from bmsbridge.cli import main
from bmsbridge.plots.canvas import offscreen
from bmsbridge.plots.inputs import NOT_ACCURATE
from tests.live_bms import r_object
from tests.oracles import simulated
from tests.report.page import Page

FORMATS = ["table", "csv", "json", "latex", "markdown"]
ON_BOUNDS = re.compile(r"robust|CMA|[Bb]ounds|theta.at|center|all priors")
CONCLUSION = re.compile(
    r"robustly (in|out)|in for θ|[Mm]ore likely in than out|Tips at|data support"
)
QUICK = {"engine": "native", "n_jobs": 1, "progress": False}


@pytest.fixture(autouse=True)
def data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = pd.DataFrame(np.random.default_rng(1).normal(size=(40, 5)), columns=list("yabcd"))
    frame["y"] += frame["a"] + 0.4 * frame["b"]
    frame.to_csv("data.csv", index=False)
    frame.head(3).to_csv("new.csv", index=False)
    with offscreen(7.2):
        yield frame


@pytest.fixture
def run(capsys):
    def run(line):
        status, printed = main(shlex.split(line)), capsys.readouterr()
        assert status == 0, printed.err
        return printed

    return run


def words_on(ax):
    return " ".join(text.get_text() for text in ax.figure.findobj(lambda a: hasattr(a, "get_text")))


def plots_of(result, new):
    plots = bb.plots
    for plot in (plots.inclusion, plots.coefficients, plots.model_size, plots.jointness):
        yield plot(result)
    yield plots.predictions(result, new)
    yield plots.predictive_density(result, new.head(1))
    yield plots.coefficient_density(result, result.fit.covariates[0])


@pytest.mark.parametrize(
    ("typed", "theta"),
    [
        ("--theta 0.3 0.3", 0.3),
        ("--expected-size 1 1", 0.25),
        ("--theta-for b=0.8 --default-theta 0.5 0.5", {"b": 0.8}),
    ],
)
def test_one_prior_on_the_command_line_is_plain_bma(data, run, typed, theta):
    line = f"fit data.csv --response y --engine native {typed}"
    for form in FORMATS:
        assert not re.search("lower|upper", run(f"{line} --format {form}").out)
        assert not ON_BOUNDS.search(
            "".join(run(f"{line} --predict new.csv --level 0.9 --format {form}"))
        )
    run(f"{line} --predict new.csv --level 0.9 --out all.xlsx")
    sheets = pd.read_excel("all.xlsx", engine="openpyxl", sheet_name=None, index_col=0)
    bma, ends = bb.fit(data, "y", **QUICK).bma(theta), ["interval_lower", "interval_upper"]
    covariates, expected = sheets["covariates"].sort_index(), bma.coefficients()
    assert list(covariates) == ["inclusion", "verdict", "coefficient", "sd", *ends]
    assert_allclose(covariates[["inclusion", "coefficient", "sd"]], expected)
    assert_allclose(covariates[ends], bma.coefficient_intervals(0.9))
    assert covariates["verdict"].tolist() == [
        "in" if p > 0.5 else "out" for p in expected["inclusion"]
    ]
    assert list(sheets["predictions"]) == ["bma", *ends]
    assert_allclose(sheets["predictions"]["bma"], bma.predict(data.head(3)))


def test_one_prior_in_the_report_and_the_plots_is_plain_bma(data, tmp_path):
    fit, new = bb.fit(data, "y", **QUICK), data.head(2)
    cma, inclusion = fit.cma((0.3, 0.3)), fit.bma(0.3).inclusion()["inclusion"]
    page = Page(fit, tmp_path, cma=cma, new=new)
    assert not ON_BOUNDS.search(" ".join([*page.words(), *page.drawn()]))
    assert inclusion.index[inclusion > 0.5].tolist() == ["a"]
    assert "1 of 4 covariates probably matters" in page.text("verdict")
    assert list(page.table("inclusion")) == ["BMA at θ = 0.3", "Verdict"]
    assert_allclose(
        page.table("inclusion").sort_index().iloc[:, 0].astype(float), inclusion, atol=5e-4
    )
    for ax in (*plots_of(cma, new), bb.plots.comparison(fit.compare("UIP", [(0.3, 0.3)]))):
        assert not ON_BOUNDS.search(words_on(ax))
    assert list(fit.compare("UIP", [(0.3, 0.3)]).inclusion()) == [
        "g UIP, θ = 0.3",
        "lower",
        "upper",
    ]


def test_one_prior_with_groups_is_plain_bma(data, run):
    data.assign(site=list("pqrst") * 8).to_csv("data.csv", index=False)
    line = "data.csv --response y --groups site --engine native --theta 0.3 0.3"
    found = json.loads(run(f"fit {line} --format json --save saved").out)
    assert "mean" in found["correlation"][0] and "lower" not in found["group_effects"][0]
    fit = bb.load("saved")
    assert not ON_BOUNDS.search(" ".join(Page(fit, Path(), cma=fit.cma((0.3, 0.3))).words()))


@pytest.fixture(scope="module")
def wide():
    """More covariates than rows, on which a short run cannot converge."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(20, 26))).add_prefix("x")
    return frame.assign(y=frame["x0"] + rng.normal(size=20))


def warned():
    return pytest.warns(bb.ConvergenceWarning, match="did not converge")


SHORT = {"search": "sample", "draws": 8000}


@pytest.fixture(scope="module")
def short_run(wide):
    with warned():
        return bb.fit(wide, "y", **SHORT, **QUICK)


@pytest.mark.filterwarnings("always::bmsbridge.ConvergenceWarning")
def test_a_short_run_on_the_command_line(wide, short_run, run):
    wide.to_csv("data.csv", index=False)
    short_run.save("saved")
    lines = [f"fit saved --format {form}" for form in FORMATS] + [
        "fit data.csv --response y --search sample --draws 8000 --jobs 1",
        "fit saved --theta 0.5 0.5",
        "predict saved --scenario x0=1",
    ]
    for line in lines:
        printed = run(line)
        assert printed.err.count("Warning: The sampler did not converge") == 1
        assert "Fit again with --draws" in printed.err
        assert not CONCLUSION.search(printed.out + printed.err)
        assert "--format" in line or "did not converge" in printed.out
    rows = json.loads(run("fit saved --format json").out)["covariates"]
    assert {(row["verdict"], len(row["flips"]), len(row["above"])) for row in rows} == {
        ("no verdict", 0, 0)
    }


def test_a_short_run_in_the_report_and_the_plots(wide, short_run, tmp_path):
    with warned():
        page, cma = Page(short_run, tmp_path), short_run.cma()
        axes = [*plots_of(cma, wide.head(2)), bb.plots.models(cma.central())]
        axes += [bb.plots.inclusion_curve(cma), bb.plots.theta_support(short_run)]
        axes.append(bb.plots.prediction_curve(cma, wide.head(1), threshold=0))
    assert page.text("verdict").startswith("Warning. The sampler did not converge")
    assert set(page.table("inclusion")["Verdict over θ"]) == {"no verdict"}
    assert not CONCLUSION.search(" ".join([page.text("verdict"), *page.drawn()]))
    for ax in axes:
        assert NOT_ACCURATE in words_on(ax) and "Tips at" not in words_on(ax)
    with pytest.raises(ValueError, match=r"nothing to show\. The sampler did not converge"):
        bb.plots.tipping_points(cma)


def test_a_short_run_loaded_compared_or_in_an_estimator(wide, short_run):
    short_run.save("saved")
    with warned():
        bb.load("saved")
    with warned():
        comparison = short_run.compare("UIP", [0.4, 0.5])
    assert "did not converge" in repr(comparison) and not CONCLUSION.search(repr(comparison))
    assert NOT_ACCURATE in words_on(bb.plots.comparison(comparison))
    for estimator in (bb.BMARegressor, bb.CMARegressor):
        with warned():
            estimator(**SHORT).fit(wide.drop(columns="y"), wide["y"])


def test_a_study_warns_once_of_its_short_runs(wide):
    rows = pd.concat(
        [wide, wide + np.random.default_rng(1).normal(size=wide.shape)], ignore_index=True
    )
    options = {"sizes": 20, "repetitions": 3, "draws": 4000, "progress": False, "n_jobs": 1}
    with pytest.warns(bb.ConvergenceWarning) as seen:
        study = bb.studies.evaluate(rows, "y", engine="native", **options)
    assert sum("3 of 3 fits did not converge" in str(one.message) for one in seen) == 1
    assert not study.experiments["converged"].any()
    assert any("3 of 3 fits did not converge" in note for note in study.notes)


def test_a_sampler_is_aimed_at_the_priors_that_are_asked_for(data, run):
    X, y = data.drop(columns="y"), data["y"]
    for estimator in (
        bb.BMARegressor(theta=0.001, search="sample", engine="native"),
        bb.CMARegressor(expected_size=(1.003, 2), always="a", search="sample", engine="native"),
    ):
        assert estimator.fit(X, y).fit_.theta_range == pytest.approx((0.001, 0.99))
    sampled = "--engine native --search sample --jobs 1 --no-leave-out"
    run(f"fit data.csv --response y {sampled} --expected-size 0.004 2 --save saved")
    assert bb.load("saved").theta_range == pytest.approx((0.001, 0.99))


def test_among_many_covariates_the_sampler_stops_at_the_expected_size(data, run):
    simulated(40, 80).to_csv("wide.csv", index=False)
    run("fit wide.csv --response y --tolerance 0.02 --expected-size 1 4 --save saved")
    assert bb.load("saved").sampling.converged
    assert bb.load("saved").theta_range == pytest.approx((0.01, 0.05))


def test_a_fit_from_r_is_shown_under_its_own_prior(data, run, tmp_path):
    r_object(
        'one <- bms(d, mprior = "random", mprior.size = 1, user.int = FALSE)\n'
        'saveRDS(one, "one.rds")\n'
        'write.csv(coef(one), "coef.csv"); write.csv(predict(one)[1:3], "predicted.csv")',
        d=data,
    )
    theirs = pd.read_csv("coef.csv", index_col=0)
    run("fit one.rds --save saved")
    for source in ("one.rds", "saved"):
        found = json.loads(run(f"fit {source} --predict new.csv --format json").out)
        ours = pd.DataFrame(found["covariates"]).set_index("covariate").loc[theirs.index]
        assert_allclose(ours[["inclusion", "coefficient", "sd"]], theirs.iloc[:, :3], 1e-8)
        assert_allclose(
            [row["bma"] for row in found["predictions"]], pd.read_csv("predicted.csv")["x"]
        )
        assert "beta-binomial" in found["bma_prior"].lower()
    assert re.search(rf"\nb +{theirs['PIP']['b']:.3f} ", run("fit one.rds").out)
    assert "BMA at θ = 0.3" in run("fit one.rds --theta 0.2 0.4").out
    page = Page(bb.load("saved"), tmp_path)
    column = page.table("inclusion").iloc[:, 0]
    assert (
        "beta-binomial" in column.name.lower() and "beta-binomial" in page.text("methods").lower()
    )
    assert_allclose(column[theirs.index].astype(float), theirs["PIP"], atol=5e-4)


def test_the_edges_use_only_public_results():
    package = Path(bb.__file__).parent
    files = [package / "estimators.py"]
    files += [file for name in ("plots", "report", "cli") for file in (package / name).glob("*.py")]
    inside = re.compile(
        r"\b(fit|cma|bma|result|design)\.(search\b|space\b|_[a-z])|isinstance\(\w+\.theta"
    )
    assert [file.name for file in files if inside.search(file.read_text(encoding="utf-8"))] == []
