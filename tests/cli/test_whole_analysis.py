"""From raw files to a table without Python: steps, joins, priors, repeats and TOML."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bmsbridge as bb
from bmsbridge.engines.search import Search

FIT = "fit data.csv --response y --engine native"


@pytest.fixture
def searches(monkeypatch):
    """The cores that each search was given."""
    seen, search = [], Search.run

    def counted(family, request):
        seen.append(request.options.n_jobs)
        return search(family, request)

    monkeypatch.setattr(Search, "run", counted)
    return seen


@pytest.mark.parametrize(
    ("text", "prior"),
    [
        ("uniform", bb.Uniform()),
        ("binomial:0.2", bb.Binomial(0.2)),
        ("beta-binomial", bb.BetaBinomial()),
        ("Beta-Binomial:2,5", bb.BetaBinomial(2, 5)),
        ("beta-binomial:size=1", bb.BetaBinomial(expected_size=1)),
        ("sizes:5,4,3,0,1", bb.SizePrior([5, 4, 3, 0, 1])),
        ("per-model:5,4,3,0,1", bb.SizePrior([5, 4, 3, 0, 1], per_model=True)),
        ("inclusion:c=0.9,0.3", bb.Inclusion({"c": 0.9}, 0.3)),
    ],
)
def test_every_prior(data, results, text, prior):
    found = results(f"{FIT} --prior {text}")
    expected = bb.fit(data, "y", engine="native").bma(prior=prior).inclusion()["inclusion"]
    assert_allclose(found["covariates"]["inclusion"][expected.index], expected)
    assert found["bma_prior"] == str(prior)


def test_priors_side_by_side(data, results):
    found = results(f"{FIT} --g UIP --g 5 --prior uniform --prior beta-binomial --predict new.csv")
    assert len(found["priors"]) == 4
    last = bb.fit(data, "y", g=5, engine="native").bma(prior=bb.BetaBinomial())
    assert_allclose(found["covariates"]["mean (4)"][[*"abcd"]], last.coefficients()["mean"])
    assert_allclose(found["predictions"][found["priors"][3]], last.predict(data[:3]))


def test_steps_see_excluded_columns_and_follow_time_within_groups(data, results, run):
    data = data.assign(site=np.arange(40) // 8, year=np.arange(40) % 8, se=1 + data.d.abs())
    data.sample(frac=1, random_state=0).to_csv("data.csv", index=False)
    steps = "--step 'last = lag(a)' --step 'keep if year > 0 & d < 1.5' --weights '1/se^2'"
    roles = "--exclude d,se,site --groups site --time year"
    found = results(f"{FIT} {roles} {steps} --save fit")
    data = data.assign(last=data.groupby("site").a.shift(), w=data.se**-2).query(
        "year > 0 & d < 1.5"
    )
    fit = bb.fit(data, "y", [*"abc", "last"], groups="site", time="year", weights="w")
    expected = fit.bma().inclusion()["inclusion"]
    assert_allclose(found["covariates"]["inclusion"][expected.index], expected, 1e-6)
    assert "Computed last = lag(a), along year within site" in " ".join(bb.load("fit").methods())


def test_the_report_records_each_step(data, run):
    run(
        "report data.csv --response y --engine native --missing-code -999 --out r.html "
        "--prior beta-binomial --step 'winsorise y at 5%'"
    )
    page = Path("r.html").read_text(encoding="utf-8")
    for words in (
        "Took -999 as missing",
        "Winsorised at 5% of each end: y (4 values",
        "beta-binomial",
    ):
        assert words in page


def test_excluding_a_column_leaves_trials_out_of_the_covariates(data, results):
    data.assign(y=(data.y > 0) * 2, n=2 + np.arange(40) % 3).to_csv("data.csv", index=False)
    assert sorted(results(f"{FIT} --trials n --exclude d")["covariates"].index) == [*"abc"]


def test_a_join_keeps_the_names_of_the_rows(data, run):
    Path("cars.csv").write_text(",maker,mpg\nRX4,Mazda,21\n710,Datsun,23\nRX4 Wag,Mazda,20\n")
    Path("makers.csv").write_text("maker,plants\nMazda,3\nDatsun,5\n")
    out = run("prepare cars.csv --join makers.csv --format csv").out
    plants = pd.read_csv(io.StringIO(out), index_col=0)["plants"]
    assert plants.to_dict() == {"RX4": 3, "710": 5, "RX4 Wag": 3}


def test_a_census_joined_to_its_weather(data, run, refusal):
    Path("counts.csv").write_text("site,year,count\na,2001,10\na,2002,20\nb,2001,30\nb,2002,15\n")
    Path("snow.csv").write_text("Year,snow\n2002,7\n2001,5\n2000,3\n")
    run("prepare snow.csv --step 'along year' --step 'snow_lag1 = lag(snow)' --out lags.csv")
    out = run("census counts.csv --join lags.csv --format csv").out
    table = pd.read_csv(io.StringIO(out))
    assert table[["snow", "snow_lag1"]].to_numpy().tolist() == [[5, 3], [5, 3]]
    assert_allclose(table["growth"], np.log([2, 0.5]))
    Path("one.csv").write_text("year,count\n2001,10\n2002,20\n")
    out = run("census one.csv --join snow.csv --lag snow --format csv").out
    assert pd.read_csv(io.StringIO(out))["snow_lag1"].tolist() == [3]
    assert "Name the longer table first" in refusal("prepare snow.csv --join counts.csv")
    assert "shares no column" in refusal("prepare snow.csv --join data.csv")
    assert "it is an input" in refusal("prepare counts.csv --join snow.csv --out snow.csv")


@pytest.mark.parametrize(
    "line",
    [
        f"{FIT} --response a",
        f"{FIT} --theta 0.1 0.2 --theta=0.3 0.4",
        f"{FIT} --heredity --no-heredity",
        "price location data.csv --level 0.9 --level 0.8",
    ],
)
def test_a_repeated_option_is_refused(data, refusal, line):
    assert "given 2 times" in refusal(line, status=2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--prior beta", "no prior on the models"),
        ("--prior binomial:x", "no prior on the models"),
        ("--g UIP --g BRICK", "not a g-prior"),
        ("--label e=E", "no 'e'"),
        ("--section a,b", "HEADING=a,b"),
        ("--columns men", "'mean'"),
    ],
)
def test_mistakes_are_found_before_the_search(data, refusal, searches, options, message):
    assert message in refusal(f"{FIT} {options}")
    assert not searches


def test_jobs_reach_every_search(data, run, searches):
    run(f"{FIT} --jobs 2 --g UIP --g BRIC --save fit")
    run("fit fit --jobs 1 --g 7 --g 9")
    assert searches == [2, 2, 1, 1]
    assert bb.load("fit").refit(n_jobs=1).search.request.options.n_jobs == 1


ANALYSIS = """
file = "../data.csv"
response = "y"
engine = "native"
step = ["keep if a > -1", "e = a * b"]
theta = [0.2, 0.8]
label = { a = "Area, in km²" }
check = true

[table]
out = "table.md"
section = { "Made" = ["e", "d"] }

[plain]
out = "plain.md"
check = false
step = false

[again]
out = "table.csv"
"""


def test_a_toml_file_is_its_command_lines(data, run, searches):
    Path("work").mkdir()
    Path("work/analysis.toml").write_text(ANALYSIS, encoding="utf-8-sig")
    run("run work/analysis.toml")
    assert len(searches) == 2
    shared = f"{FIT} --theta 0.2 0.8 --label 'a=Area, in km²' --format markdown"
    own = "--step 'keep if a > -1' --step 'e = a * b' --check --section Made=e,d"
    assert Path("work/table.md").read_text(encoding="utf-8") == run(f"{shared} {own}").out
    assert Path("work/plain.md").read_text(encoding="utf-8") == run(shared).out


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("respons = 'y'", "'response'"),
        ("[a]\n[b]\ndigit = 2", "'digits'"),
        ("[a]\n[b]\ndigits = 'two'", "--digits"),
        ("theta = 0.5", "two values"),
        ("check = 'no'", "true or false"),
        ("row_label = 'a'\nrow-label = 'b'", "given twice"),
        ("seed = 1\nseed = 2", "as TOML"),
        ("[a]\ncommand = 'run'", "is not an option"),
    ],
)
def test_a_faulty_toml_file_runs_nothing(data, refusal, searches, text, message):
    Path("a.toml").write_text(f"file = 'data.csv'\nresponse = 'y'\n{text}")
    assert message in refusal("run a.toml")
    assert not searches


def test_the_manuals_toml_file_runs(data, run):
    page = (Path(__file__).parents[2] / "docs" / "command-line.md").read_text(encoding="utf-8")
    Path("herd.toml").write_text(page.split("```toml\n")[1].split("```")[0], encoding="utf-8")
    herd = data.rename(columns={"y": "growth", "a": "snow"}).assign(year=range(1965, 2005))
    herd.to_csv("herd.csv", index=False)
    run("run herd.toml table priors")
    assert "Snow depth, a year earlier" in Path("table.tex").read_text(encoding="utf-8")
    assert [Path(name).exists() for name in ("priors.docx", "report.html")] == [True, False]
