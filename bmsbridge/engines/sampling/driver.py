"""Run chains in rounds until their pooled table is accurate."""

import math
from collections.abc import Callable

import numpy as np

from bmsbridge import checks
from bmsbridge.arrays import Floats
from bmsbridge.engines.options import RunOptions
from bmsbridge.engines.sampling import accuracy, effort, windows
from bmsbridge.engines.sampling.ensemble import CHAINS, Ensemble
from bmsbridge.evidence.record import Evidence, Sampling
from bmsbridge.progress import progress_bar

_BURN_IN = 32 * CHAINS
_FIRST_ROUND = 96 * CHAINS
_MOST_CHECKED = 48  # values of θ at which errors are computed
_LEAST_NEED = 0.03  # of the draws for the neediest θ
# Chains count as stuck when, after this many draws, so few have crossed a size that lies between
# the most probable ones at the two ends of the range.
_DRAWS_TO_TRAVEL = 1024 * CHAINS
_FEWEST_VISITORS = CHAINS / 3
# Large sizes that no θ needs can trap chains, since their evidence is far above its estimate. Once
# they take this share of the draws, a fence keeps all but a few chains out.
_STRAYING, _SCOUTS, _NEEDLESS = 0.15, CHAINS // 8, 1e-9


class _Run:
    """The rounds of one search."""

    def __init__(self, chains: Ensemble, options: RunOptions) -> None:
        self.chains, self.wanted = chains, options.theta_range
        self.tolerance = options.tolerance or chains.default_tolerance
        self.draws = 0  # since the last restart
        self.needs = np.zeros(1), np.ones(1)  # values of λ, and the draws that each needs
        self.guided_rounds: int | None = None  # None while the chains roam freely
        self.fence: int | None = None  # the largest size for most chains
        self.expected_work, self.shown = math.inf, 0.0
        self.advance: Callable[[float], None] = lambda amount: None
        chains.survey()
        chains.scatter(windows.centres(self.log_effort(), CHAINS))
        self.draw(_BURN_IN, afresh=True)

    def report(self) -> None:
        done = min(self.chains.work / self.expected_work, 0.99)
        self.advance(done - self.shown)
        self.shown = done

    def log_effort(self) -> Floats:
        log_odds = effort.grid(self.chains.estimate, self.wanted)
        weights = np.interp(log_odds, *self.needs)
        return effort.log_effort(self.chains.estimate, log_odds, weights, self.chains.anchor)

    def draw(self, draws: int, *, afresh: bool) -> None:
        chains, log_effort = self.chains, self.log_effort()
        if afresh:
            chains.restart(chains.size_log_weights(log_effort))
            self.draws = 0
        if self.guided_rounds is None:
            by_stage = np.tile(log_effort, (1, CHAINS, 1))
            if self.fence is not None:
                by_stage[0, _SCOUTS:] = windows.walled(log_effort, 0, self.fence)
                chains.recall(range(_SCOUTS, CHAINS), self.fence, int(log_effort.argmax()))
        else:
            by_stage = windows.moving(log_effort, CHAINS, chains.stages, self.guided_rounds)
            self.guided_rounds += 1
        parts = len(by_stage) * CHAINS
        counts = ((draws + np.arange(parts)) // parts).reshape(-1, CHAINS)
        chains.advance(
            list(zip(counts, chains.size_log_weights(by_stage), strict=True)), self.report
        )
        self.draws += draws
        self.table = chains.pooled()

    def check(self) -> None:
        """Measure the errors, and aim the next round at them."""
        chains = self.chains
        log_odds = effort.grid(chains.estimate, self.wanted)
        log_odds = np.union1d(log_odds[:: math.ceil(len(log_odds) / _MOST_CHECKED)], log_odds[-1])
        counts = chains.draw_counts()
        draws = accuracy.shared_draws(counts)
        behind = effort.draws_behind(chains.estimate, draws, log_odds)
        self.errors = accuracy.errors_at(
            log_odds, behind, self.table, chains.replicates(), chains.target
        )
        self.refuted = accuracy.refuted_sizes(
            counts,
            chains.hit_counts(),
            chains.replicate_log_evidence(),
            chains.tuning.log_known[: chains.reached],
            chains.atlas.log_totals[: chains.reached],
            self.tolerance,
        )
        posteriors = effort.posteriors(chains.estimate, log_odds)
        self.sound = bool((posteriors @ self.refuted).max() <= self.tolerance)
        self.supported = effort.supported_range(chains.estimate, draws, self.wanted)
        modes = posteriors.argmax(axis=1)
        visitors = (counts[:, modes.min() : modes.max() + 1] > 0).sum(axis=0)
        self.stuck = self.draws >= _DRAWS_TO_TRAVEL and visitors.min() < _FEWEST_VISITORS
        largest = int(np.flatnonzero(posteriors[-1] > _NEEDLESS)[-1])
        if self.fence is not None or counts[:, largest + 1 :].sum() > _STRAYING * counts.sum():
            self.fence = largest
        if self.guided_rounds is None:
            need = self.errors.growth(self.tolerance) * behind
            self.needs = log_odds, np.maximum(need / need.max(), _LEAST_NEED)

    def guide_if_stuck(self) -> bool:
        """From now on, lead the chains through the sizes if they do not get there alone."""
        if self.guided_rounds is not None or not self.stuck:
            return False
        # Where chains stick, more draws hardly lower the error, so they are not aimed at it.
        self.guided_rounds, self.needs = 0, (np.zeros(1), np.ones(1))
        self.chains.scatter(windows.centres(self.log_effort(), CHAINS))
        return True

    @property
    def covered(self) -> bool:
        return self.supported[0] <= self.wanted[0] and self.wanted[1] <= self.supported[1]

    @property
    def converged(self) -> bool:
        return self.covered and self.sound and bool(self.errors.growth(self.tolerance).max() <= 1)

    def until_accurate(self) -> None:
        chains = self.chains
        self.draw(_FIRST_ROUND, afresh=True)
        self.check()
        while not self.converged:
            affordable = int((chains.most_work - chains.work) / chains.draw_work)
            if affordable < self.draws / 10:
                return
            growth = max(
                1.1 * self.errors.growth(self.tolerance).max(), 2 - (self.covered and self.sound)
            )
            more = int(min((growth - 1) * self.draws, affordable))
            self.expected_work = chains.work + more * chains.draw_work
            if affordable > self.draws and self.guide_if_stuck():
                self.draw(self.draws, afresh=True)
            elif affordable > 2 * self.draws and not self.sound:  # with all that is known by now
                self.draw(2 * self.draws, afresh=True)
            elif more > 8 * self.draws:  # so small a part of the whole serves better as burn-in
                self.draw(3 * self.draws, afresh=True)
            else:
                self.draw(min(more, self.draws), afresh=False)
            self.check()

    def exactly(self, draws: int) -> None:
        self.expected_work = self.chains.work + 1.25 * draws * self.chains.draw_work
        for burn_in in draws // 16, draws * 3 // 16:
            if burn_in > _BURN_IN:
                self.draw(burn_in, afresh=True)
                self.check()
                self.guide_if_stuck()
        self.draw(draws, afresh=True)
        self.check()


def sample_with(engine: str, chains: Ensemble, options: RunOptions) -> Evidence:
    """Learn the size weights, then draw until ``options`` are met or the work limit is reached."""
    if options.draws is not None:
        checks.whole_number("draws", options.draws, 2 * CHAINS)
    run = _Run(chains, options)
    with progress_bar("Sampling", 1.0, show=options.progress) as run.advance:
        if options.draws is None:
            run.until_accurate()
        else:
            run.exactly(options.draws)
    chains.atlas.widen(effort.grid(chains.estimate, run.wanted))
    counts = chains.draw_counts()
    sample, replicates = chains.finish()
    effective = accuracy.effective_draws(run.table, replicates, counts)
    effective[np.flatnonzero(run.refuted)] = 0
    sampling = Sampling(
        replicates,
        run.draws,
        effective,
        run.supported,
        float(run.errors.inclusion.max()),
        run.tolerance,
        run.converged,
    )
    return Evidence(engine, run.table, sample=sample, sampling=sampling)
