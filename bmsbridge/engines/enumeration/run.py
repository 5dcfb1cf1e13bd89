"""From a problem to its evidence."""

import dataclasses

import numpy as np
lazy import joblib

from bmsbridge.arrays import Floats, Integers, log
from bmsbridge.engines.enumeration import pruning
from bmsbridge.engines.enumeration.batch import sum_models
from bmsbridge.engines.enumeration.checkpoint import Checkpoint
from bmsbridge.engines.enumeration.job import core_seconds, make_job, with_many_draws
from bmsbridge.engines.enumeration.picks import BEST_MODELS
from bmsbridge.engines.enumeration.plan import make_plan
from bmsbridge.engines.enumeration.schedule import run_job
from bmsbridge.engines.enumeration.shard import Job, Totals, keeps_cross_moments
from bmsbridge.engines.options import RunOptions
from bmsbridge.evidence.record import BATCHES, Evidence, ModelSample
from bmsbridge.evidence.table import SizeTable
from bmsbridge.families.gaussian.g import CONSTANT
from bmsbridge.families.gaussian.problem import Problem
from bmsbridge.families.gaussian.space import GaussianSpace
from bmsbridge.jit import is_compiled

_QUICK_CORE_SECONDS = 40.0
_REPEATED_CORE_SECONDS = 2.0
_OVERESTIMATE = 0.4  # of ln L_j. A size whose estimate is further out gets fewer draws.
_DAY = 86_400.0
_MOST_LISTED, _ALLOWANCE = 2**15, 2**20  # models in one search, and in one process
_listed = 0


def is_quick(problem: Problem, repeats: int = 1) -> bool:
    """Whether enumeration should take no more than about 20 seconds on two ordinary cores."""
    limit = _QUICK_CORE_SECONDS / repeats
    return core_seconds(problem, make_plan(problem), limit) <= limit


def is_sooner_listed(space: GaussianSpace) -> bool:
    """Whether to fit the models one by one, as that takes far less time than compiling the kernel.

    Each yes counts against the process's allowance, so that a run of many fits does compile it.
    """
    global _listed
    if space.model_count > _MOST_LISTED or _listed > _ALLOWANCE or is_compiled(sum_models):
        return False
    _listed += space.model_count
    return True


def enumerate_models(problem: Problem, options: RunOptions) -> Evidence:
    """Sum over every legal model.

    Parameters
    ----------
    problem : Problem
    options : RunOptions
        ``n_jobs``, ``progress``, ``checkpoint``, ``force``, and ``seed`` for the sample.

    Returns
    -------
    Evidence
        The size table and cross-moments, with a sample when the models are too many to list.

    Raises
    ------
    ValueError
        If the run would take more than a day, or the checkpoint is not this run's.
    """
    space, plan = problem.space, make_plan(problem)
    if not options.force:
        _refuse_if_too_long(space, core_seconds(problem, plan, _DAY), options.n_jobs)
    short = is_repeated(problem)
    seed = None if short and space.listable else int(options.seed)
    job, plan, order = make_job(problem, plan, seed)
    if not short:
        job = with_many_draws(job, pruning.estimated_evidence(problem) - _OVERESTIMATE)
    checkpoint = None
    if options.checkpoint is not None:
        checkpoint = Checkpoint(options.checkpoint, job, [plan.shard_prefixes, *order.tolist()])
    return _evidence(problem, job, order, run_job(job, plan, options, checkpoint))


def is_repeated(problem: Problem, repeats: int = 1) -> bool:
    """Whether a run is so short that `draw_again` repeats it, if distributions are wanted."""
    return repeats * make_plan(problem).core_seconds <= _REPEATED_CORE_SECONDS


def draw_again(problem: Problem, options: RunOptions, log_totals: Floats) -> Evidence:
    """Enumerate for many draws from ``log_totals``, of which each size gets its own share.

    The sample has just one best model of each size.
    """
    job, plan, order = make_job(problem, make_plan(problem), int(options.seed))
    job = dataclasses.replace(with_many_draws(job, log_totals), best=1)
    return _evidence(problem, job, order, run_job(job, plan, options, None))


def rank_models(problem: Problem, n_jobs: int, count: int = BEST_MODELS) -> Evidence:
    """Enumerate for the ``count`` best models of each size, far sooner than by listing all."""
    job, plan, order = make_job(problem, make_plan(problem), 0, ranking=True)
    job, options = (
        dataclasses.replace(job, best=count, draws=1),
        RunOptions(n_jobs=n_jobs, progress=False),
    )
    return _evidence(problem, job, order, run_job(job, plan, options, None))


def _refuse_if_too_long(space: GaussianSpace, seconds: float, n_jobs: int) -> None:
    if seconds <= _DAY:
        return
    workers = joblib.effective_n_jobs(n_jobs)
    days = seconds / workers / _DAY
    if days > 1:
        duration = f"{days:.3g} days" if days < 730 else f"{days / 365.25:.3g} years"
        raise ValueError(
            f"Enumerating the models of {space.n_terms} free terms would take about {duration} "
            f"on {workers} {'core' if workers == 1 else 'cores'}. Use search='sample', or insist "
            "with force=True and give checkpoint= a path so that the run can resume."
        )


def _evidence(problem: Problem, job: Job, order: Integers, totals: Totals) -> Evidence:
    """Turn sums into averages, in the caller's order of terms."""
    space, g, sums, sizes = problem.space, problem.g, totals.sums, problem.space.n_terms + 1
    weight = np.where(sums.weight > 0, sums.weight, 1.0)

    def averaged(values: Floats) -> Floats:
        rows = np.zeros((sizes, *values.shape[1:]))
        rows[: len(values)] = (values.T / weight).T
        return rows

    moved, mean = (order[1:] < order[:-1]).any(), sums.mean
    if g.kind == CONSTANT and g.value > 0:
        mean = mean * -(1 + 1 / g.value)
    cross, back = None, np.argsort(pruning.column_order(space, order)) if moved else slice(None)
    if keeps_cross_moments(space):
        lower = np.tri(space.n_columns, dtype=bool)
        cross = np.where(lower, sums.cross.swapaxes(1, 2), sums.cross)[:, back][:, :, back]
    square = sums.cross[:, back, 0] if cross is None else cross.diagonal(axis1=1, axis2=2)
    log_evidence = np.full(sizes, -np.inf)
    log_evidence[: len(weight)] = totals.log_scale + log(sums.weight)
    table = SizeTable(
        log_evidence,
        np.minimum(averaged(sums.inclusion[:, back][:, space.term_starts[:-1]]), 1.0),
        averaged(mean[:, back]),
        averaged(square),
        averaged(sums.error_variance)[:, None],
    )
    cross_moments = None if cross is None else averaged(cross)
    return Evidence("native", table, cross_moments, sample=_sample(job, totals, order))


def _sample(job: Job, totals: Totals, order: Integers) -> ModelSample | None:
    if not totals.picks:
        return None
    best, (draws, ranks) = totals.picks[0].least(job.best)[0], totals.picks[1].least(job.draws)
    back = np.argsort(order)
    return ModelSample(
        draws.take(back, axis=1), np.ones(len(draws)), ranks % BATCHES, best.take(back, axis=1)
    )
