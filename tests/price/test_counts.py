import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import special, stats

from bmsbridge import price
from bmsbridge.price.counts import chains
from bmsbridge.price.counts.fit import count_notes
from bmsbridge.price.replication import rates, truths

MODELS = ["poisson", "prep", "mixture"]
Y = pd.Series(truths.NORMAL.counts(200, np.random.default_rng(0)), np.arange(200)[::-1] + 5)


@pytest.fixture(scope="module")
def fits():
    return {model: price.fit_counts(Y, model, draws=1000) for model in MODELS}


@pytest.mark.parametrize(
    ("model", "n"), [("prep", n) for n in rates.SIZES] + [("mixture", 200), ("mixture", 1600)]
)
@pytest.mark.long
def test_medians_of_ten_data_sets_match_the_talks_tables(model, n):
    rng, measured = np.random.default_rng(n), []
    for seed in range(11):
        y = truths.NORMAL.counts(n, rng)
        fit = price.fit_counts(y, model, prior=truths.PRIOR, chains=2, draws=600, seed=seed)
        band = fit.band(grid=rates.GRID)
        measured.append([band.area, band.max_width, fit.mean()["width"]])
    stated = rates.STATED.set_index(["model", "n"]).loc[model, n]
    for scale, median in zip(stated.index, np.median(measured, axis=0), strict=True):
        assert median == pytest.approx(stated[scale], rel=rates.TOLERANCE[model][scale]), scale


@pytest.mark.parametrize("model", ["prep", "mixture"])
def test_eq_13_is_biased_by_its_grid(fits, model):
    fit = fits[model]
    exact = fit.mean()

    def ratio(grid):
        return fit.mean(grid=grid) / exact

    assert ratio(np.arange(-3, 7, 0.005))["median"] == pytest.approx(1, abs=0.005)
    assert ratio(np.arange(-4, 9, 0.1))["median"] == pytest.approx(1.05, abs=0.01)
    assert ratio(np.arange(-4, 9, 0.25))["median"] == pytest.approx(1.14, abs=0.02)
    assert ratio(np.linspace(-2, 3, 201))["median"] < 0.9


def test_prep_band_is_the_quantiles_of_normal_cdfs(fits):
    band, draws = fits["prep"].band(0.8), fits["prep"].draws
    theta = band.table.index.to_numpy()
    heights = stats.norm.cdf(theta[:, None], draws["mu"].ravel(), draws["sigma"].ravel())
    lower, upper = np.quantile(heights, [0.1, 0.9], axis=1)
    assert band.table.lower.to_numpy() == pytest.approx(lower, abs=1e-6)
    assert band.max_width == pytest.approx((upper - lower).max(), rel=1e-4)
    assert band.area == pytest.approx((upper - lower).sum() * np.diff(theta)[0], rel=1e-3)


@pytest.mark.parametrize("model", MODELS)
def test_default_grid_covers_the_band(fits, model):
    wide = fits[model].band(grid=np.linspace(-3, 7, 1501))
    assert fits[model].band().area == pytest.approx(
        wide.area, rel=0.08 if model == "poisson" else 0.01
    )


@pytest.mark.parametrize("rates", [[50_000], [1e3, 5e3, 5e4, 1e6, 1e7]])
def test_default_grid_resolves_the_sharp_steps_that_large_counts_give(rates):
    rng = np.random.default_rng(0)
    fit = price.fit_counts(rng.poisson(rng.choice(rates, 100)), draws=100)
    band = fit.band()
    steps = np.log(rates)[:, None] + np.linspace(-3, 3, 1000) / np.sqrt(rates)[:, None]
    fine = fit.band(grid=np.union1d(np.linspace(*band.table.index[[0, -1]], 3000), steps))
    assert (band.area, band.max_width) == pytest.approx((fine.area, fine.max_width), rel=0.02)


@pytest.mark.parametrize("model", MODELS)
def test_predictive_is_the_average_over_draws(fits, model):
    fit, counts = fits[model], np.array([0, 3, 8, 20, 50])
    predictive = fit.predictive()
    average = fit._posterior.mixing.count_cdf(counts.astype(float)).mean(axis=0)
    assert predictive.cdf(counts) == pytest.approx(average, abs=1.5e-3)
    cumulative = predictive.pmf(np.arange(60)).cumsum()
    assert predictive.cdf(np.arange(60) + 0.5) == pytest.approx(cumulative, abs=1e-5)
    assert predictive.interval(0.9) == tuple(np.searchsorted(cumulative, [0.05, 0.95]))
    assert predictive.pmf([-1, 2.5]).tolist() == [0, 0]
    assert predictive.cdf([-1, np.inf]).tolist() == [0, 1]
    assert np.isfinite(predictive.logpmf(100_000))
    band = fit.predictive_band(counts[:3])
    assert (band.lower < average[:3]).all() and (average[:3] < band.upper).all()


def test_prior_predictive_matches_simulation(fits):
    rng = np.random.default_rng(0)
    theta = rng.normal(rng.normal(0, 10, 200_000), abs(rng.standard_t(4, 200_000)))
    simulated = [special.pdtr(y, np.exp(np.minimum(theta, 50))).mean() for y in (0, 10, 10**6)]
    assert fits["prep"].prior_predictive().cdf([0, 10, 10**6]) == pytest.approx(
        simulated, abs=0.004
    )


@pytest.mark.parametrize("model", ["prep", "mixture"])
def test_latent_means_keep_the_index_and_the_order_of_the_counts(fits, model):
    latent = fits[model].latent_means()
    assert latent.index.equals(Y.index)
    assert stats.spearmanr(latent, Y).statistic > 0.995
    assert np.log(Y.min() + 0.5) < latent.min() < latent.max() < np.log(Y.max())


@pytest.mark.parametrize(
    ("model", "mu", "sigma", "n"),
    [
        ("prep", -2.5, 0.3, 1000),
        ("prep", 8, 0.02, 50),
        ("prep", 8, 0, 200),
        ("mixture", -2.5, 0.3, 1000),
        ("mixture", 8, 0.02, 50),
    ],
)
def test_default_prior_suits_rare_events_and_thousands(model, mu, sigma, n):
    rng = np.random.default_rng(0)
    y = rng.poisson(np.exp(rng.normal(mu, sigma, n)))
    mean, error = price.fit_counts(y, model, chains=2, draws=1500).mean(), stats.sem(y)
    assert mean["median"] == pytest.approx(y.mean(), abs=0.3 * error)
    assert 0.85 < mean["width"] / (3.29 * error) < 1.4


def test_a_hundred_thousand_counts():
    y = truths.NORMAL.counts(100_000, np.random.default_rng(0))
    for model in ("prep", "mixture"):
        mean = price.fit_counts(y, model, chains=2, draws=400).mean()
        assert mean["median"] == pytest.approx(y.mean(), abs=0.5 * stats.sem(y))
        assert mean["width"] == pytest.approx(3.29 * stats.sem(y), rel=0.12)


def test_default_run_converges_and_exports_to_arviz(shared_data):
    fit = price.fit_counts(pd.read_csv(shared_data / "eye_tracking.csv")["count"])
    assert fit.converged and "The chains agree" in repr(fit)
    assert fit.diagnostics().r_hat.max() <= 1.01 and fit.diagnostics().ess.min() >= 400
    tree = fit.to_arviz()
    assert tree["observed_data"]["y"].size == 101
    alpha = tree["posterior"]["alpha"]
    assert alpha.dims == ("chain", "draw") and (alpha == fit.draws["alpha"]).all()


def test_chains_that_are_cut_short_say_so(monkeypatch):
    monkeypatch.setattr(chains, "_FIRST_DRAWS", 20)
    monkeypatch.setattr(chains, "_MOST_WORK", 0)
    with pytest.warns(RuntimeWarning, match="do not yet agree"):
        assert "do not yet agree" in repr(price.fit_counts(Y))


@pytest.mark.parametrize("model", MODELS)
def test_the_seed_alone_settles_the_draws(model):
    forms = [Y, Y.tolist()[::-1], Y.astype("Int64"), pl.Series(Y.to_numpy(float))]
    draws = [price.fit_counts(y, model, draws=20, seed=3).mean_draws() for y in forms]
    assert (np.ptp(draws, axis=0) == 0).all()
    assert (price.fit_counts(Y, model, draws=20, seed=4).mean_draws() != draws[0]).all()


@pytest.mark.parametrize("model", ["prep", "mixture"])
def test_treatment_effect_agrees_with_the_sample_means(model):
    treated = truths.TRIALS["D1"]["T"].counts(150, np.random.default_rng(1))
    fit = price.fit_two_samples(Y, treated, model, draws=500)
    effect, error = fit.effect(), np.hypot(stats.sem(Y), stats.sem(treated))
    assert effect["median"]["difference"] == pytest.approx(treated.mean() - Y.mean(), abs=error / 2)
    assert effect["width"]["difference"] == pytest.approx(3.29 * error, rel=0.2)
    assert effect["median"]["ratio"] == pytest.approx(treated.mean() / Y.mean(), rel=0.03)
    assert fit.to_arviz()["posterior"]["mu_control"].shape == (4, 500)


def test_arms_with_the_same_data_have_independent_draws():
    fit = price.fit_two_samples(Y, Y, "prep")
    assert fit.effect().probability_higher["ratio"] == pytest.approx(0.5, abs=0.02)


@pytest.mark.parametrize("model", MODELS)
def test_an_arm_without_events_has_the_posterior_that_its_prior_implies(model):
    pair = price.fit_two_samples(Y[:30], [0] * 30, model)
    assert pair.converged and pair.effect().upper["ratio"] < 0.01
    assert "Treatment: All 30 counts are 0" in repr(pair) and "below 0.1 " in pair.notes[0]
    # With sigma near 0 every model is the Poisson, whose posterior is a sum over one grid.
    prior, theta = price.CountPrior(sigma=price.HalfT(4, 0.01)), np.linspace(-70, 3, 5000)
    mass = special.softmax(-30 * np.exp(theta) - theta**2 / 200).cumsum()
    drawn = np.log(price.fit_counts([0] * 30, model, prior=prior).mean().iloc[:3])
    assert np.interp(drawn, theta, mass) == pytest.approx([0.5, 0.05, 0.95], abs=0.04)


@pytest.mark.parametrize("model", MODELS)
def test_equal_counts_are_fitted(model):
    fit = price.fit_counts([4] * 30, model, draws=500)
    assert fit.mean()["median"] == pytest.approx(4, abs=0.06) and "underdispersed" in repr(fit)


def test_underdispersion_is_named_and_poisson_counts_are_let_be():
    rng = np.random.default_rng(0)
    with pytest.warns(UserWarning, match="underdispersed: their variance is 0.31"):
        price.compare_count_models(rng.binomial(8, 0.75, 100), draws=20)
    assert np.mean([bool(count_notes(pd.Series(y))) for y in rng.poisson(3, (400, 40))]) < 0.05


def test_comparison_shows_the_poisson_is_overconfident():
    table = price.compare_count_models(Y, draws=300)
    assert table.width["poisson"] < 0.6 * table.width["prep"]
    assert table.band_area["prep"] < table.band_area["mixture"]


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        ([1, -2, 3], {}, "negative values.*-2"),
        ([1, 2.5, 3], {}, "fractional values.*2.5"),
        ([1, np.nan, 3], {}, "missing"),
        ([1, 2], {}, "too few"),
        ([], {}, "too few"),
        ([True, False, True], {}, "not numbers"),
        ([1, 2, 1e13], {}, "above 1e12"),
        (np.arange(50_001), {}, "different counts"),
        ([1, 2, 3], {"model": "dp"}, "Choose from"),
        ([1, 2, 3], {"prior": {}}, "CountPrior"),
        ([1, 2, 3], {"draws": 10**8}, "at most"),
        ([1, 2, 3], {"chains": 1}, "at least 2"),
    ],
)
def test_bad_input_is_refused(y, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        price.fit_counts(y, **options)


def test_bad_priors_and_grids_are_refused(fits):
    with pytest.raises(ValueError, match="HalfT's scale"):
        price.HalfT(4, 0)
    with pytest.raises(TypeError, match="HalfT"):
        price.CountPrior(sigma=price.Gamma(1, 1))
    with pytest.raises(ValueError, match="increasing"):
        fits["prep"].band(grid=[1, 0])
    with pytest.raises(ValueError, match="'treatment' has negative"):
        price.fit_two_samples(Y, [1, 2, -3])
