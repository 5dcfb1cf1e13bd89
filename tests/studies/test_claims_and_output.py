import json
import math

import matplotlib
import numpy as np
import pandas as pd
import pytest

from bmsbridge.plots.style import journal_style, new_figure
from bmsbridge.studies import output
from bmsbridge.studies.claims import Claim


def claim(**fields):
    return Claim(source="Figure 1", claim="It is small", quantity="size", **fields)


@pytest.mark.parametrize(
    ("measured", "error", "verdict"),
    [
        (0.5, 0.2, "holds"),
        (1.0, 0.0, "holds"),
        (0.9, 0.1, "unclear"),
        (1.1, 0.1, "unclear"),
        (1.3, 0.1, "fails"),
        (-0.1, 0.0, "fails"),
        (math.nan, 0.0, "unclear"),
        (0.5, math.nan, "unclear"),
    ],
)
def test_verdict_allows_for_two_standard_errors(measured, error, verdict):
    assert claim(measured=measured, standard_error=error, low=0, high=1).verdict == verdict


def test_a_claim_that_cannot_fail_is_refused():
    with pytest.raises(ValueError, match="could miss"):
        claim(measured=1.0)


def test_a_folder_holds_figure_data_claims_and_versions(tmp_path):
    folder = output.output_folder(tmp_path / "new" / "run")
    before = dict(matplotlib.rcParams.copy().find_all("axes|font|pdf"))
    table = pd.DataFrame({"x": [1, 2], "y": [0.1, 0.3]})
    with journal_style():
        figure, axes = new_figure()
        axes.plot(table.x, table.y)
    output.save_figure(folder, "line", figure, table)
    output.save_claims(folder, [claim(measured=2.0, high=1)])
    output.save_provenance(folder, 7, replicates=3)

    assert dict(matplotlib.rcParams.find_all("axes|font|pdf")) == before
    assert len(list(folder.iterdir())) == 5
    assert (folder / "line.png").read_bytes().startswith(b"\x89PNG")
    assert (folder / "line.pdf").read_bytes().startswith(b"%PDF")
    pd.testing.assert_frame_equal(pd.read_csv(folder / "line.csv"), table)
    assert pd.read_csv(folder / "claims.csv").verdict.tolist() == ["fails"]
    record = json.loads((folder / "provenance.json").read_text())
    assert (record["seed"], record["replicates"]) == (7, 3)
    assert record["versions"]["numpy"] == np.__version__


def test_a_file_is_not_taken_for_the_folder(tmp_path):
    (tmp_path / "data.csv").write_text("kept")
    with pytest.raises(ValueError, match="Name a folder"):
        output.output_folder(tmp_path / "data.csv")
