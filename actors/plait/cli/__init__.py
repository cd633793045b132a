"""The command line."""

from plait.cli.program import main

__all__ = ["main"]
