"""Finding rows of totals, means and the like by their arithmetic.

A row's evidence is a log likelihood ratio: how much likelier its cells are as one statistic of a
block of rows than as one more row like them. Labels only add to it, so they may be in any language.
"""

from dataclasses import dataclass

import numpy as np

from bmsbridge.arrays import Floats

_FOOTER = 12  # the most rows in one run of summaries
WINDOW = 1000  # the most rows over a subtotal
_SURE, _DOUBTFUL, _LIKELY = np.log([1e5, 300, 3])
_NAMED = _SURE  # what a label such as "Mean" adds
_POWERS_OF_TEN, _QUARTERS = 10.0 ** np.arange(13), np.linspace(0, 1, 5)


@dataclass(frozen=True)
class Rows:
    """Numbers by row, the evidence in each row's looks, and which are labelled as a statistic."""

    positions: np.ndarray
    values: Floats
    odd: np.ndarray
    named: np.ndarray

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, which: slice | np.ndarray) -> Rows:
        return Rows(*(part[which] for part in vars(self).values()))


def find_summaries(rows: Rows) -> tuple[list[int], list[int]]:
    """The positions of the rows that surely summarise others, and of those that may."""
    sure: list[int] = []
    doubtful: list[int] = []
    with np.errstate(all="ignore"):
        for under in (True, False):
            searches = [_subtotals, _footer]
            while searches:
                found, evidence = searches.pop(0)(rows)
                if under and sure and _LIKELY < evidence < _DOUBTFUL:  # one kind brings another
                    evidence = _SURE
                if evidence > (_DOUBTFUL if under else _SURE):
                    (sure if evidence > _SURE else doubtful).extend(found)
                    rows = rows[~np.isin(rows.positions, found)]
                    if searches:  # subtotals may have subtotals
                        searches.insert(0, _subtotals)
            rows = rows[::-1]
            if len(rows) > 100 * WINDOW and not rows.odd[-1]:  # not worth a second look
                break
    return sorted(sure), sorted(doubtful)


def _last_digit(values: Floats) -> Floats:
    """The worth of each number's last decimal, to at most ten significant digits."""
    scaled = np.abs(values)[..., None] * _POWERS_OF_TEN
    ended = (np.abs(scaled - scaled.round()) <= 1e-13 * scaled) | (scaled > 1e9)
    ended[..., -1] = True
    return 1 / _POWERS_OF_TEN[ended.argmax(axis=-1)]


def _evidence(rows: Rows, block: Floats, drift: float = 0) -> Floats:
    """For each row. ``drift`` is the share of rows that ``block`` may lack."""
    ordered = block.T.copy()
    ordered.sort()
    if not (used := ordered[:, 0] < np.inf).any():
        return np.zeros(len(rows))
    ordered = ordered if used.all() else ordered[used]
    ratios = _ratios(rows.values.T[used], ordered, block[-3:].T[used], drift)
    evidence = np.log(np.mean(np.exp(np.log(ratios).sum(axis=1).clip(max=500)), axis=0))
    # Sorted or repeated observations can be the least or the greatest in every column at once.
    repeats = (rows.values[:, None] == block[-WINDOW:]).all(axis=2).any(axis=1)
    evidence[repeats] = evidence[repeats].clip(max=0)
    return evidence + np.where(rows.named & (evidence > -1), _NAMED, rows.odd * (evidence > 0.1))


def _ratios(cells: Floats, ordered: Floats, latest: Floats, drift: float) -> Floats:
    """Likelihood ratios by statistic, column and cell. Each argument has a row for each column.

    ``ordered`` holds a column's values in order, with any gaps last, and ``latest`` its last few.
    """
    columns = [column[: column.searchsorted(np.inf)] for column in ordered]
    n = np.array([[len(column)] for column in columns])
    mean = np.array([[column.sum()] for column in columns]) / n
    deviations = [column - centre for column, centre in zip(columns, mean, strict=True)]
    sd = np.sqrt([[one @ one] for one in deviations] / np.maximum(n - 1, 1))
    places = (n - 1) * _QUARTERS
    below, above = (
        np.take_along_axis(ordered, end(places).astype(int), axis=1) for end in (np.floor, np.ceil)
    )
    quartiles = below * (1 - places % 1) + above * (places % 1)
    spreads = [sd, sd * np.sqrt(1 - 1 / n), sd / np.sqrt(n), sd**2]
    statistics = np.array([mean * n, mean, n, *spreads, *quartiles.T[..., None]])
    spaced = np.minimum(np.arange(20) * (n // 20 + 1), n - 1)
    unit = _last_digit(np.take_along_axis(ordered, spaced, axis=1)).min(axis=1, keepdims=True)
    # The statistic may have been taken before the rows were rounded.
    blur = unit / np.sqrt(n) + drift * sd
    slack = drift * abs(statistics) + [blur * n, *[blur] * (len(statistics) - 1)]
    rounding, scale = 0.5001 * _last_digit(cells), np.maximum(sd, unit)
    density = 1 / (np.pi * scale * (1 + ((cells - mean) / scale) ** 2))
    ratios = np.full((len(statistics), *cells.shape), 0.1)
    for share, reach in (0.8, rounding[None]), (0.1, rounding + slack):
        ends = np.array([cells - reach, cells + reach])
        below, above = np.stack([c.searchsorted(ends[:, :, at]) for at, c in enumerate(columns)], 2)
        nearby = (abs(cells - latest.T[:, None, :, None]) <= reach).mean(axis=0)  # often alike
        chance = np.maximum(np.maximum(2 * reach * density, (above - below) / n), nearby)
        ratios += np.where(abs(cells - statistics) <= reach, share / chance.clip(1e-12, 1), 0)
    # A row of totals often holds the mean of what cannot be added up.
    return np.where(np.isnan(cells), 1, np.vstack([ratios, ratios[:2].mean(axis=0)[None]]))


def _footer(rows: Rows) -> tuple[list[int], float]:
    """The last rows that best summarise the rest, and the evidence that they do."""
    cuts = range(max(2, len(rows) - _FOOTER), len(rows))
    if len(rows) > WINDOW:  # one rough look spares a dozen exact ones
        rough = _evidence(rows[cuts[0] :], rows.values[: cuts[0]], 2 * _FOOTER / len(rows))
        if rough.max() < _LIKELY:
            return [], 0
    # A statistic that is not known here, such as skewness, does not count much against its run.
    runs = [_evidence(rows[cut:], rows.values[:cut]).clip(min=-3 * _LIKELY) for cut in cuts]
    best = max(runs, key=lambda run: (run - _LIKELY).sum(), default=np.zeros(1))
    total = (best - _LIKELY).sum() + _LIKELY
    if (best > 0).all():
        return list(rows.positions[-len(best) :]), total
    return list(rows.positions[(best > 2 * _LIKELY).argmax() - len(best) :]), min(total, _SURE)


def _subtotals(rows: Rows) -> tuple[list[int], float]:
    """Summaries of one group after another, and the evidence for them together."""
    found: list[int] = []
    start, groups, total, most = 0, 0, 0.0, np.inf
    while group := _next_group(rows[start : start + WINDOW]):
        skipped, size, run = group
        if skipped == 2 and np.array_equal(rows.values[start], rows.values[start + 1], True):
            found.append(rows.positions[start + 1])  # the total of a group of one
        start += skipped + size + len(run)
        found.extend(rows.positions[start - len(run) : start])
        groups, total = groups + 1, total + run.sum() - np.log(size)
        if run[0] < 3 * _LIKELY:  # the other groups do not prove this one
            most = _SURE
    # Chance gives a match here and there, but seldom groups that fill the table.
    covered = start >= len(rows) - _FOOTER - 2 and 2 * start > len(rows)
    return found, min(total if covered else total - _SURE, most) * (groups > 1)


def _next_group(rows: Rows) -> tuple[int, int, Floats] | None:
    """The rows passed over, the size of the first group, and the evidence for its summaries."""
    rounding = 0.5001 * _last_digit(rows.values)
    ends = []
    for skipped in range(3):  # the total of a wider group may come first
        values, reach = rows.values[skipped:], rounding[skipped + 1 :]
        sums, cells = np.nancumsum(values, axis=0)[:-1], values[1:]
        means = sums / np.cumsum(~np.isnan(values), axis=0)[:-1]
        largest = np.fmax.accumulate(abs(values))[:-1]
        summed, averaged = abs(cells - sums) <= 3 * reach, abs(cells - means) <= reach
        telling = summed & (abs(cells) > largest + 4 * reach)
        telling |= averaged & (abs(cells - values[:-1]) > 4 * reach)
        fits = np.where(rows.odd[skipped + 1 :, None] > 0, summed | averaged, telling)
        likely = 2 * fits.sum(axis=1) >= (~np.isnan(cells)).sum(axis=1).clip(min=1)
        ends += [(skipped + 1 + at, skipped) for at in np.flatnonzero(likely)[:_FOOTER] if at]
    best, least = None, _LIKELY
    for end, skipped in sorted(ends):
        run = _evidence(rows[end : end + _FOOTER], rows.values[skipped:end])
        if run[0] - rows.odd[end] > least:
            more = np.r_[run[1:] > _DOUBTFUL, False].argmin()
            best, least = (skipped, end - skipped, run[: 1 + more]), run[0] - rows.odd[end]
        if least > _DOUBTFUL:
            break
    return best
