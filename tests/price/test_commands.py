import io
import json

import numpy as np
import pandas as pd
import pytest

from bmsbridge import price
from bmsbridge.cli import main

rng = np.random.default_rng(0)
TRIAL = pd.DataFrame(
    {"arm": ["drug", "placebo"] * 20, "Fits": rng.negative_binomial(2, [0.4, 0.2] * 20)}
)
TRIAL["mass"] = rng.standard_t(3, 40).round(3)
TRIAL["rare"] = TRIAL.Fits * (TRIAL.arm == "placebo")
TRIAL["eggs"] = rng.integers(3, 5, 40)
TRIAL["income"] = rng.lognormal(0, 1.5, 40)


@pytest.fixture
def run(tmp_path, capsys):
    TRIAL.to_csv(tmp_path / "trial.csv", index=False, sep=";", decimal=",")

    def run(command, options):
        status = main(["price", command, str(tmp_path / "trial.csv"), *options.split()])
        printed = capsys.readouterr()
        return printed.err if status else printed.out

    return run


def test_location_gives_the_librarys_numbers(run):
    table = pd.read_csv(io.StringIO(run("location", "--column mass --format csv")), index_col=0)
    pd.testing.assert_frame_equal(table, price.compare_errors(TRIAL.mass))
    table = pd.read_csv(
        io.StringIO(run("location", "--column mass --family t --shape 4 --format csv"))
    )
    assert table.sd[0] == pytest.approx(price.location_posterior(TRIAL.mass, shape=4).sd)
    assert "standard_error" in run("location", "--column mass --family t")


def test_counts_takes_the_prior_and_the_seed(run):
    printed = run(
        "counts", "--column fits --variance 3 2 --mu 1 2 --seed 5 --draws 50 --format csv"
    )
    table = pd.read_csv(io.StringIO(printed), index_col="model")
    prior = price.CountPrior(mu=price.Normal(1, 2), sigma=price.InverseGamma(3, 2))
    expected = price.compare_count_models(TRIAL.Fits, prior=prior, seed=5, draws=50)
    assert table.mean_upper.to_dict() == pytest.approx(expected.upper.to_dict())
    assert table.band_area.to_dict() == pytest.approx(expected.band_area.to_dict())


def test_counts_compares_treatment_with_the_named_control(run):
    options = "--column Fits --group arm --control placebo --model prep --draws 200"
    table = pd.read_csv(io.StringIO(run("counts", f"{options} --format csv")), index_col="effect")
    expected = price.fit_two_samples(TRIAL.Fits[1::2], TRIAL.Fits[::2], "prep", draws=200).effect()
    assert table["median"].to_dict() == pytest.approx(expected["median"].to_dict())
    assert json.loads(run("counts", f"{options} --format json"))["converged"] is True


@pytest.mark.parametrize(
    ("command", "options", "words"),
    [
        (
            "counts",
            "--column rare --group arm --control placebo --model poisson",
            "All 20 counts are 0",
        ),
        ("counts", "--column eggs --model poisson", "underdispersed"),
        ("location", "--column eggs --family t", "this is the Gaussian fit"),
        ("location", "--column income --family t", "the centre of the bulk, not the mean"),
    ],
)
def test_awkward_data_get_a_result_and_a_note(run, command, options, words):
    assert words in " ".join(json.loads(run(command, f"{options} --format json"))["notes"])


@pytest.mark.parametrize(
    ("table", "rows"), [("band", 321), ("latent", 40), ("predictive", TRIAL.Fits.max() + 1)]
)
def test_counts_writes_the_longer_tables(run, table, rows):
    printed = run("counts", f"--column Fits --model prep --draws 50 --table {table} --format csv")
    assert len(pd.read_csv(io.StringIO(printed))) == rows


@pytest.mark.parametrize(
    ("command", "options", "message"),
    [
        ("location", "", "Name a column with --column"),
        ("location", "--column arm", "not numbers"),
        ("location", "--column mass --family t --shape 2", "above 2"),
        ("location", "--column mass --shape 3", "goes with --family"),
        ("counts", "--column mass", "negative values"),
        ("counts", "--column Fits --group arm", "--control"),
        ("counts", "--column Fits --group arm --control plasebo", "Did you mean 'placebo'"),
        ("counts", "--column Fits --model prep --alpha 1 1", "only the mixture"),
    ],
)
def test_mistakes_get_one_line(run, command, options, message):
    error = run(command, options)
    assert message in error and error.count("\n") == 1
