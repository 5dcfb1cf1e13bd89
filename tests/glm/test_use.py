"""What a user gives and gets: input, refusals, classes, the command line and the report."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.utils.estimator_checks import check_estimator

import bmsbridge as bb
from bmsbridge.cli import main
from tests.glm.oracles import fitted, frame, table

_, X, Y, _ = table("moderate", k=3)
DATA = frame(X, Y)
COUNTS = frame(X, np.arange(30) % 4, n=5, effort=np.linspace(1, 3, 30))


@pytest.fixture(scope="module")
def fit():
    return bb.fit(DATA, "y")


@pytest.mark.parametrize(
    "labels",
    [
        np.array([False, True]),
        np.array([1, 2]),
        np.array(["absent", "present"]),
        pd.Categorical(["yes", "no"], categories=["yes", "no"]),
    ],
)
@pytest.mark.parametrize("response", ["y", "y ~ ."])
def test_any_two_values_are_classes(fit, labels, response, tmp_path):
    data = DATA.assign(y=labels[Y])
    bb.fit(data, response).save(tmp_path / "fit")
    found, names = bb.load(tmp_path / "fit"), labels.tolist()
    assert f"for the event {names[1]!r} against {names[0]!r}" in found.describe()[0]
    expected = np.log(np.where(Y, fit.bma().predict(DATA), 1 - fit.bma().predict(DATA)))
    for observed in None, data["y"]:
        np.testing.assert_allclose(found.bma().log_score(data, observed)["log_score"], expected)
    assert set(found.cma().classify(data)["bma_class"]) == set(names)


def test_only_the_default_family_is_chosen_from_the_data():
    assert bb.fit(DATA, "y", family="gaussian", engine="native").family == "gaussian"
    assert bb.fit(DATA, "y", family="poisson").family == "poisson"
    assert bb.BMARegressor(engine="native").fit(X, Y).fit_.family == "gaussian"
    counts = COUNTS.drop(columns="n")
    assert "If it is a count" in bb.fit(counts, "y", engine="native").notes[0]
    assert not bb.fit(counts, "y", engine="native", family="gaussian").notes


def test_an_offset_has_three_spellings():
    data = COUNTS.drop(columns="n")
    logged = data.assign(effort=np.log(data["effort"]))
    written = bb.fit(data, "y ~ . + offset(log(effort))", family="poisson")
    for other in [
        bb.fit(logged, "y", family="poisson", offset="effort"),
        bb.fit(logged, "y", family="poisson", offset=logged["effort"]),
        bb.fit(logged, "y ~ offset(effort / 2) + . + offset(effort / 2)", family="poisson"),
    ]:
        np.testing.assert_allclose(other.bma().predict(logged), written.bma().predict(data))
    once, twice = (written.bma().predict(written.scenario({"effort": e})) for e in (1, 2))
    np.testing.assert_allclose(twice, 2 * once)
    with pytest.raises(ValueError, match="lacks 'effort'"):
        written.bma().predict(DATA)


def changed(data, **cells):
    data = data.astype(dict.fromkeys(cells, float))
    data.loc[7, list(cells)] = list(cells.values())
    return data


POISSON = {"family": "poisson", "covariates": ["x0", "x1"]}


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (changed(COUNTS, y=-1), POISSON, "negative in rows 7"),
        (changed(COUNTS, y=0.5), POISSON, "not a whole number in rows 7"),
        (changed(COUNTS, y=6), {"trials": "n"}, "more successes .* in rows 7"),
        (changed(COUNTS, n=4.5), {"trials": "n"}, "'n' is not a whole number in rows 7"),
        (changed(COUNTS, effort=-np.inf), POISSON | {"offset": "effort"}, "Infinite .* rows 7"),
        (changed(COUNTS, effort=500), POISSON | {"offset": "effort"}, "rows 7.* the log"),
        (changed(DATA, y=2), {"family": "binomial"}, "third value in rows 7"),
        (DATA.assign(y=1), {"family": "binomial"}, "single class"),
        (DATA.assign(y="yes"), {}, "single class"),
        (DATA.assign(y=["a", "b", "c"] * 10), {}, "two labels"),
        (DATA.assign(y=["a", "b"] * 15), {"family": "gaussian"}, "numbers"),
        (COUNTS.assign(y=0), POISSON, "nothing but zeros"),
        (COUNTS, POISSON | {"trials": "n"}, "trials= is for"),
        (COUNTS, {"offset": "effort"}, "needs family="),
        (DATA, {"family": "gamma"}, "family"),
        (DATA, {"engine": "bms"}, "family='gaussian'"),
        (DATA, {"g": "hyper"}, "constant g"),
        (DATA, {"checkpoint": "unused"}, "checkpoint="),
        (DATA, {"weights": np.arange(1, 31)}, "two values.*weights="),
        (DATA.assign(f=[0, 1] * 15), {"fixed_effects": "f"}, "fixed_effects= does not apply"),
        (DATA.assign(t=range(30)), {"time": "t"}, "time= does not apply"),
        (DATA.assign(y=X[:, 1] > 0), {"g": "BIC"}, "'x1', and in 3 more.*separation"),
        (DATA.assign(x1=X[:, 0] + 1e-7 * X[:, 1]), {}, "'x0', 'x1'.*collinear"),
    ],
)
def test_bad_input_names_the_cause(data, options, message):
    with pytest.raises(ValueError, match=message):
        bb.fit(data, "y", **options)


def test_overdispersion_withholds_the_verdict_until_it_is_modelled(tmp_path):
    _, x, y, _ = table("dispersed", k=3)
    poisson = fitted("poisson", x, y)
    poisson.save(tmp_path / "fit")
    for cma in poisson.cma(), bb.load(tmp_path / "fit").cma():
        assert set(cma.verdicts()["verdict"]) == {"no verdict"}
        assert "overdispersed" in repr(cma) and "robustly" not in repr(cma)
        assert "in for θ" not in repr(cma)
    bb.write_report(poisson, tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert "overdispersed" in page and "Robustly" not in page
    assert not fitted("negative-binomial", x, y).cma().caveats()
    trials = np.full(30, 40)
    assert "groups=" in fitted("binomial", x, y, trials=trials).cma().caveats()[0]
    assert not fitted("binomial", x, y, trials=trials, groups=np.arange(30)).cma().caveats()


def test_true_poisson_counts_are_seldom_called_overdispersed():
    rng, alarms = np.random.default_rng(0), 0
    for mean in np.geomspace(0.3, 100, 60):
        x = rng.normal(size=(40, 2))
        alarms += bool(
            fitted("poisson", x, rng.poisson(mean * np.exp(x[:, 0] / 2))).bma().caveats()
        )
    assert alarms <= 4


def test_a_class_is_chosen_only_if_every_prior_chooses_it(fit):
    cma = fit.cma()
    found, curve = cma.classify(DATA, costs=(1, 2)), cma.curve(DATA)
    expected = [tuple(sorted({*(1 * (curve[row] > 1 / 3))})) for row in DATA.index]
    assert found["classes"].tolist() == expected
    assert 0 < found["decided"].mean() < 1
    pd.testing.assert_frame_equal(found, cma.classify(DATA, 1 / 3))
    scores, right = cma.classification_scores(DATA, 1 / 3), found["bma_class"] == Y
    assert scores["determinacy"] == found["decided"].mean()
    assert scores["bma_accuracy_decided"] == right[found["decided"]].mean()
    assert scores["bma_accuracy_undecided"] == right[~found["decided"]].mean()
    kept = bb.CMAClassifier().fit(X, np.array(["a", "b"])[Y]).predict_set(X)
    np.testing.assert_array_equal(kept.sum(axis=1) == 1, cma.classify(DATA)["decided"])
    with pytest.raises(ValueError, match="logistic"):
        bb.fit(DATA, "y", family="poisson").cma().classify(DATA)


@pytest.mark.parametrize("classifier", [bb.BMAClassifier, bb.CMAClassifier])
def test_classifiers_pass_scikit_learns_checks(classifier):
    check_estimator(classifier(), on_skip=None)


def test_a_fit_pickles(fit):
    assert repr(pickle.loads(pickle.dumps(fit)).refit(g=9).cma()) == repr(fit.refit(g=9).cma())


def test_the_report_and_plots_speak_of_probabilities(fit, tmp_path):
    bb.write_report(fit, tmp_path / "page.html", new=DATA.head(5))
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    for words in "logistic regressions", "Odds ratio", "Predicted probability of y = 1", "Class":
        assert words in page
    masses = bb.plots.predictive_density(fit.bma(), DATA.head(1)).lines[0].get_xydata()
    chance = fit.bma().predict(DATA).iloc[0]
    np.testing.assert_allclose(masses, [[0, 1 - chance], [1, chance]])


def test_a_saved_fit_without_rows_gets_a_report(fit, tmp_path):
    fit.save(tmp_path / "fit")
    bb.write_report(bb.load(tmp_path / "fit"), tmp_path / "page.html")
    assert "g was not varied" in (tmp_path / "page.html").read_text(encoding="utf-8")


def test_the_command_line(tmp_path, capsys):
    data = COUNTS.drop(columns="n")
    data.to_csv(path := tmp_path / "counts.csv", index=False)
    arguments = f"--response y --family poisson --offset effort --format json --predict {path}"
    assert main(["fit", str(path), *arguments.split()]) == 0
    found = json.loads(capsys.readouterr().out)
    bma = bb.fit(data, "y", family="poisson", offset="effort").bma()
    assert found["family"] == "poisson"
    np.testing.assert_allclose([row["bma"] for row in found["predictions"]], bma.predict(data))
    ratios = {row["covariate"]: row["ratio"] for row in found["covariates"]}
    assert ratios == pytest.approx(bma.ratios()["ratio"].to_dict())
