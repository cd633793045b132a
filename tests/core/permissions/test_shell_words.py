"""Parsing a command into the simple commands that it runs."""

import pytest

from plait.core.permissions.arguments import Computed, Glob
from plait.core.permissions.shell_words import package_manager_folders, parse


@pytest.mark.parametrize(
    "command",
    [
        "ls | rm x",
        "ls && ls || rm x",
        "ls; rm x &",
        "ls\nrm x",
        "(ls; { rm x; })",
        "! rm x",
        'echo "a $(rm x)"',
        "echo `rm x`",
        "cat <(rm x)",
        "ls > $(rm x)",
        "A=$(rm x) ls",
        "export A=$(rm x)",
        "cat <<END\n$(rm x)\nEND",
        "cat <<END | rm x\ntext\nEND",
        "cat <<END && rm x\ntext\nEND",
        "cat <<< $(rm x)",
        "if true; then rm x; fi",
        "for a in b; do rm x; done > log",
        "case a in a) rm x;; esac",
        '[ -n "$(rm x)" ]',
        "tidy() { rm x; }",
        "env -u B A=1 timeout -s KILL 5 nice -n 3 rm x",
        "sudo -u nobody rm x",
        "bash -lc \"ls; sh -c 'rm x'\"",
        "eval rm x",
        "trap 'rm x' EXIT",
        r"find . -exec rm x \;",
        "rm > log x",
        "ls && rm 2>/dev/null x",
        "'r'\"m\" \\x",
        "rm \\\n  x",
    ],
)
def test_a_command_is_found_wherever_it_stands(command: str) -> None:
    script = parse(command)
    assert script.understood
    assert ("rm", "x") in [part.words for part in script.commands]


@pytest.mark.parametrize("command", ["echo 'rm x; $(rm x)'", "echo a # ; rm x", "echo <<'END'\n$(rm x) `rm x`\nEND"])
def test_text_that_only_looks_like_a_command_is_not_one(command: str) -> None:
    script = parse(command)
    assert script.understood
    assert [part.program for part in script.commands] == ["echo"]


@pytest.mark.parametrize(
    "command",
    [
        "echo 'open",
        "ls &&",
        "$program x",
        'sh -c "$script"',
        "ls | xargs -I{} sh -c 'cat {}'",
        "$(" * 2000 + ")" * 2000,
    ],
    ids=lambda command: command[:40],
)
def test_a_broken_or_computed_command_is_not_understood(command: str) -> None:
    assert not parse(command).understood


@pytest.mark.parametrize(
    "command",
    [
        "ls\n\\rm x",
        "ls\n\\\nrm x",
        "ca\\\nt x",
        "cat <<END\n`rm x`\nEND",
        "cat <<-END\n\t$(rm x)\n\tEND",
        "echo ${a:-`rm x`}",
        "echo `echo \\`rm x\\``",
        "[ a > b ]",
    ],
)
def test_where_the_grammar_and_bash_disagree_nothing_is_understood(command: str) -> None:
    assert not parse(command).understood


def test_words_that_the_shell_fills_in_are_marked() -> None:
    (command,) = parse("ls 'a*' a* $a ~/a {a,b} HEAD@{1}").commands
    assert [type(word) for word in command.arguments] == [str, Glob, Computed, Computed, Computed, str]


def test_redirections_belong_to_their_own_command() -> None:
    first, second = parse("sort < in 2>&1 | uniq >> out 2>/dev/null").commands
    assert (first.reads, first.writes, second.reads, second.writes) == (("in",), (), (), ("out",))


@pytest.mark.parametrize(
    ("command", "folders"),
    [
        ("npm install", ["/project"]),
        ("make && echo npm install", []),
        ("cd web && npm ci && npm test", ["/project/web"]),
        ("cd '/else where' && yarn", ["/else where"]),
        ("(cd web && pnpm i); cargo build", ["/project/web", "/project"]),
        ("cd a; cd ../b; go build", ["/project/b"]),
        ("npm --prefix web ci", ["/project/web"]),
        ("pnpm -C web i; yarn --cwd=app; go -C api build", ["/project/web", "/project/app", "/project/api"]),
        ("cargo test --manifest-path core/Cargo.toml", ["/project/core"]),
        ("uv sync --directory ../tool", ["/tool"]),
        (".venv/bin/python3.11 -m pip install -e .", ["/project"]),
        ("python -m pytest", []),
        ("timeout 60 sh -c 'cd web && npm ci'", ["/project/web"]),
        ('cd "$somewhere" && pip3 install .', ["/project"]),
    ],
)
def test_a_package_manager_works_where_cd_and_its_flags_send_it(command: str, folders: list[str]) -> None:
    assert package_manager_folders(command, "/project") == folders
