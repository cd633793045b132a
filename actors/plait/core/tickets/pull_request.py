"""The body of a pull request: the project's template, with Plait's summary and its report.

The summary and the report stand between HTML comments, so that an update replaces them and leaves alone what people
have written.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from plait.core.text import FRONT_MATTER
from plait.core.tickets import markdown
from plait.core.wording import conflicts
from plait_protocol.records import Report
from plait_protocol.values import Finding

MAX_TEMPLATE = 16_000  # characters
TEMPLATE = re.compile(r"(?i)(\.(github|gitea|forgejo)/|docs/)?pull_request_template\.md")

_SUMMARY_HEADING = re.compile(r"(?im)^(#+ |\*\*).*\b(summary|description|describe|what|overview|changes?)\b.*\n")
_CHECK_HEADING = re.compile(r"(?im)^(#+ |\*\*).*\b(test(s|ed|ing)?|verif\w+)\b.*\n")
_TICKET_BLANK = re.compile(r"(?im)^([-* ]*)(close|fixe|resolve)s:? *#? *([(<\[].*[)>\]]|x+|n|issue\w*)? *$")


class Body(NamedTuple):
    summary: str
    check: str
    report: str
    closes: str  # a reference to the ticket, if there is one

    def in_template(self, template: str) -> str:
        text = FRONT_MATTER.sub("", template[:MAX_TEMPLATE].replace("\r\n", "\n")).strip() + "\n"
        closing = f"Closes {self.closes}" if self.closes else ""
        if closing and (blank := _TICKET_BLANK.search(text)):
            text, closing = text[: blank.end(1)] + closing + text[blank.end() :], ""
        check, summary = _marked("check", self.check), _marked("summary", self.summary)
        text = _beneath(_CHECK_HEADING, text, check) or f"{text}\n## Check\n\n{check}\n"
        text = _beneath(_SUMMARY_HEADING, text, summary, before=check) or f"{summary}\n\n{text.lstrip()}"
        return "\n\n".join(filter(None, (closing, text.strip(), _marked("report", self.report)))) + "\n"

    def in_place_of(self, old: str) -> str:
        """`old`, with each marked part replaced. A part that is empty now, or that somebody has removed, is skipped."""
        for name, new in (("summary", self.summary), ("check", self.check), ("report", self.report)):
            before, _, rest = old.partition(f"<!-- plait:{name} -->")
            _, end, after = rest.partition(f"<!-- /plait:{name} -->")
            if end and new:
                old = before + _marked(name, new) + after
        return old


def check_note(command: str, commit: str, *, passed: bool = True) -> str:
    if not command:
        return "UNCHECKED: the project has no check."
    outcome = "Passed on" if passed else "Passes on the whole plan, but FAILS on"
    return f"{outcome} {commit}:\n\n{markdown.code(command)}"


def report(plan: Report, changed: Sequence[str], findings: Sequence[Finding]) -> str:
    sections = {
        "Findings": markdown.listed(list(map(_finding_line, findings))),
        "Changed files": markdown.code("\n".join("\\n".join(path.splitlines()) for path in changed)),
        "Conflicts": markdown.listed([*plan.settled_earlier, *conflicts.settled(plan.conflicts)]),
    }
    return "\n\n".join(f"## {title}\n\n{text or 'None.'}" for title, text in sections.items())


def _finding_line(finding: Finding) -> str:
    """A finding that blocks gets into a pull request only if somebody has overruled it."""
    about = finding.kind, finding.subtask_id, finding.path, "(overruled)" if finding.blocks else ""
    return f"{' '.join(filter(None, about))}: {finding.detail}"


def _marked(name: str, text: str) -> str:
    return f"<!-- plait:{name} -->\n\n{text}\n\n<!-- /plait:{name} -->"


def _beneath(heading: re.Pattern[str], text: str, block: str, before: str = "\0") -> str | None:
    """`text` with `block` under the first such heading that comes `before` that text, or None if there is none."""
    found = heading.search(text.partition(before)[0])
    return found and f"{text[: found.end()]}\n{block}\n\n{text[found.end() :].lstrip()}"
