"""Kernels for weighted sums of Student t distributions with the same degrees of freedom.

Arrays of components are (components, targets). A component with scale zero is a point mass.
"""

import functools
import math

import numpy as np
lazy from scipy.special import betaln, stdtr

from bmsbridge.arrays import Floats, Integers
from bmsbridge.families.gaussian.least_squares import Solver, solved
from bmsbridge.jit import VECTORISE, kernel

# The distribution function is tabulated in u = t/(_BEND + |t|), which brings both tails in.
_BEND = 4.0
_STEPS = 2048


@kernel(fastmath=VECTORISE, _nrt=False)
def locations_and_scales(
    solver: Solver, starts: Integers, shrinkage: Floats, squared_scale: Floats, targets: Floats,
    noise: Floats, location: Floats, scale: Floats, room: Floats,
) -> None:  # fmt: skip
    """For each column z of ``targets``: s·z′b, and the root of squared_scale·(s·z′Vz + noise).

    Model m has the components from ``starts[m]`` up to ``starts[m + 1]``, each with its own s.
    ``room`` is (6, targets), and at least four wide.
    """
    count, block = len(noise), room
    centre, leverage, upper, lower = room[2], room[3], room[4], room[5]
    for place in range(len(solver.models)):
        model, (size, _, _, order, work) = solver.models[place], solved(solver, place)
        for target in range(count):
            centre[target] = leverage[target] = 0.0
        for i in range(size):
            column, coefficient = order[i], work[size, i]
            for target in range(count):
                centre[target] += coefficient * targets[column, target]
        # Two rows of W and four of its columns at a time, since loads and stores set the pace.
        for i in range(0, size, 2):
            for target in range(count):
                upper[target] = lower[target] = 0.0
            for start in range(0, min(i + 2, size), 4):
                for j in range(4):
                    block[0, j] = work[i, start + j] if start + j <= i else 0.0
                    block[1, j] = work[i + 1, start + j] if start + j <= i + 1 < size else 0.0
                a, b = order[start], order[min(start + 1, size - 1)]
                c, d = order[min(start + 2, size - 1)], order[min(start + 3, size - 1)]
                ua, ub, uc, ud = block[0, 0], block[0, 1], block[0, 2], block[0, 3]
                la, lb, lc, ld = block[1, 0], block[1, 1], block[1, 2], block[1, 3]
                for target in range(count):
                    za, zb = targets[a, target], targets[b, target]
                    zc, zd = targets[c, target], targets[d, target]
                    upper[target] += ua * za + ub * zb + uc * zc + ud * zd
                    lower[target] += la * za + lb * zb + lc * zc + ld * zd
            for target in range(count):
                leverage[target] += upper[target] ** 2 + lower[target] ** 2
        for row in range(starts[model], starts[model + 1]):
            s, square = shrinkage[row], squared_scale[row]
            for target in range(count):
                location[row, target] = s * centre[target]
                scale[row, target] = math.sqrt(square * (s * leverage[target] + noise[target]))


def summary(location: Floats, scale: Floats, weight: Floats) -> Floats:
    """Weighted sums of location, location² + scale² and scale. Then the extremes of location,
    and the largest scale."""
    found = np.zeros((6, location.shape[1]))
    found[3:5] = location[0]
    _summarise(location, scale, weight, found)
    return found


@kernel(fastmath=VECTORISE, _nrt=False)
def _summarise(location: Floats, scale: Floats, weight: Floats, found: Floats) -> None:
    for component in range(len(weight)):
        share = weight[component]
        for target in range(location.shape[1]):
            centre, spread = location[component, target], scale[component, target]
            found[0, target] += share * centre
            found[1, target] += share * (centre**2 + spread**2)
            found[2, target] += share * spread
        for target in range(location.shape[1]):
            found[3, target] = min(found[3, target], location[component, target])
            found[4, target] = max(found[4, target], location[component, target])
            found[5, target] = max(found[5, target], scale[component, target])


def log_peak(dof: float) -> float:
    """The log density of the standard t at zero."""
    return -float(betaln(dof / 2, 0.5)) - math.log(dof) / 2


@functools.lru_cache(maxsize=8)
def cdf_table(dof: float) -> Floats:
    """Cubics, lowest power first, that give the distribution function to about 1e-11."""
    u = np.linspace(-1, 1, _STEPS + 1)[1:-1]
    t = _BEND * u / (1 - np.abs(u))
    density = np.exp(log_peak(dof) - (dof + 1) / 2 * np.log1p(t**2 / dof))
    height = np.concatenate([[0], stdtr(dof, t), [1, 1]])
    slope = np.concatenate([[0], density * _BEND / (1 - np.abs(u)) ** 2 * 2 / _STEPS, [0, 0]])
    rise, start, end = np.diff(height), slope[:-1], slope[1:]
    return np.column_stack([height[:-1], start, 3 * rise - 2 * start - end, start + end - 2 * rise])


@kernel(fastmath=VECTORISE, _nrt=False)
def add_distributions(
    location: Floats, scale: Floats, weight: Floats, cell: Integers, x: Floats, table: Floats,
    cdf: Floats, density: Floats, room: Floats,
) -> None:  # fmt: skip
    """Add each component's weighted distribution function and density at ``x`` to its cell.

    ``x`` has a point for each target, or any number of points for a single target.
    ``room`` is (4, points).
    """
    count = len(x)
    centres, scales, position, stretch = room[0], room[1], room[2], room[3]
    for component in range(len(weight)):
        share = weight[component]
        if location.shape[1] == count:
            centres, scales = location[component], scale[component]
        else:
            for target in range(count):
                centres[target], scales[target] = location[component, 0], scale[component, 0]
        for target in range(count):
            distance, bend = x[target] - centres[target], _BEND * scales[target]
            reach = bend + abs(distance)
            inverse = 1 / reach if reach > 0 else 0.0
            u = min(max(distance * inverse, -1.0), 1.0) if reach > 0 else 1.0
            position[target] = (u + 1) * (_STEPS // 2)
            stretch[target] = bend * inverse * inverse * share * (_STEPS // 2)
        cdf_row, density_row = cdf[cell[component]], density[cell[component]]
        for target in range(count):
            step = np.uint32(position[target])
            rest = position[target] - step
            linear, square, cubic = table[step, 1], table[step, 2], table[step, 3]
            cdf_row[target] += share * (
                table[step, 0] + rest * (linear + rest * (square + rest * cubic))
            )
            density_row[target] += stretch[target] * (
                linear + rest * (2 * square + 3 * rest * cubic)
            )
