"""A coding agent that follows a script, built on the protocol's own SDK: `acp_agent.py FOLDER`.

FOLDER/script.json maps a text to the turns that are taken in a session whose first prompt holds that text. A turn is a
list of steps, each a verb and its arguments. What the agent hears is added to FOLDER/heard.
"""

import asyncio
import json
import os
import subprocess
import sys
import uuid
from pathlib import Path

import acp
from acp import schema

FOLDER = Path(sys.argv[1])
SCRIPT = json.loads((FOLDER / "script.json").read_text())
KINDS = ("allow_always", "allow_once", "reject_always", "reject_once")
OPTIONS = [schema.PermissionOption(option_id=kind, name=kind, kind=kind) for kind in KINDS]


def note(**what):
    with (FOLDER / "heard").open("a") as log:
        log.write(json.dumps(what) + "\n")


def text_block(text):
    return schema.TextContentBlock(type="text", text=text)


def message(text):
    return schema.AgentMessageChunk(session_update="agent_message_chunk", content=text_block(text))


def progress(id, **fields):
    return schema.ToolCallProgress(session_update="tool_call_update", tool_call_id=id, **fields)


class Stop(Exception):
    pass


class Agent:
    def on_connect(self, client):
        self.client, self.cancelled = client, asyncio.Event()

    async def initialize(self, protocol_version, **_):
        able = schema.AgentCapabilities(load_session=SCRIPT["loads"])
        return schema.InitializeResponse(protocol_version=protocol_version, agent_capabilities=able)

    async def new_session(self, cwd, mcp_servers=(), **_):
        if not SCRIPT["logged_in"]:
            raise acp.RequestError.auth_required()
        note(servers=[server.model_dump(exclude_none=True) for server in mcp_servers], env=dict(os.environ))
        return schema.NewSessionResponse(session_id=uuid.uuid4().hex)

    async def load_session(self, session_id, **_):
        note(loaded=session_id)
        await self.client.session_update(session_id, message("Replayed from before."))

    async def set_session_mode(self, mode_id, **_):
        note(mode=mode_id)

    async def cancel(self, **_):
        note(cancelled=True)
        self.cancelled.set()

    async def prompt(self, prompt, session_id, **_):
        self.session, text = session_id, prompt[0].text
        self.cancelled.clear()
        note(prompt=text)
        try:
            for verb, *arguments in self._next_turn(text):
                await getattr(self, verb)(*arguments)
        except Stop as stop:
            await self.spend(SCRIPT["cancelled_at"], 0)
            return schema.PromptResponse(stop_reason=str(stop))
        return schema.PromptResponse(stop_reason="end_turn")

    def _next_turn(self, text):
        """A turn counts once it has begun, so a new process takes the next."""
        session = FOLDER / self.session
        if not session.exists():
            session.write_text(next(key for key in SCRIPT["turns"] if key in text))
        turns, count = SCRIPT["turns"][key := session.read_text()], FOLDER / f"taken {key}"
        taken = int(count.read_text()) if count.exists() else 0
        count.write_text(str(taken + 1))
        return turns[taken] if taken < len(turns) else [["say", "Done"]]

    async def _update(self, update):
        await self.client.session_update(self.session, update)

    async def _call(self, fields, action, asks=True):
        id = uuid.uuid4().hex
        await self._update(schema.ToolCallStart(session_update="tool_call", tool_call_id=id, **fields))
        if asks:
            call = schema.ToolCallUpdate(tool_call_id=id)
            answer = await self.client.request_permission(options=OPTIONS, session_id=self.session, tool_call=call)
            note(answer=(chosen := getattr(answer.outcome, "option_id", "cancelled")))
            if chosen == "cancelled":
                raise Stop("cancelled")
            if "reject" in chosen:
                return await self._update(progress(id, status="failed"))
        content = [schema.ContentToolCallContent(type="content", content=text_block(await action()))]
        return await self._update(progress(id, status="completed", content=content))

    # The steps

    async def say(self, text):
        await self._update(message(text))

    async def run(self, command, asks=True):
        async def action():
            process = await asyncio.create_subprocess_shell(
                command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
            )
            return (await process.communicate())[0].decode()

        await self._call({"title": "Shell", "kind": "execute", "raw_input": {"command": command}}, action, asks)

    async def edit(self, path, text="by the agent"):
        async def action():
            Path(path).write_text(text)
            return "Written."

        await self._call(
            {"title": "Write", "kind": "edit", "raw_input": {"file_path": str(Path(path).absolute())}}, action
        )

    async def other(self, title):
        await self._call({"title": title, "kind": "other", "raw_input": {"n": 7}}, lambda: asyncio.sleep(0, "Used."))

    async def spend(self, tokens, dollars):
        totals = schema.CumulativeUsage(total_tokens=tokens)
        cost = schema.Cost(amount=dollars, currency="USD")
        await self._update(
            schema.UsageUpdate(session_update="usage_update", used=1, size=2, cumulative_usage=totals, cost=cost)
        )

    async def daemon(self, *command):
        subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=sys.stderr, start_new_session=True)

    async def stall(self):
        await self.cancelled.wait()
        raise Stop("cancelled")

    async def hang(self):
        await asyncio.Event().wait()

    async def stop(self, reason):
        raise Stop(reason)

    async def crash(self, text):
        print(text, file=sys.stderr, flush=True)
        os._exit(3)


asyncio.run(acp.run_agent(Agent()))
