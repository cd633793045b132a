"""How Plait's commits read."""

import textwrap

from plait_protocol.values import SubtaskSpec


def one_line(text: str, width: int) -> str:
    """`text` with no line break or control character, at most `width` long."""
    line = " ".join("".join(char if char.isprintable() else " " for char in text[: 4 * width]).split())
    return line if len(line) <= width else line[: width - 1].rstrip() + "…"


def commit_message(title: str, body: str, **trailers: str) -> str:
    subject, body = one_line(title, 72) or "Untitled work", one_line(body, 2000)
    footer = "\n".join(f"Plait-{name.title()}: {one_line(value, 200)}" for name, value in trailers.items())
    paragraphs = [subject, "" if body == subject else textwrap.fill(body, 72), footer]
    return "\n\n".join(filter(None, paragraphs)) + "\n"


def subtask_message(plan_id: str, spec: SubtaskSpec) -> str:
    title = spec.intent.strip().partition("\n")[0] or f"Run {spec.run}"
    return commit_message(title, spec.intent, plan=plan_id, subtask=spec.id, persona=spec.persona)
