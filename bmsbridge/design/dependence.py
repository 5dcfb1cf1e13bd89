"""Which rows depend on each other: the columns named in ``groups=`` and ``time=``."""

import itertools
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np
import pandas as pd

from bmsbridge import checks
from bmsbridge.arrays import Floats, Integers
from bmsbridge.design import tables
from bmsbridge.design.tables import Level
from bmsbridge.design.times import Clock, read_times
from bmsbridge.files.names import label_spelling, match_name
from bmsbridge.shapes import Axes

NEW_GROUP = -1


class Places(NamedTuple):
    """Where new rows stand among the fitted ones."""

    groups: Integers  # a position in the levels, or `NEW_GROUP`; zero in a fit without groups
    horizons: Floats  # steps after the last time of the row's series, or zero if not after it
    series: Integers  # the same for rows of one group, new or not, and for all without a label
    times: Floats | None  # in steps


@dataclass(frozen=True, eq=False)
class Dependence:
    groups: Hashable | None
    levels: tuple[Level, ...]
    time: Hashable | None
    clock: Clock | None
    last_times: Annotated[Floats, Axes("lasts")]  # of each series, in steps

    @property
    def columns(self) -> list[Hashable]:
        return [name for name in (self.groups, self.time) if name is not None]

    @property
    def correlations(self) -> dict[str, str]:
        """The name and meaning of each."""
        meanings = {
            "rho": f"The share ρ of the unexplained variance between {self.groups} groups",
            "phi": f"The correlation φ of errors that are {self.clock} apart in {self.time}",
        }
        used = self.groups is not None, self.time is not None
        return dict(itertools.compress(meanings.items(), used))

    def places(self, frame: pd.DataFrame) -> Places:
        """A row with no label, or one not seen before, is of a new group."""
        frame = with_index_columns(frame, self.columns)
        groups, horizons = np.zeros(len(frame), dtype=np.int64), np.zeros(len(frame))
        series, times = groups.copy(), None
        if self.groups is not None:
            groups[:] = NEW_GROUP
            if (name := match_name(self.groups, frame.columns)) is not None:
                groups = self._codes(frame[name])
                unseen = len(self.levels) + 1 + pd.factorize(frame[name])[0]
                series = np.where(groups == NEW_GROUP, unseen, groups)
        if self.clock and (name := match_name(self.time, frame.columns)) is not None:
            times = self.clock.steps(frame[name])
            ahead = times - self.last_times[groups]
            ahead = np.where(np.abs(ahead - ahead.round()) < 1e-3, ahead.round(), ahead)
            horizons = ahead.clip(0) * (groups != NEW_GROUP)
        return Places(groups, horizons, series, times)

    def _codes(self, labels: pd.Series) -> Integers:
        codes = tables.known_codes(labels, self.levels)
        spellings = {label_spelling(level): level for level in self.levels}
        for label in labels[codes == NEW_GROUP].dropna().unique():
            if len(spelling := label_spelling(label)) > 2 and spelling in spellings:
                raise ValueError(
                    f"Column {self.groups!r} has {label!r}, where the fit has "
                    f"{spellings[spelling]!r}. Spell them alike, or give a new group its own name."
                )
        return codes

    def __str__(self) -> str:
        parts = []
        if self.groups is not None:
            parts.append(
                f"a random intercept for each of {len(self.levels):,} {self.groups} groups"
            )
        if self.clock:
            step = "steps" if self.clock.regular else "median gaps"
            within = " within each" * len(parts)
            parts.append(f"AR(1) errors along {self.time}{within}, in {step} of {self.clock}")
        return ", and ".join(parts)


class Structure(NamedTuple):
    """The fitted rows' dependence."""

    dependence: Dependence | None
    groups: Integers  # each row's position in the levels; zero without groups
    times: Floats | None  # in steps


def with_index_columns(frame: pd.DataFrame, names: Sequence[Hashable]) -> pd.DataFrame:
    """A view of ``frame`` in which those of ``names`` that are in its index are columns too."""
    levels = [level for level in frame.index.names if level is not None]
    for name in names:
        if match_name(name, frame.columns) is None and (level := match_name(name, levels)):
            frame = frame.copy(deep=False)
            frame[level] = frame.index.get_level_values(level)
    return frame


def second_grouping(culprit: str) -> ValueError:
    return ValueError(
        f"{culprit} asks for a second grouping, and only one can have a random intercept. Keep the "
        "one within which the covariates vary least, and put the other in fixed_effects=; or join "
        "their labels in one column."
    )


def read_structure(
    frame: pd.DataFrame,
    groups: Hashable | None,
    time: Hashable | None,
    fixed: Sequence[Hashable],
    counts: bool = False,
) -> Structure:
    """Check the columns of the rows that are used. Each of some ``counts`` may be its own group."""
    levels, codes = tuple[Level, ...](), np.zeros(len(frame), dtype=np.int64)
    if groups is None and time is None:
        return Structure(None, codes, None)
    if groups == time:
        raise ValueError(
            f"{groups!r} is in both groups= and time=. Keep groups= if rows of one time are alike, "
            "or time= if each row follows the last."
        )
    for option, name in ("groups", groups), ("time", time):
        if name is not None and name in fixed:
            raise ValueError(
                f"{name!r} is in both fixed_effects= and {option}=, and its fixed effects would "
                "leave no dependence to estimate. Keep one of the two."
            )
    if groups is not None:
        levels, codes = _read_groups(frame, groups, fixed, counts)
    if time is None:
        return Structure(Dependence(groups, levels, None, None, np.zeros(0)), codes, None)
    clock, times = read_times(frame[time], codes, groups)
    last = np.full(codes.max() + 1, -np.inf)
    np.maximum.at(last, codes, times)
    return Structure(Dependence(groups, levels, time, clock, last), codes, times)


def _read_groups(
    frame: pd.DataFrame, name: Hashable, fixed: Sequence[Hashable], counts: bool
) -> tuple[tuple[Level, ...], Integers]:
    labels = frame[name]
    levels = tables.levels_of(labels)
    absent = labels.isna() | labels.isin([level for level in levels if not str(level).strip()])
    if absent.any():
        raise ValueError(
            f"groups: {name!r} has no label in rows {checks.listing(frame.index[absent])}. Fill "
            "them in, or mark them as missing and pass missing='drop' to drop those rows."
        )
    if len(levels) == 1:
        raise ValueError(
            f"groups: every row has the same {name!r}, {levels[0]!r}, and one group's effect is "
            "just the intercept. Leave groups= out."
        )
    if len(levels) == len(frame) and not counts:
        raise ValueError(
            f"groups: every {name!r} has just one row, so a group's effect cannot be told from a "
            "row's own error. Leave groups= out, or name a column whose labels repeat."
        )
    codes = tables.level_codes(labels, name, levels)
    for other in fixed:
        if pd.Series(codes).groupby(pd.factorize(frame[other])[0]).nunique().max() == 1:
            raise ValueError(
                f"Each level of the fixed effect {other!r} lies within one {name!r}, so it leaves "
                "nothing for groups= to estimate. Keep one of the two."
            )
    return levels, codes
