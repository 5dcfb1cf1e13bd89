"""BMS's own sampler as the source of draws."""

from collections.abc import Callable

import numpy as np

from bmsbridge import bridge
from bmsbridge.arrays import Integers
from bmsbridge.engines import bms
from bmsbridge.engines.sampling import moves
from bmsbridge.engines.sampling.ensemble import Ensemble
from bmsbridge.evidence.problem import Problem, RunOptions
from bmsbridge.priors.g import CONSTANT

STEPS_A_DRAW = 8
_STEP_WORK = 5e4
_LONGEST_CALL = 2048  # draws; progress is reported between calls
_SMALLEST_G = 1e-30  # BMS divides by g


class BmsEnsemble(Ensemble):
    """BMS makes every move that leads to a draw, under size priors from the native survey."""

    default_tolerance = 0.02
    most_work = 1e11

    def __init__(self, problem: Problem, options: RunOptions) -> None:
        if problem.g.kind != CONSTANT:
            raise ValueError(
                f"BMS's sampler does not draw from the right posterior under g={problem.g.name!r}. "
                "Use engine=\"native\", or a constant g such as 'UIP'."
            )
        if reason := bms.obstacle(problem):
            raise ValueError(f'BMS cannot fit this accurately: {reason}. Use engine="native".')
        super().__init__(problem, options)

    def advance(self, draws: Integers, report: Callable[[], None]) -> None:
        space, g = self.problem.space, max(self.problem.g.value, _SMALLEST_G)
        log_prior = np.full(space.n_terms + 1, -np.inf)
        log_prior[: len(self.log_evidence)] = self.guide.size_log_weights
        self.draw_work = STEPS_A_DRAW * _STEP_WORK
        for chain, tally, total in zip(self.chains, self.tallies, draws.tolist(), strict=True):
            for done in range(0, total, _LONGEST_CALL):
                steps = STEPS_A_DRAW * min(total - done, _LONGEST_CALL)
                seed = int(self.rng.integers(2**31 - 1))
                visited = bridge.run_chain(space, g, log_prior, chain.included, steps, seed)
                drawn = visited[STEPS_A_DRAW - 1 :: STEPS_A_DRAW].copy()
                moves.follow(self.target, self.guide, chain, tally, drawn)
                chain.now["work"] += steps * _STEP_WORK
                report()
