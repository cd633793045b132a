"""The model client: one port, with a package for each API behind it."""
