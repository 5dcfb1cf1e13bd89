"""The robustness table, influence and cross-validation on the command line."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bmsbridge as bb
from tests.robustness.tables import names, planted

TABLE = "studies.csv --response y --engine native"


@pytest.fixture
def studies(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data, study = planted(100, 3, groups=10)
    data.to_csv("studies.csv", index=False)
    return bb.fit(data.set_axis(data.index + 1), "y", names(3), engine="native"), study


def test_fit_and_report_lead_with_what_turns_each_conclusion(studies, run):
    printed = run(f"fit {TABLE} --by study").out
    assert printed.startswith("2 of 3 covariates probably matter: y is higher with x0 and x1.")
    assert printed.index(f"out without study {studies[1]}") < printed.index("Credal model")
    assert " ".join(printed.split()).count("θ is the chance") == 1
    run(f"report {TABLE} --by study --out page.html")
    assert f"out without study {studies[1]}" in Path("page.html").read_text(encoding="utf-8")
    found = json.loads(run("fit studies.csv --response y~. --by study --format json").out)
    assert [row["robust"] for row in found["robustness"]] == studies[0].robustness("study")[
        "robust"
    ].tolist()
    assert "loss of any one study" in found["notes"][0]


def test_each_command_gives_the_librarys_numbers(studies, run):
    fit = studies[0]

    def csv(line):
        return pd.read_csv(
            io.StringIO(run(f"{line} {TABLE} --by study --format csv").out), index_col=0
        )

    found = csv("robustness --prior beta-binomial --g-range 10 500")
    expected = fit.robustness("study", prior="beta-binomial", g=(10, 500))
    np.testing.assert_allclose(found["inclusion"], expected["inclusion"])
    assert found["turned_by"].fillna("").tolist() == expected["turned_by"].tolist()
    found = csv("influence --theta 0.1 0.3 --plot influence.svg").sort_index()
    np.testing.assert_allclose(found, fit.influence("study").inclusion(0.2))
    assert Path("influence.svg").exists()
    expected = fit.cross_validate("study", 4, forward=True)
    np.testing.assert_allclose(csv("cross-validate --folds 4 --forward"), expected)
    assert "x0 & robustly in" in " ".join(run(f"robustness {TABLE} --format latex").out.split())


def test_a_saved_fit_says_what_it_cannot_check(studies, run, refusal):
    studies[0].save("saved.fit")
    assert "No rows were left out, since a saved fit" in run("fit saved.fit").out
    assert "robustly in" in run("robustness saved.fit --no-leave-out").out
    for line in "robustness", "influence", "cross-validate", "fit --by study":
        assert "needs the rows" in refusal(f"{line} saved.fit")
    assert "Leave out --by" in refusal(f"fit {TABLE} --by study --format csv")
    assert "with --no-leave-out" in refusal(f"fit {TABLE} --by study --no-leave-out")
    assert "Did you mean 'study'" in refusal(f"robustness {TABLE} --by stdy")
