"""Reading tables as people save them, and writing files safely."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bmsbridge.files.reader import read_table

__all__ = ["read_table"]


def __getattr__(name: str) -> Any:
    # On first use, so that `names` and `atomic` can be imported without pandas.
    if name == "read_table":
        from bmsbridge.files.reader import read_table

        return read_table
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
