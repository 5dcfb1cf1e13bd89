"""Moves on G itself, with the allocations summed out.

Alternating between G and the allocations changes a weight by about 1/√n a sweep, so on its own
it stalls on long samples. These moves split an atom, merge two, or slide two apart, keeping the
moments of the rate that the data pin down (after Richardson and Green 1997). They act on the
atoms heavier than a threshold, whose density under the Dirichlet process is ∏ α g₀(θ) / weight.
"""

import math

import numpy as np

from bmsbridge.jit import inner_kernel, kernel
from bmsbridge.price.counts.allocation import THETA, TIES, WEIGHT, likelihoods

# Lighter atoms hold so few observations that reallocation renews them quickly.
_LIGHTEST_IN_OBSERVATIONS = 4.0
_LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)


@inner_kernel
def _log_base(rate: float, mu: float, sigma: float) -> float:
    """The base distribution's log density, on the scale of the rate."""
    theta = math.log(rate)
    return -0.5 * ((theta - mu) / sigma) ** 2 - theta - math.log(sigma) - _LOG_ROOT_TWO_PI


@inner_kernel
def _gap_scale(rate: float, weight: float, share: float, n: float, sigma: float) -> float:
    """A gap between two halves of an atom that the data would barely notice."""
    unnoticed = math.sqrt(rate / (weight * share * (1 - share) * math.sqrt(n)))
    return min(unnoticed, 1.5 * sigma * rate)


@inner_kernel
def _accept(
    table: np.ndarray,
    change: np.ndarray,
    floor: float,
    work: np.ndarray,
    uniform: float,
) -> bool:
    """Test adding four signed atoms to G on the likelihood; ``work[0]`` follows if it passes."""
    scratch = work[1]
    lowest, highest = table.shape[1], 0
    for k in range(4):
        weight = change[WEIGHT, k]
        if weight != 0:
            first, end = likelihoods(table, change[THETA, k], floor, scratch)
            lowest, highest = min(lowest, first), max(highest, end)
            for d in range(first, end):
                work[2, d] += weight * scratch[d]
    log_ratio = 0.0
    for d in range(lowest, highest):
        relative = work[2, d] / work[0, d]
        if abs(relative) < 1e-3:
            log_ratio += table[TIES, d] * relative * (1 - relative * (0.5 - relative / 3))
        else:
            log_ratio += table[TIES, d] * math.log(max(1 + relative, 1e-300))
    accepted = math.log(uniform) < log_ratio
    for d in range(lowest, highest):
        if accepted:
            work[0, d] += work[2, d]
        work[2, d] = 0.0
    return accepted


@kernel
def reshape(
    table: np.ndarray,
    atoms: np.ndarray,
    used: int,
    n: float,
    alpha: float,
    mu: float,
    sigma: float,
    floor: float,
    work: np.ndarray,
    moves: int,
    rng: np.random.Generator,
) -> int:
    """Try ``moves`` moves and return the number of atoms. ``atoms`` has room for that many more.

    ``work`` holds each count's likelihood under G, a scratch row and a row of zeros.
    """
    lightest = _LIGHTEST_IN_OBSERVATIONS / n
    heavy = np.empty(used + moves, np.int64)
    count = 0
    for k in range(used):
        if atoms[WEIGHT, k] > lightest:
            heavy[count] = k
            count += 1
    change = np.empty((2, 4))
    for _ in range(moves):
        kind = rng.random()
        splits, merges = kind < 0.15, 0.15 <= kind < 0.75
        if count < (1 if splits else 2):
            continue
        pick = int(rng.random() * count)
        other = pick if splits else (pick + 1 + int(rng.random() * (count - 1))) % count
        if atoms[THETA, heavy[pick]] > atoms[THETA, heavy[other]]:
            pick, other = other, pick
        i, j = heavy[pick], heavy[other]
        low, high = math.exp(atoms[THETA, i]), math.exp(atoms[THETA, j])
        weight = atoms[WEIGHT, i] + (0.0 if splits else atoms[WEIGHT, j])
        if weight <= 2 * lightest:
            continue
        # The pair is described by its weight, mean rate, lower atom's share and gap.
        share, gap = atoms[WEIGHT, i] / weight, high - low
        rate = low + (1 - share) * gap
        reach = math.log(weight / lightest - 1)

        if splits or merges:
            if splits:
                share = 1 / (1 + math.exp(reach * (2 * rng.random() - 1)))
            scale = _gap_scale(rate, weight, share, n, sigma)
            if splits:
                gap = scale * abs(rng.standard_normal())
                low, high = rate - (1 - share) * gap, rate + share * gap
            if not low > 0:
                continue
            # Merges are tried four times as often; shares and gaps are as drawn just above.
            pairs_an_atom = (count + 1 if splits else count) / 2
            log_ratio = math.log(4 * alpha * reach * scale / pairs_an_atom) + _LOG_ROOT_TWO_PI
            log_ratio += 0.5 * (gap / scale) ** 2 - _log_base(rate, mu, sigma)
            log_ratio += _log_base(low, mu, sigma) + _log_base(high, mu, sigma)
            if merges:
                log_ratio, share, low = -log_ratio, 1.0, rate
        else:
            variance = share * (1 - share) * gap**2
            step = min(2.0, 1.5 / (math.sqrt(n) * weight * (variance / rate) ** 1.5))
            logit = math.log(share / (1 - share)) + step * rng.standard_normal()
            if not (step > 0.05 and abs(logit) < reach):
                continue
            log_ratio = -math.log(gap) - _log_base(low, mu, sigma) - _log_base(high, mu, sigma)
            share = 1 / (1 + math.exp(-logit))
            gap = math.sqrt(variance / (share * (1 - share)))
            low, high = rate - (1 - share) * gap, rate + share * gap
            if not low > 0:
                continue
            log_ratio += math.log(gap) + _log_base(low, mu, sigma) + _log_base(high, mu, sigma)

        # Delayed acceptance: most moves fail on the prior, before any likelihood is computed.
        if not math.log(rng.random()) < log_ratio:
            continue
        change[THETA, 0], change[WEIGHT, 0] = atoms[THETA, i], -atoms[WEIGHT, i]
        change[THETA, 1], change[WEIGHT, 1] = atoms[THETA, j], 0.0 if splits else -atoms[WEIGHT, j]
        change[THETA, 2], change[WEIGHT, 2] = math.log(low), share * weight
        change[THETA, 3], change[WEIGHT, 3] = math.log(high), (1 - share) * weight
        if not _accept(table, change, floor, work, rng.random()):
            continue
        if splits:
            j = heavy[count] = used
            used, count = used + 1, count + 1
        elif merges:
            count -= 1
            heavy[other] = heavy[count]
        atoms[THETA, i], atoms[WEIGHT, i] = change[THETA, 2], change[WEIGHT, 2]
        atoms[THETA, j], atoms[WEIGHT, j] = change[THETA, 3], change[WEIGHT, 3]
    return used
