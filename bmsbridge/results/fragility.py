"""What can turn each conclusion: θ, g, dependent rows, or the loss of one row or group."""

import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd

from bmsbridge.arrays import Flags, Floats, normalised
from bmsbridge.bounds.choice import one_prior
from bmsbridge.engines.search import ConvergenceWarning, Search
from bmsbridge.evidence.record import jackknife_error
from bmsbridge.families.gaussian.unmodelled import unmodelled_dependence
from bmsbridge.posterior.refitting.folds import Lesson
from bmsbridge.posterior.refitting.leaving_out import exact_seconds, request_under
from bmsbridge.posterior.refitting.pool import Pool
from bmsbridge.posterior.refitting.subsets import first_columns, first_of_term
from bmsbridge.results.bma import BMA
from bmsbridge.results.cma import CMA
from bmsbridge.results.influence import OTHER_SIGN, Influence, Prior
from bmsbridge.results.units import rows_of
from bmsbridge.text.verdicts import IN, OUT, SUPPORTED, UNLIKELY, listed, theta_ranges

CLOSE = "too close to 0.5 to call"
_MOST_NAMED = 2
_LONGEST_EXACT_SECONDS = 1.0
_RIVAL_POOL = 2**12
_RIVAL_GAP = 0.5  # between its probabilities without the covariate and with it
_RIVAL_LEAST_CHANCE, _RIVAL_LEAST_MOVE, _RIVAL_CORRELATION = 0.02, 0.15, 0.5


class Check(NamedTuple):
    """For each of the caller's terms, what turns it; empty if it survives."""

    over: str  # all that was tried, in words
    turned_by: list[str]
    rivals: frozendict[int, int] = frozendict()  # by term: the one with which it trades places


def _crossed(inside: Flags, values: Floats, errors: Floats | float = 0.0) -> tuple[Flags, Flags]:
    """Where values are on the other side of one half, and where they may be."""
    margin = np.where(inside, values - 0.5, 0.5 - values)
    return np.where(inside, margin <= 0, margin < 0), margin < 2 * errors


def _far_side(cma: CMA, inside: Flags) -> tuple[Flags, Flags, list[dict]]:
    """`_crossed` for the bound that is furthest from the conclusion, and the prior there."""
    rows = [
        {name.replace("lower" if own else "upper", "end"): value for name, value in row.items()}
        for row, own in zip(cma.inclusion().to_dict("records"), inside, strict=True)
    ]
    ends, errors = (np.array([row.get(n, 0) for row in rows]) for n in ("end", "end_mc_error"))
    return *_crossed(inside, ends, errors), rows


def _other_sign(cma: CMA, bma: BMA) -> Flags:
    """Of a covariate that is in and has one column, whether some prior reverses its mean."""
    design, sign = bma.fit.design, bma._signs
    doubted = (sign != 0) & (bma._inclusion.value[0] > 0.5)
    if isinstance(cma.theta, tuple):  # no bounds are needed where every size has the same sign
        doubted &= (first_columns(design, cma._averager.table.mean[0]) * sign < 0).any(axis=0)
    if not doubted.any():
        return doubted
    bounds = cma.coefficients()[["lower", "upper"]].to_numpy()[first_of_term(design)]
    return doubted & (bounds * sign[:, None] < 0).any(axis=1)


def over_theta(cma: CMA, bma: BMA) -> Check:
    inside = bma._inclusion.value[0] > 0.5
    crossed, close, rows = _far_side(cma, inside)
    said = np.select(
        [close, _other_sign(cma, bma)], [CLOSE, f"{OTHER_SIGN} at some θ"], ""
    ).tolist()
    tips = cma.tipping_points() if cma.theta_axis and crossed.any() else None
    for term in np.flatnonzero(crossed):
        side = OUT if inside[term] else IN
        if tips is None or cma.theta_axis is None or not tips["flips"].iloc[term]:
            where = f"at some θ, with a probability of {rows[term]['end']:.2f}"
            said[term] = f"{side} {where if tips is None else 'at every θ tried'}"
            continue
        ranges = tips["above"].iloc[term]
        if inside[term]:
            edges = [cma.theta_axis[0], *np.ravel(ranges).tolist(), cma.theta_axis[1]]
            ranges = [(a, b) for a, b in zip(edges[::2], edges[1::2], strict=True) if a < b]
        said[term] = f"{side} if {theta_ranges(ranges, cma.theta_axis)}"
        if not cma.fit.caveats() and _unsupported(cma, ranges, tips["support"].iloc[term]):
            said[term] += UNLIKELY
    words = "any θ in each covariate's interval"
    return Check(
        "any θ from {:.3g} to {:.3g}".format(*cma.theta) if cma.theta_axis else words, said
    )


def _unsupported(cma: CMA, ranges: list[tuple[float, float]], at_flips: tuple[float, ...]) -> bool:
    if (supported := cma._supported) is None or max(at_flips) >= SUPPORTED:
        return False
    theta = cma.fit.search.theta_grid(None, *cma.theta)[supported]
    return not any(((low <= theta) & (theta <= high)).any() for low, high in ranges)


def over_g(joint: CMA, bma: BMA, prior: Prior, alone: list[bool]) -> Check:
    """Under the one prior on the models; and unless g is tried ``alone``, with any θ as well."""
    assert joint.g is not None
    design, now = bma.fit.design, bma._inclusion.value[0]
    inside, found, unsure = now > 0.5, {bma.fit.g.value: now}, np.zeros(len(now), dtype=bool)
    for node, _ in joint._priors.layers:
        search, weights, _ = one_prior(design, node, prior=prior)
        posteriors = normalised(search.tables.log_evidence + weights.log_prior)
        values, *replicates = design.all_terms(np.vecmat(posteriors, search.tables.inclusion))
        found.setdefault(node.family.g.value, values)
        if replicates and "θ" not in joint.over:  # else the bounds' own errors tell
            unsure |= _crossed(inside, values, jackknife_error(np.array(replicates)))[1]
    nodes = pd.DataFrame(found).T.sort_index()
    logs, own = np.log(nodes.index.to_numpy()), nodes.index.get_loc(bma.fit.g.value)
    crossed, close, rows = _far_side(joint, inside)
    other_sign, said = _other_sign(joint, bma), []
    for term, curve in enumerate(nodes.to_numpy().T):
        side, turned = OUT if inside[term] else IN, np.flatnonzero((curve > 0.5) != inside[term])
        if len(turned):
            far = turned[np.argmin(np.abs(turned - own))]
            near = far + np.sign(own - far)
            share = (0.5 - curve[near]) / (curve[far] - curve[near])
            g = float(f"{np.exp(logs[near] + share * (logs[far] - logs[near])):.2g}")
            said.append(f"{side} if g is {'above' if far > own else 'below'} about {g:,.12g}")
        elif alone[term]:
            said.append(CLOSE if unsure[term] else "")
        elif crossed[term]:
            at = rows[term]["theta_at_end"]
            with_theta = f"θ = {at:.2g}" if isinstance(at, float) else "some θ"
            said.append(f"{side} at g = {rows[term]['g_at_end']:,.4g} with {with_theta}")
        else:
            said.append(CLOSE if close[term] else f"{OTHER_SIGN} at some g" * int(other_sign[term]))
    return Check("any g from {:,.6g} to {:,.6g}".format(*joint.g), said)


def over_dependence(bma: BMA, prior: Prior) -> Check:
    """For rows that are clearly dependent: a new fit with the ``groups`` or ``time`` it lacks."""
    fit, inside = bma.fit, bma._inclusion.value[0] > 0.5
    over = "allowing for the rows' dependence"
    unknown = Check(over, ["not known: the rows are not independent"] * len(inside))
    try:
        regression = rows_of(fit, over)
        added = {found.option: found.column for found in unmodelled_dependence(regression)}
        design, family = Lesson.of(regression, **added).learned(
            fit.search.family, np.ones(len(regression.observations.matrix), dtype=bool)
        )
        request = request_under(fit.search, prior, exact_seconds(family) < _LONGEST_EXACT_SECONDS)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            other = type(fit)(design, Search.run(family, request)).bma(prior=prior)
    except ValueError:  # no rows were saved, or the family has no such option
        return unknown
    if other.caveats() or not added:
        return unknown
    after = other._inclusion
    crossed, close = _crossed(
        inside, after.value[0], 0.0 if after.error is None else after.error[0]
    )
    options = " and ".join(f"{option}={column!r}" for option, column in added.items())
    turns = {
        f"{OUT} with {options}": crossed & inside,
        f"{IN} with {options}": crossed,
        CLOSE: close,
        f"{OTHER_SIGN} with {options}": inside & (bma._signs * other._signs < 0),
    }
    return Check(f"{over} with {options}", np.select([*turns.values()], [*turns], "").tolist())


def over_units(influence: Influence) -> Check:
    bma, shifts = influence.bma, influence._decisive()
    now, becomes = bma._inclusion.value[0], influence._becomes(influence.bma, shifts)
    close = _crossed(now > 0.5, shifts.inclusion, shifts.error)[1]
    moves = np.where(becomes != "", np.abs(shifts.inclusion - now), -1)
    said, worst = [], moves.argmax(axis=0)
    rough = [*map(influence.name_of, np.flatnonzero(np.isinf(shifts.error).any(axis=1)).tolist())]
    unsure = f"the sampler did not converge without {listed(rough, 2)}" * bool(rough)
    for term, own in enumerate(becomes.T):
        if not (kind := own[worst[term]]):
            said.append(unsure or CLOSE * bool(close[:, term].any()))
            continue
        units = [unit for unit in np.argsort(-moves[:, term]).tolist() if own[unit] == kind]
        names = [influence.name_of(unit) for unit in units[:_MOST_NAMED]]
        others = len(units) - _MOST_NAMED
        names += [f"any of {others:,} others" if others > 1 else "one other"] * (others > 0)
        joined = " or ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
        said.append(f"{kind} without {joined}")
    swaps = {
        term: _swapped(influence, term, unit, shifts.inclusion[unit] - now)
        for term, unit in enumerate(worst.tolist())
        if becomes[unit, term] in (IN, OUT)
    }
    found = frozendict({term: other for term, other in swaps.items() if other is not None})
    unfitted = listed(map(influence.name_of, influence._left_out.failures), 2)
    but = f" other than {unfitted}" * bool(unfitted)
    return Check(f"the loss of any one {influence.unit}{but}", said, found)


def _swapped(influence: Influence, term: int, unit: int, moves: Floats) -> int | None:
    """The term that moves the other way without the unit, and is like this one in the other rows.

    The loss of a large group can move several covariates that have nothing in common.
    """
    design, own, _ = influence._left_out.regression
    with np.errstate(invalid="ignore", divide="ignore"):
        correlation = np.corrcoef(own.matrix[influence._units.codes != unit].T)[:-1, :-1]
    alike = (np.abs(correlation[design.term_of_column == term]) >= _RIVAL_CORRELATION).any(axis=0)
    likely = influence.bma._inclusion.value[0] + moves.clip(0) > 0.5
    against = (
        -np.sign(moves[term]) * moves * likely * (np.bincount(design.term_of_column, alike) > 0)
    )
    return int(against.argmax()) if against.max() >= _RIVAL_LEAST_MOVE else None


def rivals(bma: BMA, checks: list[Check]) -> dict[int, int]:
    """By term, the one that is likely in the models without it and unlikely beside it.

    Where one of those sides has hardly any probability, only leaving something out shows a rival.
    """
    design, now = bma.fit.design, bma._inclusion.value[0]
    free = design.term_order[design.n_always_terms :].tolist()
    without, beside = Pool.of(bma._averager, bma._log_prior, _RIVAL_POOL).given()
    gaps = np.where((without > 0.5) & (beside < 0.5), without - beside, 0)
    return {term: other for check in checks for term, other in check.rivals.items()} | {
        term: free[own.argmax()]
        for term, own in zip(free, gaps, strict=True)
        if own.max() >= _RIVAL_GAP and min(now[term], 1 - now[term]) >= _RIVAL_LEAST_CHANCE
    }
