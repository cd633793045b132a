"""Finds the remote whose forge has the project's tickets and pull requests, and reads a ticket from that forge."""

from collections.abc import Mapping
from contextlib import closing

from plait.adapters.forges import forge_of
from plait.adapters.git.remote import Remote
from plait.adapters.git.repository import Repository
from plait.core.tickets import comments, requests
from plait_protocol.errors import UsageError
from plait_protocol.settings import Forge


def target_remote(repository: Repository, pushed_to: str) -> Remote:
    """The remote with the tickets and pull requests: gh's default, or else the first name that gh prefers."""
    remotes = repository.git.line("remote").split()
    chosen = [name for name in remotes if repository.git.maybe("config", f"remote.{name}.gh-resolved")]
    return Remote(repository, next((n for n in (*chosen, "upstream", "github", "origin") if n in remotes), pushed_to))


def read_ticket(repository: Repository | None, number: int, forges: Mapping[str, Forge]) -> tuple[str, str]:
    """A ticket's text with its maintainers' comments, and its address."""
    if repository is None:
        raise UsageError("This folder is not a git repository, so it has no forge to read a ticket from.")
    with closing(forge_of(target_remote(repository, "origin"), forges)) as forge:
        issue = forge.issue(number)
    orders = [each for each in issue.comments if comments.is_order(each)]
    return requests.ticket_text(issue.text, orders), issue.url
