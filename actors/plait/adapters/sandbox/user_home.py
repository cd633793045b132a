"""Where things are in the user's real home, and which of them a command must not get."""

import json
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from plait.adapters.detect.manifests import text

# The variables that move a folder of the home. A confined command gets none of them, since it has its own home.
MOVED_BY = {
    **{"XDG_CONFIG_HOME": ".config", "XDG_DATA_HOME": ".local/share", "XDG_CACHE_HOME": ".cache"},
    **{"XDG_STATE_HOME": ".local/state", "CARGO_HOME": ".cargo", "GRADLE_USER_HOME": ".gradle", "GOPATH": "go"},
    **{"GOMODCACHE": "go/pkg/mod", "NUGET_PACKAGES": ".nuget/packages", "NPM_CONFIG_USERCONFIG": ".npmrc"},
    **{"PIP_CONFIG_FILE": ".pip/pip.conf", "UV_CONFIG_FILE": ".config/uv/uv.toml", "GOENV": ".config/go/env"},
    **{"COMPOSER_HOME": ".config/composer", "COMPOSER_CACHE_DIR": ".cache/composer"},
}
# Package managers' settings. Builds need the mirrors and options in them.
_SETTINGS = (
    *(".pip/pip.conf", ".config/pip/pip.conf", ".config/uv/uv.toml", ".config/pypoetry/config.toml", ".condarc"),
    *(".npmrc", ".yarnrc", ".yarnrc.yml", ".bunfig.toml", ".config/pnpm/rc", ".cargo/config.toml", ".cargo/config"),
    *(".config/go/env", ".m2/settings.xml", ".m2/toolchains.xml", ".gradle/gradle.properties", ".gradle/init.gradle"),
    *(".gradle/init.gradle.kts", ".gradle/init.d/*", ".nuget/NuGet/NuGet.Config", ".bundle/config", ".gemrc"),
    *(".config/composer/config.json", "Library/Application Support/pip/pip.conf", "Library/Application Support/go/env"),
    *(".config/mise/config.toml", ".config/mise/conf.d/*.toml", ".composer/config.json"),
)
_URL_LOGIN = re.compile(r"(?<=://)[^/\s@]*@")
_SENSITIVE = (
    r"(?i:passw|passphrase|secret|token|auth|credential|key|client.cert|(?<!go)(?<!gono)proxy)[\w.-]*"
    r"|(?i:pass|pwd|login|(?<=[._-])pat)|(?<=[a-z])(?:Pat|PAT)"
)
_WITHHELD_ELEMENT = re.compile(
    rf"<(servers|proxies|localRepository|[\w.-]*(?:{_SENSITIVE}))(?:\s[^>]*)?(?<!/)>.*?</\1>"
    rf'|<add key="[^"]*(?:{_SENSITIVE})"[^>]*>',
    re.DOTALL,
)
# A line that gives a login, a proxy other than Plait's, or a folder of the user's to write to.
_WITHHELD_LINE = re.compile(
    rf"""^(?:[^\n=<]*?(?:{_SENSITIVE})["']?(?:[ \t]*(?:=|:(?!\d+[/"'\n]))|[ \t]+["'])"""  # but not a host's port
    r"|[^\n=]*?BUNDLE_(?!MIRROR|BUILD|GEM__|LOCAL__)\S*__"  # Bundler spells a host's name with __ for each dot
    r'|GO(?:PATH|BIN)=|BUNDLE_PATH: "?[/~]).*\n?',
    re.MULTILINE,
)
_WITHHELD_KEY = re.compile(rf"(?:{_SENSITIVE}|http-basic|bearer|cache-dir)$")
# If `share` names one of these, it is for the user's own commands alone.
_LOGINS = (
    *(".ssh", ".gnupg", ".netrc", ".git-credentials", ".password-store", ".vault-token", ".pki", ".1password"),
    *(".aws", ".azure", ".kube", ".docker", ".oci", ".terraform.d", ".terraformrc", ".pgpass", ".my.cnf", ".pypirc"),
    *(".gem/credentials", ".cargo/credentials", ".cargo/credentials.toml", ".composer/auth.json"),
    *(".local/share/gem/credentials", ".m2/settings-security.xml", ".local/share/keyrings", ".config"),
    *(".claude", ".claude.json", ".codex", ".gemini", ".qwen", ".local/share/opencode", ".cache/huggingface/token"),
)


class UserHome:
    def __init__(self, env: Mapping[str, str]) -> None:
        self.path = Path(env.get("HOME") or Path.home())
        given = ((place, env.get(name) or env.get(name.lower(), "")) for name, place in MOVED_BY.items())
        self._moved = {place: Path(value.partition(os.pathsep)[0]) for place, value in given if value.startswith("/")}

    def find(self, pattern: str) -> Iterator[tuple[str, Path]]:
        """Each match, as its usual path from the home and its real path, which a variable may have moved."""
        place = max((place for place in self._moved if f"{pattern}/".startswith(f"{place}/")), key=len, default="")
        root, rest = self._moved.get(place, self.path), pattern.removeprefix(place).lstrip("/")
        for found in sorted(root.glob(rest)) if "*" in rest else filter(os.path.exists, [root / rest]):
            yield str(place / found.relative_to(root)), found

    def settings(self) -> dict[str, str]:
        """The text of each package manager's settings, without logins, by its usual path."""
        found = (pair for pattern in _SETTINGS for pair in self.find(pattern))
        return {name: without_logins(text(file)) for name, file in found}

    def settings_with_logins(self) -> list[Path]:
        return [file for pattern in _SETTINGS for _, file in self.find(pattern) if has_login(file)]

    def logins(self) -> list[Path]:
        return [*(path for place in _LOGINS for _, path in self.find(place)), *self.settings_with_logins()]


def without_logins(settings: str) -> str:
    settings = _URL_LOGIN.sub("", _WITHHELD_ELEMENT.sub("", settings))
    with suppress(ValueError):  # leaving a line out would break JSON
        kept = json.loads(settings, object_hook=lambda keys: {k: keys[k] for k in keys if not _WITHHELD_KEY.search(k)})
        return settings if kept == json.loads(settings) else json.dumps(kept, indent=0)
    return _WITHHELD_LINE.sub("", settings)


def has_login(file: Path) -> bool:
    return without_logins(content := text(file)) != content
