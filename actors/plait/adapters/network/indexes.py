"""Finds the indexes that the package managers are configured to use. Plait hard-codes no index's address.

A mirror is read from the settings that name it. To find the other hosts, such as a tool's default index and its
download host, Plait has the tool fetch one small package, and the proxy notes where the tool connects.
"""

import os
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from plait.adapters.detect.manifests import text
from plait.core.permissions import hosts
from plait.core.permissions.hosts import Host


class PackageManager(NamedTuple):
    programs: str  # a regex for the program names that run this package manager
    manifests: tuple[str, ...]
    probe: str  # a shell command that downloads from the index, and runs nothing that it downloads
    needs: str = ""  # the program that must be installed, if that is not the probe's first word

    @property
    def is_installed(self) -> bool:
        return shutil.which(self.needs or self.probe.partition(" ")[0]) is not None

    def is_used(self, folder: Path, command: str) -> bool:
        has_manifest = any(any(folder.glob(name)) for name in self.manifests)
        return has_manifest or re.search(rf"\b({self.programs})(\s|$)", command) is not None


_PYTHON = ("pyproject.toml", "*.py", "requirements*.txt", "Pipfile", "tox.ini", ".pre-commit-config.yaml")
# Most users of Gradle have only what a wrapper has downloaded. The plugin is looked for in both repositories.
_GRADLE_PROBE = """for bin in ~/.gradle/wrapper/dists/*/*/*/bin; do PATH=$bin:$PATH; done
echo 'repositories { mavenCentral(); gradlePluginPortal() }; configurations { a }
dependencies { a "org.gradle.hello-world:org.gradle.hello-world.gradle.plugin:0.2" }' > build.gradle
touch settings.gradle && gradle --no-daemon dependencies"""
_MANAGERS = (
    PackageManager(
        r"pip[\d.x]*|poetry|pdm|pipenv|tox|nox|hatch|pre-commit",
        _PYTHON,
        "python3 -m pip download --no-cache-dir --retries 0 --no-deps --only-binary :all: six",
    ),
    PackageManager("uvx?", _PYTHON, "uv pip install --no-cache --no-deps --only-binary :all: --target . six"),
    PackageManager("p?np[mx]|bunx?|yarn|corepack", ("package.json",), "npm pack --cache . --fetch-retries 0 ms"),
    PackageManager("yarn", ("yarn.lock",), "yarn info ms"),
    PackageManager(
        "cargo", ("Cargo.toml",), "cargo init --vcs none --name a && echo 'itoa = \"1\"' >> Cargo.toml && cargo fetch"
    ),
    PackageManager("go", ("go.mod",), "go mod init a && go get golang.org/x/sync@v0.1.0"),
    PackageManager("mvnw?", ("pom.xml",), "mvn -B -q org.apache:apache:23:none"),  # a POM, and no plugin
    PackageManager("gradlew?", ("*.gradle", "*.gradle.kts"), _GRADLE_PROBE, needs="java"),
    PackageManager("gem|bundler?", ("Gemfile",), "gem fetch rake; bundle init && bundle add rake --skip-install"),
    PackageManager("composer", ("composer.json",), "composer require --no-plugins --no-scripts psr/log"),
)
_VARIABLE = re.compile(
    r"(?i)(PIP|UV)_\w*(INDEX|FIND_LINKS)\w*|\w*(NPM|YARN|BUN)_\S*REGISTRY\w*|GO(PROXY|SUMDB)|CARGO_REGISTRIES_\w+_INDEX"
    r"|BUNDLE_MIRROR\w+|MVNW_REPOURL|PIP_CONSTRAINT|UV_CONSTRAINT"
)
_SYSTEM_FILES = ("/etc/pip.conf", "/etc/xdg/pip/pip.conf", "/etc/uv/uv.toml", "/etc/npmrc")
_BESIDE_PROGRAMS = {"mvn": "conf/settings.xml", "node": "etc/npmrc", "python3": "pip.conf"}
_PROJECT_FILES = (
    ".npmrc",
    ".yarnrc*",
    "bunfig.toml",
    "uv.toml",
    "pyproject.toml",
    "requirements*.txt",
    ".cargo/config*",
)
_NO_SETTING = re.compile(
    r"<!--.*?-->|^[ \t]*[#;][^\n]*|(xmlns\S*|schemaLocation)=\"[^\"]*\"|^[^\n]*(?<!GO)(?i:proxy) *=[^\n]*",
    re.DOTALL | re.MULTILINE,
)
_NAMES_INDEX = re.compile(r"(?im)^\s*(\S*registry\w*|(--)?\S*index(-url)?|-i|url)\b.*")
# Matches the text before a line's first slash, if the line gives a URL or a path that a build needs. A line with no
# name there continues a list.
_NEEDED = re.compile(
    r"(?i)index|link|constraint|registr|repo|mirror|source|channel|nexus|artifactory|maven|go(proxy|sumdb)"
    r"|cert|ca(file|info)|(java.|jdk)(home|inst)|prefix|director|wrapper|(?<![\w.])(url|path)|<add "
    r"|^\W*((http|file)s?:)?$"
)
_URL = re.compile(r"https?://[^\s\"',|<>\\]+")
_LOCAL_PATH = re.compile(r"""(?:file://|[=>\s"'])(~?/[^\s"',<>]+)""")


def users_settings(env: Mapping[str, str], files: Iterable[str]) -> str:
    """The lines of the user's settings that tell package managers where to fetch from.

    `files` are the texts of the settings files in the user's home.
    """
    variables = (f"{name}={value}" for name, value in env.items() if _VARIABLE.fullmatch(name))
    installed = list(map(Path, _SYSTEM_FILES))
    if virtualenv := env.get("VIRTUAL_ENV"):
        installed.append(Path(virtualenv, "pip.conf"))
    for name, file in _BESIDE_PROGRAMS.items():
        if program := shutil.which(name, path=env.get("PATH")):
            installed.append(Path(program).resolve().parent.parent / file)
    lines = _NO_SETTING.sub("", "\n".join([*variables, *files, *map(text, installed)])).splitlines()
    return "\n".join(line for line in lines if "<url>" in line or _NEEDED.search(line.partition("/")[0]))


def mirrors(settings: str) -> list[Host]:
    found = []
    for url in _URL.findall(settings):
        with suppress(ValueError):
            found.append(hosts.parse(url))
    # Maven blocks plain HTTP with a mirror at this address, which would lead to the machine itself.
    return [host for host in dict.fromkeys(found) if host != Host("0.0.0.0", 80)]


def local_paths(settings: str) -> Iterator[Path]:
    """The local paths that `settings` names, such as an index on disk or a certificate."""
    return (Path(os.path.expanduser(name)) for name in _LOCAL_PATH.findall(settings))  # noqa: PTH111 (never raises)


def of_project(root: Path) -> list[Host]:
    texts = (text(file) for pattern in _PROJECT_FILES for file in root.glob(pattern))
    return mirrors("\n".join(line[0] for content in texts for line in _NAMES_INDEX.finditer(content)))


def probes(folder: Path, command: str) -> list[str]:
    """The probes of the installed package managers that the folder's manifests or the command call for."""
    return [manager.probe for manager in _MANAGERS if manager.is_used(folder, command) and manager.is_installed]
