"""Puts reasons, findings and counts into words. The codes are for programs, and a person is never shown one."""

from plait_protocol.codes import Reason
from plait_protocol.values import Finding


def phrase(reason: Reason | None) -> str:
    return reason.phrase if reason else ""


def spaced(code: str) -> str:
    return code.replace("_", " ")


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


def counted(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or f'{noun}s'}"


def finding_heading(found: Finding) -> str:
    where = ", ".join(filter(None, (found.subtask_id, found.path)))
    heading = capitalised(spaced(found.kind)) + (f" ({where})" if where else "")
    return f"{heading} [blocks]" if found.blocks else heading
