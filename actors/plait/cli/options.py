"""What the commands share: `-C`, `--json`, and a flag for each setting."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from plait.cli.output import emit, person_is_there, say, warn
from plait_protocol.about import Setting
from plait_protocol.settings import SETTINGS

if TYPE_CHECKING:
    from plait import System

Callback = Callable[..., Any]

_FLAGGED = [setting for setting in SETTINGS.values() if setting.has_flag]


@dataclass
class Invocation:
    folder: Path
    json: bool
    settings: dict[str, Any] = field(default_factory=dict)
    conversation: "Invocation | None" = None  # that of `plait` itself, if this command was typed in a conversation

    @property
    def can_ask(self) -> bool:
        """Whether a person is at the terminal, and the output is meant for them."""
        return person_is_there() and not self.json

    def system(self, *, attended: bool | None = None) -> "System":
        """The system closes when the command ends. `attended` defaults to `can_ask`."""
        from plait import System

        if attended is None:
            attended = self.can_ask
        settings = (self.conversation.settings if self.conversation else {}) | self.settings
        system = click.get_current_context().with_resource(System(self.folder, settings=settings, attended=attended))
        if outcome := system.recover():
            warn(outcome)
        return system

    def report(self, text: str, **fields: object) -> None:
        """Prints what a command did. Only JSON has the `fields`."""
        if self.json:
            emit({"text": text, **fields})
        else:
            say(text)


folder_option = click.option(
    "-C", "folder", metavar="DIR", type=click.Path(path_type=Path), help="Work in this project."
)
json_option = click.option("--json", is_flag=True, help="Print JSON.")


def command(callback: Callback) -> click.Command:
    """Makes a command, and passes it an `Invocation`. It takes `-C` and `--json`, before or after its name."""

    @functools.wraps(callback)
    def invoke(folder: Path | None, json: bool, **arguments: Any) -> Any:
        context, settings = click.get_current_context(), take_settings(arguments)
        before = context.find_root().params
        folder, json = folder or before.get("folder") or Path(), json or bool(before.get("json"))
        return callback(Invocation(folder, json, settings, context.obj), **arguments)

    return json_option(folder_option(click.command(invoke)))


def take_settings(arguments: dict[str, Any]) -> dict[str, Any]:
    """Removes the flags of `with_settings` from `arguments`, and returns those that were given."""
    flags = {setting.key: arguments.pop(setting.name, None) for setting in _FLAGGED}
    flags |= {setting.key: "off" for setting in _FLAGGED if arguments.pop(f"no_{setting.name}", False)}
    return {key: value for key, value in flags.items() if value not in (None, (), False)}


def with_settings(callback: Callback, *, hidden: bool = False) -> Callback:
    for add in reversed([option for setting in _FLAGGED for option in _options(setting, hidden)]):
        callback = add(callback)
    return callback


def _options(setting: Setting, hidden: bool) -> Iterator[Callable[[Callback], Callback]]:
    """Values stay text. `config` checks flags and files together, so a mistake gets the same message in both."""
    about, flag, option = setting.about, f"--{setting.key}", functools.partial(click.option, hidden=hidden)
    choices = ("on", "off") if setting.default is True else setting.choices
    names = (flag, about.short_flag) if about.short_flag else (flag,)
    if setting.default is False:
        yield option(*names, is_flag=True, help=about.help)
    else:
        yield option(
            *names,
            metavar=about.metavar or "|".join(choices),
            multiple=setting.is_list,
            help=about.help,
            shell_complete=lambda context, parameter, begun: [word for word in choices if word.startswith(begun)],
        )
    if setting.default is True:
        yield option(f"--no-{setting.key}", is_flag=True, help=f"The same as {flag} off.")
