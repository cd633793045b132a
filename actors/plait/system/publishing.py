"""Puts a plan's commit on a remote's branch and into a pull request, for `plait pr` and for `plait work`.

A push is never forced. If the branch has moved, or the plan has changed since its last push, the work goes on top of
the branch in one more commit, which is checked like any other result.
"""

import time
from collections.abc import Sequence
from dataclasses import dataclass

from plait.adapters.forges.port import Forge
from plait.adapters.git.branches import Branches
from plait.adapters.git.checkout import Checkout
from plait.adapters.git.merge_tree import merge_trees
from plait.adapters.git.program import readable
from plait.adapters.git.remote import Remote
from plait.core.findings.contents import publishable
from plait.core.plan.commit_messages import closing_nothing, commit_message
from plait.core.text import clip, one_line
from plait.core.tickets import markdown, pull_request
from plait.core.tickets.effects import Pull
from plait.runtime.session import PlanSession
from plait.system.delivery import conflicted_files
from plait.system.delivery_checks import DeliveryChecks
from plait.system.record_store import RecordStore
from plait_protocol import events as e
from plait_protocol.errors import PlaitError
from plait_protocol.records import Report
from plait_protocol.values import Delta, Finding


class BranchMoved(PlaitError):
    """The work does not fit on top of what others have pushed."""


@dataclass
class Publisher:
    """`fork` is the commit beneath the work that the remote has already."""

    store: RecordStore
    remote: Remote
    forge: Forge
    report: Report
    checks: DeliveryChecks
    fork: str

    def on_top(
        self, branch: str, head: str | None, commit: str, *, since: str | None = None, squash: bool = False
    ) -> str:
        """The commit to push to a branch that is at `head`. `since` is the commit whose work the branch last got."""
        repository, plan = self.remote.repository, self.report.plan
        if head is None or repository.is_ancestor(head, commit):
            return commit
        delta = Delta(commit)
        if since and repository.resolve(since):  # after a redo, `since` is no ancestor of `commit`
            delta = Delta(repository.commit(repository.tree(commit), [since], "The plan's change\n", at=1), since)
        merge = merge_trees(repository, head, delta)
        others = f"{branch} on {self.remote.name} has other people's commits"
        way_out = f"Fetch it, and settle that with `plait merge {self.remote.name}/{branch} --base {plan.branch}`."
        if merge.conflicts:
            raise BranchMoved(f"{others}, which conflict in {conflicted_files(merge)}. {way_out}")
        if merge.tree == repository.tree(head):
            return head
        parents = [head] if squash or repository.is_ancestor(commit, head) else [head, commit]
        if squash:  # the user may have written its message
            message = repository.objects.read_commit(commit).message
        else:
            message = commit_message(f"Update {branch}", closing_nothing(publishable(plan.request)), plan=plan.id)
        result = repository.commit(merge.tree, parents, message)
        is_unchecked = plan.check_command and merge.tree != repository.tree(commit)
        if is_unchecked and not (checked := self.checks.check(self.fork, result)).passed:
            raise BranchMoved(f"{others}, with which the check fails:\n{clip(checked.output, 3000)}\n{way_out}")
        checkout = Checkout(repository)
        return checkout.signed(result) if checkout.signs_commits() else result

    def body(self, summary: str, check: str, commit: str, findings: Sequence[Finding]) -> pull_request.Body:
        changed = list(map(readable, self.remote.repository.changed_paths(self.fork, commit)))
        home, _, number = self.report.plan.ticket.rpartition("/issues/")
        is_here = home.casefold().endswith("/" + self.forge.name.partition("/")[2].casefold())
        closes = f"#{number}" if is_here else self.report.plan.ticket
        return pull_request.Body(
            markdown.quoted(summary), check, pull_request.report(self.report, changed, findings), closes
        )

    def open(self, head: str, base: str | None, title: str, body: pull_request.Body, *, draft: bool = False) -> Pull:
        """Opens a pull request. Its template is read from `fork`, so that no agent can have written it."""
        repository = self.remote.repository
        folders = ".github/", ".gitea/", ".forgejo/", "docs/", "."
        names = repository.git.fields("ls-tree", "-z", "--name-only", self.fork, "--", *folders)
        templates = (repository.read(self.fork, name) for name in names if pull_request.TEMPLATE.fullmatch(name))
        template = next(filter(None, templates), b"").decode("utf-8-sig", errors="replace")
        title = markdown.inert(one_line(title.strip().partition("\n")[0], 72))
        return self.forge.open_pull(head, base, title, body.in_template(template), draft=draft)

    def update(self, pull: Pull, body: pull_request.Body) -> Pull:
        if (text := body.in_place_of(pull.body)) != pull.body:
            self.forge.set_body(pull.number, text)
        return pull

    def record(self, branch: str, source: str, pull: Pull, step: str = "") -> None:
        plan_id = self.report.plan.id
        Branches(self.remote.repository, plan_id).pin(source)
        pushed = e.PlanPushed(self.remote.name, branch, source, pull.url, step)
        PlanSession(self.store.journal, plan_id).commit([pushed], time.time())
