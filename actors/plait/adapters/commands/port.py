"""The port for running a holder's shell commands. `local.py` and `adapters/cluster/runner.py` implement it.

Wherever a command runs, the holder's worktree on this machine has its changes when it returns. So file tools, commits
and merges need not know which runner a plan has.
"""

from typing import Protocol

from plait.adapters.worktrees.workspace import WorkFolder
from plait.core import effects as fx
from plait.core.addresses import Address


class CommandRunner(Protocol):
    async def open(self, holder: Address, commit: str | None, *, usable: bool, runs_here: bool = False) -> WorkFolder:
        """Carries out `OpenWorktree`, after ending the holder's earlier commands."""

    async def run_command(self, effect: fx.RunCommand) -> fx.Exited:
        """The result has its secrets blanked."""

    def note_tool(self, effect: fx.UseTool) -> None:
        """Tells the runner that a tool may change the holder's files before the next command."""

    async def end_background(self, holder: Address) -> None:
        """Ends the holder's background commands, so that its files can be committed."""

    async def release(self, holder: Address) -> None:
        """Ends the holder's commands, and gives its worktree back."""

    async def close(self) -> None:
        """Ends every holder's commands. The worktrees stay leased, for a resume."""
