"""The command line. Its modules import pandas and the core inside commands, so help is quick."""

from bmsbridge.cli.app import main

__all__ = ["main"]
