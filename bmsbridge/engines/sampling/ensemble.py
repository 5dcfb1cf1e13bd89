"""Independent chains under one guide. Each chain is one batch of the jackknife."""

from collections.abc import Callable, Iterator, Sequence

import joblib
import numpy as np

from bmsbridge.arrays import Flags, Floats, Integers, normalised
from bmsbridge.engines.options import RunOptions
from bmsbridge.engines.sampling import windows
from bmsbridge.engines.sampling.atlas import Atlas
from bmsbridge.engines.sampling.chain import Target
from bmsbridge.engines.sampling.pooling import WELL_KNOWN, Tuning, balanced, pool
from bmsbridge.engines.sampling.tally import DRAWS, HITS, Tally, empty_tally
from bmsbridge.engines.sampling.walker import new_walkers
from bmsbridge.evidence.record import ModelSample
from bmsbridge.evidence.table import SizeTable

CHAINS = 32
_KEPT_DRAWS = 32_768
_TASK_WORK = 5e7  # of one chain between looks at Ctrl-C
_THREADED_WORK = 5e7  # less than this is done before threads have started


class Ensemble:
    """The native chains, their tallies, and the best estimate so far of each ln L_j."""

    default_tolerance = 0.0025
    most_work = 1.5e11
    stages = 64  # times that windows move in a round

    def __init__(self, target: Target, options: RunOptions) -> None:
        self.target, self.n_jobs = target, options.n_jobs
        self.rng = np.random.default_rng(options.seed)
        self.walkers = new_walkers(target.space, CHAINS, self.rng)
        self.chains = [target.new_chain(walker.work) for walker in self.walkers]
        self.atlas = Atlas(target, self.chains[0], self.walkers[0])
        self.starts, sizes = self.walkers[0].starts, len(self.atlas.shelves)
        self.slots = int(np.clip(_KEPT_DRAWS // (CHAINS * sizes), 2, 32))
        self.tallies = [
            empty_tally(walker, target.n_nuisance, self.slots) for walker in self.walkers
        ]
        self.discarded = empty_tally(self.walkers[0], target.n_nuisance, 1)
        self.log_evidence = np.zeros(sizes)
        self.reached = 1  # how many sizes have had a model
        self.anchor = 0  # up to this size, the known models hold a fair share of L_j
        self.draw_work = 3000.0 + target.space.n_columns**2

    @property
    def work(self) -> float:
        return sum(float(walker.work[0]) for walker in self.walkers)

    @property
    def estimate(self) -> Floats:
        return self.log_evidence[: self.reached]

    def draw_counts(self) -> Floats:
        """(chains, sizes reached)"""
        return np.array([tally.sums[: self.reached, DRAWS] for tally in self.tallies])

    def hit_counts(self) -> Floats:
        """Those of `draw_counts` that were of known models."""
        return np.array([tally.sums[: self.reached, HITS] for tally in self.tallies])

    def size_log_weights(self, log_effort: Floats) -> Floats:
        """The prior on size under which each size gets its ``log_effort``, on the last axis."""
        nearest = np.minimum(np.arange(len(self.log_evidence)), self.reached - 1)
        return np.ascontiguousarray(log_effort[..., nearest] - self.log_evidence)

    def survey(self) -> None:
        """Find the modes, then hold a chain near each size in turn for a first estimate of L_j."""
        self.atlas.explore(self.rng)
        self._adopt(self.atlas.log_totals)
        weights = self.size_log_weights(np.zeros(self.reached))
        self.restart(weights)
        draws = 8 + len(self.starts) // 16
        for size in range(self.reached):
            chain, held = size % CHAINS, windows.walled(weights, size - 1, size + 1)
            self._place(chain, size)
            for tally in self.discarded, self.tallies[chain]:
                self._run(chain, tally, held, draws, np.inf)
        self.pooled()

    def scatter(self, sizes: Integers) -> None:
        """Move each chain to a known model of its one of ``sizes``."""
        for chain, size in enumerate(sizes):
            self._place(chain, size)

    def recall(self, chains: range, largest: int, size: int) -> None:
        """Move those ``chains`` that are past the ``largest`` size to a model of ``size``."""
        for chain in chains:
            if self.walkers[chain].now["size"][0] > largest:
                self._place(chain, size)

    def _place(self, chain: int, size: int) -> None:
        shelf = self.atlas.shelves[size]
        model = shelf.models[self.rng.choice(len(shelf.models), p=normalised(shelf.log_weights))]
        self.target.kernels.place(self.chains[chain], self.walkers[chain], model)

    def restart(self, size_log_weights: Floats) -> None:
        """Discard the draws so far, and tune the tallies to chains under ``size_log_weights``."""
        self.guide = self.atlas.guide(size_log_weights)
        self.tuning = Tuning(size_log_weights, self.atlas.log_totals, self.log_evidence)
        for tally in self.tallies:
            tally.sums[:] = 0

    def advance(
        self, stages: Sequence[tuple[Integers, Floats]], report: Callable[[], None]
    ) -> None:
        """Run each stage, which gives every chain a number of draws and a prior on size."""
        before = self.work
        for draws, weights in stages:
            left = draws.copy()
            while left.any():
                threads = self.n_jobs if left.sum() * self.draw_work >= _THREADED_WORK else 1
                left -= joblib.Parallel(threads, backend="threading", batch_size=1)(
                    joblib.delayed(self._run)(chain, tally, weights[chain], left[chain], _TASK_WORK)
                    for chain, tally in enumerate(self.tallies)
                )
                report()
        self.draw_work = (self.work - before) / sum(draws.sum() for draws, _ in stages)

    def _run(
        self, chain: int, tally: Tally, weights: Floats, draws: int, allowance: float,
        given: Flags | None = None,
    ) -> int:  # fmt: skip
        own = self.chains[chain], self.walkers[chain]
        given = self.guide.models[:0] if given is None else given
        return self.target.kernels.run(*own, self.guide, tally, weights, draws, allowance, given)

    def _adopt(self, log_evidence: Floats) -> None:
        """Take ``log_evidence`` as the estimate, and extend it to the sizes that it lacks."""
        log_known = self.atlas.log_totals
        self.reached = int(np.isfinite(log_known).sum())
        drawn = np.flatnonzero(np.isfinite(log_evidence))
        unknown = np.maximum(log_evidence[drawn] - log_known[drawn], 0)
        seen = log_known[: self.reached] + np.interp(range(self.reached), drawn, unknown)
        slope = seen[-1] - seen[-2] if self.reached > 1 else 0.0
        beyond = seen[-1] + slope * np.arange(1, len(log_known) - self.reached + 1)
        self.log_evidence = np.append(seen, beyond)
        rare = log_known[: self.reached] - seen < np.log(WELL_KNOWN)
        self.anchor = max(int(np.append(rare, True).argmax()) - 1, 0)

    def pooled(self) -> SizeTable:
        """The table from all chains, which becomes the new estimate."""
        self._total = self.tallies[0].sums.copy()
        for tally in self.tallies[1:]:
            self._total += tally.sums
        table = self._pool(self._total)
        keys = np.array([tally.best_keys for tally in self.tallies])
        log_weights = np.array([tally.best_log_weights for tally in self.tallies])
        met = np.flatnonzero(log_weights > -np.inf)
        met = met[np.unique(keys.flat[met], return_index=True)[1]]
        met = met[~np.isin(keys.flat[met], self.guide.keys, assume_unique=True)]
        models = np.array([tally.best for tally in self.tallies]).reshape(keys.size, -1)
        self.atlas.learn(models[met], log_weights.flat[met])
        self._adopt(table.log_evidence)
        return table

    def replicates(self) -> Iterator[SizeTable]:
        """The last `pooled` table without each chain in turn."""
        return (self._pool(self._total - tally.sums) for tally in self.tallies)

    def replicate_log_evidence(self) -> Floats:
        """(chains, sizes reached), finite even where a replicate has no draws."""
        terms = len(self.starts) - 1
        parts = (self._total - tally.sums for tally in self.tallies)
        return np.array([balanced(part, self.tuning, terms)[: self.reached] for part in parts])

    def _pool(self, sums: Floats) -> SizeTable:
        return pool(sums, self._total, self.tuning, self.starts)

    def finish(self) -> tuple[ModelSample, tuple[SizeTable, ...]]:
        """The sample and the replicates, which take the place of the chains in memory."""
        self.chains.clear()
        counts = self.draw_counts()
        kept = np.arange(self.slots) < counts[..., None]
        batch, size, _ = np.nonzero(kept)
        drawn = np.flatnonzero(counts.any(axis=0))
        sample = ModelSample(
            np.array([tally.draws[: self.reached] for tally in self.tallies])[kept],
            (counts / np.clip(counts, 1, self.slots))[batch, size],
            batch,
            np.vstack([self.atlas.shelves[size].models for size in drawn]),
        )
        replicates = [self._pool(self._total - self.tallies.pop(0).sums) for _ in range(CHAINS)]
        return sample, tuple(replicates)
