"""What a command can reach from inside the real bubblewrap."""

import asyncio
import os
import shlex
import shutil
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import pytest

from plait.adapters.sandbox import bubblewrap, process
from plait.adapters.sandbox.bubblewrap import Confinement
from plait.adapters.sandbox.process import ProcessResult

pytestmark = pytest.mark.skipif(not bubblewrap.available(), reason="bubblewrap does not work here")


class Machine:
    """A user's home, their project, and Plait's state folder with one worktree in it."""

    def __init__(self, root: Path) -> None:
        self.home, self.project, self.state = root / "home", root / "my 项目", root / "state"
        self.cwd = self.state / "worktrees" / "1"
        self.env = {"PATH": os.defpath, "HOME": str(self.home), "GIT_CONFIG_NOSYSTEM": "1"}
        self.confinement = Confinement((), (self.state,), (), network=False, scratch=self.state / "scratch")
        self.put(self.home / ".gitconfig", "[user]\nname = Test\nemail = test@example.com\n")
        self.put(self.project / "README.md", "# Sample\n")
        self.outside("git init -qb main && git add -A && git commit -qm First", self.project)
        self.outside(f"git worktree add -q --detach {self.cwd}", self.project)

    def put(self, path: Path, content: str) -> Path:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content)
        return path

    def outside(self, command: str, cwd: Path | None = None) -> str:
        return subprocess.check_output(command, shell=True, cwd=cwd or self.cwd, env=self.env, text=True)

    def run(self, command: str) -> ProcessResult:
        return asyncio.run(
            process.run(
                command,
                cwd=self.cwd,
                env=self.env,
                timeout=60,
                confinement=self.confinement,
                locks=self.state / "locks",
            )
        )

    def inside(self, command: str) -> str:
        finished = self.run(command)
        assert finished.exit_code == 0, finished.output
        return finished.output

    def can_connect(self, server: socket.socket) -> bool:
        program = f"import socket; print(socket.socket({server.family.value}).connect_ex({server.getsockname()!r}))"
        self.confinement = replace(self.confinement, readable=(Path(sys.prefix), Path(sys.base_prefix)))
        return self.inside(shlex.join([sys.executable, "-c", program])) == "0\n"

    def repository_files(self) -> dict[Path, bytes]:
        return {path: path.read_bytes() for path in (self.project / ".git").rglob("*") if path.is_file()}


# /tmp is replaced inside the sandbox and /var/tmp is not, so each takes its own way through the mounts.
@pytest.fixture(params=["/tmp", "/var/tmp"])
def machine(request: pytest.FixtureRequest) -> Iterator[Machine]:
    with tempfile.TemporaryDirectory(dir=request.param) as root:
        yield Machine(Path(root))


def test_a_command_writes_to_its_worktree_and_not_around_it(machine: Machine) -> None:
    machine.inside("touch made")
    assert (machine.cwd / "made").exists()
    for folder in (machine.home, machine.project, machine.state, machine.cwd.parent):
        machine.run(f"touch '{folder}/stray'")
        assert not (folder / "stray").exists()


def test_tmp_is_private_and_lasts_from_one_command_to_the_next(machine: Machine) -> None:
    note = Path(machine.inside("note=$(mktemp) && echo kept > $note && echo $note").strip())
    assert not note.exists()
    assert machine.inside(f"cat {note}") == "kept\n"


def test_plaits_state_and_the_users_keys_are_out_of_sight(machine: Machine) -> None:
    keys = [".ssh/id_ed25519", ".aws/credentials", ".config/gh/hosts.yml", ".netrc", ".npmrc"]
    files = [machine.put(machine.home / name, "_authToken=private") for name in keys]
    files += [machine.put(machine.state / name, "private") for name in ("journal", "worktrees/2/file")]
    files += [machine.put(machine.home / "notes", "public")]
    output = machine.run(shlex.join(["cat", *map(str, files)])).output
    assert "public" in output and "private" not in output


def test_named_folders_are_shared_even_among_the_hidden(machine: Machine) -> None:
    login, settings = machine.put(machine.home / ".codex/auth", "a"), machine.put(machine.home / ".aws/config", "b")
    machine.confinement = replace(machine.confinement, writable=(login.parent,), readable=(settings.parent,))
    assert machine.inside(f"cat {login} {settings}") == "ab"
    machine.run(f"echo -n new > {login}; echo -n new > {settings}")
    assert (login.read_text(), settings.read_text()) == ("new", "b")


def test_a_socket_in_a_hidden_folder_cannot_be_reached(machine: Machine) -> None:
    for folder, reachable in ((machine.cwd, True), (machine.state, False)):
        with socket.socket(socket.AF_UNIX) as server:
            server.bind(str(folder / "socket"))
            server.listen()
            assert machine.can_connect(server) == reachable


@pytest.mark.parametrize("network", [False, True])
def test_there_is_a_network_only_when_it_is_granted(machine: Machine, network: bool) -> None:
    machine.confinement = replace(machine.confinement, network=network)
    with socket.create_server(("127.0.0.1", 0)) as server:
        assert machine.can_connect(server) == network


def test_a_virtualenv_on_the_path_works_and_package_caches_fill(machine: Machine) -> None:
    venv = machine.put(machine.project / ".venv/pyvenv.cfg", "library").parent
    machine.put(venv / "bin/npm", f"#!/bin/sh\ncp '{venv}/pyvenv.cfg' ~/.npm/package").chmod(0o755)
    machine.env["PATH"] = f"{venv}/bin:{os.defpath}"
    machine.inside("npm install")
    assert (machine.home / ".npm/package").read_text() == "library"


def test_a_build_tools_settings_are_hidden_only_if_they_hold_a_login(machine: Machine) -> None:
    machine.put(machine.home / ".m2/settings.xml", "<settings><server><password>private</password></server></settings>")
    machine.put(machine.home / ".bundle/config", 'BUNDLE_JOBS: "4"')
    (machine.home / ".gradle").mkdir()
    (machine.home / ".gradle/gradle.properties").symlink_to(machine.put(machine.home / "dotfile", "token=private"))
    seen = machine.run("cd; cat .m2/settings.xml .bundle/config .gradle/gradle.properties 2>/dev/null").output
    assert seen == '<settings/>BUNDLE_JOBS: "4"'


def test_gradle_may_write_to_its_home_but_only_its_caches_last(machine: Machine) -> None:
    for name in ("init.d/a.gradle", "daemon/registry.bin", "caches/old"):
        machine.put(machine.home / ".gradle" / name, name)
    offline = 'touch ~/.gradle/caches/own; cd "$GRADLE_RO_DEP_CACHE" && cat old && ! touch new 2>/dev/null'
    assert machine.inside(offline) == "caches/old"
    machine.confinement = replace(machine.confinement, network=True)
    script = "cd ~/.gradle; cat */*; touch native caches/new init.gradle && ! touch init.d/b.gradle 2>/dev/null"
    assert machine.inside(script) == "caches/oldinit.d/a.gradle"
    assert machine.outside("cd ~/.gradle; find . -type f ! -size +0") == "./caches/new\n"


def test_commits_work_and_last_but_never_reach_the_real_repository(machine: Machine) -> None:
    machine.outside("git config commit.gpgsign true")
    before = machine.repository_files()
    assert machine.inside("echo new > new.txt && git switch -q --detach && git add -A && git commit -qm Second") == ""
    assert machine.inside("git log --format=%s && git status --short") == "Second\nFirst\n"
    assert "+new" in machine.inside("git diff main")
    assert "error" not in machine.inside("git revert --no-edit HEAD && git cherry-pick HEAD~1")
    assert machine.repository_files() == before
    assert machine.outside("git status --short") == "?? new.txt\n"


@pytest.mark.parametrize(
    "command",
    [
        "git branch -f main HEAD",
        "git config core.fsmonitor tool",
        "git gc --prune=now",
        'echo exit > "$(git rev-parse --git-path hooks)/pre-commit"',
        'rm -rf "$(git rev-parse --git-common-dir)"',
        "echo 'gitdir: elsewhere' > .git || mv .git moved",
    ],
)
def test_the_repository_cannot_be_changed(machine: Machine, command: str) -> None:
    before = machine.repository_files(), (machine.cwd / ".git").read_text()
    machine.inside("git commit -q --allow-empty -m Second")
    assert machine.run(command).exit_code != 0
    assert (machine.repository_files(), (machine.cwd / ".git").read_text()) == before


def test_git_inside_follows_when_plait_moves_the_worktree(machine: Machine) -> None:
    machine.inside("git status")
    machine.outside("touch new.txt && git add -A && git commit -qm Moved")
    assert machine.inside("git log -1 --format=%s && git status --short") == "Moved\n"


def test_a_repository_that_borrows_its_objects_works(machine: Machine) -> None:
    clone, machine.cwd = machine.project.with_name("clone"), machine.cwd.with_name("2")
    machine.outside(f"git clone -q --shared . {clone}", machine.project)
    machine.outside(f"git worktree add -q --detach {machine.cwd}", clone)
    assert machine.inside("git log --format=%s") == "First\n"


@pytest.mark.skipif(not shutil.which("git-lfs", path=os.defpath), reason="git-lfs is not installed")
def test_large_files_can_be_restored_and_added(machine: Machine) -> None:
    machine.outside("git lfs install && git lfs track '*.bin' && echo old > a.bin && git add -A && git commit -qm Big")
    machine.inside("rm a.bin && git checkout -- a.bin && echo new > b.bin && git add -A && git commit -m Bigger")
    assert (machine.cwd / "a.bin").read_text() == "old\n"


def test_a_folder_without_git_is_writable(machine: Machine) -> None:
    machine.cwd = machine.put(machine.home / "plain/file", "").parent
    assert machine.inside("touch made && ls") == "file\nmade\n"


def test_in_the_users_own_checkout_git_can_only_read(machine: Machine) -> None:
    machine.cwd, before = machine.project, machine.repository_files()
    assert machine.inside("touch made && git status --short") == "?? made\n"
    assert machine.run("git add made").exit_code != 0
    assert machine.repository_files() == before


def test_the_reason_why_bubblewrap_cannot_work_is_its_own(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    assert bubblewrap.problem() is None
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "not installed" in bubblewrap.problem.__wrapped__()
    (tmp_path / "bwrap").write_text("#!/bin/sh\necho 'bwrap: no namespaces' >&2; exit 1")
    (tmp_path / "bwrap").chmod(0o755)
    assert bubblewrap.problem.__wrapped__() == "bwrap: no namespaces"
