"""A linear regression whose models weigh nearly what the binomial or count ones do.

Its sums of squares are the quadratic around one model's peak, and a weight for each term
takes up what else differs. It is close where there are many rows, which is where fits are slow.
"""

from dataclasses import dataclass, replace

import numpy as np

from bmsbridge.arrays import Flags, Floats
from bmsbridge.evidence.models import ModelFits
from bmsbridge.families.gaussian.g import CONSTANT, GPrior
from bmsbridge.families.gaussian.problem import Problem, fit_models
from bmsbridge.families.glm.packing import packed_entries
from bmsbridge.families.glm.weighing import Scales

# So many rows fix the error variance, and so large a g shrinks nothing.
_ROWS, _FLAT = 10**6, GPrior("flat", CONSTANT, 1e12)
_HOLD = 100.0


@dataclass(frozen=True)
class Quadratic:
    problem: Problem
    units: Floats  # turn its coefficients into the family's

    @classmethod
    def of(cls, scales: Scales) -> Quadratic | None:
        """Around the full model. None if that cannot be fitted."""
        space = scales.linear.space
        full = np.ones((1, space.n_terms), dtype=bool)
        if space.max_columns < space.n_columns or np.isinf(scales.log_prior_weights(full)[0]):
            return None
        if space.allows(full)[0]:
            scales.at_modes(full)  # refuses at once what chains would only come upon
        try:
            return cls.around(scales, full[0])
        except ValueError:
            return None

    @classmethod
    def around(cls, scales: Scales, model: Flags) -> Quadratic:
        """At the peak of this model. The full one must have a peak too."""
        space, regressions = scales.linear.space, scales.regressions
        columns, others = space.n_columns, model ^ np.eye(space.n_terms, dtype=bool)
        # A fit of all columns, with a prior that holds the absent ones at zero, gives their slopes.
        holding = np.diag(_HOLD * scales.training.information * ~space.columns_of(model))
        own = regressions.prior.precision[:columns, :columns]
        held = regressions if model.all() else replace(regressions, precision=own + holding)
        peak = held.fit(np.ones((1, columns), dtype=bool), covariances=True, modes=True)
        covariance = peak.packed[packed_entries(np.zeros(1, np.int64), columns)[0]]
        precision, factor = np.linalg.inv(covariance), np.zeros((columns + 1, columns + 1))
        factor[:-1, :-1] = root = np.linalg.cholesky(precision - holding, upper=True)
        response = np.linalg.solve(root.T, precision @ peak.mean[0, :columns])
        factor[:, -1] = np.append(response, _ROWS**0.5)
        lengths = np.linalg.norm(factor, axis=0)
        problem = Problem(replace(space, factor=factor / lengths, dof=_ROWS), _FLAT)
        found, near = cls(problem, lengths[-1] / lengths[:-1]), np.vstack([model, others])
        gaps = found.errors(scales.at_modes(near))
        return found._shifted(np.where(model, 1, -1) * (gaps[0] - gaps[1:]))

    def errors(self, models: ModelFits) -> Floats:
        """What it lacks of their log weights."""
        return models.log_weight - self.fit(models.included).log_weight

    def fit(self, included: Flags) -> ModelFits:
        fits = fit_models(self.problem, included)
        return replace(fits, mean=fits.mean * self.units, variance=fits.variance * self.units**2)

    def tuned(self, models: ModelFits, share: Floats) -> Quadratic:
        """With the terms' weights that best match these ``models``, each counted by ``share``."""
        x = models.included - np.average(models.included, axis=0, weights=share)
        ridge = 1e-3 * share.sum() * np.eye(x.shape[1])
        return self._shifted(
            np.linalg.solve(x.T * share @ x + ridge, share * self.errors(models) @ x)
        )

    def _shifted(self, by_term: Floats) -> Quadratic:
        space = self.problem.space
        space = replace(space, term_log_weights=space.term_log_weights + by_term)
        return replace(self, problem=Problem(space, _FLAT))
