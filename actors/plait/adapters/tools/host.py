"""A host's own tools: a typed function and a risk."""

import asyncio
import inspect
import re
import typing
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from plait.adapters.host_loop import on_loop
from plait.core.agent.tools import BUILT_IN
from plait.core.effects import ToolAnswered, UseTool
from plait.core.text import clip, valid_unicode
from plait_protocol.errors import UsageError
from plait_protocol.values import Risk, ToolSpec

if TYPE_CHECKING:
    from plait.adapters.worktrees.workspace import Workspace


class Tool:
    """Offers `function`, plain or async, to subtasks. Its name, docstring and annotations are what the model sees.

    A parameter named `worktree` is not the model's: it gets the subtask's folder. Any risk but `low` needs approval.
    """

    def __init__(self, function: Callable[..., Any], risk: Risk = "medium") -> None:
        name = getattr(function, "__name__", "")
        if name in BUILT_IN or not re.fullmatch(r"[A-Za-z_]\w{0,63}", name, re.ASCII):
            raise UsageError(f"{name!r} cannot name a tool: it is taken, or no plain function name.")
        if risk not in typing.get_args(Risk):
            raise UsageError(f"The risk of {name} must be low, medium or high.")
        parameters = dict(inspect.signature(function).parameters)
        hints = typing.get_type_hints(function, include_extras=True)
        self._function, self._wants_worktree = function, parameters.pop("worktree", None) is not None
        if untyped := [parameter for parameter in parameters if parameter not in hints]:
            raise UsageError(f"Give a type to each parameter of {name}: {', '.join(untyped)}.")
        fields = [
            (p.name, hints[p.name], msgspec.NODEFAULT if p.default is p.empty else p.default)
            for p in parameters.values()
        ]
        self._arguments = msgspec.defstruct(name, fields, kw_only=True)
        schema = msgspec.json.schema(self._arguments)
        own, others = schema["$defs"].pop(name), schema["$defs"]
        encoded = msgspec.json.encode(own | ({"$defs": others} if others else {})).decode()
        self.spec = ToolSpec(name, inspect.getdoc(function) or name, encoded, risk)

    async def call(self, effect: UseTool, worktree: Path, host_loop: asyncio.AbstractEventLoop | None) -> ToolAnswered:
        """An async function runs on the host's loop, if the host has one."""
        is_async = inspect.iscoroutinefunction(self._function)
        return await on_loop(host_loop if is_async else None, self._answer(effect, worktree))

    async def _answer(self, effect: UseTool, worktree: Path) -> ToolAnswered:
        try:
            given = msgspec.json.decode(effect.arguments, type=self._arguments, strict=False)
            arguments = msgspec.structs.asdict(given)
            if self._wants_worktree:
                arguments["worktree"] = worktree
            async with asyncio.timeout(effect.time_limit):
                if inspect.iscoroutinefunction(self._function):
                    result = await self._function(**arguments)
                else:
                    result = await asyncio.to_thread(self._function, **arguments)
            text = result if isinstance(result, str) else msgspec.json.encode(result, enc_hook=str).decode()
            failed = False
        except (Exception, SystemExit) as error:  # a bug in the host's tool goes to the agent, and the plan goes on
            text, failed = f"Error: {type(error).__name__}: {error}", True
        return ToolAnswered(valid_unicode(clip(text, effect.max_chars)), failed)


class HostTools:
    """The `ToolSource` of the tools that a host gave."""

    def __init__(self, tools: Iterable[Tool], loop: asyncio.AbstractEventLoop | None) -> None:
        self._tools, self._loop = {tool.spec.name: tool for tool in tools}, loop
        self.specs = tuple(tool.spec for tool in self._tools.values())

    async def call(self, effect: UseTool, workspace: "Workspace") -> ToolAnswered:
        return await self._tools[effect.tool].call(effect, workspace.folder_of(effect.holder).path, self._loop)
