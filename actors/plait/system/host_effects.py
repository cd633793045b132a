"""Carries out the effects that open hosts in a project."""

from msgspec.structs import replace

from plait.adapters.checks.runner import CheckRunner
from plait.adapters.network.open_hosts import open_hosts
from plait.adapters.worktrees.workspace import Workspace
from plait.core import effects as fx
from plait.core.permissions import hosts


async def try_hosts(effect: fx.TryHosts, workspace: Workspace, checks: CheckRunner) -> fx.HostsOpen:
    """The quick way first. A trusted check opens each host that it uses, whether or not it passes."""
    assert workspace.isolation, "only a confined command is refused a host"
    network, settings = workspace.isolation.network, workspace.settings
    found = await network.which_are_open(effect.hosts, effect.command)
    if workspace.trusted and found != effect.hosts:
        command = effect.command if effect.command == settings.verify else settings.check
        await checks.check(fx.Check(workspace.trusted, command or "true", reuse_failure=True))
        found = await network.which_are_open(effect.hosts, effect.command)
    return fx.HostsOpen(found)


async def check_with_hosts(check: fx.Check, workspace: Workspace, checks: CheckRunner) -> fx.Checked:
    """For a check outside a plan, where nobody is asked. It runs again if the trusted commit uses its hosts too."""
    checked = await checks.check(check)
    if checked.refused and (await try_hosts(fx.TryHosts(checked.refused, check.command), workspace, checks)).hosts:
        return await checks.check(check)
    return checked


def with_refusals(heard: fx.Result, refused: tuple[str, ...]) -> fx.Result:
    """Adds the hosts that an outside agent was refused to the end of its call, or to its failure."""
    match heard:
        case fx.CallEnded():
            return replace(heard, refused=refused)
        case fx.Failed(detail=detail) if refused:
            return replace(heard, detail=f"{detail}\n{hosts.refusals(refused)}")
    return heard


def open_host(effect: fx.OpenHost, workspace: Workspace) -> fx.Finished:
    open_hosts(workspace.state).add([hosts.Host(effect.host)])
    return fx.Finished()
