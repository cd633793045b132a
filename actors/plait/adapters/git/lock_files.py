"""The commands that regenerate a lock file from its manifests, changing as few versions as they can."""

from pathlib import PurePosixPath

_NPM = "npm install --package-lock-only --ignore-scripts --no-audit --no-fund"
_COMPOSER = "composer update --no-install --no-scripts --no-interaction"
# A module's wrapper is in the root of its build.
_FIND_GRADLE = 'gradle=gradle; for up in ../../.. ../.. .. .; do [ -f $up/gradlew ] && gradle="bash $up/gradlew"; done'
_COMMANDS = {
    "package-lock.json": _NPM,
    "npm-shrinkwrap.json": _NPM,
    "pnpm-lock.yaml": "pnpm install --lockfile-only --no-frozen-lockfile --ignore-scripts",
    "yarn.lock": (
        "case $(yarn --version) in 1.*) yarn install --ignore-scripts;; "
        "*) yarn install --mode=update-lockfile --no-immutable;; esac"
    ),
    "bun.lock": "bun install --lockfile-only",
    "bun.lockb": "bun install --lockfile-only",
    "Cargo.lock": "cargo update --workspace",
    "uv.lock": "uv lock",
    "poetry.lock": "poetry lock --no-update || poetry lock",  # Poetry 2 made that option its default, and dropped it
    "pdm.lock": "pdm lock --update-reuse",
    "Pipfile.lock": "pipenv lock",
    "go.sum": "go mod tidy",
    "Gemfile.lock": "bundle lock",
    # Naming a package that is not there keeps every locked version, and adds what is newly required.
    "composer.lock": f"{_COMPOSER} no/package || {_COMPOSER} --minimal-changes",
    "packages.lock.json": "dotnet restore --force-evaluate",
    "gradle.lockfile": f"({_FIND_GRADLE}; $gradle --no-daemon --quiet dependencies --write-locks)",
}


def lock_command(path: str) -> str | None:
    """The command to run in the folder of the lock file at `path`, or None if `path` is not a lock file."""
    return _COMMANDS.get(PurePosixPath(path).name)
