"""A Gaussian `Problem` behind the sampler's `Target` and `Chain` protocols."""

from typing import NamedTuple

import numpy as np

from bmsbridge.arrays import Floats, Integers
from bmsbridge.engines.sampling import moves
from bmsbridge.engines.sampling.gaussian import tableau
from bmsbridge.evidence.table import SizeTable
from bmsbridge.families.gaussian.least_squares import least_squares
from bmsbridge.families.gaussian.problem import Problem
from bmsbridge.families.gaussian.shrinkage import log_bayes_factor, moments
from bmsbridge.families.gaussian.space import GaussianSpace
from bmsbridge.jit import inner_kernel

_PARTNERS = 2


class GaussianChain(NamedTuple):
    """A `Chain` whose one nuisance parameter is σ²."""

    sweep: tableau.Tableau

    def weigh_flip(self, term: int) -> float:
        return _log_weight(self.sweep, tableau.fit_flipped(self.sweep, term))

    def weigh_move(self, terms: Integers) -> float:
        return _log_weight(self.sweep, tableau.fit_moved(self.sweep, terms))

    def make_move(self, terms: Integers) -> float:
        return _log_weight(self.sweep, tableau.move(self.sweep, terms))

    def describe(self, found: Floats, nuisance: Floats) -> None:
        sweep = self.sweep
        swept, last = sweep.swept, len(sweep.present)
        shrunk = moments(sweep.prior, sweep.now[0].columns, sweep.diagonal[last])
        for column in range(last):
            _write(found, column, shrunk, swept[last, column], -sweep.diagonal[column])
        nuisance[0] += shrunk[3]

    def describe_added(self, term: int, found: Floats) -> None:
        sweep = self.sweep
        start, end = sweep.starts[term], sweep.starts[term + 1]
        residual = tableau.fit_entering(sweep, term)
        shrunk = moments(sweep.prior, sweep.now[0].columns + end - start, residual)
        for column in range(start, end):
            _write(found, column, shrunk, sweep.entering[0, column], sweep.entering[1, column])


@inner_kernel(forceinline=True)
def _log_weight(sweep: tableau.Tableau, fit: tableau.Fitted) -> float:
    columns, residual, log_determinant = fit
    if log_determinant == -np.inf:
        return -np.inf
    return log_bayes_factor(sweep.prior, columns, residual) + sweep.dilution * log_determinant


@inner_kernel(forceinline=True)
def _write(found: Floats, column: int, shrunk: tuple, slope: float, inverse: float) -> None:
    mean, square, scale, _ = shrunk
    found[0, column], found[1, column] = mean * slope, square * slope**2 + scale * inverse


class GaussianTarget:
    """The `Target` of a linear regression under a g-prior."""

    kernels = moves.compiled_for(GaussianChain)
    n_nuisance = 1

    def __init__(self, problem: Problem) -> None:
        space = problem.space
        if np.isinf(least_squares(space, np.zeros((1, space.n_terms), bool)).log_determinant[0]):
            raise ValueError(
                "The covariates in `always` are linearly dependent, so no model can be fitted. "
                "Remove one of them."
            )
        self.problem, self.space, self.pairs = problem, space, _correlated_pairs(space)

    def new_chain(self, work: Floats) -> GaussianChain:
        return GaussianChain(tableau.new_tableau(self.problem, work))

    def fitted(self, coefficients: Floats) -> Floats:
        return coefficients @ self.space.factor[:-1, :-1].T

    def noise(self, table: SizeTable) -> Floats:
        return table.nuisance[:, 0]


def _correlated_pairs(space: GaussianSpace) -> Integers:
    """Each term with those most like it, both alone and given all the others."""
    free = space.factor[space.n_always :, space.n_always : -1]
    gram = free.T @ free
    starts = space.term_starts[:-1] - space.n_always
    ridge = 1e-10 if space.dof > space.n_columns else 0.1
    pairs = []
    for matrix in gram, np.linalg.inv(gram + ridge * np.eye(len(gram))):
        lengths = np.sqrt(np.abs(np.diag(matrix))) + 1e-150
        likeness = np.abs(matrix / lengths / lengths[:, None])
        likeness = np.maximum.reduceat(np.maximum.reduceat(likeness, starts), starts, axis=1)
        np.fill_diagonal(likeness, -1)
        nearest = np.argsort(-likeness.round(6), axis=1, kind="stable")[:, :_PARTNERS]
        pairs += [np.column_stack([np.arange(len(starts)), partner]) for partner in nearest.T]
    found = np.concatenate(pairs)
    return found[found[:, 0] != found[:, 1]]
