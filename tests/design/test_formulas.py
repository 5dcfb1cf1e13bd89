"""Formulas as R users type them, beside R's own ``model.matrix``."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest

import bmsbridge as bb
from bmsbridge.design import coding
from bmsbridge.design.recipe import Recipe, Term
from tests.design.live_lm import in_r

RNG = np.random.default_rng(5)
DATA = pd.DataFrame(RNG.uniform(1, 3, (60, 4)), columns=["y", "a", "b", "x.1"]).assign(
    f=RNG.choice(list("uvw"), 60), n=RNG.choice([4, 6, 8], 60)
)
AS_IN_R = [
    "a + I(a^2) + I(-b^2 / 2^a)",
    "(a + b + f)^2 - a:b",
    "a * (a + b)",
    "as.factor(n) * a + factor(f):b",
    "relevel(factor(n), ref = '6') + relevel(factor(f), 'w')",
    "factor(f, levels = c('v', 'w', 'u'))",
    "poly(a, 2, raw = TRUE) + log10(x.1) + poly(b, degree = 3)",
    "f + a %in% f",
    "f / a",
    "ifelse(f == 'u', a, 0) + pmax(a, b) + sin(2 * pi * b) + I(n %% 3) + asin(sqrt(a / 3))",
    ". - n",
    "round(9 * a) + round(b, 1) + ceiling(7 * b) + trunc(5 * a) + log(a, 2) + log(b, base = 10)",
    "asinh(a) + atanh(b / 4) + qlogis(a / 4) + plogis(b) + atan2(a, b) + as.numeric(a > 2)",
    "I(a - mean(a)) + I((b - median(b))^2 / sd(b))",
]


def native(formula, data=DATA, **options):
    return bb.fit(data, formula, engine="native", **options)


def test_columns_are_those_of_model_matrix():
    expected = in_r(DATA, *(f"model.matrix(y ~ {right}, d)[, -1]" for right in AS_IN_R))
    for right, matrix in zip(AS_IN_R, expected, strict=True):
        ours = native(f"y ~ {right}").observations.matrix[:, :-1]
        np.testing.assert_allclose(ours.ravel("F"), matrix, atol=1e-10, err_msg=right)


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("y ~ a + a^2", "y ~ a + I(a**2)"),
        ("y ~ f * a**3", "y ~ f * I(a**3)"),
        ("y^2 ~ log(a)^2 + x.1^0.5", "I(y**2) ~ I(log(a)**2) + sqrt(`x.1`)"),
        ("y ~ C(n, Treatment(6))", "y ~ relevel(n, ref='6')"),
        ("y ~ C(f, Treatment(reference='w'))", "y ~ relevel(f, 'w')"),
    ],
)
def test_other_spellings(typed, meant):
    np.testing.assert_allclose(native(typed).observations.matrix, native(meant).observations.matrix)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ a + a:a", r"write I\(a\^2\)"),
        ("y ~ a * b * a", r"write I\(a\^2\)"),
        ("y ~ (a:b)^2", r"inside I\(\)"),
        ("y ~ a^-1", r"inside I\(\)"),
        ("y ~ 1/a", r"inside I\(\)"),
        ("y - a ~ b", "one response"),
        ("y ~ f^2", "Cannot evaluate"),
        ("y ~ relevel(factor(n), ref=2)", "in quotes"),
        ("y ~ relevel(f, ref='z')", "level 'z'"),
        ("y ~ relevel(f, 'v') + relevel(f, 'w'):a", "two reference levels"),
        ("y ~ ns(a, 3)", "cr"),
        ("y ~ a + offset(b)", r"I\(y - z\)"),
        ("y ~ I(f %in% c('u', 'v'))", "write the choices"),
        ("y ~ I(a > 2 & b > 2)", "brackets"),
        ("y ~ sqrt(a, b)", "exactly 1 argument"),
        ("y ~ I(a - mean(a, f))", "exactly 1 argument"),
        ("y ~ max(a, b)", "pmax"),
        ("y ~ poly(n, 3)", "distinct values, 3"),
        ("y ~ poly(a, b)", "one column"),
        ("y ~ a | f", "fixed_effects"),
        ("y ~ log(a", "ends too soon"),
        ("y ~ a^", r"inside I\(\)"),
    ],
)
def test_what_is_not_understood_gets_our_spelling(formula, message):
    with pytest.raises(ValueError, match=message):
        native(formula)


@pytest.mark.parametrize(
    "name",
    ["1", "0", "yield", "C", "I", "log", "\u00b5g", "a.b", "a b", "a_b ", "T", "v0", ".", "x:`y"],
)
def test_any_name_works_anywhere(name, tmp_path):
    template = "y ~ {0} * C(f) + log({0}) + scale(I({0}^3)) + scale(a_b)"
    plain = DATA.rename(columns={"b": "a_b"})
    data, expected = plain.rename(columns={"a": name}), native(template.format("a"), plain)
    quoted = f"`{name.replace('`', '``')}`"
    for spelling in [quoted, *[name] * (name.isidentifier() or name == "a.b")]:
        native(template.format(spelling), data).save(tmp_path / "fit")
        found = bb.load(tmp_path / "fit").bma().predict(data.tail(3))
        np.testing.assert_allclose(found, expected.bma().predict(plain).tail(3))
    assert len(native("y ~ .", data).covariates) == 5


def test_a_bare_number_is_not_guessed_to_be_a_column():
    with pytest.raises(ValueError, match="backticks: `1`"):
        native("y ~ b + 1", DATA.rename(columns={"a": "1"}))


@pytest.mark.parametrize("square", ["center(a) * center(a)", "(a - mean(a))^2"])
def test_a_transform_is_learned_from_the_training_rows(square, tmp_path):
    native(f"y ~ I({square})").save(tmp_path / "fit")
    recipe = bb.load(tmp_path / "fit").design.covariates
    expected = (DATA["a"] - DATA["a"].mean()) ** 2
    np.testing.assert_allclose(coding.matrix(recipe, DATA.tail(2), "")[:, 0], expected.tail(2))


def test_a_saved_transform_may_spell_its_column_as_an_identifier():
    name = "center(`x.1`)"
    state = {"center(x_1)": {"ddof": 1, "center": 7.0, "scale": None}}
    recipe = Recipe(("x.1",), {}, (Term(name, (name,), (name,)),), f"1 + {{{name}}}", state)
    np.testing.assert_allclose(coding.matrix(recipe, DATA, "")[:, 0], DATA["x.1"] - 7)


@pytest.mark.parametrize(
    "right",
    ["C(p) * C(q)", "C(p):C(q):a", "poly(a, 5000)", "bs(a, df=5000)", "C(p):poly(a, 50)", ".^12"],
)
def test_an_oversize_design_is_refused_before_it_is_built(right):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(3000, 26)), columns=list("abcdefghijklmnopqrstuvwxyz"))
    data[["p", "q"]] = rng.integers(150, size=(3000, 2))
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match="the limit is"):
            native(f"y ~ {right}", data)
        assert tracemalloc.get_traced_memory()[1] < 20e6
    finally:
        tracemalloc.stop()
