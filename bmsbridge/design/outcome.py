"""What kind of response it is, with its classes, trials and offset."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bmsbridge import checks
from bmsbridge.arrays import Flags, Floats
from bmsbridge.design import coding, tables
from bmsbridge.design.arguments import column_name, is_formula, is_values, with_column
from bmsbridge.design.recipe import Recipe, plain_recipe
from bmsbridge.design.roles import MISSING_REMEDY, Roles
from bmsbridge.design.tables import Level
from bmsbridge.design.traits import TRAITS, Traits
from bmsbridge.files.names import match_name
lazy from bmsbridge.design import formula, notation

FAMILIES = ("auto", *TRAITS)
_LARGEST_OFFSET, _LARGEST_COUNT = 100, 1e12


@dataclass(frozen=True)
class Outcome:
    family: str = "gaussian"
    classes: tuple[Level, ...] = ()  # of a response with two values; the second is the event
    trials: Hashable | None = None
    usual_trials: float | None = 1.0  # if every row has the same number
    offset: Recipe | None = None

    @property
    def traits(self) -> Traits:
        return TRAITS[self.family]

    def is_empty(self, y: Floats, trials: Floats) -> bool:
        """Whether counts are all at one of their limits, so that there is nothing to explain."""
        return self.traits.whole and bool(
            not y.any() or (self.traits.shares and (y == trials).all())
        )

    def shows_extra_spread(self, trials: Floats) -> bool:
        """Whether a random intercept can be told from the noise with only one row a group."""
        traits = self.traits
        return not traits.dispersion and (not traits.shares or bool(trials.max() > 1))

    @property
    def offset_sources(self) -> tuple[Hashable, ...]:
        return self.offset.sources if self.offset else ()

    @property
    def sources(self) -> list[Hashable]:
        return [*self.offset_sources, *([] if self.trials is None else [self.trials])]

    def offset_of(self, frame: pd.DataFrame, remedy: str) -> Floats:
        if self.offset is None:
            return np.zeros(len(frame))
        values, name = coding.matrix(self.offset, frame, remedy)[:, 0], self.offset.terms[0].name
        _refuse(
            np.abs(values) > _LARGEST_OFFSET, values, frame.index, f"The offset {name!r} is huge",
            "It is added on the scale of the link, so give the log of the effort or exposure.",
        )  # fmt: skip
        return values

    def trials_of(self, frame: pd.DataFrame, remedy: str) -> Floats:
        name = None if self.trials is None else match_name(self.trials, frame.columns)
        if name is not None:
            values = tables.finite_matrix(frame, [name], remedy)[:, 0]
            _require_counts(values, frame.index, f"trials: {name!r}", "Correct those rows.")
            return values.round()
        if self.usual_trials is None:
            raise ValueError(
                f"The new data lacks {self.trials!r}, the number of trials. Add that column, or "
                "ask for kind='mean', which is the probability of a success."
            )
        return np.full(len(frame), self.usual_trials)

    def events(self, labels: pd.Series) -> Floats:
        """One for the second class and zero for the first."""
        return tables.level_codes(labels, labels.name, self.classes).astype(float)

    def observed(self, response: Recipe, frame: pd.DataFrame, remedy: str) -> Floats:
        """The response as it is fitted."""
        values = coding.matrix(response, frame, remedy)[:, 0]
        if self.classes and not response.levels:
            return self.events(pd.Series(values, frame.index, name=response.terms[0].name))
        return values

    def __str__(self) -> str:
        parts = [self.traits.adjective]
        if self.classes:
            parts.append(f"for the event {self.classes[1]!r} against {self.classes[0]!r}")
        if self.trials is not None:
            parts.append(f"out of {self.trials}")
        if self.offset:
            parts.append(f"with the offset {self.offset.terms[0].name}")
        return " ".join(parts)


class Exposure(NamedTuple):
    """The arguments ``trials`` and ``offset``, before the rows are chosen."""

    trials: Hashable | None
    offset: Any  # a column's name, a formula's side, or None
    sources: list[Hashable]


def with_exposure(
    frame: pd.DataFrame, response: Any, trials: Any, offset: Any
) -> tuple[pd.DataFrame, Any, Exposure]:
    """The table with both as columns, and the response less any offset() in its formula."""
    written = None
    if is_formula(response, frame):
        response, written = notation.without_offset(response)
    if written is not None and offset is not None:
        raise ValueError("Give either offset() in the formula or offset=, not both.")
    if isinstance(trials, int | np.integer) and trials not in frame:
        trials = np.full(len(frame), trials)
    found: list[Any] = []
    for option, given in ("trials", trials), ("offset", offset):
        if is_values(given := column_name(given, frame)):
            frame, given = with_column(frame, given, option, option)
        found.append(None if given is None else tables.find(given, frame.columns, option))
    sources = [name for name in found if name is not None]
    if written is not None:
        found[1] = formula.one_variable(written, frame.columns.tolist())
        sources += found[1].sources
    return frame, response, Exposure(found[0], found[1], sources)


class Response(NamedTuple):
    """The fitted rows' outcome."""

    outcome: Outcome
    y: Floats
    trials: Floats
    offset: Floats
    notes: list[str]


def read_outcome(roles: Roles, y: Floats, family: str, exposure: Exposure) -> Response:
    """Choose the family, and check the response against it."""
    frame, name = roles.frame, roles.response.terms[0].name
    labels = next(iter(roles.response.levels.values()), ())
    asked, others = checks.one_of("family", family, FAMILIES), y[y != y[0]]
    if asked == "auto":
        two = len(others) > 0 and (others == others[0]).all()
        family = "binomial" if two or exposure.trials is not None else "gaussian"
    if labels and (family != "binomial" or exposure.trials is not None):
        raise ValueError(
            f"The response {name!r} must be one column of numbers. Two labels suit "
            "family='binomial' alone, without trials=."
        )
    if exposure.trials is not None and family != "binomial":
        raise ValueError("trials= is for family='binomial'. For a count's effort, use offset=.")
    if family == "gaussian":
        if exposure.offset is not None:
            raise ValueError(
                "An offset needs family='poisson', 'negative-binomial' or 'binomial'. In a linear "
                "model, subtract it from the response, as in 'I(y - z) ~ a + b'."
            )
        counts = asked == "auto" and y.min() >= 0 and (y == y.round()).all()
        note = (
            f"{name} has whole numbers only, and was fitted as Gaussian. If it is a count, use "
            "family='negative-binomial' or 'poisson'."
        )
        return Response(Outcome(), y, np.ones(len(y)), np.zeros(len(y)), [note] * bool(counts))
    _refuse_gaussian_options(roles, family, asked)
    classes: tuple[Level, ...] = ()
    if family == "binomial" and exposure.trials is None:
        classes = labels or _classes(y, frame, roles.response)
        y = 1.0 * (y == y.max())
    else:
        advice = "Give the number of successes, not their share."
        if family != "binomial":
            advice = "Give the count itself; for a rate, put the log of the effort in offset=."
        _require_counts(y, frame.index, f"The response {name!r}", advice)
        y = y.round()
    offset = None
    if exposure.offset in exposure.sources:
        offset = plain_recipe(frame, [exposure.offset], ())
    elif exposure.offset is not None:
        offset = formula.learn(exposure.offset, frame, (), MISSING_REMEDY)
    if offset and (offset.levels or len(offset.columns) != 1):
        raise ValueError(f"The offset {offset.terms[0].name!r} must be one column of numbers.")
    trials = Outcome(family, trials=exposure.trials).trials_of(frame, MISSING_REMEDY)
    usual = float(trials[0]) if (trials == trials[0]).all() else None
    outcome = Outcome(family, classes, exposure.trials, usual, offset)
    if family == "binomial":
        problem = f"The response {name!r} has more successes than {exposure.trials!r} has trials"
        _refuse(y > trials, y, frame.index, problem, "Correct those rows.")
    if outcome.is_empty(y, trials):
        what = "a success in every trial" if y.any() else "nothing but zeros"
        raise ValueError(f"The response {name!r} has {what}, so there is nothing to explain.")
    return Response(outcome, y, trials, outcome.offset_of(frame, MISSING_REMEDY), [])


def _classes(y: Floats, frame: pd.DataFrame, response: Recipe) -> tuple[Level, ...]:
    name, counts = response.terms[0].name, pd.Series(y).value_counts()
    if len(counts) == 1:
        raise ValueError(
            f"The response {name!r} has a single class, {y[0]:g}, so there is nothing to explain. "
            "A logistic model needs rows of both."
        )
    usual = [0, 1] if {0, 1} <= set(counts.index) else counts.index[:2]
    _refuse(
        ~np.isin(y, usual), y, frame.index, f"The response {name!r} has a third value",
        "Correct it, or if these are successes, give their number of trials in trials=.",
    )  # fmt: skip
    if name in frame and pd.api.types.infer_dtype(frame[name]) == "boolean":
        return False, True
    return tables.levels_of(pd.Series(y))


def _refuse_gaussian_options(roles: Roles, family: str, asked: str) -> None:
    options = {
        "weights": (roles.weights is not None, "Give repeated rows as trials=, effort as offset="),
        "fixed_effects": (bool(roles.fixed_effects), "Use groups=, or categorical= with always="),
        "time": (roles.time is not None, "Use groups= for rows of one time"),
    }
    cause = "The response has two values, so the fit is logistic. " * (asked == "auto")
    for option, (used, remedy) in options.items():
        if used:
            raise ValueError(
                f"{cause}{option}= does not apply to family={family!r}. {remedy}; or pass "
                "family='gaussian' for a linear model."
            )


def _require_counts(values: Floats, index: pd.Index, subject: str, advice: str) -> None:
    _refuse(values < 0, values, index, f"{subject} is negative", "A count is zero or more.")
    fractional = np.abs(values - values.round()) > 1e-7 * values.clip(1)
    _refuse(fractional, values, index, f"{subject} is not a whole number", advice)
    too_large = f"{subject} is above {_LARGEST_COUNT:g}"
    _refuse(values > _LARGEST_COUNT, values, index, too_large, "Use family='gaussian' on its log.")


def _refuse(bad: Flags, values: Floats, index: pd.Index, problem: str, remedy: str) -> None:
    if bad.any():
        raise ValueError(
            f"{problem} in rows {checks.listing(index[bad])}, such as {values[bad][0]:.8g}. "
            + remedy
        )
