"""Narrows Go, Cargo and Maven. A change reaches its own package, and the packages that the tool says depend on it."""

import posixpath
import re
import shlex
from collections.abc import Iterator, Sequence

from plait.core.selection.runner import Change, Runner
from plait_protocol.values import Test

ALL_PACKAGES = re.compile(r"""(?<=\s)["']?\./\.\.\.["']?(?!\S)""")


class Go(Runner):
    sources = re.compile(r"^(?!(.*/)?(testdata|vendor)/).*\.go$")
    failure = re.compile(r"(?m)^--- FAIL: (?P<name>\w+)|^FAIL\t(?P<package>\S+)")

    def to_change(self, change: Change) -> str | None:
        if not self._module or any(self.nearest("go.mod", path) != self.folder.strip(".") for path in change.paths):
            return None
        packages = {posixpath.normpath(f"{self._module}/{posixpath.dirname(self.relative(p))}") for p in change.paths}
        # With -test, each package's test binary is listed as `PACKAGE.test`, with all that its tests import.
        listing = """go list -e -test -f ' {{.ImportPath}} {{join .Deps " "}} ' ./..."""
        wanted = shlex.join(word for package in sorted(packages) for word in ("-e", f" {package} "))
        return self._on(f"$({listing} | grep -F {wanted} | cut -d' ' -f2 | sed 's/[._]test$//' | sort -u)")

    def to_tests(self, tests: Sequence[Test]) -> str | None:
        folders = {self.relative(posixpath.dirname(path)) for path, _ in tests}
        names = sorted({name for _, name in tests})
        by_name = ["-run", f"^({'|'.join(names)})$"] if all(names) and " -run" not in self.text else []
        return self._on(shlex.join([*(f"./{folder}" for folder in sorted(folders)), *by_name]))

    def failed(self, output: str) -> Iterator[Test]:
        """Go lists a package's failed tests and then names the package, but no file, so each test's file is looked up.

        If the package failed with no test named, as when it does not build, each of its files is given.
        """
        names = []
        for name, package in self.failure.findall(output):
            if name:
                names.append(name)
            elif self._module:
                folder = self.from_root(posixpath.relpath(package, self._module)).strip(".")
                for each in names or [""]:
                    files = self.snapshot.holding([f"func {each}(" if each else "package "])
                    own = [path for path in files if path.endswith(".go") and posixpath.dirname(path) == folder]
                    yield from ((path, each) for path in (own[:1] if each else own))
                names = []

    @property
    def _module(self) -> str:
        found = re.search(r'(?m)^module\s+"?([^\s"]+)', self.manifest(self.folder, "go.mod"))
        return found[1] if found else ""

    def _on(self, packages: str) -> str:
        return ALL_PACKAGES.sub(lambda _: packages, self.text)


class Cargo(Runner):
    sources = re.compile(r"\.rs$")
    failure = re.compile(r"(?m)^test (?P<name>[\w:]+)(?: - should panic)? \.\.\. FAILED$")
    names_files = False

    def to_change(self, change: Change) -> str | None:
        packages = {self._package(path) for path in change.paths}
        is_whole_workspace = " --workspace" in self.text or not self._package(self.from_root("Cargo.toml"))
        if not (all(packages) and is_whole_workspace) or re.search(r" (-p|--package|--exclude)\b", self.text):
            return None
        inverted = shlex.join(word for package in sorted(packages) for word in ("--invert", package))
        dependents = f"cargo tree --workspace --prefix none {inverted} | sed -n 's/^\\([^ ]*\\) v.*/-p \\1/p' | sort -u"
        return re.sub(r"\stest\b", lambda _: f" test $({dependents})", self.text.replace(" --workspace", ""), count=1)

    def to_tests(self, tests: Sequence[Test]) -> str | None:
        names = sorted({name for _, name in tests})
        separator = "" if "--" in self.text.split() else " --"
        return f"{self.text}{separator} {shlex.join(names)}" if all(names) else None

    def _package(self, path: str) -> str:
        manifest = self.manifest(self.nearest("Cargo.toml", path) or "", "Cargo.toml")
        return found[1] if (found := re.search(r'(?ms)^\[package\][^\[]*?^name *= *"([\w-]+)"', manifest)) else ""


class Maven(Runner):
    sources = re.compile(r"(^|/)src/")
    failure = re.compile(r"(?m)<<< (?:FAILURE|ERROR)! -+ in [\w.]*?(?P<name>\w+)(?:\$[\w$]+)?\s*$")
    names_files = False

    def to_change(self, change: Change) -> str | None:
        modules = sorted({self.relative(self.nearest("pom.xml", path) or "") for path in change.paths})
        if "." in modules or re.search(r" (-pl|--projects)\b", self.text):
            return None
        return f"{self.text} {shlex.join(['--projects', ','.join(modules), '--also-make', '--also-make-dependents'])}"

    def to_tests(self, tests: Sequence[Test]) -> str | None:
        classes = sorted({posixpath.basename(path).partition(".")[0] or name for path, name in tests})
        options = f"-Dtest={','.join(classes)}", "-Dsurefire.failIfNoSpecifiedTests=false", "-DfailIfNoTests=false"
        return None if "-Dtest=" in self.text else f"{self.text} {shlex.join(options)}"
