"""One view of what any kind of model predicts for some rows, and the average of several."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import pandas as pd
from scipy import special

from bmsbridge import checks
from bmsbridge.price.counts.fit import CountFit
from bmsbridge.price.samples import as_numbers
lazy from bmsbridge.design.tables import as_frame
lazy from bmsbridge.results.bma import BMA
lazy from bmsbridge.results.cma import CMA

type Ends = tuple[np.ndarray, np.ndarray]

_BISECTIONS = 40


class Forecast(Protocol):
    """Predictive distributions for some rows. Results have a value a row, or one for all."""

    discrete: bool
    credal: bool

    def cdf(self, y: np.ndarray) -> Ends:
        """The least and greatest P(Y ≤ y), which differ only for a set of priors."""

    def interval(self, level: float) -> Ends: ...

    def log_score(self, y: np.ndarray) -> np.ndarray:
        """NaN for a set of priors, which has no single density."""


def forecast(model: Any, new: pd.DataFrame, response: Hashable | None = None) -> Forecast:
    """What ``model`` predicts from the covariates ``new``."""
    if isinstance(model, ModelAverage):
        return _Mixed([forecast(member, new, response) for member in model.models])
    if isinstance(model, CountFit):
        return _Distribution(model.predictive())
    if _is_regression(model):
        fitted = model.fit.response
        if response is not None and fitted != response:
            raise ValueError(
                f"The model predicts {fitted!r}, but it is being checked against {response!r}. "
                "Put any transformed response in a column, and name that column in both."
            )
        return _Regression(model, new)
    distribution = model(new) if callable(model) and not hasattr(model, "cdf") else model
    if all(hasattr(distribution, method) for method in ("cdf", "ppf")):
        return _Distribution(distribution)
    raise TypeError(
        f"A {type(distribution).__name__} does not give predictive distributions. Use a count "
        "fit, fit.bma(), fit.cma(), fit.best(), a frozen SciPy distribution, or a function from "
        "covariates to one."
    )


def observed(model: Any, column: pd.Series) -> np.ndarray:
    """The values whose distribution ``model`` gives. Of two classes, the second is 1."""
    while isinstance(model, ModelAverage):
        model = model.models[0]
    if _is_regression(model) and model.fit.design.outcome.classes:
        return model.fit.design.outcome.events(column)
    return as_numbers(column, "response").to_numpy()


def _is_regression(model: Any) -> bool:
    # The first test spares other models the import of the core.
    return hasattr(model, "exceedance") and isinstance(model, BMA | CMA)


class _Distribution:
    def __init__(self, frozen: Any) -> None:
        self.frozen, self.credal = frozen, False
        # SciPy's frozen distributions keep their family in `dist`.
        self.discrete = hasattr(getattr(frozen, "dist", frozen), "pmf")

    def cdf(self, y: np.ndarray) -> Ends:
        probability = self.frozen.cdf(y)
        return probability, probability

    def interval(self, level: float) -> Ends:
        return self.frozen.ppf((1 - level) / 2), self.frozen.ppf((1 + level) / 2)

    def log_score(self, y: np.ndarray) -> np.ndarray:
        return self.frozen.logpmf(y) if self.discrete else self.frozen.logpdf(y)


class _Regression:
    def __init__(self, result: Any, new: pd.DataFrame) -> None:
        self.result, self.new = result, new
        self.discrete, self.credal = result.fit.traits.whole, isinstance(result, CMA)

    def cdf(self, y: np.ndarray) -> Ends:
        above = self.result.exceedance(self.new, y)
        most, least = ("upper", "lower") if self.credal else ("probability",) * 2
        return 1 - above[most].to_numpy(), 1 - above[least].to_numpy()

    def interval(self, level: float) -> Ends:
        ends = self.result.predict_interval(self.new, level)
        return ends["lower"].to_numpy(), ends["upper"].to_numpy()

    def log_score(self, y: np.ndarray) -> np.ndarray:
        if self.credal:
            return np.full(len(y), np.nan)
        classes = np.array(self.result.fit.design.outcome.classes, dtype=object)
        y = classes[y.astype(int)] if classes.size else y
        return self.result.log_score(self.new, y)["log_score"].to_numpy()


class _Mixed:
    def __init__(self, members: list[Forecast]) -> None:
        self.members, self.discrete = members, members[0].discrete
        self.credal = any(member.credal for member in members)
        if any(member.discrete != self.discrete for member in members):
            raise ValueError("Models of counts and of measurements cannot be averaged together.")

    def cdf(self, y: np.ndarray) -> Ends:
        least, greatest = np.mean([member.cdf(y) for member in self.members], axis=0)
        return least, greatest

    def interval(self, level: float) -> Ends:
        lowers, uppers = zip(*(member.interval(level) for member in self.members), strict=True)
        tail = (1 - level) / 2
        return self._quantile(tail, lowers, 1), self._quantile(1 - tail, uppers, 0)

    def _quantile(self, probability: float, own: Sequence[np.ndarray], bound: int) -> np.ndarray:
        """A mixture's quantile lies among its members' own."""
        ends = np.broadcast_arrays(*own)
        whole = self.discrete
        low, high = np.min(ends, axis=0) - whole, np.max(ends, axis=0)
        for _ in range(_BISECTIONS):
            if np.all(high - low <= whole):
                break
            middle = np.ceil((low + high) / 2) if whole else (low + high) / 2
            enough = self.cdf(middle)[bound] >= probability
            low, high = np.where(enough, low, middle), np.where(enough, middle, high)
        return high

    def log_score(self, y: np.ndarray) -> np.ndarray:
        scores = [member.log_score(y) for member in self.members]
        return special.logsumexp(scores, axis=0, b=1 / len(scores))


@dataclass(frozen=True, eq=False)
class ModelAverage:
    """The equal-weight average of several models' predictive distributions.

    ``new`` holds covariates, and is left out for models that have none.
    """

    models: tuple[Any, ...]

    def predict_interval(self, new: Any = None, level: float = 0.9) -> pd.DataFrame:
        """Central predictive intervals, in columns ``lower`` and ``upper``."""
        rows = _rows(new)
        ends = forecast(self, rows).interval(checks.number("level", level, 0, 1, strict=True))
        return pd.DataFrame({"lower": ends[0], "upper": ends[1]}, rows.index)

    def exceedance(self, new: Any = None, *, value: float) -> pd.DataFrame:
        """P(Y > value), in a column ``probability``; for CMA, ``lower`` and ``upper``."""
        rows = _rows(new)
        predicted = forecast(self, rows)
        least, greatest = predicted.cdf(np.full(len(rows), checks.number("value", value)))
        if predicted.credal:
            return pd.DataFrame({"lower": 1 - greatest, "upper": 1 - least}, rows.index)
        return pd.DataFrame({"probability": 1 - least}, rows.index)

    def __repr__(self) -> str:
        return f"The average of {len(self.models)} models' predictive distributions"


def _rows(new: Any) -> pd.DataFrame:
    return pd.DataFrame(index=[0]) if new is None else as_frame(new, "new")
