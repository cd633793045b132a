"""What a subtask's agent is told."""

from plait.agent.context import clip
from plait.agent.personas import conversation, personas, sections, system_prompt
from plait.agent.state import Signature
from plait.agent.tools import ALL
from plait_protocol.events import AgentStarted, SubtaskAssigned
from plait_protocol.messages import Charter

CONDUCT = (
    "You do one subtask of a larger plan. Other agents do the rest, each in its own copy of the project, so keep to "
    "your part. Your changes are committed and merged for you. Change files with your tools: code in an answer changes "
    "nothing. When you are done, answer with no tool call: say briefly what you did, and what you could not do."
)


def opening(charter: Charter, assigned: SubtaskAssigned, sign: Signature) -> AgentStarted:
    spec = assigned.spec
    persona = personas(charter.settings.personas).get(spec.persona) or personas({})["coder"]
    share = charter.settings.context_window // 2 // max(len(assigned.answers), 1)
    task = sections(
        conversation(charter),
        ("The user's request", "" if charter.request == spec.intent else charter.request),
        ("What all subtasks have agreed on", assigned.notes),
        *((f"What {dep}, whose work you build on, reported", clip(answer, share)) for dep, answer in assigned.answers),
        ("Your subtask", spec.intent),
        ("Files that you are expected to write", "\n".join(spec.files)),
    )
    hosts = tuple(tool.name for tool in charter.host_tools) if persona.tools == ALL else ()
    offered = (*(persona.tools or ()), *hosts) if spec.tools is None else spec.tools
    return AgentStarted(system_prompt(f"{persona.prompt}\n\n{CONDUCT}", charter), task, offered, spec.persona, **sign)
