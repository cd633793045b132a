"""Keeps git from running an agent's code through the user's filters, hooks, ssh command and credential helpers.

Git starts these programs in the current work tree, with no sandbox. In an agent's worktree, `./scripts/clean.sh` or
`python -m tool` would be the agent's version. So hooks are switched off, and the other programs are rewritten to start
in the user's checkout. Merge drivers need no rewriting, since merges run in the checkout.
"""

import os
import re
from pathlib import Path

from plait.adapters.git.program import Git, readable
from plait.adapters.git.repository import Repository
from plait_protocol.errors import PlaitError

_KEYS = r"^(filter\..*\.(clean|smudge|process)|hook\..*\.event|core\.sshcommand|credential\.(.*\.)?helper)$"
_LFS = re.compile(r"\bgit[- ]lfs\b")

_IN_CHECKOUT = 'cd "$PLAIT_CHECKOUT" || exit; unset GIT_DIR GIT_WORK_TREE GIT_INDEX_FILE\n'
# Git LFS takes a file's size from the work tree, and would truncate a file that is smaller in the checkout. With an
# empty work tree, LFS reads all of its input, and takes .lfsconfig from the checkout's index.
_IN_EMPTY_FOLDER = (
    'mkdir -p "$PLAIT_EMPTY" && cd "$PLAIT_EMPTY" || exit; unset GIT_INDEX_FILE\n'
    'export GIT_DIR="$PLAIT_GIT_DIR" GIT_WORK_TREE="$PLAIT_EMPTY"\n'
)
# A filter that ignores its input and opens %f would read the checkout's file, not the agent's. If the filter leaves its
# input unread, this script runs it again with %f naming a copy of the input.
_ON_ITS_INPUT = """\
tmp=$(mktemp -d) || exit; trap 'rm -rf "$tmp"' EXIT
name=%f; copy="$tmp/in/${{name##*/}}"; mkdir "$tmp/in" && cat >"$copy" && exec <"$copy" || exit
({command}
) >"$tmp/out"; status=$?
if [ "$(cat | wc -c)" -eq "$(wc -c <"$copy")" ]; then ({on_copy}
) <"$copy"; else cat "$tmp/out" && exit $status; fi"""


class UserPrograms:
    """The programs that the config of `git` names."""

    def __init__(self, git: Git) -> None:
        pairs = git.settings(_KEYS)
        found = dict(pairs)
        self._ssh = os.environ.get("GIT_SSH_COMMAND") or found.get("core.sshcommand")
        self._helpers = [(key, helper) for key, helper in pairs if key.startswith("credential.")]
        self._filters = {key: command for key, command in found.items() if key.startswith("filter.") and command}
        self.filter_names = {key.removeprefix("filter.").rpartition(".")[0] for key in self._filters}
        # Git 2.54 can switch a hook off only by its name.
        self._no_hooks = [f"{key.removesuffix('event')}enabled=false" for key in found if key.startswith("hook.")]

    def from_checkout(self, git: Git, checkout: Path, git_dir: Path, scratch: Path) -> Git:
        """Returns `git` with its programs set to start in `checkout`, whose git folder is `git_dir`.

        `scratch` is a folder of Plait's own.
        """
        filters = (f"{key}={_started_in_checkout(key, command)}" for key, command in self._filters.items())
        places = {"PLAIT_CHECKOUT": checkout, "PLAIT_GIT_DIR": git_dir, "PLAIT_EMPTY": scratch / "empty"}
        git = self.without_hooks(git).with_config(*filters).with_env(**{name: str(at) for name, at in places.items()})
        return git.with_env(**self._for_fetching())

    def _for_fetching(self) -> dict[str, str]:
        """Variables that start the ssh command and the credential helpers in the checkout.

        They are not `-c` options, because a helper may contain a password, which a command line would show.
        """
        env = {"GIT_SSH_COMMAND": _IN_CHECKOUT + self._ssh} if self._ssh else {}
        if any(helper.startswith("!") for _, helper in self._helpers):
            count = int(os.environ.get("GIT_CONFIG_COUNT") or 0)
            for key, helper in (("credential.helper", ""), *self._helpers):  # an empty one clears the list
                moved = f"!{_IN_CHECKOUT}{helper[1:]}" if helper.startswith("!") else helper
                env |= {f"GIT_CONFIG_KEY_{count}": key, f"GIT_CONFIG_VALUE_{count}": moved}
                count += 1
            env["GIT_CONFIG_COUNT"] = str(count)
        return env

    def without_hooks(self, git: Git) -> Git:
        return git.with_config(*self._no_hooks)

    def without_filters(self, git: Git) -> Git:
        optional = (f"filter.{name}.required=false" for name in self.filter_names)
        return git.with_config(*(f"{key}=" for key in self._filters), *optional)

    def require_filters_kept(self, repository: Repository, old: str, new: str) -> None:
        """Raises if an edit of .gitattributes takes a changed file out of a filter, which might have encrypted it."""
        names = self.filter_names - {"lfs"}
        paths = [change.path for change in repository.changes(old, new) if change.has_file] if names else []
        if not paths or not any(Path(path).name == ".gitattributes" for path in repository.changed_paths(old, new)):
            return
        before, after = (repository.attribute("filter", tree, paths) for tree in (old, new))
        for path in paths:
            if before[path] in names and after[path] != before[path]:
                raise PlaitError(
                    f"Its .gitattributes would commit {readable(path)} without your filter {before[path]}. "
                    "If that is meant, commit that change yourself first."
                )


def _started_in_checkout(key: str, command: str) -> str:
    if _LFS.search(command):
        return _IN_EMPTY_FOLDER + command
    if key.endswith(".clean") and "%f" in command:
        command = _ON_ITS_INPUT.format(command=command, on_copy=re.sub(r"""(["']?)%f\1""", '"$copy"', command))
    return _IN_CHECKOUT + command
