"""Posteriors whose modes lie far apart, where chains can agree on the wrong answer."""

import numpy as np
import pytest
from scipy.special import expit

from benchmarks.hard_tables import KINDS, LIMIT, hard_table, trial
from bmsbridge.engines.options import RunOptions
from bmsbridge.engines.sampling import sample_models
from bmsbridge.engines.sampling.accuracy import refuted_sizes
from bmsbridge.engines.sampling.atlas import Atlas
from bmsbridge.engines.sampling.effort import posteriors
from bmsbridge.families.gaussian.problem import fit_models
from tests.oracles import problem_of
from tests.sampling.test_against_exact import data, exact_table

LOG_ODDS = np.linspace(-3, 3, 61)


def curves(table):
    return posteriors(table.log_evidence, LOG_ODDS) @ table.inclusion


def rivals(**rules):
    """The first 4 columns sum nearly to the signal, and the next 10 exactly. Fewer say nothing."""
    rng = np.random.default_rng(0)
    signal, x = rng.normal(size=400), 30 * rng.normal(size=(400, 16))
    for block, total in (x[:, :4], signal + 0.12 * rng.normal(size=400)), (x[:, 4:14], signal):
        block += (total - block.sum(axis=1))[:, None] / block.shape[1]
    return problem_of(x, signal + 0.3 * rng.normal(size=400), **rules)


@pytest.mark.parametrize("seed", range(len(KINDS)), ids=KINDS)
@pytest.mark.long
def test_default_runs_are_right_where_rival_models_trade_places(seed):
    result = trial(hard_table(seed, most_terms=20)[1])
    assert result["swing"] > 0.5
    assert result["converged"]
    assert result["error"] < LIMIT


@pytest.mark.long
def test_bms_chains_are_right_by_default_where_rival_models_trade_places():
    result = trial(hard_table(KINDS.index("only together"), most_terms=20)[1], engine="bms")
    assert result["converged"]
    assert result["error"] < LIMIT


def test_leaps_obey_heredity():
    requires = np.zeros((16, 16), dtype=bool)
    requires[[3, 13, 14, 15], [2, 12, 0, 4]] = True
    problem = rivals(requires=requires)
    evidence, exact = sample_models(problem, RunOptions()), curves(exact_table(problem))
    assert np.ptp(exact[:, 0]) > 0.5
    assert problem.space.allows(evidence.sample.included).all()
    np.testing.assert_allclose(curves(evidence.table), exact, atol=LIMIT)


@pytest.fixture
def mode_found_late(monkeypatch):
    """The smaller rival stays unknown until the survey, the burn-in and one round are over."""
    insert, leaps, learn, rounds = Atlas._insert, Atlas._leaps, Atlas.learn, []

    def insert_the_rest(atlas, size, models, *parts):
        seen = (len(rounds) >= 3) | ~models[:, :4].all(axis=1) | models[:, 4:14].all(axis=1)
        insert(atlas, size, *(part[seen] for part in (models, *parts)))

    def learn_and_count(atlas, *models):
        rounds.append(models)
        learn(atlas, *models)
        atlas.explore(np.random.default_rng(0))

    monkeypatch.setattr(Atlas, "_insert", insert_the_rest)
    monkeypatch.setattr(Atlas, "_leaps", lambda atlas: leaps(atlas)[: 99 * (len(rounds) >= 3)])
    monkeypatch.setattr(Atlas, "learn", learn_and_count)


def test_a_mode_that_the_chains_missed_refutes_the_run(mode_found_late):
    problem = rivals()
    evidence = sample_models(problem, RunOptions(draws=4000))
    assert np.abs(curves(evidence.table) - curves(exact_table(problem))).max() > 0.5
    assert not evidence.sampling.converged
    assert evidence.sampling.effective_draws[4] == 0 < evidence.sampling.effective_draws[15]


def test_a_refuted_run_starts_afresh_and_ends_right(mode_found_late):
    problem = rivals()
    evidence = sample_models(problem, RunOptions())
    assert evidence.sampling.converged
    np.testing.assert_allclose(curves(evidence.table), curves(exact_table(problem)), atol=LIMIT)


def test_known_models_must_come_up_as_often_as_their_weights_say():
    draws = np.full((32, 4), 1000)
    hits = np.random.default_rng(0).binomial(draws, [0.5, 0.4, 1, 0.002])
    log_known = np.log([0.5, 0.5, 1.2, 0.02])  # as shares of L_j
    refuted = refuted_sizes(draws, hits, np.zeros((32, 4)), log_known, log_known, 0.0025)
    assert refuted.tolist() == [False, True, True, True]


def test_the_listed_models_are_the_leading_ones_and_have_their_probabilities():
    problem = problem_of(*data(200, 16, correlation=0.7))
    evidence = sample_models(problem, RunOptions())
    everything = fit_models(problem, problem.space.all_models())
    listed = fit_models(problem, evidence.sample.best)
    for log_odds in LOG_ODDS[::10]:
        weights = [one.log_weight + log_odds * one.size for one in (listed, everything)]
        found, right = (np.sort(one)[-500:] for one in weights)
        found -= np.logaddexp.reduce(evidence.table.log_evidence + log_odds * np.arange(17))
        right -= np.logaddexp.reduce(weights[1])
        np.testing.assert_allclose(found, right, atol=0.02, err_msg=f"θ = {expit(log_odds)}")
