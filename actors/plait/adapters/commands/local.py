"""Runs a plan's shell commands on this machine."""

from plait.adapters.worktrees.workspace import Program as Program
from plait.adapters.worktrees.workspace import Workspace


class LocalCommandRunner(Workspace):
    """A view of its workspace, until the methods that run commands have moved here."""

    def __init__(self, workspace: Workspace) -> None:
        self.__dict__ = workspace.__dict__
        self.workspace = workspace
