"""Takes one ticket to a pull request, and looks after that pull request.

Each pass reads the forge, and compares it with the ticket's events. What is still to do becomes a *round*: one plan,
whose checked result is pushed on top of the ticket's branch. The first round does what the ticket asks. Later ones act
on comments and red statuses, or merge a base that has moved into conflict.

Nothing is done twice, though a kill may fall between an effect and its event. A plan is found again by its round's
number, a pull request by its branch, and a comment by the key that it carries. So a new journal finds those too.

Only people who can write to the repository give orders. `_orders` is the only way from a comment into a plan, and
`_take` the only way from the ticket's own text.
"""

from collections.abc import Iterable
from itertools import dropwhile

from plait.core.tickets import comments, requests
from plait.core.tickets import effects as fx
from plait.core.tickets.task import Rounds, Step, failure, is_running, short_id
from plait.core.wording import states
from plait_protocol import events as e
from plait_protocol.records import Report
from plait_protocol.values import Comment, Round, TicketStatus

MAX_UNASKED = 3  # rounds in a row that no maintainer asked for
MAX_ROUNDS = 20  # since the label was put on


class Ticket(Rounds):
    def __init__(self, id: str, events: Iterable[e.Event]) -> None:
        self.taken: e.TicketTaken | None = None
        self.pull: int | None = None
        self.branches = 0  # how many the ticket has had: it gets a new one if it is labelled again after a pull request
        self.outbox: dict[str, e.CommentQueued] = {}
        self.said: set[str] = set()  # the key of each comment that was ever queued
        self.heard_comments: set[str] = set()
        self.rounds_since_label = self.unasked_rounds = 0  # see `MAX_ROUNDS` and `MAX_UNASKED`
        self.failed: tuple[Round, str] | None = None  # the last round, with why it failed
        self.tried_statuses: set[tuple[str, str]] = set()  # each commit and red status that a round has acted on
        self.unpushed = ""  # the commit of finished work that the next round builds on
        self.held: tuple[str, ...] = ()  # the keys of the doubts that keep the round's work from being pushed
        self.agreed: set[str] = set()  # the keys of the doubts that a maintainer has overruled
        self.seen: fx.Seen | None = None
        self._pushed: fx.Pushed | None = None
        super().__init__(id, events)

    def apply(self, event: e.Event) -> None:
        match event:
            case e.TicketTaken(branch=branch):
                if branch != self.record.branch:
                    self.branches, self.pull, self.unpushed = self.branches + 1, None, ""
                self.taken, self.failed, self.tried_statuses, self.seen = event, None, set(), None
                self.rounds_since_label = self.unasked_rounds = 0
            case e.RoundStarted(round):
                self.rounds_since_label += 1
                self.unasked_rounds = 0 if round.comments or round.kind == "ticket" else self.unasked_rounds + 1
            case e.PushHeld(doubts):
                self.held = doubts
            case e.CommentsHeard(ids, agree):
                self.heard_comments.update(ids)
                if agree:
                    self.agreed, self.held = {*self.agreed, *self.held}, ()
            case e.PullRequestFound(number):
                self.pull = number
            case e.RoundEnded(outcome, unpushed, detail) if self.round:
                round = self.round
                self.failed = (round, detail) if outcome == "failed" else None
                self.unpushed, self.held, self.seen, self._pushed = unpushed, (), None, None
                if outcome == "done":
                    self.heard_comments.update(comment.id for comment, _ in round.comments)
                    self.tried_statuses.update((round.base, name) for name in round.statuses)
            case e.CommentQueued(key):
                self.outbox[key] = event
                self.said.add(key)
            case e.CommentPosted(key):
                del self.outbox[key]
        super().apply(event)

    def _advance(self) -> Step:
        if (seen := self.seen) is None:
            return fx.ReadTicket(self.record.number or 0, self.record.branch or self._next_branch, self.pull)
        if stopped := self._stop(seen):
            return fx.StopPlan(self.rounds) if self.round else self._status(*stopped)
        if queued := self._next_comment(seen):
            if queued.key in comments.own_keys(_all_comments(seen)):
                return [e.CommentPosted(queued.key, ticket=self.id)]
            return fx.PostComment(queued.number, comments.signed(queued.key, queued.text), queued.reply_to)
        assert seen.issue.label
        if not self.round and (not self.taken or self.taken.order != seen.issue.label.id or _starts_afresh(seen)):
            return self._take(seen, seen.issue.label)
        if seen.pull and self.pull is None:
            return self._adopt(seen, seen.pull)
        return self._carry_on(seen, self.round) if self.round else self._next_round(seen)

    def heard(self, effect: fx.Effect, result: fx.Result) -> list[e.Event]:
        events, seen = super().heard(effect, result), self.seen
        match effect, result:
            case _, fx.Unavailable():
                pass
            case _, fx.Seen():
                self.seen = result
            case fx.LookUp(orders), fx.LookedUp() if seen and seen.head:
                round = requests.feedback(self.record, self.unpushed or seen.head, orders, result)
                events.append(e.RoundStarted(round, ticket=self.id))
            case _, fx.Refused(why):
                events += self._fail("no plan could be started", why)
            case fx.FollowPlan(), Report():
                self.seen = None if is_running(result) or self.record.status in ("working", "waiting") else seen
            case fx.StopPlan(), _:
                events.append(e.RoundEnded("abandoned", self.unpushed, ticket=self.id))
            case fx.ResumePlan(replies=replies), _ if replies:
                events.append(e.CommentsHeard(replies, ticket=self.id))
            case _, fx.Held(doubts):
                keys = tuple(each.key for each in doubts)
                events += [e.PushHeld(keys, ticket=self.id), *self._say(self._held_key(keys), comments.held(doubts))]
            case _, fx.Overtaken():
                events.append(e.RoundEnded("abandoned", ticket=self.id))
            case _, fx.Pushed():
                self._pushed = result
            case _, fx.Pull(number, url):
                if not self.pull:
                    events.append(e.PullRequestFound(number, url, ticket=self.id))
                events += self._finish(number)
            case fx.PostComment(), _ if seen and (queued := self._next_comment(seen)):
                events.append(e.CommentPosted(queued.key, ticket=self.id))
        return events

    def _next_comment(self, seen: fx.Seen) -> e.CommentQueued | None:
        """Nothing more is said on a pull request that has ended."""
        places = seen.issue.number, seen.pull.number if seen.pull and seen.pull.state == "open" else None
        return next((each for each in self.outbox.values() if each.number in places), None)

    # Whether there is work

    def _stop(self, seen: fx.Seen) -> tuple[TicketStatus, str] | None:
        issue, pull = seen.issue, seen.pull
        if pull and pull.state != "open" and (self.round or not _starts_afresh(seen)):
            return ("merged", "") if pull.state == "merged" else ("closed", "its pull request was closed")
        if not issue.is_open:
            return "closed", "the ticket was closed"
        if not issue.label:
            return "closed", "its label was taken off"
        return None if issue.label.by_writer else ("ignored", "whoever labelled it cannot write to the repository")

    def _take(self, seen: fx.Seen, label: fx.Labelling) -> list[e.Event]:
        if seen.issue.edited_at is not None and seen.issue.edited_at >= label.at:
            said = self._say(f"edited-{label.id}", comments.EDITED, seen.issue.number)
            return said or self._status("needs_you", "it was edited after it was labelled")
        if self.taken and not _starts_afresh(seen):
            branch, objections = self.record.branch, self.taken.objections
        else:
            closed = seen.reviews if seen.pull and seen.pull.state == "closed" else ()
            branch, objections = self._next_branch, tuple(each for each in self._orders(seen) if each in closed)
        return [e.TicketTaken(seen.issue.text, label.id, branch, objections, ticket=self.id)]

    @property
    def _next_branch(self) -> str:
        first = f"plait/{self.record.number}"
        return f"{first}-{self.branches + 1}" if self.branches else first

    def _adopt(self, seen: fx.Seen, pull: fx.Pull) -> list[e.Event]:
        """Takes over a pull request. If no round of this journal made it, the comments before it count as acted on."""
        earlier = tuple(each.id for each in seen.issue.comments if each.at <= pull.opened_at and not self.rounds)
        return [e.PullRequestFound(pull.number, pull.url, ticket=self.id), e.CommentsHeard(earlier, ticket=self.id)]

    def _orders(self, seen: fx.Seen) -> list[Comment]:
        """The maintainers' comments that nothing has acted on yet."""
        everything = _all_comments(seen)
        own = comments.own_keys(everything)
        return [
            each
            for each in filter(comments.is_order, everything)
            if each.id not in self.heard_comments and comments.answer_key(each) not in own
        ]

    def _next_round(self, seen: fx.Seen) -> Step:
        assert self.taken
        orders, (failed, why) = self._orders(seen), self.failed or (None, "")
        if seen.pull and not failed:
            orders = [each for each in orders if not comments.praises(each)]
        tried = {comment.id for comment, _ in failed.comments} if failed else set()
        new = [each for each in orders if each.id not in tried]
        own_red = [each for each in seen.red if each.name not in seen.red_on_base]
        red = [each for each in own_red if (seen.head, each.name) not in self.tried_statuses]
        if failed and not new and (failed.comments or failed.kind == "ticket" or failed.base == seen.head):
            return self._status("needs_you", why)
        if seen.pull and not (orders or red or seen.conflicts):
            still_red = ", ".join(each.name for each in own_red)
            return self._status("needs_you", f"red: {still_red}") if own_red else self._status("ready")
        if self.rounds_since_label >= MAX_ROUNDS or (not orders and self.unasked_rounds >= MAX_UNASKED):
            text = comments.TOO_MANY_ROUNDS if self.rounds_since_label >= MAX_ROUNDS else comments.TOO_MANY_TRIES
            return self._say(f"bound-{seen.head}-{self.rounds}", text) or self._status("needs_you", "too many rounds")
        text = seen.issue.text if seen.issue.edited_at is None else self.taken.request
        if not (seen.pull and seen.head):
            round = requests.first(text, self.unpushed or seen.base, orders, self.taken.objections)
        elif seen.conflicts and (not orders or (failed and failed.kind == "merge" and not any(c.path for c in orders))):
            round = requests.merge(text, seen, seen.head, orders)
        else:
            return fx.LookUp(tuple(orders), tuple(red), seen.head, seen.base)
        return [e.RoundStarted(round, ticket=self.id)]

    # A round

    def _carry_on(self, seen: fx.Seen, round: Round) -> Step:
        if not isinstance(report := self._run_plan(round, seen.base_branch), Report):
            return report
        if not report.ended:
            return self._ask(seen, report)
        has_work = bool(report.plan.branch and report.plan.commit != report.plan.base)
        if why := failure(report, needs_change=round.kind == "ticket" and not self.unpushed):
            kept = report.plan.commit if has_work and report.plan.status == "done" else None
            return self._fail(why, comments.account(report), kept)
        if self.held:
            return self._await_agreement(seen, report)
        if not (has_work or self.unpushed):
            return self._finish(self.pull or seen.issue.number)
        if not self._pushed:
            return fx.Push(self.plan, self.record.branch, seen.base_branch, frozenset(self.agreed))
        return fx.DescribePush(self.plan, seen.pull)

    def _ask(self, seen: fx.Seen, report: Report) -> Step:
        questions = states.open_questions(report)
        if said := self._say(self._question_key, comments.asked(questions)):
            return said
        if replies := self._replies(seen):
            answer = "\n\n".join(each.text for each in replies)
            answers = tuple((question.id, answer) for question in questions)
            return fx.ResumePlan(self.plan, answers, tuple(each.id for each in replies))
        return self._status("needs_you", f"it asks: {questions[0].text}")

    def _await_agreement(self, seen: fx.Seen, report: Report) -> list[e.Event]:
        """A plain yes lets the held work be pushed. Any other reply starts a round that builds on that work."""
        if not (replies := self._replies(seen)):
            return self._status("needs_you", "its work is not pushed until a maintainer agrees")
        if comments.agrees(replies[-1]):
            agreeing = tuple(each.id for each in replies if comments.agrees(each))
            return [e.CommentsHeard(agreeing, agree=True, ticket=self.id)]
        return [e.RoundEnded("abandoned", report.plan.commit or "", ticket=self.id)]

    def _replies(self, seen: fx.Seen) -> list[Comment]:
        """The orders that follow the comment in which the round asked for something."""
        key, orders = self._held_key(self.held) if self.held else self._question_key, self._orders(seen)
        later = dropwhile(lambda each: comments.key_of(each) != key, _all_comments(seen))
        return [each for each in later if each in orders]

    @property
    def _question_key(self) -> str:
        assert self.report
        return f"question-{states.open_questions(self.report)[0].id}"

    def _held_key(self, doubts: tuple[str, ...]) -> str:
        return f"held-{self.plan}-{short_id(' '.join(doubts))}"

    def _fail(self, why: str, account: str, kept: str | None = None) -> list[e.Event]:
        assert self.round
        said = self._say(f"failed-{self.plan or self.rounds}", comments.failed(self.round, why, account))
        return [*said, e.RoundEnded("failed", kept or self.unpushed, why, ticket=self.id)]

    def _finish(self, number: int) -> list[e.Event]:
        assert self.round and self.report
        answers = comments.answers(self.round, self.report, self._pushed.commit if self._pushed else None)
        said = (self._say(key, text, to.number if to else number, to) for key, text, to in answers)
        return [*(event for events in said for event in events), e.RoundEnded("done", ticket=self.id)]

    def _say(self, key: str, text: str, number: int = 0, reply_to: Comment | None = None) -> list[e.Event]:
        where = number or self.pull or self.record.number or 0
        return [] if key in self.said else [e.CommentQueued(key, where, text, reply_to, ticket=self.id)]


def _all_comments(seen: fx.Seen) -> list[Comment]:
    return sorted((*seen.issue.comments, *seen.reviews), key=lambda comment: comment.at)


def _starts_afresh(seen: fx.Seen) -> bool:
    """Whether the ticket was labelled again after its pull request had ended."""
    pull, label = seen.pull, seen.issue.label
    return bool(pull and pull.state != "open" and label and label.at > pull.closed_at)
