"""Each model on its own, from SciPy's densities: slow, plain and independent of the kernels."""

import itertools

import numpy as np
import pandas as pd
from scipy import optimize, special, stats

import bmsbridge as bb

_NODES = np.linspace(-6, 6, 61)


class Oracle:
    """The design's prior, in the caller's units."""

    def __init__(self, family, x, y, trials=None, offset=None, groups=None, g=None):
        self.family, self.y, self.groups = family, np.asarray(y, float), groups
        self.trials = np.ones(len(y)) if trials is None else np.asarray(trials, float)
        self.offset = np.zeros(len(y)) if offset is None else np.asarray(offset, float)
        self.g = g or self.trials.sum()
        dispersed = family == "negative-binomial"
        null = optimize.minimize(
            lambda at: -self._log_mass((at[0] + self.offset)[None], at[None, -1:]).sum(),
            np.zeros(1 + dispersed),
            method="Nelder-Mead",
            bounds=[(-30, 30), (-14, 10)][: 1 + dispersed],
            options={"xatol": 1e-9, "fatol": 1e-12},
        ).x
        mean = self.response(null[0] + self.offset)
        if family == "binomial":
            weights = self.trials * mean * (1 - mean)
        else:
            weights = mean / (1 + dispersed * np.exp(null[-1]) * mean)
        self.centre = np.average(x, axis=0, weights=weights)
        self.x = x - self.centre
        self.gram, self.intercept = self.x.T * weights @ self.x, null[0]
        self.information = weights.sum()
        self.extra = dispersed + (groups is not None)

    def response(self, predictor):
        return special.expit(predictor) if self.family == "binomial" else np.exp(predictor)

    def _log_mass(self, predictor, log_alpha):
        y = self.y
        if self.family == "binomial":
            constant = np.log(special.binom(self.trials, y))
            return constant + y * predictor - self.trials * np.logaddexp(0, predictor)
        predictor = predictor.clip(-100, 100)
        if self.family == "poisson":
            return y * predictor - np.exp(predictor) - special.gammaln(y + 1)
        size, odds = np.exp(-log_alpha.clip(-18, 18)), predictor + log_alpha.clip(-18, 18)
        constant = -special.betaln(size, y + 1) - np.log(size + y)
        return constant + y * odds - (y + size) * np.logaddexp(0, odds)

    def log_posterior(self, model, points):
        """Points hold the slopes, the intercept, then ln α and ln σ² if there are such."""
        count = model.sum()
        slopes, extras = points[:, :count], points[:, count + 1 :]
        predictor = self.offset + points[:, [count]] + slopes @ self.x[:, model].T
        if self.groups is None:
            total = self._log_mass(predictor, extras[:, :1]).sum(axis=1)
        else:
            members, sd = np.eye(self.groups.max() + 1)[self.groups], np.exp(extras[:, -1:] / 2)
            nodes = _NODES[:, None, None]
            logs = self._log_mass(predictor + sd * nodes, extras[:, :1]) @ members - nodes**2 / 2
            total = (special.logsumexp(logs, axis=0) - special.logsumexp(-(_NODES**2) / 2)).sum(1)
        medians = np.zeros(self.extra)
        if self.groups is not None and self.family == "binomial":
            medians[-1] = np.log(np.pi**2 / 3)
        precision = self.gram[np.ix_(model, model)] / self.g
        total += np.linalg.slogdet(precision / (2 * np.pi))[1] / 2
        total -= np.vecdot(slopes @ precision, slopes) / 2
        return total + stats.logistic.logpdf(extras - medians).sum(axis=1)

    def draws(self, model, count=2**13):
        """The log marginal likelihood, with points and their weights."""
        scale = np.concatenate([self.gram.diagonal()[model] ** -0.5, np.ones(1 + self.extra)])
        start = np.concatenate([np.zeros(model.sum()), [self.intercept], np.zeros(self.extra)])
        scale[model.sum()] = self.information**-0.5

        def height(steps):
            return self.log_posterior(model, start + scale * np.atleast_2d(steps))

        peak, steps = (
            optimize.minimize(lambda at: -height(at)[0], 0 * start).x,
            np.eye(len(start)) / 9,
        )
        pairs = [
            (a * b, (a * steps + b * steps[:, None]).reshape(-1, len(start)))
            for a in (1, -1)
            for b in (1, -1)
        ]
        hessian = (
            sum(sign * height(peak + moves) for sign, moves in pairs).reshape(steps.shape) * 81 / 4
        )
        mean, covariance = start + scale * peak, -np.linalg.inv(hessian) * np.outer(scale, scale)
        for size in *[count // 4] * 2, count:
            uniform = stats.qmc.Sobol(len(mean) + 1, rng=size).random(size)
            standard = stats.norm.ppf(uniform[:, 1:]) / np.sqrt(
                stats.chi2.ppf(uniform[:, :1], 5) / 5
            )
            points = mean + standard @ np.linalg.cholesky(covariance).T
            logs = self.log_posterior(model, points)
            logs -= stats.multivariate_t(mean, covariance, 5).logpdf(points)
            weights = special.softmax(logs)
            mean = weights @ points
            covariance = 0.1 * covariance + (points - mean).T * weights @ (points - mean)
        return special.logsumexp(logs) - np.log(count), points, weights

    @property
    def models(self):
        return np.array(list(itertools.product([False, True], repeat=self.x.shape[1])))

    def log_marginals(self, count=2**13):
        return np.array([self.draws(model, count)[0] for model in self.models])


def probabilities(models, log_marginals, theta):
    return special.softmax(log_marginals + special.logit(theta) * models.sum(axis=1))


def table(case, seed=0, k=5):
    """The family, covariates, response and other arguments of a table that is hard for Laplace."""
    rng = np.random.default_rng(seed)
    rows = {"rare": 150, "pairs": 80, "grouped counts": 60, "grouped dispersed": 60}.get(case, 30)
    x = rng.normal(size=(rows, k)) + 0.6 * rng.normal(size=(rows, 1))
    signal, groups = x[:, 0] - 0.6 * x[:, 1], np.arange(rows) // (2 if case == "pairs" else 6)
    noisy, effects = signal + rng.logistic(size=rows), rng.normal(size=rows)[groups]
    match case:
        case "moderate":
            return "binomial", x, 1 * (noisy > 0), {}
        case "separated":
            return "binomial", x, 1 * (signal > 0), {}
        case "rare":
            return "binomial", x, 1 * (noisy >= np.sort(noisy)[-3]), {}
        case "empty level":
            x[:, 2] = np.arange(rows) < 6
            return "poisson", x, rng.poisson(np.exp(signal / 2)) * (1 - x[:, 2]), {}
        case "sparse counts":
            offset = rng.normal(size=rows) / 2
            y = rng.poisson(np.exp(signal + offset - 2.5)) + (signal == signal.max())
            return "poisson", x, y, {"offset": offset}
        case "dispersed":
            return (
                "negative-binomial",
                x,
                rng.poisson(np.exp(signal / 2 + 1) * rng.gamma(1, size=rows)),
                {},
            )
        case "not dispersed":
            return "negative-binomial", x, rng.poisson(np.exp(signal / 4 + 1)), {}
    x[:, -1] = rng.normal(size=rows)[groups]
    if case == "pairs":
        return "binomial", x, 1 * (noisy + 2 * effects > 0), {"groups": groups}
    mean = np.exp(signal / 3 + effects / 2)
    if case == "grouped counts":
        return "poisson", x, rng.poisson(mean), {"groups": groups}
    return "negative-binomial", x, rng.poisson(mean * rng.gamma(2, size=rows)), {"groups": groups}


def frame(x, y, **more):
    return pd.DataFrame(x).add_prefix("x").assign(y=y, **more)


def fitted(family, x, y, **options):
    """``offset``, ``trials`` and ``groups`` are given as values, and become columns."""
    more = {name: options.pop(name) for name in ("offset", "trials", "groups") if name in options}
    return bb.fit(
        frame(x, y, **more), "y", family=family, **{name: name for name in more}, **options
    )
