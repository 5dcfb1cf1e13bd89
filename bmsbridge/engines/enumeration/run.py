"""From a problem to its evidence."""

import dataclasses

import numpy as np

from bmsbridge.arrays import Flags, Floats, Integers, log
from bmsbridge.design.space import ModelSpace
from bmsbridge.engines.enumeration import pruning
from bmsbridge.engines.enumeration.checkpoint import Checkpoint
from bmsbridge.engines.enumeration.picks import BATCHES
from bmsbridge.engines.enumeration.plan import Plan, make_plan
from bmsbridge.engines.enumeration.schedule import run_job
from bmsbridge.engines.enumeration.shard import Job, Totals
from bmsbridge.engines.enumeration.workspace import largest_size, rules_of
from bmsbridge.evidence.problem import Problem, RunOptions
from bmsbridge.evidence.record import Evidence, ModelSample
from bmsbridge.evidence.table import SizeTable

_QUICK_CORE_SECONDS = 40.0
_WORTH_PRUNING_SECONDS = 0.02
_DAY = 86_400.0
_MOST_CROSS_MOMENTS = 2**24


def is_quick(problem: Problem) -> bool:
    """Whether enumeration should take no more than about 20 seconds on two ordinary cores."""
    return make_plan(problem).core_seconds <= _QUICK_CORE_SECONDS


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
    if plan.core_seconds > _DAY and not options.force:
        _refuse_if_too_long(space, plan, options.n_jobs)
    order = np.arange(space.n_terms)
    floor, cutoff = np.full((2, largest_size(space) + 1), [[-np.inf], [np.inf]])
    if plan.core_seconds > _WORTH_PRUNING_SECONDS or not space.listable:
        entered, floor = pruning.forward_selection(problem)
        cutoff = pruning.residual_cutoffs(problem, floor)
        order = pruning.decision_order(space, entered, plan.suffix)
        problem = dataclasses.replace(problem, space=pruning.reordered(space, order))
        plan = make_plan(problem)
    rules = rules_of(problem.space, np.where(floor > -np.inf, floor, 0.0), cutoff)
    seed = None if space.listable else int(options.seed)
    job = Job(problem.space, problem.shrinkage, rules, plan.suffix, floor, seed)
    checkpoint = None
    if options.checkpoint is not None:
        checkpoint = Checkpoint(options.checkpoint, job, [plan.shard_prefixes, *order.tolist()])
    return _evidence(space, order, run_job(job, plan, options, checkpoint))


def _refuse_if_too_long(space: ModelSpace, plan: Plan, n_jobs: int) -> None:
    import joblib

    workers = joblib.effective_n_jobs(n_jobs)
    days = plan.core_seconds / workers / _DAY
    if days > 1:
        duration = f"{days:.3g} days" if days < 730 else f"{days / 365.25:.3g} years"
        raise ValueError(
            f"Enumerating the models of {space.n_terms} free terms would take about {duration} "
            f"on {workers} {'core' if workers == 1 else 'cores'}. Use search='sample', or insist "
            "with force=True and give checkpoint= a path so that the run can resume."
        )


def _evidence(space: ModelSpace, order: Integers, totals: Totals) -> Evidence:
    """Turn sums into averages, in the caller's order of terms."""
    sums, sizes = totals.sums, space.n_terms + 1
    weight = np.where(sums.weight > 0, sums.weight, 1.0)

    def averaged(values: Floats) -> Floats:
        rows = np.zeros((sizes, *values.shape[1:]))
        rows[: len(values)] = (values.T / weight).T
        return rows

    inclusion, mean = sums.inclusion, sums.mean
    cross = np.where(np.tri(space.n_columns, dtype=bool), sums.cross.swapaxes(1, 2), sums.cross)
    if (order[1:] < order[:-1]).any():
        back = np.argsort(pruning.column_order(space, order))
        inclusion, mean, cross = inclusion[:, back], mean[:, back], cross[:, back[:, None], back]
    log_evidence = np.full(sizes, -np.inf)
    log_evidence[: len(weight)] = totals.log_scale + log(sums.weight)
    table = SizeTable(
        log_evidence,
        np.minimum(averaged(inclusion[:, space.term_starts[:-1]]), 1.0),
        averaged(mean),
        averaged(cross.diagonal(axis1=1, axis2=2)),
        averaged(sums.error_variance),
    )
    cross_moments = averaged(cross) if sizes * cross[0].size <= _MOST_CROSS_MOMENTS else None
    return Evidence("native", table, cross_moments, sample=_sample(totals, order))


def _sample(totals: Totals, order: Integers) -> ModelSample | None:
    if not totals.picks:
        return None
    best, draws = totals.picks

    def in_order(models: Flags) -> Flags:
        return np.ascontiguousarray(models[:, np.argsort(order)])

    drawn = np.isfinite(draws.keys)
    batch = np.nonzero(drawn)[1] % BATCHES
    found = best.models[np.isfinite(best.keys)]
    return ModelSample(in_order(draws.models[drawn]), np.ones(len(batch)), batch, in_order(found))
