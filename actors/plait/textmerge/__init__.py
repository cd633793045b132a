"""Merging and vetting text, with no model and no I/O."""
