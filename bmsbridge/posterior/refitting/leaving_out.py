"""Inclusion probabilities without each row or group: by fitting again, or by checked shortcuts."""

import dataclasses
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bmsbridge.arrays import Flags, Floats, Integers, normalised
from bmsbridge.bounds.choice import one_prior
from bmsbridge.design.build import Regression
from bmsbridge.design.labelled import Design
from bmsbridge.engines import choice
from bmsbridge.engines.options import Request
from bmsbridge.engines.search import Search
from bmsbridge.evidence.record import jackknife_error
from bmsbridge.families.choice import shortcuts
from bmsbridge.families.family import Family
from bmsbridge.families.shortcuts import Shortcuts
from bmsbridge.models.priors import Binomial, Inclusion, ModelPrior, Uniform
from bmsbridge.posterior.averaging import Averager
from bmsbridge.posterior.refitting.pool import Pool
from bmsbridge.posterior.refitting.subsets import family_like, first_columns, on_rows
from bmsbridge.progress import progress_bar

REFITTED, UPDATED, REWEIGHTED, UNFITTABLE = "refitted", "updated", "reweighted", "cannot be fitted"
TOLERANCE = 0.02  # a reweighted probability with a larger error is found by fitting again
_POOL, _SMALL_POOL, _MOST_UPDATED = 2**11, 2**9, 2**14
_CELLS_AT_ONCE = 2**20
_QUICK_SECONDS = 0.15  # about what a sampler takes for one θ


class Shifts(NamedTuple):
    """A row for each unit left out, and a column for each of the caller's terms."""

    inclusion: Floats
    error: Floats
    direction: Floats  # has the sign of the first column's coefficient
    method: np.ndarray  # (units,)


def exact_seconds(family: Family) -> float:
    """Roughly what it takes one core to build a family like this and enumerate its models."""
    own, space = shortcuts(family), family.space
    building = 1e-3 + 1e-8 * space.rows * space.n_columns**1.5
    return (building + own.enumeration_seconds) * own.slowdown


def request_under(search: Search, prior: ModelPrior | Inclusion, exact: bool) -> Request:
    """For a search like this one that need serve only this prior."""
    aim = {} if (theta := _one_theta(prior)) is None else {"theta_range": (theta, theta)}
    return search.request.for_refit(exact=exact, **aim)


def _one_theta(prior: ModelPrior | Inclusion) -> float | None:
    if isinstance(prior, Binomial):
        return prior.theta if 0 < prior.theta < 1 else None
    return 0.5 if isinstance(prior, Uniform) else None


@dataclasses.dataclass(eq=False)
class LeftOut:
    """One fit without each of its units, which ``codes`` numbers from zero, a code a row."""

    regression: Regression
    search: Search
    codes: Integers
    failures: dict[int, str] = dataclasses.field(default_factory=dict)
    # Exact size tables serve every θ.
    _tables: dict[int, tuple[Floats, Floats, Floats]] = dataclasses.field(default_factory=dict)

    @cached_property
    def count(self) -> int:
        return int(self.codes.max()) + 1

    @cached_property
    def _own(self) -> Shortcuts:
        return shortcuts(self.search.family)

    @property
    def has_update(self) -> bool:
        """Whether units are single rows, whose loss this family can follow without a new fit."""
        single = self.count == len(self.codes)
        return single and self._own.deletions is not None and not self.search.space.dilution

    @property
    def has_exact_update(self) -> bool:
        search = self.search
        listed = search.evidence.sample is None and search.space.model_count <= _MOST_UPDATED
        return self.has_update and listed and not self._own.bias

    @property
    def exact_seconds(self) -> float:
        if self.has_exact_update:
            return self.count * self.search.space.model_count * 5e-8
        return self.count * exact_seconds(self.search.family)

    @property
    def shortcut_seconds(self) -> float:
        """Roughly, and without the fits that follow where a check fails."""
        own, space = self._own, self.search.space
        if self.has_update:
            return self.count * min(space.model_count, self._pool_size) * 8e-8 * own.slowdown
        each = 5e-3 + own.row_seconds * space.rows
        return min(self.count * each * own.slowdown, self.exact_seconds)

    def pool(self, averager: Averager, log_prior: Floats, exact: bool) -> Pool:
        return Pool.of(averager, log_prior, _MOST_UPDATED if exact else self._pool_size)

    @property
    def _pool_size(self) -> int:
        """The more rows there are, the less each moves, and the fewer models show that."""
        if self._own.row_seconds:
            return _SMALL_POOL
        if not self.has_update:
            return 2 * _POOL
        return int(np.clip(_POOL * 2**10 // self.count, _SMALL_POOL, _POOL))

    def blank(self) -> Shifts:
        unknown = np.full((self.count, len(self.regression.needs)), np.nan)
        error = np.full_like(unknown, np.inf)
        return Shifts(unknown, error, unknown.copy(), np.full(self.count, UNFITTABLE, object))

    def reweighted(self, pool: Pool, known: Floats, known_error: Floats) -> Shifts:
        """``known`` has the free terms' probabilities with all rows. See `Reweighted` on errors."""
        shifts, design, family = self.blank(), self.regression.design, self.search.family
        included, step = pool.fits.included, max(_CELLS_AT_ONCE // len(pool.fits), 1)
        if self.has_update:
            assert self._own.deletions is not None
            updates, unit_of = self._own.deletions(self.regression, included), self.codes
        else:
            before, step, unit_of = _rough(family, design, included)[0], 1, np.arange(self.count)
        with self._progress(self.count) as advance:
            for start in range(0, self.count, step):
                part = slice(start, start + step)
                if self.has_update:
                    found = pool.reweighted(*updates(part), known)
                    direction = first_columns(design, found.mean)
                elif built := self._without(start):
                    try:
                        logs, slopes = _rough(built[1], built[0], included)
                    except ValueError:  # a full fit will say why
                        continue
                    found = pool.reweighted((logs - before)[:, None], 0.0, known)
                    with np.errstate(invalid="ignore"):
                        direction = normalised(pool.log_weight + logs - before) @ slopes
                else:
                    continue
                units, moved = unit_of[part], np.abs(found.inclusion - known)
                error = np.hypot(np.hypot(found.error, known_error), self._bias(moved))
                shifts.inclusion[units] = design.all_terms(found.inclusion)
                shifts.error[units], shifts.direction[units] = _errors(design, error), direction
                advance(len(units))
        shifts.method[:] = UPDATED if self.has_exact_update and not pool.draws else REWEIGHTED
        return shifts

    def _bias(self, moved: Floats) -> Floats:
        return self._own.bias + self._own.bias_per_move * moved.max(1, initial=0)[:, None]

    def refit(
        self, shifts: Shifts, units: Iterable[int], prior: ModelPrior | Inclusion, exact: bool
    ) -> None:
        """Fill in these units. Unless ``exact`` is asked for, a long search is sampled."""
        units = list(units)
        with self._progress(len(units)) as advance:
            for unit in units:
                try:
                    found = self._refitted(unit, prior, exact)
                except ValueError as error:
                    self.failures.setdefault(unit, str(error))
                    found = (np.array(np.nan),) * 3
                shifts.inclusion[unit], shifts.error[unit], shifts.direction[unit] = found
                shifts.method[unit] = UNFITTABLE if unit in self.failures else REFITTED
                advance(1)

    def _refitted(
        self, unit: int, prior: ModelPrior | Inclusion, exact: bool
    ) -> tuple[Floats, Floats, Floats]:
        design, sampling = self.regression.design, None
        plain = _one_theta(prior) is not None
        if plain and unit in self._tables:
            log_evidence, inclusion, slopes = self._tables[unit]
            log_prior = one_prior(design, self.search, prior=prior)[1].log_prior
        elif built := self._without(unit):
            design, family = built
            request = request_under(self.search, prior, self.refits_exactly(exact))
            family, evidence = choice.searched(family, request)
            search, weights, _ = one_prior(design, Search(family, request, evidence), prior=prior)
            table, log_prior, sampling = search.tables, weights.log_prior, evidence.sampling
            log_evidence, inclusion = table.log_evidence, table.inclusion
            slopes = first_columns(design, table.mean[0])
            if plain and sampling is None:
                self._tables[unit] = log_evidence, inclusion, slopes
        else:
            raise ValueError(self.failures[unit])
        posterior = normalised(log_evidence + log_prior)
        values = np.vecmat(posterior, inclusion).clip(0, 1)
        error = jackknife_error(values[1:]) if sampling else 0 * values[0]
        if sampling and not sampling.converged:
            error[:] = np.inf
        return design.all_terms(values[0]), _errors(design, error), posterior[0] @ slopes

    def refits_exactly(self, exact: bool) -> bool:
        family = self.search.family
        quick = exact_seconds(family) <= _QUICK_SECONDS * self._own.slowdown
        return self.search.evidence.sampling is None and (exact or quick or family.space.listable)

    def _without(self, unit: int) -> tuple[Design, Family] | None:
        family = self.search.family
        try:
            return family_like(
                family, on_rows(self.regression, self.codes != unit), family.g.setting
            )
        except ValueError as error:
            self.failures[unit] = str(error)
            return None

    def _progress(self, total: int) -> AbstractContextManager[Callable[[float], None]]:
        return progress_bar("Leaving out", total, show=self.search.request.options.progress)


def _errors(design: Design, free: Floats) -> Floats:
    """In the caller's order, with zeros for the terms that are always in."""
    return np.where(design.all_terms(np.zeros(free.shape, bool)), 0, design.all_terms(free))


def _rough(family: Family, design: Design, included: Flags) -> tuple[Floats, Floats]:
    """Log weights and first coefficients."""
    logs, means = np.full(len(included), -np.inf), np.zeros((len(included), family.space.n_columns))
    if (legal := family.space.allows(included)).any():
        logs[legal], means[legal] = shortcuts(family).rough(family, included[legal])
    return logs, first_columns(design, means)
