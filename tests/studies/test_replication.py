import functools
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_hex

import bmsbridge as bb
from bmsbridge.cli import main
from bmsbridge.plots import style
from bmsbridge.studies import figures, replication
from tests.oracles import simulated

QUICK = ["--engine", "native", "--repetitions", "3", "--jobs", "1"]


@pytest.fixture(autouse=True)
def fewer_covariates(monkeypatch):
    """In place of Figure 2's ten, whose models take BMS long."""
    monkeypatch.setattr(replication, "_K", 5)


@pytest.fixture
def census(tmp_path):
    counts = simulated(30, 2).assign(y=lambda table: np.exp(5 + table["y"] / 4).round())
    file = tmp_path / "counts.csv"
    counts.assign(Year=[*range(1980, 1990), *range(1995, 2015)]).to_csv(file, sep=";", index=False)
    return file


def test_the_command_writes_every_figure_with_its_numbers(tmp_path, census, capsys):
    out = tmp_path / "out"
    table = [
        "--data",
        str(census),
        "--count",
        "y",
        "--exclude",
        "x2",
        "--size",
        "8",
        "--size",
        "20",
    ]
    assert main(["replicate", "cma", "--out", str(out), "--seed", "4", *table, *QUICK]) == 0
    printed = capsys.readouterr()
    assert "28 of 30 years" in printed.err
    assert "counts.csv: 28 rows, k = 2" in printed.out
    written = {file.name for file in out.iterdir()}
    assert {f"figure{n}.{form}" for n in "123" for form in ("png", "pdf", "csv")} < written
    assert len(pd.read_csv(out / "figure2.csv")) == 2 * 10 * 3
    assert set(pd.read_csv(out / "inclusion.csv")["covariate"]) == {"y", "x1"}
    assert pd.read_csv(out / "claims.csv")["source"].nunique() == 5
    record = json.loads((out / "provenance.json").read_text())
    assert (record["seed"], record["g"], record["theta"]) == (4, "BRIC", [0.05, 0.95])


@pytest.mark.long
def test_the_grid_holds_figure_2_and_mtcars_is_called_a_stand_in(tmp_path, monkeypatch):
    smaller = functools.partial(bb.studies.simulate_grid, 5, 0.15, [0.2, 0.5, 0.9], [1, 2])
    monkeypatch.setattr(replication, "simulate_grid", smaller)
    monkeypatch.setattr(style, "save", lambda figure, path: None)  # drawing is slow
    result = bb.studies.replicate_cma(
        tmp_path, full=True, repetitions=3, sizes=20, covariates=["wt", "hp"], n_jobs=1
    )
    assert "stand-in" in result.real.title
    assert set(result.grid["engine"]) == {"bms"}
    native = bb.studies.simulate_grid(5, 0.15, [0.5, 0.9], [1, 2], engine="native", repetitions=3)
    pd.testing.assert_frame_equal(result.generated, native.assign(engine="bms"), rtol=1e-7)
    assert len(pd.read_csv(tmp_path / "grid" / "experiments.csv")) == 18
    assert len(list((tmp_path / "grid" / "checkpoint").iterdir())) == 6
    assert "Other settings give similar results" in str(result)
    assert "BMS" in json.loads((tmp_path / "provenance.json").read_text())["r_versions"]


def test_figure_2_is_marked_as_its_caption_says():
    grid = bb.studies.simulate_grid(4, 0.15, [0.5, 0.9], [1, 2], engine="native", repetitions=3)
    rows = {str(theta): part for theta, part in grid.groupby("generating_theta")}
    panels = figures.study_figure(rows, 4).axes
    assert [panel.get_title("left") for panel in panels] == [f"({x})" for x in "abcdef"]
    drawn = {(line.get_marker(), to_hex(line.get_color())): line for line in panels[5].lines}
    for marker, colour, measure in [
        ("o", style.BLACK, "central_error"),
        ("D", style.VERMILION, "bma_error"),
        ("s", style.GREEN, "interval_error"),
        ("^", style.GREEN, "interval_error_alpha_1"),
    ]:
        expected = rows["0.9"].groupby("n")[measure].mean()
        np.testing.assert_allclose(drawn[marker, colour.lower()].get_ydata(), expected)


def test_figure_1s_curves():
    curves = figures.error_shapes().set_index("y_minus_centre")
    np.testing.assert_allclose(
        curves.loc[[0.5, -3]], [[2 / 3, 0.25, 2.25, 2.25], [14 / 3, 9, 4, 25]]
    )


def test_the_census_command(census, tmp_path):
    assert main(["census", str(census), "--count", "y", "--out", str(tmp_path / "growth.csv")]) == 0
    expected = bb.datasets.census_growth(pd.read_csv(census, sep=";"), "y")
    found = pd.read_csv(tmp_path / "growth.csv", index_col="Year")
    pd.testing.assert_frame_equal(found, expected, check_dtype=False)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--response", "y"], "name a table with --data"),
        (["--data", "claims.csv"], "Name the response"),
        (["--data", "claims.csv", "--response", "y", "--count", "y"], "Leave out --response"),
        (["--data", "claims.csv", "--response", "y"], "it is an input"),
        (["--repetitions", "1"], "--repetitions must be at least 3"),
    ],
)
def test_mistakes_are_one_line(words, message, census, monkeypatch, capsys):
    monkeypatch.chdir(census.rename(census.with_name("claims.csv")).parent)
    assert main(["replicate", "cma", "--out", ".", *words]) == 1
    assert message in capsys.readouterr().err


def test_importing_the_studies_loads_nothing_heavy():
    code = "import sys, bmsbridge.studies; print({'pandas', 'bmsbridge.price'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
