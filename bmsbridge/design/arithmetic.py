"""What a step's expression may do beyond a formula's: logic that knows of gaps, and lags.

A condition is 1, 0 or NaN, so that a gap is never taken for a no.
"""

import ast
import operator
import re
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
import pandas as pd

from bmsbridge import checks
from bmsbridge.arrays import Floats, Integers
from bmsbridge.design import expressions, tables
from bmsbridge.design.dependence import with_index_columns
from bmsbridge.design.times import Clock, read_times
from bmsbridge.files.remarks import refuse_as_numbers

_DATE = re.compile(r"\d{4}-\d\d")
ALONG = {"lag", "lead", "diff"}
# A row's value of these depends on other rows.
OVER_ROWS = {*ALONG, "count", *expressions.LEARNED}
_USAGE = frozendict(
    {name: (f"{name}(x) or {name}(x, 2)", (1, 2)) for name in ALONG}
    | {name: (f"{name}(x)", (1,)) for name in ("center", "scale")}
    | {name: (f"{name}(x > 0, 1, 0)", (3,)) for name in ("ifelse", "where")}
)


class Series:
    """Each row's series and time, in steps."""

    def __init__(self, frame: pd.DataFrame, time: Hashable | None, groups: list[Hashable]) -> None:
        if time is None:
            raise ValueError("Say first which column is time, with a step such as 'along year'.")
        frame = with_index_columns(frame, [time, *groups])
        self.codes = _codes(*(frame[name] for name in groups)) if groups else np.zeros(len(frame))
        if np.isnan(self.codes).any():
            raise ValueError(f"{checks.listing(groups)} has gaps. Drop those rows first.")
        repeated = pd.MultiIndex.from_arrays([self.codes, frame[time]]).duplicated()
        if (repeats := frame[time][repeated].dropna()).size:
            raise ValueError(
                f"{time!r} repeats {checks.listing(repeats.unique()[:3])}. Name what tells the "
                f"series apart, in a step such as 'along {time} within site'."
            )
        if len(set(self.codes)) == len(frame):
            raise ValueError("No series has more than one row.")
        self.clock: Clock
        self.clock, self.times = read_times(frame[time], self.codes.astype(np.int64), None)
        within = f" within {' and '.join(map(str, groups))}" * bool(groups)
        self.words = f"along {time}{within}"

    def earlier(self, values: pd.Series, steps: Any = 1) -> Floats:
        """The value so many steps before, or a gap if the series has no row then."""
        steps = checks.whole_number("The number of steps", steps, -(10**6))
        if not self.clock.regular:
            raise ValueError("The times have no common step, so a lag has no one length.")
        keys, wanted = (
            pd.MultiIndex.from_arrays([self.codes, self.times - back]) for back in (0, steps)
        )
        return pd.Series(np.asarray(values, float), keys).reindex(wanted).to_numpy()

    def filled(self, values: Floats, how: str) -> Floats:
        """Gaps take the ``"previous"`` value, or lie on the line between their neighbours."""
        order: Integers = np.lexsort([self.times, self.codes])
        series = pd.Series(values[order], self.times[order]).groupby(self.codes[order])
        result = np.empty(len(values))
        result[order] = (
            series.ffill()
            if how == "previous"
            else series.transform(lambda one: one.interpolate("index", limit_area="inside"))
        )
        return result


def numbers(column: pd.Series) -> Floats:
    if tables.is_text(column):
        tables.refuse_stray_words(column, column.name, declared=False)
        raise ValueError(f"{column.name!r} holds text, such as {column.dropna().iloc[0]!r}.")
    return tables.numeric_matrix(column.to_frame(0), [0])[:, 0]


class Expression:
    """One that has been read and checked against a table's columns."""

    def __init__(self, text: str, frame: pd.DataFrame) -> None:
        levels = [name for name in frame.index.names if name is not None]
        self.frame = with_index_columns(frame, levels)
        self.names = {str(name): name for name in self.frame.columns}
        tokens = expressions.TOKEN.findall(text)
        tokens = [
            now
            for now, last in zip(tokens, ["", *tokens], strict=False)
            if not now == last in ("&", "|")
        ]
        if "." in tokens and "." not in self.names:
            raise ValueError("Ask for a gap with missing(x), and for a value with !missing(x).")
        self.variable = expressions.expression(tokens, list(self.names), _vocabulary(None))
        if self.variable.leading_levels is not None or self.variable.tree is None:
            raise ValueError("Declare a factor in the fit, with categorical=.")
        self.sources = [self.names[name] for name in self.variable.columns.values()]
        calls = (node for node in ast.walk(self.variable.tree) if isinstance(node, ast.Call))
        self.calls = set[str]()
        for call in calls:
            self.calls.add(name := ast.unparse(call.func))
            usage, counts = _USAGE.get(name, (f"{name}(x)", range(1, 100)))
            if name in _vocabulary(None) and (call.keywords or len(call.args) not in counts):
                raise ValueError(f"Write {usage}, with no names for the arguments.")

    def values(self, series: Series | None = None) -> Floats:
        tables.refuse_repeated_names(self.frame, self.sources)
        columns = {str(name): _operand(self.frame[name]) for name in self.sources}
        frame = pd.DataFrame(columns)
        found = expressions.evaluate(self.variable, frame, {}, True, _vocabulary(series))
        if isinstance(found, dict) or np.shape(found) != (len(frame),):
            raise ValueError("It must give one value for each row. Put splines in a formula.")
        return np.asarray(found, dtype=float)


def _operand(column: pd.Series) -> pd.Series:
    if tables.is_text(column):
        return column.reset_index(drop=True).astype("str")
    plain = column.array if column.dtype.kind in "mM" else numbers(column)
    return pd.Series(plain, name=column.name)


def _truth(values: Any) -> Floats:
    return np.sign(np.abs(np.asarray(values, dtype=float)))


def _comparison(compare: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Floats]:
    def compared(left: Any, right: Any) -> Floats:
        for column, other in (left, right), (right, left):
            if isinstance(column, pd.Series) and np.ndim(other) == 0:
                _refuse_never_equal(column, other, compare in (operator.eq, operator.ne))
        return np.where(pd.isna(left) | pd.isna(right), np.nan, compare(left, right))

    return compared


def _refuse_never_equal(column: pd.Series, other: Any, equality: bool) -> None:
    """A comparison that can hold in no row is a slip, and would pass unseen."""
    if column.dtype != "str":
        if isinstance(other, str) and column.dtype.kind not in "mM":
            raise ValueError(f"{column.name!r} holds numbers, so write {other!r} without quotes.")
        return
    labels = column.dropna().unique()
    if not isinstance(other, str):
        refuse_as_numbers(column)
        raise ValueError(
            f"{column.name!r} holds the labels {checks.listing(labels)}. Compare it with one of "
            "them, in quotes."
        )
    if not equality and not all(_DATE.match(label) for label in (*labels, other)):
        refuse_as_numbers(column)
        raise ValueError(
            f"{column.name!r} holds text, which has an order only if it and the value beside it "
            "are dates such as '2020-03-31'."
        )
    if equality and other not in labels:
        raise ValueError(f"{column.name!r} has no {other!r}. {checks.suggestion(other, labels)}")


def _either(*conditions: Any) -> Floats:
    truths = np.array(np.broadcast_arrays(*map(_truth, conditions)))
    return np.where((truths == 1).any(axis=0), 1, truths.max(axis=0))


def _choice(condition: Any, yes: Any, no: Any) -> Any:
    if any(np.asarray(one).dtype.kind in "OUT" for one in (yes, no)):
        raise ValueError("A new column holds numbers. Use 1 and 0, and name it in categorical=.")
    return np.where(np.isnan(truth := _truth(condition)), np.nan, np.where(truth, yes, no))


def _codes(*labels: Any) -> Floats:
    table = pd.DataFrame(dict(enumerate(map(np.asarray, labels))))
    return table.groupby(list(table)).ngroup().to_numpy(dtype=float)


def _by_group(statistic: str) -> Callable[..., Floats]:
    def summary(values: Any, *labels: Any) -> Floats:
        groups = _codes(*labels) if labels else np.zeros(len(values))
        return pd.Series(np.asarray(values, float)).groupby(groups).transform(statistic).to_numpy()

    return summary


def _vocabulary(series: Any) -> expressions.Vocabulary:
    equal = _comparison(operator.eq)
    signs = {
        ast.Eq: operator.eq, ast.NotEq: operator.ne, ast.Lt: operator.lt, ast.LtE: operator.le,
        ast.Gt: operator.gt, ast.GtE: operator.ge,
    }  # fmt: skip
    return {
        **{sign: _comparison(compare) for sign, compare in signs.items()},
        ast.In: lambda left, choices: _either(*(equal(left, one) for one in choices)),
        ast.Not: lambda condition: 1 - _truth(condition),
        ast.Or: _either,
        ast.And: lambda *conditions: 1 - _either(*(1 - _truth(one) for one in conditions)),
        "ifelse": _choice,
        "where": _choice,
        "missing": lambda *columns: _either(*map(pd.isna, columns)),
        **{name: _by_group(statistic) for name, statistic in expressions.STATISTICS.items()},
        "center": lambda values: values - np.nanmean(values),
        "scale": lambda values: (values - np.nanmean(values)) / np.nanstd(values, ddof=1),
        "count": lambda *labels: _by_group("sum")(np.ones(len(labels[0])), *labels),
        "lag": lambda values, steps=1: series.earlier(values, steps),
        "lead": lambda values, steps=1: series.earlier(values, -steps),
        "diff": lambda values, steps=1: values - series.earlier(values, steps),
    }
