"""One core on a table: feed it messages, and look at its events and at what it owes. No thread, no I/O."""

from msgspec.json import decode, encode
from msgspec.structs import replace

from plait.core import effects as fx
from plait.core.actor_factory import create_core
from plait.core.addresses import Address
from plait.core.configuration import Configuration
from plait.core.messages import BudgetRequest, Done, Granted, Send, Started, Tick
from plait.core.plan_context import PlanContext
from plait_protocol.settings import Settings
from plait_protocol.values import ChatMessage, ToolCall, Usage


def context(plan=None, base="base", confined=False, history=(), guide="", attended=False, **given):
    settings = Settings(**{"model": "m", "check": "", "sandbox": "auto" if confined else "off", **given})
    return PlanContext(
        plan_id="p",
        conversation_id="talk",
        epoch=0,
        request="Do the work",
        base=base,
        plan=plan,
        guide=guide,
        history=history,
        confined=confined,
        settings=settings,
        chosen=Configuration(settings).chosen,
        attended=attended,
    )


def calls(*pairs):
    return ChatMessage("assistant", calls=tuple(ToolCall("", name, encode(args).decode()) for name, args in pairs))


def says(text):
    return ChatMessage("assistant", text)


def as_sent(struct):
    """Actors get everything encoded, so a test may write a reason as its string."""
    return decode(encode(struct), type=type(struct))


class Table:
    def __init__(self, name, context):
        self.address, self.context = Address.parse(name), context
        self.core = create_core(self.address, context)
        self.events, self.now = [], 0.0
        self.hear()

    def hear(self, *events):
        """Folds the events, and then whatever the core decides from them."""
        while events := events or self.core.decide(Tick(), self.now):
            assert len(self.events) < 10_000, "the core never comes to rest"
            for event in events:
                self.events.append(as_sent(replace(event, seq=len(self.events) + 1, at=self.now)))
                self.core.apply(self.events[-1])
            events = ()

    def receive(self, message):
        if isinstance(message, Done):
            message = replace(message, result=as_sent(message.result))
        self.hear(*self.core.decide(message, self.now))

    def restart(self, context=None):
        self.core = create_core(self.address, context or self.context)
        for event in self.events:
            self.core.apply(event)
        self.receive(Started())

    def owed(self, kind):
        return next((effect for effect in self.core.owed() if isinstance(effect, kind)), None)

    def finish(self, kind, result):
        effect = self.owed(kind)
        assert effect, f"no {kind.__name__} among {self.core.owed()}"
        self.receive(Done(effect, result))
        return effect

    def all(self, kind):
        return [event for event in self.events if isinstance(event, kind)]

    def last(self, kind):
        return next(reversed(self.all(kind)), None)

    @property
    def budget_request(self):
        sent = [effect.message for effect in self.core.owed() if isinstance(effect, Send)]
        return next((message for message in reversed(sent) if isinstance(message, BudgetRequest)), None)

    def grant(self, output=None):
        budget_request = self.budget_request
        self.receive(
            Granted(
                budget_request.holder,
                budget_request.version,
                output or (budget_request.reservation.output if budget_request.reservation else 0),
            )
        )
        if self.owed(fx.OpenWorktree):
            self.finish(fx.OpenWorktree, fx.Opened("/worktree"))

    def reply(self, message, usage=Usage(100, 10), truncated=False):  # noqa: B008
        """Answers the next model call, and returns it."""
        if not self.owed(fx.CallModel):
            self.grant()
        result = message if isinstance(message, fx.Result) else fx.ModelReplied(message, usage, truncated)
        return self.finish(fx.CallModel, result)
