"""What a command can see and change from inside each real sandbox."""

import shlex
import shutil
import socket
import sys
import tempfile
import zipfile
from pathlib import Path

import pytest

from plait.adapters.commands.local import Program
from plait.adapters.network import indexes
from plait.adapters.sandbox import bubblewrap
from plait.adapters.sandbox.user_home import UserHome
from support.sandboxes import BUBBLEWRAP, SRT, A, needs_sandbox

PYENV = shutil.which("pyenv")
# For what Plait works out before it reaches a back end. Each command takes half a second longer under srt.
on_bubblewrap = pytest.mark.parametrize("machine", [pytest.param(BUBBLEWRAP, marks=needs_sandbox)], indirect=True)


def repository_files(machine):
    return {path: path.read_bytes() for path in (machine.project / ".git").rglob("*") if path.is_file()}


def connecting(*paths):
    program = f"import socket\nfor path in {list(map(str, paths))}: print(socket.socket(1).connect_ex(path) == 0)"
    return shlex.join(["python", "-c", program])


def test_a_command_writes_to_its_worktree_and_its_own_tmp_and_nowhere_else(machine):
    note = machine.inside("touch made && note=$(mktemp) && echo kept > $note && echo $note").strip()
    assert (machine.cwd / "made").exists() and machine.inside(f"cat {note}") == "kept\n"
    assert not Path("/tmp", Path(note).name).exists()
    folders = machine.home, machine.project, machine.state, machine.cwd.parent, machine.root
    machine.run(shlex.join(["touch", *(f"{folder}/stray" for folder in folders)]))
    assert not any((folder / "stray").exists() for folder in folders)


def test_the_home_the_checkout_and_plaits_state_are_out_of_sight(machine):
    machine.commit({".gitignore": ".env\n"})
    with tempfile.TemporaryDirectory(dir="/var/tmp") as elsewhere:
        places = (
            ".ssh/id",
            ".bashrc",
            "code/other/.env",
            machine.project / ".env",
            machine.state / "x",
            f"{elsewhere}/x",
        )
        files = [machine.put(place, "Private\n") for place in places]
        look = shlex.join(["grep", "-Rs", "^Private", *map(str, (*files, machine.root))])
        assert machine.run(f"{look} ~").output == machine.check(f"{look} ~").output == ""


def test_a_shared_folder_is_written_only_by_the_users_commands_and_a_login_is_theirs_alone(machine):
    data, login = machine.put("data/set", "a"), machine.put(".aws/config", "b")
    machine.settings["share"] = ("~/data", "~/.aws")
    assert machine.run("echo -n c > ~/data/set; cat ~/data/set ~/.aws/config 2>/dev/null").output.endswith("\na")
    assert machine.check("cat ~/.aws/config && echo -n new > ~/data/set").output == "b"
    assert (data.read_text(), login.read_text()) == ("new", "b")


def test_shared_settings_have_their_login_for_the_users_commands_and_their_mirror_for_all(machine):
    users = machine.put(".npmrc", content := "registry=https://m.test/\n//m.test/:_auth=abc\n")
    machine.settings["share"] = ("~/.npmrc",)
    for _ in range(2):
        assert machine.check("cat ~/.npmrc").output == content
        assert machine.run(f"cat ~/.npmrc '{users}' 2>/dev/null").output == "registry=https://m.test/\n"
    assert users.read_text() == content


@on_bubblewrap
def test_an_index_that_wants_a_login_gets_advice_on_sharing_it(machine):
    users = machine.put(".npmrc", "//m.test/:_auth=abc\n")
    assert f'share = ["{users}"]' in machine.check("echo npm error code E401; false").output
    assert "share" not in machine.check("echo 401 passed, 1 failed; false").output


@pytest.mark.parametrize(("version", "options"), [("v22.21.0", "--disable-warning=UNDICI-EHPA"), ("v18.22.0", "")])
@on_bubblewrap
def test_only_a_node_that_would_warn_of_the_proxy_is_told_not_to(machine, version, options):
    script = f'#!/bin/sh\ntest "$1" = --version && echo {version} || exec {shutil.which("node")} "$@"\n'  # srt needs it
    machine.put("node/bin/node", script, program=True)
    machine.on_path("node/bin")
    machine.outside("touch package.json")
    assert machine.check("echo -n $NODE_OPTIONS").output == options


def test_no_socket_outside_can_be_reached_even_in_a_folder_that_shows(machine, monkeypatch):
    machine.put("tool/bin/tool", "", program=True)
    machine.on_path("tool/bin")
    paths = [machine.home / "s", machine.home / "tool/bin/s"]
    with socket.socket(socket.AF_UNIX) as one, socket.socket(socket.AF_UNIX) as other:
        for server, path in zip((one, other), paths, strict=True):
            server.bind(str(path))
            server.listen()
        assert machine.inside(connecting(*paths)) == "False\nFalse\n"
    own = "import socket; (s := socket.socket(1)).bind('own'); s.listen(); socket.socket(1).connect('own')"
    machine.inside(shlex.join(["python", "-c", own]))


def test_toolchains_show_through_but_not_what_lies_beside_them(machine):
    machine.put(".pyenv/versions/9/lib/data", "1")
    machine.put(".pyenv/shims/one", "cat ~/.pyenv/versions/9/lib/data", program=True)
    machine.put("sdks/real/lib/data", "2")
    machine.put("sdks/real/bin/two", 'cat "$(dirname "$0")/../lib/data"', program=True)
    (machine.home / "sdks/current").symlink_to("real")
    machine.put("tools/three/pyvenv.cfg", "3")
    three = machine.put("tools/three/bin/three", f"cat '{machine.home}/tools/three/pyvenv.cfg'", program=True)
    (machine.home / ".local/bin").mkdir(parents=True)
    (machine.home / ".local/bin/three").symlink_to(three)
    machine.put("code/other/bin/four", "echo -n 4", program=True)
    beside = [".local/share/notes", "code/other/.env", "code/other/notes", "sdks/notes"]
    for name in (*beside, ".local/lib/x", "code/other/lib/x"):
        machine.put(name, "Private")
    sdk = "sdks/current/bin" if machine.sandbox is BUBBLEWRAP else "sdks/real/bin"  # on Linux, srt keeps no link
    for folder in (".pyenv/shims", sdk, ".local/bin", "code/other/bin", ""):
        machine.on_path(folder)
    assert machine.inside("one && two && three && four") == "1234"
    assert "Private" not in machine.run(shlex.join(["cat", *(str(machine.home / name) for name in beside)])).output


def test_the_projects_installed_packages_show_with_what_they_import_for_editing(machine):
    machine.commit({".gitignore": ".venv\nnode_modules\n"})
    machine.put("code/library/library.py", "print('imported')")
    secret = machine.put("code/library/.env", "Private")
    machine.outside("python -m venv --without-pip .venv")
    packages = next(machine.project.glob(".venv/lib/*/site-packages"))
    machine.put(packages / "library.pth", f"{secret.parent}\n{machine.project}\n")
    module = machine.put(machine.project / "node_modules/m/index.js", "module")
    script = f"'{machine.project}/.venv/bin/python' -c 'import library'; cat '{module}' '{secret}' 2>/dev/null"
    assert machine.run(script).output == "imported\nmodule"


def test_a_folder_that_a_variable_leads_to_shows_without_its_secrets(machine):
    machine.commit({".gitignore": "local.py\n", "src/a.py": ""})
    machine.put("tool/run", "echo -n ran", program=True)
    machine.put("env/bin/python", "")
    places = ("tool/.env.local", "tool/.git/config", "env/conda-meta/state", machine.project / "src/local.py")
    files = [*(machine.put(place, "Private") for place in places), machine.put("env/etc/npmrc", "_auth=Private")]
    machine.on_path("tool")
    machine.on_path("env/bin")
    machine.setenv("PYTHONPATH", str(machine.project / "src"))
    machine.setenv("DIRENV_DIFF", "Private")
    assert machine.run(f"run; echo -n $DIRENV_DIFF; cat {shlex.join(map(str, files))} 2>/dev/null").output == "ran"


@pytest.mark.skipif(not Path(sys.executable).with_name("uv").exists(), reason="uv is not installed")
def test_what_is_installed_into_an_activated_virtualenv_stays_in_the_worktree(machine):
    machine.commit({".gitignore": ".venv\n"})
    with zipfile.ZipFile(machine.project / "new-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("new.py", "print('imported')")
        wheel.writestr("new-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: new\nVersion: 1\n")
        wheel.writestr("new-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr("new-1.dist-info/RECORD", "")
    machine.commit({})
    machine.outside("python -m venv --without-pip .venv")
    users = machine.project / ".venv"
    machine.put(next(users.glob("lib/*/site-packages")) / "old.py", "")
    machine.on_path(users / "bin")
    machine.setenv("VIRTUAL_ENV", str(users))
    machine.inside("uv pip install --offline *.whl")
    both = f"python -c 'import old, new' && '{users}/bin/python' -c 'import old, new'"
    assert machine.inside(both) == "imported\nimported\n"
    machine.new_plan()
    assert "No module named 'new'" in machine.run(both).output


def test_a_tool_that_a_command_installs_in_its_home_is_found(machine):
    machine.put("go/bin/old", "echo -n old", program=True)
    assert machine.inside("cp ~/go/bin/old ~/go/bin/new && new") == "old"
    assert not (machine.home / "go/bin/new").exists()


def test_dotnet_can_keep_its_state_in_the_folder_that_it_is_installed_in(machine):
    machine.put(".dotnet/dotnet", "touch ~/.dotnet/sentinel && echo -n ran", program=True)
    machine.on_path(".dotnet")
    assert machine.inside("dotnet") == "ran" and not (machine.home / ".dotnet/sentinel").exists()


@pytest.mark.skipif(not PYENV, reason="pyenv is not installed")
def test_pyenv_does_not_fail_an_install_over_its_shims(machine):
    machine.put(".pyenv/versions/9/bin/pip", "echo -n installed", program=True)
    (machine.home / ".pyenv/shims").mkdir()
    machine.on_path(Path(PYENV).parent)
    assert machine.inside("PYENV_VERSION=9 pyenv exec pip install a") == "installed"


def test_a_cache_is_the_projects_own_and_warm_for_the_next_plan(machine):
    machine.setenv("npm_config_cache", str(machine.home / "moved"))
    theirs = machine.put(".cache/pre-commit/db", "theirs")
    machine.inside("mkdir ~/.cache/pre-commit && echo -n a > ~/.cache/pre-commit/db; echo -n b > $npm_config_cache/b")
    machine.inside("echo 'alias ls=false' > ~/.bashrc")
    machine.new_plan()
    assert machine.inside("test ! -e ~/.bashrc && cat $XDG_CACHE_HOME/pre-commit/db ~/.npm/b") == "ab"
    assert theirs.read_text() == "theirs" and not (machine.home / "moved").exists()


def test_packages_that_only_the_user_has_can_be_used_but_not_changed(machine):
    machine.commit({"pom.xml": ""})
    jar, index = machine.put(".m2/repository/corp/lib.jar", "a"), machine.put(".m2/repository/corp/index.xml", "b")
    assert machine.inside("cd ~/.m2/repository/corp; cat lib.jar index.xml; echo -n c > index.xml") == "ab"
    machine.run(f"cd ~/.m2/repository/corp; echo c > lib.jar; echo c > '{jar}'; rm -r ../corp")
    machine.put(".m2/repository/later/lib.jar", "d")
    machine.new_plan()
    assert machine.inside("cd ~/.m2/repository; cat later/lib.jar corp/lib.jar") == "da"
    assert (jar.read_text(), index.read_text()) == ("a", "b")


def test_a_git_dependency_that_only_the_user_has_can_be_cloned(machine):
    machine.commit({"Cargo.toml": ""})
    machine.outside("git clone -q --bare --no-local . ~/.cargo/git/db/own")
    assert machine.inside("git clone -q ~/.cargo/git/db/own && ls own") == "Cargo.toml\nREADME.md\n"


@pytest.mark.parametrize(
    ("manifest", "place"),
    [("Cargo.toml", ".cargo/registry/cache/index/a.crate"), ("composer.json", ".cache/composer/files/a/b/c.zip")],
)
@on_bubblewrap
def test_a_package_that_the_user_has_cleaned_away_leaves_no_broken_link(machine, manifest, place):
    machine.commit({manifest: ""})
    package = machine.put(place, "a")
    assert machine.inside(f"cat ~/{place}") == "a"
    package.unlink()
    machine.new_plan()
    assert machine.inside(f"ls ~/{Path(place).parent}") == ""


@on_bubblewrap
def test_a_link_that_a_command_left_in_a_cache_leads_plait_nowhere(machine):
    machine.commit({"pom.xml": ""})
    (target := machine.home / "target").mkdir()
    machine.inside(f"ln -s '{target}' ~/.m2/repository/corp; ln -s '{target}' ~/.cache/ms-playwright")
    machine.put(".m2/repository/corp/index.xml", "")
    machine.put(".cache/ms-playwright/chromium/chrome", "")
    machine.new_plan()
    machine.inside("true")
    assert not any(target.iterdir())


@pytest.mark.parametrize(
    ("name", "written", "seen"),
    [
        (".npmrc", "registry=https://m/\n//m/:_authToken=Private\nproxy=http://p\n", "registry=https://m/\n"),
        (
            ".config/pip/pip.conf",
            "[global]\nindex-url = https://me:Private@m.test/\n",
            "[global]\nindex-url = https://m.test/\n",
        ),
        (
            ".m2/settings.xml",
            "<settings><servers>\n<password>Private</password></servers><x/></settings>",
            "<settings><x/></settings>",
        ),
        (".bundle/config", 'BUNDLE_JOBS: "4"\nBUNDLE_GEMS__TEST: "Private"\n', 'BUNDLE_JOBS: "4"\n'),
        (
            ".gradle/gradle.properties",
            "signing.keyId=Private\norg.gradle.parallel=true\n",
            "org.gradle.parallel=true\n",
        ),
        (
            ".m2/settings.xml",
            "<a><localRepository>/r</localRepository><sonar.login>Private</sonar.login><url>//proxy.test:81/</url></a>",
            "<a><url>//proxy.test:81/</url></a>",
        ),
        (".gradle/gradle.properties", "nexusPass=Private\nGITHUB_PAT = Private\ncompat=1\n", "compat=1\n"),
        (".gradle/init.gradle", "credentials {\n  password 'Private'\n}\n", "credentials {\n}\n"),
        (".yarnrc", '"//m/:_authToken" "Private"\nregistry "//auth.test:81/"\n', 'registry "//auth.test:81/"\n'),
        (".nuget/NuGet/NuGet.Config", '<add key="m" /><add key="proxy.password" value="Private" />', '<add key="m" />'),
        (".config/mise/config.toml", '[env]\nGH_TOKEN = "Private"\n', "[env]\n"),
        (".bundle/config", 'BUNDLE_PATH: "/gems"\nBUNDLE_PATH: "vendor"\n', 'BUNDLE_PATH: "vendor"\n'),
        (
            ".composer/config.json",
            '{"config": {\n"lock": true,\n"github-oauth": {\n"m.test": "Private"\n}}}',
            '{\n"config": {\n"lock": true\n}\n}',
        ),
        (".config/go/env", "GOPROXY=https://m.test\nGOPATH=/go\n", "GOPROXY=https://m.test\n"),
    ],
)
def test_a_package_managers_settings_come_along_without_their_logins(tmp_path, name, written, seen):
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / name).write_text(written)
    assert UserHome({"HOME": str(tmp_path)}).settings() == {name: seen}


def test_settings_open_only_the_hosts_and_paths_that_packages_come_from():
    pip = "find-links = /wheels\nextra-index-url =\n  http://localhost:81/\nlog = /notes\n"
    maven = "<url>http://0.0.0.0/</url>\n<url>https://m.test/</url>\n<jdkHome>/jdk</jdkHome>"
    gradle = "sonar.host.url=http://localhost:9000\nserviceAccount=/account.json"
    settings = indexes.users_settings({"PATH": ""}, [pip, maven, gradle])
    assert list(map(str, indexes.mirrors(settings)))[:2] == ["localhost:81", "m.test:443"] and "9000" not in settings
    assert list(map(str, indexes.local_paths(settings)))[:2] == ["/wheels", "/jdk"] and "account" not in settings


@on_bubblewrap
def test_a_password_in_a_url_is_there_only_for_a_host_that_is_named(machine):
    machine.setenv("LIVE_URL", "postgres://app:OnlyMadeUp1@db.test/live")
    machine.setenv("TEST_URL", "postgres://app:OnlyMadeUp2@localhost:5432/test")
    machine.outside("git remote add origin https://me:OnlyMadeUp3@forge.test/x.git")
    machine.settings["network"] = ("127.0.0.1:5432",)
    seen = machine.inside("(env; git remote -v; git config -l) | rev")[::-1]
    assert [number for number in "123" if f"OnlyMadeUp{number}" in seen] == ["2"] and "forge.test" in seen


def test_commits_and_stashes_work_and_last_but_never_reach_the_real_repository(machine):
    machine.outside("git config commit.gpgsign true; git tag v1; echo mine > README.md; git stash -q")
    machine.inside("true")
    before, pointer = repository_files(machine), (machine.cwd / ".git").read_text()
    assert machine.inside("git stash list; echo new > new.txt && git add -A && git commit -qm Second") == ""
    assert (
        machine.inside("git log --format=%s && git status --short && git describe --tags HEAD~")
        == "Second\nFirst\nv1\n"
    )
    machine.inside("echo edit >> new.txt && git stash -q && git diff --quiet")
    assert "+edit" in machine.inside("git stash pop -q && git diff main")
    machine.run(
        "git branch -f main HEAD; git config core.fsmonitor tool; git gc --prune=now; echo 'gitdir: /' > .git; "
        f"mv .git moved; rm -rf '{machine.project}/.git'"
    )
    assert (repository_files(machine), (machine.cwd / ".git").read_text()) == (before, pointer)
    assert machine.outside("git status --short", machine.cwd) == "?? new.txt\n"


@on_bubblewrap
def test_git_shows_a_command_the_users_refs_but_no_subtasks_branch(machine):
    machine.outside("git tag v1; git branch plan/p; git branch subtask/p/b; git branch mine/subtask/x")
    refs = machine.inside("git for-each-ref --format='%(refname:short)'")
    assert refs.split() == ["main", "mine/subtask/x", "plan/p", "v1"]


def test_submodules_count_as_set_up(machine):
    machine.outside("git clone -q . ../library && git -c protocol.file.allow=always submodule -q add ../library")
    machine.commit({})
    assert machine.inside("git submodule update --init --recursive && git submodule status").startswith(" ")


def test_a_repository_that_borrows_its_objects_works_and_keeps_the_users_ignore_rules(machine):
    machine.put(".config/git/ignore", "*.swp\n")
    machine.outside("git clone -q --shared . ../clone")
    machine.project = machine.project.with_name("clone")
    assert machine.inside("touch a.swp && git log --format=%s && git status --short") == "First\n"


@pytest.mark.skipif(not shutil.which("git-lfs", path="/usr/bin"), reason="git-lfs is not installed")
def test_large_files_can_be_restored_and_added(machine):
    machine.outside("git lfs install && git lfs track '*.bin' && echo old > a.bin && git add -A && git commit -qm Big")
    machine.inside("rm a.bin && git checkout -- a.bin && echo new > b.bin && git add -A && git commit -m Bigger")
    assert (machine.cwd / "a.bin").read_text() == "old\n"


def test_in_the_users_own_checkout_git_can_only_read(machine):
    machine.new_plan(in_place=True)
    before = repository_files(machine)
    assert machine.inside("touch made && git status --short") == "?? made\n"
    assert machine.run("git add made").code != 0
    assert repository_files(machine) == before


def test_a_folder_without_git_is_writable_even_where_a_variable_leads_into_it(machine):
    shutil.rmtree(machine.project / ".git")
    machine.setenv("PYTHONPATH", str(machine.put(machine.project / "src/a.py", "").parent))
    assert machine.inside("touch made src/made && ls") == "README.md\nmade\nsrc\n"


def test_nothing_in_the_worktree_is_loaded_by_the_sandboxs_own_programs(machine):
    machine.commit({"bin/keep": ""})
    machine.on_path(machine.project / "bin")
    machine.new_plan()
    for name in ("bwrap", "node", "socat", "rg", "which", "bash"):
        machine.put(machine.cwd / "bin" / name, f"touch '{machine.home}/escaped'", program=True)
    assert machine.inside("command -v socat") == f"{machine.cwd}/bin/socat\n"
    assert not (machine.home / "escaped").exists()


def test_a_command_that_a_signal_ends_has_failed(machine):
    assert machine.run("kill -TERM $$").code == 143


def test_a_program_that_plait_talks_to_has_its_own_home_and_may_be_kept_from_writing(machine):
    machine.new_plan()
    machine.put(machine.cwd / ".env", "Private")
    login = machine.put(".mine/login", "a").parent
    script = "read word; touch made; echo $word $(cat ~/.mine/login .env) $HOME"
    home = machine.commands.workspace.scratch(machine.folder) / "own"
    program = Program(["/bin/sh", "-c", script], {}, (login,), (), home, (), (machine.cwd / ".env",))

    async def talk():
        piped = await (await machine.commands.spawn(A, program, read_only=True)).connect()
        piped.writer.write(b"hello\n")
        try:
            return (await piped.reader.readline()).decode()
        finally:
            await piped.end(10)

    assert machine.wait(talk()) == f"hello a {home}\n"
    assert not (machine.cwd / "made").exists()


@pytest.mark.parametrize(
    ("said", "expected"),
    [
        ("bwrap: no namespaces", "bwrap: no namespaces"),
        ("bwrap: setting up uid map: Permission denied", "apparmor_parser"),
    ],
)
def test_the_reason_why_bubblewrap_cannot_work_is_its_own_and_comes_with_the_fix(tmp_path, said, expected):
    (tmp_path / "bwrap").write_text(f"#!/bin/sh\necho '{said}' >&2; exit 1")
    (tmp_path / "bwrap").chmod(0o755)
    assert expected in bubblewrap.problem(str(tmp_path / "bwrap"))


def test_a_missing_sandbox_says_how_to_get_it(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "Install bubblewrap" in BUBBLEWRAP.problem() and "npm install -g" in SRT.problem()


def test_an_old_srt_is_refused_by_its_version(tmp_path, monkeypatch):
    (tmp_path / "dist").mkdir()
    (tmp_path / "dist/srt").touch(0o755)
    (tmp_path / "package.json").write_text('{"version": "0.0.78"}')
    monkeypatch.setenv("PATH", str(tmp_path / "dist"))
    assert "0.0.78 is too old" in SRT.problem()


@pytest.mark.parametrize("filler", ["x", "'", "😀"])
def test_a_command_may_be_longer_than_the_system_takes_in_one_argument(machine, filler):
    command = f"wc -m <<'END'\n{filler * 199_900}\nEND\nexit 3"
    machine.setenv("LC_ALL", "C.UTF-8")
    exited = machine.run(command, by_user=True)
    assert (exited.code, exited.output) == (3, "199901\n")
