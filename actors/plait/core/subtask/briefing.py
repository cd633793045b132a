"""What a subtask's agent is told. The text that all subtasks share comes first, so that a provider's cache hits."""

from collections.abc import Sequence

from plait.core import cluster, presets
from plait.core.agent import tools
from plait.core.agent.personas import BUILT_IN, conversation, has_all_tools, personas, system_prompt
from plait.core.agent.state import AgentIds
from plait.core.plan.workers import done_by
from plait.core.plan_context import PlanContext
from plait.core.subtask.attempt import Attempt
from plait.core.text import clip, sections
from plait_protocol.events import AgentStarted, SubtaskAssigned
from plait_protocol.settings import Persona
from plait_protocol.values import SubtaskSpec

MAX_FILES_SHOWN = 20
CHECKED_FOR_YOU = """\
Plait runs the check on your work, and tells you if that fails. So do not run the whole check yourself: run only the \
tests that you need for your own work."""
SKILLS = "The project has these skills. If one fits your work, read its file first, and follow it."
CONDUCT = """\
You do one subtask of a larger plan. Other agents do the rest, each in its own copy of the project, so keep to your \
part. Change files with your tools: code in an answer changes nothing. Calls in one reply run in order, so make \
together those that do not wait on each other's results. Do not commit: your changes are committed and merged for you.

When you are done, answer with no tool call. Your answer becomes the commit message, and is all that later subtasks \
hear from you. Its first line is the subject: imperative, and at most 72 characters. After a blank line, say briefly \
what you changed and why, and anything that you left undone. If you cannot do the subtask, call give_up instead."""


def opening(context: PlanContext, attempt: Attempt, guidance: Sequence[str], ids: AgentIds) -> AgentStarted:
    """Starts the agent with its system prompt, task and tools. `guidance` is what the user told earlier attempts."""
    assigned, settings = attempt.assigned, context.settings
    spec = done_by(assigned.spec, assigned.worker, settings)
    has_role = spec.persona in BUILT_IN or settings.personas.get(spec.persona, Persona()).prompt  # and not just a model
    persona = personas(settings.personas).get(spec.persona if has_role else assigned.spec.persona) or BUILT_IN["coder"]
    window, changed = context.model(spec.persona).context_window, dict(assigned.changed)
    share = window // 2 // max(len(assigned.answers), 1)
    said = [*(f'Asked "{question}", they answered: {answer}' for question, answer in attempt.answers), *guidance]
    outside_agent = presets.of_persona(context.settings, spec.persona, spec.agent)
    is_remote = context.settings.cluster and not outside_agent
    is_checked = context.settings.check and context.settings.verify is None and context.base
    conduct = [CONDUCT, CHECKED_FOR_YOU if is_checked else "", cluster.BRIEFING if is_remote else ""]
    host_tools = tuple(tool.name for tool in context.host_tools) if has_all_tools(persona) else ()
    offered = (*(persona.tools or ()), *host_tools) if spec.tools is None else spec.tools
    reads = "read_file" in offered and not outside_agent
    if reads and context.skills:
        conduct.append(f"{SKILLS}\n{context.skills}")
    common_system = system_prompt("\n\n".join(filter(None, conduct)), context)
    common_task = sections(
        conversation(context),
        ("The user's request", _request(context, spec)),
        ("What all subtasks have agreed on", assigned.notes),
        ("The whole plan, of which other agents do all but your subtask", clip(assigned.outline, window // 4)),
    )
    own_task = sections(
        *(
            (f"What {dep}, whose work you build on, reported", clip(_report(answer, changed.get(dep, ())), share))
            for dep, answer in assigned.answers
        ),
        ("What you did earlier, which is in your files now", clip(context.histories.get(spec.id, ""), window // 2)),
        (f"Your subtask: {spec.id}" if assigned.outline else "Your subtask", spec.intent),
        ("What is run on your work when you answer", spec.verify or ""),
        ("Files that you are expected to write", "\n".join(spec.files)),
        ("An earlier attempt at it", assigned.tried or (attempt.earlier.described if attempt.earlier else "")),
        ("What the user has said about it before", clip("\n".join(said), window // 4)),
    )
    return AgentStarted(
        system=f"{common_system}\n\n{persona.prompt}",
        task="\n\n".join(filter(None, (common_task, own_task))),
        tools=tuple(dict.fromkeys((*offered, *tools.common(may_ask=context.may_ask)))),
        persona=spec.persona,
        shared_chars=(len(common_system), len(common_task)),
        must_read="read_file" in offered,
        outside_agent=outside_agent,
        files=_files_to_show(assigned) if reads else (),
        **ids,
    )


def _files_to_show(assigned: SubtaskAssigned) -> tuple[str, ...]:
    """The subtask's `files`, and then the files that the planner read, starting with any that the intent names."""
    read = sorted(assigned.planners_files, key=lambda path: path.rpartition("/")[2] not in assigned.spec.intent)
    return tuple(dict.fromkeys((*assigned.spec.files, *read)))[:MAX_FILES_SHOWN]


def _request(context: PlanContext, spec: SubtaskSpec) -> str:
    """The user's request, or "" if it would only repeat the intents, as for a plan file that gives no request."""
    repeats = context.request == spec.intent or (context.plan is not None and not context.plan.request)
    return "" if repeats else context.request


def _report(answer: str, paths: tuple[str, ...]) -> str:
    return f"{answer}\n\nIt changed: {', '.join(paths)}".strip() if paths else answer
