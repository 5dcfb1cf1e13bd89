"""Laplace fits behind the sampler's `Target` and `Chain` protocols. Each proposal takes a fit."""

from typing import Any, NamedTuple

import numba
import numpy as np

from bmsbridge.arrays import Flags, Floats, Integers
from bmsbridge.engines.sampling import moves
from bmsbridge.engines.sampling.gaussian.target import GaussianChain, GaussianTarget
from bmsbridge.evidence.table import SizeTable
from bmsbridge.families.glm.laplace import Solver, fit_models
from bmsbridge.families.glm.weighing import Scales
from bmsbridge.jit import inner_kernel, kernel

_REMEMBERED = 2**17  # coefficients, by each chain


class Fitter(NamedTuple):
    """One chain's model, and the fits that it remembers: one in each slot, found by its key."""

    columns: GaussianChain  # sees no response: it gives the dilution, and finds singular models
    solver: Solver
    fit: Any  # the address of `fit_models`, which is compiled already
    starts: Integers
    present: Flags  # (1, p)
    zeros: Integers  # (2,)
    results: Floats  # (2, 1): a fit's height and width
    term_keys: Integers  # a model's key is the exclusive or of its terms'
    key: Integers  # (1,)
    slot: Integers  # (1,): that of the model weighed last
    keys: Integers  # (slots,)
    log_marginals: Floats  # (slots,)
    moments: Floats  # (slots, 2, 1, p + 3): means and variances
    penalties: Floats  # (p + 1,): BIC's or AICc's, by the number of columns
    failed: Flags  # (p,): a model whose fit did not converge
    work: Floats
    row_work: float


class LaplaceChain(NamedTuple):
    """It calls `_serve` by its address. Otherwise each of the sampler's kernels would compile
    that again at every call.
    """

    fitter: Fitter
    serve: Any
    single: Integers  # (1,): room for a move of one term

    def weigh_flip(self, term: int) -> float:
        self.single[0] = term
        return self.serve(self.fitter, self.single, False)

    def weigh_move(self, terms: Integers) -> float:
        return self.serve(self.fitter, terms, False)

    def make_move(self, terms: Integers) -> float:
        return self.serve(self.fitter, terms, True)

    def describe(self, moments: Floats, nuisance: Floats) -> None:
        self.serve(self.fitter, self.single[:0], False)
        _write(self.fitter, 0, moments.shape[1], moments)

    def describe_added(self, term: int, moments: Floats) -> None:
        self.single[0] = term
        self.serve(self.fitter, self.single, False)
        _write(self.fitter, self.fitter.starts[term], self.fitter.starts[term + 1], moments)


@kernel(_nrt=False, no_cfunc_wrapper=False)
def _serve(fitter: Fitter, terms: Integers, moving: bool) -> float:
    """The log weight with ``terms`` flipped. If ``moving``, they stay so."""
    log_prior = fitter.columns.make_move(terms) if moving else fitter.columns.weigh_move(terms)
    if log_prior == -np.inf:
        return log_prior
    _flip(fitter, terms)
    key, slot = fitter.key[0], fitter.key[0] % len(fitter.keys)
    if fitter.keys[slot] != key:
        fitter.keys[slot] = key
        fitter.log_marginals[slot] = _fit(fitter, fitter.moments[slot])
    fitter.slot[0] = slot
    if not moving:
        _flip(fitter, terms)
    return log_prior + fitter.log_marginals[slot]


@inner_kernel(inline="always")
def _flip(fitter: Fitter, terms: Integers) -> None:
    for term in terms:
        fitter.key[0] ^= fitter.term_keys[term]
        for column in range(fitter.starts[term], fitter.starts[term + 1]):
            fitter.present[0, column] = not fitter.present[0, column]


@inner_kernel(inline="always")
def _fit(fitter: Fitter, moments: Floats) -> float:
    present, columns, zeros = fitter.present[0], 0, fitter.zeros
    for column in range(len(present)):
        moments[0, 0, column] = moments[1, 0, column] = 0.0
        columns += present[column]
    if fitter.penalties[columns] == np.inf:
        return -np.inf
    fitter.work[0] += (500 + fitter.row_work * (columns + 40) / 20) * (columns + 10)
    results = fitter.results
    fitter.fit(fitter.solver, fitter.present, zeros[:1], results, moments, zeros, results[0, :0])
    height, width = results[0, 0], results[1, 0]
    if height != height:
        for column in range(len(present)):
            fitter.failed[column] = present[column]
        return -np.inf
    return height + (width if fitter.solver.prior.proper else -fitter.penalties[columns])


@inner_kernel(inline="always")
def _write(fitter: Fitter, start: int, end: int, moments: Floats) -> None:
    fitted = fitter.moments[fitter.slot[0]]
    for column in range(start, end):
        mean, variance = fitted[0, 0, column], fitted[1, 0, column]
        moments[0, column], moments[1, column] = mean, mean * mean + variance


def _address(function: Any, *arguments: Any) -> Any:
    kinds = tuple(map(numba.typeof, arguments))
    function.compile(kinds)
    return numba.types.CompileResultWAP(function.overloads[kinds])


class LaplaceTarget:
    """The `Target` of binomial or count regressions, before Laplace's error is corrected."""

    kernels = moves.compiled_for(LaplaceChain)
    n_nuisance = 0

    def __init__(self, scales: Scales) -> None:
        self.scales, self.space = scales, scales.linear.space
        self.columns = GaussianTarget(scales.linear.without_data().problem)
        self.pairs = self.columns.pairs
        self.failed: list[Flags] = []  # a row for each chain

    def new_chain(self, work: Floats) -> LaplaceChain:
        space, regressions = self.space, self.scales.regressions
        terms, columns = space.n_terms, space.n_columns
        slots = _REMEMBERED // (columns + 3) | 1
        self.failed.append(np.zeros(columns, dtype=bool))
        solver, present = regressions.solver(modes=True), np.arange(columns)[None] < space.n_always
        zeros, results = np.zeros(2, np.int64), np.zeros((2, 1))
        moments = np.zeros((slots, 2, 1, columns + 3))
        fitter = Fitter(
            self.columns.new_chain(work),
            solver,
            _address(fit_models, solver, present, zeros, results, moments[0], zeros, results[0]),
            np.array(space.term_starts, dtype=np.int64),
            present,
            zeros,
            results,
            np.random.default_rng(0).integers(2**63, size=terms),
            np.zeros(1, np.int64),
            np.zeros(1, np.int64),
            np.full(slots, -1),
            np.zeros(slots),
            moments,
            self.scales.penalties,
            self.failed[-1],
            work,
            regressions.row_work,
        )
        single = np.zeros(1, np.int64)
        return LaplaceChain(fitter, _address(_serve, fitter, single, True), single)

    def fitted(self, coefficients: Floats) -> Floats:
        return self.columns.fitted(coefficients)

    def noise(self, table: SizeTable) -> Floats:
        return np.full(len(table.log_evidence), 1 / self.scales.training.information)
