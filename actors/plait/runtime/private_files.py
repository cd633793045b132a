"""JSON files that only their owner can read, and that nobody sees half written."""

import os
import tempfile
from pathlib import Path

import msgspec


def write_private(file: Path, value: object) -> None:
    descriptor, draft = tempfile.mkstemp(dir=file.parent, prefix=f".{file.name}.")
    with os.fdopen(descriptor, "wb") as stream:
        stream.write(msgspec.json.encode(value) + b"\n")
    Path(draft).replace(file)
