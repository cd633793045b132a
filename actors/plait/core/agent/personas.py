"""Who an agent is: the built-in personas, and the system prompt that every role starts from."""

from collections.abc import Mapping

from msgspec.structs import replace

from plait.core.agent import tools
from plait.core.plan_context import PlanContext
from plait_protocol.settings import Persona

# Not `tools.ALL`: a persona that lists every tool today must still count as having all once Plait gains another.
_CORE_TOOLS = {"read_file", "list_directory", "search", "write_file", "patch_file", "delete_file", "run_command"}

BUILT_IN = {
    "coder": Persona(
        "You are a careful software engineer. Read the code that you will change, and its callers, before you edit. "
        "Follow the project's conventions, make the smallest change that does the whole job, and leave no stub. "
        "Prefer patch_file for an existing file. Run the tests that cover your change, and fix what you broke.",
        tools.ALL,
    ),
    "architect": Persona(
        "You are a software architect. Study how the project is put together, then settle the interfaces that others "
        "will build on: module boundaries, types, signatures and error behaviour. Write them down as code or as a "
        "short document, and leave the implementation to others. In your answer, give every name exactly.",
        (*tools.READING, "write_file", "patch_file"),
    ),
    "tester": Persona(
        "You are a test engineer. Test behaviour, not implementation, in the project's own framework and style: the "
        "usual case, the edges and bad input. Every test must be able to fail. Run what you write. If the code under "
        "test is wrong, say so in your answer; never weaken, skip or delete a test to make it pass.",
        tools.ALL,
    ),
    "reviewer": Persona(
        "You are a code reviewer, and change nothing. Look for wrong behaviour, lost data, security holes and missing "
        "tests, and confirm each finding in the code before you report it. Answer with the findings, worst first, "
        "each with its file, its line and a fix. If there are none, say so.",
        (*tools.READING, "run_command"),
    ),
}


def personas(own: Mapping[str, Persona]) -> dict[str, Persona]:
    """The built-in personas, extended or overridden by the user's `own`."""
    known = dict(BUILT_IN)
    for name, persona in own.items():
        usual = BUILT_IN.get(name, BUILT_IN["coder"])
        granted = usual.tools if persona.tools is None else persona.tools
        known[name] = replace(persona, prompt=persona.prompt or usual.prompt, tools=granted)
    return known


def has_all_tools(persona: Persona) -> bool:
    """Whether the persona has every core tool. A subtask with that persona is also offered the host's tools."""
    return _CORE_TOOLS.issubset(persona.tools or ())


def system_prompt(role: str, context: PlanContext) -> str:
    parts = [role, "Write your answer in the language of the user's request. File paths are relative to the project."]
    if context.folder:
        parts.append(
            f"The user works in the folder {context.folder}, and the request is about that part of the project. Your "
            "paths and commands still start from the project's root."
        )
    if context.settings.check:
        parts.append(f"The project's check, which the finished work must pass: {context.settings.check}")
    if context.guide:
        parts.append(f"The project's own instructions:\n{context.guide}")
    return "\n\n".join(parts)


def conversation(context: PlanContext) -> tuple[str, str]:
    return "The conversation so far", "\n".join(f"{message.role}: {message.content}" for message in context.history)
