import numpy as np
import pandas as pd
import pytest

import bmsbridge as bb


def test_equation_six_inside_on_and_outside_the_interval():
    errors = bb.interval_error([0, 1, 3, -2], -1, 1)
    np.testing.assert_allclose(errors, 2 / 3 + np.array([0, 0, 4, 1]))
    np.testing.assert_allclose(bb.interval_error([5], [0], [4], alpha=1, beta=3), [4 + 3])
    assert bb.interval_error(3, 1, 1) == 4


def test_series_keep_their_index_and_must_share_it():
    y = pd.Series([0.0, 3.0], index=["a", "b"])
    assert bb.interval_error(y, y - 1, y + 1).index.tolist() == ["a", "b"]
    with pytest.raises(ValueError, match="row labels"):
        bb.interval_error(y, y[::-1] - 1, y + 1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([0], [1], [0]), "lower exceeds upper"),
        (([np.nan], [0], [1]), "y has missing"),
        (([[0], [1]], [0, 0], [1, 1]), "shapes differ"),
        (([0], [0], [1], -1), "alpha"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(ValueError, match=message):
        bb.interval_error(*arguments)
