"""Run chains until their pooled table is accurate."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from bmsbridge import checks
from bmsbridge.arrays import Floats
from bmsbridge.engines.sampling import accuracy, effort
from bmsbridge.engines.sampling.ensemble import CHAINS, Ensemble
from bmsbridge.evidence.problem import RunOptions
from bmsbridge.evidence.record import Evidence, Sampling
from bmsbridge.progress import progress_bar

_FIRST_DRAWS = 32 * CHAINS
_LEAST_NEED = 0.03
_MOST_CHECKED = 48  # values of θ at which errors are computed


@dataclass(eq=False)
class _Run:
    chains: Ensemble
    wanted: tuple[float, float]
    report: Callable[[], None]
    draws: int = 0  # since the last restart
    # How many draws each λ needs, relative to the neediest.
    needs: tuple[Floats, Floats] = field(default_factory=lambda: (np.zeros(1), np.ones(1)))
    history: list[tuple[float, float]] = field(default_factory=list)

    def log_effort(self) -> Floats:
        log_odds = effort.grid(self.chains.estimate, self.wanted)
        weights = np.interp(log_odds, *self.needs)
        return effort.log_effort(self.chains.estimate, log_odds, weights, self.chains.anchor)

    def draw(self, draws: int, *, afresh: bool) -> None:
        self.chains.steer(self.log_effort())
        if afresh:
            self.chains.restart()
            self.draws = 0
        self.chains.advance((draws + np.arange(CHAINS)) // CHAINS, self.report)
        self.draws += draws
        self.table = self.chains.pooled()

    def check(self) -> None:
        chains = self.chains
        log_odds = effort.grid(chains.estimate, self.wanted)
        log_odds = log_odds[np.linspace(0, len(log_odds) - 1, _MOST_CHECKED).astype(int)]
        log_odds = np.unique(log_odds)
        self.errors = accuracy.errors_at(
            log_odds, self.table, chains.replicates(), chains.problem.space
        )
        draws = accuracy.shared_draws(chains.draw_counts())
        self.supported = effort.supported_range(chains.estimate, draws, self.wanted)
        need = self.errors.worst**2 / effort.variances(chains.estimate, draws, log_odds)
        self.needs = log_odds, np.maximum(need / (need.max() + 1e-300), _LEAST_NEED)
        self.history.append((self.draws, self.errors.inclusion.max()))

    @property
    def covered(self) -> bool:
        return self.supported[0] <= self.wanted[0] and self.wanted[1] <= self.supported[1]

    def meets(self, tolerance: float) -> bool:
        return self.covered and bool(self.errors.worst.max() <= tolerance)

    def until_accurate(self, tolerance: float) -> None:
        chains = self.chains
        self.draw(4 * self.draws, afresh=True)
        self.check()
        while not self.meets(tolerance):
            affordable = int((chains.most_work - chains.work) / chains.draw_work)
            if affordable < self.draws / 10:
                return
            growth = max(1.1 * (self.errors.worst.max() / tolerance) ** 2, 2 - self.covered)
            more = min(int((growth - 1) * self.draws), affordable)
            # While they are a small part of the whole, the draws so far serve as burn-in.
            afresh = more > 6 * self.draws
            self.draw(min(more, (3 if afresh else 1) * self.draws), afresh=afresh)
            self.check()


def sample_with(engine: str, chains: Ensemble, options: RunOptions) -> Evidence:
    """Learn the size weights, then draw until ``options`` are met or the work limit is reached."""
    tolerance = chains.default_tolerance if options.tolerance is None else options.tolerance
    if options.draws is not None:
        checks.whole_number("draws", options.draws, 2 * CHAINS)
    with progress_bar("Sampling", 1.0, show=options.progress) as advance:
        run = _Run(chains, options.theta_range, lambda: advance(0))
        chains.survey(run.report)
        chains.scatter(run.log_effort())
        run.draw(_FIRST_DRAWS, afresh=True)
        if options.draws is None:
            run.until_accurate(tolerance)
        else:
            if options.draws > 16 * _FIRST_DRAWS:
                run.draw(options.draws // 8, afresh=True)
            run.draw(options.draws, afresh=True)
            run.check()
    replicates = tuple(chains.replicates())
    sampling = Sampling(
        replicates,
        run.draws,
        accuracy.effective_draws(run.table, replicates, chains.draw_counts()),
        run.supported,
        float(run.errors.inclusion.max()),
        tolerance,
        run.meets(tolerance),
    )
    return Evidence(engine, run.table, sample=chains.sample(), sampling=sampling)
