"""Run the shards, on whatever joblib offers, and add them up in order."""

import contextlib
import itertools
import time
from collections.abc import Iterator

import numpy as np
lazy import joblib

from bmsbridge.arrays import Flags
from bmsbridge.engines.enumeration.checkpoint import Checkpoint, State
from bmsbridge.engines.enumeration.plan import Plan
from bmsbridge.engines.enumeration.prefixes import list_prefixes
from bmsbridge.engines.enumeration.shard import Job, Totals, run_shard
from bmsbridge.engines.options import RunOptions
from bmsbridge.progress import progress_bar

SECONDS_BETWEEN_SAVES = 30.0


def run_job(job: Job, plan: Plan, options: RunOptions, checkpoint: Checkpoint | None) -> Totals:
    state = checkpoint.load() if checkpoint else None
    done = state.shards if state else 0
    after = state.last if state and done else None
    split = job.space.n_terms - job.suffix
    shards = enumerate(list_prefixes(job.rules, split, plan.shard_prefixes, after), done)
    opening = list(itertools.islice(shards, 2))
    if len(opening) == 1 and not checkpoint:
        return run_shard(job, *opening[0])

    if state is None:
        state = State(0, np.zeros(job.space.n_terms, dtype=bool), Totals.empty(job))
    save = checkpoint.save if checkpoint else lambda state: None
    save(state)  # a path that cannot be written fails now, not after hours
    saved_at = time.monotonic()
    total = max(plan.prefixes / plan.shard_prefixes, done + 1)
    n_jobs = options.n_jobs if len(opening) > 1 else 1
    try:
        with (
            progress_bar("Enumerating", total, done=done, show=options.progress) as advance,
            _results(job, itertools.chain(opening, shards), n_jobs) as results,
        ):
            for last, totals in results:
                # One assignment, so that an interrupt never sees half of a shard.
                state = State(state.shards + 1, last, state.totals.plus(totals))
                advance(state.shards <= total)
                if time.monotonic() - saved_at > SECONDS_BETWEEN_SAVES:
                    save(state)
                    saved_at = time.monotonic()
    finally:
        save(state)
    return state.totals


def _task(shard: tuple[Job, int, Flags]) -> tuple[Flags, Totals]:
    # One tuple, since Dask parks a bare array on a single worker and cannot recover it if lost.
    job, number, prefixes = shard
    return prefixes[-1].copy(), run_shard(job, number, prefixes)


@contextlib.contextmanager
def _results(
    job: Job, shards: Iterator[tuple[int, Flags]], n_jobs: int
) -> Iterator[Iterator[tuple[Flags, Totals]]]:
    """Results come in the order of the shards, whichever finishes first."""
    parallel = joblib.Parallel(n_jobs, prefer="threads", return_as="generator", batch_size=1)
    results = parallel(joblib.delayed(_task)((job, *shard)) for shard in shards)
    try:
        yield results
    except BaseException as error:
        results.throw(error)  # cancels the waiting shards, and raises again
        raise
