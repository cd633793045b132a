"""What a git command does to the state that all worktrees of a repository share."""

import string

from plait.core.permissions.arguments import Words, has_flag, is_literal, operands, split_options

VALUED_OPTIONS = "-C -c --git-dir --work-tree --namespace --config-env"

_READERS = frozenset(
    {"blame", "cat-file", "check-ignore", "describe", "diff", "grep", "log", "ls-files", "ls-tree", "merge-base"}
    | {"rev-list", "rev-parse", "shortlog", "show", "show-ref", "status"}
)
_READERS_UNSAFE_FLAGS = "--output --ext-diff -O --open-files-in-pager --help"

# Subcommands that change shared state, except with the verbs listed.
_SHARED_EXCEPT = {
    "stash": ("list", "show"),
    "worktree": ("list",),
    "notes": ("list", "show"),
    "sparse-checkout": ("list",),
}
_ALWAYS_SHARED = frozenset(
    {"push", "send-pack", "update-ref", "replace", "filter-branch", "filter-repo", "fast-import"}
    | {"gc", "prune", "repack", "pack-refs", "maintenance"}
)
_BRANCH_CHANGES = "-d -D -m -M -c -C -f -u --delete --move --copy --force --set-upstream-to --unset-upstream"
_LISTING = "-l --list --contains --no-contains --merged --no-merged --points-at"

_ADVICE = {
    "stash": "commit the changes instead, or save them with `git diff`",
    "config": "pass the setting to one command with `git -c NAME=VALUE`",
    "checkout": "use `git checkout -- FILE` or `git checkout --detach COMMIT`",
    "switch": "use `git switch --detach COMMIT`",
}


def split(arguments: Words) -> tuple[Words, str, Words]:
    """Splits the arguments into git's own options, the subcommand, and the subcommand's arguments."""
    options, rest = split_options(arguments, VALUED_OPTIONS.split())
    return options, rest[0] if rest else "", rest[1:]


def only_reads(arguments: Words) -> bool:
    options, subcommand, rest = split(arguments)
    if not set(options) <= {"--no-pager", "-P", "--no-optional-locks"} or has_flag(rest, _READERS_UNSAFE_FLAGS):
        return False
    if subcommand in ("branch", "tag") and operands(rest) and rest[0] not in _LISTING.split():
        return False  # A later `--list` may be another flag's value.
    lists = subcommand in ("branch", "tag", "stash", "worktree") and not _changes_shared_state(subcommand, rest)
    return lists or subcommand in _READERS


def hides_its_effect(arguments: Words) -> bool:
    """Whether the subcommand is computed at run time, or a `-c` setting could make git run another program."""
    options, subcommand, _ = split(arguments)
    settings = [option for option in options if "=" in option or not is_literal(option)]
    plain = ("user.", "color.", "advice.", "commit.gpgsign=", "core.quotepath=")
    return not is_literal(subcommand) or not all(setting.lower().startswith(plain) for setting in settings)


def why_shared(arguments: Words) -> str | None:
    """Why the command is refused, with advice, if it changes git state that all worktrees share. Otherwise None."""
    _, subcommand, rest = split(arguments)
    if not _changes_shared_state(subcommand, rest):
        return None
    advice = _ADVICE.get(subcommand, "leave your work in the files, and Plait will merge it")
    return f"this `git {subcommand}` changes git state outside the worktree; {advice}"


def _changes_shared_state(subcommand: str, arguments: Words) -> bool:
    named = operands(arguments)
    verb = named[0] if named else ""
    match subcommand:
        case "branch" | "tag":
            changes = has_flag(arguments, _BRANCH_CHANGES + " --edit-description")
            return changes or (bool(named) and not has_flag(arguments, _LISTING))
        case "config":
            if has_flag(arguments, "-e --edit --add --unset --unset-all --remove-section") or verb == "edit":
                return True
            reads = verb in ("get", "list") or has_flag(arguments, "-l --list --get --get-all --get-regexp")
            return not reads and len(named) != 1
        case "switch":
            return has_flag(arguments, "-c -C --create --orphan") or not has_flag(arguments, "-d --detach")
        case "checkout":
            return _checks_out_a_branch(arguments)
        case "rebase":
            _, upstream_and_branch = split_options(arguments, ("--onto", "-x", "--exec", "-s", "-X"))
            return has_flag(arguments, "--update-refs") or len(operands(upstream_and_branch)) > 1
        case "fetch" | "pull":
            return any(":" in refspec for refspec in named[1:])
        case "symbolic-ref":
            return len(named) > 1 or has_flag(arguments, "-d --delete")
        case "remote":
            return verb not in ("", "show", "get-url")
        case "reflog":
            return verb in ("expire", "delete", "drop")
        case "lfs":
            return verb in ("install", "uninstall", "push", "prune", "migrate")
    if subcommand in _SHARED_EXCEPT:
        return not arguments or arguments[0] not in _SHARED_EXCEPT[subcommand]
    return subcommand in _ALWAYS_SHARED


def _checks_out_a_branch(arguments: Words) -> bool:
    """Whether `git checkout` may switch branches. A lone name that could be a file or a branch counts as a branch."""
    if has_flag(arguments, "-b -B -t --orphan --track"):
        return True
    if "--" in arguments[:-1] or has_flag(arguments, "-d --detach -p --patch --ours --theirs"):
        return False
    named = operands(arguments)
    return "-" in arguments or (len(named) == 1 and _may_be_a_branch(named[0]))


def _may_be_a_branch(name: str) -> bool:
    is_hash = len(name) >= 7 and set(name) <= set(string.hexdigits)
    is_no_ref = name.startswith(".") or name.endswith("/") or any(mark in name for mark in "~^*")
    return not (name == "HEAD" or is_hash or is_no_ref)
