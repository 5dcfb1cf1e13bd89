import inspect
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import GridSearchCV, KFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    parametrize_with_checks,
)

import bmsbridge as bb

BOTH = pytest.mark.parametrize("kind", [bb.BMARegressor, bb.CMARegressor])


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(3, 2, size=(40, 4)), columns=["a", "b", "y", "d"])
    return X, (X["a"] + 0.2 * X["b"] + rng.normal(size=40)).to_numpy()


@parametrize_with_checks([bb.BMARegressor(), bb.CMARegressor()])
def test_scikit_learn_contract(estimator, check):
    check(estimator)


@BOTH
def test_feature_names(kind):
    check_dataframe_column_names_consistency(kind.__name__, kind(engine="native"))


@pytest.mark.parametrize(("kind", "method"), [(bb.BMARegressor, "bma"), (bb.CMARegressor, "cma")])
def test_defaults_are_the_librarys(kind, method):
    known = dict(inspect.signature(bb.fit).parameters)
    prior = dict(inspect.signature(getattr(bb.Fit, method)).parameters)
    own = kind().get_params()
    assert own.pop("theta_range") is None  # widened to the estimator's own prior
    assert own.pop("n_jobs") is None
    # In `Fit.cma`, the prior only chooses the average that is shown beside the bounds.
    assert prior.keys() - own.keys() == ({"self", "prior"} if method == "cma" else {"self"})
    assert own == {name: (prior | known)[name].default for name in own}


def test_published_values():
    data = bb.datasets.load("attitude")
    model = bb.BMARegressor(theta=1 / 3).fit(data.drop(columns="rating"), data["rating"])
    learning = model.feature_names_in_.tolist().index("learning")
    assert model.fit_.engine == "bms"
    assert model.inclusion_[learning] == pytest.approx(0.23916017, abs=5e-9)
    assert model.coef_[learning] == pytest.approx(0.0536357004, abs=5e-11)


def test_bma_is_linear_and_takes_names_or_positions(table):
    X, y = table
    named = bb.BMARegressor(always="d", theta={"b": 0.9}).fit(X, y)
    placed = bb.BMARegressor(always=3, theta={1: 0.9}).fit(X.to_numpy(), y)
    assert named.fit_.covariates == tuple(X) and named.inclusion_[3] == pytest.approx(1)
    assert_allclose(named.predict(X), X @ named.coef_ + named.intercept_)
    assert_allclose(named.predict(X), placed.predict(X.to_numpy()))


def test_cma_predicts_the_centre_of_bounds_that_hold_every_bma(table):
    X, y = table
    model = pickle.loads(pickle.dumps(bb.CMARegressor(theta=(0.2, 0.7)).fit(X, y)))
    curves = [model.fit_.bma(theta).predict(X) for theta in np.linspace(0.2, 0.7, 101)]
    extremes = np.column_stack([np.min(curves, axis=0), np.max(curves, axis=0)])
    assert_allclose(model.predict_bounds(X), extremes, atol=1e-5)
    assert_allclose(model.predict(X), extremes.mean(axis=1), atol=1e-5)
    point = bb.CMARegressor(theta=(0.3, 0.3)).fit(X, y)
    assert_allclose(point.coef_, bb.BMARegressor(theta=0.3).fit(X, y).coef_)
    assert_allclose(point.predict(X), X @ point.coef_ + point.intercept_)


@BOTH
def test_a_fold_may_be_singular(kind, table):
    X, y = table
    X = X.assign(rare=np.arange(40) == 0, copy=X["a"].where(X.index > 1, 0))
    predictions = cross_val_predict(kind(), X, y, cv=KFold(4))
    assert np.corrcoef(predictions[2:], y[2:])[0, 1] > 0.8


def test_rounding_in_single_precision_is_not_a_feature(table):
    X, y = table
    X = X.astype("float32")
    total = X["a"] + X["b"]
    X["shares"] = X["a"] / total + X["b"] / total
    assert X["shares"].nunique() > 1
    model = bb.BMARegressor(engine="native").fit(X, y)
    assert (model.coef_[-1], model.inclusion_[-1]) == (0, 0)


@pytest.mark.long
def test_parallel_grid_search_over_a_pipeline(table):
    pipeline = make_pipeline(StandardScaler().set_output(transform="pandas"), bb.BMARegressor())
    grid = {"bmaregressor__g": ["UIP", 0.01], "bmaregressor__theta": [0.2, 0.5]}
    serial, parallel = (
        GridSearchCV(pipeline, grid, cv=2, n_jobs=jobs, error_score="raise").fit(*table)
        for jobs in (1, 2)
    )
    assert_allclose(parallel.cv_results_["mean_test_score"], serial.cv_results_["mean_test_score"])
    assert parallel.best_params_["bmaregressor__g"] == "UIP"
    assert parallel.best_estimator_[-1].fit_.covariates == ("a", "b", "y", "d")
