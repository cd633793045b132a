"""What travels between actors. No message is stored: one that is still owed after a crash is sent again."""

from typing import TYPE_CHECKING, Literal

from msgspec import Struct

from plait.core.addresses import Address
from plait.core.effects import Effect, Result
from plait_protocol import events as e
from plait_protocol.commands import Amendment, Steering, types_of
from plait_protocol.settings import Limits, Price
from plait_protocol.values import Choice, Limit, Spend, WorkRun

if TYPE_CHECKING:  # msgspec decodes a union of structs, and not their base class
    AnyEvent = e.Event
    AnyResult = Result
    AnySteering = Steering
    AnyAmendment = Amendment
else:
    AnyEvent = e.union(e.EVENT_TYPES)
    AnyResult = e.union(tuple(Result.__subclasses__()))
    AnySteering = e.union(types_of(Steering))
    AnyAmendment = e.union(types_of(Amendment))


class Message(Struct, frozen=True, tag=True):
    pass


class Wake(Message, frozen=True):
    """Starts an actor, if it is not running."""


class EventBatch(Message, frozen=True):
    """Stored events that concern the receiver. `after` is the seq of the previous event that concerned it."""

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
    default_budget: bool = False
    work_run: WorkRun | None = None


class CloseAccount(Message, frozen=True):
    pass


class Reservation(Struct, frozen=True):
    """Tokens for one call: all of `prompt`, and `output` or at least `floor` for the reply."""

    prompt: int
    output: int
    floor: int
    short_at: int | None = None  # the version of the terms that are already known to be too small
    price: Price | None = None  # the highest rates that it can be billed at
    endpoint: str = ""  # calls with the same one share a backoff


class ProviderLimit(Struct, frozen=True):
    """An endpoint takes no calls before `until`."""

    endpoint: str
    until: float
    detail: str = ""


class BudgetRequest(Message, frozen=True):
    """All that one holder has and wants. It replaces the holder's earlier requests, so a repeat is harmless.

    A slot is the permit to run as a subtask; `estimate` is what the holder expects to spend in it.
    """

    holder: Address
    version: int
    spent: Spend = Spend()
    slot: Literal["none", "wanted", "held"] = "none"
    estimate: int = 0
    reservation: Reservation | None = None
    backoff: str = ""  # the endpoint that has told this holder to wait
    limit: ProviderLimit | None = None  # the limit that this holder waits for


class Granted(Message, frozen=True):
    holder: Address
    version: int
    output: int


class OverBudget(Message, frozen=True):
    holder: Address
    version: int
    budget: int
    limit: Limit = "budget"
    budget_version: int = 0


class Limited(Message, frozen=True):
    """Another holder has met a limit at the endpoint that this one wants to call."""

    holder: Address
    version: int
    limit: ProviderLimit


PoolAnswer = Granted | OverBudget | Limited


# From people. These are the protocol's commands, or what the system has made of one.


class Reopen(Struct, frozen=True, tag=True):
    """What a `Resume` asks of the Coordinator. With `recheck`, the check has changed, so a verdict no longer counts."""

    retry: bool
    recheck: bool = False
    skip_stopped: bool = False
    only: tuple[str, ...] | None = None


class Amend(Struct, frozen=True, tag=True):
    """A change to the plan. Some changes cannot be made while it is `running`."""

    change: AnyAmendment
    running: bool


class SetBudget(Struct, frozen=True, tag=True):
    """A field that is None leaves that limit unchanged."""

    budget: int | None
    max_cost: float | None = None


class ResolveConflict(Struct, frozen=True, tag=True):
    """A `Resolve`. For `manual`, `commit` holds the edited files and `marked` names those with markers left."""

    conflict_id: str
    resolution: Choice
    commit: str | None = None
    marked: tuple[str, ...] = ()
    edited: tuple[str, ...] | None = None  # the paths that the user changed, where that is known
    worktree: str = ""  # set if the worktree was only just made, so there are no edits to take yet


ActorCommand = AnySteering | Amend | Reopen | SetBudget | ResolveConflict


class Ask(Message, frozen=True):
    ticket: int
    command: ActorCommand


class Envelope(Struct, frozen=True, array_like=True):
    """A message on its way. `account` names the plan and its owner's epoch, so that a stale one is dropped."""

    account: str
    to: Address
    message: Wake | EventBatch | Outcome | OpenAccount | CloseAccount | BudgetRequest | PoolAnswer | Ask


class Send(Effect, frozen=True):
    """Sends a message once. Only the BudgetPool names an `account`; other actors write within their own."""

    to: Address
    message: OpenAccount | BudgetRequest | PoolAnswer
    account: str = ""
    repeat: int = 0  # raised to send the same message again

    def __hash__(self) -> int:
        return hash((self.to, self.account, self.message.version))


# What a shell tells its own core


class Started(Struct, frozen=True):
    """This incarnation's first turn: whatever the previous incarnation had in flight is lost."""


class Tick(Struct, frozen=True):
    """The state has changed; the core may have more to decide."""


class Done(Struct, frozen=True):
    effect: Effect
    result: Result


class Addressed(Struct, frozen=True):
    """A message to the BudgetPool, with the account that it is about."""

    account: str
    message: OpenAccount | CloseAccount | BudgetRequest


Input = Started | Tick | Done | Addressed | PoolAnswer | ActorCommand
