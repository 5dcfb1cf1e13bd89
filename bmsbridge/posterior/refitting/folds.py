"""A fit's recipe, to be learned afresh from each fold's training rows."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bmsbridge.arrays import Flags, Floats
from bmsbridge.design.build import Regression, build_regression
from bmsbridge.design.dependence import with_index_columns
from bmsbridge.design.labelled import Design
from bmsbridge.design.roles import Specification
from bmsbridge.families.family import Family
from bmsbridge.posterior.refitting.subsets import family_like


@dataclass(frozen=True, eq=False)
class Lesson:
    """A table and the arguments of `bmsbridge.fit` that give the regression again."""

    frame: pd.DataFrame
    asked: Specification
    observed: Floats

    @classmethod
    def of(cls, regression: Regression, **added: Hashable) -> Lesson:
        """The covariates are read as they were given, and all else as it was fitted.

        ``added`` names a column of the table for ``groups`` or ``time``, which the fit lacked.
        """
        design, own, needs = regression
        recipe, outcome, dependence = design.covariates, design.outcome, design.dependence
        frame = own.frame[list(dict.fromkeys([*recipe.sources, *design.fixed_effects]))]
        frame = frame.reset_index(drop=True)
        frame.attrs = {}  # the steps that prepared it are done

        def column(name: str, values: Any, used: object = True) -> str | None:
            if name in added:
                values = with_index_columns(own.frame, [added[name]])[added[name]].array
            elif not used:
                return None
            while any(str(known).casefold() == name for known in frame):
                name += "_"
            frame[name] = values
            return name

        response: Hashable = column("response", own.matrix[:, -1])
        asked = Specification(
            response if recipe.formula is None else f"{response} ~ {recipe.formula}",
            list(recipe.sources) if recipe.formula is None else None,
            [recipe.terms[term].name for term in design.term_order[: design.n_always_terms]],
            list(recipe.levels),
            list(design.fixed_effects),
            column("weights", own.weights, design.weighted),
            bool(needs.any()),
            collinear="allow",
            groups=column("groups", own.groups, dependence and dependence.levels),
            time=column("time", own.times, own.times is not None),
            family=outcome.family,
            trials=column("trials", own.trials, outcome.trials is not None),
            offset=column("offset", own.offset, outcome.offset),
        )
        return cls(frame, asked, own.matrix[:, -1])

    def learned(self, like: Family, training: Flags) -> tuple[Design, Family]:
        """A g that is named, such as "UIP", takes its value from these rows."""
        regression = build_regression(self.frame[training], self.asked)
        return family_like(
            like, regression, like.g.name if like.g.name[0].isalpha() else like.g.value
        )

    def predictable(self, design: Design, family: Family, test: Flags) -> Flags:
        """Those of the ``test`` rows whose levels and combinations the training rows had."""
        test = test.copy()
        for name, levels in (design.covariates.levels | design.fixed_effects).items():
            test &= self.frame[name].isin(levels).to_numpy()
        models = family.fit(np.zeros((1, family.space.n_terms), dtype=bool))

        def check(rows: np.ndarray) -> None:
            try:
                for part in design.rows(self.frame.iloc[rows]):
                    family.model_means(models, part)
            except ValueError:
                if len(rows) == 1:
                    test[rows] = False
                    return
                for half in np.array_split(rows, 2):
                    check(half)

        if test.any():
            check(np.flatnonzero(test))
        return test
