"""Unpacks a project that an earlier Plait left behind, from tests/runtime/journals/."""

import json
import os
import re
import tarfile
from pathlib import Path

JOURNALS = Path(__file__).parents[1] / "runtime/journals"
MADE_IN = re.compile(rb"/tmp/plait-(release|0)")  # the second held the killed owner's socket


class StoredProject:
    def __init__(self, name, repo, folder):
        self.repo = repo
        with tarfile.open(JOURNALS / f"{name}.tar.xz") as store:
            for member in store:
                if member.isdir():
                    (folder / member.name).mkdir(member.mode)
                    continue
                content = store.extractfile(member).read()
                if b"\0" not in content and member.name != "report.json":  # the files that point at other folders
                    content = MADE_IN.sub(lambda _: os.fsencode(folder), content)
                (folder / member.name).write_bytes(content)
        repo.root = folder / "project"
        with repo.system() as system:
            self.report, self.stored = system.status(), system.last_seq()

    def events(self, kind, *, new=True):
        found = []
        with self.repo.system() as system:
            while page := system.replay(found[-1]["seq"] if found else 0):
                found += map(json.loads, page)
        return [event for event in found if event["type"] == kind and (event["seq"] > self.stored) == new]


def keeps(new, old):
    """Whether the JSON value `new` has all that `old` had. It may have gained fields."""
    if isinstance(old, dict):
        return all(key in new and keeps(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(keeps, new, old))
    return new == old
