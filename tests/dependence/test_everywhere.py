"""The estimators, the report and `load`."""

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GroupKFold, cross_val_score

import bmsbridge as bb
from tests.dependence.tables import NAMES, simulate

TABLE = simulate([8] * 12, 0.5, 0.4)
ROLES = {"groups": "site", "time": "year"}


def test_estimators():
    X, y = TABLE[[*NAMES, "site", "year"]], TABLE["y"]
    fit = bb.fit(TABLE, "y", NAMES, engine="native", **ROLES)
    model = bb.BMARegressor(engine="native", **ROLES).fit(X, y)
    assert model.feature_names_in_.tolist() == NAMES
    assert np.allclose(model.coef_, fit.bma().coefficients()["mean"])
    assert np.allclose(model.predict(X), fit.bma().predict(TABLE))
    array = np.c_[pd.factorize(X["site"])[0], X[NAMES], X["year"]]
    credal = bb.CMARegressor(engine="native", groups=0, time=4).fit(array, y)
    assert np.allclose(credal.predict_bounds(array), fit.cma().predict(TABLE)[["lower", "upper"]])
    model = bb.BMARegressor(engine="native", groups="site")
    scores = cross_val_score(model, X.drop(columns="year"), y, groups=X["site"], cv=GroupKFold(3))
    assert np.isfinite(scores).all()


def test_the_report(tmp_path):
    fit = bb.fit(TABLE, "y", NAMES, engine="native", **ROLES)
    bb.write_report(fit, tmp_path / "page.html", new=fit.scenario({"site": "s003"}))
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    for words in "random intercept for each of 12 site", "uniform prior on (−1, 1)", "s011", "phi":
        assert words in page


def test_the_report_warns_of_dependence_that_was_left_out(tmp_path):
    bb.write_report(bb.fit(TABLE, "y", NAMES, engine="native"), tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert page.index("The rows are not independent") < page.index("Posterior inclusion prob")


@pytest.mark.parametrize(
    "roles", [{}, {"groups": "site"}, {"time": "year"}, {"fixed_effects": "site"}]
)
def test_a_saved_fit_takes_back_its_own_rows_only(tmp_path, roles):
    table = TABLE.assign(b=TABLE["b"].mask(TABLE["b"] > 12))
    fit = bb.fit(table, "log(y) ~ b * c", weights="w", missing="drop", engine="native", **roles)
    fit.save(path := tmp_path / "fit")
    assert bb.load(path).observations is None
    assert np.array_equal(bb.load(path, data=table).observations.matrix, fit.observations.matrix)
    table.sort_index().to_csv(tmp_path / "table.csv", float_format="%.12g")
    assert bb.load(path, data=pd.read_csv(tmp_path / "table.csv")).n_rows == fit.n_rows
    one = np.arange(len(table)) == 3
    others = [
        table.iloc[5:],
        table.drop(columns="c"),
        table.assign(y=table["y"] + 0.1 * one),
        table.assign(y=table["y"] * 2),
        table.assign(c=table["c"] + 0.1 * one),
        table.assign(w=table["w"] * (1 + one)),
        *(table.assign(**{name: np.roll(table[name], 1)}) for name in roles.values()),
    ]
    for other in others:
        with pytest.raises(ValueError, match="data is not the table"):
            bb.load(path, data=other)


def test_a_saved_fit_of_series_in_groups_takes_back_its_rows(tmp_path):
    bb.fit(TABLE, "y", NAMES, engine="native", **ROLES).save(tmp_path / "fit")
    assert len(bb.load(tmp_path / "fit", data=TABLE.sort_index()).observations.matrix) == len(TABLE)


def test_rows_given_back_serve_bms(tmp_path):
    table = bb.datasets.load("attitude")
    bb.fit(table, "rating").save(tmp_path / "fit")
    with pytest.raises(ValueError, match="needs the rows"):
        bb.load(tmp_path / "fit").to_bms()
    restored = bb.from_bms(bb.load(tmp_path / "fit", data=table).to_bms())
    assert restored.bma().inclusion().loc["learning", "inclusion"] == pytest.approx(0.4056392)
