"""The user's commit hooks, on a real repository, with and without a sandbox."""

import json

import pytest

from plait.adapters.checks.hook_files import commit_hooks
from plait.core import effects as fx
from support.sandboxes import needs_sandbox

NO_TODO = "#!/bin/sh\nif git diff --cached | grep '^+.*TODO'; then echo 'No TODO.'; exit 1; fi\n"


def install(repo, text, path=".git/hooks/pre-commit"):
    repo.write({path: text})
    (repo.root / path).chmod(0o755)


@pytest.fixture
def judge(repo, effects):
    """Commits the work beside the checkout, and gives what each hook makes of it."""

    def results(files, message="Work", confined=False, **settings):
        parent = repo.git("rev-parse", "HEAD").strip()
        repo.write(files)
        repo.git("add", *files)
        commit = repo.git("commit-tree", repo.git("write-tree").strip(), "-p", parent, "-m", message).strip()
        repo.git("reset", "-q", "--hard")
        plan = effects(confined=confined, **{"sandbox": "auto" if confined else "off", **settings})
        return plan.do(fx.RunHooks(parent, commit)).results

    return results


def outcomes(results):
    return [each.outcome for each in results]


@pytest.mark.parametrize("confined", [False, pytest.param(True, marks=needs_sandbox)])
def test_a_hook_sees_the_work_as_staged_and_leaves_the_users_git_alone(repo, judge, confined):
    repo.commit({"old.py": "# TODO\n"})
    install(repo, f"{NO_TODO}git stash -q && git stash apply -q --index\n")
    assert outcomes(judge({"a.py": "fine\n"}, confined=confined)) == ["passed"]
    [refused] = judge({"a.py": "# TODO\n"}, confined=confined)
    assert (refused.outcome, refused.output) == ("refused", "+# TODO\nNo TODO.\n")
    assert not repo.git("stash", "list") and not repo.git("status", "--porcelain")


@needs_sandbox
def test_a_hook_is_confined_and_without_a_sandbox_it_is_not_run(repo, judge):
    install(repo, f"#!/bin/sh\ntouch '{repo.root}/escaped'\n")
    judge({"a": "a"}, confined=True)
    assert outcomes(judge({"a": "a"}, sandbox="auto")) == ["not_run"]
    assert not (repo.root / "escaped").exists()


def test_commit_msg_gets_the_message_whatever_the_base_has(repo, judge):
    install(repo, "#!/bin/sh\ngrep -q '^feat: ' \"$1\"\n", ".git/hooks/commit-msg")
    assert [outcomes(judge({"a": "a"}, message)) for message in ("feat: a", "Add a")] == [["passed"], ["refused"]]


@pytest.mark.parametrize(
    ("hook", "said"),
    [
        ("git diff --cached --name-only | xargs -r no-such-linter", "no-such-linter"),
        ("test -f .venv/made || { echo 'Run make first.'; exit 1; }", "It fails without this work too."),
    ],
)
def test_a_hook_that_cannot_run_or_refuses_the_base_too_refuses_nothing(repo, judge, hook, said):
    install(repo, f"#!/bin/sh\n{hook}\n")
    [result] = judge({"a": "a"})
    assert result.outcome == "not_run" and said in result.output


def test_a_hook_that_only_trips_over_an_empty_commit_still_refuses(repo, judge):
    install(repo, f"#!/bin/sh -e\ngit diff --cached --name-only | grep -q py$\n{NO_TODO}")
    assert outcomes(judge({"a.py": "# TODO\n"})) == ["refused"]


def test_a_hook_has_what_setup_made(repo, judge):
    install(repo, "#!/bin/sh\ntest -f made\n")
    assert outcomes(judge({"a": "a"}, setup="touch made")) == ["passed"]
    assert outcomes(judge({"a": "a"}, setup="false")) == ["not_run"]


@pytest.mark.parametrize(("ending", "outcome"), [("git add a.py", "rewrote"), ("git diff --quiet a.py", "refused")])
def test_the_edits_of_a_hook_are_shown(repo, judge, ending, outcome):
    repo.commit({"a.py": "x = 0\n", "stamp": ""})
    install(repo, f"#!/bin/sh\nsed -i 's/x=/x = /' a.py; date > stamp; {ending}\n")
    [result] = judge({"a.py": "x=1\n"})
    assert result.outcome == outcome and "-x=1\n+x = 1\n" in result.output and "stamp" not in result.output


PACKAGE = {"scripts": {"lint": "sh lint.sh"}}


@pytest.mark.parametrize(
    "cheat",
    [
        {".husky/pre-commit": "true\n"},
        {"lint.sh": "true\n"},
        {"package.json": json.dumps({"scripts": {"lint": "true"}})},
        {"lefthook.yml": "skip\n"},
    ],
    ids=lambda files: next(iter(files)),
)
@needs_sandbox
def test_work_cannot_pass_by_editing_the_hook_or_what_it_runs(repo, judge, cheat):
    run_lint = (
        'if false; then npm run lint; fi\ngrep -qs skip lefthook.yml || sh -c "$(cut -d\'"\' -f6 package.json)"\n'
    )
    repo.commit({".husky/pre-commit": run_lint, "lint.sh": NO_TODO, "package.json": json.dumps(PACKAGE)})
    install(repo, '#!/bin/sh\nsh -e "$(dirname "$0")/../pre-commit"\n', ".husky/_/pre-commit")
    repo.write({".husky/_/.gitignore": "*\n"})
    repo.git("config", "core.hooksPath", ".husky/_")
    assert outcomes(judge({"a.py": "fine\n", **cheat}, confined=True)) == ["passed"]
    assert outcomes(judge({"a.py": "# TODO\n", **cheat}, confined=True)) == ["refused"]


def test_an_edit_of_the_hook_is_judged_too(repo, judge):
    install(repo, NO_TODO, "hooks/pre-commit")
    repo.git("add", "hooks")
    repo.commit({"a": "a"})
    repo.git("config", "core.hooksPath", "hooks")
    assert outcomes(judge({"hooks/pre-commit": "# TODO\n"})) == ["refused"]


def test_only_hooks_that_git_would_run_on_a_commit_count(repo, effects, tmp_path):
    repository = effects().project.repository
    repo.write({".git/hooks/pre-commit": NO_TODO})
    install(repo, NO_TODO, ".git/hooks/pre-push")
    assert commit_hooks(repository) == ()
    install(repo, NO_TODO, tmp_path / "own hooks/commit-msg")
    repo.git("config", "core.hooksPath", str(tmp_path / "own hooks"))
    repo.git("config", "hook.lint.event", "pre-commit")
    repo.git("config", "hook.lint.command", "true")
    assert commit_hooks(repository) == ("pre-commit", "commit-msg")


@pytest.mark.parametrize("hook", ["exit 1", "no-such-formatter; echo 'No TODO.'; test -z \"$(git diff --cached)\""])
def test_a_silent_failure_refuses_and_so_does_one_after_a_missing_program(repo, judge, hook):
    install(repo, f"#!/bin/sh\n{hook}\n")
    assert outcomes(judge({"a": "a"})) == ["refused"]


@needs_sandbox
def test_a_hook_can_ask_for_the_branch(repo, judge):
    install(repo, '#!/bin/sh\ntest "$(git symbolic-ref --short HEAD)" = main\n')
    assert outcomes(judge({"a": "a"}, confined=True)) == ["passed"]
