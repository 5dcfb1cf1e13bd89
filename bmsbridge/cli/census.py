"""The commands ``census`` and ``prepare``, which turn one table into another."""

from typing import Any

import bmsbridge as bb
from bmsbridge.cli.groups import option
from bmsbridge.cli.output import Output
from bmsbridge.cli.reading import Preparing, Reading, TableFile
from bmsbridge.files.names import IfPresent
from bmsbridge.files.remarks import history


def census(
    file: TableFile,
    preparing: Preparing,
    output: Output,
    reading: Reading,
    count: str = option("The yearly counts.", "COLUMN", default="count"),
    year: str = option("The years.", "COLUMN", default="year"),
    site: list[str] | None = option("Tells populations apart.", "COLUMN"),
    one_site: bool | None = option("All counts are of one population."),
    lag: list[str] | None = option("Add its value N years before, as in count=1,2.", "COLUMN=N"),
) -> None:
    """Turn yearly counts into log growth rates, without bridging missing years or sites."""
    output.check_inputs(file, *preparing.join or ())
    if site and one_site:
        raise ValueError("Give either --site or --one-site, not both.")
    lags: dict[Any, list[int]] = {}
    for text in lag or ():
        name, years = text.rsplit("=", 1) if "=" in text else (text, "1")
        if not all(one.strip().isdecimal() for one in years.split(",")):
            raise ValueError(f"Write --lag {text!r} as COLUMN=1, or COLUMN=1,2.")
        lags.setdefault(name, []).extend(map(int, years.split(",")))
    labels = map(IfPresent, () if preparing.join else site or ())
    counts = preparing.done(reading.read(file, labels), reading)
    growth = bb.datasets.census_growth(counts, count, year, False if one_site else site, lags)
    sites = "" if growth.index.is_unique else " and the sites' column in --groups"
    advice = f"Years depend on each other, so fit these with --time {growth.index.name}{sites}."
    closing = [*history(counts)["notes"], years_kept(len(growth), len(counts)), advice]
    output.write({"growth": growth}, closing=closing)


def prepare(file: TableFile, preparing: Preparing, output: Output, reading: Reading) -> None:
    """Show or write the table as a fit would get it, after any --join and --step."""
    output.check_inputs(file, *preparing.join or ())
    table = preparing.done(reading.read(file), reading)
    numbered = table.index.name == "row" and table.index.dtype.kind == "i"
    shown = table.reset_index(drop=True) if numbered and output.form != "table" else table
    output.write({"table": shown}, closing=history(table)["notes"])


def years_kept(kept: int, years: int) -> str:
    return f"{kept} of {years} years have a count and are followed by one."
