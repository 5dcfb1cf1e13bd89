"""Terms that lose columns, and results that must not depend on how a term is coded."""

import itertools

import numpy as np
import pandas as pd
import pytest

import bmsbridge as bb
from bmsbridge.report.verdict import verdict
from tests.design.live_lm import in_r

RNG = np.random.default_rng(8)
FULL = pd.DataFrame(itertools.product("abc", "uvw", range(8)), columns=["f", "g", "unit"])
FULL = FULL.assign(x=RNG.normal(size=72), w=RNG.uniform(1, 3, 72), site=FULL["f"] + FULL["g"])
FULL["height"] = FULL["site"].map(dict(zip(FULL["site"].unique(), RNG.normal(size=9), strict=True)))
FULL["treated"] = 1 * (FULL["unit"] < 4)
FULL["y"] = RNG.normal(size=72) + 0.5 * FULL["x"] + FULL["site"].isin(["bv", "cu"])
CASES = [  # the rows, our formula, its fixed effects
    (FULL.query("site != 'cw'"), "f * g", []),
    (FULL.query("site != 'au'"), "f * g + x", []),
    (FULL.query("site != 'bu'"), "f:g + x", []),
    (FULL, "site + f + x", []),
    (FULL, "site + height", []),
    (FULL, "site + x", ["f"]),
    (FULL, "g + g:treated", ["unit", "f"]),
    (FULL, "x + poly(x, 3)", []),
]


def native(data, right, **options):
    return bb.fit(data, f"y ~ {right}", engine="native", **options)


@pytest.mark.parametrize(("data", "right", "fixed"), CASES)
def test_the_full_model_is_that_of_lm(data, right, fixed, tmp_path):
    flat = " + ".join(["1", *(f"factor({name})" for name in fixed)])
    model = f"lm(y ~ {flat} + {right}, d, weights = w)"
    fitted, rank = in_r(data, f"fitted({model})", f"{model}$rank")
    native(data, right, fixed_effects=fixed, weights="w", g=1e12).save(tmp_path / "fit")
    fit = bb.load(tmp_path / "fit")
    assert fit.search.space.n_columns + fit.search.family.scaling.baseline.rank == rank[0]
    np.testing.assert_allclose(fit.model(fit.covariates).predict(data), fitted, atol=1e-9)
    assert "cannot estimate" in fit.notes[0]


def test_every_model_of_a_table_with_an_empty_cell_has_the_weight_that_lm_gives():
    data, models = FULL.query("site != 'au'"), ["1", "f", "g", "f + g", "f * g"]
    found = in_r(data, *(f"with(summary(lm(y ~ {m}, d)), c(r.squared, df[1]))" for m in models))
    (explained, rank), n = np.transpose(found), len(data)
    expected = (n - rank) / 2 * np.log1p(n) - (n - 1) / 2 * np.log1p(n * (1 - explained))
    for engine in ("bms", "native"):
        ours = bb.fit(data, "y ~ f * g", engine=engine).models()["log_marginal_likelihood"]
        np.testing.assert_allclose(ours - ours.max(), np.sort(expected - expected.max())[::-1])


@pytest.mark.parametrize(
    ("data", "right", "fixed", "always"),
    [
        *((*case, []) for case in CASES),
        (FULL.iloc[5:], "f * g * x", [], []),
        (FULL.iloc[5:], "f * x + g", [], ["x"]),
        (FULL.iloc[5:], "f + site + x", [], ["f"]),
        (FULL.iloc[5:], "f + g + f:x + g:x", [], []),
        (FULL.iloc[5:], "f:w + g:w", [], []),
        (FULL.iloc[5:], "f:g + f:C(treated)", [], []),
        (FULL.iloc[5:], "f:g:w + g:C(treated):w + f:C(treated):w", [], []),
        (FULL.iloc[5:], "x + I(x^2) + I(x**3 / 10) + w", [], []),
        (FULL.iloc[5:], "f * (scale(x) + scale(x * x))", [], []),
    ],
)
def test_results_depend_on_no_reference_level_or_zero(data, right, fixed, always):
    flipped = data.assign(
        **{n: pd.Categorical(data[n], sorted(set(data[n]))[::-1]) for n in ("f", "g", "site")},
        x=data["x"] + 3,
    )
    fits = [native(table, right, fixed_effects=fixed, always=always) for table in (data, flipped)]
    for pair in fits, [fit.refit(dilution=1) for fit in fits]:
        first, second = (fit.bma() for fit in pair)
        np.testing.assert_allclose(first.inclusion(), second.inclusion(), atol=1e-9)
        np.testing.assert_allclose(first.predict(data), second.predict(flipped), atol=1e-9)


def test_without_heredity_the_choice_of_dropped_column_does_not_matter():
    data = FULL.query("site != 'au'")
    reordered = data.assign(g=pd.Categorical(data["g"], list("uwv")))
    first, second = (native(table, "f * g", heredity=False) for table in (data, reordered))
    assert len(first.models()) == 8
    np.testing.assert_allclose(first.bma().inclusion(), second.bma().inclusion())


def test_a_slope_that_two_terms_hold_becomes_a_covariate():
    fit, whole = native(FULL, "g:x + f:x"), native(FULL, "x + f:x + g:x")
    found = fit.bma().inclusion()
    np.testing.assert_allclose(found, whole.bma().inclusion().loc[found.index])
    assert "'x' was added" in fit.notes[0]
    assert list(native(FULL, "g:x + f:x", heredity=False).covariates) == ["g:x", "f:x"]
    assert list(native(FULL, "f:x + f:w").covariates) == ["f:x", "f:w"]


@pytest.mark.parametrize(
    ("right", "models"),
    [
        ("x + x^2 + x^3", 4),
        ("log(w) + I(log(w)^2)", 3),
        ("x + I((x - mean(x))^2)", 3),
        ("I(x^2) + I(x^3)", 3),
        ("w + I(w^0.5)", 4),
        ("x + w + I(x * w)", 8),
    ],
)
def test_a_power_needs_the_lower_ones(right, models):
    assert len(native(FULL, right).models()) == models


def test_nested_columns_need_no_formula(tmp_path):
    bb.fit(FULL, "y", ["f", "site"], categorical=["f", "site"], engine="native").save(
        tmp_path / "f"
    )
    found, expected = bb.load(tmp_path / "f").bma(), native(FULL, "site + f").bma()
    np.testing.assert_allclose(found.predict(FULL), expected.predict(FULL))


@pytest.mark.parametrize(
    ("case", "row"),
    [
        (0, {"f": "c", "g": "w"}),
        (1, {"f": "a", "g": "u", "x": 0}),
        (3, {"site": "au", "f": "b", "x": 0}),
        (5, {"site": "au", "f": "b", "x": 0}),
        (6, {"g": "u", "unit": 0, "f": "a", "treated": 0}),
    ],
)
def test_a_cell_that_the_rows_cannot_estimate_is_refused_by_name(case, row, tmp_path):
    data, right, fixed = CASES[case]
    native(data, right, fixed_effects=fixed).save(tmp_path / "fit")
    with pytest.raises(ValueError, match=rf"cannot be predicted.*f = '{row['f']}'"):
        bb.load(tmp_path / "fit").cma().predict(row)


def test_a_short_table_loses_no_column_by_chance():
    fit = native(FULL.iloc[::9], "x + w + height + unit + f + g + poly(I(x * w), 2)")
    assert fit.search.space.n_columns == 10


def test_heredity_is_the_default_for_a_formulas_interactions_only():
    assert len(native(FULL, "x * w").models()) == 5
    assert len(native(FULL, "x + x:w").models()) == 3
    assert len(native(FULL, "x * w", heredity=False).models()) == 8
    product = FULL[["y", "x", "w"]].assign(**{"x#w": FULL["x"] * FULL["w"]})
    assert len(native(product, ".").models()) == 8
    kept = native(FULL, "x * w + f", always="x:w")
    assert all({"x", "w"} <= set(model) for model in kept.models()["covariates"])
    assert "'x', 'w'" in kept.notes[0]


@pytest.mark.parametrize(
    ("data", "right", "options", "term"),
    [
        (FULL, "x + treated", {"fixed_effects": "unit", "collinear": "allow"}, "treated"),
        (FULL.query("site in ['au', 'av', 'bu']"), "f * g", {"collinear": "allow"}, "f:g"),
        (FULL, "f * g", {"max_size": 2}, "f:g"),
    ],
)
def test_what_cannot_be_fitted_is_not_robustly_out(data, right, options, term):
    fit = native(data, right, **options)
    verdicts = fit.cma().verdicts()["verdict"]
    assert verdicts.index[verdicts == "cannot be fitted"].tolist() == [term]
    assert f"Cannot be fitted: {term}." in " ".join(repr(fit.cma()).split())
    assert f"Cannot be fitted: {term}." in " ".join(repr(fit.compare(g="UIP")).split())
    assert (term, "cannot be fitted") in [row[1:3] for row in verdict(fit.robustness()).leading]
