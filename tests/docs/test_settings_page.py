"""The tables of docs/settings.md come from `Settings`. `--update-pages` writes them into the page.

Two parts of a row are written by hand, and are kept: its notes, and a default that is no plain value.
"""

import re
from pathlib import Path
from typing import get_args

from plait_protocol.about import Group, OnResume, Trust, always
from plait_protocol.settings import SETTINGS

PAGE = Path(__file__).parents[2] / "docs/settings.md"
ROW = re.compile(r"^\| `(?P<key>[a-z-]+)`[^|]*\| (?P<default>[^|]+) \| [^|]+ \|(?P<notes>[^|]*)\|$", re.MULTILINE)
HEADINGS = {
    "model": "The model",
    "spending": "Spending",
    "concurrency": "How much runs at once",
    "limits": "Limits",
    "planning": "Planning and steering",
    "checks": "Checks and conflicts",
    "safety": "The sandbox and approvals",
    "cluster": "The cluster",
    "tables": "Tables",
}
A_PROJECT_MAY = {
    "choose": "Choose it.",
    "tighten": "Only tighten it, even if you left it at its default.",
    "limit": "Choose it if you have not set it, and otherwise only tighten it.",
    "vetted": "Change it within the rules below.",
    "ignored": "Not change it.",
}
A_RESUME = {
    "reload": "Takes your present value.",
    "reload_if_set": "Takes your present value, unless that is empty.",
    "merge": "Adds your present entries to the plan's.",
    "correct": "Takes your present value only if the plan's model was missing or failed.",
    "own_rule": "Follows the rules below.",
}


def is_users_own(setting):
    return setting.about.project == "ignored" or setting.about.refuses in (bool, always)


def row(setting, written):
    default, about = setting.default, setting.about
    if isinstance(default, bool):
        default = "on" if default else "off"
    elif default and isinstance(default, str):
        default = f"`{default}`"
    elif default in (None, "", (), {}):
        default = written["default"] if written else "none"
    value = ", ".join(f"`{word}`" for word in setting.choices) or about.metavar.replace("|", " or ")
    name = f"`{setting.key}`{' †' * is_users_own(setting)}{' ‡' * (not setting.has_flag)} {value}".strip()
    meaning = f"{about.help} {about.detail}".strip()
    return f"| {name} | {default} | {meaning} |{written['notes'] if written else ' '}|"


def group_table(group, written):
    rows = (row(setting, written.get(setting.key)) for setting in SETTINGS.values() if setting.about.group == group)
    return "\n".join(
        [f"### {HEADINGS[group]}\n", "| Setting | Default | Meaning | Notes |", "|---|---|---|---|", *rows]
    )


def rule_table(heading, meanings, rule_of):
    keys = {rule: [f"`{each.key}`" for each in SETTINGS.values() if rule_of(each) == rule] for rule in meanings}
    rows = (f"| {', '.join(keys[rule])} | {meaning} |" for rule, meaning in meanings.items() if keys[rule])
    return "\n".join([f"| Setting | {heading} |", "|---|---|", *rows])


def project_rule(setting):
    return None if setting.about.refuses in (bool, always) else setting.about.project


def test_the_page_says_what_the_fields_do(pytestconfig):
    assert set(A_PROJECT_MAY) == set(get_args(Trust)) and {"keep", *A_RESUME} == set(get_args(OnResume))
    page = wanted = PAGE.read_text()
    written = {found["key"]: found for found in ROW.finditer(page)}
    tables = {
        "settings": "\n\n".join(group_table(group, written) for group in get_args(Group)),
        "project": rule_table("A project may", A_PROJECT_MAY, project_rule),
        "resume": rule_table("A resume", A_RESUME, lambda setting: setting.about.resume),
    }
    for name, table in tables.items():
        start, end = f"<!-- {name} -->\n", f"\n<!-- /{name} -->"
        wanted = wanted[: wanted.index(start)] + start + table + wanted[wanted.index(end) :]
    if pytestconfig.getoption("update_pages"):
        PAGE.write_text(page := wanted)
    assert page == wanted
