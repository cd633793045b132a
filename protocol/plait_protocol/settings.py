"""A plan's settings, each with all that Plait knows about it. The API key is not one of them."""

from typing import Annotated, Any, Literal, get_args

from msgspec import Meta, Struct, field
from msgspec.structs import fields, replace

from plait_protocol.about import About, Setting, always
from plait_protocol.values import Api, BestOf, Usage

ONLY_MODEL = "model:"  # before a model's name, where that stands in for a persona
Count = Annotated[int, Meta(ge=1, le=1_000_000_000)]
Tokens = Annotated[int, Meta(ge=0, le=10**15)]
Seconds = Annotated[float, Meta(gt=0, le=10**9)]
Money = Annotated[float, Meta(ge=0, le=10**9)]
Trees = Annotated[int, Meta(ge=1, le=1000)]
Replans = Annotated[int, Meta(ge=0, le=100)]
Names = tuple[str, ...]
Switch = Literal["auto", "on", "off"]
Review = Literal["confirm", "auto", "off"]
ApiChoice = Literal["auto", "chat", "responses", "messages"]


class Persona(Struct, frozen=True, omit_defaults=True):
    """A kind of agent. A field that is left out comes from the built-in persona of that name, or else from `coder`."""

    prompt: str = ""
    tools: tuple[str, ...] | None = None
    model: str = ""
    provider: str = ""
    effort: str = ""
    agent: str = ""


class Provider(Struct, frozen=True, omit_defaults=True, rename="kebab"):
    """A place where models are served. It is never stored with a plan, since its headers may hold secrets."""

    api: ApiChoice = "auto"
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
    api: Api | None = None  # the API that the agent calls, so that the gateway can meter it
    network: tuple[str, ...] = ()


class McpServer(Struct, frozen=True, omit_defaults=True):
    """A source of tools: a `command` with its `env`, or a `url` with its `headers`. A plan stores only its name."""

    command: tuple[str, ...] = ()
    env: dict[str, str] = {}
    url: str = ""
    headers: dict[str, str] = {}


class Forge(Struct, frozen=True, omit_defaults=True, rename="kebab"):
    """A server for tickets and pull requests. `url` is its address, if a remote's own does not give that."""

    kind: Literal["gitea", "forgejo", "github"] = "gitea"
    token_env: str = ""
    url: str = ""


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
    # fmt: off
    model: Annotated[str, About(
        "model", "The model to call.", "NAME", project="vetted", resume="correct", example='model = "NAME"',
    )] = ""
    agent: Annotated[str, About(
        "model", "Your own coding agent, to do the work: claude, codex, opencode, qwen, gemini.", "NAME",
        resume="own_rule",
    )] = ""
    provider: Annotated[str, About("model", "One of the [providers] in your settings.", "NAME", resume="correct")] = ""
    effort: Annotated[str, About(
        "model", "How hard the model thinks, such as low or high.", "LEVEL", project="choose",
    )] = ""
    api: Annotated[ApiChoice, About("model", "The API to speak.", project="vetted", resume="correct")] = "auto"
    base_url: Annotated[str, About("model", "The endpoint.", "URL", refuses=bool, resume="correct")] = ""
    max_output: Annotated[Count, About(
        "model", "The output limit, until a reply outgrows it.", "TOKENS", project="limit",
    )] = 8192
    context_window: Annotated[Count, About("model", "The model's window.", "TOKENS", project="limit")] = 128_000

    budget: Annotated[Tokens, About(
        "spending", "Tokens for the whole plan.", "TOKENS",
        project="tighten", socket="limit", answers_pause=True, example="budget = 2000000",
        detail="A budget that you set counts every token. The default counts cache reads at a tenth.",
    )] = 2_000_000
    max_cost: Annotated[Money | None, About(
        "spending", "Money for the whole plan.", "DOLLARS",
        project="limit", answers_pause=True, example="max-cost = 5  # dollars",
    )] = None

    parallel: Annotated[Count, About(
        "concurrency", "Subtasks that run at once.", "N", project="limit", example="parallel = 3",
    )] = 3
    conversation_calls: Annotated[Count | None, About(
        "concurrency", "Model calls at once in a conversation.", "N", project="limit",
    )] = None
    system_calls: Annotated[Count | None, About(
        "concurrency", "Model calls at once in this process.", "N", project="limit",
    )] = None
    system_subtasks: Annotated[Count | None, About(
        "concurrency", "Subtasks at once in this process.", "N", project="limit",
    )] = None
    check_parallel: Annotated[Trees | None, About(
        "concurrency", "Trial merges that may be checked at once.", "N", project="limit", resume="own_rule",
    )] = None  # None is 1, or what a cluster can hold

    timeout: Annotated[Seconds, About("limits", "How long a model may stay silent.", "SECONDS", project="limit")] = 120
    max_time: Annotated[Seconds, About("limits", "How long a subtask may work.", "SECONDS", project="limit")] = 1800
    max_wait: Annotated[Seconds, About(
        "limits", "How long to wait for a provider's limit before the plan pauses.", "SECONDS", project="limit",
    )] = 21_600
    max_rounds: Annotated[Count, About("limits", "How many turns an agent has.", "N", project="limit")] = 60
    command_timeout: Annotated[Seconds, About(
        "limits", "How long an agent's command may run.", "SECONDS", project="limit",
    )] = 600
    command_memory: Annotated[str, About(
        "limits", "The memory that one command may use, such as 4G or 50%, or off.", "SIZE", project="tighten",
    )] = "75%"
    command_processes: Annotated[str, About(
        "limits", "The processes that one command may have at once, or off.", "N", project="tighten",
    )] = "4096"
    check_timeout: Annotated[Seconds, About(
        "limits", "How long the check or the setup may run.", "SECONDS", project="limit",
    )] = 1800

    planning: Annotated[bool, About("planning", "Without it, one agent does the request.", project="choose")] = True
    plan_hint: Annotated[bool, About(
        "planning", "Whether the request's wording advises the planner.", project="choose",
    )] = True
    confirm_plan: Annotated[Switch, About(
        "planning", "Whether the plan waits to be accepted; auto is a model's plan, at a terminal.",
        project="tighten", socket="limit", tightest_first=("on", "auto", "off"),
    )] = "auto"
    questions: Annotated[Switch, About(
        "planning", "Whether agents may ask you; auto is at a terminal.",
        project="limit", tightest_first=("on", "auto", "off"),
    )] = "auto"
    replans: Annotated[Replans | None, About(
        "planning", "How often the planner may replace what failed.", "N", project="limit",
    )] = None  # None is 1 for a model's plan, and otherwise 0
    best_of: Annotated[BestOf, About(
        "planning", "Attempts at each subtask, of which the best lands: a number, or personas and agents.", "N|A,B",
    )] = 1
    escalate_to: Annotated[str, About(
        "planning", "The model, persona or agent that gets one more attempt at a subtask that fails.", "NAME",
    )] = ""
    unattended: Annotated[bool, About(
        "planning", "Never wait for a person: deny what would ask, and set aside what cannot be merged.",
        project="tighten", socket="limit", tightest_first=(False, True),
    )] = False
    notify: Annotated[str, About(
        "planning", "What to run when a plan ends or needs you.", "COMMAND",
        flag=False, refuses=always, resume="reload", stored="never",
    )] = ""
    schedule: Annotated[Literal["auto", "layers", "eager"], About(
        "planning", "When a subtask may start.",
        project="choose", example='schedule = "auto"',
        detail='"layers" starts a layer once the one before is merged or held. '
        '"eager" starts a subtask once its own dependencies are merged. '
        '"auto" does that if it and the unfinished subtasks of earlier layers all declare `files`, and share none.',
    )] = "auto"

    check: Annotated[str | None, About(
        "checks", 'What must pass on the merged tree; "" for nothing.', "COMMAND",
        is_command=True, project="choose", example='check = "make test"',
        detail="With no check, results are UNCHECKED.",
    )] = None  # None is detected when a plan opens
    verify: Annotated[str | None, About(
        "checks", 'What runs when an agent says that it is done; the check by default, "" for nothing.', "COMMAND",
        is_command=True, project="choose",
    )] = None
    setup: Annotated[str | None, About(
        "checks", "What makes a fresh worktree usable.", "COMMAND",
        is_command=True, project="choose", example='setup = "make install"',
    )] = None
    setup_inputs: Annotated[Names, About(
        "checks", "A file that your own setup reads. Its output is then kept until one of these changes.", "GLOB",
        project="choose",
    )] = ()
    copy: Annotated[Names, About(
        "checks", "An ignored file that each worktree gets.", "PATH", project="choose", example='copy = [".env"]',
    )] = ()
    review: Annotated[Review | None, About(
        "checks", "What the Reviewer may do with a conflict.",
        project="limit", tightest_first=("off", "confirm", None, "auto"), example='review = "confirm"',
        detail='"confirm" recommends and waits, "auto" applies a merge that passes, '
        'and "off" leaves every conflict to you.',
    )] = None
    strict: Annotated[bool, About(
        "checks", "Exit 5, not 0, if there is a finding.", project="limit", tightest_first=(True, False),
    )] = False

    sandbox: Annotated[Literal["auto", "require", "off"], About(
        "safety", "Whether commands are confined.",
        project="tighten", refuses=lambda mode: mode == "off", tightest_first=("require", "auto", "off"),
        affects_checks=True,
    )] = "auto"
    sandbox_backend: Annotated[Literal["auto", "bubblewrap", "srt"], About(
        "safety", "The program that confines commands.", flag=False, refuses=always, resume="reload",
    )] = "auto"
    yes: Annotated[bool, About(
        "safety", "Approve every call that would ask.",
        short_flag="-y", project="choose", refuses=bool, affects_checks=True,
    )] = False
    allow: Annotated[Names, About(
        "safety", "A command that needs no approval.", "WORDS",
        adds_up=True, project="choose", refuses=bool, resume="merge",
    )] = ()
    deny: Annotated[Names, About(
        "safety", "A command that never runs.", "WORDS",
        adds_up=True, project="choose", resume="merge", example='deny = ["npm publish"]',
        detail="A rule matches the words that a command starts with.",
    )] = ()
    network: Annotated[Names, About(
        "safety", "Further hosts that confined commands may reach.",
        flag=False, project="choose", refuses=bool, resume="reload", affects_checks=True,
    )] = ()
    share: Annotated[Names, About(
        "safety", "Further files for confined commands.",
        flag=False, project="choose", refuses=bool, resume="reload_if_set", affects_checks=True,
    )] = ()
    pass_env: Annotated[Names, About(
        "safety", "Further variables for confined commands.",
        flag=False, project="choose", refuses=bool, resume="reload_if_set", affects_checks=True,
    )] = ()

    cluster: Annotated[str, About(
        "cluster", 'The Dask scheduler whose workers run the commands; "" for this machine.', "ADDRESS",
        refuses=always, resume="own_rule",
    )] = ""
    cluster_insecure: Annotated[bool, About(
        "cluster", "Use a cluster on another machine without TLS.", refuses=always, resume="own_rule",
    )] = False
    cluster_copy: Annotated[bool, About(
        "cluster", "Send the --copy files to the cluster's workers.", refuses=always, resume="own_rule",
    )] = False
    cluster_timeout: Annotated[Seconds, About(
        "cluster", "How long to wait for a lost scheduler, or for a first worker.", "SECONDS",
        project="limit", resume="own_rule",
    )] = 60

    personas: Annotated[dict[str, Persona], About(
        "tables", "Kinds of agent that plans can name, and changes to the built-in ones.",
        project="vetted", resume="merge",
        example='[personas.writer]\nprompt = "You write short, exact documentation."\n'
        '[personas.planner]\nmodel = "NAME"\neffort = "high"',
    )] = {}
    prices: Annotated[dict[str, Price], About(
        "tables", "Dollars per million tokens, for a model whose price Plait does not know.",
        project="vetted", resume="merge", example="[prices.NAME]\nprompt = 1.0\ncompletion = 4.0",
    )] = {}
    providers: Annotated[dict[str, Provider], About(
        "tables", "Places where models are served.", project="choose", refuses=bool, resume="reload", stored="never",
    )] = {}
    agents: Annotated[dict[str, OutsideAgent], About(
        "tables", "How to start each outside agent.", project="choose", refuses=bool, resume="reload", stored="names",
    )] = {}
    mcp: Annotated[dict[str, McpServer], About(
        "tables", "MCP servers whose tools agents get.",
        project="choose", refuses=bool, resume="reload", stored="names",
    )] = {}
    forges: Annotated[dict[str, Forge], About(
        "tables", "Gitea and Forgejo servers, by host.", refuses=always, resume="reload", stored="never",
    )] = {}
    # fmt: on

    def model_of(self, persona: str) -> str:
        if persona in self.personas:
            return self.personas[persona].model or self.model
        return persona.removeprefix(ONLY_MODEL) if persona.startswith(ONLY_MODEL) else self.model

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
    def review_mode(self) -> Review:
        return self.review or ("auto" if self.yes or self.unattended else "confirm")

    def may_keep(self, switch: Switch) -> bool:
        """Whether a plan that waits for a person keeps waiting after a resume. A person who has left may come back."""
        return not self.unattended and (switch == "on" or (switch == "auto" and not self.yes))

    @property
    def limits(self) -> Limits:
        return Limits(
            conversation_subtasks=self.parallel,
            conversation_calls=self.conversation_calls or max(6, self.parallel + 3),
            system_subtasks=self.system_subtasks or max(8, self.parallel),
            system_calls=self.system_calls or max(8, self.parallel + 3),
        )

    @property
    def check_conditions(self) -> list[object]:
        """The values that decide what a check may see or reach."""
        return [getattr(self, setting.name) for setting in SETTINGS.values() if setting.about.affects_checks]

    def without_secrets(self) -> "Settings":
        """These settings as the journal stores them."""
        kept = {}
        for setting in SETTINGS.values():
            if setting.about.stored == "never":
                kept[setting.name] = setting.default
            elif setting.about.stored == "names":
                kept[setting.name] = dict.fromkeys(getattr(self, setting.name), setting.entry_type())
        return replace(self, **kept)


def _described() -> dict[str, Setting]:
    found, defaults = {}, Settings()
    for each in fields(Settings):
        kind, *bounds, about = get_args(each.type)
        kind = Annotated[kind, *bounds] if bounds else kind
        found[each.name] = Setting(each.name, each.encode_name, kind, getattr(defaults, each.name), about)
    return found


SETTINGS = _described()  # by the field's name
