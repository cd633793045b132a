"""Turns an agent's path and glob into git's pathspecs."""

import re
from pathlib import PurePath

from plait.adapters.files.access import ToolError

_MAX_ALTERNATIVES = 100
_BRACES = re.compile(r"\{([^{}]*,[^{}]*)\}")


def pathspecs(place: PurePath, glob: str) -> list[str]:
    """What `glob` matches under the relative path `place`, or with no glob all that is there."""
    if not glob:
        return [f":(literal){place}"]
    prefix = "".join(re.sub(r"[\\*?[]", r"\\\g<0>", part) + "/" for part in place.parts)
    return [f":(glob){prefix}{_anchored(alternative)}" for alternative in _alternatives(glob)]


def _anchored(glob: str) -> str:
    if glob.startswith("/") or ".." in glob.split("/"):
        raise ToolError("A glob cannot start with / or hold `..`. Give a relative one, like src/**/*.py.")
    below = f"{glob}**" if glob.endswith("/") else glob
    return below if "/" in glob.rstrip("/") else f"**/{below}"


def _alternatives(glob: str) -> list[str]:
    """Git leaves `{a,b}` to the shell."""
    pending, expanded = [glob], []
    while pending:
        if braces := _BRACES.search(next_glob := pending.pop()):
            pending += [next_glob[: braces.start()] + word + next_glob[braces.end() :] for word in braces[1].split(",")]
        else:
            expanded.append(next_glob)
        if len(pending) + len(expanded) > _MAX_ALTERNATIVES:
            raise ToolError(f"The glob has more than {_MAX_ALTERNATIVES} alternatives. Use * in place of some.")
    return expanded
