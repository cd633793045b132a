"""What Plait knows about a setting, apart from its type and its default.

Each field of `Settings` carries an `About`. The flags, the PLAIT_ variables, the `plait init` template and the manual's
tables are built from it, and the code that loads, limits, stores and resumes settings reads its rules from it.

The user's own file, variables and flags may set anything. A project's `plait.toml` and a command over a socket come
from strangers, so `Trust` says what each of those may do to the user's value.
"""

from collections.abc import Callable
from typing import Any, Literal, get_args, get_origin

from msgspec import Struct

Group = Literal["model", "spending", "concurrency", "limits", "planning", "checks", "safety", "cluster", "tables"]

Trust = Literal[
    "choose",  # any value
    "tighten",  # no looser than the user's value, even if that is the default
    "limit",  # as "tighten" once the user has set a value, and as "choose" until then
    "vetted",  # by a rule of this setting's own, in plait.system.tightening
    "ignored",  # only the user's value
]

OnResume = Literal[
    "keep",  # the plan's value
    "reload",  # the value that a new plan would get
    "reload_if_set",  # the same, unless that value is empty
    "merge",  # the plan's entries, and then those that a new plan would get
    "correct",  # "keep", but "reload" if the plan's model was missing or failed
    "own_rule",  # see plait.core.plan.resume_settings
]


def always(value: object) -> bool:
    return True


class About(Struct, frozen=True):
    group: Group
    help: str  # one sentence
    metavar: str = ""  # none is needed for a `Literal`, a `bool` or a table
    detail: str = ""  # follows `help` in the manual and in the template
    example: str = ""  # lines of TOML. The template shows each setting that has an example.
    flag: bool = True  # a table has neither a flag nor a variable
    short_flag: str = ""
    is_command: bool = False  # it runs in the folder of the file that sets it, and an empty variable means no command
    adds_up: bool = False  # each source adds to the list, so that none can drop another's entry. Tables always add up.

    project: Trust = "ignored"
    socket: Trust | None = None  # by default, the same as `project`
    refuses: Callable[[Any], bool] | None = None  # the values that are an error in a project's file or over a socket
    tightest_first: tuple[object, ...] = ()  # for a limit that is no number. Of two numbers, the smaller is tighter.

    answers_pause: bool = False  # a plan pauses when it reaches this limit, so a resume over a socket may raise it
    resume: OnResume = "keep"
    stored: Literal["value", "names", "never"] = "value"  # how much of it the journal holds
    affects_checks: bool = False  # it changes what a check may see or reach, so an earlier failure may not repeat


class Setting(Struct, frozen=True):
    """A field of `Settings`, with its `About`."""

    name: str  # in Python
    key: str  # in a file, and as a flag
    type: Any
    default: Any
    about: About

    @property
    def variable(self) -> str:
        return f"PLAIT_{self.name.upper()}"

    @property
    def is_table(self) -> bool:
        return isinstance(self.default, dict)

    @property
    def entry_type(self) -> Any:
        """The struct that a table has for each name."""
        return get_args(self.type)[1]

    @property
    def is_list(self) -> bool:
        return isinstance(self.default, tuple)

    @property
    def has_flag(self) -> bool:
        return self.about.flag and not self.is_table

    @property
    def adds_up(self) -> bool:
        return self.about.adds_up or self.is_table

    @property
    def choices(self) -> tuple[str, ...]:
        """The words of a `Literal`, also of one that may be None."""
        literals = (kind for kind in (self.type, *get_args(self.type)) if get_origin(kind) is Literal)
        return get_args(next(literals, None))

    def trust(self, source: Literal["project", "socket"]) -> Trust:
        return (source == "socket" and self.about.socket) or self.about.project

    def merged(self, earlier: Any, later: Any) -> Any:
        """The entries of two lists, or of two tables."""
        return earlier | later if self.is_table else tuple(dict.fromkeys(earlier + later))
