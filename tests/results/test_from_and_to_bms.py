import numpy as np
import pytest

import bmsbridge as bb
from tests.live_bms import r_eval, r_object
from tests.oracles import simulated

DATA = simulated(30, 8, correlation=0.3)


@pytest.mark.parametrize(
    ("arguments", "options", "kept"),
    [
        ("nmodel = 256", {}, "all 256"),
        ('nmodel = 5, g = "BRIC"', {"g": "BRIC"}, "only 5"),
        ('mcmc = "bd", iter = 40, burn = 0, g = "EBL"', {"g": "EBL"}, "only"),
        (
            'nmodel = 0, g = 12, fixed.reg = "x4", mprior = "fixed", mprior.size = 2',
            {"g": 12, "always": "x4"},
            "only 0",
        ),
    ],
)
def test_bounds_do_not_depend_on_what_bms_kept_or_its_model_prior(arguments, options, kept):
    imported = bb.from_bms(r_object(f"bms(d, user.int = FALSE, {arguments})", d=DATA))
    expected = bb.fit(DATA, "y", engine="native", **options).cma().predict(DATA)
    np.testing.assert_allclose(imported.cma().predict(DATA), expected, atol=1e-7)
    assert f"kept {kept}" in repr(imported.cma())
    assert "refitted" in imported.notes[0]


def test_the_prior_that_really_ran_is_reported(tmp_path):
    path = tmp_path / "fit.rds"
    r_object('saveRDS(bms(d, mprior = "dilut", user.int = FALSE), path)', d=DATA, path=str(path))
    fit = bb.from_bms(path, dilution=1)
    assert fit.imported_prior == bb.BetaBinomial(1, 1)
    assert 'beta-binomial(1, 1): BMS did not follow mprior="dilut"' in fit.notes[1]
    assert "dilution 1" in fit.describe()[0]


def test_merged_chains_are_one_fit_and_a_replaced_g_is_said():
    chain = 'suppressWarnings(bms(d, g = "ZS", mcmc = "bd", iter = 100, user.int = FALSE))'
    fit = bb.from_bms(r_object(f"c({chain}, {chain})", d=DATA))
    expected = r_eval("coef(bms(d, user.int = FALSE), order.by.pip = FALSE)[, 1:3]", d=DATA)
    np.testing.assert_allclose(fit.bma(prior=fit.imported_prior).coefficients(), expected)
    assert 'BMS has no g="ZS", and ran UIP' in fit.notes[2]


def test_a_prior_that_the_weights_contradict_is_not_carried_over():
    code = "b <- bms(d, user.int = FALSE); b$mprior.info$mp.mode <- 'uniform'; b"
    fit = bb.from_bms(r_object(code, d=DATA))
    assert fit.imported_prior is None
    assert "weights do not match" in fit.notes[1]


def test_heredity_carries_over_from_an_interaction_sampler():
    data = DATA.iloc[:, :4].assign(**{"x1#x2": DATA["x1"] * DATA["x2"]})
    fit = bb.from_bms(r_object('bms(d, mcmc = "bd.int", iter = 50, user.int = FALSE)', d=data))
    assert len(fit.models()) == 10


def test_a_sampled_fit_of_all_of_datafls_gives_bounds_with_errors():
    theirs = r_object(
        'bms(BMS::datafls, iter = 200, burn = 0, nmodel = 9, g = "BRIC", user.int = FALSE)'
    )
    fit = bb.from_bms(theirs, tolerance=0.01)
    assert not fit.exact
    assert fit.sampling.converged
    direct = bb.fit(bb.datasets.load("datafls"), "y", g="BRIC", tolerance=0.01)
    np.testing.assert_allclose(fit.cma().inclusion(), direct.cma().inclusion())
    assert fit.cma().inclusion()[["lower_mc_error", "upper_mc_error"]].max().max() < 0.02


def test_to_bms_gives_an_object_for_bms_own_functions():
    data = DATA.rename(columns={"x2": '"); stop("'})
    fit = bb.fit(data, "y", always="x3", g="HQ", engine="native")
    theirs = fit.to_bms(theta=0.3)
    expected = r_eval("coef(b, order.by.pip = FALSE)[, 1:3]", b=theirs)
    np.testing.assert_allclose(fit.bma(0.3).coefficients(), expected, rtol=1e-9)
    assert list(r_eval("b$reg.names", b=theirs)) == list(data.columns[1:])


@pytest.mark.parametrize(
    "option", [{"dilution": 1}, {"max_size": 2}, {"weights": np.arange(1, 31)}]
)
def test_to_bms_refuses_what_bms_would_ignore(option):
    with pytest.raises(ValueError, match=next(iter(option))):
        bb.fit(DATA, "y", engine="native", **option).to_bms()


@pytest.mark.parametrize("right", ["wt * hp * qsec", "wt + wt^2 + wt^3"])
def test_heredity_that_bms_would_weaken_is_refused(right):
    fit = bb.fit(bb.datasets.load("mtcars"), f"mpg ~ {right}", engine="native")
    with pytest.raises(ValueError, match="main effects alone"):
        fit.to_bms()
