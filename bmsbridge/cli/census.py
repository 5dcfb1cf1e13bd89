"""The command ``census``."""

from typing import Annotated

import typer

import bmsbridge as bb
from bmsbridge.cli.groups import with_groups
from bmsbridge.cli.options import OutputOptions, ReadOptions, TableFile


@with_groups
def census(
    file: TableFile,
    *,
    count: Annotated[str, typer.Option(metavar="COLUMN", help="The yearly counts.")] = "count",
    year: Annotated[str, typer.Option(metavar="COLUMN", help="The years.")] = "year",
    output: OutputOptions,
    reading: ReadOptions,
) -> None:
    """Turn yearly counts into log growth rates, without bridging missing years."""
    output.check([file])
    counts = reading.read(file)
    growth = bb.datasets.census_growth(counts, count, year)
    output.write({"growth": growth}, closing=[years_kept(len(growth), len(counts))])


def years_kept(kept: int, years: int) -> str:
    return f"{kept} of {years} years have a count and are followed by one."
