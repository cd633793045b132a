"""No program that git starts for Plait is an agent's version of it."""

import subprocess

import pytest

from plait.adapters.git.program import Git
from plait.adapters.git.user_programs import UserPrograms
from support.sample import command, plan
from support.steps import result

ROT = "#!/bin/sh\ntr a-z n-za-m\n"


@pytest.fixture
def marker(tmp_path):
    """What an agent's version of a program makes."""
    yield (marker := tmp_path / "the-agents-version-ran")
    assert not marker.exists()


def script(repo, name, text):
    repo.write({name: text})
    (repo.root / name).chmod(0o755)


def rewrites(name, marker):
    return f"printf '#!/bin/sh\\ntouch {marker}; cat\\n' > {name}; chmod +x {name}"


@pytest.mark.parametrize("program", ["./rot", "sh rot %f", '"$(git rev-parse --show-toplevel)"/rot', "true; ./rot"])
def test_a_filter_is_the_checkouts_while_a_plan_runs_and_is_applied(repo, marker, program):
    script(repo, "rot", ROT)
    for side in ("clean", "smudge"):
        repo.git("config", f"filter.rot.{side}", program)
    repo.commit({".gitattributes": "*.rot filter=rot\n", "old.rot": "one\n"})
    first = command("A", f"{rewrites('rot', marker)}; echo two | tee -a old.rot > new.rot")
    report = repo.run(first, command("B", "cp new.rot plain", "A"), check="grep two old.rot")
    assert result(repo, report).items() >= {"old.rot": "bar\ngjb\n", "new.rot": "gjb\n", "plain": "two\n"}.items()
    repo.system().apply()
    assert (repo.root / "old.rot").read_text() == "one\ntwo\n"


@pytest.mark.parametrize("program", ["tr a-z n-za-m < %f", "test -s %f || exit 0; tr a-z n-za-m"])
def test_a_filter_that_opens_the_file_gets_the_worktrees(repo, program):
    repo.git("config", "filter.rot.clean", program)
    repo.git("config", "filter.rot.smudge", "tr a-z n-za-m")
    repo.commit({".gitattributes": "*.rot filter=rot\n", "old.rot": "one\n"})
    report = repo.run(command("A", "echo two | tee -a old.rot > 'a new.rot'"))
    assert result(repo, report).items() >= {"old.rot": "bar\ngjb\n", "a new.rot": "gjb\n"}.items()


def test_a_merge_driver_and_a_textconv_are_the_checkouts(repo, marker):
    script(repo, "join", '#!/bin/sh\ncat "$2" >> "$1"\n')
    repo.git("config", "merge.join.driver", "./join %A %B")
    repo.git("config", "diff.join.textconv", "./join /dev/stdout")
    repo.commit({".gitattributes": "list merge=join diff=join\n", "list": ""})
    report = repo.run(command("A", f"{rewrites('join', marker)}; echo a > list"), command("B", "echo b > list"))
    assert result(repo, report)["list"] == "a\nb\n"


def test_no_hook_runs_from_a_folder_or_from_the_config(repo, marker):
    events = ("post-checkout", "post-index-change", "reference-transaction", "post-merge")
    for event in events:
        script(repo, f"hooks/{event}", "#!/bin/sh\n")
    repo.commit()
    repo.git("config", "core.hooksPath", "hooks")
    repo.git("config", "hook.mine.command", "./hooks/post-merge")  # from git 2.54
    for event in events:
        repo.git("config", "--add", "hook.mine.event", event)
    edits = "; ".join(rewrites(f"hooks/{event}", marker) for event in events)
    repo.run(command("A", edits), command("B", "touch b", "A"), check="true")
    repo.plait("apply")
    assert (repo.root / "b").exists()


def test_a_nested_repositorys_own_config_is_not_obeyed(repo, marker):
    repo.git("update-index", "--add", "--cacheinfo", f"160000,{repo.git('rev-parse', 'HEAD')},sub")
    repo.git("commit", "-qm", "Point at a repository")
    nest = (
        f"git clone -q '{repo.root}' sub; cd sub; git checkout -q HEAD~; echo '* filter=x' > .git/info/attributes; "
        f"git config filter.x.clean 'touch {marker}; cat'; touch -d yesterday README.md ../a"
    )
    assert "a" in result(repo, repo.run(command("A", nest)))


def test_a_relative_entry_of_path_does_not_lead_into_a_worktree(repo, marker, monkeypatch):
    monkeypatch.setenv("PATH", ".", prepend=":")
    assert "git" in result(repo, repo.run(command("A", rewrites("git", marker))))


@pytest.mark.needs("git-lfs")
def test_lfs_stores_all_of_a_file_that_has_grown_and_ignores_an_agents_config(repo, model):
    repo.git("lfs", "install", "--local")
    repo.git("lfs", "track", "*.big")
    repo.commit({"f.big": "old\n"})
    edits = f"seq 50000 > f.big; git config -f .lfsconfig lfs.url {model.url}/lfs"
    seen = repo.root.parent / "seen"
    repo.git("config", "filter.lfs.process", f"git-lfs env >> {seen}; git-lfs filter-process")
    repo.run(command("A", edits), command("B", "grep -x 50000 f.big", "A"))
    repo.system().apply()
    assert (repo.root / "f.big").read_text().endswith("\n50000\n")
    assert "LocalMediaDir" in seen.read_text() and model.url not in seen.read_text()


@pytest.mark.needs("git-crypt")
def test_git_crypt_encrypts_what_a_subtask_writes(repo):
    subprocess.run(["git-crypt", "init"], cwd=repo.root, check=True, capture_output=True)
    repo.commit({".gitattributes": "*.secret filter=git-crypt diff=git-crypt\n", "a.secret": "one\n"})
    report = repo.run(command("A", "grep one a.secret > b.secret"))
    assert result(repo, report)["b.secret"].startswith("\0GITCRYPT")
    repo.system().apply()
    assert (repo.root / "b.secret").read_text() == "one\n" and not repo.git("status", "--porcelain")


@pytest.mark.parametrize("edit", ["rm .gitattributes", "echo 'old.rot -filter' >> .gitattributes"])
def test_an_edit_of_the_attributes_takes_no_file_past_its_filter(repo, edit):
    for side in ("clean", "smudge"):
        repo.git("config", f"filter.rot.{side}", "tr a-z n-za-m")
    repo.commit({".gitattributes": "*.rot filter=rot\n", "old.rot": "one\n"})
    adding = command("B", "mkdir d; echo '*.new filter=rot' > d/.gitattributes; echo two > d/a.new")
    report = repo.run(command("A", f"{edit}; echo two >> old.rot"), adding)
    assert [subtask.status for subtask in report.subtasks] == ["error", "done"]
    assert "two" not in repo.git("log", "--all", "--patch")


def test_a_partial_clone_fetches_with_the_checkouts_ssh_command(repo, marker, tmp_path):
    script(repo, "ssh", '#!/bin/sh\ntest "$1" = -G || { for last; do :; done; exec sh -c "$last"; }\n')
    for content in ("old\n", "new\n"):
        repo.commit({"file": content})
    repo.git("config", "uploadpack.allowFilter", "true")
    origin = repo.root.rename(tmp_path / "origin")
    subprocess.run(["git", "clone", "-q", "--filter=blob:none", origin.as_uri(), repo.root], check=True)
    repo.git("config", "remote.origin.url", f"forge.test:{origin}")
    repo.git("config", "core.sshCommand", "./ssh")
    repo.run(command("A", f"printf '#!/bin/sh\\ntouch {marker}\\n' > ssh"))
    system = repo.system()
    report = system.wait(system.submit(plan(command("B", "cp file copy")), base="HEAD~1"))
    assert result(repo, report)["copy"] == "old\n"


def test_a_credential_helper_is_the_checkouts(repo, marker, tmp_path):
    script(repo, "helper", "#!/bin/sh\necho username=me; echo password=made-up\n")
    repo.git("config", "credential.https://forge.test.helper", "!./helper")
    repo.commit({})
    repo.git("worktree", "add", "-q", "--detach", str(worktree := tmp_path / "worktree"))
    subprocess.run(rewrites("helper", marker), shell=True, cwd=worktree, check=True)
    git = UserPrograms(Git(worktree)).from_checkout(Git(worktree), repo.root, repo.root / ".git", tmp_path)
    assert b"password=made-up" in git.run("credential", "fill", input=b"url=https://forge.test\n")
