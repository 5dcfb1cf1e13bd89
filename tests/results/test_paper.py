"""The paper's table: its numbers, its layout, and what LaTeX and Word make of it."""

import os
import re
import shutil
import subprocess

import docx
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bmsbridge as bb
from bmsbridge.cli import main

ALL = [
    "mean",
    "sd",
    "inclusion",
    "interval",
    "positive",
    "inclusion_bounds",
    "mean_bounds",
    "verdict",
]
ODD = [
    r"\input{x} & 5% $y$",
    "[a]_b^2 #~",
    "parental_education_control_at_the_first_wave" * 2,
    "W" * 30,
]


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(2)
    table = pd.DataFrame(rng.normal(3, 1, (60, 4)), columns=[*"abcd"])
    table["site"] = pd.Categorical(np.arange(60) % 3).rename_categories([*"uvw"])
    return table.assign(
        y=1 + table.c - 0.5 * table.a + rng.normal(size=60), plot=np.arange(60) // 6
    )


@pytest.fixture(scope="module")
def fit(table):
    return bb.fit(table, "y", [*"abcd", "site"], engine="native")


@pytest.fixture
def typeset(tmp_path):
    """Compile a file alone, or within an article. Nothing may stick out. Returns the pages."""
    if not shutil.which("pdflatex"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs pdflatex")

    def typeset(name, points=None):
        if points:
            (tmp_path / "paper.tex").write_text(
                rf"\documentclass[{points}pt]{{article}}\usepackage{{array,booktabs,longtable}}"
                rf"\begin{{document}}Before.\input{{{name}}}\typeout{{Went on}}\end{{document}}"
            )
        command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "-no-shell-escape"]
        for _ in range(2):
            done = subprocess.run(
                [*command, "paper.tex" if points else name], cwd=tmp_path, capture_output=True
            )
            log = done.stdout.decode("latin-1")
            assert done.returncode == 0, log
        assert not re.findall("Overfull.*", log)
        assert ("Went on" in log) == bool(points)
        return int(re.search(r"\((\d+) pages?", log)[1])

    return typeset


def test_the_numbers_are_the_results_own(fit):
    cma = fit.cma(prior="beta-binomial")
    bma, frame = (
        fit.bma(prior=bb.BetaBinomial()),
        bb.paper_table(cma, columns=ALL, check=True).frame,
    )
    expected = bma.coefficients()
    assert_allclose(frame.loc[expected.index, expected.columns], expected)
    assert_allclose(frame.loc[["a", "b"], "inclusion_upper"], cma.inclusion()["upper"][:2])
    assert frame["mean"].iloc[0] == bma.intercept()["mean"]
    assert frame["estimate"].dropna().index.tolist() == ["(Intercept)", "c", "a"]


@pytest.mark.parametrize(
    "how", [{}, {"weights": "d"}, {"family": "poisson"}, {"family": "binomial"}]
)
def test_the_intercepts_sd_is_that_of_a_prediction_at_zero(table, how):
    y = {"poisson": table.y.clip(0).round(), "binomial": table.y > 2.5}.get(
        how.get("family"), table.y
    )
    bma = bb.fit(table.assign(y=y), "y", [*"abc"], engine="native", **how).bma()
    expected = bma.predictive_moments(dict.fromkeys("abc", 0.0), kind="link")
    assert_allclose(bb.paper_table(bma).frame.iloc[:1, :2], expected[["mean", "sd"]])


def test_the_intercepts_sd_with_groups_is_that_of_the_draws(table):
    bma = bb.fit(table, "y", [*"ac"], groups="plot").bma()
    drawn = bma.draws(draws=20_000).posterior["intercept"].std()
    assert bma.intercept_sd() == pytest.approx(float(drawn), rel=0.03)


def test_labels_order_sections_and_digits(fit):
    paper = bb.paper_table(
        fit.bma(),
        columns=["inclusion", "mean"],
        digits=2,
        labels={"site": "Site", "a": "Area", "intercept": "Constant"},
        order=["d"],
        sections={"Place": ["site", "a"]},
    )
    rows = paper.rows()
    assert [row[0] for row in rows if row] == [
        *("Constant", "d", "c", "b", "Place", "Site: v", "Site: w", "Area", "Observations")
    ]
    mean = fit.bma().coefficients().loc["a", "mean"]
    assert rows[7][2] == f"{mean:.2f}".replace("-", "−")
    assert rows[-1] == ["Observations", "60", ""]
    assert "θ = 0.5" in " ".join(paper.notes)


def test_no_effect_is_rounded_away_or_written_as_a_power(table):
    scaled = table.assign(c=table.c * 1e6, a=table.a * 1e-9)
    paper, plain = (
        bb.paper_table(bb.fit(one, "y", [*"abcd"], engine="native").bma())
        for one in (scaled, table)
    )
    found, expected = ({row[0]: row[1] for row in one.rows() if row} for one in (paper, plain))
    assert found["c (per 1,000,000)"] == expected["c"]
    per, cell = next((label, cell) for label, cell in found.items() if label.startswith("a (per"))
    shown = float(cell.replace(",", "").replace("−", "-")) / float(per[7:-1])
    assert shown == pytest.approx(paper.frame.loc["a", "mean"], rel=1e-3)


@pytest.mark.parametrize(
    ("layout", "message"),
    [
        ({"columns": ["men"]}, "'mean'"),
        ({"columns": ["verdict"]}, "needs an interval"),
        ({"labels": {"e": "E"}}, "no 'e'"),
        ({"sections": {"A": ["a"], "B": ["a"]}}, "two places"),
        ({"cluster": "nothing"}, "no 'nothing'"),
    ],
)
def test_refusals(fit, layout, message):
    with pytest.raises(ValueError, match=message):
        bb.paper_table(fit.bma(), **layout)


@pytest.mark.parametrize("points", [None, 10, 12])
def test_latex_fits_whatever_is_asked(fit, tmp_path, typeset, points):
    odd = {"labels": dict(zip("abcd", ODD, strict=True)), "sections": {ODD[0]: ["b"]}}
    compared = fit.compare(["UIP", "BRIC", 10], ["uniform", "beta-binomial", (0.1, 0.9)])
    tables = {
        "default": bb.paper_table(fit.cma(), check=True),
        "all": bb.paper_table(fit.cma(), columns=ALL, check=True, caption=ODD[0], digits=5, **odd),
        "priors": bb.paper_table(compared),
        "long": pd.DataFrame({"prediction": np.linspace(-1e4, 1, 100)}, range(1900, 2000)),
    }
    bb.write_table(tables, tmp_path / "table.tex")
    assert typeset("table.tex", points) > 2


def test_word_has_the_same_cells(fit, tmp_path):
    layout = {"labels": {"a": "<w:p> & \x07"}, "sections": {"Place": ["site"]}, "check": True}
    paper = bb.paper_table(fit.cma(), **layout)
    bb.write_table(paper, tmp_path / "table.docx")
    document = docx.Document(tmp_path / "table.docx")
    [grid], page = document.tables, document.sections[0]
    cells = [[cell.text for cell in row.cells] for row in grid.rows]
    assert cells[1] == ["", "Mean", "SD", "PIP", "Min", "Max", "Coef.", "SE", "p"]
    rows = [row * (9 // len(row)) for row in paper.rows() if row]
    assert cells[2:] == [[cell.replace("\x07", r"\x07") for cell in row] for row in rows]
    line = page.page_width - page.left_margin - page.right_margin
    assert sum(column.width for column in grid.columns) <= line
    assert "Prior on the models" in document.paragraphs[-1].text


def test_one_command_gives_the_published_table_of_class_size(shared_data, tmp_path, typeset):
    """Table 7 of Opatrny, Havranek, Irsova and Scasny."""
    options = "--response Effect --prior beta-binomial --cluster study --out"
    file, out = shared_data / "class_size_meta.csv", tmp_path / "table.tex"
    assert main(["fit", str(file), *options.split(), str(out)]) == 0
    assert typeset("table.tex") == 1
    typeset("table.tex", 10)
    lines = out.read_text(encoding="utf-8").replace("$-$", "-").replace(r"\\", "").splitlines()
    rows = {cells[0]: cells[1:] for cells in (line.split(" & ") for line in lines)}
    names = "Preferred estimate", "Female students", "Regression discontinuity"
    assert_allclose([float(rows[name][2]) for name in names], [0.52, 0.39, 0.49], atol=0.02)
    assert_allclose(
        np.float64(rows["Class size"])[[0, 1, 5, 6]], [0.59, 0.10, 0.59, 0.21], atol=0.01
    )


def test_ratios_follow_a_rows_unit(table):
    scaled = table.assign(y=table.y > 2.5, c=table.c * 1e3)
    plain, paper = (
        bb.paper_table(
            bb.fit(one, "y", [*"ac"]).bma(), columns=["ratio", "ratio_interval"], digits=2
        )
        for one in (scaled.assign(c=table.c), scaled)
    )
    assert paper.rows()[1] == ["c (per 1,000)", *plain.rows()[1][1:]]


@pytest.mark.parametrize("prefix", ["", "a_rather_long_name_of_the_covariate_"])
def test_the_robustness_table_is_set_as_it_prints_and_fits_the_page(prefix, typeset, tmp_path):
    cars = bb.datasets.load("mtcars").add_prefix(prefix)
    table = bb.fit(cars, f"{prefix}mpg", engine="native").robustness()
    assert table["turned_by"].str.len().max() > 60
    for suffix in "tex", "docx":
        bb.write_table(table, tmp_path / f"table.{suffix}")
    assert typeset("table.tex") == 1
    typeset("table.tex", 12)
    heads = [cell.text for cell in docx.Document(tmp_path / "table.docx").tables[0].rows[0].cells]
    assert heads == ["covariate", "verdict", "probability", "effect", "what turns it"]
    assert "“Robust” means" in bb.format_table(table, "markdown")
    assert "survives_theta" in bb.format_table(table, "csv")
