import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import bmsbridge as bb
from bmsbridge import price
from bmsbridge.price.replication import rates, truths


def test_the_talks_example():
    assert price.three_way_sizes(1000, 1200) == (555, 278, 167)


@given(st.integers(100, 10**9), st.floats(1.02, 20))
def test_sizes_sum_to_n_and_follow_eq_12(n, factor):
    sizes = price.three_way_sizes(n, n * factor)
    assert sum(sizes) == n
    assert sizes == pytest.approx((2 * n / factor / 3, n / factor / 3, n - n / factor), abs=1)


@pytest.mark.parametrize(
    ("n_bnp", "message"),
    [(179, "no price"), (200, "no price"), (200.1, "under one"), (29_000, "holds back 199")],
)
def test_empty_subsets_are_explained(n_bnp, message):
    with pytest.raises(ValueError, match=message):
        price.three_way_sizes(200, n_bnp)


@pytest.mark.parametrize(
    ("scale", "n_bnp", "words"),
    [
        ("area", 29_000, "too few"),
        ("max_width", 54_000, "too few"),
        ("mean_width", 179, "no price"),
    ],
)
def test_n_bnp_from_the_talks_tables(scale, n_bnp, words):
    found = price.data_equivalence(rates.STATED, scale, 200)
    assert found.n_bnp == pytest.approx(n_bnp, rel=0.02)
    assert found.extrapolated and found.sizes is None and words in found.explanation


def test_n_bnp_from_exact_power_laws():
    n = np.array([500, 1000, 2000])
    curves = pd.DataFrame({"n": np.r_[n, n], "model": np.repeat(["line", "forest"], 3)})
    names = {"parametric": "line", "nonparametric": "forest"}
    found = price.data_equivalence(curves.assign(e=np.r_[n, n / 1.2] ** -0.5), "e", 1000, **names)
    assert (found.sizes, found.extrapolated) == ((555, 278, 167), False)
    flat = price.data_equivalence(curves.assign(e=np.r_[n**-0.5, 1, 1, 1]), "e", **names)
    assert flat.n_bnp == np.inf and "does not fall" in repr(flat)
    with pytest.raises(ValueError, match="Choose from 'e'"):
        price.data_equivalence(curves.assign(e=1), "area", **names)


@pytest.mark.long
def test_n_bnp_is_steady_and_each_seeds_interval_holds_the_others():
    y = bb.datasets.load("epil").groupby("subject")["y"].sum()
    curves = [price.learning_curves(y, seed=seed, draws=300) for seed in range(2)]
    for scale in ("mean_width", "predictive_width", "area", "max_width"):
        one, other = (price.data_equivalence(each, scale) for each in curves)
        assert one.lower < other.n_bnp < one.upper and other.lower < one.n_bnp < other.upper
        if scale == "mean_width":
            assert one.n_bnp == pytest.approx(other.n_bnp, rel=0.25)
            assert one.sizes is other.sizes is None


def power_laws(n, price_factor, noise, rng):
    n = np.array(n)
    e = np.r_[n, n / price_factor] ** -0.5 * np.exp(noise * rng.standard_normal(2 * n.size))
    return pd.DataFrame({"n": np.r_[n, n], "model": np.repeat(["prep", "mixture"], n.size), "e": e})


@pytest.mark.parametrize("noise", [0.05, 0.4])
def test_the_interval_for_n_bnp_holds_the_truth(noise):
    rng = np.random.default_rng(0)
    curves = [power_laws([100, 200, 400, 800], 3, noise, rng) for _ in range(150)]
    found = [price.data_equivalence(each, "e") for each in curves]
    assert all(each.lower <= each.n_bnp <= each.upper for each in found)
    assert np.mean([each.lower < 2400 < each.upper for each in found]) >= 0.9


@pytest.mark.parametrize(
    ("n", "factor", "noise", "words"),
    [
        ([200, 400, 800] * 5, 1.1, 0.1, "may be no price"),
        ([400, 800], 2, 0, "may be no price"),
        ([200, 400, 800] * 5, 6, 0.15, "too wide"),
        ([10, 20, 40], 2, 0, "subset of only 7"),
    ],
)
def test_no_split_is_recommended_without_support(n, factor, noise, words):
    found = price.data_equivalence(power_laws(n, factor, noise, np.random.default_rng(0)), "e")
    assert found.sizes is None and words in found.explanation


def test_learning_curves_show_preps_square_root_law():
    y = truths.NORMAL.counts(800, np.random.default_rng(0))
    curves = price.learning_curves(y, repeats=2, chains=2, draws=200)
    assert curves.groupby("n").size().to_dict() == {100: 4, 200: 4, 400: 4, 800: 4}
    found = price.data_equivalence(curves, "area")
    assert found.parametric_rate == pytest.approx(-0.5, abs=0.08)
    assert found.n_bnp > 8000 and found.extrapolated


def normal(y):
    return stats.norm(y.mean(), y.std())


def test_the_procedure_never_reaches_the_third_subset():
    data = pd.DataFrame({"x": np.arange(40.0), "y": np.arange(40.0)}, index=["same"] * 40)
    seen, asked = [], []

    def fit(rows):
        seen.append(set(rows.y))
        return lambda new: asked.append(new) or stats.norm(new.x)

    def procedure(modelling, validation):
        seen.extend([set(modelling.y), set(validation.y)])
        modelling["y"] = -1.0
        return fit

    result = price.three_way_cv(data, procedure, "y", sizes=(20, 12, 8))
    subsets = [set(data.y[result.subsets[0] == number]) for number in (1, 2, 3)]
    assert [len(subset) for subset in subsets] == [20, 12, 8]
    assert seen == [subsets[0], subsets[1], subsets[0] | subsets[1]]
    assert list(asked[0].columns) == ["x"]
    assert set(result.calibration.rows.observed) == subsets[2]


def test_randomised_pit_is_uniform_where_intervals_overcover():
    y = np.random.default_rng(0).poisson(0.7, 5000)
    right, wrong = (price.calibrate(stats.poisson(rate), y) for rate in (0.7, 0.85))
    assert stats.kstest(right.rows.pit, "uniform").pvalue > 0.01
    assert stats.kstest(wrong.rows.pit, "uniform").pvalue < 1e-6
    assert right.coverage.coverage[0.5] == np.mean(y <= 1)
    assert right.coverage.pit_coverage[0.5] == pytest.approx(0.5, abs=0.02)
    assert right.pit_histogram(5).to_numpy() == pytest.approx(0.2, abs=0.02)


def test_validation_rejects_the_poisson_for_overdispersed_counts():
    y = truths.NORMAL.counts(600, np.random.default_rng(0))
    fitters = [lambda y, m=m: price.fit_counts(y, m, draws=500) for m in ("poisson", "prep")]
    chosen = price.three_way_cv(y, price.best_of(*fitters), repeats=3)
    assert [model.model for model in chosen.models] == ["prep"] * 3
    assert chosen.calibration.coverage.pit_coverage[0.9] == pytest.approx(0.9, abs=0.05)
    poisson = price.three_way_cv(y, price.best_of(fitters[0]), repeats=3)
    assert "short of the level at 0.5, 0.8, 0.9, 0.95" in repr(poisson)
    pd.testing.assert_frame_equal(poisson.subsets, chosen.subsets)


def test_repeats_do_not_count_an_observation_twice():
    y = np.random.default_rng(0).normal(size=40)
    result = price.three_way_cv(y, price.best_of(normal), repeats=60, levels=0.5)
    assert result.calibration.coverage.standard_error[0.5] >= 0.5 / np.sqrt(40)
    each = [repeat.coverage.coverage[0.5] for repeat in result.by_repeat]
    assert result.calibration.coverage.coverage[0.5] == pytest.approx(np.mean(each))


def test_model_average_is_the_mixture():
    normals = price.ModelAverage((stats.norm(0, 1), stats.norm(3, 2)))
    ends = normals.predict_interval(level=0.8).iloc[0]
    assert (stats.norm.cdf(ends) + stats.norm.cdf(ends, 3, 2)) / 2 == pytest.approx([0.1, 0.9])
    expected = (stats.norm.sf(1) + stats.norm.sf(1, 3, 2)) / 2
    assert normals.exceedance(value=1).probability[0] == pytest.approx(expected)
    counts = price.ModelAverage((stats.poisson(2), stats.poisson(30)))
    pmf = stats.poisson.pmf(np.arange(99)[:, None], [2, 30]).mean(axis=1)
    assert (
        counts.predict_interval().iloc[0].tolist()
        == pmf.cumsum().searchsorted([0.05, 0.95]).tolist()
    )
    assert price.calibrate(counts, [4]).log_score == pytest.approx(np.log(pmf[4]))


def test_regressions_are_calibrated_through_their_own_intervals():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(48, 4)), columns=list("abcy"))
    data["y"] += 0.5 * data.a
    results = {
        name: price.three_way_cv(
            data,
            price.best_of(
                lambda rows, name=name: getattr(bb.fit(rows, "y", engine="native"), name)()
            ),
            "y",
            levels=[0.8],
            repeats=2,
        )
        for name in ("best", "bma", "cma")
    }
    table = pd.concat({name: r.calibration.coverage for name, r in results.items()}).droplevel(1)
    assert table.coverage[:2].tolist() == table.pit_coverage[:2].tolist()
    assert table.mean_width["cma"] > table.mean_width["bma"] and np.isnan(table.pit_coverage["cma"])
    inner, outer = (results[name].combined.predict_interval(data[:3]) for name in ("bma", "cma"))
    assert (outer.lower < inner.lower).all() and (inner.upper < outer.upper).all()
    with pytest.raises(ValueError, match="predicts 'y'"):
        price.calibrate(results["bma"].models[0], data, "a")


@pytest.mark.parametrize("family", ["poisson", "binomial"])
def test_presence_and_counts_get_a_randomised_pit(family):
    rng = np.random.default_rng(0)
    x = rng.normal(size=1200)
    y = rng.poisson(np.exp(x / 2 - 0.5))
    if family == "binomial":
        y = np.where(rng.logistic(size=x.size) < x, "present", "absent")
    data = pd.DataFrame({"x": x, "y": y})
    fit, rest = bb.fit(data[:600], "y", family=family), data[600:]
    found = price.calibrate(fit.bma(), rest, "y", levels=0.5)
    assert stats.kstest(found.rows.pit, "uniform").pvalue > 0.01
    assert found.log_score == pytest.approx(fit.bma().log_score(rest)["log_score"].mean())
    twice = price.ModelAverage((fit.cma(), fit.cma()))
    alone, mixed = (
        price.calibrate(each, rest[:40], "y", levels=0.5) for each in (fit.cma(), twice)
    )
    pd.testing.assert_frame_equal(alone.coverage, mixed.coverage)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sizes": (5, 5, 5)}, "sum to"),
        ({"sizes": (10, 10, 0)}, "at least 1"),
        ({"levels": [90]}, "between 0 and 1"),
        ({"procedure": lambda modelling, validation: normal(modelling)}, "return a function"),
        ({"procedure": price.best_of(np.mean)}, "predictive distributions"),
        ({"procedure": price.best_of(lambda y: stats.poisson(1))}, "fractional"),
        ({"data": pd.DataFrame({"y": range(9)})}, "name its response"),
        (
            {"data": {"y": range(9)}, "response": "y", "procedure": price.best_of(normal, normal)},
            "best_of needs response",
        ),
        ({"data": pd.DataFrame({"y": [1, None] * 5}), "response": "y"}, "missing"),
    ],
)
def test_mistakes_are_refused(options, message):
    arguments = {"data": np.arange(20) + 0.5, "procedure": price.best_of(normal)} | options
    with pytest.raises((ValueError, TypeError), match=message):
        price.three_way_cv(**arguments)
