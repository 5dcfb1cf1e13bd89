"""Plots written from the command line."""

from pathlib import Path

import pytest
from PIL import Image

import bmsbridge as bb

FIT = "fit data.csv --response y --engine native"


def test_every_plot_can_be_written(data, run):
    names = set(bb.plots.__all__) - {"save", "convergence", "inclusion_map"}
    plots = [f"--plot={name}.svg" for name in names]
    run(f"{FIT} --scenario a=1 --plot-option covariate=b", *plots)
    assert [name for name in names if "<svg" not in Path(f"{name}.svg").read_text()] == []


def test_formats_and_options_reach_the_plot(data, run):
    run(
        f"{FIT} --save saved --plot inclusion:a,c=1.svg --plot models=2.png --plot coefficient-"
        "density:b=3.pdf --plot-option top=3 --plot-option width=3.5"
    )
    drawn = Path("1.svg").read_text()
    assert [name for name in "abcd" if f"<!-- {name} -->" in drawn] == ["a", "c"]
    assert Path("3.pdf").read_bytes().startswith(b"%PDF")
    with Image.open("2.png") as image:
        assert image.width == 700
    assert "Wrote 4.png." in run("predict saved new.csv --plot predictions=4.png").err


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--plot pie=a.png", "no plot 'pie'. Choose from"),
        ("--plot inclusion=a.jpg", ".png, .pdf or .svg"),
        ("--plot predictions.png", "needs --predict or --scenario"),
        ("--plot coefficient_density=a.png", "coefficient_density:NAME=a.png"),
        ("--plot coefficient_density:zz=a.png", "there is no 'zz'"),
        ("--plot model_size:a=a.png", "takes no covariate"),
        ("--plot inclusion=a.png --plot models=a.png", "two outputs"),
        ("--plot inclusion.png --plot-option top=3", "No --plot takes the option 'top'"),
        ("--plot-option width=3", "it goes with --plot"),
        ("--plot models.png --plot-option top=3 --plot-option top=4", "once for each name"),
    ],
)
def test_a_mistake_is_found_before_the_search(data, refusal, monkeypatch, options, words):
    monkeypatch.setattr(bb, "fit", pytest.fail)
    assert words in refusal(f"{FIT} {options}")
