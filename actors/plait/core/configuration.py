"""A plan's settings, together with what is known of where they came from and of who is there."""

from msgspec import Struct

from plait_protocol import events as e
from plait_protocol.fold import PlanFold
from plait_protocol.settings import SETTINGS, Settings


class Configuration(Struct, frozen=True):
    """`PlanTakenUp` stores these fields, and describes them. The warnings go into `PlanOpened`."""

    settings: Settings = Settings()
    given: tuple[str, ...] = ()
    flags: tuple[str, ...] = ()
    standing_rules: tuple[str, ...] = ()
    attended: bool = False
    warnings: tuple[str, ...] = ()  # about the values in a project's files that were ignored

    @classmethod
    def of(cls, fold: PlanFold) -> "Configuration":
        stored = fold.taken_up
        return cls(fold.settings, stored.given, stored.flags, stored.standing_rules, stored.attended)

    @property
    def chosen(self) -> frozenset[str]:
        """The settings whose values somebody chose. Such a value binds a project, and beats a model's own default."""
        changed = (name for name, setting in SETTINGS.items() if getattr(self.settings, name) != setting.default)
        return frozenset((*self.given, *changed))

    def taken_up(self) -> e.PlanTakenUp:
        return e.PlanTakenUp(
            self.settings,
            given=self.given,
            flags=self.flags,
            standing_rules=self.standing_rules,
            attended=self.attended,
            default_budget="budget" not in self.chosen,
        )
