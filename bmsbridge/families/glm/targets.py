"""New rows as linear functions of a model's coefficients."""

from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np

from bmsbridge.arrays import Floats, Integers
from bmsbridge.design.rows import Rows
from bmsbridge.families.glm.likelihood import BINOMIAL, NEGATIVE_BINOMIAL
from bmsbridge.shapes import Axes, Within


class Targets(NamedTuple):
    """Each is ``offset + z @ (coefficients, intercept)``, plus an error of variance ``noise``."""

    z: Floats
    offset: Floats
    noise: Floats
    new_group: Floats  # one where the variance between groups is added, and otherwise zero


@dataclass(frozen=True, eq=False)
class GroupEffects:
    """The fitted groups' effects as `Targets`, from a linear expansion at the likeliest model."""

    z: Annotated[Floats, Axes("series p+1")]
    offset: Annotated[Floats, Axes("series")]
    noise: Annotated[Floats, Axes("series")]

    def at(self, groups: Integers) -> Targets:
        """A negative number is a new group."""
        seen = 1.0 * (groups >= 0)
        own = self.z[groups] * seen[:, None], self.offset[groups] * seen, self.noise[groups] * seen
        return Targets(*own, 1 - seen)


@dataclass(frozen=True, eq=False)
class Link:
    """Working columns have mean zero and variance one under the null model's Fisher weights."""

    kind: Annotated[int, Within(BINOMIAL, NEGATIVE_BINOMIAL)]
    centre: Annotated[Floats, Axes("p")]
    units: Annotated[Floats, Axes("p")]
    effects: GroupEffects | None = None

    def working(self, x: Floats) -> Floats:
        """The working columns, then the intercept's."""
        return np.pad((x - self.centre) * self.units, [(0, 0), (0, 1)], constant_values=1.0)

    def targets(self, rows: Rows) -> Targets:
        z, offset, none = self.working(rows.x), rows.offset(), np.zeros(len(rows.x))
        if self.effects is None or rows.places is None:
            return Targets(z, offset, none, none)
        own = self.effects.at(rows.places.groups)
        return own._replace(z=z + own.z, offset=offset + own.offset)


def labels_of(rows: Rows) -> Integers:
    """Rows with one label share their group's effect, also where that group is new."""
    return np.zeros(len(rows.x), np.int64) if rows.places is None else rows.places.series
