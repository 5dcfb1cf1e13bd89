"""Tables from installed R packages."""

import pandas as pd

from bmsbridge.bridge import session


def package_table(package: str, name: str) -> pd.DataFrame:
    """R's ``package::name``. Factors become categories, and numbered rows count from zero."""
    session.require(package)
    found = session.call("package_table", package=package, name=name)
    table = pd.DataFrame(found["columns"])
    for column, levels in found["levels"].items():
        if levels is not None:
            table[column] = pd.Categorical(table[column], categories=levels)
    labels = [str(label) for label in found["row_names"]]
    if labels != [str(row + 1) for row in table.index]:
        table.index = pd.Index(labels)
    return table
