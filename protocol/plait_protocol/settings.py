"""A plan's settings, as they are stored with it. The API key is not one of them."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field

from plait_protocol.values import Api, Usage

Count = Annotated[int, Meta(ge=1, le=1_000_000_000)]
Tokens = Annotated[int, Meta(ge=0, le=10**15)]
Seconds = Annotated[float, Meta(gt=0, le=10**9)]
Money = Annotated[float, Meta(ge=0, le=10**9)]
Switch = Literal["auto", "on", "off"]


class Persona(Struct, frozen=True, omit_defaults=True):
    """A kind of agent. What is left out comes from the built-in persona of that name, or else from `coder`."""

    prompt: str = ""
    tools: tuple[str, ...] | None = None
    model: str = ""
    provider: str = ""
    effort: str = ""
    agent: str = ""


class Provider(Struct, frozen=True, omit_defaults=True, rename="kebab"):
    """A place where models are served. It is never stored with a plan, since its headers may hold secrets."""

    api: Literal["auto", "chat", "responses", "messages"] = "auto"
    base_url: str = ""
    key_env: str = ""
    headers: dict[str, str] = {}
    extra_body: dict[str, Any] = {}


class OutsideAgent(Struct, frozen=True, omit_defaults=True, rename="kebab"):
    """A program that speaks the Agent Client Protocol. A plan stores only its name, since `env` may hold secrets."""

    command: tuple[str, ...] = ()
    env: dict[str, str] = {}
    share: tuple[str, ...] = ()
    pass_env: tuple[str, ...] = ()
    api: Api | None = None  # the one that it calls, so that its calls can go through the gateway
    network: tuple[str, ...] = ()


class McpServer(Struct, frozen=True, omit_defaults=True):
    """A source of tools: a `command` with its `env`, or a `url` with its `headers`. A plan stores only its name."""

    command: tuple[str, ...] = ()
    env: dict[str, str] = {}
    url: str = ""
    headers: dict[str, str] = {}


class Price(Struct, frozen=True, omit_defaults=True):
    """Dollars per million tokens. Reading the cache and writing to it cost `prompt`, unless they are given."""

    prompt: Money
    completion: Money
    cached: Money | None = None
    cache_write: Money | None = field(default=None, name="cache-write")
    above: tuple[tuple[int, "Price"], ...] = ()  # the price of a whole call whose prompt has more tokens than that

    def cost(self, usage: Usage) -> float:
        price = self._tier(usage.prompt)
        cached, cache_write = (price.prompt if rate is None else rate for rate in (price.cached, price.cache_write))
        fresh = usage.prompt - usage.cached - usage.cache_write
        prompt = fresh * price.prompt + usage.cached * cached + usage.cache_write * cache_write
        return (prompt + usage.completion * price.completion) / 1_000_000

    def ceiling(self, prompt: int) -> "Price":
        """The highest rates that a call can be billed at, if its prompt has at most that many tokens."""
        tiers = [self, *(price for start, price in self.above if prompt > start)]
        rates = (rate or 0.0 for tier in tiers for rate in (tier.prompt, tier.cached, tier.cache_write))
        return Price(max(rates), max(tier.completion for tier in tiers))

    def _tier(self, prompt: int) -> "Price":
        passed = [tier for tier in self.above if prompt > tier[0]]
        return max(passed, key=lambda tier: tier[0])[1] if passed else self


class ModelProfile(Struct, frozen=True, kw_only=True):
    """The model that a persona calls, and what is known of it. `name` is empty where none can be called."""

    name: str
    provider: str = ""
    effort: str = ""
    api: Api = "chat"
    address: str = ""
    context_window: int
    timeout: float
    price: Price | None = None


class Limits(Struct, frozen=True):
    """How much may run at once."""

    conversation_subtasks: int
    conversation_calls: int
    system_subtasks: int
    system_calls: int


class Settings(Struct, frozen=True, kw_only=True, rename="kebab"):
    model: str = ""
    agent: str = ""
    provider: str = ""
    effort: str = ""
    api: Literal["auto", "chat", "responses", "messages"] = "auto"
    base_url: str = ""
    budget: Tokens = 2_000_000
    max_cost: Money | None = None
    parallel: Count = 3
    conversation_calls: Count | None = None
    system_calls: Count | None = None
    system_subtasks: Count | None = None
    timeout: Seconds = 120
    max_time: Seconds = 1800
    max_wait: Seconds = 6 * 3600
    max_rounds: Count = 60
    command_timeout: Seconds = 600
    command_memory: str = "75%"  # a size, a share of the memory of the machine that runs the command, or "off"
    command_processes: str = "4096"  # a count, or "off"
    check_timeout: Seconds = 1800
    check_parallel: Annotated[int, Meta(ge=1, le=1000)] | None = None  # None is 1, or what a cluster can hold
    max_output: Count = 8192
    context_window: Count = 128_000
    plan_hint: bool = True
    planning: bool = True
    confirm_plan: Switch = "auto"
    questions: Switch = "auto"
    replans: Annotated[int, Meta(ge=0, le=100)] | None = None  # None is 1 for a model's plan, and otherwise 0
    unattended: bool = False
    schedule: Literal["layers", "eager"] = "layers"
    check: str | None = None  # None is detected when a plan opens
    verify: str | None = None  # None is the check
    strict: bool = False
    setup: str | None = None
    copy: tuple[str, ...] = ()
    review: Literal["confirm", "auto", "off"] | None = None
    sandbox: Literal["auto", "require", "off"] = "auto"
    sandbox_backend: Literal["auto", "bubblewrap", "srt"] = "auto"
    network: tuple[str, ...] = ()
    yes: bool = False
    allow: tuple[str, ...] = ()
    deny: tuple[str, ...] = ()
    share: tuple[str, ...] = ()
    pass_env: tuple[str, ...] = ()
    cluster: str = ""  # the address of a Dask scheduler
    cluster_insecure: bool = False
    cluster_copy: bool = False
    cluster_timeout: Seconds = 60
    personas: dict[str, Persona] = {}
    prices: dict[str, Price] = {}
    providers: dict[str, Provider] = {}
    agents: dict[str, OutsideAgent] = {}
    mcp: dict[str, McpServer] = {}
    # No setting: which of those that default to the model's or the cluster's were given, and `cluster` if by a flag.
    explicit: tuple[str, ...] = ()
    attended: bool = False  # no setting: the host says that a person is there

    def model_of(self, persona: str) -> str:
        return (self.personas[persona].model if persona in self.personas else "") or self.model

    def gives(self, name: str) -> bool:
        """Whether someone chose this setting's value, so that a model's own default must not replace it."""
        return name in self.explicit or getattr(self, name) != getattr(Settings(), name)

    def profile(self, persona: str) -> ModelProfile:
        """A persona's model as these settings alone describe it. The persona "" stands for the plan."""
        own = self.personas.get(persona, Persona())
        return ModelProfile(
            name=(name := self.model_of(persona)),
            provider=own.provider or self.provider,
            effort=own.effort or self.effort,
            context_window=self.context_window,
            timeout=self.timeout,
            price=self.prices.get(name),
        )

    @property
    def review_mode(self) -> Literal["confirm", "auto", "off"]:
        return self.review or ("auto" if self.yes or self.unattended else "confirm")

    def turns_on(self, switch: Switch) -> bool:
        """Whether a setting that would wait for a person, such as `questions`, is in effect."""
        return self.may_keep(switch) and (switch == "on" or self.attended)

    def may_keep(self, switch: Switch) -> bool:
        """Whether a wait that it began goes on. A person who has left may come back, so only a setting ends it."""
        return not self.unattended and (switch == "on" or (switch == "auto" and not self.yes))

    @property
    def limits(self) -> Limits:
        return Limits(
            conversation_subtasks=self.parallel,
            conversation_calls=self.conversation_calls or max(6, self.parallel + 3),
            system_subtasks=self.system_subtasks or max(8, self.parallel),
            system_calls=self.system_calls or max(8, self.parallel + 3),
        )
