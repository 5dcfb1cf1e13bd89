import functools
import json

import numpy as np
import pandas as pd
import pytest

from bmsbridge import price
from bmsbridge.cli import main
from bmsbridge.plots import style
from bmsbridge.price.replication import run, truths


@pytest.mark.long
def test_the_command_writes_everything_and_reports_failures(
    tmp_path, shared_data, monkeypatch, capsys
):
    monkeypatch.setattr(
        truths, "fit_counts", functools.partial(price.fit_counts, chains=2, draws=60)
    )
    # Drawing every figure twice is most of the time, so one is drawn and the rest only noted.
    save = style.save
    monkeypatch.setattr(
        style,
        "save",
        lambda figure, path: save(figure, path) if "nb10" in path.name else path.touch(),
    )
    nb10 = str(shared_data / "nb10.csv")
    assert (
        main(["replicate", "price", "--out", str(tmp_path), "--nb10", nb10, "--data-sets", "2"])
        == 0
    )

    assert all(run.writes(path.name) for path in tmp_path.iterdir())
    figures = {path.stem for path in tmp_path.glob("*.png")}
    assert len(figures) == 13 and figures <= {path.stem for path in tmp_path.glob("*.csv")}
    assert (tmp_path / "nb10_quantiles.pdf").read_bytes().startswith(b"%PDF")
    assert json.loads((tmp_path / "provenance.json").read_text())["data_sets"] == 2
    claims = pd.read_csv(tmp_path / "claims.csv")
    assert np.isfinite(claims.measured).all()
    exact = claims[claims.source.isin(["Multipliers", "NB10", "Darwin", "Theorem", "Eq. 12"])]
    assert exact.claim[exact.verdict != "holds"].tolist() == [
        "The t multiplier at k = 7 is 0.95",
        "The power-exponential's information has no closed form",
        "The t posterior SD is 0.46",
        "The ratio of SDs is 0.71",
        "With β unknown the variance exceeds the Gaussian's",
    ]
    assert "k = 7 is 0.95" in capsys.readouterr().out


def test_other_data_are_not_taken_for_nb10(tmp_path):
    with pytest.raises(ValueError, match="micrograms"):
        price.replicate(tmp_path / "out", np.linspace(9.9995, 9.9996, 100))
    assert not (tmp_path / "out").exists()


def test_the_nb10_file_is_never_overwritten(tmp_path, capsys):
    (source := tmp_path / "claims.csv").write_text("y\n1\n")
    assert main(["replicate", "price", "--out", str(tmp_path), "--nb10", str(source)]) == 1
    assert "overwrite" in capsys.readouterr().err and source.read_text() == "y\n1\n"
