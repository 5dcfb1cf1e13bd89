"""Every verdict rule, on made-up studies in which the truth is known."""

import numpy as np
import pandas as pd
import pytest

from bmsbridge.studies import cma_claims
from bmsbridge.studies.claims import claims_table
from bmsbridge.studies.cma_claims import Resamples, study_claims

N = np.repeat([5, 10, 20, 40, 80], 200)
NOISE = np.random.default_rng(0).normal(size=len(N))
AS_CLAIMED = pd.DataFrame(
    {
        "n": N,
        "length": np.where(N < 10, 0.3, 10 / N) * np.exp(NOISE / 5),
        "spearman": 2 / N + NOISE / 10,
        "bma_error": 1.0,
        "central_error": 1.02,
        "interval_error": 0.8,
        "interval_error_alpha_1": 0.9,
        "control_error": 0.85,
        "distance": 0.25 + NOISE / 20,
        "offset": NOISE / 20,
        "near_end": 0.1,
        "outside": 0.0,
    }
)
CONTRARY = AS_CLAIMED.assign(
    length=np.where(N < 10, 3, N / 10) * np.exp(NOISE / 5),
    spearman=-2 / N + NOISE / 10,
    central_error=1.3,
    interval_error=np.where(N == 40, 1.1, 0.9),
    interval_error_alpha_1=np.where(N == 5, 1.1, 0.9),
    distance=0.4,
    offset=0.1,
    near_end=0.3,
    outside=0.01,
)


def checked(experiments, k=10, generated=True):
    return claims_table(study_claims("test", Resamples(experiments, k), generated=generated))


@pytest.mark.parametrize(("experiments", "verdict"), [(AS_CLAIMED, "holds"), (CONTRARY, "fails")])
def test_every_rule_can_hold_and_can_fail(experiments, verdict):
    assert checked(experiments)["verdict"].tolist() == [verdict] * 14


def test_measurements_and_their_errors_match_the_formulas():
    claims = checked(AS_CLAIMED).set_index("claim")
    assert claims.loc["Length falls with n", "measured"] == pytest.approx(-1, abs=0.04)
    quarter = claims.loc["BMA is a quarter of the length from the centre"]
    assert quarter["measured"] == pytest.approx(AS_CLAIMED["distance"].mean())
    assert quarter["standard_error"] == pytest.approx(AS_CLAIMED["distance"].sem(), rel=0.1)


def test_claims_about_sizes_that_were_not_run_are_left_out():
    claims = checked(AS_CLAIMED, k=100, generated=False)
    assert not claims["quantity"].str.contains("k").any()
    assert len(claims) == 7


def test_comparisons_between_studies():
    first, second = Resamples(AS_CLAIMED, 10, 1), Resamples(AS_CLAIMED, 10, 2)
    stronger = Resamples(AS_CLAIMED.assign(spearman=0.5), 10)
    contrary = Resamples(CONTRARY, 10)
    for studies, verdict in [((second, stronger), "holds"), ((contrary, contrary), "fails")]:
        found = cma_claims.comparison_claims(first, *studies)
        assert [claim.verdict for claim in found] == [verdict] * 2


def test_a_setting_that_departs_from_figure_2_is_counted():
    parts = {0.1: AS_CLAIMED, 0.2: CONTRARY, 0.3: AS_CLAIMED.assign(control_error=0.7)}
    grid = pd.concat(part.assign(k=10, snr=0.1, generating_theta=t) for t, part in parts.items())
    figure_2 = study_claims("Figure 2", Resamples(parts[0.3], 10), generated=True)
    claim = cma_claims.similarity_claim(cma_claims.claims_by_setting(grid), figure_2)
    assert claim.measured == pytest.approx(2 / 3)
