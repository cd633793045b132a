"""A plan's settings, as they are stored with it. The API key is not one of them."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

Count = Annotated[int, Meta(ge=1, le=1_000_000_000)]
Tokens = Annotated[int, Meta(ge=0, le=10**15)]
Seconds = Annotated[float, Meta(gt=0, le=10**9)]
Money = Annotated[float, Meta(ge=0, le=10**9)]


class Persona(Struct, frozen=True, omit_defaults=True):
    """A kind of agent. What is left out comes from the built-in persona of that name, or else from `coder`."""

    prompt: str = ""
    tools: tuple[str, ...] | None = None
    model: str = ""
    provider: str = ""
    effort: str = ""


class Provider(Struct, frozen=True, omit_defaults=True, rename="kebab"):
    """A place where models are served. It is never stored with a plan, since its headers may hold secrets."""

    api: Literal["auto", "chat", "responses", "messages"] = "auto"
    base_url: str = ""
    key_env: str = ""
    headers: dict[str, str] = {}
    extra_body: dict[str, Any] = {}


class Price(Struct, frozen=True, omit_defaults=True):
    """Money per million tokens."""

    prompt: Money
    completion: Money
    cached: Money | None = None


class Limits(Struct, frozen=True):
    """How much may run at once."""

    conversation_subtasks: int
    conversation_calls: int
    system_subtasks: int
    system_calls: int


class Settings(Struct, frozen=True, kw_only=True, rename="kebab"):
    model: str = ""
    provider: str = ""
    effort: str = ""
    api: Literal["auto", "chat", "responses", "messages"] = "auto"
    base_url: str = ""
    budget: Tokens = 2_000_000
    parallel: Count = 3
    conversation_calls: Count | None = None
    system_calls: Count | None = None
    system_subtasks: Count | None = None
    timeout: Seconds = 120
    max_time: Seconds = 1800
    max_rounds: Count = 60
    command_timeout: Seconds = 600
    check_timeout: Seconds = 1800
    max_output: Count = 8192
    context_window: Count = 128_000
    plan_hint: bool = True
    planning: bool = True
    schedule: Literal["layers", "eager"] = "layers"
    check: str | None = None  # None is detected when a plan opens
    setup: str | None = None
    copy: tuple[str, ...] = ()
    review: Literal["confirm", "auto", "off"] | None = None
    sandbox: Literal["auto", "require", "off"] = "auto"
    yes: bool = False
    allow: tuple[str, ...] = ()
    deny: tuple[str, ...] = ()
    share: tuple[str, ...] = ()
    pass_env: tuple[str, ...] = ()
    personas: dict[str, Persona] = {}
    prices: dict[str, Price] = {}
    providers: dict[str, Provider] = {}

    def model_of(self, persona: str) -> str:
        return (self.personas[persona].model if persona in self.personas else "") or self.model

    @property
    def review_mode(self) -> Literal["confirm", "auto", "off"]:
        return self.review or ("auto" if self.yes else "confirm")

    @property
    def limits(self) -> Limits:
        return Limits(
            conversation_subtasks=self.parallel,
            conversation_calls=self.conversation_calls or max(6, self.parallel + 3),
            system_subtasks=self.system_subtasks or max(8, self.parallel),
            system_calls=self.system_calls or max(8, self.parallel + 3),
        )
