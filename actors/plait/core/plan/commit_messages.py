"""How Plait's commits read."""

import re
import textwrap

from plait.core.plan_context import PlanContext
from plait.core.text import one_line
from plait_protocol.values import SubtaskSpec

SUBJECT_WIDTH = 72
MAX_BODY = 4000  # characters

_CLOSES = re.compile(r"(?i)\b(?:clos(?:e[sd]?|ing)|fix(?:e[sd])?|resolve[sd]?)\W{0,3}?(?=[\w./-]*[#!]\d|gh-\d|https?:)")
_DECORATION = re.compile(r"^(#+\s+|(commit( message)?|subject):\s*)+|\*\*", re.IGNORECASE)
_NO_SUBJECT = re.compile(r"(i|i['’]\w+|we|here|here['’]s|all|done|everything|summary)\b|[-*] ", re.IGNORECASE)
_SENTENCE_END = re.compile(r"(?<=\w\w)[.:;](\s|$)|[。：；]")
_CLAUSE_END = re.compile(r",\s(?![^(]*\))|，| (?:that|which|so) ")
_TRAILER = re.compile(r"^(?=\s*[\w-]+-by:|\s*plait-\w+:)", re.IGNORECASE)
_BULLET = re.compile(r"\s*([-*]|\d+\.) ")


def commit_message(title: str, body: str, **trailers: str) -> str:
    subject = one_line(title, SUBJECT_WIDTH) or "Untitled work"
    footer = "\n".join(f"Plait-{name.title()}: {one_line(value, 200)}" for name, value in trailers.items())
    paragraphs = [subject, "" if one_line(body, MAX_BODY) == subject else _wrapped(body), footer]
    return "\n\n".join(filter(None, paragraphs)) + "\n"


def subtask_message(context: PlanContext, spec: SubtaskSpec, answer: str = "") -> str:
    """A subtask's commit message: its agent's answer. If the answer has no subject line, the intent gives one."""
    answer = answer.strip() if spec.needs_model else ""
    if answer.startswith("```") and answer.endswith("```"):
        answer = answer.partition("\n")[2].removesuffix("```").strip()
    lines = answer.splitlines()
    at = 2 if lines and lines[0].rstrip().endswith(":") and not "".join(lines[1:2]).strip() else 0  # after a preamble
    subject = _DECORATION.sub("", "".join(lines[at : at + 1])).strip().removesuffix(".")
    if _is_subject(subject):
        body = "\n".join(lines[at + 1 :]).strip() or spec.intent
    else:
        subject = _subject_from_intent(spec)
        body = "\n\n".join(filter(None, (spec.intent if spec.intent.rstrip(". ") != subject else "", answer)))
    if context.ticket:  # nobody may read this message before it is merged
        subject, body = closing_nothing(subject), closing_nothing(body)
    return commit_message(subject, body, plan=context.plan_id, subtask=spec.id, persona=spec.persona)


def closing_nothing(text: str) -> str:
    """A forge closes the ticket that a merged commit says it fixes."""
    return _CLOSES.sub("Refs ", text)


def _subject_from_intent(spec: SubtaskSpec) -> str:
    """As many whole clauses of the intent's first sentence as fit in a subject."""
    sentence = _SENTENCE_END.split(spec.intent.strip().partition("\n")[0])[0] or f"Run {spec.run}"
    ends = [*(end.start() for end in _CLAUSE_END.finditer(sentence[: SUBJECT_WIDTH + 5])), len(sentence)]
    fitting = [end for end in ends if 10 < end <= SUBJECT_WIDTH or end == len(sentence) <= SUBJECT_WIDTH]
    return sentence[: fitting[-1]] if fitting else f"Complete the subtask {spec.id}"


def _is_subject(line: str) -> bool:
    is_phrase = " " in line if line.isascii() else len(line) > 4
    return is_phrase and len(line) <= SUBJECT_WIDTH and not line.endswith((":", "：")) and not _NO_SUBJECT.match(line)


def _wrapped(body: str) -> str:
    """Wraps the body's long lines, keeps its lists, and quotes any line that would pass for a trailer."""
    lines = []
    for line in (body if len(body) <= MAX_BODY else body[:MAX_BODY] + "…").expandtabs(4).splitlines():
        line = _TRAILER.sub("> ", "".join(char if char.isprintable() else " " for char in line).rstrip())
        margin = " " * bullet.end() if (bullet := _BULLET.match(line)) else ""
        lines.append(
            textwrap.fill(line, SUBJECT_WIDTH, subsequent_indent=margin, break_long_words=False, break_on_hyphens=False)
        )
    return "\n".join(lines).strip("\n")
