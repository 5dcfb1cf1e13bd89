import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bmsbridge as bb


@pytest.mark.long
def test_intervals_cover_at_their_level_when_data_come_from_the_prior():
    """The posterior is equivariant in the intercept and σ, so fixing those loses nothing."""
    rng = np.random.default_rng(0)
    rows, k, g, theta, level, repeats = 14, 4, 5.0, 0.4, 0.8, 600
    covered = []
    for _ in range(repeats):
        x = rng.normal(size=(rows + 1, k))
        x -= x[:rows].mean(axis=0)
        chosen, beta = rng.random(k) < theta, np.zeros(k)
        root = np.linalg.qr(x[:rows, chosen], mode="r")
        beta[chosen] = np.sqrt(g) * np.linalg.solve(root, rng.normal(size=chosen.sum()))
        y = x @ beta + rng.normal(size=rows + 1)
        bma = bb.fit(x[:rows], y[:rows], g=g, engine="native").bma(theta)
        intervals = pd.concat(
            [
                bma.predict_interval(x[rows:], level),
                bma.predict_interval(x[rows:], level, kind="mean"),
                bma.coefficient_intervals(level).head(1),
            ]
        )
        truth = np.array([y[rows], x[rows] @ beta, beta[0]])
        covered.append((intervals["lower"] <= truth) & (truth <= intervals["upper"]))
    observation, mean, coefficient = np.sum(covered, axis=0)
    least, most = stats.binom.interval(0.999, repeats, level)
    assert least <= observation <= most
    assert least <= mean <= most
    assert least <= coefficient  # the point mass at zero makes these conservative
