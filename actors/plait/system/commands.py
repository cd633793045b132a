"""Commands as data, for the sockets and the web view: each is one call on a `System`."""

from typing import TYPE_CHECKING, Any

from msgspec import Raw
from msgspec.structs import replace

from plait import config
from plait_protocol import commands as c

if TYPE_CHECKING:
    from plait.system.api import System


def obey(system: "System", command: c.Command, *, trusted: bool = False) -> c.Reply:
    """Unless it is `trusted`, a command may carry only the settings that a project's file may set."""

    def allowed(settings: dict[str, Any]) -> dict[str, Any]:
        given = config.dashed(settings)
        vetted = config.overlay(system.settings(), given, "A command", trusted=trusted)
        return given | ({"sandbox": vetted.sandbox} if "sandbox" in given else {})

    match command:
        case c.Replay(after, plan_id):
            return c.Events([Raw(event) for event in system.replay(after, plan_id=plan_id)])
        case c.Status(plan_id):
            return system.status(plan_id)
        case c.Show(plan_id, subtask_id):
            return system.show(plan_id, subtask_id=subtask_id)
        case c.Diff(plan_id, subtask_id):
            return c.Text(system.diff(plan_id, subtask_id=subtask_id))
        case c.ListPlans(limit):
            return c.Plans(system.plans(limit))
        case c.ListConversations(limit):
            return c.Conversations(system.conversations(limit))
        case c.ShowConversation(conversation_id):
            return system.conversation(conversation_id)
        case c.Submit(request, plan, conversation_id, message_id, base, settings):
            work = replace(plan, request=request or plan.request) if plan else request
            return c.Accepted(
                system.submit(
                    work,
                    conversation_id=conversation_id,
                    user_message_id=message_id,
                    base=base,
                    settings=allowed(settings),
                )
            )
        case c.MergeBranches(branches, base, settings):
            return c.Accepted(system.merge(branches, base=base, settings=allowed(settings)))
        case c.Resume(plan_id, retry, settings):
            return c.Accepted(system.resume(plan_id, retry=retry, settings=allowed(settings)))
        case c.Apply(plan_id, squash, unchecked):
            return c.Text(system.apply(plan_id, squash=squash, unchecked=unchecked))
        case c.PullRequest(plan_id, remote, draft):
            return c.Text(system.pull_request(plan_id, remote=remote, draft=draft))
        case c.Clean(force):
            return c.Text(system.clean(force=force))
        case c.CreateConversation(conversation_id, title):
            return system.create_conversation(conversation_id, title=title)
        case c.AddMessage(conversation_id, role, content, message_id):
            return system.add_message(conversation_id, role, content, message_id=message_id)
        case c.DeleteConversation(conversation_id):
            system.delete_conversation(conversation_id)
        case c.Cancel(plan_id, subtask_id):
            system.cancel(plan_id, subtask_id=subtask_id)
        case c.Tell(subtask_id, text, plan_id):
            system.tell(subtask_id, text, plan_id=plan_id)
        case c.Approve(approval_id, always):
            system.approve(approval_id, always=always)
        case c.Deny(approval_id):
            system.deny(approval_id)
        case c.Resolve(conflict_id, resolution):
            system.resolve(conflict_id, resolution)
        case _:
            raise NotImplementedError(type(command).__name__)
    return c.Accepted()
