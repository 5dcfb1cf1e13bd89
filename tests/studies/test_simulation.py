import joblib
import numpy as np
import pandas as pd
import pytest
from scipy.stats import spearmanr

import bmsbridge as bb
from bmsbridge.studies import simulation
from bmsbridge.studies.experiment import MEASURES, Method, search_notes, summarise
from tests.oracles import brute_force

SMALL = {"covariates": 5, "snr": 0.15, "engine": "native", "repetitions": 3, "progress": False}


def small_grid(**changes):
    return bb.studies.simulate_grid(**SMALL | {"generating_theta": [0.3, 0.8]} | changes)


@pytest.fixture(scope="module")
def serial():
    return small_grid(n_jobs=1)


def test_measures_agree_with_brute_force():
    method = Method("native", "BRIC", (0.05, 0.95), 0.5, 3, 100, None, 0)
    cell = simulation.Cell(method, k=6, snr=0.15, generating_theta=0.5, n=12)
    table = cell.table(1).to_numpy()
    y, x = table[:, 0], table[:, 1:]
    models = brute_force(x[:12], y[:12], g=36)
    predictions, observed = models.predict(x[12:]), y[12:]
    curves = (
        np.array([models.probabilities(t) for t in np.linspace(0.05, 0.95, 4001)]) @ predictions
    )
    low, high, point = curves.min(axis=0), curves.max(axis=0), curves[2000]
    centre, r, variance = (low + high) / 2, (high - low) / 2, y.var(ddof=1)

    def equation_6(middle, alpha):
        nearest = np.minimum((middle - r - observed) ** 2, (middle + r - observed) ** 2)
        return np.mean(alpha * r**2 + np.where(abs(observed - middle) < r, 0, nearest)) / variance

    expected = {
        "length": 2 * r.mean() / variance**0.5,
        "spearman": spearmanr(r, (observed - point) ** 2).statistic,
        "bma_error": np.mean((observed - point) ** 2) / variance,
        "central_error": np.mean((observed - centre) ** 2) / variance,
        "interval_error": equation_6(centre, 2 / 3),
        "interval_error_alpha_1": equation_6(centre, 1),
        "control_error": equation_6(point, 2 / 3),
        "distance": np.mean(abs(point - centre) / (2 * r)),
        "offset": np.mean((point - centre) / (2 * r)),
        "near_end": np.mean(abs(point - centre) > 0.9 * r),
        "outside": 0,
    }
    found = cell.run()[1]
    assert {name: found[name] for name in MEASURES} == pytest.approx(expected, abs=1e-6)


def test_agrees_with_an_independent_computation():
    independent = pd.DataFrame(
        [
            [0.38, 0.06, 0.245, 0.265, 0.19, 0.28],
            [0.17, 0.035, 0.161, 0.164, 0.125, 0.26],
            [0.076, 0.004, 0.145, 0.146, 0.126, 0.25],
        ],
        columns=["length", "spearman", "bma_error", "central_error", "interval_error", "distance"],
    )
    grid = bb.studies.simulate_grid(
        10, 0.15, 0.5, [2, 4, 10], engine="native", repetitions=150, n_jobs=1
    )
    found = summarise(grid).assign(length=lambda table: table["median_length"])
    found["length_se"] *= np.sqrt(np.pi / 2)  # of a median
    for name in independent:
        # Both rest on 150 repetitions, so the difference has √2 times the error of one.
        margin = 3 * np.sqrt(2) * found[f"{name}_se"]
        assert ((found[name] - independent[name]).abs() < margin).all(), name


def test_a_row_depends_on_its_setting_and_the_seed_alone(serial):
    part = serial.query("generating_theta == 0.8 and n == 15").reset_index(drop=True)
    longer = small_grid(generating_theta=0.8, multiples=3, repetitions=4)
    pd.testing.assert_frame_equal(longer.head(3), part, check_exact=True)
    other = small_grid(generating_theta=0.8, multiples=3, seed=1)
    assert pd.concat([serial, other])["length"].is_unique


def test_worker_processes_change_nothing(serial):
    pd.testing.assert_frame_equal(small_grid(n_jobs=2), serial, check_exact=True)


def test_a_dask_cluster_changes_nothing(serial):
    distributed = pytest.importorskip("distributed")
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            processes=False,
            host="127.0.0.1",
            protocol="tcp",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
        ) as cluster,
        distributed.Client(cluster) as client,
        joblib.parallel_config(backend="dask"),
    ):
        found = small_grid(n_jobs=-1)
        assert client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks) >= 20
    pd.testing.assert_frame_equal(found, serial, check_exact=True)


def test_a_killed_run_resumes_with_nothing_lost_or_repeated(serial, tmp_path, monkeypatch):
    run, started = simulation.Cell.run, []

    def watched(cell):
        started.append(cell)
        if len(started) == 8:  # what a kill would leave, with no chance to tidy up
            (tmp_path / "first").copy(tmp_path / "left")
            raise KeyboardInterrupt
        return run(cell)

    monkeypatch.setattr(simulation.Cell, "run", watched)
    with pytest.raises(KeyboardInterrupt):
        small_grid(checkpoint=tmp_path / "first", n_jobs=1)
    resumed = small_grid(checkpoint=tmp_path / "left", n_jobs=1)
    pd.testing.assert_frame_equal(resumed, serial, check_exact=True)
    assert len(started) == 8 + 20 - 7


def test_a_checkpoint_serves_only_its_own_settings(tmp_path):
    one = {"generating_theta": 0.5, "multiples": 2}
    small_grid(checkpoint=tmp_path, **one)
    (saved,) = tmp_path.iterdir()
    for change in [{"seed": 1}, {"g": "UIP"}, {"test_points": 20}, {"theta": (0.2, 0.8)}]:
        assert small_grid(checkpoint=tmp_path, **one, **change).equals(small_grid(**one, **change))
    saved.write_text("[{")
    with pytest.raises(ValueError, match="is damaged"):
        small_grid(checkpoint=tmp_path, **one)


def test_sampled_cells_state_their_monte_carlo_error():
    with pytest.warns(UserWarning, match="3 of 3 fits did not converge"):
        grid = small_grid(covariates=23, generating_theta=0.5, multiples=2)
    errors = simulation.monte_carlo_errors(grid).set_index("measure")
    assert not grid["exact"].any()
    assert 0 < errors.loc["length", "mc_error"] < 0.05 * grid["length"].mean()
    assert errors.loc["length", "repetition_sd"] == pytest.approx(grid["length"].std())
    assert "3 were sampled" in search_notes(grid)[-2]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"multiples": [2, 2]}, "each once"),
        ({"snr": []}, "at least one value"),
        ({"generating_theta": 0}, "generating_theta"),
        ({"theta": (0.6, 0.9)}, "bma_theta must be between 0.6 and 0.9"),
        ({"theta": (0.5, 0.5)}, "must be an interval"),
        ({"repetitions": 1}, "repetitions must be at least 3"),
        ({"g": "BRICK"}, "not a g-prior"),
        ({"n_jobs": 0}, "n_jobs"),
    ],
)
def test_bad_settings_are_refused(changes, message):
    with pytest.raises(ValueError, match=message):
        small_grid(**changes)
