"""R's own reading of a formula."""

from tests.live_bms import r_eval


def in_r(table, *expressions):
    """The numbers that each R expression gives, with the table as ``d``."""
    text = table.to_csv(index=False)
    return [
        r_eval(f"d <- read.csv(text = text); as.numeric({one})", text=text) for one in expressions
    ]
