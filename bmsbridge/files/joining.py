"""Putting two tables side by side, such as counts and weather."""

lazy import pandas as pd

from bmsbridge.checks import listing
from bmsbridge.files.names import match_name
from bmsbridge.files.remarks import history, record


def joined(table: pd.DataFrame, other: pd.DataFrame, file: str) -> pd.DataFrame:
    """Match rows on the columns that both have. Rows without a match stay, with gaps.

    Where ``table`` has several rows to a key, those of ``other`` alone would belong to no series,
    and are left out.
    """
    other = other.rename(columns=lambda name: match_name(name, table.columns) or name)
    if not (keys := [name for name in table if name in other]):
        raise ValueError(
            f"Cannot join {file}: it shares no column, such as year, with the table. It has "
            f"{listing(other.columns)}."
        )
    if (unusable := other.duplicated(keys) | other[keys].isna().any(axis=1)).any():
        raise ValueError(
            f"Cannot join {file}: {listing(keys)} must tell its rows apart, but is blank or "
            f"repeats in rows {listing(other.index[unusable])}. Name the longer table first."
        )
    matched = table[keys].merge(other[keys]) if _comparable(table[keys], other[keys]) else ()
    if not len(matched):
        raise ValueError(f"Cannot join {file}: no row has the same {listing(keys)} in both tables.")
    alone = other.merge(table[keys].drop_duplicates(), how="left_anti")
    both, panel = table.merge(other, how="left"), table.dropna(subset=keys).duplicated(keys).any()
    both = both if panel else pd.concat([both, alone])
    numbers = pd.RangeIndex(1, len(both) + 1, name="row")
    both.index = table.index if len(both) == len(table) else numbers
    ours, theirs = (one.attrs.get("read_table", {}) for one in (table, other))
    remarks = {kind: theirs.get(kind, {}) | ours.get(kind, {}) for kind in ours | theirs}
    both.attrs = {"read_table": remarks}
    for note in *history(table)["notes"], *history(other)["notes"]:
        record(both, note)
    record(
        both,
        f"Joined {file} by {' and '.join(map(str, keys))}: {len(matched):,} of {len(table):,} rows "
        f"had a match, and {len(alone):,} rows were in that file alone"
        f"{', and left out' if panel and len(alone) else ''}.",
    )
    return both


def _comparable(keys: pd.DataFrame, others: pd.DataFrame) -> bool:
    numeric = pd.api.types.is_numeric_dtype
    return all(numeric(keys[name]) == numeric(others[name]) for name in keys)
