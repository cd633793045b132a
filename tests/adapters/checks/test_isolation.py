"""A check sees its own worktree's code, whatever the environment shares, and with the repository's filters."""

import shutil
from pathlib import Path

import pytest

from plait.adapters.worktrees.environment import isolated
from plait.core import effects as fx
from plait.core.addresses import Address
from support.sandboxes import needs_sandbox

A, B = Address.subtask("a"), Address.subtask("b")
both_ways = pytest.mark.parametrize("confined", [False, pytest.param(True, marks=needs_sandbox)])


@both_ways
@pytest.mark.needs("cargo")
def test_a_shared_target_folder_does_not_pass_code_that_cannot_compile(repo, effects, tmp_path, monkeypatch, confined):
    monkeypatch.setenv("CARGO_TARGET_DIR", str(tmp_path / "target"))
    good = repo.commit({"Cargo.toml": '[package]\nname = "x"\nversion = "0.1.0"\n', "src/lib.rs": "pub fn f() {}"})
    bad, plan = repo.commit({"src/lib.rs": "broken"}), effects(confined=confined)
    plan.open(A, good), plan.open(B, bad)
    assert plan.do(fx.Check(good, "cargo check --offline", holder=A)).passed
    assert not plan.do(fx.Check(bad, "cargo check --offline", holder=B)).passed


@pytest.mark.parametrize(
    ("name", "given", "expected"),
    [
        ("PYTHONPATH", "/c/lib:/c/deleted:/other", "{w}/lib:{w}/deleted:/other"),
        ("NODE_PATH", "/c/node_modules", "{w}/node_modules:/c/node_modules"),
        ("PATH", "/c/.venv/bin:/bin", "{w}/.venv/bin:/c/.venv/bin:/bin"),
        ("APP_ROOT", "/c", "{w}"),
        ("APP_DATA", "/c/ignored", "/c/ignored"),
        ("APP_URL", "http://host:80/c", "http://host:80/c"),
        ("VIRTUAL_ENV", "/c/.venv", None),
        ("VIRTUAL_ENV", "/other", "/other"),
        ("UV_PROJECT_ENVIRONMENT", "/c/.venv", "{b}/uv_project_environment"),
        ("PYTHONPYCACHEPREFIX", "/cache", "{b}/pythonpycacheprefix"),
        ("CARGO_TARGET_DIR", "../shared", "{b}/cargo_target_dir"),
        ("CARGO_TARGET_DIR", "out", "out"),
    ],
)
def test_a_variable_leads_to_the_worktrees_own_files(tmp_path, name, given, expected):
    (tmp_path / "w/lib").mkdir(parents=True)
    found = isolated({name: given}, Path("/c"), tmp_path / "w", tmp_path / "b").get(name)
    assert found == (expected and expected.format(w=tmp_path / "w", b=tmp_path / "b"))


def test_a_target_folder_in_cargos_configuration_is_not_shared_either(tmp_path):
    (tmp_path / "config.toml").write_text('build.target-dir = "/shared"')
    env = isolated({"CARGO_HOME": str(tmp_path)}, Path("/c"), tmp_path / "w", tmp_path / "b")
    assert Path(env["CARGO_BUILD_TARGET_DIR"]).parent == tmp_path / "b"


@both_ways
@pytest.mark.parametrize("tool", ["script", "git-crypt"])
def test_a_filter_finds_the_key_that_it_keeps_in_the_git_folder(repo, effects, tool, confined):
    if tool == "script":
        repo.write({".git/vault/key": "k"})
        for side in ("clean", "smudge"):
            repo.git("config", f"filter.script.{side}", 'test -s "$(git rev-parse --git-dir)/vault/key" && rev')
        repo.git("config", "filter.script.required", "true")
    elif shutil.which(tool):
        repo.git("crypt", "init")
    else:
        pytest.skip("git-crypt is not installed")
    base = repo.commit({".gitattributes": f"*.enc filter={tool}\n", "a.enc": "first\n"})
    plan = effects(confined=confined)
    plan.open(A, base)
    assert plan.do(fx.RunCommand(A, "call", "echo second > b.enc && git add b.enc", 999, 60)).code == 0
    work = plan.do(fx.CommitWorktree(A, base, "Work")).commit
    assert "second" not in repo.files(work)["b.enc"]
    assert plan.do(fx.Check(work, "grep first a.enc && grep second b.enc")).passed
