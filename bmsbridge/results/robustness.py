"""The table of what each conclusion rests on."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bmsbridge import checks
from bmsbridge.bounds.choice import MANY_COVARIATES, PAPER_INTERVAL, has_constant_g
from bmsbridge.bounds.g_nodes import AbruptError, as_sampled
from bmsbridge.engines.search import ConvergenceWarning
from bmsbridge.models.priors import Binomial
from bmsbridge.posterior.refitting.leaving_out import exact_seconds
from bmsbridge.results import fragility
from bmsbridge.results.bma import BMA
from bmsbridge.results.cma import CMA
from bmsbridge.results.fragility import Check
from bmsbridge.results.influence import Influence, Prior
from bmsbridge.results.units import rows_of
from bmsbridge.results.worded import WordedTable
from bmsbridge.text import conclusions, response
from bmsbridge.text.conclusions import BY_LEVEL, NEGATIVE, POSITIVE, Scope
from bmsbridge.text.summary import Summary
from bmsbridge.text.verdicts import ALWAYS, IN, ONE_PRIOR, OUT, verdicts_of

CHECKS = "theta", "g", "rows", "groups", "dependence"
_LONGEST_UNASKED_SECONDS, _LONGEST_REPEATED_SECONDS = 60, 2


class Robustness(WordedTable):
    """A DataFrame with a row for each covariate, which prints in words. Made by `Fit.robustness`.

    ``conclusion`` is "in" or "out", and ``direction`` "positive", "negative" or "by level".
    ``effect`` and ``effect_sd`` are the coefficient's, in the models that have it. ``robust`` is
    true if all of ``survives_theta``, ``survives_g``, ``survives_rows``, ``survives_groups`` and
    ``survives_dependence`` are that were tried; the others are NA. ``turned_by`` says what a
    conclusion does not survive, and ``rival`` names a covariate that takes this one's place.

    Attributes
    ----------
    scope : Scope
        What was tried, in ``over``, and sentences on what was not, in ``notes``.
    """

    _metadata = ["scope", "origin"]  # noqa: RUF012
    origin: Any  # the fit
    scope: Scope

    def in_words(self) -> Summary:
        return conclusions.summary(pd.DataFrame(self), self.scope)


def robustness_of(
    cma: CMA,
    prior: Prior | None = None,
    by: Any = None,
    g: Any = None,
    leave_out: bool | None = None,
) -> Robustness:
    """`Fit.robustness`. With ``leave_out=None``, a slow check is noted and skipped."""
    unasked, notes = leave_out is None and by is None, list[str]()
    if leave_out is not None and not checks.flag("leave_out", leave_out) and by is not None:
        raise ValueError("by= says what to leave out, so it cannot go with leave_out=False.")
    prior = prior or cma.central_prior
    origin, fit = cma.fit, cma.central().fit
    bma = fit.bma(prior=prior)
    if not unasked and leave_out is not False:
        rows_of(fit, "Leaving out rows or groups, unless leave_out=False,")
    plain = unasked and not cma.varies  # one prior was asked for, and nothing else
    influences = {} if plain or leave_out is False else _influences(bma, prior, by, unasked, notes)
    joint = cma if g is None and cma.g is not None else None
    if "θ" not in cma.over and not plain:
        ends = [*PAPER_INTERVAL, *([prior.theta] if isinstance(prior, Binomial) else [])]
        ends = np.clip(ends, *fit.theta_range).tolist()
        g, joint, cma = cma.g if g is None else g, None, fit.cma((min(ends), max(ends)))
    elif cma.g is not None:
        cma = fit.cma(cma.theta)
    found: dict[str, Check] = {}
    doubts = (*bma.caveats(), *cma.caveats())
    if plain:
        notes.append(ONE_PRIOR)
    elif not doubts:
        if cma.varies:
            found["theta"] = fragility.over_theta(cma, bma)
        if joint is None and (g := _range_of_g(fit, g, unasked, notes)):
            # Together with an interval for each covariate, g is slow or out of reach.
            try:
                joint = _over_g(fit, cma.theta_axis or (0.5, 0.5), g, unasked)
            except AbruptError:
                unknown = ["not known: results change abruptly with g"] * len(fit.covariates)
                found["g"] = Check("every g in the range", unknown)
        if joint is not None and joint.caveats():
            notes.append("g was not varied, since the draws are not accurate over its range.")
        elif joint is not None:
            turned = found["theta"].turned_by if cma.varies else [""] * len(fit.covariates)
            alone = [bool(words) or "θ" not in joint.over for words in turned]
            found["g"] = fragility.over_g(joint, bma, prior, alone)
        for name, influence in influences.items():
            found[name] = fragility.over_units(influence)
            notes += influence.caveats()
        if fit.design.unmodelled:
            found["dependence"] = fragility.over_dependence(bma, prior)
    if leave_out is False:
        notes.append("No rows were left out, so a conclusion may still rest on a single one.")
    table = Robustness(_table(bma, cma, found))
    table.origin = origin
    table.scope = Scope(
        str(fit.response),
        response.scale_of(fit.design),
        bma.prior,
        tuple(check.over for check in found.values()),
        (*dict.fromkeys(doubts), *fit.design.unmodelled),
        tuple(notes),
        cma.theta_axis,
        (fit.design.n_always_terms, len(fit.design.free_terms)),
        "g" in found,
        tuple(one.unit for one in influences.values()),
    )
    return table


def _influences(
    bma: BMA, prior: Prior, by: Any, unasked: bool, notes: list[str]
) -> dict[str, Influence]:
    """Any groups, and the rows too unless each would then need a new fit."""
    fit, found = bma.fit, {}
    if fit.observations is None:
        notes.append(
            "No rows were left out, since a saved fit holds none: a conclusion may still rest on "
            "a single one. For that check, start from the table, or bb.load(path, data=table)."
        )
        return {}
    if by is None and fit.design.dependence:
        by = fit.design.dependence.groups
    rows = Influence(bma, prior, None, False)
    if by is None or rows._left_out.has_update:
        found["rows"] = rows
    if by is not None:
        found["groups"] = Influence(bma, prior, by, False)
    for name, influence in list(found.items()):
        if unasked and influence._left_out.shortcut_seconds > _LONGEST_UNASKED_SECONDS:
            del found[name]
            notes.append(
                f"No {influence.unit} was left out, since that would take minutes: a conclusion "
                "may still rest on a single one. fit.robustness() makes that check."
            )
    return found


def _over_g(fit: Any, theta: tuple[float, float], g: Any, unasked: bool) -> CMA:
    """A long enumeration is repeated at each g only where its own draws will not serve."""
    if fit.exact and (seconds := exact_seconds(fit.search.family)) > _LONGEST_REPEATED_SECONDS:
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            joint = replace(fit, search=as_sampled(fit.search)).cma(theta, g=g)
        if not joint.caveats() or (unasked and seconds > _LONGEST_UNASKED_SECONDS):
            return joint
    return fit.cma(theta, g=g)


def _range_of_g(fit: Any, g: Any, unasked: bool, notes: list[str]) -> Any:
    """By default from n to K², or the reverse, and as far as the fit's own g."""
    family = fit.search.family
    if g is not None:
        return g
    slow = not fit.exact or exact_seconds(family) > _LONGEST_UNASKED_SECONDS
    reweighted = fit.search.evidence.sample and family.space.n_terms <= MANY_COVARIATES
    if not has_constant_g(family):
        notes.append(f"g was not varied, since this fit has no one g ({fit.g.name}).")
    elif family.lacks_rows:
        notes.append("g was not varied, since a saved fit holds no rows. Load it with data=.")
    elif unasked and slow and not reweighted:
        notes.append("g was not varied, since that would take minutes. fit.robustness() does so.")
    else:
        ends = [family.changed(g=name).g.value for name in ("UIP", "RIC", None)]
        if min(ends) < max(ends):
            return min(ends), max(ends)
        notes.append(f"g was not varied, since n and K² are both {ends[0]:g}. Give a range in g=.")
    return None


def _table(bma: BMA, cma: CMA, found: dict[str, Check]) -> pd.DataFrame:
    design, inclusion = bma.fit.design, bma.inclusion()
    verdicts = verdicts_of(bma._inclusion.value, 0.5, varies=False)
    conclusion = cma._judged_terms(bma._judged(verdicts), cma._priors.low, cma._priors.high)
    judged = np.isin(conclusion, [IN, OUT])
    firsts, widths = np.unique(design.term_of_column, return_index=True, return_counts=True)[1:]
    effects = bma.coefficients(conditional=True)[["mean", "sd"]].to_numpy()[firsts]
    effects[widths > 1] = np.nan
    sides = [widths > 1, effects[:, 0] > 0, effects[:, 0] < 0]
    direction = np.select(sides, [BY_LEVEL, POSITIVE, NEGATIVE], "")
    turned = np.array([check.turned_by for check in found.values()], object)
    turned = turned.reshape(len(found), len(judged)) * (judged | (conclusion == ALWAYS))

    def flags(values: Any, known: Any) -> Any:
        return pd.arrays.BooleanArray(np.array(values & known), ~known)

    survives = dict(zip(found, turned == "", strict=True))
    rivals = fragility.rivals(bma, list(found.values())) if found else {}
    names = design.term_index.tolist()
    columns = {
        "conclusion": conclusion,
        "direction": np.where(np.isin(conclusion, [IN, ALWAYS]), direction, ""),
        **{name: column.to_numpy() for name, column in inclusion.items()},
        "effect": effects[:, 0],
        "effect_sd": effects[:, 1],
        "robust": judged & bool(found) & (turned == "").all(axis=0),
        **{
            f"survives_{name}": flags(survives.get(name, False), judged & (name in found))
            for name in CHECKS
        },
        # The data come first: that is what a reader can least afford to miss.
        "turned_by": ["; ".join(dict.fromkeys(filter(None, own[::-1]))) for own in turned.T],
        "rival": pd.Series(
            [names[rivals[term]] if term in rivals else None for term in range(len(names))],
            design.term_index,
            object,
        ),
    }
    return pd.DataFrame(columns, design.term_index)
