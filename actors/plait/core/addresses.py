"""Who is who in a plan: its actors, their agents, and whatever else holds a worktree or a permit."""

from functools import lru_cache

from msgspec import Struct

from plait_protocol.attempts import agent_of
from plait_protocol.events import AgentEvent, AttemptEvent


class Address(Struct, frozen=True, array_like=True, cache_hash=True):
    """Events and worktree leases store an address as its `name`, so no kind can be renamed."""

    kind: str
    id: str = ""
    attempt: int = 0  # set for one of a subtask's several attempts, which needs an actor of its own

    @property
    def name(self) -> str:
        if self.attempt:
            return f"attempt/{self.attempt}/{self.id}"
        return f"{self.kind}/{self.id}" if self.id else self.kind

    @property
    def subtask_id(self) -> str | None:
        return self.id if self.kind == "subtask" else None

    @property
    def actor(self) -> "Address":
        """The actor that this agent, case or check belongs to. An actor's address gives itself."""
        if self.kind in ("planner", "replanner", "judge", "summary"):
            return COORDINATOR
        return MERGER if self.kind in ("case", "check") else self

    @staticmethod
    @lru_cache(maxsize=4096)
    def parse(name: str) -> "Address":
        kind, _, id = name.partition("/")
        if kind == "attempt":
            number, _, id = id.partition("/")
            return Address("subtask", id, int(number))
        return Address(kind, id)

    @staticmethod
    def of(event: AttemptEvent | AgentEvent) -> "Address":
        return Address.parse(agent_of(event))

    @staticmethod
    def subtask(id: str | None) -> "Address":
        return Address("subtask", id or "")

    @staticmethod
    def reviewer(number: int) -> "Address":
        return Address("reviewer", str(number))

    @staticmethod
    def check(number: int) -> "Address":
        """The holder of one of the worktrees in which checks run. The numbers start at 0."""
        return Address("check", str(number or ""))

    @staticmethod
    def case(number: int) -> "Address":
        """The holder of the worktree in which the user edits a case's files."""
        return Address("case", str(number))


COORDINATOR, MERGER, POOL = Address("coordinator"), Address("merger"), Address("pool")
# The Coordinator's agents
PLANNER, REPLANNER, JUDGE, SUMMARY = Address("planner"), Address("replanner"), Address("judge"), Address("summary")
CHECK = Address.check(0)
HOST = Address("host")  # holds the permit for a model call of the host's own
