"""--groups and --time."""

import numpy as np
import pandas as pd

import bmsbridge as bb
from tests.dependence.tables import simulate


def test_from_the_advice_to_predictions(data, run, results):
    table = simulate([12] * 10, 0.5, 0.6).drop(columns="w")
    table.to_csv("panel.csv", index=False)
    fit = "fit panel.csv --response y --engine native --no-leave-out"
    advice = " ".join(run(f"{fit} --exclude site,year").out.split())
    assert "Fit again with --groups site" in advice
    assert "Fit again with --time year" in advice

    found = results(f"{fit} --groups site --time year --row-label year --save panel.fit")
    cma = bb.fit(table, "y", groups="site", time="year", engine="native").cma()
    assert np.allclose(pd.DataFrame(found["correlation"])["lower"], cma.correlation()["lower"])
    assert len(found["group_effects"]) == 10

    values = {"site": "s009", "year": table["year"].max() + 1}
    expected = cma.predict(new := cma.fit.scenario(values))["lower"]
    new.to_csv("next.csv", index=False)
    for rows in "next.csv", " ".join(f"--scenario {name}={values[name]}" for name in values):
        assert np.allclose(results(f"predict panel.fit {rows}")["predictions"]["lower"], expected)


def test_a_census_leads_to_time(data, run):
    counts = pd.DataFrame({"year": range(1990, 2030), "count": np.exp(data["y"]), "a": data["a"]})
    counts.drop(index=7).to_csv("census.csv", index=False)
    said = run("census census.csv --out growth.csv")
    assert "--time year" in said.out + " ".join(said.err)
    assert "AR(1)" in run("fit growth.csv --response growth --time year --engine native").out
