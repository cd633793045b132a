"""Which Plait this is. Home and its workers must have the same one."""

import hashlib
from functools import cache
from importlib import metadata
from pathlib import Path


@cache
def version() -> str:
    """With a digest of the source, since two checkouts between releases have the same number."""
    digest = hashlib.sha256()
    for file in sorted(Path(__file__).parents[2].rglob("*.py")):
        digest.update(file.read_bytes())
    return f"{metadata.version('plait')} (source {digest.hexdigest()[:8]})"
