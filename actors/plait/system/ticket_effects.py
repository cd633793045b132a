"""Carries out the effects of tickets and tasks: on the plans, the repository and the forge."""

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from msgspec import to_builtins
from msgspec.structs import replace

from plait.adapters.forges.port import Forge
from plait.adapters.forges.rest import ForgeError
from plait.adapters.git import authors
from plait.adapters.git.merge_tree import merge_trees
from plait.adapters.git.program import readable
from plait.adapters.git.remote import Remote
from plait.core.configuration import Configuration
from plait.core.plan.commit_messages import commit_message
from plait.core.text import valid_unicode
from plait.core.tickets import effects as fx
from plait.core.tickets.doubts import doubts
from plait.core.tickets.pull_request import Body, check_note
from plait.core.tickets.task import halts_the_run, is_running, why_waiting
from plait.core.wording import blocking
from plait.runtime.logs import logger
from plait.system.control import PlanControl
from plait.system.delivered_findings import findings_in
from plait.system.delivery import title
from plait.system.delivery_checks import DeliveryChecks
from plait.system.intake import Purpose
from plait.system.publishing import BranchMoved, Publisher
from plait_protocol import commands as c
from plait_protocol.errors import PlaitError, UsageError
from plait_protocol.records import Report, TicketRecord
from plait_protocol.values import Delta, Round, SubtaskSpec


class Source(NamedTuple):
    """Where tickets come from."""

    remote: Remote
    forge: Forge
    label: str
    default_branch: str


class Run:
    """What the tickets of one `plait work` share. `follow` gives a plan's report, at the latest after one interval."""

    def __init__(self, control: PlanControl, configuration: Configuration, follow: Callable[[str], Report]) -> None:
        self.control, self.configuration, self.follow = control, configuration, follow
        self.halted = ""  # why no further plan is started
        self.limited_until = 0.0  # by the forge


class TaskEffects:
    def __init__(self, run: Run, record: TicketRecord) -> None:
        self._run, self._record, self._control, self._store = run, record, run.control, run.control.store
        self._has_run = False  # only a plan that this pass started or resumed may halt the run

    def perform(self, effect: fx.Effect) -> fx.Result:
        try:
            return self._perform(effect)
        except ForgeError as error:
            self._run.limited_until = max(self._run.limited_until, error.until or 0)
            return fx.Unavailable(str(error), error.until)
        except (PlaitError, OSError) as error:
            return fx.Unavailable(valid_unicode(str(error)))
        except Exception as error:  # one odd reply of a forge must not end the other tickets' work
            logger().exception("ticket effect failed", effect=type(effect).__name__)
            return fx.Unavailable(f"Plait met a bug of its own: {error!a}")

    def _perform(self, effect: fx.Effect) -> fx.Result:
        run, control = self._run, self._control
        match effect:
            case fx.StartPlan(number) if plan := self._plan_of(number):
                return plan
            case fx.StartPlan() | fx.ResumePlan() if run.halted:
                return fx.Unavailable(run.halted)
            case fx.StartPlan(number, round, base_branch):
                self._has_run = True
                return self._start(number, round, self._purpose(round, base_branch))
            case fx.FollowPlan(plan):
                if not is_running(report := run.follow(plan)):
                    control.runner.release(plan)
                    if self._has_run and halts_the_run(report):
                        run.halted = why_waiting(report)
                return report
            case fx.ResumePlan(plan, answers):
                self._has_run = True
                self._resume(plan, answers)
            case fx.StopPlan(number) if (plan := self._plan_of(number)) and not self._store.journal.ending(plan):
                control.steer(plan, c.Cancel(plan))
                control.runner.wait_until_gone(plan)
        return None

    def _plan_of(self, number: int) -> str | None:
        return self._store.plan_for_message(self._record.conversation_id, f"round-{number}")

    def _purpose(self, round: Round, base_branch: str) -> Purpose:
        return Purpose()

    def _start(self, number: int, round: Round, purpose: Purpose) -> str | fx.Refused:
        submit = c.Submit(round.request, round.plan, self._record.conversation_id, f"round-{number}", round.base)
        try:
            return self._control.submit(submit, self._run.configuration, purpose)
        except UsageError as error:
            return fx.Refused(valid_unicode(str(error)))

    def _resume(self, plan: str, answers: tuple[tuple[str, str], ...]) -> None:
        """Resumes with this run's flags. The plan's cost limit becomes what it has spent, plus this run's limit."""
        for question, text in answers:
            self._control.steer(plan, c.Answer(question, text[: c.MAX_TEXT]))
        configuration, spent = self._run.configuration, self._store.fold(plan).report.tokens.cost or 0.0
        settings, cap = configuration.settings, configuration.settings.max_cost
        flags = {name: to_builtins(getattr(settings, name)) for name in configuration.flags}
        resume = c.Resume(plan, settings=flags | {"max_cost": None if cap is None else cap + spent})
        self._control.steer(plan, resume, configuration)


class TicketEffects(TaskEffects):
    def __init__(self, run: Run, record: TicketRecord, source: Source) -> None:
        super().__init__(run, record)
        self._remote, self._forge, self._label, self._default_branch = source
        self._repository = source.remote.repository
        self._pushed: tuple[Publisher, fx.Push, str, Body] | None = None

    def _perform(self, effect: fx.Effect) -> fx.Result:
        match effect:
            case fx.ReadTicket():
                return self._read(effect)
            case fx.LookUp():
                return self._look_up(effect)
            case fx.Push():
                return self._push(effect)
            case fx.DescribePush(_, pull):
                return self._describe(pull)
            case fx.PostComment(number, text, reply_to):
                self._forge.comment(number, text, reply_to)
                return None
        return super()._perform(effect)

    def _purpose(self, round: Round, base_branch: str) -> Purpose:
        merges = {base_branch: round.merged} if round.merged else {}
        return Purpose(self._remote.ref(base_branch), self._record.url, merges, self._record.branch, continues=True)

    def _read(self, effect: fx.ReadTicket) -> fx.Seen:
        forge, branch = self._forge, effect.branch
        try:
            issue = forge.issue(effect.number, self._label)
        except ForgeError as error:
            if error.status not in (301, 404, 410):  # it was moved or deleted
                raise
            issue = fx.Issue(effect.number, "", "", "", is_open=False)
        pull = forge.pull(effect.pull) if effect.pull else forge.find_pull(branch, self._default_branch)
        base_branch = pull.base if pull and pull.state == "open" else self._default_branch
        if base_branch not in (heads := self._remote.fetch(base_branch, branch)):
            raise PlaitError(f"{self._remote.name} no longer has the branch {base_branch}.")
        seen = fx.Seen(issue, heads[base_branch], base_branch, head := heads.get(branch), pull)
        if not (pull and pull.state == "open" and head):
            return replace(seen, reviews=forge.reviews(pull.number)) if pull and pull.state == "closed" else seen
        red = tuple(forge.red(head))
        on_base = tuple(each.name for each in forge.red(seen.base)) if red else ()
        conflicts = bool(merge_trees(self._repository, head, Delta(seen.base)).conflicts)
        return replace(seen, reviews=forge.reviews(pull.number), red=red, red_on_base=on_base, conflicts=conflicts)

    def _look_up(self, effect: fx.LookUp) -> fx.LookedUp:
        repository, base = self._repository, effect.base
        specs: dict[authors.Author | None, SubtaskSpec] = {}
        for plan, id in authors.authors(repository, f"{base}..{effect.head}", "--"):
            if self._store.has_plan(plan) and (spec := self._store.fold(plan).graph.specs.get(id)) and spec.needs_model:
                specs[plan, id] = spec
        found = {"": next(iter(specs.values()))} if len({spec.id for spec in specs.values()}) == 1 else {}
        for comment in (each for each in effect.comments if each.path):
            commit = (comment.commit and repository.resolve(comment.commit)) or effect.head
            with suppress(KeyError):
                found[comment.id] = specs[authors.author_of(repository, base, commit, comment.path, comment.line)]
        return fx.LookedUp(found, tuple(replace(each, log=self._forge.log_end(each)) for each in effect.red))

    def _push(self, effect: fx.Push) -> fx.Held | fx.Overtaken | fx.Pushed:
        repository, fold = self._repository, self._store.fold(effect.plan)
        plan, heads = fold.report.plan, self._remote.fetch(effect.base_branch, effect.branch)
        head, source = heads.get(effect.branch), plan.commit or ""
        fork = repository.merge_base(heads[effect.base_branch], source) or plan.base or ""
        since = (head and repository.merge_base(head, source)) or fork
        findings = findings_in(repository, fold.report.findings, fork, source)
        if any(each.only_in_history for each in blocking.blocking(findings)):  # a squash leaves those commits out
            message = commit_message(title(plan), "", plan=plan.id, squashed=source)
            parents = repository.independent({since, fork})
            source = repository.commit(repository.tree(source), parents, message, int(plan.completed_at or 0))
            findings = findings_in(repository, [f for f in findings if not f.only_in_history], fork, source)
        checks = DeliveryChecks(self._control.runner, fold, self._run.configuration, lambda plan: None)
        findings = checks.with_hooks(repository, findings, fork, source)
        new = set(repository.changed_paths(since, source))
        unpushed = {readable(c.path): str(c.new) for c in repository.changes(fork, source) if c.path in new}
        found = doubts(findings, unpushed, lambda path: repository.diff(fork, source, [path]))
        if held := tuple(doubt for doubt in found if doubt.key not in effect.agreed):
            return fx.Held(held)
        publisher = Publisher(self._store, self._remote, self._forge, fold.report, checks, fork)
        try:
            commit = publisher.on_top(effect.branch, head, source)
        except BranchMoved:
            return fx.Overtaken()
        self._remote.push(commit, effect.branch)
        body = publisher.body(plan.summary, check_note(plan.check_command, commit), commit, findings)
        self._pushed = publisher, effect, source, body
        return fx.Pushed(commit)

    def _describe(self, pull: fx.Pull | None) -> fx.Pull:
        assert self._pushed
        publisher, push, source, body = self._pushed
        if pull:
            publisher.update(pull, body._replace(summary=""))
        else:
            pull = publisher.open(push.branch, push.base_branch, title(publisher.report.plan), body)
        publisher.record(push.branch, source, pull)
        return pull
