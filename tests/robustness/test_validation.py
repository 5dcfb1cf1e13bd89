"""Cross-validation, against fitting each fold through the public interface."""

import numpy as np
import pandas as pd
import pytest

import bmsbridge as bb
from tests.robustness.tables import names, table, with_response


def mixed():
    data = table(48, 3, groups=6)
    return data.assign(
        w=np.linspace(0.5, 2, 48),
        year=np.arange(48) + 1970,
        soil=["clay", "sand", "loam"] * 16,
        count=with_response(data, "poisson")["y"],
        present=with_response(data, "binomial")["y"].map({0: "no", 1: "yes"}),
        tries=30,
    )


CASES = {
    "transforms": ({"response": "y ~ bs(x0, df=4) + scale(x1) * soil", "always": "soil"}, None),
    "weights": ({"response": "y", "covariates": names(3), "weights": "w", "g": "BRIC"}, "study"),
    "groups": ({"response": "y ~ x0 + x1 + (1 | study)", "max_size": 2}, None),
    "fixed effects": ({"response": "y ~ x0 + x1", "fixed_effects": "soil", "g": 7.5}, None),
    "time": ({"response": "y ~ x0 + x1", "time": "year"}, None),
    "offset": ({"response": "count ~ x0 + x1 + offset(log(w))", "family": "poisson"}, "study"),
    "trials": ({"response": "count ~ x0 + x1", "trials": "tries"}, None),
    "classes": ({"response": "present", "covariates": names(2)}, None),
}


@pytest.mark.parametrize("case", CASES)
@pytest.mark.long
def test_each_fold_is_a_new_fit(case):
    data, (options, by) = mixed(), CASES[case]
    found = bb.fit(data, engine="native", **options).cross_validate(by, folds=3).predictions
    folds = found.loc["BMA", "fold"]
    test = data.loc[folds.index[folds == 1]]
    training = data[data["year"] < test["year"].min()] if case == "time" else data.drop(test.index)
    fit = bb.fit(training, engine="native", **options)
    averages = {"BMA": fit.bma(), "CMA": fit.cma(), "best model": fit.best()}
    for method, average in (averages | {"full model": fit.model(list(fit.covariates))}).items():
        own = found.loc[method].loc[test.index]
        np.testing.assert_allclose(own["log_score"], average.log_score(test).iloc[:, 0], rtol=1e-6)
        ends = average.predict_interval(test)[["lower", "upper"]]
        np.testing.assert_allclose(own[["lower", "upper"]], ends, rtol=1e-6)
    expected = fit.bma().predict(test, kind="observation")
    np.testing.assert_allclose(found.loc["BMA"].loc[test.index, "predicted"], expected, rtol=1e-6)
    assert len(folds) == {"time": 24, "transforms": 44}.get(case, 48)  # 4 lie outside the spline
    if by:
        assert (folds.groupby(data[by]).nunique() == 1).all()


def test_scores_and_their_errors_count_each_group_once():
    data = mixed()
    found = bb.fit(data, "y", names(3), engine="native").cross_validate("study", level=0.8)
    assert list(found.index) == ["BMA", "CMA", "best model", "full model"]
    own, central = found.predictions.loc["best model"], found.predictions.loc["BMA"]
    assert own["fold"].nunique() == 6
    for name, values in {
        "log_score": own["log_score"],
        "log_score_gain": own["log_score"] - central["log_score"],
        "coverage": own["observed"].between(own["lower"], own["upper"]),
    }.items():
        means = values.groupby(data["study"]).mean()
        np.testing.assert_allclose(
            found.loc["best model", [name, f"{name}_se"]], [means.mean(), means.sem()]
        )
    assert found.loc["best model", "rmse"] == pytest.approx(
        np.sqrt(((own["observed"] - own["predicted"]) ** 2).mean())
    )
    assert "in 80% interval" in repr(found)


def test_forward_along_a_column_of_dates_in_any_order():
    data = mixed().assign(day=pd.date_range("2020-01-01", periods=48).astype(str))
    fit = bb.fit(data.sample(frac=1, random_state=0), "y", names(2), engine="native")
    folds = fit.cross_validate("day", 4, forward=True).predictions.loc["BMA", "fold"].sort_index()
    assert folds.to_dict() == dict(zip(range(24, 48), np.repeat(range(4), 6), strict=True))
    with pytest.raises(ValueError, match="needs times"):
        fit.cross_validate(forward=True)
    with pytest.raises(ValueError, match="folds must be at least 2"):
        fit.cross_validate(folds=1)


def test_what_cannot_be_tested_is_said():
    data = mixed()
    data.loc[5, "soil"] = "peat"
    found = bb.fit(data, "y ~ x0 + x1 + soil", max_size=2, engine="native").cross_validate(folds=3)
    assert 5 not in found.predictions.loc["BMA"].index
    assert "1 of the rows could not be tested" in " ".join(found.notes)
    assert found["log_score"].isna().tolist() == [False, False, False, True]
    with pytest.raises(ValueError, match="No row could be tested"):
        bb.fit(data, "y ~ x0", fixed_effects="study", engine="native").cross_validate("study")
