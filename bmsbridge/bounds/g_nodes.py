"""Searches at a few values of g, between which the evidence can be interpolated.

The nodes are Chebyshev's in ln(1 + g), in which a column's penalty is a straight line.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bmsbridge.arrays import Floats, normalised
from bmsbridge.bounds import chebyshev
from bmsbridge.bounds.reweighting import OtherG
from bmsbridge.design.traits import TRAITS
from bmsbridge.engines.search import Search
from bmsbridge.evidence.record import ModelSample, Sampling
from bmsbridge.evidence.table import SizeTable, stacked
from bmsbridge.progress import progress_bar

# Each number of nodes includes the last. Over such widths in ln(1 + g), five are seldom enough.
_COUNTS, _COUNTS_FROM_SEVEN, _WIDTHS_FOR_SEVEN = (
    (3, 5, 9, 17, 33, 65, 129),
    (7, 13, 25, 49, 97),
    (1.5, 2.5),
)
# For the effect of the last term. With few nodes the terms fall fast, and the rest is far smaller.
_TOLERANCE, _TOLERANCE_FOR_FEW = 3e-5, 1e-4
_ROUGH_TOLERANCE = 3e-3  # where the evidence is itself estimated, more nodes would follow noise
_REWEIGHTED_DRAWS, _REWEIGHTED_ERROR = 1024, 0.002
_LOG_ODDS = np.linspace(-7, 7, 57)


class AbruptError(ValueError):
    """No number of nodes follows the results over a range of g."""


def g_at(places: Floats, low: float, high: float) -> Floats:
    """The g at each place from −1 to 1."""
    inner = np.expm1(np.interp(places, [-1, 1], np.log1p([low, high])))
    return np.select([places <= -1, places >= 1], [low, high], inner)


def place_of(g: Floats, low: float, high: float) -> Floats:
    return np.interp(np.log1p(g), np.log1p([low, high]), [-1, 1])


def natively(search: Search) -> Search:
    """BMS gives the same numbers, but takes far longer at each node."""
    return search if search.evidence.engine == "native" else _again(search, search.family.g.value)


def as_sampled(search: Search) -> Search:
    """An exact search whose draws may be reweighted to another g. At its own, no error arises."""
    sample, table = search.draws, search.evidence.table
    if sample is None or search.evidence.sampling:
        return search
    sizes, rng = sample.included.sum(axis=1), np.random.default_rng(search.request.options.seed)
    kept = rng.random(len(sizes)) * np.bincount(sizes)[sizes] < _REWEIGHTED_DRAWS
    sample = ModelSample(
        sample.included[kept], sample.weight[kept], sample.batch[kept], sample.best
    )
    counts = np.bincount(sizes[kept], sample.weight, len(table.log_evidence))
    replicates = (table,) * (int(sample.batch.max()) + 1)
    sampling = Sampling(replicates, len(sample.batch), counts, (0, 1), 0, _REWEIGHTED_ERROR, True)
    evidence = replace(search.evidence, sample=sample, sampling=sampling)
    return Search(search.family, search.request.natively(exact=True), evidence)


def _again(search: Search, g: float) -> Search:
    request = search.request.natively(exact=search.evidence.sampling is None)
    same = g == search.family.g.value
    return Search.run(search.family if same else search.family.changed(g=g), request)


def searches_over(
    own: Search, low: float, high: float, accurate: Callable[[Search], bool]
) -> tuple[Search, ...]:
    """One at each node. A sampled search is reweighted wherever the result stays ``accurate``."""
    sampled, found = own.evidence.sampling is not None, {own.family.g.value: own}
    drawn = [OtherG(own)] if sampled else []
    worth_repeating = sampled and own.request.search != "enumerate" and accurate(own)

    def at(g: float) -> Search:
        for source in sorted(drawn, key=lambda one: abs(np.log1p(one.g) - np.log1p(g))):
            moved = source.at(g)
            if not worth_repeating or accurate(moved):
                return moved
        search = _again(own, g)
        drawn.extend([OtherG(search)] if sampled else [])
        return search

    exact = not sampled and TRAITS[own.family.name].closed_form
    middling = _WIDTHS_FOR_SEVEN[0] < np.log1p(high) - np.log1p(low) < _WIDTHS_FOR_SEVEN[1]
    counts = _COUNTS_FROM_SEVEN if exact and middling else _COUNTS
    for count in counts if low < high else [1]:
        values = g_at(chebyshev.nodes(count), low, high).tolist()
        new = [g for g in values if g not in found]
        label = f"Searching at {count} values of g"
        with progress_bar(label, len(new), show=own.request.options.progress) as advance:
            for g in new:
                found[g] = at(g)
                advance(1)
        searches = tuple(found[g] for g in values)
        tolerance = _TOLERANCE_FOR_FEW if count <= 7 else _TOLERANCE
        if not exact:
            errors = [
                one.evidence.sampling.worst_error for one in searches if one.evidence.sampling
            ]
            # Separate runs differ by their errors; reweighted ones share theirs.
            tolerance = max([_ROUGH_TOLERANCE, *(3 * error for error in errors if drawn[1:])])
        if count == 1 or _doubt(stacked([one.evidence.table for one in searches])) <= tolerance:
            return searches
    raise AbruptError(
        f"The results change too abruptly over g from {low:.6g} to {high:.6g} to be bounded "
        "accurately. Split that range into narrower ones."
    )


def _doubt(tables: SizeTable) -> float:
    """How far the last term of the interpolation moves a probability, under any θ."""
    possible = np.isfinite(tables.log_evidence).all(axis=0)
    log_evidence, mean = tables.log_evidence[:, possible], tables.mean[:, possible]
    spread = np.sqrt((tables.mean_square[:, possible] - mean**2).clip(0) + 1e-12).mean(axis=0)
    # A distribution function bends about as a sine does while the mean moves by some SDs.
    tails = np.sin((mean - mean.mean(axis=0)) / spread + np.pi / 4) / 4
    sizes = np.broadcast_to(np.eye(mean.shape[1]), (*log_evidence.shape, mean.shape[1]))
    values = np.dstack([tables.inclusion[:, possible], mean, tails, sizes])
    tilts = np.outer(_LOG_ODDS, np.flatnonzero(possible))
    whole = normalised(log_evidence[:, None] + tilts) @ values
    log_evidence, values = (part - chebyshev.last_term(part) for part in (log_evidence, values))
    return float(np.abs(normalised(log_evidence[:, None] + tilts) @ values - whole).max())
