"""Independent chains under one guide. Each chain is one batch of the jackknife."""

from collections.abc import Callable, Iterator

import joblib
import numpy as np

from bmsbridge.arrays import Floats, Integers
from bmsbridge.engines.sampling import moves
from bmsbridge.engines.sampling.library import library_of
from bmsbridge.engines.sampling.pooling import pool
from bmsbridge.engines.sampling.state import empty_chain, target_of
from bmsbridge.engines.sampling.tally import DRAWS, Guide, empty_tally
from bmsbridge.evidence.least_squares import least_squares
from bmsbridge.evidence.problem import Problem, RunOptions
from bmsbridge.evidence.record import ModelSample
from bmsbridge.evidence.table import SizeTable

CHAINS = 32
_KEPT_DRAWS = 32_768
_TASK_WORK = 3e7  # of one chain between looks at Ctrl-C
_THREADED_WORK = 5e7  # less than this is done before threads have started


class Ensemble:
    """The native chains, their tallies, and the best estimate so far of each ln L_j."""

    default_tolerance = 0.0025
    most_work = 1.5e11

    def __init__(self, problem: Problem, options: RunOptions) -> None:
        space = problem.space
        if np.isinf(least_squares(space, np.zeros((1, space.n_terms), bool)).log_determinant[0]):
            raise ValueError(
                "The covariates in `always` are linearly dependent, so no model can be fitted. "
                "Remove one of them."
            )
        self.problem, self.n_jobs = problem, options.n_jobs
        self.rng = np.random.default_rng(options.seed)
        self.target = target_of(problem, self.rng)
        sizes = self.target.max_size + 1
        slots = int(np.clip(_KEPT_DRAWS // (CHAINS * sizes), 2, 32))
        self.chains = [empty_chain(space, self.rng) for _ in range(CHAINS)]
        self.tallies = [empty_tally(self.target, slots) for _ in range(CHAINS)]
        self.guide = Guide(
            np.zeros(sizes), np.zeros(sizes), np.zeros(sizes, np.uint64), np.zeros(sizes)
        )
        self.log_evidence = np.zeros(sizes)
        self.reached = 1  # sizes at which a model has been found
        self.draw_work = 1.0

    @property
    def work(self) -> float:
        return sum(float(chain.now["work"][0]) for chain in self.chains)

    @property
    def estimate(self) -> Floats:
        return self.log_evidence[: self.reached]

    @property
    def anchor(self) -> int:
        """The largest size up to which the best model of each holds much of that size's weight."""
        rare = self.guide.reference_log_weights[: self.reached] - self.estimate < np.log(0.01)
        return max(int(np.append(rare, True).argmax()) - 1, 0)

    def draw_counts(self) -> Floats:
        """(chains, sizes)"""
        return np.array([tally.sums[: self.reached, DRAWS] for tally in self.tallies])

    def survey(self, report: Callable[[], None]) -> None:
        """Force every chain to the largest size and back, for a first estimate of each L_j."""
        top = self.target.max_size
        self.draw_work = 3000 + len(self.target.factor) ** 2
        for draws in 0, 1:
            for first, last in (0, top), (top, 0):
                self._each(
                    lambda *state, first=first, last=last, draws=draws: moves.tour(
                        *state, first, last, draws
                    ),
                    CHAINS * top * self.draw_work * (0.1 + draws),
                )
                report()
            if draws:
                self.pooled()
            else:
                self._adopt(self.best_log_weights().max(axis=0))
                self.steer(np.zeros(self.reached))
                self.restart()

    def scatter(self, log_effort: Floats) -> None:
        """Spread the chains over the sizes, each at the best model that it has found there."""
        shares = np.cumsum(np.exp(log_effort))
        sizes = np.searchsorted(shares, shares[-1] * (np.arange(CHAINS) + 0.5) / CHAINS)
        for chain, tally, size in zip(self.chains, self.tallies, sizes, strict=True):
            size = np.flatnonzero(tally.best_log_weights[: size + 1].max(axis=1) > -np.inf)[-1]
            start = tally.best[size, tally.best_log_weights[size].argmax()]
            moves.follow(self.target, self.guide, chain, tally, start[None])

    def steer(self, log_effort: Floats) -> None:
        """Set the prior on size that gives each size its ``log_effort``."""
        padded = np.append(
            log_effort, np.full(len(self.log_evidence) - self.reached, log_effort[-1])
        )
        self.guide.size_log_weights[:] = padded - self.log_evidence

    def restart(self) -> None:
        """Discard the draws so far, keeping what they taught."""
        self.guide.log_odds[:-1] = np.diff(self.guide.size_log_weights)
        log_weights = np.hstack([tally.best_log_weights for tally in self.tallies])
        best = np.arange(len(log_weights)), log_weights.argmax(axis=1)
        self.guide.reference_log_weights[:] = log_weights[best]
        self.guide.reference_keys[:] = np.hstack([tally.best_keys for tally in self.tallies])[best]
        for tally in self.tallies:
            tally.sums[:] = 0

    def advance(self, draws: Integers, report: Callable[[], None]) -> None:
        """Make each chain's number of ``draws``, or fewer if that proves far slower than before."""
        left, before, library = draws.copy(), self.work, library_of(self.tallies)
        while left.any():
            asked = iter(left.tolist())
            left -= self._each(
                lambda *state: moves.run(*state, library, _TASK_WORK), left.sum() * self.draw_work, asked
            )
            report()
        self.draw_work = (self.work - before) / draws.sum()

    def _each(self, job: Callable, work: float, *extras: Iterator) -> list:
        calls = [
            (self.target, self.guide, *own)
            for own in zip(self.chains, self.tallies, *extras, strict=True)
        ]
        if work < _THREADED_WORK:
            return [job(*call) for call in calls]
        threads = joblib.Parallel(self.n_jobs, backend="threading", batch_size=1)
        return threads(joblib.delayed(job)(*call) for call in calls)

    def best_log_weights(self) -> Floats:
        """(chains, sizes)"""
        return np.array([tally.best_log_weights for tally in self.tallies]).max(axis=2)

    def _adopt(self, log_evidence: Floats) -> None:
        """Take ``log_evidence`` as the estimate, and extend it to sizes not yet reached."""
        self.reached = int(np.isfinite(self.best_log_weights()).sum(axis=1).max())
        known = log_evidence[: self.reached]
        slope = known[-1] - known[-2] if self.reached > 1 else 0.0
        beyond = known[-1] + slope * np.arange(1, len(log_evidence) - self.reached + 1)
        self.log_evidence = np.append(known, beyond)

    def pooled(self) -> SizeTable:
        """The table from all chains, which becomes the new estimate."""
        self.total = self.tallies[0].sums.copy()
        for tally in self.tallies[1:]:
            self.total += tally.sums
        table, bridged = self._pool(self.total)
        self._adopt(bridged)
        return table

    def replicates(self) -> Iterator[SizeTable]:
        """The last `pooled` table without each chain in turn."""
        return (self._pool(self.total - tally.sums)[0] for tally in self.tallies)

    def _pool(self, sums: Floats) -> tuple[SizeTable, Floats]:
        return pool(sums, self.guide, self.log_evidence, self.total, self.problem.space.n_terms)

    def sample(self) -> ModelSample:
        counts = self.draw_counts()
        slots = self.tallies[0].draws.shape[1]
        kept = np.arange(slots) < counts[..., None]
        batch, size, _ = np.nonzero(kept)
        draws = np.array([tally.draws[: self.reached] for tally in self.tallies])
        weight = (counts / np.clip(counts, 1, slots))[batch, size]
        best = library_of(self.tallies).best(np.flatnonzero(counts.any(axis=0)), 4 * slots)
        return ModelSample(draws[kept], weight, batch, best)
