"""How an outside agent calls one of Plait's own tools, such as `submit_plan`: by a fenced block in its reply."""

import re
from collections.abc import Collection, Sequence

import msgspec

from plait.core.text import sections
from plait_protocol.values import ChatMessage, ToolCall, ToolSpec

_BLOCK = re.compile(r"``` *(\w*) *\r?\n(.*?)^ {0,3}```+\s*?$", re.MULTILINE | re.DOTALL)
_ONLY_ARGUMENT = {"give_up": "reason", "ask_user": "question", "answer": "text"}  # these also accept plain text

_INSTRUCTIONS = """\
Work with your own tools. Those below are not among them: to call one, end your reply with a fenced block that is \
labelled with its name and holds its arguments as JSON, and stop. Its result comes as the next message. For example:

```give_up
{"reason": "The project has no such module."}
```"""


def instructions(tools: Sequence[ToolSpec]) -> str:
    listed = (f"{tool.name}: {tool.description}\nIts arguments: {tool.parameters}" for tool in tools)
    return sections(("Further tools", "\n\n".join([_INSTRUCTIONS, *listed])))


def parse(text: str, offered: Collection[str]) -> ChatMessage:
    """Parses a reply. The last fenced block that is labelled with an offered tool becomes the reply's tool call."""
    for block in reversed(list(_BLOCK.finditer(text))):
        label, body = block.groups()
        if label in ("", "json") and '"subtasks"' in body:  # models often label any JSON as "json"
            label = "submit_plan"
        if label in offered:
            if label in _ONLY_ARGUMENT and not body.lstrip().startswith("{"):
                body = msgspec.json.encode({_ONLY_ARGUMENT[label]: body.strip()}).decode()
            rest = text[: block.start()] + text[block.end() :]
            return ChatMessage("assistant", rest.strip(), (ToolCall("", label, body),))
    return ChatMessage("assistant", text.strip())
