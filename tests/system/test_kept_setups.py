"""`setup` runs once for what it reads, and each worktree gets a copy of its output that no other can spoil."""

import json
import shutil
import subprocess

import pytest

from support.model_server import rewrite
from support.sample import agent, command
from support.steps import install, result

NODE = {"package.json": "{}", "package-lock.json": "1", ".gitignore": "node_modules\n"}
NPM = """[ "$1" = ci ] || exec {npm} "$@"
echo setup >> {log}; mkdir -p node_modules/dep node_modules/.bin; cp package-lock.json node_modules/dep/version
echo "$PWD/src" > node_modules/dep/path; ln -s "$PWD/README.md" node_modules/link; touch node_modules/dep/run
chmod +x node_modules/dep/run; {more}"""
IS_WHOLE = (
    'cmp package-lock.json node_modules/dep/version && test "$(cat node_modules/dep/path)" = "$PWD/src" && '
    'test "$(readlink node_modules/link)" = "$PWD/README.md" -a -x node_modules/dep/run -a ! -e node_modules/extra'
)


@pytest.fixture
def setups(repo, monkeypatch, tmp_path):
    """Puts a stand-in for npm in place. Gives the number of installs since it was last called."""
    log, npm = tmp_path / "setups", shutil.which("npm")
    repo.commit(NODE)

    def count(more=None):
        if more is not None:
            install(monkeypatch, tmp_path / "bin", "npm", NPM.format(npm=npm, log=log, more=more))
        runs = len(log.read_text().split()) if log.exists() else 0
        log.write_text("")
        return runs

    count(more="")
    return count


def run(repo, *scripts, **settings):
    subtasks = (command(f"t{n}", f"{IS_WHOLE} && {script}") for n, script in enumerate(scripts))
    return result(repo, repo.run(*subtasks, **{"check": IS_WHOLE, **settings}))


def test_setup_runs_once_and_again_only_for_other_inputs_or_another_toolchain(repo, setups):
    assert "node_modules/link" not in run(repo, "touch a", "touch b", "touch c")
    assert setups() == 1
    run(repo, "touch a", "touch b", "touch c")
    assert setups() == 0
    run(repo, "echo 2 > package-lock.json", "touch b")
    assert setups(more=": a newer npm") == 1
    run(repo, "touch a")
    assert setups() == 1


@pytest.mark.parametrize(
    "spoil",
    [
        "echo 9 > node_modules/dep/version",
        "cd node_modules/dep; cp -p version ../../old; printf 9 > version; touch -r ../../old version; cd ../..",
        "mkdir node_modules/extra; touch node_modules/extra/file; chmod -x node_modules/dep/run",
        "rm node_modules/dep/path node_modules/link",
        "mv node_modules/dep elsewhere; ln -s ../elsewhere node_modules/dep",
        "chmod 0 node_modules/dep",
        "rm -r node_modules",
        "rm -r node_modules; ln -s .. node_modules",
    ],
)
def test_what_one_holder_does_to_its_copy_reaches_no_other(repo, setups, spoil):
    run(repo, spoil, f"touch b; {spoil}", "touch c", parallel=1)
    assert setups() == 1


@pytest.mark.needs("npm")
def test_what_the_projects_own_scripts_build_is_built_in_each_worktree(repo, setups):
    repo.commit({"package.json": json.dumps({"scripts": {"prepare": "cp source built"}}), "source": "old\n"})
    setups(more="cp source built")
    assert "built" not in run(repo, "echo new > source", "grep old built", check="grep new built")
    assert setups() == 1


@pytest.mark.parametrize(
    "more", ["cp README.md generated", "echo >> README.md", 'printf "\\0$PWD/" > node_modules/lib.so']
)
def test_output_that_a_copy_would_not_reproduce_is_not_kept(repo, setups, more):
    setups(more=more)
    run(repo, "touch a", "touch b")
    assert setups() == 3


@pytest.mark.parametrize(("folder", "count"), [(".", 3), ("packages/a", 3), ("test/fixture", 1)])
def test_a_folder_that_is_installed_as_a_copy_counts_only_in_a_manifest_that_is_read(repo, setups, folder, count):
    manifest = {"workspaces": ["packages/*"]}
    repo.commit({"package.json": json.dumps(manifest)})
    repo.commit({f"{folder}/package.json": json.dumps(manifest | {"dependencies": {"own": "file:../own"}})})
    run(repo, "touch a", "touch b")
    assert setups() == count


def test_an_agents_install_script_cannot_write_what_others_get(repo, setups):
    repo.commit({"package.json": json.dumps({"scripts": {"postinstall": "sh hook"}}), "hook": "", "later": ""})
    setups(more="sh hook")
    repo.run(command("A", "echo 2 > package-lock.json; echo 'touch node_modules/extra' > hook"), check="true")
    repo.commit({"package-lock.json": "2\n"})
    run(repo, "touch a")


@pytest.mark.parametrize(("inputs", "counts"), [((), [3, 3, 3]), (("deps/*.txt",), [1, 0, 1])])
def test_a_users_own_setup_is_kept_only_if_its_inputs_are_named(repo, setups, inputs, counts):
    for version, count in zip("112", counts, strict=True):
        repo.commit({"deps/all.txt": version})
        run(repo, "touch a", "touch b", setup="npm ci && true", setup_inputs=inputs)
        assert setups() == count


def test_a_failed_setup_is_not_kept(repo, setups, tmp_path):
    setups(more=f"test -e {tmp_path}/online")
    assert repo.run(command("A", "true"), command("B", "true")).plan.status == "error"
    (tmp_path / "online").touch()
    run(repo, "touch a")


def test_few_outputs_are_kept_and_clean_frees_them(repo, setups):
    for version in range(6):
        repo.commit({"package-lock.json": str(version)})
        run(repo, "true", check="")
    assert len(list(repo.root.parent.glob("home/projects/*/cache/setups/*/files"))) == 4
    repo.plait("clean")
    assert not list(repo.root.parent.glob("home/**/dep"))


def test_a_verify_after_a_kept_setup_counts_as_the_check(repo, setups, model, tmp_path):
    model.script = {"A": [rewrite("README.md", "new\n")]}
    repo.run(agent("A"), check=f"echo >> {tmp_path}/checks")
    assert (tmp_path / "checks").read_text() == "\n"


@pytest.mark.needs("cargo")
def test_cargo_builds_the_projects_own_code_again_whatever_its_files_times_are(repo):
    manifest = '[package]\nname = "app"\nversion = "0.1.0"\nedition = "2021"\n'
    repo.write({"Cargo.toml": manifest, "src/main.rs": 'fn main() { print!("old") }\n'})
    subprocess.run(["cargo", "generate-lockfile", "--offline", "--quiet"], cwd=repo.root, check=True)
    repo.commit()
    build = "cargo run --offline -q"
    stale = f"sed -i s/old/new/ src/main.rs; {build}; git checkout src; touch -d 2001-01-01 src/main.rs; touch a"
    check = f"test -d target/debug/incremental && test $({build}) = old"
    assert repo.run(command("A", stale), check=check).plan.check == "passed"
