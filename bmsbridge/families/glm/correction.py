"""A regression that predicts the error of Laplace's approximation from a sample of models."""

import numpy as np

from bmsbridge.arrays import Flags, Floats
from bmsbridge.families.glm.likelihood import INTERCEPT
from bmsbridge.families.glm.regressions import Fits
from bmsbridge.threads import in_parts

_COLUMN_SCALE = 0.3  # so that the ridge holds a column's own effect more firmly


class Correction:
    """From the ``rough`` and ``exact`` fits of models with these columns ``present``."""

    def __init__(self, present: Flags, rough: Fits, exact: Fits) -> None:
        general = _general(present, rough)
        self._centre = general.mean(axis=0)
        count, _, width = (general - self._centre).T
        self._turn = np.eye(3)
        self._turn[0, 2] = -(width @ count) / (count @ count + 1e-9)
        self._turn /= ((general - self._centre) @ self._turn).std(axis=0) + 1e-6

        features, gaps = self._features(present, rough), _gaps(exact, rough)
        ridge = np.diag(np.append(1e-6, np.full(features.shape[1] - 1, 0.1)))
        projector = np.linalg.solve(features.T @ features + ridge, features.T)
        self._slopes, leverage = projector @ gaps, np.vecdot(features, projector.T)
        # What it would miss of each log weight, had it not seen that model.
        self.missed = (gaps - features @ self._slopes)[:, 0] / (1 + 1e-9 - leverage)

    def _features(self, present: Flags, fits: Fits) -> Floats:
        general = (_general(present, fits) - self._centre) @ self._turn
        general = 4 * np.tanh(general / 4)  # no extrapolation to models far worse than any seen
        products = general[:, :1] * general, general[:, 2] ** 2
        return np.column_stack([np.ones(len(present)), general, *products, _COLUMN_SCALE * present])

    def apply(self, present: Flags, fits: Fits, n_jobs: int = 1) -> None:
        def correct(part: slice) -> None:
            own = fits.take(part)
            shifts = self._features(present[part], own) @ self._slopes
            own.width[:] += shifts[:, 0]
            own.variance[:] *= np.exp(shifts[:, [1]])
            own.mean[:, :INTERCEPT] *= 1 + shifts[:, [2]]
            own.mean[:, INTERCEPT:] += shifts[:, 3:]

        in_parts(correct, len(present), n_jobs)


def _general(present: Flags, fits: Fits) -> Floats:
    """What Laplace's error goes with, besides the columns: their number and the peak's shape."""
    return np.column_stack([np.einsum("mc->m", present, dtype=float), fits.height, fits.width])


def _gaps(exact: Fits, rough: Fits) -> Floats:
    """In the log weight, the variances' log, the slopes' size, and the last three means.

    Slopes and variances each share one factor, so that collinear columns still cancel.
    """
    mean, variance = rough.mean[:, :INTERCEPT], rough.variance[:, :INTERCEPT]
    used, shift = variance > 0, exact.mean - rough.mean
    precision = np.divide(1, variance, out=np.zeros_like(mean), where=used)
    ratios = np.where(used, exact.variance[:, :INTERCEPT] * precision, 1)
    scores = mean * precision
    columns = [
        exact.log_marginal - rough.log_marginal,
        np.log(ratios).sum(axis=1) / used.sum(axis=1).clip(1),
        np.vecdot(scores, shift[:, :INTERCEPT]) / (np.vecdot(scores, mean) + 0.1),
    ]
    return np.column_stack([*columns, shift[:, INTERCEPT:]])
