"""Finds what is wrong with new paths: build output, links that lead out, and names or numbers that collide."""

import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence

from plait.core.findings.changes import FILE, FOLDER, LINK, Change, Problem, listed
from plait_protocol.codes import FindingKind

_BUILD_FOLDER = re.compile(
    r"node_modules|__pycache__|\.?venv|site-packages|.+\.egg-info|htmlcov|dist|CMakeFiles"
    r"|\.(pytest_cache|mypy_cache|ruff_cache|tox|nox|next|nuxt|gradle|nyc_output|parcel-cache|turbo|terraform)"
)
# People give these names to source folders too, so one counts only with a tool's own file inside.
_BUILD_FOLDER_BY_CONTENT = re.compile(
    r"(?:^|/)(?:target(?=/(?:debug|release|classes)/)|build(?=/(?:lib|classes|bdist[^/]*)/|/CMakeCache)"
    r"|coverage(?=/lcov)|[^/]+(?=/pyvenv\.cfg$|/CACHEDIR\.TAG$))"
)
_BUILD_FILE = re.compile(r".+\.(py[co]|o|class|so|dylib|rlib|exe|tsbuildinfo)|\.coverage")
_FIXTURES = re.compile(r"(^|/)(_*fixtures?_*|testdata)/")
_MIGRATIONS = re.compile(r"(?i)migrat|alembic/versions|flyway")
_NUMBERED = re.compile(r"[Vv]?(\d+(?:[._-]\d+)*)(?=[._-]|$)([^.]*?)(?:[_-](?:up|down|rollback|undo))?(?:\..*)?")
_MAX_LINK_HOPS = 40


def build_output(changes: Sequence[Change]) -> Iterator[Problem]:
    """One problem for each new folder of build output, and one for the compiled files of each other folder."""
    new = [change for change in changes if change.has_new_path and not _FIXTURES.search(change.path)]
    folders = {change.path: change.name for change in new if change.becomes(FOLDER)}
    built = {path for path, name in folders.items() if _BUILD_FOLDER.fullmatch(name)}
    built |= {
        change.path[: found.end()] for change in new if (found := _BUILD_FOLDER_BY_CONTENT.search(change.path))
    } & set(folders)
    groups = {path: [path] for path in sorted(built) if not is_under(path, built)}
    for change in new:
        compiled = _BUILD_FILE.fullmatch(change.name) or change.after.startswith(b"\x7fELF")
        if compiled and not change.old and change.becomes(FILE) and not is_under(change.path, built):
            groups.setdefault(f"{posixpath.dirname(change.path)}/", []).append(change.path)
    for paths in groups.values():
        detail = f"{listed(paths)} looks like build output or installed packages: delete it, and add it to .gitignore."
        yield Problem(FindingKind.BUILD_OUTPUT, tuple(paths), detail)


def is_under(path: str, folders: Collection[str]) -> bool:
    while folders and (path := path.rpartition("/")[0]):
        if path in folders:
            return True
    return False


def outside_links(changes: Sequence[Change]) -> Iterator[Problem]:
    links = {change.path: change.after.decode(errors="surrogateescape") for change in changes if change.becomes(LINK)}
    for path, target in links.items():
        if _leads_out(path, links):
            detail = f"{path} is a symlink to {listed([target])}, outside the project, so it works on no other machine"
            yield Problem(
                FindingKind.OUTSIDE_LINK, (path,), f"{detail}: delete it, or point it at a relative path inside."
            )


def ignored_file(path: str) -> Problem:
    detail = f"{path} was written, but git ignores it or `copy` or `setup` made it, so it is not in the result"
    return Problem(FindingKind.IGNORED_FILE, (path,), f"{detail}: if it belongs there, move it or change .gitignore.")


def case_clashes(new: Collection[str], neighbours: Iterable[str]) -> Iterator[Problem]:
    """Finds paths that differ only in case. `neighbours` is everything in the folders of `new`, including `new`."""

    def folded(path: str) -> Hashable:
        folder, name = posixpath.split(path)
        return folder, unicodedata.normalize("NFC", name).lower()

    for paths in _groups(new, neighbours, folded):
        detail = f"{listed(paths)} differ only in case or Unicode form, so macOS and Windows can hold only one"
        yield Problem(FindingKind.CASE_CLASH, paths, f"{detail}: rename one of them.")


def duplicate_migrations(new: Collection[str], neighbours: Iterable[str]) -> Iterator[Problem]:
    parts = {
        path: found
        for path in neighbours
        if _MIGRATIONS.search(posixpath.dirname(path)) and (found := _NUMBERED.fullmatch(posixpath.basename(path)))
    }

    def number(path: str) -> Hashable:
        return posixpath.dirname(path), tuple(part.lstrip("0") for part in re.split("[._-]", parts[path][1]))

    for paths in _groups(new, parts, number):
        # The two directions of one migration share a name.
        if others := [path for path in paths if parts[path][2] != parts[paths[0]][2]]:
            detail = f"The migrations {listed([paths[0], *others])} share the number {parts[paths[0]][1]}"
            yield Problem(FindingKind.DUPLICATE_MIGRATION, paths, f"{detail}: give the later one the next free number.")


def _groups(new: Collection[str], paths: Iterable[str], key: Callable[[str], Hashable]) -> Iterator[tuple[str, ...]]:
    """Each group of paths that share a key and include a new path. The new paths come first."""
    groups = defaultdict(list)
    for path in paths:
        groups[key(path)].append(path)
    for group in groups.values():
        if len(group) > 1 and any(path in new for path in group):
            yield tuple(sorted(group, key=lambda path: (path in new, path), reverse=True))


def _leads_out(path: str, links: Mapping[str, str]) -> bool:
    reached: list[str] = []
    pending, hops = path.split("/"), 0
    while pending and hops < _MAX_LINK_HOPS:
        name = pending.pop(0)
        if name == ".." and not reached:
            return True
        if name == "..":
            reached.pop()
        elif target := links.get("/".join([*reached, name])):
            if target.startswith("/"):
                return True
            pending, hops = target.split("/") + pending, hops + 1
        elif name not in ("", "."):
            reached.append(name)
    return False
