"""What a subtask's agent is told. What its siblings get too comes first, so that they share a provider's cache."""

from plait.agent.context import clip
from plait.agent.personas import conversation, has_all_tools, personas, sections, system_prompt
from plait.agent.state import Signature
from plait_protocol.events import AgentStarted, SubtaskAssigned
from plait_protocol.messages import Charter

CONDUCT = """\
You do one subtask of a larger plan. Other agents do the rest, each in its own copy of the project, so keep to your \
part. Change files with your tools: code in an answer changes nothing. Calls in one reply run in order, so make \
together those that do not wait on each other's results. Do not commit: your changes are committed and merged for you.

When you are done, answer with no tool call. Your answer becomes the commit message, and is all that later subtasks \
hear from you. Its first line is the subject: imperative, and at most 72 characters. After a blank line, say briefly \
what you changed and why, and what you could not do."""


def opening(charter: Charter, assigned: SubtaskAssigned, sign: Signature) -> AgentStarted:
    spec = assigned.spec
    persona = personas(charter.settings.personas).get(spec.persona) or personas({})["coder"]
    window, changed = charter.model(spec.persona).context_window, dict(assigned.changed)
    share = window // 2 // max(len(assigned.answers), 1)
    common_system = system_prompt(CONDUCT, charter)
    common_task = sections(
        conversation(charter),
        ("The user's request", "" if charter.request == spec.intent else charter.request),
        ("What all subtasks have agreed on", assigned.notes),
        ("The whole plan", clip(assigned.outline, window // 4)),
    )
    own_task = sections(
        *(
            (f"What {dep}, whose work you build on, reported", clip(_report(answer, changed.get(dep, ())), share))
            for dep, answer in assigned.answers
        ),
        (f"Your subtask: {spec.id}" if assigned.outline else "Your subtask", spec.intent),
        ("Files that you are expected to write", "\n".join(spec.files)),
    )
    hosts = tuple(tool.name for tool in charter.host_tools) if has_all_tools(persona) else ()
    offered = (*(persona.tools or ()), *hosts) if spec.tools is None else spec.tools
    return AgentStarted(
        system=f"{common_system}\n\n{persona.prompt}",
        task="\n\n".join(filter(None, (common_task, own_task))),
        tools=offered,
        persona=spec.persona,
        shared_chars=(len(common_system), len(common_task)),
        must_read="read_file" in offered,
        **sign,
    )


def _report(answer: str, paths: tuple[str, ...]) -> str:
    return f"{answer}\n\nIt changed: {', '.join(paths)}".strip() if paths else answer
