"""Carries out `PullRequest`: one pull request for a plan, or one for each of its steps."""

from collections.abc import Collection, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from plait.adapters.forges import forge_of
from plait.adapters.forges.port import Forge
from plait.adapters.git.checkout import Checkout
from plait.adapters.git.merge_tree import merge_trees
from plait.adapters.git.rebasing import Onto
from plait.adapters.git.remote import Remote, RemoteAddress
from plait.adapters.git.repository import Repository
from plait.core.findings.contents import publishable
from plait.core.plan.branches import subtask_branch
from plait.core.plan.stacks import stacked
from plait.core.text import clip
from plait.core.tickets.effects import Pull
from plait.core.tickets.pull_request import Body, check_note
from plait.runtime import streams
from plait.system.delivered_findings import findings_in, reported_findings, require_consent
from plait.system.delivery import PlanWork, conflicted_files, deliverable, other_commits, title
from plait.system.delivery_checks import DeliveryChecks
from plait.system.publishing import Publisher
from plait.system.record_store import RecordStore
from plait.system.rewritten_history import has_lost_its_start, left_behind
from plait.system.upstream import target_remote
from plait_protocol import events as e
from plait_protocol.commands import PullRequest
from plait_protocol.errors import PlaitError, UsageError
from plait_protocol.fold import PlanFold
from plait_protocol.values import Delta, Finding


class _Destination(NamedTuple):
    """The remote branch that some work is pushed to."""

    branch: str
    head: str | None  # None if the branch does not exist yet
    pull: Pull | None  # its open pull request
    since: str | None  # the commit whose work the branch last got


class _Stacked(NamedTuple):
    """One step's pull request, as the steps above it build on it."""

    branch: str | None
    source: str  # the step's work alone
    pushed: str  # that work on top of whatever the branch has already


def pull_request(
    repository: Repository | None,
    store: RecordStore,
    fold: PlanFold,
    request: PullRequest,
    checks: DeliveryChecks,
) -> str:
    """Returns each pull request's address, one a line. If a finding blocks the work, nothing is pushed."""
    if request.each and request.squash:
        raise UsageError("With --each, every subtask is one commit already. Leave --squash out.")
    work = deliverable(repository, store, fold.report, unchecked=False)
    repository, plan = work.history.repository, work.plan
    checkout, remote = Checkout(repository), Remote(repository, request.remote)
    target, branch = target_remote(repository, remote.name), checkout.branch()
    base = repository.resolve(f"refs/remotes/{target.name}/{branch}") if branch and branch != plan.branch else None
    commit, left = _to_push(work, base)
    with closing(forge_of(target, checks.configuration.settings.forges)) as forge:
        if not request.each and (onto := _after_a_merge(work, commit, remote, target, forge)):
            commit, base = onto.rebased(commit), onto.head
        fork = (base and repository.merge_base(base, commit)) or _published_beneath(work, commit, remote, target.name)
        unpublished = (commit, f"^{fork}") if fork else (commit,)
        plans = list(filter(store.has_plan, work.history.plans_beneath(*unpublished)))
        reported = reported_findings(fold.report, squash=request.squash)
        if request.squash:
            at = int(plan.completed_at or 0)  # so that a second try makes the commit that the first one pushed
            parents = [fork] if fork else []
            commit = repository.commit(repository.tree(commit), parents, work.squash_message(request), at)
        fork = fork or repository.commit(repository.git.line("mktree"), [], "Nothing\n", at=1)
        findings = findings_in(repository, reported, fork, commit) + other_commits(plan, Onto(repository, fork, left))
        findings = checks.with_hooks(repository, findings, fork, commit)
        require_consent(request, work.tip, findings, "pushed")
        publisher = Publisher(store, remote, forge, fold.report, checks, fork)
        opener = _Opener(work, request, publisher, target, branch if base else None, findings)
        if request.each:
            return opener.each(fold, work.history.head if left else plan.base)
        return opener.whole(commit, plans)


class _Opener(NamedTuple):
    work: PlanWork
    request: PullRequest
    publisher: Publisher
    target: Remote
    base: str | None  # None is the forge's default branch
    findings: Sequence[Finding]

    def whole(self, source: str, beneath: Sequence[str]) -> str:
        """`beneath` has the plans whose work `source` brings, newest first."""
        repository, plan, publisher = self.work.history.repository, self.work.plan, self.publisher
        to, squash = self._destination(plan.branch or "", [plan.id, *beneath], ""), self.request.squash
        if not to.head and repository.tree(source) == repository.tree(publisher.fork):
            raise PlaitError(f"Plan {plan.id} has no change to push.")
        if squash and (checkout := Checkout(repository)).signs_commits():
            source = checkout.signed(source)
        passed = self._passes(source)
        commit = publisher.on_top(to.branch, to.head, source, since=to.since, squash=squash)
        if squash and commit == to.head and repository.is_ancestor(self.work.tip, commit):
            raise PlaitError(
                f"The plan's commits are on {to.branch} at {publisher.remote.name} already, and Plait never rewrites a "
                "pushed branch. Squash them when you merge the pull request."
            )
        earlier = (self.work.store.outline(id) for id in reversed(beneath) if id != plan.id)
        plans = [*(each for each in earlier if each.subtask_count), plan]
        check = check_note(plan.check_command, commit, passed=passed)
        body = publisher.body("\n\n".join(each.summary for each in plans), check, commit, self.findings)
        return self._publish(to, source, commit, self.base, title(plans[0]), body, "")

    def _passes(self, source: str) -> bool:
        """Runs the check again if `source` has other files than the plan checked. Only a draft may fail it."""
        repository, plan, publisher = self.work.history.repository, self.work.plan, self.publisher
        if not plan.check_command or repository.tree(source) == repository.tree(plan.commit or source):
            return True
        if not (checked := publisher.checks.check(publisher.fork, source)).passed and not self.request.draft:
            what = "Without your uncommitted edits" if self.work.on_uncommitted else "On what would be pushed"
            raise PlaitError(
                f"{what}, the check fails, so nothing was pushed:\n{clip(checked.output, 3000)}\n"
                f"Fix that, or push it anyway with `plait pr {plan.id} --draft`."
            )
        return checked.passed

    def each(self, fold: PlanFold, root: str | None) -> str:
        """Builds and checks every step before it pushes the first. A step that fails the check alone is a draft."""
        repository, plan, publisher = self.work.history.repository, self.work.plan, self.publisher
        if self.work.tip != plan.commit or not root:
            raise PlaitError(f"{plan.branch} has commits of your own, which no subtask has. Leave --each out.")
        steps, pushes = [each for each in fold.branch.landed if each.paths], []
        if not steps:
            raise PlaitError(f"No subtask of plan {plan.id} has a change to push.")
        built: dict[str | None, _Stacked] = {None: _Stacked(self.base, root, root)}
        for step, parent in zip(steps, stacked(steps, fold.graph).values(), strict=True):
            id, below = step.step.removeprefix("subtask/"), built[parent]
            landed = repository.objects.read_commit(step.commit)
            if (merge := merge_trees(repository, below.source, Delta(step.commit, landed.parents[0]))).conflicts:
                raise PlaitError(
                    f"{id} cannot stand alone: it conflicts in {conflicted_files(merge)}. Leave --each out."
                )
            source = repository.commit(merge.tree, [below.pushed], landed.message, int(step.at))
            passed = not plan.check_command or publisher.checks.check(publisher.fork, source).passed
            to = self._destination(subtask_branch(plan.id, id, fold.graph.specs, 1), [plan.id], step.step)
            commit = publisher.on_top(to.branch, to.head, source, since=to.since)
            built[step.step] = _Stacked(to.branch, source, commit)

            findings = [each for each in self.findings if each.subtask_id in (None, step.subtask_id)]
            summary = next((each.output for each in fold.report.subtasks if each.id == id), "")
            of_step = replace(publisher, fork=below.pushed) if parent else publisher
            body = of_step.body(summary, check_note(plan.check_command, commit, passed=passed), commit, findings)
            if step is not steps[-1]:  # only the last pull request closes the ticket
                body = body._replace(closes="")
            subject = publishable(landed.message) or id
            pushes.append(
                partial(self._publish, to, source, commit, below.branch, subject, body, step.step, draft=not passed)
            )
        notes = self._notes_on_outdated(built.keys())
        return "\n".join([*(push() for push in pushes), *notes])

    def _notes_on_outdated(self, steps: Collection[str | None]) -> list[str]:
        """Names each pull request that is still open for a step that is no longer among the plan's `steps`."""
        pushed = _last_pushes(self.work, self.publisher.remote, [self.work.plan.id])
        return [
            f"{push.url} is still open, though its subtask has left the plan."
            for step, push in pushed.items()
            if step and step not in steps and _pull_of(self.publisher.forge, push).state == "open"
        ]

    def _destination(self, own_branch: str, plan_ids: Sequence[str], step: str) -> _Destination:
        """The branch of the open pull request that has work of these plans, or else `own_branch`."""
        remote, forge = self.publisher.remote, self.publisher.forge
        last = _last_pushes(self.work, remote, plan_ids).get(step)
        if last and (pull := _pull_of(forge, last)).state == "open":
            return _Destination(last.branch, remote.fetch(last.branch).get(last.branch), pull, last.source)
        head = remote.fetch(own_branch).get(own_branch)
        found = forge.find_pull(own_branch, self.base or self.target.default_branch()) if head and forge.name else None
        since = last.source if last and last.branch == own_branch else None
        return _Destination(own_branch, head, found if found and found.state == "open" else None, since)

    def _publish(
        self,
        destination: _Destination,
        source: str,
        commit: str,
        base: str | None,
        title: str,
        body: Body,
        step: str,
        *,
        draft: bool = False,
    ) -> str:
        publisher = self.publisher
        publisher.remote.push(commit, destination.branch)
        owner, head = _owner(publisher.remote.push_address), destination.branch
        if owner and owner != _owner(self.target.address):  # the branch is in a fork
            head = f"{owner}:{head}"
        try:
            if destination.pull:
                pull = publisher.update(destination.pull, body)
            else:
                pull = publisher.open(head, base, title, body, draft=draft or self.request.draft)
        except PlaitError as error:
            raise PlaitError(f"{destination.branch} is pushed, but {error}") from error
        publisher.record(destination.branch, source, pull, step)
        return pull.url


def _owner(address: RemoteAddress | None) -> str | None:
    return address.path.split("/")[-2] if address else None


def _last_pushes(work: PlanWork, remote: Remote, plan_ids: Sequence[str]) -> dict[str, e.PlanPushed]:
    """The last push of each step of these plans to `remote`. The step "" stands for a whole plan."""
    events = (event for id in plan_ids for event in work.store.journal.read(streams.of_subtask(id, None)))
    pushes = (each for each in events if isinstance(each, e.PlanPushed) and each.remote == remote.name)
    return {each.step: each for each in sorted(pushes, key=lambda each: each.seq)}


def _pull_of(forge: Forge, push: e.PlanPushed) -> Pull:
    return forge.pull(int(push.url.rpartition("/")[2])) if forge.name else Pull(0, push.url)


def _after_a_merge(work: PlanWork, commit: str, remote: Remote, target: Remote, forge: Forge) -> Onto | None:
    """Where the work goes if the forge has merged an earlier plan beneath it, perhaps as a squash."""
    repository, plans = work.history.repository, work.history.plans_beneath(commit)
    last = _last_pushes(work, remote, [id for id in plans if work.store.has_plan(id)]).get("")
    if not (last and repository.is_ancestor(last.source, commit)):
        return None
    pull = _pull_of(forge, last)
    if pull.state != "merged" or not (head := target.fetch(pull.base).get(pull.base)):
        return None
    if repository.is_ancestor(last.source, head):
        return Onto(repository, head)
    onto = Onto(repository, head, [last.source])
    if (merged := onto.merge(commit)).conflicts:
        raise PlaitError(
            f"{pull.url} is merged, and this plan conflicts with {pull.base} in {conflicted_files(merged)}. "
            "Pull, and take it with `plait apply`."
        )
    return onto


def _to_push(work: PlanWork, base: str | None) -> tuple[str, list[str]]:
    """The commit to push, and the commits that were rebased away because they have left the user's history.

    `base` is the commit of the branch that the pull request goes to. A commit that `base` has is no reason to rebase.
    """
    history, store, plan, tip = work
    repository = history.repository
    if history.is_on_own_branch or history.head == tip:
        if work.on_uncommitted or has_lost_its_start(history, store, plan):
            raise PlaitError(
                f"Plan {plan.id} forked from commits that none of your branches has any longer. Switch to the branch "
                f"that it is meant for, then run `plait pr {plan.id}`."
            )
        return tip, []
    beneath = left_behind(history, store, plan, plan.base or tip) if history.head else []
    if not (left := [commit for commit in beneath if not (base and repository.is_ancestor(commit, base))]):
        return tip, []
    onto = Onto(repository, history.head or "", beneath)
    if (merged := onto.merge(tip)).conflicts:
        raise PlaitError(f"Plan {plan.id} {work.describe_conflict(merged)}. Take it with `plait apply` instead.")
    return onto.rebased(tip), left


def _published_beneath(work: PlanWork, commit: str, remote: Remote, target: str) -> str | None:
    """The newest commit beneath `commit` that is on a branch of the remotes, other than a plan's."""
    git = work.history.repository.git
    heads = "".join(f"^{id}\n" for name, id in remote.heads().items() if not name.startswith(("plan/", "subtask/")))
    walk = ("rev-list", "--ignore-missing", "--first-parent", "--parents", "--stdin", commit, "--not")
    published = f"--exclude={target}/plan/*", f"--exclude={target}/subtask/*", f"--remotes={target}"
    if not (unpublished := git.line(*walk, *published, input=heads.encode()).splitlines()):
        return commit
    _oldest, *parents = unpublished[-1].split()
    return parents[0] if parents else None
