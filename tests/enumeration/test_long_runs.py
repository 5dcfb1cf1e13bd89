import _thread
import dataclasses
import itertools
import logging
import os
import signal
import threading

import distributed
import joblib
import numpy as np
import pytest

from bmsbridge import progress
from bmsbridge.engines.enumeration import is_quick, plan, schedule, workspace
from bmsbridge.engines.enumeration import run as runner
from bmsbridge.engines.enumeration.prefixes import census
from bmsbridge.families.gaussian.g import resolve_g
from tests.enumeration.cases import arrays, assert_identical, run
from tests.oracles import problem_of

PROBLEM = problem_of(*arrays(40, 21, correlation=0.3))
SHARDS = 16


@pytest.fixture(scope="module", autouse=True)
def many_shards():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(plan, "MOST_SUFFIX_TERMS", 10)
        patch.setattr(plan, "_MOST_SHARD_BYTES", 21 * 2**11 // SHARDS)
        yield


@pytest.fixture(scope="module")
def expected(many_shards):
    return run(PROBLEM)


@pytest.fixture
def started(monkeypatch):
    """The numbers of the shards that have run."""
    numbers, run_shard = [], schedule.run_shard

    def counted(job, number, prefixes):
        numbers.append(number)
        return run_shard(job, number, prefixes)

    monkeypatch.setattr(schedule, "run_shard", counted)
    return numbers


def after_shard(patch, count, action):
    """Run ``action`` in the main thread once ``count`` shards have been added up."""
    calls, plus = itertools.count(), schedule.Totals.plus

    def watched(earlier, later):
        if next(calls) == count:
            action()
        return plus(earlier, later)

    patch.setattr(schedule.Totals, "plus", watched)


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_ctrl_c_leaves_a_checkpoint_that_resumes(n_jobs, expected, started, tmp_path):
    path = tmp_path / "run.checkpoint"
    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        after_shard(patch, 5, _thread.interrupt_main)
        run(PROBLEM, checkpoint=path, n_jobs=n_jobs)
    for thread in threading.enumerate():
        if "(worker)" in thread.name:
            thread.join(1)
    started.clear()
    assert_identical(run(PROBLEM, checkpoint=path), expected)
    assert started == list(range(5, SHARDS))
    started.clear()
    assert_identical(run(PROBLEM, checkpoint=path), expected)
    assert not started
    assert list(tmp_path.iterdir()) == [path]


def test_a_run_that_is_killed_resumes_from_its_last_save(expected, started, tmp_path):
    path, copy = tmp_path / "run", tmp_path / "as it was"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(schedule, "SECONDS_BETWEEN_SAVES", -1)
        after_shard(patch, 3, lambda: copy.write_bytes(path.read_bytes()))
        run(PROBLEM, checkpoint=path)
    started.clear()
    assert_identical(run(PROBLEM, checkpoint=copy), expected)
    assert started[0] == 3


def test_a_checkpoint_of_another_run_is_refused_and_kept(tmp_path):
    path = tmp_path / "run"
    run(PROBLEM, checkpoint=path)
    saved = path.read_bytes()
    x, y = arrays(40, 21, correlation=0.3)
    y[0] += 1e-6
    for problem, seed in [
        (problem_of(x, y), 0),
        (problem_of(x[:, :5], y), 0),
        (dataclasses.replace(PROBLEM, g=resolve_g(41, 40, 21)), 0),
        (dataclasses.replace(PROBLEM, space=dataclasses.replace(PROBLEM.space, dilution=1e-3)), 0),
        (PROBLEM, 1),
    ]:
        with pytest.raises(ValueError, match="other data, another prior or another seed"):
            run(problem, checkpoint=path, seed=seed)
    assert path.read_bytes() == saved


def test_other_files_are_never_overwritten(tmp_path):
    problem, path = problem_of(*arrays(30, 6)), tmp_path / "file.npz"
    run(problem, checkpoint=path)
    sound = path.read_bytes()
    flipped = bytearray(sound)
    flipped[sound.index(problem.space.factor.tobytes()) + 3] ^= 1
    np.savez(path, results=np.arange(3))
    for content in [b"", b"y,x\n1,2\n", sound[:-40], bytes(flipped), path.read_bytes()]:
        path.write_bytes(content)
        with pytest.raises(ValueError, match="damaged, or is not a checkpoint"):
            run(problem, checkpoint=path)
        assert path.read_bytes() == content


def test_a_checkpoint_path_that_cannot_work_fails_before_any_work(started, tmp_path):
    with pytest.raises(FileNotFoundError, match="folder does not exist"):
        run(PROBLEM, checkpoint=tmp_path / "missing" / "run")
    with pytest.raises(ValueError, match="not an ordinary file"):
        run(PROBLEM, checkpoint=tmp_path)
    assert not started


def test_progress_shows_the_time_left(monkeypatch, capsys):
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 1e-9)
    monkeypatch.setattr(progress, "_SECONDS_BETWEEN_LOG_LINES", 0)
    run(PROBLEM, progress=True)
    lines = capsys.readouterr().err.splitlines()
    assert len(lines) == SHARDS
    assert lines[-1] == "Enumerating: 100%, 00:00 left"
    run(PROBLEM, progress=False)
    assert not capsys.readouterr().err


@pytest.mark.long
def test_a_dask_cluster_that_loses_a_worker_gives_the_same_answer(expected, tmp_path):
    lost = tmp_path / "a worker was lost"

    def die_once_at_shard_five():
        from bmsbridge.engines.enumeration import schedule

        def fragile(job, number, prefixes, run_shard=schedule.run_shard):
            if number == 5 and not lost.exists():
                lost.touch()
                os.kill(os.getpid(), signal.SIGKILL)
            return run_shard(job, number, prefixes)

        schedule.run_shard = fragile

    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            silence_logs=logging.CRITICAL,
        ) as cluster,
        distributed.Client(cluster) as client,
        joblib.parallel_config(backend="dask"),
    ):
        client.run(die_once_at_shard_five)
        assert_identical(run(PROBLEM, n_jobs=-1), expected)
    assert lost.exists()


def test_a_run_of_days_is_refused_unless_forced(monkeypatch):
    for terms, unit in [(46, "days"), (1100, "years")]:
        with pytest.raises(ValueError, match=rf"\d {unit} on 1 core.*search='sample'.*force=True"):
            run(problem_of(*arrays(terms + 20, terms)))
    monkeypatch.setattr(runner, "_DAY", 1e-6)
    assert run(PROBLEM, force=True).sample is not None


def interactions(mains):
    pairs = list(itertools.combinations(range(mains), 2))
    requires = np.zeros((mains + len(pairs),) * 2, dtype=bool)
    for term, pair in enumerate(pairs, mains):
        requires[term, pair] = True
    return requires


@pytest.mark.parametrize(
    ("rows", "terms", "rules", "quick"),
    [
        (72, 30, {}, True),
        (72, 30, {"g": "ZS"}, True),
        (30, 30, {}, True),
        (72, 35, {}, False),
        (8, 60, {}, True),
        (20, 60, {}, False),
        (300, 200, {"max_size": 3}, True),
        (300, 200, {"max_size": 5}, False),
        (72, 36, {"requires": interactions(8)}, True),
        (72, 45, {"requires": interactions(9)}, False),
    ],
)
def test_quick_counts_the_legal_models(rows, terms, rules, quick, monkeypatch):
    monkeypatch.setattr(plan, "MOST_SUFFIX_TERMS", workspace.MOST_SUFFIX_TERMS)
    assert is_quick(problem_of(*arrays(rows, terms), **rules)) == quick


def test_quick_counts_the_models_that_must_be_solved_alone():
    x, y = arrays(20, 28)
    assert is_quick(problem_of(x, y))
    x[:, -1] = x[:, -2] + 1e-6 * x[:, -1]
    assert not is_quick(problem_of(x, y))


def test_the_count_under_heredity_is_near_the_truth():
    space = problem_of(*arrays(72, 21), requires=interactions(6)).space
    assert census(space, 21)[0].sum() == pytest.approx(len(space.all_models()), rel=0.25)
