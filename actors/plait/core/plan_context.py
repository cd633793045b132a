"""What all actors of a plan know from the start."""

from typing import Literal

from msgspec import Struct, convert
from msgspec.structs import asdict

from plait.core import mcp_names, presets
from plait.core.configuration import Configuration
from plait_protocol.fold import PlanFold
from plait_protocol.settings import ModelProfile, Persona, Settings, Switch
from plait_protocol.values import ChatMessage, EarlierWork, Plan, Spend, ToolSpec, WorkRun


class PlanContext(Struct, frozen=True, kw_only=True):
    """The context is fixed while one owner has the plan. A resume builds a new one."""

    plan_id: str
    conversation_id: str
    epoch: int  # the seq of this owner's PlanTakenUp
    request: str
    base: str | None
    plan: Plan | None = None
    guide: str = ""
    history: tuple[ChatMessage, ...] = ()
    obstacle: str = ""
    dry_run: bool = False
    folder: str = ""
    file_map: str = ""
    changed_earlier: tuple[str, ...] = ()
    earlier_work: EarlierWork | None = None
    ticket: str = ""
    skills: str = ""
    histories: dict[str, str] = {}
    base_name: str = ""
    work_run: WorkRun | None = None
    settings: Settings
    chosen: frozenset[str] = frozenset()  # as in `Configuration`
    attended: bool = False
    models: dict[str, ModelProfile] = {}
    confined: bool = False
    conditions_since: int = 0  # a check that failed before this seq ran under other `check_conditions`
    host_tools: tuple[ToolSpec, ...] = ()
    charged: dict[str, Spend] = {}
    default_budget: bool = False

    @classmethod
    def of(cls, fold: PlanFold) -> "PlanContext":
        """Each field comes from the field of that name in `PlanOpened` or `PlanTakenUp`, unless it is given here."""
        derived = {
            "plan_id": fold.report.plan.id,
            "epoch": fold.taken_up.seq,
            "settings": fold.settings,
            "chosen": Configuration.of(fold).chosen,
            "conditions_since": fold.conditions_since,
            "charged": fold.spending.charged,
            "default_budget": fold.report.tokens.default_budget,
        }
        return convert(asdict(fold.taken_up) | asdict(fold.opened) | derived, cls)

    def model(self, persona: str) -> ModelProfile:
        return self.models.get(persona) or self.models.get("") or self.settings.profile(persona)

    def outside_agent(self, role: Literal["planner", "reviewer", "judge"]) -> str:
        """The outside agent for a role: its persona's agent, or the subtasks' agent if the role has no model."""
        settings = self.settings
        if role == "planner" and not (self.base or self.confined):
            return ""  # nothing could keep the agent from editing the project folder
        if settings.personas.get(role, Persona()).agent:
            return presets.of_persona(settings, role)
        if self.model(role).name:
            return ""
        named = (presets.of_persona(settings, s.persona, s.agent) for s in (self.plan.subtasks if self.plan else ()))
        return presets.of_persona(settings, "coder") or next(filter(None, named), "")

    def has(self, role: Literal["planner", "reviewer", "judge"]) -> bool:
        """Whether a model or an outside agent can take that role."""
        return bool(self.model(role).name or self.outside_agent(role))

    def server_of(self, tool: str) -> str:
        """The MCP server that has the tool, if any."""
        return server if (server := mcp_names.server_of(tool)) in self.settings.mcp else ""

    def turns_on(self, switch: Switch) -> bool:
        """Whether a setting that would wait for a person, such as `questions`, is in effect."""
        return self.settings.may_keep(switch) and (switch == "on" or self.attended)

    @property
    def may_ask(self) -> bool:
        """Whether an agent may put a question to the user."""
        return (self.turns_on(self.settings.questions) or self._relays_questions) and not self.dry_run

    @property
    def keeps_questions(self) -> bool:
        """Whether a question that is open goes on waiting."""
        return self.settings.may_keep(self.settings.questions) or self._relays_questions

    @property
    def _relays_questions(self) -> bool:
        return bool(self.work_run and self.work_run.relays_questions) and self.settings.questions != "off"

    @property
    def account(self) -> str:
        """Names this plan under this owner, so that a message for an earlier owner is dropped."""
        return f"{self.plan_id}@{self.epoch}"
