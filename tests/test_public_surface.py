"""All that Plait 0.1.0 made public is still there, and is still called the same way. Additions are welcome.

public-0.1.0.json is what `surface()` gave at commit 6bd3fd0, with one replay token. It is never written again.
"""

import dataclasses
import inspect
import json
from importlib import import_module
from pathlib import Path
from typing import Literal, get_args, get_origin

import click
import msgspec
import pytest

from plait.cli.program import plait as program

PACKAGES = ("plait", "plait_protocol", "plait.simulation")
MODULES = tuple(f"plait_protocol.{name}" for name in ("commands", "events", "records", "settings", "values"))
PROTOCOLS = ("__call__", "__enter__", "__exit__", "__aenter__", "__aexit__", "__iter__", "__aiter__", "__add__")
POSITIONAL = ("POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD")
RELEASED = json.loads(Path(__file__).with_name("public-0.1.0.json").read_text())


def parameters(function):
    """Each as its name, its kind and whether it may be left out."""
    return [
        [each.name, each.kind.name, each.default is not each.empty or each.kind.name.startswith("VAR_")]
        for each in inspect.signature(function).parameters.values()
    ]


def is_ours(thing):
    return getattr(thing, "__module__", "").startswith("plait")


def describe(name, thing):
    """Gives a name and its description, and then those of its members."""
    if get_origin(thing) is Literal:
        yield name, {"values": list(get_args(thing))}
    elif not inspect.isclass(thing):
        yield name, {"parameters": parameters(thing)} if inspect.isfunction(thing) else {}
    else:
        yield name, describe_class(thing)
        for member in dir(thing):
            value = inspect.getattr_static(thing, member)
            value = getattr(value, "__func__", value)
            wanted = not member.startswith("_") or member in PROTOCOLS
            if wanted and (isinstance(value, property) or (inspect.isfunction(value) and is_ours(value))):
                yield from describe(f"{name}.{member}", getattr(thing, member))


def describe_class(kind):
    if issubclass(kind, BaseException):
        return {"bases": [base.__name__ for base in kind.__mro__[1:-2]]}
    found = {"parameters": parameters(kind)}
    if issubclass(kind, msgspec.Struct):
        config = kind.__struct_config__
        found |= {"fields": list(kind.__struct_encode_fields__), "tag": [config.tag_field, config.tag]}
    elif dataclasses.is_dataclass(kind):
        found["fields"] = [field.name for field in dataclasses.fields(kind) if not field.name.startswith("_")]
    return found


def describe_command(name, command):
    options = [option for option in command.params if isinstance(option, click.Option)]
    arguments = [argument for argument in command.params if isinstance(argument, click.Argument)]
    flags = {flag: not option.is_flag for option in options for flag in (*option.opts, *option.secondary_opts)}
    choices = [choice for each in command.params for choice in getattr(each.type, "choices", ())]
    yield (
        name,
        {
            "flags": [f"{flag} VALUE" if takes_value else flag for flag, takes_value in flags.items()],
            "required": [option.opts[0] for option in options if option.required],
            "arguments": [[argument.nargs, argument.required] for argument in arguments],
            "values": choices,
        },
    )
    for word, inner in getattr(command, "commands", {}).items():
        yield from describe_command(f"{name} {word}", inner)


def surface():
    found = dict(describe_command("$ plait", program))
    for module in map(import_module, PACKAGES):
        for name in module.__all__:
            found.update(describe(f"{module.__name__}.{name}", getattr(module, name)))
    for module in map(import_module, MODULES):
        for name, thing in vars(module).items():
            if not name.startswith("_") and (
                (inspect.isclass(thing) and is_ours(thing)) or get_origin(thing) is Literal
            ):
                found.update(describe(f"{module.__name__}.{name}", thing))
    return found


def takes_the_same_calls(old, new):
    now = {name: (kind, optional) for name, kind, optional in new}
    in_order = [name for name, kind, _ in old if kind in POSITIONAL]
    return (
        [name for name, kind, _ in new if kind in POSITIONAL][: len(in_order)] == in_order
        and all(name in now and now[name][0] in (kind, "POSITIONAL_OR_KEYWORD") for name, kind, _ in old)
        and {name for name, _, optional in new if not optional} <= {name for name, _, optional in old if not optional}
    )


def keeps(aspect, old, new):
    match aspect:
        case "parameters":
            return takes_the_same_calls(old, new)
        case "fields":
            return [field for field in new if field in old] == old
        case "arguments":
            same = len(new) >= len(old) and all(a[0] == b[0] and a[1] >= b[1] for a, b in zip(old, new, strict=False))
            return same and not any(required for _, required in new[len(old) :])
        case "required":
            return set(new) <= set(old)
        case "tag":
            return new == old
    return set(old) <= set(new)


def test_nothing_public_is_gone_or_called_another_way():
    now = surface()
    assert [name for name in RELEASED["surface"] if name not in now] == []
    changed = {
        f"{name}, {aspect}": {"was": old, "is": now[name].get(aspect)}
        for name, aspects in RELEASED["surface"].items()
        for aspect, old in aspects.items()
        if aspect not in now[name] or not keeps(aspect, old, now[name][aspect])
    }
    assert changed == {}


@pytest.mark.parametrize(
    ("function", "fits"),
    [
        (lambda a, b=1, more=2, *, c=3, extra=4: None, True),
        (lambda a=0, b=1, c=3: None, True),
        (lambda a, more=2, b=1, *, c=3: None, False),
        (lambda a, b, *, c=3: None, False),
        (lambda a, b=1, *, c=3, extra: None, False),
        (lambda a, b=1, *, renamed=3: None, False),
        (lambda a, *, b=1, c=3: None, False),
    ],
)
def test_a_signature_may_only_gain_parameters_with_defaults(function, fits):
    assert takes_the_same_calls(parameters(lambda a, b=1, *, c=3: None), parameters(function)) == fits


def test_a_released_replay_token_plays_its_scenario(project):
    """Two subtasks rewrite one line, and a third breaks the check with the first, through a kill and a rate limit."""
    played = json.loads(project.plait("simulate", "--replay", RELEASED["replay token"], "--json").stdout)
    assert played["violation"] is None
    marks = "conflict_type=file", "conflict_type=semantic", "failure=rate_limited", "AiCompleted status=done"
    assert [mark for mark in marks if mark not in played["timeline"]] == []
    assert played["timeline"].count("PlanTakenUp") > 1
