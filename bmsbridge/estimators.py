"""Model averaging as scikit-learn regressors and classifiers."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from bmsbridge import fitting
from bmsbridge.arrays import Flags, Floats
from bmsbridge.bounds.choice import range_to_sample
from bmsbridge.design import tables
from bmsbridge.models.priors import Inclusion, ModelPrior
from bmsbridge.results.bma import BMA
from bmsbridge.results.fit import Fit

_FEWEST_ROWS = 4


@dataclass(kw_only=True, repr=False, eq=False)
class _Averaging(BaseEstimator):
    """What all estimators share: their input, and the search of the models."""

    always: Hashable | Sequence[Hashable] = ()
    g: str | float = "UIP"
    engine: str = "auto"
    search: str = "auto"
    seed: int = 0
    heredity: bool | None = None
    max_size: int | None = None
    dilution: float = 0.0
    groups: Hashable | None = None
    time: Hashable | None = None
    tolerance: float | None = None
    draws: int | None = None
    theta_range: tuple[float, float] | None = None
    n_jobs: int | None = None

    _family: ClassVar = "gaussian"

    def _response(self, y: np.ndarray) -> np.ndarray:
        return y

    def _search(self, X: ArrayLike, y: ArrayLike, prior_parameters: Sequence[str]) -> Fit:
        X, whole = self._split(X)
        # Single precision is kept, so that the design can tell its rounding from variation.
        values, y = validate_data(
            self,
            X,
            y,
            dtype=[np.float64, np.float32],
            y_numeric=self._family == "gaussian",
            ensure_min_samples=_FEWEST_ROWS,
        )
        parameters = self.get_params(deep=False)
        options = {name: parameters[name] for name in parameters.keys() - prior_parameters}
        options["n_jobs"] = 1 if options["n_jobs"] is None else options["n_jobs"]
        if options["theta_range"] is None:
            always = np.size(options["always"])
            asked = parameters["theta"], parameters["expected_size"]
            options["theta_range"] = range_to_sample(*asked, always, values.shape[1] - always)
        table = self._named(values, whole)
        if isinstance(X, pd.DataFrame) and isinstance(table, pd.DataFrame):
            table = table.astype(dict.fromkeys(X.select_dtypes(np.float32), np.float32))
        options |= {"family": self._family, "collinear": "allow", "progress": False}
        return fitting.fit(table, self._response(np.asarray(y)), **options)

    def _split(self, X: Any) -> tuple[Any, pd.DataFrame | None]:
        """The features; and the whole table, if ``groups`` or ``time`` names a column of it."""
        asked = {"groups": self.groups, "time": self.time}
        if all(name is None for name in asked.values()):
            return X, None
        table = tables.as_frame(X, "X")
        names = [
            tables.find(one, table.columns, role) for role, one in asked.items() if one is not None
        ]
        return table.drop(columns=names), table

    def _named(self, X: Floats, whole: pd.DataFrame | None) -> pd.DataFrame | Floats:
        if whole is not None:
            return whole.infer_objects().reset_index(drop=True)
        names = getattr(self, "feature_names_in_", None)
        return X if names is None else pd.DataFrame(X, columns=names, copy=False)

    def _new_rows(self, X: ArrayLike) -> pd.DataFrame | Floats:
        check_is_fitted(self, "coef_")
        X, whole = self._split(X)
        return self._named(validate_data(self, X, dtype=float, reset=False), whole)


@dataclass(kw_only=True, repr=False, eq=False)
class _OnePrior(_Averaging):
    theta: float | Mapping[Any, float] | None = None
    prior: ModelPrior | Inclusion | None = None
    expected_size: float | None = None
    default_theta: float | None = None

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Weigh the models for (n_samples, n_features) numbers ``X`` and the response ``y``."""
        names = ("theta", "prior", "expected_size", "default_theta")
        fit = self._search(X, y, names)
        self.fit_, self.bma_ = fit, fit.bma(**{name: getattr(self, name) for name in names})
        coefficients = self.bma_.coefficients()
        self.coef_ = coefficients["mean"].to_numpy(copy=True)
        self.inclusion_ = coefficients["inclusion"].to_numpy(copy=True)
        self.intercept_ = float(self.bma_.intercept()["mean"])
        return self


class BMARegressor(RegressorMixin, _OnePrior):
    """Bayesian model averaging over every subset of the features.

    Singular models have prior zero, since resampled rows often make some.

    Parameters
    ----------
    theta, prior, expected_size, default_theta
        The prior on the models, as in `Fit.bma`. The default is θ = 0.5.
    always, g, engine, search, seed, heredity, max_size, dilution, tolerance, draws
        As in `bmsbridge.fit`. Features are named by their labels, or else by their positions.
    groups, time
        The columns of ``X`` that hold labels and times. They are no features.
    theta_range
        As in `bmsbridge.fit`, but by default widened to cover ``theta`` or ``expected_size``.
        With more than 60 free covariates, it ends at ``expected_size``.
    n_jobs
        Cores for the native engine. As elsewhere in scikit-learn, None is one and -1 is all.

    Attributes
    ----------
    coef_ : (n_features,)
        Posterior means.
    intercept_ : float
    inclusion_ : (n_features,)
        Posterior inclusion probabilities.
    fit_ : Fit
    bma_ : BMA
    n_features_in_, feature_names_in_
        As usual in scikit-learn.
    """

    def predict(self, X: ArrayLike) -> Floats:
        """The posterior mean response, (n_samples,)."""
        new = self._new_rows(X)
        return self.bma_.predict(new).to_numpy(copy=True)


@dataclass(kw_only=True, repr=False, eq=False)
class _SetOfPriors(_Averaging):
    theta: Sequence[float] | Mapping[Any, Any] | None = None
    expected_size: Sequence[float] | None = None
    default_theta: Sequence[float] | float | None = None

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Weigh the models for (n_samples, n_features) numbers ``X`` and the response ``y``."""
        names = ("theta", "expected_size", "default_theta")
        fit = self._search(X, y, names)
        self.fit_, self.cma_ = fit, fit.cma(**{name: getattr(self, name) for name in names})
        coefficients = self.cma_.coefficients()
        self.coef_bounds_ = _bounds(coefficients)
        self.inclusion_bounds_ = _bounds(self.cma_.inclusion())
        self.coef_ = coefficients["center"].to_numpy(copy=True)
        self.intercept_ = float(self.cma_.intercept()["center"])
        return self


class CMARegressor(RegressorMixin, _SetOfPriors):
    """Credal model averaging: bounds on the posterior mean over a set of priors on the models.

    The parameters are `BMARegressor`'s, apart from these.

    Parameters
    ----------
    theta, expected_size, default_theta
        The set of priors, as in `Fit.cma`. The default is θ from 0.05 to 0.95.

    Attributes
    ----------
    coef_ : (n_features,)
        The centres of ``coef_bounds_``. Bounds are not linear in the features, so `predict`
        differs from ``X @ coef_ + intercept_``.
    intercept_ : float
        The centre of the intercept's bounds.
    coef_bounds_, inclusion_bounds_ : (n_features, 2)
        The lowest and highest posterior mean, and inclusion probability.
    fit_ : Fit
    cma_ : CMA
    n_features_in_, feature_names_in_
        As usual in scikit-learn.
    """

    def predict(self, X: ArrayLike) -> Floats:
        """The centre of `predict_bounds`, (n_samples,)."""
        new = self._new_rows(X)
        return self.cma_.predict(new)["center"].to_numpy(copy=True)

    def predict_bounds(self, X: ArrayLike) -> Floats:
        """The lowest and highest posterior mean response, (n_samples, 2). No coverage interval."""
        new = self._new_rows(X)
        return _bounds(self.cma_.predict(new))


class _Classifier(ClassifierMixin, _Averaging):
    """Logistic regressions for two classes, of which the second is the event."""

    _family = "binomial"
    bma_: BMA

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def _response(self, y: np.ndarray) -> np.ndarray:
        check_classification_targets(y)
        self.classes_, events = np.unique(y, return_inverse=True)
        if len(self.classes_) != 2:
            found = "one class" if len(self.classes_) == 1 else f"{len(self.classes_)} classes"
            raise ValueError(f"Only binary classification is supported, and y has {found}.")
        return events

    def predict_proba(self, X: ArrayLike) -> Floats:
        """The posterior probability of each class, (n_samples, 2)."""
        new = self._new_rows(X)
        event = self.bma_.predict(new).to_numpy()
        return np.column_stack([1 - event, event])

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The likelier class, (n_samples,)."""
        likelier = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likelier]


class BMAClassifier(_Classifier, _OnePrior):
    """Bayesian model averaging over logistic regressions, for two classes.

    The parameters and attributes are `BMARegressor`'s, with ``classes_``. ``coef_`` and
    ``intercept_`` are on the log odds of the second class.
    """


class CMAClassifier(_Classifier, _SetOfPriors):
    """Credal classification: `predict_set` keeps both classes where the prior would decide.

    The parameters and attributes are `CMARegressor`'s, with ``classes_``. `predict` and
    `predict_proba`, which must give one answer, are those of ``bma_``, under the central prior.
    """

    @property
    def bma_(self) -> BMA:  # type: ignore[override]
        return self.cma_.central()

    def predict_bounds(self, X: ArrayLike) -> Floats:
        """The lowest and highest probability of the second class, (n_samples, 2)."""
        new = self._new_rows(X)
        return _bounds(self.cma_.predict(new))

    def predict_set(self, X: ArrayLike) -> Flags:
        """Which of ``classes_`` some prior in the set would choose, (n_samples, 2)."""
        new = self._new_rows(X)
        kept = self.cma_.classify(new)["classes"]
        return np.array([[0 in classes, 1 in classes] for classes in kept])


def _bounds(result: pd.DataFrame) -> Floats:
    return np.column_stack([result["lower"], result["upper"]])
