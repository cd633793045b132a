"""The manual's shell commands, settings, plans and links are ones that work."""

import re
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path
from typing import get_args

import click
import msgspec
import pytest

from plait import System, load_plan
from plait.cli.options import take_settings
from plait.cli.program import plait
from plait.core.configuration import Configuration
from plait.system import config
from plait_protocol import Connection
from plait_protocol.commands import COMMAND_TYPES, Reply
from plait_protocol.events import EVENT_TYPES, union
from plait_protocol.settings import Settings

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
RELEASED = ROOT / "tests/docs/released.md"
each_page = pytest.mark.parametrize("page", [*PAGES, RELEASED], ids=lambda page: page.name)


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def plait_commands(page):
    for line in "".join(blocks(page, "sh")).replace("\\\n", "").splitlines():
        words = shlex.shlex(line, posix=True, punctuation_chars="|>&")
        words.whitespace_split = True
        program, *arguments = [*words] or [""]
        if program in ("plait", "bin/plait") and arguments:
            yield arguments[: next((n for n, word in enumerate(arguments) if word[:1] in "|>&" and word), None)]


@each_page
def test_each_command_has_flags_and_values_that_plait_takes(page):
    for name, *arguments in plait_commands(page):
        parser = plait.commands[name].make_parser(click.Context(plait.commands[name]))
        flags, _, _ = parser.parse_args(arguments)
        config.with_flags(Configuration(), take_settings({k: v for k, v in flags.items() if isinstance(v, str | list)}))


@each_page
def test_each_toml_block_is_a_plan_or_settings(page, tmp_path):
    for text in blocks(page, "toml"):
        if "subtasks" in (values := tomllib.loads(text)):
            (tmp_path / "plan.toml").write_text(text)
            assert load_plan(tmp_path / "plan.toml").subtasks
        else:
            assert config.overlay(Configuration(), values, page.name).settings != Settings()


@each_page
def test_each_link_leads_to_a_file_and_a_heading(page):
    def anchors(file):
        headings = re.findall(r"^#+ (.*)", file.read_text(), re.MULTILINE)
        return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]

    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{path}#{anchor}"


def test_each_released_command_still_takes_its_fields_and_gives_its_reply():
    kinds = {kind.__struct_config__.tag: kind for kind in COMMAND_TYPES}
    rows = re.findall(r"^\| `(\w+)` \|(.*)\| `(\w+)` \|$", RELEASED.read_text(), re.MULTILINE)
    assert len(rows) == 27
    for name, cell, reply in rows:
        fields = msgspec.structs.fields(kinds[name])
        assert set(re.findall(r"`(\w+)`", cell)) <= {field.name for field in fields}, name
        assert set(re.findall(r"(?<!\[)`(\w+)`", cell)) >= {field.name for field in fields if field.required}, name
        assert get_args(kinds[name].__orig_bases__[0])[0].__name__ == reply


def test_the_released_frames_still_decode_and_the_released_methods_are_still_there():
    for line in "".join(blocks(RELEASED, "json")).splitlines():
        msgspec.json.decode(
            line, type=union((*EVENT_TYPES, *COMMAND_TYPES)) | Reply if '"type"' in line else Connection
        )
    table = RELEASED.read_text().partition("| To | Call |")[2].partition("\n\n")[0]
    assert {"submit", "close"} <= set(re.findall(r"`(\w+)`", table)) <= set(dir(System))


def test_the_readme_lists_every_page():
    assert {page.name for page in PAGES[1:]} <= set(re.findall(r"\((?:docs/)?([\w.-]+)\)", PAGES[0].read_text()))


@pytest.mark.needs("jq", "make")
def test_the_merge_queue_script_lands_what_passes_and_names_the_rest(repo, monkeypatch):
    repo.commit({"Makefile": "test:\n\ttest ! -e add-export\n"})
    for name in ("fix-login", "add-export", "bump-deps"):
        repo.git("switch", "--quiet", "--create", name, "main")
        repo.commit({name: ""})
    repo.git("switch", "--quiet", "main")
    monkeypatch.delenv("PLAIT_MODEL")
    [script] = [block for block in blocks(ROOT / "docs/ci.md", "sh") if "jq" in block]
    script = f'plait() {{ {shlex.quote(sys.executable)} -m plait "$@"; }}\n{script}'
    done = subprocess.run(["sh", "-ec", script], cwd=repo.root, capture_output=True, text=True, check=True)
    assert "add-export" in done.stdout.splitlines()
    assert set(repo.files("main")) == {"README.md", "Makefile", "fix-login", "bump-deps"}
