"""The servers that keep tickets and pull requests: one port, with adapters for GitHub and for Gitea."""

from collections.abc import Mapping

from plait.adapters.forges.gitea import Gitea
from plait.adapters.forges.github import GitHub
from plait.adapters.forges.port import Forge
from plait.adapters.git.remote import Remote
from plait_protocol import settings


def forge_of(remote: Remote, named: Mapping[str, settings.Forge]) -> Forge:
    """A host that the user's settings do not name is assumed to be a GitHub, since `gh` may be logged in there."""
    if address := remote.address:
        for host in (address.host, address.host.partition(":")[0], address.real_host):
            if (forge := named.get(host)) and forge.kind != "github":
                return Gitea(address, host, forge)
    return GitHub(address, remote.repository.root)
