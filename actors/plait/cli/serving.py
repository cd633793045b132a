"""The commands that serve a project to others: `serve`, `keys`, `web` and `mcp`."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import click
import msgspec

from plait.cli import advice
from plait.cli.layout import paragraphs
from plait.cli.options import Invocation, command, with_settings
from plait.cli.output import emit, person_is_there, say, warn
from plait.cli.signals import interrupt_once
from plait_protocol.errors import UsageError
from plait_protocol.records import Report


@command
@click.option("--events", metavar="ENDPOINT", help="Publish there: ipc://PATH or tcp://HOST:PORT.")
@click.option("--commands", metavar="ENDPOINT", help="Take commands there.")
@click.option("--resume", is_flag=True, help="Also carry on the unfinished plans.")
@with_settings
def serve(invoked: Invocation, events: str | None, commands: str | None, resume: bool) -> None:
    """Let other programs follow and steer this project over ZeroMQ."""
    with _until_stopped():
        system = invoked.system(attended=False)
        system.settings()  # a faulty settings file should stop the server, not each of its clients
        connection = system.serve(events=events, commands=commands)
        if invoked.json:
            emit(connection)
        else:
            say(f"Events:          {connection.events}\nCommands:        {connection.commands}")
            say(f"Connection file: {connection.file}")
        for plan_id in system.resume_all() if resume else ():
            warn(f"Resumed plan {plan_id}.")


@command
@click.argument("name", required=False)
@click.option("--read-only", is_flag=True, help="The new key can follow and query, but change nothing.")
@click.option("--remove", is_flag=True, help="Stop admitting this key.")
def keys(invoked: Invocation, name: str | None, read_only: bool, remove: bool) -> None:
    """Make a key for a tcp:// client and print it, or with no NAME list the keys."""
    keyring = invoked.system().keyring
    if name is None and (read_only or remove):
        raise UsageError("Say which key, as in: plait keys phone --read-only")
    if name is not None and remove:
        keyring.remove(name)
    elif name is not None:
        key = keyring.add(name, read_only=read_only)
        emit(msgspec.structs.asdict(key) | {"server_key": keyring.server_key().public})
        warn("Give this to the client. Plait keeps only the public half.")
    elif invoked.json:
        emit(keyring.allowed())
    else:
        rows = [f"{key.public}  {'read-only' if key.read_only else 'full':9}  {key.name}" for key in keyring.allowed()]
        say("\n".join(rows) or "There are no keys. Make one with `plait keys NAME`.")


@command
@click.option("--port", type=click.IntRange(0, 65535), default=0, metavar="N", help="By default, any free port.")
@click.option("--no-open", is_flag=True, help="Only print the address.")
@with_settings
def web(invoked: Invocation, port: int, no_open: bool) -> None:
    """Follow and steer this project's plans in a browser."""
    import webbrowser

    from plait.web import WebServer

    system = invoked.system(attended=True)
    system.settings()  # report a faulty settings file now, and not at the first request
    with _until_stopped():
        server = click.get_current_context().with_resource(WebServer(system, port))
        if invoked.json:
            emit({"url": server.url})
        else:
            say(server.url)
            warn("Whoever has this address can run commands as you. Ctrl-C stops; unfinished plans can be resumed.")
        if not no_open:  # on a thread, since opening waits for some browsers to exit
            threading.Thread(target=webbrowser.open, args=(server.one_time_url,), daemon=True).start()


@command
@with_settings
def mcp(invoked: Invocation) -> None:
    """Let your own agent hand Plait work, over MCP on standard input and output."""
    from plait import mcp_server

    def advise(report: Report) -> str:
        decisions = "" if report.ended else advice.decisions(report)
        return paragraphs(advice.cause(report), decisions, advice.next_steps(report))

    if person_is_there():
        warn("This waits for an MCP client. Give your agent the command `plait mcp` as a server. Ctrl-C stops.")
    mcp_server.serve(invoked.folder, invoked.settings, advise)


@contextmanager
def _until_stopped() -> Iterator[None]:
    """Runs the block, which starts a server, and then waits for Ctrl-C or another signal to stop."""
    interrupt_once()  # an `Apply` that is under way gets to finish
    with suppress(KeyboardInterrupt):
        yield
        while True:
            time.sleep(1)  # unlike a pause, this also notices a signal that another thread took
    for second_signal in (signal.SIGINT, signal.SIGTERM):  # ends the process at once, which the journal makes safe
        signal.signal(second_signal, signal.SIG_DFL)
