"""How well the averages predict rows that they have not seen."""

from typing import Any

import numpy as np
import pandas as pd

from bmsbridge import checks
from bmsbridge.arrays import Floats
from bmsbridge.design.build import Regression
from bmsbridge.design.times import read_times
from bmsbridge.engines.search import Search
from bmsbridge.files.names import match_name
from bmsbridge.posterior.refitting.folds import Lesson
from bmsbridge.progress import progress_bar
from bmsbridge.resampling.splits import forward_folds, random_folds
from bmsbridge.results.influence import Prior
from bmsbridge.results.units import Units, rows_of, units_of
from bmsbridge.results.worded import WordedTable
from bmsbridge.text.numbers import at_scale
from bmsbridge.text.summary import Summary

METHODS = "BMA", "CMA", "best model", "full model"
_SCORES = "log_score", "rmse", "coverage", "log_score_gain"


class CrossValidation(WordedTable):
    """A DataFrame with a row for each of BMA, CMA, the best model and the full model.

    ``log_score`` is the mean log predictive density, ``log_score_gain`` its difference from BMA's,
    ``rmse`` the root mean squared error, and ``coverage`` the share of responses inside their
    predictive intervals. Each has a standard error, in a column that ends in ``_se``. CMA has each
    row's lowest score, the middle of its bounds, and the interval that holds every prior's.

    Attributes
    ----------
    predictions : DataFrame
        For each method and tested row: ``fold``, ``observed``, ``predicted``, ``lower``, ``upper``
        and ``log_score``.
    notes : tuple
        Sentences on the split, and on any rows that could not be tested.
    """

    _metadata = ["predictions", "notes", "level"]  # noqa: RUF012
    predictions: pd.DataFrame
    notes: tuple[str, ...]
    level: float

    def in_words(self) -> Summary:
        shown = {
            heading: [
                f"{at_scale(value, 10 * error)} ± {at_scale(error, 10 * error)}" if error else ""
                for value, error in zip(self[name], self[f"{name}_se"], strict=True)
            ]
            for name, heading in [
                ("log_score", "log score"),
                ("log_score_gain", "against BMA"),
                ("rmse", "RMS error"),
            ]
        }
        shown[f"in {100 * self.level:g}% interval"] = [
            f"{value:.1%} ± {error:.1%}" if value >= 0 else "–"
            for value, error in zip(self["coverage"], self["coverage_se"], strict=True)
        ]
        verdicts = []
        for method in METHODS[2:]:
            gain, error = self.loc[method, ["log_score_gain", "log_score_gain_se"]]
            if np.isfinite(gain):
                side = "worse than" if gain > 0 else "better than"
                verdicts.append(
                    f"{side if abs(gain) > 2 * error else 'about as well as'} the {method}"
                )
        opening = f"On rows that it has not seen, BMA predicts {', and '.join(verdicts)}."
        key = (
            "A higher log score is better, and ± is one standard error; “about as well” is within "
            "two. CMA is scored by the worst prior for each row, so its log score is a floor."
        )
        return Summary(
            (opening, self.notes[0]), pd.DataFrame(shown, self.index), (*self.notes[1:], key)
        )


def cross_validate(
    fit: Any,
    by: Any,
    folds: int,
    forward: bool | None,
    theta: Any,
    prior: Prior | None,
    level: float,
) -> CrossValidation:
    """`Fit.cross_validate`"""
    regression, folds = rows_of(fit, "Cross-validation"), checks.whole_number("folds", folds, 2)
    level, own = checks.number("level", level, 0, 1, strict=True), fit.search.request
    cma = fit.cma(theta)
    prior = prior or cma.central_prior
    units, splits, notes = _splits(regression, by, folds, forward, fit.seed)
    notes[0] += f" BMA is under {fit.bma(prior=prior).prior}, and CMA over {cma.prior}."
    request = own.for_refit(exact=fit.exact)
    lesson, parts, skipped, causes = Lesson.of(regression), [], 0, list[str]()
    with progress_bar("Cross-validating", len(splits), show=own.options.progress) as advance:
        for number, (training, test) in enumerate(splits):
            skipped += int(test.sum())
            try:
                design, family = lesson.learned(fit.search.family, training)
                search = Search.run(family, request)
            except ValueError as error:
                causes.append(f"A fold could not be fitted. {error}")
                continue
            rows = np.flatnonzero(lesson.predictable(design, search.family, test))
            if len(rows) < test.sum():
                causes.append(
                    "They have a level that their training rows lack, or lie outside a spline."
                )
            if len(rows):
                averages = _averages(type(fit)(design, search), cma.theta, prior)
                parts += [
                    _scored(average, lesson, rows, level).assign(method=name, fold=number)
                    for name, average in averages.items()
                ]
            skipped -= len(rows)
            advance(1)
    if not parts:
        raise ValueError(f"No row could be tested. {causes[0]} Use more folds, or another by=.")
    if skipped:
        notes.append(
            " ".join(
                [f"{skipped:,} of the rows could not be tested.", *[*dict.fromkeys(causes)][:2]]
            )
        )
    found = pd.concat(parts).set_index("method", append=True).swaplevel().sort_index()
    table = CrossValidation(_means(found, units, notes))
    labels = regression.observations.frame.index[found.index.get_level_values(1)].to_flat_index()
    index = pd.MultiIndex.from_arrays(
        [found.index.get_level_values(0), labels], names=["method", "row"]
    )
    table.predictions, table.notes, table.level = found.set_axis(index), tuple(notes), level
    return table


def _splits(
    regression: Regression, by: Any, folds: int, forward: bool | None, seed: int
) -> tuple[Units, list[tuple[np.ndarray, np.ndarray]], list[str]]:
    """The units whose scores count as independent, the folds, and sentences on them."""
    design, own, _ = regression
    time = design.dependence and design.dependence.time
    along = time is not None and (
        by is None or (np.ndim(by) == 0 and match_name(by, [time]) is not None)
    )
    if along if forward is None else checks.flag("forward", forward):
        if by is None and not along:
            raise ValueError("forward=True needs times. Name their column in by=.")
        units = units_of(regression, own.times if along else by)
        if not along:  # dates that are written as text need not sort as text
            column = pd.Series(units.labels, name=units.noun)
            times = read_times(column, np.zeros(len(column), dtype=np.int64), None)[1]
            units = units._replace(codes=np.argsort(np.argsort(times))[units.codes])
        splits = forward_folds(units.codes, folds)
        return units, splits, [
            f"The later half of {time if along else units.noun} was predicted in {len(splits)} "
            "blocks, each from all the rows before it."
        ]  # fmt: skip
    units = units_of(regression, by)
    splits = random_folds(units.codes, folds, np.random.default_rng(seed))
    notes = [f"Each {units.noun} was left out once, in {len(splits)} random folds."]
    if by is None and design.dependence and (groups := design.dependence.groups) is not None:
        notes.append(
            f"A row's own {groups} was mostly in training. For new ones, use by={groups!r}."
        )
    return units, splits, notes


def _averages(fold: Any, theta: Any, prior: Prior) -> dict[str, Any]:
    bma, design = fold.bma(prior=prior), fold.design
    averages = {"BMA": bma, "CMA": fold.cma(theta), "best model": bma.best()}
    everything = fold._estimable[None]
    if len(fold.search.fitted(everything[fold.search.space.allows(everything)])):
        averages["full model"] = fold.model(list(design.names_of(everything)[0]))
    return averages


def _scored(average: Any, lesson: Lesson, rows: np.ndarray, level: float) -> pd.DataFrame:
    new = lesson.frame.iloc[rows]
    means, ends = (
        average.mean_response(new, kind="observation"),
        average.predict_interval(new, level),
    )
    columns = {
        "observed": lesson.observed[rows],
        "predicted": means["mean" if "mean" in means else "center"],
        "lower": ends["lower"],
        "upper": ends["upper"],
        "log_score": average.log_score(new).iloc[:, 0],
    }
    return pd.DataFrame(columns, new.index)


def _means(found: pd.DataFrame, units: Units, notes: list[str]) -> pd.DataFrame:
    """Standard errors take each unit as one draw."""
    central, rows = found.loc["BMA"], {}
    codes = np.unique(units.codes[central.index], return_inverse=True)[1]
    count = int(codes.max()) + 1

    def mean_of(values: Floats) -> tuple[float, float]:
        sums = np.bincount(codes, values - values.mean())
        variance = sums @ sums * count / (count - 1) if count > 1 else np.nan
        return float(values.mean()), float(np.sqrt(variance) / len(values))

    for method in METHODS:
        own = found[found.index.get_level_values(0) == method]
        if len(own) < len(central):
            notes.append(f"The {method} is singular, or has too many covariates, in some fold.")
            rows[method] = [np.nan] * 2 * len(_SCORES)
            continue
        y, score = own["observed"].to_numpy(), own["log_score"].to_numpy()
        square, error = mean_of((y - own["predicted"].to_numpy()) ** 2)
        rows[method] = [
            *mean_of(score),
            square**0.5,
            error / (2 * square**0.5) if square else 0.0,
            *mean_of(1.0 * ((own["lower"] <= y) & (y <= own["upper"])).to_numpy()),
            *mean_of(score - central["log_score"].to_numpy()),
        ]
    columns = [name + end for name in _SCORES for end in ("", "_se")]
    return pd.DataFrame(list(rows.values()), pd.Index(METHODS, name="method"), columns)
