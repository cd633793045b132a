"""Plays the real rules of `plait work` on one ticket, with kills, outages and people. A seed fixes the whole story."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from random import Random

from plait.core.tickets import comments
from plait.core.tickets import effects as fx
from plait.core.tickets.ticket import MAX_ROUNDS, MAX_UNASKED, Ticket
from plait.runtime import streams, ticket_pass
from plait.simulation.fake_forge import NUMBER, FakeForge
from plait.simulation.fake_runtime import Killed, MemoryLog
from plait.simulation.violation import require
from plait_protocol import events as e

TOKEN = "ticket-"  # and then the seed
_ID, _MAX_STEPS = "the ticket", 2000


class TicketStory(MemoryLog):
    def __init__(self, seed: int) -> None:
        super().__init__(lambda event: self.timeline.append(repr(event).partition(", seq=")[0][:300]))
        self._random, self._is_calm, self._steps = Random(seed), True, 0
        self.forge, self.timeline = FakeForge(self._random), list[str]()

    def play(self) -> str | None:
        """Gives the violation, if there is one."""
        try:
            ticket_pass.record(self, _ID, [e.TicketFound("", NUMBER, ticket=_ID)], 0)
            self._is_calm = False
            for _ in range(self._random.randrange(1, 14)):
                self._people_act(0.7)
                self._take_pass()
            self._is_calm = True
            self._audit()
        except AssertionError as violation:
            return str(violation) or repr(violation)
        return None

    def append(self, events: Sequence[e.Event], then: Callable[[list[e.Event]], None] | None = None) -> list[e.Event]:
        self._step()
        return super().append(events, then)

    def _take_pass(self) -> Ticket:
        self.timeline.append("A PASS")
        ticket, self._steps = Ticket(_ID, self.read(streams.of_ticket(_ID))), 0
        with suppress(Killed):
            ticket_pass.take_pass(ticket, self, self._perform, lambda: self.forge.now, lambda: False)
        self.forge.kill()  # the process has ended, one way or another
        return ticket

    def _perform(self, effect: fx.Effect) -> fx.Result:
        self._step()
        if self._by_chance(0.02):
            return fx.Unavailable("The forge is down.")
        self.timeline.append(f"  {repr(effect)[:200]}")
        result = self.forge.perform(effect)
        return fx.Unavailable("The reply was lost.") if self._by_chance(0.02) else result

    def _step(self) -> None:
        self._steps += 1
        require(self._steps < _MAX_STEPS, "a pass comes to an end")
        self._people_act(0.04)
        if self._by_chance(0.02):
            self.timeline.append("KILLED")
            raise Killed

    def _people_act(self, chance: float) -> None:
        while self._by_chance(chance):
            self.timeline.append(self.forge.someone_acts().upper())

    def _by_chance(self, chance: float) -> bool:
        return not self._is_calm and self._random.random() < chance

    def _audit(self) -> None:
        forge, plans = self.forge, len(self.forge.plans)
        for _ in range(MAX_ROUNDS):
            if (status := self._take_pass().record.status) != "waiting":
                break
        require(len(forge.plans) - plans <= MAX_UNASKED + 3, "rounds that nobody asked for are bounded")
        before = len(forge.plans), len(forge.comments), len(self.events)
        ticket = self._take_pass()
        require(
            before == (len(forge.plans), len(forge.comments), len(self.events)), "with nothing new, nothing is done"
        )
        issue, own = forge.issue, comments.own_keys(forge.comments)
        if not (issue.is_open and issue.label and issue.label.by_writer) or status in ("merged", "closed"):
            require(not any(plan.is_unfinished for plan in forge.plans.values()), "a closed ticket stops its work")
        elif status == "needs_you":
            require(
                own and all(each.number not in (NUMBER, ticket.pull) for each in ticket.outbox.values()),
                "a ticket that needs someone says so",
            )
        else:
            require(status == "ready" and forge.open_pull and not forge.conflicts, "no ticket is lost")
            on_pull = (each for each in forge.comments if each.number == ticket.pull and comments.is_order(each))
            replies = {id for event in self.events if isinstance(event, e.CommentsHeard) for id in event.comments}
            asking = (each for each in on_pull if each.id not in replies and not comments.praises(each))
            unanswered = [each for each in asking if comments.answer_key(each) not in own]
            require(not unanswered, "each comment of a review gets an answer")
