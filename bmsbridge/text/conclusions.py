"""The robustness table in plain words, for a terminal and for the report alike."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bmsbridge.text.numbers import short
from bmsbridge.text.response import Scale
from bmsbridge.text.summary import Summary
from bmsbridge.text.verdicts import (
    ALWAYS,
    IN,
    NO_VERDICT,
    OUT,
    UNLIKELY,
    WITHHELD,
    listed,
    theta_in_words,
)

POSITIVE, NEGATIVE, BY_LEVEL = "positive", "negative", "by level"


class Scope(NamedTuple):
    """What a robustness table is of, and what it tried."""

    response: str
    scale: Scale
    prior: str
    over: tuple[str, ...]
    warnings: tuple[str, ...]
    notes: tuple[str, ...]
    theta: tuple[float, float] | None
    counts: tuple[int, int]  # of the covariates that are always in, and of the free ones
    varies_g: bool
    units: tuple[str, ...]  # what was left out


def ranked(table: pd.DataFrame) -> pd.DataFrame:
    """Robustly in first, then by falling probability."""
    firm = table["robust"] & (table["conclusion"] == IN)
    order = np.lexsort([-table["inclusion"], table["conclusion"] == ALWAYS, ~firm])
    return table.iloc[
        order[np.argsort(table["conclusion"].to_numpy()[order] == OUT, kind="stable")]
    ]


def headline(table: pd.DataFrame, scope: Scope) -> tuple[str, ...]:
    """Which covariates matter and in which direction; then how far that can be relied on."""
    table = ranked(table)
    kinds, inside = table["conclusion"], table[table["conclusion"] == IN]
    if (kinds == WITHHELD).any():
        return (NO_VERDICT,)
    if not (tested := int(kinds.isin([IN, OUT]).sum())):
        return ("The data had no say in which covariates are included.",)
    outside, firm = table[kinds == OUT], inside.index[inside["robust"]]
    if inside.empty:
        opening = f"None of the {tested} covariates" if tested > 1 else "No covariate"
        return f"{opening} is more likely than not to matter for {scope.response}.", *_rest(
            outside, scope
        )
    verbs = {POSITIVE: "higher with", NEGATIVE: "lower with", BY_LEVEL: "different across"}
    parts = [
        f"{verb} {listed(names)}"
        for direction, verb in verbs.items()
        if len(names := inside.index[inside["direction"] == direction])
    ]
    said = (
        f"{len(inside)} of {tested} covariate{'s' * (tested > 1)} probably "
        f"matter{'s' * (len(inside) == 1)}: {scope.scale.subject} "
        f"{'are' if scope.scale.subject.startswith('the odds') else 'is'} {'; '.join(parts)}."
    )
    if not scope.over:
        return (said,)
    if len(firm) == len(inside):
        trust = "That is robust."
    elif len(firm):
        fragile = listed(inside.index[~inside["robust"]])
        trust = f"That is robust for {listed(firm)}, but could change for {fragile}."
    else:
        trust = (
            f"{'None of that is' if len(inside) > 1 else 'That is not'} robust: it could change."
        )
    return said, trust, *_rest(outside, scope)


def _rest(outside: pd.DataFrame, scope: Scope) -> list[str]:
    """Those that are out, if one row or group is all that keeps them so."""
    held = outside.index[~outside[["survives_rows", "survives_groups"]].fillna(True).all(axis=1)]
    unit = " or ".join(scope.units)
    return [f"Leaving out one {unit} could bring in {listed(held)}."] * bool(len(held))


def robust_means(scope: Scope) -> str:
    if not scope.over:
        return ""
    return f"“Robust” means that the conclusion survives each of these: {listed(scope.over, 9)}."


def key(table: pd.DataFrame, scope: Scope) -> tuple[str, ...]:
    """How to read the table. The terms are explained here, and only here."""
    subject, multiplies = scope.scale
    effect = f"the change in {subject} for one more unit of the covariate, ± one SD"
    if multiplies:
        effect = f"what one more unit of the covariate multiplies {subject} by (range: ± one SD)"
    said = [
        f"A covariate is “in” if its probability of mattering is above 0.5, here under "
        f"{scope.prior}. “Out” does not prove that it has no effect. The effect is "
        f"{effect}, if it matters.",
        theta_in_words(scope.theta, *scope.counts),
    ]
    if scope.varies_g:
        said[1] += " g is how large effects are expected to be: a larger g asks for more evidence."
    if any(UNLIKELY in words for words in table["turned_by"]):
        said[1] += " * The data speak against such a θ."
    if table["rival"].notna().any():
        said[0] += " A rival takes the covariate's place when that is out."
    return tuple(said)


def _effect(row: dict[Any, Any], multiplies: bool) -> str:
    mean, sd = row["effect"], row["effect_sd"]
    if not row["direction"] or row["direction"] == BY_LEVEL or not sd > 0:
        return str(row["direction"])
    if multiplies and max(abs(mean), sd) < 20:
        ratios = np.exp([mean, mean - sd, mean + sd])
        return "×{} ({} to {})".format(*_rounded(ratios, min(ratios[0] - ratios[1], 99)))
    value, spread = _rounded([abs(mean), sd], sd)
    return f"{'+' if mean > 0 else '−'}{value} ± {spread}" + " on the log scale" * multiplies


def _rounded(values: Iterable[float], sd: float) -> list[str]:
    """At the second significant digit of ``sd``."""
    decimals = 1 - int(np.floor(np.log10(max(sd, 1e-300))))
    if abs(decimals) > 6:
        return [short(value, 3) for value in values]
    return [f"{round(value, decimals):,.{max(decimals, 0)}f}" for value in values]


def in_words(table: pd.DataFrame, scope: Scope) -> pd.DataFrame:
    """The `ranked` table as text."""
    table, rows = ranked(table), []
    for row in table.to_dict("records"):
        verdict, chance = row["conclusion"], row["inclusion"]
        if tested := verdict in (IN, OUT):
            verdict = (
                f"robustly {verdict}" if row["robust"] else verdict + ", fragile" * bool(scope.over)
            )
        changes = [
            row["turned_by"].replace(UNLIKELY, " *") or "survives every check" * bool(row["robust"])
        ]
        if row["rival"] is not None:
            changes.append(f"rival: {row['rival']}")
        rounded = "> 0.99" if chance > 0.995 else "< 0.01" if chance < 0.005 else f"{chance:.2f}"
        effect = _effect(row, scope.scale.multiplies)
        rows.append((verdict, rounded * tested, effect, "; ".join(filter(None, changes))))
    return pd.DataFrame(rows, table.index, ["verdict", "probability", "effect", "what turns it"])


def summary(table: pd.DataFrame, scope: Scope) -> Summary:
    """The first line of the heading is the conclusion, and any others are warnings."""
    opening = " ".join([*headline(table, scope), robust_means(scope)]).strip()
    return Summary(
        (opening, *scope.warnings),
        in_words(table, scope),
        (*scope.notes, *key(table, scope) * (not (table["conclusion"] == WITHHELD).any())),
    )
