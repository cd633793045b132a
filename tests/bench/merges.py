"""Replays a repository's conflicted merge commits with no model: `bin/bench merges REPO`."""

import argparse
import os
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from plait.core.textmerge import candidates

REGULAR_FILES = (b"100644", b"100755")


@dataclass(frozen=True)
class Replay:
    """One conflicted file or merge. `matching` holds the ranks of the candidates that the maintainers committed."""

    offered: int
    matching: frozenset[int]

    @classmethod
    def together(cls, files: list["Replay"]) -> "Replay":
        """The Merger tries the k-th candidate of every file at once, or the last of a file that has fewer."""
        offered = max(file.offered for file in files) if all(file.offered for file in files) else 0
        ranks = (k for k in range(offered) if all(min(k, file.offered - 1) in file.matching for file in files))
        return cls(offered, frozenset(ranks))


@dataclass(frozen=True)
class History:
    """A scratch clone, so that the objects a replay writes never reach the repository under study."""

    clone: Path

    def git(self, *arguments: str) -> bytes:
        env = os.environ | {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
        return subprocess.run(["git", "-C", self.clone, *arguments], env=env, capture_output=True).stdout

    def merges(self) -> list[list[str]]:
        """Each merge commit with its two parents."""
        listing = self.git("rev-list", "--min-parents=2", "--max-parents=2", "--parents", "HEAD")
        return [line.split() for line in listing.decode().splitlines()]

    def conflicts(self, ours: str, theirs: str) -> dict[str, dict[int, str]]:
        """The blobs of each conflicted path by stage. Links and submodules have none."""
        stages: dict[str, dict[int, str]] = defaultdict(dict)
        output = self.git("merge-tree", "--write-tree", "--no-messages", "-z", ours, theirs)
        for entry in filter(None, output.split(b"\0")[1:]):
            header, path = entry.split(b"\t", 1)
            mode, blob, stage = header.split()
            stages[os.fsdecode(path)] |= {int(stage): blob.decode()} if mode in REGULAR_FILES else {}
        return stages

    def replay(self, commit: str, path: str, stages: dict[int, str]) -> Replay:
        if not {2, 3} <= stages.keys():
            return Replay(0, frozenset())
        base, ours, theirs = (self.git("cat-file", "blob", stages[n]) if n in stages else b"" for n in (1, 2, 3))
        committed = self.git("cat-file", "blob", f"{commit}:{path}")
        offered = candidates(path, base, ours, theirs)
        return Replay(len(offered), frozenset(k for k, text in enumerate(offered) if text == committed))


def table(files: list[Replay], merges: list[Replay]) -> Iterator[str]:
    yield "| | Conflicted | No candidate | Got one | First is as committed | Any is | None is |"
    yield "|---|---|---|---|---|---|---|"
    for title, replays in (("Files", files), ("Merges", merges)):
        offered = sum(replay.offered > 0 for replay in replays)
        first = sum(0 in replay.matching for replay in replays)
        some = sum(bool(replay.matching) for replay in replays)
        figures = (len(replays), len(replays) - offered, offered, first, some, offered - some)
        yield f"| {title} | {' | '.join(map(str, figures))} |"


def measure(history: History, *, show_misses: bool) -> None:
    files: list[Replay] = []
    merges: list[Replay] = []
    commits = history.merges()
    for commit, ours, theirs in commits:
        replays = {path: history.replay(commit, path, blobs) for path, blobs in history.conflicts(ours, theirs).items()}
        if replays:
            files += replays.values()
            merges.append(Replay.together(list(replays.values())))
        for path, replay in replays.items():
            if show_misses and not replay.matching:
                print(commit[:10], path, "differs" if replay.offered else "no candidate", flush=True)
    print(f"{len(commits)} merge commits up to {history.git('rev-parse', '--short', 'HEAD').decode().strip()}\n")
    print(*table(files, merges), sep="\n")


def main() -> None:
    parser = argparse.ArgumentParser(prog="bin/bench merges", description=__doc__)
    parser.add_argument("repo", type=Path, help="a git repository, which is only read")
    parser.add_argument("--misses", action="store_true", help="list each file that was not merged as committed")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if subprocess.run(["git", "clone", "--quiet", "--bare", "--shared", "--", arguments.repo, scratch]).returncode:
            parser.error(f"{arguments.repo} is not a git repository; give the folder of a clone")
        measure(History(Path(scratch)), show_misses=arguments.misses)


if __name__ == "__main__":
    main()
