"""Carries out `PullRequest`: one pull request for a plan, or one for each of its steps."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from plait.adapters.forges import forge_of, port
from plait.adapters.git.checkout import Checkout
from plait.adapters.git.merge_tree import merge_trees
from plait.adapters.git.rebasing import Onto
from plait.adapters.git.remote import Remote
from plait.adapters.git.repository import Repository
from plait.core.findings.contents import publishable
from plait.core.plan.branches import subtask_branch
from plait.core.plan.stacks import stacked
from plait.core.text import clip
from plait.core.tickets import comments, requests
from plait.core.tickets.effects import Pull
from plait.core.tickets.pull_request import Body, check_note
from plait.runtime import streams
from plait.system.delivered_findings import findings_in, require_consent
from plait.system.delivery import Work, conflicted_files, deliverable, other_commits, title
from plait.system.delivery_checks import DeliveryChecks
from plait.system.publishing import Publisher
from plait.system.record_store import RecordStore
from plait.system.rewritten_history import has_lost_its_start, left_behind
from plait_protocol import events as e
from plait_protocol.commands import PullRequest
from plait_protocol.errors import PlaitError, UsageError
from plait_protocol.fold import PlanFold
from plait_protocol.settings import Forge
from plait_protocol.values import Delta, Finding


class _Place(NamedTuple):
    """Where some work goes: a branch, with its commit and its open pull request, and the work that it last got."""

    branch: str
    head: str | None = None
    pull: Pull | None = None
    since: str | None = None


def pull_request(
    repository: Repository | None,
    store: RecordStore,
    fold: PlanFold,
    request: PullRequest,
    checks: DeliveryChecks,
) -> str:
    """Gives a line with each address. Nothing is pushed until nothing blocks."""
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
        plans = list(filter(store.has_plan, work.history.plans_beneath(commit, *[f"^{fork}"] * bool(fork))))
        reported = [each for each in fold.report.findings if not (request.squash and each.only_in_history)]
        if request.squash:
            at = int(plan.completed_at or 0)  # so that a second try makes the commit that the first one pushed
            commit = repository.commit(
                repository.tree(commit), [fork] if fork else [], work.squash_message(request), at
            )
        fork = fork or repository.commit(repository.git.line("mktree"), [], "Nothing\n", at=1)
        findings = findings_in(repository, reported, fork, commit) + other_commits(plan, Onto(repository, fork, left))
        findings = checks.with_hooks(repository, findings, fork, commit)
        require_consent(request, work.tip, findings, "pushed")
        publisher = Publisher(store, remote, forge, fold.report, checks, fork)
        opener = _Opener(work, request, publisher, target, branch if base else None, findings)
        return (
            opener.each(fold, work.history.head if left else plan.base) if request.each else opener.whole(commit, plans)
        )


class _Opener(NamedTuple):
    work: Work
    request: PullRequest
    publisher: Publisher
    target: Remote
    base: str | None  # None is the forge's default branch
    findings: Sequence[Finding]

    def whole(self, source: str, beneath: Sequence[str]) -> str:
        """`beneath` has the plans whose work `source` brings, newest first."""
        (history, store, plan, _), publisher = self.work, self.publisher
        repository, place = history.repository, self._place(plan.branch or "", [plan.id, *beneath], "")
        if self.request.squash and (checkout := Checkout(repository)).signs_commits():
            source = checkout.signed(source)
        passed = self._passes(source)
        commit = publisher.on_top(place.branch, place.head, source, since=place.since, squash=self.request.squash)
        plans = [
            *(each for each in map(store.outline, reversed(beneath)) if each.id != plan.id and each.subtask_count),
            plan,
        ]
        check = check_note(plan.check_command, commit, passed=passed)
        body = publisher.body("\n\n".join(each.summary for each in plans), check, commit, self.findings)
        return self._publish(place, source, commit, self.base, title(plans[0]), body, "")

    def _passes(self, source: str) -> bool:
        """What is pushed may lack the user's uncommitted edits, or have more than the plan checked."""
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
        """All are built and checked before the first is pushed. One that fails the check alone is a draft."""
        repository, plan, publisher = self.work.history.repository, self.work.plan, self.publisher
        if self.work.tip != plan.commit or not root:
            raise PlaitError(f"{plan.branch} has commits of your own, which no subtask has. Leave --each out.")
        steps, pushes = [each for each in fold.branch.landed if each.paths], []
        built: dict[str | None, tuple[str | None, str, str]] = {None: (self.base, root, root)}  # branch, source, commit
        for step, parent in zip(steps, stacked(steps, fold.graph).values(), strict=True):
            id, (base, beneath, pushed_beneath) = step.step.removeprefix("subtask/"), built[parent]
            _, (before, *_), message = repository.objects.read_commit(step.commit)
            if (merge := merge_trees(repository, beneath, Delta(step.commit, before))).conflicts:
                raise PlaitError(
                    f"{id} cannot stand alone: it conflicts in {conflicted_files(merge)}. Leave --each out."
                )
            source = repository.commit(merge.tree, [pushed_beneath], message, int(step.at))
            passed = not plan.check_command or publisher.checks.check(publisher.fork, source).passed
            place = self._place(subtask_branch(plan.id, id, fold.graph.specs, 1), [plan.id], step.step)
            commit = publisher.on_top(place.branch, place.head, source, since=place.since)
            own = [each for each in self.findings if each.subtask_id in (None, step.subtask_id)]
            summary = next((each.output for each in fold.report.subtasks if each.id == id), "")
            about = replace(publisher, fork=pushed_beneath if parent else publisher.fork)
            body = about.body(summary, check_note(plan.check_command, commit, passed=passed), commit, own)
            body = body if step is steps[-1] else body._replace(closes="")
            built[step.step], subject = (place.branch, source, commit), publishable(message) or id
            pushes.append(partial(self._publish, place, source, commit, base, subject, body, step.step, not passed))
        left = (
            each
            for step, each in _last_pushes(self.work, publisher.remote, [plan.id]).items()
            if step and step not in built
        )
        still_open = [each.url for each in left if _pull_of(publisher.forge, each).state == "open"]
        notes = (f"{url} is still open, though its subtask has left the plan." for url in still_open)
        return "\n".join((*(push() for push in pushes), *notes))

    def _place(self, own_branch: str, plan_ids: Sequence[str], step: str) -> _Place:
        """The branch of the open pull request that has work of these plans, or else `own_branch`."""
        remote, forge = self.publisher.remote, self.publisher.forge
        last = _last_pushes(self.work, remote, plan_ids).get(step)
        if last and (pull := _pull_of(forge, last)).state == "open":
            return _Place(last.branch, remote.fetch(last.branch).get(last.branch), pull, last.source)
        head = remote.fetch(own_branch).get(own_branch)
        found = forge.find_pull(own_branch, self.base or self.target.default_branch()) if head and forge.name else None
        since = last.source if last and last.branch == own_branch else None
        return _Place(own_branch, head, found if found and found.state == "open" else None, since)

    def _publish(
        self,
        place: _Place,
        source: str,
        commit: str,
        base: str | None,
        title: str,
        body: Body,
        step: str,
        draft: bool = False,
    ) -> str:
        publisher = self.publisher
        publisher.remote.push(commit, place.branch)
        owner, targets = (a and a.path.split("/")[-2] for a in (publisher.remote.push_address, self.target.address))
        head = f"{owner}:{place.branch}" if owner and owner != targets else place.branch
        try:
            if place.pull:
                pull = publisher.update(place.pull, body)
            else:
                pull = publisher.open(head, base, title, body, draft=draft or self.request.draft)
        except PlaitError as error:
            raise PlaitError(f"{place.branch} is pushed, but {error}") from error
        publisher.record(place.branch, source, pull, step)
        return pull.url


def _last_pushes(work: Work, remote: Remote, plan_ids: Sequence[str]) -> dict[str, e.PlanPushed]:
    """By step. The step "" is a whole plan."""
    events = (event for id in plan_ids for event in work.store.journal.read(streams.of_subtask(id, None)))
    pushes = (each for each in events if isinstance(each, e.PlanPushed) and each.remote == remote.name)
    return {each.step: each for each in sorted(pushes, key=lambda each: each.seq)}


def _pull_of(forge: port.Forge, push: e.PlanPushed) -> Pull:
    return forge.pull(int(push.url.rpartition("/")[2])) if forge.name else Pull(0, push.url)


def _after_a_merge(work: Work, commit: str, remote: Remote, target: Remote, forge: port.Forge) -> Onto | None:
    """Where the work goes if the forge has merged an earlier plan beneath it, perhaps as a squash."""
    repository, plans = work.history.repository, work.history.plans_beneath(commit)
    last = _last_pushes(work, remote, [id for id in plans if work.store.has_plan(id)]).get("")
    if not (last and repository.is_ancestor(last.source, commit)) or (pull := _pull_of(forge, last)).state != "merged":
        return None
    head = target.fetch(pull.base).get(pull.base)
    if not head or repository.is_ancestor(last.source, head):
        return Onto(repository, head) if head else None
    if (merged := (onto := Onto(repository, head, [last.source])).merge(commit)).conflicts:
        raise PlaitError(
            f"{pull.url} is merged, and this plan conflicts with {pull.base} in {conflicted_files(merged)}. "
            "Pull, and take it with `plait apply`."
        )
    return onto


def _to_push(work: Work, base: str | None) -> tuple[str, list[str]]:
    """The plan branch, rebased if commits beneath it have left the user's history; and those commits.

    `base` is the commit of the branch that the pull request goes to. What that has is no reason to rebase.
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
    if (merged := (onto := Onto(repository, history.head or "", beneath)).merge(tip)).conflicts:
        what = "rests on your uncommitted edits" if work.on_uncommitted else "conflicts with your branch"
        raise PlaitError(f"Plan {plan.id} {what} in {conflicted_files(merged)}. Take it with `plait apply` instead.")
    return onto.rebased(tip), left


def _published_beneath(work: Work, commit: str, remote: Remote, target: str) -> str | None:
    """The newest commit beneath `commit` that is on a branch of the remotes, other than a plan's."""
    git = work.history.repository.git
    heads = "".join(f"^{id}\n" for name, id in remote.heads().items() if not name.startswith(("plan/", "subtask/")))
    walk = ("rev-list", "--ignore-missing", "--first-parent", "--parents", "--stdin", commit, "--not")
    new = git.line(
        *walk,
        *(f"--exclude={target}/{own}/*" for own in ("plan", "subtask")),
        f"--remotes={target}",
        input=heads.encode(),
    ).splitlines()
    return next(iter(new[-1].split()[1:]), None) if new else commit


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
