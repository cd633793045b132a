"""Says whether the user's commit hooks refuse a commit, for a subtask's `verify` and for `apply` alike.

A hook runs the project's code, so it runs as the check does: confined, in a fresh worktree that `setup` has prepared.
It gets a git of its own, whose HEAD is the parent and whose index is the commit, as in the middle of `git commit`.

The hooks are the user's. They are copied from the checkout, and the scripts and settings that they use are put back as
the user has them. That hides those edits from the hooks, so work that has such an edit is also judged as it is.

A hook's failure counts as a refusal only if the hook works here. A hook does not work if a program is missing, or if it
fails with the same output when nothing is staged.
"""

import asyncio
import re
import shlex
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from plait.adapters.blocking import run_to_completion
from plait.adapters.checks.hook_files import IN_WORKTREE, UserHooks
from plait.adapters.checks.lock import check_lock
from plait.adapters.commands.local import LocalCommandRunner
from plait.adapters.sandbox import toolchains
from plait.adapters.sandbox.private_git import PrivateGit
from plait.adapters.worktrees.setup import SetupFailed
from plait.adapters.worktrees.workspace import WorkFolder
from plait.adapters.worktrees.worktree import Worktree
from plait.core import effects as fx
from plait.core.addresses import Address
from plait.core.text import clip
from plait_protocol.values import HookResult

_HOLDER = Address("check", "hooks")
_MAX_OUTPUT, _MAX_REWRITTEN = 8000, 100
_CANNOT_RUN = re.compile(
    # A shell goes on after a missing program, so that error counts only at the end of the output.
    r"(?m)(: (line )?\d+: \S+: (command )?not found|^(env|xargs): .*No such file.*"
    r"|python[\d.]*: No module named.*)\s*\Z"
    r"|^Executable `.*` not found|\bspawn \S+ ENOENT|failed without output \(ENOENT\)|npx canceled due to missing"
    r"|could not determine executable|bad interpreter|\.git/\S+: Not a directory|^An unexpected error has occurred"
)
_BROKEN = range(126, 160)  # the statuses of a program that could not start, or that a signal ended
_NOT_INSTALLED = re.compile(r"Can't find lefthook in PATH")  # lefthook's hook prints this, and then exits with 0
_NUMBER = re.compile(r"\d+")  # such as a time, which differs between two runs
_STAGE = (
    'git_dir=$(git rev-parse --absolute-git-dir) && test -d "$git_dir/{in_worktree}" && '
    "git read-tree --reset -u {tree} && git symbolic-ref HEAD {branch} && git update-ref HEAD {parent} && "
    'cp -R "$git_dir/{in_worktree}/." . || exit 126'
)


class _Staged(NamedTuple):
    parent: str
    tree: str


class Hooks:
    def __init__(self, runner: LocalCommandRunner) -> None:
        assert runner.workspace.repository
        self._runner, self._workspace, self._repository = runner, runner.workspace, runner.workspace.repository
        self._one_at_a_time = asyncio.Lock()

    async def run(self, effect: fx.RunHooks) -> fx.HooksRan:
        hooks, workspace = await run_to_completion(UserHooks, self._repository), self._workspace
        if not hooks.commands:
            return fx.HooksRan(())
        if not (workspace.confined or workspace.settings.sandbox == "off" or effect.unconfined):
            return _not_run(hooks, "It would run the work's code, and no sandbox works here.")
        try:
            return fx.HooksRan(await self._results(hooks, effect))
        except SetupFailed as failed:
            return _not_run(hooks, clip(str(failed), _MAX_OUTPUT))

    async def _results(self, hooks: UserHooks, effect: fx.RunHooks) -> tuple[HookResult, ...]:
        stagings = await run_to_completion(self._stagings, hooks, effect)
        async with self._one_at_a_time:
            try:
                folder = await self._open(hooks, effect, effect.commit)
                results = [await self._judge(hooks, hook, folder, stagings) for hook in hooks.commands]
                return tuple([await self._confirmed(hooks, effect, result, stagings[0].parent) for result in results])
            finally:
                await self._runner.release(_HOLDER)

    def _stagings(self, hooks: UserHooks, effect: fx.RunHooks) -> list[_Staged]:
        """The work with the user's own definition of the hooks, and then as it is, if that differs."""
        repository = self._repository
        as_it_is = _Staged(effect.parent, repository.tree(effect.commit))
        if not (users := hooks.as_the_user_has_them(self._workspace.trusted or effect.parent, effect.commit)):
            return [as_it_is]
        before, after = (repository.edited(repository.tree(each), users) for each in (effect.parent, effect.commit))
        return [_Staged(repository.commit(before, [effect.parent], "With the user's hooks\n", at=1), after), as_it_is]

    async def _judge(self, hooks: UserHooks, hook: str, folder: WorkFolder, stagings: Sequence[_Staged]) -> HookResult:
        rewritten = ""
        for staged in stagings:
            done = await self._run(hooks, hook, folder, staged)
            if _could_not_run(done):
                if staged is stagings[0]:
                    return HookResult(hook, "not_run", done.output)
                continue
            if hook == "pre-commit" and staged is stagings[0]:
                rewritten = await self._rewritten(folder, staged)
            if done.code:
                made = f"\nIt made these edits, which the commit lacks:\n{rewritten}" if rewritten else ""
                return HookResult(hook, "refused", done.output + made)
        return HookResult(hook, "rewrote" if rewritten else "passed", rewritten)

    async def _confirmed(self, hooks: UserHooks, effect: fx.RunHooks, result: HookResult, parent: str) -> HookResult:
        """Turns a refusal into `not_run` if the hook fails in the same way on the parent commit.

        Only pre-commit can be tried there, since Plait knows of no message that commit-msg must accept.
        """
        if (result.hook, result.outcome) != ("pre-commit", "refused"):
            return result
        folder = await self._open(hooks, effect, parent)
        done = await self._run(hooks, result.hook, folder, _Staged(parent, parent))
        # A hook that cannot run prints an error, so a silent failure is still a refusal.
        if not (done.code and done.output.strip()) or _NUMBER.sub("", done.output) != _NUMBER.sub("", result.output):
            return result
        return HookResult(result.hook, "not_run", f"It fails without this work too.\n{done.output}".strip())

    async def _open(self, hooks: UserHooks, effect: fx.RunHooks, commit: str) -> WorkFolder:
        folder = await self._runner.open(_HOLDER, commit, usable=True)
        assert folder.worktree
        await run_to_completion(self._make_git, hooks, effect, folder.worktree)
        return folder

    def _make_git(self, hooks: UserHooks, effect: fx.RunHooks, worktree: Worktree) -> None:
        """Makes the private git again, since `setup` could have written there.

        With no sandbox the worktree is pointed at the private git too, or a hook would stash in the user's repository.
        """
        git_dir, pointer = worktree.scratch / "git", worktree.scratch / "git-pointer"
        pointer.unlink(missing_ok=True)
        PrivateGit(self._repository).of(
            worktree.path, worktree.git_dir, worktree.modules, worktree.scratch, in_use=False
        )
        if not self._workspace.confined:
            shutil.copyfile(pointer, worktree.path / ".git")
        hooks.copy_to(git_dir, self._workspace.trusted or effect.parent)
        message = self._repository.objects.read_commit(effect.commit).message
        (git_dir / "COMMIT_EDITMSG").write_text(message, "utf-8", "replace")

    async def _run(self, hooks: UserHooks, hook: str, folder: WorkFolder, staged: _Staged) -> fx.Exited:
        """A hook may run tests, so a failure counts only if no check ran beside it."""
        argument = ' "$git_dir/COMMIT_EDITMSG"' if hook == "commit-msg" else ""
        store, locks = hooks.pre_commit_store, self._workspace.state / "checks"
        readable = [path for program in hooks.programs for path in toolchains.of_program(program)]
        if store:  # not the whole store, since its patches hold the user's uncommitted work
            readable += [store / "db.db", *store.glob("repo*")]
        lines = [
            _STAGE.format(**staged._asdict(), in_worktree=IN_WORKTREE, branch=shlex.quote(hooks.branch)),
            "export GIT_EDITOR=:" + (f" PRE_COMMIT_HOME={shlex.quote(str(store))}" if store else ""),
            *(f"({command}{argument}\n) || exit" for command in hooks.commands[hook]),
        ]
        for alone in (False, True):
            async with check_lock(locks, alone=alone) as slot:
                done = await self._command(folder, "\n".join([slot.export, *lines]), readable)
                if not (done.code and slot.has_overlapped()) or _could_not_run(done):
                    break
        return done

    async def _rewritten(self, folder: WorkFolder, staged: _Staged) -> str:
        """The diff of the hook's edits to the files that the work changed."""
        assert folder.worktree
        edited = await self._workspace.run_throttled(folder.worktree.edited_since, staged.tree)
        if not edited or not (paths := sorted(set(edited) & set(self._repository.changed_paths(*staged)))):
            return ""
        diff = ("git", "--literal-pathspecs", "diff", "--no-color", staged.tree, "--", *paths[:_MAX_REWRITTEN])
        return (await self._command(folder, shlex.join(diff))).output

    async def _command(self, folder: WorkFolder, command: str, readable: Sequence[Path] = ()) -> fx.Exited:
        limit = self._workspace.settings.check_timeout
        done = await self._runner.run_for_user(folder, command, limit, readable)
        late = f"\n[It ran past check-timeout, {limit:g} seconds.]" if done.timed_out else ""
        return replace(done, output=clip(done.output.replace(f"{folder.path}/", ""), _MAX_OUTPUT) + late)


def _not_run(hooks: UserHooks, why: str) -> fx.HooksRan:
    return fx.HooksRan(tuple(HookResult(hook, "not_run", why) for hook in hooks.commands))


def _could_not_run(done: fx.Exited) -> bool:
    if not done.code:
        return bool(_NOT_INSTALLED.search(done.output))
    is_broken = done.code in _BROKEN or done.code < 0
    return bool(is_broken or done.timed_out or done.refused or _CANNOT_RUN.search(done.output))
