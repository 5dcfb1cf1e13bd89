"""Each model's Bayes factor without each row, by a downdate of rank one."""

import math
from functools import partial

import numpy as np

from bmsbridge.arrays import Flags, Floats
from bmsbridge.design.build import Regression
from bmsbridge.design.rows import Rows
from bmsbridge.families.gaussian.baseline import remove_baseline
from bmsbridge.families.gaussian.family import Gaussian
from bmsbridge.families.gaussian.least_squares import Solver, solved
from bmsbridge.families.gaussian.problem import Problem
from bmsbridge.families.gaussian.shrinkage import Shrinkage, log_bayes_factor, prepare
from bmsbridge.families.shortcuts import Deletions, Shortcuts
from bmsbridge.jit import VECTORISE, kernel

LEAST_LEFT = 1e-5  # of a sum of squares, below which a downdate loses too many digits
MOST_SHIFT = 9.0  # squared standard errors; a row that moves a fit further may turn a sign


@kernel(fastmath=VECTORISE, _nrt=False)
def _downdate(
    solver: Solver, rows: Floats, prior: Shrinkage, leverage: Floats, z: Floats, changes: Floats,
    doubts: Floats,
) -> None:  # fmt: skip
    length = len(z)
    for place in range(len(solver.models)):
        model, (count, residual, _, order, work) = solver.models[place], solved(solver, place)
        for row in range(length):
            leverage[row] = 0.0
        for i in range(count + 1):  # the last pass leaves minus the residuals in z
            for row in range(length):
                z[row] = 0.0
            for j in range(i + 1):
                entry, column = work[i, j], rows[order[j]]
                for row in range(length):
                    z[row] += entry * column[row]
            for row in range(length if i < count else 0):
                leverage[row] += z[row] ** 2
        for row in range(length):
            free, total = 1 - leverage[row], 1 - rows[-1, row] ** 2
            lost = z[row] ** 2 / free
            left = residual - lost
            doubts[model, row] = lost * leverage[row] * prior.dof > MOST_SHIFT * free * left
            changes[model, row] = math.nan
            if min(free, total) > LEAST_LEFT < left / residual and count <= prior.dof - 2:
                changes[model, row] = log_bayes_factor(prior, count, left / total)


def scaled_rows(rest: Floats, baseline_leverage: Floats) -> Floats:
    """The rows whose outer products the Gram matrix loses, once the baseline is fitted again."""
    free = 1 - baseline_leverage
    return rest / np.sqrt(np.where(free > LEAST_LEFT, free, np.nan))[:, None]


def downdated(problem: Problem, included: Flags, rows: Floats) -> tuple[Floats, Floats]:
    """The log Bayes factors without each of the `scaled_rows`, and the doubts of `Deletions`."""
    space, known = problem.space, np.isfinite(rows).all(axis=1)
    least = LEAST_LEFT * float(space.factor[-1, -1] ** 2)
    logs, doubts = np.empty((2, len(included), len(rows)))
    _downdate(
        Solver.of(space.factor, space.columns_of(included)),
        np.ascontiguousarray(np.where(known, rows.T, 0)),
        prepare(problem.g, space.dof - 1, min(space.max_columns, space.dof - 3), least),
        *np.empty((2, len(rows))),
        logs,
        doubts,
    )
    logs[:, ~known] = np.nan
    return logs, doubts


def shortcuts(family: Gaussian) -> Shortcuts:
    return Shortcuts(partial(_deletions, family), 5e-9 * float(family.space.model_count))


def _deletions(family: Gaussian, regression: Regression, included: Flags) -> Deletions:
    design, own, _ = regression
    matrix = own.matrix[:, np.append(design.column_order, -1)]
    rest = remove_baseline(matrix, own.weights, own.effects)[1]
    rest *= family.space.factor.any(axis=0) / family.scaling.lengths
    fitted = Rows(slice(None), own.frame, matrix, own.effects, None, None, design.outcome)
    rows = scaled_rows(rest, family.scaling.baseline.at(fitted)[1] * own.weights)
    before = family.fit(included).log_bayes_factor[:, None]

    def without(part: slice) -> tuple[Floats, Floats]:
        logs, doubts = downdated(family.problem, included, rows[part])
        return logs - before, doubts

    return without
