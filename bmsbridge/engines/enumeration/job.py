"""Make a problem ready to run, and say how long it will take."""

import dataclasses

import numpy as np

from bmsbridge.arrays import Floats, Integers, normalised
from bmsbridge.engines.enumeration import pruning
from bmsbridge.engines.enumeration.picks import DRAWS, MANY_DRAWS
from bmsbridge.engines.enumeration.plan import Plan, make_plan
from bmsbridge.engines.enumeration.prefixes import random_prefixes
from bmsbridge.engines.enumeration.shard import Job, doubtful_among, lengthened
from bmsbridge.engines.enumeration.workspace import PLAIN_LEVELS, largest_size, rules_of
from bmsbridge.families.gaussian.conditioning import gram_error
from bmsbridge.families.gaussian.g import CONSTANT
from bmsbridge.families.gaussian.problem import Problem
from bmsbridge.lanes import WIDTH

_WORTH_PRUNING_SECONDS = 0.02
# Below this `gram_error`, no second moment can cancel enough to be in doubt.
_WELL_CONDITIONED = 1e-8
_WORST_SLOWDOWN = 1000
_MOST_CELLS = 2**23  # draws times columns


def make_job(
    problem: Problem, plan: Plan, seed: int | None, *, ranking: bool = False
) -> tuple[Job, Plan, Integers]:
    """The job, its final plan, and the problem's term at each place in the job's order.

    It keeps a sample if it has a ``seed``. With ``ranking`` it finds the best models of each size,
    even those of negligible weight.
    """
    space = problem.space
    order, sizes, plain = np.arange(space.n_terms), largest_size(space) + 1, False
    floor, cutoff = np.full(sizes, -np.inf), np.full(sizes, np.inf)
    if plan.core_seconds > _WORTH_PRUNING_SECONDS or seed is not None:
        entered, floor = pruning.forward_selection(problem)
        cutoff = cutoff if ranking else pruning.residual_cutoffs(problem, floor)
        order = pruning.decision_order(space, entered, plan.suffix)
        problem = dataclasses.replace(problem, space=pruning.reordered(space, order))
        plan, plain = make_plan(problem), not ranking and _is_plain(problem, floor)
    rules = rules_of(problem.space, plain, np.where(floor > -np.inf, floor, 0.0), cutoff)
    return (
        Job(problem.space, problem.shrinkage, rules, plan.suffix, floor, floor, seed),
        plan,
        order,
    )


def with_many_draws(job: Job, log_totals: Floats) -> Job:
    """Without close ``log_totals``, each shard would make as many draws as the whole run needs."""
    sizes = len(job.floor)
    draws = max(DRAWS, min(MANY_DRAWS // sizes, _MOST_CELLS // (sizes * job.space.n_columns)))
    return dataclasses.replace(job, log_totals=job.floor.clip(log_totals[:sizes]), draws=draws)


def _is_plain(problem: Problem, floor: Floats) -> bool:
    """The plain path lets small weights underflow, so it needs each size's scale beforehand."""
    space, last = problem.space, slice(-PLAIN_LEVELS, None)
    return bool(
        problem.g.kind == CONSTANT
        and all(
            low > -np.inf for low, count in zip(floor, space.size_counts, strict=False) if count
        )
        and space.dilution == 0
        and (space.term_widths[last] == 1).all()
        and not space.term_log_weights[last].any()
        and not space.requires[last].any()
        and gram_error(problem) < _WELL_CONDITIONED
    )


def core_seconds(problem: Problem, plan: Plan, limit: float) -> float:
    """The plan's estimate. Where doubtful prefixes could take it past ``limit``, they count too."""
    seconds = plan.core_seconds
    if not limit / _WORST_SLOWDOWN < seconds <= limit or gram_error(problem) < _WELL_CONDITIONED:
        return seconds
    job, plan, _ = make_job(problem, plan, None)
    problem, suffix = dataclasses.replace(problem, space=job.space), job.suffix
    prefixes, log_counts = random_prefixes(job.space, job.space.n_terms - suffix)
    room = np.minimum(largest_size(job.space) - prefixes.sum(axis=1), suffix)
    random, share = np.random.default_rng(0), 1.0
    chances = normalised(log_counts + room * np.log(2))
    while True:
        tried = prefixes[random.choice(len(prefixes), 2 * WIDTH, p=chances)]
        doubtful = doubtful_among(job, tried, suffix)
        if not len(doubtful):
            return seconds
        share *= len(doubtful) / len(tried)
        prefixes, suffix = lengthened(job.space, doubtful, suffix)
        chances = np.full(len(prefixes), 1 / len(prefixes))
        seconds += share * make_plan(problem, suffix).core_seconds
