"""Stands between an outside agent and its providers. HTTP libraries are slow to import, so only `server` loads them."""
