"""One independent piece of an enumeration, and how pieces add up."""

import itertools
from dataclasses import dataclass

import numpy as np

from bmsbridge.arrays import Flags, Floats
from bmsbridge.engines.enumeration.batch import Sums, sum_models
from bmsbridge.engines.enumeration.leaves import LARGEST_EXPONENT
from bmsbridge.engines.enumeration.picks import (
    BEST_MODELS,
    DRAWS,
    Picker,
    Picks,
    contents,
    new_bags,
)
from bmsbridge.engines.enumeration.workspace import Rules, allocate, largest_size
from bmsbridge.families.gaussian.shrinkage import Shrinkage
from bmsbridge.families.gaussian.space import GaussianSpace

# A size's largest weight must be this close to its unit, in logarithms.
_SCALE_SLACK = LARGEST_EXPONENT - 100
_SHORTENING = 2
_DOUBTFUL_AT_ONCE = 256


@dataclass(frozen=True, eq=False)
class Job:
    """What all shards share."""

    space: GaussianSpace
    prior: Shrinkage
    rules: Rules
    suffix: int
    floor: Floats  # at or below each size's ln L_j
    log_totals: Floats  # the weight that is to get `draws`; the closer, the fewer are wasted
    seed: int | None  # None when no sample is wanted
    best: int = BEST_MODELS  # of each size
    draws: int = DRAWS  # likewise


@dataclass(frozen=True, eq=False)
class Totals:
    log_scale: Floats  # the unit of each size's sums
    sums: Sums
    picks: tuple[Picks, ...]  # the best models and the draws, if a sample is wanted

    @classmethod
    def empty(cls, job: Job) -> Totals:
        sizes, terms = len(job.floor), job.space.n_terms
        capacities = [] if job.seed is None else [job.best, job.draws]
        picks = tuple(Picks.empty(sizes, capacity, terms) for capacity in capacities)
        return cls(job.rules.log_scale, _no_sums(job), picks)

    def plus(self, later: Totals) -> Totals:
        both = (self, later)
        scales = np.array(
            [np.where(part.sums.weight > 0, part.log_scale, -np.inf) for part in both]
        )
        log_scale = np.nan_to_num(scales.max(axis=0), neginf=0.0)
        first, second = np.exp(scales - log_scale)
        sums = [(a.T * first + b.T * second).T for a, b in zip(self.sums, later.sums, strict=True)]
        picks = tuple(a.merged(b) for a, b in zip(self.picks, later.picks, strict=True))
        return Totals(log_scale, Sums(*sums), picks)


def run_shard(job: Job, number: int, prefixes: Flags) -> Totals:
    """Sum over the models that start with ``prefixes``. The result depends on nothing else."""
    rules = job.rules
    if rules.max_size < job.space.n_terms or rules.max_columns < job.space.n_columns:
        # Lanes move in step, so those with the same room for more terms go together.
        room = np.minimum(rules.max_size - prefixes.sum(axis=1), job.suffix)
        prefixes = prefixes[np.argsort(room.astype(np.int8), kind="stable")]
    while True:
        picker = _new_picker(job, rules, number)
        sums = _no_sums(job)
        doubtful = _add(job, rules, picker, prefixes, job.suffix, sums)
        peak = np.maximum(-picker.best.keys.min(axis=1), job.floor)
        misjudged = (np.abs(peak - rules.log_scale) > _SCALE_SLACK) & (peak > -np.inf)
        if not misjudged.any():
            break
        rules = rules._replace(log_scale=np.where(misjudged, peak, rules.log_scale))
    _add_doubtful(job, rules, doubtful, job.suffix, sums)
    if job.seed is None:
        return Totals(rules.log_scale, sums, ())
    best, draws = (contents(bags, prefixes, job.suffix) for bags in (picker.best, picker.draws))
    log_times = np.log(draws.keys) - rules.log_scale[:, None]
    return Totals(rules.log_scale, sums, (best, Picks(log_times, draws.models)))


def keeps_cross_moments(space: GaussianSpace) -> bool:
    """They must fit in 128 MB in the result, and in 32 MB in each shard."""
    sizes = max(space.n_terms + 1, 4 * (largest_size(space) + 1))
    return sizes * space.n_columns**2 <= 2**24


def _no_sums(job: Job) -> Sums:
    sizes, columns = len(job.floor), job.space.n_columns
    cross = np.zeros((sizes, columns, columns if keeps_cross_moments(job.space) else 1))
    by_column = np.zeros((2, sizes, columns))
    return Sums(np.zeros(sizes), np.zeros(sizes), by_column[0], by_column[1], cross)


def _new_picker(job: Job, rules: Rules, number: int | None) -> Picker:
    """Even without a sample, it finds each size's largest weight."""
    sizes, state = len(job.floor), np.zeros(1, np.uint64)
    if job.seed is None or number is None:
        horizon, capacities = np.zeros(sizes), (1, 1)
    else:
        # By this time the whole size has the arrivals that it needs, with ten SDs to spare.
        expected = job.draws + 10 * job.draws**0.5
        horizon = expected * np.exp(np.minimum(rules.log_scale - job.log_totals, _SCALE_SLACK))
        capacities = (job.best, job.draws)
        state[:] = np.random.SeedSequence([job.seed, number]).generate_state(1, np.uint64)
    best = new_bags(np.full(sizes, np.inf), capacities[0])
    return Picker(best, new_bags(horizon, capacities[1]), state)


def _add(job: Job, rules: Rules, picker: Picker, prefixes: Flags, suffix: int, sums: Sums) -> Flags:
    """Add to ``sums``, and return the prefixes that were left out as doubtful."""
    doubtful = np.empty(len(prefixes), dtype=bool)
    work = allocate(job.space, suffix)
    sum_models(rules, job.prior, work, picker, prefixes, suffix, sums, doubtful)
    return prefixes[doubtful]


def _add_doubtful(job: Job, rules: Rules, prefixes: Flags, suffix: int, sums: Sums) -> None:
    """Move terms from the suffix to the prefix until no digits are lost."""
    for start in range(0, len(prefixes), _DOUBTFUL_AT_ONCE):
        longer, shorter = lengthened(job.space, prefixes[start : start + _DOUBTFUL_AT_ONCE], suffix)
        doubtful = _add(job, rules, _new_picker(job, rules, None), longer, shorter, sums)
        _add_doubtful(job, rules, doubtful, shorter, sums)


def lengthened(space: GaussianSpace, prefixes: Flags, suffix: int) -> tuple[Flags, int]:
    """The same models, as longer prefixes and a shorter suffix."""
    shorter, terms = max(suffix - _SHORTENING, 0), space.n_terms
    choices = np.zeros((2 ** (suffix - shorter), terms), dtype=bool)
    choices[:, terms - suffix : terms - shorter] = list(
        itertools.product([True, False], repeat=suffix - shorter)
    )
    longer = (choices[:, None] | prefixes).reshape(-1, terms)
    return longer[space.allows(longer)], shorter


def doubtful_among(job: Job, prefixes: Flags, suffix: int) -> Flags:
    return _add(job, job.rules, _new_picker(job, job.rules, None), prefixes, suffix, _no_sums(job))
