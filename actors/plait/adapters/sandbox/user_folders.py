"""Where a user's keys, package caches and programs are kept."""

import os
import re
import shutil
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

_KEYS_IN_HOME = (
    *(".ssh", ".gnupg", ".netrc", ".git-credentials", ".password-store", ".vault-token", ".pki", ".1password"),
    *(".aws", ".azure", ".kube", ".docker", ".oci", ".terraform.d", ".terraformrc", ".pgpass", ".my.cnf"),
    *(".pypirc", ".gem/credentials", ".cargo/credentials", ".cargo/credentials.toml", ".composer/auth.json"),
    *(".local/share/gem/credentials", ".m2/settings-security.xml"),
    *(".local/share/keyrings", ".cache/huggingface/token", ".cache/git/credential", ".git-credential-cache"),
    *(".claude", ".claude.json", ".codex", ".gemini", ".qwen", ".local/share/opencode"),
    *(".mozilla", ".bash_history", ".zsh_history"),
)
_KEYS_IN_CONFIG = (
    *("gh", "glab-cli", "hub", "git/credentials", "github-copilot", "gcloud", "doctl", "rclone", "op", "sops"),
    *("containers/auth.json", "google-chrome", "chromium", "plait", "composer/auth.json"),
)
# Without a key in them, these files only name registries and options, and builds need those.
_LOGIN = rb"(?i)passw|passphrase|secret|token|://[^/\s]*@"
_KEYS_IF_FOUND = {
    ".npmrc": rb"_auth|_password",
    ".m2/settings.xml": _LOGIN + rb"|key|<server>",
    ".gradle/gradle.properties": _LOGIN + rb"|key|auth|credential",
    ".nuget/NuGet/NuGet.Config": _LOGIN + rb"|apikeys|credentials",
    ".bundle/config": _LOGIN + rb"|BUNDLE_(?!MIRROR|BUILD|GEM__|LOCAL__)\S*__",  # a host's name has __ for each dot
}
# What stands in for a hidden file whose program refuses an empty one.
_BLANKS = {
    "settings.xml": "<settings/>",
    "settings-security.xml": "<settingsSecurity/>",
    "NuGet.Config": "<configuration/>",
    "auth.json": "{}",
}

_GEMS = "{cache}/plait/gems"
# A program, the variable that moves its cache, and where that is otherwise.
_CACHES = (
    ("pip", "PIP_CACHE_DIR", "{cache}/pip"),
    ("uv", "UV_CACHE_DIR", "{cache}/uv"),
    ("poetry", "POETRY_CACHE_DIR", "{cache}/pypoetry"),
    ("npm", "npm_config_cache", "{home}/.npm"),
    ("pnpm", "npm_config_store_dir", "{data}/pnpm/store"),
    ("pnpm", "", "{cache}/pnpm"),
    ("corepack", "COREPACK_HOME", "{cache}/node/corepack"),
    ("yarn", "YARN_CACHE_FOLDER", "{cache}/yarn"),
    ("yarn", "", "{home}/.yarn/berry"),
    ("bun", "", "{home}/.bun/install/cache"),
    ("cargo", "", "{cargo}/registry"),
    ("cargo", "", "{cargo}/git"),
    ("go", "GOCACHE", "{cache}/go-build"),
    ("go", "GOMODCACHE", "{go}/pkg/mod"),
    ("go", "", "{go}/pkg/sumdb"),
    ("java", "", "{home}/.m2/repository"),  # not mvn or gradle, since a project's wrapper downloads those
    ("java", "", "{home}/.m2/wrapper"),
    ("java", "", "{gradle}/caches"),
    ("java", "", "{gradle}/wrapper"),
    ("java", "", "{gradle}/jdks"),
    ("dotnet", "NUGET_PACKAGES", "{home}/.nuget/packages"),
    ("dotnet", "", "{data}/NuGet"),
    ("bundle", "BUNDLE_USER_CACHE", "{home}/.bundle/cache"),
    ("bundle", "", _GEMS),
    ("composer", "COMPOSER_CACHE_DIR", "{cache}/composer"),
    ("ccache", "CCACHE_DIR", "{cache}/ccache"),
)
# A program, a folder that it insists on writing to, and what it must still find there. The folder also holds scripts
# that the user's own builds run, and Gradle's list of daemons, through which a build would leave the sandbox.
_STATE_FOLDERS = (
    ("java", "{gradle}", ("gradle.properties", "init.gradle*", "init.d")),
    ("dotnet", "{home}/.dotnet", ("*",)),
    ("dotnet", "{home}/.nuget", ("NuGet/*", "plugins")),
)


def home(env: Mapping[str, str]) -> Path:
    return Path(env.get("HOME") or Path.home())


def keys(env: Mapping[str, str]) -> list[Path]:
    """The files, folders and sockets that would let a command act as the user. Not all of them exist."""
    found = []
    for folder in {home(env), Path.home()}:
        found += [folder / name for name in _KEYS_IN_HOME]
        configs = {folder / ".config", Path(env.get("XDG_CONFIG_HOME") or folder / ".config")}
        found += [config / name for config in configs for name in _KEYS_IN_CONFIG]
        for name, key in _KEYS_IF_FOUND.items():
            with suppress(OSError):
                found += [folder / name] if re.search(key, (folder / name).read_bytes()) else []
    named = ("XDG_RUNTIME_DIR", "SSH_AUTH_SOCK", "GNUPGHOME")
    return found + [Path(path) for name in named if (path := env.get(name) or os.environ.get(name))]


def blank(hidden: Path) -> str:
    """What a command finds in a hidden file."""
    return _BLANKS.get(hidden.name, "")


def package_caches(env: Mapping[str, str]) -> list[Path]:
    roots = _roots(env)
    caches = (
        (program, Path(env.get(variable) or env.get(variable.upper()) or default.format_map(roots)))
        for program, variable, default in _CACHES
    )
    return [cache for program, cache in caches if _is_provided(cache, program, env)]


def state_folders(env: Mapping[str, str]) -> dict[Path, list[Path]]:
    """The folders of which a command gets a throwaway copy, each with what is kept in it, to read."""
    roots = _roots(env)
    folders = ((program, Path(place.format_map(roots)), kept) for program, place, kept in _STATE_FOLDERS)
    return {
        folder.resolve(): [path for pattern in kept for path in folder.resolve().glob(pattern)]
        for program, folder, kept in folders
        if _is_provided(folder, program, env)
    }


def cache_variables(env: Mapping[str, str]) -> dict[str, str]:
    """Ruby installs gems beside its own programs, which are read-only. So those that are missing go to a cache."""
    if not (gems := Path(_GEMS.format_map(_roots(env)))).is_dir():
        return {}
    # An empty last entry stands for Ruby's usual places.
    return {"GEM_HOME": str(gems), "GEM_PATH": f"{env.get('GEM_HOME', gems)}:{env.get('GEM_PATH', '')}"}


def unshared_offline(env: Mapping[str, str]) -> dict[str, Path]:
    """The caches that a command without the network may only read, by the variable that names such a cache.

    Gradle asks another build for its cache's lock over 127.0.0.1, which such commands do not share.
    """
    caches = Path(_roots(env)["gradle"]).resolve() / "caches"
    return {"GRADLE_RO_DEP_CACHE": caches} if caches.is_dir() else {}


def _roots(env: Mapping[str, str]) -> dict[str, str | Path]:
    folder = home(env)
    return {
        "home": folder,
        "cache": env.get("XDG_CACHE_HOME") or folder / ".cache",
        "data": env.get("XDG_DATA_HOME") or folder / ".local/share",
        "cargo": env.get("CARGO_HOME") or folder / ".cargo",
        "go": env.get("GOPATH", "").partition(os.pathsep)[0] or folder / "go",
        "gradle": env.get("GRADLE_USER_HOME") or folder / ".gradle",
    }


def _is_provided(folder: Path, program: str, env: Mapping[str, str]) -> bool:
    """An installed program's folder is created if need be, as it could not do that once confined."""
    with suppress(OSError):
        if folder.is_absolute() and (folder.is_dir() or shutil.which(program, path=env.get("PATH"))):
            folder.mkdir(parents=True, exist_ok=True)
            return True
    return False


def programs(env: Mapping[str, str]) -> list[Path]:
    """The folders on PATH, with the libraries beside each. A virtualenv's programs need the whole of it."""
    entries = [Path(entry) for entry in env.get("PATH", "").split(os.pathsep) if entry.startswith("/")]
    folders = [entry.parent if os.path.lexists(entry.parent / "pyvenv.cfg") else entry for entry in entries]
    return folders + [folder.with_name("lib") for folder in folders if folder.name == "bin"]
