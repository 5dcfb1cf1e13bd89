"""One regression without a prior, as a check beside the average."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
lazy from scipy import stats

from bmsbridge import checks
from bmsbridge.arrays import Floats
from bmsbridge.design import tables
from bmsbridge.design.dependence import with_index_columns
from bmsbridge.design.labelled import Design
from bmsbridge.design.rows import Observations
from bmsbridge.families.gaussian.baseline import remove_baseline
lazy from bmsbridge.families.glm.likeliest import most_likely

INTERCEPT = "(Intercept)"


class NoEstimateError(ValueError):
    """The regression on these covariates has no unique, finite solution."""


@dataclass(frozen=True, eq=False)
class Classical:
    """Made by `Fit.classical`.

    Attributes
    ----------
    table : pandas.DataFrame
        ``estimate``, ``se`` and ``p_value``, for the intercept and each column.
    method, errors : str
        How the estimates and their standard errors were found.
    """

    table: pd.DataFrame
    method: str
    errors: str

    def __repr__(self) -> str:
        return f"{self.method}, with {self.errors}\n\n{self.table}"


def classical(
    design: Design, rows: Observations, covariates: Sequence[Hashable], cluster: Hashable | None
) -> Classical:
    chosen = tables.find_all(covariates, design.term_index, "covariates")
    wanted = np.array([name in chosen for name in design.term_index])[design.term_of_column]
    x, y, names = rows.matrix[:, :-1][:, wanted], rows.matrix[:, -1], [*design.column_index[wanted]]
    linear, root = not design.outcome.traits.link, np.sqrt(rows.weights)
    # Centring keeps the digits of a column such as the year.
    centre = np.append(0, x.mean(axis=0))
    if design.fixed_effects:
        baseline, rest = remove_baseline(np.column_stack([x, y]), rows.weights, rows.effects)
        x, y, spent = rest[:, :-1], rest[:, -1], baseline.rank + len(names)
    else:
        x, y = (np.column_stack([np.ones(len(y)), x]) - centre) * root[:, None], y * root
        names, spent = [INTERCEPT, *names], 1 + len(names)
    lengths, dof = np.linalg.norm(x, axis=0), float(len(y) - spent)
    if dof < 1 or not lengths.all() or np.linalg.matrix_rank(x / lengths, 1e-9) < len(names):
        raise NoEstimateError("These covariates are collinear, or too many for the rows.")
    if linear:
        estimate = np.linalg.lstsq(x / lengths, y)[0] / lengths
        residuals = y - x @ estimate
    elif found := most_likely(x / lengths, y, rows, design.outcome.family):
        estimate, x, residuals = found[0] / lengths, x * found[1][:, None], found[2]
    else:
        raise NoEstimateError(
            "Some covariates predict the response perfectly in some rows, so the likelihood has no "
            "maximum."
        )
    inverse = np.linalg.pinv(x / lengths).T / lengths  # each row's share in each estimate
    if not design.fixed_effects:
        estimate[0] -= estimate @ centre
        inverse[:, 0] -= inverse @ centre
    pulls, how = inverse * residuals[:, None], design.dependence
    if cluster is None and how:
        cluster = how.groups
    if cluster is not None:
        sums = pd.DataFrame(pulls).groupby(_labels(rows.frame, cluster)).sum().to_numpy()
        small_sample = len(sums) / (len(sums) - 1) * ((len(y) - 1) / dof if linear else 1)
        variance, dof = small_sample * np.square(sums).sum(axis=0), len(sums) - 1
        errors = f"standard errors clustered by {cluster} ({len(sums):,} clusters)"
    elif rows.times is not None:
        lags = int(4 * (len(y) / 100) ** (2 / 9))
        variance = _newey_west(pulls, rows.times, lags) * len(y) / dof
        errors = f"Newey–West standard errors ({lags} lags)"
    else:
        variance = np.square(inverse).sum(axis=0) * (residuals @ residuals / dof if linear else 1)
        errors, dof = "conventional standard errors", dof if linear else np.inf
    se = np.sqrt(variance)
    columns = {"estimate": estimate, "se": se, "p_value": 2 * stats.t.sf(abs(estimate / se), dof)}
    method = "Weighted least squares" if design.weighted else "Least squares"
    index = pd.Index(names, name="covariate", tupleize_cols=False)
    return Classical(
        pd.DataFrame(columns, index), method if linear else "Maximum likelihood", errors
    )


def _labels(frame: pd.DataFrame, cluster: Hashable) -> np.ndarray:
    frame = with_index_columns(frame, [cluster])
    codes = pd.factorize(frame[tables.find(cluster, frame.columns, "cluster")])[0]
    if codes.min() < 0 or codes.max() == 0:
        problem = f"no label in rows {checks.listing(frame.index[codes < 0])}"
        raise ValueError(
            f"cluster: {cluster!r} has {problem if codes.min() < 0 else 'just one label'}. Name a "
            "column that puts every row in one of several clusters."
        )
    return codes


def _newey_west(pulls: Floats, times: Floats, lags: int) -> Floats:
    """Bartlett's weights go by the gap in time, so a missing year counts."""
    order = np.argsort(times)
    pulls, times, variance = pulls[order], times[order], np.square(pulls).sum(axis=0)
    for apart in range(1, len(times)):
        if not (weights := (1 - (times[apart:] - times[:-apart]) / (lags + 1)).clip(0)).any():
            break
        variance += 2 * weights @ (pulls[apart:] * pulls[:-apart])
    return variance
