"""Short chains under a prior that gives each term its own θ.

They run on a linear regression, for which a step is quick. For other families that is a stand-in.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bmsbridge.arrays import Flags, Floats, expit, normalised
from bmsbridge.engines.choice import engines_of
from bmsbridge.engines.sampling.atlas import Atlas
from bmsbridge.engines.sampling.chain import Chain
from bmsbridge.engines.sampling.gaussian.target import GaussianTarget
from bmsbridge.engines.sampling.walker import (
    Walker,
    make_move,
    move_to,
    new_walkers,
    uniform,
    weigh_flip,
    weigh_move,
)
from bmsbridge.engines.search import Search
from bmsbridge.engines.stand_in import StandIn
from bmsbridge.evidence.models import ModelFits
from bmsbridge.families.gaussian.problem import fit_models
from bmsbridge.jit import kernel

_BURN_IN = 24
_TUNING_MODELS = 8, 24  # in each round
_STARTS = 32  # of each size


@kernel(_nrt=False)
def _roam(
    chain: Chain, walker: Walker, moves: Flags, log_odds: Floats,
    included: Flags, means: Floats, chances: Floats, unused: Floats,
) -> None:  # fmt: skip
    """Sweep from ``included[0]``, filling a row a sweep, and summing the (2, k) ``chances``."""
    now, move, terms = walker.now[0], walker.move, len(log_odds)
    move_to(chain, walker, included[0])
    for sweep in range(-_BURN_IN, len(included)):
        for term in range(terms):
            inside = int(walker.included[term])
            gain = weigh_flip(chain, walker, term) - now.log_weight
            odds = math.exp(min(gain + (1 - 2 * inside) * log_odds[term], 700.0))
            if sweep >= 0:  # the chances vary far less than the draws
                chances[inside, term] += odds / (1 + odds)
                chances[1 - inside, term] += 1 / (1 + odds)
            if uniform(walker.now) * (1 + odds) < odds:
                move[0] = term
                make_move(chain, walker, move[:1])
        for _ in range(1 + terms // 6):
            row, count, gain = int(uniform(walker.now) * len(moves)), 0, -now.log_weight
            for dropping in (True, False):
                for term in range(terms):
                    if moves[row, term] and walker.included[term] == dropping:
                        move[count], count = term, count + 1
                        gain += -log_odds[term] if dropping else log_odds[term]
            gain += weigh_move(chain, walker, move[:count])[0]
            if uniform(walker.now) < math.exp(min(gain, 0.0)):
                make_move(chain, walker, move[:count])
        if sweep >= 0:
            chain.describe(walker.moments, unused)
            for term in range(terms):
                included[sweep, term] = walker.included[term]
            for column in range(means.shape[1]):
                means[sweep, column] = walker.moments[0, column]


class Run(NamedTuple):
    included: Flags  # (sweeps, k)
    means: Floats  # (sweeps, p): of the coefficients, in the family's units
    chances: Floats  # (2, k): that each term is in, and that it is out


class Terrain:
    """A problem, with models to start from and sets of terms that are worth flipping together."""

    def __init__(self, stand_in: StandIn, seed: int) -> None:
        problem, units, self.truly = stand_in
        self.problem, self.seed, self.exact = problem, seed, units is None
        self.units = 1.0 if units is None else units
        self.target, rng = GaussianTarget(problem), np.random.default_rng(seed)
        walker = new_walkers(problem.space, 1, rng)[0]
        atlas = Atlas(self.target, self.target.new_chain(walker.work), walker)
        atlas.explore(rng)
        self.known = np.vstack([shelf.models[:_STARTS] for shelf in atlas.shelves]).astype(float)
        self.log_weights = np.hstack([shelf.log_weights[:_STARTS] for shelf in atlas.shelves])
        guide, single = atlas.guide(np.zeros(len(atlas.shelves))), np.eye(len(walker.keys)) > 0
        self.moves = np.vstack([single[guide.pairs].any(axis=1), guide.leaps != 0, single[:1]])

    @classmethod
    def of(cls, search: Search, log_odds: Floats, *, data: bool = True) -> Terrain:
        """As like the search's family as can be, where the prior has these ``log_odds``."""
        family = search.family if data else search.family.without_data()

        def leaders() -> tuple[ModelFits, Floats]:
            models = search.leading_models(16)
            return models, models.log_weight + models.included @ log_odds

        return cls(engines_of(family).stand_in(family, leaders), search.request.options.seed)

    def fit(self, included: Flags) -> ModelFits:
        fits = fit_models(self.problem, included)
        return replace(fits, mean=fits.mean * self.units)


class Roamer:
    """One chain, whose random numbers follow from the terrain's seed and from ``name``."""

    def __init__(self, terrain: Terrain, *name: int) -> None:
        self.terrain, self.rng = terrain, np.random.default_rng([terrain.seed, *name])
        self._walker = new_walkers(terrain.problem.space, 1, self.rng)[0]
        self._chain = terrain.target.new_chain(self._walker.work)

    def run(self, log_odds: Floats, sweeps: int) -> Run:
        terrain, space = self.terrain, self.terrain.problem.space
        included = np.empty((sweeps, space.n_terms), dtype=bool)
        means, chances = np.empty((sweeps, space.n_columns)), np.zeros((2, space.n_terms))
        weights = normalised(terrain.log_weights + terrain.known @ log_odds).cumsum()
        included[0] = terrain.known[np.searchsorted(weights, self.rng.random() * weights[-1])]
        own = self._chain, self._walker, terrain.moves
        _roam(*own, log_odds, included, means, chances, np.zeros(1))
        return Run(
            included,
            np.where(space.columns_of(included), means * terrain.units, 0),
            chances / sweeps,
        )

    def tuned(self, log_odds: Floats) -> tuple[Floats, Floats]:
        """What to add to the log odds to give each term its true chances, and those chances.

        Both come from the neighbours of a few draws. The terrain must be a rough one.
        """
        terrain, terms = self.terrain, len(log_odds)
        assert terrain.truly is not None
        tilt, flips = np.zeros(terms), np.eye(terms + 1, terms, dtype=bool)
        for count in _TUNING_MODELS:
            drawn = self.run(log_odds + tilt, 16 * count).included[::16]
            near = (drawn[:, None] ^ flips).reshape(-1, terms)
            logs, legal = np.full((2, len(near)), -np.inf), terrain.problem.space.allows(near)
            logs[0, legal] = terrain.fit(near[legal]).log_weight + near[legal] @ tilt
            legal &= logs[0] > -np.inf
            logs[1, legal] = terrain.truly(near[legal]).log_weight
            logs = (logs + near @ log_odds).reshape(2, count, -1)
            gains = (logs[..., :-1] - logs[..., -1:]).clip(-700, 700) * np.where(drawn, -1, 1)
            rough, true = expit(np.stack([gains, -gains], axis=1)).mean(axis=2)
            tilt += np.subtract(*(np.log(true) - np.log(rough)))
        return tilt, true
