"""One self-contained page on a fit: the verdict, tables and plots, and the methods."""

from bmsbridge.report.page import write_report

__all__ = ["write_report"]
