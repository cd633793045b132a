"""A plan's settings, with where each value came from, and whether a person is attending."""

from msgspec import Struct, convert
from msgspec.structs import asdict

from plait_protocol import events as e
from plait_protocol.fold import PlanFold
from plait_protocol.settings import SETTINGS, Settings
from plait_protocol.values import WorkRun


class Configuration(Struct, frozen=True):
    """`PlanTakenUp` stores these fields, and describes them. The warnings go into `PlanOpened`."""

    settings: Settings = Settings()
    given: tuple[str, ...] = ()
    flags: tuple[str, ...] = ()
    standing_rules: tuple[str, ...] = ()
    attended: bool = False
    work_run: WorkRun | None = None
    warnings: tuple[str, ...] = ()  # about the values in a project's files that were ignored

    @classmethod
    def of(cls, fold: PlanFold) -> "Configuration":
        return convert(asdict(fold.taken_up) | {"settings": fold.settings}, cls)

    @property
    def chosen(self) -> frozenset[str]:
        """The settings whose values somebody chose. Such a value binds a project, and beats a model's own default."""
        changed = (name for name, setting in SETTINGS.items() if getattr(self.settings, name) != setting.default)
        return frozenset((*self.given, *changed))

    def taken_up(self) -> e.PlanTakenUp:
        return convert(asdict(self) | {"default_budget": "budget" not in self.chosen}, e.PlanTakenUp)
