"""Where a user's keys, package caches and programs are kept."""

import os
import shutil
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

_KEYS_IN_HOME = (
    *(".ssh", ".gnupg", ".netrc", ".git-credentials", ".password-store", ".vault-token", ".pki", ".1password"),
    *(".aws", ".azure", ".kube", ".docker", ".oci", ".terraform.d", ".terraformrc", ".pgpass", ".my.cnf"),
    *(".pypirc", ".gem/credentials", ".cargo/credentials", ".cargo/credentials.toml", ".m2/settings.xml"),
    *(".local/share/keyrings", ".cache/huggingface/token", ".cache/git/credential", ".git-credential-cache"),
    *(".claude", ".claude.json", ".codex", ".gemini", ".qwen", ".local/share/opencode"),
    *(".mozilla", ".bash_history", ".zsh_history"),
)
_KEYS_IN_CONFIG = (
    *("gh", "glab-cli", "hub", "git/credentials", "github-copilot", "gcloud", "doctl", "rclone", "op", "sops"),
    *("containers/auth.json", "google-chrome", "chromium", "plait"),
)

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
    ("mvn", "", "{home}/.m2/repository"),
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
        # Without a token in it, this only names the registry, and installs need that.
        with suppress(OSError):
            if any(field in (folder / ".npmrc").read_bytes() for field in (b"_auth", b"_password")):
                found.append(folder / ".npmrc")
    named = ("XDG_RUNTIME_DIR", "SSH_AUTH_SOCK", "GNUPGHOME")
    return found + [Path(path) for name in named if (path := env.get(name) or os.environ.get(name))]


def package_caches(env: Mapping[str, str]) -> list[Path]:
    """The package caches. An installed program's is created if need be, as it could not do that once confined."""
    folder = home(env)
    roots = {
        "home": folder,
        "cache": env.get("XDG_CACHE_HOME") or folder / ".cache",
        "data": env.get("XDG_DATA_HOME") or folder / ".local/share",
        "cargo": env.get("CARGO_HOME") or folder / ".cargo",
        "go": env.get("GOPATH", "").partition(os.pathsep)[0] or folder / "go",
    }
    caches = []
    for program, variable, default in _CACHES:
        cache = Path(env.get(variable) or env.get(variable.upper()) or default.format_map(roots))
        if cache.is_absolute():
            with suppress(OSError):
                if cache.is_dir() or shutil.which(program, path=env.get("PATH")):
                    cache.mkdir(parents=True, exist_ok=True)
                    caches.append(cache)
    return caches


def programs(env: Mapping[str, str]) -> list[Path]:
    """The folders on PATH, with the libraries beside each. A virtualenv's programs need the whole of it."""
    entries = [Path(entry) for entry in env.get("PATH", "").split(os.pathsep) if entry.startswith("/")]
    folders = [entry.parent if os.path.lexists(entry.parent / "pyvenv.cfg") else entry for entry in entries]
    return folders + [folder.with_name("lib") for folder in folders if folder.name == "bin"]
