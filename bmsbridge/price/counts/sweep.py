"""Sweeps of the sampler for the Poisson Dirichlet-process mixture (eq. 10)."""

import math

import numpy as np

from bmsbridge.jit import APART, COMPACT, inner_kernel, kernel
from bmsbridge.price.counts.allocation import (
    SIZE,
    THETA,
    TIES,
    TOTAL,
    WEIGHT,
    allocate,
    mixture_likelihood,
)
from bmsbridge.price.counts.priors import CountPrior, HalfT
from bmsbridge.price.counts.reshaping import reshape

# What a sweep records. The last four are also the chain's state, beside its atoms.
RECORDED = ("mean", "mu", "sigma", "alpha", "clusters")
MEAN, MU, SIGMA, ALPHA, CLUSTERS = range(5)
_MU_MEAN, _MU_SD, _IS_HALF_T, _SIGMA_SHAPE, _SIGMA_SCALE, _ALPHA_SHAPE, _ALPHA_RATE = range(7)


def prior_vector(prior: CountPrior) -> np.ndarray:
    """The prior as the kernels read it.

    A half-t σ has an inverse-gamma σ² of shape df / 2, whose own scale is Gamma(1/2) with
    scale df · scale².
    """
    sigma = prior.sigma
    if isinstance(sigma, HalfT):
        spread = 1.0, sigma.df / 2, sigma.df * sigma.scale**2
    else:
        spread = 0.0, sigma.shape, sigma.scale
    return np.array(
        [prior.mu.mean, prior.mu.sd, *spread, prior.alpha.shape, prior.alpha.rate], float
    )


@inner_kernel
def _update_atoms(atoms: np.ndarray, state: np.ndarray, rng: np.random.Generator) -> None:
    """Propose each occupied θ afresh, from a logistic fitted to its conditional posterior."""
    mu, precision = state[MU], state[SIGMA] ** -2.0
    for k in range(int(state[CLUSTERS])):
        size, total, old = atoms[SIZE, k], atoms[TOTAL, k], atoms[THETA, k]
        mode = (total + 0.5) * math.log((total + 0.5) / size) + precision * mu
        mode /= total + 0.5 + precision
        curvature = precision
        for _ in range(100):
            expected = size * math.exp(mode)
            curvature = expected + precision
            step = (total - expected - precision * (mode - mu)) / curvature
            mode += min(step, 1.0)
            if step * step * curvature < 0.1:
                break
        scale, u = 0.58 / math.sqrt(curvature), rng.random()
        new = mode + scale * math.log(u / (1 - u))
        tail = math.exp(-abs(old - mode) / scale)
        log_ratio = total * (new - old) - size * (math.exp(new) - math.exp(old))
        log_ratio -= 0.5 * precision * ((new - mu) ** 2 - (old - mu) ** 2)
        if rng.random() * u * (1 - u) * (1 + tail) ** 2 < math.exp(log_ratio) * tail:
            atoms[THETA, k] = new


@inner_kernel
def _log_hyperprior(mu: float, sigma: float, prior: np.ndarray) -> float:
    """Of μ and ln σ."""
    shape, scale = prior[_SIGMA_SHAPE], prior[_SIGMA_SCALE]
    if prior[_IS_HALF_T]:
        spread = math.log(sigma) - (shape + 0.5) * math.log1p(sigma**2 / scale)
    else:
        spread = -2 * shape * math.log(sigma) - scale / sigma**2
    return spread - 0.5 * ((mu - prior[_MU_MEAN]) / prior[_MU_SD]) ** 2


@inner_kernel
def _update_base(
    atoms: np.ndarray, state: np.ndarray, prior: np.ndarray, rng: np.random.Generator
) -> None:
    """Update μ and σ given the occupied atoms, then move all of them together."""
    clusters, variance = int(state[CLUSTERS]), state[SIGMA] ** 2
    precision = clusters / variance + prior[_MU_SD] ** -2.0
    mu, squares, events = prior[_MU_MEAN] / prior[_MU_SD] ** 2, 0.0, 0.0
    for k in range(clusters):
        mu += atoms[THETA, k] / variance
        events += atoms[TOTAL, k]
    mu = mu / precision + rng.standard_normal() / math.sqrt(precision)
    for k in range(clusters):
        squares += (atoms[THETA, k] - mu) ** 2
    shape, scale = prior[_SIGMA_SHAPE], prior[_SIGMA_SCALE]
    if prior[_IS_HALF_T]:
        scale = rng.standard_gamma(shape + 0.5) / (1 / variance + 1 / scale)
    sigma = math.sqrt((scale + squares / 2) / rng.standard_gamma(shape + clusters / 2))

    # When σ is small, it and the atoms hold each other still. A joint stretch or shift frees them.
    for move in range(2):
        shift, stretch = 0.0, 1.0
        if move == 0:
            shift = 2 * rng.standard_normal() / math.sqrt(events + 1)
        else:
            stretch = math.exp(2 * rng.random() ** 2 * rng.standard_normal())
        log_ratio = _log_hyperprior(mu + shift, sigma * stretch, prior)
        log_ratio -= _log_hyperprior(mu, sigma, prior)
        for k in range(clusters):
            old = atoms[THETA, k]
            step = shift + (stretch - 1) * (old - mu)
            log_ratio += atoms[TOTAL, k] * step - atoms[SIZE, k] * math.exp(old) * math.expm1(step)
        if math.log(rng.random()) < log_ratio:
            for k in range(clusters):
                atoms[THETA, k] += shift + (stretch - 1) * (atoms[THETA, k] - mu)
            mu, sigma = mu + shift, sigma * stretch
    state[MU], state[SIGMA] = mu, sigma


@inner_kernel
def _update_alpha(state: np.ndarray, n: float, prior: np.ndarray, rng: np.random.Generator) -> None:
    """Escobar and West's (1995) auxiliary-variable step."""
    rate = prior[_ALPHA_RATE] + math.log1p(
        rng.standard_gamma(n) / rng.standard_gamma(state[ALPHA] + 1)
    )
    shape = prior[_ALPHA_SHAPE] + state[CLUSTERS] - 1
    if rng.random() * (shape + n * rate) < shape:
        shape += 1
    state[ALPHA] = max(rng.standard_gamma(shape) / rate, 1e-300)


@inner_kernel(_nrt=True, hints=APART)
def _draw_mixing(
    atoms: np.ndarray, state: np.ndarray, least: float, room: int, rng: np.random.Generator
) -> tuple[np.ndarray, int]:
    """Draw G given the clusters, and return a table of its atoms with ``room`` for more.

    What the clusters leave is broken into sticks until less than ``least`` remains, which goes
    to one last atom.
    """
    used, alpha = int(state[CLUSTERS]), state[ALPHA]
    total = rest = rng.standard_gamma(alpha)
    for k in range(used):
        atoms[WEIGHT, k] = rng.standard_gamma(atoms[SIZE, k])
        total += atoms[WEIGHT, k]
    for k in range(used):
        atoms[WEIGHT, k] /= total
    rest /= total
    while True:
        if used + room >= atoms.shape[1]:
            larger = np.empty((4, 2 * (used + room)))
            for k in range(used):
                larger[THETA, k], larger[WEIGHT, k] = atoms[THETA, k], atoms[WEIGHT, k]
            atoms = larger
        kept = rest * math.exp(-rng.standard_exponential() / alpha) if rest > least else 0.0
        atoms[THETA, used] = state[MU] + state[SIGMA] * rng.standard_normal()
        atoms[WEIGHT, used] = rest - kept
        used, rest = used + 1, kept
        if rest == 0:
            return atoms, used


@inner_kernel
def _log_jump_weight(state: np.ndarray, centre: float, prior: np.ndarray) -> float:
    """The prior of (μ, ln σ, ln α) over the two logistics that `_jump` proposes from."""
    log_alpha = math.log(state[ALPHA])
    weight = _log_hyperprior(state[MU], state[SIGMA], prior)
    weight += prior[_ALPHA_SHAPE] * log_alpha - prior[_ALPHA_RATE] * state[ALPHA]
    return weight + 2 * math.log(
        math.cosh(log_alpha / 2) * math.cosh((math.log(state[SIGMA]) + centre / 4 + 1) / 3)
    )


@inner_kernel(_nrt=True, hints=APART)
def _jump(
    table: np.ndarray,
    atoms: np.ndarray,
    used: int,
    state: np.ndarray,
    prior: np.ndarray,
    least: float,
    room: int,
    work: np.ndarray,
    rng: np.random.Generator,
) -> tuple[np.ndarray, int]:
    """Propose a whole new α, σ and G that keep the mean of θ.

    Counts that are nearly Poisson are explained both by a small α and by a small σ, and local
    moves seldom pass from one to the other.
    """
    centre = 0.0
    for k in range(used):
        centre += atoms[WEIGHT, k] * atoms[THETA, k]
    proposed = np.zeros(state.size)
    proposed[ALPHA] = 1 / rng.random() - 1
    proposed[SIGMA] = (1 / rng.random() - 1) ** 1.5 * math.exp(-centre / 4 - 1)
    if not 1e-6 < min(proposed[ALPHA], state[ALPHA]) <= max(proposed[ALPHA], state[ALPHA]) < 100:
        return atoms, used
    fresh, count = _draw_mixing(np.empty((4, 64 + room)), proposed, least, room, rng)
    proposed[MU] = centre
    for k in range(count):
        proposed[MU] -= fresh[WEIGHT, k] * fresh[THETA, k]
    for k in range(count):
        fresh[THETA, k] += proposed[MU]
    log_ratio = _log_jump_weight(proposed, centre, prior) - _log_jump_weight(state, centre, prior)
    if not math.log(rng.random()) < log_ratio:
        return atoms, used
    log_ratio = 0.0
    for sign, candidate, size in ((1, fresh, count), (-1, atoms, used)):
        if mixture_likelihood(table, candidate, size, work[0], work[1])[0] == 0:
            return atoms, used
        for d in range(table.shape[1]):
            log_ratio += sign * table[TIES, d] * math.log(work[0, d])
    if not math.log(rng.random()) < log_ratio:
        return atoms, used
    state[MU], state[SIGMA], state[ALPHA] = proposed[MU], proposed[SIGMA], proposed[ALPHA]
    return fresh, count


@kernel(hints=COMPACT)
def advance(
    table: np.ndarray,
    atoms: np.ndarray,
    state: np.ndarray,
    prior: np.ndarray,
    moves: int,
    jumps: int,
    record: np.ndarray,
    latent: np.ndarray,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray, int]:
    """Run a sweep for each row of ``record``.

    Return the table of atoms, the last sweep's G (occupied atoms first), and the number of
    likelihood terms summed, which is −1 if some count was impossible.
    """
    n = 0.0
    for d in range(table.shape[1]):
        n += table[TIES, d]
    # The last atom is exact unless two observations pick it, so its weight can be 0.01 / n.
    least = min(0.01 / n, 1e-5)
    work = np.zeros((3, table.shape[1]))
    mixed, scratch = work[0], work[1]
    mixing, terms = np.empty((2, 0)), 0
    for sweep in range(record.shape[0]):
        _update_atoms(atoms, state, rng)
        _update_base(atoms, state, prior, rng)
        _update_alpha(state, n, prior, rng)
        atoms, used = _draw_mixing(atoms, state, least, moves, rng)
        state[MEAN] = 0.0
        for k in range(used):
            state[MEAN] += atoms[WEIGHT, k] * math.exp(min(atoms[THETA, k], 700.0))
        for column in range(state.size):
            record[sweep, column] = state[column]
        if sweep == record.shape[0] - 1:
            mixing = np.empty((2, used))
            for k in range(used):
                mixing[THETA, k], mixing[WEIGHT, k] = atoms[THETA, k], atoms[WEIGHT, k]

        for _ in range(jumps):
            atoms, used = _jump(table, atoms, used, state, prior, least, moves, work, rng)
        floor, summed = mixture_likelihood(table, atoms, used, mixed, scratch)
        if floor == 0:
            return atoms, mixing, -1
        terms += (1 + jumps) * summed + 20 * (used + moves)
        alpha, mu, sigma = state[ALPHA], state[MU], state[SIGMA]
        used = reshape(table, atoms, used, n, alpha, mu, sigma, floor, work, moves, rng)
        state[CLUSTERS] = allocate(table, atoms, used, floor, mixed, scratch, latent, rng)
    return atoms, mixing, terms
