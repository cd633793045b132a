"""Carries out the effects that decide which network hosts a project's confined commands may reach."""

from msgspec.structs import replace

from plait.adapters.network.open_hosts import open_hosts
from plait.adapters.worktrees.workspace import Workspace
from plait.core import effects as fx
from plait.core.permissions import hosts
from plait.system.runners import Runners


async def try_hosts(effect: fx.TryHosts, runners: Runners) -> fx.HostsOpen:
    """Finds which of the refused hosts the project itself needs, and so may be opened without asking the user.

    The package managers are asked first, which is quick. If that leaves a host closed, the check runs on the trusted
    commit, which opens each host that the check uses.
    """
    assert runners.local.isolation, "only a confined command is refused a host"
    network, workspace = runners.local.isolation.network, runners.local.workspace
    found = await network.which_are_open(effect.hosts, effect.command)
    if workspace.trusted and found != effect.hosts:
        command = effect.command if effect.command == workspace.settings.verify else workspace.settings.check
        await runners.checks.check(fx.Check(workspace.trusted, command or "true", reuse_failure=True))
        found = await network.which_are_open(effect.hosts, effect.command)
    return fx.HostsOpen(found)


async def check_with_hosts(check: fx.Check, runners: Runners) -> fx.Checked:
    """Runs a check where no user can be asked, and again if the trusted commit uses the hosts that were refused."""
    checked = await runners.checks.check(check)
    if checked.refused and (await try_hosts(fx.TryHosts(checked.refused, check.command), runners)).hosts:
        return await runners.checks.check(check)
    return checked


def with_refusals(result: fx.Result, refused: tuple[str, ...]) -> fx.Result:
    """Adds the hosts that an outside agent was refused to the end of its call, or to its failure."""
    match result:
        case fx.CallEnded():
            return replace(result, refused=refused)
        case fx.Failed(detail=detail) if refused:
            return replace(result, detail=f"{detail}\n{hosts.refusals(refused)}")
    return result


def open_host(effect: fx.OpenHost, workspace: Workspace) -> fx.Finished:
    open_hosts(workspace.state).add([hosts.Host(effect.host)])
    return fx.Finished()
