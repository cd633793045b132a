"""A virtualenv on top of the user's activated one, which is read-only. It takes what a command installs with pip."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Self

from plait.adapters.detect.manifests import text
from plait.adapters.sandbox.user_home import without_logins

_PLACE = ".virtualenv"  # in a private home, so it is emptied with its worktree
_PIP = '#!/bin/sh\nexec "$(dirname "$0")/python" -m pip "$@"\n'


class VirtualenvLayer:
    """`links` and `files` are for the private home."""

    def __init__(self, users: Path, packages: Path) -> None:
        self._users_programs, self._packages = users / "bin", f"{_PLACE}/{packages.relative_to(users)}"
        self.links = [(f"{_PLACE}/bin/{program.name}", program) for program in users.glob("bin/python*")]
        self.files = {
            f"{_PLACE}/pyvenv.cfg": text(users / "pyvenv.cfg"),
            f"{_PLACE}/pip.conf": without_logins(text(users / "pip.conf")),
            f"{self._packages}/beneath.pth": f"import site; site.addsitedir({str(packages)!a})\n",
            **{f"{_PLACE}/bin/{pip.name}": _PIP for pip in users.glob("bin/pip*") if not pip.name[3:4].isalpha()},
        }

    @classmethod
    def over_activated(cls, env: Mapping[str, str]) -> Self | None:
        users = Path(env.get("VIRTUAL_ENV", ""))
        packages = next(users.glob("lib/python*/site-packages"), None) if users.is_absolute() else None
        return cls(users, packages) if packages else None

    def activated(self, env: Mapping[str, str], home: Path) -> dict[str, str]:
        own, path = dict(env), env.get("PATH", "").split(os.pathsep)
        if str(self._users_programs) in path:  # or else the worktree has come to have a virtualenv of its own
            path.insert(path.index(str(self._users_programs)), str(home / _PLACE / "bin"))
            own["PATH"] = os.pathsep.join(path)
            # The user's `pytest` starts the user's Python, and so may the check.
            own["PYTHONPATH"] = os.pathsep.join(filter(None, [env.get("PYTHONPATH"), str(home / self._packages)]))
            own.pop("VIRTUAL_ENV", None)  # Poetry and the like then make their own
        return own
