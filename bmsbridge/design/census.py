"""From yearly counts to growth rates."""

import re
from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from bmsbridge import checks
from bmsbridge.arrays import Floats
from bmsbridge.design import tables
from bmsbridge.files.names import match_name
from bmsbridge.files.remarks import for_fitting, remarks
from bmsbridge.files.wording import option

_SITE = re.compile(
    r"(?i)(study[ _.]?)?(site|plot|pop(ulation)?|colony|herd|location|locality|station|transect"
    r"|region|island|lake|species|sitio|standort|gebiet)[ _.]?(id|code|name|no|nr|number)?"
)


def census_growth(
    data: Any,
    count: Hashable = "count",
    year: Hashable = "year",
    site: Any = None,
    lags: Mapping[Hashable, int | Iterable[int]] = frozendict(),
) -> pd.DataFrame:
    """Turn yearly counts N into the growth rates ln(N[t+1]/N[t]), within each site.

    A year is kept only if it and the next both have a count, so no rate spans a gap.

    Parameters
    ----------
    data
        A row for each year and site, in any order. Other columns, such as weather, stay with their
        year t, so they should describe the time between that count and the next.
    count, year
        The columns' names. A blank count marks a year without a census; zero is refused.
    site
        The column or columns that tell populations apart, or False if there is one population.
        By default, those with a name such as "site", "plot", "population" or "species". If other
        labels could be sites, the census is refused.
    lags
        Such as ``{"count": [1, 2], "snow": 1, "growth": 1}``, which adds ``count_lag1`` and so on:
        the value so many years before at the same site, or a gap if there is none.

    Returns
    -------
    pandas.DataFrame
        ``growth``, the count N[t] and the other columns, by site and year. The year becomes the
        index, which keeps it out of the covariates and serves as `fit`'s ``time``. Sites become
        categories, for its ``groups``.
    """
    census = tables.as_frame(data, "data")
    if match_name(year, census.columns) is None and match_name(year, census.index.names):
        census = census.reset_index()
    year = tables.find(year, census.columns, "year")
    count = tables.find(count, census.columns.drop(year), "count")
    tables.refuse_repeated_names(census, [year, count])
    if "growth" in census:
        raise ValueError("The census already has a column 'growth'. Rename or remove it.")
    years, counts = tables.numeric_matrix(census, [year, count]).T
    tables.refuse_not_finite(years[:, None], [year], census.index, "Fill them in.")
    if (partial := years != years.round()).any():
        raise ValueError(f"Column {year!r} must hold whole years, not {years[partial][0]:g}.")
    index = pd.Index(years.astype(np.int64), name=year)
    table = census.drop(columns=[year, count])
    if table.index.dtype.kind == "O" and not table.index.is_unique:  # row names that are labels
        table = table.reset_index(names=table.index.name or "site")
    table = table.set_axis(index)
    sites = _sites(table, site)
    population = table.groupby(sites).ngroup().to_numpy() if sites else np.zeros(len(table))
    keys = pd.MultiIndex.from_arrays([population, index])
    if keys.has_duplicates:
        raise ValueError(
            f"Column {year!r} repeats {checks.listing(index[keys.duplicated()].unique())}. Give "
            "one count a year for each population, and name what tells them apart with site=."
        )
    if (impossible := (counts <= 0) | np.isinf(counts)).any():
        raise ValueError(
            f"Column {count!r} is {counts[impossible][0]:g} in "
            f"{checks.listing(index[impossible][:1])}, but a growth rate needs a positive count. "
            "If there was no census that year, leave the count blank, or read the file with "
            f"{option('missing_codes', [f'{counts[impossible][0]:g}'])}."
        )
    next_year = pd.MultiIndex.from_arrays([population, index + 1])
    following = pd.Series(counts, keys).reindex(next_year).to_numpy()
    if count not in remarks(census, "decimal mark"):
        _refuse_thousands(count, counts, following)
    table = table.astype(dict.fromkeys(sites, "category"))
    table.insert(0, count, counts)
    table.insert(0, "growth", np.log(following / counts))
    if table["growth"].isna().all():
        raise ValueError("No two consecutive years both have a count, so there is no growth rate.")
    for name, asked in lags.items():
        name = tables.find(name, table.columns, "lags")
        for back in asked if isinstance(asked, Iterable) else [asked]:
            if (lagged := f"{name}_lag{checks.whole_number('A lag', back, 1)}") in table:
                raise ValueError(f"The census already has a column {lagged!r}. Ask for it once.")
            earlier = pd.MultiIndex.from_arrays([population, index - back])
            table[lagged] = table[name].set_axis(keys).reindex(earlier).array
    return table.iloc[keys.argsort()].dropna(subset="growth")


def _sites(table: pd.DataFrame, site: Any) -> list[Hashable]:
    """The columns that tell populations apart, in a table whose index is the year."""
    if site is False:
        return []
    if site is not None:
        sites = tables.find_all(site, table.columns, "site")
    else:
        sites = [
            name
            for name, column in table.items()
            if _SITE.fullmatch(str(name)) and _could_be_labels(column)
        ]
        for name, column in table.items():
            if name not in sites and tables.is_text(column) and _in_spells(table, name, sites):
                raise ValueError(
                    f"Column {name!r} could name separate populations "
                    f"({checks.listing(column.dropna().unique())}). If so, name it with "
                    f"site={name!r}. Otherwise "
                    + (f"name only {checks.listing(sites)}." if sites else "pass site=False.")
                )
    for_fitting(table, (), sites)
    for name in sites:
        if (blank := table[name].isna()).any():
            raise ValueError(
                f"Column {name!r} names no site in {checks.listing(table.index[blank])}. Fill it "
                "in, or pass site=False if the counts are of one population."
            )
    return sites


def _could_be_labels(column: pd.Series) -> bool:
    """A column called "population" may as well hold measurements."""
    return 1 < column.nunique() <= (len(column) - 1 if tables.is_text(column) else len(column) / 2)


def _in_spells(table: pd.DataFrame, name: Hashable, sites: list[Hashable]) -> bool:
    """Whether, within some site, each label has one unbroken spell of rows or of years."""
    for _, rows in table.groupby(sites) if sites else [((), table)]:
        for labels in (rows[name].ffill(), rows[name].sort_index().ffill()):
            codes = pd.factorize(labels)[0]
            spells = 1 + np.count_nonzero(np.diff(codes))
            if codes.min() == 0 and 1 < spells == codes.max() + 1 < len(codes):
                return True
    return False


def _refuse_thousands(name: Hashable, counts: Floats, following: Floats) -> None:
    """Another reader may have taken 1.020 for about one, among counts in the hundreds."""
    low, high = np.minimum(counts, following), np.maximum(counts, following)
    thousandths = np.allclose(1000 * counts, (1000 * counts).round(), 0, 1e-6, equal_nan=True)
    steps = (low % 1 > 0) & (high % 1 == 0)
    if thousandths and np.nanmin(counts) >= 1 and (steps & (high > 100 * low)).any():
        at = (steps & (high > 100 * low)).argmax()
        raise ValueError(
            f"Column {name!r} has {low[at]:.3f} next to {high[at]:g}, so its point may mark "
            f"thousands. Read the file with bb.read_table and {option('decimal', ',')} if so, or "
            f"{option('decimal', '.')} if it marks decimals."
        )
