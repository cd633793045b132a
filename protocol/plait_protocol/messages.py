"""What travels between actors. No message is stored: one that is still owed after a crash is sent again."""

from typing import TYPE_CHECKING, Literal

from msgspec import Struct

from plait_protocol import events as e
from plait_protocol.commands import Approve, Cancel, Deny, Tell
from plait_protocol.effects import Effect, Result
from plait_protocol.settings import Limits, ModelProfile, Price, Settings
from plait_protocol.values import ChatMessage, Choice, Limit, Plan, Spend, ToolSpec

COORDINATOR, MERGER, POOL = "coordinator", "merger", "pool"

if TYPE_CHECKING:
    AnyEvent = e.Event
    AnyResult = Result
else:
    AnyEvent = e.union(e.EVENT_TYPES)
    AnyResult = e.union(tuple(Result.__subclasses__()))


class Charter(Struct, frozen=True, kw_only=True):
    """What all actors of a plan know. It is fixed while one owner has the plan, and no fold depends on it."""

    plan_id: str
    conversation_id: str
    epoch: int  # the seq at which this owner took the plan up
    request: str
    base: str | None
    plan: Plan | None = None
    guide: str = ""
    history: tuple[ChatMessage, ...] = ()
    obstacle: str = ""
    dry_run: bool = False
    folder: str = ""
    file_map: str = ""
    settings: Settings
    models: dict[str, ModelProfile] = {}
    confined: bool = False
    host_tools: tuple[ToolSpec, ...] = ()
    charged: dict[str, Spend] = {}

    def model(self, persona: str) -> ModelProfile:
        return self.models.get(persona) or self.models.get("") or self.settings.profile(persona)

    @property
    def account(self) -> str:
        return f"{self.plan_id}@{self.epoch}"


class Message(Struct, frozen=True, tag=True):
    pass


class Wake(Message, frozen=True):
    """Brings an actor to life, if it is not."""


class News(Message, frozen=True):
    """Stored events that concern the receiver. `after` is the seq of the last one before them that did."""

    after: int
    events: tuple[AnyEvent, ...]


class Outcome(Message, frozen=True):
    ticket: int
    result: AnyResult


# To and from the BudgetPool


class OpenAccount(Message, frozen=True):
    version: int
    conversation_id: str
    budget: int
    limits: Limits
    charged: dict[str, Spend]
    max_cost: float | None = None


class CloseAccount(Message, frozen=True):
    pass


class Want(Struct, frozen=True):
    """Tokens for one call: all of `prompt`, and `output` or at least `floor` for the reply."""

    prompt: int
    output: int
    floor: int
    short_at: int | None = None  # a budget already known to be too small
    price: Price | None = None  # the highest rates that it can be billed at
    endpoint: str = ""  # calls with the same one share a backoff


class Claim(Message, frozen=True):
    """All that one holder has and wants. It replaces the holder's earlier claims, so a repeat is harmless.

    A seat is the permit to run as a subtask; `estimate` is what the holder expects to spend in it.
    """

    holder: str
    version: int
    spent: Spend = Spend()
    seat: Literal["none", "wanted", "held"] = "none"
    estimate: int = 0
    want: Want | None = None
    backoff: str = ""  # the endpoint that has told this holder to wait


class Granted(Message, frozen=True):
    holder: str
    version: int
    output: int


class Short(Message, frozen=True):
    holder: str
    version: int
    budget: int
    limit: Limit = "budget"


# From people


class Reopen(Struct, frozen=True, tag=True):
    retry: bool


class SetBudget(Struct, frozen=True, tag=True):
    budget: int


class Stop(Struct, frozen=True, tag=True):
    reason: str


class Decide(Struct, frozen=True, tag=True):
    """A `Resolve`. For `manual`, `commit` holds the edited files and `marked` names those with markers left."""

    conflict_id: str
    resolution: Choice
    commit: str | None = None
    marked: tuple[str, ...] = ()


Order = Approve | Deny | Cancel | Tell | Reopen | SetBudget | Stop | Decide


class Ask(Message, frozen=True):
    ticket: int
    order: Order


class Letter(Struct, frozen=True, array_like=True):
    """A message on its way. `account` names the plan and its owner's epoch, so that a stale one is dropped."""

    account: str
    to: str
    message: Wake | News | Outcome | OpenAccount | CloseAccount | Claim | Granted | Short | Ask


class Send(Effect, frozen=True):
    """Sends a message once. Only the BudgetPool names an `account`; other actors write within their own."""

    to: str
    message: OpenAccount | Claim | Granted | Short
    account: str = ""
    repeat: int = 0  # raised to send the same message again

    def __hash__(self) -> int:
        return hash((self.to, self.account, self.message.version))


# What a shell tells its own core


class Started(Struct, frozen=True):
    """This incarnation's first turn: whatever the last one had in flight is lost."""


class Tick(Struct, frozen=True):
    """The state has changed; the core may have more to decide."""


class Done(Struct, frozen=True):
    effect: Effect
    result: Result


class Addressed(Struct, frozen=True):
    """A message to the BudgetPool, with the account that it is about."""

    account: str
    message: OpenAccount | CloseAccount | Claim


Input = Started | Tick | Done | Addressed | Granted | Short | Order
